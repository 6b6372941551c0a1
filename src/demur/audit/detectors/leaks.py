"""Columns that give the label away. A model that reads one makes every label look right.

The tests run on a sample of the rows. Those here are of single columns that follow the label exactly. They use a runs
test (Wald and Wolfowitz, 1940) with a threshold far beyond significance: sort the rows by the column, and count how
often the label changes. `other_labels` finds columns that are the label together, and `ceiling` any others that
predict the label's mistakes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_numbers, kind_of, kinds_of_columns
from demur._core.codes import Code
from demur._core.errors import Notice, listed
from demur._core.frames import in_pandas, is_other_frame
from demur._core.own_columns import own_columns
from demur._core.rows import class_quota, hashed_uniform, smallest_by_group
from demur.audit.detectors import HOW_TO_KEEP, Screening, kept_columns
from demur.audit.detectors.ceiling import above_the_ceiling
from demur.audit.detectors.near_copies import numbers_of
from demur.audit.detectors.other_labels import one_hot_columns, tally_columns, vote_columns
from demur.pretrained.column_vectors import comparable, plain_table, with_table
from demur.scoring.features import as_frame, has_no_columns, is_bag, row_hashes, take

# The sample's rows. A wide table gets fewer, which bounds the work.
_MOST_ROWS = 10_000
_LEAST_ROWS = 1_000
_MOST_CELLS = 5e6

# What looks like an ID.
_LEAST_DISTINCT = 20  # fewer values can be all different, or in order, by accident
_UNIQUE_SHARE = 0.98  # of the rows; this leaves room for a few repeated ones
_NET_STEP_SHARE = 0.96  # of the steps from row to row, those one way less those the other; so 2% may go backwards
_MOST_RANGE_PER_ROW = 1.5  # row numbers span about as many values as there are rows, or a few more if some were dropped

# What it takes to say that the label never changes. Changes are counted against those expected by chance.
_NEVER = 0.03  # this share of them, or less, counts as none
_LEAST_CHANGES_IN_ORDER = 8  # where fewer are expected in a sorted column, an honest feature may well show none
_LEAST_CHANGES_IN_GROUPS = 30  # likewise among rows that share a value

# The most values for each class in a copy of the label. Beyond that it is a measurement, or marks groups.
_MOST_NAMES_PER_CLASS = 10  # leaves room for spellings and subclasses
_MOST_NUMBERS_PER_CLASS = 2

_MOST_GROUP_COLUMNS = 3  # more columns that are constant with the label describe the groups, and do not just name them

# A column is filled in under one label if other labels have this share, or less, of the filled cells due to them.
_STRAY_CELLS = 0.01
_LEAST_CELLS_DUE = 15
_BLANKS = ("", "-", "n/a", "na", "none")


_SPARE_VALUES = 2  # in a column of votes besides the classes, such as a gap and "unsure"
_MOST_SPELLINGS = 4  # of each value

_NOT_OF_THE_ITEMS: tuple[Code, ...] = ("id_column", "label_copy")


class _Finding(NamedTuple):
    code: Code
    message: str
    is_sure: bool = True  # so that its columns are left out


_FINDINGS = {
    "own": _Finding("label_copy", "What is in {} was written by demur, from the labels or from a model of them."),
    "id_column": _Finding(
        "id_column", "The column {} looks like an ID or a row number, which can give the label away."
    ),
    "label_copy": _Finding(
        "label_copy", "The column {} matches the given label almost exactly, so it would make every label look right."
    ),
    "filled": _Finding(
        "label_copy", "The column {} is filled in under only one label, so it would make those labels look right."
    ),
    "together": _Finding(
        "label_copy",
        "The given label can be read off {}, as off votes, their tallies or one-hot columns, so every label would look "
        "right.",
    ),
    "ceiling": _Finding(
        "label_copy",
        "What is in {} follows the given label even where the other columns show it to be wrong, so it would hide "
        "those mistakes.",
    ),
    "group_column": _Finding(
        "group_column",
        "Rows that share a value of {} always share their label. If it marks groups, pass it as the group.",
    ),
    "column_decides_label": _Finding(
        "column_decides_label",
        "The column {} alone separates the given labels almost perfectly. If the labels were made from it, or it from "
        "them, their mistakes cannot be seen: leave it out.",
        is_sure=False,
    ),
    "other_labels": _Finding(
        "label_copy",
        "What is in {} looks like other labels for the same rows, such as votes or a model's predictions. If the given "
        "labels were made from those, or those from them, wrong labels look right: leave them out (--ignore).",
        is_sure=False,
    ),
}


def find_leaks(screening: Screening) -> Screening:
    """Warn of the columns that leak, and leave out those that surely do."""
    table = plain_table(screening.table)
    raw = screening.raw
    leaks = leaking_columns(screening.table, screening.given, screening.classes, screening.never_lost)
    kept = kept_columns(table)
    leaks = {kind: rest for kind, names in leaks.items() if (rest := [name for name in names if name not in kept])}
    sure = [kind for kind in leaks if _FINDINGS[kind].is_sure]
    if len(leaks.get("group_column", [])) > _MOST_GROUP_COLUMNS:
        sure.remove("group_column")
    left_out = sure
    if raw is not None:  # a user's pipeline may look rows up by their ID or group
        can_be_hidden = is_other_frame(raw) or (isinstance(raw, pd.DataFrame | np.ndarray) and raw.ndim == 2)
        left_out = [kind for kind in sure if can_be_hidden and _FINDINGS[kind].code == "label_copy"]
    if screening.needs_features and len({name for kind in left_out for name in leaks[kind]}) == table.shape[1]:
        left_out = [kind for kind in left_out if kind == "own"]

    notices = [
        _notice(kind, names, is_sure=kind in sure, is_left_out=kind in left_out) for kind, names in leaks.items()
    ]
    suspects = [name for kind, names in leaks.items() for name in names if _FINDINGS[kind].code in _NOT_OF_THE_ITEMS]
    screening = replace(screening, suspects=tuple(suspects)).noting(*notices)
    names = [name for kind in left_out for name in leaks[kind]]
    if not names:
        return screening
    if raw is None:
        return replace(screening, table=with_table(screening.table, _without(table, names)))
    columns = enumerate(pd.DataFrame(in_pandas(raw), copy=False).items())
    constants = {at: cells.array[[cells.notna().argmax()]] for at, (name, cells) in columns if str(name) in names}
    return replace(screening, constants=constants)


def _notice(kind: str, names: list[str], *, is_sure: bool, is_left_out: bool) -> Notice:
    message = _FINDINGS[kind].message.format(listed(names))
    if is_left_out:
        message += " It was left out." if len(names) == 1 else " They were left out."
        message += f" {HOW_TO_KEEP}"
    elif is_sure:
        message += f" Leave {'it' if len(names) == 1 else 'them'} out, and give features that describe the items."
    return Notice(_FINDINGS[kind].code, message)


def _without(table: Any, names: list[str]) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.drop(columns=names)
    # A sparse table's columns are named by their numbers, so they are emptied and keep their places.
    return table.multiply(~np.isin(np.arange(table.shape[1]).astype(str), names)).tocsr()


def leaking_columns(
    X: Any, given: np.ndarray, classes: np.ndarray, never_lost: tuple[int, ...] = ()
) -> dict[str, list[str]]:
    """Suspect columns, by their key in `_FINDINGS`. `given` indexes `classes`."""
    if is_bag(X) or has_no_columns(X):
        return {}
    rows = _sample_rows(given, columns=X.shape[1])
    labels = given[rows]
    whole = as_frame(comparable(take(X, rows)))
    shuffled = np.random.default_rng(0).permutation(len(rows))
    sample = _Sample(labels=labels, shuffled=shuffled, table_rows=X.shape[0], never_lost=never_lost)

    leaks = {"own": own_columns(whole)}
    frame = whole.drop(columns=leaks["own"])
    kinds = kinds_of_columns(frame)
    of_numbers = {name: kind for name, kind in kinds.items() if kind == "number"}
    numbers = pd.DataFrame(numbers_of(frame, of_numbers), columns=list(of_numbers))
    leaks["together"] = list(tally_columns(numbers, labels))
    frame = frame.drop(columns=leaks["together"])

    discrete = {}
    flags = {}
    for name, cells in frame.drop(columns=_plain_measurements(frame, sample)).items():
        column = _Column.read(cells)
        if kind := _leak_kind(column, sample):
            leaks.setdefault(kind, []).append(name)
        elif column.kind == "category" or column.is_whole:
            discrete[name] = column
        if kind in (None, "filled") and 0 < column.distinct <= 2:
            flags[name] = column.values == column.present[0]

    one_hot = [name for name in one_hot_columns(flags, labels) if name in discrete]
    may_be_votes = [
        name
        for name, column in discrete.items()
        if name not in one_hot
        and column.distinct <= (len(classes) + _SPARE_VALUES) * (_MOST_SPELLINGS if column.is_words else 1)
    ]
    votes, others = vote_columns(frame[may_be_votes], labels, classes)
    leaks["together"] += [*one_hot, *votes]
    if discrete:
        # Copies of a row share their label and every value, which would make any column look like a group.
        originals = _without_copies(frame.drop(columns=leaks.get("id_column", [])), sample.shuffled)
        leaks["group_column"] = [
            name for name, one in discrete.items() if _is_constant_within(one.values[originals], labels[originals])
        ]

    # A measurement that decides the label stays, since the classes may well be defined by it.
    known = {name for names in leaks.values() for name in names}
    leaks["ceiling"] = above_the_ceiling(whole, {name: kinds[name] for name in kinds if name not in known}, labels)
    leaks["other_labels"] = [name for name in others if name not in leaks["ceiling"]]
    return {kind: names for kind, names in leaks.items() if names}


@dataclass(frozen=True, eq=False)
class _Sample:
    """The sampled rows, in the table's order."""

    labels: np.ndarray
    shuffled: np.ndarray  # breaks ties at random, since the table may be sorted by label
    table_rows: int
    never_lost: tuple[int, ...]

    @cached_property
    def classes(self) -> int:
        return len(np.unique(self.labels))


