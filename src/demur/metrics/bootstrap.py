"""Intervals of the measures, from a multiplier bootstrap of a sample of the rows.

Each draw multiplies each cluster's weight by a standard exponential. For ratios of sums this is the Bayesian bootstrap.
A sampled row that represents f rows has its change scaled by the square root of f, which gives any sum the variance
that a multiplier on every row would. All measures, all models and the estimated rates share the same multipliers, so
their correlations are carried along.

For each end of an interval, every draw gains one pseudo-observation that is as good, or as bad, as any row could be.
With x of n true labels right, the Bayesian bootstrap draws Beta(x, n - x). The pseudo-observation turns that into about
Beta(x, n - x + 1) for the low end and Beta(x + 1, n - x) for the high end, whose quantiles are the limits of Clopper
and Pearson (1934). So the interval holds when there are few errors or none.

References
----------
Rubin (1981). The Bayesian bootstrap.
van der Vaart and Wellner (1996). Weak Convergence and Empirical Processes, sections 2.9 and 3.6. Multipliers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from demur._core.labels import UNSURE
from demur._core.rows import Block, Rows
from demur.metrics.confusion import Change, divide
from demur.metrics.study import StratifiedSample, Study, clusters_of
from demur.metrics.truth import ByCheck, ByRates, typical_weight
from demur.noise.estimate import NoiseEstimate
from demur.survey.totals import Survey

_PRIOR_WRONG_LABELS = 0.5  # for each class, spread over the other labels, so that one never seen stays possible
_UNDERFLOW_GUARD = 1e-12  # gamma draws of a small shape can all round to 0, which would leave no proportions

Matrices = Iterator[np.ndarray]  # one flip matrix for each draw; lazy, since all would not fit in memory

_CELLS_IN_ALL = 4e7  # rows times classes times draws; bounds the time, between the two limits below
_FEWEST_DRAWS = 200
_MOST_DRAWS = 1000
_DRAWS_OUTSIDE_INTERVAL = 5  # at least, however high the confidence, so that its ends are not the extreme draws
_CELLS_PER_BATCH = 4_000_000  # bounds the memory: 32 MB for the tables of a batch
_CELLS_PER_ROW = 12  # counted for each row, so that the changes to one class stay in the processor's cache
_RIDGE = 1e-12  # lets a drawn flip matrix that is exactly singular be inverted
_LEAST_LABELLED_RIGHT = 0.5  # of a class whose rate is unmeasured, as in the estimate's own intervals

Changes = Iterator[Change]  # in batches of draws


def matrix_scenarios(
    estimate: NoiseEstimate,
    *,
    same_rows: bool,
    sample: StratifiedSample,
    perturbations: np.ndarray,
    rng: np.random.Generator,
) -> list[Matrices]:
    """One or two series of draws, all of which an interval has to span.

    `perturbations` (sampled rows, draws) are the bootstrap's changes to the rows' weights.
    """
    draws = perturbations.shape[1]
    if estimate.check is not None or not same_rows:
        return independent_scenarios(estimate, draws, rng)
    evidence = estimate._evidence
    levels = rng.random((draws, len(estimate.classes)))
    for k in np.flatnonzero(evidence.measured).tolist():
        coupled = _coupled_levels(k, evidence.anchor_share(k), sample, perturbations)
        if coupled is not None:
            levels[:, k] = coupled
    return _scenarios_at(levels, estimate, rng)


def independent_scenarios(estimate: NoiseEstimate, draws: int, rng: np.random.Generator) -> list[Matrices]:
    """The same, for draws that move with no rows."""
    if estimate.check is not None:
        return [_from_spot_check(estimate, rows_checked=estimate.check.rows_checked, draws=draws, rng=rng)]
    return _scenarios_at(rng.random((draws, len(estimate.classes))), estimate, rng)


def _scenarios_at(levels: np.ndarray, estimate: NoiseEstimate, rng: np.random.Generator) -> list[Matrices]:
    evidence = estimate._evidence
    classes = len(estimate.classes)
    scenarios = [evidence.draws(levels, rng)]
    # Overlap is no sampling error: it can take several rates to zero at once.
    may_be_zero = (estimate.flip_rates_interval[:, 0] == 0) & (evidence.rates > 0)
    if may_be_zero.any():
        matrices = evidence.draws(levels, rng)
        scenarios.append(np.where(may_be_zero[:, None], np.eye(classes), matrix) for matrix in matrices)
    return scenarios


def _coupled_levels(
    k: int, anchor_share: float, sample: StratifiedSample, perturbations: np.ndarray
) -> np.ndarray | None:
    """For each draw, the quantile level of class k's rate, if the rows that it was read from can move it.

    The rate was read from the anchor rows, which score highest for the class. A draw that stresses the wrong labels
    among those lowers the uncorrected accuracy and raises the rate, and the two largely cancel. Only the ranks of the
    draws are used, so the rate keeps the distribution that its estimator gave it.
    """
    scores = sample.rows.scores[:, k]
    order = np.argsort(-scores, kind="stable")
    share_above = sample.design_weights[order].cumsum() / sample.design_weights.sum()
    last = min(int(np.searchsorted(share_above, anchor_share)), len(order) - 1)
    # Rows with the same score cannot be told apart, so all of them are in or out.
    anchors = np.flatnonzero(scores >= scores[order[last]])
    wrong = sample.rows.given[anchors] != k
    if wrong.all() or not wrong.any():
        return None
    influence = wrong - np.average(wrong, weights=sample.represented_weight[anchors])
    rate_changes = influence @ perturbations[anchors]
    return (rankdata(rate_changes) - 0.5) / len(rate_changes)


def _from_spot_check(estimate: NoiseEstimate, *, rows_checked: int, draws: int, rng: np.random.Generator) -> Matrices:
    """Each rate is split normal, to match the check's interval. Where its wrong labels go is Dirichlet."""
    evidence = estimate._evidence
    classes = len(estimate.classes)
    rates = estimate.flip_rates
    z = ndtri((1 + estimate.confidence) / 2)
    scale_below, scale_above = np.abs(estimate.flip_rates_interval.T - rates) / z
    can_flip_to = evidence.allowed & ~np.eye(classes, dtype=bool)
    seen = rows_checked * estimate.true_prior[:, None] * estimate.flip_matrix
    concentration = np.where(can_flip_to, seen + _PRIOR_WRONG_LABELS / (classes - 1), 0)
    for normal in rng.standard_normal((draws, classes)):
        drawn_rates = np.clip(rates + normal * np.where(normal < 0, scale_below, scale_above), 0, 1)
        drawn_rates = np.where(can_flip_to.any(axis=1), drawn_rates, 0)
        destinations = rng.gamma(concentration) + _UNDERFLOW_GUARD * concentration
        yield evidence.matrix(drawn_rates, destinations)


