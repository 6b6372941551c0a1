"""Dask collections as `Rows`: the first pass over them, and tasks that Dask can run again if it loses a worker."""

import io
import operator
import pickle
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof

from demur._core.errors import InputError, MessagePart, Position, listed, reworded
from demur._core.frames import is_dask
from demur._core.labels import is_blank, per_row
from demur._core.rows import Block, PerRow, Total, add_totals
from demur._core.validation import checked_weights
from demur.noise.estimate import NoiseEstimate

Parts = Sequence[Delayed]
Part = Mapping[str, Any]  # one partition of each argument, by the argument's name

MOST_VALUES = 10_000  # distinct ones, in a column that is counted
_FAN_IN = 8
_ONE_FRAME = "Take them from one Dask data frame."


def each(name: str, work: Callable[..., Any], *arguments: Iterable[Any]) -> list[Delayed]:
    """A lazy `map`. `work` is sent once, and `name` is what the dashboard calls it."""
    sent = _task("send", _Sent, packed(work))
    return [_task(name, operator.call, sent, *one) for one in zip(*arguments, strict=True)]


def merged(parts: Parts, merge: Callable[[Any, Any], Any]) -> Delayed:
    """The parts combined in a tree, in their order, so that the result does not depend on which finishes first."""
    while len(parts) > 1:
        groups = [list(parts[start : start + _FAN_IN]) for start in range(0, len(parts), _FAN_IN)]
        parts = each("merge", lambda group: reduce(merge, group), groups)
    return parts[0]


def gathered(parts: Parts) -> list[Any]:
    return _task("gather", list, list(parts)).compute()


def kept(parts: Parts) -> list[Delayed]:
    """The same parts, computed once and held by the workers."""
    return list(dask.persist(*parts))


def as_array(parts: Parts, sizes: Iterable[float], like: np.ndarray) -> da.Array:
    """One lazy array from parts that have the type and width of `like`. A size is NaN if it is unknown.

    `da.concatenate` would drop the empty parts, and the array would then not line up with the input.
    """
    name, rest = f"array-{uuid.uuid4().hex}", like.shape[1:]
    layer: dict[Any, Any] = {(name, at, *(0 for _ in rest)): part.key for at, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, parts)  # type: ignore[arg-type]
    return da.Array(graph, name, (tuple(sizes), *((width,) for width in rest)), meta=like[:0])


def packed(work: Any) -> bytes:
    """`work` pickled without the rows of any estimate, and any Dask collection, that it happens to refer to."""
    stream = io.BytesIO()
    _Packer(stream).dump(work)
    return stream.getvalue()


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, NoiseEstimate) and thing._rows is not None:
            return _same, (replace(thing, _rows=None),)  # type: ignore[arg-type]
        return (_same, (None,)) if is_dask(thing) else super().reducer_override(thing)


class _Sent:
    """Work that goes from worker to worker as the client's bytes, and is unpacked once on each.

    Running it fills its caches. Pickling it meanwhile can fail, and Dask then waits for ever for the transfer.
    """

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @cached_property
    def _work(self) -> Callable[..., Any]:
        return pickle.loads(self._pickled)

    def __call__(self, *arguments: Any) -> Any:
        return self._work(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._pickled,)


