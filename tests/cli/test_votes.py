"""Votes through the commands, as a column for each annotator and as a line for each vote."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import codes, read, refused, run, summary, table
from voting import SKILLS, crowd, error

import demur
from demur.report.pages.audit import folder_page
from demur.workspace.folder import AuditFolder

DATA = crowd(600, 0, answered=0.9)
WIDE = ("wide.csv", *(word for name in SKILLS for word in ("--votes", name)))
LONG = ("long.csv", "--item", "item", "--annotator", "annotator", "--label", "label")
EITHER = pytest.mark.parametrize("source", [WIDE, LONG], ids=["wide", "long"])
FEATURES = pd.DataFrame(DATA.X.round(3), columns=["a", "b", "c"])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FEATURES.join(DATA.votes).to_csv("wide.csv", index=False)
    long = DATA.long.join(FEATURES, on="item")
    long.assign(seconds=np.random.default_rng(0).integers(99, size=len(long))).to_csv("long.csv", index=False)


def page_of(path):
    folder = AuditFolder.open(Path(path))
    return folder_page(folder.standing(), folder.cells)


def answer(folder):
    sheet = read(f"{folder}/check.csv")
    sheet["true_label"] = DATA.true[sheet["row"].astype(int) - 1]
    sheet.to_csv(f"{folder}/check.csv", index=False)


@EITHER
def test_an_audit_gives_the_librarys_table_of_annotators(source):
    printed = run("audit", *source, "--out", "a").stdout
    assert "unknown without a spot check" in printed
    expected = demur.combine_votes(DATA.votes, FEATURES, random_state=0).annotators
    written = pd.read_csv("a/annotators.csv", index_col="annotator").loc[expected.index]
    figures = ["votes", "accuracy", "low", "high"]
    assert written.columns[:4].tolist() == figures
    np.testing.assert_allclose(written[figures], expected[figures], atol=1e-4)
    assert len(read("a/annotator-flips.csv")) == 4 * 3
    assert read("a/next-votes.csv")["expected_gain"].astype(float).is_monotonic_decreasing
    assert "How good each annotator is" in page_of("a")


@EITHER
def test_from_votes_to_a_corrected_table_and_a_model(source):
    run("audit", *source, "--out", "a", "--check", 100)
    answer("a")
    run("verify", "a", "--next", 40)
    answer("a")
    run("verify", "a")
    assert set(read("a/annotators.csv")["basis"]) == {"spot-check"}
    assert "What the review has changed" in page_of("a")

    run("apply", "a", "--out", "fixed.csv")
    fixed = read("fixed.csv")
    assert len(fixed) == 600
    assert error(fixed["label"], DATA.true) < error(fixed["given_label"], DATA.true) < error(DATA.majority, DATA.true)

    run("train", *source, "--audit", "a", "--out", "model.demur")
    FEATURES.to_csv("new.csv", index=False)
    run("predict", "model.demur", "new.csv", "--out", "predicted.csv")
    assert error(read("predicted.csv")["prediction"], DATA.true) < 0.1


def test_evaluate_takes_votes():
    predicted = np.where(np.arange(600) % 5 == 0, "dog", DATA.true)
    DATA.votes.assign(model=predicted).to_csv("wide.csv", index=False)
    accuracy = json.loads(run("evaluate", *WIDE, "--prediction", "model", "--json").stdout)["accuracy"]
    assert accuracy["low"] < np.mean(predicted == DATA.true) < accuracy["high"]


def test_an_audits_answers_follow_their_items_unless_the_votes_are_others():
    run("audit", *WIDE, "--out", "a", "--check", 100)
    answer("a")
    items = FEATURES.join(DATA.votes).assign(model=np.where(np.arange(600) % 5 == 0, "dog", DATA.true))
    evaluate = ("evaluate", *WIDE, "--prediction", "model", "--audit", "a", "--json")
    results = []
    for rows in items, items.sort_values("a"), items[:50:-1]:
        rows.to_csv("wide.csv", index=False)
        results.append(json.loads(run(*evaluate).stdout))
    assert [result["basis"] for result in results] == ["spot-check"] * 3
    assert results[1]["accuracy"]["value"] == pytest.approx(results[0]["accuracy"]["value"])
    items.assign(poor="dog").to_csv("wide.csv", index=False)
    assert "These votes are not those" in refused(*evaluate)


def test_what_differs_within_an_item_is_no_feature():
    assert "differ within an item: 'seconds'" in run("audit", *LONG, "--out", "a").stderr
    assert "seconds" not in read("a/rows.csv")


def test_votes_as_people_save_them_give_the_same():
    run("audit", *WIDE, "--out", "a", "--ignore", "a", "--ignore", "b", "--ignore", "c")
    saved = DATA.votes.fillna("NA").assign(poor=lambda votes: votes["poor"].str.upper())
    saved.to_csv("wide.csv", index=False, sep=";")
    run("audit", *WIDE, "--out", "b")
    assert read("b/annotators.csv").equals(read("a/annotators.csv"))
    assert "abstentions" in codes(summary("b"))


def test_the_report_stays_small_with_thousands_of_annotators_and_their_names_stay_text():
    long = crowd(2500, 1).long
    long["annotator"] = [f"=<b>{number}" for number in np.random.default_rng(0).integers(3000, size=len(long))]
    long.to_csv("long.csv", index=False)
    run("audit", *LONG, "--out", "a")
    page = page_of("a")
    assert len(page) < 300_000
    assert "=&lt;b&gt;" in page
    assert "=<b>" not in page
    names = read("a/annotators.csv")["annotator"]
    assert len(names) == long["annotator"].nunique()
    assert not names.str.startswith("=").any()


def test_by_writes_the_table_for_its_slices():
    table().assign(source=["north", "south", "east"] * 500).to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "label", "--scores", "p", "--by", "source")
    assert read("t-audit/annotators.csv").set_index("annotator")["votes"].to_dict() == dict.fromkeys(
        ["north", "south", "east"], "500"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("wide.csv", "--votes", "good"), "once for each annotator"),
        ((*WIDE, "--label", "a"), "the label is made from the votes"),
        ((*WIDE, "--item", "a"), "Choose one"),
        ((*WIDE, "--trusted", "cat"), "--trusted does not go with --votes"),
        (LONG[:5], "needs all of"),
        ((*LONG, "--group", "seconds"), "which are the same item"),
    ],
)
def test_options_that_cannot_work_are_refused(arguments, message):
    assert message in refused("audit", *arguments)
