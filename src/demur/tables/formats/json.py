"""Reading and writing JSON and JSON Lines, gzipped or not. JSON Lines are read in parts, and other JSON whole.

pyarrow's parser is quick, but it cannot name a line, and refuses NaN, half an emoji and a word among numbers. So it
gets the parts whose rows are all like their first ones, and the json module gets the others.
"""

import json
import math
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from demur._core import limits
from demur._core.cells import arrow
from demur._core.cells.arrow import as_strings, plain_type
from demur._core.cells.relabelling import Relabelling, Spelling, Spellings, fits_a_float
from demur._core.cells.spellings import check_width, is_among
from demur._core.errors import InputError, Notice, briefly, listed
from demur.tables.formats import argilla, label_studio, text
from demur.tables.formats.base import ArrowFile, Record, Request, TableFile, suffix_of
from demur.tables.formats.json_shapes import Document, table_in

MAX_VALUE = 2**30  # characters; an object is held whole, as Python objects of several times its size
_LINE_SUFFIXES = (".jsonl", ".ndjson")
_START = re.compile(r'[\s\x1e]*(?:\[\s*)?\{\s*"')  # which a header such as [id],[text] does not fit
_FIRST_KEY = re.compile(r'\{\s*"[^"]*"')
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff\x1a\x1e]")  # joined files repeat their byte-order mark; RFC 7464 adds \x1e
_PLACE_IN_LIST = re.compile(r"\.\d+(?=\.|$)")  # in a dotted name
_SHOWN_LENGTH = 30
_SAMPLE_LENGTH = 2**16  # the first characters of a part, whose rows tell pyarrow the types
_ROWS_AT_ONCE = 2_000  # bounds the Python objects that are held
_DEEPEST = 32  # keys within keys that are taken apart; what lies deeper stays JSON text
_NO_TYPE = (pa.ArrowException, OverflowError, RecursionError, TypeError, UnicodeError)  # Arrow finds none for values
# In a copy, a decimal travels as a string with this in front, since a float would round it.
_DIGITS = secrets.token_hex()
_MARKED_DIGITS = re.compile(f'"{_DIGITS}([^"]*)"')
_LONG_NUMBER = r"[:\[,]\s*-?[0.]*[1-9](?:\.?\d){17}"  # more digits than Python prints for a float
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)

_Rows = Callable[[], Iterable[Any]]


class _Block(NamedTuple):
    rows: int
    columns: dict[str, pa.Array]  # by their dotted keys


