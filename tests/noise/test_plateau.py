"""The promises of the default estimator, by simulation of count tables."""

import numpy as np
import pytest
from scipy.stats import beta, norm

from demur.noise.binomial import lower_bound, upper_bound
from demur.noise.rates.plateau import read_plateau

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def plateaus(rows, distance, rate, other_rate, repeats, share=0.3):
    """Two Gaussians, ranked by an exact score."""
    rng, x = np.random.default_rng(0), np.linspace(14, -14, 4000)
    ranks = np.r_[0, np.unique(np.geomspace(4, rows, 140).astype(int))]
    own = share * norm.sf(x - distance / 2)
    purity = (
        np.diff(np.interp(ranks / rows, own + (1 - share) * norm.sf(x + distance / 2), own)) * rows / np.diff(ranks)
    )
    chance = np.clip(purity * rate + (1 - purity) * (1 - other_rate), 0, 1)
    counts = np.diff(ranks)
    return [read_plateau(counts * 1.0, rng.binomial(counts, chance) * 1.0, 0.95) for _ in range(repeats)]


def covers(plateau, rate):
    return plateau.quantile(0.025) <= rate <= plateau.quantile(0.975)


def test_binomial_bounds_are_clopper_pearson():
    assert upper_bound(7, 50, 0.01) == pytest.approx(beta.ppf(0.99, 8, 43))
    assert lower_bound(7, 50, 0.01) == pytest.approx(beta.ppf(0.01, 7, 44))
    assert (lower_bound(0, 50, 0.01), upper_bound(50, 50, 0.01)) == (0, 1)


def test_intervals_cover_95_percent():
    hits = {
        (rows, distance, rate): np.mean([covers(one, rate) for one in plateaus(rows, distance, rate, 0.1, 80)])
        for rows in (1_000, 10_000, 1_000_000)
        for distance in (2.5, 5)
        for rate in (0.0, 0.05, 0.3)
    }
    assert np.mean(list(hits.values())) >= 0.95
    assert min(hits.values()) >= 0.875  # three standard errors below 95% in 80 runs


def test_the_error_shrinks_with_the_rows():
    errors = [np.mean([abs(one.rate - 0.3) for one in plateaus(rows, 3, 0.3, 0.1, 30)]) for rows in (2_000, 1_000_000)]
    assert errors[0] < 0.03
    assert errors[1] < 0.003


@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize("rows", [1_000, 5_000, 300_000])
def test_with_heavy_overlap_the_interval_runs_down_to_zero(rows, rate):
    found = plateaus(rows, 1, rate, 0.1 * bool(rate), 60)
    assert np.mean([covers(one, rate) for one in found]) >= 0.9
    assert np.mean([one.upper >= rate for one in found]) >= 0.95


def test_a_score_at_chance_measures_nothing():
    found = plateaus(3_000, 0, 0.3, 0.1, 100)
    assert sum(one.measured for one in found) <= 1
    assert all(one.rate == 0 and one.upper > 0.6 for one in found if not one.measured)


def test_tied_top_scores_are_the_plateau():
    rows = np.array([4500.0, 2333, 1667, 1500][::-1]) * 100
    plateau = read_plateau(rows, rows * (1 - np.array([0.7, 0.46, 13 / 70, 0.1])), 0.95)
    assert plateau.rate == pytest.approx(0.3, abs=0.002)
