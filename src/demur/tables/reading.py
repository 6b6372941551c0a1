"""From the cells of files to a table: one file, several, or chunks that are all typed alike."""

import difflib
import json
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from demur._core import limits
from demur._core.cells.arrow import arrow_strings
from demur._core.cells.kinds import Kind, as_numbers
from demur._core.cells.numbers_and_dates import plain_floats
from demur._core.cells.parsing import IGNORED, AmbiguousError, Reading, mark_typed, typed_column
from demur._core.cells.spellings import find_columns, fold, read_labels, same_names
from demur._core.errors import InputError, Notice, briefly, listed
from demur._core.labels import COLLECTIONS
from demur.tables.csv_writing import in_slices
from demur.tables.exports import bookkeeping_in
from demur.tables.formats.base import Request, TableFile
from demur.tables.formats.physics import Hdf5File
from demur.tables.formats.registry import open_reader
from demur.tables.layout import NO_HEADER_ADVICE

FilePath = str | os.PathLike[str]

_Typed = tuple[pd.Series, Reading]
_MANY_COLUMNS = 1_000
_COLUMNS_AT_ONCE = 100  # one that is not plain numbers sends only so many down the slower road
# However small the chunks are, a column's reading is settled on this many rows, or on as many as hold this many cells.
_SETTLING_ROWS = 10_000
_SETTLING_CELLS = 2_000_000
_NAMES_COMPARED = 10  # bounds the search for near misses in a wide table

_WIDEST_FIRST = ["text", "category", "date", "number", "empty"]  # where files disagree, the first of these wins

_NOT_THERE = (OSError, LookupError, TypeError, ValueError)  # the file has gone, is of another kind, or has no names


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """The index of `frame` counts data rows from 0, and runs on through files and chunks."""

    name: str
    frame: pd.DataFrame
    readings: dict[str, Reading]
    notices: list[Notice]
    file_rows: dict[str, int]
    written: list[pd.DataFrame] = field(repr=False)  # each file's cells, with the columns of `frame`
    is_taken_as_western: bool = False  # see `TableFile`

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

    def labels(self, name: str | None = None, classes: Sequence[str] | None = None) -> tuple[np.ndarray, list[Notice]]:
        """Class names and notices, from a column or, with no name, from each row's file."""
        if name is not None:
            with naming(f"{self.name}, column {self.column(name)!r}"):
                return read_labels(self.cells_of(name), classes=classes)
        stems = list(map(stem, self.file_rows))
        if len(set(same_names(stems))) < len(stems):
            raise InputError(f"Each file names a class, but two of {listed(self.file_rows)} have one name. Rename one.")
        rows = np.array(list(self.file_rows.values()))
        names, notices = (np.array(stems, object), []) if classes is None else read_labels(stems, rows, classes=classes)
        return np.repeat(names, rows), notices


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


class ReadOptions(TypedDict, total=False):
    """The columns that are named in `expect`, `ignore` and `kinds` must be there."""

    expect: Collection[str]  # stay text if they cannot be typed, as labels may
    ignore: Collection[str]  # always stay text
    kinds: Mapping[str, Kind] | None  # these columns get these kinds and names, and all others are ignored
    columns: Sequence[str] | None  # the names of all columns, for a file that has no header
    encoding: str | None
    sheet: str | None


def read_table(path: FilePath, **options: Unpack[ReadOptions]) -> Table:
    """Read a file in any of the `FORMATS`."""
    return read_tables([path], **options)


def read_tables(paths: Sequence[FilePath], **options: Unpack[ReadOptions]) -> Table:
    """Read files with the same columns, in any order, as one table."""
    if not paths or len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError(f"Give one or more files, each once, not {listed(map(str, paths)) or 'none'}.")
    files = [_TypedFile(path, streaming=False, **options) for path in paths]
    return files[0].read() if len(files) == 1 else _joined(files)


