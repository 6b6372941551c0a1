"""Writing in any format: a user's table with corrected labels, as a copy or as a new file, and a table of results."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from demur._core.cells.arrow import as_strings, of_cells, plain_type
from demur._core.cells.numbers_and_dates import decimal_mark
from demur._core.cells.relabelling import Relabelling, Spellings, fits_a_float, free_names, relabelled
from demur._core.cells.spellings import find_columns, has_names
from demur._core.errors import InputError, Notice, listed
from demur._core.files import atomic
from demur.tables.csv_writing import without_formulas, write_csv
from demur.tables.formats.base import Record, Request, TableFile, suffix_of
from demur.tables.formats.json import JsonFile
from demur.tables.formats.label_studio import TASK
from demur.tables.formats.registry import FORMATS, open_reader
from demur.tables.reading import naming

_ROWS_AT_ONCE = 100_000  # bounds the cells of other columns that are held while one is read
_WHOLE = r"-?(?:0|[1-9][0-9]{0,14})"  # no zero in front, as a code has, and no more digits than a float holds
_SURE_LENGTH = 16  # a float holds every number of so many characters
_CELLS_TRIED = 1_000  # for the decimal mark, and for digits that a float would lose

_NOT_CSV = {".xls", ".ods"}.union(*(one.suffixes for one in FORMATS)) - {".csv", ".txt"}


@dataclass(frozen=True, eq=False)
class OwnFile:
    """One of the user's files, opened as it was for the audit."""

    path: Path
    reader: TableFile
    written_at: int  # as of its opening

    @classmethod
    def open(cls, path: Path, request: Request) -> Self:
        with naming(str(path)):
            written_at = path.stat().st_mtime_ns
            reader = open_reader(path, request)
        return cls(path, reader, written_at)

    def column(self, name: str) -> str:
        """The column's name as this file spells it."""
        with naming(str(self.path)):
            return find_columns([name], self.reader.names)[name]

    def cells_of(self, name: str) -> pd.Series:
        column = self.column(name)
        with naming(str(self.path)):
            return pd.concat([cells[column].astype(object) for cells in self.reader.frames(_ROWS_AT_ONCE)])

    def keeps_format_as(self, out: Path) -> bool:
        """Whether a copy of the file can have this name."""
        return self.reader.can_copy_as(suffix_of(out)) and (self.reader.can_pack or not _is_packed(out))

    def write(self, relabelling: Relabelling, spellings: Spellings, out: Path) -> list[Notice]:
        with atomic(out) as target:
            notices = self.reader.copy(relabelling, spellings, target)
            if self.path.stat().st_mtime_ns != self.written_at:
                raise InputError(f"{self.path} changed while demur was using it. Run the command again.")
        return notices


@dataclass(frozen=True, eq=False, kw_only=True)
class Columns:
    """A table that no single file can be copied for."""

    table: pa.Table
    untyped: Sequence[str]  # the columns that come from text alone, so that their numbers are still strings
    is_text: bool = False  # whether it comes from CSV files alone, whose cells a CSV file keeps as they are
    decimal: str | None = None
    first: OwnFile | None = None

    @classmethod
    def of(cls, files: Sequence[OwnFile]) -> Self:
        """The files' rows in turn, under the first one's names."""
        tables = []
        for file in files:
            with naming(str(file.path)):
                tables.append(file.reader.table())
        tables = _aligned(tables, files)
        names = tables[0].column_names
        table = pa.table([stacked([one.column(at) for one in tables]) for at in range(len(names))], names)
        marks = {file.reader.decimal for file in files}
        is_text = not any(file.reader.has_types for file in files)
        decimal = marks.pop() if len(marks) == 1 else None
        return cls(table=table, untyped=names if is_text else (), is_text=is_text, decimal=decimal, first=files[0])

    def with_column(self, name: str, values: Sequence[str], repeats: Sequence[int]) -> Self:
        column = pa.array(values, pa.string()).take(np.repeat(np.arange(len(values)), repeats))
        return replace(self, table=self.table.append_column(name, column))

    def write(self, relabelling: Relabelling, spellings: Spellings, out: Path) -> list[Notice]:
        writer = writer_for(out, self.first)
        table = self.table
        if writer.has_types:
            for name in self.untyped:
                typed = _as_numbers_if_plain(table[name], self.decimal)
                table = table.set_column(table.schema.get_field_index(name), name, typed)
        table = relabelled(table, relabelling, spellings)
        if not writer.has_types and not self.is_text:
            table = without_formulas(table)
        with atomic(out) as target:
            return writer.create(table, target, None if self.first is None else self.first.reader)


