"""A data frame's strings as numbers and dates, read as the cells of a file are. Messages name rows by position."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from demur._core.cells.citing import briefly
from demur._core.cells.date_cells import ORDERS
from demur._core.cells.distinct_cells import BY_POSITION
from demur._core.cells.kinds import as_text, kind_of
from demur._core.cells.number_cells import MARKS, decimal_mark
from demur._core.cells.parsing import Reading, typed_column, values_or_gaps
from demur._core.errors import InputError, Notice

_TYPED = "demur_typed"  # a key of `DataFrame.attrs`, which pandas hands on to a frame's rows and columns
_SAMPLE = 1_000  # cells; enough to see that a column holds words, which spares reading it all
_CELLS_FOR_DECIMAL_MARK = 100  # of each column
_MOST_NOTICES = 6  # of one code, so that a wide table does not bury the other warnings
_NATIVE_DTYPES = {"number": "biufm", "date": "M"}  # NumPy's letters for them
_USUAL_STYLES = {"number": MARKS[0], "date": ORDERS[0]}


def mark_typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Note on the frame that its columns have been read, so that its strings stay words."""
    frame.attrs[_TYPED] = True
    return frame


def is_typed(table: object) -> bool:
    return isinstance(table, pd.DataFrame) and _TYPED in table.attrs


def read_frame(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Reading], list[Notice]]:
    """The frame with its strings parsed, the reading of each column that changed, and notices.

    A column that would be refused in a file stays as it is, with a notice.

    >>> frame, readings, _ = read_frame(pd.DataFrame({"mass": ["1,5 kg", "2 kg"], "colour": ["red", "blue"]}))
    >>> frame["mass"].tolist(), str(readings["mass"])
    ([1.5, 2.0], 'number (decimal comma, in kg)')
    """
    if is_typed(frame):
        return frame, {}, []
    names = [name for name, dtype in frame.dtypes.items() if may_hold_strings(dtype)]
    samples = {name: _sample(_by_position(frame[name])) for name in names}
    samples = {name: sample for name, sample in samples.items() if kind_of(sample) in ("category", "text")}
    firsts = (cell for sample in samples.values() for cell in sample.iloc[:_CELLS_FOR_DECIMAL_MARK])
    decimal = decimal_mark(cell for cell in firsts if isinstance(cell, str))

    parsed = {}
    readings = {}
    notices = []
    for name, sample in samples.items():
        values, reading = _read_or_keep(sample, decimal)
        if reading.kind in ("category", "text") and reading.notice is None:
            continue
        if len(sample) < len(frame):
            values, reading = _read_or_keep(_by_position(frame[name]), decimal)
        if reading.notice is not None:
            notices.append(reading.notice)
        if reading.kind in _NATIVE_DTYPES:
            parsed[name] = values.to_numpy()
            readings[name] = reading
    return _with_columns(frame, parsed), readings, _first_few(notices)


def read_like(frame: pd.DataFrame, readings: Mapping[str, Reading], *, strict: bool = True) -> pd.DataFrame:
    """The frame with these columns as numbers and dates. Any other cell is refused, or if not `strict` is a gap."""
    parsed = {}
    for name, dtype in frame.dtypes.items():
        like = readings.get(name)
        if like is None or dtype.kind in _NATIVE_DTYPES[like.kind]:
            continue
        cells = _by_position(frame[name])
        if kind_of(cells) == like.kind:
            continue
        if strict:
            has_comma = any(isinstance(cell, str) and "," in cell for cell in _sample(cells))
            values, _ = typed_column(cells, like, None if has_comma else ".")  # 1.234 alone is as Python writes it
        else:  # the style must not be left to these cells, which may be one partition of many
            fixed = replace(like, style=like.style or _USUAL_STYLES[like.kind])
            values = values_or_gaps(cells.astype(object).map(as_text), fixed)
        parsed[name] = values.to_numpy()
    return _with_columns(frame, parsed)


def may_hold_strings(dtype: np.dtype) -> bool:
    """Categoricals are left out, since their owner has said what they are."""
    return dtype.kind in "OU" and not isinstance(dtype, pd.CategoricalDtype) and "dictionary" not in str(dtype)


def _read_or_keep(cells: pd.Series, decimal: str | None) -> tuple[pd.Series, Reading]:
    try:
        return typed_column(cells, None, decimal)
    except InputError as error:
        message = f"{error} As it is, {briefly(cells.name)!r} is read as categories."
        return cells, Reading("category", notice=Notice("mixed_column", message))


def _by_position(cells: pd.Series) -> pd.Series:
    return cells.set_axis(pd.RangeIndex(len(cells), name=BY_POSITION))


def _sample(cells: pd.Series) -> pd.Series:
    if len(cells) <= _SAMPLE:
        return cells
    present = cells.dropna()
    return present.iloc[:: len(present) // _SAMPLE + 1]


def _with_columns(frame: pd.DataFrame, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    if not columns:
        return frame
    frame = frame.copy(deep=False)
    for name, values in columns.items():
        frame[name] = values
    return frame


def _first_few(notices: list[Notice]) -> list[Notice]:
    kept = []
    for code in dict.fromkeys(notice.code for notice in notices):
        alike = [notice for notice in notices if notice.code == code]
        kept += alike[:_MOST_NOTICES]
        if len(alike) > _MOST_NOTICES:
            kept.append(Notice(code, f"{len(alike) - _MOST_NOTICES:,} more columns are read as categories likewise."))
    return kept
