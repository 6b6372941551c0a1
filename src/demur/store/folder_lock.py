"""One command at a time writes an audit folder."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from demur._core.errors import InputError

_LOCK = ".demur.lock"
_WAIT_SECONDS = 120  # long enough for another command to write a folder of millions of rows
_RETRY_SECONDS = 0.2

_log = logging.getLogger("demur")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for the folder, and hold it. The log of answers stays open to other writers.

    The lock is a transaction on an empty SQLite file, since that works on every system and ends with its process.
    """
    path = (folder / _LOCK).absolute()
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        before = _inode(path)
        with closing(_connect(path)) as database:
            # A holder removes the file as it leaves, and a lock on the removed file would keep nobody out.
            if _lock(database, folder) and before is not None and _inode(path) == before:
                try:
                    yield
                finally:
                    with suppress(OSError):  # Windows does not remove an open file
                        path.unlink()
                return
    raise InputError(f"Another demur command is writing in {folder}. Run this one again when it has ended.")


def _connect(path: Path) -> sqlite3.Connection:
    try:
        return sqlite3.connect(path, timeout=_RETRY_SECONDS, isolation_level=None)
    except sqlite3.Error as error:
        raise InputError(f"Cannot write in {path.parent}. Check its permissions and the free space.") from error


def _lock(database: sqlite3.Connection, folder: Path) -> bool:
    try:
        database.execute("PRAGMA journal_mode = MEMORY")
        database.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise InputError(
                f"Cannot lock {folder / _LOCK}: {error}. Delete that file, or move the folder to a local disk."
            ) from error
        _log.info("Waiting for another demur command to leave %s", folder)
        return False
    return True


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
