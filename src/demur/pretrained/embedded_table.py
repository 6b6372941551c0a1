"""A table together with the vectors of its texts and pictures. The default learners take it in place of the table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur.pretrained.vectors import ColumnVectors


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbeddedTable:
    """A column of pictures is empty in `table`, since a file's name and folder often give its label away."""

    table: pd.DataFrame
    columns: Mapping[str, ColumnVectors]
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(cls, table: pd.DataFrame, columns: Mapping[str, ColumnVectors], notices: tuple[Notice, ...] = ()) -> Self:
        table = table.copy(deep=False)
        for name, column in columns.items():
            if column.model.medium == "picture":
                table[name] = np.nan
        return cls(table=table, columns=columns, notices=notices)

    @property
    def shape(self) -> tuple[int, int]:
        """Each dimension counts as a column, since it costs as much."""
        rows, columns = self.table.shape
        return rows, columns + sum(column.vectors.shape[1] for column in self.columns.values())

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        columns = {name: replace(column, vectors=column.vectors[rows]) for name, column in self.columns.items()}
        return replace(self, table=self.table.iloc[rows], columns=columns)


def plain_table(X: Any) -> Any:
    """X without any vectors."""
    return X.table if isinstance(X, EmbeddedTable) else X


def with_table(X: Any, table: Any) -> Any:
    """This table of the same rows, with any vectors that X has for its columns."""
    if not isinstance(X, EmbeddedTable):
        return table
    return replace(X, table=table, columns={name: column for name, column in X.columns.items() if name in table})


def comparable(X: Any) -> Any:
    """The table in which to look for copies. Texts are known by their words, and pictures by their vectors."""
    if not isinstance(X, EmbeddedTable):
        return X
    parts = [X.table.reset_index(drop=True)]
    for name, column in X.columns.items():
        if column.model.medium == "picture":
            numbers = column.vectors.astype(np.float32)
            # Two pictures that could not be opened are not one picture, so each gets a point of its own.
            absent = ~column.present
            spread = 1 / np.sqrt(numbers.shape[1])
            numbers[absent] = np.random.default_rng(0).normal(scale=spread, size=numbers[absent].shape)
            parts.append(pd.DataFrame(numbers).add_prefix(f"{name} (picture):"))
    return pd.concat(parts, axis=1) if len(parts) > 1 else X.table


def rows_without_evidence(X: Any) -> np.ndarray:
    """The positions of the rows that have no picture, and nothing else either.

    The learners would place them somewhere between the classes, and could be sure of any one.
    """
    if not isinstance(X, EmbeddedTable) or all(column.model.medium == "text" for column in X.columns.values()):
        return np.empty(0, dtype=int)
    has_vector = np.any([column.present for column in X.columns.values()], axis=0)
    return np.flatnonzero(~has_vector & X.table.isna().all(axis=1).to_numpy())
