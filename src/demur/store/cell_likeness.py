"""Whether a cell that came back from a spreadsheet can be the one that was issued."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np

from demur._core.cells.spellings import fold

_NUMBER = re.compile(r"[+-]?[\d.,' \u2019]*\d\.?(?:e[+-]?\d{1,3})?")
_LONGEST_NUMBER = 60  # characters; anything longer is taken for text
_KEPT_DIGITS = 1e-13  # a spreadsheet keeps 15 significant digits
_HALF_A_UNIT = 0.501  # of the last digit shown, and a little for binary fractions
_LEAST_OF_CUT_TEXT = 12  # letters that must be left of a text for it to be recognised by its start
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile(rf"\b({'|'.join(_MONTHS)})[a-z]*")
_DATE = re.compile(r"(\d{1,4})[-/., ]+(\d{1,2})[-/., ]+(\d{1,4})(?:[ t,]+\d{1,2}:(\d\d).*)?")
_NONE = -1


class IssuedColumn:
    """The cells that a column had in the issued lines."""

    def __init__(self, cells: Sequence[str]) -> None:
        texts = [fold(cell) for cell in cells]
        self._known = set(texts)
        self._texts = np.array(texts, object)
        self._letters = np.array([_letters(cell) for cell in cells], object)
        self._numbers = np.array([next((value for value, _ in number_readings(text)), np.nan) for text in texts])
        self._days, self._minutes = np.array([_date(text) for text in texts]).T

    def text(self, row: int) -> str:
        return self._texts[row]

    def fits(self, cell: str, among: slice = slice(None)) -> np.ndarray:
        """Which of the issued cells this one may have been."""
        text = fold(cell)
        same = self._texts[among] == text
        readings = number_readings(text)
        for value, unit in readings:
            same |= np.abs(self._numbers[among] - value) <= max(_HALF_A_UNIT * unit, _KEPT_DIGITS * abs(value))
        if text in self._known or not text:
            return same
        day, minute = _date(text)
        if day != _NONE:
            minutes = self._minutes[among]
            return same | ((self._days[among] == day) & ((minutes == minute) | (minutes == _NONE) | (minute == _NONE)))
        if readings:
            return same
        letters = _letters(cell)
        if not letters:  # an encoding has turned every letter into a question mark
            return np.ones_like(same)
        if len(letters) < _LEAST_OF_CUT_TEXT:
            return self._letters[among] == letters
        return np.array([issued.startswith(letters) for issued in self._letters[among]], bool)


def number_readings(text: str) -> list[tuple[float, float]]:
    """What a folded text is as a number, with a decimal point or else a comma, and the unit of its last digit.

    >>> number_readings("1.25"), number_readings("1.250"), number_readings("a1")
    ([(1.25, 0.01)], [(1.25, 0.001), (1250.0, 1.0)], [])
    """
    scale = 0.01 if text.endswith("%") else 1.0
    text = text.strip("%$€£ ")
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return []
    readings = []
    for mark, grouping in (".", ","), (",", "."):
        ungrouped = re.sub(rf"(?<=\d)[{grouping}' \u2019](?=\d{{3}}(?!\d))", "", text)
        if grouping not in ungrouped:
            with suppress(ArithmeticError):
                number = Decimal(ungrouped.replace(mark, "."))
                reading = (float(number) * scale, 10.0 ** int(number.as_tuple().exponent) * scale)
                if np.isfinite(reading[0]) and reading not in readings:
                    readings.append(reading)
    return readings


def _letters(cell: str) -> str:
    """Without punctuation, and for a Latin script without the letters that another encoding garbles."""
    letters = re.sub(r"\W", "", unicodedata.normalize("NFC", cell).lower())
    plain = letters.encode("ascii", "ignore").decode()
    return plain if 2 * len(plain) >= len(letters) else letters


def _date(text: str) -> tuple[int, int]:
    """A code for the day, month and year in any order, and the minute. The hour may be on a 12-hour clock."""
    if len(text) > _LONGEST_NUMBER:
        return _NONE, _NONE
    date = _DATE.fullmatch(_MONTH.sub(lambda month: str(_MONTHS.index(month[1]) + 1), text))
    if date is None:
        return _NONE, _NONE
    parts = sorted(int(part) % 100 for part in date.groups()[:3])
    return int("".join(f"{part:02}" for part in parts)), int(date[4] or _NONE)
