"""A command is stopped at each point at which it changes a folder. No answer is lost or reverted.

A kill leaves the folder as it is at that moment, so a copy of it stands for that. An exception also runs the clean-up.
"""

import os
import shutil
import sqlite3
from collections import Counter
from contextlib import chdir, contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from cli.commands import SCORED, logged, read, run, summary, table
from store.make_kept import KEPT, true_labels

from demur.workspace.folder import AuditFolder
from demur.workspace.log import AnswerLog
from demur.workspace.views import Standing

FOLDER = Path("t-audit")
CHECK = FOLDER / "check.csv"
ROWS = 80
CARRY = ("audit", "new.csv", *SCORED, "--check", 10, "--answers", FOLDER)


@contextmanager
def at_each_change(action):
    """Call `action` just before each commit of a write, and before a file outside a hidden folder comes or goes."""

    def changing(real, *paths, **options):
        visible = [path for path in paths if not any(part.startswith(".") for part in Path(path).parts)]
        if visible and "dir_fd" not in options and os.path.lexists(paths[0]):
            action()
        return real(*paths, **options)

    class Connection(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement == "COMMIT" and self.total_changes:
                action()
            return super().execute(statement, *values)

    with pytest.MonkeyPatch.context() as patch:
        for name in "replace", "rename", "link", "unlink":
            patch.setattr(os, name, partial(changing, getattr(os, name)))
        patch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Connection))
        yield


def killed(home, command):
    """What each kill leaves."""
    states = []

    def copy():
        states.append(shutil.copytree(".", home.with_name(f"killed-{len(states)}")))

    with chdir(shutil.copytree(home, home.with_name("whole"))), at_each_change(copy):
        run(*command)
    return states


def interrupted(home, command):
    """What each Ctrl-C leaves."""
    for point in count():
        calls = count()

        def interrupt(point=point, calls=calls):
            if next(calls) == point:
                raise KeyboardInterrupt

        state = shutil.copytree(home, home.with_name(f"interrupted-{point}"))
        with chdir(state), at_each_change(interrupt):
            status = run(*command, status=None).exit_code
        if next(calls) <= point:
            return
        assert status == 130
        assert (state / CHECK).exists()
        yield state


STOPS = pytest.mark.parametrize("stop", [killed, interrupted])


def typed(lines):
    """Save these lines, and give their answers by position."""
    lines.to_csv(CHECK, index=False)
    return {int(row) - 1: answer for row, answer in zip(lines["row"], lines["true_label"], strict=True) if answer}


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    """Learning from the answers writes nothing, and would take most of the time."""

    def unlearned(folder):
        return Standing(
            folder=folder.path, audit=folder.audit, history=folder.history, estimate=folder.audit.plan.estimate
        )

    monkeypatch.setattr(AuditFolder, "standing", unlearned)
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def home(tmp_path):
    """A folder whose sheet has answers that were taken in, a correction of one, and new ones."""
    home = tmp_path / "home"
    home.mkdir()
    with chdir(home):
        table(ROWS).to_csv("t.csv", index=False)
        table(ROWS)[::-1].to_csv("new.csv", index=False)
        run("audit", "t.csv", *SCORED, "--check", 10)
        lines = read(CHECK)
        typed(lines.assign(true_label=[*lines["truth"][:6], *[""] * 4]))
        run("verify", FOLDER, "--more", 1)
        lines = read(CHECK)
        answers = typed(lines.assign(true_label=["other", *lines["truth"][1:]]))
    return home, answers


def assert_whole(folder, answers):
    """After one more command, the log and the sheet have just these answers, and nothing is left over."""
    run("verify", folder)
    lines = read(folder / "check.csv")
    shown = {int(row) - 1: answer for row, answer in zip(lines["row"], lines["true_label"], strict=True) if answer}
    assert logged(folder) == answers
    assert shown == {row: answers[row] for row in lines["row"].astype(int) - 1 if row in answers}
    assert (lines["true_label"] != "").sum() == len(shown)
    assert len(lines) == lines["demur_key"].nunique() == summary(folder)["rows_issued"]
    assert {path.name for path in folder.glob(".*")} <= {".demur.lock"}
    assert {path.name for path in folder.glob("*kept*")} <= {"check-kept-1.csv", "check-kept-2.csv"}


@STOPS
@pytest.mark.parametrize("options", [(), ("--more", 3, "--next", 3)], ids=["alone", "with more and next rows"])
def test_verify(home, stop, options):
    place, answers = home
    states = list(stop(place, ("verify", FOLDER, *options)))
    assert len(states) > 10
    for state in states:
        assert_whole(state / FOLDER, answers)


@STOPS
def test_verify_with_checkers_sheets_and_a_copy(home, stop):
    place, answers = home
    sheet = FOLDER / "check-ana.csv"
    with chdir(place):
        read(CHECK).assign(true_label="?").to_csv("ben.csv", index=False)
        run("verify", FOLDER, "--next", 4, "--checker", "ana")
        read(sheet).assign(true_label="fine").to_csv(sheet, index=False)
    command = ("verify", FOLDER, "--answers", "ben.csv")
    states = list(stop(place, (*command, "--next", 2, "--checker", "ben")))
    assert len(states) > 10
    for state in states:
        with chdir(state):
            run(*command)
            given = Counter(
                (entry.checker, entry.answer) for entry in AnswerLog(FOLDER).read().entries if entry.checker
            )
            assert given == {("ana", "fine"): 4, ("ben", "?"): len(answers)}
            assert read(sheet)["true_label"].tolist() == ["fine"] * 4
            assert read(CHECK)["true_label"].tolist() == list(answers.values())


@STOPS
def test_an_audit_that_carries_answers_can_be_run_again(home, stop):
    place, answers = home
    with chdir(place):
        run("verify", FOLDER)
        run(*CARRY[:-2], "--seed", 1)  # which the new audit has to replace
    moved = {ROWS - 1 - row: answer for row, answer in answers.items()}
    states = list(stop(place, CARRY))
    assert len(states) > 10
    for state in states:
        with chdir(state):
            run(*CARRY)
            assert (logged("new-audit"), logged(FOLDER)) == (moved, answers)
            assert not list(Path("new-audit").glob("*kept*"))


@STOPS
@pytest.mark.parametrize("kept", ["v1/audit-answered", "v3/audit-reviewed"])
def test_the_upgrade_of_an_old_folder(tmp_path, stop, kept):
    place = shutil.copytree(KEPT / kept, tmp_path / "home" / FOLDER).parent
    with chdir(place):
        lines = read(CHECK)
        answers = typed(lines.assign(true_label=["other", *true_labels(lines)[1:]]))
    states = list(stop(place, ("verify", FOLDER)))
    assert len(states) > 10
    for state in states:
        assert_whole(state / FOLDER, answers)
