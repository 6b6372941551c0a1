"""An evaluation restated as errors, against exact values."""

from dataclasses import astuple

import numpy as np
import pytest

import demur
from demur import DemurWarning, NoiseModel
from demur.metrics import Measure
from demur.metrics.evaluate import expected_errors

PRIOR = np.array([0.2, 0.8])


def evaluated(table, noise=None):
    """Of rows counted by given label and action, where the last action is to abstain."""
    given, action = np.indices(np.shape(table)).reshape(2, -1).repeat(np.ravel(table), axis=1)
    return demur.evaluate(given, action % 2, abstained=action == 2, noise=noise)


def test_errors_count_answered_rows_on_true_labels():
    true = np.array([[600, 100, 100], [30, 120, 50]])
    noise = NoiseModel.from_flip_rates([0.1, 0.3])
    judged = evaluated(np.rint(noise.flip_matrix.T @ true).astype(int), noise)
    expected = expected_errors(judged, PRIOR)
    assert expected.error.value == pytest.approx(130 / 850)
    assert expected.error.uncorrected == pytest.approx((126 + 81) / 850)
    assert (expected.error.low, expected.error.high) == (1 - judged.accuracy.high, 1 - judged.accuracy.low)
    assert expected.abstention_rate.value == pytest.approx(0.15)
    assert {label: one.value for label, one in expected.by_class.items()} == pytest.approx({0: 1 / 7, 1: 1 / 5})
    assert expected.at_class_prior == pytest.approx({"error": 0.145 / 0.775, "abstention_rate": 0.225})


def test_a_rule_that_happened_to_answer_every_row_may_still_abstain():
    rate = expected_errors(evaluated([[60, 10, 0], [5, 25, 0]]), None, may_abstain=True).abstention_rate
    assert (rate.value, rate.low, rate.high) == pytest.approx((0, 0, 1 - 0.025 ** (1 / 100)))


def test_a_model_that_always_answers_has_no_abstention_to_doubt():
    expected = expected_errors(evaluated([[60, 10, 0], [5, 25, 0]]), None)
    assert expected.abstention_rate == Measure(0, 0, 0, 0)
    assert expected.at_class_prior is None


def test_a_class_with_no_answered_row_has_no_error():
    with pytest.warns(DemurWarning, match="undefined"):
        expected = expected_errors(evaluated([[60, 10, 0], [0, 0, 30]]), PRIOR)
    assert np.isnan(astuple(expected.by_class[1])).all()
    assert expected.at_class_prior == pytest.approx({"error": 1 / 7, "abstention_rate": 0.8})


def test_a_model_that_never_answers_has_no_error():
    with pytest.warns(DemurWarning, match="undefined"):
        expected = expected_errors(evaluated([[0, 0, 70], [0, 0, 30]]), PRIOR)
    assert np.isnan(astuple(expected.error)).all()
    assert expected.at_class_prior == {"error": None, "abstention_rate": 1}


def test_a_class_with_no_rows_cannot_be_reweighted():
    with pytest.warns(DemurWarning, match="undefined"):
        assert expected_errors(evaluated([[60, 10, 0], [0, 0, 0]]), PRIOR).at_class_prior is None
