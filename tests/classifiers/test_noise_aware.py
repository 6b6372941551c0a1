import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from simulated import flip, flip_matrix, gaussians
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import demur
from demur import DemurWarning, InputError, NoiseAwareClassifier, NoiseModel
from demur.rules import LeastCost, MinMax

RATES = (0.05, 0.4)
NOISE = NoiseModel.from_flip_rates(RATES)
TRAIN, TEST = gaussians(4_000, 0, distance=3, rates=RATES), gaussians(20_000, 1, distance=3, rates=RATES)
POSTERIOR = NOISE.posterior(TEST.scores)


def linear(**options):
    return NoiseAwareClassifier(LogisticRegression(), random_state=0, n_jobs=1, **options)


def cost(model, price):
    labels, abstained = model.predict(TEST.X, return_abstained=True)
    return np.where(abstained, price, labels != TEST.true).mean()


@pytest.fixture(scope="module")
def fitted():
    return NoiseAwareClassifier(reject_cost=0.15, random_state=0).fit(TRAIN.X, TRAIN.given)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # the checks' data are tiny, or have no signal
@parametrize_with_checks([NoiseAwareClassifier(cv=2, n_jobs=1)])
def test_estimator_checks_with_the_default_learners(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
@parametrize_with_checks([linear(cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_comes_near_the_best_cost_where_trusting_the_labels_does_not(fitted):
    best = np.minimum(POSTERIOR.min(axis=1), 0.15).mean()
    assert cost(fitted, 0.15) < best + 0.005
    assert cost(clone(fitted).set_params(noise=None).fit(TRAIN.X, TRAIN.given), 0.15) > 1.5 * best


@pytest.mark.parametrize("noise", ["estimate", NOISE])
def test_probabilities_are_of_the_true_class(fitted, noise):
    for model in (fitted, linear(noise=noise).fit(TRAIN.X, TRAIN.given)):
        assert np.abs(model.predict_proba(TEST.X) - POSTERIOR).mean() < 0.025


@pytest.mark.filterwarnings("ignore:No rows clearly belong:demur.DemurWarning")
def test_three_classes_with_named_labels_in_a_raw_frame():
    options = {"distance": 4, "rates": (0.35, 0.05, 0.2), "prior": (0.5, 0.3, 0.2)}
    train, test, names = gaussians(3_000, 0, **options), gaussians(5_000, 1, **options), np.array(["a", "b", "c"])
    frames = [pd.DataFrame(one.X).add_prefix("x").assign(kind=kind) for one, kind in ((train, "old"), (test, "new"))]
    model = NoiseAwareClassifier(random_state=0).fit(frames[0], names[train.given])
    with pytest.warns(DemurWarning, match="saw once or never"):
        predicted = model.predict(frames[1])
    assert (predicted != names[test.true]).mean() < 0.052  # the least possible is 0.04


def test_overlap_in_clean_labels_does_not_make_it_sure():
    train, test = (gaussians(5_000, seed, distance=1, rates=(0, 0)) for seed in (0, 1))
    with pytest.warns(DemurWarning, match="overlap"):
        model = linear().fit(train.X, train.given)
    assert np.abs(model.predict_proba(test.X) - test.scores).mean() < 0.02


def test_it_warns_and_trusts_the_labels_when_the_noise_cannot_be_estimated():
    with pytest.warns(DemurWarning, match="labels are trusted"):
        model = linear().fit(np.random.default_rng(5).normal(size=(500, 2)), TRAIN.given[:500])
    assert model.noise_ is None


@pytest.mark.filterwarnings("ignore:The check finds:demur.DemurWarning")
def test_checked_labels_undo_mistakes_that_the_labels_alone_hide():
    train, test = (gaussians(4_000, seed, distance=3, rates=(0, 0)) for seed in (0, 1))
    rng = np.random.default_rng(2)
    given = (train.true & (rng.random(4_000) < expit(4 * (train.X @ [-1, 1] - 2)))).astype(int)  # a strict rule
    answers = np.where(rng.random(4_000) < 0.08, train.true, np.nan)
    found = demur.estimate_noise(train.X, given, scorer=LogisticRegression(), true_labels=answers, random_state=0)
    models = linear().fit(train.X, given), linear().fit(train.X, given, true_labels=answers), linear(noise=found)
    alone, checked, passed = (1 - one.score(test.X, test.true) for one in (*models[:2], models[2].fit(train.X, given)))
    assert alone > 0.12
    assert checked < 0.075
    assert passed < 0.075


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_true_labels_teach_as_the_estimate_that_was_made_with_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_500, 2))
    true = (X[:, 0] > 0).astype(int)
    given = np.where(X[:, 1] > 0.5, 0, true)  # one region always gets the same label
    answers = np.where(rng.random(1_500) < 0.15, true, np.nan)
    options = {"cv": 2, "random_state": 0, "n_jobs": 1}
    found = demur.estimate_noise(X, given, true_labels=answers, **options)
    direct = NoiseAwareClassifier(**options).fit(X, given, true_labels=answers)
    passed = NoiseAwareClassifier(noise=found, **options).fit(X, given)
    new = rng.normal(size=(2_000, 2))
    assert direct.predict_proba(new) == pytest.approx(passed.predict_proba(new), abs=1e-8)
    assert direct.decision_.statement == passed.decision_.statement
    assert direct.score(new, new[:, 0] > 0) > 0.95


def test_class_prior_states_the_mix_in_use(fitted):
    model = pickle.loads(pickle.dumps(fitted)).set_params(class_prior={0: 0.2, 1: 0.8})
    shifted = POSTERIOR * [0.2 / 0.7, 0.8 / 0.3]
    assert np.abs(model.predict_proba(TEST.X) - shifted / shifted.sum(axis=1, keepdims=True)).mean() < 0.04


def test_positive_unlabelled_training():
    given = flip(TRAIN.true, flip_matrix([0, 0.7]), np.random.default_rng(3))
    model = linear(trusted_labels=[1]).fit(TRAIN.X, given)
    assert model.noise_.flip_rates[0] == 0
    assert model.score(TEST.X, TEST.true) > 0.92


def test_the_rule_changes_without_refitting(fitted):
    model = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(model.predict_proba(TEST.X), fitted.predict_proba(TEST.X))
    assert demur.abstained(model, TEST.X).any()
    model.set_params(reject_cost=None, rule=LeastCost(error_costs={0: 1, 1: 9}))
    assert_array_equal(model.predict(TEST.X), fitted.predict_proba(TEST.X)[:, 1] > 0.1)
    assert not demur.abstained(model, TEST.X).any()


def test_costs_that_are_changed_in_place_take_effect():
    costs = {0: 1, 1: 1}
    model = linear(noise=NOISE, rule=LeastCost(error_costs=costs)).fit(TRAIN.X, TRAIN.given)
    assert model.decision_ is model.decision_
    costs[1] = 9
    assert model.decision_.costs.tolist() == [[0, 1], [9, 0]]


def test_a_second_fit_sets_the_rule_again():
    model = linear(noise=NOISE, rule=MinMax()).fit(TRAIN.X[:500], TRAIN.given[:500])
    first = model.decision_.costs
    second = model.fit(TRAIN.X, TRAIN.given).decision_.costs
    assert not np.array_equal(second, first)
    assert_array_equal(second, clone(model).fit(TRAIN.X, TRAIN.given).decision_.costs)


def test_a_text_pipeline():
    texts = np.where(TRAIN.true, "buy cheap pills ", "see you soon ").astype(object) + TRAIN.X[:, 0].round(3).astype(
        str
    )
    model = NoiseAwareClassifier(make_pipeline(CountVectorizer(), MultinomialNB()), random_state=0)
    assert model.fit(list(texts), TRAIN.given).predict_proba(["cheap pills"])[0, 1] > 0.9


@pytest.mark.parametrize("routing", [False, True])
def test_pipelines_and_searches(routing):
    with config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), linear(noise=NOISE, reject_cost=0.2))
        labels, abstained = pipeline.fit(TRAIN.X, TRAIN.given).predict(TEST.X, return_abstained=True)
        assert (labels != TEST.true)[~abstained].mean() < 0.04
        scoring = demur.metrics.cost_scorer(reject_cost=0.2, noise=NOISE)
        grid = {"noiseawareclassifier__noise": [None, NOISE]}
        search = GridSearchCV(pipeline, grid, scoring=scoring, cv=3).fit(TRAIN.X, TRAIN.given)
        assert search.best_index_ == 1
        assert 0 < demur.abstained(search, TEST.X).mean() < 0.3


