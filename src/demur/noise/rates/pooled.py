"""Many small classes pool what they tell about each other's flip rates.

A class of a few dozen rows has no plateau to read, and its one overlapping neighbour looks just like noise. So all rows
are fitted at once, as a mixture of three kinds of label:

- right ones, which follow the scores, at a fitted temperature;
- stray ones, which are drawn from the label shares whatever the row is;
- near misses, which go to the row's runners-up however clear the row is.

The last two show where the scores leave no doubt, which is the plateau of all the classes together. Their sum is the
mean of a prior for each class's own rate (empirical Bayes: Efron and Morris, 1975).

Scores that have learned the mistakes hide them from that fit, since the labels then follow the scores. But a class's
highest scores then level off short of certainty, and such classes also pool what they show by themselves.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import gammainc

from demur._core.interval import upper_bound
from demur._core.rows import Block
from demur.noise.rates.evidence import ONE_SIGMA_LEVEL, TINY, ClassRate, RateEvidence, ScoreCounts, tail_levels
from demur.noise.rates.ranking_statistics import normal_quantiles
from demur.noise.skill import normalised

_LEAST_CLASSES = 15
_ROWS_PER_CELL = 5  # of the flip matrix; with more, the classes can stand alone
_ROWS_TO_STAND_ALONE = 100  # a class with so many may show noise of its own where the others show none
# So may a smaller one, if the top quarter of the rows that it wins score alike: nearer to each other, by this factor,
# than to certainty. Overlap makes scores slope. A class of two labels makes them flat too, but near a half.
_FLAT_TOP = 0.25
_FLATNESS = 3
_LEAST_ROWS_FOR_FLAT = 16
_LEAST_FLAT_SCORE = 2 / 3
_RATE_PER_CAUTIOUS = 2  # at most, in the mean of those classes; a rate with no cautious part is only its prior's
_LEAST_ROWS = 3  # a label with fewer is more likely a slip of the pen than a class
_FEW_ROWS = 10  # a larger class that the scores cannot find stays unmeasured
_LEAST_LIFT = 2  # how many times as often as the commonest label the scores' first choice must be the given one

_RIVALS = 64  # the classes of highest score that are kept for each row, which bounds the time
_RANK_DECAY = 1.5  # a near miss goes to the r-th runner-up in proportion to r to minus this power
_NEAR_FLOOR = 1.02  # a score below this many times its floor is all floor
_LEAST_CHANCE = 1e-7  # keeps the loss smooth where both rates are 0
_START = np.array([1.1, 0.05, 0.025])  # the temperature's inverse, and the two rates
_UNITS = np.array([1, 0.05, 0.05])  # in which the loss curves about equally in those three
_BOUNDS = np.array([[0.2, 8], [0, 0.7], [0, 0.29]])
_JITTER = 1e-6

# In standard errors. Beside them, the scores of a clean table are surprised by up to `_SURPRISES` of its labels.
_BEYOND_DOUBT = 3
_LIKELY = 2
_SURPRISES = 0.005

# A labeller who confuses similar classes on clear rows does so far more often on the others, where it looks like
# overlap. So single rows are judged under this many times the near misses, up to a share of all the disagreement.
_UNCLEAR_PER_CLEAR = 10
_SHARE_OF_DISAGREEMENT = 0.8

_PRIOR_SHAPE = 2  # of the gamma distribution of the classes' rates
_ODD_CLASSES = 0.01  # the prior chance that a class's rate has nothing to do with the others'
_RATE_EDGES = np.linspace(0, 1, 51) ** 2  # a class's own prior gives each of these cells the same weight
_PRIOR_ROWS = 2.0  # wrong labels of each class that go where those of all classes do


def are_many_and_small(classes: int, rows: float) -> bool:
    """Whether a flip matrix has too many cells for so many rows to fill."""
    return bool(classes >= _LEAST_CLASSES and rows < _ROWS_PER_CELL * classes**2)


class Mixture(NamedTuple):
    """The shares of all labels that are stray and that are near misses."""

    stray: float
    near: float
    covariance: np.ndarray

    @property
    def total(self) -> float:
        return self.stray + self.near

    def error(self, *, stray: float = 0, near: float = 0) -> float:
        """The standard error of a weighted sum of the two."""
        weights = np.array([stray, near])
        return float(np.sqrt(weights @ self.covariance @ weights))

    @property
    def has_near_misses(self) -> bool:
        is_noisy = self.total - _BEYOND_DOUBT * self.error(stray=1, near=1) > _SURPRISES
        return is_noisy and self.near > _LIKELY * self.error(near=1)

    @property
    def has_noise(self) -> bool:
        return self.has_near_misses or self.stray > _BEYOND_DOUBT * self.error(stray=1)


def _rivals(block: Block, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest scores, in falling order, and the rank of its label among all of them."""
    shares = shares.astype(block.scores.dtype)
    # A scorer that has learned the stray labels gives each a floor, which would pass for overlap.
    lifts = np.divide(block.scores, shares, out=np.full_like(block.scores, np.inf), where=shares > 0)
    floor = shares * lifts.min(axis=1, keepdims=True)
    scores = (block.scores - floor) * (block.scores > _NEAR_FLOOR * floor)
    of_given = scores[np.arange(len(block)), block.given, None]
    rank = (np.count_nonzero(scores > of_given, axis=1) + np.count_nonzero(scores >= of_given, axis=1) - 1) // 2
    scores.sort(axis=1)
    rivals = scores[:, ::-1][:, :_RIVALS].astype(float)
    rivals[:, -1:] = np.minimum(rivals[:, -1:], of_given)
    return rivals, rank


