"""The default rate estimator, which reads each class's flip rate from the rows that score highest for it.

Going down the ranking by a class's score, the share of rows with another label starts on a plateau, where only wrong
labels disagree, and rises as other classes come in. That the plateau's height is the flip rate, if the class stands
alone somewhere, is the irreducibility argument of Blanchard, Flaska, Handy, Pozzi and Scott (2016). The way it is read
is demur's own. Only ranks are used, so the scores need no calibration. `fit_curve` fits

    disagreement(u) = rate + (end - rate) * u ** power,    u = 0 .. 1 across a window at the top of the ranking.

A high power is a flat plateau before a cliff. A power near 1 is a slope all the way, which the fit follows down to
u = 0. Averaging over the power puts the doubt about the shape into the interval. The likelihood is binomial, and the
posterior is computed on a grid over all three parameters.

`read_plateau` decides how far to believe it. Two things add to the curve: the rates that demur's own scorer fits, and
the ranking's tail, for a class that holds nearly all the rows. Many small classes are then `pooled`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from demur._core.interval import upper_bound
from demur._core.progress import Progress
from demur.noise.rates.evidence import (
    ONE_SIGMA_LEVEL,
    TINY,
    ClassRate,
    DisagreementCurve,
    RateEstimator,
    RateEvidence,
    ScoreCounts,
)
from demur.noise.rates.pooled import are_many_and_small, pooled
from demur.noise.rates.ranking_statistics import (
    LUCKY_SET_RISK,
    Tails,
    assumption_free_bound,
    binomial_log_likelihood,
    purest_top,
    rank_sum_statistic,
    separation,
    top_stands_out,
)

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
_LEAST_DIVISOR = 1e-9  # for a window of one bin

LEVELS = np.linspace(0, 1, 2001)  # steps of 0.0005, the tail of the highest confidence that an audit takes

# A class is measured if it has this many rows with its label and with another, and a score this far above chance.
_LEAST_ROWS = 5
_LEAST_STANDARD_ERRORS = 3

# Limits on the score's AUC with the noise taken out. A straight slope, with no plateau at all, still has 0.83.
_LEAST_AUC = 0.88
_AUC_MARGIN = 0.7  # over the root of the rows with the class's label, since a small class's AUC is less sure
_HALF_WEIGHT_AUC = _LEAST_AUC + 0.03  # here the curves with no plateau keep half their weight
_AUC_FADE = 0.012  # the scale of the logistic curve by which they lose it
_LOOSE_RATE = 0.04  # a standard error; in simulation, only rates this loose came out high enough to mislead the AUC
_LEAST_SLOPE_CHANCE = 0.01  # below this posterior chance of no plateau, a plateau is beyond doubt

_TOP_IMPURITY = 0.08  # other classes' share of a class's very best rows, as a fraction of their share of its top rows
_HALF_A_ROW = 0.5  # a low end that stands for fewer wrong labels in the window is 0

# A window of so few bins, with so many rows in each, consists of tied scores.
_FEW_SCORES = 10
_TIED_ROWS = 20

_WEIGHT_OF_SCORER = 2 / 3  # its rate is the mean of two readings, and the curve is a third
# Where the classes separate almost perfectly, the plateau is a plain count, and the highest score only adds its luck.
_IMPURITY_FOR_SCORER = 0.1  # below this, the scorer's weight falls in proportion
_LEVELS_OF_ESTIMATE = np.array([0.1, 0.9])  # the estimate stays between these quantiles of the curve's own posterior
_LEAST_SPREAD = 1e-9
_LEAST_FITTED = 1e-12
_EM_STEPS = 50
_EM_TOLERANCE = 0.002  # rows
_DESTINATION_PRIOR = 0.5  # rows, shared among the possible wrong labels by how common each label is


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
    u = rows_before / max(rows_before[-1], _LEAST_DIVISOR)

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


class PlateauEstimator(RateEstimator):
    """`method="auto"`."""

    def estimate(self, counts: ScoreCounts) -> RateEvidence:
        by_class = _two_rates(counts) if counts.class_count == 2 else _many_rates(counts)
        wrong_rows = [_wrong_rows(counts.of_class(k), one, counts.wrong_labels(k)) for k, one in enumerate(by_class)]
        alone = RateEvidence.from_counts(counts, by_class=by_class, wrong_rows=np.array(wrong_rows))
        return pooled(alone, counts) if are_many_and_small(counts.class_count, alone.labelled.sum()) else alone


def _many_rates(counts: ScoreCounts) -> list[ClassRate]:
    def read(k: int) -> ClassRate:
        return read_plateau(*counts.ranking(k), counts.confidence, fitted_rate=counts.fitted_rate(k))

    return list(map(Progress("Reading the rates", counts.class_count).counting(read), range(counts.class_count)))


def _two_rates(counts: ScoreCounts) -> list[ClassRate]:
    """The top of one class's ranking is the bottom of the other's, whose own bins are too coarse there to show it."""
    stands_out = any(top_stands_out(*counts.ranking(k)) for k in (0, 1))
    by_tail = [_read_tail(counts, k) for k in (0, 1)]
    rates = []
    for k, (own, other) in enumerate(zip(by_tail, reversed(by_tail), strict=True)):
        rates.append(
            own
            or read_plateau(
                *counts.ranking(k),
                counts.confidence,
                fitted_rate=counts.fitted_rate(k),
                stands_out=stands_out,
                floor=None if other is None else other.rate,
            )
        )
    return rates


def _read_tail(counts: ScoreCounts, k: int) -> ClassRate | None:
    """Class k's rate, if all rows but a small tail of the other class are one plateau."""
    rows, disagreeing = counts.ranking(k)
    if _is_too_small(rows, disagreeing):
        return None
    tails = Tails.of(counts.of_class(1 - k), 1 - k)
    tail = tails.sharp_tail(component_is_pure=not counts.wrong_labels(1 - k).any())
    if tail is None:
        return None
    proportions = tails.proportion_quantiles(tail, LEVELS)
    quantiles = tails.flip_rates(proportions, LEVELS)
    rate = float(np.median(quantiles))
    high = float(np.interp((1 + counts.confidence) / 2, LEVELS, quantiles))
    plateau_share = float(1 - tails.rows[tail] / tails.rows[-1])
    plateau_bins = np.searchsorted(rows.cumsum(), plateau_share * rows.sum(), side="right")
    return ClassRate(
        levels=LEVELS,
        quantiles=quantiles,
        upper=max(assumption_free_bound(rows, disagreeing, risk=1 - counts.confidence), high),
        cautious=rate,
        measured=True,
        overlaps=False,
        anchor_share=plateau_share,
        curve=DisagreementCurve(rows=rows, disagreeing=disagreeing, fitted=np.full(plateau_bins, rate)),
        proportions=proportions,
    )


