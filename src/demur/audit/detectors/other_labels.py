"""Columns that hold labels for the same rows: votes, their tallies, one-hot columns, or a model's prediction.

A column that holds the classes' own names and agrees with the label is another label. Words such as yes and no, and
small numbers, are as common in honest features, so those need a telling name, or to be the label together.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import pdtr

from demur.audit.detectors import correlations, has_word
from demur.scoring.features import spelled

# Columns give the label exactly if they miss this share, or less, of the labels that guessing the commonest would.
_EXACTLY = 0.01
_LEAST_MISSES = 15  # by that guess; with fewer, honest columns may well miss none
_ROUNDING = 0.02  # of shares that sum to 1

_ABSTAINS = -1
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


def one_hot_columns(flags: Mapping[str, np.ndarray], labels: np.ndarray) -> list[str]:
    """Flags that each stand for one label, are never set together, and between them give every row's label."""
    marks = []
    for name, is_set in flags.items():
        for side in (is_set, ~is_set):
            if side.any() and _misses(labels[side]) <= _EXACTLY * side.sum():
                marks.append((name, side))
    chosen = []
    is_marked = np.zeros(len(labels), dtype=bool)
    misses = 0
    for name, side in sorted(marks, key=lambda mark: -mark[1].sum()):
        if is_marked[side].mean() <= _EXACTLY:
            chosen.append(name)
            is_marked |= side
            misses += _misses(labels[side])
    is_exact = _is_exact(misses + _misses(labels[~is_marked]), labels)
    return [name for name in flags if name in chosen] if is_exact else []


def tally_columns(numbers: pd.DataFrame, labels: np.ndarray) -> Iterator[str]:
    """Sets of counts or shares, one for each class, of which the label's is always the greatest.

    Honest counts that are far apart can do that too. So these must have a constant sum, or else be so close that the
    label would often lose if each were shuffled within the labels.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    classes = labels.max() + 1
    numbers = numbers.loc[:, ~(numbers < 0).any()].fillna(0)
    rng = np.random.default_rng(0)
    while numbers.shape[1] >= classes > 1:
        values = numbers.to_numpy()
        best = correlations(values, labels).argmax(axis=1)
        tally = values[:, best]
        if len(set(best)) < classes or not _is_exact(_outvoted(tally, labels), labels):
            return
        sums = tally.sum(axis=1)
        has_one_sum = np.mean(np.isclose(sums, np.median(sums), rtol=_ROUNDING)) >= 1 - _EXACTLY
        shuffled = np.column_stack([_shuffled_within(labels, column, rng) for column in tally.T])
        is_close = pdtr(_outvoted(tally, labels), _outvoted(shuffled, labels)) < _SIGNIFICANCE
        if not has_one_sum and not (is_close and (tally % 1 == 0).all()):
            return
        yield from numbers.columns[np.sort(best)]
        numbers = numbers.drop(columns=numbers.columns[best])


def _misses(labels: np.ndarray) -> int:
    """By guessing the commonest."""
    return len(labels) - int(np.bincount(labels).max(initial=0))


def _is_exact(misses: int, labels: np.ndarray) -> bool:
    return _misses(labels) >= _LEAST_MISSES and misses <= _EXACTLY * _misses(labels)


def vote_columns(frame: pd.DataFrame, labels: np.ndarray, classes: np.ndarray) -> tuple[list[str], list[str]]:
    """The columns whose majority is the label, and any other labels among these."""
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
    others = [column.name for column in evident if column not in deciding]
    return [column.name for column in columns if column in deciding], others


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
    independent = cache(lambda column: _shuffled_within(labels, column.votes, rng))
    best: list[_Votes] = []
    least_tail = _SIGNIFICANCE
    for columns in sets:
        if len(columns) < 2:
            continue
        errors = _majority_errors([column.votes for column in columns], labels, classes)
        expected = _majority_errors([independent(column) for column in columns], labels, classes)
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
    return _outvoted(tally[:, :-1], labels)


def _outvoted(tally: np.ndarray, labels: np.ndarray) -> int:
    return int(np.count_nonzero(tally.max(axis=1) > tally[np.arange(len(labels)), labels]))


def _shuffled_within(labels: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shuffled = np.empty_like(values)
    shuffled[np.argsort(labels, kind="stable")] = values[np.argsort(labels + rng.random(len(labels)))]
    return shuffled
