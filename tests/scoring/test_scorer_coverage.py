"""The 95% intervals, through the default scorer, on classes that stand alone and mistakes that strike at random."""

from functools import cache
from itertools import count

import numpy as np
import pytest
from simulated import assert_coverage, gaussians

from demur import estimate_noise

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::demur.DemurWarning")]  # the tables are small

CASES = {
    2: {"rows": 400, "rates": (0.1, 0.3), "prior": (0.7, 0.3)},
    5: {"rows": 500, "rates": (0.1, 0.3, 0.05, 0.2, 0.15), "prior": (0.3, 0.25, 0.2, 0.15, 0.1)},
}


@cache
def held(classes, seed):
    """Whether the interval held the truth, for each flip rate and then the wrong share."""
    case = CASES[classes]
    truth = np.append(case["rates"], np.dot(case["rates"], case["prior"]))
    data = gaussians(seed=seed, distance=5, **case)
    found = estimate_noise(data.X, data.given, cv=2, random_state=seed, n_jobs=1)
    low, high = np.vstack([found.flip_rates_interval, found.wrong_share_interval]).T
    return (low <= truth) & (truth <= high)


@pytest.mark.parametrize(("classes", "which"), [(classes, k) for classes in CASES for k in range(classes)])
def test_the_interval_of_a_flip_rate_covers(classes, which):
    assert_coverage(held(classes, seed)[which] for seed in count())


@pytest.mark.parametrize("classes", CASES)
def test_the_interval_of_the_wrong_share_covers(classes):
    assert_coverage(held(classes, seed)[-1] for seed in count())
