"""A review through the check sheet and through the desk of the page, which share one log."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import read, run, summary
from store.make_kept import KEPT, answer

import demur
from demur.review_page.desk import Desk
from demur.tables.reading import read_table
from demur.workspace.folder import AuditFolder

FOLDER = Path("t-audit")
CHECK = FOLDER / "check.csv"
ROWS = 900

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # only a command silences them


def by_a_rule():
    """Three classes, labelled by a rule that takes every "cat" with a high `z` for a "dog"."""
    rng = np.random.default_rng(0)
    true = rng.choice(3, ROWS, p=[0.5, 0.3, 0.2])
    table = pd.DataFrame(rng.normal(size=(ROWS, 3)) + 4 * np.eye(3)[true] * [1, 1, 0], columns=list("xyz")).round(3)
    names = np.array(["cat", "dog", "eel"])
    return table.assign(label=names[np.where((true == 0) & (table["z"] > 0.3), 1, true)]), names[true]


TABLE, TRUTH = by_a_rule()
WRONG_SHARE = np.mean(TABLE["label"] != TRUTH)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    home = tmp_path_factory.mktemp("audited")
    TABLE.to_csv(home / "t.csv", index=False)
    run("audit", home / "t.csv", "--label", "label", "--check", 40, "--out", home / FOLDER, "--jobs", 1)
    return home / FOLDER


@pytest.fixture(autouse=True)
def _copied(audited, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(audited, FOLDER)


def fill(start=0):
    sheet = read(CHECK)
    sheet.loc[start:, "true_label"] = TRUTH[sheet["row"].astype(int) - 1][start:]
    sheet.to_csv(CHECK, index=False)


def verify(*options):
    return json.loads(run("verify", FOLDER, "--json", *options).stdout)


def open_desk(folder=FOLDER, budget=None):
    return Desk(AuditFolder.open(folder), budget)


def on_the_page(desk, rounds, size=20):
    for _ in range(rounds):
        desk.ask(size, "me")
        for position, look in desk.waiting("me").items():
            desk.record(position, TRUTH[position], checker="me", look=look)
        desk.refit()


def holds(figure, value):
    return figure["low"] <= value <= figure["high"]


def corrected_labels():
    corrections = AuditFolder.open(FOLDER).corrections()
    labels = TABLE["label"].to_numpy(object).copy()
    labels[corrections.positions] = corrections.labels
    return labels, corrections


def test_rounds_through_the_sheet_undo_a_rule():
    for lines in (70, 100, 130):
        fill()
        verify("--next", 30)
        assert read(CHECK)["demur_key"].nunique() == len(read(CHECK)) == lines
    fill()
    result = verify()
    labels, corrections = corrected_labels()
    left = np.mean(labels != TRUTH)
    assert left < WRONG_SHARE / 4
    assert corrections.is_checked.sum() == result["check"]["rows_checked"] == read(CHECK)["row"].nunique()
    assert (result["review"]["checked"], result["checkers"][0]["answers"]) == (corrections.is_checked.sum(), 130)
    assert holds(result["wrong_share"], WRONG_SHARE)
    assert holds(result["review"]["remaining"], left)
    assert result["review"]["corrected"] + result["review"]["relabelled"] == (labels != TABLE["label"]).sum()
    assert result["review"]["changes"][0]["given"] == "dog"
    assert result["review"]["changes"][0]["label"] == "cat"


def test_the_plan_may_be_left_unanswered():
    verify("--next", 100)
    fill(start=40)
    result = verify()
    assert result["check"]["rows_unsure"] <= 5  # a draw may fall on one of the plan's lines
    assert holds(result["wrong_share"], WRONG_SHARE)


def test_the_page_and_the_sheet_share_their_rows_and_answers():
    desk = open_desk(budget=120)
    on_the_page(desk, 4)
    desk.ask(5, "me")
    first_looks = [position for position, look in desk.waiting("me").items() if look == 0]
    left_open = [position for position in first_looks if str(position + 1) not in read(CHECK)["row"].tolist()]
    result = verify("--next", 12)
    assert result["check"]["rows_unsure"] == 0  # the page's answers for rows far down the plan skip none above them
    assert (read(CHECK)["row"][40:].astype(int) - 1).tolist()[: len(left_open)] == left_open
    fill()
    verify("--more", 10)
    fill()
    desk.refit()  # takes in the sheet
    assert 0 not in desk.waiting("me").values()
    verify()
    assert len({entry.position for entry in desk.answers()}) == summary()["check"]["rows_checked"] > 120
    assert desk.progress().given_wrong.value == pytest.approx(summary()["wrong_share"]["value"])


def test_no_row_shows_its_label_and_an_answer_can_be_withdrawn():
    desk = open_desk()
    desk.ask(20, "me")
    rows = list(desk.waiting("me"))
    assert {tuple(name for name, _ in card.cells) for card in desk.cards(rows)} == {("x", "y", "z")}
    desk.record(rows[0], "?", checker="me", note="blurred")
    assert [(entry.answer, entry.note) for entry in desk.answers()] == [("?", "blurred")]
    assert list(desk.waiting("me")) == rows[1:]
    desk.record(rows[0], None, checker="me")
    assert list(desk.waiting("me")) == rows
    with pytest.raises(demur.InputError, match="not one of the classes"):
        desk.record(rows[0], "cow", checker="me")
    with pytest.raises(demur.InputError, match="not asked"):
        desk.cards([min(set(range(ROWS)) - set(rows))])


def test_two_desks_never_ask_about_one_row():
    first, second = open_desk(), open_desk()
    assert first.ask(10, "me") + second.ask(10, "me") == len(set(first.waiting("me"))) == 20
    assert not demur.open_audit(FOLDER)._add_asks([], after=19)


def test_answers_for_rows_that_were_not_asked_about_correct_them_and_bias_nothing():
    fill()
    before = verify()
    sheet = read(CHECK)
    suspects = np.setdiff1d(np.flatnonzero(TABLE["label"] != TRUTH) + 1, sheet["row"].astype(int))[:60]
    added = pd.DataFrame({"row": suspects, "true_label": TRUTH[suspects - 1]})
    pd.concat([sheet, added]).to_csv(CHECK, index=False)
    assert "not asked about: 60" in run("verify", FOLDER).stderr
    assert holds(before["wrong_share"], summary()["wrong_share"]["value"])
    assert (corrected_labels()[0][suspects - 1] == TRUTH[suspects - 1]).all()

    misplaced = TABLE.iloc[[0]].assign(row=next(n for n in range(2, 99) if str(n) not in set(sheet["row"])))
    pd.concat([sheet, misplaced.assign(true_label="eel")]).to_csv(CHECK, index=False)
    assert "own cells" in run("verify", FOLDER, status=2).stderr


def test_an_answer_on_the_page_stands_beside_one_that_a_sheet_holds_unread():
    desk = open_desk()
    verify("--next", 2)
    fill()
    position = int(read(CHECK)["row"].iloc[-1]) - 1
    desk.record(position, "other", checker="me")
    verify()
    assert [entry.answer for entry in desk.answers() if entry.position == position] == ["other", TRUTH[position]]


def test_the_page_does_not_tell_whether_one_answer_agreed():
    desk = open_desk()
    desk.ask(1, "me")
    desk.record(*desk.waiting("me"), "other", checker="me")
    assert desk.progress().answered == 1
    assert "corrected by the answers: 0." in desk.progress().changes
    desk.refit()
    assert f"corrected by the answers: {verify()['review']['corrected']}." in desk.progress().changes
    assert "Rows checked: 1" in desk.progress().changes


def test_the_review_learns_from_the_typed_columns_that_the_audit_scored(tmp_path):
    table = TABLE[:150].assign(
        price=[f"{row * 17.5:,.2f} kg".translate(str.maketrans(",.", ".,")) for row in range(150)],
        code=np.resize(["007", "7", "=1", ""], 150),
        day=np.resize(["03/04/2020", "13/04/2020", ""], 150),
    )
    table.to_csv("typed.csv", index=False, sep=";")
    run("audit", "typed.csv", "--label", "label", "--jobs", 1)
    scored = read_table("typed.csv").frame.drop(columns="label")
    kept = AuditFolder.open(Path("typed-audit")).features
    pd.testing.assert_frame_equal(kept.astype(object).fillna(""), scored.astype(object).fillna(""))


def test_the_gate_passes_only_on_a_checked_interval_below_the_limit():
    assert "drawn at random has an answer" in run("verify", FOLDER, "--fail-above", 1, status=1).stderr
    fill()
    high = verify()["wrong_share"]["high"]
    assert "Passed" in run("verify", FOLDER, "--fail-above", high + 1e-6).stderr
    failed = run("verify", FOLDER, "--fail-above", high - 1e-6, "--json", status=1)
    assert json.loads(failed.stdout)["wrong_share"]["high"] == high
    assert "Failed" in failed.stderr


@pytest.mark.parametrize(
    "name",
    [
        "audit-answered",
        "audit-of-files",
        "audit-with-true-labels",
        pytest.param("audit-on-dask-answered", marks=pytest.mark.slow),
    ],
)
def test_a_folder_of_format_1_can_be_reviewed(name, request):
    cluster = ["--scheduler", request.getfixturevalue("scheduler")] if "dask" in name else []
    folder = shutil.copytree(KEPT / "v1" / name, Path(name))
    issued = len(read(folder / "check.csv"))
    run("verify", folder, "--next", 20, *cluster)
    answer(folder, issued + 20)
    result = json.loads(run("verify", folder, "--json", *cluster).stdout)
    assert result["check"]["rows_checked"] >= issued + 20
    assert result["review"]["remaining"]["value"] < result["wrong_share"]["value"]
    desk = open_desk(folder)
    assert desk.ask(3, "me") == 3
    for card in desk.cards(list(desk.waiting("me"))):
        assert float(dict(card.cells)["size"])
        assert not ("poor" in card.name or "fine" in card.name)
