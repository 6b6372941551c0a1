"""A round that spends every look on narrow intervals, for all rows and for each segment.

Its rows are a systematic sample with unequal probabilities (Madow, 1949) from a list that is sorted by segment, so each
segment gets its share in every round. Where the segments answered the same prompts, whole prompts are drawn instead.
"""

from collections.abc import Iterator

import numpy as np

from demur.review.progress import Progress

_EVEN_PART = 0.7  # of a row's probability. The rest follows the standard deviation of its class (Neyman, 1934).
_SEGMENT_POWER = 0.5  # a segment's looks grow as this power of its rows (Bankier, 1988)
_LEAST_RATE = 0.5  # of an even draw's, so that many small segments cannot starve the figures for all rows


def measuring_round(
    progress: Progress, emphasis: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[tuple[int, float | None]]:
    """Rows of those that have any `emphasis`, each with its probability as `weights.design_of` reads it.

    Every place in the round gives a row the same chance, so any first part is a fair sample. `design_of` takes each
    draw to leave out the earlier ones, which these do not. Taking as many off the reciprocal, once for each of
    the row's copies, makes up for that.
    """
    left = np.flatnonzero(emphasis)
    groups = progress.brief.groups
    if groups is not None and progress.brief.draws_whole_groups and progress.has_all_rows:
        rows, chances = _whole_groups(groups[left], size, rng)
    else:
        rows, chances = _systematic(*_sizes_and_order(progress, left, emphasis[left], rng), size, rng)
    copies = np.bincount(progress.pool.items[left])
    for turn, (row, chance) in enumerate(zip(left[rows].tolist(), chances.tolist(), strict=True)):
        yield row, 1 / max(1 / chance - turn * int(copies[progress.pool.items[row]]), 1)


def _sizes_and_order(
    progress: Progress, left: np.ndarray, emphasis: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    pool = progress.pool
    sizes = emphasis / pool.inclusion[left]
    if progress.answered:  # before that, the model is too sure
        deviation = np.sqrt(1 - np.square(progress.posterior[left]).sum(axis=1).clip(max=1)) + np.finfo(float).eps
        sizes *= _EVEN_PART + (1 - _EVEN_PART) * deviation / np.average(deviation, weights=sizes)
    keys = [rng.random(len(left)), pool.rows.given[left]]
    if progress.brief.segments is not None:
        columns = progress.brief.segments.columns[pool.rows.position]
        rate = np.bincount(columns)[columns] ** (_SEGMENT_POWER - 1)
        sizes *= np.maximum(rate / rate.mean(), _LEAST_RATE)[left]
        keys.append(rng.permutation(columns.max() + 1)[columns[left]])
    return sizes, np.lexsort(keys)


def _systematic(
    sizes: np.ndarray, order: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """So many different rows, shuffled, and the chance of each to be at any one place among them."""
    inclusion = count * sizes / sizes.sum()
    even = count / len(sizes)
    if inclusion.max() > 1:  # as the rows run out, the draw grows even
        inclusion = even + (inclusion - even) * (1 - even) / (inclusion.max() - even)
    places = np.searchsorted(inclusion[order].cumsum(), rng.random() + np.arange(count), "right")
    rows = rng.permutation(order[places.clip(max=len(order) - 1)])
    return rows, inclusion[rows] / count


def _whole_groups(groups: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A run of rows from a random place on a ring of the shuffled groups, so that every row has the same chance."""
    ring = np.lexsort([rng.random(len(groups)), rng.permutation(groups.max() + 1)[groups]])
    return np.roll(ring, rng.integers(len(ring)))[:count], np.full(count, 1 / len(ring))
