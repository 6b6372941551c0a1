import pytest
from simulated import gaussians
from sklearn.metrics import roc_auc_score

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def test_under_overlap_the_interval_reaches_the_uncorrected_value():
    data = gaussians(5_000, 0, distance=1, rates=(0, 0))
    found = demur.estimate_noise_from_scores(data.scores, data.given, random_state=0)
    predicted = data.scores.argmax(axis=1)
    auc = demur.evaluate(data.given, predicted, scores=data.scores[:, 1], noise=found).roc_auc
    assert auc.low <= roc_auc_score(data.true, data.scores[:, 1]) + 1e-9 < auc.value - 0.03
