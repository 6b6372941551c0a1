"""Columns that predict the given label better than the true class could.

Wrong labels put a ceiling on every honest column: among any rows that it picks out, some labels are wrong. A column
that was made from the label has no such ceiling, whatever it is called and however it is written.

So a column is a suspect if it picks out many rows that nearly all have one label, or one of a few. The measurements
and texts that are no suspects then rank the rows, by a ridge regression, and the audit's own estimator reads the share
of wrong labels at the top. A suspect whose rows have clearly fewer gives the label away. On clean labels, or where the
others cannot tell wrong labels from overlap, that share may be 0, and a strong column stays.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from demur._core.cells.kinds import Kind, as_numbers
from demur._core.interval import upper_bound
from demur.audit.detectors import correlations
from demur.audit.detectors.drift import design_blocks, left_out_scores
from demur.audit.detectors.near_copies import numbers_of
from demur.noise.rates.methods import rate_of_one_class
from demur.scoring.features import spelled

# The share of other labels that a suspect's rows may have. Exact leaks go first, since under a little noise the honest
# columns are suspects at the looser shares, and none is then left to rank the rows.
_TOLERANCES = (0.01, 0.04, 0.12)
_LEAST_CELL_ROWS = 10  # rarer values are pooled
_LEAST_MISSES_AVOIDED = 15  # of those that as many rows drawn at random would have
_MOST_MISSES = 1 / 3  # likewise
_BINS = 20  # of a measurement
_LEAST_MEASUREMENT_VALUES = 10  # fewer give a level top even on clean labels, which is no sign of wrong ones
_LEAST_COVERED = 0.5  # of a label's rows
_CONFIDENCE = 0.99
_MARGIN = 2  # a rough ranking overstates the wrong labels, so a suspect must have this many times fewer
_LEAST_FALL = 1 / 3  # weak columns often rank with a level top on clean labels, but seldom with a cliff after it
_BOTTOM = 0.25  # of a ranking, as a part of the rows with other labels
_LEAST_WRONG_SHARE = 0.03  # real classes have a few rows that look just like another's

# These bound the time.
_MOST_CLASSES = 100
_MOST_NUMBERS = 60  # the most correlated with a label
_MOST_REGIONS = 3  # of one column
_RANK_EDGES = np.linspace(0, 1, 41)[:-1] ** 2  # of the ranking's bins, which are finest at the top


def above_the_ceiling(frame: pd.DataFrame, kinds: dict[str, Kind], labels: np.ndarray) -> list[str]:
    """Those of the columns in `kinds` that give the label away. Every row has a label."""
    labels = np.unique(labels, return_inverse=True)[1]
    if len(kinds) < 2 or labels.max() >= _MOST_CLASSES:
        return []
    is_class = labels[:, None] == np.arange(labels.max() + 1)
    columns = {name: _Cells.of(frame[name], kinds[name], is_class) for name in _to_examine(frame, kinds, labels)}
    coarse = {name for name, cells in columns.items() if kinds[name] == "number" and not cells.is_measurement}
    witnesses = [name for name, kind in kinds.items() if kind in ("number", "text") and name not in coarse]

    @cache
    def scores_by(names: tuple[str, ...]) -> np.ndarray:
        blocks = design_blocks(frame, {name: kinds[name] for name in names}, is_class)
        return left_out_scores(np.hstack([*blocks.values()], dtype=float), is_class)

    found: list[str] = []
    for tolerance in _TOLERANCES:
        regions = {name: list(cells.regions(tolerance)) for name, cells in columns.items() if name not in found}
        suspects = {name: some for name, some in regions.items() if some}
        witnesses = [name for name in witnesses if name not in suspects]
        # Measurements that predict the label that well are a sign of clean labels, unless others outnumber them.
        voices = len(witnesses) + sum(kinds[name] == "text" for name in witnesses)
        if suspects and voices > sum(columns[name].is_measurement for name in suspects):
            least = cache(partial(_least_wrong_share, scores_by(tuple(witnesses)), labels))
            found += [name for name, own in suspects.items() if any(one.most_missed < least(one.labels) for one in own)]
    return [name for name in kinds if name in found]


def _to_examine(frame: pd.DataFrame, kinds: dict[str, Kind], labels: np.ndarray) -> list[str]:
    numbers = {name: kind for name, kind in kinds.items() if kind == "number"}
    passed_over = set()
    if len(numbers) > _MOST_NUMBERS:
        strength = np.abs(correlations(np.nan_to_num(numbers_of(frame, numbers)), labels)).max(axis=0)
        passed_over = set(np.array(list(numbers))[np.argsort(-strength, kind="stable")[_MOST_NUMBERS:]])
    return [name for name, kind in kinds.items() if kind != "empty" and name not in passed_over]


@dataclass(frozen=True)
class _Region:
    """Rows that a column picks out."""

    labels: tuple[int, ...]  # which nearly all of them have
    most_missed: float  # an upper bound on the share that have another


@dataclass(frozen=True, eq=False)
class _Cells:
    """A column's values, or the bins of a measurement. Gaps make a cell too."""

    counts: np.ndarray  # [cell, label]
    is_measurement: bool

    @classmethod
    def of(cls, column: pd.Series, kind: Kind, is_class: np.ndarray) -> "_Cells":
        is_ordered = kind in ("number", "date")
        values = as_numbers(column) if is_ordered else pd.factorize(spelled(column))[0]
        distinct, cell, rows = np.unique(values, return_inverse=True, return_counts=True)
        is_measurement = is_ordered and len(distinct) >= _LEAST_MEASUREMENT_VALUES
        if is_measurement:
            bins = (rows.cumsum() - rows) * _BINS // len(values)
            is_alone = np.isnan(distinct) | (rows * _BINS > len(values))
            cell = np.where(is_alone, _BINS + is_alone.cumsum(), bins)[cell]
        else:
            cell = np.where(rows[cell] < _LEAST_CELL_ROWS, -1, cell)
        cell = np.unique(cell, return_inverse=True)[1]
        counts = np.zeros((cell.max() + 1, is_class.shape[1]))
        np.add.at(counts, (cell, is_class.argmax(axis=1)), 1)
        return cls(counts, is_measurement)

    def regions(self, tolerance: float) -> Iterator[_Region]:
        """The cells that have the same few labels, but for this share of their rows. The clearest come first."""
        counts = self.counts
        rows = counts.sum(axis=1)
        order = np.argsort(-counts, axis=1, kind="stable")
        in_order = np.take_along_axis(counts, order, axis=1)
        is_needed = np.empty(counts.shape, dtype=bool)
        np.put_along_axis(
            is_needed, order, in_order.cumsum(axis=1) - in_order < (1 - tolerance) * rows[:, None], axis=1
        )

        found = []
        for has_label in np.unique(is_needed, axis=0):
            is_inside = (is_needed == has_label).all(axis=1)
            size = rows[is_inside].sum()
            missed = counts[is_inside][:, ~has_label].sum()
            by_chance = size * counts[:, ~has_label].sum() / rows.sum()
            is_covered = size - missed >= _LEAST_COVERED * counts[:, has_label].sum()
            # A small part of a label's rows is often nearly pure by luck, and the tail of a measurement by its nature.
            if self.is_measurement:
                is_telling = has_label.sum() == 1 and (is_covered or size == rows.sum() - rows.max())
            else:
                is_telling = (has_label.sum() == 1 and is_covered) or tolerance == _TOLERANCES[0]
            if is_telling and by_chance - missed >= _LEAST_MISSES_AVOIDED and missed <= _MOST_MISSES * by_chance:
                bound = float(max(upper_bound(missed, size, 1 - _CONFIDENCE), _MARGIN * missed / size))
                found.append((missed - by_chance, _Region(tuple(np.flatnonzero(has_label).tolist()), bound)))
        for _, region in sorted(found, key=lambda one: one[0])[:_MOST_REGIONS]:
            yield region