@dataclass(frozen=True, eq=False)
class _Column:
    """One column of the sample."""

    kind: str
    values: np.ndarray  # numbers and dates, with NaN for gaps; or codes
    is_filled: np.ndarray

    @classmethod
    def read(cls, cells: pd.Series) -> "_Column":
        kind = kind_of(cells)
        if kind in ("number", "date"):
            values = as_numbers(cells)
            return cls(kind=kind, values=values, is_filled=~np.isnan(values))
        codes, distinct = pd.factorize(cells)
        is_filled = np.append([str(value).strip().lower() not in _BLANKS for value in distinct.tolist()], False)[codes]
        return cls(kind=kind, values=codes.astype(float), is_filled=is_filled)

    @cached_property
    def present(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]

    @cached_property
    def distinct(self) -> int:
        return len(np.unique(self.present))

    @cached_property
    def is_whole(self) -> bool:
        return self.kind == "number" and not (self.values % 1 > 0).any()

    @property
    def is_unique(self) -> bool:
        return self.distinct >= max(_UNIQUE_SHARE * len(self.values), _LEAST_DISTINCT)

    @property
    def is_words(self) -> bool:
        return self.kind in ("text", "category")


def _sample_rows(given: np.ndarray, *, columns: int) -> np.ndarray:
    size = int(np.clip(_MOST_CELLS / columns, _LEAST_ROWS, _MOST_ROWS))
    quota = class_quota(np.bincount(given[given >= 0]), size)
    return np.sort(smallest_by_group(hashed_uniform(np.arange(len(given)), 0), given, quota))


