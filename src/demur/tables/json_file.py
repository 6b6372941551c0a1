"""JSON and JSON Lines, gzipped or not, with an object for each row."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from demur._core.cells.citing import briefly
from demur._core.cells.column_names import check_width
from demur._core.errors import InputError, Notice, listed
from demur.tables import argilla_export, label_studio_export
from demur.tables.arrow_file import ArrowFile
from demur.tables.json_columns import Column, flattened, whole_characters
from demur.tables.json_document import Document, Record
from demur.tables.json_values import JsonValues
from demur.tables.table import suffix_of
from demur.tables.table_reader import Request
from demur.tables.text_file import TextFile, unpacked_start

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
        self.has_tasks = label_studio_export.is_task(first[0])
        self.is_from_argilla = argilla_export.is_record(first[0])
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
                yield from label_studio_export.lines_of(value, number, self.questions)
            elif self.is_from_argilla:
                yield from argilla_export.lines_of(value, number, self.stays_whole)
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
