"""Between Arrow and pandas. A Parquet file's columns are converted in one way, alone and in a folder."""

import datetime as dt
import json
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur._core.cells.kinds import as_text
from demur._core.errors import InputError, Notice, briefly

_CATEGORY = {b"demur": b"category"}  # the metadata of a field that was saved as categories
_SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6}  # in nanoseconds, no moment is out of range
# The days that Python can hold, counted from 1970.
_FIRST_DAY = (dt.date.min - dt.date(1970, 1, 1)).days
_LAST_DAY = (dt.date.max - dt.date(1970, 1, 1)).days


def open_parquet(path: Path, *, buffer_size: int = 0) -> pq.ParquetFile:
    """The file, with the timestamps of Spark and Impala in microseconds: nanoseconds wrap round after 2262."""
    return pq.ParquetFile(path, pre_buffer=False, buffer_size=buffer_size, coerce_int96_timestamp_unit="us")


def data_fields(stored: pa.Schema) -> list[pa.Field]:
    """The columns as they are read: without a nameless index of pandas or Dask, and with categories spelled out."""
    # pyarrow restores categories of strings only; pandas lists the others in its own metadata.
    described = (stored.pandas_metadata or {}).get("columns", [])
    categories = {column.get("field_name") for column in described if column.get("pandas_type") == "categorical"}
    fields = []
    for field in stored:
        if not field.name.startswith(("__index_level", "__null_dask")):
            is_declared = field.name in categories or pa.types.is_dictionary(field.type)
            fields.append(pa.field(field.name, plain_type(field.type), metadata=_CATEGORY if is_declared else None))
    return fields


def is_category(field: pa.Field) -> bool:
    """Whether one of `data_fields` was saved as categories."""
    return field.metadata == _CATEGORY


def as_frame(table: pa.Table, *, exact: bool = False) -> pd.DataFrame:
    """The table in pandas, with bytes as text and with gaps for dates beyond the years 1 to 9999.

    With `exact` it has the cells, so whole numbers stay whole beside a gap, as an ID must. Without, it has features,
    so numbers that were saved as categories become strings.
    """
    try:
        table.validate(full=True)
        for at, field in enumerate(table.schema):
            column = table.column(at)
            converted = _convertible(column if exact else _as_feature(column, field))
            if converted is not column:
                table = table.set_column(at, field.name, converted)
        return table.to_pandas(ignore_metadata=True, integer_object_nulls=exact, use_threads=False)
    except MemoryError:
        raise
    except (pa.ArrowException, ValueError, OverflowError, KeyError) as error:
        cause = briefly(error)
        raise InputError(f"A column holds values that cannot be read ({cause}). Export it again as text.") from error


def is_dated(stored: pa.DataType) -> bool:
    return pa.types.is_date32(stored) or pa.types.is_timestamp(stored)


def with_far_dates(table: pa.Table) -> list[str]:
    """The columns in which `as_frame` turns a date into a gap."""
    dated = [field.name for field in table.schema if is_dated(field.type)]
    return [name for name in dated if _convertible(table[name]).null_count > table[name].null_count]


def far_dates_notice(column: str) -> Notice:
    message = (
        f"Column {briefly(column)!r} has dates outside the years 1 to 9999, as databases write infinity. They were "
        "read as empty."
    )
    return Notice("far_dates", message)


def check_is_flat(field: pa.Field) -> None:
    """Refuse a feature that holds several values in a row."""
    if pa.types.is_nested(field.type):
        held = "records" if pa.types.is_struct(field.type) else "lists"
        raise InputError(f"Column {field.name!r} holds {held}. Give each element a column, or ignore this one.")


def arrow_strings(strings: pd.Series) -> pa.Array:
    """A column of strings as one Arrow array."""
    cells = pa.array(strings.array, pa.large_string(), from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def as_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any column as text, with lists and records in JSON."""
    column = column.cast(plain_type(column.type))
    stored = column.type
    if pa.types.is_timestamp(stored):
        with suppress(pa.ArrowInvalid):  # it has fractions of a second, which are then shown
            column = column.cast(pa.timestamp("s", stored.tz))
    is_number = pa.types.is_integer(stored) or pa.types.is_floating(stored) or pa.types.is_decimal(stored)
    if is_number or is_dated(stored) or stored in (pa.string(), pa.large_string()):
        return column.cast(pa.large_string())
    if pa.types.is_nested(stored):
        cells = column.to_pylist()
        texts = [None if cell is None else json.dumps(cell, ensure_ascii=False, default=str) for cell in cells]
    else:
        texts = [as_text(cell) or None for cell in as_frame(pa.table({"cells": column}), exact=True)["cells"]]
    return pa.chunked_array([texts], pa.large_string())


def of_cells(cells: pd.Series) -> pa.Array:
    """A column in Arrow. One of objects that mixes types, as a workbook's may, becomes text."""
    if cells.dtype != object:
        return pa.array(cells, from_pandas=True)
    values = cells.tolist()
    types = set(map(type, values)) - {type(None)}
    if len(types) <= 1 or types == {int, float}:
        return pa.array(values)
    return pa.array([None if value is None else as_text(value) for value in values], pa.large_string())


def plain_type(stored: pa.DataType) -> pa.DataType:
    """A type whose rows Arrow can pick out, which it cannot do for views."""
    if pa.types.is_dictionary(stored):
        return plain_type(stored.value_type)
    if pa.types.is_string_view(stored):
        return pa.large_string()
    if pa.types.is_binary_view(stored):
        return pa.large_binary()
    return stored


def _as_feature(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    if is_number and is_category(field):
        return column.cast(pa.string())
    return column


def _convertible(column: pa.ChunkedArray) -> pa.ChunkedArray:
    stored = column.type
    if pa.types.is_binary(stored) or pa.types.is_large_binary(stored) or pa.types.is_fixed_size_binary(stored):
        return pa.chunked_array([[_decoded(cell) for cell in column.to_pylist()]], pa.large_string())
    if stored == pa.time64("ns"):  # Python's times stop at microseconds
        return column.cast(pa.time64("us"), safe=False)
    if pa.types.is_date32(stored):
        return _within(column, column.cast(pa.int32()), _FIRST_DAY, _LAST_DAY)
    if pa.types.is_timestamp(stored) and stored.unit in _TICKS_PER_SECOND:
        ticks_per_day = _SECONDS_PER_DAY * _TICKS_PER_SECOND[stored.unit]
        margin = 0 if stored.tz in (None, "UTC") else 1  # a day, as the local time has to be in range too
        first = (_FIRST_DAY + margin) * ticks_per_day
        last = (_LAST_DAY + 1 - margin) * ticks_per_day - 1
        return _within(column, column.cast(pa.int64()), first, last)
    return column


def _within(column: pa.ChunkedArray, ticks: pa.ChunkedArray, first: int, last: int) -> pa.ChunkedArray:
    """Databases write an infinite date as the largest number that they can."""
    return pc.if_else(pc.and_(pc.greater_equal(ticks, first), pc.less_equal(ticks, last)), column, None)


def _decoded(cell: bytes | None) -> str | None:
    """Hive and Impala store text as bare bytes. Other bytes are spelled in hexadecimal."""
    if cell is None:
        return None
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.hex()