class JsonFile(ArrowFile):
    """A column has the type that holds its values in every block, or else is text."""

    suffixes = (".json", *_LINE_SUFFIXES)
    can_pack = True
    decimal = "."

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        encoding = request.encoding or json.detect_encoding(text.unpacked_start(path))
        self.file = text.TextFile(path, replace(request, encoding=encoding))
        document = None if self._has_lines() else self._document(float)
        self._is_lines = document is None
        places = (place for name in request.wanted for place in _PLACE_IN_LIST.finditer(name))
        self._is_entered = is_among(place.string[: place.start()] for place in places)  # of a key that holds lists
        if self._is_lines:
            self.file.check_rows()
        rows = self._lines(float) if document is None else document.rows()
        first = list(islice(rows, 1))
        if not first:
            raise InputError("The file has no rows. Export it again with its data.")
        self.has_tasks = label_studio.is_task(first[0])
        self._is_from_argilla = argilla.is_record(first[0])
        self._questions = label_studio.questions_of(chain(first, rows)) if self.has_tasks else {}
        self._as_text: set[str] = set()  # the keys with lists or objects that became text
        self._held: list[_Block] | None = None if request.streaming and document is None else []
        self._survey(self._blocks() if document is None else self._by_python(document.rows()))

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        start = text.unpacked_start(path)
        first = start.decode(json.detect_encoding(start), "ignore")
        if suffix_of(path) in JsonFile.suffixes:
            return first.lstrip()[:1] in "[{"
        return bool(_START.match(first)) and suffix_of(path) not in text.TABBED  # whose first cell may be bare JSON

    def stored(self, names: Sequence[str]) -> Iterator[pa.Table]:
        types = {self._keys[name]: self.schema.field(name).type for name in names}
        for rows, columns in self._held or self._blocks():
            arrays = [_cast(columns[key], to) if key in columns else pa.nulls(rows, to) for key, to in types.items()]
            yield pa.table(arrays, list(names))

    def table(self) -> pa.Table:
        """A list of one number is that number, as one of one word is."""
        table = arrow.spread(super().table(), {name: 1 for name, width in self.widths.items() if width == 1})
        floats = [field.name for field in table.schema if pa.types.is_floating(field.type) and field.name in self._keys]
        parts = (pa.scalar(part, pa.large_string()) for part, _ in self._parts())
        if not floats or not any(pc.match_substring_regex(part, _LONG_NUMBER).as_py() for part in parts):
            return table
        records = list(self._records(self._lines(Decimal) if self._is_lines else self._document(Decimal).rows()))
        for name in floats:
            numbers = [_single(_value_at(record, self._keys[name])) for record in records]
            if not all(fits_a_float(str(number)) for number in numbers if type(number) is Decimal):
                table = table.set_column(table.schema.get_field_index(name), name, _as_decimals(numbers))
        return table

    def copy(self, relabelling: Relabelling, spellings: Spellings, target: Path) -> list[Notice]:
        def edited(rows: _Rows) -> Iterable[Record]:
            records = self._relabelled(lambda: self._records(rows()), relabelling, spellings)
            if not self.has_tasks:
                return records
            keys = [self._place_of(column)[0] for column in (relabelling.label_column, *relabelling.twins)]
            added = (relabelling.given_column, relabelling.source_column)
            return label_studio.with_lines(rows(), records, keys, added, self._questions)

        self.copy_edited(edited, target)
        return []

    def copy_edited(self, edit: Callable[[_Rows], Iterable[Record]], target: Path) -> None:
        """In the file's own shape, and with every digit. `edit` may go through the rows more than once."""
        document = None if self._is_lines else self._document(_DIGITS.__add__)
        records = edit(lambda: self._lines(_DIGITS.__add__) if document is None else document.rows())
        if not self.is_own_suffix(suffix_of(target)):
            _write(records, target, as_lines=suffix_of(target) in _LINE_SUFFIXES)
        elif document is None or document.shape == "objects":
            _write(records, target, as_lines=True)
        elif document.shape == "list":
            _write(records, target, as_lines=False)
        else:
            _write([document.holding(list(records))], target, as_lines=True)

    @staticmethod
    def create(table: pa.Table, target: Path, like: TableFile | None) -> list[Notice]:
        parts = (table.slice(start, _ROWS_AT_ONCE) for start in range(0, len(table), _ROWS_AT_ONCE))
        rows = (row for part in parts for row in zip(*map(_values, part.columns), strict=True))
        names = table.column_names
        _write((dict(zip(names, row, strict=True)) for row in rows), target, as_lines=suffix_of(target) != ".json")
        return []

    def _has_lines(self) -> bool:
        """Whether the first line is a whole object, and more follows."""
        with self.file.open() as stream:
            lines = iter(lambda: stream.readline(text.MAX_LINE), "")
            first = list(islice(filter(_NOT_SPACE.search, lines), 2))
        try:
            return len(first) == 2 and [type(value) for value in _parsed(first[0], float)] == [dict]
        except InputError:
            return False

    def _parts(self) -> Iterator[tuple[str, int]]:
        """Some whole lines at a time, and the number of the lines before them."""
        lines_before = 0
        with self.file.open() as stream:
            while part := stream.read(text.BLOCK):
                rest = stream.readline(MAX_VALUE + 1)
                _check_length(len(rest))
                part += rest
                yield part, lines_before
                lines_before += part.count("\n")

    def _lines(self, number: Callable[[str], Any]) -> Iterator[Any]:
        for part, lines_before in self._parts():
            yield from _parsed(part, number, lines_before)

    def _document(self, number: Callable[[str], Any]) -> Document:
        """The whole file. `number` makes a decimal from its digits."""
        parts: list[str] = []
        length = 0
        is_list = False
        with self.file.open() as stream:
            while part := stream.read(text.BLOCK):
                is_list = is_list if parts else part.lstrip("\ufeff \t\r\n").startswith("[")
                parts.append(part)
                length += len(part)
                (limits.check_bytes if is_list else _check_length)(length)
        whole = "".join(parts)
        parts.clear()
        if is_list and (first_key := _FIRST_KEY.search(whole)):  # a nested object that starts alike is held too
            limits.check_rows(whole.count(first_key[0]))
        values = list(_parsed(whole, number))
        if is_list:
            return Document([row for value in values for row in (value if type(value) is list else [value])], "list")
        is_one_object = len(values) == 1 and type(values[0]) is dict and suffix_of(self.path) not in _LINE_SUFFIXES
        table = table_in(values[0], self) if is_one_object and not label_studio.is_task(values[0]) else None
        return table or Document(values, "objects")

    def _records(self, rows: Iterable[Any], before: int = 0) -> Iterator[Record]:
        """The rows with their nesting. A labelling tool's export gives one for each annotation."""
        for number, row in enumerate(rows, before + 1):
            if not isinstance(row, dict):
                raise InputError(
                    f"Row {number:,} is {briefly(json.dumps(row))}, and not an object. Save each row with the names "
                    'of its columns, as in {"text": "...", "label": "..."}.'
                )
            if self.has_tasks:
                yield from label_studio.lines_of(row, number, self._questions)
            elif self._is_from_argilla:
                yield from argilla.lines_of(row, number, self.is_named)
            else:
                yield row

    def _blocks(self) -> Iterator[_Block]:
        """Of JSON Lines."""
        if self.has_tasks or self._is_from_argilla:
            yield from self._by_python(self._lines(float))
            return
        count = 0
        for part, lines_before in self._parts():
            quick = self._by_arrow(part, lines_before)
            for block in [quick] if quick else self._by_python(_parsed(part, float, lines_before), count):
                count += block.rows
                yield block

    def _by_arrow(self, part: str, lines_before: int) -> _Block | None:
        """It is told the types, since it would turn some strings into dates."""
        first = list(_parsed(part[: part.find("\n", _SAMPLE_LENGTH) + 1 or None], float, lines_before))
        try:
            schema = pa.schema(pa.array(first).type)
            encoded = part.encode()
            table = pyarrow.json.read_json(
                pa.BufferReader(encoded),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(encoded) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
            )
        except _NO_TYPE:
            return None
        while any(map(pa.types.is_struct, table.schema.types)):
            if any(pa.types.is_struct(field.type) and self.is_named(field.name) for field in table.schema):
                return None
            table = table.flatten()
        columns = {key: column.combine_chunks() for key, column in zip(table.column_names, table.columns, strict=True)}
        is_plain = len(columns) == table.num_columns > 0 and all(map(_is_plain, table.schema.types))
        return _Block(len(table), columns) if is_plain and not any(map(self._is_entered, columns)) else None

    def _by_python(self, rows: Iterable[Any], before: int = 0) -> Iterator[_Block]:
        records = self._records(rows, before)
        while some := list(islice(records, _ROWS_AT_ONCE)):
            columns: dict[str, list[Any]] = {}
            for key, values in self._leaves(some):
                if columns.setdefault(key, values) is not values:
                    columns[key] = _merged(key, columns[key], values)
            yield _Block(len(some), {key: self._array(key, values) for key, values in columns.items()})

    def _leaves(self, records: list[Record], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
        """Each dotted key, and its value in each record. An object that an option names stays whole.

        A list is taken apart only where an option names a place in it, as in `choices.0.text`.
        """
        keys = dict.fromkeys(chain.from_iterable(records))
        check_width(len(keys))
        for key in keys:
            name = prefix + key
            values = [record.get(key) for record in records]
            if self._is_entered(name):
                values = list(map(_by_place, values))
            if dict in map(type, values) and depth < _DEEPEST and not self.is_named(name):
                yield from self._leaves([one if type(one) is dict else {} for one in values], f"{name}.", depth + 1)
                values = [None if type(one) is dict else one for one in values]
                if values.count(None) == len(values):
                    continue
            yield name, values

    def _array(self, key: str, values: list[Any]) -> pa.Array:
        """In the type that Arrow finds for the values, if that is a plain one, and else as text."""
        with suppress(*_NO_TYPE):
            if dict not in map(type, values) and _is_plain(pa.infer_type(values)):
                return pa.array(values)
        if any(type(_single(value)) in (list, dict) for value in values):
            self._as_text.add(key)
        return _as_texts(values)

    def _survey(self, blocks: Iterable[_Block]) -> None:
        found: dict[str, set[pa.DataType]] = defaultdict(set)
        count = 0
        for block in blocks:
            for key, column in block.columns.items():
                found[key].add(column.type)
            count += block.rows
            check_width(len(found))
            self.check_size(count, count * len(found))
            if self._held is not None:
                self._held.append(block)

        # A key that is null in one row and an object in another has its columns already.
        parents = {key[: dot.start()] for key in found for dot in re.finditer(r"\.", key)}
        keys = [key for key, types in found.items() if key not in parents or types != {pa.null()}]
        names = [_whole_characters(key).strip() or f"column {at}" for at, key in enumerate(keys, 1)]
        self._keys = dict(zip(names, keys, strict=True))
        types = [_common_type(found[key]) for key in keys]
        self.lay_out(pa.schema(zip(names, types, strict=True)), count)

        as_text = [name for name, key in self._keys.items() if key in self._as_text and not self.is_named(name)]
        if as_text and not self.request.others_ignored:
            message = f"Lists of words or objects were read as JSON text: {listed(map(briefly, as_text))}."
            self.notices.append(Notice("json_text", message))

    def _relabelled(
        self, records: Callable[[], Iterator[Record]], relabelling: Relabelling, spellings: Spellings
    ) -> Iterator[Record]:
        columns = {relabelling.label_column: spellings, **relabelling.twins}
        places = {column: self._place_of(column) for column in columns}

        def cell_of(record: Record, column: str) -> Any:
            key, element = places[column]
            cell = _value_at(record, key)
            return cell[element] if element is not None and cell else cell

        def value_of(spelling: Spelling, column: str) -> Any:
            is_choice = column in self._questions and spelling.parts is not None  # whose lists of one are read as words
            return spelling.value([] if is_choice else cell_of(examples[spelling.position], column))

        wanted = {spelling.position for own in columns.values() for spelling in own.values()}
        first = enumerate(islice(records(), max(wanted, default=-1) + 1))
        examples = {position: record for position, record in first if position in wanted}
        values = {column: {name: value_of(one, column) for name, one in own.items()} for column, own in columns.items()}
        labels = values[relabelling.label_column]
        are_lists = any(isinstance(value, list) for value in labels.values())
        labels |= {name: [name] if are_lists else name for name in set(relabelling.labels) - labels.keys()}
        new_labels = relabelling.new_labels()
        for position, (record, source) in enumerate(zip(records(), relabelling.all_sources(), strict=True)):
            texts = relabelling.given
            given = cell_of(record, relabelling.label_column) if texts is None else texts[position]
            for column in columns if position in new_labels else ():
                record = _with_value(record, *places[column], values[column].get(new_labels[position]))
            yield record | {relabelling.given_column: given, relabelling.source_column: source}

    def _place_of(self, column: str) -> tuple[str, int | None]:
        """A column's dotted key, and its place there if it is an element of a vector."""
        if column in self._keys:
            return self._keys[column], None
        vector, _, element = column.rpartition(":")
        return self._keys[vector], int(element)


def _check_length(characters: int) -> None:
    if characters > MAX_VALUE:
        raise InputError(f"A JSON object is past the limit of {MAX_VALUE:,} characters. Save it as JSON Lines.")


def _parsed(part: str, number: Callable[[str], Any], lines_before: int = 0) -> Iterator[Any]:
    """The values that follow one another in a text. A bare tab or line break in a string has only one meaning."""
    decoder = json.JSONDecoder(strict=False, parse_float=number, object_pairs_hook=_without_repeats)
    end = 0
    while start := _NOT_SPACE.search(part, end):
        try:
            value, end = decoder.raw_decode(part, start.start())
        except (RecursionError, ValueError) as error:
            at = getattr(error, "pos", start.start())
            line = lines_before + part.count("\n", 0, at) + 1
            near = part[at : at + _SHOWN_LENGTH].partition("\n")[0]
            why = "It is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", str(error))
            raise InputError(
                f"Line {line:,} is not valid JSON at {repr(near) if near else 'its end'} ({why.removesuffix(' at')}). "
                "Mend it, or export the file again if it is cut short."
            ) from None
        yield value


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"An object has the key {briefly(key)!r} twice")
    return record


