import numpy as np
from simulated import gaussians

import demur


def test_under_overlap_the_interval_reaches_the_uncorrected_value():
    data = gaussians(5_000, 0, distance=1, rates=(0, 0))
    found = demur.estimate_noise_from_scores(data.scores, data.given, random_state=0)
    predicted = data.scores.argmax(axis=1)
    accuracy = demur.evaluate(data.given, predicted, noise=found).accuracy
    assert accuracy.low <= np.mean(predicted == data.true) < accuracy.value
