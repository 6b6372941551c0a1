"""The results of `evaluate` and `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.metrics.evaluation_wording import as_html, as_text
from demur.metrics.judged import Judged, JudgedPair
from demur.metrics.result_parts import Confusion, Curve, Measure

__all__ = ["Comparison", "Confusion", "Curve", "Evaluation", "Measure"]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Judged):
    """How good a model is on true labels. `demur.evaluate` returns it.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The classes, sorted.
    rows : int
        How many rows have a label and some weight.
    pos_label : label or None
        The positive class, if there is one.
    average : str
        How measures are averaged over classes: "binary", "macro", "weighted" or "micro".
    confidence : float
        The level of the intervals.
    basis : str
        What the figures rest on: "given-labels", "known-rates", "labels", "votes", "checked-rates" or
        "spot-check".
    random_mistakes : bool
        Whether mistakes were declared to strike at random within each class, by the estimate or by stating the rates.
        If not, figures whose basis is "labels" are corrected only for the random part, and may be far from the truth.
    warnings : list of Notice
        What else to know before acting on the figures.
    measures : mapping of str to Measure
        The overall measures. Each is also an attribute, such as `accuracy`.
    by_class : mapping of label to mapping of str to Measure
        Each class's precision, recall and F1; with a column of scores for each class, its areas too.
    confusion : Confusion
        Weights of rows by true class and action.
    roc_curves : mapping of label to Curve
        For each scored class, the false positive rate (`x`) and the true positive rate (`y`).
    precision_recall_curves : mapping of label to Curve
        For each scored class, the recall (`x`) and the precision (`y`).
    abstention_curve : Curve or None
        The share answered (`x`) and the error among the answers (`y`). None unless the scores cover every class,
        and None under a class prior.
    class_prior : ndarray of shape (classes,) or None
        The true class shares that the measures are for, if they are not the rows' own.
    false_positive_rate : float or None
        The rate that `recall_at_fpr` is read at.

    Examples
    --------
    >>> import demur
    >>> judged = demur.evaluate([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], scores=[0.1, 0.2, 0.7, 0.6, 0.9])
    >>> judged.basis, judged.recall.value, judged.by_class[0]["precision"].value
    ('given-labels', 1.0, 1.0)
    """

    confusion: Confusion
    roc_curves: Mapping[Any, Curve]
    precision_recall_curves: Mapping[Any, Curve]
    abstention_curve: Curve | None
    class_prior: np.ndarray | None = None
    false_positive_rate: float | None = None

    @property
    def recall_at_fpr(self) -> Measure | None:
        """The recall where the false-positive rate is `false_positive_rate`. None unless that was given."""
        return self.measures.get("recall_at_fpr")

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(JudgedPair):
    """Model A minus model B on true labels, measure by measure. `demur.compare` returns it.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The classes, sorted.
    rows : int
        How many rows have a label and some weight.
    pos_label : label or None
        The positive class, if there is one.
    average : str
        How measures are averaged over classes: "binary", "macro", "weighted" or "micro".
    confidence : float
        The level of the intervals.
    basis : str
        What the figures rest on: "given-labels", "known-rates", "labels", "votes", "checked-rates" or
        "spot-check".
    random_mistakes : bool
        Whether mistakes were declared to strike at random within each class, by the estimate or by stating the rates.
        If not, figures whose basis is "labels" are corrected only for the random part, and may be far from the truth.
    warnings : list of Notice
        What else to know before acting on the figures.
    measures : mapping of str to Measure
        The differences in the overall measures. Each is also an attribute, such as `accuracy`.
    by_class : mapping of label to mapping of str to Measure
        The differences in each class's measures.
    a, b : mapping of str to Measure
        Each model's own overall measures.

    Examples
    --------
    >>> import demur
    >>> compared = demur.compare([0, 0, 1, 1], [0, 0, 1, 1], [0, 1, 1, 1])
    >>> compared.accuracy.value, compared.a["accuracy"].value, compared.b["accuracy"].value
    (0.25, 1.0, 0.75)
    """

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
