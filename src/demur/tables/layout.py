"""Where the table lies among a file's first rows, and what its columns are called."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from demur._core.cells.parsing import is_value
from demur._core.cells.spellings import check_names, check_width, has_names, unescape
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.formats.base import Request
from demur.tables.totals import says_only_total

NO_HEADER_ADVICE = "name the columns in order (--columns A,B,C)"
_ROWS_FOR_VALUES = 20  # a column holds numbers or dates if so many rows show nothing else
_LONG_SCALE = 10  # so many numbers in order, such as wavelengths, are names whatever their steps
_SENTENCE_WORDS = 5  # few names are as long, but for questions
_ROWS_PER_LEVEL = 10  # where each different cell has so many rows on average, a new one is unlikely to be data

HEAD_ROWS = 1_000  # the rows that the layout is read off
HEADER_WITHIN = 100  # the rows that are searched for the header
_SHOWN_LENGTH = 40  # of a cell in a message
_ROWS_BELOW_TITLE = 4  # the rows that must hold values for the row above them to displace an earlier header


@dataclass(frozen=True, kw_only=True)
class Layout:
    start: int  # the position among the rows at which the data starts
    has_header: bool  # if so, it is the row before `start`
    names: list[str]
    places: list[int]  # where in a row each name's cell is
    unnamed: list[int]  # places before the last name that must stay empty
    lengths: frozenset[int]  # the numbers of cells that a row may have
    notices: list[Notice]

    def cells(self, row: Sequence[Any], where: str) -> list[Any]:
        """The named cells of a row, after a check that none is lost or shifted."""
        end = self.places[-1] + 1
        is_short_total = 0 < len(row) < end and says_only_total(str(row[0]))
        if len(row) not in self.lengths and not is_short_total:
            advice = "Put quotes around cells that hold the separator" if len(row) > end else "Fill or delete the line"
            raise InputError(
                f"{where} has {len(row):,} cells where the header has {end:,}; it starts with "
                f"{row[0][:_SHOWN_LENGTH]!r}. {advice}, or export the file again if it is damaged or cut short."
            )
        if len(row) < end:
            row = [*row, *[""] * (end - len(row))]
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
    usual, usual_count = Counter(len(rows[at]) for at in reversed(filled)).most_common(1)[0]
    if request.columns is not None:
        return _given_layout(rows, filled, request.columns, usual)
    header = filled[_find_header([rows[at] for at in filled[:HEADER_WITHIN]], usual, request.wanted)]
    names = [unescape(cell.strip()) for cell in rows[header]]
    body = [rows[at] for at in filled if at > header]
    if not (request.wanted and has_names(names, request.wanted)):
        _check_is_header(names, body)

    end = len(names) if request.remarks else max(place for place, name in enumerate(names) if name) + 1
    places = [at for at in range(end) if names[at] or any(not is_blank(row[at : at + 1]) for row in body)]
    kept = check_names([names[place] or f"column {place + 1}" for place in places])
    lengths = {end, len(names), max(end, usual)}
    notices = []
    titles = [" ".join(rows[at]).strip()[:_SHOWN_LENGTH] for at in filled if at < header]
    if titles:
        notices.append(Notice("rows_skipped", f"Rows above the header were skipped as titles: {listed(titles, 3)}."))
    nameless = [f"column {place + 1}" for place in places if not names[place]]
    if nameless:
        message = f"No name in the header, so called {listed(nameless)}. Ignore a row number."
        notices.append(Notice("unnamed_column", message))
    # Some programs leave out the empty cells at the end of every row. An odd short row, though, is damage.
    omitted = [name for name, place in zip(kept, places, strict=True) if place >= usual]
    if omitted and usual > 1 and usual_count > 1:
        lengths.update(range(usual, end))
        message = (
            f"Most rows end before the header does, so their {listed(map(briefly, omitted))} are read as empty. Check "
            "that the other cells stand under their names."
        )
        notices.append(Notice("short_rows", message))
    return Layout(
        start=header + 1,
        has_header=True,
        names=kept,
        places=places,
        unnamed=sorted(set(range(places[-1])) - set(places)),
        lengths=frozenset(lengths),
        notices=notices,
    )


def _given_layout(rows: list[list[str]], filled: list[int], columns: Sequence[str], usual: int) -> Layout:
    """Every row is data, unless the first is a header, whose names are then replaced."""
    names = check_names([name.strip() for name in columns])
    if not names or not all(names):
        raise InputError("--columns has an empty name. Give each column a name, in order.")
    first = rows[filled[0]]
    has_unnamed_cells = not is_blank(first[len(names) :])
    if len(names) > usual or has_unnamed_cells:
        raise InputError(
            f"--columns has {len(names):,} names, but the first row has {len(first):,} cells: "
            f"{listed(map(briefly, first), 4)}. Give each column a name, in order."
        )
    is_header = all(has_names([cell], [name]) for cell, name in zip(first, names, strict=False) if cell.strip())
    notices = []
    if not is_header and _looks_like_header([cell.strip() for cell in first], [rows[at] for at in filled[1:]]):
        is_header = True
        notices.append(
            Notice("rows_skipped", f"The first row was skipped as a header: {listed(map(briefly, first), 4)}.")
        )
    return Layout(
        start=filled[0] + 1 if is_header else filled[0],
        has_header=is_header,
        names=names,
        places=list(range(len(names))),
        unnamed=[],
        lengths=frozenset({len(names), usual}),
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
    """Refuse a first row that looks like the rows below it."""
    body = [row for row in body if [cell.strip() for cell in row] != names]  # joined files repeat their header
    above_values = [name for at, name in enumerate(names) if _are_values(_column(body[:_ROWS_FOR_VALUES], at))]
    if any(above_values):
        is_data = all(map(is_value, above_values)) and not _is_scale(above_values)
    else:
        verdicts = _verdicts(names, body)
        is_data = "data" in verdicts and "name" not in verdicts
    if is_data:
        raise InputError(
            f"The first row holds values ({listed(map(briefly, names), 4)}), not names. Add a header row above it, or "
            f"{NO_HEADER_ADVICE}."
        )


def _looks_like_header(first: list[str], body: list[list[str]]) -> bool:
    """Whether a first row is unlike the rows below it."""
    if any(is_value(cell) for cell in first if cell):
        return False
    if any(_are_values(_column(body[:_ROWS_FOR_VALUES], at)) for at, cell in enumerate(first) if cell):
        return True
    return _verdicts(first, body) == {"name"}


def _verdicts(first: list[str], body: list[list[str]]) -> set[str]:
    return {_verdict(cell, _column(body, at)) for at, cell in enumerate(first) if cell}


def _column(rows: list[list[str]], at: int) -> list[str]:
    return [row[at].strip() for row in rows if at < len(row) and row[at].strip()]


def _are_values(cells: list[str]) -> bool:
    return bool(cells) and all(map(is_value, cells))


def _is_scale(names: list[str]) -> bool:
    """Whether the numbers among these names count up, as 0, 1, 2 or years do."""
    numbers = [float(name) for name in names if name.replace(".", "", 1).isdecimal()]
    steps = np.diff(numbers)
    if len(numbers) >= _LONG_SCALE:
        return bool((steps > 0).all() or (steps < 0).all())
    return len(numbers) > 1 and bool((steps == 1).all())


def _verdict(first: str, cells: list[str]) -> Literal["data", "name", "either"]:
    """What the first cell of a column of words looks like."""
    if not cells:
        return "either"
    if first in cells:
        return "data"
    if len(cells) >= _ROWS_PER_LEVEL * len(set(cells)):
        return "name"
    lengths = [len(cell.split()) for cell in cells]
    words = len(first.split())
    if words < min(lengths) and words < _SENTENCE_WORDS:
        return "name"
    is_sentence = words >= _SENTENCE_WORDS and not first.endswith(("?", ":"))
    return "data" if is_sentence and np.median(lengths) >= _SENTENCE_WORDS else "either"
