"""The cells of a file's or a data frame's columns as numbers, dates or words. What can be read two ways is refused."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from demur._core.cells.kinds import Kind, as_numbers, as_text, kind_of
from demur._core.cells.numbers_and_dates import (
    AMOUNT,
    CODE,
    DATE,
    GAPS,
    MARKS,
    NAMED_NUMBERS,
    ORDERS,
    as_date,
    as_float,
    decimal_mark,
    digits_and_unit,
    fitting_marks,
    plain_floats,
)
from demur._core.cells.spellings import unescape
from demur._core.errors import InputError, Notice, Position, briefly

BY_POSITION = "position"  # the name of an index whose rows a message counts from 0, as the library does
_LONGEST_VALUE = 80  # characters; a longer cell is no number or date, and is not worth normalising
_SHOWN_LENGTH = 60  # of a cell in a message

_SAMPLE = 5_000  # bounds the cells that are looked at to tell a column's kind
_NEAR_NUMBER = re.compile(r"[^a-z\d]{0,5}\d[\d.,]*\D{0,6}")  # such as 12kg or <0.5
_MOST_LEVELS = 10  # more different numbers than this are measurements, not the levels of a category
_VALUES_PER_SLIP = 9  # words in more than a tenth of the cells are no slip

_TYPED = "demur_typed"  # a key of `DataFrame.attrs`, which pandas hands on to a frame's rows and columns
_FRAME_SAMPLE = 1_000  # cells; enough to see that a column holds words, which spares reading it all
_CELLS_FOR_DECIMAL_MARK = 100  # of each column
_MOST_NOTICES = 6  # of one code, so that a wide table does not bury the other warnings
_NATIVE_DTYPES = {"number": "biufm", "date": "M"}  # NumPy's letters for them
_USUAL_STYLES = {"number": MARKS[0], "date": ORDERS[0]}


def normalised(cell: str) -> str:
    """A cell in lower case, with wide digits, unbreakable spaces and the minus sign in their plain forms."""
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip().lower()


class DistinctCells:
    """`written`, `cells`, `counts` and `filled` have an entry for each distinct cell, and `codes` one for each row."""

    def __init__(self, strings: pd.Series) -> None:
        self.strings = strings
        self.codes, distinct = pd.factorize(strings.fillna(""))
        self.written: list[str] = list(map(unescape, distinct.tolist()))
        self.cells = [normalised(cell) if len(cell) < _LONGEST_VALUE else cell.strip() for cell in self.written]
        self.counts = np.bincount(self.codes, minlength=len(distinct))
        self.filled = np.array([cell not in GAPS for cell in self.cells], bool)

    def spread(self, values: np.ndarray) -> pd.Series:
        """The column, from a value for each distinct cell."""
        return pd.Series(values[self.codes], index=self.strings.index, dtype=values.dtype, name=self.strings.name)

    def words(self) -> pd.Series:
        """The column as trimmed strings, with None for an empty cell."""
        trimmed = [unicodedata.normalize("NFC", cell).strip() or None for cell in self.written]
        return self.spread(np.array(trimmed, object))

    def cite(self, cell: int) -> str:
        """The first row that holds this distinct cell, for a message."""
        index = self.strings.index[(self.codes == cell).argmax()]
        row = Position(int(index)) if self.strings.index.name == BY_POSITION else f"row {index + 1}"
        return f"Column {briefly(self.strings.name)!r}, {row} holds {self.written[cell].strip()[:_SHOWN_LENGTH]!r}"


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
        details = []
        if self.style not in (None, "."):
            details.append("decimal comma" if self.style == "," else str(self.style))
        if self.unit:
            details.append(f"in {self.unit}")
        return f"{self.kind} ({', '.join(details)})" if details else self.kind


IGNORED = Reading("category", "ignored")


def is_value(cell: str) -> bool:
    """Whether a cell spells a number, a date or a gap, as a column's name seldom does."""
    cell = normalised(unescape(cell))
    return cell in GAPS or bool(AMOUNT.fullmatch(cell) or DATE.fullmatch(cell))


