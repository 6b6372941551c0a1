"""The intervals of `evaluate` and `compare` hold the population's value 95 times in 100."""

from functools import cache
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import pytest
from simulated import assert_coverage, flip_matrix, gaussians
from sklearn import metrics as reference

import demur
from demur import NoiseModel

# Over hundreds of small samples, some get a warning. Their intervals count all the same.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::demur.DemurWarning", "error::RuntimeWarning")]

POPULATIONS = {
    2: {"rates": (0.1, 0.3), "prior": (0.7, 0.3)},
    3: {"rates": (0.1, 0.3, 0.2), "prior": (0.5, 0.3, 0.2)},
}
MEASURES = ("accuracy", "f1", "roc_auc")
BETTER = 2.0  # how far a model's score for the true class stands above its others, in standard deviations
WORSE = 1.4


class Model(NamedTuple):
    scores: np.ndarray
    predicted: np.ndarray


def model(true, classes, seed, shift=BETTER):
    """Its errors have nothing to do with the labels'. Models of one seed err on much the same rows."""
    scores = np.random.default_rng([seed, 1]).normal(size=(len(true), classes)) + shift * np.eye(classes)[true]
    return Model(scores=scores, predicted=scores.argmax(axis=1))


@cache
def true_measures(classes, shift=BETTER):
    """By scikit-learn, on so many true labels that their own error is about a thirtieth of any run's."""
    true = np.random.default_rng(0).choice(classes, 400_000, p=POPULATIONS[classes]["prior"])
    scores, predicted = model(true, classes, 10**6, shift)
    reported = [1] if classes == 2 else range(classes)
    precision, recall, f1, _ = reference.precision_recall_fscore_support(true, predicted, labels=reported)
    return {
        "accuracy": (true == predicted).mean(),
        "precision": precision.mean(),
        "recall": recall.mean(),
        "f1": f1.mean(),
        "roc_auc": np.mean([reference.roc_auc_score(true == k, scores[:, k]) for k in reported]),
    }


def known_rates(classes, seed):
    data = gaussians(400, seed, **POPULATIONS[classes])
    return data, NoiseModel.from_flip_matrix(flip_matrix(POPULATIONS[classes]["rates"]))


def rates_from_the_same_rows(classes, seed):
    data = gaussians(600, seed, distance=6, **POPULATIONS[classes])
    return data, demur.estimate_noise_from_scores(data.scores, data.given, random_mistakes=True, random_state=seed)


def spot_check(classes, seed):
    """Half of the labels are copied from the model under test, which no flip rate could correct for."""
    data = gaussians(400, seed, distance=2, **POPULATIONS[classes])
    copied = np.arange(400) % 2 == 0
    data = data._replace(given=np.where(copied, model(data.true, classes, seed).predicted, data.given))
    found = demur.estimate_noise_from_scores(data.scores, data.given, random_state=seed)
    plan = found.plan_check(100, checkers_right=True, random_state=seed)
    return data, plan.resolve(data.true[plan.rows])


@cache
def drawn(source, classes, seed):
    return source(classes, seed)


@cache
def evaluation(source, classes, seed):
    data, noise = drawn(source, classes, seed)
    scores, predicted = model(data.true, classes, seed)
    return demur.evaluate(data.given, predicted, scores=scores, noise=noise, random_state=seed)


@cache
def comparison(source, classes, seed):
    data, noise = drawn(source, classes, seed)
    a = model(data.true, classes, seed, BETTER)
    b = model(data.true, classes, seed, WORSE)
    return demur.compare(
        data.given, a.predicted, b.predicted, scores_a=a.scores, scores_b=b.scores, noise=noise, random_state=seed
    )


def runs(judge, source, classes, name):
    """One measure, in independent samples without end."""
    return (judge(source, classes, seed).measures[name] for seed in count())


def held(measures, truth):
    return (one.low <= truth <= one.high for one in measures)


ESTIMATED = [(rates_from_the_same_rows, 2), (rates_from_the_same_rows, 3), (spot_check, 2)]


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize(("source", "classes"), ESTIMATED)
def test_a_measure_is_covered(source, classes, name):
    assert_coverage(held(runs(evaluation, source, classes, name), true_measures(classes)[name]))


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize(("source", "classes"), ESTIMATED)
def test_an_interval_is_less_than_twice_as_wide_as_a_normal_one(source, classes, name, request):
    if (source, classes, name) == (rates_from_the_same_rows, 3, "roc_auc"):
        request.applymarker(
            pytest.mark.xfail(strict=True, reason="about 0.13 wide, where the values' spread needs 0.05")
        )
    for size in (35, 70, 140):
        measures = list(islice(runs(evaluation, source, classes, name), size))
        normal_width = 3.9 * np.std([one.value for one in measures])
        ratio = np.mean([one.high - one.low for one in measures]) / normal_width
        if abs(np.log(ratio / 2)) > 3 / np.sqrt(2 * size):  # three standard errors from the limit
            break
    assert ratio < 2


def test_with_known_rates_the_intervals_are_neither_too_narrow_nor_too_wide():
    by_measure = [
        list(islice(held(runs(evaluation, known_rates, 2, name), truth), 300))
        for name, truth in true_measures(2).items()
    ]
    for outcomes in by_measure:
        assert_coverage(outcomes)
    assert np.mean(by_measure, axis=1).min() >= 0.925
    assert 0.94 <= np.mean(by_measure) <= 0.975


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize(("source", "classes"), [(known_rates, 2), (spot_check, 2)])
def test_a_difference_is_covered(source, classes, name):
    truth = true_measures(classes, BETTER)[name] - true_measures(classes, WORSE)[name]
    assert_coverage(held(runs(comparison, source, classes, name), truth))
