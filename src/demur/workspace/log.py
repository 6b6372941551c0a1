"""All that changes in an audit folder, in an SQLite file that is written before any other, and only ever added to.

Each call opens the file, makes one transaction and closes it, so any thread or process may call at any time. The file
keeps a rollback journal, not a write-ahead log: that leaves one file to copy, and needs no shared memory. Writers
on several machines are safe only where the drive's locks work, which those of a synced folder never do.

answers
    One entry for each answer or withdrawal. `position` is any row of the table, counted from 0.
asks
    What a review has asked, in order: each row, its purpose, and the probability with which it was drawn.
issued
    The lines of the check sheets, in order: a row, whose sheet it is on, and which look it is.
classes
    Those that checkers have added.
sheets
    Each version of a check sheet that was written or read, with its lines and a person's notes as JSON.
drawn
    The checksum of each file that demur wrote. Any other file has a person's work in it.
audit
    One row: which audit the positions belong to, and how far its plan has been extended.
"""

import getpass
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from demur._core.errors import InputError
from demur._core.files import restrict
from demur._core.labels import MISSING
from demur.survey.looks import Answer, Ask, Authority, Looks
from demur.workspace.vocabulary import Vocabulary

LOG = "answers.sqlite"
VERSION = 2  # of the tables

Origin = Literal["sheet", "page", "export", "python", "command"]

_WAIT_SECONDS = 30  # for another writer, whose transaction takes milliseconds
# What each version of the tables adds to the one before.
_SCHEMA = {
    1: (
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
        """CREATE TABLE audit (
            id INTEGER PRIMARY KEY CHECK (id = 1),
            identity TEXT NOT NULL,
            rows_issued INTEGER NOT NULL
        )""",
        "CREATE TRIGGER no_change BEFORE UPDATE ON answers BEGIN SELECT RAISE(ABORT, 'answers are only added'); END",
        "CREATE TRIGGER no_removal BEFORE DELETE ON answers BEGIN SELECT RAISE(ABORT, 'answers are only added'); END",
    ),
    2: (
        "ALTER TABLE answers ADD COLUMN checker TEXT",
        "ALTER TABLE answers ADD COLUMN look INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE answers ADD COLUMN authority TEXT NOT NULL DEFAULT 'right'",  # as earlier releases took them
        "ALTER TABLE asks ADD COLUMN checker TEXT",
        "ALTER TABLE asks ADD COLUMN answers_before INTEGER NOT NULL DEFAULT 0",
        "CREATE TABLE issued (id INTEGER PRIMARY KEY, position INTEGER NOT NULL, checker TEXT, look INTEGER NOT NULL)",
        "CREATE UNIQUE INDEX issued_once ON issued (position, ifnull(checker, ''), look)",
        "CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
        """CREATE TABLE sheets (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL,
            checker TEXT,
            checksum TEXT NOT NULL,
            lines TEXT NOT NULL,
            notes TEXT NOT NULL
        )""",
        "CREATE TABLE drawn (checksum TEXT PRIMARY KEY)",
    ),
}


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


class Seat(NamedTuple):
    """The place for one answer. A later answer in the same place replaces it, and no other does."""

    position: int
    checker: str | None = None
    look: int = 0


@dataclass(frozen=True, kw_only=True)
class Entry:
    """`answer` is a text of the folder's `Vocabulary`, and None withdraws one. The rest is as for `Answer`."""

    position: int
    answer: str | None
    origin: Origin
    checker: str | None = None
    look: int = 0
    authority: Authority = "fallible"
    who: str = field(default_factory=login_name)  # the checker, or else whoever ran demur
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    note: str | None = None

    @property
    def seat(self) -> Seat:
        return Seat(self.position, self.checker, self.look)


class Line(NamedTuple):
    """A line of a check sheet."""

    position: int
    edition: int  # counts the sheets that demur has written; 0 for a line without a key
    answer: str | None
    is_marked: bool = False  # with !, which keeps the answer text and says that it is meant
    look: int = 0


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """One version of a check sheet."""

    name: str
    checksum: str
    lines: Sequence[Line]
    notes: Sequence[tuple[str, int, int, str]] = ()  # in a person's own columns: the column, position, look and text
    checker: str | None = None

    def seat(self, line: Line) -> Seat:
        return Seat(line.position, self.checker, line.look)


