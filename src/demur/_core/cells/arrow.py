"""Between Arrow and pandas. A Parquet file's columns are converted in one way, alone and in a folder."""

import datetime as dt
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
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

_ELEMENT = re.compile(r"(.*):(0|[1-9][0-9]{0,8})", re.DOTALL)
_LEAST_GROUPED = 4  # fewer elements are as quickly read one by one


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
    return Notice("formulas_not_computed", message)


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


def element_name(vector: str, at: int) -> str:
    return f"{vector}:{at}"


def vector_of(name: str) -> str | None:
    """The vector that a column of this name would be an element of.

    >>> vector_of("pulse:12"), vector_of("pulse")
    ('pulse', None)
    """
    found = _ELEMENT.fullmatch(name)
    return found[1] if found else None


def vector_lengths(names: Iterable[str]) -> dict[str, int]:
    """For each vector with elements among these columns, its length up to the last of them.

    >>> vector_lengths(["id", "v:0", "v:2"])
    {'v': 3}
    """
    lengths: dict[str, int] = {}
    for found in filter(None, map(_ELEMENT.fullmatch, names)):
        lengths[found[1]] = max(lengths.get(found[1], 0), int(found[2]) + 1)
    return lengths


def grouped(names: Iterable[str]) -> dict[str, list[str]]:
    """The columns as a person is shown them: the elements of a long vector under one name, and all others alone.

    >>> list(grouped(["id", "v:0", "v:1", "v:2", "v:3"]))
    ['id', 'v:0 to v:3']
    """
    groups: dict[tuple[str, bool], list[str]] = {}
    for name in names:
        vector = vector_of(name)
        groups.setdefault((name, False) if vector is None else (vector, True), []).append(name)
    shown = {}
    for members in groups.values():
        if len(members) >= _LEAST_GROUPED:
            shown[f"{members[0]} to {members[-1]}"] = members
        else:
            shown |= {name: [name] for name in members}
    return shown


def is_list(stored: pa.DataType) -> bool:
    return pa.types.is_list(stored) or pa.types.is_large_list(stored) or pa.types.is_fixed_size_list(stored)


def element_type(stored: pa.DataType) -> pa.DataType:
    return element_type(stored.value_type) if is_list(stored) else plain_type(stored)


def holds_numbers(stored: pa.DataType) -> bool:
    held = element_type(stored)
    return pa.types.is_integer(held) or pa.types.is_floating(held) or pa.types.is_boolean(held)


def fixed_width(stored: pa.DataType) -> int | None:
    """The number of elements in a cell, if the type says it."""
    if not is_list(stored):
        return 1
    inner = fixed_width(stored.value_type)
    return stored.list_size * inner if pa.types.is_fixed_size_list(stored) and inner is not None else None


def widths_of(schema: pa.Schema, blocks: Iterable[pa.Table]) -> dict[str, int]:
    """The number of elements in each of these columns of lists that is a vector, or has at most one in a cell.

    An empty list is a gap. Lists of lists, such as a picture's, must have one length at each depth.
    """
    lengths: dict[str, dict[int, set[int]]] = {
        field.name: {} for field in schema if not pa.types.is_nested(element_type(field.type))
    }
    for block in blocks:
        for name, by_depth in lengths.items():
            _add_lengths(block[name], by_depth)
    widths = {}
    for name, by_depth in lengths.items():
        if all(len(found) <= 1 for found in by_depth.values()):
            width = int(np.prod([max(found, default=1) for found in by_depth.values()]))
            if width <= 1 or holds_numbers(schema.field(name).type):
                widths[name] = max(width, 1)
    return widths


def _add_lengths(column: pa.ChunkedArray, by_depth: dict[int, set[int]]) -> None:
    depth = 0
    while is_list(column.type):
        found = {length or 0 for length in pc.list_value_length(column).unique().to_pylist()}
        by_depth.setdefault(depth, set()).update(found - {0} if depth == 0 else found)
        column = pc.list_flatten(column)
        depth += 1


def spread(table: pa.Table, widths: Mapping[str, int]) -> pa.Table:
    """The table with each of these columns replaced by its elements. A single element keeps the column's name."""
    names = []
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        names += spread_names(name, widths.get(name, 1))
        columns += _elements(column, widths[name]) if name in widths else [column]
    return pa.table(columns, names)


def spread_names(name: str, width: int) -> list[str]:
    return [name] if width == 1 else [element_name(name, at) for at in range(width)]


def _elements(column: pa.ChunkedArray, width: int) -> list[pa.Array]:
    values = _flattened(column)
    is_filled = pc.fill_null(pc.greater(pc.list_value_length(column), 0), False).to_numpy() & (len(values) > 0)
    starts = (np.cumsum(is_filled) - 1) * width
    gaps = None if is_filled.all() else ~is_filled
    return [values.take(pa.array(starts + at, mask=gaps)) for at in range(width)]


def _flattened(column: pa.ChunkedArray) -> pa.Array:
    values = pc.list_flatten(column, recursive=True).combine_chunks()
    return values.cast(pa.float32() if pa.types.is_float16(values.type) else plain_type(values.type))


def as_matrix(column: pa.ChunkedArray, width: int) -> np.ndarray:
    """A vector column as an array with a row for each cell, and NaN in the gaps."""
    return np.column_stack([element.to_numpy(zero_copy_only=False) for element in _elements(column, width)])


def as_written(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists of numbers as text, such as `[1, 2.5]`."""
    if not is_list(column.type):
        return column.cast(pa.large_string()).fill_null("null")
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    offsets = np.r_[0, np.cumsum(lengths)]
    elements = as_written(pc.list_flatten(column)).combine_chunks()
    lists = pa.LargeListArray.from_arrays(offsets, elements, mask=column.is_null().combine_chunks())
    opening, comma, closing, nothing = pa.array(["[", ", ", "]", ""], pa.large_string())
    return pa.chunked_array([pc.binary_join_element_wise(opening, pc.binary_join(lists, comma), closing, nothing)])