def _plain_measurements(frame: pd.DataFrame, sample: _Sample) -> pd.Index:
    """The columns of fractions that do not single out labels. They earn no warning, and are found all at once."""
    floats = frame.select_dtypes(np.float64)
    values = floats.to_numpy()
    values = np.where(np.isfinite(values), values, np.nan)
    is_telling = _sorts_labels(values.T, sample) | _is_under_one_label(~np.isnan(values.T), sample)
    return floats.columns[(values % 1 > 0).any(axis=0) & ~is_telling]


def _leak_kind(column: _Column, sample: _Sample) -> str | None:
    """What this column is on its own, if anything."""
    if not column.is_filled.all() and _is_under_one_label(column.is_filled, sample):
        return "filled"
    if column.is_words and column.distinct > len(column.values) / 2:  # too few repeats to compare with the label
        return "id_column" if column.kind == "category" and column.is_unique else None
    if column.is_whole and (_numbers_rows(column, sample) or _numbers_largest_class(column, sample)):
        return "id_column"
    if not _sorts_labels(column.values, sample):
        return None

    if column.is_words:
        return "label_copy" if column.distinct <= _MOST_NAMES_PER_CLASS * sample.classes else None
    if column.distinct <= _MOST_NUMBERS_PER_CLASS * sample.classes:
        return "label_copy"
    if _is_in_order(column) or column.kind == "date" or (column.is_whole and column.is_unique):
        return "id_column"
    return "column_decides_label"


