"""Every answer that a checker has given, in an SQLite file to which entries are only ever added.

Each call opens the file, makes one transaction and closes it, so any thread or process may call at any time. The file
keeps a rollback journal, not a write-ahead log: that works on a shared drive, and leaves one file to copy.

answers
    One entry for each answer or withdrawal. `position` is any row of the table, counted from 0.
asks
    What a review has asked, in order: each row, its purpose, and the probability with which it was drawn.
sheet_readings
    Each version of a check sheet that was read or issued, and its answers by position, as JSON.
audit
    One row: which audit the positions belong to, and how many rows it has issued.
"""

import getpass
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from demur._core.errors import InputError
from demur.survey.looks import Ask

LOG = "answers.sqlite"

_VERSION = 1  # of the tables. One that earlier releases can pass over needs no new version.
_WAIT_SECONDS = 30  # for another writer, whose transaction takes milliseconds
_SCHEMA = (
    """CREATE TABLE answers (
        id INTEGER PRIMARY KEY,
        position INTEGER NOT NULL CHECK (position >= 0),
        answer TEXT,
        who TEXT NOT NULL,
        time TEXT NOT NULL,
        origin TEXT NOT NULL,
        note TEXT
    )""",
    """CREATE TABLE asks (
        id INTEGER PRIMARY KEY,
        position INTEGER NOT NULL,
        purpose TEXT NOT NULL,
        probability REAL NOT NULL CHECK (probability > 0),
        version INTEGER NOT NULL
    )""",
    """CREATE TABLE sheet_readings (
        id INTEGER PRIMARY KEY,
        sheet TEXT NOT NULL,
        checksum TEXT NOT NULL,
        saved TEXT NOT NULL,
        cells TEXT NOT NULL
    )""",
    "CREATE TABLE audit (id INTEGER PRIMARY KEY CHECK (id = 1), identity TEXT NOT NULL, rows_issued INTEGER NOT NULL)",
    "CREATE TRIGGER no_change BEFORE UPDATE ON answers BEGIN SELECT RAISE(ABORT, 'answers are only added'); END",
    "CREATE TRIGGER no_removal BEFORE DELETE ON answers BEGIN SELECT RAISE(ABORT, 'answers are only added'); END",
    f"PRAGMA user_version = {_VERSION}",
)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """`answer` is a class, "?" or "other". None withdraws the row's answer."""

    position: int
    answer: str | None
    origin: Literal["sheet", "page", "export"]
    who: str = field(default_factory=_user)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One version of a check sheet: its file's name, checksum and time, and its filled cells by position."""

    sheet: str
    checksum: str
    saved: datetime
    cells: Mapping[int, str]


@dataclass(frozen=True, kw_only=True)
class History:
    """The log at one moment, oldest first. `identity` is None until a verify has ended."""

    entries: Sequence[Entry] = ()
    asks: Sequence[Ask] = ()
    readings: Sequence[Reading] = ()
    identity: str | None = None
    rows_issued: int = 0

    def latest(self) -> dict[int, Entry]:
        """The entry that counts for each row."""
        return {entry.position: entry for entry in self.entries}

    def answers(self) -> dict[int, str]:
        return {position: entry.answer for position, entry in self.latest().items() if entry.answer is not None}


