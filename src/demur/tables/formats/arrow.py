"""What the formats with typed columns share: they are read as Arrow tables, whose vectors are spread out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from demur._core import limits
from demur._core.cells import vectors
from demur._core.cells.column_names import check_names, check_width, has_names, is_among
from demur._core.cells.from_arrow import as_frame, far_dates_notice, is_category, with_far_dates
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.formats.protocols import Request, in_frames

_CELLS_AT_ONCE = 2**21  # bounds the memory of a block
_LEAST_ROWS_AT_ONCE = 500  # bounds the number of blocks of a wide file
_BYTES_PER_CELL = 8  # in memory, however well the file compresses it


class ArrowFile(ABC):
    """A `Reader`, once a subclass has called `lay_out`. `schema` has the columns as they are stored."""

    decimal: str | None = None
    may_lack_header = False
    leaves_out_ragged = False  # for formats in which lists of any length are usual, and many

    def __init__(self, path: Path, request: Request) -> None:
        self.path = path
        self.request = request
        self.notices: list[Notice] = []
        self.is_named = is_among(request.wanted)  # such a column is never taken apart
        self._has_named_element = is_among(filter(None, map(vectors.vector_of, request.wanted)))

    @abstractmethod
    def stored(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """These columns of `schema`, in blocks of any size."""

    def lay_out(self, schema: pa.Schema, rows: int, widths: Mapping[str, int] | None = None) -> None:
        """Name the columns, and refuse a table that is too large. Without `widths`, the lists are measured."""
        if not schema.names:
            raise InputError("The file has no columns. Export it again.")
        check_names(schema.names)
        self.schema = schema
        self.check_size(rows, rows * sum(vectors.fixed_width(field.type) or 1 for field in schema))
        self._widths = dict(self._measured() if widths is None else widths)
        self._read = self._without_ragged() if self.leaves_out_ragged else schema.names
        self._spread = {name: width for name, width in self._widths.items() if width == 1 or self._is_spread(name)}
        check_width(sum(self._spread.get(name, 1) for name in self._read))
        self.check_size(rows, rows * sum(self._widths.get(name, 1) for name in self._read))
        names = [vectors.spread_names(name, self._spread.get(name, 1)) for name in self._read]
        self.names = check_names([name for own in names for name in own])
        self.categories = [field.name for field in schema if is_category(field)]

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        return in_frames(map(self._flat, self.stored(self._read)), rows, self._as_frame)

    def whole(self) -> pa.Table:
        """Every column as it is stored, for writing."""
        return self.with_named_elements(pa.concat_tables(self.stored(self.schema.names)))

    def with_named_elements(self, table: pa.Table) -> pa.Table:
        """The table with a vector spread out if an option names one of its elements, which may be the label."""
        named = {name: width for name, width in self._spread.items() if width > 1 and self._has_named_element(name)}
        return vectors.spread(table, named) if named else table

    def as_read(self, table: pa.Table) -> pa.Table:
        """A table from `whole`, with the columns of `names`."""
        return vectors.spread(table, self._spread).select(self.names)

    def check_size(self, rows: int, cells: int) -> None:
        if not self.request.streaming:
            limits.check_rows(rows)
            limits.check_bytes(_BYTES_PER_CELL * cells)

    def refuse_columns_option(self, what: str) -> None:
        if self.request.columns is not None:
            raise InputError(f"{what} names its own columns. Leave out --columns.")

    def tell_left_out(self, names: Sequence[str], why: str) -> None:
        if names:
            self.notices.append(Notice("columns_left_out", f"Left out, {why}: {listed(map(briefly, names))}."))

    def _measured(self) -> dict[str, int]:
        lists = [field for field in self.schema if vectors.is_list(field.type)]
        fixed = {field.name: vectors.fixed_width(field.type) for field in lists if vectors.holds_numbers(field.type)}
        widths = {name: width for name, width in fixed.items() if width}
        others = pa.schema(field for field in lists if field.name not in widths)
        return widths | (vectors.widths_of(others, self.stored(others.names)) if others else {})

    def _without_ragged(self) -> list[str]:
        nested = [field.name for field in self.schema if pa.types.is_nested(field.type)]
        ragged = [name for name in nested if name not in self._widths and not self.is_named(name)]
        self.tell_left_out(ragged, "since their rows are not numbers of one length")
        if len(ragged) == len(self.schema):
            raise InputError(f"The rows of {listed(ragged)} are not numbers of one length. Pad them, or sum them up.")
        return [name for name in self.schema.names if name not in ragged]

    def _is_spread(self, name: str) -> bool:
        return not self.is_named(name) and (self._has_named_element(name) or not self.request.others_ignored)

    def _is_ignored(self, name: str) -> bool:
        if self.is_named(name):
            return has_names(list(self.request.ignored), [name])
        return self.request.others_ignored

    def _flat(self, block: pa.Table) -> pa.Table:
        """Lists of numbers that are only passed through become text here, which pandas would be slow to make."""
        for at, field in enumerate(block.schema):
            is_whole = vectors.is_list(field.type) and field.name not in self._spread
            if is_whole and vectors.holds_numbers(field.type) and self._is_ignored(field.name):
                block = block.set_column(at, field.name, vectors.as_written(block.column(at)))
        return vectors.spread(block, self._spread) if self._spread else block

    def _as_frame(self, table: pa.Table) -> pd.DataFrame:
        self.notices += [
            notice for notice in map(far_dates_notice, with_far_dates(table)) if notice not in self.notices
        ]
        return as_frame(table, exact=True)


def rows_at_once(cells_in_row: int) -> int:
    return max(_CELLS_AT_ONCE // max(cells_in_row, 1), _LEAST_ROWS_AT_ONCE)
