import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

from demur import InputError
from demur.workspace.log import AnswerLog, Entry, History, Reading


@pytest.fixture
def log(tmp_path):
    return AnswerLog(tmp_path)


def entry(position, answer, origin="page"):
    return Entry(position=position, answer=answer, origin=origin)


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
    log.append(entries)
    assert log.read().entries == entries
    assert log.read().answers() == {7: "?", 2: "1.10"}


def test_entries_are_added_all_or_none_and_never_changed(log):
    log.append([entry(1, "a")])
    with pytest.raises(sqlite3.IntegrityError):
        log.append([entry(2, "a"), entry(-1, "a")])
    for statement in "DELETE FROM answers", "UPDATE answers SET position = 5":
        with closing(sqlite3.connect(log.path)) as database, pytest.raises(sqlite3.IntegrityError):
            database.execute(statement)
    assert log.read().answers() == {1: "a"}


def test_an_answer_given_while_the_sheets_were_read_is_the_later_one(log):
    log.append([entry(1, "a")])
    before = log.read()
    log.append([entry(2, "from the page")])
    reading = Reading(sheet="check.csv", checksum="0", saved=datetime.now(UTC), cells={1: "b", 2: "b"})
    log.take_in([entry(1, "b", "sheet"), entry(2, "b", "sheet")], [reading], since=before, identity="x", rows_issued=9)
    after = log.read()
    assert after.answers() == {1: "b", 2: "from the page"}
    assert (after.readings, after.identity, after.rows_issued) == ([reading], "x", 9)


def test_several_writers_lose_nothing(log):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda position: log.append([entry(position, "a")]), range(40)))
    assert sorted(one.position for one in log.read().entries) == list(range(40))


def test_a_killed_writer_keeps_what_it_finished_and_nothing_else(log):
    script = """
import pathlib, sys
from demur.store.answer_log import AnswerLog, Entry
log = AnswerLog(pathlib.Path(sys.argv[1]))
log.append([Entry(position=1, answer="a", origin="page")])
def readings():
    print(flush=True)
    yield sys.stdin.read()
large = [Entry(position=2, answer="b", origin="sheet", note="x" * 5_000_000)]  # spills into the file before the commit
log.take_in(large, readings(), since=log.read(), identity="x", rows_issued=1)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, log.folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        writer.kill()
    assert log.read().answers() == {1: "a"}


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"not a database" * 99, lambda old: old[:5000], lambda old: old[:4096] + b"\xff" * (len(old) - 4096)],
)
def test_a_damaged_log_is_named(log, damage):
    log.append([entry(1, "a")])
    log.path.write_bytes(damage(log.path.read_bytes()))
    with pytest.raises(InputError, match=r"answers\.sqlite, the log of answers, is damaged"):
        log.read()


def test_a_newer_log_is_refused(log):
    with closing(sqlite3.connect(log.path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="Upgrade demur"):
        log.append([entry(1, "a")])
