"""`demur apply` and the columns that repeat the label."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from cli.commands import logged, refused, run

import demur
from demur.workspace.folder import AuditFolder
from demur.workspace.views import Corrections, Counts

ROWS = 90
NAMES = np.array(["cat", "dog"])
GIVEN = (np.arange(ROWS) % 3 == 1).astype(int)
CORRECTED = np.r_[1, 0, GIVEN[2:]]
SCORES = np.random.default_rng(0).normal(GIVEN).round(3)
AUDIT = ("--label", "y", "--scores", "s", "--check", 1, "--out", "a")


@pytest.fixture(autouse=True)
def _two_labels_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def corrections(folder):
        classes = np.array(folder.audit.classes, object)
        return Corrections(
            positions=np.arange(2),
            labels=classes[CORRECTED[:2]],
            given=classes[GIVEN[:2]],
            is_checked=np.ones(2, bool),
            sources=np.full(2, "checked", object),
            counts=Counts(checked=2, corrected=2),
            remaining=None,
        )

    monkeypatch.setattr(AuditFolder, "corrections", corrections)


def pets(labels=GIVEN, **more):
    twins = {"code": labels, "is_cat": labels == 0, "loud": np.char.upper(NAMES[labels])}
    return pd.DataFrame({"s": SCORES, "y": NAMES[labels], **twins, "legs": 4, "odd": np.arange(ROWS) % 2, **more})


def applied(file, out, *options):
    if not Path("a").exists():
        run("audit", file, *AUDIT)
    return json.loads(run("apply", "a", "--out", out, "--json", *options).stdout)


def save_arrays(frame, path):
    np.savez(path, **{name: np.array(frame[name].tolist()) for name in frame})


FORMATS = {
    "csv": (lambda frame, path: frame.to_csv(path, index=False), pd.read_csv),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "xlsx": (lambda frame, path: frame.to_excel(path, index=False), pd.read_excel),
    "json": (lambda frame, path: frame.to_json(path, orient="records"), pd.read_json),
    "npz": (save_arrays, lambda path: pd.DataFrame(dict(np.load(path)))),
}


@pytest.mark.parametrize(("suffix", "new_suffix"), [*zip(FORMATS, FORMATS, strict=True), ("csv", "parquet")])
def test_codes_flags_and_copies_change_with_the_label(suffix, new_suffix):
    FORMATS[suffix][0](pets(), f"t.{suffix}")
    assert applied(f"t.{suffix}", f"new.{new_suffix}")["twins"] == ["code", "is_cat", "loud"]
    new = FORMATS[new_suffix][1](f"new.{new_suffix}")
    new["is_cat"] = new["is_cat"].astype(str) == "True"
    pd.testing.assert_frame_equal(new[list(pets())], pets(CORRECTED), check_dtype=False)


@pytest.mark.parametrize("suffix", ["parquet", "json", "npz"])
@pytest.mark.parametrize("is_feature", [False, True])
def test_a_one_hot_vector_changes_and_its_other_elements_stay(suffix, is_feature):
    def vectors(labels):
        return np.c_[np.eye(2)[labels], np.arange(ROWS) * is_feature].tolist()

    FORMATS[suffix][0](pets(hot=vectors(GIVEN))[["s", "y", "hot"]], f"t.{suffix}")
    if is_feature:
        run("audit", f"t.{suffix}", "--label", "y", "--jobs", 1, "--out", "a")
    applied(f"t.{suffix}", f"new.{suffix}")
    new = np.load("new.npz") if suffix == "npz" else FORMATS[suffix][1](f"new.{suffix}")
    assert list(map(list, new["hot"])) == vectors(CORRECTED)


def test_names_change_with_their_codes():
    pd.DataFrame({"s": SCORES, "y": GIVEN, "name": NAMES[GIVEN]}).to_csv("t.csv", index=False)
    applied("t.csv", "new.csv")
    assert pd.read_csv("new.csv")["name"].tolist() == NAMES[CORRECTED].tolist()


def test_a_label_studio_task_changes_in_its_data_too():
    def task(number, row):
        choice = {"from_name": "y", "to_name": "s", "type": "choices", "value": {"choices": [row.y]}}
        return {"id": number, "data": {"s": row.s, "code": row.code}, "annotations": [{"result": [choice]}]}

    def tasks(labels):
        return [task(number, row) for number, row in enumerate(pets(labels).itertuples(), 1)]

    Path("t.json").write_text(json.dumps(tasks(GIVEN)))
    applied("t.json", "new.json")
    new = json.loads(Path("new.json").read_text())
    assert [one["data"]["code"] for one in new] == CORRECTED.tolist()
    assert [one["annotations"] for one in new] == [one["annotations"] for one in tasks(CORRECTED)]


def test_a_twin_that_is_a_formula_of_its_label_keeps_that_and_gets_its_new_result():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["s", "y", "loud"])
        for line, row in enumerate(pets().itertuples(), 1):
            sheet.write_row(line, 0, [row.s, row.y])
            sheet.write_formula(line, 2, f"=UPPER(B{line + 1})", None, row.loud)
    assert applied("t.xlsx", "new.xlsx")["warnings"] == []
    assert pd.read_excel("new.xlsx")["loud"].equals(pets(CORRECTED)["loud"])
    assert openpyxl.load_workbook("new.xlsx").active["C2"].value == "=UPPER(B2)"


@pytest.mark.parametrize(
    "column",
    [
        np.array(["shelter", "kennel"])[GIVEN],
        2019 + GIVEN,
        np.r_[GIVEN[:-1], 7],
        np.r_[GIVEN[:-5], [None] * 5],
    ],
    ids=["a source", "a year", "with a slip", "with gaps"],
)
def test_a_column_that_may_be_a_fact_or_a_twin_needs_a_decision(column):
    frame = pets(other=column)[["s", "y", "other"]]
    frame.to_csv("t.csv", index=False)
    run("audit", "t.csv", *AUDIT)
    assert "--twin COL" in refused("apply", "a", "--out", "new.csv")
    old = pd.read_csv("t.csv")["other"]
    applied("t.csv", "new.csv", "--keep", "other")
    assert pd.read_csv("new.csv")["other"].equals(old)
    applied("t.csv", "new.csv", "--twin", "other")
    assert pd.read_csv("new.csv")["other"].equals(old[np.r_[1, 0, 2:ROWS]].reset_index(drop=True))


def test_columns_that_only_go_with_the_label_stay():
    near = {
        "truth": CORRECTED,
        "symptom": GIVEN ^ (np.arange(ROWS) % 7 == 3),
        "breed": 3 * GIVEN + np.arange(ROWS) % 2,
        "remark": ["odd", *[""] * (ROWS - 1)],
        "given_label": NAMES[GIVEN],
    }
    pets(**near)[["s", "y", *near]].to_csv("t.csv", index=False)
    assert applied("t.csv", "new.csv")["twins"] == []
    assert pd.read_csv("new.csv")[list(near)].equals(pd.read_csv("t.csv")[list(near)])


def test_a_column_that_knows_the_missing_labels_is_not_written_over():
    frame = pets(full=NAMES[GIVEN])[["s", "y", "full"]]
    frame.loc[[10, 11], "y"] = None
    frame.to_csv("t.csv", index=False)
    run("audit", "t.csv", *AUDIT)
    assert "--twin COL" in refused("apply", "a", "--out", "new.csv")


def test_a_table_whose_twins_changed_is_still_the_audited_one():
    pets().to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "y", "--check", ROWS, "--out", "a")
    sheet = pd.read_csv("a/check.csv", dtype=str)
    sheet.assign(true_label=NAMES[CORRECTED[sheet["row"].astype(int) - 1]]).to_csv("a/check.csv", index=False)
    assert applied("t.csv", "new.csv")["twins"] == ["code", "is_cat", "loud"]

    run("train", "new.csv", "--label", "y", "--audit", "a", "--out", "m.demur")
    assert list(demur.load("m.demur").kinds) == ["s", "legs", "odd"]
    run("audit", "new.csv", "--label", "y", "--answers", "a", "--out", "b")
    assert logged("b") == logged("a")
