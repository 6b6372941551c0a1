"""`demur compare`, from the first sheet to the verdict."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cli.commands import read, refused, run

import demur

COMPARE = ("compare", "t.csv", "--a", "old", "--b", "new", "--ignore", "truth")


@pytest.fixture
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    true = rng.random(1200) < 0.3
    columns = {"truth": true, "old": true ^ (rng.random(1200) < 0.2), "new": true ^ (rng.random(1200) < 0.07)}
    table = pd.DataFrame({name: np.where(values, "spam", "ham") for name, values in columns.items()})
    table.insert(0, "text", [f"=message {number}" for number in rng.permutation(1200)])
    table.insert(1, "length", rng.integers(10, 900, 1200))
    table.to_csv("t.csv", index=False)
    return table


def filled(path, labels, **to_csv):
    sheet = read(path)
    sheet["true_label"] = labels["truth"].to_numpy()[sheet["row"].astype(int) - 1]
    sheet.to_csv(path, index=False, **to_csv)
    return sheet


def result(*arguments):
    return json.loads(run(*COMPARE, *arguments, "--json").stdout)


def test_the_workbook_hides_the_labels_and_its_answers_give_the_librarys_figures(labels):
    assert "t-compare.xlsx has 150 rows to check" in run(*COMPARE).stdout
    book = openpyxl.load_workbook("t-compare.xlsx")
    header, *lines = book["check"].iter_rows()
    assert [cell.value for cell in header] == ["row", "true_label", "text", "length"]
    assert {line[2].data_type for line in lines} == {"s"}
    for row, answer, *_ in lines:
        answer.value = labels["truth"][int(row.value) - 1].upper()
    book.save("t-compare.xlsx")

    plan = demur.plan_comparison(labels["old"], labels["new"])
    expected = plan.resolve(labels["truth"].to_numpy()[plan.rows])
    found = result("--answers", "t-compare.xlsx")
    assert (found["better"], found["difference"]) == ("new", expected.difference._asdict())
    assert found["a"] == {"name": "old", **expected.a._asdict()}
    assert "new is more accurate than old" in run(*COMPARE, "--answers", "t-compare.xlsx").stdout
    assert "may hold answers" in refused(*COMPARE)


def test_further_sheets_go_on_from_the_first_however_it_is_saved(labels):
    run(*COMPARE, "--check", 40, "--out", "one.csv")
    first = filled("one.csv", labels)
    first.sort_values("length").to_csv("one.csv", index=False, sep=";")
    assert result("--answers", "one.csv", "--more", 60, "--out", "two.csv")["checked"] == 40
    second = filled("two.csv", labels)
    planned = demur.plan_comparison(labels["old"], labels["new"], size=100).rows + 1
    assert [*first["row"], *second["row"]] == list(map(str, planned))
    assert result("--answers", "two.csv", "--answers", "one.csv")["checked"] == 100
    assert "do not hold the rows" in refused(*COMPARE, "--answers", "two.csv", "--seed", 1)


def test_spellings_of_a_class_are_no_disagreement(labels):
    labels.assign(new=labels["old"].str.upper()).to_csv("t.csv", index=False)
    run(*COMPARE, "--out", "one.csv")
    filled("one.csv", labels)
    assert "give every row the same label" in run(*COMPARE, "--answers", "one.csv").stdout


def test_a_sheet_that_does_not_fit_is_refused(labels):
    run(*COMPARE, "--out", "one.csv")
    assert "has no answers" in refused(*COMPARE, "--answers", "one.csv")
    sheet = filled("one.csv", labels)
    sheet.assign(row=sorted(sheet["row"])).to_csv("sorted.csv", index=False)
    assert "does not hold its rows' own cells" in refused(*COMPARE, "--answers", "sorted.csv")
    sheet.assign(true_label="spma").to_csv("typo.csv", index=False)
    assert "The nearest is 'spam'" in refused(*COMPARE, "--answers", "typo.csv")
    sheet.assign(true_label="?").to_csv("unsure.csv", index=False)
    assert "Make them agree" in refused(*COMPARE, "--answers", "one.csv", "--answers", "unsure.csv")
    labels.assign(new=labels["truth"]).to_csv("t.csv", index=False)
    assert "do not hold the rows" in refused(*COMPARE, "--answers", "one.csv")


def test_classes_that_a_spreadsheet_rewrites_need_a_workbook(labels):
    labels.replace({"spam": "1.10", "ham": "1.1"}).to_csv("t.csv", index=False)
    assert "Use .xlsx" in refused(*COMPARE, "--out", "one.csv")
    run(*COMPARE, "--out", "one.xlsx")
    pd.read_excel("one.xlsx", engine="calamine").assign(true_label=1.1).to_csv("one.csv", index=False)
    assert "out of another class" in refused(*COMPARE, "--answers", "one.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--more", 5), "--more goes on from"),
        (("--out", "t.csv"), "would overwrite the input"),
        (("--out", "sheet.txt"), "must end in .xlsx or .csv"),
        (("--label", "OLD"), "a different column"),
        (("--ignore", "text", "--ignore", "length"), "no other column"),
        (("--answers", "absent.xlsx"), "absent.xlsx"),
    ],
)
def test_options_that_cannot_work_are_refused(labels, arguments, message):
    assert message in refused(*COMPARE, *arguments)
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_three_labellers_are_ranked_and_second_looks_may_differ(labels):
    labels.assign(rule=np.where(labels["length"] > 700, "spam", "ham")).to_csv("t.csv", index=False)
    run(*COMPARE, "--b", "rule", "--check", 100, "--out", "one.csv")
    sheet = filled("one.csv", labels)
    assert "rule" not in sheet
    again = sheet["row"].duplicated().idxmax()
    sheet.loc[again, "true_label"] = {"ham": "spam", "spam": "ham"}[sheet["true_label"][again]]
    sheet.to_csv("one.csv", index=False)
    found = result("--b", "rule", "--answers", "one.csv")
    assert [one["labeller"] for one in found["ranking"]] == ["new", "old", "rule"]
    assert (found["checked"], len(found["differences"])) == (100, 3)
    assert "old less rule" in run(*COMPARE, "--b", "rule", "--answers", "one.csv").stdout
