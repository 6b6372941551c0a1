"""The ways to read a table: one file, several, a chunk at a time, or cell by cell."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from demur._core import limits
from demur._core.cells.column_names import find_columns
from demur._core.cells.kinds import Kind
from demur._core.cells.parsing import Reading, typed_column
from demur._core.errors import InputError, Notice, listed
from demur.tables.formats.protocols import Request
from demur.tables.formats.registry import open_reader
from demur.tables.open_file import OpenFile
from demur.tables.table import FilePath, Table, naming, stem

_WIDEST_FIRST = ["text", "category", "date", "number", "empty"]  # where files disagree, the first of these wins


def joined(files: list[OpenFile]) -> Table:
    """The files' rows in turn. A column that they read differently is typed again in the way that suits them all."""
    first = files[0]
    for file in files[1:]:
        file.align(first)
    tables = [file.read() for file in files]
    limits.check_rows(sum(len(table.frame) for table in tables))
    columns = {}
    readings = {}
    notices = [notice for table in tables for notice in table.notices]
    for name in first.names.values():
        own = [table.readings[name] for table in tables]
        reading = min(own, key=lambda one: _WIDEST_FIRST.index(one.kind))
        if len({(one.kind, one.unit) for one in own}) == 1:
            parts = [table.frame[name] for table in tables]
        else:
            parts = [_typed_like(reading, name, file, table) for file, table in zip(files, tables, strict=True)]
        columns[name] = pd.concat(parts, ignore_index=True)
        readings[name] = reading
        with_values = [table.name for table in tables if table.readings[name].kind in ("number", "date")]
        if with_values and reading.kind in ("category", "text") and name not in first.expected:
            why = f"Column {name!r} holds numbers or dates in {listed(with_values)} but not in the other files"
            notices.append(Notice("mixed_column", f"{why}, so it is read as words. Correct it if that is a slip."))
    return Table(
        name=", ".join(table.name for table in tables),
        frame=pd.DataFrame(columns, copy=False),
        readings=readings,
        notices=notices,
        file_rows={table.name: len(table.frame) for table in tables},
        written=[cells[list(columns)] for table in tables for cells in table.written],
    )


def _typed_like(reading: Reading, name: str, file: OpenFile, table: Table) -> pd.Series:
    """The column in the shared kind and unit. Each file keeps its own decimal mark and order of dates."""
    with naming(table.name):
        values, _ = typed_column(table.cells_of(name), Reading(reading.kind, unit=reading.unit), file.reader.decimal)
    return values


__all__ = ["FilePath", "Table", "read_cells", "read_chunks", "read_table", "read_tables", "stem"]


def read_table(
    path: FilePath,
    *,
    expect: Collection[str] = (),
    ignore: Collection[str] = (),
    kinds: Mapping[str, Kind] | None = None,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a file in any format of `formats.READERS`.

    The columns named in `expect`, `ignore` and `kinds` must be there. An expected column stays text if it cannot be
    typed, as labels may; an ignored one always does. With `kinds`, those columns are read as those kinds and carry
    those names, and all others are ignored. `columns` names the columns of a file that has no header, in order.
    """
    return read_tables(
        [path], expect=expect, ignore=ignore, kinds=kinds, columns=columns, encoding=encoding, sheet=sheet
    )


def read_tables(
    paths: Sequence[FilePath],
    *,
    expect: Collection[str] = (),
    ignore: Collection[str] = (),
    kinds: Mapping[str, Kind] | None = None,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read files with the same columns, in any order, as one table. The options are those of `read_table`."""
    if not paths or len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError(f"Give one or more files, each once, not {listed(map(str, paths)) or 'none'}.")
    request = Request(columns=columns, encoding=encoding, sheet=sheet)
    files = [OpenFile(path, request, expect=expect, ignore=ignore, kinds=kinds) for path in paths]
    return files[0].read() if len(files) == 1 else joined(files)


def read_chunks(
    path: FilePath,
    *,
    rows: int = 100_000,
    expect: Collection[str] = (),
    ignore: Collection[str] = (),
    kinds: Mapping[str, Kind] | None = None,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Iterator[Table]:
    """Read a file as tables of `rows` rows, all typed alike. Each notice comes once."""
    if rows < 1:
        raise InputError(f"rows must be at least 1, not {rows!r}.")
    request = Request(columns=columns, encoding=encoding, sheet=sheet, streaming=True)
    told: set[Notice] = set()
    for table in OpenFile(path, request, expect=expect, ignore=ignore, kinds=kinds).chunks(rows):
        yield replace(table, notices=[notice for notice in table.notices if notice not in told])
        told.update(table.notices)


def read_cells(path: Path, request: Request) -> pd.DataFrame:
    """A small table that a person has worked in, as the file has it. The wanted columns carry exactly those names."""
    reader = open_reader(path, request)
    renamed = {own: name for name, own in find_columns(request.wanted, reader.names).items()}
    rows = [row.tolist() for cells in reader.frames(None) for row in cells.to_numpy(object)]
    return pd.DataFrame(rows, columns=[renamed.get(own, own) for own in reader.names], dtype=object)
