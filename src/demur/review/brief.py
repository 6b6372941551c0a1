"""What a review is for, and what the user knows of the rows beyond their labels and features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_numbers
from demur._core.errors import Argument, InputError, listed, quoted
from demur._core.labels import codes_among, per_row
from demur._core.row_keys import index_hashes
from demur._core.rows import Block
from demur._core.validation import check_flag
from demur.noise.estimate import NoiseEstimate

GOALS = ("fix", "measure")
NO_SEGMENT = -1
# For pairing, the groups that every segment has must hold these shares of some segment's rows, and of a typical one's.
# Without the second, a stray segment of a few rows would decide what all the others are compared on.
_LEAST_SHARED, _LEAST_TYPICALLY_SHARED = 0.5, 0.2
_LARGEST_DRAWN_WHOLE = 20  # rows in a typical row's group. A check would reach too few of larger ones.


class Segments(NamedTuple):
    """Parts of the table, such as the systems whose answers were judged."""

    names: np.ndarray  # sorted
    codes: np.ndarray  # for each row, or NO_SEGMENT
    column: str | None = None  # the name that they came under

    @classmethod
    def read(cls, by: Any, rows: int) -> Self:
        values = pd.Series(per_row("by", by, rows))
        codes, names = pd.factorize(values.mask(values == ""), sort=True)
        if not len(names):
            raise InputError(Argument("by"), " has no value in any row. Give each row its segment.")
        column = getattr(by, "name", None)
        return cls(names.to_numpy(), codes, column if isinstance(column, str) else None)

    @property
    def columns(self) -> np.ndarray:
        """The codes, with one past the last for no segment."""
        return np.where(self.codes == NO_SEGMENT, len(self.names), self.codes)

    def in_shared_groups(self, groups: np.ndarray | None) -> np.ndarray | None:
        """Whether each row's group has a row of every segment. None if too few have for the groups to pair them."""
        if groups is None or len(self.names) < 2:
            return None
        has_segment = self.codes != NO_SEGMENT
        pairs = pd.unique(groups[has_segment] * len(self.names) + self.codes[has_segment])
        segments_in_group = np.bincount(pairs // len(self.names), minlength=groups.max() + 1)
        is_shared = has_segment & (segments_in_group[groups] == len(self.names))
        shared, sizes = (np.bincount(self.codes[rows], minlength=len(self.names)) for rows in (is_shared, has_segment))
        parts = shared / sizes
        return is_shared if parts.max() >= _LEAST_SHARED and np.median(parts) >= _LEAST_TYPICALLY_SHARED else None


class Earlier(NamedTuple):
    """A checked batch that the same judge labelled."""

    estimate: NoiseEstimate
    segments: Segments | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Brief:
    """Arrays have a value for each row of the table, by position."""

    goal: str = "fix"
    grades: np.ndarray | None = None  # the classes from lowest to highest, if they have an order
    segments: Segments | None = None
    groups: np.ndarray | None = None  # codes from 0
    stated_confidence: np.ndarray | None = None  # its rank, from -1 to 1, with 0 where none was stated
    earlier: Earlier | None = None
    index: np.ndarray | None = None  # hashes of the rows' index in pandas, to match segments that are named later

    @cached_property
    def is_paired(self) -> bool:
        """Whether the segments answered the same prompts."""
        return self.segments is not None and self.segments.in_shared_groups(self.groups) is not None

    @cached_property
    def draws_whole_groups(self) -> bool:
        if self.goal != "measure" or self.groups is None or not self.is_paired:
            return False
        return bool(np.bincount(self.groups)[self.groups].mean() <= _LARGEST_DRAWN_WHOLE)

    def in_order(self, classes: np.ndarray) -> np.ndarray:
        """The codes of the classes, from the lowest grade to the highest."""
        return np.arange(len(classes)) if self.grades is None else np.argsort(self.points(classes))

    def points(self, classes: np.ndarray) -> np.ndarray:
        """What each class counts in a mean: its number, or else its place among the grades. NaN if it has neither."""
        numbers = _numbers(classes)
        if self.grades is None or (np.diff(_numbers(self.grades)) > 0).all():
            return numbers
        places = pd.Index(self.grades).get_indexer(classes)
        return np.where(places < 0, np.nan, places + 1)

    def places(self, classes: np.ndarray) -> np.ndarray | None:
        """The points in standard units, for a model. A review that measures tries whether numbers are grades."""
        points = self.points(classes)
        has_scale = (self.grades is not None or self.goal == "measure") and len(classes) > 2
        return (points - points.mean()) / points.std() if has_scale and np.isfinite(points).all() else None


def read_brief(
    found: NoiseEstimate,
    y: Any = None,
    *,
    goal: Any = "fix",
    ordered: Any = False,
    classes: Any = None,
    by: Any = None,
    groups: Any = None,
    stated_confidence: Any = None,
    earlier: Any = None,
) -> Brief:
    """From the arguments of `Review`. `y` is only read for its index, and for the order of its categories."""
    rows = len(found._rows)
    return Brief(
        goal=check_goal(goal),
        grades=_grades(found.classes, ordered_categories(y) if classes is None else classes)
        if check_flag("ordered", ordered)
        else None,
        segments=None if by is None else Segments.read(by, rows),
        groups=None if groups is None else _group_codes(per_row("groups", groups, rows)),
        stated_confidence=None if stated_confidence is None else _ranks(stated_confidence, rows),
        earlier=None if earlier is None else _checked_earlier(read_earlier(earlier), found),
        index=next((index_hashes(one.index) for one in (y, by) if isinstance(one, pd.Series | pd.DataFrame)), None),
    )


def check_goal(goal: Any) -> str:
    if not isinstance(goal, str) or goal not in GOALS:
        raise InputError(Argument("goal"), f" must be 'fix' or 'measure', not {quoted(goal)}.")
    return goal


def read_earlier(earlier: Any) -> Earlier:
    """From a review or a checked estimate."""
    if isinstance(earlier, NoiseEstimate):
        earlier = Earlier(earlier, None)
    elif hasattr(earlier, "_for_later_batch"):
        earlier = earlier._for_later_batch()
    if not isinstance(earlier, Earlier) or earlier.estimate.check is None:
        raise InputError(
            Argument("earlier"), " must be a review or a spot check with answers for rows that were drawn at random."
        )
    return earlier


def ordered_categories(y: Any) -> list[Any] | None:
    """Those of an ordered categorical, from lowest to highest."""
    kind = getattr(y, "dtype", None)
    return kind.categories.tolist() if isinstance(kind, pd.CategoricalDtype) and kind.ordered else None


def _numbers(classes: np.ndarray) -> np.ndarray:
    return as_numbers(pd.Series(classes))


def _grades(known: np.ndarray, classes: Any) -> np.ndarray:
    """Numbers have an order of their own, however they were listed. That of the alphabet means nothing."""
    numbers = _numbers(known)
    if np.isfinite(numbers).all():
        return known[np.argsort(numbers)]
    if classes is None:
        raise InputError(
            f"The grades {listed(known)} are not numbers, so their order is not known. List them from lowest to "
            "highest in ",
            Argument("classes"),
            ".",
        )
    return known[pd.unique((codes := codes_among("classes", list(classes), known))[codes >= 0])]


def _group_codes(groups: np.ndarray) -> np.ndarray:
    """A row without a group is one of its own."""
    codes = pd.factorize(groups)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _ranks(stated: Any, rows: int) -> np.ndarray:
    """A judge's confidence is seldom a probability, so only its order is used."""
    cells = pd.Series(per_row("stated_confidence", stated, rows))
    numbers = pd.Series(_numbers(cells.to_numpy()))
    if len(words := cells[numbers.isna() & cells.notna() & (cells != "")]):
        raise InputError(
            Argument("stated_confidence"), f" must hold numbers, higher for surer, but has {listed(words.unique())}."
        )
    ranks = numbers.rank(pct=True)
    return 2 * (ranks - ranks.mean()).fillna(0).to_numpy()


def _checked_earlier(earlier: Earlier, found: NoiseEstimate) -> Earlier:
    if not isinstance(found._rows, Block) or not isinstance(earlier.estimate._rows, Block):
        raise InputError(Argument("earlier"), " needs both batches in memory. Audit a sample of each.")
    labels = found.classes[found.label_counts > 0]
    if len(new := labels[codes_among("y", labels, earlier.estimate.classes) < 0]):
        raise InputError(
            f"The earlier batch has no label {listed(new)}, so its check says nothing of those rows. Leave out ",
            Argument("earlier"),
            ", and check a sample of this batch.",
        )
    return earlier
