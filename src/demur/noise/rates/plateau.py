"""One class's flip rate, read from the rows that score highest for it.

Going down the ranking by that class's score, the share of rows with another label starts on a plateau, where only
wrong labels disagree, and rises as other classes come in. The fit is

    disagreement(u) = rate + (end - rate) * u ** power,    u = 0 .. 1 across a window at the top of the ranking.

A high power is a flat plateau before a cliff. A power near 1 is a slope all the way, which the fit follows down to
u = 0. Averaging over the power puts the doubt about the shape into the interval. Only ranks are used, so the scores
need no calibration.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, xlogy

from demur.noise.binomial import upper_bound

LEVELS = np.linspace(0, 1, 2001)
# Powers below 1 mean that the class never stands alone. They count for the interval's low end, not for the estimate.
_POWERS = 1.3 ** np.arange(-4, 15)
_WINDOW_RISE = 0.35  # of the way from the plateau to the other classes' level
_WINDOW_EVIDENCE = 10.0  # standard errors of rise; see `_window`
_STRAY_SHARE = 0.08  # of the other classes' rows among a class's best, assumed to reach even its very top
_FEW_SCORES = 10
_LEAST_AUC = 0.88  # a straight slope, with no plateau at all, still has a corrected AUC of 0.83


@dataclass(frozen=True, eq=False)
class Plateau:
    """The evidence for one class, in bins from its highest scores down, and what was read from it."""

    rows: np.ndarray
    disagreeing: np.ndarray
    fitted: np.ndarray  # the fitted disagreement in the leading bins, which are the window
    quantiles: np.ndarray  # of the flip rate, at LEVELS
    upper: float  # holds without a plateau
    shown: float  # the part of the rate that overlap or chance cannot explain; rows are flagged on this
    measured: bool  # false when the score is no better than chance, or the class is too small
    overlaps: bool

    @property
    def rate(self) -> float:
        return float(self.quantile(0.5))

    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        return np.interp(level, LEVELS, self.quantiles)

    @property
    def effective_rows(self) -> float:
        """How many rows that surely belong to the class would give the rate as precisely."""
        spread = max(float(self.quantile(0.84)) - self.rate, 1e-9)
        return min(max(self.rate, spread) * (1 - self.rate) / spread**2, self.rows[: len(self.fitted)].sum())


def read_plateau(rows: np.ndarray, disagreeing: np.ndarray, confidence: float) -> Plateau:
    """From counts per bin, highest scores first."""
    tail = (1 - confidence) / 2
    upper, labelled = _upper(rows, disagreeing, 2 * tail), (rows - disagreeing).sum()
    if min(labelled, disagreeing.sum()) < 5 or _signal(rows, disagreeing) < 3:
        unknown = np.interp(LEVELS, [0.5, 1 - tail], [0, upper])
        return Plateau(rows, disagreeing, np.empty(0), unknown, upper, 0.0, measured=False, overlaps=False)

    end = _window(rows, disagreeing)
    edges, weights, fitted = _posterior(rows[:end], disagreeing[:end])
    quantiles = _quantiles(edges, weights[:, _POWERS >= 1])
    rate = float(np.median(quantiles))
    auc, strays = _separation(rows, disagreeing, rate)
    # Classes that separate well do not slope all the way, whatever their first few rows suggest.
    weights[:, _POWERS < 1] *= expit((_LEAST_AUC + 0.03 - auc) / 0.012)
    low = min(float(np.interp(tail, LEVELS, _quantiles(edges, weights))) - _STRAY_SHARE * strays * (1 - rate), rate)
    if low < 0.5 / rows[:end].sum():  # under half a row
        low = 0.0

    sloping = weights[:, _POWERS < 1].sum() / weights.sum()
    overlaps = bool(auc < _LEAST_AUC + 0.7 / np.sqrt(labelled) and sloping > 0.01)
    shown = low if overlaps or low == 0 else rate
    # A few tied scores are flat whatever they hold, so they are no evidence that the class stands alone.
    overlaps |= bool(end <= _FEW_SCORES and rows[:end].sum() > 20 * end)
    upper = max(upper, float(np.interp(1 - tail, LEVELS, quantiles)))
    quantiles = stretched(quantiles, tail, 0.0 if overlaps else low)
    return Plateau(rows, disagreeing, fitted, quantiles, upper, shown, measured=True, overlaps=overlaps)


def stretched(quantiles: np.ndarray, level: float, value: float) -> np.ndarray:
    """The same distribution, with one half scaled about the median so that its quantile at `level` is `value`."""
    median = quantiles[len(LEVELS) // 2]
    reach = np.interp(level, LEVELS, quantiles) - median
    if reach == 0:
        return quantiles
    half = (LEVELS - 0.5) * (level - 0.5) > 0
    result = np.where(half, median + (quantiles - median) * (value - median) / reach, quantiles)
    result[np.abs(LEVELS - level) < 1.01 * LEVELS[1]] = value  # exactly, so that a low end of 0 is 0
    return np.clip(result, 0, 1)


def _upper(rows: np.ndarray, disagreeing: np.ndarray, risk: float) -> float:
    """Any set of rows disagrees at least as often as the flip rate. The risk is split over sets that double in size."""
    tails = rows.cumsum()
    sizes = tails[-1] / 2 ** np.arange(max(1, int(np.log2(max(tails[-1], 1) / 12))))
    ends = np.unique(np.minimum(np.searchsorted(tails, sizes), len(tails) - 1))
    return float(upper_bound(disagreeing.cumsum()[ends], tails[ends], risk / len(ends)).min())


def _signal(rows: np.ndarray, disagreeing: np.ndarray) -> float:
    """The rank-sum statistic of the score against the label."""
    total, agreeing = rows.sum(), rows - disagreeing
    rank = (total / 2 - rows.cumsum() + rows / 2) / max(total, 1e-9)
    variance = agreeing.sum() * disagreeing.sum() * (rows @ rank**2) / max(total, 1e-9) ** 2
    return float(agreeing @ rank / np.sqrt(variance)) if variance > 0 else 0.0


def _window(rows: np.ndarray, disagreeing: np.ndarray) -> int:
    """How many bins to fit: the plateau and the start of the rise.

    With many rows the window ends as soon as the rise is beyond doubt. What the curve must explain then stays a few
    standard errors high at any size, so an error in its shape shrinks with the interval.
    """
    tails, wrong = rows.cumsum(), disagreeing.cumsum()
    best = int(upper_bound(wrong, tails, 0.001).argmin())
    top, bottom = wrong[best] / tails[best], isotonic_regression(disagreeing / rows, weights=rows).x[-1]
    by_height = max(best, int(((top + _WINDOW_RISE * (bottom - top)) * tails - wrong).argmax()))

    later_rows, later_wrong = np.tril(tails[:, None] - tails, -1), np.tril(wrong[:, None] - wrong, -1)
    gain = (
        _log_likelihood(wrong, tails)
        + _log_likelihood(later_wrong, later_rows)
        - _log_likelihood(wrong, tails)[:, None]
    )
    rising = later_wrong * tails > wrong * later_rows
    beyond_doubt = np.flatnonzero((rising & (2 * gain > _WINDOW_EVIDENCE**2)).any(axis=1))
    return min([by_height, *beyond_doubt[:1]]) + 1


def _log_likelihood(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    misses = np.maximum(trials - hits, 0)
    return xlogy(hits, hits) + xlogy(misses, misses) - xlogy(trials, trials)


def _posterior(rows: np.ndarray, disagreeing: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cell edges for the rate, the posterior over (rate cell, power), and the mean curve."""
    edges, ends = _grids(rows, disagreeing)
    rates = (edges[1:] + edges[:-1]) / 2
    # A bin sits at its first row, so a large bin of tied top scores is the plateau itself.
    before = rows.cumsum() - rows
    shapes = (before / max(before[-1], 1e-9)) ** _POWERS[:, None]
    curves = np.maximum(ends - rates[:, None], 0)[:, None, :, None] * shapes[:, None, :]
    curves += rates[:, None, None, None]
    np.clip(curves, 1e-12, 1 - 1e-12, out=curves)
    fit = np.log(curves) @ disagreeing + np.log(1 - curves) @ (rows - disagreeing)
    # The grid is even in the square root of the rate, so equal cells are Jeffreys' prior.
    convex = _POWERS >= 1
    weights = np.exp(np.minimum(fit - fit[:, convex].max(), 200))
    on_convex = weights * convex[:, None] / weights[:, convex].sum()
    return edges, weights.sum(axis=2) / weights.sum(), np.tensordot(on_convex, curves, axes=3)


