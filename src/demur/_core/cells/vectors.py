"""Columns of lists. Numbers of one length, such as an embedding, get a column each; a list of one is its element."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur._core.cells.from_arrow import plain_type

_ELEMENT = re.compile(r"(.*):(0|[1-9][0-9]{0,8})", re.DOTALL)
_LEAST_GROUPED = 4  # fewer elements are as quickly read one by one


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
