import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import codes, refused, run, table

import demur

TRAIN = ("train", "t.csv", "--label", "label", "--out", "m.demur", "--jobs", 1)
RATES = ("--flip-rate", "fine=0.1", "--flip-rate", "schön=0.3")


def rows(count, seed):
    """Classes that overlap a little, so that there is an error to estimate."""
    frame = table(count, seed).drop(columns="p")
    return frame.assign(x=(frame["x"] - 1.5 * (frame["truth"] == "schön")).round(3))


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows(1000, 0).drop(columns="truth").to_csv("t.csv", index=False)


def trained(*options):
    return json.loads(run(*TRAIN, "--json", *options).stdout)


def on_new_rows():
    new = rows(4000, 1)
    labels, abstained = demur.load("m.demur").predict(new.drop(columns="id"), return_abstained=True)
    return new["truth"].to_numpy(), labels, abstained


@pytest.mark.parametrize(
    "options",
    [("--reject-cost", 0.15, "--random-mistakes"), ("--model", "svc", *RATES), ("--model", "reject-svm", *RATES)],
)
def test_the_figures_hold_on_the_true_labels_of_new_rows(options):
    result = trained(*options)
    truth, labels, abstained = on_new_rows()
    assert result["error"]["low"] <= np.mean((labels != truth)[~abstained]) <= result["error"]["high"]
    assert result["error"]["uncorrected"] > result["error"]["high"]
    assert abstained.mean() == pytest.approx(result["abstention_rate"]["value"], abs=0.06)
    assert result["columns"] == {"x": "number"}
    assert "id_column" in codes(result)


def test_a_cap_on_false_positives_holds():
    assert trained("--max-false-positives", 0.1, "--positive", "SCHÖN", *RATES)["rule"]["met"]
    truth, labels, _ = on_new_rows()
    assert np.mean(labels[truth == "fine"] == "schön") < 0.1 < 0.7 < np.mean(labels[truth == "schön"] == "schön")


def test_predict_writes_nothing_by_a_cap_that_cannot_be_met():
    run(*TRAIN)
    saved = demur.load("m.demur")
    with pytest.warns(demur.DemurWarning):
        assert not saved.estimator.set_params(rule=demur.rules.ErrorCap(0.001)).decision_.met
    demur.save(saved, "m.demur")
    assert "cap cannot be met" in run("predict", "m.demur", "t.csv", "--out", "p.csv", status=1).stderr
    assert not Path("p.csv").exists()


def test_a_class_that_is_never_answered_has_no_error():
    rng = np.random.default_rng(0)
    unclear = rng.random(1000) < 0.3
    label = np.where(unclear & (rng.random(1000) < 0.4), "schön", "fine")
    rows(1000, 0)[["x"]].assign(x=rng.random(1000) + 5 * unclear, label=label).to_csv("t.csv", index=False)
    options = ("--trust-labels", "--reject-cost", 0.1)
    by_class = trained(*options)["error_by_class"]
    assert (by_class["fine"]["value"], by_class["schön"]["value"]) == (0, None)
    shown = run(*TRAIN, *options).stdout
    assert "error on 'fine'" in shown
    assert "error on 'schön'" not in shown


def test_trusted_labels_are_not_corrected():
    result = trained("--trust-labels", "--abstain-budget", 0.2, "--class-prior", "fine=0.5")
    assert result["basis"] == "given-labels"
    assert result["error"]["value"] == pytest.approx(result["error"]["uncorrected"])
    assert 0.1 < result["at_class_prior"]["abstention_rate"] < 0.2


@pytest.mark.parametrize("model", ["blend", "reject-svm"])
def test_an_audit_brings_its_spot_check(model):
    frame = rows(600, 0)
    frame.assign(truth=frame["truth"].where(frame.index < 200)).to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "label", "--true-labels", "truth", "--jobs", 1)
    assert trained("--audit", "t-audit", "--ignore", "truth", "--model", model)["basis"] == "spot-check"


