from itertools import count, tee

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from simulated import assert_coverage

from demur.svm.bounds import held_out_bounds, margin_bounds

CLEAN, KNOWN = np.zeros((2, 2)), np.array([[0.1, 0.1], [0.3, 0.3]])
ERROR = norm.cdf(-1.5)  # of the score x with threshold 1/2, where x is normal about -1 or +1
ABSTENTION = norm.cdf(-0.5) - ERROR


def draw(rng, rows, rates=(0, 0)):
    true = np.where(rng.random(rows) < 0.3, 1, -1)
    given = np.where(rng.random(rows) < np.where(true > 0, rates[1], rates[0]), -true, true)
    return given, true + rng.normal(size=rows)


def held_out(signs, scores, flip_rates, confidence=0.9):
    return held_out_bounds(
        signs, scores, abstained=np.abs(scores) <= 0.5, flip_rates=np.array(flip_rates), confidence=confidence
    )


def test_on_true_labels_the_bounds_are_clopper_pearson():
    found = held_out(np.ones(50), np.repeat([-1, 0, 1], [3, 10, 37]), CLEAN)
    exact = [binomtest(seen, 50, alternative="less").proportion_ci(0.9).high for seen in (3, 10)]
    assert (found.error_rate, found.abstention_rate) == (0.06, 0.2)
    assert [found.error_upper, found.abstention_upper] == pytest.approx(exact)


def test_under_noise_the_bound_is_just_above_the_corrected_error():
    # 70% are true -1, of which 10% get the wrong answer; of the true +1, 20% do. The rates then flip the labels.
    counts = 1000 * np.array([567 + 18, 63 + 72, 63 + 42, 7 + 168])
    found = held_out(np.repeat([-1, -1, 1, 1], counts), np.repeat([-1, 1, -1, 1], counts), KNOWN)
    assert found.error_rate == pytest.approx(0.24)
    assert 0.13 < found.error_upper < 0.133


@pytest.mark.slow
@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize(
    ("rates", "allowed"),
    [((0, 0), CLEAN), ((0.1, 0.3), KNOWN), ((0.1, 0.3), [[0, 0.15], [0, 0.35]])],
    ids=["clean", "known rates", "a range of rates"],
)
def test_the_held_out_bounds_cover(rows, rates, allowed):
    rng = np.random.default_rng(4)
    first, again = tee(held_out(*draw(rng, rows, rates), allowed, confidence=0.95) for _ in count())
    assert_coverage(one.error_upper >= ERROR for one in first)
    assert_coverage(one.abstention_upper >= ABSTENTION for one in again)


@pytest.mark.slow
@pytest.mark.parametrize("flip_rates", [CLEAN, KNOWN], ids=["clean", "known rates"])
def test_the_margin_bounds_cover_where_they_say_something(flip_rates):
    rng = np.random.default_rng(5)
    found = []
    for _ in range(140):
        signs, scores = draw(rng, 20_000, flip_rates[:, 0])
        found.append(
            margin_bounds(
                signs,
                scores.clip(-2, 2),
                threshold=0.5,
                score_bound=2,
                n_features=1,
                flip_rates=flip_rates,
                confidence=0.95,
            )
        )
    assert_coverage([ERROR <= one.error_upper < 1 for one in found])
    assert_coverage([ABSTENTION <= one.abstention_upper < 1 for one in found])


@pytest.mark.slow
@pytest.mark.parametrize("rows", [40, 3000])
def test_under_noise_the_held_out_bound_covers_the_true_error_closely(rows):
    rng = np.random.default_rng(0)
    uppers = np.array([held_out(*draw(rng, rows, (0.1, 0.3)), KNOWN).error_upper for _ in range(300)])
    assert_coverage(uppers >= ERROR, promised=0.9)
    assert (uppers >= ERROR).mean() >= 0.9
    assert np.median(uppers) < ERROR + 3 * uppers.std()


def test_inflated_rates_flatter_the_error_unless_their_range_is_allowed_for():
    signs, scores = draw(np.random.default_rng(1), 20_000)
    assert held_out(signs, scores, [[0.05, 0.05], [0.05, 0.05]]).error_upper < ERROR
    assert ERROR < held_out(signs, scores, [[0, 0.2], [0, 0.2]]).error_upper < ERROR + 0.01


@pytest.mark.parametrize("flip_rates", [KNOWN, [[0, 0.6], [0, 0.6]]])
def test_rates_that_the_rows_contradict_or_that_leave_no_signal_give_no_bound(flip_rates):
    assert held_out(*draw(np.random.default_rng(2), 5000), flip_rates).error_upper == 1


def test_the_margin_bound_by_hand():
    # Every margin is 1 + 1/2 and the scale is 1 + 1/2, so a ramp of width 1 costs nothing.
    found = margin_bounds(
        np.ones(10_000), np.ones(10_000), threshold=0.5, score_bound=1, n_features=3, flip_rates=CLEAN, confidence=0.9
    )
    assert found.error_upper == pytest.approx(2 * (np.sqrt(2 * np.log(8)) + 1) / 100 + np.sqrt(np.log(240) / 20_000))


@pytest.mark.parametrize("flip_rates", [CLEAN, KNOWN])
def test_the_margin_bound_covers_and_tightens_with_more_rows(flip_rates):
    rng, uppers = np.random.default_rng(3), []
    for rows in (300, 10_000, 300_000):
        signs, scores = draw(rng, rows, flip_rates[:, 0])
        found = margin_bounds(
            signs, scores.clip(-2, 2), threshold=0.5, score_bound=2, n_features=1, flip_rates=flip_rates, confidence=0.9
        )
        uppers.append([found.error_upper, found.abstention_upper])
    assert (np.array(uppers) > [ERROR, ABSTENTION]).all()
    assert (np.diff(uppers, axis=0) < 0).all()
    assert max(uppers[-1]) < 0.45
