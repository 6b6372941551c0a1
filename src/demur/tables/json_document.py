"""A JSON file that is one object, with the table inside it: under a key, by columns, or by the rows' names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from demur._core.cells.column_names import has_names
from demur._core.errors import InputError, Notice, listed
from demur.tables.table_reader import Request

Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Document:
    content: Record
    shape: Literal["under a key", "split", "columns", "named rows"]
    key: str = ""

    @classmethod
    def of(cls, content: Record, request: Request) -> Self | None:
        """None if the object is itself a row."""
        values = list(content.values())
        if _is_split(content):
            return cls(content, "split")
        if values and all(isinstance(value, dict) for value in values):
            if _are_columns(content, request):
                return cls(content, "columns")
            is_row = any(name.partition(".")[0] in content for name in request.wanted)
            return None if is_row else cls(content, "named rows")
        tables = [key for key, value in content.items() if _are_records(value)]
        is_named = bool(request.wanted) and has_names(list(content), request.wanted)
        if tables and not is_named:
            return cls(content, "under a key", _chosen(content, tables, request))
        if values and all(isinstance(value, list) for value in values):
            _check_lengths(content)
            return cls(content, "columns")
        return None

    @property
    def notices(self) -> list[Notice]:
        others = [key for key, value in self.content.items() if key != self.key and _are_records(value)]
        if self.shape != "under a key" or not others:
            return []
        return [Notice("sheets", f"The rows under {self.key!r} were read, and not {listed(others)} (--sheet).")]

    def records(self) -> list[Any]:
        if self.shape == "under a key":
            return self.content[self.key]
        if self.shape == "split":
            return [dict(zip(map(str, self.content["columns"]), row, strict=True)) for row in self.content["data"]]
        if self.shape == "named rows":
            return list(self.content.values())
        columns = {name: _by_row(cells) for name, cells in self.content.items()}
        return [{name: cells[row] for name, cells in columns.items()} for row in self._row_names()]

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

    def _row_names(self) -> list[Any]:
        return list(_by_row(next(iter(self.content.values()))))

    def _schema_of(self, records: Sequence[Record]) -> Record:
        """pandas reads only the keys that its `orient="table"` has listed."""
        schema = self.content.get("schema")
        if not isinstance(schema, dict) or "pandas_version" not in schema:
            return {}
        new = [{"name": name, "type": "any"} for name in records[0] if name not in self.content[self.key][0]]
        return {"schema": schema | {"fields": [*schema.get("fields", ()), *new]}}


def _by_row(cells: list[Any] | Record) -> dict[Any, Any]:
    return dict(enumerate(cells)) if isinstance(cells, list) else cells


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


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


def _chosen(content: Record, tables: list[str], request: Request) -> str:
    """The key that was named, or else the only one whose rows have the wanted columns."""
    if request.sheet is not None:
        fitting = [key for key in tables if has_names([key], [request.sheet])]
    elif len(tables) == 1:
        fitting = tables
    else:
        fitting = [key for key in tables if has_names(list(content[key][0]), request.wanted)]
    if len(fitting) != 1:
        raise InputError(f"The file has rows under {listed(tables)}. Name the one to read (--sheet).")
    return fitting[0]
