"""Writing NumPy's, HDF5's and ROOT's files. Their arrays have no gaps, so a gap is NaN, NaT or an empty string."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur._core.cells import vectors
from demur._core.cells.from_arrow import plain_type
from demur._core.cells.relabelling import Relabelling, Spelling, relabelled
from demur._core.errors import InputError, Notice
from demur.tables.conversion import as_strings
from demur.tables.formats.arrays import ArrayFile, RootFile, physics_library
from demur.tables.formats.arrow import ArrowFile
from demur.tables.formats.protocols import Writer

_EXACT_IN_FLOAT = 2**53
_TREE = "tree"  # the name of a new one
_LONGEST_NPY_HEADER = 9_800  # numpy.load refuses a header of more than 10,000 characters
_ROWS_IN_BASKET = 100_000  # ROOT unpacks a basket whole, and none may pass 1 GB


class _ArrayWriter:
    """Unless a subclass can copy its file, the table is written anew."""

    suffixes: tuple[str, ...]
    has_types = True
    can_pack = False

    def __init__(self, reader: ArrowFile) -> None:
        self.reader = reader

    def can_rewrite_as(self, suffix: str) -> bool:
        return suffix in self.suffixes

    def rewrite(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], target: Path) -> list[Notice]:
        table = self.table()
        given = table[relabelling.label_column]
        cells = {name: given[spelling.position] for name, spelling in spellings.items()}
        return self.create(relabelled(table, relabelling, cells), target, self)

    def table(self) -> pa.Table:
        return self.reader.whole()

    @staticmethod
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        raise NotImplementedError


class NpyWriter(_ArrayWriter):
    suffixes: tuple[str, ...] = (".npy",)

    @staticmethod
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        """As an array of records, since the columns have names and types of their own."""
        arrays = _as_arrays(table)
        records = np.empty(len(table), [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()])
        for name, array in arrays.items():
            records[name] = array
        if len(str(records.dtype.descr)) > _LONGEST_NPY_HEADER:
            raise InputError(f"NumPy would not load {len(arrays):,} named columns from .npy. End --out in .npz.")
        with target.open("wb") as file:
            np.save(file, records, allow_pickle=False)
        return []


class NpzWriter(_ArrayWriter):
    suffixes: tuple[str, ...] = (".npz",)
    reader: ArrayFile

    def rewrite(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], target: Path) -> list[Notice]:
        new = _relabelled_arrays(self.reader, relabelling, spellings)
        with (
            zipfile.ZipFile(self.reader.path) as old,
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
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, array in _as_arrays(table).items():
                _add_array(archive, name, array)
        return []


class Hdf5Writer(_ArrayWriter):
    suffixes: tuple[str, ...] = (".h5", ".hdf5", ".hdf")
    reader: ArrayFile

    def rewrite(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], target: Path) -> list[Notice]:
        new = _relabelled_arrays(self.reader, relabelling, spellings)
        shutil.copyfile(self.reader.path, target)
        with physics_library("h5py").File(target, "r+") as file:
            for name, array in new.items():
                if name in file and file[name].dtype == array.dtype:
                    file[name][...] = array
                    continue
                attributes = dict(file.pop(name).attrs) if name in file else {}
                file.create_dataset(name, data=_for_hdf5(array)).attrs.update(attributes)
        return []

    @staticmethod
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        with physics_library("h5py").File(target, "w", track_order=True) as file:
            for name, array in _as_arrays(table, keeps_dates=False).items():
                try:
                    file[name] = _for_hdf5(array)
                except (OSError, TypeError, ValueError) as error:
                    raise InputError(
                        f"HDF5 cannot hold the column {name!r} ({error}). End --out in .parquet."
                    ) from None
        return []


class RootWriter(_ArrayWriter):
    suffixes: tuple[str, ...] = (".root",)
    reader: RootFile

    @staticmethod
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        """A TTree, which every version of ROOT reads."""
        awkward = physics_library("awkward")
        branches = {name: _as_branch(table[name]) for name in table.column_names}
        tree_name = like.reader.tree if isinstance(like, RootWriter) else _TREE
        with target.open("w+b") as raw, physics_library("uproot").recreate(raw) as file:
            types = {name: awkward.type(branch).content for name, branch in branches.items()}
            tree = file.mktree(tree_name, types, counter_name=lambda name: _counter_name(name, branches))
            for start in range(0, len(table), _ROWS_IN_BASKET):
                tree.extend({name: branch[start : start + _ROWS_IN_BASKET] for name, branch in branches.items()})
        if not isinstance(like, RootWriter):
            return []
        message = f"{target.name} has the tree {tree_name!r} with the branches that can be read, and no other objects."
        return [Notice("tree_only", message)]


def _counter_name(name: str, branches: Mapping[str, Any]) -> str:
    """The branch for the lengths of a jagged one. If the table has that already, it is written once."""
    awkward = physics_library("awkward")
    counter = f"n{name}"
    while counter in branches and not np.array_equal(branches[counter], awkward.num(branches[name])):
        counter += "_"
    return counter


def _as_branch(column: pa.ChunkedArray) -> Any:
    awkward = physics_library("awkward")
    if vectors.is_list(column.type) and vectors.holds_numbers(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        if np.ptp(lengths) and not vectors.is_list(column.type.value_type):
            return awkward.unflatten(_as_array(pc.list_flatten(column)), lengths)
    array = _as_array(column, keeps_dates=False)
    return awkward.Array(array.tolist() if array.dtype.kind == "U" else array)


def _add_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)


def _for_hdf5(array: np.ndarray) -> np.ndarray:
    return array.astype(physics_library("h5py").string_dtype()) if array.dtype.kind == "U" else array


def _as_arrays(table: pa.Table, *, keeps_dates: bool = True) -> dict[str, np.ndarray]:
    return {name: _as_array(table[name], keeps_dates=keeps_dates) for name in table.column_names}


def _as_array(column: pa.ChunkedArray, *, keeps_dates: bool = True) -> np.ndarray:
    """What no array of numbers holds exactly becomes text."""
    column = column.cast(plain_type(column.type))
    if vectors.is_list(column.type):
        table = pa.table({"cells": column})
        width = vectors.widths_of(table.schema, [table]).get("cells")
        if width == 1:
            return _as_array(vectors.spread(table, {"cells": 1})["cells"], keeps_dates=keeps_dates)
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


def _relabelled_arrays(
    reader: ArrayFile, relabelling: Relabelling, spellings: Mapping[str, Spelling]
) -> dict[str, np.ndarray]:
    """By their names in the file: the array that holds the labels, and the two new ones beside it."""
    column = relabelling.label_column
    vector, _, element = (column, "", "0") if column in reader.places else column.rpartition(":")
    place = reader.places[vector]
    with reader.open() as arrays:
        array = np.asarray(arrays[place.array][...])
        group = place.array[: place.array.rfind("/") + 1]
        added = [group + relabelling.given_column, group + relabelling.source_column]
        for name in added:
            if name in arrays:
                raise InputError(f"{reader.path} has {name!r} outside the table. End --out in another format's suffix.")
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
