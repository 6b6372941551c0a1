"""JSON objects as typed columns. Any row may bring a new key or another type, so all are seen before any is typed."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import Any

import pyarrow as pa

from demur._core.cells.citing import briefly
from demur._core.errors import InputError
from demur.tables.json_document import Record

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
