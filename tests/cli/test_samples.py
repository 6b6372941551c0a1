"""The commands on mixed samples: shares of a new file, several files, weights and strict cuts."""

import json

import numpy as np
import pandas as pd
import pytest
from cli.commands import codes, read, refused, run, table

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

RATES = ("--flip-rate", "fine=0.1", "--flip-rate", "schön=0.3")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def write_sample(name, rows, second_class, seed):
    is_second = np.arange(rows) < second_class
    x = np.random.default_rng(seed).normal(5.0 * is_second)
    pd.DataFrame({"x": x, "w": np.where(is_second, 4, 1)}).to_csv(name, index=False)


def train(*options):
    table(3000)[["x", "label"]].to_csv("t.csv", index=False)
    return printed("train", "t.csv", "--label", "label", "--out", "m.demur", *options)


def holds(figure, truth):
    return figure["low"] <= truth <= figure["high"] and figure["high"] - figure["low"] < 0.25


def test_predict_gives_the_shares_of_a_file_with_or_without_weights_and_predictions():
    train()
    write_sample("new.csv", 2000, 100, seed=1)
    alone = printed("predict", "m.demur", "new.csv", "--shares")
    assert holds(alone["shares"]["schön"], 0.05)
    assert alone["out"] is None
    weighted = printed("predict", "m.demur", "new.csv", "--shares", "--weight", "w", "--out", "p.csv")
    assert holds(weighted["shares"]["schön"], 400 / 2300)
    assert len(read("p.csv")) == 2000
    assert "--out" in refused("predict", "m.demur", "new.csv")
    assert "--shares" in refused("predict", "m.demur", "new.csv", "--weight", "w", "--out", "q.csv")


def test_a_class_prior_estimated_from_the_file_moves_the_cut():
    train()
    write_sample("new.csv", 4000, 20, seed=1)
    run("predict", "m.demur", "new.csv", "--out", "plain.csv")
    run("predict", "m.demur", "new.csv", "--out", "shifted.csv", "--class-prior", "estimate")
    plain, shifted = ((read(name)["prediction"][20:] == "schön").sum() for name in ("plain.csv", "shifted.csv"))
    assert shifted < plain / 2


def test_unmix_gives_each_files_shares_and_a_model():
    for seed, count in enumerate((150, 700, 1200)):
        write_sample(f"run{seed}.csv", 1500, count, seed)
    files = ["run0.csv", "run1.csv", "run2.csv"]
    mixed = printed("unmix", *files, "--ignore", "w", "--out", "m.demur")
    assert [sample["shares"]["1"]["value"] for sample in mixed["samples"].values()] == pytest.approx(
        [0.1, 7 / 15, 0.8], abs=0.03
    )
    assert "not_a_mixture" not in codes(mixed)
    run("predict", "m.demur", "run1.csv", "--out", "p.csv")
    assert np.mean((read("p.csv")["prediction"] == "1") == (np.arange(1500) < 700)) > 0.98
    assert "two files or more" in refused("unmix", "run0.csv")


def test_weights_reach_audit_and_train():
    rows = table(4000)
    is_wrong = rows["label"] != rows["truth"]
    rows["w"] = np.where(is_wrong & (rows["truth"] == "schön"), 0.25, 1)
    rows[["x", "label", "w"]].to_csv("t.csv", index=False)
    wanted = pytest.approx(0.075 / 0.775, abs=0.03)
    audited = printed("audit", "t.csv", "--label", "label", "--weight", "w")
    assert audited["flip_rates"]["schön"]["value"] == wanted
    trained = printed("train", "t.csv", "--label", "label", "--weight", "w", "--out", "m.demur")
    assert trained["noise"]["flip_rates"]["schön"] == wanted
    assert list(trained["columns"]) == ["x"]


def test_an_uncertified_cut_accepts_more():
    cap = ("--max-false-positives", 0.005, "--positive", "schön", "--random-mistakes")
    certified = train(*cap)
    uncertified = train(*cap, "--uncertified")
    assert "rule_not_met" in codes(certified)
    assert certified["efficiency"]["schön"]["value"] < 0.2 < 0.8 < uncertified["efficiency"]["schön"]["value"]
    assert "--uncertified" in refused("train", "t.csv", "--label", "label", "--out", "n.demur", "--uncertified")


def test_evaluate_takes_a_class_prior_and_a_false_positive_rate():
    rows = table(6000)
    rows["guess"] = np.where(rows["x"] > 1, "schön", "fine")
    rows[["label", "guess", "x"]].to_csv("t.csv", index=False)
    model = ("--prediction", "guess", "--score", "x", "--positive", "schön")
    conditions = ("--class-prior", "schön=0.05", "--false-positive-rate", 0.1)
    judged = printed("evaluate", "t.csv", "--label", "label", *model, *RATES, *conditions)
    assert holds(judged["precision"], 0.05 / (0.05 + 0.95 * 0.1587))
    assert holds(judged["recall_at_fpr"], 0.9999)
    assert judged["class_prior"] == pytest.approx({"fine": 0.95, "schön": 0.05})
