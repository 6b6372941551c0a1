"""CSV and its relatives, with every cell as a string.

A cell that starts with a quote mark and a later one that ends with one make valid CSV, in which all the lines between
them are one cell. What gives it away is that each of those lines would be a good row.

pyarrow's parser is quick, but it lets a broken quote swallow rows and cannot name a line. So it gets the blocks in
which every line is a row, and the csv module gets the others.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import IO, Literal, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from demur._core.cells.column_names import has_names
from demur._core.cells.numbers_and_dates import decimal_mark
from demur._core.cells.parsing import is_value
from demur._core.errors import InputError, Notice
from demur.tables.formats.protocols import Request, in_frames
from demur.tables.formats.text import MAX_LINE, TextFile, lines, next_block, tidied
from demur.tables.layout import HEAD_ROWS, HEADER_WITHIN, find_layout, is_blank

_SEPARATORS = "\t;|,"  # where two fit as well, the first is taken, since it is the rarer inside a cell
_STATED_SEPARATOR = re.compile(r'"?sep=([\t !#-~])"?[,;\t]*[\r\n]', re.IGNORECASE)  # a first line that Excel knows


class Row(NamedTuple):
    """The cells of a row, and where it stands. Lines count from 1."""

    cells: list[str]
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool = True  # if not, a quote mark is a character like any other

    def rows(self, lines: Iterable[str], *, lines_before: int = 0) -> Iterator[Row]:
        """The rows of these lines. No line is taken before it is needed."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True)
        last_line = lines_before
        try:
            for cells in reader:
                first_line = last_line + 1
                last_line = lines_before + reader.line_num
                yield Row(cells, first_line, last_line)
        except csv.Error as error:
            raise InputError(
                f"Line {last_line + 1:,} opens a quote that does not close at the end of a cell ({error}). Double the "
                "quotes inside a quoted cell, or export the file again if it is cut short."
            ) from error


def find_dialect(head: str, wanted: Collection[str]) -> tuple[Dialect, list[list[str]]]:
    """The dialect that fits the start of a file best, and the first rows under it."""
    stated = _STATED_SEPARATOR.match(head)
    trials = [_tried(head, separator) for separator in (stated[1] if stated else _SEPARATORS)]
    dialect, rows = max(trials, key=lambda trial: _fit(trial[1], wanted))
    if stated:
        rows[0] = []
    return dialect, rows


def _tried(head: str, separator: str) -> tuple[Dialect, list[list[str]]]:
    """The first rows under one separator, up to any broken quote."""
    dialect = Dialect(separator)
    rows = []
    has_odd_quotes = False
    try:
        for row in islice(dialect.rows(io.StringIO(head)), HEAD_ROWS):
            rows.append(row.cells)
            has_odd_quotes |= row.last_line > row.first_line
    except InputError as error:
        has_odd_quotes |= "expected after" in str(error)  # and not a quote that is open where the head ends
    if separator == "\t" and has_odd_quotes:
        # Many programs write tab-separated text with no quoting at all. Then every line has all the cells.
        bare = [line.split("\t") for line in head.rstrip("\n").split("\n", HEAD_ROWS)[:HEAD_ROWS]]
        widths = set(map(len, bare))
        if len(widths) == 1 and widths != {1}:
            return Dialect(separator, quoted=False), bare
    return dialect, rows


def _fit(rows: list[list[str]], wanted: Collection[str]) -> tuple[bool, int, bool]:
    """How well a separator does: it shows the wanted names, splits many rows alike, or else splits none."""
    shows_names = any(has_names(row, wanted) for row in rows[:HEADER_WITHIN])
    widths = Counter(len(row) for row in rows if not is_blank(row))
    usual_width, count = widths.most_common(1)[0] if widths else (0, 0)
    split_alike = count if usual_width > 1 else 0
    splits_none = max(widths, default=0) < 2
    return shows_names, split_alike, splits_none


_SHARE_OF_LINES = 0.9  # that must look like rows; the others may be ragged, or hold a rare label
_ROWS_PER_LEVEL = 2  # a column whose cells recur so often has a list of categories


