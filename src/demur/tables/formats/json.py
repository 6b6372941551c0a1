"""Reading and writing JSON and JSON Lines, gzipped or not."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from demur._core.cells import vectors
from demur._core.cells.column_names import check_width
from demur._core.cells.from_arrow import plain_type
from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.conversion import as_strings
from demur.tables.formats import argilla, label_studio
from demur.tables.formats.arrow import ArrowFile
from demur.tables.formats.json_document import Column, Document, JsonValues, Record, flattened, whole_characters
from demur.tables.formats.protocols import Request, Writer
from demur.tables.formats.text import TextFile, text_to_write, unpacked_start
from demur.tables.table import suffix_of

LINE_SUFFIXES = (".jsonl", ".ndjson")
SUFFIXES = (".json", *LINE_SUFFIXES)

_START = re.compile(r'[\s\x1e]*(?:\[\s*)?\{\s*"')  # which a header such as [id],[text] does not fit
_TABBED = (".tsv", ".tab")  # whose first cell may be bare JSON
_VALUES_AT_ONCE = 2**17  # bounds the Python objects that are held


class JsonFile(ArrowFile):
    """It is read twice: for its keys and their types, and then for its values."""

    decimal: str | None = "."

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.refuse_columns_option("A JSON file")
        encoding = request.encoding or json.detect_encoding(unpacked_start(path))
        self.file = TextFile(path, replace(request, encoding=encoding))
        with self.file.open() as stream:
            values = JsonValues(stream)
            first = list(islice(values, 2))
        if not first:
            raise InputError("The file has no rows. Export it again with its data.")
        self.is_list = values.is_list
        self.has_tasks = label_studio.is_task(first[0])
        self.is_from_argilla = argilla.is_record(first[0])
        self.questions: list[str] = []  # the columns that hold what a task's annotators answered
        is_one_object = len(first) == 1 and not self.is_list and isinstance(first[0], dict)
        may_hold_table = is_one_object and not self.has_tasks and suffix_of(path) not in LINE_SUFFIXES
        self.document = Document.of(first[0], request) if may_hold_table else None
        self.notices += [] if self.document is None else self.document.notices
        self.stays_whole = cache(self.is_named)
        self._survey()

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        start = unpacked_start(path)
        text = start.decode(json.detect_encoding(start), "ignore")
        if suffix_of(path) in SUFFIXES:
            return text.lstrip()[:1] in "[{"
        return bool(_START.match(text)) and suffix_of(path) not in _TABBED

    def records(self) -> Iterator[Record]:
        """The rows with their nesting. A labelling tool's export gives one for each annotation."""
        for number, value in enumerate(self._values(), 1):
            if not isinstance(value, dict):
                raise InputError(
                    f"Row {number:,} is {briefly(json.dumps(value))}, and not an object. Save each row with the names "
                    'of its columns, as in {"text": "...", "label": "..."}.'
                )
            if self.has_tasks:
                yield from label_studio.lines_of(value, number, self.questions)
            elif self.is_from_argilla:
                yield from argilla.lines_of(value, number, self.stays_whole)
            else:
                yield value

    def stored(self, names: Sequence[str]) -> Iterator[pa.Table]:
        for rows in self._blocks(len(names)):
            keys = [self.keys[name] for name in names]
            yield pa.table([self._columns[key].array(key, [row.get(key) for row in rows]) for key in keys], list(names))

    def _values(self) -> Iterator[Any]:
        if self.document is not None:
            yield from self.document.records()
            return
        with self.file.open() as stream:
            yield from JsonValues(stream)

    def _blocks(self, columns: int) -> Iterator[list[Record]]:
        rows = []
        values = 0
        for record in self.records():
            rows.append(row := flattened(record, self.stays_whole))
            values += max(columns, len(row), 1) + sum(len(cell) for cell in row.values() if type(cell) is list)
            if values >= _VALUES_AT_ONCE:
                yield rows
                rows = []
                values = 0
        if rows:
            yield rows

    def _survey(self) -> None:
        columns: dict[str, Column] = defaultdict(Column)
        count = 0
        for rows in self._blocks(1):
            by_key = defaultdict(list)
            for key, value in chain.from_iterable(map(dict.items, rows)):
                by_key[key].append(value)
            for key, values in by_key.items():
                columns[key].see(values)
            count += len(rows)
            check_width(len(columns))
            self.check_size(count, count * sum(column.width or 1 for column in columns.values()))

        # A key that is null in one row and an object in another has its columns already.
        parents = {key[: dot.start()] for key in columns for dot in re.finditer(r"\.", key)}
        self._columns = {key: column for key, column in columns.items() if key not in parents or not column.is_empty}
        names = [whole_characters(key).strip() or f"column {at}" for at, key in enumerate(self._columns, 1)]
        self.keys = dict(zip(names, self._columns, strict=True))  # by the column's name
        named = list(zip(names, self._columns.values(), strict=True))
        widths = {name: column.width for name, column in named if column.width}
        self.lay_out(pa.schema((name, column.type) for name, column in named), count, widths)

        as_text = [name for name, column in named if column.is_json_text and not self.stays_whole(name)]
        if as_text and not self.request.others_ignored:
            message = f"Lists of words or objects were read as JSON text: {listed(map(briefly, as_text))}."
            self.notices.append(Notice("json_text", message))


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
