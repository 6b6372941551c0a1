"""NumPy's, HDF5's and ROOT's files as tables. The first axis counts the rows, and nothing is ever unpickled."""

import math
import tokenize
import zipfile
import zlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demur._core import limits
from demur._core.cells import vectors
from demur._core.cells.column_names import check_names, check_width, has_names, is_among
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.formats.arrow import ArrowFile, rows_at_once
from demur.tables.formats.protocols import Request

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


class NpyFile(ArrayFile):
    """It is mapped into memory, so only the rows in use are read."""

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        with self.open() as arrays:
            self.choose_table(arrays)
        unknown = [name for name in request.wanted if vectors.vector_of(name) != _NAME]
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
        with _refusing_damage():
            try:
                array = np.load(self.path, mmap_mode="r", allow_pickle=False)
            except ValueError as error:
                if "Python objects" in str(error):
                    raise InputError(f"The array holds {_PICKLED}. {_SAVE_PLAIN}") from None
                raise
            yield {_NAME: array} if self.request.columns is None else self._named(array)

    def _named(self, array: np.ndarray) -> Arrays:
        if array.dtype.names:
            self.refuse_columns_option("An array of records")
        names = check_names([name.strip() for name in self.request.columns or ()])
        columns = array[:, None] if array.ndim == 1 else array
        if columns.shape[1:] != (len(names),) or not all(names):
            raise InputError(
                f"--columns has {len(names):,} names, but the array has shape {array.shape}. Give each column a name, "
                "in order."
            )
        return dict(zip(names, columns.T, strict=True))


class NpzFile(ArrayFile):
    """Its arrays are held whole, so the limit on a file's size always applies."""

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.refuse_columns_option("An .npz file")
        self._arrays = {}
        pickled = []
        with _refusing_damage(), zipfile.ZipFile(path) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()))
            for member in (name for name in archive.namelist() if name.endswith(".npy")):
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
        with _refusing_damage():
            yield self._arrays


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"The NumPy file is damaged or cut short ({briefly(error)}). Copy or save it again."
        ) from error


def physics_library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise InputError(
            "HDF5 and ROOT files need the physics extra. In demur's folder: pip install '.[physics]'."
        ) from None


_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class Hdf5File(ArrayFile):
    """Only what is in this file is read: links are not followed, and datasets that are stored elsewhere left out."""

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.refuse_columns_option("An HDF5 file")
        with self.open() as file:
            datasets = self._datasets(file)
            elsewhere = [name for name, dataset in datasets.items() if dataset.is_virtual or dataset.external]
            self.tell_left_out(elsewhere, "since other files hold their values")
            self.choose_table({name: dataset for name, dataset in datasets.items() if name not in elsewhere})

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        return start.startswith(_HDF5_SIGNATURE)

    @contextmanager
    def open(self) -> Iterator[Arrays]:
        h5py = physics_library("h5py")
        try:
            with h5py.File(self.path, "r") as file:
                yield file
        except InputError:
            raise
        except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"The HDF5 file is damaged, cut short, in use or compressed by a plugin ({briefly(error)}). Save it "
                "again, plain or with gzip."
            ) from error

    def _datasets(self, file: Any) -> dict[str, Any]:
        """By their paths. Those under the group that was named, or else all."""
        h5py = physics_library("h5py")
        members: dict[str, Any] = {}
        file.visititems(members.__setitem__)
        if self.request.sheet is not None:
            wanted = self.request.sheet.strip("/")
            if wanted and wanted not in members:
                raise InputError(f"There is no group {self.request.sheet!r}. The file has {listed(members)}.")
            members = {name: one for name, one in members.items() if not wanted or f"{name}/".startswith(f"{wanted}/")}
        if any("pandas_type" in member.attrs for member in members.values()):
            raise InputError(
                "This is a pandas store, which demur does not read. Convert it: "
                "pandas.read_hdf(FILE).to_parquet('table.parquet')."
            )
        datasets = {name: member for name, member in members.items() if isinstance(member, h5py.Dataset)}
        if self.request.sheet is None:
            _check_one_table(datasets)
        return datasets


def _check_one_table(datasets: Arrays) -> None:
    """Groups with the same names in them, such as train and test, are likely to be tables of their own."""
    contents = defaultdict(set)
    for path, dataset in datasets.items():
        group, _, name = path.rpartition("/")
        contents[group].add(name)
        if dataset.dtype.names:
            contents[path].update(dataset.dtype.names)
    alike = defaultdict(list)
    for group, names in contents.items():
        alike[frozenset(names)].append(group or "/")
    for groups in alike.values():
        if len(groups) > 1:
            raise InputError(
                f"The file has several tables: {listed(groups)}. Name the one to read (--sheet), or give --sheet / if "
                "they describe the same rows."
            )


