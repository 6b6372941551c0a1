"""A table as read: typed columns, the cells as they were written, and an account of the reading."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.cells.column_names import find_columns
from demur._core.cells.kinds import as_numbers
from demur._core.cells.parsing import Reading, mark_typed, typed_column
from demur._core.cells.spellings import read_labels
from demur._core.errors import InputError, Notice, listed
from demur.tables.csv_writing import in_slices

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """The index of `frame` counts data rows from 0, and runs on through files and chunks."""

    name: str
    frame: pd.DataFrame
    readings: dict[str, Reading]
    notices: list[Notice]
    file_rows: dict[str, int]
    written: list[pd.DataFrame] = field(repr=False)  # each file's cells, with the columns of `frame`

    def __post_init__(self) -> None:
        mark_typed(self.frame)

    def echo(self) -> Iterator[pd.DataFrame]:
        """Every cell as written, a bounded part at a time."""
        for cells in self.written:
            yield from in_slices(cells)

    def column(self, name: str) -> str:
        """The column's name as the table spells it."""
        if name in self.readings:
            return name
        with naming(self.name):
            return find_columns([name], list(self.readings))[name]

    def cells_of(self, name: str) -> pd.Series:
        """One column as written."""
        parts = [cells[self.column(name)] for cells in self.written]
        if len(parts) == 1:
            return parts[0]
        if any(part.dtype != parts[0].dtype for part in parts):
            parts = [part.astype(object) for part in parts]
        return pd.concat(parts, ignore_index=True)

    def numbers(self, name: str) -> np.ndarray:
        """A column that has to hold numbers, such as scores."""
        column = self.column(name)
        if self.readings[column].kind == "number":
            return as_numbers(self.frame[column])
        with naming(self.name):
            values, _ = typed_column(self.cells_of(column), Reading("number"), None)
        return values.to_numpy()

    def labels(self, name: str | None = None) -> tuple[np.ndarray, list[Notice]]:
        """Class names and notices, from a column or, with no name, from each row's file."""
        if name is not None:
            return read_labels(self.cells_of(name))
        classes = list(map(stem, self.file_rows))
        if len(set(read_labels(classes)[0])) < len(classes):
            raise InputError(f"Each file names a class, but two of {listed(self.file_rows)} have one name. Rename one.")
        return np.repeat(np.array(classes, object), list(self.file_rows.values())), []


def stem(path: FilePath) -> str:
    """A file's name without its folder and endings.

    >>> stem("data/signal.csv.gz")
    'signal'
    """
    return Path(re.sub(r"(?i)\.gz$", "", str(path))).stem


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put the file's name before any error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}. Check the path and its permissions.") from error
