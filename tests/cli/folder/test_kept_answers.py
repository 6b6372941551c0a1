"""An answer that was taken in is never lost, and never moves to another row."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cli.commands import SCORED, codes, logged, read, refused, run, table

import demur
from demur.workspace import intake
from demur.workspace.folder import AuditFolder
from demur.workspace.log import AnswerLog, Entry
from demur.workspace.state import FolderLock

FOLDER = Path("t-audit")
CHECK = FOLDER / "check.csv"
WORKBOOK = FOLDER / "check.xlsx"
AUDIT = ("audit", "t.csv", *SCORED, "--check", "40")


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    home = tmp_path_factory.mktemp("audited")
    with chdir(home):
        table(400).to_csv("t.csv", index=False)
        run(*AUDIT)
    return home


@pytest.fixture
def check(audited, tmp_path, monkeypatch):
    """The issued lines with their true labels filled in, and not yet saved."""
    monkeypatch.chdir(shutil.copytree(audited, tmp_path / "home"))
    return read(CHECK).assign(true_label=lambda lines: lines["truth"])


def verify(lines=None, *options, folder=FOLDER):
    if lines is not None:
        lines.to_csv(CHECK, index=False)
    return json.loads(run("verify", folder, "--json", *options).stdout)


def counted(folder=FOLDER):
    """The answers by row number."""
    return {str(position + 1): answer for position, answer in logged(folder).items()}


def answers_of(lines):
    return {row: answer for row, answer in zip(lines["row"], lines["true_label"], strict=True) if answer}


def first_as(lines, answer):
    return lines.assign(true_label=[answer, *lines["true_label"][1:]])


def type_in_workbook(cells):
    book = openpyxl.load_workbook(WORKBOOK)
    for place, value in cells.items():
        book["check"][place] = value
    book.save(WORKBOOK)


LOSSES = {
    "older": lambda lines: lines.assign(true_label=lines["true_label"][:5]).to_csv(CHECK, index=False),
    "emptied": lambda lines: lines.assign(true_label="").to_csv(CHECK, index=False),
    "no bytes": lambda lines: CHECK.write_bytes(b""),
    "removed": lambda lines: (CHECK.unlink(), WORKBOOK.unlink()),
}


@pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)
def test_answers_outlive_their_sheet(check, lose):
    first = verify(check)
    lose(check)
    assert "has answers for 40 rows" in refused(*AUDIT)
    result = verify()
    assert result["wrong_share"] == first["wrong_share"]
    assert answers_of(read(CHECK)) == counted() == answers_of(check)


def test_a_correction_counts_and_an_older_copy_does_not_undo_it(check):
    row = check["row"][0]
    verify(check)
    first_as(check, "other").to_csv(CHECK, index=False)
    assert "Answers changed: 1" in run("verify", FOLDER).stderr
    for older in check, check[:9], check.assign(note="goes on in the older copy"):
        assert "answers_outdated" in codes(verify(older))
        assert counted()[row] == "other"
    assert "answers_outdated" not in codes(verify(first_as(check, check["truth"][0] + "!")))
    assert counted() == answers_of(check)


def test_an_old_copy_that_was_never_read_adds_its_answers_but_overrules_none(check):
    verify(None, "--more", 1)
    verify(first_as(read(CHECK), "other"))
    assert "answers_outdated" in codes(verify(check))
    assert counted() == answers_of(first_as(check, "other"))


def test_a_sheet_that_stayed_open_through_a_new_round_can_still_be_corrected(check):
    verify(check[:20], "--next", 5)
    verify(first_as(check, "other"))
    assert counted() == answers_of(first_as(check, "other"))
    assert len(read(CHECK)) == 45


@pytest.mark.parametrize(
    "command", [("verify", FOLDER), ("apply", FOLDER, "--out", "new.csv")], ids=["verify", "apply"]
)
def test_a_person_can_go_back_to_an_answer(check, command):
    for answer in "fine", "other", "fine", "other":
        first_as(read(CHECK), answer).to_csv(CHECK, index=False)
        run(*command)
        assert counted() == {check["row"][0]: answer}


def test_an_unchanged_cell_overrules_neither_a_later_answer_nor_the_other_sheet(check):
    rows = check["row"][:3].tolist()
    check.assign(true_label=check["truth"][:20]).to_csv(CHECK, index=False)
    demur.open_audit(FOLDER).answer([int(rows[0]) - 1, int(rows[1]) - 1], ["?", None])
    type_in_workbook({"B4": "other"})
    verify(check)
    assert [counted().get(row) for row in rows] == ["?", None, "other"]
    assert read(CHECK)["true_label"][:3].tolist() == ["?", "", "other"]
    assert len(counted()) == 39


def test_an_answer_given_while_the_sheets_were_read_is_the_later_one(check):
    folder = AuditFolder.open(FOLDER)
    before = folder.history
    demur.open_audit(FOLDER).answer([1], ["other"])
    folder.add_entries([Entry(position=row, answer="fine", origin="sheet") for row in (1, 2)], before)
    assert logged() == {1: "other", 2: "fine"}


@pytest.mark.parametrize("moment", ["before the old sheet leaves", "before the new one comes"])
def test_answers_that_are_saved_while_a_sheet_is_replaced_count(check, monkeypatch, moment):
    def save_once(new, target, real):
        if target == CHECK and not saved:
            saved.append(first_as(check, "other").to_csv(CHECK, index=False))
        return real(new, target)

    saved = []
    verify(check.assign(true_label=check["truth"][:20]))
    owner, name = (intake, "put_in_place") if "old" in moment else (os, "link")
    monkeypatch.setattr(owner, name, partial(save_once, real=getattr(owner, name)))
    assert verify(None, "--next", 5)["check"]["rows_checked"] == 40
    assert answers_of(read(CHECK)) == counted() == answers_of(first_as(check, "other"))


def test_an_answer_against_a_trusted_label_is_refused_before_it_is_logged(check):
    run(*AUDIT, "--trusted", "schön")
    row = table(400)["label"].eq("schön").idxmax() + 1
    CHECK.write_text(f"row,true_label\n{row},fine\n")
    assert f"the answer at row {row} differs" in refused("verify", FOLDER)


def test_two_new_answers_that_differ_are_refused(check):
    check.to_csv(CHECK, index=False)
    type_in_workbook({"B2": "other"})
    assert "Make them agree" in refused("verify", FOLDER)


MOVES = {
    "up": lambda answers: [*answers[:10], *answers[11:], ""],
    "down": lambda answers: [*answers[:10], "", "", *answers[10:-2]],
    "sorted": sorted,
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_answers_that_move_on_their_own_are_refused(check, move):
    verify(check)
    check.assign(true_label=move(check["truth"].tolist())).to_csv(CHECK, index=False)
    assert "moved to other lines" in refused("verify", FOLDER)


def test_shifted_cells_are_refused_by_line_and_the_advice_works(check):
    shifted = check.copy()
    shifted.iloc[36:, 1:] = check.iloc[36:, 1:].shift(-1)
    shifted.to_csv(CHECK, index=False)
    assert "3 of its lines: 38, 39, 40" in refused("verify", FOLDER)
    verify(shifted[:36], "--more", 1)
    assert read(CHECK)["id"][:40].tolist() == check["id"].tolist()
    assert counted() == answers_of(check[:36])


def test_more_keeps_both_sheets_in_step_with_all_notes(check):
    mine = check.assign(true_label=check["truth"][:10], note=["first", "=same", *[""] * 38])
    mine.to_csv(CHECK, index=False)
    type_in_workbook({"B12": "?", "H1": "note", "H4": "third", "I1": "by", "I5": "Zoë"})
    verify(None, "--more", 5)
    type_in_workbook({"F4": "reworded"})
    verify(None, "--more", 5)
    lines = read(CHECK)
    assert lines["true_label"].tolist() == [*check["truth"][:10], "?", *[""] * 39]
    assert lines["note"][:4].tolist() == ["first", "'=same", "reworded", ""]
    assert lines["by"][3] == "Zoë"
    in_workbook = pd.read_excel(WORKBOOK, dtype=str, na_filter=False, engine="openpyxl")
    assert in_workbook.to_numpy()[:, :-1].tolist() == lines.replace("'=same", "=same").to_numpy()[:, :-1].tolist()


def test_only_a_sheet_that_was_edited_is_set_aside(check):
    verify(check, "--more", 1)
    verify(None, "--more", 1)
    verify(None, "--more", 1)
    assert [path.name for path in FOLDER.glob("*kept*")] == ["check-kept-1.csv"]


@pytest.mark.parametrize(
    ("damaged", "have"),
    [
        ("audit.demur", ["check.csv", "check.xlsx", "answers.sqlite"]),
        ("cells.parquet", ["answers.sqlite"]),
    ],
)
def test_the_advice_for_a_damaged_folder_restores_every_answer(check, damaged, have):
    verify(check, "--more", 30)
    before = verify(read(CHECK).assign(true_label=lambda lines: lines["truth"]))
    answers = counted()
    (FOLDER / damaged).write_bytes(b"damaged")
    message = refused("verify", FOLDER)
    assert "Run the same `demur audit` command" in message
    run(*AUDIT, "--out", "again")
    for name in have:
        assert name in message.partition("Copy")[2]
        shutil.copy(FOLDER / name, "again")
    assert verify(folder="again")["wrong_share"] == before["wrong_share"]
    assert counted(Path("again")) == answers


def test_the_advice_for_a_damaged_log_restores_the_answers_in_the_sheets(check):
    verify(check[:30])
    check[30:].to_csv(CHECK, index=False)
    (FOLDER / "answers.sqlite").write_bytes(b"damaged" * 99)
    assert "move it out of the folder" in refused("verify", FOLDER)
    assert "may hold a person's answers" in refused(*AUDIT)
    shutil.move(FOLDER / "answers.sqlite", ".")
    assert "has answers in" in refused(*AUDIT)
    verify()
    assert counted() == answers_of(check)


def test_a_row_of_the_persons_choice_is_not_taken_for_a_drawn_one(check):
    later_row = AuditFolder.open(FOLDER).audit.plan.extend(30).rows[-1] + 1
    pd.concat([check, pd.DataFrame({"row": [later_row], "true_label": "fine"})]).to_csv(CHECK, index=False)
    assert "answers_unasked" in run("verify", FOLDER).stderr
    history = AnswerLog(FOLDER).read()
    assert history.plan_size == len(check)
    assert later_row - 1 in history.standing


def test_the_log_of_another_table_is_refused(check):
    verify(check)
    table(400).assign(id="changed").to_csv("t.csv", index=False)
    run(*AUDIT, "--out", "again")
    shutil.copy(FOLDER / "answers.sqlite", "again")
    assert "another audit" in refused("verify", "again")


def test_a_folder_of_format_1_gets_its_log(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "store/kept/v1/audit-answered", tmp_path / "audit")
    answers = answers_of(read(folder / "check.csv"))
    (folder / "check.csv").unlink()
    verify(folder=folder)
    assert counted(folder) == answers


def test_commands_at_once_take_turns(check):
    check.to_csv(CHECK, index=False)
    together = threading.Barrier(3)

    def one(_):
        together.wait()
        folder = AuditFolder.open(FOLDER)
        folder.issue(more=5)
        folder.renew_sheets()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(one, range(3)))
    assert len(np.unique(read(CHECK)["row"])) == verify()["rows_issued"] == 55
    assert len(AnswerLog(FOLDER).read().entries) == 40


def test_a_folder_that_stays_locked_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("demur.workspace.state._WAIT_SECONDS", 0.1)
    with FolderLock(tmp_path).held(), pytest.raises(demur.InputError, match="Another"), FolderLock(tmp_path).held():
        pass
