"""The Bayesian fit of a plateau and its rise, to one class's counts in bins from its highest score down.

    disagreement(u) = rate + (end - rate) * u ** power,    u = 0 .. 1 across a window at the top of the ranking.

A high power is a flat plateau before a cliff. A power near 1 is a slope all the way, which the fit follows down to
u = 0. Averaging over the power puts the doubt about the shape into the interval. The likelihood is binomial, and the
posterior is computed on a grid over all three parameters.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from demur.noise.binomial import upper_bound
from demur.noise.rates.ranking_statistics import LUCKY_SET_RISK, binomial_log_likelihood, purest_top

_POWERS = 1.3 ** np.arange(-4, 15)  # a log-uniform prior from 0.35 to 39
CONVEX = _POWERS >= 1  # under the other powers the class never stands alone

# The better the classes separate, the flatter the plateau: the power is near this over the top rows' impurity.
_POWER_TIMES_IMPURITY = 0.6
_LOG_POWER_SPREAD = 0.7
_LEAST_IMPURITY = 0.02

_WINDOW_RISE = 0.35  # of the way from the plateau to the other classes' level
_STEADY_TOP = 0.25  # as many rows as this share of those with the class's label are too many to be pure by luck
_WINDOW_STANDARD_ERRORS = 10.0  # a rise that is beyond doubt

# The grids span what the counts allow, so their cells shrink as the rows multiply.
_RATE_CELLS = 48
_RATE_GRID_RISK = 1e-7  # that the rate lies above its grid
_RATE_GRID_DEPTH = 4  # it reaches this many times as far below the share seen as above, as a slope's rate lies below
_END_POINTS = 10
_END_GRID_RISK = 1e-4
_END_GRID_DEPTH = 1.5

# A window of so few rows has a broad posterior, for which single precision and half the points of each grid will do.
# That counts where there are many small classes.
_FEW_ROWS = 100
_LEAST_CHANCE = 1e-12  # keeps the logarithms finite
_LARGEST_LOG_RATIO = 200  # keeps the exponential finite
_LEAST_CELL_MASS = 1e-15  # keeps the distribution function strictly rising, so that it can be inverted
_LEAST_ROWS = 1e-9  # a divisor's floor, for a window of one bin


@dataclass(frozen=True, eq=False, kw_only=True)
class CurveFit:
    rate_edges: np.ndarray  # of the cells of the rate's grid
    posterior: np.ndarray  # [rate cell, power], summed over the curve's end
    mean_curve: np.ndarray  # the posterior mean of the disagreement in each bin, over the convex curves

    def rate_quantiles(self, levels: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """The rate's quantiles under a part or a reweighting of the posterior."""
        mass = posterior.sum(axis=1) / posterior.sum() + _LEAST_CELL_MASS
        return np.interp(levels, np.append(0, mass.cumsum()), self.rate_edges)

    def rate_at(self, impurity: float) -> float:
        """The rate's median under a log-normal prior on the power, which suits classes that separate this well."""
        typical_power = _POWER_TIMES_IMPURITY / max(impurity, _LEAST_IMPURITY)
        prior = CONVEX * np.exp(-((np.log(_POWERS / typical_power) / _LOG_POWER_SPREAD) ** 2) / 2)
        return float(self.rate_quantiles(np.array(0.5), self.posterior * prior))


def window_length(rows: np.ndarray, disagreeing: np.ndarray) -> int:
    """How many bins to fit: the plateau and the start of the rise.

    With many rows the window ends as soon as the rise is beyond doubt. What the curve must explain then stays a few
    standard errors high at any size, so an error in its shape shrinks with the interval.
    """
    by_height = _last_bin_by_height(rows, disagreeing) + 1
    return _last_bin_by_evidence(rows[:by_height], disagreeing[:by_height]) + 1


