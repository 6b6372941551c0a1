"""A column's cells as vectors of length 1, and a table that carries those of its texts and pictures.

Each distinct content is computed once, and then comes from the cache.
"""

import hashlib
import heapq
import logging
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.labels import is_blank
from demur._core.pictures import UnusablePictureError, open_picture, picture_bytes, scale_of
from demur._core.progress import Progress
from demur.pretrained.identity import FIRST_RECIPE, Medium, Pretrained

# Half precision keeps three digits of a unit vector's parts, and halves the disk and the memory that they take.
PRECISION = np.dtype("<f2")
_SECONDS_TO_WAIT = 60  # for another process that is writing

_LONGEST_TEXT = 10_000  # characters; far more than the tokens that a model reads, and it spares splitting the rest
_LEAST_SIDE = 512  # pixels that a picture keeps until the model scales it; few models look at more
_PICTURES_FOR_SCALE = 100
_REPORTS = 10  # of progress, in the log
_SECONDS_WITHOUT_BAR = 3  # so that a prediction draws none
# Threads share a network, whose tokeniser keeps each call's padding as a setting. PyTorch uses the cores by itself.
_USING_A_NETWORK = threading.Lock()
_log = logging.getLogger("demur")


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnVectors:
    """A row without a vector has zeros. If no row has one, there are no dimensions either."""

    model: Pretrained
    vectors: np.ndarray  # (rows, dimensions)

    @property
    def present(self) -> np.ndarray:
        return np.asarray(self.vectors.any(axis=1))


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbeddedTable:
    """The default learners take it in place of the table.

    A column of pictures is empty in `table`, since a file's name and folder often give its label away.
    """

    table: pd.DataFrame
    columns: Mapping[str, ColumnVectors]
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(cls, table: pd.DataFrame, columns: Mapping[str, ColumnVectors], notices: tuple[Notice, ...] = ()) -> Self:
        table = table.copy(deep=False)
        for name, column in columns.items():
            if column.model.medium == "picture":
                table[name] = np.nan
        return cls(table=table, columns=columns, notices=notices)

    @property
    def shape(self) -> tuple[int, int]:
        """Each dimension counts as a column, since it costs as much."""
        rows, columns = self.table.shape
        return rows, columns + sum(column.vectors.shape[1] for column in self.columns.values())

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        columns = {name: replace(column, vectors=column.vectors[rows]) for name, column in self.columns.items()}
        return replace(self, table=self.table.iloc[rows], columns=columns)


def plain_table(X: Any) -> Any:
    """X without any vectors."""
    return X.table if isinstance(X, EmbeddedTable) else X


def with_table(X: Any, table: Any) -> Any:
    """This table of the same rows, with any vectors that X has for its columns."""
    if not isinstance(X, EmbeddedTable):
        return table
    return replace(X, table=table, columns={name: column for name, column in X.columns.items() if name in table})


def comparable(X: Any) -> Any:
    """The table in which to look for copies. Texts are known by their words, and pictures by their vectors."""
    if not isinstance(X, EmbeddedTable):
        return X
    parts = [X.table.reset_index(drop=True)]
    for name, column in X.columns.items():
        if column.model.medium == "picture":
            numbers = column.vectors.astype(np.float32)
            # Two pictures that could not be opened are not one picture, so each gets a point of its own.
            absent = ~column.present
            spread = 1 / np.sqrt(numbers.shape[1])
            numbers[absent] = np.random.default_rng(0).normal(scale=spread, size=numbers[absent].shape)
            parts.append(pd.DataFrame(numbers).add_prefix(f"{name} (picture):"))
    return pd.concat(parts, axis=1) if len(parts) > 1 else X.table


def rows_without_evidence(X: Any) -> np.ndarray:
    """The positions of the rows that have no picture, and nothing else either.

    The learners would place them somewhere between the classes, and could be sure of any one.
    """
    if not isinstance(X, EmbeddedTable) or all(column.model.medium == "text" for column in X.columns.values()):
        return np.empty(0, dtype=int)
    has_vector = np.any([column.present for column in X.columns.values()], axis=0)
    return np.flatnonzero(~has_vector & X.table.isna().all(axis=1).to_numpy())


def embed_column(cells: pd.Series, model: Pretrained, n_jobs: int | None) -> tuple[ColumnVectors, dict[int, str]]:
    """The vectors, and by position what is wrong with each picture that has none."""
    items = _ITEMS[model.medium]
    codes, distinct = pd.factorize(cells.to_numpy(object))
    digests: dict[int, bytes] = {}  # these two go by code
    faults: dict[int, str] = {}
    for code, cell in enumerate(distinct):
        try:
            if not is_blank(cell):
                digests[code] = hashlib.sha256(items.content(cell)).digest()
        except UnusablePictureError as fault:
            faults[code] = str(fault)

    if model.scale is None:
        # Those with the least digests are a random sample that does not depend on the order of the rows.
        sample = sorted(heapq.nsmallest(_PICTURES_FOR_SCALE, digests, digests.__getitem__))
        model = replace(model, scale=scale_of(distinct[sample]) if model.medium == "picture" else ())
    if model.scale:
        digests = {code: digest + repr(model.scale).encode() for code, digest in digests.items()}

    by_digest, unopened = _vectors({digest: distinct[code] for code, digest in digests.items()}, model, n_jobs)
    faults |= {code: unopened[digest] for code, digest in digests.items() if digest in unopened}
    dimensions = len(next(iter(by_digest.values()), ()))
    by_code = np.zeros((len(distinct) + 1, dimensions), PRECISION)  # a gap's code is -1
    for code in digests.keys() - faults.keys():
        by_code[code] = by_digest[digests[code]]
    faulty_rows = np.flatnonzero(np.isin(codes, list(faults))).tolist()
    return ColumnVectors(model=model, vectors=by_code[codes]), {row: faults[codes[row]] for row in faulty_rows}


