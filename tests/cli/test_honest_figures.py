"""What `train` and `evaluate` state, write and refuse by default."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import codes, read, refused, run, snapshot, table

import demur
from demur.classifiers.svc.feature_names import design_names
from demur.report.pages.evaluation import evaluation_file_page, training_file_page
from demur.scoring.encoder import Encoder

TRAIN = ("--label", "label", "--out", "m.demur", "--jobs", 1)
GUESS = ("--label", "label", "--prediction", "truth", "--jobs", 1)
ROWS = table(300)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def result(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def as_applied(rows=ROWS):
    """With every wrong label mended by a model."""
    source = np.where(rows["label"] == rows["truth"], "given", "model")
    return rows.assign(label=rows["truth"], given_label=rows["label"], label_source=source)


@pytest.mark.parametrize("model", ["blend", "reject-svm"])
def test_the_error_on_the_given_labels_leads_and_no_page_shows_an_ignored_column(model, monkeypatch):
    monkeypatch.setattr("demur.report.pages.evaluation.training_file_page", training_file_page)  # the real one
    ROWS[["x", "label"]].assign(secret=[f"SSN-{row}" for row in range(300)]).to_csv("t.csv", index=False)
    trained = result("train", "t.csv", *TRAIN, "--ignore", "secret", "--model", model)
    error = trained["error"]
    assert (trained["corrected"], trained["intervals_about"]) == (False, "population")
    assert error["low"] < 0.03 < error["value"] == pytest.approx(error["uncorrected"])
    assert error["high"] > error["value"]
    assert "SSN-" not in Path("m-report.html").read_text("utf-8")


def test_the_columns_of_predict_serve_as_scores_and_never_as_features():
    written = {"row": ROWS.index + 1, "prediction": ROWS["truth"], "abstained": False}
    written |= {"probability_fine": 1 - ROWS["p"], "probability_schön": ROWS["p"], "label": ROWS["label"]}
    pd.DataFrame(written).to_csv("t.csv", index=False)
    judged = result("evaluate", "t.csv", "--label", "label", "--prediction", "prediction")
    assert judged["noise"]["source"] == "scores"
    assert judged["accuracy"]["value"] == pytest.approx(np.mean(ROWS["label"] == ROWS["truth"]))


def test_a_cap_that_cannot_be_met_leaves_the_old_model():
    ROWS[["x", "label"]].to_csv("t.csv", index=False)
    run("train", "t.csv", *TRAIN)
    before = snapshot()
    assert "Error: The cap cannot be met" in run("train", "t.csv", *TRAIN, "--max-error", 0.001, status=1).stderr
    printed = result("train", "t.csv", *TRAIN, "--max-error", 0.001, status=1)
    assert (printed["rule"]["met"], printed["out"], snapshot()) == (False, None, before)


@pytest.mark.parametrize("options", [(), ("--ignore", "given_label", "--ignore", "label_source", "--model", "svc")])
def test_a_model_learns_from_a_corrected_table_but_is_not_judged_by_it(options):
    as_applied().drop(columns=["id", "p", "truth"]).to_csv("t.csv", index=False)
    trained = result("train", "t.csv", *TRAIN, *options)
    assert list(trained["columns"]) == ["x"]
    assert trained["error"]["low"] < 0.02
    assert trained["error"]["value"] == pytest.approx(np.mean(ROWS["label"] != ROWS["truth"]), abs=0.02)
    assert trained["efficiency"] is None


def test_a_model_s_labels_are_not_corrected_again_and_vouch_for_nothing():
    as_applied().drop(columns=["id", "p"]).to_csv("t.csv", index=False)
    rates = ("--flip-rate", "fine=0.1", "--flip-rate", "schön=0.3")
    for command in (("evaluate", *GUESS), ("train", *TRAIN, *rates), ("train", *TRAIN, "--max-error", 0.1)):
        assert refused(*command, "t.csv").startswith("Error: A model wrote")


def test_with_its_audit_a_corrected_table_gives_what_the_audited_one_does(monkeypatch):
    monkeypatch.setattr("demur.report.pages.evaluation.evaluation_file_page", evaluation_file_page)  # the real one
    ROWS.drop(columns="truth").assign(secret="SSN-1").to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "label", "--scores", "p", "--id", "id", "--check", 80)
    sheet = read("t-audit/check.csv")
    sheet.assign(true_label=ROWS["truth"].to_numpy()[sheet["row"].astype(int) - 1]).to_csv(
        "t-audit/check.csv", index=False
    )
    ROWS.to_csv("u.csv", index=False)
    applied = as_applied()
    applied.loc[applied["label_source"].eq("model").idxmax(), ["label", "label_source"]] = "other", "checked"
    applied.to_csv("v.csv", index=False)
    before, after = (
        result("evaluate", name, *GUESS, "--audit", "t-audit", "--ignore", "id") for name in ("u.csv", "v.csv")
    )
    assert after["accuracy"] == before["accuracy"]
    assert (after["basis"], codes(after)) == ("spot-check", [])
    assert "item-0-" not in Path("v-evaluation.html").read_text("utf-8")

    by_hand = applied.assign(label=applied["label"].mask(applied["label_source"] == "given", "fine"))
    for edited in (by_hand, applied.drop(columns=["given_label", "label_source"])):
        edited.to_csv("v.csv", index=False)
        assert "corrected for a second time" in refused("evaluate", "v.csv", *GUESS, "--audit", "t-audit")


@pytest.mark.parametrize(
    ("marker", "options"), [("-1", ()), ("N/A", ()), ("I cannot tell", ("--classes", "fine,schön"))]
)
def test_a_marker_among_predictions_is_an_abstention(marker, options):
    ROWS.assign(truth=ROWS["label"].mask(ROWS.index % 3 == 0, marker)).to_csv("t.csv", index=False)
    judged = result("evaluate", "t.csv", *GUESS, "--flip-rate", "fine=0", "--flip-rate", "schön=0", *options)
    assert (judged["accuracy"]["value"], judged["answered"]["value"]) == (1, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("cells", "name"),
    [
        ([0.5, 2.5], "clue"),
        (["basic", "gold"], "clue = "),
        ([None, 1.5], "clue (missing)"),
    ],
)
def test_the_sparse_svm_names_the_user_s_columns(cells, name):
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=60)
    clue = [cells[k] for k in true]
    clue = pd.Series(clue).mask(rng.random(60) < 0.15, pd.Series(clue).shift(1, fill_value=clue[0]))
    frame = pd.DataFrame(rng.normal(size=(60, 2)), columns=["x1", "x0"]).assign(clue=clue, label=true)
    frame.to_csv("t.csv", index=False)
    shown = run("train", "t.csv", *TRAIN, "--model", "reject-svm", "--trust-labels").stdout
    svm = demur.load("m.demur").estimator
    strongest = svm.selected_features_[np.abs(svm.coef_[svm.coef_ != 0]).argmax()]
    assert strongest.startswith(name)
    assert f"strongest first: '{strongest}'" in " ".join(shown.split())


def test_every_kind_of_column_gives_each_of_its_features_a_name():
    notes = [f"the parcel came {word} after {row} days" for row, word in enumerate(["late", "torn"] * 20)]
    frame = pd.DataFrame({"note": notes, "sent": pd.date_range("2024-01-01", periods=40), "plan": ["a", "b"] * 20})
    encoder = Encoder.fit(frame)
    design = pd.DataFrame(encoder.transform(frame).design.toarray(), columns=design_names(encoder))
    assert (design["note: torn"] > 0).tolist() == (design["plan = b"] > 0).tolist() == [False, True] * 20
    assert design["sent"].is_monotonic_increasing and design["sent (weekday)"].nunique() == 7


def test_an_unchecked_audit_of_votes_and_features_gives_the_figures_of_the_votes_alone():
    rng = np.random.default_rng(0)
    votes = {name: ROWS["truth"].mask(rng.random(300) < 0.3, ROWS["truth"][::-1].to_numpy()) for name in "abc"}
    ROWS[["x", "truth"]].assign(**votes).to_csv("t.csv", index=False)
    options = ("t.csv", "--votes", "a", "--votes", "b", "--votes", "c", "--jobs", 1)
    run("audit", *options, "--ignore", "truth")
    alone, audited = (
        result("evaluate", *options, "--prediction", "truth", *more) for more in ((), ("--audit", "t-audit"))
    )
    assert (audited["accuracy"], audited["corrected"]) == (alone["accuracy"], False)


def test_too_many_samples_are_refused_before_any_is_read():
    assert refused("unmix", *(f"run{number}.csv" for number in range(101))).startswith("Error: 101 files are past")
