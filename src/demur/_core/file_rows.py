"""Rows as a person finds them: by their file, and by their number in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd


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

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        """The `keys` of these rows. `row` counts from 1 in each file."""
        starts = np.cumsum([0, *self.counts.values()])
        file = np.searchsorted(starts, positions, side="right") - 1
        columns = {"row": positions - starts[file] + 1, "file": np.array(list(self.counts), object)[file]}
        return pd.DataFrame({key: columns[key] for key in self.keys})

    def where(self, position: int) -> str:
        """A row as a message names it.

        >>> FileRows({"a.csv": 10, "b.csv": 5}).where(12)
        '3 of b.csv'
        """
        return " of ".join(map(str, self.places(np.array([position])).iloc[0]))
