"""Saved plans and checks keep their meaning when the code is retuned, and misshapen ones are refused."""

import json
import pickle

import numpy as np
import pytest
from simulated import gaussians
from sklearn.linear_model import LogisticRegression
from store.archives import again, rewrite
from store.make_kept import KEPT

import demur
from demur.persist.record import Record
from demur.persist.upgrades.v1_results import UPGRADES
from demur.review import mistakes, plan

DATA = gaussians(900, 0, rates=(0.1, 0.3, 0.2), prior=(0.5, 0.3, 0.2))


@pytest.fixture(scope="module")
def found():
    return demur.estimate_noise_from_scores(DATA.scores, DATA.given, random_state=0)


def resolved(found):
    drawn = found.plan_check(60, random_state=0)
    return drawn.resolve(["?", "other", *DATA.true[drawn.rows[2:]].tolist()])


@pytest.fixture(scope="module")
def checked(found):
    return resolved(found)


def test_retuned_bands_change_new_plans_only(found, path, monkeypatch):
    demur.save(found.plan_check(60, random_state=0), path)
    files = [path, KEPT / "v1" / "check-plan.demur"]
    before = [demur.load(file).extend(40) for file in files]

    monkeypatch.setattr(plan, "_BAND_EDGES", np.array([0.02, 0.1, 0.5]))
    monkeypatch.setattr(plan, "_BAND_EFFORT", np.array([1.0, 1.5, 2.0, 3.0]))
    assert found.plan_check(60, random_state=0).extend(40).rows.tolist() != before[0].rows.tolist()
    for file, then in zip(files, before, strict=True):
        now = demur.load(file).extend(40)
        assert now.rows.tolist() == then.rows.tolist()
        assert now.probabilities.tolist() == then.probabilities.tolist()


CHANGES = {
    "a covariate": lambda patch: patch.setitem(mistakes.COVARIATES, "score", lambda inputs: inputs.block.scores),
    "a case covariate": lambda patch: patch.setitem(mistakes.CASE_COVARIATES, "squares", lambda block: block.scores**2),
    "a scale": lambda patch: patch.setitem(mistakes._SCALES, "is_given", 5.0),
    "the floors": lambda patch: patch.setattr(mistakes, "_FLOORS", mistakes.Floors(0.1, 0.1, 0.001)),
    "what counts as many classes": lambda patch: patch.setattr(mistakes, "MANY_CLASSES", 1),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_changed_mistake_model_changes_new_checks_only(change, found, checked, path, monkeypatch):
    demur.save(checked, path)
    files = [path, KEPT / "v1" / "checked-estimate.demur"]
    before = [demur.load(file).wrong_probability for file in files]

    change(monkeypatch)
    refitted = resolved(found)
    assert not np.allclose(refitted.wrong_probability, before[0], atol=1e-4)
    for file, then in zip(files, before, strict=True):
        np.testing.assert_array_equal(demur.load(file).wrong_probability, then)
    np.testing.assert_array_equal(again(refitted, path).wrong_probability, refitted.wrong_probability)


def test_a_check_comes_back_whole(checked, path):
    now = again(checked, path).check
    then = checked.check
    assert (repr(now), now._flag_above, now._notices) == (repr(then), then._flag_above, then._notices)
    np.testing.assert_equal(vars(now._survey.sample), vars(then._survey.sample))
    assert now._survey.largest_weight.tolist() == then._survey.largest_weight.tolist()
    assert again(checked, path)._looks == checked._looks


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_a_plan_learns_from_the_features_as_it_would_have_before_it_was_saved_or_pickled(path):
    found = demur.estimate_noise(DATA.X, DATA.given, scorer=LogisticRegression(), cv=2, random_state=0, n_jobs=1)
    drawn = found.plan_check(40, random_state=0)
    plans = [
        drawn,
        again(drawn, path),
        pickle.loads(pickle.dumps(drawn)),
        again(found, path).plan_check(40, random_state=0),
    ]
    own, saved, pickled, without = (plan.resolve(DATA.true[drawn.rows]).wrong_probability for plan in plans)
    np.testing.assert_array_equal(saved, own)
    np.testing.assert_array_equal(pickled, own)
    assert not np.allclose(without, own)  # an estimate alone is saved without the features


@pytest.mark.parametrize(
    ("classes", "rows"), [(40, {"intercept": 1, "given_label": 40, "scores": 40}), (41, {"intercept": 1})]
)
def test_version_1_had_no_pairs_beyond_forty_classes(classes, rows):
    by_outcome = np.zeros((sum(rows.values()), classes + 1))
    old_logit = Record("logit", {"shared": np.ones(6), "by_outcome": by_outcome, "offset": np.zeros(classes + 1)})
    new = UPGRADES["mistakes"](Record("mistakes", {"alone": None, "model": UPGRADES["logit"](old_logit)}))
    assert {name: len(values) for name, values in new["case_coefficients"].items()} == rows


def alter(path, kind, change):
    """Change the fields of the file's record of this kind."""

    def changed(text):
        content = json.loads(text)
        (entry,) = [entry for entry in content["objects"] if entry["type"] == kind]
        entry["fields"].update(change(entry["fields"]))
        return json.dumps(content).encode()

    rewrite(path, "content.json", changed)


@pytest.fixture(scope="module")
def things(found, checked):
    return {
        "plan": found.plan_check(60, random_state=0),
        "check": checked,
        "mixture": demur.load(KEPT / "v1" / "mixture-proportion.demur"),
        "classifier": demur.load(KEPT / "v1" / "checked-classifier.demur"),
    }


@pytest.mark.parametrize(
    ("thing", "kind", "field", "replacement"),
    [
        ("plan", "check-plan", "stratum", "seed"),
        ("plan", "check-plan", "drawn", "strata"),
        ("plan", "strata", "shares", "band_edges"),
        ("plan", "strata", "band_edges", "shares"),
        ("check", "spot-check", "rates", "survey"),
        ("check", "survey", "imputed", "design_weights"),
        ("check", "survey", "design_weights", "imputed"),
        ("check", "survey", "cross_fitted", "weight"),
        ("check", "survey", "observed", "weight"),
        ("check", "beliefs", "trusted", "answers"),
        ("check", "looks", "answered", "probabilities"),
        ("check", "mistake-model", "case_coefficients", "offset"),
        ("check", "mistake-model", "coefficients", "offset"),
        ("check", "mistake-model", "scales", "case_coefficients"),
        ("classifier", "conditional-logit", "case_coefficients", "offset"),
        ("mixture", "mixture-proportion", "value", "weights"),
    ],
)
def test_a_misshapen_record_is_refused(things, thing, kind, field, replacement, path):
    demur.save(things[thing], path)
    alter(path, kind, lambda fields: {field: fields[replacement]})
    with pytest.raises(demur.InputError, match="damaged"):
        demur.load(path)


@pytest.mark.parametrize(
    ("thing", "kind", "fields"),
    [
        ("plan", "strata", {"doubt_recipe": "newer"}),
        ("plan", "strata", {"draw_recipe": "newer"}),
        ("check", "mistake-model", {"coefficients": {"dict": [["newer", 1.0]]}}),
        ("check", "mistake-model", {"case_coefficients": {"dict": [["newer", 1.0]]}}),
    ],
)
def test_an_unknown_recipe_asks_for_an_upgrade(things, thing, kind, fields, path):
    demur.save(things[thing], path)
    alter(path, kind, lambda _: fields)
    with pytest.raises(demur.InputError, match=r"'newer'.*Upgrade demur"):
        demur.load(path)
