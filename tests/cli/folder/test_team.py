"""Several checkers and second looks. Nobody's answer replaces another's, and none is counted twice."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from cli.commands import SCORED, read, refused, run, summary, table
from store.make_kept import KEPT, true_labels

import demur
from demur.workspace.log import AnswerLog

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

FOLDER = Path("t-audit")
CHECK = FOLDER / "check.csv"
TEAM = ("--checker", "Ana", "--checker", "ben")
TABLE = table(300)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    home = tmp_path_factory.mktemp("audited")
    with chdir(home):
        TABLE.to_csv("t.csv", index=False)
        run("audit", "t.csv", *SCORED, "--id", "id", "--check", 30)
    return home


@pytest.fixture(autouse=True)
def _copied(audited, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(audited, tmp_path / "home"))


def filled(path=CHECK, *, lines=None, slips=0):
    """With the true label in the first empty lines, but for so many slips."""
    sheet = read(path)
    empty = sheet.index[sheet["true_label"] == ""][:lines]
    sheet.loc[empty, "true_label"] = sheet["truth"]
    sheet.loc[empty[:slips], "true_label"] = sheet["truth"].map({"fine": "schön", "schön": "fine"})
    return sheet


def fill(path=CHECK, **options):
    filled(path, **options).to_csv(path, index=False)


def verify(*options):
    return run("verify", FOLDER, *options)


def answers_by_checker(folder=FOLDER):
    return {line["checker"]: line["answers"] for line in summary(folder)["checkers"]}


def test_looks_are_shared_out_and_second_ones_go_to_the_other_checker():
    sheets = [FOLDER / "check-Ana.csv", FOLDER / "check-ben.csv"]
    verify("--next", 41, *TEAM)
    first = [set(read(path)["row"]) for path in sheets]
    assert ([*map(len, first)], first[0] & first[1], len(read(CHECK))) == ([21, 20], set(), 30)
    assert (FOLDER / "check-ben.xlsx").exists()
    for path in sheets:
        fill(path, slips=5)
    shown = verify("--next", 40, "--checker", "ANA", "--checker", "Ben").stdout
    assert "How often the checkers are right" in shown
    for path, own, others in zip(sheets, first, first[::-1], strict=True):
        new = read(path)[len(own) :]
        assert set(new["true_label"]) == {""}
        assert set(new["row"]) & others
        assert not set(new["row"]) & own
        fill(path)
    run("apply", FOLDER, "--out", "new.csv")
    verify()
    assert answers_by_checker() == {"Ana": 41, "ben": 40}
    assert list(read(FOLDER / "checkers.csv")) == ["checker", "answers", "accuracy", "low", "high"]
    assert set(read(CHECK)["true_label"]) == {""}


@pytest.mark.parametrize("dropped", [[], ["demur_key"]], ids=["with keys", "without"])
def test_a_lone_checkers_second_look_is_a_new_line(dropped):
    filled(slips=8).assign(note="seen").to_csv(CHECK, index=False)
    first = read(CHECK)["true_label"].tolist()
    verify("--next", 20)
    lines = read(CHECK)
    again = lines[lines["row"].duplicated()]
    assert len(again) > 2
    assert set(again["true_label"]) == set(again["note"]) == {""}
    filled().drop(columns=dropped).to_csv(CHECK, index=False)
    verify()
    assert answers_by_checker() == {"unnamed": 50}
    assert read(CHECK)["true_label"][:30].tolist() == first
    assert read(FOLDER / "answers.csv")["note"].value_counts().to_dict() == {"seen": 30, "": 20}


@pytest.mark.parametrize("between", [None, (), ("--more", 1)], ids=["unread", "read", "written anew"])
def test_copies_are_handed_in_together_without_the_answers_that_they_inherited(between):
    fill(lines=10)
    if between is not None:
        verify(*between)
    copy = filled()[:30]
    copy.to_csv("copy1.csv", index=False)
    copy.assign(true_label=["other", *copy["true_label"][1:]]).to_excel("copy2.xlsx", index=False, engine="openpyxl")
    shutil.copy("copy1.csv", FOLDER / "check-cy.csv")
    for _ in range(2):
        verify("--answers", "copy1.csv", "--answers", "copy2.xlsx")
        assert answers_by_checker() == {"unnamed": 10, "copy1": 20, "copy2": 21, "cy": 20}
    assert len(AnswerLog(FOLDER).read().entries) == 71
    assert (read(CHECK)["true_label"] != "").sum() == 10
    assert len(read(FOLDER / "check-cy.csv")) == 20


def test_a_spare_copy_of_a_half_filled_sheet_is_no_second_checker():
    fill(lines=10)
    shutil.copy(CHECK, FOLDER / "check-backup.csv")
    fill()
    assert "not counted again" in verify().stderr
    assert answers_by_checker() == {"unnamed": 30}


def test_copies_that_were_filled_in_apart_all_count_and_can_be_corrected():
    for name in "ab":
        filled().to_csv(f"{name}.csv", index=False)
    fill(slips=3)
    verify("--answers", "a.csv", "--answers", "b.csv", *TEAM)
    verify("--answers", "a.csv")
    assert answers_by_checker() == {"unnamed": 30, "Ana": 30, "ben": 30}
    read("a.csv").assign(true_label=["?", *read("a.csv")["true_label"][1:]]).to_csv("c.csv", index=False)
    verify("--answers", "c.csv", "--checker", "ana")
    assert "answers_outdated" in verify("--answers", "a.csv", "--checker", "ana").stderr
    assert answers_by_checker() == {"unnamed": 30, "Ana": 29, "ben": 30}


def test_a_label_stands_against_a_slip_until_a_lead_settles_it():
    def written():
        result = json.loads(run("apply", FOLDER, "--out", "new.csv", "--checked-only", "--json").stdout)
        counts = summary()["review"]
        assert [result["rows_checked"], result["changed"]] == [counts["checked"], counts["corrected"]]
        return [*read("new.csv").loc[row, ["label", "label_source"]], result["disputed"]]

    fill()
    verify("--more", 100)
    sheet = filled()
    positions = sheet["row"].astype(int) - 1
    row = TABLE.loc[positions].query("label == 'fine'")["x"].idxmin()
    sheet.loc[positions == row, "true_label"] = "schön"
    sheet.to_csv(CHECK, index=False)
    assert "second look" in verify().stdout
    disputed = summary()["review"]["disputed"]
    assert written() == ["fine", "given", disputed]
    assert str(row + 1) in read(FOLDER / "answers.csv")["row"][:disputed].tolist()
    verify("--settle", f"{row + 1}=SCHÖN")
    demur.open_audit(FOLDER).answer([row], ["fine"], checker="ana")
    verify()
    assert written()[:2] == ["schön", "checked"]
    verify("--settle", f"{row + 1}=")
    assert written()[0] == "fine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--next", 2, "--checker", "a/b"), "cannot name a checker"),
        (("--next", 2, "--checker", "kept-1"), "cannot name a checker"),
        (("--next", 2, "--checker", "ana", "--checker", "ANA"), "twice"),
        (("--checker", "ana"), "goes with --next"),
        (("--answers", "check.csv"), "whose answers"),
        (("--answers", "check.csv", *TEAM), "one --checker for each"),
        (("--answers", "gone.csv"), "gone.csv"),
        (("--settle", "301=fine"), "ROW=LABEL"),
        (("--settle", "3=fien"), "nearest is 'fine'"),
    ],
)
def test_what_is_unclear_is_refused(options, message):
    filled().to_csv("check.csv", index=False)
    assert message in refused("verify", FOLDER, *options)


def test_an_added_class_and_each_answers_standing_reach_a_new_version():
    review = demur.open_audit(FOLDER)
    review.add_class("bad")
    review.answer([0, 0], ["bad", "fine"], checker=["ana", "ben"])
    sheet = filled()
    sheet.assign(true_label=["BAD", *sheet["true_label"][1:]]).to_csv(CHECK, index=False)
    verify("--settle", "2=bad")
    run("apply", FOLDER, "--out", "new.csv")
    assert read("new.csv")["label"][1] == "bad"
    run("train", "t.csv", "--label", "label", "--id", "id", "--ignore", "truth", "--audit", FOLDER, "--out", "m.demur")
    run("audit", "t.csv", *SCORED, "--id", "id", "--answers", FOLDER, "--checkers-right", "--out", "again")
    assert AnswerLog(Path("again")).read().entries == AnswerLog(FOLDER).read().entries
    assert summary("again")["classes"] == summary()["classes"] == ["bad", "fine", "schön"]


def test_an_old_folders_answers_stay_right_and_new_ones_may_be_slips():
    folder = shutil.copytree(KEPT / "v3" / "audit", Path("old"))
    for options in ("--more", 5), ():
        lines = read(folder / "check.csv")
        lines.assign(true_label=true_labels(lines)).to_csv(folder / "check.csv", index=False)
        run("verify", folder, *options)
    authorities = pd.Series([entry.authority for entry in AnswerLog(folder).read().entries])
    assert authorities.value_counts().to_dict() == {"right": 30, "fallible": 5}