def _merged(key: str, first: list[Any], second: list[Any]) -> list[Any]:
    """The values of a key with a dot and of the nested key that has the same name, if no row has both."""
    pairs = list(zip(first, second, strict=True))
    if any(None not in pair for pair in pairs):
        raise InputError(f"{briefly(key)!r} is both a key and the name of a nested one. Rename one of them.")
    return [other if one is None else one for one, other in pairs]


def _is_plain(stored: pa.DataType) -> bool:
    """Whether it is of strings, numbers or lists of numbers."""
    return stored == pa.string() or arrow.holds_numbers(stored) or arrow.element_type(stored) == pa.null()


def _common_type(types: Iterable[pa.DataType]) -> pa.DataType:
    try:
        schemas = [pa.schema({"cells": one}) for one in types]
        (common,) = pa.unify_schemas(schemas, promote_options="permissive").types
    except _NO_TYPE:
        return pa.large_string()
    return common if arrow.holds_numbers(common) else pa.large_string()


def _cast(column: pa.Array, to: pa.DataType) -> pa.Array:
    if to == pa.large_string() and column.type not in (to, pa.string()):
        return _as_texts(column.to_pylist())
    return column.cast(to, safe=False)


def _as_texts(values: list[Any]) -> pa.Array:
    texts = [one if one is None or type(one) is str else _ENCODER.encode(one) for one in map(_single, values)]
    return pa.array([one and _whole_characters(one) for one in texts], pa.large_string())


