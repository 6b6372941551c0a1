"""What a page says about a model: its measures, and its curves over other thresholds."""

import numpy as np

from demur._core.text import name_of, percent, short_names, visible
from demur.metrics.evaluate import OwnScoreCurves
from demur.metrics.results import Comparison, Evaluation, Measure, standing
from demur.report.pages.labels import Matrix, matrix_section
from demur.report.pages.page import MOST_CLASSES_UNFOLDED, Line, Table, ends_text, value_text
from demur.report.plots.curves import AbstentionDisplay, CorrectedRocDisplay, spread_by_area
from demur.report.plots.display import Plot, plot_of

_MEASURES = {
    "accuracy": ("Accuracy", "The share of answers that are right"),
    "balanced_accuracy": ("Balanced accuracy", "The same, with each class counting equally"),
    "precision": ("Precision", "Of the rows called this class, the share that are"),
    "recall": ("Recall", "Of the rows of this class, the share found"),
    "f1": ("F1", "Precision and recall in one figure"),
    "roc_auc": ("ROC area", "How often a row of the class outscores another row; 50% is chance"),
    "average_precision": ("Average precision", "Precision, averaged down the ranking"),
    "recall_at_fpr": ("Recall at the stated rate", "The share found by the cut with that false-positive rate"),
    "answered": ("Answered", "The share of rows that got an answer"),
    "expected_cost": ("Expected cost", "The mean price of a row"),
}
_BY_CLASS = ("precision", "recall", "f1")

# In inches, and the same for both plots, which stand side by side.
_HEIGHT = 3.4
_TOP = 0.25
_SHARE_QUOTED = 0.8  # a caption gives the error with all rows answered, and with this share of them
_BY_AREA = ", for the hardest, a middling and the easiest class"
_BY_FLIP_RATE = ", for the classes with the highest, a middling and the lowest flip rate"


def measures_table(judged: Evaluation) -> Table:
    lines = []
    for name, measure in judged.measures.items():
        heading, meaning = _MEASURES[name]
        lines.append(Line(heading, [measure], meaning, style=".3f" if name == "expected_cost" else ""))
    words = standing(judged)
    return Table(heading="Measure", columns=[(words.heading, "")], lines=lines, corrected=judged.corrected)


def differences_table(compared: Comparison) -> Table:
    lines = [Line(_MEASURES[name][0], [one], style="+.3f") for name, one in compared.measures.items()]
    words = standing(compared)
    return Table(heading="Measure", columns=[("A minus B", words.heading)], lines=lines, corrected=compared.corrected)


def class_table(judged: Evaluation) -> Table:
    labels = list(judged.by_class)
    if len(labels) > MOST_CLASSES_UNFOLDED:
        labels.sort(key=lambda label: np.nan_to_num(judged.by_class[label]["f1"].value))
    return Table(
        heading="Class",
        columns=[_MEASURES[name] for name in _BY_CLASS],
        lines=[Line(label, [judged.by_class[label][name] for name in _BY_CLASS]) for label in labels],
        shared_scale=len(_BY_CLASS),
        corrected=judged.corrected,
    )


def confusion_section(judged: Evaluation) -> Matrix:
    """Each class's answered rows, split by the answer. A class with none is unknown."""
    answers = judged.confusion.counts[:, :-1]  # the last column is abstaining
    totals = answers.sum(axis=1, keepdims=True)
    shares = np.divide(answers, totals, out=np.full(answers.shape, np.nan), where=totals > 0)
    return matrix_section(judged.classes, shares, "Prediction")


def evaluation_curves(judged: Evaluation) -> list[Plot]:
    plots = []
    if judged.roc_curves:
        labels = None
        if len(judged.roc_curves) == len(judged.classes) == 2 and judged.pos_label is None:
            # Each curve is the other's mirror image, so the rarer class stands for both.
            rarer = judged.confusion.counts.sum(axis=1).argmin()
            labels = [judged.classes.tolist()[rarer]]
        display = CorrectedRocDisplay._of(judged, labels)
        is_selection = 1 < len(display.curves) < len(judged.roc_curves)
        plots.append(_roc_plot(display, _BY_AREA if is_selection else ""))
    if judged.abstention_curve is not None:
        plots.append(_abstention_plot(AbstentionDisplay._of(judged)))
    return plots


def audit_curves(own: OwnScoreCurves) -> list[Plot]:
    if own.by_flip_rate:
        labels = list(own.areas)
        which = _BY_FLIP_RATE
    else:
        labels = spread_by_area(own.areas)
        which = _BY_AREA if len(labels) < len(own.areas) else ""
    display = CorrectedRocDisplay(
        curves={label: own.roc_curves[label] for label in labels},
        areas={label: own.areas[label] for label in labels},
        corrected=own.corrected,
        corrected_name=own.legend,
    )
    plots = [_roc_plot(display, which)]
    if own.abstention_curve is not None:
        errors = AbstentionDisplay(curve=own.abstention_curve, corrected=own.corrected, corrected_name=own.legend)
        plots.append(_abstention_plot(errors))
    return plots


def _roc_plot(display: CorrectedRocDisplay, which: str) -> Plot:
    names = short_names(display.areas, 40)
    figures = "; ".join(
        f"{_quoted(name, label)} has {_area_text(area, corrected=display.corrected)}"
        for name, (label, area) in zip(names, display.areas.items(), strict=True)
    )
    caption = (
        f"How many rows of a class are found, for each rate of false alarms{which}. Nearer the top left is better. "
        f"Area under the curve: {figures}."
    )
    if display.bands:
        caption += (
            f" The shading is the {100 * display.confidence:g}% interval at each rate of false alarms, taken one at a "
            "time. It rests on the same assumptions as the other ranges."
        )
    return plot_of(display, f"ROC curves. Area under the curve: {figures}.", caption, height=_HEIGHT, top=_TOP)


def _quoted(name: str, label: object) -> str:
    """A label with odd white space has its quotes already."""
    has_quotes = name_of(label) != visible(str(label))
    return name if has_quotes else f"'{name}'"


def _area_text(area: Measure, *, corrected: bool) -> str:
    if np.isnan(area.value):
        return value_text(area)
    notes = [ends_text(area)] if area.low < area.high else []
    if corrected and np.isfinite(area.uncorrected):
        notes.append(f"uncorrected {percent(area.uncorrected)}")
    return f"{value_text(area)} ({', '.join(notes)})" if notes else value_text(area)


def _abstention_plot(display: AbstentionDisplay) -> Plot:
    answered = display.curve.x
    errors = display.curve.y if display.corrected else display.curve.uncorrected_y
    last = len(errors) - 1
    earlier = int(np.searchsorted(answered, _SHARE_QUOTED * answered[last]))
    places = [last, earlier] if earlier < last else [last]
    figures = ", and ".join(f"{percent(errors[at])} with {answered[at]:.0%} of rows answered" for at in places)
    caption = f"What it gains to hand the least sure rows to a person. The error comes to {figures}."
    return plot_of(display, f"Error against share answered: {figures}.", caption, height=_HEIGHT, top=_TOP)
