"""Votes through the commands, as a column for each annotator and as a line for each vote."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import codes, read, refused, run, summary, table
from voting import CLASSES, SKILLS, crowd, error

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
    assert "label_spellings" in codes(summary("b"))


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
        (LONG[:5], "needs both"),
        ((*LONG, "--group", "seconds"), "which are the same item"),
    ],
)
def test_options_that_cannot_work_are_refused(arguments, message):
    assert message in refused("audit", *arguments)


FEW = DATA.votes[:150]
LISTS = [row.dropna().tolist() for _, row in FEW.iterrows()]
TALLIES = pd.DataFrame({name: (name == FEW).sum(axis=1) for name in CLASSES})
LISTED = ("--votes", "votes")
TALLIED = tuple(word for name in CLASSES for word in ("--tally", f"n_{name}"))


@pytest.mark.parametrize(
    ("file", "votes", "options"),
    [
        ("t.parquet", {"votes": LISTS}, LISTED),
        ("t.jsonl", {"votes": LISTS}, LISTED),
        ("t.csv", {"votes": LISTS}, LISTED),
        ("t.csv", {"votes": ["; ".join(votes) for votes in LISTS]}, LISTED),
        ("t.csv", TALLIES.add_prefix("n_").replace(0, None), TALLIED),
    ],
)
def test_lists_and_tallies_go_from_an_audit_to_a_corrected_table(file, votes, options):
    items = pd.DataFrame(votes).assign(note="the same")
    {"t.csv": partial(items.to_csv, index=False), "t.parquet": items.to_parquet}.get(
        file, partial(items.to_json, orient="records", lines=True)
    )(file)
    run("audit", file, *options, "--ignore", "note", "--out", "a")
    assert not set(votes) & set(read("a/check.csv").columns)
    run("apply", "a", "--out", "fixed.csv")
    fixed = read("fixed.csv")
    assert fixed.columns.tolist() == [*items, "label", "given_label", "label_source"]
    assert fixed["label"].tolist() == demur.combine_votes(demur.Votes.from_tallies(TALLIES)).labels.tolist()


def test_each_file_is_an_annotator_in_any_order_of_items():
    for name, votes in FEW.items():
        Path(name).mkdir()
        lines = pd.DataFrame({"note": [f"a note on the pet with the number {row}" for row in FEW.index], "pet": votes})
        lines.dropna().sample(frac=1, random_state=len(name)).to_csv(f"{name}/done.csv", index=False)
    files = [f"{name}/done.csv" for name in FEW]
    assert "add --item note." in refused("audit", *files, "--label", "pet")
    assert "Read as text: 'note'" in run("audit", *files, "--label", "pet", "--item", "note", "--out", "a").stderr
    votes = read("a/annotators.csv").set_index("annotator")["votes"].astype(int)
    assert votes[files].tolist() == FEW.count().tolist()
    run("apply", "a", "--out", "fixed.csv")
    assert len(read("fixed.csv")) == 150


def test_classes_say_which_values_are_votes():
    FEW.fillna("unsure").replace("bird", "NA").to_csv("wide.csv", index=False)
    assert "--classes" in refused("audit", *WIDE)
    run("audit", *WIDE, "--classes", "NA,cat,dog", "--out", "a")
    assert summary("a")["classes"] == ["NA", "cat", "dog"]
    assert read("a/annotators.csv")["votes"].astype(int).sum() == FEW.count().sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--votes", "bird", "--votes", "cat", "--votes", "dog"), "Give them to --tally"),
        (("--tally", "cat"), "once for each class"),
        (("--tally", "cat", "--tally", "a"), "row 1, which is no number of votes"),
        (("--label", "cat", "--gold", "dog"), "--gold is for votes"),
    ],
)
def test_tallies_that_cannot_be_read_are_refused(options, message):
    TALLIES.join(FEATURES).to_csv("t.csv", index=False)
    assert message in refused("audit", "t.csv", *options)


def test_gold_answers_reach_the_model_and_no_checker():
    known = np.where(np.arange(150) < 60, DATA.true[:150], None)
    FEW.assign(known=known).to_csv("wide.csv", index=False)
    run("audit", *WIDE, "--gold", "known", "--out", "a")
    assert "known" not in read("a/check.csv").columns
    written = pd.read_csv("a/annotators.csv", index_col="annotator")["accuracy"]
    taught = demur.combine_votes(FEW, gold=known).annotators["accuracy"]
    np.testing.assert_allclose(written[taught.index], taught, atol=1e-4)
    assert not np.allclose(taught, demur.combine_votes(FEW).annotators["accuracy"], atol=1e-3)

    FEW.assign(known=DATA.true[:150], model=DATA.true[:150]).to_csv("wide.csv", index=False)
    result = json.loads(run("evaluate", *WIDE, "--gold", "known", "--prediction", "model", "--json").stdout)
    assert result["accuracy"]["value"] > 0.97
