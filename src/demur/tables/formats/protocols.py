"""What the reader and the writer of a file format have to do."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from demur._core import limits
from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.errors import Notice


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the caller knows of a file. A reader uses the parts that apply to its format."""

    wanted: Collection[str] = ()  # names that must be in the header, which help to find it
    ignored: Collection[str] = ()  # those of `wanted` whose cells are only passed through
    others_ignored: bool = False  # and so are the cells of every column that is not wanted
    columns: Sequence[str] | None = None  # the names of all columns, for a file that has no header
    encoding: str | None = None
    sheet: str | None = None  # or the tree, group or key that holds the table
    streaming: bool = False  # the file is never held whole, so the limits on its size do not apply
    remarks: bool = False  # cells past the last name are a person's remarks, not the sign of a shifted row


class Reader(Protocol):
    """An open file. It finds the cells, and leaves their meaning to `_core.cells`."""

    names: list[str]
    notices: list[Notice]  # may grow while the rows are read
    decimal: str | None  # the decimal mark of numbers that are written as text, where the file shows one
    may_lack_header: bool  # the names are those of a first row, which could be data
    categories: list[str]  # the columns that the file itself declares to be categories

    def __init__(self, path: Path, request: Request) -> None: ...

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        """Whether a file that starts with these bytes is in this format."""

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        """The cells as written, in frames of `rows` rows or else in one. The index counts data rows from 0."""


def in_frames(
    blocks: Iterable[pa.Table], rows: int | None, convert: Callable[[pa.Table], pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """`Reader.frames`, for a format that is read as Arrow tables of any size."""
    start = 0
    for table in _regrouped(blocks, rows):
        frame = convert(table)
        frame.index = pd.RangeIndex(start, start + len(table))
        start += len(table)
        yield frame


def _regrouped(blocks: Iterable[pa.Table], rows: int | None) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if rows is None:
            limits.check_rows(count)
        while rows is not None and count >= rows:
            joined = pa.concat_tables(held)
            yield joined.slice(0, rows)
            held = [joined.slice(rows)]
            count -= rows
    if count:
        yield pa.concat_tables(held)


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
