"""A large table of many classes is trained on a sample, in which those classes look small."""

import numpy as np
import pytest

import demur
from demur.scoring import crossfit

CLASSES, ROWS = 20, 8000


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_mistakes_between_pairs_are_counted_although_the_sample_is_small(monkeypatch):
    monkeypatch.setattr(crossfit, "training_size", lambda X, classes: 1900)
    rng = np.random.default_rng(0)
    true = rng.integers(CLASSES, size=ROWS)
    X = rng.normal(size=(ROWS, 30)) + rng.normal(size=(CLASSES, 30))[true]
    given = (true + (rng.random(ROWS) < np.linspace(0.1, 0.25, CLASSES)[true])) % CLASSES
    found = demur.estimate_noise(X, given, random_state=0)
    low, high = found.wrong_share_interval
    assert low - 0.005 < np.mean(given != true) < high + 0.005
    assert np.mean(found.flagged != (given != true)) < 0.01
