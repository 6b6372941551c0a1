"""Folders of Parquet files. The client reads their footers, and the workers read and write their rows.

`pyarrow.dataset` is not used: the order of the files, the spans and the stamp are part of a stored audit.
"""

import hashlib
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from demur._core.cells.arrow import as_frame, data_fields, far_dates_notice, is_dated, open_parquet, with_far_dates
from demur._core.cells.spellings import check_names, distinct_texts
from demur._core.errors import InputError, Notice, briefly, listed
from demur._core.files import make_folder, part_name
from demur.distributed.partitions import Parts, added, each, gathered, merged, starts_of, within_parts

SUFFIXES = (".parquet", ".parq", ".pq")
_LONGEST_NUMBER = 20  # the digits of a 64-bit number
# These keep replaced and deleted rows in their Parquet files, and only their logs tell which.
_TABLE_FORMATS = {"a Delta Lake": "_delta_log", "a Hudi": ".hoodie", "an Iceberg": "metadata/*.metadata.json*"}
_BYTES_PER_SPAN = 64 * 2**20  # bounds the memory of a task
_BYTES_PER_CELL = 8  # in memory, however well the file compresses it
_HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"
# A column's kind is read off a few runs of rows, spread over the folder.
_RUNS_FOR_KINDS = 4
_ROWS_PER_RUN = 500


@dataclass(frozen=True, eq=False)
class Span:
    """Row groups of one file that follow one another. `keys` has the values that its folders' names give."""

    path: Path
    groups: tuple[int, ...]
    rows: int
    keys: Mapping[str, str | None]

    def read(self, schema: pa.Schema, names: Sequence[str], rows: np.ndarray | None = None) -> pa.Table:
        with opened(self.path) as file:
            stored = [name for name in names if name not in self.keys]
            table = file.read_row_groups(self.groups, stored, use_threads=False)
            columns = [
                pa.repeat(pa.scalar(self.keys[name], pa.string()), self.rows) if name in self.keys else table[name]
                for name in names
            ]
            table = pa.table(columns, list(names)).cast(pa.schema(map(schema.field, names)))
            return table if rows is None else table.take(rows)


@dataclass(frozen=True, eq=False)
class Dataset:
    """`stamp` changes when any file does."""

    root: Path
    schema: pa.Schema
    file_rows: dict[str, int]
    spans: list[Span]
    stamp: str
    notices: list[Notice]

    @classmethod
    def open(cls, folder: Path) -> Self:
        root = folder.resolve()
        names, notices = parquet_names(folder)
        schemas = {}
        spans = []
        file_rows = {}
        for name in names:
            with opened(root / name) as file:
                fields = data_fields(file.schema_arrow)
                keys = _hive_keys(name, check_names([one.name for one in fields]))
                schemas[name] = pa.schema([*fields, *((key, pa.string()) for key in keys)])
                spans += _spans(root / name, file.metadata, keys)
                file_rows[name] = file.metadata.num_rows
        if not spans:
            raise InputError(f"The Parquet files in {folder} have no rows.")
        schema = _unified({name: schemas[name] for name in names if file_rows[name]}, folder)
        return cls(
            root=root, schema=schema, file_rows=file_rows, spans=spans, stamp=_stamp(root, names), notices=notices
        )

    @property
    def sizes(self) -> np.ndarray:
        return np.array([span.rows for span in self.spans], dtype=np.int64)

    def map(self, work: Callable[[pa.Table, int], Any], names: Sequence[str]) -> Parts:
        """`work` on these columns of each span, and on the position of its first row."""
        schema = self.schema
        return each(
            "read", lambda span, start: work(span.read(schema, names), start), self.spans, starts_of(self.sizes)
        )

    def take(self, positions: np.ndarray, work: Callable[[pa.Table], Any]) -> list[Any]:
        """`work` on every column of the rows at these sorted positions, for each span that has some."""
        schema = self.schema
        wanted = within_parts(positions, self.sizes)
        hit = [(span, rows) for span, rows in zip(self.spans, wanted, strict=True) if len(rows)]
        return gathered(
            each("fetch", lambda span, rows: work(span.read(schema, schema.names, rows)), *zip(*hit, strict=True))
        )

    def some_rows(self) -> pd.DataFrame:
        """Enough to show each column's kind."""
        rows = self.sizes.sum()
        starts = np.linspace(0, rows, _RUNS_FOR_KINDS, endpoint=False).astype(np.int64)
        positions = np.unique(np.minimum(starts[:, None] + np.arange(_ROWS_PER_RUN), rows - 1))
        return as_frame(pa.concat_tables(self.take(positions, lambda table: table)))

    def far_date_notices(self) -> list[Notice]:
        dated = [field.name for field in self.schema if is_dated(field.type)]
        found = gathered(self.map(lambda table, _: with_far_dates(table), dated)) if dated else []
        return [far_dates_notice(name) for name in dated if any(name in names for names in found)]

    def count_texts(self, column: str) -> Counter[str]:
        """How often each text occurs in a column, in order of first occurrence."""
        add = partial(added, f"The column {column!r}")  # which refuses too many distinct values

        def count(table: pa.Table, _start: int) -> Counter[str]:
            codes, texts = distinct_texts(cells_of(table, column))
            counts = pd.Series(np.bincount(codes)).groupby(np.array(texts, object), sort=False).sum()
            return add(Counter(), Counter(counts.to_dict()))

        return merged(self.map(count, [column]), add).compute()

    def first_position(self, column: str, text: str) -> int:
        """The first row whose cell has a text that does occur."""

        def first(table: pa.Table, start: int) -> np.ndarray:
            codes, texts = distinct_texts(cells_of(table, column))
            return start + np.flatnonzero((np.array(texts, object) == text)[codes])[:1]

        return int(np.concatenate(gathered(self.map(first, [column])))[0])


