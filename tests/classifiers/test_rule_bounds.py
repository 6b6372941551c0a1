"""The bounds against exact values, on a population whose labels are flipped in exact proportion."""

import numpy as np
import pytest
from scipy.stats import beta

from demur._core.rows import Block
from demur.classifiers.held_out import HeldOut, RateRange, kept_rows
from demur.classifiers.rules.bounds import error_bounds, false_positive_bounds

FLIPS = np.array([[0.9, 0.1], [0.3, 0.7]])
JOINT = np.array([[0.63, 0.07], [0.06, 0.24]])  # by true and predicted class
PREDICTED = np.array([0, 1, 0, 1])
GIVEN = np.array([0, 0, 1, 1])
ALL_ANSWERED = {"predicted": PREDICTED, "first_cut": np.zeros(4, dtype=int), "cuts": 1, "risk": 0.05}
POSITIVES_PASS = {"positive": 1, "first_cut": 1 - PREDICTED, "cuts": 1, "risk": 0.05}


def population(flips, rows, rates=None):
    """One weighted row for each pair of given label and prediction."""
    unused = np.full((4, 2), 0.5)
    return HeldOut(
        classes=np.arange(2),
        rows=Block(position=np.arange(4), given=GIVEN, scores=unused, weight=(flips.T @ JOINT).ravel()),
        posterior=unused,
        posterior_given_label=unused,
        inverse_design_effect=rows,
        label_evidence=rates or RateRange.known(flips, ""),
    )


def test_with_endless_rows_the_bounds_are_the_true_rates():
    held_out = population(FLIPS, 1e12)
    assert error_bounds(held_out, **ALL_ANSWERED) == pytest.approx([0.07 + 0.06], abs=1e-4)
    assert false_positive_bounds(held_out, **POSITIVES_PASS) == pytest.approx([0.07 / 0.7], abs=1e-4)


def test_with_clean_labels_they_are_clopper_pearson_bounds_at_their_share_of_the_risk():
    held_out = population(np.eye(2), 1_000)
    assert error_bounds(held_out, **ALL_ANSWERED) == pytest.approx([beta.ppf(0.95, 131, 870)])
    assert error_bounds(held_out, **ALL_ANSWERED | {"cuts": 5}) == pytest.approx([beta.ppf(0.99, 131, 870)] * 5)
    assert false_positive_bounds(held_out, **POSITIVES_PASS) == pytest.approx([beta.ppf(1 - 0.05 / 3, 71, 630)])


def test_uncertain_rates_are_taken_at_their_worst():
    rates = RateRange(
        risks=np.array([0.1, 0.001]),
        low=np.array([[0.1, 0.3], [0.05, 0.2]]),
        high=np.array([[0.1, 0.3], [0.15, 0.4]]),
        destinations=1 - np.eye(2),
        assumption="",
    )
    held_out = population(FLIPS, 1e12, rates)
    disagreement = 0.63 * 0.1 + 0.07 * 0.9 + 0.06 * 0.7 + 0.24 * 0.3
    from_noise = 0.69 * 0.05 + 0.31 * 0.2
    contrast = 1 - 0.05 - 0.4
    assert error_bounds(held_out, **ALL_ANSWERED) == pytest.approx([(disagreement - from_noise) / contrast], abs=1e-4)
    assert error_bounds(held_out, **ALL_ANSWERED | {"risk": 1e-4}) == [1]  # no limits are known at so small a risk


def test_kept_rows_stand_for_all_and_spare_a_rare_label():
    given = np.where(np.arange(50_000) % 500 == 0, 1, 0)
    rows = Block(position=np.arange(50_000), given=given, scores=np.zeros((50_000, 2)), weight=np.ones(50_000))
    kept = kept_rows(rows, None, 2_000)
    assert len(kept) == pytest.approx(2_100, rel=0.1)
    assert (kept.given == 1).sum() == 100
    assert np.bincount(kept.given, kept.weight) == pytest.approx([49_900, 100], rel=0.1)