def fit_mixture(sample: Block, shares: np.ndarray, *, rows: float) -> Mixture:
    """By maximum likelihood. `shares` are those of the labels, and the sample is worth `rows` independent ones."""
    rivals, rank = map(np.concatenate, zip(*(_rivals(chunk, shares) for chunk in sample.chunks()), strict=True))
    logits = np.log(rivals + TINY) - np.log(rivals[:, :1] + TINY)
    stands_for = np.r_[np.ones(logits.shape[1] - 1), len(shares) - logits.shape[1] + 1]  # the last, for all the rest
    own = (np.arange(len(sample)), np.minimum(rank, logits.shape[1] - 1))
    is_above = (np.arange(logits.shape[1]) < own[1][:, None]).astype(float)
    by_rank = np.r_[0, np.arange(1, len(shares)) ** -_RANK_DECAY, 0]
    by_rank /= by_rank.sum()
    weight = sample.weight / sample.weight.sum()
    odds = np.empty_like(logits)

    def likelihood(sharpness: float, stray: float, near: float) -> tuple[np.ndarray, np.ndarray]:
        """Each label's log chance, and its gradient as (3, rows)."""
        np.exp(np.multiply(sharpness, logits, out=odds), out=odds)
        total = odds @ stands_for
        right, above = odds[own] / total, np.vecdot(odds, is_above) / total
        moments = np.multiply(odds, logits, out=odds)
        mean_logit = moments @ stands_for / total
        right_slope = right * (logits[own] - mean_logit)
        above_slope = np.vecdot(moments, is_above) / total - above * mean_logit
        step = by_rank[rank] - by_rank[rank + 1]  # the label is one place higher among the rivals of a class above it
        missed = above * step + (1 - right) * by_rank[rank + 1]
        missed_slope = above_slope * step - right_slope * by_rank[rank + 1]
        chance = (1 - stray - near) * right + stray * shares[sample.given] + near * missed + _LEAST_CHANCE
        by_sharpness = (1 - stray - near) * right_slope + near * missed_slope
        return np.log(chance), np.array([by_sharpness, shares[sample.given] - right, missed - right]) / chance

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        log_chance, gradient = likelihood(*scaled * _UNITS)
        return -log_chance @ weight, -gradient @ weight * _UNITS

    best = minimize(loss, _START / _UNITS, jac=True, method="L-BFGS-B", bounds=_BOUNDS / _UNITS[:, None]).x * _UNITS
    gradient = likelihood(*best)[1]
    information = rows * (gradient * weight) @ gradient.T + _JITTER * np.eye(len(best))
    return Mixture(stray=float(best[1]), near=float(best[2]), covariance=np.linalg.inv(information)[1:, 1:])


