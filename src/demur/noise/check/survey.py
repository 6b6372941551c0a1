"""Totals over all rows from a checked sample: the difference estimator, with intervals that need no model.

A total is what the checked rows show, plus the model's expectation for the rest, plus the model's errors on checked
rows scaled up by their design weights. A poor model therefore widens the interval and does not bias it.

Intervals come from a Bayesian bootstrap of those errors, to which each end adds, in half of the draws, one made-up row
that is as surprising and as heavy as any could be. With equal weights and no model this is the mid-p exact binomial
interval, so it stays valid when the check finds few mistakes or none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from demur._core.labels import UNSURE
from demur._core.rows import Block, PerRow, Rows
from demur.noise.check.mistakes import Mistakes
from demur.noise.figures import Rates

Ends = np.ndarray  # (2, draws): draws for an interval's low end, and for its high end


@dataclass(frozen=True, eq=False)
class Survey:
    """The checked rows, in order of position, and what was learned from them."""

    checked: Block
    answers: np.ndarray  # class codes; the class count for none of the classes; UNSURE
    design_weights: np.ndarray  # one over the inclusion probabilities
    largest_weight: np.ndarray  # for each given label, the largest design weight that any of its rows would have had
    held_out: np.ndarray  # (checked, classes + 1) cross-fitted beliefs
    mistakes: Mistakes
    trusted: np.ndarray

    def lookup(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Which of the block's rows were checked, and where each of those is in `checked`."""
        index = np.minimum(np.searchsorted(self.checked.position, block.position), len(self.checked) - 1)
        found = self.checked.position[index] == block.position
        return found, index[found]

    def posterior_given_label(self, block: Block) -> np.ndarray:
        """(rows, classes + 1) P(true class), certain for rows that are checked or carry a trusted label."""
        known = np.where((block.given >= 0) & self.trusted[block.given], block.given, UNSURE)
        found, index = self.lookup(block)
        known[found] = self.answers[index]
        belief = self.mistakes.posterior_given_label(block)
        belief[known >= 0] = known[known >= 0, None] == np.arange(belief.shape[1])
        return belief

    def cross(self, rows: Rows, column: PerRow, width: int, seed: int) -> "CrossTable":
        """True class against any other code from 0 to `width` - 1, such as the given label or a prediction."""
        classes = len(self.trusted)

        def count(block: Block) -> np.ndarray:
            block = block.labelled
            codes, is_trusted, is_checked = column(block), self.trusted[block.given], self.lookup(block)[0]
            weight = block.weight * ~is_trusted * ~is_checked
            spread = sparse.csr_array((weight, (codes, np.arange(len(block)))), shape=(width, len(block)))
            by_label = [
                np.bincount(block.given.astype(int) * width + codes, each, classes * width).reshape(classes, width)
                for each in (weight, block.weight * is_trusted)
            ]
            return np.vstack([*by_label, (spread @ self.mistakes.posterior_given_label(block)).T])

        unchecked, trusted, expected = np.split(rows.total(count), [classes, 2 * classes])
        heaviest = np.where(unchecked > 0, self.largest_weight[:, None], 0).max(axis=0)
        known = np.vstack([trusted, np.zeros(width)])
        return CrossTable(self, column(self.checked), known, expected, heaviest, seed)


