"""Columns that give the label away. A model that reads one makes every label look right.

The rules are heuristics, run on a sample of the rows. Those on order are a runs test (Wald and Wolfowitz, 1940) with
a threshold far beyond significance: sort the rows by the column, and count how often the label changes.

Some columns are other labels for the same rows: votes, or a model's prediction. A column that holds the classes' own
names and agrees with the label is one. Words such as yes and no, and small numbers, are as common in honest features,
so those need more: a telling column name, or a majority that is the label.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import pdtr

from demur._core.cells.kinds import as_numbers, kind_of
from demur._core.codes import Code
from demur._core.errors import Notice, listed
from demur._core.rows import class_quota, hashed_uniform, smallest_by_group
from demur.audit.detectors import Screening, has_word
from demur.pretrained.column_vectors import plain_table, with_table
from demur.scoring.features import as_frame, has_no_columns, is_bag, row_hashes, spelled, take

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

_NOT_OF_THE_ITEMS: tuple[Code, ...] = ("id_column", "label_copy", "vote_columns", "other_labels")
_MESSAGES = {
    "id_column": "The column {} looks like an ID or a row number, which can give the label away.",
    "label_copy": "The column {} matches the given label almost exactly, so it would make every label look right.",
    "group_column": "Rows that share a value of {} always share their label. If it marks groups, pass it as the group.",
    "column_decides_label": (
        "The column {} alone separates the given labels almost perfectly. If the labels were made from it, or it from "
        "them, their mistakes cannot be seen: leave it out."
    ),
    "vote_columns": (
        "The given label follows the majority of {}, which look like votes and would make every label look right. "
        "Votes are no features (--ignore)."
    ),
    "other_labels": (
        "What is in {} looks like other labels for the same rows, such as votes or a model's predictions. If the given "
        "labels were made from those, or those from them, wrong labels look right: leave them out (--ignore)."
    ),
}

_ABSTAINS = -1
_SPARE_VALUES = 2  # in a column of votes besides the classes, such as a gap and "unsure"
_MOST_SPELLINGS = 4  # of each value
_LEAST_NAMED_SHARE = 0.9  # of a column's filled cells must be classes, if more than one other value is among them

# Agreement with the label is Cohen's (1960) kappa: 0 by chance, and 1 at most.
_LEAST_KAPPA = 0.2
_LEAST_Z = 4.0  # standard errors above chance

# A majority is the label if it errs far less than it would if the columns were independent signs of the label.
_MOST_ERRORS = 0.25  # as a part of those
_SIGNIFICANCE = 1e-5  # small, since several sets of columns are tried
_MOST_RANKED = 15  # the sets tried are the best two columns, the best three and so on up to this, and all

_EVERYDAY_VALUE = re.compile(r"[-+]?[\d.]+|.|yes|no|true|false|on|off|none|other|low|medium|high|small|large")
_TELLING_WORDS = (
    "label(?:l?ers?|s)?|annot[a-z]*|raters?|coders?|judges?|workers?|turkers?|votes?|pred|predicted|predictions?|"
    "guess|llm|gpt|gold|truth|lf"
)
_SYNONYMS = {"true": "1", "yes": "1", "y": "1", "t": "1", "false": "0", "no": "0", "n": "0", "f": "0"}


def find_leaks(screening: Screening) -> Screening:
    """Warn of the columns that leak, and leave out those that surely do."""
    table = plain_table(screening.table)
    leaks = leaking_columns(table, screening.given, screening.classes)
    table, notices = without_leaks(table, leaks, may_drop=screening.may_drop, needs_features=screening.needs_features)
    suspects = tuple(name for code in _NOT_OF_THE_ITEMS for name in leaks.get(code, []))
    return replace(screening, table=with_table(screening.table, table), suspects=suspects).noting(*notices)


def leaking_columns(table: Any, given: np.ndarray, classes: np.ndarray) -> dict[Code, list[str]]:
    """Suspect columns, by the code of their warning. `given` indexes `classes`."""
    if is_bag(table) or has_no_columns(table):
        return {}
    rows = _sample_rows(given, columns=table.shape[1])
    frame = as_frame(take(table, rows))
    sample = _Sample(
        labels=given[rows], shuffled=np.random.default_rng(0).permutation(len(rows)), table_rows=table.shape[0]
    )

    leaks: dict[Code, list[str]] = {}
    may_mark_groups = {}
    may_be_votes = []
    for name, cells in frame.drop(columns=_plain_measurements(frame, sample)).items():
        column = _Column.read(cells)
        code = _leak_code(column, sample)
        if code is not None:
            leaks.setdefault(code, []).append(name)
        elif column.kind == "category" or column.is_whole:
            may_mark_groups[name] = column.values
            if column.distinct <= _MOST_SPELLINGS * (len(classes) + _SPARE_VALUES):
                may_be_votes.append(name)

    leaks |= _vote_columns(frame[may_be_votes], sample.labels, classes) if may_be_votes else {}
    if may_mark_groups:
        # Copies of a row share their label and every value, which would make any column look like a group.
        originals = _without_copies(frame.drop(columns=leaks.get("id_column", [])), sample.shuffled)
        for name, values in may_mark_groups.items():
            if _is_constant_within(values[originals], sample.labels[originals]):
                leaks.setdefault("group_column", []).append(name)
    return leaks


def without_leaks(
    table: Any, leaks: dict[Code, list[str]], *, may_drop: bool, needs_features: bool = True
) -> tuple[Any, list[Notice]]:
    """The table without the columns that surely leak, if any are left then, and a warning for each kind."""
    sure = {"id_column", "label_copy", "vote_columns"}
    if len(leaks.get("group_column", [])) <= _MOST_GROUP_COLUMNS:
        sure.add("group_column")
    dropped = [name for code, names in leaks.items() if code in sure for name in names]
    may_drop = may_drop and (len(dropped) < table.shape[1] or not needs_features)

    notices = [
        Notice(code, _MESSAGES[code].format(listed(names)) + (_outcome(code, may_drop) if code in sure else ""))
        for code, names in leaks.items()
    ]
    if not dropped or not may_drop:
        return table, notices
    if isinstance(table, pd.DataFrame):
        return table.drop(columns=dropped), notices
    # A sparse table's columns are named by their numbers, so they are emptied and keep their places.
    is_kept = ~np.isin(np.arange(table.shape[1]).astype(str), dropped)
    return table.multiply(is_kept).tocsr(), notices


def _outcome(code: str, is_dropped: bool) -> str:
    if code == "vote_columns":
        return " They were left out." if is_dropped else " Leave them out, and give features that describe the items."
    return " It was left out." if is_dropped else " Leave it out, and give features that describe the items."


@dataclass(frozen=True, eq=False)
class _Sample:
    """The sampled rows, in the table's order."""

    labels: np.ndarray
    shuffled: np.ndarray  # breaks ties at random, since the table may be sorted by label
    table_rows: int

    @cached_property
    def classes(self) -> int:
        return len(np.unique(self.labels))


