"""CSV that is safe to open in a spreadsheet.

Neither the csv module nor pandas will quote a cell for a semicolon or tab in it, where Excel may split, so the lines
are joined here.
"""

import gzip
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from demur._core.cells import arrow
from demur._core.cells.spellings import NEGATIVE_NUMBER, SIGNS, escape
from demur._core.files import atomic
from demur._core.own_columns import own_columns

_SPECIAL = r'",;\t\r\n'
_NEEDS_QUOTES = re.compile(f"[{_SPECIAL}]")
# Cells that surely need no quotes and no apostrophe, in Arrow's regex syntax: \pZ is any space, \pC any control.
_HARMLESS = rf"^(?:[^{SIGNS}{_SPECIAL}\pZ\pC][^{_SPECIAL}\x00]*|{NEGATIVE_NUMBER.replace(',', '')})?$"
_CODE = r"^[-+@][\w.-]+$"  # such as the ID -A1, which starts as a formula does but can call nothing
_CELLS_AT_ONCE = 200_000  # bounds the memory of the lines
_LEAST_ROWS_AT_ONCE = 500  # bounds the number of passes over the columns of a wide table
_MANY_COLUMNS = 1_000
_COMMA = pa.scalar(",", pa.large_string())


def write_csv(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: str | os.PathLike[str], *, keeps_ids: bool = False
) -> None:
    """Write a frame, or frames with the same columns, atomically and without the index; gzipped if named .gz.

    Text that a spreadsheet would run gets an apostrophe in front. The byte-order mark tells Excel that it is UTF-8.
    With `keeps_ids`, a code in one of the user's own columns stays as it is, since rows are joined by it.
    """
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    names = None
    with atomic(path) as temporary, opener(temporary, "wt", encoding="utf-8-sig", newline="") as file:
        for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
            if names is None:
                names = list(frame.columns)
                file.write(csv_header(names) + "\r\n")
            if list(frame.columns) != names:
                raise ValueError(f"Every frame for {path} must have the same columns.")
            for lines in csv_lines(frame, _users_columns(names) if keeps_ids else ()):
                file.writelines(line + "\r\n" for line in lines)


def csv_header(names: Iterable[object]) -> str:
    """The header as `write_csv` spells it, without a line end."""
    return ",".join(_safe(str(name)) for name in names)


def csv_lines(frame: pd.DataFrame, with_ids: Collection[str] = ()) -> Iterator[list[str]]:
    """The rows as `write_csv` spells them, without line ends, a bounded number at a time."""
    for part in in_slices(frame):
        if part.shape[1] > _MANY_COLUMNS and set(part.dtypes) == {np.dtype(object)}:
            cells = as_strings(pd.Series(part.to_numpy().ravel(), dtype=object))
            yield joined_lines(cells, part.shape[1]).to_pylist()
            continue
        columns = _spelled(part, with_ids)
        lines = pc.binary_join_element_wise(*columns, _COMMA).to_numpy(zero_copy_only=False) if columns else []
        yield [line or '""' for line in lines]  # a lone empty cell must not pass for a blank line


def in_slices(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The rows, a bounded number at a time."""
    step = max(_CELLS_AT_ONCE // max(frame.shape[1], 1), _LEAST_ROWS_AT_ONCE)
    for start in range(0, len(frame), step):
        yield frame if len(frame) <= step else frame.iloc[start : start + step]


def joined_lines(cells: pa.Array, columns: int) -> pa.Array:
    """The lines for strings that run row by row, made without a pass over the columns."""
    rows = pa.LargeListArray.from_arrays(np.arange(0, len(cells) + 1, columns), _all_safe(cells, _safe))
    return pc.binary_join(rows, _COMMA)


def _spelled(frame: pd.DataFrame, with_ids: Collection[str]) -> list[pa.Array]:
    """Each column as safe strings. Those that are not numbers are made safe together, as a wide table needs."""
    columns = [as_strings(column) for _, column in frame.items()]
    places = [at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    if places:
        safe = _all_safe(pa.concat_arrays([columns[at] for at in places]), _safe)
        for count, at in enumerate(places):
            own = safe.slice(count * len(frame), len(frame))
            columns[at] = _with_codes(columns[at], own) if frame.columns[at] in with_ids else own
    return columns


def without_formulas(table: pa.Table, *, keeps_ids: bool = False) -> pa.Table:
    """With the apostrophes of `write_csv`, for a writer that does its own quoting."""
    with_ids = _users_columns(table.column_names) if keeps_ids else ()
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells = safe = column
        if not pa.types.is_primitive(column.type):
            cells = arrow.as_strings(column).cast(pa.large_string()).fill_null("").combine_chunks()
            safe = _all_safe(cells, _escaped)
        columns.append(_with_codes(cells, safe) if safe is not cells and name in with_ids else safe)
    return pa.table(columns, list(map(_escaped, table.column_names)))


def _users_columns(names: list[str]) -> set[str]:
    return set(names).difference(own_columns(names))


def _with_codes(cells: pa.Array, safe: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(cells, _CODE), cells, safe)


def _all_safe(cells: pa.Array, made_safe: Callable[[str], str]) -> pa.Array:
    needs_care = pc.invert(pc.match_substring_regex(cells, _HARMLESS))
    if not needs_care.true_count:
        return cells
    safe = [made_safe(cell) for cell in cells.filter(needs_care).to_numpy(zero_copy_only=False)]
    return pc.replace_with_mask(cells, needs_care, pa.array(safe, pa.large_string()))


def as_strings(column: pd.Series) -> pa.Array:
    """Each cell as Python spells it, and a gap as no text."""
    if isinstance(column.dtype, pd.StringDtype):
        strings = arrow.arrow_strings(column)
        return strings.fill_null("") if strings.null_count else strings
    if column.dtype == object and infer_dtype(column, skipna=False) == "string":
        return pa.array(column.to_numpy(), pa.large_string())
    narrow = column.dtype == np.float32  # as Python floats these would gain digits
    cells = list(map(str, column.to_numpy() if narrow else column.to_numpy(object)))
    for row in np.flatnonzero(pd.isna(column.array)):
        cells[row] = ""
    return pa.array(cells, pa.large_string())


def _escaped(cell: str) -> str:
    return escape(cell.replace("\0", ""))


def _safe(cell: str) -> str:
    cell = _escaped(cell)
    if _NEEDS_QUOTES.search(cell):
        return '"' + cell.replace('"', '""') + '"'
    return cell
