"""What a column holds: numbers, categories, dates or free text."""

import datetime as dt
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from demur._core.cells.kinds import Kind, as_numbers, as_text, kind_of
from demur._core.errors import InputError, Notice

_SAMPLE = 5_000

GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "missing", "?", "-", "--", ".", "\u2013", "\u2014"}
    | {"\\n", "#n/a", "#na", "#nv", "#div/0!", "#value!", "#wert!", "#ref!", "#num!", "#name?", "#null!"}
)
CODE = re.compile(r"0\d+|\d{16,}")  # digits that a float would change
_NAMED = {"true": 1.0, "false": 0.0} | {sign + word: np.nan for sign in ("", "+", "-") for word in ("inf", "infinity")}
_DIGITS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:[{group}]\d\d)*[{group}]\d{{3}}|(?:[ '\u2019]\d{{3}})+)"
        rf"(?:[{group}]\d{{3}})*)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_UNGROUP = {mark: str.maketrans(mark, ".", group + " '\u2019") for mark, group in (".,", ",.")}
_AMOUNT = re.compile(
    r"([+-]?)([$€£¥₹]?) ?([+-]?[\d.,](?:[\d.,' \u2019]*[\d.])?(?:e[+-]?\d+)?) ?([%$€£¥₹]| [^\d ]{1,5})?"
)
_NEAR_NUMBER = re.compile(r"[^a-z\d]{0,5}\d[\d.,]*\D{0,6}")
_MONTHS = {
    name[:length]: number
    for names in (
        "january february march april may june july august september october november december",
        "januar februar märz april mai juni juli august september oktober november dezember",
    )
    for number, name in enumerate(names.split(), 1)
    for length in (3, 4, 9)
}
_DATE = re.compile(
    r"(?:[a-z]+, )?(\d{1,4}|[a-zä]{3,9})([-/. ]) ?(\d\d?|[a-zä]{3,9})(?:\2|[.,]? )(\d{1,4})"
    r"(?:(?:t|,? )(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(?:z|utc|gmt)?([+-]\d\d(?::?\d\d)?)?)?"
)


class AmbiguousError(InputError):
    """Cells that can be read in two ways, with nothing to choose between them."""


@dataclass(frozen=True)
class Reading:
    """How a column was read. `style` is the decimal mark or the order of a date, where the cells show one."""

    kind: Kind
    style: str | None = None
    unit: str = ""
    notice: Notice | None = None

    def __str__(self) -> str:
        style = {",": "decimal comma", ".": None}.get(self.style or ".", self.style)
        details = ", ".join(filter(None, [style, self.unit and f"in {self.unit}"]))
        return f"{self.kind} ({details})" if details else self.kind


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells show, unless they show neither or both."""
    marks: set[str] = set()
    for cell in cells:
        fits = [mark for mark, digits in _DIGITS.items() if digits.fullmatch(cell.strip())]
        marks.update(fits if len(fits) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def is_value(cell: str) -> bool:
    """Whether a cell spells a number, a date or a gap, as a column's name seldom does."""
    cell = _plain(cell)
    return cell in GAPS or bool(_AMOUNT.fullmatch(cell) or _DATE.fullmatch(cell))


def type_strings(
    strings: pd.Series, *, like: Reading | None = None, decimal: str | None = None
) -> tuple[pd.Series, Reading]:
    """A column of strings as floats, as dates or as trimmed strings, and how it was read.

    `like` is the reading to follow. `decimal` is the mark of the rest of the file, which settles 1,234. Messages name
    a row by its index plus one.

    >>> values, reading = type_strings(pd.Series(["1.234,5", "n/a", "-2"]))
    >>> values.tolist(), str(reading)
    ([1234.5, nan, -2.0], 'number (decimal comma)')
    """
    column = _Strings(strings)
    if like and like.kind in ("category", "text"):
        return column.spread(column.trimmed()), like
    if like.kind == "empty" if like else not column.filled.any():
        return column.spread(np.full(len(column.cells), np.nan)), Reading("empty")
    kind = like.kind if like else column.likely_kind()
    if kind is None:
        return column.as_words(column.near_numbers())
    if like is None and kind == "number" and (code := column.first_code()) is not None:
        why = f"{column.cite(code)}, which looks like a code"
        return column.as_words(Notice("codes", f"{why}, so the column is read as categories, not as numbers."))
    values, reading = column.numbers(like, decimal) if kind == "number" else column.dates(like)
    stray = column.filled & pd.isna(values) & np.array([cell not in _NAMED for cell in column.cells], bool)
    if not stray.any():
        return column.spread(values), reading
    why = f"{column.cite(int(stray.argmax()))}, which is not a {kind} like the others"
    if like or column.is_slip(stray):
        count = column.counts[stray].sum()
        raise InputError(f"{why} ({count:,} such in all). Correct or empty such cells, or ignore the column.")
    return column.as_words(Notice("mixed_column", f"{why}, so the column is not read as {kind}s. Correct it if it is."))


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip().lower()


def _amount(cell: str) -> tuple[str, str]:
    """The signed digits and the unit. Accountants write -5 as (5) or 5-."""
    if cell.endswith("-") or (cell.startswith("(") and cell.endswith(")")):
        cell = "-" + cell[:-1].removeprefix("(")
    found = _AMOUNT.fullmatch(cell)
    return (found[1] + found[3], found[2] + (found[4] or "").strip()) if found else ("", "")


def _number(digits: str, mark: str) -> float | None:
    return float(digits.translate(_UNGROUP[mark])) if _DIGITS[mark].fullmatch(digits) else None


def _date(found: re.Match[str] | None, order: str) -> dt.datetime | None:
    if found is None:
        return None
    first, mark, second, last, hour, rest, half, zone = found.groups()
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, last
    elif first.isalpha() or (order == "month first" and mark != "." and second.isdigit()):
        month, day, year = first, second, last
    else:
        day, month, year = first, second, last
    if len(year) == 2 and (mark != "." or len(day + month) >= 4):  # 1.2.10 is a version
        year = ("20" if year < "69" else "19") + year
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    try:
        text = f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{hours:02}{rest or ':00'}{zone or ''}"
        moment = dt.datetime.fromisoformat(text)
        return moment.astimezone(dt.UTC).replace(tzinfo=None) if zone else moment
    except (ValueError, OverflowError):
        return None


class _Strings:
    """A column's distinct cells, so that each is parsed once."""

    def __init__(self, strings: pd.Series) -> None:
        self.strings = strings
        self.codes, distinct = pd.factorize(strings.fillna(""))
        self.written: list[str] = distinct.tolist()
        self.counts = np.bincount(self.codes, minlength=len(distinct))
        self.cells = [_plain(cell) if len(cell) < 80 else cell.strip() for cell in self.written]
        self.filled = np.array([cell not in GAPS for cell in self.cells], bool)

    def spread(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values[self.codes], self.strings.index, values.dtype, self.strings.name)

    def cite(self, cell: int) -> str:
        row = self.strings.index[(self.codes == cell).argmax()] + 1
        return f"Column {self.strings.name!r}, row {row} holds {self.written[cell].strip()[:60]!r}"

    def trimmed(self) -> np.ndarray:
        return np.array([unicodedata.normalize("NFC", cell).strip() or None for cell in self.written], object)

    def as_words(self, notice: Notice | None) -> tuple[pd.Series, Reading]:
        words = self.spread(self.trimmed())
        return words, Reading(kind_of(words), notice=notice)

    def likely_kind(self) -> Kind | None:
        """What at least half of the filled cells look like."""
        rows = self.codes[self.filled[self.codes]]
        sample = [self.cells[code] for code in rows[:: len(rows) // _SAMPLE + 1]]
        dates = [_DATE.fullmatch(cell) for cell in sample]
        if 2 * sum(bool(_date(one, "day first") or _date(one, "month first")) for one in dates) >= len(sample):
            return "date"
        digits = [("0" if cell in _NAMED else _amount(cell)[0]) for cell in sample]
        count = sum(any(form.fullmatch(one) for form in _DIGITS.values()) for one in digits)
        return "number" if 2 * count >= len(sample) else None

    def near_numbers(self) -> Notice | None:
        """A notice if many different cells are numbers but for a few signs, as in 12kg or <0.5."""
        near = [at for at, cell in enumerate(self.cells[:_SAMPLE]) if _NEAR_NUMBER.fullmatch(cell)]
        odd = [at for at in near if not _amount(self.cells[at])[0]] or near
        if len(near) <= max(10, min(len(self.cells), _SAMPLE) / 2):
            return None
        why = f"{self.cite(odd[0])}, and too few cells are plain numbers to read it as numbers"
        return Notice("mixed_column", f"{why}. If they are measurements, leave only the number in each cell.")

    def first_code(self) -> int | None:
        if all(cell.isdigit() or not _amount(cell)[0] for cell in self.cells if cell not in GAPS):
            return next((at for at, cell in enumerate(self.cells) if CODE.fullmatch(cell)), None)
        return None

    def is_slip(self, stray: np.ndarray) -> bool:
        """A few words among measurements, unlike the levels 0, 1, 2 and 3+."""
        good = self.filled & ~stray
        words, values = self.counts[stray].sum(), self.counts[good].sum()
        return bool(words <= max(1, values / 9) and good.sum() > max(1, min(10, values / 2)))

    def numbers(self, like: Reading | None, decimal: str | None) -> tuple[np.ndarray, Reading]:
        amounts = [_amount(cell) for cell in self.cells]
        unit = (like and like.unit) or next((unit for _, unit in amounts if unit), "")
        with_unit = sum(count for count, (_, its) in zip(self.counts, amounts, strict=True) if its == unit)
        if 2 * with_unit < self.counts[self.filled].sum() and not (like and like.unit):
            unit = ""

        def parse(mark: str) -> np.ndarray:
            values = [_number(digits, mark) if its in ("", unit) else None for digits, its in amounts]
            return np.array([_NAMED.get(*pair) for pair in zip(self.cells, values, strict=True)], float)

        advice = "its mark may stand before decimals or between thousands. Save it without thousands separators"
        values, mark = self._choose(parse, (".", ","), like, decimal, f"{advice}, or with other than three decimals")
        return values, Reading("number", mark, unit)

    def dates(self, like: Reading | None) -> tuple[np.ndarray, Reading]:
        def parse(order: str) -> np.ndarray:
            return np.array([_date(_DATE.fullmatch(cell), order) for cell in self.cells], "datetime64[us]")

        advice = "no day above 12 shows whether the day or the month comes first. Write dates as year-month-day"
        values, order = self._choose(parse, ("day first", "month first"), like, None, advice)
        return values, Reading("date", order)

    def _choose(
        self,
        parse: Callable[[str], np.ndarray],
        styles: tuple[str, str],
        like: Reading | None,
        hint: str | None,
        advice: str,
    ) -> tuple[np.ndarray, str | None]:
        """The style under which more cells can be read."""
        if like and like.style:
            return parse(like.style), like.style
        one, other = map(parse, styles)
        lead = self.counts[~pd.isna(one)].sum() - self.counts[~pd.isna(other)].sum()
        differ = (one != other) & ~(pd.isna(one) & pd.isna(other))
        if not differ.any():
            return one, None
        if lead == 0 and not hint and (both := differ & ~pd.isna(one) & ~pd.isna(other)).any():
            raise AmbiguousError(f"{self.cite(int(both.argmax()))}, and {advice}, or ignore the column.")
        return (other, styles[1]) if lead < 0 or (lead == 0 and hint == styles[1]) else (one, styles[0])


def _finite(numbers: pd.Series) -> pd.Series:
    return numbers.replace([np.inf, -np.inf], np.nan) if np.isinf(numbers.to_numpy()).any() else numbers


def typed_column(cells: pd.Series, like: Reading | None, decimal: str | None) -> tuple[pd.Series, Reading]:
    """Cells of any type as floats, dates or strings."""
    kind = None if isinstance(cells.dtype, pd.StringDtype) else kind_of(cells)
    if kind == "number" and (like is None or like.kind == kind):
        numbers = _finite(cells) if cells.dtype == float else pd.Series(as_numbers(cells), cells.index, name=cells.name)
        return numbers, Reading("number")
    if kind == "date" and (like is None or like.kind == kind):
        with suppress(ValueError, TypeError):
            return pd.to_datetime(cells, utc=True).dt.tz_convert(None).astype("datetime64[us]"), Reading("date")
    if kind is not None:
        held = set(map(type, cells.to_numpy(object)))
        if held & {np.ndarray, list, dict} and not (like and like.style == "ignored"):
            raise InputError(f"Column {cells.name!r} holds lists. Give each element a column, or ignore this one.")
        decimal = "." if float in held else decimal
        cells = pd.Series([as_text(cell) for cell in cells], cells.index, object, cells.name)
    return type_strings(cells, like=like, decimal=decimal)
