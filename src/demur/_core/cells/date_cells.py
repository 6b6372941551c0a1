"""Dates as people write them.

`pandas.to_datetime` would need a format for each pair of a date's and a time's spelling, and a German locale.
"""

import datetime as dt
import re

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
