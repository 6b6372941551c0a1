import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from demur import InputError, NoiseModel

P0, P1 = np.array([0.6, 0.3, 0.1, 0]), np.array([0, 0.1, 0.3, 0.6])
N0, N1 = np.array([18 / 35, 19 / 70, 9 / 70, 3 / 35]), np.array([2 / 15, 13 / 90, 23 / 90, 7 / 15])
SCORES = np.array([1 / 10, 13 / 70, 23 / 50, 7 / 10])
M = NoiseModel.from_flip_rates({0: 0.1, 1: 0.3}, true_prior=[2 / 3, 1 / 3])


def test_conversions():
    assert_allclose(M.given_prior, [0.7, 0.3])
    assert_allclose(M.contamination, [1 / 7, 2 / 9])
    assert_allclose(M.decoupled, [9 / 49, 7 / 27])
    assert M.wrong_share == pytest.approx(1 / 6)


def test_thresholds():
    assert M.given_threshold(3) == pytest.approx(161 / 81)
    assert M.true_threshold(161 / 81) == pytest.approx(3)
    assert M.true_threshold([0.01, 100]).tolist() == [0, np.inf]


def test_posterior_and_wrong_probability():
    assert_allclose(M.posterior(SCORES)[:, 1], [0, 1 / 7, 3 / 5, 1], atol=1e-12)
    assert_allclose(M.wrong_probability(SCORES, [1] * 4), [1, 6 / 13, 2 / 23, 0], atol=1e-12)
    assert_allclose(M.wrong_probability(SCORES, [0] * 4), [0, 1 / 19, 1 / 3, 1], atol=1e-12)
    assert_allclose(M.posterior([0.02, 0.95])[:, 1], [0, 1])


def test_three_classes():
    model = NoiseModel.from_flip_matrix([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0, 0.3, 0.7]])
    scores = [[0.46, 0.32, 0.22]] * 3
    assert_allclose(model.posterior(scores)[0], [0.5, 0.3, 0.2])
    assert_allclose(model.wrong_probability(scores, [0, 1, 2]), [3 / 23, 11 / 32, 4 / 11])


def test_unmixing_counts_and_densities():
    assert_allclose(M.unmix([N0, N1], density=True), [P0, P1], atol=1e-12)
    assert_allclose(M.unmix([630 * N0, 270 * N1]), [600 * P0, 300 * P1], atol=1e-9)


def test_maximal_denoising_is_the_far_corner():
    kappa = [(N0 / N1).min(), (N1 / N0).min()]
    corner = NoiseModel.from_decoupled(kappa, given_prior=[0.7, 0.3])
    assert_allclose(corner.flip_rates, [0.1, 0.3])
    assert_allclose(corner.feasible_region(), [[0, 0], [9 / 49, 0], [1 / 7, 2 / 9], [0, 7 / 27]])


@given(st.floats(0.001, 0.4), st.floats(0.001, 0.4))
def test_feasible_exactly_when_unmixing_leaves_distributions(pi0, pi1):
    clean = NoiseModel.from_contamination([pi0, pi1], given_prior=[0.7, 0.3]).unmix([N0, N1], density=True)
    assert M.is_feasible([pi0, pi1]) == (clean.min() >= -1e-12)


@given(st.integers(2, 6), st.integers(0, 1000))
def test_scales_round_trip(size, seed):
    rng = np.random.default_rng(seed)
    flips = 0.6 * np.eye(size) + 0.4 * rng.dirichlet(np.ones(size), size)
    model = NoiseModel.from_flip_matrix(flips, true_prior=rng.dirichlet(np.ones(size)))
    back = NoiseModel.from_contamination(model.contamination_matrix, given_prior=model.given_prior)
    assert_allclose(back.flip_matrix, flips)
    assert_allclose(model.with_given_prior(model.given_prior).true_prior, model.true_prior)


def test_classes_are_sorted_together_with_matrix_and_prior():
    model = NoiseModel.from_flip_matrix([[0.9, 0.1], [0.3, 0.7]], classes=["ok", "bad"], true_prior=[0.8, 0.2])
    assert model.classes.tolist() == ["bad", "ok"]
    assert_allclose(model.flip_rates, [0.3, 0.1])
    assert_allclose(model.true_prior, [0.2, 0.8])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: NoiseModel.from_flip_rates({0: 0.6, 1: 0.5}), "sum to less than 1"),
        (lambda: NoiseModel.from_flip_rates({0: -0.1, 1: 0.2}), "from 0 to 1"),
        (lambda: NoiseModel.from_flip_rates({0: np.nan, 1: 0.2}), "from 0 to 1"),
        (lambda: NoiseModel.from_flip_matrix([[0.9, 0.3], [0.1, 0.7]]), "transposed"),
        (lambda: NoiseModel.from_flip_rates([0.1, 0.3], given_prior=[0.95, 0.05]), "no rows"),
        (lambda: NoiseModel.from_flip_rates([0.1, 0.3]).contamination, "true_prior="),
        (lambda: M.for_classes(["a", "b"]), "'a', 'b'"),
        (lambda: M.wrong_probability([0.5], [7]), "Label 7"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
