"""The shapes in which one JSON document can hold a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from demur._core.cells.spellings import has_names
from demur._core.errors import InputError
from demur.tables.formats.base import Record, Request, TableFile


@dataclass(frozen=True, eq=False)
class Document:
    """What a file holds: its rows, or one object with the table inside it, as pandas writes."""

    content: Any
    shape: Literal["list", "objects", "under a key", "split", "columns", "named rows"]
    key: str = ""

    def rows(self) -> Iterable[Any]:
        if self.shape == "split":
            names = list(map(str, self.content["columns"]))
            return [dict(zip(names, row, strict=True)) for row in self.content["data"]]
        if self.shape == "columns":
            return [{name: cells[row] for name, cells in self.content.items()} for row in self._row_names()]
        if self.shape == "named rows":
            return self.content.values()
        return self.content[self.key] if self.shape == "under a key" else self.content

    def holding(self, records: Sequence[Record]) -> Record:
        """The same object with these rows, which may have more keys than they had."""
        if self.shape == "under a key":
            return self.content | {self.key: records} | self._schema_of(records)
        if self.shape == "split":
            return self.content | {"columns": list(records[0]), "data": [list(row.values()) for row in records]}
        if self.shape == "named rows":
            return dict(zip(self.content, records, strict=True))
        columns = {name: [record[name] for record in records] for name in records[0]}
        if isinstance(next(iter(self.content.values())), list):
            return columns
        rows = self._row_names()
        return {name: dict(zip(rows, cells, strict=True)) for name, cells in columns.items()}

    def _row_names(self) -> Iterable[Any]:
        first = next(iter(self.content.values()))
        return range(len(first)) if isinstance(first, list) else first

    def _schema_of(self, records: Sequence[Record]) -> Record:
        """pandas reads only the keys that its `orient="table"` has listed."""
        schema = self.content.get("schema")
        if not isinstance(schema, dict) or "pandas_version" not in schema:
            return {}
        new = [{"name": name, "type": "any"} for name in records[0] if name not in self.content[self.key][0]]
        return {"schema": schema | {"fields": [*schema.get("fields", ()), *new]}}


def table_in(content: Record, file: TableFile) -> Document | None:
    """None if the object is itself a row."""
    wanted = file.request.wanted
    types = set(map(type, content.values()))
    if _is_split(content):
        return Document(content, "split")
    if types == {dict}:
        if _are_columns(content, file.request):
            return Document(content, "columns")
        is_row = any(name.partition(".")[0] in content for name in wanted)
        return None if is_row else Document(content, "named rows")
    tables = [key for key, rows in content.items() if type(rows) is list and rows and type(rows[0]) is dict]
    if tables and not (wanted and has_names(list(content), wanted)):
        key = file.choose("table", tables, lambda key: has_names(list(content[key][0]), wanted))
        return Document(content, "under a key", key)
    if types == {list}:
        _check_lengths(content)
        return Document(content, "columns")
    return None


def _is_split(content: Record) -> bool:
    """As pandas writes with `orient="split"`."""
    names = content.get("columns")
    rows = content.get("data")
    if not isinstance(names, list) or not isinstance(rows, list) or len(set(map(str, names))) < len(names):
        return False
    return all(isinstance(row, list) and len(row) == len(names) for row in rows)


def _are_columns(content: dict[str, Record], request: Request) -> bool:
    """Whether the outer keys name columns, as pandas writes by default, and not rows."""
    first = next(iter(content.values()))
    if any(cells.keys() != first.keys() for cells in content.values()):
        return False
    if any(has_names(list(content), [name]) for name in request.wanted):
        return True
    if any(has_names(list(first), [name]) for name in request.wanted):
        return False
    return all(map(str.isdecimal, first)) or len(first) > len(content)


def _check_lengths(columns: dict[str, list[Any]]) -> None:
    first, *others = columns
    for name in others:
        if len(columns[name]) != len(columns[first]):
            raise InputError(
                f"{first!r} has {len(columns[first]):,} values and {name!r} has {len(columns[name]):,}, so they are "
                "not the columns of one table. Save a list with an object for each row."
            )
