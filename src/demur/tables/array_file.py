"""Named arrays as a table, as NumPy's and HDF5's files hold them. The first axis counts the rows."""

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
from demur._core.errors import InputError, listed
from demur.tables.arrow_file import ArrowFile, rows_at_once

Arrays = Mapping[str, Any]  # each has a shape and a dtype, and gives a NumPy array when it is sliced
_OTHER_TYPES = {"U": pa.large_string(), "S": pa.large_binary(), "M": pa.timestamp("us"), "m": pa.duration("us")}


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