_ROOT_SIGNATURE = b"root\0"
_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


class RootFile(ArrowFile):
    """The tree that was named, or else the only one that fits. Records in it get dotted names."""

    leaves_out_ragged = True

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.refuse_columns_option("A ROOT file")
        with self._open() as file:
            self.tree = self._chosen(file)
            tree = file[self.tree]
            self._rows = int(tree.num_entries)
            self._is_ttree = hasattr(tree, "branches")
            names = tree.keys(recursive=False)
            check_width(len(names))
            self.check_size(self._rows, self._rows * len(names))
            if self._is_ttree and not request.streaming:
                limits.check_bytes(sum(branch.uncompressed_bytes for branch in tree.itervalues()))
            fields = self._readable_fields(tree, names)
        self.lay_out(pa.schema(fields), self._rows)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        return start.startswith(_ROOT_SIGNATURE)

    def stored(self, names: Sequence[str]) -> Iterator[pa.Table]:
        branches = list(dict.fromkeys(self._branch_of[name] for name in names))
        schema = pa.schema(map(self.schema.field, names))
        with self._open() as file:
            tree = file[self.tree]
            for start, stop in self._spans(
                tree, branches, sum(vectors.fixed_width(kind) or 1 for kind in schema.types)
            ):
                columns = [column for branch in branches for column in self._columns(tree, branch, start, stop)]
                yield pa.table(dict(columns)).select(names).cast(schema)

    def _spans(self, tree: Any, branches: list[str], cells_in_row: int) -> Iterator[tuple[int, int]]:
        """Blocks end where the file's own do, since each of those is unpacked whole."""
        if self._is_ttree:
            ends = tree.common_entry_offsets(filter_branch=lambda branch: branch.name in branches)
        else:
            ends = [cluster.num_first_entry for cluster in tree.cluster_summaries]
        start = 0
        for end in sorted({*map(int, ends), self._rows}):
            if start < end <= self._rows and (end - start >= rows_at_once(cells_in_row) or end == self._rows):
                yield start, end
                start = end

    def _readable_fields(self, tree: Any, branches: list[str]) -> list[pa.Field]:
        """Each branch is tried on no entries. One that holds objects of an experiment's own classes may fail."""
        self._branch_of: dict[str, str] = {}
        fields = []
        unreadable = []
        for branch in branches:
            try:
                columns = self._columns(tree, branch, 0, 0)
            except Exception:  # uproot has an error of its own for each way that a class can be unknown
                unreadable.append(branch)
                continue
            self._branch_of |= {name: branch for name, _ in columns}
            fields += [pa.field(name, column.type) for name, column in columns]
        self.tell_left_out(unreadable, "since they hold objects that cannot be read")
        return fields

    def _columns(self, tree: Any, branch: str, start: int, stop: int) -> list[tuple[str, pa.ChunkedArray]]:
        awkward = physics_library("awkward")
        entries = tree[branch].array(entry_start=start, entry_stop=stop)
        table = pa.table({branch: awkward.to_arrow(entries, extensionarray=False)})
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        # The members of a split object repeat its name.
        names = [name.replace(f"{branch}.{branch}.", f"{branch}.", 1) for name in table.column_names]
        return list(zip(names, table.columns, strict=True))

    def _chosen(self, file: Any) -> str:
        trees = list(dict.fromkeys(file.keys(cycle=False, filter_classname=list(_TREE_CLASSES))))
        if not trees:
            raise InputError(f"The file has no tree, only {listed(file.keys(cycle=False)) or 'its header'}.")
        if self.request.sheet is not None:
            named = [name for name in trees if has_names([name], [self.request.sheet.strip("/")])]
            if not named:
                raise InputError(f"There is no tree {self.request.sheet!r}. The trees are {listed(trees)}.")
            return named[0]
        wanted = {vectors.vector_of(name) or name for name in self.request.wanted}
        fitting = trees if len(trees) == 1 else [name for name in trees if has_names(file[name].keys(), wanted)]
        if len(fitting) != 1:
            raise InputError(f"The file has several trees: {listed(trees)}. Name the one to read (--sheet).")
        others = [name for name in trees if name not in fitting]
        if others:
            self.notices.append(Notice("sheets", f"Tree {fitting[0]!r} was read, and not {listed(others)} (--sheet)."))
        return fitting[0]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """uproot is handed the open file, since it would take parts of a name for an address or a tree."""
        uproot = physics_library("uproot")
        try:
            with self.path.open("rb") as raw, uproot.open(raw, array_cache=None) as file:
                yield file
        except (InputError, MemoryError):
            raise
        except Exception as error:  # damage shows as whatever the first step that meets it raises
            cause = briefly(" ".join(str(error).split()) or type(error).__name__)
            raise InputError(f"The ROOT file is damaged or cut short ({cause}). Copy or export it again.") from error