def read_plateau(
    rows: np.ndarray,
    disagreeing: np.ndarray,
    confidence: float,
    *,
    fitted_rate: float | None = None,
    stands_out: bool = False,
    floor: float | None = None,
) -> ClassRate:
    """One class's rate, from the rows in each bin and those of them with another label, highest scores first.

    `fitted_rate` is the scorer's own figure. `stands_out` says that the scores are known to beat chance, and `floor` is
    the other classes' chance of this label, if that is known.
    """
    tail = (1 - confidence) / 2
    upper = assumption_free_bound(rows, disagreeing, risk=1 - confidence)
    labelled = (rows - disagreeing).sum()
    if _is_too_small(rows, disagreeing) or not (stands_out or _beats_chance(rows, disagreeing)):
        return _unmeasured(rows, disagreeing, upper=upper, tail=tail)

    # The estimate, and the interval's high end, take it that there is a plateau.
    window = window_length(rows, disagreeing)
    window_rows = rows[:window].sum()
    fit = fit_curve(rows[:window], disagreeing[:window])
    quantiles = fit.rate_quantiles(LEVELS, fit.posterior[:, CONVEX])
    rate = float(quantiles[len(LEVELS) // 2])
    upper = max(upper, float(np.interp(1 - tail, LEVELS, quantiles)))

    # The low end also admits curves with none. But classes that separate well do not slope all the way, whatever their
    # first few rows suggest, so those curves lose weight as the AUC rises. Taking out too much noise inflates the AUC,
    # so a rate that is too high would vouch for itself. A loose rate is first lowered by one standard error.
    auc, impurity = separation(rows, disagreeing, rate, floor)
    lower_rate = float(np.interp(1 - ONE_SIGMA_LEVEL, LEVELS, quantiles))
    is_loose = rate - lower_rate > _LOOSE_RATE
    cautious_auc = separation(rows, disagreeing, lower_rate, floor).auc if is_loose else auc
    posterior = fit.posterior.copy()
    posterior[:, ~CONVEX] *= expit((_HALF_WEIGHT_AUC - cautious_auc) / _AUC_FADE)
    low = float(np.interp(tail, LEVELS, fit.rate_quantiles(LEVELS, posterior)))
    # Real data have a few rows of other classes even at the very top, which no curve can tell from wrong labels.
    low = min(low - _TOP_IMPURITY * impurity * (1 - rate), rate)
    if low < _HALF_A_ROW / window_rows:
        low = 0.0

    slope_chance = posterior[:, ~CONVEX].sum() / posterior.sum()
    slopes = auc < _LEAST_AUC + _AUC_MARGIN / np.sqrt(labelled) and slope_chance > _LEAST_SLOPE_CHANCE
    # A few tied scores are flat whatever they hold, so they are no evidence that the class stands alone.
    tied = window <= _FEW_SCORES and window_rows > _TIED_ROWS * window
    overlaps = bool(slopes or tied)

    # The interval rests on the curve alone. The estimate within it also takes in what else is known.
    best = fit.rate_at(impurity)
    if fitted_rate is not None:
        trust = _WEIGHT_OF_SCORER * min(impurity / _IMPURITY_FOR_SCORER, 1)
        best += trust * (fitted_rate - best)
    rate = float(np.clip(best, *np.interp(_LEVELS_OF_ESTIMATE, LEVELS, quantiles)))
    low = min(low, rate)
    quantiles = _with_median(quantiles, rate, tail=tail)
    quantiles = _with_low_end(quantiles, tail=tail, low=0.0 if overlaps else low)
    curve = DisagreementCurve(rows=rows, disagreeing=disagreeing, fitted=fit.mean_curve)
    return ClassRate(
        levels=LEVELS,
        quantiles=quantiles,
        upper=upper,
        cautious=low if slopes or low == 0 else rate,
        measured=True,
        overlaps=overlaps,
        anchor_share=anchor_share(LEVELS, quantiles, curve),
        curve=curve,
    )


def _is_too_small(rows: np.ndarray, disagreeing: np.ndarray) -> bool:
    return bool(min((rows - disagreeing).sum(), disagreeing.sum()) < _LEAST_ROWS)


def _beats_chance(rows: np.ndarray, disagreeing: np.ndarray) -> bool:
    return rank_sum_statistic(rows, disagreeing) >= _LEAST_STANDARD_ERRORS or top_stands_out(rows, disagreeing)


def anchor_share(levels: np.ndarray, quantiles: np.ndarray, curve: DisagreementCurve) -> float:
    """The share of all rows that would give the rate as precisely if they surely belonged to the class.

    It solves the binomial variance, rate (1 - rate) / rows, for the rows, and is at most the fitted window's share.
    """
    rate = float(np.interp(0.5, levels, quantiles))
    spread = max(float(np.interp(ONE_SIGMA_LEVEL, levels, quantiles)) - rate, _LEAST_SPREAD)
    binomial_rows = max(rate, spread) * (1 - rate) / spread**2  # near a rate of 0, the spread itself is about 1 / rows
    window_rows = curve.rows[: len(curve.fitted)].sum()
    return float(min(binomial_rows, window_rows) / curve.rows.sum())


def _unmeasured(rows: np.ndarray, disagreeing: np.ndarray, *, upper: float, tail: float) -> ClassRate:
    """A rate that stands at 0, with an interval that runs up to the bound."""
    return ClassRate(
        levels=LEVELS,
        quantiles=np.interp(LEVELS, [0.5, 1 - tail], [0, upper]),
        upper=upper,
        cautious=0.0,
        measured=False,
        overlaps=False,
        anchor_share=0.0,
        curve=DisagreementCurve(rows=rows, disagreeing=disagreeing, fitted=np.empty(0)),
    )


def _with_median(quantiles: np.ndarray, median: float, *, tail: float) -> np.ndarray:
    """The same distribution, stretched to have this median. Its interval is kept, or widened to hold the median."""
    low, middle, high = np.interp([tail, 0.5, 1 - tail], LEVELS, quantiles)
    before = [0, low, middle, high, 1]
    after = [0, min(low, median), median, max(high, median), 1]
    return np.interp(quantiles, before, after)


def _with_low_end(quantiles: np.ndarray, *, tail: float, low: float) -> np.ndarray:
    """The same distribution, with its lower half scaled about the median so that its quantile at `tail` is `low`."""
    median = quantiles[len(LEVELS) // 2]
    reach = np.interp(tail, LEVELS, quantiles) - median
    if reach == 0:
        return quantiles
    scaled = median + (quantiles - median) * (low - median) / reach
    result = np.where(LEVELS < 0.5, scaled, quantiles)
    # The levels on either side of the tail take the value itself, so that a low end of 0 interpolates to exactly 0.
    step = LEVELS[1]
    result[np.abs(LEVELS - tail) < 1.01 * step] = low
    return np.clip(result, 0, 1)


def _wrong_rows(table: np.ndarray, plateau: ClassRate, possible: np.ndarray) -> np.ndarray:
    """How many of the class's rows in the window carry each `possible` wrong label. `table` is `[bin, label]`.

    Another label in the window is either a wrong one, which is as common in every bin, or that of a row of another
    class, which comes with the rise. Each kind has its own distribution over the labels, and the fitted curve gives
    their mixing share in each bin. The distributions are found by EM (Dempster, Laird and Rubin, 1977).
    """
    assert plateau.curve is not None
    fitted = plateau.curve.fitted
    window = table[: len(fitted)] * possible
    noise_share = np.clip(plateau.rate / np.maximum(fitted, _LEAST_FITTED), 0, 1)[:, None]
    label_rows = table.sum(axis=0)
    prior = _DESTINATION_PRIOR * possible * label_rows / max(label_rows @ possible, TINY)

    from_noise = window.sum(axis=0) + prior
    if possible.sum() <= 1:
        return from_noise
    seen = window.any(axis=0)  # the other labels keep their prior, so of many only a few take part
    window = window[:, seen]
    unseen = prior[~seen].sum()
    of_noise = of_overlap = from_noise[seen]
    for _ in range(_EM_STEPS if seen.any() else 0):
        noise_chance = noise_share * (of_noise / (of_noise.sum() + unseen))
        overlap_chance = (1 - noise_share) * (of_overlap / (of_overlap.sum() + unseen))
        expected_wrong = (window * noise_chance / np.maximum(noise_chance + overlap_chance, TINY)).sum(axis=0)
        change = abs(expected_wrong + prior[seen] - of_noise).max()
        of_noise = expected_wrong + prior[seen]
        of_overlap = from_noise[seen] - expected_wrong
        if change < _EM_TOLERANCE:
            break
    from_noise[seen] = of_noise
    return from_noise
