"""Numbers and dates as people write them, and the spellings of a gap among them.

`pandas.to_datetime` would need a format for each pair of a date's and a time's spelling, and a German locale.
"""

import datetime as dt
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from demur._core.cells.arrow import arrow_strings

GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "missing", "?", "-", "--", ".", "\u2013", "\u2014"}
    | {"\\n", "#n/a", "#na", "#nv", "#div/0!", "#value!", "#wert!", "#ref!", "#num!", "#name?", "#null!"}
)
_GAP_CELLS = pa.array(sorted(GAPS), pa.large_string())
_INFINITIES = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity"))
NAMED_NUMBERS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_INFINITIES, np.nan)
CODE = re.compile(r"0\d+|\d{16,}")  # digits that a float would change
MARKS = (".", ",")

_THOUSANDS_MARK = {".": ",", ",": "."}  # for each decimal mark
_OTHER_THOUSANDS_MARKS = " '\u2019"
_CURRENCIES = "$€£¥₹"
AMOUNT = re.compile(
    rf"(?P<sign>[+-]?)(?P<currency>[{_CURRENCIES}]?) ?"
    r"(?P<digits>[+-]?[\d.,](?:[\d.,' \u2019]*[\d.])?(?:e[+-]?\d+)?) ?"
    rf"(?P<unit>[%{_CURRENCIES}]| [^\d ]{{1,5}})?"
)
_TO_PYTHON = {mark: str.maketrans(mark, ".", _THOUSANDS_MARK[mark] + _OTHER_THOUSANDS_MARKS) for mark in MARKS}

ORDERS = ("day first", "month first")
DATE = re.compile(
    r"(?:[a-z]+, )?"  # the day of the week
    r"(?P<first>\d{1,4}|[a-zä]{3,9})(?P<mark>[-/. ]) ?(?P<second>\d\d?|[a-zä]{3,9})"
    r"(?:(?P=mark)|[.,]? )(?P<last>\d{1,4})"
    r"(?:(?:t|,? )(?P<hour>\d\d?)(?P<minutes>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?)?"
)
_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
)
_MONTHS = {
    spelling: number
    for language in _MONTH_NAMES
    for number, name in enumerate(language.split(), 1)
    for spelling in (name[:3], name[:4], name)
}
_FIRST_SHORT_YEAR = "69"  # a year of two digits is from 1969 to 2068, as in POSIX


def _digits_pattern(mark: str) -> re.Pattern[str]:
    group = _THOUSANDS_MARK[mark]
    marked = rf"(?:[{group}]\d\d)*[{group}]\d{{3}}"  # pairs may come before the last three, as in India
    spaced = rf"(?:[{_OTHER_THOUSANDS_MARKS}]\d{{3}})+"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{marked}|{spaced})(?:[{group}]\d{{3}})*"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?")


_TRIED_FIRST = 100  # cells; Arrow goes on to a column's end after an error, and is slow over each further one
_DIGITS = {mark: _digits_pattern(mark) for mark in MARKS}


def plain_floats(strings: pd.Series, mark: str | None, *, codes: bool) -> np.ndarray | None:
    """A whole column at once, if it has numbers with no grouping or unit, and otherwise only gaps.

    With no `mark` they must have no decimals, and unless `codes` they must not be what `CODE` matches.

    >>> plain_floats(pd.Series(["1,5", "NA", "-2"]), ",", codes=False).tolist()
    [1.5, nan, -2.0]
    """
    cells = arrow_strings(strings)
    if mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    if mark == ",":
        cells = pc.replace_substring(cells, ",", ".")
    values = _cast(cells)
    if values is None:
        cells = pc.ascii_trim_whitespace(cells)
        is_gap = pc.is_in(pc.ascii_lower(cells), _GAP_CELLS)
        values = _cast(pc.if_else(is_gap, None, cells))
    if values is None:
        return None
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return None
    values = np.where(is_finite, values, np.nan)
    may_be_codes = not codes and not (values > np.floor(values)).any()
    if may_be_codes and pc.any(pc.match_substring_regex(cells, f"^(?:{CODE.pattern})$")).as_py():
        return None
    return values


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        cells[:_TRIED_FIRST].cast(pa.float64())
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def digits_and_unit(cell: str) -> tuple[str, str]:
    """The signed digits and the unit, both empty if the cell is no amount. Accountants write -5 as (5) or 5-.

    >>> digits_and_unit("($1,200)")
    ('-1,200', '$')
    """
    if cell.endswith("-") or (cell.startswith("(") and cell.endswith(")")):
        cell = "-" + cell[:-1].removeprefix("(")
    found = AMOUNT.fullmatch(cell)
    if found is None:
        return "", ""
    return found["sign"] + found["digits"], found["currency"] + (found["unit"] or "").strip()


def as_float(digits: str, mark: str) -> float | None:
    """The number that these digits spell under this decimal mark, if any."""
    return float(digits.translate(_TO_PYTHON[mark])) if _DIGITS[mark].fullmatch(digits) else None


def fitting_marks(digits: str) -> list[str]:
    """The decimal marks under which these digits spell a number."""
    return [mark for mark in MARKS if _DIGITS[mark].fullmatch(digits)]


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells show, unless they show neither or both."""
    shown: set[str] = set()
    for cell in cells:
        marks = fitting_marks(cell.strip())
        if len(marks) == 1:
            shown.update(marks)
    return shown.pop() if len(shown) == 1 else None


def as_date(cell: str, order: str) -> dt.datetime | None:
    """The moment in UTC that a cell in lower case spells, if any. `order` is one of `ORDERS`.

    >>> as_date("3/4/20 1:30 pm", "month first")
    datetime.datetime(2020, 3, 4, 13, 30)
    """
    found = DATE.fullmatch(cell)
    if found is None:
        return None
    year, month, day = _year_month_day(found, order)
    is_version = found["mark"] == "." and len(day + month) < 4  # such as 1.2.10
    if len(year) == 2 and not is_version:
        year = ("20" if year < _FIRST_SHORT_YEAR else "19") + year
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    time = f"{hour:02}{found['minutes'] or ':00'}{found['offset'] or ''}"
    try:
        moment = dt.datetime.fromisoformat(f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{time}")
        return moment.astimezone(dt.UTC).replace(tzinfo=None) if found["offset"] else moment
    except (ValueError, OverflowError):
        return None


def _year_month_day(found: re.Match[str], order: str) -> tuple[str, str, str]:
    first, second, last = found.group("first", "second", "last")
    if first.isdigit() and len(first) == 4:
        return first, second, last
    may_be_american = found["mark"] != "." and second.isdigit()
    if first.isalpha() or (order == "month first" and may_be_american):
        return last, first, second
    return last, second, first
