"""What is to change in a table's column of labels, whatever its format, and the change itself in Arrow."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur._core.cells.arrow import as_strings, is_list, plain_type, vector_of
from demur._core.cells.spellings import distinct_texts, fold, match_labels, unescape

GIVEN = "given"  # the source of a label that nobody has decided on

# These list a file's columns a second time, so their readers would not see the new ones.
_OTHER_SCHEMAS = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"avro.schema")
_CODECS = {"UNCOMPRESSED": "none", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4"}
_USUAL_CODEC = "snappy"
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


@dataclass(frozen=True)
class Spelling:
    """A cell that shows how its table writes a class. With `parts`, it is a new cell of the same kind as that one."""

    position: int
    text: str
    parts: tuple[str, ...] | None = None  # the elements, for a file that stores lists

    def value(self, cell: Any) -> Any:
        """What to store, given what the file has at the position.

        >>> Spelling(0, "2|7", ("2", "7")).value([1]), Spelling(0, "2|7", ("2", "7")).value(1)
        ([2, 7], '2|7')
        """
        if self.parts is None:
            return cell
        if isinstance(cell, list):
            return [_like(part, next(iter(cell), "")) for part in self.parts]
        return _like(unescape(self.text), cell)


def _like(text: str, example: Any) -> Any:
    """In the example's type, if that can hold it."""
    if isinstance(example, bool):
        return fold(text) in ("true", "1")
    with suppress(ValueError):
        return type(example)(text) if isinstance(example, int | float) else text
    return text


Spellings = Mapping[str, Spelling]  # by class
ClassCells = dict[str, dict[str, pa.Scalar]]  # by column and class, the value that stands for it


@dataclass(frozen=True, eq=False, kw_only=True)
class Relabelling:
    """Positions are sorted, and count data rows from 0."""

    rows: int
    label_column: str
    given_column: str  # the new column for the label cells as they were
    source_column: str  # the new column for where each label comes from
    decided: np.ndarray  # the positions of the rows whose source is not GIVEN
    sources: np.ndarray  # for each of `decided`
    changed: np.ndarray  # the positions of the rows whose label changes
    labels: np.ndarray  # for each of `changed`; one that is no class is written as it is
    # By column, those that repeat the label and change with it. A label that is no class leaves a gap in them.
    twins: Mapping[str, Spellings] = field(default_factory=dict)
    given: np.ndarray | None = None  # a text for each row of `given_column`, if no single column has the labels

    def all_sources(self) -> np.ndarray:
        sources = np.full(self.rows, GIVEN, dtype=object)
        sources[self.decided] = self.sources
        return sources

    def new_labels(self) -> dict[int, str]:
        """By position."""
        return dict(zip(self.changed.tolist(), self.labels, strict=True))

    def part(self, start: int, rows: int) -> Self:
        """The same for some rows that follow one another, with their positions counted from 0."""
        decided = slice(*np.searchsorted(self.decided, [start, start + rows]))
        changed = slice(*np.searchsorted(self.changed, [start, start + rows]))
        return replace(
            self,
            rows=rows,
            decided=self.decided[decided] - start,
            sources=self.sources[decided],
            changed=self.changed[changed] - start,
            labels=self.labels[changed],
        )


def commonest_spellings(
    cells: pd.Series, classes: Sequence[str], counts: np.ndarray | None = None
) -> dict[str, Spelling]:
    """For each class, the first cell with its commonest spelling. A cell stands for `counts` rows, or for one.

    >>> commonest_spellings(pd.Series(["1", "0.0", "1.0", "1.0"]), ["0", "1"])["1"]
    Spelling(position=2, text='1.0', parts=None)
    """
    codes, texts = distinct_texts(cells)
    _, firsts = np.unique(codes, return_index=True)
    names, _ = match_labels(texts, classes)
    spellings: dict[str, Spelling] = {}
    for code in np.argsort(-np.bincount(codes, weights=counts), kind="stable"):
        if names[code] is not None:
            spellings.setdefault(names[code], Spelling(int(firsts[code]), texts[code]))
    return spellings


def free_names(names: Sequence[str], columns: Iterable[str]) -> list[str]:
    """The names, all with the same number after them if the table has a column like any of them.

    >>> free_names(["given_label", "label_source"], ["id", "Given_Label"])
    ['given_label_2', 'label_source_2']
    """
    taken = set(map(fold, columns))
    numbered = ([f"{name}_{number}" for name in names] for number in itertools.count(2))
    return next(choice for choice in itertools.chain([list(names)], numbered) if taken.isdisjoint(choice))


def fits_a_float(number: str) -> bool:
    """Whether a float gives all its digits back.

    >>> fits_a_float("0.1"), fits_a_float("1.000000000000000056e-01"), fits_a_float("0.12345678901234567890123")
    (True, True, False)
    """
    exact = Decimal(number)
    return exact in (Decimal(repr(float(number))), Decimal(f"{float(number):.{len(exact.as_tuple().digits) - 1}e}"))


def relabelled(table: pa.Table, relabelling: Relabelling, spellings: Spellings) -> pa.Table:
    """The table with new labels and the two new columns."""
    return with_labels(table, relabelling, cells_at(table, {relabelling.label_column: spellings, **relabelling.twins}))


