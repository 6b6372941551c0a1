"""Between arrays and a table, for NumPy's, HDF5's and ROOT's files. The first axis counts the rows."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from demur._core.cells import vectors
from demur._core.cells.column_names import is_among
from demur._core.cells.from_arrow import as_strings, plain_type
from demur._core.cells.relabelling import Relabelling, Spellings
from demur._core.errors import InputError, listed
from demur.tables.formats.protocols import ArrowFile, rows_at_once

Arrays = Mapping[str, Any]  # each has a shape and a dtype, and gives a NumPy array when it is sliced
_OTHER_TYPES = {"U": pa.large_string(), "S": pa.large_binary(), "M": pa.timestamp("us"), "m": pa.duration("us")}
_EXACT_IN_FLOAT = 2**53


@dataclass(frozen=True)
class Place:
    """Where a column is: in an array, and there under these fields of its records."""

    array: str
    fields: tuple[str, ...]
    dtype: np.dtype
    shape: tuple[int, ...]  # of one row's cell

    def within(self, rows: np.ndarray) -> np.ndarray:
        for field in self.fields:
            rows = rows[field]
        return rows


class ArrayFile(ArrowFile):
    """The table is made of the arrays that have as many rows as the wanted ones, or else as the largest."""

    leaves_out_ragged = True

    @abstractmethod
    def open(self) -> AbstractContextManager[Arrays]:
        """The arrays by name. Damage that shows while they are read becomes an `InputError`."""

    def choose_table(self, arrays: Arrays) -> None:
        by_rows: dict[int, dict[str, Any]] = defaultdict(dict)
        for name, array in arrays.items():
            if array.shape and math.prod(array.shape):
                by_rows[array.shape[0]][name] = array
        if not by_rows:
            raise InputError("The file has no array with rows that demur can read. Save numbers or strings in it.")
        tables = {rows: _places(own) for rows, own in by_rows.items()}
        self.rows = max(tables, key=lambda rows: (self._wanted_among(tables[rows]), rows * _cells(tables[rows])))
        self._check_wanted_together(tables)
        others = [name for rows, own in by_rows.items() if rows != self.rows for name in own]
        self.tell_left_out(others, f"since they do not have {self.rows:,} rows as the others do")

        types = {name: _arrow_type(place) for name, place in tables[self.rows].items()}
        self.tell_left_out([name for name in types if types[name] is None], "since they are not real numbers or text")
        self.places = {name: place for name, place in tables[self.rows].items() if types[name] is not None}
        self.lay_out(pa.schema((name, types[name]) for name in self.places), self.rows)

    def stored(self, names: Sequence[str]) -> Iterator[pa.Table]:
        places = {name: self.places[name] for name in names}
        step = rows_at_once(_cells(places))
        with self.open() as arrays:
            needed = {name: arrays[name] for name in {place.array for place in places.values()}}
            for start in range(0, self.rows, step):
                rows = {name: np.asarray(array[start : start + step]) for name, array in needed.items()}
                columns = [
                    _as_arrow(place.within(rows[place.array]), self.schema.field(name).type)
                    for name, place in places.items()
                ]
                yield pa.table(columns, list(names))

    def _wanted_among(self, places: Mapping[str, Place]) -> int:
        wanted = {*self.request.wanted, *filter(None, map(vectors.vector_of, self.request.wanted))}
        return sum(map(is_among(places), wanted - set(self.request.ignored)))

    def _check_wanted_together(self, tables: Mapping[int, Mapping[str, Place]]) -> None:
        """Features that are a row short, or stored by columns, must not pass for another table."""
        others = {rows: places for rows, places in tables.items() if rows != self.rows}
        own = tables[self.rows]
        is_alone = _cells(own) == 1 and not self.request.others_ignored
        for rows, places in others.items():
            if is_alone or self._wanted_among(places):
                raise InputError(
                    f"There are {self.rows:,} rows in {listed(own, 3)} and {rows:,} in {listed(places, 3)}. Give all "
                    "the columns of a table the same length in their first axis."
                )

    def _relabelled_arrays(self, relabelling: Relabelling, spellings: Spellings) -> dict[str, np.ndarray]:
        """By their names in the file: the array that holds the labels, and the two new ones beside it."""
        column = relabelling.label_column
        vector, _, element = (column, "", "0") if column in self.places else column.rpartition(":")
        place = self.places[vector]
        with self.open() as arrays:
            array = np.asarray(arrays[place.array][...])
            group = place.array[: place.array.rfind("/") + 1]
            added = [group + relabelling.given_column, group + relabelling.source_column]
            for name in added:
                if name in arrays:
                    raise InputError(f"{self.path} has {name!r} outside the table. End --out in another suffix.")
        cells = place.within(array)
        by_row = cells.reshape(len(cells), -1)
        given = by_row[:, int(element)].copy()

        examples = {name: given[spelling.position] for name, spelling in spellings.items()}
        is_text = given.dtype.kind in "OSU"
        labels = [examples.get(name, name if is_text else np.nan) for name in relabelling.labels]
        if not examples.keys() >= set(relabelling.labels):
            by_row = by_row.astype(_holding(labels, cells.dtype))
        by_row = by_row.copy()
        by_row[relabelling.changed, int(element)] = labels
        new_array = _with_field(array, place.fields, by_row.reshape(cells.shape))
        return {place.array: new_array, added[0]: given, added[1]: relabelling.all_sources().astype(str)}


def _cells(places: Mapping[str, Place]) -> int:
    return sum(math.prod(place.shape) for place in places.values())


def _places(arrays: Arrays) -> dict[str, Place]:
    """By the column's name, less the group that they all share. The only array of records lends just its fields."""
    groups = [name.split("/")[:-1] for name in arrays]
    shared = 0
    while all(len(group) > shared and group[shared] == groups[0][shared] for group in groups):
        shared += 1
    short_names = {name: "/".join(name.split("/")[shared:]) for name in arrays}
    fields = [array.dtype.names for array in arrays.values() if array.dtype.names]
    are_fields_enough = len(fields) == 1 and set(fields[0]).isdisjoint(short_names.values())
    places = {}
    for name, array in arrays.items():
        own = [] if array.dtype.names and are_fields_enough else [short_names[name]]
        for place in _fields(Place(name, (), array.dtype, tuple(array.shape[1:]))):
            places[".".join([*own, *place.fields])] = place
    return places


