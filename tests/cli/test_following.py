"""With --audit, a person's answers follow their rows into the table that `train` or `evaluate` is given."""

import json

import numpy as np
import pandas as pd
import pytest
from cli.commands import read, refused, run

import demur

GUESS = ("--label", "label", "--prediction", "guess", "--positive", "dog")
KNOWN_BY = {
    "id": ("--id", "id", "--scores", "p"),
    "features": ("--ignore", "id", "--ignore", "p", "--jobs", 1),
    "other cells": ("--scores", "p"),
}


def pets(rows=600, seed=0):
    """A rule labels every dog of high `b` a cat, which no flip rate describes. `guess` is always right."""
    rng = np.random.default_rng(seed)
    is_dog = rng.random(rows) < 0.5
    a, b = rng.normal(size=rows) + 6 * is_dog, rng.normal(size=rows)
    said_dog = is_dog & (b < 0.3)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D")
    columns = {"id": 1000 * seed + np.arange(rows), "a": a.round(4), "b": b.round(4), "day": days.strftime("%d %b %Y")}
    names = np.array(["cat", "dog"])
    chance = np.clip(said_dog + rng.normal(0, 0.1, rows), 0.01, 0.99).round(4)
    return pd.DataFrame(columns).assign(p=chance, label=names[said_dog.astype(int)], guess=names[is_dog.astype(int)])


PETS = pets().sort_values("label", kind="stable", ignore_index=True)  # so the labels say nothing of the order


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answered(*options, table=PETS):
    """An audit whose sheet is filled in, and that `verify` has not read."""
    table.drop(columns="guess").to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "label", "--check", 150, *options)
    sheet = read("t-audit/check.csv")
    truth = table["guess"].to_numpy()[sheet["row"].astype(int) - 1]
    sheet.assign(true_label=truth).to_csv("t-audit/check.csv", index=False)


def evaluated(table, *options):
    table.to_csv("u.csv", index=False)
    return json.loads(run("evaluate", "u.csv", *GUESS, "--audit", "t-audit", "--json", *options).stdout)


@pytest.mark.parametrize("known_by", KNOWN_BY)
def test_answers_follow_their_rows_into_a_sorted_shortened_or_lengthened_table(known_by):
    answered(*KNOWN_BY[known_by])
    same = evaluated(PETS)
    assert same["basis"] == "spot-check"
    assert same["accuracy"]["uncorrected"] < 0.85 < 0.95 < same["accuracy"]["value"]
    for table in PETS.sort_values(["label", "b"]), PETS.sample(frac=1, random_state=0):
        assert evaluated(table)["accuracy"]["value"] == pytest.approx(same["accuracy"]["value"])
    for table in PETS.sample(450, random_state=0), pd.concat([pets(10, seed=1), PETS]):
        other = evaluated(table)
        assert (other["basis"], other["rows"]) == ("spot-check", len(table))
        assert other["accuracy"]["value"] > 0.95


def test_the_ids_alone_will_do_but_not_for_rows_whose_features_changed():
    answered("--id", "id", "--ignore", "p", "--jobs", 1)
    shuffled = PETS.sample(frac=1, random_state=0)
    whole = evaluated(PETS)["accuracy"]
    for options in (), ("--id", "id"), ("--ignore", "id"):
        assert evaluated(shuffled[["id", "label", "guess"]], *options)["accuracy"]["value"] == pytest.approx(
            whole["value"]
        )
    pets(seed=1).assign(id=PETS["id"]).to_csv("u.csv", index=False)
    assert "not known to be the checked rows" in refused("evaluate", "u.csv", *GUESS, "--audit", "t-audit")


def test_sorted_labels_are_not_taken_for_the_audited_rows():
    answered(*KNOWN_BY["id"])
    PETS.sort_values(["label", "b"])[["label", "guess"]].to_csv("u.csv", index=False)
    shown = run("evaluate", "u.csv", *GUESS, "--audit", "t-audit", status=2)
    assert "not known to be the checked rows" in shown.stderr


@pytest.mark.parametrize("model", ["blend", "reject-svm"])
def test_a_model_learns_from_the_answers_in_a_sorted_table(model):
    answered("--id", "id", "--ignore", "p", "--ignore", "day", "--jobs", 1)
    PETS.sort_values("a")[["id", "a", "b", "label"]].to_csv("u.csv", index=False)
    options = ("--label", "label", "--audit", "t-audit", "--model", model, "--out", "m.demur", "--jobs", 1, "--json")
    result = json.loads(run("train", "u.csv", *options).stdout)
    new = pets(1000, seed=2)
    labels, abstained = demur.load("m.demur").predict(new, return_abstained=True)
    error = np.mean((labels != new["guess"])[~abstained])
    assert (result["basis"], list(result["columns"])) == ("spot-check", ["a", "b"])
    assert error <= result["error"]["high"]
    assert error < 0.03 or model != "blend"  # an SVM learns only the rates


@pytest.mark.parametrize("command", [("train", "--label", "label", "--out", "m.demur"), ("evaluate", *GUESS)])
def test_an_id_names_each_row_once(command):
    PETS.assign(id=PETS["id"].mask(PETS.index == 4, PETS["id"][0])).to_csv("u.csv", index=False)
    assert f"repeats '{PETS['id'][0]}' in row 5" in refused(*command, "u.csv", "--id", "id")
    PETS.assign(id=PETS["id"].mask(PETS.index == 4)).to_csv("u.csv", index=False)
    assert "is empty in row 5" in refused(*command, "u.csv", "--id", "id")
