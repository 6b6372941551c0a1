"""A user's table with corrected labels: as a copy of its own file, or as a new file in any format."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core.cells.column_names import find_columns, has_names
from demur._core.cells.relabelling import Relabelling, Spelling, relabelled
from demur._core.errors import InputError, Notice, listed
from demur._core.files import atomic
from demur.tables.conversion import as_numbers_if_plain, stacked
from demur.tables.formats.arrow import ArrowFile
from demur.tables.formats.protocols import Reader, Request, Writer
from demur.tables.formats.registry import WRITERS, open_reader
from demur.tables.formats.workbook import Workbook
from demur.tables.table import naming, suffix_of

_ROWS_AT_ONCE = 100_000  # bounds the cells of other columns that are held while one is read


@dataclass(frozen=True, eq=False)
class OwnFile:
    """One of the user's files, opened as it was for the audit."""

    path: Path
    reader: Reader
    writer: Writer
    written_at: int  # as of its opening

    @classmethod
    def open(cls, path: Path, request: Request) -> Self:
        with naming(str(path)):
            written_at = path.stat().st_mtime_ns
            reader = open_reader(path, request)
        return cls(path, reader, WRITERS[type(reader)](reader), written_at)

    def column(self, name: str) -> str:
        """The column's name as this file spells it."""
        with naming(str(self.path)):
            return find_columns([name], self.reader.names)[name]

    def cells_of(self, name: str) -> pd.Series:
        column = self.column(name)
        with naming(str(self.path)):
            return pd.concat([cells[column].astype(object) for cells in self.reader.frames(_ROWS_AT_ONCE)])

    def keeps_format_as(self, out: Path) -> bool:
        """Whether a copy of the file can have this name. It may always end as the file's own does."""
        suffix = suffix_of(out)
        if _is_packed(out) and not self.writer.can_pack:
            return False
        if suffix in (suffix_of(self.path), ""):
            return not isinstance(self.reader, Workbook) or any(map(self.writer.can_rewrite_as, (".xlsx", ".xlsm")))
        return self.writer.can_rewrite_as(suffix)

    def write(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], out: Path) -> list[Notice]:
        with whole_or_not(out) as target:
            notices = self.writer.rewrite(relabelling, spellings, target)
            if self.path.stat().st_mtime_ns != self.written_at:
                raise InputError(f"{self.path} changed while demur was using it. Run the command again.")
        return notices


@dataclass(frozen=True, eq=False, kw_only=True)
class Columns:
    """A table that no single file can be copied for."""

    table: pa.Table
    untyped: Sequence[str]  # the columns that come from text alone, so that their numbers are still strings
    decimal: str | None = None
    first: OwnFile | None = None

    @classmethod
    def of(cls, files: Sequence[OwnFile]) -> Self:
        """The files' rows in turn, under the first one's names."""
        tables = []
        for file in files:
            with naming(str(file.path)):
                tables.append(file.writer.table())
        tables = _aligned(tables, files)
        names = tables[0].column_names
        table = pa.table([stacked([one.column(at) for one in tables]) for at in range(len(names))], names)
        marks = {file.reader.decimal for file in files}
        is_text = not any(file.writer.has_types for file in files)
        decimal = marks.pop() if len(marks) == 1 else None
        return cls(table=table, untyped=names if is_text else (), decimal=decimal, first=files[0])

    def with_column(self, name: str, values: Sequence[str], repeats: Sequence[int]) -> Self:
        column = pa.array(values, pa.string()).take(np.repeat(np.arange(len(values)), repeats))
        return replace(self, table=self.table.append_column(name, column))

    def write(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], out: Path) -> list[Notice]:
        writer = writer_for(out, self.first)
        table = self.table
        if writer.has_types:
            for name in self.untyped:
                typed = as_numbers_if_plain(table[name], self.decimal)
                table = table.set_column(table.schema.get_field_index(name), name, typed)
        given = table[relabelling.label_column]
        cells = {name: given[spelling.position] for name, spelling in spellings.items()}
        with whole_or_not(out) as target:
            like = None if self.first is None else self.first.writer
            return writer.create(relabelled(table, relabelling, cells), target, like)


def _aligned(tables: list[pa.Table], files: Sequence[OwnFile]) -> list[pa.Table]:
    """The tables with the same columns in the same order: as they are stored if that is alike, and else as read."""
    names = tables[0].column_names
    if not all(len(table.columns) == len(names) and has_names(table.column_names, names) for table in tables):
        names = files[0].reader.names
        tables = [
            file.reader.as_read(table) if isinstance(file.reader, ArrowFile) else table
            for table, file in zip(tables, files, strict=True)
        ]
    return [table.select(list(find_columns(names, table.column_names).values())) for table in tables]


def writer_for(out: Path, first: OwnFile | None) -> type[Writer]:
    """The writer that a name asks for. One that ends as the first input's does asks for that one's."""
    suffix = suffix_of(out)
    named = [writer for writer in WRITERS.values() if suffix in writer.suffixes]
    if (
        first is not None
        and not named
        and suffix in (suffix_of(first.path), "")
        and not isinstance(first.reader, Workbook)
    ):
        named = [type(first.writer)]
    if not named or (_is_packed(out) and not named[0].can_pack):
        usual = [*(writer.suffixes[0] for writer in WRITERS.values()), ".jsonl", ".tsv", ".csv.gz"]
        raise InputError(
            f"demur cannot write this table as {out.name}. End --out in one of {listed(usual, len(usual))}."
        )
    return named[0]


@contextmanager
def whole_or_not(out: Path) -> Iterator[Path]:
    """A temporary path with the name of `out`, which tells the format even if it is a link to a file with another."""
    with atomic(out) as temporary:
        target = temporary.with_name(out.name)
        yield target
        target.rename(temporary)


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
