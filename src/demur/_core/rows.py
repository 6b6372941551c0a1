"""Scored rows, and the few operations that every estimator here needs from them.

An estimator written against `Rows` runs unchanged on arrays in memory and on partitions in a cluster, because all it
ever gathers are sums and a bounded number of chosen rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Integral
from pathlib import Path
from typing import Any, NoReturn, Protocol, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from demur._core.errors import InputError

# Work is done a chunk of rows at a time, so that its temporary arrays, often several for each score, stay small.
_SCORES_PER_CHUNK = 500_000
_LEAST_ROWS_PER_CHUNK = 10_000  # bounds the number of calls where there are many classes

PerRow = Callable[["Block"], np.ndarray]
Total = TypeVar("Total")  # a number, an array, or a tuple or NamedTuple of totals


def add_totals(first: Total, second: Total) -> Total:
    """The sum of two totals of the same form. Tuples are added field by field.

    >>> add_totals((np.array([1, 2]), np.array([0.5])), (np.array([10, 20]), np.array([1.0])))
    (array([11, 22]), array([1.5]))
    """
    if not isinstance(first, tuple):
        return cast(Total, np.add(cast(ArrayLike, first), cast(ArrayLike, second)))
    sums = [add_totals(one, other) for one, other in zip(first, cast(tuple[Any, ...], second), strict=True)]
    return cast(Total, tuple(sums) if type(first) is tuple else type(first)(*sums))


class Rows(Protocol):
    """Scored rows, wherever they are held. Each operation calls the functions that it is given on blocks of them."""

    def __len__(self) -> int: ...

    def total(self, count: Callable[["Block"], Total]) -> Total:
        """The sum of `count` over all blocks, by `add_totals`."""

    def smallest(self, key: PerRow, group: PerRow, quota: np.ndarray) -> "Block":
        """The `quota[g]` rows of each group `g` with the smallest keys. A negative group is left out."""

    def column(self, values: PerRow) -> Any:
        """One value for each row, in order."""

    def frame(self, table: Callable[["Block"], pd.DataFrame]) -> Any:
        """A data frame with a row for each row, in order."""


@dataclass(frozen=True, eq=False)
class Block:
    """Rows in memory."""

    position: np.ndarray  # in the whole table, from 0
    given: np.ndarray  # class codes; negative where there is no label
    scores: np.ndarray  # (rows, classes) P(given label | x)
    weight: np.ndarray
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)  # any further columns, by name

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: Any) -> "Block":
        return Block(
            position=self.position[rows],
            given=self.given[rows],
            scores=self.scores[rows],
            weight=self.weight[rows],
            extra={name: values[rows] for name, values in self.extra.items()},
        )

    @classmethod
    def join(cls, blocks: Sequence["Block"]) -> "Block":
        """The rows of these blocks, one block after another."""
        return cls(
            position=np.concatenate([block.position for block in blocks]),
            given=np.concatenate([block.given for block in blocks]),
            scores=np.concatenate([block.scores for block in blocks]),
            weight=np.concatenate([block.weight for block in blocks]),
            extra={name: np.concatenate([block.extra[name] for block in blocks]) for name in blocks[0].extra},
        )

    @property
    def labelled(self) -> "Block":
        """The rows that have a label."""
        return self[self.given >= 0] if (self.given < 0).any() else self

    def total(self, count: Callable[["Block"], Total]) -> Total:
        return reduce(add_totals, map(count, self.chunks(_LEAST_ROWS_PER_CHUNK)))

    def smallest(self, key: PerRow, group: PerRow, quota: np.ndarray) -> "Block":
        groups = self.column(group)
        return self[smallest_by_group(self.column(key), groups, quota)]

    def column(self, values: PerRow) -> np.ndarray:
        return np.concatenate([values(chunk) for chunk in self.chunks(_LEAST_ROWS_PER_CHUNK)])

    def frame(self, table: Callable[["Block"], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(map(table, self.chunks(_LEAST_ROWS_PER_CHUNK)))

    def attach(self, **columns: Any) -> "Block":
        """The same rows, with more columns in `extra`."""
        added = {name: np.asarray(values) for name, values in columns.items()}
        return replace(self, extra={**self.extra, **added})

    def chunks(self, least_rows: int = 1) -> Iterator["Block"]:
        """At least one chunk, so that a total over no rows still has its shape."""
        classes = max(self.scores.shape[1], 1)
        step = max(least_rows, _SCORES_PER_CHUNK // classes)
        return (self[start : start + step] for start in range(0, max(len(self), 1), step))


@dataclass(frozen=True)
class AbsentRows:
    """Stands for rows that were not saved with their estimate. `reason` is the error that asking for them gives."""

    count: int
    reason: str

    def __len__(self) -> int:
        return self.count

    def _refuse(self, *_arguments: Any, **_columns: Any) -> NoReturn:
        raise InputError(self.reason)

    total = smallest = column = frame = _refuse


def first_alike(values: np.ndarray) -> np.ndarray:
    """For each value, the position of the first that equals it.

    >>> first_alike(np.array([7, 5, 7, 2, 5])).tolist()
    [0, 1, 0, 3, 1]
    """
    codes = pd.factorize(values)[0]  # they rise by one at each new value
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)).astype(np.int32)[codes]


def are_mixed(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each row's group has several codes. A negative one does not count.

    >>> are_mixed(np.array([0, 1, 2, -1]), np.array([7, 7, 3, 3])).tolist()
    [True, True, False, False]
    """
    return pd.Series(codes).where(codes >= 0).groupby(groups).transform("nunique").to_numpy() > 1


