"""Where the table lies among a file's first rows, and what its columns are called."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur._core.cells.column_names import check_names, check_width, has_names
from demur._core.cells.escaping import unescape
from demur._core.cells.parsing import is_value
from demur._core.errors import InputError, Notice, listed
from demur.tables.table_reader import Request

HEAD_ROWS = 1_000  # the rows that the layout is read off
HEADER_WITHIN = 100  # the rows that are searched for the header
_SHOWN_LENGTH = 40  # of a cell in a message
_ROWS_BELOW_TITLE = 4  # the rows that must hold values for the row above them to displace an earlier header
_ROWS_COMPARED = 20  # with the first row, to tell whether it is a header
_LONG_SCALE = 10  # so many numbers in order, such as wavelengths, are names whatever their steps


@dataclass(frozen=True, kw_only=True)
class Layout:
    start: int  # the position among the rows at which the data starts
    names: list[str]
    places: list[int]  # where in a row each name's cell is
    unnamed: list[int]  # places before the last name that must stay empty
    lengths: frozenset[int]  # the numbers of cells that a row may have
    notices: list[Notice]

    def cells(self, row: Sequence[Any], where: str) -> list[Any]:
        """The named cells of a row, after a check that none is lost or shifted."""
        end = self.places[-1] + 1
        if len(row) not in self.lengths:
            advice = "Put quotes around cells that hold the separator" if len(row) > end else "Fill or delete the line"
            raise InputError(
                f"{where} has {len(row):,} cells where the header has {end:,}; it starts with "
                f"{row[0][:_SHOWN_LENGTH]!r}. {advice}, or export the file again if it is damaged or cut short."
            )
        for place in (*self.unnamed, *range(end, len(row))):
            if str(row[place]).strip():
                raise InputError(
                    f"{where} has {str(row[place])[:_SHOWN_LENGTH]!r} in column {place + 1}, which has no name. Name "
                    "the column, or mend the row if its cells are shifted."
                )
        return [row[place] for place in self.places]


def find_layout(rows: list[list[str]], request: Request) -> Layout:
    """Find the header below any title rows, and leave out columns with neither a name nor cells."""
    filled = [at for at, row in enumerate(rows) if not is_blank(row)]
    if not filled:
        raise InputError("The file is empty. Export it again.")
    check_width(max(map(len, rows)))
    usual = Counter(len(rows[at]) for at in reversed(filled)).most_common(1)[0][0]
    header = filled[_find_header([rows[at] for at in filled[:HEADER_WITHIN]], usual, request.wanted)]
    names = [unescape(cell.strip()) for cell in rows[header]]
    body = [rows[at] for at in filled if at > header]
    if not (request.wanted and has_names(names, request.wanted)):
        _check_is_header(names, body[:_ROWS_COMPARED])

    end = len(names) if request.remarks else max(place for place, name in enumerate(names) if name) + 1
    places = [at for at in range(end) if names[at] or any(not is_blank(row[at : at + 1]) for row in body)]
    titles = [" ".join(rows[at]).strip()[:_SHOWN_LENGTH] for at in filled if at < header]
    nameless = [f"column {place + 1}" for place in places if not names[place]]
    notices = []
    if titles:
        notices.append(Notice("title_rows", f"Rows above the header were skipped as titles: {listed(titles, 3)}."))
    if nameless:
        message = f"No name in the header, so called {listed(nameless)}. Ignore a row number."
        notices.append(Notice("unnamed_column", message))
    return Layout(
        start=header + 1,
        names=check_names([names[place] or f"column {place + 1}" for place in places]),
        places=places,
        unnamed=sorted(set(range(places[-1])) - set(places)),
        lengths=frozenset({end, len(names), max(end, usual)}),
        notices=notices,
    )


def is_blank(row: Sequence[Any]) -> bool:
    return not any(str(cell).strip() for cell in row)


def _find_header(rows: list[list[str]], usual: int, wanted: Collection[str]) -> int:
    """The header's position. A title fills half of a row or less; a header may lack the name of an index."""
    counts = [sum(map(bool, map(str.strip, row))) for row in rows]
    full = max((count for count, row in zip(counts, rows, strict=True) if len(row) == usual), default=max(counts))
    wide = [at for at, row in enumerate(rows) if 2 * counts[at] > full or (counts[at] == full - 1 and not row[0])]
    named = next((at for at in wide if wanted and has_names(rows[at], wanted)), None)
    if named is not None:
        return named
    # A fuller row further down is the header only if it is all words and the rows below it are not.
    first_full = next(at for at, count in enumerate(counts) if count >= full)
    below = rows[first_full + 1 : first_full + 1 + _ROWS_BELOW_TITLE]
    if below and not _has_value(rows[first_full]) and all(map(_has_value, below)):
        return first_full
    return wide[0]


def _has_value(row: list[str]) -> bool:
    return any(is_value(cell) for cell in row if cell.strip())


def _check_is_header(names: list[str], body: list[list[str]]) -> None:
    """Refuse a first row that has values wherever the rows below do, unless they count up as 0, 1, 2 or years do."""
    below = [[cell for row in body for cell in row[place : place + 1] if cell.strip()] for place in range(len(names))]
    above_values = [name for name, cells in zip(names, below, strict=True) if cells and all(map(is_value, cells))]
    if any(above_values) and all(map(is_value, above_values)) and not _is_scale(above_values):
        raise InputError(f"The first row holds values ({listed(names, 4)}), not names. Add a header row above it.")


def _is_scale(names: list[str]) -> bool:
    numbers = [float(name) for name in names if name.replace(".", "", 1).isdecimal()]
    steps = np.diff(numbers)
    if len(numbers) >= _LONG_SCALE:
        return bool((steps > 0).all() or (steps < 0).all())
    return len(numbers) > 1 and bool((steps == 1).all())
