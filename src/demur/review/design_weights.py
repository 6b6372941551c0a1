"""Design weights for rows that were chosen adaptively, from the estimator of Des Raj (1956).

Draw t takes one row I from the set U of rows that have not been asked about, with a probability q(I) that may depend
on all earlier answers. For any residual r of a row, r(I) / q(I) is then unbiased for the sum of r over U. Taking off
the r of the rows in U that have been answered since leaves an unbiased estimate of the sum over the unanswered ones.
The mean over n draws gives each answered row one net coefficient on its residual. One more, for the row itself, is

    design weight = 1 + (1 / (n q) if it was drawn) - (the share of the draws whose U held it).

So a row that was picked to fix has a weight from 0 to 1. A plan counts as one draw for each of its rows, with all
rows in U and q its inclusion probability over its size, which on its own gives the usual weights. A row that joined
the table later has its mean taken over the draws since then.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur._core.labels import MISSING, UNSURE
from demur.review.asks import GONE, Ask
from demur.review.candidates import Candidates


class _Draw(NamedTuple):
    row: int  # an index into the candidates, or GONE
    order: int  # its U held the rows that no entry before this one names
    chance: float
    version: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """Each array has a value for each candidate."""

    answers: np.ndarray  # with "?" for a drawn row that was passed over, since it may have been for being hard
    weights: np.ndarray  # they mean something only for rows with an answer
    unreached: np.ndarray  # for a row with no answer, the share of the draws that could not have reached it
    draws: int  # those that count
    skipped: int  # those of them that have no answer
    largest_weight: float  # about the most that a row would have weighed if it had been drawn


def design_of(candidates: Candidates, asks: Sequence[Ask], answers: np.ndarray) -> Design:
    """`answers` has a code for each candidate."""
    rows = rows_of(candidates, asks)
    draws = _counted_draws(asks, rows, answers)
    drawn = np.array([draw.row for draw in draws], dtype=int)
    orders = np.array([draw.order for draw in draws], dtype=int)
    chances = np.array([draw.chance for draw in draws])
    versions = np.array([draw.version for draw in draws], dtype=int)
    left_at = first_named(candidates, asks, rows)
    population = candidates.is_open / candidates.inclusion

    reached = np.zeros(len(answers))
    expansion = np.zeros(len(answers))
    largest_weight = 1.0
    for version in np.unique(candidates.since_version).tolist():
        in_cohort = candidates.since_version == version
        is_since = versions >= version
        count = int(is_since.sum())
        if count == 0:
            continue
        reached[in_cohort] = np.searchsorted(np.sort(orders[is_since]), left_at[in_cohort], side="right") / count
        hits = is_since & (drawn != GONE) & in_cohort[drawn]
        np.add.at(expansion, drawn[hits], 1 / (count * chances[hits]))
        # A cohort may have had no row drawn. One would have weighed about this, but not more than the whole cohort.
        typical_weight = min(population.sum() / count, population[in_cohort].sum())
        largest_weight = max(largest_weight, typical_weight)

    weights = (1 - reached + expansion) / candidates.inclusion
    is_skipped = (expansion > 0) & (answers == MISSING) & candidates.is_open
    answers = np.where(is_skipped, UNSURE, answers)
    return Design(
        answers=answers,
        weights=weights,
        unreached=np.where(answers == MISSING, (1 - reached) * population, 0),
        draws=len(draws),
        skipped=int(is_skipped.sum()),
        largest_weight=float(weights[expansion > 0].max(initial=largest_weight)),
    )


def rows_of(candidates: Candidates, asks: Sequence[Ask]) -> np.ndarray:
    """Each entry's index among the candidates, or GONE."""
    rows = np.array([ask.position for ask in asks], dtype=int)
    is_present = rows != GONE
    rows[is_present] = candidates.index_of(rows[is_present])
    return rows


def first_named(candidates: Candidates, asks: Sequence[Ask], rows: np.ndarray) -> np.ndarray:
    """For each candidate, the first entry that names it or a copy, or else the number of entries.

    A plan's entries do not count, since its rows stay open to the draws until they are answered.
    """
    orders = np.flatnonzero(np.array([ask.purpose != "plan" for ask in asks], dtype=bool) & (rows != GONE))
    by_item = np.full(len(candidates.items), len(asks))
    np.minimum.at(by_item, candidates.items[rows[orders]], orders)
    return by_item[candidates.items]


def _counted_draws(asks: Sequence[Ask], rows: np.ndarray, answers: np.ndarray) -> list[_Draw]:
    """Of the review's own draws, and of each plan's, those up to the last that has an answer."""
    sequences: dict[int | None, list[int]] = {}
    for order, ask in enumerate(asks):
        if ask.is_random:
            sequences.setdefault(ask.version if ask.purpose == "plan" else None, []).append(order)

    has_answer = (rows != GONE) & (answers[rows] != MISSING)
    draws = []
    for plan, orders in sequences.items():
        reached = int(np.flatnonzero(has_answer[orders]).max(initial=-1)) + 1
        for order in orders[:reached]:
            ask = asks[order]
            draws.append(
                _Draw(
                    row=int(rows[order]),
                    order=order if plan is None else 0,
                    chance=ask.probability if plan is None else ask.probability / len(orders),
                    version=ask.version,
                )
            )
    return draws
