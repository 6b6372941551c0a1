"""Small signals and rare classes, which are read from the tail of a ranking."""

import numpy as np
import pytest
from scipy.stats import norm

import demur
from demur.audit.mixture import mixture_figures
from demur.noise.rates.plateau import LEVELS, read_plateau
from demur.noise.rates.ranking_statistics import Tails, rank_sum_statistic, top_stands_out

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

MIXTURE_ROWS = 3000
COMPONENT_ROWS = 2000


def counted_tails():
    """150 of 3,000 mixture rows lie beyond all 2,000 of the component's."""
    table = np.array([[0, 150]] + [[20, 28.5]] * 100)
    return Tails.of(table, 1)


def test_a_clean_tail_gives_the_proportion_and_the_error_of_counting():
    tails = counted_tails()
    assert tails.sharp_tail(component_is_pure=True) == 0
    assert tails.proportion[0] == pytest.approx(0.95)
    assert tails.standard_error[0] == pytest.approx(np.sqrt(0.05 * 0.95 / 3000), rel=0.02)


def test_a_flip_rate_is_less_sure_than_its_proportion_by_the_variance_of_the_sizes():
    tails = counted_tails()
    rates = tails.flip_rates(np.full(len(LEVELS), 0.95), LEVELS)
    low, median = np.interp([norm.cdf(-1), 0.5], LEVELS, rates)
    assert median == pytest.approx(2850 / 4850)
    assert np.log(median / (1 - median) * (1 - low) / low) == pytest.approx(np.sqrt(1 / 3000 + 1 / 2000), rel=0.01)


def test_the_scan_sees_a_tail_that_the_rank_sum_misses():
    rows = np.array([30.0] + [60] * 100)
    disagreeing = np.array([0.0] + [30] * 100)
    assert rank_sum_statistic(rows, disagreeing) < 1
    assert top_stands_out(rows, disagreeing)
    assert not top_stands_out(rows, rows / 2)
    assert not top_stands_out(rows, rows - disagreeing)


def test_a_lucky_top_does_not_cut_the_plateau_short():
    rows = np.full(60, 50.0)
    disagreeing = np.array([11.0] + [21] * 28 + [35] + [50] * 30)
    assert read_plateau(rows, disagreeing, 0.95).rate == pytest.approx(0.41, abs=0.02)


def proportions(share, distance, runs):
    rng = np.random.default_rng(7)
    sample = np.repeat([1, 0], [MIXTURE_ROWS, COMPONENT_ROWS])
    for _ in range(runs):
        scores = rng.normal(size=len(sample))
        scores[: rng.binomial(MIXTURE_ROWS, share)] += distance
        found = demur.estimate_noise_from_scores(scores, sample, trusted_labels=[0], random_state=0)
        yield mixture_figures(found)


@pytest.mark.slow
@pytest.mark.parametrize(("share", "distance", "width"), [(0.01, 8, 0.02), (0.05, 4, 0.05), (0.05, 2, 0.12)])
def test_a_small_signal_is_seen_and_its_interval_covers(share, distance, width):
    _, low, high, upper = np.array(list(proportions(share, distance, 150))).T
    assert np.mean((low <= 1 - share) & (high >= 1 - share)) >= 0.89
    assert np.mean(upper >= 1 - share) >= 0.95
    assert np.mean(high < 1) >= 0.93
    assert np.median(high - low) < width


@pytest.mark.slow
def test_no_signal_is_seldom_taken_for_one_and_gets_a_limit():
    _, low, high, _ = np.array(list(proportions(0, 0, 200))).T
    assert np.mean(high < 1) <= 0.02
    assert 0.8 < np.median(low) < 0.95


def test_a_rare_class_under_heavy_noise_is_measured():
    rng = np.random.default_rng(1)
    true = rng.random(6000) < 0.01
    given = true ^ (rng.random(6000) < np.where(true, 0.1, 0.3))
    found = demur.estimate_noise_from_scores(rng.normal(8 * true), given, random_state=0)
    low, high = found.true_prior_interval[1]
    assert found.measured.all()
    assert 0.003 < low < true.mean() < high < 0.025


def test_a_weak_slope_is_not_read_as_a_tail():
    """With clean labels and much overlap, that would flag most rows of one label."""
    rng = np.random.default_rng(2)
    for _ in range(20):
        true = rng.random(1500) < 0.4
        assert demur.estimate_noise_from_scores(rng.normal(0.7 * true), true, random_state=0).flagged.mean() < 0.01


@pytest.mark.parametrize(("distance", "rows"), [(1.5, 3000), (2.2, 1500), (4, 250)])
def test_no_row_that_is_all_but_sure_to_be_wrong_goes_unflagged(distance, rows):
    rng = np.random.default_rng(3)
    for _ in range(8):
        true = rng.random(rows) < 0.3
        given = true ^ (rng.random(rows) < np.where(true, 0.08, 0.04))
        found = demur.estimate_noise_from_scores(rng.normal(distance * true), given, random_state=0)
        assert found.flagged[found.wrong_probability > 0.9].all()
