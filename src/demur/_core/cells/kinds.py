"""What a typed column holds: numbers, categories, dates or free text."""

import datetime as dt
import numbers
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

Kind = Literal["number", "category", "date", "text", "empty"]
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words: two signs count as one word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")
_LETTERS = re.compile(r"[^\W\d_]{2}")  # which a date and time, or a telephone number, does not have
_URL = re.compile(r"\s*(?:[a-z]+://|www\.)", re.IGNORECASE)
_SECONDS_PER_DAY = 86_400

# These two bound the cost of telling text from categories.
_SAMPLE = 5_000
_CHARACTERS_READ = 2_000
# The longer the cells, the fewer different ones it takes to make text. Lengths are mean numbers of words.
_TITLE_WORDS = 1.5
_PHRASE_WORDS = 2.5
_SENTENCE_WORDS = 6
_FEW_TITLES = 20
_FEW_PHRASES = 500
_FEW_SENTENCES = 50


def kind_of(series: pd.Series) -> Kind:
    """The kind of a column that already has its type. Booleans and durations are numbers; strings are not parsed.

    >>> kind_of(pd.Series([True, None])), kind_of(pd.Series(["1", "2"])), kind_of(pd.Series([None]))
    ('number', 'category', 'empty')
    """
    present = series.dropna()
    if present.empty:
        return "empty"
    if isinstance(series.dtype, pd.CategoricalDtype) or "dictionary" in str(series.dtype):
        return "category"
    if series.dtype.kind in "biufm":
        return "number"
    if series.dtype.kind == "M":
        return "date"
    held = {str} if isinstance(series.dtype, pd.StringDtype) else set(map(type, present.to_numpy(object)))
    if all(issubclass(one, dt.date | np.datetime64 | pd.Period) for one in held):
        return "date"
    if all(issubclass(one, numbers.Real | Decimal | np.bool_ | dt.timedelta | dt.time) for one in held):
        return "number"
    return "text" if _is_prose(present) else "category"


def kinds_of_columns(frame: pd.DataFrame) -> dict[str, Kind]:
    """`kind_of` for each column. Those with a type of numbers are settled together, as a wide table needs."""
    typed = frame.select_dtypes([np.floating, np.integer, np.bool_])
    is_empty = dict(zip(typed.columns, typed.isna().to_numpy().all(axis=0).tolist(), strict=True))
    settled: dict[str, Kind] = {name: "empty" if empty else "number" for name, empty in is_empty.items()}
    return {name: settled.get(name) or kind_of(frame[name]) for name in frame.columns.tolist()}


def as_numbers(series: pd.Series) -> np.ndarray:
    """Floats, with dates as days since 1970 (UTC) and durations as days. Gaps, infinities and words are NaN.

    >>> as_numbers(pd.Series([dt.date(1970, 1, 3), None])).tolist()
    [2.0, nan]
    """
    if series.dtype.kind in "biuf":
        values = series.to_numpy(float, na_value=np.nan)
    elif series.dtype.kind in "mM" and not isinstance(series.dtype, pd.ArrowDtype):
        naive = series.dt.tz_convert(None) if isinstance(series.dtype, pd.DatetimeTZDtype) else series
        values = _days(naive.to_numpy())
    else:
        values = np.fromiter(map(_as_number, series.to_numpy(object)), float, len(series))
    return np.where(np.isfinite(values), values, np.nan)


def _days(moments: Any) -> Any:
    since = moments - np.datetime64(0, "s") if moments.dtype.kind == "M" else moments
    return since / np.timedelta64(1, "D")


def _as_number(value: Any) -> float:
    if type(value) is float:  # by far the commonest
        return value
    if not types.is_scalar(value) or pd.isna(value):
        return np.nan
    if isinstance(value, pd.Period):
        value = value.start_time
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_days(value))
    if isinstance(value, dt.datetime):
        return (value if value.tzinfo else value.replace(tzinfo=dt.UTC)).timestamp() / _SECONDS_PER_DAY
    if isinstance(value, dt.date):
        return float((value - dt.date(1970, 1, 1)).days)
    if isinstance(value, dt.time):
        value = dt.timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    if isinstance(value, dt.timedelta):
        return value.total_seconds() / _SECONDS_PER_DAY
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _is_prose(present: pd.Series) -> bool:
    """Several words a cell, or a web address, and more different cells than a list of categories would have."""
    sample = present.iloc[:: len(present) // _SAMPLE + 1]
    distinct = [cell[:_CHARACTERS_READ] for cell in set(map(str, sample))]
    words = np.mean([len(_WORD.findall(cell)) for cell in distinct])
    mostly_different = 2 * len(distinct) > len(sample)
    if words >= _SENTENCE_WORDS and len(distinct) > _FEW_SENTENCES:
        return True
    if words >= _PHRASE_WORDS:
        return mostly_different or len(distinct) > _FEW_PHRASES
    if not mostly_different or len(distinct) <= _FEW_TITLES:
        return False
    are_titles = words >= _TITLE_WORDS and _most(_LETTERS.search(cell) for cell in distinct)
    return bool(are_titles) or _most(_URL.match(cell) for cell in distinct)


def _most(matches: Iterable[re.Match[str] | None]) -> bool:
    found = [match is not None for match in matches]
    return 2 * sum(found) > len(found)


def as_text(value: Any) -> str:
    """A typed cell as a text file would spell it.

    >>> as_text(3.0), as_text(None)
    ('3', '')
    """
    if isinstance(value, str):
        return value
    if types.is_scalar(value) and pd.isna(value):
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)
