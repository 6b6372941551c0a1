"""Reading and writing NumPy's files. Nothing is ever unpickled."""

import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from demur._core import limits
from demur._core.cells import vectors
from demur._core.cells.column_names import check_names, has_names
from demur._core.cells.relabelling import Relabelling, Spellings
from demur._core.errors import InputError, Notice
from demur.tables.formats.arrays import ArrayFile, Arrays, as_arrays
from demur.tables.formats.protocols import Request, TableFile, refusing_damage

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


class NpyFile(ArrayFile):
    """It is mapped into memory, so only the rows in use are read."""

    suffixes = (".npy",)
    may_lack_names = True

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
            np.save(file, records, allow_pickle=False)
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


def _add_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)
