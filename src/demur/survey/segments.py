"""The true classes in each segment of a table. The segments borrow from each other, and each is still covered alone.

**A segment's own figure** is the difference estimator of `totals` on its rows. It assumes nothing, and is noisy.

**The borrowed figure** is the model's, with a random effect for each segment (Rao and Molina, 2015, chapter 9). The
effects have heavy tails, so that one segment can differ from the rest, and their spread is averaged by its evidence.
Each figure is kept between the plain model's and the segment's own. All are then raked (Deming and Stephan, 1940), so
that the segments add up to the estimate for all rows.

**The interval** holds two others. One is around the borrowed figure, and is narrower as the segments are more alike
(Fay and Herriot, 1979). It is too narrow for a segment that is unlike the rest, but only on the side away from them.
The other has the segment's own one-sided bounds at the full level, which cover that side (Pratt, 1963).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from demur._core.labels import UNSURE
from demur._core.rows import Block
from demur.survey.totals import TINY, CrossTable, Sample, Survey, sums_by_column

_EFFECTS = np.linspace(-5, 5, 41)  # in logits
_SPREADS = np.array([0.05, 0.15, 0.3, 0.5, 0.8, 1.2, 1.8])  # of the effects. Their prior falls as exp(-spread).
_DEGREES_OF_FREEDOM = 3  # of the effects' t distribution
_FLOOR = 1e-6  # bounds how far the model can rule out a class
_RAKING_STEPS = 30
_MOST_KEPT = 6  # sets of draws, which bounds the memory
# The variance between segments, as a multiple of that of a typical segment's own figure. Each is as likely at first.
_VARIANCE_RATIOS = np.array([0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1, 3])
_BORROWED_LOOKS = 60  # the most that the other segments are worth, since the model may have followed a segment's noise
_FEW_SEGMENTS = 2  # so few have nothing to borrow, since the model fits each of them


class Draws(NamedTuple):
    """For each segment, an estimate and what it might be in truth."""

    value: np.ndarray
    ends: np.ndarray  # (2, segments, draws) for an interval's low end, and for its high end

    def quantiles(self, tail: float) -> np.ndarray:
        """(2, segments) the ends that leave out so much on each side."""
        return np.stack([np.quantile(self.ends[0], tail, axis=1), np.quantile(self.ends[1], 1 - tail, axis=1)])


@dataclass(frozen=True, eq=False, kw_only=True)
class Segmented:
    """A table in memory. Its rows that have no segment are one more column of `table`."""

    survey: Survey  # in which fallible answers are weighed with their segment's effect
    table: CrossTable
    borrowed: np.ndarray  # (outcomes, columns) totals
    _recent: dict[bytes, Draws] = field(default_factory=dict)  # several figures are made from the same draws

    @classmethod
    def of(
        cls,
        survey: Survey,
        rows: Block,
        columns: np.ndarray,
        count: int,
        *,
        whole: CrossTable,
        priors: np.ndarray,
        places: np.ndarray | None,
    ) -> Self:
        """`columns` has each row's segment, or `count` for none. `places` are those of ordered classes on a scale.

        `priors` has what was believed of each checked row before its answers. A row teaches by how those changed that.
        """
        classes = rows.scores.shape[1]
        directions = np.eye(classes + 1)[: classes if classes > 2 else 1]
        if places is not None:
            directions = np.vstack([np.append(places, 0), directions])
        of_checked = columns[survey.checked.position]
        factors = np.exp(_effects(priors, survey.sample.observed, of_checked, count + 1, directions))
        sample = _reweighed(survey.sample, factors[of_checked], whole.seed)
        survey = replace(survey, sample=sample.partly_as_answered(survey.sample.observed, priors))
        table = survey.cross(rows, lambda block: columns[block.position], count + 1, whole.seed, unlabelled=True)

        def guessed(block: Block) -> np.ndarray:
            own = columns[block.position]
            posterior = _normalised(survey.beliefs.posterior(block) * factors[own])
            return sums_by_column(posterior, own, count + 1, block.weight * survey.is_guessed(block))

        between = np.median([rows.total(guessed), table.expected, table.unchecked_totals], axis=0)
        raked = _raked(between, table.expected.sum(axis=0), whole.unchecked_totals.sum(axis=1))
        return cls(survey=survey, table=table, borrowed=table.seen_totals + raked)

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.table.totals.sum(axis=0)[:-1]

    @cached_property
    def draws_made(self) -> np.ndarray:
        """For each segment, its rows that were drawn at random."""
        return np.bincount(self.table.columns, self.table.sample.design_weights > 1, len(self.sizes) + 1)[:-1]

    def own(self, values: np.ndarray) -> Draws:
        """The borrowed mean of `values`, one for each outcome, with draws from each segment's own checked rows."""
        if values.tobytes() not in self._recent:
            if len(self._recent) == _MOST_KEPT:
                self._recent.clear()
            self._recent[values.tobytes()] = self._own(values)
        return self._recent[values.tobytes()]

    def _own(self, values: np.ndarray) -> Draws:
        largest = self.table.sample.largest_residual(values)
        totals = [part.total(values[:, None], jeffreys=True, largest_residual=largest) for part in self._parts]
        ends = np.stack([total.ends.reshape(2, -1) for total in totals], axis=1)
        sizes = np.maximum(self.sizes, TINY)
        return Draws(values @ self.borrowed[:, :-1] / sizes, ends / sizes[:, None])

    def ends(self, values: np.ndarray, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """The borrowed mean of `values` in each segment, and (2, segments) the ends of its interval."""
        own = self.own(values)
        centres = np.median(own.ends, axis=2)
        by_model = values @ (self.table.seen_totals + self.table.expected)[:, :-1] / np.maximum(self.sizes, TINY)
        kept = _own_share(centres.mean(axis=0) - by_model, own.ends.var(axis=2).mean(axis=0))
        kept = np.maximum(kept, self.draws_made / (self.draws_made + _BORROWED_LOOKS))
        kept = np.maximum(kept, min(_FEW_SEGMENTS / len(kept), 1))
        around = own.value + np.sqrt(kept) * (own.quantiles((1 - confidence) / 2) - centres.mean(axis=0))
        # Slips that side with the labels get no second look, so fallible answers need the two-sided bounds.
        tail = (1 - confidence) / (1 if len(self.table.sample.imputed) == 1 else 2)
        both = np.stack([around, own.quantiles(tail)])
        return own.value, np.stack([both[:, 0].min(axis=0), both[:, 1].max(axis=0)])

    @cached_property
    def _parts(self) -> list[CrossTable]:
        return self.table.apart()[:-1]


def _effects(
    priors: np.ndarray, observed: np.ndarray, columns: np.ndarray, count: int, directions: np.ndarray
) -> np.ndarray:
    """(columns, outcomes) the posterior mean of what each adds to the model's logits, along each direction in turn."""
    log_prior = -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p((_EFFECTS / _SPREADS[:, None]) ** 2 / _DEGREES_OF_FREEDOM)
    log_prior -= logsumexp(log_prior, axis=1, keepdims=True)
    effects = np.zeros((count, observed.shape[1]))
    for direction in directions:
        # The answers' likelihood is their posterior over their prior, so an effect multiplies it by this ratio.
        factors, tilts = np.exp(effects[columns]), np.exp(np.outer(direction, _EFFECTS))
        ratios = (observed * factors) @ tilts / (((priors + _FLOOR) * factors) @ tilts)
        joint = sums_by_column(np.log(ratios), columns, count).T + log_prior[:, None]
        of_spreads = softmax(logsumexp(joint, axis=2).sum(axis=1) - _SPREADS)
        effects += np.outer(of_spreads @ (softmax(joint, axis=2) @ _EFFECTS), direction)
    return effects


def _reweighed(sample: Sample, factors: np.ndarray, seed: int) -> Sample:
    """With the odds of fallible answers' outcomes multiplied by these factors, and the fewest imputations changed.

    Otherwise, in a segment that the judge flatters, answers that contradict it would be taken for slips.
    """
    if len(sample.imputed) == 1:
        return sample
    rng = np.random.default_rng(seed)
    is_decided = sample.imputed[0] != UNSURE
    observed = np.where(is_decided[:, None], _normalised(sample.observed * factors), sample.observed)
    chances_to_stay = (observed + TINY) / (sample.observed + TINY)
    stays = rng.random(sample.imputed.shape) < chances_to_stay[np.arange(len(observed)), sample.imputed]
    gains = np.maximum(observed - sample.observed, 0) + TINY * observed
    moved = rng.multinomial(1, _normalised(gains), size=sample.imputed.shape).argmax(axis=2)
    return replace(sample, observed=observed, imputed=np.where(stays | ~is_decided, sample.imputed, moved))


def _raked(totals: np.ndarray, sizes: np.ndarray, by_outcome: np.ndarray) -> np.ndarray:
    """(outcomes, columns) scaled to these sums for each column and each outcome."""
    for _ in range(_RAKING_STEPS):
        totals = _normalised(totals + TINY) * by_outcome[:, None]
        totals *= sizes / np.maximum(totals.sum(axis=0), TINY)
    return totals


def _own_share(gaps: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The share of each own figure's variance that borrowing leaves, from how far those figures lie from the model."""
    between = _VARIANCE_RATIOS[:, None] * max(np.median(variances), _FLOOR**2)
    total = between + variances
    return softmax(-(np.log(total) + gaps**2 / total).sum(axis=1) / 2) @ (between / total)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=1, keepdims=True)
