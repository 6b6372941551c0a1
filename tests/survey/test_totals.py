"""The one estimator, on plain arrays, against exact values."""

from itertools import count

import numpy as np
import pytest
from scipy.stats import binom
from simulated import assert_coverage
from sklearn.linear_model import LogisticRegression

from demur._core.labels import UNSURE
from demur.survey.logit import ConditionalLogit
from demur.survey.totals import CrossTable, Sample

WRONG = np.array([[0], [1]])


def table_of(answers, *, weight, predicted):
    """A simple random sample, and a model that gives every row the same chances."""
    rows = len(answers)
    expected = rows * (weight - 1) * np.array(predicted)[:, None]
    return CrossTable(
        sample=Sample(
            observed=np.where(answers[:, None] == UNSURE, predicted, answers[:, None] == np.arange(len(predicted))),
            imputed=answers[None],
            held_out=np.tile(predicted, (rows, 1)),
            weight=np.ones(rows),
            design_weights=np.full(rows, weight),
        ),
        columns=np.zeros(rows, dtype=int),
        known=np.zeros_like(expected),
        expected=expected,
        unreached=np.zeros_like(expected),
        largest_weight=np.array([weight]),
        seed=0,
    )


def plain_table(wrong, *, rows, weight, predicted):
    return table_of((np.arange(rows) < wrong).astype(int), weight=weight, predicted=[1 - predicted, predicted])


@pytest.mark.parametrize("predicted", [0, 0.2, 0.9])
def test_a_wrong_model_does_not_move_the_total(predicted):
    assert plain_table(7, rows=50, weight=10.0, predicted=predicted).totals.ravel() == pytest.approx([430, 70])


@pytest.mark.parametrize("wrong", [0, 1, 5, 20])
def test_with_no_model_the_high_end_is_the_mid_p_limit(wrong):
    high = plain_table(wrong, rows=100, weight=1e6, predicted=0).total(WRONG).over(1e8).interval(0.95).high
    mid_p = binom.cdf(wrong, 100, high) - binom.pmf(wrong, 100, high) / 2
    assert mid_p == pytest.approx(0.025, abs=0.009)  # three standard errors of 3,000 draws


def test_a_total_follows_its_values_when_they_are_shifted_and_scaled():
    table = plain_table(7, rows=50, weight=10.0, predicted=0.2)
    plain, changed = table.total(WRONG), table.total(3 * WRONG - 1)
    assert changed.value == pytest.approx(3 * plain.value - 500)
    np.testing.assert_allclose(changed.ends, 3 * plain.ends - 500)


def test_the_interval_of_a_mean_grade_covers():
    grades = np.array([[1], [2], [5]])
    population = np.repeat([0, 1, 2], [700, 250, 50])
    truth = grades[population].mean()

    def holds(seed):
        answers = np.random.default_rng(seed).choice(population, 50, replace=False)
        total = table_of(answers, weight=20.0, predicted=[0.3, 0.4, 0.3]).total(grades)
        mean = total.over(1_000).interval(0.95, least=1, most=5)
        return mean.low <= truth <= mean.high

    assert_coverage(map(holds, count()))


@pytest.mark.parametrize(("rough", "tolerance"), [(False, 0.002), (True, 0.02)])
def test_the_logit_is_a_ridge_penalised_multinomial_regression(rough, tolerance):
    rng = np.random.default_rng(0)
    case = rng.normal(size=(200, 5))
    answers = (case[:, :3] + [1, 0, -1] + rng.gumbel(size=(200, 3))).argmax(axis=1)
    nothing = np.zeros((200, 3, 1))
    ours = ConditionalLogit.guess(1, 5, np.zeros(3)).fitted(nothing, case, np.eye(3)[answers], rough=rough)
    theirs = LogisticRegression(fit_intercept=False, tol=1e-8).fit(case, answers)
    np.testing.assert_allclose(ours.probabilities(nothing, case), theirs.predict_proba(case), atol=tolerance)
