"""A mixture proportion from an estimate of two samples, whose sizes were chosen and not drawn."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from demur.noise.findings import Findings
from demur.noise.rates.counts import inverse_design_effect
from demur.noise.rates.evidence import tail_levels
from demur.noise.rates.tail import Tails

COMPONENT = 0
MIXTURE = 1

_LEAST_KEPT = 1e-12  # a divisor for a flip rate of 1
_LEAST_MARGIN_KEPT = 0.5  # of an interval's margin, since a difference of two variances is itself unsure
# A scorer that has found nothing is taken to rank at least three quarters of any rest above the component's median.
# Counting above that median then finds half of the rest's share.
_FOUND_BY_A_BLIND_SCORER = 0.5


class Proportion(NamedTuple):
    value: float
    low: float
    high: float
    upper: float


def mixture_figures(found: Findings) -> Proportion:
    """The component's rows in the mixture are the wrong labels of its class."""
    table = found.rows.total(found.bins.count)[MIXTURE] * inverse_design_effect(found.rows)
    tails = Tails.of(table[table.sum(axis=1) > 0], MIXTURE)
    rate = found.evidence.by_class[COMPONENT]
    if not rate.measured:
        return Proportion(value=1.0, low=_limit_without_signal(tails, found.confidence), high=1.0, upper=1.0)

    rates = np.array([found.flip_rates[COMPONENT], *found.flip_rates_interval[COMPONENT], rate.upper])
    odds = rates / np.maximum(1 - rates, _LEAST_KEPT)
    value, low, high, upper = odds * tails.component[-1] / tails.mixture[-1]
    if found.method == "auto":
        if rate.proportions is None:
            low, high = (_at_fixed_sizes(end, value, tails, found.confidence) for end in (low, high))
        else:
            value = np.interp(0.5, rate.levels, rate.proportions)
            low, high = np.interp(tail_levels(found.confidence), rate.levels, rate.proportions)
        bound = tails.upper_bound((1 - found.confidence) / 2)
        value = min(value, bound)
        is_in_doubt = bound == 1 and rate.proportions is None  # only a slope that may be chance shows any rest
        high = 1.0 if is_in_doubt else min(high, bound)
        upper = max(min(upper, bound), high)
    return Proportion(*np.clip([value, min(low, value), high, max(upper, value)], 0, 1).tolist())


def _at_fixed_sizes(end: float, value: float, tails: Tails, confidence: float) -> float:
    """An end of the interval, without the part of its margin that random sizes would cause."""
    if end <= 0 or value <= 0:
        return end
    margin = np.log(end / value)
    from_sizes = ndtri((1 + confidence) / 2) ** 2 * tails.size_variance
    kept = np.sqrt(max(margin**2 - from_sizes, (_LEAST_MARGIN_KEPT * margin) ** 2))
    return float(value * np.exp(np.sign(margin) * kept))


def _limit_without_signal(tails: Tails, confidence: float) -> float:
    """The least proportion at which the rest could have gone unseen."""
    half = tails.holding(0.5)
    if tails.component_share[half] >= 1:  # the scores are all tied, so the scorer had too few rows to try
        return 0.0
    excess = max(1 - tails.proportion[half], 0) + ndtri((1 + confidence) / 2) * tails.standard_error[half]
    return float(max(1 - excess / _FOUND_BY_A_BLIND_SCORER, 0))
