"""Slices, such as sources, batches or annotators: whether their flip rates differ, and each one's accuracy."""

import numpy as np

from demur._core.errors import Notice
from demur._core.interval import Interval
from demur._core.limits import MAX_FLIP_CELLS
from demur._core.rows import Block
from demur._core.votes import VoteTable
from demur.noise.annotators import Panel, mean_by_annotator
from demur.noise.estimate import NoiseEstimate
from demur.noise.rates.methods import rate_of_one_class
from demur.noise.skill import expected_counts, flip_matrices

MOST_SLICES = 50
_LEAST_ROWS = 20  # with a class's label in a slice
_HIGHEST_CONFIDENCE = 0.998  # further out, a rate's quantiles are too coarse to go by
_AGREEING = 0
_DISAGREEING = 1

_STEPS = 30
_REDRAWN = 0.02  # the share of labels that the pool takes to be random at the least, so that a slice can leave it


def compare_slices(found: NoiseEstimate, names: np.ndarray, rows_per_weight: float) -> list[Notice]:
    """The rows have `extra["slice"]`, which indexes `names`, the largest slice first.

    Each slice's rates are read by the default method from its own ranking, so a slice that is only harder, or has other
    class shares, does not count. A warning needs the intervals of a slice and of the rest not to meet, at a confidence
    split over all the comparisons (Bonferroni).
    """
    tables = _counts(found, min(len(names), MOST_SLICES)) * rows_per_weight
    can_flip = found._evidence.allowed.sum(axis=1) > 1
    testable = (tables[..., _AGREEING].sum(axis=2) >= _LEAST_ROWS) & can_flip[:, None]  # [class, slice]
    testable &= testable.sum(axis=1, keepdims=True) > 1
    comparisons = max(testable.sum(), 2)
    confidence = min(1 - 2 * (1 - found.confidence) / comparisons, _HIGHEST_CONFIDENCE)

    if not any(_differ(tables[k, testable[k]], confidence) for k in np.flatnonzero(testable.any(axis=1))):
        return []
    message = (
        "The slices differ in how often their labels go against the features, so rates that are constant within a "
        "class do not fit. Only a spot check can tell how accurate each slice is."
    )
    return [Notice("rates_differ", message)]


def _counts(found: NoiseEstimate, slices: int) -> np.ndarray:
    """`[k, slice, bin, disagrees]`: the weight in each bin of class k's score, by whether the label is another."""
    classes, bins = found._bins.floors.shape

    def count(block: Block) -> np.ndarray:
        block = block[(block.given >= 0) & (block.extra["slice"] >= 0) & (block.extra["slice"] < slices)]
        first_bin = block.extra["slice"].astype(int) * bins
        table = np.empty((classes, slices * bins * 2))
        for k in range(classes):
            cell = (first_bin + found._bins.of(block.scores, k)) * 2 + (block.given != k)
            table[k] = np.bincount(cell, block.weight, table.shape[1])
        return table

    return found._rows.total(count).reshape(classes, slices, bins, 2)


def _differ(tables: np.ndarray, confidence: float) -> bool:
    """Whether one class's rate in any slice is apart from its rate in the rest."""

    def rates(stack: np.ndarray) -> list[Interval]:
        return [
            rate_of_one_class(agreeing=table[:, _AGREEING], disagreeing=table[:, _DISAGREEING], confidence=confidence)
            for table in stack
        ]

    pairs = zip(rates(tables), rates(tables.sum(axis=0) - tables), strict=True)
    return any(own.low > rest.high or own.high < rest.low for own, rest in pairs)


def slice_panel(found: NoiseEstimate, rows: Block, names: np.ndarray) -> Panel | None:
    """`rows.extra["slice"]` indexes `names`. None if no labelled row is in a slice, or there are far too many.

    Each slice's flip matrix is fitted by EM, with the audit's P(true class | features) held fixed. So a slice that is
    only harder does not seem less accurate. That shows only random mistakes, and would flatter a slice whose mistakes
    follow a pattern, so there are no accuracies unless all mistakes are known to be random.
    """
    classes = len(found.classes)
    used = np.flatnonzero((rows.given >= 0) & (rows.extra["slice"] >= 0))
    if not len(used) or len(names) * classes**2 > MAX_FLIP_CELLS:
        return None
    table = VoteTable.of(
        used, rows.extra["slice"][used], rows.given[used], item_count=len(rows), annotators=names, classes=found.classes
    )
    votes = table.matrix(table.weight)
    of_features = rows.column(lambda block: found._calibration.posterior(block.scores))
    pool = (1 - _REDRAWN) * found.flip_matrix + _REDRAWN / classes
    matrices = np.broadcast_to(pool, (len(table.annotators), classes, classes))
    for _ in range(_STEPS):
        posterior = of_features.copy()
        posterior[used] *= matrices[table.annotator, :, table.label]
        posterior /= posterior.sum(axis=1, keepdims=True)
        matrices = flip_matrices(expected_counts(votes, posterior), pool, found.true_prior)

    right = posterior[table.item, table.label]
    accuracy = mean_by_annotator(table, right)
    # The audit's own uncertainty moves all slices together, and the rows that the features leave open move each.
    low, high = found.wrong_share_interval
    common = np.array([high - found.wrong_share, found.wrong_share - low])
    own = mean_by_annotator(table, right * (1 - right))
    return Panel(
        table=table,
        is_slices=True,
        used_features=True,
        flip_matrices=matrices,
        accuracy=accuracy if found._has_figures and found.random_mistakes else np.full(len(accuracy), np.nan),
        doubt=np.hypot(common, own[:, None]),
        closest=np.full(len(accuracy), -1),
    )