class QuoteCheck:
    """Compares the lines of a quoted cell with the first rows of its file."""

    def __init__(self, head: list[list[str]], separator: str) -> None:
        self.head = [row for row in head if not any("\n" in cell for cell in row)]
        self.separator = separator

    def notice(self, row: Row) -> Notice | None:
        """Refuse a row whose lines are rows themselves. If only their lengths suggest it, return a notice."""
        # Of the cells that stay within their line, none can add to its length.
        cells = [cell if "\n" in cell else cell.replace(self.separator, " ") for cell in row.cells]
        lines = [line.split(self.separator) for line in self.separator.join(cells).split("\n") if line.strip()]
        needed = max(_SHARE_OF_LINES * len(lines), 2)
        whole = [line for line in lines if len(line) == len(cells)]
        if len(whole) < needed:
            return None
        tests = {at: test for at, test in self._tests.items() if at < len(cells) and "\n" not in cells[at]}
        alike = [line for line in whole if all(test(line[at].strip()) for at, test in tests.items())]
        where = f"Line {row.first_line:,} opens a quote that closes on line {row.last_line:,}"
        advice = "If they are rows, delete the quote mark, or put the cell in quotes and double the mark"
        has_tabs = self.separator == "\t" and len(cells) > 1  # which text seldom has on every line
        if has_tabs or (tests and len(alike) >= needed):
            raise InputError(
                f"{where}, but those lines look like rows. {advice}. If they are one cell, save the table as xlsx or "
                "Parquet."
            )
        if tests and 2 * len(alike) <= len(lines):
            return None
        return Notice("quoted_lines", f"{where}, so those lines were read as one row. {advice}.")

    @cached_property
    def _tests(self) -> dict[int, Callable[[str], bool]]:
        """For each column of values or categories, whether a cell belongs in it."""
        tests: dict[int, Callable[[str], bool]] = {}
        for at, column in enumerate(zip(*self.head, strict=False)):
            distinct = {cell.strip() for cell in column}
            if all(map(is_value, distinct)):
                tests[at] = is_value
            elif len(column) >= _ROWS_PER_LEVEL * len(distinct):
                tests[at] = distinct.__contains__
        return tests


_COLUMNS_PER_BLOCK = 4_000  # each read costs a moment for each column, so a wide table is read in larger parts
_MARK_CELLS = 20_000  # about how many of the first cells are searched for the decimal mark
_COMMA_NUMBER = re.compile(r" *[+-]?\d+,\d+ *")
_STRINGS = pd.StringDtype("pyarrow")  # leaves the cells in Arrow's memory, with no Python object for each


class WrittenRow(NamedTuple):
    """A row with its very characters, up to its line end. Titles and blank rows are neither header nor data."""

    part: Literal["header", "data", "other"]
    text: str
    width: int  # the number of its cells
    line: int


