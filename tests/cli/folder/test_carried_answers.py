"""Answers outlive the version of the table that they were given for."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from cli.commands import SCORED, logged, read, refused, run, summary, table

OLD = table(1000)
AUDIT = ("audit", "new.csv", *SCORED, "--id", "id", "--answers", "t-audit", "--check", 60)


def fill(folder):
    sheet = read(f"{folder}/check.csv")
    sheet.assign(true_label=sheet["truth"]).to_csv(f"{folder}/check.csv", index=False)
    return sheet["id"]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Made without --id, as a folder of format 1 was. Its last round is only in the sheet."""
    home = tmp_path_factory.mktemp("old")
    OLD.to_csv(home / "t.csv", index=False)
    run("audit", home / "t.csv", *SCORED, "--check", 150, "--out", home / "t-audit")
    fill(home / "t-audit")
    run("verify", home / "t-audit", "--next", 30)
    return home / "t-audit", fill(home / "t-audit")


@pytest.fixture(autouse=True)
def checked(audited, tmp_path, monkeypatch):
    """The IDs that have an answer."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(audited[0], "t-audit")
    return audited[1]


def carried(new):
    new.to_csv("new.csv", index=False)
    shown = run(*AUDIT, "--json")
    return json.loads(shown.stdout), shown.stderr


def answers_by_id(new, folder="new-audit"):
    return {new["id"].iloc[position]: answer for position, answer in logged(folder).items()}


def holds(result, new):
    return result["wrong_share"]["low"] <= np.mean(new["label"] != new["truth"]) <= result["wrong_share"]["high"]


def test_answers_follow_their_items_through_removal_and_reordering(checked):
    new = OLD.sample(frac=0.9, random_state=1)
    result, said = carried(new)
    kept = new[new["id"].isin(checked)]
    assert answers_by_id(new) == dict(zip(kept["id"], kept["truth"], strict=True))
    assert f"{len(kept)} of the 180 answers" in said
    assert result["basis"] == "spot-check"
    assert result["check"]["rows_unsure"] == 0
    assert holds(result, new)
    assert result["wrong_share"]["high"] - result["wrong_share"]["low"] < 0.12


def test_added_rows_widen_the_interval_until_draws_reach_them():
    added = table(500, seed=1).assign(label=lambda rows: np.where(rows["x"] > 0, "schön", "fine"))
    new = pd.concat([added, OLD], ignore_index=True)
    before, _ = carried(new)
    assert before["wrong_share"]["high"] - before["wrong_share"]["low"] > 1 / 3
    fill("new-audit")
    run("verify", "new-audit")
    after = summary("new-audit")
    assert after["wrong_share"]["high"] - after["wrong_share"]["low"] < 0.25
    assert holds(before, new)
    assert holds(after, new)

    new[::-1].to_csv("third.csv", index=False)
    run("audit", "third.csv", *SCORED, "--id", "id", "--answers", "new-audit")
    assert answers_by_id(new[::-1], "third-audit") == answers_by_id(new)
    assert holds(summary("third-audit"), new)


@pytest.mark.parametrize("mending", ["corrected", "removed"])
def test_draws_whose_mistakes_were_mended_stop_measuring(checked, mending):
    found_wrong = OLD["id"].isin(checked) & (OLD["label"] != OLD["truth"])
    new = OLD[~found_wrong] if mending == "removed" else OLD.assign(label=OLD["label"].mask(found_wrong, OLD["truth"]))
    result, said = carried(new)
    assert "review_not_measured" in said
    assert result["basis"] == "labels"
    assert len(answers_by_id(new)) == new["id"].isin(checked).sum()
    run("verify", "new-audit", "--fail-above", 0.9, status=1)
    fill("new-audit")
    run("verify", "new-audit", "--fail-above", 0.9)
    assert holds(summary("new-audit"), new)


def test_draws_go_on_measuring_after_changes_that_did_not_follow_them():
    flipped = np.random.default_rng(1).random(len(OLD)) < 0.12
    new = OLD.assign(label=OLD["label"].mask(flipped, OLD["label"].map({"fine": "schön", "schön": "fine"})))
    result, _ = carried(new)
    assert result["basis"] == "spot-check"
    assert holds(result, new)


def test_an_id_that_now_stands_for_another_item_loses_its_answer(checked):
    new = OLD.drop(columns="truth").assign(x=OLD["x"].mask(OLD["id"] == checked[0], 99))
    _, said = carried(new)
    assert "items_changed" in said
    assert set(answers_by_id(new)) == set(checked[1:])


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (OLD.assign(id=OLD["id"].sample(frac=1, random_state=0).to_numpy()), "same cells"),
        (table(1000, seed=1), "same cells"),
        (OLD.assign(id=OLD["id"].replace({"item-0-9": "item-0-2"})), "repeats 'item-0-2' in row 9"),
        (OLD.assign(id=OLD["id"].replace({"item-0-9": ""})), "is empty in row 9"),
    ],
)
def test_ids_that_cannot_match_the_rows_are_refused(new, words):
    run("verify", "t-audit")
    new.to_csv("new.csv", index=False)
    assert words in refused(*AUDIT)


@pytest.mark.parametrize("options", [(), ("--id", "id")], ids=["by cells", "by ID"])
def test_answers_follow_the_features_whatever_the_format_and_the_ignored_columns(options):
    features = ("--label", "label", "--ignore", "truth", "--ignore", "p", "--ignore", "seen", *options)
    old = table(120).assign(seen="monday")
    old.to_csv("old.csv", index=False)
    run("audit", "old.csv", *features, "--check", 30, "--jobs", 1)
    sheet = read("old-audit/check.csv")  # which shows no ignored column
    sheet["true_label"] = old.set_index("id")["truth"][sheet["id"]].to_numpy()
    sheet.to_csv("old-audit/check.csv", index=False)
    checked = sheet["id"]
    new = old.assign(seen="friday", x=old["x"].mask(old["id"] == checked[0], 99))[::-1]
    new.to_parquet("new.parquet", index=False)
    run("audit", "new.parquet", *features, "--answers", "old-audit", "--jobs", 1)
    assert answers_by_id(new) == old.set_index("id")["truth"][checked[1:]].to_dict()


def test_a_column_that_changed_throughout_is_named_and_can_be_ignored(checked):
    run("verify", "t-audit")
    new = OLD.assign(x=OLD["x"] * 100)
    new.to_csv("new.csv", index=False)
    assert "Most cells differ in 'x'" in refused(*AUDIT)
    run(*AUDIT, "--ignore", "x")
    assert set(answers_by_id(new)) == set(checked)
    fill("new-audit")
    run("verify", "new-audit")
    assert "has answers" in refused(*AUDIT, "--ignore", "x")
    assert "has answers" in refused(*AUDIT, "--out", "t-audit")