@dataclass(frozen=True, eq=False)
class _Column:
    """One column of the sample."""

    kind: str
    values: np.ndarray  # numbers and dates, with NaN for gaps; or codes

    @classmethod
    def read(cls, cells: pd.Series) -> "_Column":
        kind = kind_of(cells)
        values = as_numbers(cells) if kind in ("number", "date") else pd.factorize(cells)[0].astype(float)
        return cls(kind=kind, values=values)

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
    """The columns of fractions that do not sort the labels. They earn no warning, and are found all at once."""
    floats = frame.select_dtypes(np.float64)
    values = floats.to_numpy()
    values = np.where(np.isfinite(values), values, np.nan)
    return floats.columns[(values % 1 > 0).any(axis=0) & ~_sorts_labels(values.T, sample)]


def _leak_code(column: _Column, sample: _Sample) -> Code | None:
    """The code of the warning that this column earns on its own, if any."""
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


def _vote_columns(frame: pd.DataFrame, labels: np.ndarray, classes: np.ndarray) -> dict[Code, list[str]]:
    """By the code of their warning: the columns whose majority is the label, and any other labels among these."""
    names = _plain_words(pd.Series(classes))
    read = (_Votes.read(str(name), cells, labels, names) for name, cells in frame.items())
    columns = [column for column in read if column is not None]
    is_everyday = all(_EVERYDAY_VALUE.fullmatch(name) for name in names)

    agreeing = [column for column in columns if column.agrees]
    agreeing.sort(key=lambda column: -column.kappa)
    evident = [one for one in agreeing if has_word(one.name, _TELLING_WORDS) or (one.is_named and not is_everyday)]
    # Annotators who each saw a few rows can only be judged together.
    partial = [column for column in columns if column.is_named and column.abstains]

    best_few = [agreeing[:count] for count in range(2, min(len(agreeing), _MOST_RANKED) + 1)]
    deciding = _deciding([evident, partial, agreeing, *best_few], labels, len(classes))
    found: dict[Code, list[_Votes]] = {
        "vote_columns": deciding,
        "other_labels": [column for column in evident if column not in deciding],
    }
    return {code: [column.name for column in columns if column in some] for code, some in found.items() if some}


