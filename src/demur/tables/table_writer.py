"""What the writer of a file format has to do. `formats.WRITERS` lists the writers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.errors import Notice


class Writer(Protocol):
    """A file that its reader has opened. The reader says where the rows are."""

    suffixes: tuple[str, ...]  # of the files that it can write; the first is the usual one
    has_types: bool  # if not, every cell is text
    can_pack: bool  # it gzips a file whose name ends in .gz

    def __init__(self, reader: Any) -> None: ...

    def can_rewrite_as(self, suffix: str) -> bool:
        """Whether a copy of this very file may carry this suffix."""

    def rewrite(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], target: Path) -> list[Notice]:
        """Write a copy with new labels and the two new columns, and with all else as it is."""

    def table(self) -> pa.Table:
        """The named columns, with the types that the file gives them."""

    @staticmethod
    def create(table: pa.Table, target: Path, like: "Writer | None") -> list[Notice]:
        """Write a new file. `like` is the file that the table comes from, or the first of them."""
