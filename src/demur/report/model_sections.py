"""What a page says about a model's measures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur._core.text import percent
from demur.metrics.judged import standing
from demur.metrics.results import Comparison, Evaluation, Measure
from demur.metrics.standing import Standing
from demur.report.label_sections import Matrix, matrix_section
from demur.report.page import MOST_CLASSES_UNFOLDED, Line, Range, Table, level_text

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