@dataclass(frozen=True, eq=False, kw_only=True)
class Resampling:
    """Changes to the weights of `rows`. They are drawn as they are read, so they can be read only once."""

    rows: Block
    scenarios: list[Changes]  # an interval has to span each of them
    undecided: Iterator[Changes]  # for each checked row that nobody could decide, the change if it were of each class
    largest_influence: float  # the most weight that one row could add to a sum, had chance brought it into view
    unknown_weight: float  # of the rows whose true class nothing is known about


def resample(study: Study, sample: StratifiedSample) -> Resampling:
    rng = np.random.default_rng(study.seed)
    perturbations = _Perturbations.draw(sample, _number_of_draws(study, sample), rng)
    if isinstance(study.truth, ByCheck):
        return _under_spot_check(study, study.truth, sample, perturbations, rng)
    return _under_rates(study.truth, sample, perturbations, rng)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Perturbations:
    """For each sampled row and draw: (its multiplier - 1) * its weight * the root of its design weight."""

    relative: np.ndarray  # in single precision to save memory, and so in units of the largest weight
    unit: np.float64

    @classmethod
    def draw(cls, sample: StratifiedSample, draws: int, rng: np.random.Generator) -> Self:
        cluster, distinct = pd.factorize(clusters_of(sample.rows))
        relative = rng.standard_exponential((len(distinct), draws), dtype=np.float32)[cluster] - 1
        largest = sample.rows.weight.max()
        relative *= (sample.rows.weight / largest * np.sqrt(sample.design_weights))[:, None]
        return cls(relative=relative, unit=np.float64(largest))

    def batches(self, *, cells_per_draw: int) -> Iterator[np.ndarray]:
        rows, draws = self.relative.shape
        for batch in _batches(draws, max(cells_per_draw, _CELLS_PER_ROW * rows)):
            yield self.relative[:, batch] * self.unit


