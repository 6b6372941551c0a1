"""What the file formats share. Each is one subclass of `TableFile`, which reads, copies and creates its files."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core import limits
from demur._core.cells import arrow
from demur._core.cells.arrow import as_frame, far_dates_notice, is_category, with_far_dates
from demur._core.cells.relabelling import Relabelling, Spellings, relabelled
from demur._core.cells.spellings import check_names, check_width, has_names, is_among
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.totals import rows_that_are_not_data

Record = dict[str, Any]  # a row of JSON

_CELLS_AT_ONCE = 2**21  # bounds the memory of a block
_LEAST_ROWS_AT_ONCE = 500  # bounds the number of blocks of a wide file
_BYTES_PER_CELL = 8  # in memory, however well the file compresses it


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the caller knows of a file. A reader uses the parts that apply to its format."""

    wanted: Collection[str] = ()  # names that must be in the header, which help to find it
    ignored: Collection[str] = ()  # those of `wanted` whose cells are only passed through
    others_ignored: bool = False  # and so are the cells of every column that is not wanted
    columns: Sequence[str] | None = None  # the names of all columns, for a file that has no header
    encoding: str | None = None
    sheet: str | None = None  # or the tree, group or key that holds the table
    streaming: bool = False  # the file is never held whole, so the limits on its size do not apply
    remarks: bool = False  # cells past the last name are a person's remarks, not the sign of a shifted row


class TableFile(ABC):
    """An open file. It finds the cells, and leaves their meaning to `_core.cells`."""

    suffixes: tuple[str, ...]  # of the files that it can write; the first is the usual one
    has_types = True  # if not, every cell is text
    can_pack = False  # it gzips a file whose name ends in .gz

    names: list[str]
    decimal: str | None = None  # the decimal mark of numbers that are written as text, where the file shows one
    may_lack_header = False  # the names are those of a first row, which could be data
    is_taken_as_western = False  # it is not Unicode, and no encoding was named
    categories: Sequence[str] = ()  # the columns that the file itself declares to be categories

    def __init__(self, path: Path, request: Request) -> None:
        self.path = path
        self.request = request
        self.notices: list[Notice] = []  # may grow while the rows are read

    @staticmethod
    @abstractmethod
    def recognises(path: Path, start: bytes) -> bool:
        """Whether a file that starts with these bytes is in this format."""

    @abstractmethod
    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        """The cells as written, in frames of `rows` rows or else in one. The index counts data rows from 0."""

    @abstractmethod
    def table(self) -> pa.Table:
        """Every column, with the type that the file gives it, for writing."""

    @staticmethod
    @abstractmethod
    def create(table: pa.Table, target: Path, like: "TableFile | None") -> list[Notice]:
        """Write a new file. `like` is the file that the table comes from, or the first of them."""

    def as_read(self, table: pa.Table) -> pa.Table:
        """What `table` gave, with the columns of `names`."""
        return table

    def can_copy_as(self, suffix: str) -> bool:
        """Whether a copy of this very file may carry this suffix."""
        return suffix in self.suffixes or self.is_own_suffix(suffix)

    def is_own_suffix(self, suffix: str) -> bool:
        """A file in this format may always end as this one does, or in nothing."""
        return suffix in (suffix_of(self.path), "")

    def copy(self, relabelling: Relabelling, spellings: Spellings, target: Path) -> list[Notice]:
        """Write the file with new labels and the two new columns. A format overrides this to keep more than cells."""
        table = self.table()
        return self.create(relabelled(table, relabelling, spellings), target, self)

    def choose(self, what: str, parts: Collection[str], fits: Callable[[str], bool]) -> str:
        """The sheet, tree or key that was named, or else the only one that fits."""
        wanted = self.request.sheet
        if wanted is not None:
            named = [name for name in parts if has_names([name], [wanted.strip("/")])]
            if not named:
                raise InputError(f"There is no {what} {wanted!r}. The {what}s are {listed(parts)}.")
            return named[0]
        fitting = [name for name in parts if len(parts) == 1 or fits(name)]
        if len(fitting) != 1:
            raise InputError(f"The file has several {what}s: {listed(parts)}. Name the one to read (--sheet).")
        others = [name for name in parts if name not in fitting]
        if others:
            message = f"The {what} {fitting[0]!r} was read, and not {listed(others)} (--sheet)."
            self.tell(Notice("columns_left_out", message))
        return fitting[0]

    def not_data(self, columns: Sequence[pa.ChunkedArray], decimal: str | None) -> np.ndarray:
        """A mask of the totals and repeated headers among these cells as text, which are reported."""
        if self.request.remarks:  # in a check sheet, each line is known by its row
            return np.zeros(len(columns[0]), bool)
        mask, notices = rows_that_are_not_data(columns, self.names, decimal)
        for notice in notices:
            self.tell(notice)
        return mask

    def tell(self, notice: Notice | None) -> None:
        """Keep the first of the notices that differ only from their first number on."""
        if notice and _start_of(notice) not in map(_start_of, self.notices):
            self.notices.append(notice)


def _start_of(notice: Notice) -> str:
    return re.split(r"\d", notice.message, maxsplit=1)[0]