def fit_curve(rows: np.ndarray, disagreeing: np.ndarray) -> CurveFit:
    """The posterior, from the bins of the window."""
    rate_edges, ends = _grids(rows, disagreeing)
    rates = (rate_edges[1:] + rate_edges[:-1]) / 2
    # A bin sits at its first row, so a large bin of tied top scores is the plateau itself.
    rows_before = rows.cumsum() - rows
    u = rows_before / max(rows_before[-1], _LEAST_ROWS)

    shapes = u ** _POWERS[:, None]  # [power, bin]
    rises = np.maximum(ends - rates[:, None], 0)  # [rate, end]
    precision = np.float32 if rows.sum() <= _FEW_ROWS else np.float64
    curves = rises.astype(precision)[:, None, :, None] * shapes.astype(precision)[:, None, :]  # [rate, power, end, bin]
    curves += rates[:, None, None, None].astype(precision)
    resolution = float(np.finfo(curves.dtype).eps)
    np.clip(curves, _LEAST_CHANCE, 1 - max(_LEAST_CHANCE, resolution), out=curves)

    # Every point of the grid has the same prior weight, so the posterior is the likelihood.
    by_bin = curves.reshape(-1, len(rows))
    log_likelihood = np.log(by_bin) @ disagreeing.astype(precision)
    log_likelihood += np.log(1 - by_bin) @ (rows - disagreeing).astype(precision)
    log_likelihood = log_likelihood.reshape(curves.shape[:3]).astype(float)
    log_ratio = log_likelihood - log_likelihood[:, CONVEX].max()
    weights = np.exp(np.minimum(log_ratio, _LARGEST_LOG_RATIO))
    convex_weights = np.where(CONVEX[:, None], weights, 0) / weights[:, CONVEX].sum()
    return CurveFit(
        rate_edges=rate_edges,
        posterior=weights.sum(axis=2) / weights.sum(),
        mean_curve=(convex_weights.ravel().astype(precision) @ by_bin).astype(float),
    )


def _last_bin_by_height(rows: np.ndarray, disagreeing: np.ndarray) -> int:
    """Where the disagreement crosses a level that lies `_WINDOW_RISE` of the way up."""
    purest = purest_top(rows, disagreeing, risk=LUCKY_SET_RISK)
    others_level = isotonic_regression(disagreeing / rows, weights=rows).x[-1]
    # The purest top is often a lucky one. A level that started from it could lie below the plateau itself.
    steady = np.searchsorted(rows.cumsum(), _STEADY_TOP * (rows - disagreeing).sum()) + 1
    plateau = np.clip(disagreeing[:steady].sum() / rows[:steady].sum(), purest.share, purest.bound)
    level = plateau + _WINDOW_RISE * (others_level - plateau)
    # The running shortfall grows while the bins are below the level, and so peaks at the crossing.
    shortfall = level * rows.cumsum() - disagreeing.cumsum()
    return max(purest.last_bin, int(shortfall.argmax()))


def _last_bin_by_evidence(rows: np.ndarray, disagreeing: np.ndarray) -> int:
    """The first bin by which a likelihood-ratio test for a step up, at any earlier bin, is beyond doubt."""
    top_rows = rows.cumsum()
    top_wrong = disagreeing.cumsum()
    # [last, step]: the counts after bin `step`, as far as bin `last`.
    later_rows = np.tril(top_rows[:, None] - top_rows, -1)
    later_wrong = np.tril(top_wrong[:, None] - top_wrong, -1)

    one_level = binomial_log_likelihood(top_wrong, top_rows)
    two_levels = one_level + binomial_log_likelihood(later_wrong, later_rows)
    deviance = 2 * (two_levels - one_level[:, None])
    rising = later_wrong * top_rows > top_wrong * later_rows
    beyond_doubt = (rising & (deviance > _WINDOW_STANDARD_ERRORS**2)).any(axis=1)
    return int(beyond_doubt.argmax()) if beyond_doubt.any() else len(rows) - 1


def _grids(rows: np.ndarray, disagreeing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cell edges for the rate, and points for the curve's end."""
    coarseness = 2 if rows.sum() <= _FEW_ROWS else 1
    purest = purest_top(rows, disagreeing, risk=_RATE_GRID_RISK)
    lowest_rate = max(purest.share - _RATE_GRID_DEPTH * (purest.bound - purest.share), 0)
    # Cells that are even in the square root make the prior 1 / sqrt(rate), which is Jeffreys' for a small rate.
    rate_edges = np.linspace(np.sqrt(lowest_rate), np.sqrt(purest.bound), _RATE_CELLS // coarseness + 1) ** 2

    last_share = disagreeing[-1] / rows[-1]
    reach = float(upper_bound(disagreeing[-1], rows[-1], _END_GRID_RISK)) - last_share
    lowest_end = max(purest.share, last_share - _END_GRID_DEPTH * reach)
    highest_end = min(max(last_share, purest.share) + reach, 1)
    return rate_edges, np.linspace(lowest_end, highest_end, _END_POINTS // coarseness)
