"""Any total over the true labels of all rows, from the checked ones, with an interval that does not rest on a model.

**The estimate** is the difference estimator (Särndal, Swensson and Wretman, 1992, chapter 6). A total is what the
checked rows show, plus the model's expectation for the rest, plus the model's residuals on checked rows, scaled up by
their design weights. The residuals are cross-fitted. A poor model therefore widens the interval and does not bias it.

**The interval** comes from a Bayesian bootstrap (Rubin, 1981) of those residuals. In half of the draws, each end adds
a pseudo-observation whose residual and weight are as large as any row's could be. With equal weights and no model this
is the mid-p binomial interval (Lancaster, 1961), so it stays valid when the check finds few mistakes or none.
A class's share, a mean or the share that is left wrong is missed by the model in both directions, so its draws all have
half a pseudo-observation of each sign instead, which is Jeffreys's interval (Brown, Cai and DasGupta, 2001).

**Rows that were picked** and not drawn have design weights below 1. The drawn rows stand for them too, so their
residuals, which are known exactly, are taken off the total and add no variance. Any weight that no draw could have
reached counts as the least that it could for the low end, and as the most for the high end. So does a "?".

**Checkers slip,** so the estimate takes each checked row's posterior, and each draw takes one imputation of their true
outcomes. Mistakes that all checkers share cannot be seen, so each end also leaves room for a share of the rows being
something other than they seem.

`CrossTable` does this on plain arrays. `Survey` gathers those from a table's rows, wherever they are held.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from demur._core.interval import Interval
from demur._core.labels import UNSURE
from demur._core.rows import Block, PerRow, Rows
from demur.survey.beliefs import Beliefs, find_positions, is_open

TINY = 1e-300  # the least divisor, so that 0 / 0 comes out as 0
LOW_AND_HIGH = np.array([0.0, 1.0])[:, None, None]  # times an amount that only the high end has

_MOST_DRAWS = 3_000  # 75 lie beyond each end of a 95% interval
_LEAST_DRAWS = 500
_MOST_MULTIPLIERS = 2e7  # checked rows times draws, which is 160 MB; a larger check gets fewer draws
# Always adding the pseudo-observation would give the Clopper-Pearson interval. The mid-p one adds it half of the time.
_PSEUDO_CHANCE = 0.5
_LEAST_PSEUDO_MULTIPLIER = 1e-9  # where no checked row has any weight, the pseudo-observation decides every draw
# A few rows cannot show how far off the model can be. So the pseudo-observation's residual is at least 1 with no rows,
# at least a half with this many, and so on down.
_ROWS_TO_HALVE_RESIDUAL = 20
_FEW_ROWS = (
    12  # drawn in a column. With fewer, Jeffreys's bound often falls short, so its pseudo-observations weigh more.
)
_AS_ANSWERED = 0.25  # of the imputations
_NEARLY_ALL = 0.9  # of a prior is divided out to find what was answered. The rest breaks ties.


class Total(NamedTuple):
    """An estimate, with draws of what it might be in truth."""

    value: float
    ends: np.ndarray  # (2, imputations, draws): draws for an interval's low end, and for its high end

    def over(self, whole: float) -> "Total":
        """As a share of a known total."""
        return Total(self.value / max(whole, TINY), self.ends / max(whole, TINY))

    def plus(self, rest: "Total") -> "Total":
        """With the total over some other rows. Reversing its draws gives it another pseudo-observation."""
        return Total(self.value + rest.value, self.ends + rest.ends[..., ::-1])

    def beside(self, rest: "Total") -> "Total":
        """As a share of itself and the total over some other rows. With nothing in either, any share is possible."""
        whole = self.plus(Total(rest.value, rest.ends[::-1])).ends  # the share is lowest where the rest is highest
        ends = np.where(whole > 0, self.ends / np.maximum(whole, TINY), LOW_AND_HIGH)
        return Total(self.value / max(self.value + rest.value, TINY), ends)

    def interval(self, confidence: float, *, least: float = 0.0, most: float = 1.0) -> Interval:
        """The equal-tailed percentile interval, widened if need be to hold the estimate."""
        low = min(np.quantile(self.ends[0], (1 - confidence) / 2), self.value)
        high = max(np.quantile(self.ends[1], (1 + confidence) / 2), self.value)
        return Interval(*(np.clip([self.value, low, high], least, most) + 0.0).tolist())  # adding 0 turns -0 into 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """The checked rows. An outcome is any one of a few things that a row may turn out to be, such as its true class."""

    observed: np.ndarray  # (rows, outcomes) their probabilities given the answers. A "?" has those of `held_out`.
    imputed: np.ndarray  # (imputations, rows) outcomes that they may have in truth, or UNSURE
    held_out: np.ndarray  # (rows, outcomes) their probabilities by a model that did not see the row's answers
    weight: np.ndarray  # each row's own
    design_weights: np.ndarray  # how many rows each stands for, itself included
    hidden_share: float = 0.0  # of all rows, that may be other than any checker would think
    units: np.ndarray | None = None  # a code that rows share if they were drawn as one, as a prompt's answers may be

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            observed=self.observed[rows],
            imputed=self.imputed[:, rows],
            held_out=self.held_out[rows],
            weight=self.weight[rows],
            design_weights=self.design_weights[rows],
            units=None if self.units is None else self.units[rows],
        )

    @property
    def typical_weight(self) -> float:
        """How many unchecked rows one drawn row stands for, averaged over those unchecked rows."""
        others = np.maximum(self.design_weights - 1, 0) * self.weight
        return float(others @ others / max(others.sum(), TINY))

    def multipliers(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """(draws, rows) gamma variables of mean 1 and variance 1 / (1 - p), for a row's inclusion probability p.

        Times the expansion weight (1 - p) / p, that gives the variance (1 - p) / p² of sampling without replacement.
        As p falls to 0 they become exponential, as in the plain Bayesian bootstrap. A row that was not drawn gets 1.
        The rows of a unit share theirs.
        """
        shape = 1 - 1 / np.maximum(self.design_weights, 1)
        drawn = np.where(shape > 0, rng.gamma(shape, size=(draws, len(shape))) / np.maximum(shape, TINY), 1.0)
        if self.units is None:
            return drawn
        _, firsts, units = np.unique(self.units, return_index=True, return_inverse=True)
        return drawn[:, firsts[units]]

    def partly_as_answered(self, posteriors: np.ndarray, priors: np.ndarray) -> Self:
        """With the imputations of fewest slips taking the answers as they are, which led from the priors to these.

        Where the labels are poor, surprising answers pass for slips. An interval must not rest on that alone.
        """
        answered = (posteriors / (priors + TINY) ** _NEARLY_ALL).argmax(axis=1)
        is_early = np.arange(len(self.imputed))[:, None] < int(_AS_ANSWERED * len(self.imputed))
        return replace(self, imputed=np.where(is_early & (self.imputed != UNSURE), answered, self.imputed))

    def rows_that_err_together(self, rows: np.ndarray, residuals: np.ndarray) -> float:
        """The design effect (Kish, 1965) of these rows' units. Few units show it poorly, so it has a floor."""
        if self.units is None or not len(rows):
            return 1.0
        units = np.unique(self.units[rows], return_inverse=True)[1]
        seen = np.square(np.bincount(units, residuals)).sum() / max(float(residuals @ residuals), TINY)
        return float(max(seen, np.sqrt(len(rows) / (units.max() + 1))))

    def largest_residual(self, values: np.ndarray) -> float:
        """How far the model can plausibly miss a row's value: as far as it has, and at least from one to the next.

        `values` has one for each outcome, or one for each row and outcome.
        """
        seen = np.abs(((self.observed - self.held_out) * values).sum(axis=1)).max(initial=0)
        return float(max(seen, np.diff(np.unique(values)).max(initial=0)))

    def redrawn(self, residual_weights: np.ndarray, rng: np.random.Generator, draws: int) -> np.ndarray:
        """(rows, outcomes, draws) how each row's part in a total changes with a new multiplier and an imputation."""
        weights = residual_weights[:, None] * self.multipliers(rng, draws).T
        changes = (self.observed - self.held_out)[..., None] * (weights - residual_weights[:, None])[:, None]
        if len(self.imputed) > 1:
            imputed = self.imputed[rng.integers(len(self.imputed), size=draws)].T[:, None]
            surprises = (imputed == np.arange(self.observed.shape[1])[:, None]) - self.observed[..., None]
            changes += np.where(imputed == UNSURE, 0, surprises) * (1 + weights[:, None])
        return changes


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossTable:
    """The weight of all rows by outcome and by a column that is known for each, such as its label or its segment.

    A quantity is an array of `values` in the table's shape, which says what a row in each cell adds to its total.
    """

    sample: Sample
    columns: np.ndarray  # of the checked rows
    known: np.ndarray  # the totals over the rows that need no check
    expected: np.ndarray  # the model's totals over the other unchecked rows
    unreached: np.ndarray  # the part of those that no draw could have reached
    largest_weight: np.ndarray  # for each column, the most that an unchecked row would have weighed if drawn
    seed: int
    multipliers: np.ndarray | None = None  # (draws, checked) those of a table that this is a part of

    @cached_property
    def seen_totals(self) -> np.ndarray:
        """Over the rows that were checked, or need no check."""
        return self.known + self._by_cell(self.sample.observed * self.sample.weight[:, None])

    @cached_property
    def totals(self) -> np.ndarray:
        """The estimate of each cell. None is negative, and each column keeps its known sum."""
        return self.seen_totals + self.unchecked_totals

    def total(self, values: np.ndarray, *, jeffreys: bool = False, largest_residual: float = np.inf) -> Total:
        """Over all rows. The last two say which pseudo-observations are added, and bound their residuals."""
        values = values.astype(float)
        rows = np.flatnonzero(np.count_nonzero(values, axis=0)[self.columns])
        checked = self._least_and_most(values, rows) @ self.sample.weight[rows]
        unchecked = self._unchecked_ends(values, jeffreys, largest_residual)
        ends = np.vdot(self.known, values) + checked[..., None] + unchecked
        ends = ends + self._hidden(values) * np.linspace(0, 1, ends.shape[-1])  # any part of that is equally likely
        return Total(float(np.vdot(self.totals, values)), ends)

    def mean(self, values: np.ndarray) -> Total:
        """Over all rows, of a value for each outcome, such as a grade's."""
        of_cells = np.broadcast_to(values[:, None], self.expected.shape)
        total = self.total(of_cells, jeffreys=True, largest_residual=self.sample.largest_residual(values))
        return total.over(self.totals.sum())

    def unchecked_total(self, values: np.ndarray, *, jeffreys: bool = False) -> Total:
        """Over only the rows whose outcome the model has to guess."""
        ends = self._unchecked_ends(values.astype(float), jeffreys)
        return Total(float(np.vdot(self.unchecked_totals, values)), ends)

    def split(self, k: int) -> tuple[Total, Total]:
        """The rows of outcome k that are in column k, and those that are in any other."""
        own = np.zeros(self.expected.shape, dtype=bool)
        own[k, k] = True
        elsewhere = np.zeros_like(own)
        elsewhere[k] = ~own[k]
        return self.total(own), self.total(elsewhere)

    def apart(self) -> list["CrossTable"]:
        """Each column as a table, whose pseudo-observations weigh as its typical drawn row. Their draws go together."""
        multipliers = self._multipliers(np.random.default_rng(self.seed))
        parts = []
        for column in range(self.expected.shape[1]):
            rows = np.flatnonzero(self.columns == column)
            drawn = max(int(np.count_nonzero(self._expansion_weights[rows])), 1)
            pseudo_weight = self.expected[:, column].sum() / drawn * max(np.sqrt(_FEW_ROWS / drawn), 1)
            part = CrossTable(
                sample=self.sample[rows],
                columns=np.zeros(len(rows), dtype=int),
                known=self.known[:, [column]],
                expected=self.expected[:, [column]],
                unreached=self.unreached[:, [column]],
                largest_weight=np.array([pseudo_weight]),
                seed=self.seed + 1 + column,
                multipliers=multipliers[:, rows],
            )
            parts.append(part)
        return parts

    @cached_property
    def residual_weights(self) -> np.ndarray:
        """The weight of each checked row's residual in the total over the unchecked rows."""
        return self._expansion_weights - self._deductions

    @cached_property
    def unchecked_totals(self) -> np.ndarray:
        """Over the rows whose outcome the model has to guess."""
        residuals = (self.sample.observed - self.sample.held_out) * self.residual_weights[:, None]
        return _onto_sums(self.expected + self._by_cell(residuals), self.expected.sum(axis=0))

    def _by_cell(self, weights: np.ndarray) -> np.ndarray:
        return sums_by_column(weights, self.columns, self.expected.shape[1])

    @cached_property
    def _imputed_cells(self) -> np.ndarray:
        """(imputations, checked) flat indices into a table that has one more outcome, for a "?"."""
        outcomes, width = self.expected.shape
        return np.where(self.sample.imputed == UNSURE, outcomes, self.sample.imputed).astype(int) * width + self.columns

    def _least_and_most(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(2, imputations, rows) what each of these checked rows adds. The two differ only for a "?"."""
        tables = np.stack([np.append(values, extreme) for extreme in (values.min(axis=0), values.max(axis=0))])
        return tables.take(self._imputed_cells.take(rows, axis=1), axis=1)

    def _hidden(self, values: np.ndarray) -> np.ndarray | float:
        """How far shared mistakes could move each end, if a row that they hide is of any other outcome by its size."""
        if not self.sample.hidden_share:
            return 0.0
        sizes = self.totals.sum(axis=1)[:, None]
        if_other = (sizes.T @ values - sizes * values) / np.maximum(sizes.sum() - sizes, TINY)
        moves = self.sample.hidden_share * (self.totals - self.known) * (if_other - values)
        return np.array([moves[moves < 0].sum(), moves[moves > 0].sum()])[:, None, None]

    def _unchecked_ends(self, values: np.ndarray, jeffreys: bool = False, largest: float = np.inf) -> np.ndarray:
        """What a row adds for certain is set apart, and the rest is scaled to lie between 0 and 1."""
        certain = values.min(axis=0)
        scale = max((values.max(axis=0) - certain).max(), TINY)
        varies = np.flatnonzero(values.max(axis=0) > certain)
        shares = (values[:, varies] - certain[varies]) / scale
        rows = np.flatnonzero(np.isin(self.columns, varies))
        of_rows = (values[:, self.columns[rows]] - certain[self.columns[rows]]) / scale

        predicted = (self.sample.held_out[rows] * of_rows.T).sum(axis=1)
        residuals = self._least_and_most((values - certain) / scale, rows) - predicted
        extremes = _extreme_residuals(predicted[self.sample.design_weights[rows] >= 1], min(largest, scale) / scale)
        together = self.sample.rows_that_err_together(rows, residuals[0, 0])
        pseudo_weight = self.largest_weight[varies].max(initial=0) * together
        mean_residual = self._mean_residuals(rows, residuals, extremes, pseudo_weight, jeffreys)

        reached = (self.expected - self.unreached)[:, varies]
        deductions = self._deductions[rows]
        correction = (reached.sum() + deductions.sum()) * mean_residual - (residuals @ deductions)[..., None]
        most = shares.max(axis=0)
        in_reached = np.clip(np.vdot(reached, shares) + correction, 0, reached.sum(axis=0) @ most)
        in_unreached = LOW_AND_HIGH * (self.unreached[:, varies].sum(axis=0) @ most)
        return self.expected.sum(axis=0) @ certain + scale * (in_reached + in_unreached)

    def _mean_residuals(
        self, rows: np.ndarray, residuals: np.ndarray, extremes: np.ndarray, pseudo_weight: float, jeffreys: bool
    ) -> np.ndarray:
        """(2, imputations, draws) over these checked rows and the pseudo-observations."""
        drawn_weights, mid_p, halves = self._bootstrap
        stands_for_others = self._expansion_weights[rows] != 0
        weights = drawn_weights.take(rows[stands_for_others], axis=1)
        pseudo_weights = ((halves if jeffreys else mid_p) + _LEAST_PSEUDO_MULTIPLIER) * pseudo_weight
        added = extremes * pseudo_weights
        if jeffreys:
            added, pseudo_weights = added.sum(axis=0), pseudo_weights.sum(axis=0)
        sums = (residuals.compress(stands_for_others, axis=2).swapaxes(0, 1) @ weights).swapaxes(0, 1)
        return (sums + added) / (np.ones(weights.shape[1]) @ weights + pseudo_weights + TINY)

    @cached_property
    def _deductions(self) -> np.ndarray:
        """The weight of each checked row that the drawn ones stand for as well."""
        return np.maximum(1 - self.sample.design_weights, 0) * self.sample.weight

    @cached_property
    def _expansion_weights(self) -> np.ndarray:
        """The weight of unchecked rows that each checked row stands for.

        They are post-stratified to each column's known sum, or to the grand sum if some column has no checked row.
        """
        others = np.maximum(self.sample.design_weights - 1, 0)  # less 1 for the row itself
        by_design = others * self.sample.weight
        deducted = np.bincount(self.columns, self._deductions, self.expected.shape[1])
        known_sums = (self.expected - self.unreached).sum(axis=0) + deducted
        sample_sums = np.bincount(self.columns, by_design, len(known_sums))
        if (sample_sums[known_sums > 0] > 0).all():
            return by_design * (known_sums / np.maximum(sample_sums, TINY))[self.columns]
        return by_design * known_sums.sum() / max(by_design.sum(), TINY)

    def _multipliers(self, rng: np.random.Generator) -> np.ndarray:
        """(draws, checked), with as many draws for each imputation."""
        if self.multipliers is not None:
            return self.multipliers
        draws = int(np.clip(_MOST_MULTIPLIERS / max(len(self.columns), 1), _LEAST_DRAWS, _MOST_DRAWS))
        return self.sample.multipliers(rng, draws - draws % len(self.sample.imputed))

    @cached_property
    def _bootstrap(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Random expansion weights (imputations, checked, draws), and multipliers of the pseudo-observations.

        Those are the mid-p one, and (2, imputations, draws) Jeffreys's two halves.
        """
        rng = np.random.default_rng(self.seed)
        weights = self._multipliers(rng) * self._expansion_weights
        shape = (len(self.sample.imputed), len(weights) // len(self.sample.imputed))
        mid_p = rng.exponential(size=shape) * (rng.random(shape) < _PSEUDO_CHANCE)
        halves = rng.gamma(_PSEUDO_CHANCE, size=(2, *shape))
        return np.ascontiguousarray(weights.reshape(*shape, len(self.columns)).mT), mid_p, halves


class _TableSums(NamedTuple):
    unchecked: np.ndarray  # [given label, column] the weight of rows that are neither checked nor trusted
    known: np.ndarray  # the next three are as in `CrossTable`
    expected: np.ndarray
    unreached: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey:
    """A table's checked rows, in order of position, and what is believed of the others."""

    checked: Block
    sample: Sample  # whose outcomes are the classes, and one more for none of them
    largest_weight: np.ndarray  # for each given label, the most that any of its rows would have weighed if drawn
    beliefs: Beliefs
    # The unanswered rows that some of the draws could not have reached, sorted, and the share of those draws.
    unreached_positions: np.ndarray
    unreached_shares: np.ndarray

    @property
    def answers(self) -> np.ndarray:
        """The likeliest outcome of each checked row, or UNSURE."""
        return np.where(self.sample.imputed[0] == UNSURE, UNSURE, self.sample.observed.argmax(axis=1))

    @property
    def largest_design_weight(self) -> float:
        return float(self.largest_weight.max() / self.checked.weight.max())

    def among(self, rows: np.ndarray) -> Self:
        """With only these of the checked rows, as the survey of a part of the table."""
        return replace(self, checked=self.checked[rows], sample=self.sample[rows])

    def lookup(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Which of the block's rows were checked, and where each of those is in `checked`."""
        return find_positions(self.checked.position, block)

    def is_guessed(self, block: Block) -> np.ndarray:
        """Whether each row is neither checked nor trusted."""
        return is_open(block, self.beliefs.trusted) & ~self.lookup(block)[0]

    def unreached(self, block: Block) -> np.ndarray:
        """For each row, the share of the draws that could not have reached it."""
        is_listed, index = find_positions(self.unreached_positions, block)
        shares = np.zeros(len(block))
        shares[is_listed] = self.unreached_shares[index]
        return shares

    def unknown(self, block: Block) -> np.ndarray:
        """The same, with the room that is left for mistakes which the checkers share."""
        return self.unreached(block) + self.sample.hidden_share * is_open(block, self.beliefs.trusted)

    def cross(self, rows: Rows, column: PerRow, width: int, seed: int, *, unlabelled: bool = False) -> CrossTable:
        """Of the labelled rows, true class against a code from 0 to `width` - 1, such as a label or a prediction.

        With `unlabelled` it is of all rows, and the survey must then be of all too.
        """
        sums = rows.total(lambda block: self._sums(block if unlabelled else block.labelled, column, width))
        return CrossTable(
            sample=self.sample,
            columns=column(self.checked),
            known=sums.known,
            expected=sums.expected,
            unreached=np.minimum(sums.unreached, sums.expected),  # from a pool it is itself an estimate
            largest_weight=np.where(sums.unchecked > 0, self.largest_weight[:, None], 0).max(axis=0),
            seed=seed,
        )

    def _sums(self, block: Block, column: PerRow, width: int) -> _TableSums:
        classes = block.scores.shape[1]
        columns = column(block)
        posterior = self.beliefs.posterior(block)
        guessed = block.weight * self.is_guessed(block)
        trusted = block.weight * ~is_open(block, self.beliefs.trusted)
        cells = np.maximum(block.given, 0).astype(int) * width + columns
        return _TableSums(
            unchecked=np.bincount(cells, guessed, classes * width).reshape(classes, width),
            known=sums_by_column(posterior, columns, width, trusted),
            expected=sums_by_column(posterior, columns, width, guessed),
            unreached=sums_by_column(posterior, columns, width, block.weight * self.unreached(block)),
        )


def sums_by_column(values: np.ndarray, columns: np.ndarray, width: int, weight: np.ndarray | None = None) -> np.ndarray:
    """(outcomes, width) from (rows, outcomes)."""
    weight = np.ones(len(columns)) if weight is None else weight
    rows = np.flatnonzero(weight)
    return (sparse.csr_array((weight[rows], (columns[rows], rows)), shape=(width, len(columns))) @ values).T


def _extreme_residuals(predicted: np.ndarray, largest: float) -> np.ndarray:
    """The pseudo-observation's residual, for the low end and for the high end.

    These are the residuals if the row that is expected to add most added nothing, and the other way round.
    """
    least_size = 1 / (1 + len(predicted) / _ROWS_TO_HALVE_RESIDUAL)
    downward = max(predicted.max(initial=0), least_size)
    upward = max(1 - predicted.min(initial=1), least_size)
    bound = largest if len(predicted) else 1.0
    return np.array([-downward, upward]).clip(-bound, bound)[:, None, None]


def _onto_sums(table: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Make each column non-negative with the given sum, leaving its diagonal cell as it is where possible."""
    diagonal = np.eye(len(table), table.shape[1], dtype=bool)
    own = np.clip(np.where(diagonal, table, 0).sum(axis=0), 0, sums)
    others = np.where(diagonal, 0, np.maximum(table, 0))
    return np.where(diagonal, own, others * (sums - own) / np.maximum(others.sum(axis=0), TINY))
