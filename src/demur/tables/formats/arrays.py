"""NumPy's files, and what HDF5's and ROOT's share with them. The first axis counts the rows. Nothing is unpickled."""

import math
import shutil
import tokenize
import zipfile
import zlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core import limits
from demur._core.cells import arrow
from demur._core.cells.arrow import as_strings, plain_type
from demur._core.cells.relabelling import Relabelling, Spellings
from demur._core.cells.spellings import check_names, check_width, has_names, is_among
from demur._core.errors import InputError, Notice, listed
from demur.tables.formats.base import ArrowFile, Request, TableFile, refusing_damage, rows_at_once

Arrays = Mapping[str, Any]  # each has a shape and a dtype, and gives a NumPy array when it is sliced
_OTHER_TYPES = {"U": pa.large_string(), "S": pa.large_binary(), "M": pa.timestamp("us"), "m": pa.duration("us")}
_EXACT_IN_FLOAT = 2**53

_NAME = "x"  # of the array in a .npy file, which has none
_ZIP_SIGNATURE = b"PK\x03\x04"
_FIRST_NAME = 30  # where a zip file has the name of its first member
_SPARSE_KEYS = {"format", "shape", "data"}  # which scipy.sparse.save_npz always writes
_PICKLED = "Python objects, which could run code when they are read"
_SAVE_PLAIN = "Save strings with .astype(str), and numbers with .astype(float)."
# NumPy reads a header as Python source, and makes room for what it promises.
_DAMAGE = (
    *(EOFError, MemoryError, OSError, OverflowError, RuntimeError, SyntaxError, TypeError, ValueError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)

_LONGEST_NPY_HEADER = 9_800  # numpy.load refuses a header of more than 10,000 characters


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
        wanted = {*self.request.wanted, *filter(None, map(arrow.vector_of, self.request.wanted))}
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
        """By their names in the file: the arrays that hold the labels and their twins, and the two new ones."""
        new: dict[str, np.ndarray] = {}
        for column, own in {**relabelling.twins, relabelling.label_column: spellings}.items():
            vector, _, element = (column, "", "") if column in self.places else column.rpartition(":")
            place = self.places[vector]
            if place.array not in new:
                with self.open() as arrays:
                    new[place.array] = np.asarray(arrays[place.array][...])
            cells = place.within(new[place.array])
            by_row = cells.reshape(len(cells), -1)
            within = slice(int(element), int(element) + 1) if element else slice(None)
            given = by_row[:, within].copy()

            examples = {name: given[spelling.position] for name, spelling in own.items()}
            for name, spelling in own.items():
                if spelling.parts is not None:
                    old = examples[name].tolist()
                    examples[name] = spelling.value(old) if len(old) > 1 else [spelling.value(old[0])]
                    by_row = by_row.astype(_holding(examples[name], by_row.dtype), copy=False)
            for name in set(relabelling.labels) - examples.keys():
                text = "" if column in relabelling.twins else name
                examples[name] = [text if given.dtype.kind in "OSU" else np.nan] * given.shape[1]
                by_row = by_row.astype(_holding(examples[name], by_row.dtype))
            by_row = by_row.copy()
            for name in set(relabelling.labels):
                by_row[relabelling.changed[relabelling.labels == name], within] = examples[name]
            new[place.array] = _with_field(new[place.array], place.fields, by_row.reshape(cells.shape))

        group = place.array[: place.array.rfind("/") + 1]  # that of the labels, which came last
        added = [group + relabelling.given_column, group + relabelling.source_column]
        with self.open() as arrays:
            for name in added:
                if name in arrays:
                    raise InputError(f"{self.path} has {name!r} outside the table. End --out in another suffix.")
        before = given[:, 0] if given.shape[1] == 1 else given
        before = before if relabelling.given is None else relabelling.given.astype(str)
        return new | {added[0]: before, added[1]: relabelling.all_sources().astype(str)}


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
    if dtype.kind != "O" and isinstance(labels[0], str):
        return np.promote_types(dtype, np.array(labels).dtype)
    return dtype if dtype.kind in "Of" or not pd.isna(labels[0]) else np.dtype(float)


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
    if arrow.is_list(column.type):
        table = pa.table({"cells": column})
        width = arrow.widths_of(table.schema, [table]).get("cells")
        if width == 1:
            return as_array(arrow.spread(table, {"cells": 1})["cells"], keeps_dates=keeps_dates)
        if width is not None:
            matrix = arrow.as_matrix(column, width)
            return matrix.astype(float) if matrix.dtype == object else matrix
    elif pa.types.is_floating(column.type) or (arrow.holds_numbers(column.type) and not column.null_count):
        return column.to_numpy()
    elif pa.types.is_integer(column.type):
        floats = column.to_numpy()
        if not (np.abs(floats) >= _EXACT_IN_FLOAT).any():
            return floats
    elif keeps_dates and (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
        return column.to_numpy()
    return np.array(as_strings(column).fill_null("").to_pylist(), dtype=str)


class NpyFile(ArrayFile):
    """It is mapped into memory, so only the rows in use are read."""

    suffixes = (".npy",)
    may_lack_names = True

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        with self.open() as arrays:
            self.choose_table(arrays)
        unknown = [name for name in request.wanted if arrow.vector_of(name) != _NAME]
        if list(self.places) == [_NAME] and not has_names([_NAME], unknown):
            raise InputError(
                f"There is no column {unknown[0]!r}, since a plain array has no names. Its columns are x:0, x:1 and so "
                "on, unless --columns names them. If the labels are in another file, save both in one: "
                "numpy.savez('data.npz', x=x, y=y)."
            )

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        return start.startswith(np.lib.format.MAGIC_PREFIX)

    @contextmanager
    def open(self) -> Iterator[Arrays]:
        with refusing_damage("a NumPy file", *_DAMAGE):
            try:
                array = np.load(self.path, mmap_mode="r", allow_pickle=False)
            except ValueError as error:
                if "Python objects" in str(error):
                    raise InputError(f"The array holds {_PICKLED}. {_SAVE_PLAIN}") from None
                raise
            yield {_NAME: array} if self.request.columns is None else self._named(array)

    def _named(self, array: np.ndarray) -> Arrays:
        if array.dtype.names:
            raise InputError("An array of records names its own columns. Leave out --columns.")
        names = check_names([name.strip() for name in self.request.columns or ()])
        columns = array[:, None] if array.ndim == 1 else array
        if columns.shape[1:] != (len(names),) or not all(names):
            raise InputError(
                f"--columns has {len(names):,} names, but the array has shape {array.shape}. Give each column a name, "
                "in order."
            )
        return dict(zip(names, columns.T, strict=True))

    @staticmethod
    def create(table: pa.Table, target: Path, like: TableFile | None) -> list[Notice]:
        """As an array of records, since the columns have names and types of their own."""
        arrays = as_arrays(table)
        records = np.empty(len(table), [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()])
        for name, array in arrays.items():
            records[name] = array
        if len(str(records.dtype.descr)) > _LONGEST_NPY_HEADER:
            raise InputError(f"NumPy would not load {len(arrays):,} named columns from .npy. End --out in .npz.")
        with target.open("wb") as file:
            # Given the file itself, NumPy would not say that the disk is full.
            np.lib.format.write_array(SimpleNamespace(write=file.write), records, allow_pickle=False)
        return []


class NpzFile(ArrayFile):
    """Its arrays are held whole, so the limit on a file's size always applies."""

    suffixes = (".npz",)

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self._arrays = {}
        pickled = []
        with refusing_damage("a NumPy file", *_DAMAGE), zipfile.ZipFile(path) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()))
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            check_width(len(members))
            for member in (name for name in members if self.is_named(name.removesuffix(".npy"))):
                self.check_size(_rows_in(archive, member), 0)  # before any array is unpacked
            for member in members:
                name = member.removesuffix(".npy")
                try:
                    with archive.open(member) as file:
                        self._arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
                except ValueError as error:
                    if "allow_pickle" not in str(error):
                        raise
                    pickled.append(name)
        if self._arrays.keys() >= _SPARSE_KEYS:
            raise InputError("This is a sparse matrix, which the commands do not read. Pass it to demur in Python.")
        for name in pickled:
            if self.is_named(name) or not self._arrays:
                raise InputError(f"{name!r} holds {_PICKLED}. {_SAVE_PLAIN}")
        self.tell_left_out(pickled, f"since they hold {_PICKLED}")
        self.choose_table(self._arrays)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        if not start.startswith(_ZIP_SIGNATURE):
            return False
        length = int.from_bytes(start[_FIRST_NAME - 4 : _FIRST_NAME - 2], "little")
        return start[_FIRST_NAME : _FIRST_NAME + length].endswith(b".npy")

    @contextmanager
    def open(self) -> Iterator[Arrays]:
        with refusing_damage("a NumPy file", *_DAMAGE):
            yield self._arrays

    def copy(self, relabelling: Relabelling, spellings: Spellings, target: Path) -> list[Notice]:
        new = self._relabelled_arrays(relabelling, spellings)
        with (
            zipfile.ZipFile(self.path) as old,
            zipfile.ZipFile(target, "w", old.infolist()[0].compress_type) as copy,
        ):
            for name in old.namelist():
                if name.removesuffix(".npy") in new:
                    _add_array(copy, name.removesuffix(".npy"), new.pop(name.removesuffix(".npy")))
                else:
                    with old.open(name) as source, copy.open(name, "w", force_zip64=True) as member:
                        shutil.copyfileobj(source, member)
            for name, array in new.items():
                _add_array(copy, name, array)
        return []

    @staticmethod
    def create(table: pa.Table, target: Path, like: TableFile | None) -> list[Notice]:
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, array in as_arrays(table).items():
                _add_array(archive, name, array)
        return []


def _rows_in(archive: zipfile.ZipFile, member: str) -> int:
    with archive.open(member) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        return math.prod(read(file)[0][:1])


def _add_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)
