"""The datasets of an HDF5 file, or of one group in it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from demur._core.cells.citing import briefly
from demur._core.errors import InputError, listed
from demur.tables.array_file import ArrayFile, Arrays
from demur.tables.physics_extra import physics_library
from demur.tables.table_reader import Request

_SIGNATURE = b"\x89HDF\r\n\x1a\n"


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
        return start.startswith(_SIGNATURE)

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
