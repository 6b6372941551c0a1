"""Dask collections as users pass them, matched by position, and the first pass over them."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from demur._core.errors import InputError, MessagePart, Notice, Position, listed, reworded
from demur._core.labels import index_notices, is_blank, per_row
from demur._core.on_dask import is_dask
from demur._core.validation import checked_weights
from demur.distributed.tasks import Parts, each, merged

Part = Mapping[str, Any]  # one partition of each argument, by the argument's name
MOST_VALUES = 10_000  # distinct ones, in a column that is counted
_ONE_FRAME = "Take them from one Dask data frame."


def aligned(**arguments: Any) -> list[Delayed]:
    """A `Part` for each partition. Arguments that are None are left out."""
    parts = {name: _partitions(name, values) for name, values in arguments.items() if values is not None}
    if len(set(map(len, parts.values()))) > 1:
        counts = ", ".join(f"{name} has {len(its):,}" for name, its in parts.items())
        raise InputError(f"The arguments need the same partitions, but {counts}. {_ONE_FRAME}")
    names = list(parts)
    return each("align", lambda *values: _matched(dict(zip(names, values, strict=True))), *parts.values())


def _partitions(name: str, values: Any) -> list[Delayed]:
    if not is_dask(values) or not hasattr(values, "ndim"):
        raise InputError(
            f"With Dask input, {name} must be a Dask series, data frame or array too, not a {type(values).__name__}. "
            f"{_ONE_FRAME}"
        )
    if isinstance(values, da.Array):
        whole_rows = values.rechunk(dict.fromkeys(range(1, values.ndim), -1)) if values.ndim > 1 else values
        return whole_rows.to_delayed(optimize_graph=False).ravel().tolist()
    # Optimised one by one, a frame and its column would be cut into different partitions, and shuffled apart.
    return values.to_delayed(optimize_graph=False)


def _matched(part: Part) -> Part:
    if len(set(map(len, part.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(values):,}" for name, values in part.items())
        raise InputError(f"The arguments need the same rows, but in one partition {lengths}. {_ONE_FRAME}")
    return part


@dataclass(frozen=True)
class Census:
    """The length of each partition, and how often each value occurs in some of the arguments."""

    lengths: tuple[int, ...]
    counts: Mapping[str, Counter[Any]]
    weighted: Counter[Any]  # the first of those counts, for the rows that have some weight
    weight: float  # of all rows together
    notices: tuple[Notice, ...]

    @classmethod
    def take(cls, parts: Parts, names: Collection[str]) -> Self:
        """`names` starts with that of the labels."""
        return merged(each("census", lambda part: cls._of(part, names), parts), cls._plus).compute()

    @property
    def sizes(self) -> np.ndarray:
        return np.array(self.lengths, dtype=np.int64)

    @classmethod
    def _of(cls, part: Part, names: Collection[str]) -> Self:
        counts = {name: value_counts(name, part[name]) for name in names if name in part}
        label = next(iter(counts))
        rows = len(part[label])
        weight = weights_of(part)
        return cls(
            lengths=(rows,),
            counts=counts,
            weighted=counts[label] if weight is None else value_counts(label, part[label][weight > 0]),
            weight=rows if weight is None else weight.sum(),
            notices=tuple(index_notices(part)),
        )

    def _plus(self, other: Self) -> Self:
        return type(self)(
            lengths=self.lengths + other.lengths,
            counts={name: added(name, its, other.counts[name]) for name, its in self.counts.items()},
            weighted=self.weighted + other.weighted,
            weight=self.weight + other.weight,
            notices=self.notices or other.notices,
        )


def value_counts(name: str, values: Any) -> Counter[Any]:
    """Missing values are left out, and so are blank labels."""
    is_typed = isinstance(values, pd.Series) and values.dtype != object and "list" not in str(values.dtype)
    codes, distinct = pd.factorize(values if is_typed else per_row(name, values))
    _check_few(name, distinct)
    counts = zip(distinct.tolist(), np.bincount(codes[codes >= 0]).tolist(), strict=True)
    return Counter({value: count for value, count in counts if name == "by" or not is_blank(value)})


def added(name: str, first: Counter[Any], second: Counter[Any]) -> Counter[Any]:
    both = first + second
    _check_few(name, both)
    return both


def _check_few(name: str, distinct: Collection[Any]) -> None:
    if len(distinct) > MOST_VALUES:
        raise InputError(
            f"{name} has more than {MOST_VALUES:,} distinct values ({listed(distinct, 3)}), so it looks continuous or "
            "like an ID. Name another column, or bin the values."
        )


def weights_of(part: Part) -> np.ndarray | None:
    """Unlike a whole table's, one partition's weights may all be zero."""
    if "sample_weight" not in part:
        return None
    weight = pd.to_numeric(pd.Series(per_row("sample_weight", part["sample_weight"])), errors="coerce").to_numpy(float)
    return checked_weights(weight, len(weight)) if weight.any() else weight


@contextmanager
def counting_from(start: int) -> Iterator[None]:
    """Make the positions in an error about one partition count from the start of the table."""

    def moved(part: MessagePart) -> MessagePart:
        return Position(start + part.index) if isinstance(part, Position) else part

    try:
        yield
    except InputError as error:
        raise reworded(error, moved) from None
