"""Coverage of the labels-alone intervals, from exact scores."""

import warnings
from functools import cache
from itertools import count

import numpy as np
import pytest
from simulated import assert_coverage, gaussians

from demur import DemurWarning, estimate_noise_from_scores

TWO = {"rates": (0.1, 0.3), "prior": (0.7, 0.3)}
FIVE = {"rates": (0.05, 0.3, 0.0, 0.2, 0.1), "prior": (0.4, 0.25, 0.2, 0.1, 0.05)}


def five_classes(seed):
    data = gaussians(4_000, seed, distance=4.5, **FIVE)
    return estimate_noise_from_scores(data.scores, data.given, random_state=seed)


def groups(seed):
    """Each item is there five times, with one label."""
    data = gaussians(1_000, seed, **TWO)
    item = np.repeat(np.arange(1_000), 5)
    return estimate_noise_from_scores(data.scores[item], data.given[item], groups=item, random_state=seed)


def weights(seed):
    """They say nothing of the labels, and leave the rows worth about a third of their number."""
    data = gaussians(4_000, seed, **TWO)
    weight = np.random.default_rng([seed, 1]).lognormal(size=4_000)
    return estimate_noise_from_scores(data.scores, data.given, sample_weight=weight, random_state=seed)


def overlap(seed):
    data = gaussians(2_000, seed, distance=1.5, **TWO)
    return estimate_noise_from_scores(data.scores, data.given, random_state=seed)


TRUTH = {five_classes: FIVE, groups: TWO, weights: TWO, overlap: TWO}


@cache
def run(setting, seed):
    """Only the figures are kept, and not the rows. A run that warns counts like any other."""
    with warnings.catch_warnings(action="ignore", category=DemurWarning):
        found = setting(seed)
    return found.to_frame(), found.wrong_share_interval


def runs(setting):
    return (run(setting, seed) for seed in count())


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "k"), [(one, k) for one in TRUTH for k in range(len(TRUTH[one]["rates"]))])
def test_a_flip_rates_interval_covers(setting, k):
    rate = TRUTH[setting]["rates"][k]
    assert_coverage(table.flip_rate_low[k] <= rate <= table.flip_rate_high[k] for table, _ in runs(setting))


@pytest.mark.slow
@pytest.mark.parametrize("setting", TRUTH)
def test_the_wrong_shares_interval_covers(setting):
    share = np.dot(TRUTH[setting]["rates"], TRUTH[setting]["prior"])
    assert_coverage(low <= share <= high for _, (low, high) in runs(setting))


@pytest.mark.slow
@pytest.mark.parametrize("k", [0, 1])
def test_the_upper_bound_holds_under_overlap(k):
    assert_coverage(table.flip_rate_upper[k] >= TWO["rates"][k] for table, _ in runs(overlap))


def test_copies_in_a_group_add_no_evidence():
    data = gaussians(1_000, 0, **TWO)
    once = estimate_noise_from_scores(data.scores, data.given, random_state=0)
    assert np.diff(groups(0).flip_rates_interval) == pytest.approx(np.diff(once.flip_rates_interval), rel=0.15)