def typed_column(cells: pd.Series, like: Reading | None, decimal: str | None) -> tuple[pd.Series, Reading]:
    """Cells of any type as floats, dates or strings. The arguments are those of `type_strings`."""
    if isinstance(cells.dtype, pd.StringDtype):
        return type_strings(cells, like=like, decimal=decimal)
    kind = kind_of(cells)
    may_keep_kind = like is None or like.kind == kind
    if kind == "number" and may_keep_kind:
        if cells.dtype == float and not np.isinf(cells.to_numpy()).any():
            return cells, Reading("number")
        return pd.Series(as_numbers(cells), index=cells.index, name=cells.name), Reading("number")
    if kind == "date" and may_keep_kind:
        with suppress(ValueError, TypeError):
            return pd.to_datetime(cells, utc=True).dt.tz_convert(None).astype("datetime64[us]"), Reading("date")
    types = set(map(type, cells.to_numpy(object)))
    if types & {np.ndarray, list, dict} and like != IGNORED:
        held = "records" if dict in types else f"lists{_unequal_lengths(cells)}"
        raise InputError(f"Column {cells.name!r} holds {held}. Give each element a column, or ignore this one.")
    strings = pd.Series([as_text(cell) for cell in cells], index=cells.index, dtype=object, name=cells.name)
    return type_strings(strings, like=like, decimal="." if float in types else decimal)


def _unequal_lengths(cells: pd.Series) -> str:
    """Words on two rows whose lists differ in length, if there are such."""
    first_rows: dict[int, int] = {}
    for row, cell in cells.items():
        if isinstance(cell, np.ndarray | list) and len(cell) and isinstance(row, int):
            first_rows.setdefault(len(cell), row + 1)
        if len(first_rows) == 2:
            return " of unequal lengths: " + " and ".join(f"{size:,} in row {at:,}" for size, at in first_rows.items())
    return ""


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
    if like is None or like.kind == "number":
        mark = like.style if like and like.style else decimal
        if like and not mark:
            mark = decimal_mark(strings.head(_CELLS_FOR_DECIMAL_MARK).dropna())
        floats = plain_floats(strings, mark, codes=like is not None)
        if floats is not None:
            values = pd.Series(floats, index=strings.index, name=strings.name, copy=False)
            return values, Reading("number", mark, like.unit if like else "")

    column = DistinctCells(strings)
    kind = like.kind if like else _likely_kind(column)
    if kind == "empty":
        return column.spread(np.full(len(column.cells), np.nan)), Reading("empty")
    if kind in ("category", "text"):
        return (column.words(), like) if like else _as_words(column, _near_numbers(column))
    if like is None and kind == "number":
        codes = _codes(column)
        if codes:
            return _as_words(column, codes)
    parsed, reading = _numbers(column, like, decimal) if kind == "number" else _dates(column, like)

    is_named = np.array([cell in NAMED_NUMBERS for cell in column.cells], bool)
    stray = column.filled & pd.isna(parsed) & ~is_named
    if not stray.any():
        return column.spread(parsed), reading
    why = f"{column.cite(int(stray.argmax()))}, which is not a {kind} like the others"
    if like or _is_slip(column, stray):
        count = column.counts[stray].sum()
        raise InputError(f"{why} ({count:,} such in all). Correct or empty such cells, or ignore the column.")
    message = f"{why}, so the column is not read as {kind}s. Correct it if it is."
    return _as_words(column, Notice("mixed_column", message))


def values_or_gaps(strings: pd.Series, like: Reading) -> pd.Series:
    """A column of strings as the numbers or dates of `like`, which has a style. Any other cell is a gap."""
    column = DistinctCells(strings)
    parsed, _ = _numbers(column, like, None) if like.kind == "number" else _dates(column, like)
    return column.spread(parsed)


def _as_words(column: DistinctCells, notice: Notice | None) -> tuple[pd.Series, Reading]:
    words = column.words()
    return words, Reading(kind_of(words), notice=notice)


