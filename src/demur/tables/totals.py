"""Rows below a header that are not data: totals, subtotals, means, and the headers of files that were joined.

A word such as Total is no proof, since a company or a class may have that name. A row is a total if its numbers are
those of the rows above it, more closely than chance would explain. The fewer its outward signs, the more that takes.
"""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice, takewhile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from demur._core.cells.numbers_and_dates import MARKS, as_float, decimal_mark, digits_and_unit, plain_floats
from demur._core.cells.parsing import Reading, is_value, normalised, values_or_gaps
from demur._core.errors import InputError, Notice, briefly, listed

_TOTAL = r"(?:sub-?|sous-)?total(?:s|e|es)?|totaux|(?:zwischen|gesamt)?(?:summe|ergebnis)|gesamt|итого|[合小总総][计計]"
_SUM_OR_MEAN = r"totaal|sum|suma|somme|всего|overall|all|mean|average|avg|moyenne|promedio|mittelwert|durchschnitt|平均"
# The first kind of word may have a group's name beside it, as in "North Total".
_TOTAL_CELL = re.compile(
    rf"(?i)^[ *=]*(?:(?:.{{1,40}} )?(?:{_TOTAL})|(?:{_TOTAL})[ :(].{{0,40}}|{_SUM_OR_MEAN})[ *:.]*$"
)
_STATISTIC = re.compile(r"(?i) *(?:min|max|minimum|maximum|median|count|n|std|stdev|sd|variance)[.:]? *")
_FILLERS = ("", "-", "--", "\u2013", "\u2014", "NA", "N/A", "NaN", "nan")

# By a row's number of signs (such a word; an empty cell in a full column): how likely it may be that some row of data
# with as many signs fits as well. A row with neither sign is only examined if it is the last.
_MOST_CHANCE = (1e-6, 2e-3, 0.2)
_MOST_SUSPECTS = (0, 500, 5_000)  # likewise; signs that more rows have are usual in this table
_FULL = 0.6  # the share of a full column's cells that are filled; subtotals may be the others
_OUTER_COLUMNS = 25  # of a wide table, so many at each end are examined
_MOST_NUMBERS = 6  # that are compared in one row
_SAMPLE = 50  # the cells that show whether a column holds words
_LEAST_ROWS = 2  # that a total sums
_BEYOND = 2  # a sum that no longer adds up is still so many times the largest value
_PRECISION = 1e-6  # of a sum in single precision
_MOST_SUMMARY_ROWS = 10  # at the end of a table


def rows_that_are_not_data(
    columns: Sequence[pa.ChunkedArray], names: Sequence[str], decimal: str | None
) -> tuple[np.ndarray, list[Notice]]:
    """A mask of those rows, and notices. The columns hold large strings.

    >>> table = pa.table({"name": ["a", "b", "Total"], "size": ["1.25", "3.5", "4.75"], "y": ["x", "z", ""]})
    >>> columns = [column.cast(pa.large_string()) for column in table.columns]
    >>> rows_that_are_not_data(columns, table.column_names, ".")[0].tolist()
    [False, False, True]
    """
    headers = _repeated_headers(columns, names)
    outer = [*columns[:_OUTER_COLUMNS], *columns[_OUTER_COLUMNS:][-_OUTER_COLUMNS:]]
    search = _Search(outer, headers, decimal)
    totals = search.totals()
    notices = []
    if headers:
        message = "The header is repeated further down, as in joined files, and was skipped. Row numbers leave it out."
        notices.append(Notice("rows_skipped", message))
    if totals:
        shown = (briefly(" ".join(filter(None, search.cells(row)))) for row in totals[:2])
        message = f"Rows of totals were skipped ({len(totals):,} in all): {listed(shown)}. Row numbers leave them out."
        notices.append(Notice("rows_skipped", message))
    mask = np.zeros(len(columns[0]), bool)
    mask[headers + totals] = True
    return mask, notices


