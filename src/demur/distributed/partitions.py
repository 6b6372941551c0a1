"""`Rows` that are held in partitions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.sizeof import sizeof

from demur._core.errors import InputError
from demur._core.rows import Block, PerRow, Total, add_totals
from demur.distributed.census import aligned
from demur.distributed.tasks import Parts, as_array, each, kept, merged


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


def _in_order(block: Block) -> Block:
    """Ties go to the earliest row, as they do in memory."""
    return block[np.argsort(block.position)]