class Delimited:
    """A text file, whose dialect and layout are read off its first rows."""

    def __init__(self, path: Path, request: Request) -> None:
        self.file = TextFile(path, request)
        self.dialect, head = find_dialect(self.file.head, request.wanted if request.columns is None else ())
        if len(head) < 2:  # a broken quote in the first rows is the cause to name
            with self.file.open() as stream:
                self._first_rows(stream, 2)
        self.layout = find_layout(head, request)
        self.names = self.layout.names
        self.notices = [*self.layout.notices, *self.file.notices]
        self.may_lack_header = request.columns is None
        self.categories: list[str] = []
        body = [row for row in head[self.layout.start :] if len(row) in self.layout.lengths]
        self.decimal = _decimal(body, self.dialect.separator, len(self.names))
        self._quotes = QuoteCheck(body, self.dialect.separator)
        self._schema = pa.schema((name, pa.large_string()) for name in self.names)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        return True

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        return in_frames(self._blocks(), rows, _as_frame)

    def written_rows(self) -> Iterator[WrittenRow]:
        """The whole file, row by row."""
        taken: list[str] = []

        def taking(stream: IO[str]) -> Iterator[str]:
            for line in stream:
                taken.append(line)
                yield tidied(line)

        with self.file.open(exact=True) as stream:
            for at, row in enumerate(self.dialect.rows(taking(stream))):
                part: Literal["header", "data", "other"] = "other"
                if at >= self.layout.start and not is_blank(row.cells):
                    part = "data"
                elif at == self.layout.start - 1 and self.layout.has_header:
                    part = "header"
                yield WrittenRow(part, "".join(taken), len(row.cells), row.first_line)
                taken.clear()

    def _blocks(self) -> Iterator[pa.Table]:
        with self.file.open() as stream:
            line = 0
            for row in self._first_rows(stream, self.layout.start):
                self._check_quotes(row)
                line = row.last_line
            blank_line = 0  # the first blank line since the last row, if there is one
            while text := next_block(stream, blocks=1 + len(self.names) // _COLUMNS_PER_BLOCK):
                block = None if blank_line else self._line_by_line(text)
                if block is None:
                    rows = self._rows(text, stream, lines_before=line)
                    line = rows[-1].last_line
                    blank_line = self._tell_of_blank_rows(rows, blank_line)
                    block = self._as_block(rows)
                else:
                    line += len(block)
                yield block

    def _first_rows(self, stream: IO[str], count: int) -> list[Row]:
        return list(islice(self.dialect.rows(lines(stream)), count))

    def _line_by_line(self, text: str) -> pa.Table | None:
        """The block by pyarrow, if each of its lines is a row with a cell for each name, and none is blank."""
        encoded = text.encode() if text.endswith("\n") else text.encode() + b"\n"
        if self.layout.unnamed or not _is_tidy(encoded, self.dialect):
            return None
        try:
            block = pyarrow.csv.read_csv(
                pa.BufferReader(encoded),
                pyarrow.csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(encoded) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.separator,
                    quote_char='"' if self.dialect.quoted else False,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(column_types=self._schema, check_utf8=False),
            )
        except pa.ArrowInvalid:  # a row has more or fewer cells
            return None
        return None if _has_blank_row(block) else block

    def _rows(self, text: str, stream: IO[str], *, lines_before: int) -> list[Row]:
        """The block by the csv module. A quoted cell may run on into the rest of the stream."""
        end = lines_before + text.removesuffix("\n").count("\n") + 1
        rows = []
        for row in self.dialect.rows(chain(io.StringIO(text), lines(stream)), lines_before=lines_before):
            self._check_quotes(row)
            named = [] if is_blank(row.cells) else self.layout.cells(row.cells, f"Line {row.first_line:,}")
            rows.append(Row(named, row.first_line, row.last_line))
            if row.last_line >= end:
                break
        return rows

    def _as_block(self, rows: list[Row]) -> pa.Table:
        filled = [row.cells for row in rows if row.cells]
        if not filled:
            return self._schema.empty_table()
        columns = [pa.array(column, pa.large_string()) for column in zip(*filled, strict=True)]
        return pa.table(columns, schema=self._schema)

    def _tell_of_blank_rows(self, rows: list[Row], blank_line: int) -> int:
        """A notice for blank rows above a filled one, whose number they change. Returns `blank_line` as it now is."""
        for row in rows:
            if not row.cells:
                blank_line = blank_line or row.first_line
            elif blank_line:
                message = f"Blank rows were skipped, the first on line {blank_line:,}. Row numbers do not count them."
                self._tell_once(Notice("blank_rows", message))
                blank_line = 0
        return blank_line

    def _check_quotes(self, row: Row) -> None:
        notice = self._quotes.notice(row) if row.last_line > row.first_line else None
        if notice:
            self._tell_once(notice)

    def _tell_once(self, notice: Notice) -> None:
        if all(told.code != notice.code for told in self.notices):
            self.notices.append(notice)


def _is_tidy(text: bytes, dialect: Dialect) -> bool:
    """Whether quotes only enclose whole cells within a line, and no cell starts with a space to be skipped."""
    separator = re.escape(dialect.separator)
    if dialect.quoted:
        cell = rf'(?:"(?:[^"\n]|"")*"|[^" {separator}\n][^{separator}\n]*)?'
    else:
        cell = rf"(?:[^ {separator}\n][^{separator}\n]*)?"
    return pc.match_substring_regex(pa.scalar(text), rf"^(?:{cell}[{separator}\n])*$").as_py()


def _has_blank_row(block: pa.Table) -> bool:
    blank = pa.scalar(True)
    for column in block.itercolumns():
        blank = pc.and_(blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(blank).as_py():
            return False
    return True


def _as_frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper=lambda _: _STRINGS, use_threads=False)


def _decimal(rows: list[list[str]], separator: str, width: int) -> str | None:
    """The mark that the first rows show. Failing that it is a point, unless something suggests decimal commas."""
    first_rows = rows[: 2 + _MARK_CELLS // width]
    shown = decimal_mark(cell for row in first_rows for cell in row if "," in cell or "." in cell)
    if shown or separator == ";":
        return shown
    has_commas = any(_COMMA_NUMBER.fullmatch(cell) for row in rows for cell in row if "," in cell)
    return None if has_commas else "."