class _Items(Protocol):
    """How the cells of one medium are read."""

    per_batch: int  # they are cached together, so an interruption loses no more

    def content(self, cell: Any) -> bytes:
        """All of the cell that its vector depends on."""

    def size(self, cell: Any) -> int:
        """Items of like size share a batch."""

    def for_model(self, cell: Any, model: Pretrained) -> Any: ...


class _Texts:
    per_batch = 512

    def content(self, cell: Any) -> bytes:
        return str(cell)[:_LONGEST_TEXT].strip().encode(errors="replace")  # a text may end in half an emoji

    def size(self, cell: Any) -> int:
        return len(self.content(cell))

    def for_model(self, cell: Any, model: Pretrained) -> str:
        return self.content(cell).decode()


class _Pictures:
    per_batch = 16

    def content(self, cell: Any) -> bytes:
        return picture_bytes(cell)

    def size(self, cell: Any) -> int:
        return 0  # the model scales them all alike

    def for_model(self, cell: Any, model: Pretrained) -> Any:
        stretches = model.recipe == FIRST_RECIPE
        return open_picture(picture_bytes(cell), least_side=_LEAST_SIDE, scale=model.scale or (), stretches=stretches)


_ITEMS: Mapping[Medium, _Items] = {"text": _Texts(), "picture": _Pictures()}


@dataclass(frozen=True)
class VectorCache:
    _database: sqlite3.Connection

    def get(self, digests: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """Those that it has."""
        query = "SELECT digest, vector FROM vectors WHERE digest = ?"
        rows = (row for digest in digests for row in self._database.execute(query, (digest,)))
        return {digest: np.frombuffer(vector, PRECISION) for digest, vector in rows}

    def put(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        """They are on disk when this returns."""
        with self._database:
            rows = ((digest, vector.tobytes()) for digest, vector in vectors.items())
            self._database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)


@contextmanager
def cache_of(model: Pretrained) -> Iterator[VectorCache]:
    """One file for each model, in the folder that DEMUR_CACHE names, or else the user's own for caches.

    It holds the vectors of any input, and much of a text can be inferred from those, so only its owner can read it.
    """
    from platformdirs import user_cache_dir

    folder = os.environ.get("DEMUR_CACHE") or user_cache_dir("demur")
    file = Path(folder, f"{model.medium}-{model.revision.replace(':', '-')}-{model.recipe}.sqlite")
    try:
        if folder != "off":
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                file.touch(0o600, exist_ok=False)  # SQLite gives its journal the same mode
    except OSError as error:
        raise _unusable(file, error) from error
    try:
        with closing(sqlite3.connect(":memory:" if folder == "off" else file, timeout=_SECONDS_TO_WAIT)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            yield VectorCache(database)
    except sqlite3.Error as error:
        raise _unusable(file, error) from error


def _unusable(file: Path, error: Exception) -> InputError:
    return InputError(
        f"The cache {file} cannot be used ({error}). Delete it if it is damaged, or set DEMUR_CACHE to another "
        "folder, or to off."
    )


def _vectors(
    cells: Mapping[bytes, Any], model: Pretrained, n_jobs: int | None
) -> tuple[dict[bytes, np.ndarray], dict[bytes, str]]:
    """By digest, the vectors and the faults."""
    items = _ITEMS[model.medium]
    faults = {}
    with cache_of(model) as cache:
        vectors = cache.get(cells)
        # The longest come first, so that a lack of memory shows at once.
        new = sorted((digest for digest in cells if digest not in vectors), key=lambda one: -items.size(cells[one]))
        for batch in _with_progress(new, items.per_batch, model.medium):
            opened = {}
            for digest in batch:
                try:
                    opened[digest] = items.for_model(cells[digest], model)
                except UnusablePictureError as fault:
                    faults[digest] = str(fault)
            if opened:
                computed = dict(zip(opened, _computed(list(opened.values()), model, n_jobs), strict=True))
                cache.put(computed)
                vectors |= computed
    return vectors, faults


def _computed(items: list[Any], model: Pretrained, n_jobs: int | None) -> np.ndarray:
    """In the cache's precision, so that a first run and a second give the same numbers."""
    from demur.pretrained.networks import network_of, on_threads

    with _USING_A_NETWORK:
        network = network_of(replace(model, scale=None))
        with on_threads(n_jobs):
            vectors = network.vectors(items)
    if not np.isfinite(vectors).all():
        raise InputError(f"The pretrained model {model} gives vectors that are not numbers. Choose another.")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.where(lengths > 0, lengths, 1)).astype(PRECISION)


def _with_progress(digests: Sequence[bytes], per_batch: int, medium: Medium) -> Iterator[Sequence[bytes]]:
    """Batches. Progress goes to the log, or if nobody reads that, to a bar in a terminal or a notebook."""
    from tqdm.auto import tqdm

    total = len(digests)
    is_logged = _log.isEnabledFor(logging.INFO)
    reported = -1
    progress = Progress(f"Embedding {medium}s", total)
    with tqdm(total=total, desc=f"Embedding {medium}s", delay=_SECONDS_WITHOUT_BAR, disable=is_logged or None) as bar:
        for start in range(0, total, per_batch):
            if _REPORTS * start // total > reported:
                reported = _REPORTS * start // total
                _log.info("Embedding %ss: %s of %s done", medium, f"{start:,}", f"{total:,}")
            batch = digests[start : start + per_batch]
            yield batch
            bar.update(len(batch))
            progress.advance(len(batch))
