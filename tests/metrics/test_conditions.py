"""Measures under a class prior and at a false-positive rate, and the errors of unmixed histograms."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn import metrics

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

NOISE = demur.NoiseModel.from_flip_rates([0.1, 0.3])


def test_model_m_under_another_prior_and_at_its_own_false_positive_rate():
    """P0 = (.6, .3, .1, 0) and P1 = (0, .1, .3, .6), with a third of the rows positive."""
    true_joint = np.array([[0.6, 0.3, 0.1, 0], [0, 0.1, 0.3, 0.6]]) * [[2 / 3], [1 / 3]]
    weight = (NOISE.flip_matrix.T @ true_joint).ravel()
    given, score = np.repeat([0, 1], 4), np.tile(np.arange(4), 2)
    options = {"scores": score, "noise": NOISE, "sample_weight": weight}
    judged = demur.evaluate(given, (score >= 2) * 1, class_prior=[0.9, 0.1], false_positive_rate=0.05, **options)
    assert judged.precision.value == pytest.approx(0.5)
    assert judged.recall.value == pytest.approx(0.9)
    assert judged.recall_at_fpr.value == pytest.approx(0.75)  # half of the tied rows at the third point
    assert judged.average_precision.value == pytest.approx(0.6 + 0.3 * 0.5 + 0.1 * 0.1 / 0.46)
    assert judged.confusion.counts.sum(axis=1) / judged.confusion.counts.sum() == pytest.approx([0.9, 0.1])
    assert "10.0% of rows are 1" in " ".join(repr(judged).split())


def test_a_class_prior_on_clean_labels_is_scikit_learns_reweighting():
    rng = np.random.default_rng(0)
    true = rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    predicted = np.where(rng.random(600) < 0.7, true, rng.integers(3, size=600))
    prior = np.array([0.1, 0.2, 0.7])
    weight = (prior / np.bincount(true))[true]
    judged = demur.evaluate(true, predicted, class_prior=prior, scores=np.eye(3)[predicted])
    assert judged.accuracy.value == pytest.approx(metrics.accuracy_score(true, predicted, sample_weight=weight))
    assert judged.f1.value == pytest.approx(metrics.f1_score(true, predicted, average="macro", sample_weight=weight))
    assert judged.roc_auc is None
    assert [notice.code for notice in judged.warnings] == ["uncorrected_class"]


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "rate"), [(NOISE, 0.05), (None, 0.002)])
def test_the_intervals_cover(noise, rate):
    rng = np.random.default_rng(1)
    recall = norm.sf(norm.isf(rate) - 2.5)
    precision = 0.05 * norm.sf(-1) / (0.05 * norm.sf(-1) + 0.95 * norm.sf(1.5))
    covered = []
    for _ in range(100):
        true = rng.random(1200) < 0.3
        score = rng.normal(2.5 * true)
        given = true if noise is None else true ^ (rng.random(1200) < np.where(true, 0.3, 0.1))
        conditions = {"class_prior": [0.95, 0.05], "false_positive_rate": rate}
        judged = demur.evaluate(given * 1, (score > 1.5) * 1, scores=score, noise=noise, **conditions)
        pairs = [(judged.recall_at_fpr, recall), (judged.precision, precision)]
        covered.append([measure.low <= truth <= measure.high for measure, truth in pairs])
    assert np.mean(covered, axis=0).min() >= 0.9


def test_a_false_positive_rate_needs_scores():
    with pytest.raises(demur.InputError, match="false_positive_rate needs the model's scores"):
        demur.evaluate([0, 1, 1], [0, 1, 0], false_positive_rate=0.1)


def test_the_errors_of_unmixed_counts_are_their_spread():
    expected = np.array([[400.0, 30], [60, 90]])
    unmixed = [NOISE.unmix(counts) for counts in np.random.default_rng(0).poisson(expected, (4000, 2, 2))]
    assert NOISE.unmix_errors(expected) == pytest.approx(np.std(unmixed, axis=0), rel=0.04)


def test_a_histogram_has_the_doubt_about_estimated_rates_and_none_about_stated_ones():
    rng = np.random.default_rng(0)
    true = rng.random(3000) < 0.3
    score = rng.normal(5 * true)
    given = (true ^ (rng.random(3000) < np.where(true, 0.3, 0.1))) * 1
    found = demur.estimate_noise_from_scores(score, given, random_state=0)
    estimated, stated = (
        demur.report.UnmixedHistogramDisplay.from_values(
            score, given, noise=noise, bins=[-9, 2.5, 14], ax=Figure().gca()
        )
        for noise in (found, NOISE)
    )
    # A standard error in class 0's rate moves that many of its rows, magnified by the unmixing.
    moved = np.ptp(found.flip_rates_interval[0]) / 3.92 * (~true).sum() / 0.6
    assert estimated.rate_errors[1, 0] == pytest.approx(moved, rel=0.3)
    assert not stated.rate_errors.any()