@dataclass(frozen=True, kw_only=True)
class History:
    """The answers and the questions at one moment, oldest first."""

    entries: Sequence[Entry] = ()
    asks: Sequence[Ask] = ()
    issued: Sequence[Seat] = ()
    checkers: Sequence[str] = ()
    added_classes: Sequence[str] = ()
    identity: str | None = None
    plan_size: int = 0

    def looks(self, vocabulary: Vocabulary) -> Looks:
        answers = (
            Answer(entry.position, vocabulary.code(entry.answer), entry.checker, entry.look, entry.authority)
            for entry in self.entries
        )
        return Looks(tuple(self.asks), tuple(answers))

    @cached_property
    def standing(self) -> dict[int, list[Entry]]:
        """For each row, the entries that have not been replaced or withdrawn. The review says what they come to."""
        numbered = (
            Answer(entry.position, MISSING if entry.answer is None else at, entry.checker, entry.look, entry.authority)
            for at, entry in enumerate(self.entries)
        )
        standing = Looks(answers=tuple(numbered)).standing
        return {position: [self.entries[one.code] for one in answers] for position, answers in standing.items()}

    @cached_property
    def seated(self) -> dict[Seat, str | None]:
        """Each checker's own standing answers, which are what their sheets show."""
        entries = (entry for entries in self.standing.values() for entry in entries)
        return {entry.seat: entry.answer for entry in entries if entry.authority != "final"}

    @property
    def asked(self) -> set[int]:
        return {one.position for one in self.issued} | {ask.position for ask in self.asks}

    @property
    def open_seats(self) -> list[Seat]:
        """Those on the sheets whose look nobody has given yet, on a row that is not settled."""
        return [
            seat
            for seat in self.issued
            if not any(one.look >= seat.look or one.authority != "fallible" for one in self.standing.get(seat[0], ()))
            and not (seat.look and self._has_second_look(seat.position))
        ]

    def checker(self, name: str) -> str:
        """As it was first spelt here, whatever its case."""
        return next((known for known in self.checkers if known.casefold() == name.casefold()), name)

    def _has_second_look(self, position: int) -> bool:
        """Whether the last one that was asked for has been given."""
        return len(self.standing.get(position, ())) > self._answers_before.get(position, 0)

    @cached_property
    def _answers_before(self) -> dict[int, int]:
        return {ask.position: ask.answers_before for ask in self.asks if ask.purpose == "again"}


@dataclass(frozen=True)
class Transaction:
    """Changes that all reach the disk, or none. No other writer comes between them."""

    database: sqlite3.Connection

    def count(self, table: Literal["answers", "asks"]) -> int:
        return self.database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    def answered_since(self, count: int) -> set[Seat]:
        """Those of the entries after the first `count`."""
        later = "SELECT position, checker, look FROM answers ORDER BY id LIMIT -1 OFFSET ?"
        return {Seat(*seat) for seat in self.database.execute(later, [count])}

    def add_entries(self, entries: Iterable[Entry]) -> None:
        self.database.executemany(
            "INSERT INTO answers (position, answer, checker, look, authority, who, time, origin, note) "
            "VALUES (:position, :answer, :checker, :look, :authority, :who, :time, :origin, :note)",
            [vars(one) | {"position": int(one.position), "time": one.time.isoformat()} for one in entries],
        )

    def add_asks(self, asks: Iterable[Ask]) -> None:
        self.database.executemany(
            "INSERT INTO asks (position, purpose, probability, version, checker, answers_before) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            asks,
        )

    def issue(self, seats: Iterable[Seat]) -> None:
        self.database.executemany("INSERT OR IGNORE INTO issued (position, checker, look) VALUES (?, ?, ?)", seats)

    def add_class(self, name: str) -> None:
        self.database.execute("INSERT OR IGNORE INTO classes (name) VALUES (?)", [name])

    def add_sheets(self, sheets: Iterable[Sheet]) -> None:
        self.database.executemany(
            "INSERT INTO sheets (name, checker, checksum, lines, notes) VALUES (?, ?, ?, ?, ?)",
            [(one.name, one.checker, one.checksum, json.dumps(one.lines), json.dumps(one.notes)) for one in sheets],
        )

    def add_drawn(self, checksums: Iterable[str]) -> None:
        self.database.executemany("INSERT OR IGNORE INTO drawn VALUES (?)", zip(checksums))

    def set_plan(self, identity: str, size: int) -> None:
        self.database.execute("REPLACE INTO audit VALUES (1, ?, ?)", [identity, size])