def cells_of(table: pa.Table, column: str) -> pd.Series:
    if pa.types.is_nested(table.schema.field(column).type):
        raise InputError(f"The column {column!r} holds lists or records. Name one with a single value in each row.")
    return as_frame(table.select([column]), exact=True)[column]


def write_parts(folder: Path, parts: Parts, suffix: str, write: Callable[[Any, Path], Any]) -> list[Any]:
    """Have the workers write a file for each part. One that is written again after a failure starts afresh."""

    def write_one(part: object, path: str) -> Any:
        if not Path(path).parent.is_dir():
            raise InputError("A worker cannot see the output folder. Put it on a file system that all of them share.")
        return write(part, Path(path))

    make_folder(folder)
    paths = [str(folder / part_name(number, suffix)) for number in range(len(parts))]
    return gathered(each("write", write_one, parts, paths))


def _stamp(root: Path, names: list[str]) -> str:
    states = []
    for name in names:
        status = (root / name).stat()
        states.append((name, status.st_size, status.st_mtime_ns))
    return hashlib.sha256(ascii(states).encode()).hexdigest()


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with open_parquet(path) as file:
            yield file
    except FileNotFoundError:
        raise InputError(
            f"{path} is not there for a worker. All of them must see the folder under that path."
        ) from None
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not Parquet ({briefly(error)}). Copy or export it again.") from None


def _hive_keys(name: str, stored: Collection[str]) -> dict[str, str | None]:
    pairs = [map(unquote, part.split("=", 1)) for part in name.split("/")[:-1] if "=" in part]
    return {key: None if value == _HIVE_GAP else value for key, value in pairs if key not in stored}


def _spans(path: Path, footer: pq.FileMetaData, keys: Mapping[str, str | None]) -> list[Span]:
    """Row groups belong to one span if they start within the same stretch of `_BYTES_PER_SPAN`."""
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    rows = np.array([group.num_rows for group in groups], dtype=np.int64)
    size = np.maximum([group.total_byte_size for group in groups], _BYTES_PER_CELL * rows * footer.num_columns)
    span = (size.cumsum() - size) // _BYTES_PER_SPAN
    members = [np.flatnonzero(span == one) for one in np.unique(span)]
    return [Span(path, tuple(at.tolist()), int(rows[at].sum()), keys) for at in members if rows[at].any()]


def _unified(schemas: Mapping[str, pa.Schema], folder: Path) -> pa.Schema:
    first, joint = next(iter(schemas.items()))
    for name, schema in schemas.items():
        odd = sorted(set(schema.names) ^ set(joint.names))
        if odd:
            raise InputError(
                f"In {folder}, only one of {first} and {name} has the column {listed(odd)}. All need the same."
            )
        try:
            joint = pa.unify_schemas([joint, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"In {folder}, {name} has other types than the files before it ({briefly(error)}). Align them."
            ) from None
    return joint


def parquet_names(folder: Path) -> tuple[list[str], list[Notice]]:
    """The Parquet files in natural order, so that part.2 comes before part.10, and a notice of any others."""
    try:
        names = sorted(_file_names(folder), key=_natural_order)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Check the path and its permissions.") from error
    parquet = [name for name in names if name.lower().endswith(SUFFIXES)]
    others = [name for name in names if not name.lower().endswith(SUFFIXES)]
    if not parquet:
        raise InputError(
            f"{folder} has no file named *.parquet. A folder must hold Parquet; name other files one by one."
        )
    notices = []
    if others:
        message = f"Only Parquet files were read, and not {listed(others, 3)}. If those hold rows, name them *.parquet."
        notices.append(Notice("columns_left_out", message))
    return parquet, notices


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_LONGEST_NUMBER), name), name


def _file_names(root: Path) -> list[str]:
    """The files at any depth, through links too. A folder that is reached twice counts once, under its own name."""
    _check_enclosing(root.resolve())
    names = []
    seen = set()
    waiting = deque([root])  # links wait at the back, until all real folders have been seen
    while waiting:
        folder = waiting.popleft()
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        _check_is_plain(folder)
        for path in sorted(folder.iterdir()):
            if path.name[0] in "._" and "=" not in path.name:  # not data, by the custom of Hadoop
                continue
            if path.is_symlink():
                _check_link(path, root)
            if path.is_file():
                names.append(path.relative_to(root).as_posix())
            elif path.is_dir() and path.is_symlink():
                waiting.append(path)
            elif path.is_dir():
                waiting.appendleft(path)
    return names


def _check_link(link: Path, root: Path) -> None:
    target = Path(os.path.realpath(link))
    if not link.exists():
        raise InputError(
            f"{link} is a link to {target}, which is not there, so rows may be missing. Mend or delete it."
        )
    if target in root.resolve().parents:
        raise InputError(f"{link} is a link to {target}, which holds the whole folder and more. Delete the link.")


def _check_enclosing(folder: Path) -> None:
    """A partition of a table, or Iceberg's folder of data, has the same stale rows as the whole."""
    while "=" in folder.name or folder.name == "data":
        folder = folder.parent
        _check_is_plain(folder)


def _check_is_plain(folder: Path) -> None:
    for table_format, log in _TABLE_FORMATS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is {table_format} table, whose files also hold rows that were replaced or deleted. Export "
                "its current rows as plain Parquet."
            )
