"""Totals over all rows from a checked sample, with intervals that do not rest on a model.

**The estimate** is the difference estimator (Särndal, Swensson and Wretman, 1992, chapter 6). A total is what the
checked rows show, plus the model's expectation for the rest, plus the model's residuals on checked rows, scaled up by
their design weights. The residuals are cross-fitted. A poor model therefore widens the interval and does not bias it.

**The interval** comes from a Bayesian bootstrap (Rubin, 1981) of those residuals. In half of the draws, each end adds
a pseudo-observation whose residual and weight are as large as any row's could be. With equal weights and no model this
is the mid-p binomial interval (Lancaster, 1961), so it stays valid when the check finds few mistakes or none.

**A review** also looks at rows by choice. Their design weights are below 1 (see `review.design_weights`): the sample
stands for them too, so their residuals, which are known exactly, are taken off its total and add no variance. Any
weight that no draw could have reached is counted as outside the cells for the low end, and inside for the high end.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from demur._core.labels import UNSURE
from demur._core.rows import Block, PerRow, Rows
from demur.noise.check.mistakes import Mistakes
from demur.noise.check.reviewed import Reviewed, RowPosteriors, find_positions

Ends = np.ndarray  # (2, draws): draws for an interval's low end, and for its high end

TINY = 1e-300  # the least divisor, so that 0 / 0 comes out as 0

_MOST_DRAWS = 3_000  # 75 lie beyond each end of a 95% interval
_LEAST_DRAWS = 500
_MOST_MULTIPLIERS = 2e7  # checked rows times draws, which is 160 MB; a larger check gets fewer draws

# Always adding the pseudo-observation would give the Clopper-Pearson interval. The mid-p one adds it half of the time.
_PSEUDO_CHANCE = 0.5
_LEAST_PSEUDO_MULTIPLIER = 1e-9  # where no checked row has any weight, the pseudo-observation decides every draw
# A few rows cannot show how far off the model can be. So the pseudo-observation's residual is at least 1 with no rows,
# at least a half with this many, and so on down.
_ROWS_TO_HALVE_RESIDUAL = 20


class _TableSums(NamedTuple):
    unchecked: np.ndarray  # [given label, column] the weight of rows that are neither checked nor trusted
    trusted: np.ndarray  # [given label, column] the weight of rows with a trusted label
    expected: np.ndarray  # [true class, column] the unchecked weight, as the model shares it out
    unreached: np.ndarray  # [true class, column] the part of that which no draw could have reached


class _Seen(NamedTuple):
    """The checked rows that could lie in some cells of a table."""

    columns: np.ndarray  # a mask of the columns that have any of the cells
    rows: np.ndarray  # indices into the checked rows
    predicted: np.ndarray  # each one's cross-fitted chance of lying in the cells
    observed: np.ndarray  # (2, rows): a "?" lies outside the cells for the low end, and inside them for the high end


class _Bootstrap(NamedTuple):
    weights: np.ndarray  # (checked, draws) random versions of the expansion weights
    pseudo_multipliers: np.ndarray  # (draws,)


@dataclass(frozen=True, eq=False)
class Survey:
    """The checked rows, in order of position, and what was learned from them."""

    checked: Block
    answers: np.ndarray  # class codes; the class count for none of the classes; UNSURE
    design_weights: np.ndarray  # one over the inclusion probabilities
    largest_weight: np.ndarray  # for each given label, the largest design weight that any of its rows would have had
    held_out: np.ndarray  # (checked, classes + 1) cross-fitted P(true class)
    mistakes: Mistakes | RowPosteriors
    trusted: np.ndarray  # for each label, whether it is never wrong
    reviewed: Reviewed | None = None  # what a review adds to a spot check

    def lookup(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Which of the block's rows were checked, and where each of those is in `checked`."""
        return find_positions(self.checked.position, block)

    def unreached_weight(self, block: Block) -> np.ndarray:
        """For each row, the weight that it stands for and that no draw could have reached."""
        return np.zeros(len(block)) if self.reviewed is None else block.weight * self.reviewed.unreached(block)

    def posterior_given_label(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class), certain for rows that are checked or carry a trusted label."""
        is_trusted = (block.given >= 0) & self.trusted[block.given]
        true = np.where(is_trusted, block.given, UNSURE)
        is_checked, index = self.lookup(block)
        true[is_checked] = self.answers[index]
        is_known = true >= 0
        posterior = self.mistakes.posterior_given_label(block)
        posterior[is_known] = true[is_known, None] == np.arange(posterior.shape[1])
        return posterior

    def cross(self, rows: Rows, column: PerRow, width: int, seed: int) -> "CrossTable":
        """True class against any other code from 0 to `width` - 1, such as the given label or a prediction."""
        sums = rows.total(lambda block: self._sums(block.labelled, column, width))
        largest_by_cell = np.where(sums.unchecked > 0, self.largest_weight[:, None], 0)
        return CrossTable(
            survey=self,
            codes=column(self.checked),
            trusted=np.vstack([sums.trusted, np.zeros(width)]),
            expected=sums.expected,
            unreached=np.minimum(sums.unreached, sums.expected),  # from a pool it is itself an estimate
            largest_weight=largest_by_cell.max(axis=0),
            seed=seed,
        )

    def _sums(self, block: Block, column: PerRow, width: int) -> _TableSums:
        classes = len(self.trusted)
        codes = column(block)
        cells = block.given.astype(int) * width + codes
        is_trusted = self.trusted[block.given]
        is_checked, _ = self.lookup(block)
        trusted_weight = np.where(is_trusted, block.weight, 0)
        unchecked_weight = np.where(is_trusted | is_checked, 0, block.weight)
        posterior = self.mistakes.posterior_given_label(block)

        def shared_out(weight: np.ndarray) -> np.ndarray:
            by_column = sparse.csr_array((weight, (codes, np.arange(len(block)))), shape=(width, len(block)))
            return (by_column @ posterior).T

        expected = shared_out(unchecked_weight)
        return _TableSums(
            unchecked=np.bincount(cells, unchecked_weight, classes * width).reshape(classes, width),
            trusted=np.bincount(cells, trusted_weight, classes * width).reshape(classes, width),
            expected=expected,
            unreached=np.zeros_like(expected) if self.reviewed is None else shared_out(self.unreached_weight(block)),
        )


@dataclass(frozen=True, eq=False)
class CrossTable:
    """Weights of rows by true class (with a last row for none of them) and by some column of codes."""

    survey: Survey
    codes: np.ndarray  # of the checked rows
    trusted: np.ndarray  # the totals over the rows with a trusted label
    expected: np.ndarray  # the model's totals over the rows that are neither checked nor trusted
    unreached: np.ndarray  # the part of those that no draw could have reached
    largest_weight: np.ndarray  # for each column, the largest design weight that an unchecked row would have had
    seed: int

    @cached_property
    def totals(self) -> np.ndarray:
        """The estimate. Cells are kept from going negative, and each column keeps its known sum."""
        checked = (self._observed * self.survey.checked.weight[:, None]).T @ self._in_column
        return self.trusted + checked + self.unchecked_totals

    @cached_property
    def unchecked_totals(self) -> np.ndarray:
        """The part of the estimate that is in rows which are neither checked nor trusted."""
        net_weights = self._expansion_weights - self._deductions
        expanded_residuals = (self._observed - self.survey.held_out) * net_weights[:, None]
        return _onto_sums(self.expected + expanded_residuals.T @ self._in_column, self.expected.sum(axis=0))

    def ends(self, cells: np.ndarray) -> Ends:
        """Draws of the total over the cells where the mask is true."""
        seen = self._seen_in(cells)
        checked = (seen.observed @ self.survey.checked.weight[seen.rows])[:, None]
        return self.trusted[cells].sum() + checked + self._unchecked_ends(cells, seen)

    def unchecked_ends(self, cells: np.ndarray) -> Ends:
        """The same, over only the rows that are neither checked nor trusted."""
        return self._unchecked_ends(cells, self._seen_in(cells))

    def class_ends(self, k: int) -> tuple[Ends, Ends]:
        """Draws of the rows of true class k that are in column k, and of those in any other."""
        own = np.zeros(self.expected.shape, dtype=bool)
        own[k, k] = True
        elsewhere = np.zeros_like(own)
        elsewhere[k] = ~own[k]
        # The two rest on different rows, so they must not share the pseudo-observation's draw. Reversing unpairs them.
        return self.ends(own), self.ends(elsewhere)[:, ::-1]

    def _seen_in(self, cells: np.ndarray) -> _Seen:
        survey = self.survey
        columns = cells.sum(axis=0) > 0
        rows = np.flatnonzero(columns[self.codes])
        counts_if_true = cells[:, self.codes[rows]].T  # (rows, outcomes)
        answers = survey.answers[rows]
        in_cells = counts_if_true[np.arange(len(rows)), np.maximum(answers, 0)]
        return _Seen(
            columns=columns,
            rows=rows,
            predicted=(survey.held_out[rows] * counts_if_true).sum(axis=1),
            observed=np.where(answers == UNSURE, [[0.0], [1.0]], in_cells),
        )

    def _unchecked_ends(self, cells: np.ndarray, seen: _Seen) -> Ends:
        residuals = seen.observed - seen.predicted
        weights = self._bootstrap.weights[seen.rows]
        pseudo_weight = self._bootstrap.pseudo_multipliers * self.largest_weight[seen.columns].max(initial=0)
        sampled = self.survey.design_weights[seen.rows] >= 1
        residual_sum = residuals @ weights + _extreme_residuals(seen.predicted[sampled]) * pseudo_weight
        mean_residual = residual_sum / (weights.sum(axis=0) + pseudo_weight + TINY)

        reached = self.expected - self.unreached
        reached_weight = reached[:, seen.columns].sum()
        deductions = self._deductions[seen.rows]
        correction = (reached_weight + deductions.sum()) * mean_residual - (residuals @ deductions)[:, None]
        in_reached = np.clip(reached[cells].sum() + correction, 0, reached_weight)
        return in_reached + np.array([[0.0], [self.unreached[:, seen.columns].sum()]])

    @property
    def _observed(self) -> np.ndarray:
        """(checked, outcomes). A "?" is taken to be what the model expects, so it leaves no residual."""
        answers = self.survey.answers[:, None]
        return np.where(answers == UNSURE, self.survey.held_out, answers == np.arange(len(self.expected)))

    @property
    def _in_column(self) -> np.ndarray:
        return self.codes[:, None] == np.arange(self.expected.shape[1])

    @cached_property
    def _deductions(self) -> np.ndarray:
        """The weight of each checked row that the sample stands for as well. In a spot check there is none."""
        return np.maximum(1 - self.survey.design_weights, 0) * self.survey.checked.weight

    @cached_property
    def _expansion_weights(self) -> np.ndarray:
        """The weight of unchecked rows that each checked row stands for.

        They are post-stratified to each column's known sum, or to the grand sum if some column has no checked row.
        """
        others = np.maximum(self.survey.design_weights - 1, 0)  # less 1 for the row itself
        by_design = others * self.survey.checked.weight
        deducted = np.bincount(self.codes, self._deductions, self.expected.shape[1])
        known_sums = (self.expected - self.unreached).sum(axis=0) + deducted
        sample_sums = np.bincount(self.codes, by_design, len(known_sums))
        if (sample_sums[known_sums > 0] > 0).all():
            return by_design * (known_sums / np.maximum(sample_sums, TINY))[self.codes]
        return by_design * known_sums.sum() / max(by_design.sum(), TINY)

    @cached_property
    def _bootstrap(self) -> _Bootstrap:
        """Each row's multiplier is a gamma variable of mean 1 and variance 1 / (1 - p), for inclusion probability p.

        Times the expansion weight (1 - p) / p, that gives the variance (1 - p) / p² of sampling without replacement.
        As p falls to 0 the multipliers become exponential, as in the plain Bayesian bootstrap.
        """
        rng = np.random.default_rng(self.seed)
        shape = 1 - 1 / np.maximum(self.survey.design_weights, 1)
        draws = int(np.clip(_MOST_MULTIPLIERS / len(shape), _LEAST_DRAWS, _MOST_DRAWS))
        multipliers = rng.gamma(shape, size=(draws, len(shape))) / np.maximum(shape, TINY)
        pseudo_multipliers = rng.exponential(size=draws)
        is_added = rng.random(draws) < _PSEUDO_CHANCE
        return _Bootstrap(
            weights=np.ascontiguousarray((multipliers * self._expansion_weights).T),
            pseudo_multipliers=np.where(is_added, pseudo_multipliers, 0) + _LEAST_PSEUDO_MULTIPLIER,
        )


def share_of(part: Ends, rest: Ends) -> Ends:
    """Draws of part / (part + rest). With nothing in either, any share is possible."""
    whole = part + rest[::-1]  # the share is lowest where the rest is highest
    return np.where(whole > 0, part / np.maximum(whole, TINY), [[0.0], [1.0]])


def _extreme_residuals(predicted: np.ndarray) -> np.ndarray:
    """(2, 1) the pseudo-observation's residual, for the low end and for the high end.

    These are the residuals if the row likeliest to lie in the cells did not, and if the least likely one did.
    """
    least_size = 1 / (1 + len(predicted) / _ROWS_TO_HALVE_RESIDUAL)
    downward = max(predicted.max(initial=0), least_size)
    upward = max(1 - predicted.min(initial=1), least_size)
    return np.array([[-downward], [upward]])


def _onto_sums(table: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Make each column non-negative with the given sum, leaving its diagonal cell as it is where possible."""
    diagonal = np.eye(len(table), table.shape[1], dtype=bool)
    own = np.clip(np.where(diagonal, table, 0).sum(axis=0), 0, sums)
    others = np.where(diagonal, 0, np.maximum(table, 0))
    return np.where(diagonal, own, others * (sums - own) / np.maximum(others.sum(axis=0), TINY))