def _task(name: str, function: Callable[..., Any], *arguments: Any) -> Delayed:
    return dask.delayed(function, name=name)(*arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def _same(thing: Any) -> Any:
    return thing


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
        )

    def _plus(self, other: Self) -> Self:
        return type(self)(
            lengths=self.lengths + other.lengths,
            counts={name: added(name, its, other.counts[name]) for name, its in self.counts.items()},
            weighted=self.weighted + other.weighted,
            weight=self.weight + other.weight,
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


@dataclass(frozen=True, eq=False)
class Piece:
    """A partition's block as the workers hold it: without positions, and without weights if all are 1."""

    start: int
    given: np.ndarray
    scores: np.ndarray
    weight: np.ndarray | None
    extra: Mapping[str, np.ndarray]

    @property
    def block(self) -> Block:
        rows = len(self.given)
        weight = np.ones(rows) if self.weight is None else self.weight
        return Block(self.start + np.arange(rows), self.given, self.scores, weight, self.extra)

    def with_columns(self, columns: Mapping[str, Any]) -> Self:
        if any(len(values) != len(self.given) for values in columns.values()):
            raise InputError(f"{', '.join(columns)} must be partitioned like the rows of the estimate.")
        return replace(self, extra={**self.extra, **{name: np.asarray(values) for name, values in columns.items()}})


@sizeof.register(Piece)
def _bytes_held(piece: Piece) -> int:
    """Tells a worker when to spill to disk."""
    return sizeof([piece.given, piece.scores, piece.weight]) + sum(map(sizeof, piece.extra.values()))


@dataclass(frozen=True, eq=False)
class Partitions:
    """A `Piece` for each partition. A saved, pickled or copied one keeps only the sizes."""

    sizes: np.ndarray
    _pieces: Parts = field(default=(), init=False, repr=False)

    @classmethod
    def of(cls, pieces: Parts, sizes: np.ndarray) -> Self:
        rows = cls(sizes)
        object.__setattr__(rows, "_pieces", pieces)
        return rows

    @property
    def available(self) -> bool:
        return bool(self._pieces)

    @property
    def pieces(self) -> Parts:
        if not self.available:
            raise InputError(
                "This estimate was made on Dask, and a saved or copied one has the rates but not the rows. Use the "
                "original, or write its rows_frame() to Parquet before saving."
            )
        return self._pieces

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.sizes,)

    def total(self, count: Callable[[Block], Total]) -> Total:
        return merged(self._each("count", lambda block: block.total(count)), add_totals).compute()

    def smallest(self, key: PerRow, group: PerRow, quota: np.ndarray) -> Block:
        chosen = self._each("choose", lambda block: block.smallest(key, group, quota))
        return merged(chosen, lambda *blocks: _in_order(Block.join(blocks)).smallest(key, group, quota)).compute()

    def column(self, values: PerRow) -> da.Array:
        """A chunk for each partition, empty or not, so that it lines up with the input."""
        empty = self.first(values)[:0]
        parts = each("column", lambda piece: piece.block.column(values) if len(piece.given) else empty, self.pieces)
        return as_array(parts, self.sizes.tolist(), empty)

    def frame(self, table: Callable[[Block], pd.DataFrame]) -> dd.DataFrame:
        """Its divisions are known, since it is indexed by position."""
        divisions = (*starts_of(self.sizes[self.sizes > 0]), len(self) - 1)
        parts = self._each("frame", lambda block: block.frame(table))
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(parts, self.first(table)[:0], divisions)

    def attach(self, **columns: Any) -> Self:
        """Each column is a Dask collection with the partitions of these rows."""
        if len(parts := aligned(**columns)) != len(self.sizes):
            raise InputError(f"{', '.join(columns)} must be partitioned like the rows of the estimate.")
        return self.of(kept(each("attach", Piece.with_columns, self.pieces, parts)), self.sizes)

    def first(self, work: Callable[[Block], Any]) -> Any:
        """What `work` gives for the first row."""
        piece = self.pieces[np.flatnonzero(self.sizes)[0]]
        return each("first", lambda piece: work(piece.block[np.array([0])]), [piece])[0].compute()

    def _each(self, name: str, work: Callable[[Block], Any]) -> Parts:
        filled = [piece for piece, size in zip(self.pieces, self.sizes, strict=True) if size]
        return each(name, lambda piece: work(piece.block), filled)


def starts_of(sizes: np.ndarray) -> list[int]:
    """The position of each partition's first row."""
    return (sizes.cumsum() - sizes).tolist()


def within_parts(positions: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """For each partition, those of these sorted positions that lie in it, counted from its first row."""
    starts = starts_of(sizes)
    split = np.split(positions, np.searchsorted(positions, starts[1:]))
    return [own - start for own, start in zip(split, starts, strict=True)]


def _in_order(block: Block) -> Block:
    """Ties go to the earliest row, as they do in memory."""
    return block[np.argsort(block.position)]
