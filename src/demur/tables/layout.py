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

HEAD_ROWS = 1_000
_TITLE_ROWS = 50


@dataclass(frozen=True)
class Layout:
    header: int  # its position among the rows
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
                f"{where} has {len(row):,} cells where the header has {end:,}; it starts with {row[0][:40]!r}. "
                f"{advice}, or export the file again if it is damaged or cut short."
            )
        for place in (*self.unnamed, *range(end, len(row))):
            if str(row[place]).strip():
                raise InputError(
                    f"{where} has {str(row[place])[:40]!r} in column {place + 1}, which has no name. Name the column, "
                    "or mend the row if its cells are shifted."
                )
        return [row[place] for place in self.places]


def find_layout(rows: list[list[str]], expect: Collection[str], *, notes: bool = False) -> Layout:
    """Find the header below any title rows, and leave out columns with neither a name nor cells.

    Cells past the last name usually mean a shifted row. With `notes`, they are taken as a person's remarks.
    """
    filled = [at for at, row in enumerate(rows) if not is_blank(row)]
    if not filled:
        raise InputError("The file is empty. Export it again.")
    check_width(max(map(len, rows)))
    usual = Counter(len(rows[at]) for at in reversed(filled)).most_common(1)[0][0]
    header = filled[_find_header([rows[at] for at in filled[: 2 * _TITLE_ROWS]], usual, expect)]
    names, body = [unescape(cell.strip()) for cell in rows[header]], [rows[at] for at in filled if at > header]
    if not (expect and has_names(names, expect)):
        _check_is_header(names, body[:20])
    end = len(names) if notes else max(place for place, name in enumerate(names) if name) + 1
    places = [at for at in range(end) if names[at] or any(not is_blank(row[at : at + 1]) for row in body)]
    notices = []
    if titles := [" ".join(rows[at]).strip()[:40] for at in filled if at < header]:
        notices.append(Notice("title_rows", f"Rows above the header were skipped as titles: {listed(titles, 3)}."))
    if blank := [f"column {place + 1}" for place in places if not names[place]]:
        notices.append(
            Notice("unnamed_column", f"No name in the header, so called {listed(blank)}. Ignore a row number.")
        )
    kept = check_names([names[place] or f"column {place + 1}" for place in places])
    unnamed = sorted(set(range(places[-1])) - set(places))
    return Layout(header, kept, places, unnamed, frozenset({end, len(names), max(end, usual)}), notices)


def is_blank(row: Sequence[Any]) -> bool:
    return not any(str(cell).strip() for cell in row)


def _find_header(rows: list[list[str]], usual: int, expect: Collection[str]) -> int:
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    full = max((count for count, row in zip(counts, rows, strict=True) if len(row) == usual), default=max(counts))
    wide = [at for at, row in enumerate(rows) if 2 * counts[at] > full or (counts[at] == full - 1 and not row[0])]
    named = next((at for at in wide if expect and has_names(rows[at], expect)), None)
    if named is not None:
        return named
    # A fuller row further down is the header only if it is all words and the rows below it are not.
    first_full = next(at for at, count in enumerate(counts) if count >= full)
    values = [any(is_value(cell) for cell in row if cell.strip()) for row in rows[first_full : first_full + 5]]
    if not values[0] and len(values) > 1 and all(values[1:]):
        return first_full
    return wide[0]


def _check_is_header(names: list[str], body: list[list[str]]) -> None:
    """Refuse a first row that has values wherever the rows below do, unless they count up as 0, 1, 2 or years do."""
    below = [[cell for row in body for cell in row[place : place + 1] if cell.strip()] for place in range(len(names))]
    above = [name for name, cells in zip(names, below, strict=True) if cells and all(map(is_value, cells))]
    if not any(above) or not all(map(is_value, above)):
        return
    steps = np.diff([float(name) for name in above if name.replace(".", "", 1).isdecimal()])
    if not (len(steps) and ((steps == 1).all() or (len(steps) >= 9 and ((steps > 0).all() or (steps < 0).all())))):
        raise InputError(f"The first row holds values ({listed(names, 4)}), not names. Add a header row above it.")