def _likely_kind(column: DistinctCells) -> Kind:
    """What at least half of the filled cells look like. Any words count as a category here."""
    codes = column.codes[column.filled[column.codes]]
    if not len(codes):
        return "empty"
    sample = [column.cells[code] for code in codes[:: len(codes) // _SAMPLE + 1]]
    dates = sum(any(as_date(cell, order) for order in ORDERS) for cell in sample)
    if 2 * dates >= len(sample):
        return "date"
    numbers = sum(cell in NAMED_NUMBERS or bool(fitting_marks(digits_and_unit(cell)[0])) for cell in sample)
    return "number" if 2 * numbers >= len(sample) else "category"


def _near_numbers(column: DistinctCells) -> Notice | None:
    """A notice if many different cells are numbers but for a few signs."""
    sample = column.cells[:_SAMPLE]
    near = [at for at, cell in enumerate(sample) if _NEAR_NUMBER.fullmatch(cell)]
    if len(near) <= max(_MOST_LEVELS, len(sample) / 2):
        return None
    odd = [at for at in near if not digits_and_unit(sample[at])[0]] or near
    why = f"{column.cite(odd[0])}, and too few cells are plain numbers to read it as numbers"
    return Notice("mixed_column", f"{why}. If they are measurements, leave only the number in each cell.")


def _codes(column: DistinctCells) -> Notice | None:
    """A notice if the numbers are all bare digits, and one of them would change as a float."""
    if not all(cell.isdigit() or not digits_and_unit(cell)[0] for cell in column.cells if cell not in GAPS):
        return None
    first = next((at for at, cell in enumerate(column.cells) if CODE.fullmatch(cell)), None)
    if first is None:
        return None
    why = f"{column.cite(first)}, which looks like a code"
    return Notice("mixed_column", f"{why}, so the column is read as categories, not as numbers.")


def _is_slip(column: DistinctCells, stray: np.ndarray) -> bool:
    """A few words among measurements, unlike the levels 0, 1, 2 and 3+."""
    good = column.filled & ~stray
    words = column.counts[stray].sum()
    values = column.counts[good].sum()
    few_words = words <= max(1, values / _VALUES_PER_SLIP)
    are_measurements = good.sum() > max(1, min(_MOST_LEVELS, values / 2))
    return bool(few_words and are_measurements)


def _numbers(column: DistinctCells, like: Reading | None, decimal: str | None) -> tuple[np.ndarray, Reading]:
    amounts = [digits_and_unit(cell) for cell in column.cells]
    unit = like.unit if like and like.unit else _usual_unit(column, [unit for _, unit in amounts])

    def parse(mark: str) -> np.ndarray:
        values = [as_float(digits, mark) if own in ("", unit) else None for digits, own in amounts]
        return np.array(
            [NAMED_NUMBERS.get(cell, value) for cell, value in zip(column.cells, values, strict=True)], float
        )

    advice = (
        "its mark may stand before decimals or between thousands. Save it without thousands separators, or with other "
        "than three decimals"
    )
    values, mark = _better_style(column, parse, MARKS, like=like, hint=decimal, advice=advice)
    return values, Reading("number", mark, unit)


def _usual_unit(column: DistinctCells, units: list[str]) -> str:
    """The first unit, if at least half of the filled cells have it."""
    first = next(filter(None, units), "")
    with_first = column.counts[[unit == first for unit in units]].sum()
    return first if 2 * with_first >= column.counts[column.filled].sum() else ""


def _dates(column: DistinctCells, like: Reading | None) -> tuple[np.ndarray, Reading]:
    def parse(order: str) -> np.ndarray:
        return np.array([as_date(cell, order) for cell in column.cells], "datetime64[us]")

    advice = "no day above 12 shows whether the day or the month comes first. Write dates as year-month-day"
    values, order = _better_style(column, parse, ORDERS, like=like, hint=None, advice=advice)
    return values, Reading("date", order)


def _better_style(
    column: DistinctCells,
    parse: Callable[[str], np.ndarray],
    styles: tuple[str, str],
    *,
    like: Reading | None,
    hint: str | None,
    advice: str,
) -> tuple[np.ndarray, str | None]:
    """The values under the style that reads more cells, and that style if it matters. `hint` breaks a tie."""
    if like and like.style:
        return parse(like.style), like.style
    first, second = map(parse, styles)
    read_by_first = ~pd.isna(first)
    read_by_second = ~pd.isna(second)
    differ = (first != second) & (read_by_first | read_by_second)
    if not differ.any():
        return first, None
    lead = column.counts[read_by_first].sum() - column.counts[read_by_second].sum()
    ambiguous = differ & read_by_first & read_by_second
    if lead == 0 and not hint and ambiguous.any():
        raise AmbiguousError(f"{column.cite(int(ambiguous.argmax()))}, and {advice}, or ignore the column.")
    if lead < 0 or (lead == 0 and hint == styles[1]):
        return second, styles[1]
    return first, styles[0]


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
    if len(cells) <= _FRAME_SAMPLE:
        return cells
    present = cells.dropna()
    return present.iloc[:: len(present) // _FRAME_SAMPLE + 1]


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
