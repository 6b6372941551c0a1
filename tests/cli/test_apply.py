"""`demur apply`, with corrections that are made by hand and with those of a real check."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli.commands import SCORED, codes, read, refused, run, summary, table

import demur
from demur._core.interval import Interval
from demur.persist.forms import audits
from demur.persist.record import DamagedError, Record
from demur.tables.formats.base import Request
from demur.tables.writing import OwnFile
from demur.workspace.folder import AuditFolder
from demur.workspace.state import InputFiles, file_states
from demur.workspace.views import Corrections, Counts

NEW = ["given_label", "label_source"]
ROWS = 300


def small():
    """Rows 0 to 3 are labelled fine, row 4 has no label, and row 5 is spelled oddly."""
    frame = table(ROWS)
    frame.loc[:5, "label"] = ["fine", "fine", "fine", "fine", "", "FINE"]
    frame.loc[0, "id"] = "=1+1"
    return frame


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    place = tmp_path_factory.mktemp("made")
    small().to_csv(place / "t.csv", index=False)
    run("audit", place / "t.csv", *SCORED, "--out", place / "t-audit")
    (place / "t.csv").rename(place / "moved.csv")
    return place


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def audited(made):
    """An audit that has been moved here together with its input."""
    shutil.copytree(made / "t-audit", "t-audit")
    shutil.copy(made / "moved.csv", "t.csv")


@pytest.fixture
def by_hand(monkeypatch):
    corrections = Corrections(
        positions=np.arange(6),
        labels=np.array(["schön", "fine", "schön", "other", "schön", "fine"], object),
        given=np.array(["fine"] * 4 + [None, "fine"], object),
        is_checked=np.array([True, True, False, True, False, True]),
        sources=np.array(["checked", "checked", "model", "checked", "model", "checked"], object),
        counts=Counts(checked=4, corrected=2, relabelled=2, other=1),
        remaining=Interval(0.05, 0.02, 0.1),
    )
    monkeypatch.setattr(AuditFolder, "corrections", lambda _: corrections)


def applied(*options, folder="t-audit", out="new.csv"):
    return json.loads(run("apply", folder, "--out", out, "--json", *options).stdout)


def assert_is_corrected(new):
    old = read(Path("original.csv") if Path("original.csv").exists() else "t.csv")
    assert list(new.columns) == [*old.columns, *NEW]
    assert new.drop(columns=["label", *NEW]).equals(old.drop(columns="label"))
    assert new["given_label"].tolist() == old["label"].tolist()
    assert new["label"].tolist() == ["schön", "fine", "schön", "other", "schön", "FINE", *old["label"][6:]]
    sources = ["checked", "checked", "model", "checked", "model", "checked"]
    assert new["label_source"].tolist() == sources + ["given"] * (ROWS - 6)


def test_it_writes_the_labels_and_counts_the_changes(audited, by_hand):
    assert applied() == {
        "format_version": 1,
        "demur_version": demur.__version__,
        "out": "new.csv",
        "rows": ROWS,
        "columns": {"label": "label", "given_label": "given_label", "label_source": "label_source"},
        "twins": [],
        "rows_checked": 4,
        "undecided": 0,
        "disputed": 0,
        "copies": 0,
        "changed": 4,
        "changed_by": {"checked": 2, "model": 2},
        "filled": 1,
        "other": 1,
        "left_out": 0,
        "remaining": {"value": 0.05, "low": 0.02, "high": 0.1},
        "confidence": 0.95,
        "warnings": [],
    }
    assert_is_corrected(read("new.csv"))
    shown = run("apply", "t-audit", "--out", "new.csv").stdout
    assert "4 of 300 rows: 2 by a checker and 2 by the model" in shown
    assert "About 5.0% of the labels are still wrong (95% interval: 2.0% to 10.0%)" in shown


def test_checked_only_leaves_out_the_models_changes_and_their_figure(audited, by_hand):
    result = applied("--checked-only")
    assert (result["changed_by"], result["left_out"], result["remaining"]) == ({"checked": 2, "model": 0}, 2, None)
    assert read("new.csv").loc[[2, 4], ["label", "label_source"]].to_numpy().tolist() == [
        ["fine", "given"],
        ["", "given"],
    ]


@pytest.mark.parametrize("fate", ["gone", "sorted", "edited"])
def test_a_changed_input_is_refused_and_a_lost_one_gives_way_to_the_folders_copy(audited, by_hand, fate):
    Path("t.csv").rename("original.csv")
    if fate != "gone":
        (small()[::-1] if fate == "sorted" else small().assign(x=0)).to_csv("t.csv", index=False)
        assert "never overwritten" in refused("apply", "t-audit", "--out", "t.csv")
        assert "with --answers t-audit" in refused("apply", "t-audit", "--out", "new.csv")
        Path("t.csv").rename("edited.csv")
    assert "never overwritten" in refused("apply", "t-audit", "--out", "original.csv")
    assert codes(applied()) == ["input_not_used"]
    assert_is_corrected(read("new.csv").replace("'=1+1", "=1+1"))


def test_rows_that_are_read_otherwise_than_for_the_audit_are_not_relabelled(audited, by_hand, monkeypatch):
    cells_of = OwnFile.cells_of
    monkeypatch.setattr(OwnFile, "cells_of", lambda *arguments: cells_of(*arguments)[::-1])
    assert codes(applied()) == ["input_not_used"]
    assert_is_corrected(read("new.csv").replace("'=1+1", "=1+1"))


def test_a_file_that_changed_during_the_reading_is_not_remembered():
    files = [Path("t.csv")]
    files[0].write_text("a")
    states = file_states(files)
    assert InputFiles.of(files, Request(), states).paths == (str(Path.cwd() / "t.csv"),)
    files[0].write_text("ab")
    assert InputFiles.of(files, Request(), states) is None


def test_a_record_of_inputs_that_does_not_fit_together_is_refused():
    (form,) = (form for form in audits.FORMS if form.cls is InputFiles)
    files = InputFiles(paths=("/a", "/b"), checksums=("1", "2"), request=Request(wanted=("y",), sheet="s"))
    fields = form.write(files)
    assert form.read(Record(form.kind, fields)) == files
    with pytest.raises(DamagedError):
        form.read(Record(form.kind, {**fields, "checksums": ("1",)}))


def test_it_never_writes_over_the_input_or_the_audit(audited, by_hand):
    Path("soft.csv").symlink_to("t.csv")
    Path("hard.csv").hardlink_to("t.csv")
    Path("soft-sheet.csv").symlink_to("t-audit/check.csv")
    Path("hard-sheet.csv").hardlink_to("t-audit/check.csv")
    for out in ("t.csv", "t-audit/../t.csv", "soft.csv", "hard.csv"):
        assert "overwrite the input" in refused("apply", "t-audit", "--out", out)
    own = ("rows.csv", "check.xlsx", "answers.sqlite", "check-kept-1.csv", "../soft-sheet.csv")
    for out in own:
        assert "a file of the audit" in refused("apply", "t-audit", "--out", f"t-audit/{out}")
    assert "is not a corrected table" in refused("apply", "t-audit", "--out", "hard-sheet.csv")
    assert "cannot write" in refused("apply", "t-audit", "--out", "new.avro")
    assert "is a folder" in refused("apply", "t-audit", "--out", "t-audit")
    assert applied(out="t-audit/corrected.csv")["changed"] == 4


def test_the_reading_options_are_remembered(by_hand):
    small().to_csv("t.dat", sep="|", header=False, index=False, encoding="cp850")
    run("audit", "t.dat", *SCORED, "--columns", "id,x,p,label,truth", "--encoding", "cp850")
    assert codes(applied(out="new.dat")) == []
    first = Path("t.dat").read_text("cp850").splitlines()[0]
    assert Path("new.dat").read_text("cp850").splitlines()[0] == first.replace("fine", "schön", 1) + "|fine|checked"


def test_one_file_for_each_class_gives_one_table_with_labels(by_hand):
    frame = table(ROWS).sort_values("label", kind="stable", ignore_index=True)
    for name, rows in frame.groupby("label"):
        rows[["p"]].assign(file="mine").to_csv(f"{name}.csv", index=False)
    run("audit", "fine.csv", "schön.csv", "--scores", "p", "--out", "t-audit")
    assert codes(applied()) == ["renamed_column"]
    new = read("new.csv")
    assert list(new.columns) == ["p", "file", "file_2", "label", *NEW]
    assert new["file_2"].tolist() == (frame["label"] + ".csv").tolist()
    assert new["given_label"].tolist() == frame["label"].tolist()
    assert new["label"][:4].tolist() == ["schön", "fine", "schön", "other"]


def test_a_checked_table_is_better_and_can_be_audited_and_corrected_again():
    frame = table(ROWS)
    frame.to_csv("t.csv", index=False)
    run("audit", "t.csv", *SCORED, "--check", 100)
    before = applied(out="same.csv")
    assert (before["rows_checked"], before["remaining"]) == (0, None)

    sheet = read("t-audit/check.csv")
    sheet["true_label"] = ["?", *sheet["truth"][1:]]
    sheet.to_csv("t-audit/check.csv", index=False)
    run("verify", "t-audit")
    result = applied()
    new = read("new.csv")
    checked = new[new["label_source"] == "checked"]
    assert sorted(checked["id"]) == sorted(sheet["id"][1:])
    assert checked["label"].tolist() == checked["truth"].tolist()
    assert result["changed"] == (new["label"] != new["given_label"]).sum()
    wrong = (new["label"] != new["truth"]).mean()
    assert wrong < (frame["label"] != frame["truth"]).mean() / 2
    assert wrong <= result["remaining"]["high"]

    run("audit", "new.csv", *SCORED)
    assert summary("new-audit")["rows"] == ROWS
    assert codes(applied(folder="new-audit", out="newer.csv")) == ["renamed_column"]
    newer = read("newer.csv")
    assert list(newer.columns) == [*new.columns, "given_label_2", "label_source_2"]
    assert newer[NEW].equals(new[NEW])


@pytest.mark.parametrize("options", [[], ["--checked-only"]])
def test_an_answer_that_its_checker_went_back_to_change_stands_on_every_route(options):
    frame = table(ROWS)
    frame.to_csv("t.csv", index=False)
    run("audit", "t.csv", *SCORED, "--check", 100)
    sheet = read("t-audit/check.csv").assign(true_label=lambda lines: lines["truth"])
    slip, changed = (
        sheet[frame["label"][sheet["row"].astype(int) - 1].to_numpy() == "fine"]["x"].astype(float).nsmallest(2).index
    )
    for line in (slip, changed):
        sheet.loc[line, "true_label"] = "schön"
        sheet.to_csv("t-audit/check.csv", index=False)
        result = applied(*options)
    written = read("new.csv").loc[sheet["row"][[slip, changed]].astype(int) - 1, ["label", "label_source"]]
    assert written.to_numpy().tolist() == [["fine", "given"], ["schön", "checked"]]
    run("verify", "t-audit")
    assert result["changed_by"]["checked"] == summary()["review"]["corrected"] > 0
    assert list(demur.open_audit("t-audit").labels[written.index]) == ["fine", "schön"]
