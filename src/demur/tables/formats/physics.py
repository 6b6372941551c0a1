"""Reading and writing HDF5's and ROOT's files, whose libraries come with the extra `physics`."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur._core import limits
from demur._core.cells import arrow
from demur._core.cells.relabelling import Relabelling, Spellings
from demur._core.cells.spellings import check_width, has_names
from demur._core.errors import InputError, Notice, listed
from demur.tables.formats.arrays import ArrayFile, Arrays, as_array, as_arrays
from demur.tables.formats.base import ArrowFile, Request, TableFile, refusing_damage, rows_at_once

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_LEAST_BLOCK_POWER = 9  # 512 bytes
_PACKING = ("compression", "compression_opts", "shuffle")  # which a dataset keeps when its type has to change
_ROOT_SIGNATURE = b"root\0"
_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_TREE = "tree"  # the name of a new one
_ROWS_IN_BASKET = 100_000  # ROOT unpacks a basket whole, and none may pass 1 GB


class Hdf5File(ArrayFile):
    """Only what is in this file is read: links are not followed, and datasets that are stored elsewhere left out."""

    suffixes = (".h5", ".hdf5", ".hdf")

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        with self.open() as file:
            datasets = self._datasets(file)
            elsewhere = [name for name, dataset in datasets.items() if dataset.is_virtual or dataset.external]
            self.tell_left_out(elsewhere, "since other files hold their values")
            self.choose_table({name: dataset for name, dataset in datasets.items() if name not in elsewhere})

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        """The signature may follow a block of the user's own, as MATLAB writes, whose size is a power of two."""
        with path.open("rb") as file:
            for place in (0, *(2**power for power in range(_LEAST_BLOCK_POWER, path.stat().st_size.bit_length()))):
                file.seek(place)
                if file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE:
                    return True
        return False

    @contextmanager
    def open(self) -> Iterator[Arrays]:
        h5py = _library("h5py")
        errors = (OSError, LookupError, RuntimeError, TypeError, ValueError)
        with refusing_damage("an HDF5 file that opens without a plugin", *errors), h5py.File(self.path, "r") as file:
            yield file

    def _datasets(self, file: Any) -> dict[str, Any]:
        """By their paths. Those under the group that was named, or else all."""
        h5py = _library("h5py")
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

    def copy(self, relabelling: Relabelling, spellings: Spellings, target: Path) -> list[Notice]:
        new = self._relabelled_arrays(relabelling, spellings)
        with _hdf5_to_write(target, self.path.read_bytes()) as file:
            for name, array in new.items():
                if name in file and file[name].dtype == array.dtype:
                    file[name][...] = array
                    continue
                old = file.pop(name, None)
                like = {} if old is None else {option: getattr(old, option) for option in _PACKING}
                file.create_dataset(name, data=_for_hdf5(array), **like).attrs.update({} if old is None else old.attrs)
        return []

    @staticmethod
    def create(table: pa.Table, target: Path, like: TableFile | None) -> list[Notice]:
        with _hdf5_to_write(target) as file:
            for name, array in as_arrays(table, keeps_dates=False).items():
                try:
                    file[name] = _for_hdf5(array)
                except (OSError, TypeError, ValueError) as error:
                    raise InputError(
                        f"HDF5 cannot hold the column {name!r} ({error}). End --out in .parquet."
                    ) from None
        return []


@contextmanager
def _hdf5_to_write(target: Path, old: bytes = b"") -> Iterator[Any]:
    """It is made in memory, since HDF5 crashes when it has to close a file on a full disk."""
    content = io.BytesIO(old)
    with _library("h5py").File(content, "r+" if old else "w", track_order=not old) as file:
        yield file
    target.write_bytes(content.getbuffer())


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


def _for_hdf5(array: np.ndarray) -> np.ndarray:
    return array.astype(_library("h5py").string_dtype()) if array.dtype.kind == "U" else array


class RootFile(ArrowFile):
    """The tree that was named, or else the only one that fits. Records in it get dotted names."""

    suffixes = (".root",)
    leaves_out_ragged = True

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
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
            for start, stop in self._spans(tree, branches, sum(arrow.fixed_width(kind) or 1 for kind in schema.types)):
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
        awkward = _library("awkward")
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
        wanted = {arrow.vector_of(name) or name for name in self.request.wanted}
        return self.choose("tree", trees, lambda name: has_names(file[name].keys(), wanted))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """uproot is handed the open file, since it would take parts of a name for an address or a tree."""
        uproot = _library("uproot")
        # Damage shows as whatever the first step that meets it raises.
        with (
            refusing_damage("a ROOT file", Exception),
            self.path.open("rb") as raw,
            uproot.open(raw, array_cache=None) as file,
        ):
            yield file

    @staticmethod
    def create(table: pa.Table, target: Path, like: TableFile | None) -> list[Notice]:
        """A TTree, which every version of ROOT reads."""
        awkward = _library("awkward")
        branches = {name: _as_branch(table[name]) for name in table.column_names}
        tree_name = like.tree if isinstance(like, RootFile) else _TREE
        with target.open("w+b") as raw, _library("uproot").recreate(raw) as file:
            types = {name: awkward.type(branch).content for name, branch in branches.items()}
            tree = file.mktree(tree_name, types, counter_name=lambda name: _counter_name(name, branches))
            for start in range(0, len(table), _ROWS_IN_BASKET):
                tree.extend({name: branch[start : start + _ROWS_IN_BASKET] for name, branch in branches.items()})
        if not isinstance(like, RootFile):
            return []
        message = f"{target.name} has the tree {tree_name!r} with the branches that can be read, and no other objects."
        return [Notice("tree_only", message)]


def _counter_name(name: str, branches: Mapping[str, Any]) -> str:
    """The branch for the lengths of a jagged one. If the table has that already, it is written once."""
    awkward = _library("awkward")
    counter = f"n{name}"
    while counter in branches and not np.array_equal(branches[counter], awkward.num(branches[name])):
        counter += "_"
    return counter


def _as_branch(column: pa.ChunkedArray) -> Any:
    awkward = _library("awkward")
    if arrow.is_list(column.type) and arrow.holds_numbers(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        if np.ptp(lengths) and not arrow.is_list(column.type.value_type):
            return awkward.unflatten(as_array(pc.list_flatten(column)), lengths)
    array = as_array(column, keeps_dates=False)
    return awkward.Array(array.tolist() if array.dtype.kind == "U" else array)


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise InputError(
            "HDF5 and ROOT files need the physics extra. In demur's folder: pip install '.[physics]'."
        ) from None
