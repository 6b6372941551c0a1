"""Predictions that are the label column."""

import numpy as np
import pytest
from simulated import codes, gaussians

import demur
from demur import DemurWarning, NoiseModel, metrics

DATA = gaussians(1000, 0, rates=(0, 0))
BY_RULE = np.where(DATA.X[:, 0] + DATA.X[:, 1] > 3.5, 0, DATA.true)  # mistakes that follow a pattern
SLIGHT = NoiseModel.from_flip_rates([0.001, 0.002])


def differing(labels, rows):
    return np.where(np.arange(len(labels)) < rows, 1 - labels, labels)


@pytest.mark.parametrize(("noise", "rows"), [(None, 0), (SLIGHT, 0), (SLIGHT, 4)])
def test_a_copy_gets_a_warning_and_no_verdict(noise, rows):
    copy = differing(BY_RULE, rows)
    with pytest.warns(DemurWarning, match="Model B's predictions equal the given labels.*Or the model is excellent"):
        compared = demur.compare(BY_RULE, DATA.true, copy, noise=noise)
    assert "B is more accurate" not in str(compared)
    with pytest.warns(DemurWarning):
        assert codes(demur.evaluate(BY_RULE, copy, noise=noise)) == {"prediction_is_label"}


def test_single_measures_warn_unless_the_labels_are_trusted():
    assert metrics.accuracy_score(BY_RULE, BY_RULE) == 1
    for measure in (metrics.accuracy_score, metrics.recall_score, metrics.confusion_matrix):
        with pytest.warns(DemurWarning, match="on all 1,000 rows"):
            measure(BY_RULE, BY_RULE, noise=SLIGHT)
    with pytest.warns(DemurWarning, match="on all 1,000 rows"):
        metrics.abstention_curve(BY_RULE, BY_RULE, DATA.X[:, 0], noise=SLIGHT)


def test_a_good_model_a_small_table_and_a_rare_class_raise_no_alarm():
    assert not demur.evaluate(BY_RULE, differing(BY_RULE, 10), noise=SLIGHT).warnings
    assert not demur.evaluate(BY_RULE, differing(BY_RULE, 3)).warnings
    assert not demur.evaluate(BY_RULE[:60], BY_RULE[:60], noise=SLIGHT).warnings
    rare = np.arange(20_000) < 30
    assert not demur.evaluate(rare, np.arange(20_000) < 15).warnings


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_after_a_spot_check_the_labels_themselves_can_be_judged():
    found = demur.estimate_noise_from_scores(DATA.scores, BY_RULE, random_state=0)
    plan = found.plan_check(300, random_state=0)
    compared = demur.compare(BY_RULE, BY_RULE, DATA.true, noise=plan.resolve(DATA.true[plan.rows]))
    assert "prediction_is_label" not in codes(compared)
    assert compared.accuracy.low < -np.mean(DATA.true != BY_RULE) < compared.accuracy.high
    assert "B is more accurate" in str(compared)
