"""Turns a table into the two views that the default learners read. It never sees the labels."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import Kind, kinds_of_columns
from demur._core.errors import InputError, listed
from demur.pretrained.column_vectors import EmbeddedTable, plain_table
from demur.pretrained.identity import Pretrained
from demur.scoring.columns import Bag, CategoryEncoder, NumberEncoder, TextEncoder, VectorEncoder
from demur.scoring.features import as_frame, evenly_spaced, is_bag, take
from demur.scoring.protocols import ColumnEncoder, ColumnEncoderType, Features, Matrix, Widths

COLUMN_ENCODERS: list[ColumnEncoderType] = [NumberEncoder, CategoryEncoder, TextEncoder]
_ROWS_FOR_LENGTH = 2_000  # bounds the rows that are encoded only to measure their length


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoder:
    """The features of several column encoders, side by side.

    `kinds` maps the name of each column in use to how it is read. An array's columns are named by position. It is
    empty for a wide sparse matrix, which is read whole, and the paths of pictures are read as text. The design is
    divided by `length`, so that its rows have a mean squared length of about 1 on any table.
    """

    kinds: dict[str, Kind]
    parts: tuple[ColumnEncoder, ...]
    length: float

    @classmethod
    def fit(cls, X: Any) -> Self:
        if is_bag(X):
            return cls(kinds={}, parts=(Bag.fit(X),), length=1.0)
        X = as_frame(X)
        table = plain_table(X)
        all_kinds = kinds_of_columns(table)
        kinds: dict[str, Kind] = {name: kind for name, kind in all_kinds.items() if kind != "empty"}
        of_vectors = VectorEncoder.fit(X, kinds) if isinstance(X, EmbeddedTable) else []
        if not kinds and not of_vectors:
            raise InputError("No feature column has any value. demur needs features that help to predict the label.")
        parts = tuple(part for encoder_type in COLUMN_ENCODERS for part in encoder_type.fit(table, kinds))
        kinds |= {part.column: "text" for part in of_vectors if part.column not in kinds}
        unscaled = cls(kinds=kinds, parts=(*parts, *of_vectors), length=1.0)

        sample = take(X, evenly_spaced(len(table), _ROWS_FOR_LENGTH))
        design = unscaled.transform(sample).design
        length = float(np.sqrt((design * design).sum() / len(sample)))
        return replace(unscaled, length=length) if length > 0 else unscaled

    @property
    def widths(self) -> Widths:
        return Widths(
            values=sum(part.widths.values for part in self.parts),
            design=sum(part.widths.design for part in self.parts),
        )

    @property
    def pretrained(self) -> dict[str, Pretrained]:
        """By column, the model whose vectors it needs. `transform` then takes an `EmbeddedTable`."""
        return {part.column: part.model for part in self.parts if isinstance(part, VectorEncoder)}

    @property
    def plain_numbers(self) -> tuple[str, ...] | None:
        """The columns in use, if they are all numbers."""
        first, *others = self.parts
        return first.numbers if isinstance(first, NumberEncoder) and not first.dates and not others else None

    def unseen(self, table: pd.DataFrame) -> dict[str, int]:
        """For each category column, how many cells hold a value that training did not see twice."""
        categories = [part for part in self.parts if isinstance(part, CategoryEncoder)]
        return {name: count for part in categories for name, count in part.unseen(table).items()}

    def transform(self, X: Any, *, for_trees: bool = False) -> Features:
        """With `for_trees`, only the values are complete. X may be an array of the `plain_numbers`."""
        if isinstance(X, np.ndarray) and self.plain_numbers:
            values = np.where(np.isfinite(X), X.astype(float), np.nan)
            return Features(
                values=values, design=cast(NumberEncoder, self.parts[0]).scaler.transform(values) / self.length
            )
        table = as_frame(plain_table(X)) if self.kinds else X
        missing = [name for name in self.kinds if name not in table]
        if missing:
            raise InputError(f"The model needs the column {listed(missing)}, which the data lacks.")
        blocks = []
        for part in self.parts:
            if for_trees and isinstance(part, NumberEncoder):
                blocks.append(part.for_trees(table))
            else:
                blocks.append(part.transform(X if isinstance(part, VectorEncoder) else table))

        categories: list[int] = []
        offset = 0
        for block in blocks:
            categories += [offset + column for column in block.categories]
            offset += block.values.shape[1]
        return Features(
            values=_side_by_side([block.values for block in blocks]),
            design=_side_by_side([block.design for block in blocks]) / self.length,
            categories=tuple(categories),
        )


def _side_by_side(blocks: list[Matrix]) -> Any:
    """Sparse if any block is."""
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)
