"""Whether a table's first row is its header, or a row of data like those below it."""

from typing import Literal

import numpy as np

from demur._core.cells.citing import briefly
from demur._core.cells.parsing import is_value
from demur._core.errors import InputError, listed

NO_HEADER_ADVICE = "name the columns in order (--columns A,B,C)"
_ROWS_FOR_VALUES = 20  # a column holds numbers or dates if so many rows show nothing else
_LONG_SCALE = 10  # so many numbers in order, such as wavelengths, are names whatever their steps
_SENTENCE_WORDS = 5  # few names are as long, but for questions
_ROWS_PER_LEVEL = 10  # where each different cell has so many rows on average, a new one is unlikely to be data


def check_is_header(names: list[str], body: list[list[str]]) -> None:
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


def looks_like_header(first: list[str], body: list[list[str]]) -> bool:
    """Whether a row that was taken for data is unlike the rows below it."""
    if any(_are_values(_column(body[:_ROWS_FOR_VALUES], at)) and not is_value(cell) for at, cell in enumerate(first)):
        return True
    if any(is_value(cell) for cell in first if cell):
        return False
    verdicts = _verdicts(first, body)
    return "name" in verdicts and "data" not in verdicts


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
