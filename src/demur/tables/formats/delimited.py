"""Reading and writing CSV and its relatives, with every cell as a string.

pyarrow's parser is quick, but it lets a broken quote swallow rows and cannot name a line. So it gets the blocks in
which every line is a row, and the csv module gets the others.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import IO, Literal, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from demur._core.cells.arrow import as_strings
from demur._core.cells.numbers_and_dates import decimal_mark
from demur._core.cells.parsing import is_value
from demur._core.cells.relabelling import Relabelling, Spellings
from demur._core.cells.spellings import escape, has_names
from demur._core.errors import InputError, Notice
from demur.tables.formats.base import Request, TableFile, in_frames, regrouped, suffix_of
from demur.tables.formats.text import MAX_LINE, TABBED, TextFile, lines, next_block, text_to_write, tidied
from demur.tables.layout import HEAD_ROWS, HEADER_WITHIN, find_layout, is_blank

_SEPARATORS = "\t;|,"  # where two fit as well, the first is taken, since it is the rarer inside a cell
_STATED_SEPARATOR = re.compile(r'"?sep=([\t !#-~])"?[,;\t]*[\r\n]', re.IGNORECASE)  # a first line that Excel knows
# Between tabs, a quote mark that starts a cell and does not end it on the same line.
_STRAY_QUOTE = re.compile(r'"(?<![^\t\n]")(?!(?:[^"\n]|"")*+"(?![^\t\n]))')

_SHARE_OF_LINES = 0.9  # that must look like rows; the others may be ragged, or hold a rare label
_ROWS_PER_LEVEL = 2  # a column whose cells recur so often has a list of categories

_COLUMNS_PER_BLOCK = 4_000  # each read costs a moment for each column, so a wide table is read in larger parts
_MARK_CELLS = 20_000  # about how many of the first cells are searched for the decimal mark
_COMMA_NUMBER = re.compile(r" *[+-]?\d+,\d+ *")
_STRINGS = pd.StringDtype("pyarrow")  # leaves the cells in Arrow's memory, with no Python object for each

_MARK = "\ufeff"  # of the byte order
_LINE_END = re.compile(r"\r\n|\r|\n")
_ROWS_AT_ONCE = 10_000  # bounds the Python strings that are held
_OTHER_FORMAT = "End --out in .xlsx or .parquet."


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


def _quotes_nothing(file: TextFile) -> bool:
    """Whether tab-separated text has a stray quote anywhere, and from its first full line on, every line is a row."""
    if file.head.startswith('"') or not any(map(_STRAY_QUOTE.search, file.blocks())):
        return False
    tabs = (line.count("\t") for block in file.blocks() for line in block.split("\n") if line.strip())
    widths = set(dropwhile(lambda count: count == 0, tabs))
    return len(widths) == 1


def _fit(rows: list[list[str]], wanted: Collection[str]) -> tuple[bool, int, bool]:
    """How well a separator does: it shows the wanted names, splits many rows alike, or else splits none."""
    shows_names = any(has_names(row, wanted) for row in rows[:HEADER_WITHIN])
    widths = Counter(len(row) for row in rows if not is_blank(row))
    usual_width, count = widths.most_common(1)[0] if widths else (0, 0)
    split_alike = count if usual_width > 1 else 0
    splits_none = max(widths, default=0) < 2
    return shows_names, split_alike, splits_none


class QuoteCheck:
    """Compares the lines of a quoted cell with the first rows of its file.

    A cell that starts with a quote mark and a later one that ends with one make valid CSV, in which all the lines
    between them are one cell. What gives it away is that each of those lines would be a good row.
    """

    def __init__(self, head: list[list[str]], separator: str) -> None:
        self.head = [row for row in head if not any("\n" in cell for cell in row)]
        self.separator = separator

    def notice(self, row: Row) -> Notice | None:
        """Refuse a row whose lines are rows themselves. If only their lengths suggest it, return a notice."""
        if row.last_line == row.first_line:
            return None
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


class Delimited(TableFile):
    """A text file, whose dialect and layout are read off its first rows."""

    suffixes = (".csv", ".txt", *TABBED)
    has_types = False
    can_pack = True

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.file = TextFile(path, request)
        self.dialect, head = find_dialect(self.file.head, request.wanted if request.columns is None else ())
        if self.dialect == Dialect("\t") and _quotes_nothing(self.file):
            self.dialect = Dialect("\t", quoted=False)
            head = [row.cells for row in islice(self.dialect.rows(io.StringIO(self.file.head)), HEAD_ROWS)]
        if len(head) < 2:  # a broken quote in the first rows is the cause to name
            with self.file.open() as stream:
                self._first_rows(stream, 2)
        self.layout = find_layout(head, request)
        self.file.check_rows(quoted=self.dialect.quoted, lines_above=self.layout.start)
        self.names = self.layout.names
        self.notices = list(self.layout.notices)
        self.is_taken_as_western = request.encoding is None and self.file.encoding == "cp1252"
        self.may_lack_header = request.columns is None
        body = [row for row in head[self.layout.start :] if len(row) in self.layout.lengths]
        self.decimal = _decimal(body, self.dialect.separator, len(self.names))
        self._quotes = QuoteCheck(body, self.dialect.separator)
        self._schema = pa.schema((name, pa.large_string()) for name in self.names)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        return True

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        return in_frames(self._data(), rows, _as_frame)

    def table(self) -> pa.Table:
        return pa.concat_tables([self._schema.empty_table(), *self._data()])

    def can_copy_as(self, suffix: str) -> bool:
        separator = self.dialect.separator
        return self.is_own_suffix(suffix) or (
            suffix in self.suffixes and _separator_for(suffix, separator) == separator
        )

    def copy(self, relabelling: Relabelling, spellings: Spellings, target: Path) -> list[Notice]:
        """As text, so that all but the new cells keep their very characters."""
        layout = self.layout
        fields_of = _Fields(self.dialect)
        label = layout.places[self.names.index(relabelling.label_column)]
        twins = {layout.places[self.names.index(name)]: own for name, own in relabelling.twins.items()}
        end = layout.places[-1] + 1
        new_labels = relabelling.new_labels()
        sources = relabelling.all_sources()
        are_skipped = iter(self.not_data(pa.concat_tables(self._blocks()).columns, self.decimal))
        position = 0
        with text_to_write(target, self.file.exact_encoding) as file:
            for at, (row, text) in enumerate(self._written_rows()):
                is_header = layout.has_header and at == layout.start - 1
                if not is_header and (at < layout.start or is_blank(row.cells) or next(are_skipped, False)):
                    file.write(text)
                    continue
                mark, fields, line_end = fields_of.split(row, text)
                fields += [""] * (end - len(fields))
                given = fields[label]
                if is_header:
                    names = (relabelling.given_column, relabelling.source_column)
                    fields[end:end] = [fields_of.like(given, name) for name in names]
                elif position < relabelling.rows:
                    texts = relabelling.given
                    before = given if texts is None else fields_of.like(given, escape(texts[position]))
                    fields[end:end] = [before, fields_of.like(given, sources[position])]
                    if (name := new_labels.get(position)) is not None:
                        cell = spellings[name].text if name in spellings else escape(name)
                        fields[label] = fields_of.like(given, cell)
                        for place, own in twins.items():
                            fields[place] = fields_of.like(fields[place], own[name].text if name in own else "")
                position += not is_header
                file.write(mark + fields_of.separator.join(fields) + line_end)
        if position != relabelling.rows:
            raise InputError(f"{position:,} rows were found where {relabelling.rows:,} were read. {_OTHER_FORMAT}")
        return []

    @staticmethod
    def create(table: pa.Table, target: Path, like: TableFile | None) -> list[Notice]:
        """In UTF-8, which holds the cells of any file. A text file lends its separator, line ends and mark."""
        separator = ","
        line_end = "\r\n"
        mark = _MARK  # tells Excel that it is UTF-8
        if isinstance(like, Delimited):
            separator = like.dialect.separator
            _, start = next(like._written_rows())
            line_end = next(iter(_LINE_END.findall(start)[-1:]), line_end)
            if like.file.exact_encoding == "utf-8" and not start.startswith(_MARK):
                mark = ""
        fields_of = _Fields(Dialect(_separator_for(suffix_of(target), separator)))
        columns = [as_strings(column).fill_null("") for column in table.columns]
        with text_to_write(target, "utf-8") as file:
            file.write(mark + fields_of.joined(table.column_names) + line_end)
            for start_row in range(0, len(table), _ROWS_AT_ONCE):
                cells = [column.slice(start_row, _ROWS_AT_ONCE).to_pylist() for column in columns]
                file.writelines(fields_of.joined(row) + line_end for row in zip(*cells, strict=True))
        return []

    def _written_rows(self) -> Iterator[tuple[Row, str]]:
        """Every row of the file, and its very characters up to its line end."""
        taken: list[str] = []

        def taking(stream: IO[str]) -> Iterator[str]:
            for line in stream:
                taken.append(line)
                yield tidied(line)

        with self.file.open(exact=True) as stream:
            for row in self.dialect.rows(taking(stream)):
                yield row, "".join(taken)
                taken.clear()

    def _data(self) -> Iterator[pa.Table]:
        """A file that is never held whole has its totals looked for in each block."""
        for table in filter(len, self._blocks()) if self.request.streaming else regrouped(self._blocks(), None):
            is_skipped = self.not_data(table.columns, self.decimal)
            yield table.filter(~is_skipped) if is_skipped.any() else table

    def _blocks(self) -> Iterator[pa.Table]:
        """Every row below the header that is not blank."""
        with self.file.open() as stream:
            line = 0
            for row in self._first_rows(stream, self.layout.start):
                self.tell(self._quotes.notice(row))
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
            self.tell(self._quotes.notice(row))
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
                message = f"Blank rows were skipped, the first on line {blank_line:,}. Row numbers leave them out."
                self.tell(Notice("rows_skipped", message))
                blank_line = 0
        return blank_line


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


class _Fields:
    """Cells as a dialect writes them, with their quotes and the spaces before them."""

    def __init__(self, dialect: Dialect) -> None:
        self.separator = dialect.separator
        self._quoted = dialect.quoted
        separator = re.escape(dialect.separator)
        # An atomic group, since Python 3.11.2 mismatches a group with a possessive repeat.
        in_quotes = r'"[^"]*+(?>(?:"\0*+"[^"]*+)*)"\0*+|' if dialect.quoted else ""  # the reader passes over NULs
        self._field = re.compile(rf"([ \0]*+(?:{in_quotes}[^{separator}]*+)){separator}")
        self._needs_quotes = re.compile(rf'^ |["\r\n{separator}]')

    def split(self, row: Row, text: str) -> tuple[str, list[str], str]:
        """Any byte-order mark, the fields, and any line end."""
        mark = _MARK if text.startswith(_MARK) else ""
        line = text[len(mark) :].rstrip("\r\n")
        fields = line.split(self.separator)
        if len(fields) != len(row.cells):
            fields = self._field.findall(line + self.separator)
        if len(fields) != len(row.cells):
            raise InputError(f"The cells of line {row.first_line:,} cannot be told apart. {_OTHER_FORMAT}")
        return mark, fields, text[len(mark) + len(line) :]

    def like(self, field: str, cell: str) -> str:
        """A cell with the same spaces before it as this field, and in quotes if that has them without need."""
        bare = field.lstrip(" ")
        spaces = field[: len(field) - len(bare)]
        always_quotes = bare.startswith('"') and not self._needs_quotes.search(bare[1:-1])
        return spaces + self._field_for(cell, always_quotes=always_quotes)

    def joined(self, cells: Sequence[str]) -> str:
        return self.separator.join(map(self._field_for, cells))

    def _field_for(self, cell: str, *, always_quotes: bool = False) -> str:
        if self._quoted and (always_quotes or self._needs_quotes.search(cell)):
            return '"' + cell.replace('"', '""') + '"'
        return cell


def _separator_for(suffix: str, own: str) -> str:
    if suffix in TABBED:
        return "\t"
    return "," if suffix == ".csv" and own == "\t" else own
