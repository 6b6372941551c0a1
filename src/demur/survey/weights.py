"""Design weights for rows that were chosen in any mix of ways, from the estimator of Des Raj (1956).

Draw t takes one row I from the set U of rows that have not been asked about, with a probability q(I) that may depend
on all earlier answers. For any residual r of a row, r(I) / q(I) is then unbiased for the sum of r over U. Taking off
the r of the rows in U that have been answered since leaves an unbiased estimate of the sum over the unanswered ones.
The mean over n draws gives each answered row one net coefficient on its residual. One more, for the row itself, is

    design weight = 1 + (1 / (n q) if it was drawn) - (the share of the draws whose U held it).

So a row that was picked to fix has a weight from 0 to 1. A sample counts as one draw for each of its rows, with all
labelled rows in U and q a row's inclusion probability over the sample's size, which on its own gives the usual weights.
A row that only some of the draws could take, such as one that joined the table later, has its mean taken over those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from demur._core.errors import InputError, Position, listed
from demur._core.labels import MISSING, UNSURE
from demur._core.row_keys import GONE
from demur._core.rows import Block
from demur.survey.beliefs import is_open
from demur.survey.looks import Ask, rows_reached


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool:
    """The rows that can be looked at: all of a table, or a random part of one that is too large for memory.

    Each array has a value for each of `rows`. An index into those is not a position, unless they are all the rows.
    """

    rows: Block  # in order of position
    classes: np.ndarray
    trusted: np.ndarray
    inclusion: np.ndarray  # each row's chance of being in the pool
    items: np.ndarray  # the index of the first row that is the same item
    since_version: np.ndarray  # the first version of the table in which the row could be drawn

    @cached_property
    def is_open(self) -> np.ndarray:
        """Whether each row's label could be wrong, or is missing."""
        return is_open(self.rows, self.trusted)

    def index_of(self, positions: Sequence[int] | np.ndarray) -> np.ndarray:
        """Where these rows are in the pool, or GONE."""
        index = np.minimum(np.searchsorted(self.rows.position, positions), len(self.rows) - 1)
        return np.where(self.rows.position[index] == positions, index, GONE)

    def check_answers(self, positions: np.ndarray, codes: np.ndarray) -> None:
        """Refuse answers that could not count."""
        index = self.index_of(positions)
        if (index == GONE).any():
            raise InputError("There is no row to review at ", Position(int(positions[index == GONE][0])), ".")
        contradicted = index[~self.is_open[index] & (codes >= 0) & (codes != self.rows.given[index])]
        if len(contradicted):
            row = self.rows[contradicted[:1]]
            raise InputError(
                f"The label {listed(self.classes[row.given])} is trusted, but the answer at ",
                Position(int(row.position[0])),
                " differs from it. Change that answer, or do not trust the label.",
            )

    def own_answers(self, outcomes: Mapping[int, int]) -> np.ndarray:
        """A code for each row, MISSING where there is none. A trusted label needs no answer."""
        index = self.index_of(list(outcomes))
        codes = np.full(len(self.rows), MISSING)
        codes[index[index != GONE]] = np.array(list(outcomes.values()), dtype=int)[index != GONE]
        return np.where(self.is_open, codes, MISSING)

    def with_copies(self, own: np.ndarray) -> np.ndarray:
        """The same, where a row that has no answer, or only "?", takes that of its copies if they agree on one."""
        by_item = np.full(len(own), MISSING)
        by_item[self.items[own == UNSURE]] = UNSURE
        decided = np.flatnonzero(own >= 0)
        by_item[self.items[decided]] = own[decided]
        by_item[self.items[decided[by_item[self.items[decided]] != own[decided]]]] = UNSURE
        return np.where((own >= 0) | ~self.is_open, own, by_item[self.items])

    def first_named(self, asks: Sequence[Ask]) -> np.ndarray:
        """For each row, the first entry that names it or a copy, or else the number of entries.

        A sample's entries do not count, since its rows stay open to the draws until they are answered.
        """
        rows = self.index_of([ask.position for ask in asks])
        orders = np.flatnonzero(np.array([ask.purpose != "sample" for ask in asks], dtype=bool) & (rows != GONE))
        by_item = np.full(len(self.items), len(asks))
        np.minimum.at(by_item, self.items[rows[orders]], orders)
        return by_item[self.items]


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The first four have a value for each row of the pool."""

    answers: np.ndarray  # with "?" for a drawn row that was passed over, since it may have been for being hard
    weights: np.ndarray  # they mean something only for rows with an answer
    expansion: np.ndarray  # the part of those that comes from being drawn at random
    unreached: np.ndarray  # for a row with no answer, the share of the draws that could not have reached it
    largest_weight: np.ndarray  # for each label, about the most that a row would have weighed if it had been drawn
    draws: int  # those that count
    skipped: int  # those of them that have no answer


class _Draws(NamedTuple):
    row: np.ndarray  # an index into the pool, or GONE
    order: np.ndarray  # its U held the rows that no entry before this one names
    chance: np.ndarray
    version: np.ndarray
    is_sample: np.ndarray


def design_of(pool: Pool, asks: Sequence[Ask], answers: np.ndarray) -> Design:
    """`answers` has a code for each row of the pool."""
    draws = _counted_draws(pool, asks, answers)
    left_at = pool.first_named(asks)
    population = pool.is_open / pool.inclusion
    cohorts = 2 * pool.since_version + (pool.rows.given < 0)

    reached = np.zeros(len(answers))
    expansion = np.zeros(len(answers))
    typical_weight = 1.0
    for cohort in np.unique(cohorts).tolist():
        in_cohort = cohorts == cohort
        version, is_unlabelled = divmod(cohort, 2)
        is_for_cohort = (draws.version >= version) & ~(draws.is_sample & bool(is_unlabelled))
        count = int(is_for_cohort.sum())
        if count == 0:
            continue
        reached[in_cohort] = np.searchsorted(np.sort(draws.order[is_for_cohort]), left_at[in_cohort], "right") / count
        hits = is_for_cohort & (draws.row != GONE) & in_cohort[draws.row]
        np.add.at(expansion, draws.row[hits], 1 / (count * draws.chance[hits]))
        is_sampled = draws.is_sample.all() or (is_unlabelled and draws.is_sample.any() and hits.sum() == count)
        if not (hits.any() and is_sampled):
            # A row that was not drawn would have weighed about this, but not more than its whole cohort.
            typical_weight = max(typical_weight, min(population.sum() / count, population[in_cohort].sum()))

    weights = (1 - reached + expansion) / pool.inclusion
    is_drawn = expansion > 0
    largest = np.full(len(pool.classes), weights[is_drawn].max(initial=typical_weight))
    if draws.is_sample.all():  # a sample draws each label at a rate of its own
        by_label = np.zeros(len(largest))
        np.maximum.at(by_label, pool.rows.given[is_drawn], weights[is_drawn])
        largest = np.where(by_label > 0, np.maximum(by_label, typical_weight), largest)
    is_skipped = is_drawn & (answers == MISSING) & pool.is_open
    answers = np.where(is_skipped, UNSURE, answers)
    return Design(
        answers=answers,
        weights=weights,
        expansion=expansion / pool.inclusion,
        unreached=np.where(answers == MISSING, (1 - reached) * population, 0),
        largest_weight=largest,
        draws=len(draws.row),
        skipped=int(is_skipped.sum()),
    )


def _counted_draws(pool: Pool, asks: Sequence[Ask], answers: np.ndarray) -> _Draws:
    """All those of samples, and of the others those up to the last that has an answer."""
    rows = pool.index_of([ask.position for ask in asks])
    purposes = np.array([ask.purpose for ask in asks], dtype=object)
    one_by_one = np.flatnonzero(purposes == "measure")
    has_answer = (rows != GONE) & (answers[rows] != MISSING)
    orders = np.r_[np.flatnonzero(purposes == "sample"), one_by_one[: rows_reached(has_answer[one_by_one])]]
    is_sample = purposes[orders] == "sample"
    # Given the pool, a row's chance of being in a sample is that in the table over its chance of being in the pool.
    chances = np.array([ask.probability for ask in asks])[orders]
    return _Draws(
        row=rows[orders],
        order=np.where(is_sample, 0, orders),
        chance=np.where(is_sample, chances / pool.inclusion[rows[orders]], chances),
        version=np.array([ask.version for ask in asks], dtype=int)[orders],
        is_sample=is_sample,
    )
