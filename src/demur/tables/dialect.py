"""How a text file separates and quotes its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from demur._core.cells.column_names import has_names
from demur._core.errors import InputError
from demur.tables.layout import HEAD_ROWS, HEADER_WITHIN, is_blank
from demur.tables.text_file import MAX_LINE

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
