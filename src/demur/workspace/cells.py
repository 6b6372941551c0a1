"""The user's cells, kept in the audit folder as ready-made lines of CSV that can be fetched in any order."""

import csv
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

import numpy as np
import pandas as pd

from demur.tables.csv_writing import csv_lines
from demur.tables.formats.text import MAX_LINE
from demur.workspace.state import CellIndex

# Lines are fetched a few megabytes at a time.
_BYTES_AT_ONCE = 2**23
_MOST_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of a row that the file does not hold are empty."""

    path: Path
    index: CellIndex
    columns: int

    @classmethod
    def write(cls, parts: Iterable[pd.DataFrame], path: Path, *, columns: int, held: np.ndarray | None) -> Self:
        """From parts that follow one another. They have the rows at the positions `held`, or every row."""
        with path.open("wb") as file:
            ends = _append(parts, file)
        return cls(path, CellIndex(offsets=np.r_[0, ends], held=held), columns)

    def extended(self, parts: Iterable[pd.DataFrame], positions: np.ndarray, path: Path) -> Self:
        """A copy at `path` that also holds the rows which were `lacking`."""
        assert self.index.held is not None
        shutil.copyfile(self.path, path)
        with path.open("ab") as file:
            ends = self.index.offsets[-1] + _append(parts, file)
        index = CellIndex(offsets=np.r_[self.index.offsets, ends], held=np.r_[self.index.held, positions])
        return type(self)(path, index, self.columns)

    def __len__(self) -> int:
        return len(self.index.offsets) - 1

    @property
    def rows_at_once(self) -> int:
        mean_bytes = self.index.offsets[-1] / len(self)
        return int(np.clip(_BYTES_AT_ONCE / mean_bytes, 1, _MOST_ROWS_AT_ONCE))

    def lacking(self, positions: np.ndarray) -> np.ndarray:
        """Those of the positions that the file does not hold, in order and each once."""
        return positions[:0] if self.index.held is None else np.setdiff1d(positions, self.index.held)

    def lines(self, positions: np.ndarray) -> list[bytes]:
        """In UTF-8, each with its line end."""
        numbers = positions if self.index.held is None else pd.Index(self.index.held).get_indexer(positions)
        starts = self.index.offsets[numbers].tolist()
        ends = self.index.offsets[numbers + 1].tolist()
        empty = b'""' + b"," * (self.columns - 1) + b"\r\n"
        lines = []
        with self.path.open("rb", buffering=0) as file:
            for number, start, end in zip(numbers.tolist(), starts, ends, strict=True):
                file.seek(start)
                lines.append(empty if number < 0 else file.read(end - start))
        return lines

    def frame(self, positions: np.ndarray, names: list[str]) -> pd.DataFrame:
        """These rows as strings, with the apostrophes that keep them from running as formulas."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        rows = csv.reader(line.decode() for line in self.lines(positions))  # pandas takes a moment for each column
        cells = np.array(list(rows), dtype=object).reshape(len(positions), len(names))
        return pd.DataFrame(cells, columns=names, dtype=object)


def _append(parts: Iterable[pd.DataFrame], file: IO[bytes]) -> np.ndarray:
    """Write a line for each row. Returns the bytes written up to the end of each."""
    sizes = [np.empty(0, np.int64)]
    for part in parts:
        for lines in [part] if isinstance(part, list) else csv_lines(part):
            encoded = [f"{line}\r\n".encode(errors="replace") for line in lines]
            sizes.append(np.fromiter(map(len, encoded), np.int64, len(encoded)))
            file.write(b"".join(encoded))
    return np.concatenate(sizes).cumsum()