def _least_wrong_share(scores: np.ndarray, labels: np.ndarray, some: tuple[int, ...]) -> float:
    """Among the rows that score highest for some labels, the share with another that cannot be put down to overlap."""
    starts = np.unique((_RANK_EDGES * len(scores)).astype(int))
    agrees = np.isin(labels, some)[np.argsort(-scores[:, some].sum(axis=1), kind="stable")].astype(float)
    if _fall_after_the_class(agrees) < _LEAST_FALL:
        return 0.0
    agreeing, disagreeing = np.add.reduceat(agrees, starts), np.add.reduceat(1 - agrees, starts)
    low = rate_of_one_class(agreeing=agreeing, disagreeing=disagreeing, confidence=_CONFIDENCE).low
    # Classes that the ranking merely fails to tell apart mix at its top. Wrong labels turn up at its bottom too.
    at_bottom = agrees[-1 - int(_BOTTOM * (len(agrees) - agrees.sum())) :].mean()
    low = min(low, _MARGIN * at_bottom / agrees.mean())
    return low if low >= _LEAST_WRONG_SHARE else 0.0


def _fall_after_the_class(agrees: np.ndarray) -> float:
    """How far the share with the label falls from just before the class's implied end in a ranking to just after."""
    rows, labelled = len(agrees), int(agrees.sum())
    top, bottom = agrees[: labelled // 2 + 1].mean(), agrees[-((rows - labelled) // 2 + 1) :].mean()
    end = int(rows * (agrees.mean() - bottom) / (top - bottom)) if top > bottom else 0
    reach = min(end, rows - end) // 2
    if reach <= 0:
        return 0.0
    return float(min(agrees[end - reach : end].mean() - agrees[end : end + reach].mean(), top - bottom))
