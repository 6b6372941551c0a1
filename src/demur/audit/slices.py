"""Whether flip rates differ between slices of the data, such as sources, batches or annotators."""

import numpy as np

from demur._core.errors import Notice, listed
from demur._core.rows import Block, Rows
from demur.noise.findings import Findings
from demur.noise.rates.plateau import read_plateau

MOST_SLICES = 50
_LEAST_ROWS = 20  # with a class's label in a slice


def compare_slices(found: Findings, rows: Rows, names: np.ndarray, worth: float) -> list[Notice]:
    """`rows` has `extra["slice"]`, which indexes `names`, the largest slice first.

    Each slice's rates are read from its own plateaus, so a slice that is only harder, or has other class shares, does
    not count. A warning needs two intervals that do not meet, at a confidence split over all the comparisons.
    """
    slices, (classes, bins) = min(len(names), MOST_SLICES), found.bins.floors.shape

    def count(block: Block) -> np.ndarray:
        block = block[(block.given >= 0) & (block.extra["slice"] >= 0) & (block.extra["slice"] < slices)]
        start = block.extra["slice"].astype(int) * bins
        cells = ((start + found.bins.of(block.scores, k)) * 2 + (block.given != k) for k in range(classes))
        return np.array([np.bincount(cell, block.weight, slices * bins * 2) for cell in cells])

    tables = rows.total(count).reshape(classes, slices, bins, 2) * worth
    can_flip = found.evidence.allowed.sum(axis=1) > 1
    testable = (tables[..., 0].sum(axis=2) >= _LEAST_ROWS) & can_flip[:, None]
    testable &= testable.sum(axis=1, keepdims=True) > 1
    notices = _untested(names, np.flatnonzero(testable.any(axis=0)))
    confidence = min(1 - 2 * (1 - found.confidence) / max(testable.sum(), 2), 0.998)
    findings = [
        finding
        for k in np.flatnonzero(testable.any(axis=1)).tolist()
        for finding in _worse_slices(found, k, tables[k, testable[k]], names[:slices][testable[k]], confidence)
    ]
    if findings:
        message = (
            f"Flip rates differ between slices: {'; '.join(findings[:3])}"
            f"{f'; and {len(findings) - 3} more' if len(findings) > 3 else ''}. "
            "Rates that are constant within a class do not fit: audit the slices apart, or check a sample by hand."
        )
        notices.append(Notice("rates_differ", message))
    return notices


def _worse_slices(found: Findings, k: int, tables: np.ndarray, names: np.ndarray, confidence: float) -> list[str]:
    def read(table: np.ndarray) -> tuple[float, ...]:
        table = table[table.sum(axis=1) > 0]
        plateau = read_plateau(table.sum(axis=1), table[:, 1], confidence)
        return plateau.rate, *plateau.quantile(np.array([1 - confidence, 1 + confidence]) / 2)

    (rate, low, high), (rest, rest_low, rest_high) = (
        np.array([read(table) for table in stack]).T for stack in (tables, tables.sum(axis=0) - tables)
    )

    def finding(at: int) -> str:
        return f"{listed([found.classes[k]])} has {rate[at]:.0%} in {listed([names[at]])} and {rest[at]:.0%} elsewhere"

    worst_first = np.argsort(-rate, kind="stable")
    if worse := [finding(at) for at in worst_first if low[at] > rest_high[at]]:
        return worse
    # No one slice stands out as worse, but a better one still shows that the rates differ.
    highest = f"{rate.max():.0%} in {listed([names[worst_first[0]]])}"
    return [f"{finding(at)}, with up to {highest}" for at in worst_first[::-1] if high[at] < rest_low[at]][:1]


def _untested(names: np.ndarray, tested: np.ndarray) -> list[Notice]:
    if len(tested) == len(names) > 1:
        return []
    message = (
        f"Only {len(tested):,} of {len(names):,} slices were compared. That takes {_LEAST_ROWS} rows of one label in "
        f"each of two slices, and covers the {MOST_SLICES} largest. Merge small slices to include them."
    )
    return [Notice("slices_untested", message)]