def _quantiles(edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    cells = weights.sum(axis=1) / weights.sum() + 1e-15
    return np.interp(LEVELS, np.r_[0, cells.cumsum()], edges)


def _separation(rows: np.ndarray, disagreeing: np.ndarray, rate: float) -> tuple[float, float]:
    """With the noise taken out: the score's AUC, and the share of strays among as many top rows as the class has."""
    agreeing, total = rows - disagreeing, rows.sum()
    bottom_agreeing, bottom_rows = agreeing[::-1].cumsum(), rows[::-1].cumsum()
    best = upper_bound(bottom_agreeing, bottom_rows, 0.001).argmin()
    floor = bottom_agreeing[best] / bottom_rows[best]
    height, given_share = max(1 - rate - floor, 1e-9), agreeing.sum() / total
    true_share = np.clip((given_share - floor) / height, 0.5 / total, 1 - 0.5 / total)
    given_auc = agreeing @ (disagreeing.sum() - disagreeing.cumsum() + disagreeing / 2)
    given_auc /= agreeing.sum() * disagreeing.sum()
    auc = 0.5 + (given_auc - 0.5) * given_share * (1 - given_share) / (height * true_share * (1 - true_share))
    best_agree = np.interp(true_share * total, np.r_[0, rows.cumsum()], np.r_[0, agreeing.cumsum()])
    return float(auc), float(np.clip(1 - (best_agree / (true_share * total) - floor) / height, 0, 1))


def _grids(rows: np.ndarray, disagreeing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cell edges for the rate and points for the curve's end, over the range that the counts allow."""
    tails, wrong = rows.cumsum(), disagreeing.cumsum()
    bounds = upper_bound(wrong, tails, 1e-7)
    best = bounds.argmin()
    high, seen = bounds[best], wrong[best] / tails[best]
    edges = np.linspace(np.sqrt(max(seen - 4 * (high - seen), 0)), np.sqrt(high), 49) ** 2
    last = disagreeing[-1] / rows[-1]
    reach = float(upper_bound(disagreeing[-1], rows[-1], 1e-4)) - last
    return edges, np.linspace(max(seen, last - 1.5 * reach), min(max(last, seen) + reach, 1), 10)
