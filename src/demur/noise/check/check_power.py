"""What a spot check was large enough to tell."""

import numpy as np

from demur._core.labels import UNSURE
from demur.noise.check.check_result import CheckSummary
from demur.noise.figures import Rates

_WIDE = 0.25  # an interval for a rate that says little
_NEXT_TO_NOTHING = 0.1  # of the interval's high end

# A check bears out a labels-alone figure if it rules out twice that figure. These bound the margin, so that a rate
# near 0 can be borne out at all, and a high one is not borne out by a check that allows almost anything.
_LEAST_MARGIN = 0.02
_LARGEST_MARGIN = 0.15


def flip_rates_measured(check: CheckSummary) -> np.ndarray:
    """For each true class, whether the check measured its flip rate."""
    rates = check._rates
    true_classes, _ = _mistakes(check)
    return _measured(1 - np.diag(rates.flip_matrix), rates.flip_rates_interval, mistakes=true_classes)


def contamination_measured(check: CheckSummary) -> np.ndarray:
    """For each given label, whether the check measured its contamination."""
    rates = check._rates
    _, given_labels = _mistakes(check)
    return _measured(1 - np.diag(rates.contamination_matrix), rates.contamination_interval, mistakes=given_labels)


def bears_out(check: CheckSummary, alone: Rates) -> bool:
    """Whether the check puts the wrong share and every flip rate near the labels-alone figure.

    This is a test of equivalence. That two intervals meet shows nothing if either of them is wide.
    """
    values = np.append(1 - np.diag(alone.flip_matrix), alone.wrong_share)
    intervals = np.vstack([check._rates.flip_rates_interval, check._rates.wrong_share_interval])
    margins = np.clip(values, _LEAST_MARGIN, _LARGEST_MARGIN)
    return bool(np.all(np.abs(intervals - values[:, None]) <= margins[:, None]))


def _mistakes(check: CheckSummary) -> tuple[np.ndarray, np.ndarray]:
    """The answers and the given labels of the rows that were found wrong."""
    answers = check._survey.answers
    given = check._survey.checked.given
    is_wrong = (answers != UNSURE) & (answers != given)
    return answers[is_wrong], given[is_wrong]


def _measured(values: np.ndarray, intervals: np.ndarray, *, mistakes: np.ndarray) -> np.ndarray:
    """A wide interval leaves a rate unknown if the check met no such mistake, or if its estimate would pass for 0.

    `mistakes` has the class code of each mistake that it met.
    """
    low, high = intervals.T
    met_none = ~np.isin(np.arange(len(values)), mistakes)
    passes_for_zero = values < _NEXT_TO_NOTHING * high
    return ~((high - low > _WIDE) & (met_none | passes_for_zero))
