"""The audited table as its folder keeps it: every cell as it was written, and the features as they were typed.

Both are Parquet files. A row's cells are one list, and so are its numbers, since Parquet is slow for each column of a
wide table.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from demur._core.cells.parsing import mark_typed
from demur.tables.csv_writing import as_strings, joined_lines

_BYTES_AT_ONCE = 2**23
_QUICK = {"use_dictionary": False, "write_statistics": False, "compression": "lz4"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Cells:
    """A table's cells as text. Those of a row that is neither held nor fetched are empty."""

    rows: pa.LargeListArray
    names: Sequence[str]
    held: np.ndarray | None = None  # the position of each of `rows`, unless they are all the table's
    # The rows at some sorted positions from the audited folder, or None if that has gone or changed.
    fetch: Callable[[np.ndarray], Iterable[pd.DataFrame] | None] = lambda _: None

    @classmethod
    def of(cls, parts: Iterable[pd.DataFrame], names: Sequence[str], held: np.ndarray | None = None) -> Self:
        """From parts that follow one another."""
        cells = pa.concat_arrays([pa.array([], pa.large_string()), *map(_row_by_row, parts)])
        rows = pa.LargeListArray.from_arrays(np.arange(0, len(cells) + 1, len(names)), cells)
        return cls(rows=rows, names=names, held=held)

    @classmethod
    def read(cls, path: Path, names: Sequence[str]) -> Self:
        table = _read(path)
        held = table["position"].to_numpy() if "position" in table.column_names else None
        return cls(rows=table["cells"].combine_chunks(), names=names, held=held)

    def write(self, path: Path) -> None:
        positions = {} if self.held is None else {"position": self.held}
        pq.write_table(pa.table({**positions, "cells": self.rows}), path, **_QUICK)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rows_at_once(self) -> int:
        """So many rows take a few megabytes."""
        return max(_BYTES_AT_ONCE * len(self) // self.rows.nbytes, 1)

    def lacking(self, positions: np.ndarray) -> np.ndarray:
        """Those of the positions that are not held, in order and each once."""
        return positions[:0] if self.held is None else np.setdiff1d(positions, self.held)

    def including(self, positions: np.ndarray) -> Self:
        """With these rows held too, if they can be fetched."""
        lacking = self.lacking(positions)
        parts = self.fetch(lacking) if len(lacking) else None
        if parts is None:
            return self
        rows = pa.concat_arrays([self.rows, self.of(parts, self.names).rows.cast(self.rows.type)])
        return replace(self, rows=rows, held=np.r_[self.held, lacking])

    def frame(self, positions: np.ndarray) -> pd.DataFrame:
        cells = self._taken(positions).to_numpy(zero_copy_only=False).reshape(len(positions), len(self.names))
        return pd.DataFrame(cells, columns=self.names, dtype=object)

    def column(self, name: str) -> pa.Array:
        """In every row that is held."""
        return self.column_at(self.names.index(name))

    def column_at(self, place: int) -> pa.Array:
        return self.rows.values.take(self.rows.offsets.to_numpy()[:-1] + place)

    def csv_lines(self, positions: np.ndarray) -> pa.Array:
        """Without line ends."""
        return joined_lines(self._taken(positions), len(self.names))

    def _taken(self, positions: np.ndarray) -> pa.Array:
        """The cells of these rows, one row after another."""
        if self.held is None:
            return self.rows.take(positions).flatten()
        empty = pa.array([[""] * len(self.names)], self.rows.type)
        numbers = pd.Index(self.held).get_indexer(positions)
        return pa.concat_arrays([empty, self.rows]).take(numbers + 1).flatten()


def write_features(features: pd.DataFrame, path: Path) -> None:
    is_float = (features.dtypes == np.float64).to_numpy()
    floats = features.loc[:, is_float].to_numpy(float)
    columns = {"floats": pa.LargeListArray.from_arrays(floats.shape[1] * np.arange(len(floats) + 1), floats.ravel())}
    columns |= {str(at): pa.array(features.iloc[:, at]) for at in np.flatnonzero(~is_float)}
    metadata = {"names": json.dumps(features.columns.tolist()), "attrs": json.dumps(features.attrs)}
    pq.write_table(pa.table(columns, metadata=metadata), path, **_QUICK)


def read_features(path: Path) -> pd.DataFrame:
    table = _read(path)
    names = json.loads(table.schema.metadata[b"names"])
    others = table.drop_columns("floats").to_pandas(use_threads=False).rename(columns=int)
    floats = table["floats"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    frame = pd.DataFrame(floats, columns=np.setdiff1d(np.arange(len(names)), others.columns))
    frame = pd.concat([frame, others], axis=1).sort_index(axis=1).set_axis(names, axis=1)
    frame.attrs = json.loads(table.schema.metadata.get(b"attrs", "{}"))
    return mark_typed(frame)


def _read(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(use_threads=False)


def _row_by_row(part: pd.DataFrame) -> pa.Array:
    rows, columns = part.shape
    if set(part.dtypes) == {np.dtype(object)}:  # without a pass over the columns of a wide table
        return as_strings(pd.Series(part.to_numpy().ravel(), dtype=object))
    by_column = pa.concat_arrays([as_strings(column) for _, column in part.items()])
    return by_column.take(np.arange(rows * columns).reshape(columns, rows).T.ravel())
