"""What a page says about a model: its measures and its curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from demur._core.errors import Notice
from demur._core.text import percent, short_names
from demur.metrics.own_scores import OwnScoreCurves
from demur.metrics.results import Comparison, Evaluation, Measure
from demur.report.curve_plots import AbstentionDisplay, CorrectedRocDisplay, spread_by_area
from demur.report.label_sections import Matrix
from demur.report.page import Line, Plot, Range, Table

_MEASURES = {
    "accuracy": ("Accuracy", "The share of answers that are right"),
    "balanced_accuracy": ("Balanced accuracy", "The same, with each class counting equally"),
    "precision": ("Precision", "Of the rows called this class, the share that are"),
    "recall": ("Recall", "Of the rows of this class, the share found"),
    "f1": ("F1", "Precision and recall in one figure"),
    "roc_auc": ("ROC area", "How often a row of the class outscores another row; 50% is chance"),
    "average_precision": ("Average precision", "Precision, averaged down the ranking"),
    "answered": ("Answered", "The share of rows that got an answer"),
    "expected_cost": ("Expected cost", "The mean price of a row"),
}
_MOST_CLASSES = 12


@dataclass(frozen=True)
class Curves:
    corrected: bool
    roc: Plot | None
    abstention: Plot | None
    warnings: Sequence[Notice] = ()

    @classmethod
    def of(cls, judged: Evaluation) -> Self:
        roc = abstention = None
        if judged.roc_curves:
            labels = None
            if len(judged.roc_curves) == len(judged.classes) == 2 and judged.pos_label is None:
                # Each curve is the other's mirror image, so the rarer class stands for both.
                labels = [judged.classes.tolist()[judged.confusion.counts.sum(axis=1).argmin()]]
            display = CorrectedRocDisplay.of(judged, labels)
            some = 1 < len(display.curves) < len(judged.roc_curves)
            roc = _roc(display, ", for the hardest, a middling and the easiest class" * some)
        if judged.abstention_curve is not None:
            abstention = _abstention(AbstentionDisplay.of(judged))
        return cls(judged.basis != "given-labels", roc, abstention, judged.warnings)

    @classmethod
    def of_own_scores(cls, own: OwnScoreCurves) -> Self:
        labels = list(own.areas) if own.by_flip_rate else spread_by_area(own.areas)
        display = CorrectedRocDisplay(
            curves={label: own.roc_curves[label] for label in labels},
            areas={label: own.areas[label] for label in labels},
            corrected=own.corrected,
        )
        which = ", for the hardest, a middling and the easiest class" if len(labels) < len(own.areas) else ""
        if own.by_flip_rate:
            which = ", for the classes with the highest, a middling and the lowest flip rate"
        abstention = None
        if own.abstention_curve is not None:
            abstention = _abstention(AbstentionDisplay(curve=own.abstention_curve, corrected=own.corrected))
        return cls(own.corrected, _roc(display, which), abstention, own.warnings)


@dataclass(frozen=True)
class Measures:
    judged: Evaluation
    overall: Table
    by_class: Table
    confusion: Matrix

    @classmethod
    def of(cls, judged: Evaluation) -> Self:
        corrected, kinds = judged.basis != "given-labels", ("precision", "recall", "f1")
        lines = [
            Line(_MEASURES[name][0], [as_range(one, corrected, share=name != "expected_cost")], _MEASURES[name][1])
            for name, one in judged.measures.items()
        ]
        overall = Table("Measure", [("On true labels" if corrected else "On the given labels", "")], lines)
        labels = list(judged.by_class)
        if len(labels) > _MOST_CLASSES:
            labels.sort(key=lambda label: np.nan_to_num(judged.by_class[label]["f1"].value))
        lines = [Line(label, [as_range(judged.by_class[label][kind], corrected) for kind in kinds]) for label in labels]
        answers = judged.confusion.counts[:, :-1]
        totals = answers.sum(axis=1, keepdims=True)
        shares = np.divide(answers, totals, out=np.full(answers.shape, np.nan), where=totals > 0)
        by_class = Table("Class", [_MEASURES[kind] for kind in kinds], lines, _MOST_CLASSES, alike=3)
        return cls(judged, overall, by_class, Matrix.of(judged.classes, shares, "Prediction"))


def differences(compared: Comparison) -> Table:
    def spelled(one: Measure) -> Range:
        if not np.isfinite(one.value):
            return Range("undefined", "", None, 0, 0, is_share=False)
        ends, given = f"{one.low:+.3f} to {one.high:+.3f}", f"{one.uncorrected:+.3f}"
        return Range(f"{one.value:+.3f}", ends, one.value, one.low, one.high, other_text=given, is_share=False)

    lines = [Line(_MEASURES[name][0], [spelled(one)]) for name, one in compared.measures.items()]
    return Table("Measure", [("A less B", "")], lines)


def as_range(one: Measure, corrected: bool, *, share: bool = True) -> Range:
    if not np.isfinite([one.value, one.low, one.high]).all():
        return Range("undefined", "", None, 0, 0)
    spell = percent if share else "{:.3f}".format
    other = one.uncorrected if corrected and np.isfinite(one.uncorrected) else None
    texts = spell(one.value), f"{spell(one.low)} to {spell(one.high)}"
    return Range(*texts, one.value, one.low, one.high, other, "" if other is None else spell(other), share)


def _roc(display: CorrectedRocDisplay, which: str) -> Plot:
    figures = "; ".join(
        f"'{name}' has {_area(area, display.corrected)}"
        for name, area in zip(short_names(display.areas, 40), display.areas.values(), strict=True)
    )
    caption = (
        f"How many rows of a class are found, for each rate of false alarms{which}. Nearer the top left is better. "
        f"Area under the curve: {figures}."
    )
    return Plot.of(display, f"ROC curves. Area under the curve: {figures}.", caption, height=3.4, top=0.25)


def _area(area: Measure, corrected: bool) -> str:
    shown = as_range(area, corrected)
    notes = [shown.detail] * (shown.low < shown.high) + [f"uncorrected {shown.other_text}"] * bool(shown.other_text)
    return f"{shown.text} ({', '.join(notes)})" if notes else shown.text


def _abstention(display: AbstentionDisplay) -> Plot:
    curve = display.curve
    errors = curve.y if display.corrected else curve.uncorrected_y
    places = dict.fromkeys([len(errors) - 1, min(int(np.searchsorted(curve.x, 0.8 * curve.x[-1])), len(errors) - 1)])
    figures = ", and ".join(f"{percent(errors[at])} with {curve.x[at]:.0%} of rows answered" for at in places)
    caption = f"What it gains to hand the least sure rows to a person. The error is about {figures}."
    return Plot.of(display, f"Error against share answered: {figures}.", caption, height=3.4, top=0.25)
