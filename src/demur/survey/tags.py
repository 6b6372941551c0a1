"""Totals over the true tags of all rows, from the checked ones. Each is a `CrossTable` over the same looks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from demur._core.labels import UNSURE
from demur._core.row_keys import GONE
from demur.survey.totals import CrossTable, Sample, Total

DRAWS = 1_500  # of each total; there are several totals for each tag


def any_of(chances: np.ndarray) -> np.ndarray:
    """For each row, the chance of at least one of these (rows, tags) independent events."""
    return 1 - np.prod(1 - chances, axis=-1, dtype=float)


@dataclass(frozen=True, eq=False, kw_only=True)
class TagSurvey:
    """A table's checked rows, and what is believed of the others."""

    held_out: np.ndarray  # (rows, tags) P(tag is true), by a model that did not see the row's answers
    unreached: np.ndarray  # for each row, the share of the draws that could not have reached it
    checked: np.ndarray  # positions. The next four have a line for each.
    is_unsure: np.ndarray  # its answers come to "?"
    observed: np.ndarray  # (checked, tags) P(tag is true) given the answers
    imputed: np.ndarray  # (imputations, checked, tags)
    design_weights: np.ndarray
    largest_weight: float  # that an unchecked row would have had if it had been drawn
    hidden: np.ndarray  # for each tag, the share of the rows in which it may be other than any checker would think
    hidden_share: float  # the same for any tag
    seed: int

    @property
    def probabilities(self) -> np.ndarray:
        """(rows, tags) P(tag is true), given any answers."""
        probabilities = self.held_out.copy()
        probabilities[self.checked] = self.observed
        return probabilities

    def count(self, among: np.ndarray, tags: Any = slice(None)) -> Total:
        """How many of some pairs of a row and a tag are true. `among` marks those, in the columns of these `tags`."""
        expected = (self.held_out[:, tags] * among).sum(axis=1, dtype=float)
        observed = (self.observed[:, tags] * among[self.checked]).sum(axis=1)
        imputed = (self.imputed[..., tags] & among[self.checked]).sum(axis=2)
        most = int(max(np.ceil(expected.max()), np.ceil(observed.max(initial=1)), imputed.max(initial=1)))
        table = self._table(expected / most, observed / most, imputed, among.any(axis=1), most)
        values = np.outer(np.arange(most + 1), [0, 1])
        total = table.total(values, largest_residual=table.sample.largest_residual(values[:, 1]) if most > 1 else 1)
        return _widened(total, len(among) * self.hidden[tags].sum() / 2, among.sum())

    def wrong_rows(self, labels: np.ndarray, among: np.ndarray | None = None) -> Total:
        """The number of rows, or of those marked, in which these (rows, tags) labels are not all right."""
        rows = len(labels) if among is None else among.sum()
        table = self._right_or_wrong(labels, labels.any(axis=1) if rows == len(labels) else among)
        total = table.total(np.array([[0, 0], [rows == len(labels), 1]]))
        return _widened(total, self.hidden_share * np.array([total.value, rows - total.value]), rows)

    def wrong_among_unchecked(self, labels: np.ndarray) -> Total:
        """The number of unchecked rows. For a checked row, `labels` has those that it would have had if unchecked."""
        return self._right_or_wrong(labels, np.ones(len(labels), bool)).unchecked_total(np.array([[0, 0], [0, 1]]))

    def moved(self, origin: np.ndarray, given: np.ndarray) -> Self:
        """For another table with these tags. `origin` has each row's position in this one, or GONE."""
        is_new = origin == GONE
        checked = np.flatnonzero(np.isin(origin, self.checked))
        index = np.searchsorted(self.checked, origin[checked])
        return replace(
            self,
            held_out=np.where(is_new[:, None], given, self.held_out[origin]),
            unreached=np.where(is_new, 1, self.unreached[origin]),
            checked=checked,
            is_unsure=self.is_unsure[index],
            observed=self.observed[index],
            imputed=self.imputed[:, index],
            design_weights=self.design_weights[index],
        )

    def _right_or_wrong(self, labels: np.ndarray, columns: Any) -> CrossTable:
        of_checked = labels[self.checked]
        expected, observed = any_of(np.abs(labels - self.held_out)), any_of(np.abs(of_checked - self.observed))
        return self._table(expected, observed, (self.imputed != of_checked).any(axis=2), columns, 1)

    def _table(
        self, expected: np.ndarray, observed: np.ndarray, imputed: np.ndarray, columns: Any, most: int
    ) -> CrossTable:
        """Whose outcomes are the counts from 0 to `most`, by a column of 0 or 1. The chances are shares of `most`.

        Only a count's mean matters, so each chance is spread over the two ends.
        """
        columns = columns.astype(int)
        is_guessed = np.ones(len(expected))
        is_guessed[self.checked] = 0

        def spread(chance: np.ndarray) -> np.ndarray:
            return np.column_stack([1 - chance, np.zeros((len(chance), most - 1)), chance])

        def sums(weight: np.ndarray) -> np.ndarray:
            rows, chances = (np.bincount(columns, one, 2) for one in (weight, weight * expected))
            return np.vstack([rows - chances, np.zeros((most - 1, 2)), chances])

        sample = replace(
            self._sample,
            observed=spread(observed),
            held_out=spread(expected[self.checked]),
            imputed=np.where(self.is_unsure, UNSURE, imputed),
        )
        return CrossTable(
            sample=sample,
            columns=columns[self.checked],
            known=np.zeros((most + 1, 2)),
            expected=sums(is_guessed),
            unreached=sums(self.unreached * is_guessed),
            largest_weight=np.minimum(self.largest_weight, np.bincount(columns, is_guessed, 2)),
            seed=self.seed,
            multipliers=self._multipliers,
        )

    @cached_property
    def _sample(self) -> Sample:
        nothing = np.empty((len(self.checked), 0))
        weight = np.ones(len(self.checked))
        return Sample(
            observed=nothing, imputed=nothing, held_out=nothing, weight=weight, design_weights=self.design_weights
        )

    @cached_property
    def _multipliers(self) -> np.ndarray:
        """All totals share them, so that their draws go together."""
        return self._sample.multipliers(np.random.default_rng(self.seed + 1), DRAWS)


def _widened(total: Total, room: np.ndarray | float, most: float) -> Total:
    """With room at each end for mistakes that the checkers share. Any part of that is equally likely."""
    moves = (np.array([-1, 1]) * room)[:, None, None] * np.linspace(0, 1, total.ends.shape[-1])
    return Total(total.value, (total.ends + moves).clip(0, most))
