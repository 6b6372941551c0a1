"""No text of a plot overprints another, leaves the figure or is too small to read, in a panel of any usual size."""

import warnings
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from report.cases import case, simulate

import demur
from demur import report

LONG = ["complaint about a late delivery", "question about the monthly bill", "request to close the account"]
LEAST_FONT = 5  # points


@cache
def estimate(classes):
    names = [f"{LONG[k % 3]} {k // 3 or ''}".strip() for k in range(classes)]
    return simulate(names, rows=max(900, 100 * classes), gap=4 if classes > 3 else 2.5)


@cache
def judged(classes):
    found, labels, _ = estimate(classes)
    guess, unsure = found.classes[found.scores.argmax(axis=1)], found.scores.max(axis=1) < 0.6
    positive = {"pos_label": found.classes[0]} if classes == 2 else {}
    return demur.evaluate(labels, guess, scores=found.scores, abstained=unsure, noise=found.noise_model, **positive)


@cache
def svm(columns):
    rng = np.random.default_rng(0)
    y = rng.random(60) < 0.4
    X = pd.DataFrame(rng.normal(size=(60, columns)) + np.outer(y, 1.5 / np.arange(1, columns + 1)))
    X = X.add_prefix("expression of the gene ") * np.geomspace(1, 100, columns)
    model = demur.RejectSVC(cv=2, n_jobs=1).fit(X, y)
    return model, model.selection_stability(X, y, n_subsamples=10)


def histogram(ax):
    found, labels, _ = estimate(3)
    values = pd.Series(25_000 * found.scores[:, 0], name="charge collected in the tail of the pulse")
    return report.UnmixedHistogramDisplay.from_values(values, labels, noise=found, ax=ax)


def of_estimate(display, classes, ax, **options):
    found = case(classes)[0] if isinstance(classes, str) else estimate(classes)[0]
    return display.from_estimate(found, ax=ax, **options)


PLOTS = {
    "roc": lambda ax: report.CorrectedRocDisplay.from_evaluation(judged(2), ax=ax),
    "roc of three": lambda ax: report.CorrectedRocDisplay.from_evaluation(judged(3), ax=ax),
    "abstention": lambda ax: report.AbstentionDisplay.from_evaluation(judged(3), ax=ax),
    "path": lambda ax: report.SolutionPathDisplay.from_estimator(svm(200)[0], ax=ax),
    "costs": lambda ax: report.SolutionPathDisplay.from_estimator(svm(4)[0], kind="cost", ax=ax),
    "stability": lambda ax: report.StabilityDisplay.from_stability(svm(200)[1], ax=ax),
    "histogram": histogram,
    "evidence": partial(of_estimate, report.EvidenceDisplay, 2),
    "region": partial(of_estimate, report.FeasibleRegionDisplay, 2),
    "rates": partial(of_estimate, report.RatesDisplay, 3, kind="contamination"),
    "unknown rates": partial(of_estimate, report.RatesDisplay, "no signal"),
    "rates of 25": partial(of_estimate, report.RatesDisplay, 25),
    **{f"matrix of {size}": partial(of_estimate, report.FlipMatrixDisplay, size) for size in (3, 5, 7, 10, 14, 20)},
}


def drawn(names, size, monkeypatch):
    """A figure with a row of these plots, and the texts that were really drawn on it."""
    figure = Figure(figsize=size, layout="constrained")
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):
        for name, ax in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
            PLOTS[name](ax)
    texts = {}
    draw = Text.draw
    monkeypatch.setattr(Text, "draw", lambda text, renderer: draw(texts.setdefault(id(text), text), renderer))
    FigureCanvasAgg(figure).draw()
    return figure, [text for text in texts.values() if text.get_visible() and text.get_text()]


def overprint(first, second, boxes):
    """Slanted names have large boxes, so they are judged by the distance between their lines."""
    if 0 < first.get_rotation() == second.get_rotation() < 90:
        apart = abs(boxes[first].x1 - boxes[second].x1) * np.sin(np.radians(first.get_rotation()))
        return apart < first.get_fontsize() * first.figure.dpi / 72
    return boxes[first].overlaps(boxes[second])


def faults(figure, texts):
    boxes = {text: text.get_window_extent().padded(-0.5) for text in texts}
    return [
        *(f"{a.get_text()!r} on {b.get_text()!r}" for a, b in combinations(texts, 2) if overprint(a, b, boxes)),
        *(
            f"{text.get_text()!r} cut off"
            for text, box in boxes.items()
            if figure.bbox.count_contains(box.corners()) < 4
        ),
        *(f"{text.get_text()!r} too small" for text in texts if text.get_fontsize() < LEAST_FONT),
    ]


@pytest.mark.parametrize("size", [(3, 3), pytest.param((3.9, 3.5), marks=pytest.mark.slow)], ids=["narrow", "page"])
@pytest.mark.parametrize("name", PLOTS)
def test_every_text_can_be_read(name, size, monkeypatch):
    assert faults(*drawn([name], size, monkeypatch)) == []


@pytest.mark.parametrize("first", range(0, len(PLOTS), 3))
def test_every_text_can_be_read_in_a_row_of_three(first, monkeypatch):
    assert faults(*drawn(list(PLOTS)[first : first + 3], (9, 3), monkeypatch)) == []


@pytest.mark.parametrize(("first", "last"), [(0.28, 0.11), (2.9e-4, 2.1e-4), (9e-4, 1e-5), (1e5, 1e-7)])
def test_a_path_of_any_length_has_ticks_that_can_be_read(first, last, monkeypatch):
    path = svm(200)[0].path_
    display = report.SolutionPathDisplay(path=replace(path, alphas=np.geomspace(first, last, len(path.alphas))))
    monkeypatch.setitem(PLOTS, "path", display.plot)
    figure, texts = drawn(["path"], (3, 3), monkeypatch)
    assert faults(figure, texts) == []
    assert len(set(texts) & set(figure.axes[0].get_xticklabels())) >= 2


def test_the_stability_plot_has_the_frequencies_and_the_path_has_scaled_coefficients():
    model, stability = svm(200)
    bars = report.StabilityDisplay.from_stability(stability, most=5, ax=Figure().add_subplot()).bars_
    assert [bar.get_width() for bar in bars] == stability.features["frequency"].head(5).tolist()
    lines = report.SolutionPathDisplay.from_estimator(model, ax=Figure().add_subplot()).lines_
    at = model.path_.alphas.tolist().index(model.alpha_)
    assert max(abs(line.get_ydata()[at]) for line in lines) == pytest.approx(abs(model.coef_ * model.scale_).max())
