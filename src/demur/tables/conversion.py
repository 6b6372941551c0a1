"""Columns on their way from one format to another, or from several files into one."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from demur._core.cells.from_arrow import as_frame, plain_type
from demur._core.cells.kinds import as_text
from demur._core.cells.numbers_and_dates import decimal_mark

_WHOLE = r"-?(?:0|[1-9][0-9]{0,14})"  # no zero in front, as a code has, and no more digits than a float holds
_CELLS_FOR_DECIMAL_MARK = 1_000


def as_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text, with lists and records in JSON."""
    column = column.cast(plain_type(column.type))
    stored = column.type
    if pa.types.is_timestamp(stored):
        with suppress(pa.ArrowInvalid):  # it has fractions of a second, which are then shown
            column = column.cast(pa.timestamp("s", stored.tz))
    is_number = pa.types.is_integer(stored) or pa.types.is_floating(stored) or pa.types.is_decimal(stored)
    if (
        is_number
        or pa.types.is_timestamp(stored)
        or pa.types.is_date(stored)
        or stored in (pa.string(), pa.large_string())
    ):
        return column.cast(pa.large_string())
    if pa.types.is_nested(stored):
        texts = [
            None if cell is None else json.dumps(cell, ensure_ascii=False, default=str) for cell in column.to_pylist()
        ]
    else:
        texts = [as_text(cell) or None for cell in as_frame(pa.table({"cells": column}), exact=True)["cells"]]
    return pa.chunked_array([texts], pa.large_string())


def as_numbers_if_plain(strings: pa.ChunkedArray, mark: str | None) -> pa.ChunkedArray:
    """A column of text with gaps for empty cells, and as numbers if that loses nothing. `mark` is its file's."""
    strings = pc.if_else(pc.equal(strings, ""), None, strings)
    if _all_match(strings, _WHOLE):
        return strings.cast(pa.int64())
    mark = decimal_mark(strings.drop_null().slice(0, _CELLS_FOR_DECIMAL_MARK).to_pylist()) or mark
    if mark is None or not _all_match(strings, rf"{_WHOLE}(?:{re.escape(mark)}[0-9]+)?(?:[eE][-+]?[0-9]{{1,2}})?"):
        return strings
    numbers = pc.replace_substring(strings, mark, ".").cast(pa.float64())
    stay_distinct = len(numbers.unique()) == len(strings.unique())  # as versions 1.1 and 1.10 would not
    return numbers if stay_distinct else strings


def of_cells(cells: pd.Series) -> pa.Array:
    """A workbook's column. One that mixes types becomes text."""
    values: list[Any] = cells.tolist()
    types = set(map(type, values)) - {type(None)}
    if len(types) <= 1 or types == {int, float}:
        return pa.array(values)
    return pa.array([None if value is None else as_text(value) for value in values], pa.large_string())


def stacked(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """The same column of several files, as text if no other type holds them all."""
    if len({column.type for column in columns}) > 1:
        tables = [pa.table({"cells": column.cast(plain_type(column.type))}) for column in columns]
        try:
            return pa.concat_tables(tables, promote_options="permissive")["cells"]
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            columns = list(map(as_strings, columns))
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)


def _all_match(strings: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(strings, f"^(?:{pattern})$")).as_py())
