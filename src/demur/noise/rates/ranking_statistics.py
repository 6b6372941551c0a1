"""What one class's ranking shows without a fitted curve.

Each function takes the rows in each bin, and those of them with another label, from the class's highest score down.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, xlogy

from demur.noise.binomial import upper_bound

LUCKY_SET_RISK = 0.001  # sets are compared by their bounds at this risk, so that a small and lucky one does not win
_SMALLEST_SET = 12  # rows; the bound tries no set of under twice as many, since each one tried costs risk
_STANDING_OUT_RISK = 2e-5  # for one top set; a ranking has about fifty that are nearly independent
_LEAST_DIVISOR = 1e-9


class TopSet(NamedTuple):
    last_bin: int
    share: float  # of its rows that are hits
    bound: float  # the upper confidence bound on that share


class Separation(NamedTuple):
    auc: float  # of the score against the true class
    impurity: float  # other classes' share of the top rows, taking as many rows as the class has


def purest_top(rows: np.ndarray, hits: np.ndarray, *, risk: float) -> TopSet:
    """The run of leading bins whose share of hits has the least upper bound."""
    top_rows = rows.cumsum()
    top_hits = hits.cumsum()
    bounds = upper_bound(top_hits, top_rows, risk)
    best = int(bounds.argmin())
    return TopSet(last_bin=best, share=top_hits[best] / top_rows[best], bound=bounds[best])


def assumption_free_bound(rows: np.ndarray, disagreeing: np.ndarray, *, risk: float) -> float:
    """An upper bound on the flip rate that needs no plateau.

    Any set of rows disagrees at least as often as the flip rate, if each label is likeliest under its own class. This
    is the least Clopper-Pearson bound over top sets that double in size, with the risk split among them (Bonferroni).
    """
    top_rows = rows.cumsum()
    total = top_rows[-1]
    set_count = max(1, int(np.log2(max(total, 1) / _SMALLEST_SET)))
    sizes = total / 2 ** np.arange(set_count)
    last_bins = np.unique(np.minimum(np.searchsorted(top_rows, sizes), len(rows) - 1))
    bounds = upper_bound(disagreeing.cumsum()[last_bins], top_rows[last_bins], risk / len(last_bins))
    return float(bounds.min())


def rank_sum_statistic(rows: np.ndarray, disagreeing: np.ndarray) -> float:
    """By how many standard errors the score beats chance: Wilcoxon's (1945) rank sum, with mid-ranks for ties."""
    total = max(rows.sum(), _LEAST_DIVISOR)
    agreeing = rows - disagreeing
    centred_rank = (total / 2 - rows.cumsum() + rows / 2) / total
    variance = agreeing.sum() * disagreeing.sum() * (rows @ centred_rank**2) / total**2
    return float(agreeing @ centred_rank / np.sqrt(variance)) if variance > 0 else 0.0


def top_stands_out(rows: np.ndarray, disagreeing: np.ndarray) -> bool:
    """Whether some run of leading bins disagrees less than the others, beyond chance.

    This is a scan of likelihood-ratio tests. It sees a few rows that stand far out, which hardly move a rank sum.
    """
    top_rows = rows.cumsum()
    top_wrong = disagreeing.cumsum()
    other_rows = top_rows[-1] - top_rows
    other_wrong = top_wrong[-1] - top_wrong
    two_levels = binomial_log_likelihood(top_wrong, top_rows) + binomial_log_likelihood(other_wrong, other_rows)
    deviance = 2 * (two_levels - two_levels[-1])
    is_purer = top_wrong * other_rows < other_wrong * top_rows
    return bool((is_purer & (deviance > chdtri(1, 2 * _STANDING_OUT_RISK))).any())


def binomial_log_likelihood(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """At its maximum, where the chance is hits / trials."""
    misses = np.maximum(trials - hits, 0)
    return xlogy(hits, hits) + xlogy(misses, misses) - xlogy(trials, trials)


def separation(rows: np.ndarray, disagreeing: np.ndarray, rate: float, floor: float | None = None) -> Separation:
    """How well the score tells the true class from the rest, if the class's flip rate is `rate`.

    A set's share with the class's label is `floor + height * (its share truly in the class)`, where `floor` is the
    other classes' chance of getting that label. By default it is read from the bottom of the ranking.
    """
    agreeing = rows - disagreeing
    total = rows.sum()
    if floor is None:
        floor = purest_top(rows[::-1], agreeing[::-1], risk=LUCKY_SET_RISK).share
    height = max(1 - rate - floor, _LEAST_DIVISOR)
    given_share = agreeing.sum() / total
    half_a_row = 0.5 / total
    true_share = np.clip((given_share - floor) / height, half_a_row, 1 - half_a_row)

    disagreeing_below = disagreeing.sum() - disagreeing.cumsum() + disagreeing / 2  # a tie counts half
    given_auc = agreeing @ disagreeing_below / (agreeing.sum() * disagreeing.sum())
    # (AUC - 1/2) share (1 - share) is the covariance of rank and class, which the noise shrinks by `height`.
    covariance = (given_auc - 0.5) * given_share * (1 - given_share)
    auc = 0.5 + covariance / (height * true_share * (1 - true_share))

    class_rows = true_share * total
    top_agreeing = np.interp(class_rows, np.append(0, rows.cumsum()), np.append(0, agreeing.cumsum()))
    purity = (top_agreeing / class_rows - floor) / height
    return Separation(auc=float(auc), impurity=float(np.clip(1 - purity, 0, 1)))
