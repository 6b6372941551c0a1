"""The judges of every statistical promise err as seldom as they say."""

from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from simulated import assert_coverage, assert_mean

TRIALS = 1_000


@pytest.mark.parametrize(("coverage", "least", "most"), [(0.85, 0, 0.03), (0.95, 0.965, 1)])
def test_the_sequential_test_tells_85_percent_from_95(coverage, least, most):
    rng, passes = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        with suppress(AssertionError):
            assert_coverage(rng.random() < coverage for _ in count())
            passes += 1
    assert least <= passes / TRIALS <= most


def test_a_mean_just_past_its_limit_is_not_let_off_early():
    rng = np.random.default_rng(0)
    for _ in range(50):
        values = rng.normal(size=140)
        with pytest.raises(AssertionError, match="mean of 140 runs"):
            assert_mean(iter(values - values.mean()), above=0.001)


@pytest.mark.parametrize("kind", [list, iter])
def test_too_few_runs_do_not_pass(kind):
    with pytest.raises(AssertionError, match=r"too few|before they decided"):
        assert_coverage(kind([True] * 30))
