"""Rows that a stray quote has swallowed.

A cell that starts with a quote mark and a later one that ends with one make valid CSV, in which all the lines between
them are one cell. What gives it away is that each of those lines would be a good row.
"""

from collections.abc import Callable
from functools import cached_property

from demur._core.cells.parsing import is_value
from demur._core.errors import InputError, Notice
from demur.tables.dialect import Row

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