def pooled(alone: RateEvidence, counts: ScoreCounts) -> RateEvidence:
    """The evidence of each class by itself, with what the others add."""
    sample = counts.sample
    shares = alone.labelled / alone.labelled.sum()
    disagreement = np.average(sample.scores.argmax(axis=1) != sample.given, weights=sample.weight)
    if 1 - disagreement < _LEAST_LIFT * np.sort(shares)[-1] and not alone.measured.any():
        return alone
    rows = min(alone.labelled.sum(), sample.weight.sum() ** 2 / (sample.weight @ sample.weight))
    mixture = fit_mixture(sample, shares, rows=rows)
    is_flat = _has_flat_top(sample)
    stands_alone = is_flat | (alone.labelled >= _ROWS_TO_STAND_ALONE)
    among_flat = normalised(shares * is_flat, floor=0)
    learned = min(alone.rates @ among_flat, _RATE_PER_CAUTIOUS * alone.cautious_rates @ among_flat)
    usual_rates = np.maximum(mixture.total, learned * is_flat)
    by_class = [
        _shrunk(one, usual_rates[k], alone.labelled[k], counts.confidence, is_noise=mixture.has_noise | stands_alone[k])
        if counts.wrong_labels(k).any()
        else one
        for k, one in enumerate(alone.by_class)
    ]
    rates = np.array([one.rate for one in by_class])
    least_learned = sum(shares[k] * by_class[k].interval(counts.confidence)[0] for k in np.flatnonzero(is_flat))
    has_learned = least_learned > _SURPRISES and learned > mixture.total

    near = 0.0
    if mixture.has_near_misses:
        most = _SHARE_OF_DISAGREEMENT * disagreement - mixture.stray
        near = max(mixture.near, min(_UNCLEAR_PER_CLEAR * mixture.near, most))
    own_cautious = np.where(has_learned & is_flat, rates, np.minimum(alone.cautious_rates, rates)) * stands_alone
    cautious = rates if mixture.has_near_misses else np.minimum(rates, mixture.stray * mixture.has_noise)
    cautious = np.maximum(cautious, own_cautious)
    for_rows = np.maximum(mixture.stray * mixture.has_noise + near, cautious) * (alone.wrong_rows.sum(axis=1) > 0)

    # A cell that was seen once says nothing of where the next wrong label will go (Ney, Essen and Kneser, 1994).
    is_heard = (own_cautious > 0) | mixture.has_near_misses
    repeats = np.maximum(alone.wrong_rows - 1, 0) * is_heard[:, None]
    to_alike = max(near, (learned - mixture.total) * has_learned)
    destinations = (mixture.stray + _JITTER) * shares + (to_alike * _likeness(sample) if to_alike else 0)
    usual = normalised((alone.wrong_rows > 0) * destinations, floor=0)
    wrong_rows = repeats + ((alone.wrong_rows - repeats).sum(axis=1, keepdims=True) + _PRIOR_ROWS) * usual

    # The classes' rates err together, which their draws do not show. Near misses on clear rows may be a small part of
    # those on the others, so that only the disagreement bounds them.
    tail = tail_levels(counts.confidence)[0]
    low = (mixture.total + normal_quantiles(tail) * mixture.error(stray=1, near=1)) * mixture.has_noise
    low = max(0, low, least_learned * has_learned)
    bound = float(upper_bound(disagreement * rows, rows, tail))
    high = bound if mixture.has_near_misses else alone.quantiles(np.array([ONE_SIGMA_LEVEL]))[0] @ shares
    return replace(
        alone,
        by_class=tuple(replace(one, cautious=float(rate)) for one, rate in zip(by_class, cautious, strict=True)),
        wrong_rows=wrong_rows,
        borrowed_rates=for_rows,
        pooled_share=np.array([low, high, bound]),
    )


def _has_flat_top(sample: Block) -> np.ndarray:
    """For each class, whether its highest scores level off short of certainty."""
    won = pd.Series(sample.scores.max(axis=1)).groupby(sample.scores.argmax(axis=1))
    top = won.max()
    is_flat = _FLATNESS * (top - won.quantile(1 - _FLAT_TOP)) < 1 - top
    is_flat &= (top > _LEAST_FLAT_SCORE) & (won.size() >= _LEAST_ROWS_FOR_FLAT)
    return is_flat.reindex(range(sample.scores.shape[1]), fill_value=False).to_numpy()


def _shrunk(own: ClassRate, usual_rate: float, rows: float, confidence: float, *, is_noise: bool) -> ClassRate:
    """Its estimate is the posterior mean under a prior of this mean, and its high end is still its own."""
    if not own.measured and not _LEAST_ROWS <= round(rows) < _FEW_ROWS:
        return own
    usual = np.diff(gammainc(_PRIOR_SHAPE, _PRIOR_SHAPE * _RATE_EDGES / max(usual_rate, _JITTER)))
    prior = (1 - _ODD_CLASSES) * usual + _ODD_CLASSES / len(usual)
    likelihood = np.diff(np.r_[0, np.interp(_RATE_EDGES[1:], own.quantiles, own.levels)])
    is_overlap = min((_FEW_ROWS / rows) ** 2, 1)  # the chance that its top rows say nothing of its rate
    mass = prior * ((1 - is_overlap) * likelihood + is_overlap / len(usual))
    rate = mass @ (_RATE_EDGES[1:] + _RATE_EDGES[:-1]) / 2 / mass.sum()

    low, high = own.interval(confidence)
    low *= min(rate / max(own.rate, TINY), 1) * is_noise
    tail = tail_levels(confidence)[0]
    deviations = normal_quantiles(own.levels) / -normal_quantiles(tail)
    quantiles = np.clip(rate + np.where(deviations < 0, rate - low, max(high - rate, 0)) * deviations, 0, 1)
    quantiles[np.abs(own.levels - tail) < 2 * own.levels[1]] = low  # so that a low end of 0 interpolates to exactly 0
    return replace(own, quantiles=quantiles, upper=max(own.upper, rate), measured=True)


def _likeness(sample: Block) -> np.ndarray:
    """`[i, j]`: the share of class i's near misses that go to j, by how often the scores waver between the two."""
    together = (sample.scores.T * sample.weight) @ sample.scores
    np.fill_diagonal(together, 0)
    return normalised(together**2, floor=0)