def _is_under_one_label(is_filled: np.ndarray, sample: _Sample) -> np.ndarray:
    """Whether the filled cells all but keep to one label, for one column or for a stack of them.

    An honest column does that for a class which always keeps its label, such as the negatives among unlabelled rows.
    """
    is_class = sample.labels[:, None] == np.setdiff1d(sample.labels, sample.never_lost)
    by_label = is_filled.astype(np.float32) @ is_class
    filled = by_label.sum(axis=-1, keepdims=True)
    due_to_others = filled * (1 - is_class.mean(axis=0))
    return ((due_to_others >= _LEAST_CELLS_DUE) & (filled - by_label <= _STRAY_CELLS * due_to_others)).any(axis=-1)


def _is_in_order(column: _Column) -> bool:
    """Whether the values rise, or fall, nearly all the way down the table."""
    if column.distinct < _LEAST_DISTINCT:
        return False
    steps = np.sign(np.diff(column.present))
    return bool(abs(steps.sum()) >= _NET_STEP_SHARE * np.abs(steps).sum())


def _numbers_rows(column: _Column, sample: _Sample) -> bool:
    """Whether whole numbers count the rows, in order or shuffled."""
    mean_class_rows = len(column.values) / sample.classes  # a count that restarts in each class has at least these
    if column.distinct > mean_class_rows / 2 and _is_in_order(column):
        return True
    return column.is_unique and bool(np.ptp(column.present) < _MOST_RANGE_PER_ROW * sample.table_rows)


def _numbers_largest_class(column: _Column, sample: _Sample) -> bool:
    """Whether whole numbers count the rows of the largest class, as they do if each class had a file of its own."""
    values = column.values[sample.labels == np.bincount(sample.labels).argmax()]
    if len(values) < _LEAST_DISTINCT or len(np.unique(values)) < len(values):
        return False
    class_rows = sample.table_rows * len(values) / len(column.values)
    return bool(np.ptp(values) < _MOST_RANGE_PER_ROW * class_rows)


def _sorts_labels(values: np.ndarray, sample: _Sample) -> np.ndarray:
    """Whether sorting by the values all but sorts the labels, for one column or for a stack of them."""
    expected = _chance_of_change(sample.labels) * len(sample.labels)
    order = sample.shuffled[np.argsort(values[..., sample.shuffled], kind="stable")]
    changes = np.count_nonzero(np.diff(sample.labels[order]), axis=-1)
    unavoidable = sample.classes - 1
    return (changes <= unavoidable + _NEVER * expected) & (expected >= _LEAST_CHANGES_IN_ORDER)


def _without_copies(frame: pd.DataFrame, order: np.ndarray) -> np.ndarray:
    """The rows in `order` that are the first with their values."""
    _, firsts = np.unique(row_hashes(frame)[order], return_index=True)
    return order[np.sort(firsts)]


def _is_constant_within(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether rows that share a value share their label."""
    order = np.argsort(values, kind="stable")
    is_tied = np.diff(values[order]) == 0
    changes = np.count_nonzero(np.diff(labels[order])[is_tied])
    expected = _chance_of_change(labels) * is_tied.sum()
    return bool(expected >= _LEAST_CHANGES_IN_GROUPS and changes <= _NEVER * expected)


def _chance_of_change(labels: np.ndarray) -> float:
    """The chance that two rows drawn at random differ in label, which is the Gini impurity."""
    shares = np.bincount(labels) / len(labels)
    return float(1 - np.sum(shares**2))
