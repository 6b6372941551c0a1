"""What a page says about a model: its measures, and its curves over other thresholds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur._core.text import name_of, percent, short_names, visible
from demur.metrics.own_scores import OwnScoreCurves
from demur.metrics.results import Comparison, Evaluation, Measure, standing
from demur.metrics.standing import Standing
from demur.report.pages.labels import Matrix, matrix_section
from demur.report.pages.page import MOST_CLASSES_UNFOLDED, Line, Plot, Range, Table, level_text, plot_of
from demur.report.plots.abstention import AbstentionDisplay, abstention_display
from demur.report.plots.roc import CorrectedRocDisplay, roc_display, spread_by_area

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


@dataclass(frozen=True, kw_only=True)
class Measures:
    rows: int
    level: str
    standing: Standing
    average: str
    pos_label: Any
    abstains: bool
    overall: Table
    by_class: Table
    confusion: Matrix


def measures_section(judged: Evaluation) -> Measures:
    words = standing(judged)
    corrected = words.is_corrected
    return Measures(
        rows=judged.rows,
        level=level_text(judged.confidence),
        standing=words,
        average=judged.average,
        pos_label=judged.pos_label,
        abstains=judged.answered is not None,
        overall=_overall_table(judged, corrected=corrected),
        by_class=_class_table(judged, corrected=corrected),
        confusion=_confusion(judged),
    )


def differences_table(compared: Comparison) -> Table:
    lines = [Line(_MEASURES[name][0], [_difference_range(one)]) for name, one in compared.measures.items()]
    return Table(heading="Measure", columns=[("A minus B", standing(compared).heading)], lines=lines)


def measure_range(measure: Measure, *, corrected: bool, is_share: bool = True) -> Range:
    """Where nothing was `corrected`, the uncorrected value would only repeat the value, and is left out."""
    if not np.isfinite([measure.value, measure.low, measure.high]).all():
        return Range(text="undefined", value=None, low=0, high=0)
    spell = percent if is_share else "{:.3f}".format
    has_uncorrected = corrected and np.isfinite(measure.uncorrected)
    return Range(
        text=spell(measure.value),
        interval_text=f"{spell(measure.low)} to {spell(measure.high)}",
        value=measure.value,
        low=measure.low,
        high=measure.high,
        uncorrected=measure.uncorrected if has_uncorrected else None,
        uncorrected_text=spell(measure.uncorrected) if has_uncorrected else "",
        is_share=is_share,
    )


def _difference_range(difference: Measure) -> Range:
    if not np.isfinite(difference.value):
        return Range(text="undefined", value=None, low=0, high=0, is_share=False)
    return Range(
        text=f"{difference.value:+.3f}",
        interval_text=f"{difference.low:+.3f} to {difference.high:+.3f}",
        value=difference.value,
        low=difference.low,
        high=difference.high,
        uncorrected_text=f"{difference.uncorrected:+.3f}",
        is_share=False,
    )


def _overall_table(judged: Evaluation, *, corrected: bool) -> Table:
    lines = []
    for name, measure in judged.measures.items():
        heading, meaning = _MEASURES[name]
        shown = measure_range(measure, corrected=corrected, is_share=name != "expected_cost")
        lines.append(Line(heading, [shown], meaning))
    return Table(heading="Measure", columns=[(standing(judged).heading, "")], lines=lines)


def _class_table(judged: Evaluation, *, corrected: bool) -> Table:
    labels = list(judged.by_class)
    if len(labels) > MOST_CLASSES_UNFOLDED:
        labels.sort(key=lambda label: np.nan_to_num(judged.by_class[label]["f1"].value))
    lines = [
        Line(label, [measure_range(judged.by_class[label][name], corrected=corrected) for name in _BY_CLASS])
        for label in labels
    ]
    columns = [_MEASURES[name] for name in _BY_CLASS]
    return Table(heading="Class", columns=columns, lines=lines, shared_scale=len(columns))


def _confusion(judged: Evaluation) -> Matrix:
    """Each class's answered rows, split by the answer. A class with none is unknown."""
    answers = judged.confusion.counts[:, :-1]  # the last column is abstaining
    totals = answers.sum(axis=1, keepdims=True)
    shares = np.divide(answers, totals, out=np.full(answers.shape, np.nan), where=totals > 0)
    return matrix_section(judged.classes, shares, "Prediction")


# In inches, and the same for both plots, which stand side by side.
_HEIGHT = 3.4
_TOP = 0.25
_SHARE_QUOTED = 0.8  # a caption gives the error with all rows answered, and with this share of them
_BY_AREA = ", for the hardest, a middling and the easiest class"
_BY_FLIP_RATE = ", for the classes with the highest, a middling and the lowest flip rate"


@dataclass(frozen=True, kw_only=True)
class Curves:
    corrected: bool
    plots: list[Plot]


def evaluation_curves_section(judged: Evaluation) -> Curves:
    plots = []
    if judged.roc_curves:
        labels = None
        if len(judged.roc_curves) == len(judged.classes) == 2 and judged.pos_label is None:
            # Each curve is the other's mirror image, so the rarer class stands for both.
            rarer = judged.confusion.counts.sum(axis=1).argmin()
            labels = [judged.classes.tolist()[rarer]]
        display = roc_display(judged, labels)
        is_selection = 1 < len(display.curves) < len(judged.roc_curves)
        plots.append(_roc_plot(display, _BY_AREA if is_selection else ""))
    if judged.abstention_curve is not None:
        plots.append(_abstention_plot(abstention_display(judged)))
    return Curves(corrected=standing(judged).is_corrected, plots=plots)


def audit_curves_section(own: OwnScoreCurves) -> Curves:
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
    return Curves(corrected=own.corrected, plots=plots)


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
    return plot_of(display, f"ROC curves. Area under the curve: {figures}.", caption, height=_HEIGHT, top=_TOP)


def _quoted(name: str, label: object) -> str:
    """A label with odd white space has its quotes already."""
    has_quotes = name_of(label) != visible(str(label))
    return name if has_quotes else f"'{name}'"


def _area_text(area: Measure, *, corrected: bool) -> str:
    shown = measure_range(area, corrected=corrected)
    notes = []
    if shown.low < shown.high:
        notes.append(shown.interval_text)
    if shown.uncorrected_text:
        notes.append(f"uncorrected {shown.uncorrected_text}")
    return f"{shown.text} ({', '.join(notes)})" if notes else shown.text


def _abstention_plot(display: AbstentionDisplay) -> Plot:
    answered = display.curve.x
    errors = display.curve.y if display.corrected else display.curve.uncorrected_y
    last = len(errors) - 1
    earlier = int(np.searchsorted(answered, _SHARE_QUOTED * answered[last]))
    places = [last, earlier] if earlier < last else [last]
    figures = ", and ".join(f"{percent(errors[at])} with {answered[at]:.0%} of rows answered" for at in places)
    caption = f"What it gains to hand the least sure rows to a person. The error comes to {figures}."
    return plot_of(display, f"Error against share answered: {figures}.", caption, height=_HEIGHT, top=_TOP)