def read_chunks(path: FilePath, *, rows: int = 100_000, **options: Unpack[ReadOptions]) -> Iterator[Table]:
    """Read a file as tables of `rows` rows, all typed alike. Each notice comes once."""
    if rows < 1:
        raise InputError(f"rows must be at least 1, not {rows!r}.")
    told: set[Notice] = set()
    for table in _TypedFile(path, streaming=True, **options).chunks(rows):
        yield replace(table, notices=[notice for notice in table.notices if notice not in told])
        told.update(table.notices)


def read_cells(path: Path, request: Request) -> pd.DataFrame:
    """A small table that a person has worked in, as the file has it. The wanted columns carry exactly those names."""
    reader = open_reader(path, request)
    renamed = {own: name for name, own in find_columns(request.wanted, reader.names).items()}
    rows = [row.tolist() for cells in reader.frames(None) for row in cells.to_numpy(object)]
    return pd.DataFrame(rows, columns=[renamed.get(own, own) for own in reader.names], dtype=object)


class _TypedFile:
    """A reader, the table's name for each of its columns, and the reading that a column has to follow, if any."""

    def __init__(
        self,
        path: FilePath,
        *,
        streaming: bool,
        expect: Collection[str] = (),
        ignore: Collection[str] = (),
        kinds: Mapping[str, Kind] | None = None,
        **options: Any,
    ) -> None:
        self.name = str(path)
        known = kinds or {}
        wanted = [*expect, *ignore, *known]
        request = Request(
            wanted=wanted, ignored=ignore, others_ignored=kinds is not None, streaming=streaming, **options
        )
        with naming(self.name):
            self.reader = open_reader(Path(path), request)
            found = _find_wanted(wanted, self.reader)
            renamed = {found[name]: name for name in known}
            if len(renamed) < len(known):
                raise InputError(f"Some of the columns {listed(known)} differ only in case, and one is missing.")
        self.names = {own: renamed.get(own, own) for own in self.reader.names}
        self.expected = {self.names[found[name]] for name in expect} - set(known)
        ignored = {self.names[found[name]] for name in ignore}
        ignored |= {self.names[own] for own in bookkeeping_in(self.reader.names)} - set(known)
        if kinds is not None:
            ignored |= set(self.names.values()) - self.expected - set(kinds)
        self.fixed = {self.names[own]: Reading("category") for own in self.reader.categories}
        self.fixed |= {name: Reading(kind) for name, kind in known.items()}
        self.fixed |= dict.fromkeys(ignored, IGNORED)

    def align(self, first: Self) -> None:
        """Take on the first file's spelling of the column names."""
        with naming(f"{self.name} must have the columns of {first.name}"):
            found = find_columns(list(first.names.values()), list(self.names.values()))
            theirs = {mine: name for name, mine in found.items()}
            only_mine = [name for name in self.names.values() if name not in theirs]
            only_theirs = list(found)[len(theirs) :]
            if only_mine or only_theirs:
                raise InputError(f"Only one of them has {listed(map(briefly, only_mine or only_theirs))}.")
        self.names = {own: theirs[mine] for own, mine in self.names.items()}
        self.expected = first.expected
        self.fixed = first.fixed

    def read(self) -> Table:
        with naming(self.name):
            (cells,) = self._frames(None)
            return self._table(cells, typed={})

    def chunks(self, rows: int) -> Iterator[Table]:
        settling_rows = min(_SETTLING_ROWS, _SETTLING_CELLS // len(self.names))
        with naming(self.name):
            for at, cells in enumerate(self._frames(rows * math.ceil(settling_rows / rows))):
                table = self._table(cells, typed=self._settle(cells) if at == 0 else {})
                for name, reading in table.readings.items():
                    if reading.style != self.fixed[name].style:
                        self.fixed[name] = replace(self.fixed[name], style=reading.style)
                yield from _split(table, rows)

    def _frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        has_rows = False
        for cells in self.reader.frames(rows):
            has_rows = True
            cells.columns = list(self.names.values())
            yield cells
        if not has_rows:
            raise InputError("There is a header but no rows. Export the file again with its data.")

    def _table(self, cells: pd.DataFrame, *, typed: dict[str, _Typed]) -> Table:
        """`typed` has the columns that have been typed already."""
        columns = {}
        readings = {}
        is_wide = cells.shape[1] > max(len(cells), _MANY_COLUMNS)
        fractions = self._fractions(cells) if is_wide and not typed and not self.fixed else {}
        for name in self.names.values():
            if name in fractions:
                columns[name] = fractions[name]
                readings[name] = Reading("number", self.reader.decimal)
                continue
            values, readings[name] = typed.get(name) or self._typed(cells[name])
            columns[name] = values.array if values.dtype == float else values  # an array is not aligned, which is slow
        notices = [*self.reader.notices, *(reading.notice for reading in readings.values() if reading.notice)]
        return Table(
            name=self.name,
            frame=pd.DataFrame(columns, index=cells.index, copy=is_wide),  # a copy joins the columns in one block
            readings=readings,
            notices=[Notice(notice.code, f"{self.name}: {notice}") for notice in notices],
            file_rows={self.name: len(cells)},
            written=[cells],
            is_taken_as_western=self.reader.is_taken_as_western,
        )

    def _fractions(self, cells: pd.DataFrame) -> dict[str, np.ndarray]:
        """The columns of plain numbers with decimals, read many at a time. Whole numbers may be codes, and wait."""
        names = [name for name, dtype in cells.dtypes.items() if isinstance(dtype, pd.StringDtype)]
        found: dict[str, np.ndarray] = {}
        for start in range(0, len(names), _COLUMNS_AT_ONCE):
            batch = names[start : start + _COLUMNS_AT_ONCE]
            joined = pa.concat_arrays([arrow_strings(cells[name]) for name in batch])
            floats = plain_floats(pd.Series(pd.arrays.ArrowExtensionArray(joined)), self.reader.decimal, codes=True)
            if floats is not None:
                by_column = zip(batch, floats.reshape(len(batch), -1), strict=True)
                found |= {name: values for name, values in by_column if (values > np.floor(values)).any()}
        return found

    def _typed(self, cells: pd.Series) -> _Typed:
        """An expected column, such as the labels, may mix numbers and words: it then stays text, with no notice."""
        like = self.fixed.get(cells.name)
        if like or cells.name not in self.expected:
            return typed_column(cells, like, self.reader.decimal)
        try:
            values, reading = typed_column(cells, None, self.reader.decimal)
        except InputError:
            if any(isinstance(cell, COLLECTIONS) for cell in cells):
                raise InputError(
                    f"Column {briefly(cells.name)!r} holds lists, but demur takes one label or value for each row. "
                    "If rows have several tags, give the column to --tags. If they are votes, give it to --votes."
                ) from None
            return typed_column(cells, Reading("category"), None)
        return values, replace(reading, notice=None)

    def _settle(self, first: pd.DataFrame) -> dict[str, _Typed]:
        """Fix each column's reading. Returns the columns of the first frame that showed theirs, typed.

        For one that starts empty or ambiguous, a second pass looks as far ahead as it takes, and holds nothing.
        """
        ambiguities: dict[str, AmbiguousError] = {}
        typed = self._settled_by(first, list(self.names.values()), ambiguities)
        unsettled = [name for name in self.names.values() if name not in typed]
        ahead = islice(self._frames(len(first)), 1, None)
        while unsettled and (cells := next(ahead, None)) is not None:
            settled = self._settled_by(cells, unsettled, ambiguities)
            unsettled = [name for name in unsettled if name not in settled]
        for name in unsettled:
            if name in ambiguities:
                raise ambiguities[name]
            self.fixed[name] = Reading("empty")
        return typed

    def _settled_by(
        self, cells: pd.DataFrame, names: list[str], ambiguities: dict[str, AmbiguousError]
    ) -> dict[str, _Typed]:
        """Fix the reading of those columns whose cells show it, and return them. Note the ambiguities of others."""
        settled = {}
        for name in names:
            try:
                values, reading = self._typed(cells[name])
            except AmbiguousError as error:
                ambiguities.setdefault(name, error)
                continue
            knows_kind = name in self.fixed or reading.kind != "empty"
            knows_style = reading.style is not None or name not in ambiguities
            if knows_kind and knows_style:
                self.fixed[name] = reading
                settled[name] = (values, reading)
        return settled


def _find_wanted(wanted: list[str], reader: TableFile) -> dict[str, str]:
    """Each wanted name's column. If the header has nothing like them, it may be no header."""
    try:
        return find_columns(wanted, reader.names)
    except InputError as error:
        names = list(map(fold, reader.names))
        is_typo = any(difflib.get_close_matches(fold(name), names, 1) for name in wanted[:_NAMES_COMPARED])
        if reader.may_lack_header and not is_typo:
            raise InputError(f"{error} If the file has no header, {NO_HEADER_ADVICE}.") from None
        raise


def _split(table: Table, rows: int) -> Iterator[Table]:
    if len(table.frame) <= rows:
        yield table
        return
    (cells,) = table.written
    for start in range(0, len(cells), rows):
        frame = table.frame.iloc[start : start + rows]
        yield replace(
            table, frame=frame, file_rows={table.name: len(frame)}, written=[cells.iloc[start : start + rows]]
        )


def _joined(files: list[_TypedFile]) -> Table:
    """The files' rows in turn. A column that they read differently is typed again in the way that suits them all."""
    first = files[0]
    for file in files[1:]:
        file.align(first)
    tables = [file.read() for file in files]
    limits.check_rows(sum(len(table.frame) for table in tables))
    columns = {}
    readings = {}
    notices = [notice for table in tables for notice in table.notices]
    for name in first.names.values():
        own = [table.readings[name] for table in tables]
        reading = min(own, key=lambda one: _WIDEST_FIRST.index(one.kind))
        if len({(one.kind, one.unit) for one in own}) == 1:
            parts = [table.frame[name] for table in tables]
        else:
            parts = [_typed_like(reading, name, file, table) for file, table in zip(files, tables, strict=True)]
        columns[name] = pd.concat(parts, ignore_index=True)
        readings[name] = reading
        with_values = [table.name for table in tables if table.readings[name].kind in ("number", "date")]
        if with_values and reading.kind in ("category", "text") and name not in first.expected:
            why = f"Column {name!r} holds numbers or dates in {listed(with_values)} but not in the other files"
            notices.append(Notice("mixed_column", f"{why}, so it is read as words. Correct it if that is a slip."))
    return Table(
        name=", ".join(table.name for table in tables),
        frame=pd.DataFrame(columns, copy=False),
        readings=readings,
        notices=notices,
        file_rows={table.name: len(table.frame) for table in tables},
        written=[cells[list(columns)] for table in tables for cells in table.written],
        is_taken_as_western=any(table.is_taken_as_western for table in tables),
    )


def _typed_like(reading: Reading, name: str, file: _TypedFile, table: Table) -> pd.Series:
    """The column in the shared kind and unit. Each file keeps its own decimal mark and order of dates."""
    with naming(table.name):
        values, _ = typed_column(table.cells_of(name), Reading(reading.kind, unit=reading.unit), file.reader.decimal)
    return values


def code_names(path: Path, request: Request, column: str) -> dict[str, str]:
    """By code, the names in an enum of HDF5, or in a ClassLabel that Hugging Face's datasets saved as Parquet."""
    with suppress(*_NOT_THERE):
        if Hdf5File.recognises(path, b""):
            enum = Hdf5File(path, request).places[column].dtype.metadata["enum"]  # type: ignore[index]
            return {str(code): name for name, code in enum.items()}
        features = json.loads(pq.read_schema(path).metadata[b"huggingface"])["info"]["features"]
        return {str(code): name for code, name in enumerate(features[column]["names"])}
    return {}
