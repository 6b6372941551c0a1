"""What spreadsheets do to the check sheets."""

import csv
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cli.commands import SCORED, codes, logged, read, refused, run, summary, table

from demur.workspace.sheet import exposed, read_answers, twins, write_workbook
from demur.workspace.vocabulary import Vocabulary

CHECK = Path("t-audit/check.csv")
WORKBOOK = Path("t-audit/check.xlsx")


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audited(data):
    data.to_csv("t.csv", index=False)
    run("audit", "t.csv", *SCORED, "--check", "40")
    return read(CHECK).assign(true_label=lambda lines: lines["truth"])


def assert_taken_in(lines):
    run("verify", "t-audit")
    assert logged() == dict(zip(lines["row"].astype(int) - 1, lines["truth"], strict=True))


@pytest.mark.parametrize("names", [("1.1", "1.10"), ("7", "007"), ("1-2", "01-02")], ids=str)
def test_merged_classes_are_refused_and_a_mark_mends_them(names):
    lines = audited(table(400, names=tuple(sorted(names))))
    assert "classes_rewritten" in codes(summary())
    lines.replace(names[1], names[0]).to_csv(CHECK, index=False)
    assert "with ! after each" in refused("verify", "t-audit")
    lines.assign(true_label=lines["truth"] + "!").to_csv(CHECK, index=False)
    assert_taken_in(lines)
    run("verify", "t-audit", "--more", 1)
    assert read(CHECK)["true_label"].tolist() == [*lines["truth"] + "!", ""]


def test_merged_classes_can_be_answered_in_the_workbook_but_not_as_numbers():
    lines = audited(table(400, names=("1.1", "1.10")))
    lines.replace("1.10", "1.1").assign(true_label="").to_csv(CHECK, index=False)
    lines.astype({"true_label": float}).to_excel(WORKBOOK, index=False)
    assert "made '1.1' out of another class" in refused("verify", "t-audit")
    lines.to_excel(WORKBOOK, index=False)
    assert_taken_in(lines)


def test_a_spreadsheet_cannot_merge_answers_that_were_taken_in():
    lines = audited(table(400, names=("1.1", "1.10")))
    lines.to_csv(CHECK, index=False)
    assert_taken_in(lines)
    lines.replace("1.10", "1.1").to_csv(CHECK, index=False)
    assert "alike" in refused("verify", "t-audit")


def test_an_answer_that_became_a_date_gets_advice():
    lines = audited(table(400, names=("1-2", "3-5")))
    lines.replace({"1-2": "02-Jan", "3-5": "05-Mar"}).to_csv(CHECK, index=False)
    assert "If a spreadsheet rewrote it" in refused("verify", "t-audit")


def test_which_classes_are_exposed():
    safe = ["0", "1", "-1", "+2", "0.5", "007", "true", "a-b", "may", "B-PER", "10+", "<=50K", "-", "12345678901"]
    assert exposed(safe) == []
    fragile = ["1-2", "3/4", "12:30", "mar-1", "SEPT2", "-ve", "=x", "123456789012", "2E5"]
    assert exposed(fragile) == fragile
    assert set(twins(["1234567890123456789", "1234567890123450000", "50%", "0.5", "(3)", "-3", "4"])) == {
        *("1234567890123456789", "1234567890123450000", "50%", "0.5", "(3)", "-3")
    }


def test_answers_in_other_spellings():
    cells = ["WAHR", "faux", "'1-2", "1-2!", "yes!", "yes!!", "vero", "!", ""]
    answers = read_answers(cells, Vocabulary(["True", "False", "1-2", "yes!", "vero"]))
    assert [answer for answer, _ in answers] == ["True", "False", "1-2", "1-2", "yes!", "yes!", "vero", None, None]


TEXTS = ["plain", "a, b", 'said "no"', "one;fine", "two\n7,lines,here", "x; y\nz;fine", "=1+1"]


@pytest.mark.parametrize(
    ("heading", "saved_as"),
    [([], "csv"), ([""], "csv"), (["true_label"], "xlsx")],
    ids=str,
)
def test_answers_beside_whole_lines_in_column_a_are_refused_with_advice(heading, saved_as):
    lines = audited(table(400).assign(id=lambda data: np.resize(TEXTS, 400) + data["id"], last=np.resize(TEXTS, 400)))
    header, *grid = [line.split(";") for line in CHECK.read_text("utf-8-sig").splitlines()]
    answers = dict(zip(lines["row"], lines["truth"], strict=True))
    for row in grid:
        number, _, rest = row[0].partition(",")
        if rest.startswith(","):
            row.append(answers[number])
    grid = [header + heading, *grid]
    if saved_as == "xlsx":
        book = openpyxl.Workbook()
        for row in grid:
            book.active.append(row)
        book.save(WORKBOOK)
    else:
        with CHECK.open("w", encoding="cp1252", newline="") as file:
            csv.writer(file, delimiter=";").writerows(grid)
    assert "may hold" in refused("audit", "t.csv", *SCORED)
    assert "split the lines" in refused("verify", "t-audit", "--more", "1")


def test_a_semicolon_in_a_text_is_no_answer():
    lines = audited(table(400).assign(**{"a;b": "one;other", "last": "one;fine"}))
    lines.assign(true_label="").to_csv(CHECK, index=False)
    assert "has no answers" in refused("verify", "t-audit")


def test_the_workbook_is_text_with_a_list_of_the_classes():
    texts = ["=1+1", "007", "<r>x</r>", "http://example.invalid", "\x01_x000D_", "😀" * 20_000]
    classes = [f'class, "{number}"' for number in range(500)]
    lines = pd.DataFrame({"row": "1", "true_label": "", "=text": texts})
    write_workbook(lines, Path("c.xlsx"), vocabulary=Vocabulary(classes))
    book = openpyxl.load_workbook("c.xlsx")
    sheet = book["check"]
    assert {(cell.data_type, cell.number_format) for row in sheet["A:C"][::2] for cell in row} == {("s", "@")}
    assert sheet["B2"].number_format == "@"
    assert [cell.value.strip() for cell in sheet["C"][1:5]] == texts[:4]
    assert 30_000 < len(sheet["C7"].value.encode("utf-16-le")) / 2 <= 32_767
    assert sheet.freeze_panes == "A2"
    (rule,) = sheet.data_validations.dataValidation
    assert (str(rule.sqref), rule.formula1) == ("B2:B7", "classes!$A$1:$A$502")
    assert [cell.value for cell in book["classes"]["A"]] == [*classes, "?", "other"]


@pytest.mark.slow
def test_the_workbook_stays_within_excels_columns():
    lines = pd.DataFrame([["x"] * 16_390], columns=["true_label", *map(str, range(16_389))], dtype=object)
    write_workbook(lines, Path("c.xlsx"), vocabulary=Vocabulary(["a"]))
    assert openpyxl.load_workbook("c.xlsx", read_only=True)["check"].max_column == 16_384


@pytest.mark.slow
def test_a_wide_table_with_a_long_cell():
    wide = pd.DataFrame(np.ones((100, 150), int)).add_prefix("c")
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.PerformanceWarning)
        lines = audited(pd.concat([table(100), wide], axis=1).assign(id="word " * 7_000))
        lines.to_csv(CHECK, index=False)
        run("verify", "t-audit", "--more", "1")
    assert 30_000 < read(CHECK)["id"].str.len().max() <= 32_767
    assert read("t-audit/rows.csv")["id"].str.len().min() >= 34_999