def _as_decimals(numbers: list[Any]) -> pa.Array:
    """As text if Arrow's decimals cannot hold them all."""
    try:
        return pa.array([None if number is None else Decimal(number) for number in numbers])
    except _NO_TYPE:
        return pa.array([None if number is None else str(number) for number in numbers], pa.large_string())


def _single(value: Any) -> Any:
    """A list of one plain value counts as that value, and one of none as null."""
    if type(value) is not list or len(value) > 1 or (value and type(value[0]) in (list, dict)):
        return value
    return value[0] if value else None


def _whole_characters(string: str) -> str:
    """JSON can spell half of an emoji, as a text that was cut short may end."""
    return string if string.isascii() else string.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _by_place(value: Any) -> Any:
    """A list as an object whose keys are its places."""
    return {str(place): inner for place, inner in enumerate(value)} if type(value) is list else value


def _value_at(record: Record, name: str) -> Any:
    """The value under a dotted name. A key may have dots of its own."""
    for key, inner in () if name in record else record.items():
        if name.startswith(f"{key}.") and isinstance(inner, dict | list):
            return _value_at(_by_place(inner), name[len(key) + 1 :])
    return record.get(name)


def _with_value(record: Record, name: str, element: int | None, value: Any) -> Record:
    """A copy with a new value under a dotted name."""
    for key, inner in record.items():
        if name not in record and name.startswith(f"{key}.") and isinstance(inner, dict | list | None):
            rest = name[len(key) + 1 :]
            if not isinstance(inner, list):
                return record | {key: _with_value(inner or {}, rest, element, value)}
            padded = inner + [None] * (int(rest.partition(".")[0]) + 1 - len(inner))
            return record | {key: list(_with_value(_by_place(padded), rest, element, value).values())}
    if element is not None and record.get(name):
        value = [*record[name][:element], value, *record[name][element + 1 :]]
    return record | {name: value}


def _write(records: Iterable[Record], target: Path, *, as_lines: bool) -> None:
    lines = (_MARKED_DIGITS.sub(lambda found: found[1], _ENCODER.encode(record)) for record in records)
    with text.text_to_write(target, "utf-8") as file:
        if as_lines:
            file.writelines(line + "\n" for line in lines)
        else:
            file.write("[")
            file.writelines((",\n" if at else "\n") + line for at, line in enumerate(lines))
            file.write("\n]\n")


def _values(column: pa.ChunkedArray) -> list[Any]:
    column = column.cast(plain_type(column.type))
    if pa.types.is_float32(column.type):  # by way of the text, so that it gains no digits
        column = column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_decimal(column.type):
        return [None if number is None else f"{_DIGITS}{number}" for number in column.to_pylist()]
    if arrow.holds_numbers(column.type) or pa.types.is_nested(column.type):
        return list(map(_finite, column.to_pylist()))
    return as_strings(column).to_pylist()


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