@dataclass(frozen=True, eq=False)
class VotedTasks:
    """Label Studio's tasks with several annotations. Those stay as they were, and the label goes into `data`."""

    export: JsonFile
    items: pa.Table  # each task's ID and label

    def write(self, relabelling: Relabelling, spellings: Spellings, out: Path) -> list[Notice]:
        added = {item.pop(TASK): item for item in relabelled(self.items, relabelling, spellings).to_pylist()}

        def with_label(task: Record, number: int) -> Record:
            own = added.get(str(task.get(TASK, number)), {})
            names = [free_names([name], task["data"])[0] for name in own]
            return task | {"data": task["data"] | dict(zip(names, own.values(), strict=True))}

        with atomic(out) as target:
            self.export.copy_edited(lambda tasks: map(with_label, tasks(), itertools.count(1)), target)
        return []


def _aligned(tables: list[pa.Table], files: Sequence[OwnFile]) -> list[pa.Table]:
    """The tables with the same columns in the same order: as they are stored if that is alike, and else as read."""
    names = tables[0].column_names
    if not all(len(table.columns) == len(names) and has_names(table.column_names, names) for table in tables):
        names = files[0].reader.names
        tables = [file.reader.as_read(table) for table, file in zip(tables, files, strict=True)]
    return [table.select(list(find_columns(names, table.column_names).values())) for table in tables]


def writer_for(out: Path, first: OwnFile | None) -> type[TableFile]:
    """The format that a name asks for. One that ends as the first input's does asks for that one's."""
    suffix = suffix_of(out)
    named = [one for one in FORMATS if suffix in one.suffixes]
    if first is not None and first.reader.is_own_suffix(suffix):
        named.append(type(first.reader))
    if not named or (_is_packed(out) and not named[0].can_pack):
        usual = sorted([*(one.suffixes[0] for one in FORMATS), ".jsonl", ".tsv", ".csv.gz"])
        raise InputError(
            f"demur cannot write this table as {out.name}. End --out in one of {listed(usual, len(usual))}."
        )
    return named[0]


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def stacked(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """The same column of several files, as text if no other type holds them all."""
    if len({column.type for column in columns}) > 1:
        tables = [pa.table({"cells": column.cast(plain_type(column.type))}) for column in columns]
        try:
            return pa.concat_tables(tables, promote_options="permissive")["cells"]
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            columns = list(map(as_strings, columns))
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)


def _as_numbers_if_plain(strings: pa.ChunkedArray, mark: str | None) -> pa.ChunkedArray:
    """A column of text with gaps for empty cells, and as numbers if that loses nothing. `mark` is its file's."""
    strings = pc.if_else(pc.equal(strings, ""), None, strings)
    if _all_match(strings, _WHOLE):
        return strings.cast(pa.int64())
    mark = decimal_mark(strings.drop_null().slice(0, _CELLS_TRIED).to_pylist()) or mark
    if mark is None or not _all_match(strings, rf"{_WHOLE}(?:{re.escape(mark)}[0-9]+)?(?:[eE][-+]?[0-9]{{1,2}})?"):
        return strings
    with_points = pc.replace_substring(strings, mark, ".")
    long = with_points.filter(pc.greater(pc.utf8_length(with_points), _SURE_LENGTH))
    if not all(map(fits_a_float, long.slice(0, _CELLS_TRIED).to_pylist())):
        return strings
    numbers = with_points.cast(pa.float64())
    stay_distinct = len(numbers.unique()) == len(strings.unique())  # as versions 1.1 and 1.10 would not
    return numbers if stay_distinct else strings


def _all_match(strings: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(strings, f"^(?:{pattern})$")).as_py())


def results_writer(out: Path) -> type[TableFile] | None:
    """None for CSV, which any name gets that asks for no other format. A format that is only read is refused."""
    return writer_for(out, None) if suffix_of(out) in _NOT_CSV else None


def write_results(frames: Iterable[pd.DataFrame], out: Path) -> list[Notice]:
    """CSV is written as the frames come. For another format they are gathered first, since all decide the types."""
    writer = results_writer(out)
    if writer is None:
        write_csv(frames, out, keeps_ids=True)
        return []
    parts = [pa.table({name: of_cells(column) for name, column in frame.items()}) for frame in frames]
    table = pa.table({name: stacked([part[name] for part in parts]) for name in parts[0].column_names})
    with atomic(out) as target:
        return writer.create(table if writer.has_types else without_formulas(table, keeps_ids=True), target, None)