def smallest_by_group(keys: np.ndarray, groups: np.ndarray, quota: np.ndarray) -> np.ndarray:
    """Indices of the `quota[g]` smallest keys of each group, by group and then by key."""
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(len(quota) + 1))
    chosen = [order[:0]]
    for start, stop, most in zip(starts[:-1], starts[1:], quota, strict=True):
        members = order[start:stop]
        if 0 < most < len(members):  # keep the ties at the cut, so that the earliest rows win them
            cut = np.partition(keys[members], most - 1)[most - 1]
            members = members[keys[members] <= cut]
        chosen.append(members[np.argsort(keys[members], kind="stable")[:most]])
    return np.concatenate(chosen)


_SEEDS = 2**31 - 1  # seeds lie below this, so that each fits the signed 32 bits that LightGBM takes

# The constants of SplitMix64: its step, 2⁶⁴ over the golden ratio, and the shifts and factors that mix the bits.
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31

_LEAST_OF_EVEN_SHARE = 0.25  # keeps a rare class in a sample, and adds at most this part to the sample's size


def as_seed(random_state: Any) -> int:
    """A whole number from any form of `random_state`."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEEDS))
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % _SEEDS
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(_SEEDS))
    raise InputError(f"random_state must be None, a whole number from 0 up, or a generator, not {random_state!r}.")


def hashed_uniform(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A uniform draw for each integer that depends only on it and the seed.

    The draw for n is the nth output of SplitMix64 (Steele, Lea and Flood, 2014), which needs none of the earlier
    ones. Saved plans are extended with it, so its values must never change.
    """
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]  # far apart even for neighbouring seeds
    with np.errstate(over="ignore"):  # the arithmetic is modulo 2⁶⁴
        state = numbers.astype(np.uint64) * np.uint64(_GOLDEN_GAMMA)
        state += start
        for shift, factor in _MIXING_ROUNDS:
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state ^ (state >> np.uint64(_LAST_SHIFT))) / 2.0**64


def class_quota(counts: np.ndarray, size: int) -> np.ndarray:
    """Rows to sample from each class: its share of `size`, but never less than a quarter of an even share."""
    proportional = counts * size / counts.sum()
    wanted = np.maximum(proportional, _LEAST_OF_EVEN_SHARE * size / len(counts))
    return np.minimum(np.ceil(wanted), counts).astype(int)


def sample_by_class(rows: Rows, counts: np.ndarray, size: int, seed: int) -> Block:
    """A stratified sample of about `size` labelled rows, with weights that restore the class shares and average 1."""
    quota = class_quota(counts, size)
    sample = rows.smallest(lambda block: hashed_uniform(block.position, seed), lambda block: block.given, quota)
    design_weights = counts / np.maximum(quota, 1)
    weight = sample.weight * design_weights[sample.given]
    return replace(sample, weight=weight / weight.mean())


@dataclass(frozen=True, eq=False)
class FileRows:
    """The number of rows in each file of a table, in the table's order."""

    counts: Mapping[str, int]

    @classmethod
    def of(cls, counts: Mapping[str, int]) -> Self:
        """With the files called by their names alone, where those differ."""
        by_name = {Path(file).name: rows for file, rows in counts.items()}
        return cls(by_name if len(by_name) == len(counts) else dict(counts))

    @property
    def keys(self) -> list[str]:
        """The columns that say which row is meant."""
        return ["row", "file"] if len(self.counts) > 1 else ["row"]

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        """The file of each of these rows, counted from 0."""
        return np.searchsorted(np.cumsum(list(self.counts.values())), positions, side="right")

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        """The `keys` of these rows. `row` counts from 1 in each file."""
        starts = np.cumsum([0, *self.counts.values()])
        file = self.numbers(positions)
        columns = {"row": positions - starts[file] + 1, "file": np.array(list(self.counts), object)[file]}
        return pd.DataFrame({key: columns[key] for key in self.keys})

    def where(self, position: int) -> str:
        """A row as a message names it.

        >>> FileRows({"a.csv": 10, "b.csv": 5}).where(12)
        '3 of b.csv'
        """
        return " of ".join(map(str, self.places(np.array([position])).iloc[0]))
