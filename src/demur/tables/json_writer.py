"""Writing JSON and JSON Lines. A copy keeps every key and value, with its nesting and order, but not its spacing."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from demur._core.cells import vectors
from demur._core.cells.from_arrow import plain_type
from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.errors import Notice
from demur.tables.conversion import as_strings
from demur.tables.json_columns import flattened
from demur.tables.json_document import Record
from demur.tables.json_file import LINE_SUFFIXES, SUFFIXES, JsonFile
from demur.tables.table import suffix_of
from demur.tables.table_writer import Writer
from demur.tables.text_file import text_to_write

_ROWS_AT_ONCE = 2_000  # bounds the Python objects that are held
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


class JsonWriter:
    suffixes: tuple[str, ...] = SUFFIXES
    has_types = True
    can_pack = True

    def __init__(self, reader: JsonFile) -> None:
        self.reader = reader

    def can_rewrite_as(self, suffix: str) -> bool:
        return suffix in self.suffixes

    def rewrite(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], target: Path) -> list[Notice]:
        reader = self.reader
        records = self._relabelled(relabelling, spellings)
        keeps_layout = suffix_of(target) in (suffix_of(reader.path), "")
        if keeps_layout and reader.document is not None:
            with text_to_write(target, "utf-8") as file:
                file.write(_ENCODER.encode(reader.document.holding(list(records))) + "\n")
        else:
            _write(records, target, as_lines=not reader.is_list if keeps_layout else suffix_of(target) in LINE_SUFFIXES)
        return []

    def table(self) -> pa.Table:
        return self.reader.whole()

    @staticmethod
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        _write(_records(table), target, as_lines=suffix_of(target) != ".json")
        return []

    def _relabelled(self, relabelling: Relabelling, spellings: Mapping[str, Spelling]) -> Iterator[Record]:
        reader = self.reader
        key, element = self._place_of(relabelling.label_column)

        def label_of(record: Record) -> Any:
            cell = flattened(record, reader.stays_whole).get(key)
            return cell[element] if element is not None and cell else cell

        examples = {spelling.position: name for name, spelling in spellings.items()}
        rows = zip(range(max(examples, default=-1) + 1), reader.records(), strict=False)
        values = {examples[position]: label_of(record) for position, record in rows if position in examples}
        are_lists = any(isinstance(value, list) for value in values.values())
        new_labels = dict(zip(relabelling.changed.tolist(), relabelling.labels, strict=True))
        for position, (record, source) in enumerate(zip(reader.records(), relabelling.all_sources(), strict=True)):
            given = label_of(record)
            if position in new_labels:
                name = new_labels[position]
                record = _with_value(record, key, element, values.get(name, [name] if are_lists else name))
            yield record | {relabelling.given_column: given, relabelling.source_column: source}

    def _place_of(self, column: str) -> tuple[str, int | None]:
        """A column's dotted key, and its place there if it is an element of a vector."""
        if column in self.reader.keys:
            return self.reader.keys[column], None
        vector, _, element = column.rpartition(":")
        return self.reader.keys[vector], int(element)


def _with_value(record: Record, name: str, element: int | None, value: Any) -> Record:
    """A copy with a new value under a dotted name. A key may have dots of its own."""
    for key, inner in record.items():
        if name not in record and name.startswith(f"{key}.") and isinstance(inner, dict | None):
            return record | {key: _with_value(inner or {}, name[len(key) + 1 :], element, value)}
    if element is not None and record.get(name):
        value = [*record[name][:element], value, *record[name][element + 1 :]]
    return record | {name: value}


def _write(records: Iterable[Record], target: Path, *, as_lines: bool) -> None:
    with text_to_write(target, "utf-8") as file:
        if as_lines:
            file.writelines(_ENCODER.encode(record) + "\n" for record in records)
            return
        file.write("[")
        for position, record in enumerate(records):
            file.write((",\n" if position else "\n") + _ENCODER.encode(record))
        file.write("\n]\n")


def _records(table: pa.Table) -> Iterator[Record]:
    for start in range(0, len(table), _ROWS_AT_ONCE):
        columns = map(_values, table.slice(start, _ROWS_AT_ONCE).columns)
        for row in zip(*columns, strict=True):
            yield dict(zip(table.column_names, row, strict=True))


def _values(column: pa.ChunkedArray) -> list[Any]:
    column = column.cast(plain_type(column.type))
    if pa.types.is_float32(column.type):  # by way of the text, so that it gains no digits
        column = column.cast(pa.string()).cast(pa.float64())
    if vectors.holds_numbers(column.type) or pa.types.is_nested(column.type):
        return list(map(_finite, column.to_pylist()))
    return as_strings(column).to_pylist()


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
