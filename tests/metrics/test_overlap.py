"""Figures where the classes overlap, so that estimated flip rates are only upper bounds."""

import warnings
from functools import cache

import pytest
from scipy.stats import norm
from simulated import codes, gaussians

import demur
from demur import DemurWarning, NoiseModel
from demur.metrics.cautions import allowing_for_overlap


@cache
def audited(distance, rates):
    data = gaussians(3000, 0, distance=distance, rates=rates)
    with warnings.catch_warnings(action="ignore", category=DemurWarning):
        return data, demur.estimate_noise_from_scores(data.scores, data.given, random_mistakes=True, random_state=0)


def evaluator(data):
    score = data.X[:, 1] - data.X[:, 0]
    return lambda noise: demur.evaluate(data.given, (score > 0).astype(int), scores=score, noise=noise)


@pytest.mark.parametrize("rates", [(0, 0), (0.1, 0.3)])
def test_the_interval_holds_the_truth_whether_or_not_overlap_hides_wrong_labels(rates):
    data, found = audited(1, rates)
    true_auc = norm.cdf(1 / 2**0.5)
    auc = allowing_for_overlap(evaluator(data), found).roc_auc
    assert auc.low < true_auc < auc.high
    # Neither evaluation would do on its own: one of the two values is far from the truth.
    wrong_value = evaluator(data)(found if rates == (0, 0) else None).roc_auc.value
    assert abs(wrong_value - true_auc) > 0.05


def test_under_overlap_values_stay_uncorrected_and_intervals_span_both_cases():
    data, found = audited(1, (0, 0))
    evaluate_under = evaluator(data)
    plain = evaluate_under(None)
    corrected = evaluate_under(found)
    allowed = allowing_for_overlap(evaluate_under, found)
    for by_class in (False, True):
        ours, low_noise, high_noise = (one.to_frame(by_class=by_class) for one in (allowed, plain, corrected))
        assert ours["value"].equals(low_noise["value"])
        assert (ours["low"] <= low_noise["low"]).all() and (ours["high"] >= low_noise["high"]).all()
        assert (ours["low"] <= high_noise["value"]).all() and (ours["high"] >= high_noise["value"]).all()
    assert allowed.roc_auc.high > plain.roc_auc.high + 0.05
    assert allowed.basis == "labels"
    assert (allowed.corrected, allowed.random_mistakes) == (False, True)
    assert {"overlap", "uncorrected_class"} <= codes(allowed)


@pytest.mark.parametrize("kind", ["none", "known rates", "classes apart", "spot check"])
def test_the_evaluation_is_left_alone_unless_unchecked_classes_overlap(kind):
    data, noise = audited(6 if kind == "classes apart" else 1, (0.1, 0.3))
    if kind == "none":
        noise = None
    elif kind == "known rates":
        noise = NoiseModel.from_flip_rates([0.1, 0.3])
    elif kind == "spot check":
        plan = noise.plan_check(100, random_state=0)
        noise = plan.resolve(data.true[plan.rows])
    judged = evaluator(data)(noise)
    assert allowing_for_overlap({noise: judged}.__getitem__, noise) is judged
