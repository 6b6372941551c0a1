"""Vectors that were computed before, by model and content. It holds checksums, and none of the texts or pictures."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demur._core.errors import InputError
from demur.pretrained.identity import Pretrained

# Half precision keeps three digits of a unit vector's parts, and halves the disk and the memory that they take.
PRECISION = np.dtype("<f2")
_RECIPE = 1  # of turning an item into a vector. If that changes, so must this, and saved models must keep the old one.
_SECONDS_TO_WAIT = 60  # for another process that is writing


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
    """One file for each model, in the folder that DEMUR_CACHE names, or else the user's own for caches."""
    from platformdirs import user_cache_dir

    folder = os.environ.get("DEMUR_CACHE") or user_cache_dir("demur")
    file = Path(folder, f"{model.medium}-{model.revision.replace(':', '-')}-{_RECIPE}.sqlite")
    try:
        if folder != "off":
            file.parent.mkdir(parents=True, exist_ok=True)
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
