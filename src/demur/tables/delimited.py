"""CSV and its relatives, with every cell as a string.

pyarrow's parser is quick, but it lets a broken quote swallow rows and cannot name a line. So it gets the blocks in
which every line is a row, and the csv module gets the others.
"""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from demur._core.cells.number_cells import decimal_mark
from demur._core.errors import Notice
from demur.tables.dialect import Dialect, Row, find_dialect
from demur.tables.layout import find_layout, is_blank
from demur.tables.table_reader import Request, in_frames
from demur.tables.text_file import TextFile, lines, next_block

_MARK_CELLS = 20_000  # about how many of the first cells are searched for the decimal mark
_COMMA_NUMBER = re.compile(r" *[+-]?\d+,\d+ *")
_STRINGS = pd.StringDtype("pyarrow")  # leaves the cells in Arrow's memory, with no Python object for each


class Delimited:
    """A text file, whose dialect and layout are read off its first rows."""

    def __init__(self, path: Path, request: Request) -> None:
        self.file = TextFile(path, request)
        self.dialect, head = find_dialect(self.file.head, request.wanted)
        if len(head) < 2:  # a broken quote in the first rows is the cause to name
            with self.file.open() as stream:
                self._skip(stream, rows=2)
        self.layout = find_layout(head, request)
        self.names = self.layout.names
        self.notices = [*self.layout.notices, *self.file.notices]
        self.categories: list[str] = []
        body = [row for row in head[self.layout.start :] if len(row) in self.layout.lengths]
        self.decimal = _decimal(body, self.dialect.separator, len(self.names))
        self._schema = pa.schema((name, pa.large_string()) for name in self.names)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        return True

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        return in_frames(self._blocks(), rows, _as_frame)

    def _blocks(self) -> Iterator[pa.Table]:
        with self.file.open() as stream:
            line = self._skip(stream, rows=self.layout.start)
            blank_line = 0  # the first blank line since the last row, if there is one
            while text := next_block(stream):
                block = None if blank_line else self._line_by_line(text)
                if block is None:
                    rows = self._rows(text, stream, lines_before=line)
                    line = rows[-1].last_line
                    blank_line = self._tell_of_blank_rows(rows, blank_line)
                    block = self._as_block(rows)
                else:
                    line += len(block)
                yield block

    def _skip(self, stream: IO[str], *, rows: int) -> int:
        """Pass over some rows, and return the number of lines that they took."""
        return max((row.last_line for row in islice(self.dialect.rows(lines(stream)), rows)), default=0)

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
                if not any(notice.code == "blank_rows" for notice in self.notices):
                    message = f"Blank rows were skipped, the first on line {blank_line:,}."
                    self.notices.append(Notice("blank_rows", f"{message} Row numbers do not count them."))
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