class ArrowFile(TableFile):
    """A format with typed columns, whose vectors are spread out. A subclass calls `lay_out` when it is opened."""

    may_lack_names = False
    leaves_out_ragged = False  # for formats in which lists of any length are usual, and many

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        if request.columns is not None and not self.may_lack_names:
            raise InputError("This file names its own columns. Leave out --columns.")
        self.is_named = is_among(request.wanted)  # such a column is never taken apart
        self._has_named_element = is_among(filter(None, map(arrow.vector_of, request.wanted)))

    @abstractmethod
    def stored(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """These columns of `schema`, in blocks of any size."""

    def lay_out(self, schema: pa.Schema, rows: int) -> None:
        """Name the columns, and refuse a table that is too large."""
        if not schema.names:
            raise InputError("The file has no columns. Export it again.")
        check_names(schema.names)
        self.schema = schema  # the columns as they are stored
        self.check_size(rows, rows * sum(arrow.fixed_width(field.type) or 1 for field in schema))
        self.widths = self._measured()  # of the lists that are vectors
        self._read = self._without_ragged() if self.leaves_out_ragged else schema.names
        self._spread = {name: width for name, width in self.widths.items() if width == 1 or self._is_spread(name)}
        check_width(sum(self._spread.get(name, 1) for name in self._read))
        self.check_size(rows, rows * sum(self.widths.get(name, 1) for name in self._read))
        names = [arrow.spread_names(name, self._spread.get(name, 1)) for name in self._read]
        self.names = check_names([name for own in names for name in own])
        self.categories = [field.name for field in schema if is_category(field)]

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        return in_frames(map(self._flat, self.stored(self._read)), rows, self._as_frame)

    def table(self) -> pa.Table:
        return self.with_named_elements(pa.concat_tables(self.stored(self.schema.names)))

    def with_named_elements(self, table: pa.Table) -> pa.Table:
        """The table with a vector spread out if an option names one of its elements, which may be the label."""
        named = {name: width for name, width in self._spread.items() if width > 1 and self._has_named_element(name)}
        return arrow.spread(table, named) if named else table

    def as_read(self, table: pa.Table) -> pa.Table:
        lists = {field.name for field in table.schema if arrow.is_list(field.type)}
        return arrow.spread(table, {name: self._spread[name] for name in lists & self._spread.keys()}).select(
            self.names
        )

    def check_size(self, rows: int, cells: int) -> None:
        if not self.request.streaming:
            limits.check_rows(rows)
            limits.check_bytes(_BYTES_PER_CELL * cells)

    def tell_left_out(self, names: Sequence[str], why: str) -> None:
        if names:
            self.notices.append(Notice("columns_left_out", f"Left out, {why}: {listed(map(briefly, names))}."))

    def _measured(self) -> dict[str, int]:
        lists = [field for field in self.schema if arrow.is_list(field.type)]
        fixed = {field.name: arrow.fixed_width(field.type) for field in lists if arrow.holds_numbers(field.type)}
        widths = {name: width for name, width in fixed.items() if width}
        others = pa.schema(field for field in lists if field.name not in widths)
        return widths | (arrow.widths_of(others, self.stored(others.names)) if others else {})

    def _without_ragged(self) -> list[str]:
        nested = [field.name for field in self.schema if pa.types.is_nested(field.type)]
        ragged = [name for name in nested if name not in self.widths and not self.is_named(name)]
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
            is_whole = arrow.is_list(field.type) and field.name not in self._spread
            if is_whole and arrow.holds_numbers(field.type) and self._is_ignored(field.name):
                block = block.set_column(at, field.name, arrow.as_written(block.column(at)))
        return arrow.spread(block, self._spread) if self._spread else block

    def _as_frame(self, table: pa.Table) -> pd.DataFrame:
        self.notices += [
            notice for notice in map(far_dates_notice, with_far_dates(table)) if notice not in self.notices
        ]
        return as_frame(table, exact=True)


def in_frames(
    blocks: Iterable[pa.Table], rows: int | None, convert: Callable[[pa.Table], pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """`TableFile.frames`, for a format that is read as Arrow tables of any size."""
    start = 0
    for table in regrouped(blocks, rows):
        frame = convert(table)
        frame.index = pd.RangeIndex(start, start + len(table))
        start += len(table)
        yield frame


def regrouped(blocks: Iterable[pa.Table], rows: int | None) -> Iterator[pa.Table]:
    """The same rows in tables of `rows` rows, or else in one."""
    held: list[pa.Table] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if rows is None:
            limits.check_rows(count)
        while rows is not None and count >= rows:
            joined = pa.concat_tables(held)
            yield joined.slice(0, rows)
            held = [joined.slice(rows)]
            count -= rows
    if count:
        yield pa.concat_tables(held)


def rows_at_once(cells_in_row: int) -> int:
    return max(_CELLS_AT_ONCE // max(cells_in_row, 1), _LEAST_ROWS_AT_ONCE)


def suffix_of(path: Path) -> str:
    """The ending that names a file's format.

    >>> suffix_of(Path("Signal.JSONL.gz"))
    '.jsonl'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def refusing_damage(what: str, *errors: type[Exception]) -> Iterator[None]:
    """Refuse a file for which its library raises one of these. Memory that runs out is no damage, unless listed."""
    try:
        yield
    except errors as error:
        if isinstance(error, InputError) or (isinstance(error, MemoryError) and MemoryError not in errors):
            raise
        cause = briefly(" ".join(str(error).split()) or type(error).__name__)
        raise InputError(f"This is not {what}, or it is damaged or cut short ({cause}). Save it again.") from error
