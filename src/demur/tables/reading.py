"""Tables from files: typed features, the cells as they were written, and an account of the reading."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core import limits
from demur._core.cells.column_names import find_columns
from demur._core.cells.kinds import Kind, as_numbers, as_text
from demur._core.cells.parsing import AmbiguousError, Reading, _finite, typed_column
from demur._core.cells.spellings import read_labels
from demur._core.errors import InputError, Notice, listed
from demur.tables.csv_writing import Written
from demur.tables.delimited import Delimited, check_bytes
from demur.tables.typed import Parquet, Workbook

FilePath = str | os.PathLike[str]
_Cells = Callable[[list[str]], pd.DataFrame]
_NO_ROWS = "There is a header but no rows. Export the file again with its data."
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """A table as read. The frames' index counts data rows from 0, and runs on through files and chunks."""

    name: str
    frame: pd.DataFrame
    readings: dict[str, Reading]
    notices: list[Notice]
    file_rows: dict[str, int]
    _cells: _Cells = field(repr=False)
    _echo: Callable[[list[str]], Iterator[Written]] | None = field(default=None, repr=False)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Every cell as written. Plain numbers in a text file are read again for this, on first use."""
        return self._cells(list(self.frame.columns))

    def echo(self) -> Iterator[Written]:
        """Every cell as written, a bounded part at a time. A text file is read again for this."""
        names = list(self.frame.columns)
        return self._echo(names) if self._echo else iter([self.cells])

    @property
    def files(self) -> np.ndarray:
        """The file of each row."""
        return np.repeat(np.array(list(self.file_rows), object), list(self.file_rows.values()))

    def column(self, name: str) -> str:
        """The column's name as the table spells it."""
        with _naming(self.name):
            return find_columns([name], list(self.frame.columns))[name]

    def cells_of(self, name: str) -> pd.Series:
        """One column as written, at no cost if it was expected."""
        return self._cells([self.column(name)]).iloc[:, 0]

    def numbers(self, name: str) -> np.ndarray:
        """A column that has to hold numbers, such as scores."""
        if self.readings[self.column(name)].kind == "number":
            return as_numbers(self.frame[self.column(name)])
        cells = self.cells_of(name)
        with _naming(self.name):
            return typed_column(cells, Reading("number"), None)[0].to_numpy()

    def labels(self, name: str | None = None) -> tuple[np.ndarray, list[Notice]]:
        """Class names and notices, from a column or, with no name, from each row's file."""
        if name is not None:
            return read_labels(self.cells_of(name))
        classes = list(map(stem, self.file_rows))
        if len(set(read_labels(classes)[0])) < len(classes):
            raise InputError(f"Each file names a class, but two of {listed(self.file_rows)} have one name. Rename one.")
        return np.repeat(np.array(classes, object), list(self.file_rows.values())), []


def stem(path: FilePath) -> str:
    """
    >>> stem("data/signal.csv.gz")
    'signal'
    """
    return Path(re.sub(r"(?i)\.gz$", "", str(path))).stem