def _repeated_headers(columns: Sequence[pa.ChunkedArray], names: Sequence[str]) -> list[int]:
    """In a single column, or under names such as 0 and 1, a row of data could look the same."""
    if len(columns) < 2 or all(map(is_value, names)):
        return []
    spelled = ["" if name == f"column {at + 1}" else name.lower() for at, name in enumerate(names)]
    known = pa.array(spelled, pa.large_string())
    # The shortest test first: most tables have no name at all in the column with the fewest bytes.
    rows = np.arange(len(columns[0]))
    for column in sorted(columns, key=lambda one: one.get_total_buffer_size()):
        cells = column if len(rows) == len(column) else column.take(rows)
        rows = rows[_mask(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), known))]
        if not len(rows):
            return []
    headers = []
    for row in rows.tolist():
        found = [column[row].as_py().strip().lower() for column in columns]
        if found == spelled:
            headers.append(row)
        elif sorted(found) == sorted(spelled) and not any(map(is_value, filter(None, found))):
            raise InputError(
                f"The header is repeated further down, but in another order ({listed(found)}). If files were joined, "
                "give them to demur one by one."
            )
    return headers


def _mask(values: pa.ChunkedArray) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


class _Search:
    """Goes down the suspect rows. Each that is skipped ends a stretch of data, which a later total may start after."""

    def __init__(self, columns: Sequence[pa.ChunkedArray], headers: list[int], decimal: str | None) -> None:
        self.columns = columns
        samples = [[cell for cell in column[:_SAMPLE].to_pylist() if cell.strip()] for column in columns]
        self.decimal = decimal or decimal_mark(_digits(cell) for cells in samples for cell in cells) or MARKS[0]
        self.rows = len(columns[0])
        self.headers = headers
        self.skipped = list(headers)
        self.has_word = np.zeros(self.rows, bool)
        self.has_gap = np.zeros(self.rows, bool)
        self._sums: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        with_words = [at for at, cells in enumerate(samples) if 2 * sum(map(is_value, cells)) < len(cells)]
        full = [at for at, cells in enumerate(samples) if len(cells) >= _FULL * min(self.rows, _SAMPLE)]
        self.worded = [at for at in with_words if at in full]  # a total leaves these empty
        for at in with_words or [0]:
            self.has_word |= _mask(pc.match_substring_regex(columns[at], _TOTAL_CELL.pattern))
        for at in self.worded or full:
            self.has_gap |= _mask(pc.is_in(columns[at], pa.array(_FILLERS, pa.large_string())))
        for row in range(self.rows)[-_MOST_SUMMARY_ROWS:]:  # there, the signs may be in any column
            cells = self.cells(row)
            self.has_word[row] = any(map(_TOTAL_CELL.match, cells))
            self.has_gap[row] = any(cells[at] in _FILLERS for at in full)

    def cells(self, row: int) -> list[str]:
        return [column[row].as_py().strip() for column in self.columns]

    def totals(self) -> list[int]:
        signs = self.has_word.astype(np.int8) + self.has_gap
        alike = np.bincount(signs, minlength=len(_MOST_CHANCE))
        is_suspect = (alike <= _MOST_SUSPECTS)[signs]
        is_suspect[-_MOST_SUMMARY_ROWS:] |= signs[-_MOST_SUMMARY_ROWS:] > 0
        is_suspect[-1:] = True
        self.skipped += self._statistics()
        is_suspect[self.skipped] = False
        alike[0] = 1
        for row in np.flatnonzero(is_suspect).tolist():
            if self._is_total(row, _MOST_CHANCE[signs[row]] / alike[signs[row]]):
                self.skipped.append(row)
        return sorted(set(self.skipped) - set(self.headers))

    def _is_total(self, row: int, most_chance: float) -> bool:
        if self.has_word[row] and self._is_bare(row) and self._is_unlike_data(row):
            return True
        chance = 1.0
        lead = 0  # of the numbers that fit over those that do not
        for at, value in self._numbers(row):
            fit = self._chance(row, at, value)
            chance *= fit or 1
            lead += -1 if fit is None else 1
            if lead < -1:
                break
        return lead >= 0 and chance <= most_chance

    def _numbers(self, row: int) -> Iterator[tuple[int, float]]:
        """The first few, each with its column."""
        cells = ((at, column[row].as_py()) for at, column in enumerate(self.columns) if at not in self.worded)
        values = ((at, as_float(_digits(cell), self.decimal)) for at, cell in cells)
        return islice(((at, one) for at, one in values if one is not None and math.isfinite(one)), _MOST_NUMBERS)

    def _is_bare(self, row: int) -> bool:
        """Whether it has no words but one such as Total. It may have a count where others have words."""
        cells = [self.columns[at][row].as_py().strip() for at in self.worded]
        return sum(not is_value(cell) for cell in cells) <= any(map(_is_heading, cells))

    def _is_unlike_data(self, row: int) -> bool:
        """For a row that says Total but need not add up: its rows were edited since, or it has nothing to sum."""
        is_last = row >= self.rows - _MOST_SUMMARY_ROWS and self.has_word[row:].all()
        numbers = list(self._numbers(row))
        if not numbers:
            cells = self.cells(row)
            has_count = any(is_value(cell) for cell in cells if cell)
            return bool(is_last and any(map(says_only_total, cells)) and (self.has_gap[row] or has_count))
        others = ~(self.has_word & self.has_gap)
        others[row] = False
        beyond = sum(
            abs(value) > _BEYOND * np.fmax.reduce(np.abs(self._column(at)[0][others])) if others.any() else 0
            for at, value in numbers
        )
        if self.has_gap[row]:
            return bool(2 * beyond >= len(numbers))
        # A full row may be the greatest of a sorted table, with a name such as Total Energies or the class "average".
        return bool(is_last and beyond == len(numbers) and not self.has_word[others].any())

    def _statistics(self) -> list[int]:
        """The rows of a block such as Min, Mean and Max at the end of the table."""
        last = range(self.rows)[::-1][:_MOST_SUMMARY_ROWS]
        rows = list(
            takewhile(
                lambda row: self.has_gap[row] and any(map(_is_heading, self.cells(row))) and self._is_bare(row), last
            )
        )
        has_statistic = any(_STATISTIC.fullmatch(cell) for row in rows for cell in self.cells(row))
        return rows if len(rows) > 1 and has_statistic else []

    def _column(self, at: int) -> tuple[np.ndarray, np.ndarray]:
        """The values, and `[row]`: the count, sum and sum of squares of those above that row."""
        if at not in self._sums:
            strings = pd.Series(pd.arrays.ArrowStringArray(self.columns[at]))
            values = plain_floats(strings, self.decimal, codes=True)
            if values is None:
                values = values_or_gaps(strings, Reading("number", self.decimal)).to_numpy()
            filled = np.nan_to_num(values)
            sums = np.zeros((self.rows + 1, 3))
            with np.errstate(all="ignore"):
                for place, power in enumerate((~np.isnan(values), filled, filled**2)):
                    np.cumsum(power, out=sums[1:, place])
            self._sums[at] = values, sums
        return self._sums[at]

    @np.errstate(all="ignore")
    def _chance(self, row: int, at: int, value: float) -> float | None:
        """If the value is the sum, mean or count of a stretch above it, the chance that a value of data would be."""
        values, sums = self._column(at)
        if row and value == values[row - 1] + 1:  # a row number is the count of those above it, too
            return None
        ends = np.array(sorted(one for one in self.skipped if one < row), int)
        stretches = sums[np.append(ends, row)] - sums[np.append(0, ends + 1)]
        since = stretches[::-1].cumsum(axis=0)
        count, total, squares = since[since[:, 0] >= _LEAST_ROWS].T
        mean = total / count
        spread = np.maximum(np.sqrt(np.abs(squares / count - mean**2)), np.abs(value - mean))
        unit = 1.0 if value.is_integer() else 10.0 ** int(Decimal(f"{value:.12g}").as_tuple().exponent)
        rounding = unit / 2 + _PRECISION * abs(value)
        of_terms = 0 if value.is_integer() else unit * np.sqrt(count)  # the terms may be shown rounded, too
        leeway = np.where(np.abs(value - total) <= rounding + of_terms, rounding + of_terms, np.nan)
        leeway[(np.abs(value - mean) <= rounding) | (value == count)] = rounding
        if np.isnan(leeway).all():
            return None
        recurring = (np.count_nonzero(values == value) - 1) / self.rows
        return float(min(1, max(np.nanmin(2 * leeway / spread), recurring)))


def says_only_total(cell: str) -> bool:
    """As "Grand total" does, and "total waste of time" does not."""
    return len(cell.split()) <= 2 and bool(_TOTAL_CELL.match(cell))


def _digits(cell: str) -> str:
    return digits_and_unit(normalised(cell))[0]


def _is_heading(cell: str) -> bool:
    return bool(_TOTAL_CELL.match(cell) or _STATISTIC.fullmatch(cell))