def _fields(place: Place) -> Iterator[Place]:
    dtype = place.dtype.base
    shape = (*place.shape, *place.dtype.shape)
    if dtype.names is None:
        yield Place(place.array, place.fields, dtype, shape)
    for field in dtype.names or ():
        yield from _fields(Place(place.array, (*place.fields, field), dtype[field], shape))


def _arrow_type(place: Place) -> pa.DataType | None:
    held = _element_type(place.dtype)
    width = math.prod(place.shape)
    if held is None or not width:
        return None
    if width >= 2**31:  # more than Arrow's type can say
        raise InputError(f"A row of {place.array!r} has {width:,} values. Keep fewer columns.")
    return held if width == 1 else pa.list_(held, width)


def _element_type(dtype: np.dtype) -> pa.DataType | None:
    if dtype.kind == "O":  # h5py notes what it holds: strings, or arrays of any length
        held = dtype.metadata.get("vlen") if dtype.metadata else None
        if isinstance(held, np.dtype):
            return pa.large_list(_element_type(held)) if held.kind in "biuf" else None
        return pa.large_binary() if held in (str, bytes) else None
    if dtype.kind in "biu":
        return pa.from_numpy_dtype(dtype.newbyteorder("="))
    if dtype.kind == "f":
        return pa.float32() if dtype.itemsize <= 4 else pa.float64()
    return _OTHER_TYPES.get(dtype.kind)


def _as_arrow(cells: np.ndarray, stored: pa.DataType) -> pa.Array:
    if pa.types.is_fixed_size_list(stored):
        return pa.FixedSizeListArray.from_arrays(_as_arrow(cells, stored.value_type), stored.list_size)
    values = cells.reshape(-1)
    if pa.types.is_large_list(stored):
        return pa.array([row.astype(stored.value_type.to_pandas_dtype()) for row in values], stored)
    if values.dtype.kind in "OUS":
        return pa.array(values.tolist(), stored)
    return pa.array(values.astype(stored.to_pandas_dtype(), copy=False), stored)


def _holding(labels: list[Any], dtype: np.dtype) -> np.dtype:
    """The type, widened for a label that is no class."""
    if dtype.kind in "SU":
        return np.promote_types(dtype, np.array(labels, dtype.kind).dtype)
    return dtype if dtype.kind in "Of" else np.dtype(float)


def _with_field(array: np.ndarray, fields: tuple[str, ...], cells: np.ndarray) -> np.ndarray:
    """A copy of an array of records with these cells in one field, whose type may change."""
    if not fields:
        return cells
    field = fields[0]
    inner = _with_field(array[field], fields[1:], cells)
    dtype = array.dtype
    if inner.dtype != array[field].dtype:
        types = {name: dtype[name] for name in dtype.names or ()} | {field: (inner.dtype, dtype[field].shape)}
        dtype = np.dtype(list(types.items()))
    copy = array.astype(dtype)
    copy[field] = inner
    return copy


def as_arrays(table: pa.Table, *, keeps_dates: bool = True) -> dict[str, np.ndarray]:
    return {name: as_array(table[name], keeps_dates=keeps_dates) for name in table.column_names}


def as_array(column: pa.ChunkedArray, *, keeps_dates: bool = True) -> np.ndarray:
    """A gap is NaN, NaT or an empty string. What no array of numbers holds exactly becomes text."""
    column = column.cast(plain_type(column.type))
    if vectors.is_list(column.type):
        table = pa.table({"cells": column})
        width = vectors.widths_of(table.schema, [table]).get("cells")
        if width == 1:
            return as_array(vectors.spread(table, {"cells": 1})["cells"], keeps_dates=keeps_dates)
        if width is not None:
            matrix = vectors.as_matrix(column, width)
            return matrix.astype(float) if matrix.dtype == object else matrix
    elif pa.types.is_floating(column.type) or (vectors.holds_numbers(column.type) and not column.null_count):
        return column.to_numpy()
    elif pa.types.is_integer(column.type):
        floats = column.to_numpy()
        if not (np.abs(floats) >= _EXACT_IN_FLOAT).any():
            return floats
    elif keeps_dates and (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
        return column.to_numpy()
    return np.array(as_strings(column).fill_null("").to_pylist(), dtype=str)