def read_table(
    path: FilePath,
    *,
    expect: Collection[str] = (),
    ignore: Collection[str] = (),
    kinds: Mapping[str, Kind] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a CSV, TSV, xlsx or Parquet file.

    The columns named in `expect`, `ignore` and `kinds` must be there. An expected column stays text if it cannot be
    typed, as labels may; an ignored one always does. With `kinds`, those columns are read as those kinds and carry
    those names, and all others are ignored.
    """
    return read_tables([path], expect=expect, ignore=ignore, kinds=kinds, encoding=encoding, sheet=sheet)


def read_tables(
    paths: Sequence[FilePath],
    *,
    expect: Collection[str] = (),
    ignore: Collection[str] = (),
    kinds: Mapping[str, Kind] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read files with the same columns, in any order, as one table. The options are those of `read_table`."""
    if len({os.path.realpath(path) for path in paths}) < max(len(paths), 1):
        raise InputError(f"Give one or more files, each once, not {listed(map(str, paths)) or 'none'}.")
    files = [_File(path, expect, ignore, kinds, encoding, sheet, streaming=False) for path in paths]
    for file in files[1:]:
        file.align(files[0])
    tables = [file.read() for file in files]
    return tables[0] if len(files) == 1 else _joined(files, tables)


def read_chunks(
    path: FilePath,
    *,
    rows: int = 100_000,
    expect: Collection[str] = (),
    ignore: Collection[str] = (),
    kinds: Mapping[str, Kind] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Iterator[Table]:
    """Read a file as tables of `rows` rows, all typed alike. Each notice comes once."""
    if rows < 1:
        raise InputError(f"rows must be at least 1, not {rows!r}.")
    file = _File(path, expect, ignore, kinds, encoding, sheet, streaming=True)
    told: set[Notice] = set()
    with _naming(file.name):
        file.settle(rows)
        for table in file.chunks(rows):
            yield replace(table, notices=[notice for notice in table.notices if notice not in told])
            told.update(table.notices)


def read_text_cells(
    path: FilePath, *, expect: Collection[str], encoding: str | None = None, sheet: str | None = None
) -> pd.DataFrame:
    """A small table that a person has worked in, as strings. The expected columns carry exactly those names."""
    with _naming(str(path)):
        source = _open(Path(path), expect, encoding, sheet, streaming=False, notes=True)
        names = {theirs: name for name, theirs in find_columns(expect, source.names).items()}
        blocks = [block.map(as_text) for block in source.blocks(source.names)] or [pd.DataFrame(columns=source.names)]
    return pd.concat(blocks, ignore_index=True).astype(object).rename(columns=names)


class _File:
    """An open file, with the reading that each column has to follow, where there is one."""

    def __init__(
        self,
        path: FilePath,
        expect: Collection[str],
        ignore: Collection[str],
        kinds: Mapping[str, Kind] | None,
        encoding: str | None,
        sheet: str | None,
        *,
        streaming: bool,
    ) -> None:
        self.name = str(path)
        wanted = [*expect, *ignore, *(kinds or ())]
        with _naming(self.name):
            self.source = _open(Path(path), wanted, encoding, sheet, streaming)
            found = find_columns(wanted, self.source.names)
            if len({found[name] for name in kinds or ()}) < len(kinds or ()):
                raise InputError(f"Some of the columns {listed(kinds or ())} differ only in case, and one is missing.")
        renamed = {found[name]: name for name in kinds or ()}
        self.names = {name: renamed.get(name, name) for name in self.source.names}  # the file's to the table's
        self.expected = {self.names[found[name]] for name in expect} - set(kinds or ())
        ignored = {self.names[found[name]] for name in ignore}
        if kinds is not None:
            ignored |= set(self.names.values()) - self.expected - set(kinds)
        declared = self.source.categories if isinstance(self.source, Parquet) else ()
        self.likes = {self.names[name]: Reading("category") for name in declared}
        self.likes |= {name: Reading(kind) for name, kind in (kinds or {}).items()}
        self.likes |= dict.fromkeys(ignored, Reading("category", "ignored"))

    def align(self, first: "_File") -> None:
        """Take on the first file's spelling of the column names."""
        with _naming(f"{self.name} must have the columns of {first.name}"):
            found = find_columns(list(first.names.values()), list(self.names.values()))
            theirs = {mine: name for name, mine in found.items()}
            if odd := [name for name in self.names.values() if name not in theirs] or list(found)[len(theirs) :]:
                raise InputError(f"Only one of them has {listed(odd)}.")
        self.names = {name: theirs[mine] for name, mine in self.names.items()}
        self.expected, self.likes = first.expected, first.likes

    def blocks(self, names: Collection[str], numbers: Collection[str] = ()) -> Iterator[pd.DataFrame]:
        wanted = set(names)
        own = [name for name, shown in self.names.items() if shown in wanted]
        for block in self.source.blocks(own, {name for name in own if self.names[name] in numbers}):
            yield block.set_axis([self.names[name] for name in block.columns], axis=1)

    def plain_numbers(self) -> set[str]:
        names = self.source.plain_numbers() if isinstance(self.source, Delimited) else ()
        plain = {self.names[name] for name in names} - self.expected
        return {name for name in plain if name not in self.likes or self.likes[name].kind == "number"}

    def read(self) -> Table:
        with _naming(self.name):
            _check_rows(self.source.rows if isinstance(self.source, Parquet) else 0)
            plain = self.plain_numbers()
            parts: dict[str, list[pd.Series]] = {name: [] for name in self.names.values()}
            rows = 0
            for block in self.blocks(parts, plain):
                _check_rows(rows := rows + len(block))
                for name, column in block.items():
                    parts[name].append(column)
            if not rows:
                raise InputError(_NO_ROWS)
            failed = [name for name in parts if name in plain and any(p.dtype.kind not in "iuf" for p in parts[name])]
            cells = {name: pd.concat(parts.pop(name), ignore_index=True) for name in list(parts)}
            parsed = {name: cells.pop(name).astype(float) for name in plain.difference(failed)}
            cells |= dict(self._read_again(failed).items())
            table = self.table(parsed, cells, self._read_again)
        last = (as_text(column.iloc[-1]).strip() for column in cells.values())
        for word in filter(_TOTAL.fullmatch, last):
            if sum((column.astype(object) == word).sum() for column in cells.values()) <= 1:
                message = f"The last row of {self.name} says {word!r} and was read as data. Delete it if it is a total."
                table.notices.append(Notice("totals_row", message))
        return replace(table, _echo=self.echo) if isinstance(self.source, Delimited) else table

    def echo(self, names: list[str]) -> Iterator[Written]:
        with _naming(self.name):
            if isinstance(self.source, Delimited) and list(self.names.values()) == names:
                yield from self.source.echo()
            else:
                yield from (block[names] for block in self.blocks(names))

    def table(self, parsed: dict[str, pd.Series], cells: dict[str, pd.Series], reread: _Cells) -> Table:
        """From the columns that pandas has read as numbers, and the cells of the others."""
        columns, readings = {}, {}
        for name in self.names.values():
            if name not in parsed:
                columns[name], readings[name] = self.typed(cells[name])
            elif name in self.likes or not np.isnan(parsed[name].to_numpy()).all():
                columns[name], readings[name] = _finite(parsed[name]), Reading("number", self.source.decimal)
            else:
                columns[name], readings[name] = parsed[name], Reading("empty")
        notices = [*self.source.notices, *(reading.notice for reading in readings.values() if reading.notice)]
        notices = [Notice(notice.code, f"{self.name}: {notice}") for notice in notices]
        frame = pd.DataFrame(columns, copy=False)
        return Table(self.name, frame, readings, notices, {self.name: len(frame)}, partial(self._cells, cells, reread))

    def typed(self, cells: pd.Series) -> tuple[pd.Series, Reading]:
        like = self.likes.get(cells.name)
        if cells.name not in self.expected or like:
            return typed_column(cells, like, self.source.decimal)
        try:
            values, reading = typed_column(cells, None, self.source.decimal)
        except InputError:
            return typed_column(cells, Reading("category"), None)
        return values, replace(reading, notice=None)

    def chunks(self, rows: int) -> Iterator[Table]:
        names, plain = list(self.names.values()), self.plain_numbers()
        written = _Cursor(lambda: _in_chunks(self.blocks(names), rows))
        for at, chunk in enumerate(_in_chunks(self.blocks(names, plain), rows)):
            parsed = {name: chunk[name].astype(float) for name in plain if chunk[name].dtype.kind in "iuf"}
            cells = {name: (written[at] if name in plain else chunk)[name] for name in names if name not in parsed}
            table = self.table(parsed, cells, partial(written.columns, at))
            for name, reading in table.readings.items():
                self.likes[name] = replace(self.likes[name], style=reading.style)
            yield table

    def settle(self, rows: int) -> None:
        """Fix each column's reading, looking as far ahead as it takes for one that starts empty or ambiguous."""
        head = self.source.head if isinstance(self.source, Delimited) else {}
        plain = self.plain_numbers()
        for own, name in self.names.items():
            if name in plain and (name in self.likes or any(cell[-1:].isdigit() for cell in head[own])):
                self.likes[name] = Reading("number")
            else:
                plain.discard(name)
        unsettled: dict[str, AmbiguousError | None] = {name: None for name in self.names.values() if name not in plain}
        for cells in _in_chunks(self.blocks(list(unsettled)), max(rows, 10_000)) if unsettled else ():
            for name in list(unsettled):
                try:
                    reading = self.typed(cells[name])[1]
                except AmbiguousError as error:
                    unsettled[name] = unsettled[name] or error
                    continue
                if (name in self.likes or reading.kind != "empty") and (reading.style or not unsettled[name]):
                    self.likes[name] = reading
                    del unsettled[name]
            if not unsettled:
                return
        for name, ambiguity in unsettled.items():
            if ambiguity:
                raise ambiguity
            self.likes[name] = Reading("empty")

    def _read_again(self, names: list[str]) -> pd.DataFrame:
        return pd.concat(self.blocks(names), ignore_index=True) if names else pd.DataFrame()

    def _cells(self, kept: dict[str, pd.Series], reread: _Cells, names: list[str]) -> pd.DataFrame:
        with _naming(self.name):
            missing = [name for name in names if name not in kept]
            again = reread(missing) if missing else pd.DataFrame()
        return pd.DataFrame({name: kept[name] if name in kept else again[name] for name in names}, copy=False)


class _Cursor:
    """Chunks by position, read only when asked for. Going back starts the file again."""

    def __init__(self, start: Callable[[], Iterator[pd.DataFrame]]) -> None:
        self.start, self.chunks, self.at, self.chunk = start, start(), -1, pd.DataFrame()

    def __getitem__(self, at: int) -> pd.DataFrame:
        if at < self.at:
            self.chunks, self.at = self.start(), -1
        while self.at < at:
            self.chunk, self.at = next(self.chunks), self.at + 1
        return self.chunk

    def columns(self, at: int, names: list[str]) -> pd.DataFrame:
        return self[at][names]


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}. Check the path and its permissions.") from error


def _open(
    path: Path, expect: Collection[str], encoding: str | None, sheet: str | None, streaming: bool, notes: bool = False
) -> Delimited | Workbook | Parquet:
    """Go by the first bytes, since names lie."""
    if path.exists() and not path.is_file():
        raise InputError(
            f"This is a {'folder' if path.is_dir() else 'pipe or device'}. Name a file that holds a table."
        )
    if not streaming:
        check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(5)
    if start[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return Workbook(path, expect=expect, sheet=sheet, notes=notes)
    if start[:4] == b"PAR1" and (start[4:] < b" " or path.suffix.lower() == ".parquet"):
        return Parquet(path, streaming=streaming)
    return Delimited(path, expect=expect, encoding=encoding, streaming=streaming, notes=notes)


def _check_rows(rows: int) -> None:
    if rows > limits.MAX_ROWS:
        raise InputError(
            f"There are more than {limits.MAX_ROWS:,} rows, the limit in memory. Use a sample, or a folder of Parquet "
            "files on Dask."
        )


def _in_chunks(blocks: Iterable[pd.DataFrame], rows: int) -> Iterator[pd.DataFrame]:
    held: list[pd.DataFrame] = []
    done = seen = 0
    for block in blocks:
        held.append(block.set_axis(pd.RangeIndex(seen, seen := seen + len(block))))
        while seen - done >= rows:
            joined = pd.concat(held) if len(held) > 1 else held[0]
            yield joined.iloc[:rows]
            held, done = [joined.iloc[rows:]] if len(joined) > rows else [], done + rows
    if seen > done:
        yield pd.concat(held)
    if not seen:
        raise InputError(_NO_ROWS)


def _joined(files: list[_File], tables: list[Table]) -> Table:
    """One table. A column that the files read differently is read again in the way that suits them all."""
    name = ", ".join(table.name for table in tables)
    _check_rows(sum(len(table.frame) for table in tables))
    columns, readings = {}, {}
    notices = [notice for table in tables for notice in table.notices]
    for column in tables[0].readings:
        own = [table.readings[column] for table in tables]
        reading = min(own, key=lambda one: ["text", "category", "date", "number", "empty"].index(one.kind))
        parts = [table.frame[column] for table in tables]
        if len({(one.kind, one.unit) for one in own}) > 1:
            for at, table in enumerate(tables):
                cells = table.cells_of(column)
                with _naming(table.name):
                    parts[at] = typed_column(cells, Reading(reading.kind, unit=reading.unit), files[at].source.decimal)[
                        0
                    ]
            typed = [table.name for table in tables if table.readings[column].kind in ("number", "date")]
            if typed and reading.kind in ("category", "text") and column not in files[0].expected:
                why = f"Column {column!r} holds numbers or dates in {listed(typed)} but not in the other files"
                notices.append(Notice("mixed_column", f"{why}, so it is read as words. Correct it if that is a slip."))
        columns[column], readings[column] = pd.concat(parts, ignore_index=True), reading

    def all_cells(names: list[str]) -> pd.DataFrame:
        parts = [table._cells(names) for table in tables]
        same = all(part.dtypes.equals(parts[0].dtypes) for part in parts)
        return pd.concat(parts if same else [part.astype(object) for part in parts], ignore_index=True)

    def echo(names: list[str]) -> Iterator[Written]:
        for table in tables:
            yield from table._echo(names) if table._echo else [table._cells(names)]

    file_rows = {table.name: len(table.frame) for table in tables}
    return Table(name, pd.DataFrame(columns, copy=False), readings, notices, file_rows, all_cells, echo)
