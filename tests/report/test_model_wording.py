"""Figures are called true only where a check, stated rates or the user's word backs that."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cli.commands import refused, run, table
from simulated import gaussians
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import demur
from demur import DemurWarning, InputError, NoiseAwareClassifier, NoiseModel
from demur.noise.wording import BOTH_ASSUMPTIONS
from demur.report import evaluation_page
from demur.rules import ErrorCap, LeastCost, MinMax, NeymanPearson

DATA = gaussians(1500, 0, distance=5)
SCORE = DATA.X[:, 1] - DATA.X[:, 0]
GOOD = (SCORE > 0).astype(int)
POOR = (SCORE > 4).astype(int)
PARTLY = "only for the random part"
CLAIMS = re.compile("on true labels|truly right|more accurate|right on about|against true labels", re.IGNORECASE)


@cache
def audited(random_mistakes=None):
    return demur.estimate_noise_from_scores(DATA.scores, DATA.given, random_mistakes=random_mistakes, random_state=0)


def test_from_labels_alone_every_output_leads_with_the_caveat():
    judged = demur.evaluate(DATA.given, GOOD, scores=SCORE, noise=audited())
    compared = demur.compare(DATA.given, GOOD, POOR, noise=audited())
    page = evaluation_page(judged)
    for shown in (repr(judged), repr(compared), judged.footing, page.split("<h1")[1]):
        assert "the given label" in shown[:100]
    for shown in (repr(judged), repr(compared), judged._repr_html_(), compared._repr_html_(), judged.footing, page):
        text = " ".join(shown.split())
        assert "well off in either direction" in text
        assert "These figures are not corrected" in text
        assert not CLAIMS.search(text)
    assert "A comes out ahead" in repr(compared)
    assert "Corrected, area" not in page


def test_declaring_random_mistakes_makes_the_corrected_figure_lead():
    hedged, plain = (demur.compare(DATA.given, GOOD, POOR, noise=audited(said)) for said in (None, True))
    assert repr(plain).startswith("Model A minus model B, on true labels: A is more accurate.")
    assert BOTH_ASSUMPTIONS in plain.footing
    assert hedged.accuracy.low < hedged.accuracy.value == plain.accuracy.uncorrected < plain.accuracy.value
    assert plain.accuracy.value < hedged.accuracy.high
    assert (hedged.random_mistakes, plain.random_mistakes) == (False, True)


def test_a_check_of_other_rows_needs_constant_rates():
    plan = audited().plan_check(300, random_state=0)
    checked = plan.resolve(DATA.true[plan.rows])
    assert "on true labels" in repr(demur.evaluate(DATA.given, GOOD, noise=checked))
    lead = " ".join(repr(demur.evaluate(DATA.given[::-1], GOOD[::-1], noise=checked)).split("\n\n")[0].split())
    assert "only if those rates are constant" in lead


@pytest.mark.parametrize(("noise", "said"), [("estimate", None), ("estimate", True), (audited(), True)])
def test_each_statement_names_both_assumptions(noise, said):
    model = NoiseAwareClassifier(LogisticRegression(), noise=noise, random_mistakes=said, cv=2, random_state=0)
    model.fit(DATA.X, DATA.given)
    for rule in (LeastCost(), MinMax(), NeymanPearson(0.2), ErrorCap(0.3)):
        statement = model.set_params(rule=rule).decision_.statement
        assert BOTH_ASSUMPTIONS in statement
        assert statement.startswith(f"Corrected {PARTLY}") == (not said)
        assert (" true " in statement) == bool(said)
    uncertified = model.set_params(rule=NeymanPearson(0.2, confidence=None)).decision_.statement
    assert (BOTH_ASSUMPTIONS if said else "the given labels are all right") in uncertified


def test_the_setting_is_saved(tmp_path):
    demur.save(NoiseAwareClassifier(random_mistakes=True), tmp_path / "model.demur")
    assert demur.load(tmp_path / "model.demur").random_mistakes is True


def test_stated_rates_near_independence_are_a_warning():
    noise = NoiseModel.from_flip_rates([0.45, 0.5])
    labels = gaussians(300, 0, rates=(0.45, 0.5))
    with pytest.warns(DemurWarning, match="nearly independent"):
        judged = demur.evaluate(labels.given, labels.true, noise=noise, average="macro").warnings
    assert "nearly_independent" in {notice.code for notice in judged}
    for model in (NoiseAwareClassifier(LogisticRegression(), cv=2), demur.NoiseAwareSVC(C=1, gamma=1)):
        with pytest.warns(DemurWarning, match="nearly independent"):
            model.set_params(noise=noise).fit(labels.X, labels.given)
        assert [notice.code for notice in model.warnings_] == ["nearly_independent"]


def test_a_precomputed_kernel_is_refused():
    with pytest.raises(InputError, match="precomputed kernel"):
        NoiseAwareClassifier(SVC(kernel="precomputed")).fit(DATA.X[:50] @ DATA.X[:50].T, DATA.given[:50])


def test_a_caption_quotes_a_label_once():
    names = np.array(["ok", "fraud "])
    judged = demur.evaluate(names[DATA.true], names[POOR], scores=SCORE, pos_label="fraud ")
    assert "curve: <bdi>&#39;fraud &#39;</bdi> has" in evaluation_page(judged)


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table(600).assign(guess=lambda rows: np.where(rows["x"] > 1.2, "schön", "fine"))
    frame[["label", "p", "guess"]].to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "label", "--scores", "p")
    evaluate = ("evaluate", "t.csv", "--label", "label", "--prediction", "guess", "--audit", "t-audit")
    assert run(*evaluate).stdout.startswith("The model agrees with the given label")
    assert json.loads(run(*evaluate, "--random-mistakes", "--json").stdout)["random_mistakes"]
    assert "Leave out" in refused(*evaluate[:6], "--flip-rate", "fine=0.1", "--no-random-mistakes")

    frame[["x"]].assign(label=frame["label"].mask(frame.index % 4 == 0, frame["truth"])).to_csv("u.csv", index=False)
    train = ("train", "u.csv", "--label", "label", "--audit", "t-audit", "--model", "reject-svm", "--out", "m.demur")
    assert "corrected for a second time" in " ".join(refused(*train).split())
    frame[["x", "label"]].to_csv("u.csv", index=False)
    printed = json.loads(run(*train, "--json", "--jobs", 1).stdout)
    assert "on the given labels" in printed["rests_on"][:60]
    assert printed["rule"]["statement"].startswith(f"Corrected {PARTLY}")
    assert not CLAIMS.search(Path("m-report.html").read_text(encoding="utf-8").split('id="rates"')[0])


def test_the_page_states_a_class_prior_and_a_false_positive_rate():
    judged = demur.evaluate(DATA.given, GOOD, scores=SCORE, class_prior=[0.98, 0.02], false_positive_rate=0.05)
    page = evaluation_page(judged)
    assert "for the stated class prior, under which 2.0% of rows" in page
    assert "false-positive rate of 5%" in page
