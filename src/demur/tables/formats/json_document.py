"""A JSON file that is one object, with the table inside it: under a key, by columns, or by the rows' names."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import IO, Any, Literal, Self

import pyarrow as pa

from demur._core.cells.column_names import has_names
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.formats import text
from demur.tables.formats.protocols import Request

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


_EXACT_IN_FLOAT = 2**53
_LARGEST_INTEGER = 2**63 - 1
_NUMBERS = {int, float, NoneType}
_DEEPEST = 32  # keys within keys, or lists within lists, that are taken apart; what lies deeper stays JSON text


def flattened(record: Record, stays_whole: Callable[[str], bool]) -> Record:
    """The row with nested keys as dotted names.

    >>> flattened({"id": 1, "user": {"name": "a", "place": {"city": "b"}}}, lambda name: False)
    {'id': 1, 'user.name': 'a', 'user.place.city': 'b'}
    """
    if dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for name, value in _leaves(record, "", stays_whole, depth=0):
        if name in flat:
            raise InputError(f"{briefly(name)!r} is both a key and the name of a nested one. Rename one of them.")
        flat[name] = value
    return flat


def _leaves(record: Record, prefix: str, stays_whole: Callable[[str], bool], *, depth: int) -> Iterator[Any]:
    for key, value in record.items():
        name = prefix + key
        if type(value) is dict and depth < _DEEPEST and not stays_whole(name):
            yield from _leaves(value, f"{name}.", stays_whole, depth=depth + 1)
        else:
            yield name, value


@dataclass
class Column:
    """What a key's values have been so far. A list of one plain value counts as that value, and one of none as null."""

    types: set[type] = field(default_factory=set)
    largest: int = 0  # of the whole numbers, without its sign
    lengths: set[int] = field(default_factory=set)  # of the lists of numbers, with those inside them spread out
    depths: set[int] = field(default_factory=set)  # of those lists
    has_other_lists: bool = False
    has_fractions: bool = False  # in those lists

    def see(self, values: Iterable[Any]) -> None:
        for value in values:
            if type(value) is list:
                value = self._see_list(value)
            self.types.add(type(value))
            if type(value) is int:
                self.largest = max(self.largest, abs(value))

    def _see_list(self, value: list[Any]) -> Any:
        numbers, depth = _spread_out(value)
        held = set(map(type, numbers))
        if numbers and held <= _NUMBERS:
            self.lengths.add(len(numbers))
            self.depths.add(depth)
            self.has_fractions |= float in held
        elif value:
            self.has_other_lists = True
        return _single(value)

    @property
    def is_empty(self) -> bool:
        return self.types <= {NoneType}

    @property
    def is_numeric_lists(self) -> bool:
        """Of one length or not."""
        only_lists = self.types - {NoneType} == {list} or (list in self.types and 1 in self.lengths)
        return only_lists and not self.has_other_lists and len(self.depths) == 1 and self.types <= {list, *_NUMBERS}

    @property
    def is_json_text(self) -> bool:
        return bool(self.types & {list, dict}) and not self.is_numeric_lists

    @property
    def width(self) -> int | None:
        """If it is a vector."""
        is_vector = self.is_numeric_lists and len(self.lengths) == 1 and self.types <= {list, NoneType}
        return min(self.lengths) if is_vector else None

    @property
    def type(self) -> pa.DataType:
        """One that holds every value exactly."""
        held = self.types - {NoneType}
        if self.is_numeric_lists:
            return pa.large_list(pa.float64() if self.has_fractions or held != {list} else pa.int64())
        if held == {bool}:
            return pa.bool_()
        if held == {int} and self.largest <= _LARGEST_INTEGER:
            return pa.int64()
        if float in held and held <= _NUMBERS and self.largest <= _EXACT_IN_FLOAT:
            return pa.float64()
        return pa.large_string()

    def array(self, name: str, values: Sequence[Any]) -> pa.Array:
        if self.is_numeric_lists:
            lists = [None if value is None else _spread_out(_as_list(value))[0] for value in values]
            try:
                return pa.array(lists, self.type)
            except (pa.ArrowInvalid, OverflowError):
                raise InputError(f"The lists in {briefly(name)!r} hold numbers that are too large.") from None
        cells = [_single(value) if type(value) is list else value for value in values]
        if self.type != pa.large_string():
            return pa.array(cells, self.type)
        texts = [cell if cell is None or type(cell) is str else json.dumps(cell, ensure_ascii=False) for cell in cells]
        try:
            return pa.array(texts, self.type)
        except UnicodeEncodeError:
            return pa.array([text and whole_characters(text) for text in texts], self.type)


def whole_characters(text: str) -> str:
    """JSON can spell half of an emoji, as a text that was cut short may end."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _single(values: list[Any]) -> Any:
    if len(values) > 1 or (values and type(values[0]) in (list, dict)):
        return values
    return values[0] if values else None


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _spread_out(values: list[Any]) -> tuple[list[Any], int]:
    """The elements of lists of equally long lists, row by row, and how deep they lay."""
    depth = 1
    while values and type(values[0]) is list and depth < _DEEPEST:
        if set(map(type, values)) != {list} or len(set(map(len, values))) > 1:
            break
        values = [element for inner in values for element in inner]
        depth += 1
    return values, depth


MAX_VALUE = 2**30  # characters; a value is held whole, as Python objects of several times its size
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff\x1a\x1e]")  # joined files repeat their byte-order mark; RFC 7464 adds \x1e
_LONGEST_WORD = 16  # a fault so near the end of a block may be a number, an escape or `-Infinity` that was cut in two
_SHOWN_LENGTH = 30
_DECODER = json.JSONDecoder(strict=False)  # a bare tab or line break in a string has only one meaning


class JsonValues:
    """Only a block of the text is held. The `json` module does the parsing."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._text = ""
        self._at = 0
        self._lines_before = 0
        self.is_list = self._next_sign() == "["

    def __iter__(self) -> Iterator[Any]:
        while sign := self._next_sign():
            if self.is_list and sign == "[":
                yield from self._elements()
            else:
                yield self._value()

    def _elements(self) -> Iterator[Any]:
        self._at += 1
        while self._next_sign() != "]":
            yield self._value()
            if self._next_sign() == ",":
                self._at += 1
            elif self._next_sign() != "]":
                raise self._fault("Expecting ',' or ']'", self._at)
        self._at += 1

    def _value(self) -> Any:
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos > len(self._text) - _LONGEST_WORD or error.msg.startswith("Unterminated")
                if not (may_go_on and self._read_more()):
                    raise self._fault(error.msg, error.pos) from None
            except (RecursionError, ValueError):
                raise self._fault("A value is nested too deeply, or a number is too long", self._at) from None
            else:
                return value

    def _next_sign(self) -> str:
        """Move on to the next character that is not a space. There is none at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _read_more(self) -> bool:
        """As much again as is held, so that a long value is parsed only a few times."""
        held = len(self._text) - self._at
        if held > MAX_VALUE:
            raise InputError(f"A JSON object is past the limit of {MAX_VALUE:,} characters. Save it as JSON Lines.")
        more = self._stream.read(max(text.BLOCK, min(held, MAX_VALUE + 1 - held)))
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text = self._text[self._at :] + more
            self._at = 0
        return bool(more)

    def _fault(self, what: str, at: int) -> InputError:
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        near = self._text[at : at + _SHOWN_LENGTH].partition("\n")[0]
        place = f"at {near!r}" if near else "at its end"
        return InputError(
            f"Line {line:,} is not valid JSON {place} ({what.removesuffix(' at')}). Mend it, or export the file again "
            "if it is cut short."
        )
