import json
from dataclasses import asdict

import numpy as np
import pytest
from cli.commands import SCORED, codes, read, refused, run, table

import demur

BASE = ("evaluate", "t.csv", "--label", "label", "--prediction", "guess")
RATES = ("--flip-rate", "FINE=0.1", "--flip-rate", "schön=0.3")
NOISE = demur.NoiseModel.from_flip_rates({"fine": 0.1, "schön": 0.3})


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table().assign(guess=lambda rows: np.where(rows["x"] > 1.2, "schön", "fine"))
    frame.drop(columns="truth").to_csv("t.csv", index=False)
    return frame


def evaluate(*options):
    return json.loads(run(*BASE, *options, "--json").stdout)


def holds(result, data):
    return result["accuracy"]["low"] <= (data["guess"] == data["truth"]).mean() <= result["accuracy"]["high"]


def test_known_rates_give_what_the_library_gives(data):
    result = evaluate(*RATES, "--score", "x", "--positive", "schön")
    judged = demur.evaluate(data["label"], data["guess"], scores=data["x"], noise=NOISE, pos_label="schön")
    assert (result["basis"], result["noise"]["source"], result["rows"]) == ("known-rates", "flip-rates", 1500)
    assert all(result[name] == pytest.approx(asdict(one)) for name, one in judged.measures.items())
    assert result["by_class"]["schön"]["recall"] == result["recall"]
    text = run(*BASE, *RATES).stdout
    assert f"{judged.accuracy.value:.3f}" in text
    assert "from the flip rates given" in text
    assert "--positive" in text


def test_the_noise_is_estimated_from_the_other_columns(data):
    result = evaluate("--ignore", "id", "--ignore", "p")
    assert (result["basis"], result["noise"]["source"]) == ("labels", "columns")
    assert holds(result, data)
    assert "the columns 'x'." in result["rests_on"]
    assert result["accuracy"]["low"] < result["accuracy"]["uncorrected"] == result["accuracy"]["value"]


@pytest.mark.parametrize(("column", "positive"), [("p", "schön"), ("q", "fine"), ("p_fine", "schön")])
def test_the_noise_is_estimated_from_the_score_of_either_class(data, column, positive):
    data.assign(q=1 - data["p"], p_fine=1 - data["p"])[["label", "guess", column]].to_csv("t.csv", index=False)
    result = evaluate("--score", column, "--positive", positive, "--random-mistakes")
    assert result["noise"]["source"] == "scores"
    assert holds(result, data)
    assert result["roc_auc"]["value"] > 0.95
    assert result["noise"]["flip_rates"] == pytest.approx({"fine": 0.1, "schön": 0.3}, abs=0.05)


def test_an_audit_lends_its_spot_check_to_the_same_rows_and_its_rates_to_others(data):
    run("audit", "t.csv", *SCORED, "--check", "100")
    assert evaluate("--audit", "t-audit")["basis"] == "labels"
    check = read("t-audit/check.csv")
    check.assign(true_label=data["truth"].to_numpy()[check["row"].astype(int) - 1]).to_csv(
        "t-audit/check.csv", index=False
    )
    run("verify", "t-audit")
    result = evaluate("--audit", "t-audit")
    assert (result["basis"], result["noise"]["source"]) == ("spot-check", "audit")
    assert holds(result, data)
    table(seed=1).assign(guess=lambda rows: rows["truth"]).to_csv("t.csv", index=False)
    result = evaluate("--audit", "t-audit")
    assert result["basis"] == "checked-rates"
    assert "which is of other rows" in result["rests_on"]


def test_checked_labels_in_a_column_are_a_spot_check(data):
    data.assign(truth=data["truth"].where(data.index % 8 == 0)).to_csv("t.csv", index=False)
    result = evaluate("--score", "p", "--positive", "schön", "--estimate-from", "scores", "--true-labels", "truth")
    assert result["basis"] == "spot-check"
    assert holds(result, data)


def test_abstentions_weights_and_a_second_model(data):
    unsure, rival = abs(data["x"] - 1.2) < 0.3, np.where(data["x"] > 0, "schön", "fine")
    changed = data.assign(guess=data["guess"].mask(data.index < 10), unsure=unsure, rival=rival, w=data.index % 3)
    changed.to_csv("t.csv", index=False)
    options = (*RATES, "--abstained", "unsure", "--against", "rival", "--weight", "w", "--reject-cost", "0.2")
    result = evaluate(*options)
    answered = np.average(~unsure & (data.index >= 10), weights=changed["w"])
    assert result["answered"]["value"] == pytest.approx(answered)
    assert result["difference"]["accuracy"]["low"] > 0 > result["difference"]["expected_cost"]["high"]
    assert "A is more accurate" in run(*BASE, *options).stdout


def test_one_is_the_positive_class_and_a_misfit_is_told(data):
    ones = (data["label"] == "schön").astype(int)
    data.assign(label=ones, guess=ones.astype(float)).to_csv("t.csv", index=False)
    result = run(*BASE, "--flip-rate", "0=0.1", "--flip-rate", "1=0.2", "--json")
    summary = json.loads(result.stdout)
    assert summary["positive"] == "1"
    assert codes(summary) == ["prediction_is_label", "noise_misfit"]
    assert "does not fit" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((*RATES, "--audit", "x"), "Choose one"),
        ((*RATES, "--trusted", "fine"), "--trusted is for estimating"),
        (RATES[:2], "one --flip-rate for each"),
        (("--flip-rate", "fine=10%"), "LABEL=RATE"),
        (("--flip-rate", "fine=0.6", "--flip-rate", "schön=0.5"), "sum to less than 1"),
        ((*RATES, "--score", "p"), "needs --positive"),
        ((*RATES, "--average", "binary"), "--positive"),
        ((*RATES, "--positive", "schon"), "Did you mean 'schön'"),
        ((*RATES, "--against", "id"), "'item-0-1' in row 1"),
        ((*RATES, "--against", "label"), "two options"),
        (("--estimate-from", "scores"), "nothing to estimate the noise from"),
        (("--audit", "nowhere"), "nowhere"),
    ],
)
def test_bad_input_is_refused(data, options, message):
    assert message in refused(*BASE, *options)
