"""A TTree or an RNTuple in a ROOT file, with a row for each entry."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from demur._core import limits
from demur._core.cells import vectors
from demur._core.cells.citing import briefly
from demur._core.cells.column_names import check_width, has_names
from demur._core.errors import InputError, Notice, listed
from demur.tables.arrow_file import ArrowFile, rows_at_once
from demur.tables.physics_extra import physics_library
from demur.tables.table_reader import Request

_SIGNATURE = b"root\0"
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
        return start.startswith(_SIGNATURE)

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
