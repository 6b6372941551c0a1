"""The files of an audit folder, and the care that keeps a person's work in them from being written over."""

import itertools
import json
import logging
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from demur._core.errors import InputError, Notice
from demur._core.files import check_replaceable, checksum, staged
from demur.audit.row_store import RESULT_PARTS, SCORE_PARTS
from demur.persist.archive import load
from demur.workspace.log import LOG, AnswerLog
from demur.workspace.sheet import CHECK, WORKBOOK, check_files, count_answers
from demur.workspace.state import Audit
from demur.workspace.summary import FORMAT_VERSION

SUMMARY = "summary.json"
ROWS = "rows.csv"
REPORT = "report.html"
STATE = "audit.demur"
CELLS = "cells.bin"
ANNOTATORS = "annotators.csv"
ANNOTATOR_FLIPS = "annotator-flips.csv"
NEXT_VOTES = "next-votes.csv"
ABOUT_ANNOTATORS = (ANNOTATORS, ANNOTATOR_FLIPS, NEXT_VOTES)
_FOR_PEOPLE = (CHECK, WORKBOOK, ROWS, SUMMARY, REPORT, *ABOUT_ANNOTATORS)
_NOTE = ".demur.replacing"


def check_free(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder that a new audit cannot be written in, or not without harm. Call it before any long work."""
    for path in inputs:
        _check_spares_input(folder, path)
    with staged(folder):
        pass
    check_version(folder)
    _check_has_no_answers(folder)
    way_out = "For a new audit, choose another folder (--out) or move that file away."
    for path in check_files(folder):
        try:
            answers = count_answers(path)
        except InputError as error:
            raise InputError(
                f"{path} may hold a person's answers, so it was left alone. {way_out} ({error})"
            ) from error
        if answers:
            raise InputError(
                f"{path} has answers in {answers:,} rows, so it was left alone. `demur verify` takes them in. {way_out}"
            )


def check_version(folder: Path) -> None:
    try:
        version = json.loads((folder / SUMMARY).read_bytes())["format_version"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return  # the summary is only an output, and can be written anew
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, from a newer demur; this one reads up to {FORMAT_VERSION}. "
            "Upgrade demur."
        )


def set_aside(stage: Path, folder: Path, written: Mapping[str, str]) -> list[Notice]:
    """Stage a copy of each file that is about to be replaced, unless its checksum shows it to be as demur wrote it."""
    notices = []
    for name in _FOR_PEOPLE:
        old = folder / name
        new = stage / name
        if new.exists() and old.is_file() and checksum(old) not in (written.get(name), checksum(new)):
            copies = (old.with_stem(f"{old.stem}-kept-{number}") for number in itertools.count(1))
            copy = next(path for path in copies if not path.exists())
            shutil.copy2(old, stage / copy.name)
            notices.append(Notice("file_kept", f"{old} was written anew. Your version is kept as {copy.name}."))
    return notices


@contextmanager
def vouching(folder: Path, written: Mapping[str, str]) -> Iterator[None]:
    """Leave a note of the checksums while files are replaced, for the next command if this one is killed."""
    note = folder / _NOTE
    was_interrupted = note.exists()
    note.write_text(json.dumps(dict(written)), encoding="ascii")
    try:
        yield
    except BaseException:
        if not was_interrupted:
            note.unlink()
        raise
    note.unlink()


def as_written(folder: Path, checksums: Mapping[str, str]) -> dict[str, str]:
    """The checksums of demur's own files, also of those that a killed command did not get to replace."""
    try:
        earlier = dict(json.loads((folder / _NOTE).read_bytes()))
    except (OSError, ValueError, TypeError):
        earlier = {}
    present = (name for name in _FOR_PEOPLE if name in earlier and (folder / name).is_file())
    return {**checksums, **{name: earlier[name] for name in present if checksum(folder / name) == earlier[name]}}


def clear_leftovers(folder: Path, checksums: Mapping[str, str]) -> None:
    """Remove the hidden folders of a killed command. Call it with the folder locked."""
    was_interrupted = (folder / _NOTE).exists()
    for stage in folder.glob(".demur-*/"):
        cells = stage / CELLS
        if cells.is_file() and checksum(cells) == checksums.get(CELLS):  # the saved audit that needs it has moved in
            cells.replace(folder / CELLS)
        if was_interrupted or any((stage / name).exists() for name in (*_FOR_PEOPLE, STATE, CELLS)):
            shutil.rmtree(stage, ignore_errors=True)


def _check_has_no_answers(folder: Path) -> None:
    way_out = "For a new audit, choose another folder (--out)."
    try:
        answered = set(AnswerLog(folder).read().latest())
    except InputError as error:
        raise InputError(
            f"{folder / LOG} may hold a person's answers, so it was left alone. {way_out} ({error})"
        ) from error
    with suppress(InputError):  # a saved audit that cannot be read has no answers to lose
        saved = load(folder / STATE) if (folder / STATE).is_file() else None
        answered.update(saved.answers if isinstance(saved, Audit) else ())
    if answered:
        raise InputError(f"{folder} has answers for {len(answered):,} rows, so it was left alone. {way_out}")


def _check_spares_input(folder: Path, path: Path) -> None:
    if path.is_dir():
        check_replaceable(folder / RESULT_PARTS, path)
        check_replaceable(folder / SCORE_PARTS, path)
    for output in (folder / name for name in (*_FOR_PEOPLE, STATE, CELLS)):
        if path.exists() and output.exists() and path.samefile(output):
            raise InputError(f"The audit would overwrite its input, {path}. Choose another folder (--out).")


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
