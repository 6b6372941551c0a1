import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from cli.commands import logged

from demur import InputError
from demur.workspace.log import AnswerLog, Entry, History


@pytest.fixture
def log(tmp_path):
    return AnswerLog(tmp_path)


def entry(position, answer, origin="page"):
    return Entry(position=position, answer=answer, origin=origin)


def append(log, entries):
    with log.writing() as changes:
        changes.add_entries(entries)


def test_reading_makes_no_file(log):
    assert log.read() == History()
    assert not log.path.exists()


def test_the_latest_entry_counts_and_all_are_kept(log):
    entries = [
        Entry(position=np.int64(7), answer="007", origin="page", who="Zoë", note="blurred"),
        entry(2, "1.10"),
        entry(3, "a"),
        entry(7, "?"),
        entry(3, None),
    ]
    append(log, entries)
    assert log.read().entries == entries
    assert logged(log.folder) == {7: "?", 2: "1.10"}


def test_entries_are_added_all_or_none_and_never_changed(log):
    append(log, [entry(1, "a")])
    with pytest.raises(sqlite3.IntegrityError):
        append(log, [entry(2, "a"), entry(-1, "a")])
    for statement in "DELETE FROM answers", "UPDATE answers SET position = 5":
        with closing(sqlite3.connect(log.path)) as database, pytest.raises(sqlite3.IntegrityError):
            database.execute(statement)
    assert logged(log.folder) == {1: "a"}


def test_several_writers_lose_nothing(log):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda position: append(log, [entry(position, "a")]), range(40)))
    assert sorted(one.position for one in log.read().entries) == list(range(40))


def test_a_killed_writer_keeps_what_it_finished_and_nothing_else(log):
    script = """
import pathlib, sys
from demur.workspace.log import AnswerLog, Entry
log = AnswerLog(pathlib.Path(sys.argv[1]))
with log.writing() as changes:
    changes.add_entries([Entry(position=1, answer="a", origin="page")])
with log.writing() as changes:
    changes.add_entries([Entry(position=2, answer="b", origin="sheet", note="x" * 5_000_000)])  # spills into the file
    print(flush=True)
    sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, log.folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        writer.kill()
    assert logged(log.folder) == {1: "a"}


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"not a database" * 99, lambda old: old[:5000], lambda old: old[:4096] + b"\xff" * (len(old) - 4096)],
)
def test_a_damaged_log_is_named(log, damage):
    append(log, [entry(1, "a")])
    log.path.write_bytes(damage(log.path.read_bytes()))
    with pytest.raises(InputError, match=r"answers\.sqlite, the log of answers, is damaged"):
        log.read()


def test_a_newer_log_is_refused(log):
    with closing(sqlite3.connect(log.path)) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="Upgrade demur"):
        append(log, [entry(1, "a")])
