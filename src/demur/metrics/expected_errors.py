"""An evaluation restated as the errors and abstentions to expect of a model in use."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.metrics.confusion import under_prior
from demur.metrics.results import Evaluation, Measure

_NEVER = Measure(value=0.0, low=0.0, high=0.0, uncorrected=0.0)
_UNDEFINED = Measure(value=math.nan, low=math.nan, high=math.nan, uncorrected=math.nan)


@dataclass(frozen=True)
class ExpectedErrors:
    """Errors count answered rows only, and are NaN where there are none.

    Attributes
    ----------
    error : Measure
        The share of answers that are wrong.
    abstention_rate : Measure
        The share of rows that get no answer.
    by_class : dict
        The error on each true class.
    at_class_prior : dict or None
        The "error" and the "abstention_rate" under another mix of true classes, without intervals. The error is None
        if no row is answered. The whole is None if no mix was given, or if some class has no rows.
    """

    error: Measure
    abstention_rate: Measure
    by_class: dict[Any, Measure]
    at_class_prior: dict[str, float | None] | None


def expected_errors(judged: Evaluation, class_prior: np.ndarray | None) -> ExpectedErrors:
    """`class_prior` has the share of each true class where the model will be used, in the order of `judged.classes`."""
    answers_by_label = judged.confusion.uncorrected[:, :-1]
    answers_by_class = judged.confusion.counts[:, :-1]
    by_class = {
        label: _complement(measures["recall"]) if answers.any() else _UNDEFINED
        for (label, measures), answers in zip(judged.by_class.items(), answers_by_class, strict=True)
    }
    return ExpectedErrors(
        error=_complement(judged.accuracy) if answers_by_label.any() else _UNDEFINED,
        abstention_rate=_NEVER if judged.answered is None else _complement(judged.answered),
        by_class=by_class,
        at_class_prior=None if class_prior is None else _at_class_prior(judged.confusion.counts, class_prior),
    )


def _at_class_prior(counts: np.ndarray, class_prior: np.ndarray) -> dict[str, float | None] | None:
    """Under label shift P(action | true class) stays as it is, so the rows of the table are only reweighted."""
    if not counts.sum(axis=1).all():
        return None
    joint = under_prior(counts, class_prior) / counts.sum()
    answered = joint[:, :-1].sum()
    return {
        "error": float(1 - np.trace(joint) / answered) if answered else None,
        "abstention_rate": float(joint[:, -1].sum()),
    }


def _complement(share: Measure) -> Measure:
    return Measure(value=1 - share.value, low=1 - share.high, high=1 - share.low, uncorrected=1 - share.uncorrected)