@dataclass(frozen=True, eq=False, kw_only=True)
class _Votes:
    """A column read as a vote for a class in each row."""

    name: str
    votes: np.ndarray
    is_named: bool  # its values are the classes' names, and not codes for them
    kappa: float
    z: float

    @classmethod
    def read(cls, name: str, cells: pd.Series, labels: np.ndarray, class_names: pd.Index) -> Self | None:
        codes, distinct = pd.factorize(cells)
        merged, values = pd.factorize(_plain_words(pd.Series(distinct)).to_series().replace("", None))
        codes = np.append(merged, _ABSTAINS)[codes]
        class_of_value = _by_name(values, codes, class_names)
        is_named = class_of_value is not None
        if class_of_value is None:
            if not len(class_names) <= len(values) <= len(class_names) + 1:
                return None
            class_of_value = _by_agreement(codes, labels, values=len(values), classes=len(class_names))
        votes = np.append(class_of_value, _ABSTAINS)[codes]
        kappa, z = _agreement(votes, labels)
        return cls(name=name, votes=votes, is_named=is_named, kappa=kappa, z=z)

    @property
    def agrees(self) -> bool:
        return self.kappa >= _LEAST_KAPPA and self.z >= _LEAST_Z

    @property
    def abstains(self) -> bool:
        return bool((self.votes == _ABSTAINS).any())


def _plain_words(values: pd.Series) -> pd.Index:
    """Without case, spacing or separators, and with the usual words for 0 and 1 as those."""
    words = (re.sub(r"(?<=[^\W\d])[ _-]+", "", word) for word in spelled(values))
    return pd.Index([_SYNONYMS.get(word, word) for word in words], dtype=object)


def _by_name(values: pd.Index, codes: np.ndarray, class_names: pd.Index) -> np.ndarray | None:
    """The class that each value names, if nearly all do. One other value may stand for no vote."""
    position = {name: k for k, name in enumerate(class_names)}
    class_of_value = np.array([position.get(value, _ABSTAINS) for value in values], dtype=int)
    others = values[class_of_value == _ABSTAINS]
    if len(others) == len(values):
        return None
    # A number beside the classes' is more likely a code that starts elsewhere, unless it is the usual -1.
    is_abstention = len(others) == 1 and not others[0].isdigit()
    named_share = np.mean(class_of_value[codes[codes >= 0]] >= 0)
    return class_of_value if is_abstention or named_share >= _LEAST_NAMED_SHARE else None


def _by_agreement(codes: np.ndarray, labels: np.ndarray, *, values: int, classes: int) -> np.ndarray:
    """A value for each class, such that they agree with the labels furthest beyond chance."""
    filled = codes >= 0
    counts = np.bincount(codes[filled] * classes + labels[filled], minlength=values * classes).reshape(values, classes)
    by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chosen, their_classes = linear_sum_assignment(counts - by_chance, maximize=True)
    class_of_value = np.full(values, _ABSTAINS)
    class_of_value[chosen] = their_classes
    return class_of_value


def _agreement(votes: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Kappa over the votes cast, and its z. Chance is that of all the labels, so a rule for one class can agree."""
    cast = votes >= 0
    if not cast.any():
        return 0.0, 0.0
    shares = np.bincount(labels, minlength=votes.max() + 1) / len(labels)
    chance = shares[votes[cast]].mean()
    if not 0 < chance < 1:
        return 0.0, 0.0
    excess = np.mean(votes[cast] == labels[cast]) - chance
    return excess / (1 - chance), excess / np.sqrt(chance * (1 - chance) / cast.sum())


def _deciding(sets: list[list[_Votes]], labels: np.ndarray, classes: int) -> list[_Votes]:
    """The set whose majority is most surely the label, if there is one."""
    rng = np.random.default_rng(0)
    by_label = np.argsort(labels, kind="stable")
    independent: dict[_Votes, np.ndarray] = {}

    def shuffled_within_labels(column: _Votes) -> np.ndarray:
        if column not in independent:
            independent[column] = np.empty_like(column.votes)
            independent[column][by_label] = column.votes[np.argsort(labels + rng.random(len(labels)))]
        return independent[column]

    best: list[_Votes] = []
    least_tail = _SIGNIFICANCE
    for columns in sets:
        if len(columns) < 2:
            continue
        errors = _majority_errors([column.votes for column in columns], labels, classes)
        expected = _majority_errors([shuffled_within_labels(column) for column in columns], labels, classes)
        tail = pdtr(errors, expected)
        if errors <= _MOST_ERRORS * expected and tail < least_tail:
            best = columns
            least_tail = tail
    return best


def _majority_errors(columns: list[np.ndarray], labels: np.ndarray, classes: int) -> int:
    """The rows in which some class has more votes than the label."""
    rows = np.arange(len(labels))
    tally = np.zeros((len(labels), classes + 1), dtype=np.int16)  # the last counts the abstentions
    for votes in columns:
        tally[rows, votes] += 1
    return int(np.count_nonzero(tally[:, :-1].max(axis=1) > tally[rows, labels]))