@dataclass(frozen=True)
class AnswerLog:
    """The log of an audit folder. Its file is made by the first write."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / LOG

    def read(self) -> History:
        if not self.path.exists():
            return History()
        with self._transaction("DEFERRED") as database:
            if not self._has_tables(database):
                return History()
            try:
                return _history(database)
            except (ValueError, TypeError, AttributeError) as error:
                raise self._damaged(error) from error

    def append(self, entries: Iterable[Entry]) -> None:
        """Add all of the entries or none. They are on the disk when this returns."""
        with self._writing() as database:
            _insert(database, entries)

    def add_asks(self, asks: Sequence[Ask], *, after: int) -> bool:
        """Add them if the log has just `after` asks, and say whether it had. If not, choose again."""
        with self._writing() as database:
            (count,) = database.execute("SELECT count(*) FROM asks").fetchone()
            if count == after:
                rows = [(ask.position, ask.purpose, ask.probability, ask.version) for ask in asks]
                database.executemany(
                    "INSERT INTO asks (position, purpose, probability, version) VALUES (?, ?, ?, ?)", rows
                )
            return count == after

    def stamp(self) -> tuple[int | None, ...]:
        """Changes whenever an answer, an ask or a drawn row is added, and is quicker to get than the history."""
        if not self.path.exists():
            return ()
        with self._transaction("DEFERRED") as database:
            if not self._has_tables(database):
                return ()
            return database.execute(
                "SELECT (SELECT max(id) FROM answers), (SELECT max(id) FROM asks), (SELECT rows_issued FROM audit)"
            ).fetchone()

    def take_in(
        self, entries: Iterable[Entry], readings: Iterable[Reading], *, since: History, identity: str, rows_issued: int
    ) -> None:
        """Add what the sheets held. A row that got an entry after `since` was read keeps that later one."""
        with self._writing() as database:
            later = database.execute("SELECT position FROM answers ORDER BY id LIMIT -1 OFFSET ?", [len(since.entries)])
            overtaken = {position for (position,) in later}
            _insert(database, (entry for entry in entries if entry.position not in overtaken))
            database.executemany(
                "INSERT INTO sheet_readings (sheet, checksum, saved, cells) VALUES (?, ?, ?, ?)",
                [(one.sheet, one.checksum, one.saved.isoformat(), json.dumps(dict(one.cells))) for one in readings],
            )
            if (identity, rows_issued) != (since.identity, since.rows_issued):
                database.execute("REPLACE INTO audit VALUES (1, ?, ?)", [identity, rows_issued])

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("IMMEDIATE") as database:
            if not self._has_tables(database):
                for statement in _SCHEMA:
                    database.execute(statement)
            yield database

    @contextmanager
    def _transaction(self, kind: Literal["DEFERRED", "IMMEDIATE"]) -> Iterator[sqlite3.Connection]:
        try:
            with closing(
                sqlite3.connect(self.path.absolute(), timeout=_WAIT_SECONDS, isolation_level=None)
            ) as database:
                database.execute("PRAGMA synchronous = EXTRA")  # a commit also waits for the folder to reach the disk
                database.execute(f"BEGIN {kind}")
                yield database
                database.execute("COMMIT")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # a table or a column is gone
                raise self._damaged(error) from error
            raise InputError(
                f"Cannot use {self.path}: {error}. Close any other program that has it open, and check its "
                "permissions and the free space."
            ) from error
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # the caller's fault, not the file's
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self._damaged(error) from error

    def _has_tables(self, database: sqlite3.Connection) -> bool:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > _VERSION:
            raise InputError(f"{self.path} has version {version}, from a newer demur. Upgrade demur.")
        return bool(version)

    def _damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.path}, the log of answers, is damaged ({cause}). Put back a copy, or move it out of the folder. "
            "Then run `demur verify`, which restores the answers that it last counted and those in the check sheets."
        )


def _insert(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    database.executemany(
        "INSERT INTO answers (position, answer, who, time, origin, note) VALUES (?, ?, ?, ?, ?, ?)",
        [(int(one.position), one.answer, one.who, one.time.isoformat(), one.origin, one.note) for one in entries],
    )


def _history(database: sqlite3.Connection) -> History:
    (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise ValueError("its pages do not fit together")
    entries = [
        Entry(position=position, answer=answer, who=who, time=datetime.fromisoformat(time), origin=origin, note=note)
        for position, answer, who, time, origin, note in database.execute(
            "SELECT position, answer, who, time, origin, note FROM answers ORDER BY id"
        )
    ]
    asks = [
        Ask(position=position, purpose=purpose, probability=probability, version=version)
        for position, purpose, probability, version in database.execute(
            "SELECT position, purpose, probability, version FROM asks ORDER BY id"
        )
    ]
    readings = [
        Reading(
            sheet=sheet,
            checksum=checksum,
            saved=datetime.fromisoformat(saved),
            cells={int(position): cell for position, cell in json.loads(cells).items()},
        )
        for sheet, checksum, saved, cells in database.execute(
            "SELECT sheet, checksum, saved, cells FROM sheet_readings ORDER BY id"
        )
    ]
    identity, rows_issued = database.execute("SELECT identity, rows_issued FROM audit").fetchone() or (None, 0)
    return History(entries=entries, asks=asks, readings=readings, identity=identity, rows_issued=rows_issued)