def _number_of_draws(study: Study, sample: StratifiedSample) -> int:
    affordable = np.clip(_CELLS_IN_ALL / len(sample.rows) / len(study.classes), _FEWEST_DRAWS, _MOST_DRAWS)
    needed = _DRAWS_OUTSIDE_INTERVAL / (1 - study.confidence)
    return int(max(affordable, needed) if study.truth.is_backed else needed)  # else it only widens other intervals


def _batches(draws: int, cells_per_draw: int) -> Iterator[slice]:
    step = max(_CELLS_PER_BATCH // cells_per_draw, 1)
    return (slice(start, start + step) for start in range(0, draws, step))


def _under_rates(
    truth: ByRates, sample: StratifiedSample, perturbations: _Perturbations, rng: np.random.Generator
) -> Resampling:
    """Which rows are in the test set varies, and so do the rates if they were estimated."""
    rows = sample.rows
    weight = sample.represented_weight
    classes = len(truth.inverse)
    batches = partial(perturbations.batches, cells_per_draw=classes**2)

    def of_fixed(batch: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        shares = truth.inverse[:, k][rows.given]
        moved = np.flatnonzero(shares)
        return moved, shares[moved, None] * batch[moved]

    def of_drawn(inverses: np.ndarray, weights: np.ndarray, k: int) -> tuple[slice, np.ndarray]:
        change = inverses[k].take(rows.given, axis=0)
        change *= weights
        change -= (truth.inverse[:, k][rows.given] * weight)[:, None]
        return slice(None), change

    def at_drawn_rates(matrices: Matrices) -> Changes:
        for batch in batches():
            drawn = np.array(list(islice(matrices, batch.shape[1]))) + _RIDGE * np.eye(classes)
            inverses = np.ascontiguousarray(np.linalg.inv(drawn).T)  # by true class, label and draw
            yield Change(batch, partial(of_drawn, inverses, weight[:, None] + batch))

    if truth.estimate is None:
        scenarios: list[Changes] = [(Change(batch, partial(of_fixed, batch)) for batch in batches())]
    else:
        drawn_matrices = matrix_scenarios(
            truth.estimate, same_rows=truth.same_rows, sample=sample, perturbations=perturbations.relative, rng=rng
        )
        scenarios = [at_drawn_rates(matrices) for matrices in drawn_matrices]
    return Resampling(
        rows=rows,
        scenarios=scenarios,
        undecided=iter(()),
        largest_influence=typical_weight(rows.weight) * np.ptp(truth.inverse, axis=1).max(),
        unknown_weight=weight[truth.unmeasured[rows.given]].sum() / _LEAST_LABELLED_RIGHT,
    )


def _under_spot_check(
    study: Study, truth: ByCheck, sample: StratifiedSample, perturbations: _Perturbations, rng: np.random.Generator
) -> Resampling:
    """Which rows were checked varies, with what they truly are, and so does which rows are in the test set at all.

    The first acts on the checked rows' residuals and the second on the sample, so the changes are to both, in turn.
    """
    survey = truth.survey
    checked = _checked_rows(study.rows, survey)
    rows = Block.join([checked, sample.rows])
    posterior = survey.beliefs.posterior(sample.rows)
    width = posterior.shape[1]
    # The test set's own chance acts on true classes, which vary more than their posteriors do. So each is imputed.
    imputed = (rng.random((len(posterior), 1)) > posterior.cumsum(axis=1)[:, :-1]).sum(axis=1)

    def change(of_checked: np.ndarray, of_sample: np.ndarray) -> Change:
        """From (checked rows, true classes, draws) and (sampled rows, draws)."""

        def of_class(k: int) -> tuple[np.ndarray, np.ndarray]:
            moved = np.flatnonzero(np.append(np.ones(len(checked), dtype=bool), imputed == k))
            return moved, np.vstack([of_checked[:, k], of_sample[imputed == k]])

        return Change(np.vstack([of_checked.sum(axis=1), of_sample]), of_class)

    def changes() -> Changes:
        for batch in perturbations.batches(cells_per_draw=max(len(checked), width) * width):
            redrawn = survey.sample.redrawn(truth.check._residual_weights, rng, batch.shape[1])
            yield change(redrawn * checked.weight[:, None, None], batch)

    # An undecided row may be of no class only if the check found such a row.
    none_of_the_classes = len(study.classes)
    possible = width if (survey.answers == none_of_the_classes).any() else len(study.classes)

    def if_decided(row: int) -> Changes:
        residuals = np.eye(width, possible) - survey.sample.held_out[row, :, None]  # a column for each answer
        weighted = residuals * survey.sample.design_weights[row] * checked.weight[row]
        for batch in _batches(possible, max(len(checked), width) * width):
            of_checked = np.zeros((len(checked), *weighted[:, batch].shape))
            of_checked[row] = weighted[:, batch]
            yield change(of_checked, np.zeros((len(imputed), of_checked.shape[-1])))

    return Resampling(
        rows=rows,
        scenarios=[changes()],
        undecided=map(if_decided, np.flatnonzero(survey.answers == UNSURE).tolist()),
        largest_influence=survey.largest_design_weight * typical_weight(sample.rows.weight),
        unknown_weight=study.rows.total(lambda block: survey.unknown(block.labelled) @ block.labelled.weight),
    )


def _checked_rows(rows: Rows, survey: Survey) -> Block:
    """The survey's rows in its own order, with the study's weights and columns."""

    def group(block: Block) -> np.ndarray:
        is_checked, _ = survey.lookup(block)
        return np.where(is_checked, 0, -1)

    return rows.smallest(lambda block: block.position, group, np.array([len(survey.answers)]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Bootstrapped:
    """One unclipped measure, or the difference between two, with its draws."""

    value: np.ndarray
    uncorrected: np.ndarray
    support: np.ndarray  # the weight of the rows that it rests on
    scenarios: list[np.ndarray]  # each has draws on its first axis
    undecided: list[np.ndarray]  # for each undecided row, the value if it were of each class
    is_difference: bool = False

    def __sub__(self, other: Self) -> "Bootstrapped":
        """The two must have been drawn under the same changes."""
        return Bootstrapped(
            value=self.value - other.value,
            uncorrected=self.uncorrected - other.uncorrected,
            support=np.minimum(self.support, other.support),
            scenarios=[a - b for a, b in zip(self.scenarios, other.scenarios, strict=True)],
            undecided=[a - b for a, b in zip(self.undecided, other.undecided, strict=True)],
            is_difference=True,
        )

    @property
    def draws(self) -> int:
        return len(self.scenarios[0])

    @property
    def clipped(self) -> np.ndarray:
        return self._clip(self.value)

    def interval(
        self, confidence: float, *, pseudo_weights: np.ndarray, unknown_weight: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The two ends, in range and around the clipped value.

        `pseudo_weights` has the pseudo-observation's weight in each draw. Rows of `unknown_weight` count wholly against
        the low end and wholly for the high end.
        """
        pseudo_weights = pseudo_weights.reshape(-1, *[1] * self.value.ndim)
        # For an exponential weight of mean 1 and n rows, this share of the whole is Beta(1, n).
        pseudo_share = 1 - np.exp(-divide(pseudo_weights, self.support, empty=np.inf))
        unknown_share = np.minimum(divide(unknown_weight, self.support, empty=1), 1)
        unknown_reach = unknown_share * (1 - self._lowest)

        low = self._end(np.fmin, limit=self._lowest, level=(1 - confidence) / 2, pseudo_share=pseudo_share)
        high = self._end(np.fmax, limit=1.0, level=(1 + confidence) / 2, pseudo_share=pseudo_share)
        low = np.fmin(self.clipped, low - unknown_reach)
        high = np.fmax(self.clipped, high + unknown_reach)
        return self._clip(low), self._clip(high)

    def _end(self, furthest: np.ufunc, *, limit: float, level: float, pseudo_share: np.ndarray) -> np.ndarray:
        """The furthest quantile of any scenario toward `limit`, with each undecided row decided that way too."""
        value = self.clipped
        quantiles = []
        for draws in self.scenarios:
            # Draws are centred on the clipped value, so that one beyond its range never reads as a sure 100%.
            centred = draws + value - self.value
            centred = self._clip(np.nan_to_num(centred, nan=limit))
            with_pseudo_observation = centred + pseudo_share * (limit - centred)
            quantiles.append(np.quantile(with_pseudo_observation, level, axis=0))
        undecided_shift = sum(np.nan_to_num(furthest.reduce(values) - self.value) for values in self.undecided)
        return furthest.reduce([value, *quantiles]) + undecided_shift

    @property
    def _lowest(self) -> float:
        return -1.0 if self.is_difference else 0.0

    def _clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self._lowest, 1)


def exponential_weights(draws: int, seed: int) -> np.ndarray:
    """Standard exponentials, one from the middle of each of `draws` equally likely strata, so that few suffice."""
    rng = np.random.default_rng(seed + 1)  # `seed` itself draws the multipliers
    return -np.log((rng.permutation(draws) + 0.5) / draws)
