"""Scored rows, and the few operations that every estimator here needs from them.

An estimator written against `Rows` runs unchanged on arrays in memory and on partitions in a cluster, because all it
ever gathers are sums and a bounded number of chosen rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NoReturn, Protocol

import numpy as np
import pandas as pd

from demur._core.errors import InputError

_CELLS_PER_CHUNK = 500_000

PerRow = Callable[["Block"], np.ndarray]


class Rows(Protocol):
    def __len__(self) -> int: ...

    def total(self, count: PerRow) -> np.ndarray:
        """The sum of `count` over all blocks."""

    def smallest(self, key: PerRow, group: PerRow, quota: np.ndarray) -> "Block":
        """The `quota[g]` rows of each group `g` with the smallest keys. A negative group is left out."""

    def column(self, values: PerRow) -> Any:
        """One value for each row, in order."""

    def frame(self, table: Callable[["Block"], pd.DataFrame]) -> Any:
        """A data frame with a row for each row, in order."""

    def attach(self, **columns: Any) -> "Rows":
        """The same rows, with more columns in each block's `extra`."""


@dataclass(frozen=True, eq=False)
class Block:
    """Rows in memory. `given` holds class codes; `extra` any further columns, by name."""

    position: np.ndarray
    given: np.ndarray
    scores: np.ndarray
    weight: np.ndarray
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: Any) -> "Block":
        extra = {name: values[rows] for name, values in self.extra.items()}
        return Block(self.position[rows], self.given[rows], self.scores[rows], self.weight[rows], extra)

    @classmethod
    def join(cls, blocks: Sequence["Block"]) -> "Block":
        position, given, scores, weight = (
            np.concatenate([getattr(block, name) for block in blocks])
            for name in ("position", "given", "scores", "weight")
        )
        extra = {name: np.concatenate([block.extra[name] for block in blocks]) for name in blocks[0].extra}
        return cls(position, given, scores, weight, extra)

    @property
    def labelled(self) -> "Block":
        return self[self.given >= 0] if (self.given < 0).any() else self

    def total(self, count: PerRow) -> np.ndarray:
        return reduce(np.add, map(count, self._chunks()))

    def smallest(self, key: PerRow, group: PerRow, quota: np.ndarray) -> "Block":
        groups = self.column(group)
        return self[smallest_by_group(self.column(key), groups, quota)]

    def column(self, values: PerRow) -> np.ndarray:
        return np.concatenate([values(chunk) for chunk in self._chunks()])

    def frame(self, table: Callable[["Block"], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(map(table, self._chunks()))

    def attach(self, **columns: Any) -> "Block":
        return replace(self, extra={**self.extra, **{name: np.asarray(values) for name, values in columns.items()}})

    def _chunks(self) -> Iterator["Block"]:
        step = max(10_000, _CELLS_PER_CHUNK // max(self.scores.shape[1], 1))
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

    total = smallest = column = frame = attach = _refuse


def smallest_by_group(keys: np.ndarray, groups: np.ndarray, quota: np.ndarray) -> np.ndarray:
    """Indices of the `quota[g]` smallest keys of each group, by group and then by key."""
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(len(quota) + 1))
    chosen = [order[:0]]
    for start, stop, most in zip(starts[:-1], starts[1:], quota, strict=True):
        members = order[start:stop]
        if 0 < most < len(members):  # keep the ties at the cut, so that the earliest rows win them
            members = members[keys[members] <= np.partition(keys[members], most - 1)[most - 1]]
        chosen.append(members[np.argsort(keys[members], kind="stable")[:most]])
    return np.concatenate(chosen)
