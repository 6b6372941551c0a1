"""The 95% intervals, through the default scorer, on classes that stand alone and mistakes that strike at random."""

from functools import cache

import numpy as np
import pytest
from simulated import assert_coverage, further, gaussians

from demur import estimate_noise

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::demur.DemurWarning")]  # the tables are small

RUNS = 140
CASES = {
    2: {"rows": 400, "rates": (0.1, 0.3), "prior": (0.7, 0.3)},
    5: {"rows": 500, "rates": (0.1, 0.3, 0.05, 0.2, 0.15), "prior": (0.3, 0.25, 0.2, 0.15, 0.1)},
}


@cache
def held(classes):
    """(runs, classes + 1): whether the interval held the truth, for each flip rate and then the wrong share."""
    case = CASES[classes]
    truth = np.append(case["rates"], np.dot(case["rates"], case["prior"]))
    runs = []
    for seed in range(RUNS):
        data = gaussians(seed=seed, distance=5, **case)
        found = estimate_noise(data.X, data.given, cv=2, random_state=seed, n_jobs=1)
        low, high = np.vstack([found.flip_rates_interval, found.wrong_share_interval]).T
        runs.append((low <= truth) & (truth <= high))
    return np.array(runs)


@pytest.mark.parametrize(("classes", "which"), [(2, 0), (2, 1), *(further(5, k) for k in range(5))])
def test_the_interval_of_a_flip_rate_covers(classes, which):
    assert_coverage(held(classes)[:, which])


@pytest.mark.parametrize("classes", [2, further(5)])
def test_the_interval_of_the_wrong_share_covers(classes):
    assert_coverage(held(classes)[:, -1])
