"""Whether several samples are mixtures of the same two shapes, and in which order they lie between them.

A table of counts by sample and by cell has rank 2 if they are. Correspondence analysis gives the test, and its first
axis is a linear function of each sample's share of a class.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from demur.noise.rates.tail import CROSS_FITTING_INFLATION

_FIRST_AXIS_LEVELS = np.array([0.02, 0.25, 0.5, 0.75, 0.98])
_SECOND_AXIS_LEVELS = np.array([0.05, 0.5, 0.95])
_LEAST_EXPECTED = 5  # rows of the smallest sample in a cell; smaller cells are pooled


class Shapes(NamedTuple):
    place: np.ndarray  # of each sample on the first axis
    p_value: float  # of two shapes explaining every sample; NaN if the rows are too few to tell


def sample_shapes(scores: np.ndarray, sample: np.ndarray, weight: np.ndarray) -> Shapes:
    """`scores` has each row's out-of-fold P(sample | x), and `sample` the one that it is from."""
    samples = scores.shape[1]
    cells = _cells(scores)
    width = cells.max() + 1
    counts = np.bincount(sample * width + cells, weight, samples * width).reshape(samples, width)
    rows_per_weight = np.bincount(sample, weight) / np.bincount(sample, weight**2)
    counts = _without_small_cells(counts * rows_per_weight[:, None])

    sizes = counts.sum(axis=1)
    expected = np.outer(sizes, counts.sum(axis=0)) / counts.sum()
    axes, singular_values, _ = np.linalg.svd((counts - expected) / np.sqrt(expected), full_matrices=False)
    freedom = (samples - 2) * (counts.shape[1] - 2)
    beyond_first_axis = (singular_values[1:] ** 2).sum() / CROSS_FITTING_INFLATION**2
    p_value = chdtrc(freedom, beyond_first_axis) if freedom > 0 else np.nan
    return Shapes(place=axes[:, 0] / np.sqrt(sizes), p_value=float(p_value))


def opposite_ends(place: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each sample 0 or 1, for the two pools that differ most significantly, or -1 if it would only dilute them.

    The first sample is nearer to pool 0 than the samples are on average.
    """
    if place[0] > np.average(place, weights=sizes):
        place = -place
    order = np.argsort(place, kind="stable")
    low_rows = sizes[order].cumsum()
    high_rows = sizes[order[::-1]].cumsum()
    low_means = (place * sizes)[order].cumsum() / low_rows
    high_means = (place * sizes)[order[::-1]].cumsum() / high_rows
    contrast = (high_means - low_means[:, None]) ** 2 / (1 / low_rows[:, None] + 1 / high_rows)
    taken = np.arange(1, len(order) + 1)
    contrast[taken[:, None] + taken > len(order)] = -1  # no sample is in both pools
    last_low, last_high = np.unravel_index(contrast.argmax(), contrast.shape)
    pools = np.full(len(order), -1)
    pools[order[: last_low + 1]] = 0
    pools[order[::-1][: last_high + 1]] = 1
    return pools


def _cells(scores: np.ndarray) -> np.ndarray:
    """Slices along the scores' first principal axis, each cut along the second, where a third shape would show."""
    centred = (scores - scores.mean(axis=0)) / np.sqrt(scores.mean(axis=0))
    _, axes = np.linalg.eigh(centred.T @ centred)
    first, second = (centred @ axes[:, [-1, -2]]).T
    slices = np.searchsorted(np.quantile(first, _FIRST_AXIS_LEVELS), first)
    ranks = pd.Series(second).groupby(slices).rank(pct=True).to_numpy()
    return slices * (len(_SECOND_AXIS_LEVELS) + 1) + np.searchsorted(_SECOND_AXIS_LEVELS, ranks)


def _without_small_cells(counts: np.ndarray) -> np.ndarray:
    expected = counts.sum(axis=0) * counts.sum(axis=1).min() / counts.sum()
    small = expected < _LEAST_EXPECTED
    pooled = np.column_stack([counts[:, ~small], counts[:, small].sum(axis=1)])
    return pooled[:, pooled.any(axis=0)]