@pytest.mark.parametrize(
    "options, words",
    [
        (("--model", "forest"), "--model must be"),
        (("--model", "svc", "--reject-cost", 0.1), "does not take --reject-cost"),
        (("--model", "reject-svm", "--minmax"), "does not take --minmax"),
        (("--error-cost", "fine=2", "--max-error", 0.1), "different rules"),
        (("--max-false-positives", 0.1), "needs --positive"),
        (("--positive", "fine"), "only goes with"),
        (("--max-error", 0), "between 0 and 1"),
        (("--reject-cost", 0), "above 0"),
        (("--error-cost", "fien=2"), "Did you mean 'fine'"),
        (("--error-cost", "2"), "LABEL=COST"),
        (("--class-prior", "fine=1.5"), "sum to 1"),
        (("--flip-rate", "fine=0.1"), "for each of"),
        (("--flip-rate", "fine=0.1", "--flip-rate", "schön=0.8"), "cannot produce"),
        (("--trust-labels", *RATES), "Choose one"),
        (("--trust-labels", "--trusted", "fine"), "for estimating"),
    ],
)
def test_what_is_impossible_is_refused_before_training(options, words, monkeypatch):
    monkeypatch.delattr(demur.NoiseAwareClassifier, "fit")
    assert words in refused(*TRAIN, *options)


@pytest.mark.parametrize(("out", "words"), [("./t.csv", "overwrite"), (".", "folder")])
def test_a_bad_place_for_the_model_is_refused_before_training(out, words, monkeypatch):
    monkeypatch.delattr(demur.NoiseAwareClassifier, "fit")
    assert words in refused("train", "t.csv", "--label", "label", "--out", out)


@pytest.mark.parametrize("model", ["blend", "reject-svm"])
def test_overlap_is_not_taken_off_the_error(model):
    frame = table(800)
    frame.assign(label=frame["truth"], x=frame["x"] - 4.2 * (frame["truth"] == "schön"))[["x", "label"]].to_csv(
        "t.csv", index=False
    )
    result = trained("--model", model, "--reject-cost", 0.5)
    error = result["error"]  # the labels are clean, so the uncorrected error is the true one
    assert "overlap" in codes(result)
    assert error["low"] < error["uncorrected"] < error["high"]
    assert error["value"] == pytest.approx(error["uncorrected"], abs=0.03)


def test_the_saved_estimate_says_why_it_cannot_plan_a_check():
    trained()
    with pytest.raises(demur.InputError, match="not the rows"):
        demur.load("m.demur").estimator.noise_.plan_check(20)


def test_train_and_evaluate_refuse_the_same_flip_rates_and_only_beyond_chance():
    data = rows(1000, 0)
    share = (data["label"] == "schön").mean()  # its standard error is 0.014
    data.assign(guess=data["truth"]).to_csv("e.csv", index=False)
    evaluate = ("evaluate", "e.csv", "--label", "label", "--prediction", "guess")
    for command in TRAIN, evaluate:
        run(*command, "--flip-rate", f"fine={share + 0.02}", "--flip-rate", "schön=0.1")
        assert "cannot produce" in refused(*command, "--flip-rate", f"fine={share + 0.06}", "--flip-rate", "schön=0.1")


def test_a_model_is_the_same_for_the_command_and_the_library():
    data = rows(1000, 0)
    trained("--reject-cost", 0.15, "--ignore", "id")
    ours = demur.NoiseAwareClassifier(reject_cost=0.15, random_state=0).fit(data[["x"]], data["label"])
    np.testing.assert_allclose(demur.load("m.demur").predict_proba(data), ours.predict_proba(data[["x"]]))


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
@pytest.mark.slow
def test_a_plain_spot_check_teaches_the_model_a_rules_mistakes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, given, true = demur.datasets.make_tickets(600, random_state=0)
    X[["text"]].assign(topic=given).to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "topic")
    sheet = pd.read_csv("t-audit/check.csv")
    sheet.assign(true_label=true[sheet["row"] - 1]).to_csv("t-audit/check.csv", index=False)
    run("verify", "t-audit")
    run("train", "t.csv", "--label", "topic", "--audit", "t-audit", "--out", "m.demur")
    new, by_rule, true = demur.datasets.make_tickets(500, random_state=1)
    assert np.mean(demur.load("m.demur").predict(new) != true) < 0.1 < 0.25 < np.mean(by_rule != true)