@dataclass(frozen=True, eq=False)
class CrossTable:
    """Weights of rows by true class (with a last row for none of them) and by some column of codes."""

    survey: Survey
    codes: np.ndarray  # of the checked rows
    trusted: np.ndarray
    expected: np.ndarray  # the model's totals over the rows that are neither checked nor trusted
    largest_weight: np.ndarray
    seed: int

    @cached_property
    def totals(self) -> np.ndarray:
        """The estimate. Cells are kept from going negative, and each column keeps its known sum."""
        survey = self.survey
        sure = survey.answers[:, None] >= 0
        outcome = np.where(sure, survey.answers[:, None] == np.arange(len(self.expected)), survey.held_out)
        in_column = self.codes[:, None] == np.arange(self.expected.shape[1])
        errors = (outcome - survey.held_out) * self._stands_for[:, None]
        rest = _onto_sum(self.expected + errors.T @ in_column, self.expected.sum(axis=0))
        return self.trusted + (outcome * survey.checked.weight[:, None]).T @ in_column + rest

    def ends(self, cells: np.ndarray) -> Ends:
        """Draws of the total over the cells where the mask is true."""
        survey, columns = self.survey, cells.sum(axis=0) > 0
        rows = np.flatnonzero(columns[self.codes])
        chosen, answers = cells[:, self.codes[rows]].T, survey.answers[rows]
        predicted = (survey.held_out[rows] * chosen).sum(axis=1)
        seen = chosen[np.arange(len(rows)), np.maximum(answers, 0)]
        outcomes = np.where(answers == UNSURE, [[0.0], [1.0]], seen)
        unchecked = self.expected[:, columns].sum()

        shares, made_up = self._draws[0][rows], self._draws[1] * self.largest_weight[columns].max(initial=0)
        # The checked rows show how far off the model can be, once there are enough of them.
        surprises = np.maximum([[predicted.max(initial=0)], [1 - predicted.min(initial=1)]], 1 / (1 + len(rows) / 20))
        surprises *= [[-1], [1]]
        error = ((outcomes - predicted) @ shares + surprises * made_up) / (shares.sum(axis=0) + made_up + 1e-300)
        rest = np.clip(self.expected[cells].sum() + unchecked * error, 0, unchecked)
        return self.trusted[cells].sum() + (outcomes @ survey.checked.weight[rows])[:, None] + rest

    def class_ends(self, k: int) -> tuple[Ends, Ends]:
        """Draws of the rows of true class k that are in column k, and of those in any other."""
        own = np.zeros(self.expected.shape, dtype=bool)
        own[k, k] = True
        elsewhere = np.zeros_like(own)
        elsewhere[k] = ~own[k]
        # The two are in different rows, so they must not share the made-up row's draw.
        return self.ends(own), self.ends(elsewhere)[:, ::-1]

    @cached_property
    def _stands_for(self) -> np.ndarray:
        """The weight of unchecked rows that each checked row stands for, matched to each column's known sum."""
        raw = (self.survey.design_weights - 1) * self.survey.checked.weight
        unchecked = self.expected.sum(axis=0)
        reached = np.bincount(self.codes, raw, len(unchecked))
        if (reached[unchecked > 0] > 0).all():
            return raw * (unchecked / np.maximum(reached, 1e-300))[self.codes]
        return raw * unchecked.sum() / max(raw.sum(), 1e-300)

    @cached_property
    def _draws(self) -> tuple[np.ndarray, np.ndarray]:
        """Random versions of `_stands_for`, with the variance of sampling without replacement; and of one row more."""
        rng, shape = np.random.default_rng(self.seed), 1 - 1 / self.survey.design_weights
        count = int(np.clip(2e7 / len(shape), 500, 3000))
        spread = rng.gamma(shape, size=(count, len(shape))) / np.maximum(shape, 1e-300)
        by_row = np.ascontiguousarray((spread * self._stands_for).T)
        return by_row, rng.exponential(size=count) * (rng.random(count) < 0.5) + 1e-9


def interval(ends: Ends, confidence: float, around: float) -> np.ndarray:
    """The interval of a share, which always holds its estimate."""
    low, high = np.quantile(ends[0], (1 - confidence) / 2), np.quantile(ends[1], (1 + confidence) / 2)
    return np.clip([min(low, around), max(high, around)], 0, 1)


def share_of(part: Ends, rest: Ends) -> Ends:
    """Draws of part / (part + rest). With nothing in either, any share is possible."""
    whole = part + rest[::-1]
    return np.where(whole > 0, part / np.maximum(whole, 1e-300), [[0.0], [1.0]])


def survey_rates(table: CrossTable, confidence: float) -> Rates:
    """From true class against given label."""
    total, classes = table.totals.sum(), table.totals.shape[1]
    joint = table.totals / total
    rows = []
    for k in range(classes):
        right, flipped = table.class_ends(k)
        if np.delete(table.survey.trusted, k).all():
            flipped = np.zeros_like(flipped)
        given, true = joint[:, k].sum(), joint[k].sum()
        rate = 1 - joint[k, k] / true if true > 0 else 0.0
        rows.append(
            [
                interval(share_of(flipped, right), confidence, rate),
                interval(
                    1 - right[::-1] / max(given * total, 1e-300), confidence, 1 - joint[k, k] / max(given, 1e-300)
                ),
                interval((right + flipped) / total, confidence, true),
            ]
        )
    flips, contamination, prior = np.array(rows).transpose(1, 0, 2)
    wrong = interval(table.ends(~np.eye(classes + 1, classes, dtype=bool)) / total, confidence, 1 - np.trace(joint))
    return Rates(joint, flips, flips[:, 1], contamination, prior, wrong)


def _onto_sum(table: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Make each column non-negative with the given sum, leaving its diagonal cell as it is where possible."""
    diagonal = np.eye(len(table), table.shape[1], dtype=bool)
    own = np.clip(np.where(diagonal, table, 0).sum(axis=0), 0, sums)
    others = np.where(diagonal, 0, np.maximum(table, 0))
    return np.where(diagonal, own, others * (sums - own) / np.maximum(others.sum(axis=0), 1e-300))