@dataclass(frozen=True)
class AnswerLog:
    """The log of an audit folder. The first write makes its file, or brings that of an earlier release up to date."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / LOG

    def version(self) -> int:
        """0 if nothing has been written."""
        if not self.path.exists():
            return 0
        with self.reading() as database:
            return self._version(database)

    def read(self) -> History:
        version = self.version()
        if not version:
            return History()
        with self.reading() as database:
            if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise ValueError("its pages do not fit together")
            of_answers, of_asks = (
                ("checker, look, authority", ", checker, answers_before") if version > 1 else ("NULL, 0, 'right'", "")
            )
            answers = database.execute(
                f"SELECT position, answer, origin, {of_answers}, who, time, note FROM answers ORDER BY id"
            )
            entries = [
                Entry(
                    position=position,
                    answer=answer,
                    origin=origin,
                    checker=checker,
                    look=look,
                    authority=authority,
                    who=who,
                    time=datetime.fromisoformat(time),
                    note=note,
                )
                for position, answer, origin, checker, look, authority, who, time, note in answers
            ]
            asks = database.execute(f"SELECT position, purpose, probability, version{of_asks} FROM asks ORDER BY id")
            identity, plan_size = database.execute("SELECT identity, rows_issued FROM audit").fetchone() or (None, 0)
            history = History(entries=entries, asks=[Ask(*ask) for ask in asks], identity=identity, plan_size=plan_size)
            if version == 1:
                return history
            issued = database.execute("SELECT position, checker, look FROM issued ORDER BY id")
            names = " UNION ".join(f"SELECT checker FROM {table}" for table in ("answers", "asks", "issued", "sheets"))
            return replace(
                history,
                issued=[Seat(*seat) for seat in issued],
                checkers=[name for (name,) in database.execute(names) if name is not None],
                added_classes=[name for (name,) in database.execute("SELECT name FROM classes ORDER BY id")],
            )

    def stamp(self) -> tuple[int | None, ...]:
        """Changes whenever the history does, and is quicker to get."""
        with self.reading() as database:
            tables = ("answers", "asks", "issued", "sheets", "classes")
            latest = ", ".join(f"(SELECT max(id) FROM {table})" for table in tables)
            return database.execute(f"SELECT {latest}, (SELECT rows_issued FROM audit)").fetchone()

    def sheets(self) -> list[Sheet]:
        """Oldest first."""
        with self.reading() as database:
            stored = database.execute("SELECT name, checker, checksum, lines, notes FROM sheets ORDER BY id")
            return [
                Sheet(
                    name=name,
                    checker=checker,
                    checksum=checksum,
                    lines=[Line(*line) for line in json.loads(lines)],
                    notes=json.loads(notes),
                )
                for name, checker, checksum, lines, notes in stored
            ]

    def sheets_read(self) -> set[tuple[str, str]]:
        """Each one's checker, folded and empty if there is none, and checksum. Two checkers may fill in one alike."""
        with self.reading() as database:
            read = database.execute("SELECT ifnull(checker, ''), checksum FROM sheets")
            return {(checker.casefold(), checksum) for checker, checksum in read}

    def drawn(self) -> set[str]:
        with self.reading() as database:
            return {checksum for (checksum,) in database.execute("SELECT checksum FROM drawn")}

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("DEFERRED") as database:
            try:
                yield database
            except InputError:
                raise
            except (ValueError, TypeError, AttributeError) as error:
                raise self._damaged(error) from error

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """The changes are on the disk when the block has ended."""
        if not self.path.exists():  # SQLite would make one that only its owner can write, whatever the umask
            self.path.touch()
            restrict(self.path)
        with self._transaction("IMMEDIATE") as database:
            for version in range(self._version(database) + 1, VERSION + 1):
                for statement in (*_SCHEMA[version], f"PRAGMA user_version = {version}"):
                    database.execute(statement)
            yield Transaction(database)

    @contextmanager
    def _transaction(self, kind: Literal["DEFERRED", "IMMEDIATE"]) -> Iterator[sqlite3.Connection]:
        try:
            with closing(
                sqlite3.connect(self.path.absolute(), timeout=_WAIT_SECONDS, isolation_level=None)
            ) as database:
                database.execute("PRAGMA synchronous = EXTRA")  # a commit also waits for the folder to reach the disk
                database.execute("PRAGMA fullfsync = ON")  # without it, macOS leaves a commit in the drive's own cache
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

    def _version(self, database: sqlite3.Connection) -> int:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise InputError(f"{self.path} has version {version}, from a newer demur. Upgrade demur.")
        return version

    def _damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.path}, the log of answers, is damaged ({cause}). Put back a copy. Or move it out of the folder, "
            "and `demur verify` starts a new one from the answers in the check sheets."
        )
