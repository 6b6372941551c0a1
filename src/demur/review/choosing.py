"""Which rows to look at next: some drawn at random, to measure, and the rest where the label is least sure."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from demur.review.progress import Progress

# The share of the looks that measure. It follows the share of wrong labels between these, since rare mistakes can be
# bounded by few draws, and could not be counted by many.
_LEAST_MEASURING_SHARE = 0.08
_MOST_MEASURING_SHARE = 0.2
_MEASURING_PER_WRONG_SHARE = 2.0
_FIRST_DRAWS = 30  # these come early, since they show what kind of table it is
_FIRST_DRAWS_OF_BUDGET = 0.2  # but they take no more than this share of a budget
_FIRST_DRAWS_OF_LOOKS = 0.5  # nor of the looks so far
_AMPLE_DRAWS = 400  # they give about five points either way, so after them the least share will do

_EVEN_PART = 0.5  # of a draw's probability, which keeps any row's weight below twice that of an even draw


def draws_wanted(progress: Progress, *, looks: int, budget: int | None) -> int:
    """How many of the first `looks` looks should measure."""
    candidates = progress.candidates
    rows = candidates.rows
    of_given = np.where(rows.given >= 0, progress.held_out[np.arange(len(rows)), rows.given], 0)
    wrong_share = np.average(1 - of_given, weights=candidates.is_open / candidates.inclusion)
    share = np.clip(_MEASURING_PER_WRONG_SHARE * wrong_share, _LEAST_MEASURING_SHARE, _MOST_MEASURING_SHARE)
    steady = min(share * looks, _AMPLE_DRAWS + _LEAST_MEASURING_SHARE * looks)
    first = _FIRST_DRAWS if budget is None else min(_FIRST_DRAWS, _FIRST_DRAWS_OF_BUDGET * budget)
    return int(np.ceil(max(steady, min(first, _FIRST_DRAWS_OF_LOOKS * looks))))


def draw_rows(
    progress: Progress, is_left: np.ndarray, *, count: int, emphasis: np.ndarray, rng: np.random.Generator
) -> list[tuple[int, float]]:
    """Rows drawn one at a time, each with the probability that it had then. A row's copies leave with it.

    Beyond the even part, a row's probability follows the standard deviation of its outcome (Neyman, 1934).
    """
    if count == 0 or not is_left.any():
        return []
    candidates = progress.candidates
    represented = np.where(is_left, emphasis / candidates.inclusion, 0)
    wrong = _doubt(progress)
    deviation = np.sqrt(wrong * (1 - wrong)) + np.finfo(float).tiny
    size = represented * (_EVEN_PART + (1 - _EVEN_PART) * deviation / np.average(deviation, weights=represented))
    by_item = np.bincount(candidates.items, size)

    # Exponential clocks ring in the order of successive draws in proportion to size (Efraimidis and Spirakis, 2006).
    left = np.flatnonzero(is_left)
    order = left[np.argsort(rng.exponential(size=len(left)) / size[left])]
    total = size.sum()
    drawn = []
    for row in islice(_one_of_each_item(order, candidates.items), count):
        drawn.append((row, min(float(size[row] / total), 1.0)))
        total -= by_item[candidates.items[row]]
    return drawn


def least_sure_rows(progress: Progress, is_left: np.ndarray, *, count: int) -> list[int]:
    """The rows whose best label has the least lead over its rival (Scheffer, Decomain and Wrobel, 2001).

    That leaves it to the model to mend what it is sure of. Until the answers show that it may, such rows keep their
    given labels, which trail, and so they come first.
    """
    items = progress.candidates.items
    if progress.answered == 0:
        doubt = _doubt(progress)
    else:
        own = (np.arange(len(items)), progress.labels)
        rivals = progress.held_out.copy()
        rivals[own] = 0
        doubt = 1 + rivals.max(axis=1) - progress.held_out[own]
    by_item = np.bincount(items, np.where(is_left, doubt, 0))  # a look at a repeated item mends every copy
    left = np.flatnonzero(is_left)
    order = left[np.argsort(-by_item[items[left]], kind="stable")]
    return list(islice(_one_of_each_item(order, items), count))


def _doubt(progress: Progress) -> np.ndarray:
    """The chance that a row's label is wrong. Before any answer the model is too sure, so the audit's is used."""
    candidates = progress.candidates
    if progress.answered > 0:
        return progress.wrong_chance.clip(0, 1)
    suspicion = candidates.rows.column(candidates.findings.suspicion_of)
    return np.where(candidates.rows.given >= 0, suspicion, progress.wrong_chance).clip(0, 1)


def _one_of_each_item(rows: np.ndarray, items: np.ndarray) -> Iterator[int]:
    seen = set()
    for row in rows:
        if items[row] not in seen:
            seen.add(items[row])
            yield int(row)
