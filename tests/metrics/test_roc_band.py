"""The band around the corrected ROC curve is pointwise, and holds the population's curve 95 times in 100."""

from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from metrics.test_coverage_of_measures import (
    BETTER,
    evaluation,
    known_rates,
    model,
    rates_from_the_same_rows,
    spot_check,
)
from scipy.stats import norm
from simulated import assert_coverage

import demur
from demur.metrics.cautions import spanning
from demur.metrics.curves import BAND_RATES, Ranked

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning", "error::RuntimeWarning")


def judge(source, seed, **options):
    data, noise = source(2, seed)
    scores, predicted = model(data.true, 2, seed)
    options = {"noise": noise, "pos_label": 1, "random_state": seed} | options
    return demur.evaluate(data.given, predicted, scores=scores[:, 1], **options)


def true_recall(rate):
    return norm.cdf(BETTER + norm.ppf(rate))


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("source", [rates_from_the_same_rows, spot_check])
def test_the_band_covers_at_each_rate(source, rate):
    rows = (evaluation(source, 2, seed).roc_bands[1].loc[rate] for seed in count())
    assert_coverage(row["low"] <= true_recall(rate) <= row["high"] for row in rows)


@given(st.lists(st.tuples(st.integers(-2, 9), st.integers(-2, 9)), min_size=1, max_size=30))
def test_the_recall_is_the_sum_of_the_positives_left_of_each_rate(steps):
    positives, negatives = np.array([*steps, (70, 70)], dtype=float).T
    ranked = Ranked(thresholds=np.empty(0), rows=positives + negatives, positives=positives)
    ends = np.append(0, negatives.cumsum()) / negatives.sum()
    rates = BAND_RATES + 1e-7  # so that none falls on a corner
    low, width = np.minimum(ends[:-1], ends[1:]), np.maximum(np.abs(np.diff(ends)), 1e-15)
    expected = np.clip((rates[:, None] - low) / width, 0, 1) @ positives / positives.sum()
    assert ranked.recall_at(rates).value == pytest.approx(expected)


@pytest.mark.parametrize("source", [rates_from_the_same_rows, spot_check])
def test_a_row_of_the_band_is_the_interval_of_the_recall_at_its_rate(source):
    judged = judge(source, 0, false_positive_rate=0.1)
    recall = judged.recall_at_fpr
    expected = [recall.value, recall.low, recall.high, recall.uncorrected]
    assert judged.roc_bands[1].loc[0.1].tolist() == pytest.approx(expected)


def test_doubt_about_the_rates_widens_the_band():
    _, found = rates_from_the_same_rows(2, 0)
    data = known_rates(2, 1)[0]
    scores, predicted = model(data.true, 2, 1)
    doubted, known = (
        demur.evaluate(data.given, predicted, scores=scores, noise=noise, random_state=0)
        .roc_bands[1]
        .eval("high - low")
        for noise in (found, found.noise_model)
    )
    assert doubted.mean() > 1.05 * known.mean()


def test_a_result_that_spans_two_readings_has_a_band_that_holds_both():
    plain, corrected = judge(known_rates, 0, noise=None), judge(known_rates, 0)
    both = spanning(plain, corrected).roc_bands[1]
    assert both["value"].equals(plain.roc_bands[1]["value"])
    assert both["high"].equals(np.maximum(plain.roc_bands[1]["high"], corrected.roc_bands[1]["high"]))
    assert both["low"].equals(np.minimum(plain.roc_bands[1]["low"], corrected.roc_bands[1]["low"]))


def test_the_plot_and_the_page_show_the_band_and_say_what_it_is():
    judged = judge(known_rates, 0, confidence=0.9)
    ax = demur.report.CorrectedRocDisplay.from_evaluation(judged, ax=Figure().add_subplot()).ax_
    outline = ax.collections[0].get_paths()[0].vertices
    assert set(outline[outline[:, 0] == 0.1, 1]) == set(judged.roc_bands[1].loc[0.1, ["low", "high"]])
    page = demur.report.evaluation_page(judged)
    assert ">90% pointwise band<" in page and "90% interval at each rate of false alarms" in page