def cells_at(table: pa.Table, spellings: Mapping[str, Spellings], held: np.ndarray | None = None) -> ClassCells:
    """`held` has the sorted positions of the table's rows, unless they are all there."""

    def cell(name: str, spelling: Spelling) -> pa.Scalar:
        row = spelling.position if held is None else int(np.searchsorted(held, spelling.position))
        own = table[_stored(name, table)][row]
        return own if spelling.parts is None else pa.scalar(spelling.value(own.as_py()))

    return {name: {label: cell(name, spelling) for label, spelling in own.items()} for name, own in spellings.items()}


def with_labels(table: pa.Table, relabelling: Relabelling, cells: ClassCells) -> pa.Table:
    """A label that is no class is written as text, or as a gap where the column cannot hold text."""
    given = table[relabelling.label_column] if relabelling.given is None else pa.array(relabelling.given, pa.string())
    for name in cells if len(relabelling.changed) else ():
        table = _with_new_cells(table, name, relabelling, cells[name])
    table = table.append_column(relabelling.given_column, given)
    table = table.append_column(relabelling.source_column, pa.array(relabelling.all_sources(), pa.string()))
    return table.replace_schema_metadata(_metadata(table.schema, relabelling))


def _stored(name: str, table: pa.Table) -> str:
    """The column itself, or the vector that it is an element of."""
    return name if name in table.column_names else vector_of(name) or name


def _with_new_cells(table: pa.Table, name: str, relabelling: Relabelling, cells: Mapping[str, pa.Scalar]) -> pa.Table:
    old = table.field(_stored(name, table))
    plain = plain_type(old.type)
    if old.name == name:
        try:
            new = _as_cells(relabelling.labels, cells, plain, as_text=name == relabelling.label_column)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # a new cell, such as 2|7 among single numbers
            texts = table[name].cast(pa.list_(pa.string())) if is_list(plain) else as_strings(table[name])
            table = table.set_column(table.schema.get_field_index(name), name, texts)
            old = table.field(name)
            new = _as_cells(relabelling.labels, cells, old.type, as_text=True)
    else:
        element = int(name.rpartition(":")[2])
        values = {label: cell[element].as_py() for label, cell in cells.items()}
        vectors = table[old.name].take(relabelling.changed).to_pylist()
        for vector, label in zip(vectors, relabelling.labels, strict=True):
            if vector:
                vector[element] = values.get(label)
        new = pa.array(vectors, plain)
    column = _replaced(table[old.name], relabelling.changed, new)
    described = old.with_nullable(True) if column.null_count else old
    if not cells.keys() >= set(relabelling.labels):
        described = described.remove_metadata()  # Polars lists an Enum's values there, and reads others as gaps
    return table.set_column(table.schema.get_field_index(old.name), described, column)


def options_like(footer: pq.FileMetaData) -> dict[str, Any]:
    """The arguments of `write_table` for a file like this one, which has rows."""
    columns = [footer.schema.column(at) for at in range(footer.num_columns)]
    has_old_timestamps = any(column.physical_type == "INT96" for column in columns)  # as Spark writes them
    has_new_timestamps = any(column.logical_type.type == "TIMESTAMP" for column in columns)
    return {
        "compression": _CODECS.get(footer.row_group(0).column(0).compression, _USUAL_CODEC),
        "row_group_size": max(footer.row_group(at).num_rows for at in range(footer.num_row_groups)),
        "use_deprecated_int96_timestamps": has_old_timestamps and not has_new_timestamps,
    }


def _as_cells(labels: np.ndarray, cells: Mapping[str, pa.Scalar], plain: pa.DataType, *, as_text: bool) -> pa.Array:
    names, codes = np.unique(labels, return_inverse=True)
    distinct = []
    for name in names:
        if name in cells:
            distinct.append(pa.repeat(cells[name], 1).cast(plain))
        elif not as_text:
            distinct.append(pa.nulls(1, plain))
        elif is_list(plain) and plain.value_type in _TEXT_TYPES:
            distinct.append(pa.array([[name]], plain))
        else:
            distinct.append(pa.array([name]).cast(plain) if plain in _TEXT_TYPES else pa.nulls(1, plain))
    return pa.concat_arrays(distinct).take(codes)


def _replaced(column: pa.ChunkedArray, positions: np.ndarray, new: pa.Array) -> pa.Array:
    picks = np.arange(len(column))
    picks[positions] = len(column) + np.arange(len(new))
    values = pa.concat_arrays([*column.cast(new.type).chunks, new]).take(picks)
    if not pa.types.is_dictionary(column.type):
        return values.cast(column.type)
    # The categories keep their order, and those that no row has stay.
    categories = column.unify_dictionaries().chunk(0).dictionary.cast(new.type)
    categories = pc.unique(pa.concat_arrays([categories, new.drop_null()]))
    codes = pc.index_in(values, categories).cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(codes, categories.cast(column.type.value_type), ordered=column.type.ordered)


def _metadata(schema: pa.Schema, relabelling: Relabelling) -> dict[bytes, bytes]:
    """pandas is told to read the given labels as it reads the labels."""
    metadata = {key: value for key, value in (schema.metadata or {}).items() if key not in _OTHER_SCHEMAS}
    described = schema.pandas_metadata
    if described and "columns" in described and relabelling.given is None:
        names = {"name": relabelling.given_column, "field_name": relabelling.given_column}
        labels = [column for column in described["columns"] if column.get("field_name") == relabelling.label_column]
        described["columns"] += [column | names for column in labels]
        metadata[b"pandas"] = json.dumps(described).encode()
    return metadata
