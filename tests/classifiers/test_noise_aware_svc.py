import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated import gaussians
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from demur import DemurWarning, InputError, NoiseAwareSVC, NoiseModel

HALVES = [(np.arange(100), np.arange(100, 200)), (np.arange(100, 200), np.arange(100))]


@pytest.mark.filterwarnings("ignore:These splits put groups or duplicate rows")  # as the checks of weights do
@parametrize_with_checks([NoiseAwareSVC(loss="logistic", noise=None, cv=2, n_jobs=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # the checks' tables are too small to show their noise
@parametrize_with_checks([NoiseAwareSVC(cv=2, n_jobs=1)])
def test_estimator_checks_with_everything_chosen(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_the_corrected_alpha_gives_the_best_rule_on_unbalanced_classes(loss):
    """Four points with P(given 1) = 0.1, 0.186, 0.46 and 0.7. The printed alpha, 9/16, would miss the third."""
    X, y = np.tile(np.eye(4), (2, 1)), np.repeat([0, 1], 4)
    weight = np.r_[
        0.7 * np.array([18 / 35, 19 / 70, 9 / 70, 3 / 35]), 0.3 * np.array([2 / 15, 13 / 90, 23 / 90, 7 / 15])
    ]
    model = NoiseAwareSVC(noise=NoiseModel.from_flip_rates([0.1, 0.3]), loss=loss, C=1e4, gamma=5)
    model.fit(X, y, sample_weight=weight)
    assert model.alpha_ == pytest.approx(2 / 5)
    assert model.predict(np.eye(4)).tolist() == [0, 0, 1, 1]


def test_the_approximate_solver_agrees_with_libsvm():
    data = gaussians(400, 0, distance=2)
    model = NoiseAwareSVC(noise=NoiseModel.from_flip_rates([0.1, 0.3]), C=2, gamma=0.5, max_exact=10, n_components=400)
    exact = SVC(C=2, gamma=0.5, class_weight={0: 0.4, 1: 0.6}).fit(data.X, data.given).decision_function(data.X)
    assert_allclose(model.fit(data.X, data.given).decision_function(data.X), exact.clip(-1, 1), atol=0.06)


def test_the_logistic_machine_is_stationary():
    data = gaussians(200, 0, distance=2)
    model = NoiseAwareSVC(noise=None, loss="logistic", C=3, gamma=0.5).fit(data.X, data.given)
    scores = model.decision_function(data.X)
    residual = 3 * 0.5 * (data.given - 1 / (1 + np.exp(-scores)))
    assert_allclose(rbf_kernel(data.X, gamma=0.5) @ residual + model.machine_.intercept, scores, atol=0.01)


def test_excess_error_falls_with_the_sample_where_a_blind_machine_stalls():
    shape = {"distance": 2.5, "rates": (0.05, 0.4)}
    test, noise = gaussians(20_000, 99, **shape), NoiseModel.from_flip_rates(shape["rates"])
    posterior = noise.posterior(test.scores)

    def excess(rows, noise, seeds):
        trains = [gaussians(rows, seed, **shape) for seed in range(seeds)]
        models = [NoiseAwareSVC(noise=noise, C=1, gamma=0.3, random_state=0).fit(one.X, one.given) for one in trains]
        return np.mean([posterior.max(axis=1) - posterior[np.arange(20_000), one.predict(test.X)] for one in models])

    small, middling, large = excess(100, noise, 6), excess(1_000, noise, 4), excess(12_000, noise, 1)
    assert small > middling > large
    assert large < 0.002
    assert excess(12_000, None, 1) > 0.02


def test_with_everything_estimated():
    train, test = (gaussians(rows, rows, distance=3, rates=(0.05, 0.4)) for rows in (1_500, 10_000))
    model = NoiseAwareSVC(random_state=0).fit(train.X, train.given)
    assert model.alpha_ == pytest.approx(0.325, abs=0.03)
    assert model.score(test.X, test.true) > 0.925


@pytest.mark.parametrize("options", [{}, {"C": 1, "gamma": 0.5}], ids=str)
@pytest.mark.parametrize("noise", [None, "estimate"])
def test_groups_of_the_wrong_length_are_refused(options, noise):
    data = gaussians(200, 0)
    with pytest.raises(InputError, match="groups must hold one value for each of the 200 rows"):
        NoiseAwareSVC(noise=noise, **options).fit(data.X, data.given, groups=[1, 2, 3])


@pytest.mark.parametrize("options", [{"noise": None}, {}, {"C": 1, "gamma": 0.5}], ids=str)
def test_splits_that_cut_through_groups_are_warned_of_once(options):
    data = gaussians(200, 0)
    with pytest.warns(DemurWarning) as caught:
        NoiseAwareSVC(cv=HALVES, random_state=0, **options).fit(data.X, data.given, groups=np.arange(200) % 20)
    assert [one.message.code for one in caught].count("folds_leak") == 1


def test_splits_that_are_not_used_are_not_warned_of(recwarn):
    data = gaussians(200, 0)
    NoiseAwareSVC(noise=None, C=1, gamma=0.5, cv=HALVES).fit(data.X, data.given, groups=np.arange(200) % 20)
    assert not recwarn.list
