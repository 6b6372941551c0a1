from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from demur.noise.rates import paper

N0, N1 = np.array([18 / 35, 19 / 70, 9 / 70, 3 / 35]), np.array([2 / 15, 13 / 90, 23 / 90, 7 / 15])


def test_vc_epsilon():
    assert paper.vc_epsilon(1, 1000, 0.05) == pytest.approx(0.3088344348)


def test_the_estimators_tend_to_the_mixture_proportion():
    mixture, component = N0[::-1] * 1e12, N1[::-1] * 1e12
    assert paper.vc_proportion(mixture, component) == pytest.approx(9 / 49, abs=2e-4)
    assert paper.roc_proportion(mixture, component) == pytest.approx(9 / 49, abs=1e-5)
    assert paper.rate_from_proportion(9 / 49, 0.3) == pytest.approx(0.3)


def test_the_largest_posterior_gives_the_proportion_in_the_corrected_order():
    assert paper.posterior_proportion(3 / 4, 1 / 2) == pytest.approx(1 / 3)
    assert paper.posterior_proportion(0.7, 0.3) == pytest.approx(9 / 49)


def test_vc_finds_an_interval_in_the_middle_of_the_scores():
    edges = np.linspace(-12, 12, 2401)
    wide, narrow = np.diff(norm.cdf(edges, 0, 2)), np.diff(norm.cdf(edges, 1, 1))
    assert paper.vc_proportion(wide * 1e14, narrow * 1e14) == pytest.approx(np.exp(-1 / 6) / 2, abs=2e-3)


@given(st.integers(0, 10_000))
def test_vc_equals_a_search_over_all_sets(seed):
    rng = np.random.default_rng(seed)
    f, h, sizes = rng.dirichlet(np.ones(7)), rng.dirichlet(np.ones(7) / 2), (3e5, 1e6)
    best = 1.0
    for chosen in map(np.array, product([0, 1], repeat=7)):
        runs = max(1, (np.diff(np.r_[0, chosen]) == 1).sum())
        slack_f, slack_h = (paper.vc_epsilon(2 * runs, size, 1 / (size * runs**2)) for size in sizes)
        if chosen @ h > slack_h:
            best = min(best, (chosen @ f + slack_f) / (chosen @ h - slack_h))
    assert paper.vc_proportion(f * sizes[0], h * sizes[1]) == pytest.approx(best)