def test_groups_and_weights_are_routed():
    groups, weight = np.arange(4_000) // 40, np.where(TRAIN.given, 3.0, 1.0)
    with config_context(enable_metadata_routing=True):
        model = linear(noise=None, cv=GroupKFold(3)).set_fit_request(groups=True, sample_weight=True)
        model.set_score_request(sample_weight=False)
        params = {"groups": groups, "sample_weight": weight}
        done = cross_validate(model, TRAIN.X, TRAIN.given, cv=2, params=params, return_estimator=True)
    unweighted = done["estimator"][0].predict_proba(TRAIN.X)[:, 1]
    assert_allclose(np.average(unweighted, weights=weight), np.average(TRAIN.given, weights=weight), atol=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "guess"}, "noise must be"),
        ({"noise": NoiseModel.from_flip_rates({"a": 0.1, "b": 0.2})}, "for the classes 'a', 'b'"),
        ({"rule": "minmax"}, "demur.rules"),
        ({"rule": MinMax(), "reject_cost": 0.2}, "cannot be combined"),
        ({"reject_cost": -1}, "above 0"),
        ({"class_prior": [0.5, 0.6]}, "sum to 1"),
    ],
)
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # so few rows leave the rates in doubt
def test_errors(options, message):
    with pytest.raises(InputError, match=message):
        linear(**options).fit(TRAIN.X[:300], TRAIN.given[:300])
