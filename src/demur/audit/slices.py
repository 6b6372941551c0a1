"""Slices, such as sources, batches or annotators: whether their flip rates differ, and each one's accuracy."""

from typing import Any

import numpy as np

from demur._core.errors import Notice, listed
from demur._core.interval import Interval
from demur._core.limits import MAX_FLIP_CELLS
from demur._core.rows import Block
from demur._core.votes import VoteTable
from demur.noise.annotators import Panel, expected_counts, flip_matrices, mean_by_annotator
from demur.noise.estimate import NoiseEstimate
from demur.noise.rates.methods import rate_of_one_class

MOST_SLICES = 50
_LEAST_ROWS = 20  # with a class's label in a slice
_HIGHEST_CONFIDENCE = 0.998  # further out, a rate's quantiles are too coarse to go by
_MOST_NAMED = 3  # differences in the warning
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
    compared = names[:MOST_SLICES]
    tables = _counts(found, len(compared)) * rows_per_weight
    can_flip = found._evidence.allowed.sum(axis=1) > 1
    testable = (tables[..., _AGREEING].sum(axis=2) >= _LEAST_ROWS) & can_flip[:, None]  # [class, slice]
    testable &= testable.sum(axis=1, keepdims=True) > 1
    comparisons = max(testable.sum(), 2)
    confidence = min(1 - 2 * (1 - found.confidence) / comparisons, _HIGHEST_CONFIDENCE)

    differences = []
    for k in np.flatnonzero(testable.any(axis=1)).tolist():
        differences += _differences(found.classes[k], tables[k, testable[k]], compared[testable[k]], confidence)
    notices = _untested(len(names), tested=int(testable.any(axis=0).sum()))
    if differences:
        notices.append(_rates_differ(differences))
    return notices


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


def _differences(label: Any, tables: np.ndarray, names: np.ndarray, confidence: float) -> list[str]:
    """For one class, a phrase for each slice that is worse than the rest, worst first."""

    def rates(stack: np.ndarray) -> list[Interval]:
        return [
            rate_of_one_class(agreeing=table[:, _AGREEING], disagreeing=table[:, _DISAGREEING], confidence=confidence)
            for table in stack
        ]

    own = rates(tables)
    rest = rates(tables.sum(axis=0) - tables)

    def phrase(at: int) -> str:
        return f"{listed([label])} has {own[at].value:.0%} in {listed([names[at]])} and {rest[at].value:.0%} elsewhere"

    worst_first = sorted(range(len(names)), key=lambda at: -own[at].value)
    worse = [at for at in worst_first if own[at].low > rest[at].high]
    if worse:
        return [phrase(at) for at in worse]
    # No one slice stands out as worse, but a better one still shows that the rates differ.
    better = [at for at in worst_first if own[at].high < rest[at].low]
    if not better:
        return []
    worst = worst_first[0]
    return [f"{phrase(better[-1])}, with up to {own[worst].value:.0%} in {listed([names[worst]])}"]


def _rates_differ(differences: list[str]) -> Notice:
    named = differences[:_MOST_NAMED]
    if len(differences) > _MOST_NAMED:
        named.append(f"and {len(differences) - _MOST_NAMED} more")
    message = (
        f"Flip rates differ between slices: {'; '.join(named)}. "
        "Rates that are constant within a class do not fit: audit the slices apart, or check a sample by hand."
    )
    return Notice("rates_differ", message)


def _untested(slices: int, *, tested: int) -> list[Notice]:
    if tested == slices > 1:
        return []
    message = (
        f"Only {tested:,} of {slices:,} slices were compared. That takes {_LEAST_ROWS} rows of one label in "
        f"each of two slices, and covers the {MOST_SLICES} largest. Merge small slices to include them."
    )
    return [Notice("slices_untested", message)]


def slice_panel(found: NoiseEstimate, rows: Block, names: np.ndarray) -> Panel | None:
    """`rows.extra["slice"]` indexes `names`. None if no labelled row is in a slice, or there are far too many.

    Each slice's flip matrix is fitted by EM, with the audit's P(true class | features) held fixed. So a slice that is
    only harder does not seem less accurate, and like all figures from labels alone these show only random mistakes.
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
        accuracy=accuracy if found._has_figures else np.full(len(accuracy), np.nan),
        doubt=np.hypot(common, own[:, None]),
        closest=np.full(len(accuracy), -1),
    )
