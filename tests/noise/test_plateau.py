"""The promises of the default estimator, by simulation of count tables."""

from functools import cache
from itertools import count, product

import numpy as np
import pytest
from scipy.stats import beta, norm
from simulated import assert_coverage, assert_mean

from demur._core.interval import lower_bound, upper_bound
from demur.noise.rates.plateau import read_plateau
from demur.noise.rates.ranking_statistics import assumption_free_bound

SETTINGS = list(product([1_000, 10_000, 1_000_000], [2.5, 5], [0.0, 0.05, 0.3]))


@cache
def table(rows, distance, rate, other_rate, share=0.3):
    """Two Gaussians, ranked by an exact score: the rows in each bin, and their chance of the other label."""
    x = np.linspace(14, -14, 4000)
    ranks = np.r_[0, np.unique(np.geomspace(4, rows, 140).astype(int))]
    own = share * norm.sf(x - distance / 2)
    purity = (
        np.diff(np.interp(ranks / rows, own + (1 - share) * norm.sf(x + distance / 2), own)) * rows / np.diff(ranks)
    )
    return np.diff(ranks), np.clip(purity * rate + (1 - purity) * (1 - other_rate), 0, 1)


@cache
def run(rows, distance, rate, other_rate, seed):
    counts, chance = table(rows, distance, rate, other_rate)
    rng = np.random.default_rng([rows, round(10 * distance), round(100 * rate), seed])
    return read_plateau(counts * 1.0, rng.binomial(counts, chance) * 1.0, 0.95)


def plateaus(rows, distance, rate, other_rate, repeats=None):
    return (run(rows, distance, rate, other_rate, seed) for seed in (range(repeats) if repeats else count()))


def covers(plateau, rate):
    return plateau.quantile(0.025) <= rate <= plateau.quantile(0.975)


def test_binomial_bounds_are_clopper_pearson():
    assert upper_bound(7, 50, 0.01) == pytest.approx(beta.ppf(0.99, 8, 43))
    assert lower_bound(7, 50, 0.01) == pytest.approx(beta.ppf(0.01, 7, 44))
    assert (lower_bound(0, 50, 0.01), upper_bound(50, 50, 0.01)) == (0, 1)


def hits(rows, distance, rate):
    return (covers(one, rate) for one in plateaus(rows, distance, rate, 0.1))


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "distance", "rate"), SETTINGS)
def test_intervals_cover_95_percent(rows, distance, rate):
    assert_coverage(hits(rows, distance, rate))


@pytest.mark.slow
def test_intervals_cover_95_percent_over_all_settings():
    in_each_setting = zip(*(hits(*setting) for setting in SETTINGS), strict=True)
    assert_mean(map(np.mean, in_each_setting), above=0.95)


def test_a_flat_plateau_has_about_the_interval_of_a_binomial_share():
    rows = np.full(40, 100.0)
    plateau = read_plateau(rows, np.repeat([20.0, 90.0], 20), 0.95)
    assert plateau.interval(0.95) == pytest.approx(beta.ppf([0.025, 0.975], 400.5, 1600.5), abs=0.012)
    assert plateau.cautious == plateau.rate
    assert not plateau.overlaps


def test_a_straight_slope_is_overlap():
    rows = np.full(40, 100.0)
    plateau = read_plateau(rows, np.linspace(20, 90, 40), 0.95)
    assert plateau.overlaps
    assert plateau.quantile(0.025) == 0
    assert plateau.upper > 0.2


def test_the_error_shrinks_with_the_rows():
    errors = [np.mean([abs(one.rate - 0.3) for one in plateaus(rows, 3, 0.3, 0.1, 30)]) for rows in (2_000, 1_000_000)]
    assert errors[0] < 0.03
    assert errors[1] < 0.003


def overlapping(rows, rate, repeats=None):
    return plateaus(rows, 1, rate, 0.1 if rate else 0, repeats)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "rate"), [(1_000, 0.0), *product([5_000, 300_000], [0.0, 0.3])])
def test_with_heavy_overlap_the_interval_covers(rows, rate):
    """With noise and only 1,000 rows it falls short, as the next test records."""
    assert_coverage(covers(one, rate) for one in overlapping(rows, rate))


@pytest.mark.slow
@pytest.mark.xfail(strict=True, reason="the low end is too high in 10% of 700 runs, and the interval holds in 88%")
def test_with_heavy_overlap_and_few_rows_the_low_end_is_a_floor():
    """The overlap goes unnoticed in about a tenth of such tables."""
    assert np.mean([one.quantile(0.025) <= 0.3 for one in plateaus(1_000, 1, 0.3, 0.1, 700)]) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize("rows", [1_000, 5_000, 300_000])
def test_with_heavy_overlap_the_upper_bound_holds(rows, rate):
    held = [one.upper >= rate for one in overlapping(rows, rate, 140)]
    assert_coverage(held)
    assert np.mean(held) >= 0.95


def test_the_bound_without_a_plateau_is_clopper_pearson_with_its_risk_split():
    bound = assumption_free_bound(np.array([25.0, 25, 50]), np.array([2.0, 12, 40]), risk=0.06)
    assert bound == pytest.approx(beta.ppf(1 - 0.06 / 3, 3, 23))


@pytest.mark.slow
def test_the_bound_without_a_plateau_holds_where_it_is_tightest():
    """With every row in the class, each set that it tries disagrees at just the flip rate."""
    rng = np.random.default_rng(0)
    rows = np.full(100, 20)
    assert_coverage([assumption_free_bound(rows, rng.binomial(rows, 0.3), risk=0.05) >= 0.3 for _ in range(1_000)])


def test_a_score_at_chance_measures_nothing():
    found = list(plateaus(3_000, 0, 0.3, 0.1, 100))
    assert sum(one.measured for one in found) <= 1
    unmeasured = [one for one in found if not one.measured]
    assert all(one.rate == 0 for one in unmeasured)
    assert all(one.upper > 0.6 for one in unmeasured)


def test_tied_top_scores_are_the_plateau():
    rows = np.array([4500.0, 2333, 1667, 1500][::-1]) * 100
    plateau = read_plateau(rows, rows * (1 - np.array([0.7, 0.46, 13 / 70, 0.1])), 0.95)
    assert plateau.rate == pytest.approx(0.3, abs=0.002)
