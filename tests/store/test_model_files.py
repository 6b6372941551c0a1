"""A saved classifier predicts what it did, whatever becomes of the code that fitted it."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import demur
from demur.classifiers import correction
from demur.classifiers.rules import kinds
from demur.classifiers.table_model import TableModel
from demur.persist.archive import decode
from demur.persist.forms import FORMS_BY_CLASS
from demur.persist.record import Record
from demur.persist.upgrades import upgrade
from demur.rules import AbstainBudget, Decision, ErrorCap, LeastCost, MinMax, NeymanPearson

KEPT = Path(__file__).parent / "kept" / "v1"
NOISE = demur.NoiseModel.from_flip_rates({"a": 0.1, "b": 0.3})
rng = np.random.default_rng(0)
TRUE = rng.random(500) < 0.3
X = pd.DataFrame({"x": rng.normal(size=500) + 3 * TRUE, "z": rng.normal(size=500)})
Y = np.where(TRUE ^ (rng.random(500) < np.where(TRUE, 0.3, 0.1)), "b", "a")
CHECKED = np.where(np.arange(500) < 150, np.where(TRUE, "b", "a"), None)


def again(model, folder):
    demur.save(model, folder / "model.demur")
    return demur.load(folder / "model.demur")


@pytest.mark.parametrize("noise, true_labels", [("estimate", None), ("estimate", CHECKED), (NOISE, None), (None, None)])
@pytest.mark.filterwarnings("ignore:.*(These data cannot keep|The certified cut accepts only):demur.DemurWarning")
def test_the_classifier_comes_back_with_its_rule_still_changeable(noise, true_labels, tmp_path):
    model = demur.NoiseAwareClassifier(noise=noise, cv=2, random_state=0).fit(X, Y, true_labels=true_labels)
    first = again(model, tmp_path)
    assert np.array_equal(first.predict_proba(X), model.predict_proba(X))
    costs = LeastCost(reject_cost=0.1, error_costs={"a": 1, "b": 3})
    outcomes = set()
    for rule in (costs, MinMax(), NeymanPearson(0.2, pos_label="b"), AbstainBudget(0.3), ErrorCap(0.2)):
        wanted = model.set_params(rule=rule).predict(X, return_abstained=True)
        for loaded in (first.set_params(rule=rule), again(model, tmp_path)):
            assert np.array_equal(loaded.predict(X, return_abstained=True), wanted)
            assert loaded.decision_.statement == model.decision_.statement
        outcomes.add(np.array(wanted).astype(str).tobytes())
    assert len(outcomes) >= 3


@pytest.mark.parametrize(
    "model",
    [
        demur.NoiseAwareSVC(noise=NOISE, C=1, gamma=0.5),
        demur.NoiseAwareSVC(noise=NOISE, C=1, gamma=0.5, loss="logistic", max_exact=10, n_components=30),
        demur.RejectSVC(noise=NOISE, alpha=0.05),
    ],
)
def test_an_svm_comes_back(model, tmp_path):
    loaded = again(model.fit(X, Y), tmp_path)
    assert np.array_equal(loaded.decision_function(X), model.decision_function(X))
    assert np.array_equal(loaded.predict(X), model.predict(X))


@pytest.fixture(scope="module")
def by_rates():
    return demur.NoiseAwareClassifier(noise=NOISE, rule=ErrorCap(0.2), cv=2, random_state=0, n_jobs=1).fit(X, Y)


@pytest.fixture(scope="module")
def by_check():
    return demur.NoiseAwareClassifier(cv=2, random_state=0, n_jobs=1).fit(X, Y, true_labels=CHECKED)


def forbid_setting_rules(monkeypatch):
    def decide(rule, cases):
        raise AssertionError(f"{rule} was set again")

    for rule in (LeastCost, MinMax, NeymanPearson, AbstainBudget, ErrorCap):
        monkeypatch.setattr(rule, "decide", decide)


def save_altered(thing, path, monkeypatch, kind, field, change):
    """Save it with one field changed in each record of this kind."""
    (form,) = [form for form in FORMS_BY_CLASS.values() if form.kind == kind]

    def write(part):
        fields = dict(form.write(part))
        holder = fields if field in fields else fields["fitted"]
        holder[field] = change(holder[field])
        return fields

    monkeypatch.setitem(FORMS_BY_CLASS, form.cls, replace(form, write=write))
    demur.save(thing, path)


def test_an_unfitted_classifier_comes_back_with_all_its_arguments(tmp_path):
    arguments = {
        "noise": None,
        "classes": ["a", "b"],
        "reject_cost": 0.2,
        "rule": LeastCost(error_costs={"a": 1, "b": 3}),
        "class_prior": {"a": 0.9, "b": 0.1},
        "trusted_labels": ["a"],
        "random_mistakes": True,
        "embed": True,
        "cv": 3,
        "random_state": 7,
        "n_jobs": 2,
    }
    loaded = again(demur.NoiseAwareClassifier(**arguments), tmp_path)
    assert loaded.get_params() == arguments | {"estimator": None}
    assert not hasattr(loaded, "classes_")


def test_a_users_own_estimator_is_what_the_refusal_names(tmp_path):
    model = demur.NoiseAwareClassifier(LogisticRegression(), noise=NOISE, random_state=np.random.RandomState(0))
    with pytest.raises(demur.InputError, match=r"NoiseAwareClassifier\.estimator: a LogisticRegression is not built"):
        demur.save(model.fit(X, Y), tmp_path / "model.demur")


def test_a_change_to_a_rules_algorithm_moves_only_rules_that_are_set_later(by_rates, tmp_path, monkeypatch):
    model = again(by_rates, tmp_path).set_params(rule=ErrorCap(0.12))  # saved before it is ever used
    demur.save(model, tmp_path / "model.demur")
    monkeypatch.setattr(kinds, "_ANSWERED_SHARES", np.array([0.33, 1]))
    loaded = demur.load(tmp_path / "model.demur")
    assert np.array_equal(demur.abstained(loaded, X), demur.abstained(model, X))
    assert loaded.decision_.abstention_rate < 0.5
    assert loaded.set_params(rule=ErrorCap(0.1201)).decision_.abstention_rate == pytest.approx(0.67, abs=0.01)


def test_new_constants_leave_a_checked_models_probabilities_alone(by_check, tmp_path, monkeypatch):
    demur.save(by_check, tmp_path / "model.demur")
    files = [tmp_path / "model.demur", KEPT / "checked-classifier.demur"]

    def probabilities(path):
        model = demur.load(path)
        return model.predict_proba(X.set_axis(model.feature_names_in_, axis=1))

    before = [probabilities(path) for path in files]
    retuned = correction.ScoreCovariates(score_floor=0.1, score_scale=5, most_classes_in_pairs=1)
    monkeypatch.setattr(correction, "_COVARIATES", retuned)
    assert np.array_equal([probabilities(path) for path in files], before)


@pytest.mark.parametrize(
    "name",
    [
        "NoiseAwareClassifier",
        "three-class-classifier",
        "checked-classifier",
        "rule-min-max",
        "rule-neyman-pearson",
        "rule-abstain-budget",
        "rule-error-cap",
        "trained",
    ],
)
def test_a_version_1_decision_that_belongs_to_the_saved_rule_is_kept(name, monkeypatch):
    forbid_setting_rules(monkeypatch)
    assert TableModel.of(demur.load(KEPT / f"{name}.demur")).estimator.decision_.met


def test_a_version_1_decision_is_kept_under_its_class_prior(monkeypatch):
    forbid_setting_rules(monkeypatch)
    assert demur.load(KEPT / "class-prior.demur").decision_.abstain_above == 0.03163216978578353


def test_a_stale_version_1_decision_is_set_afresh():
    decision = demur.load(KEPT / "rule-changed-after-fit.demur").decision_
    assert decision.statement.startswith("Abstains on at most 40.0%")


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("class-prior", "class_prior", None),
        ("class-prior", "class_prior", {"fine": 0.8, "poor": 0.2}),
        ("class-prior", "class_prior", {"no such class": 1}),
        ("rule-error-cap", "class_prior", [0.5, 0.5]),
        ("rule-error-cap", "rule", Record("error-cap", {"max_error": 0.3501, "confidence": 0.8})),
        ("rule-error-cap", "reject_cost", 0.2),
        ("three-class-classifier", "reject_cost", 0.2),
    ],
)
def test_any_later_change_makes_a_version_1_decision_stale(name, field, value):
    with zipfile.ZipFile(KEPT / f"{name}.demur") as archive:
        old = decode(
            json.loads(archive.read("content.json")),
            array=lambda member: np.load(io.BytesIO(archive.read(member))),
            text=lambda member: archive.read(member).decode(),
        )
    assert upgrade(old, 1)["fitted"]["decision"] is not None
    assert upgrade(Record(old.kind, {**old.fields, field: value}), 1)["fitted"]["decision"] is None


@pytest.mark.parametrize(
    ("kind", "field", "change"),
    [
        ("table-model", "estimator", lambda _: NOISE),
        ("table-model", "kinds", lambda _: {"x": "colour"}),
        ("noise-aware-classifier", "classes", lambda classes: np.append(classes, "c")),
        ("noise-aware-classifier", "feature_names", lambda names: names[:1]),
        ("noise-aware-classifier", "scorer", lambda _: None),
        (
            "noise-aware-classifier",
            "decision",
            lambda _: Decision(costs=1 - np.eye(3), abstain_above=np.inf, statement="", met=True, abstention_rate=0.0),
        ),
        ("decision", "efficiency", lambda efficiency: efficiency[:1]),
        ("held-out", "posterior", lambda posterior: posterior[1:]),
        ("held-out", "posterior_given_label", lambda posterior: posterior[:, :1]),
        ("rate-range", "high", lambda high: high[:, :1]),
        ("rate-range", "risks", lambda _: np.ones(3)),
        ("decision", "costs", lambda costs: costs[:1]),
        ("decision", "abstain_above", str),
    ],
)
def test_a_misshapen_file_is_refused(by_rates, kind, field, change, tmp_path, monkeypatch):
    save_altered(TableModel.of(by_rates), tmp_path / "model.demur", monkeypatch, kind, field, change)
    with pytest.raises(demur.InputError, match=f"is damaged.*of its {kind} does not fit"):
        demur.load(tmp_path / "model.demur")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [("most_classes_in_pairs", 1, "is damaged"), ("covariates", "splines", "'splines'.*Upgrade demur")],
)
def test_covariates_that_are_misshapen_or_unknown_are_refused(by_check, field, value, message, tmp_path, monkeypatch):
    save_altered(by_check, tmp_path / "model.demur", monkeypatch, "checked-posterior", field, lambda _: value)
    with pytest.raises(demur.InputError, match=message):
        demur.load(tmp_path / "model.demur")
