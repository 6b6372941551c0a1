"""`mixture_proportion` with the default scorer: small signals, weights and sWeights."""

import numpy as np
import pytest

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def test_an_obvious_signal_is_counted():
    rng = np.random.default_rng(3)
    mixture = np.r_[rng.normal(0, 1, 2850), rng.normal(10, 1, 150)]
    found = demur.mixture_proportion(mixture, rng.normal(0, 1, 3000), random_state=0)
    assert found.value == pytest.approx(0.95, abs=0.005)
    assert 0.93 < found.low < 0.95 < found.high < 0.965
    assert not found.warnings


def test_a_few_remote_rows_are_seen_where_the_learners_miss_them(monkeypatch):
    monkeypatch.setattr("demur.scoring.blend.BASE_LEARNERS", demur.scoring.blend.BASE_LEARNERS[:1])
    rng = np.random.default_rng(0)
    component, mixture = rng.normal(size=(2, 2000, 3))
    mixture[:40] *= 7 / np.linalg.norm(mixture[:40], axis=1, keepdims=True)  # a shell, which no line can cut off
    found = demur.mixture_proportion(mixture, component, random_state=0)
    assert 0.96 < found.low < 0.98 < found.high < 1


def test_sweights_show_a_variable_outside_the_features_and_plain_weights_do_not():
    rng = np.random.default_rng(0)
    is_rest = rng.random(4000) < 0.4
    found = demur.mixture_proportion(rng.normal(2.0 * is_rest), rng.normal(size=4000), random_state=0)
    assert found.sweights.mean() == pytest.approx(1 - found.value)
    assert found.sweights @ is_rest / found.sweights.sum() == pytest.approx(1, abs=0.06)
    assert np.average(is_rest, weights=found.weights) < 0.85


def test_weights_change_the_proportion_and_their_scale_does_not():
    rng = np.random.default_rng(0)
    is_rest = np.arange(1000) < 500
    samples = rng.normal(7.0 * is_rest), rng.normal(size=800)
    weight = np.where(is_rest, 3.0, 1.0)
    found = demur.mixture_proportion(*samples, mixture_weight=weight, random_state=0)
    scaled = demur.mixture_proportion(*samples, mixture_weight=weight * 64, component_weight=[2] * 800, random_state=0)
    assert found.value == pytest.approx(0.25, abs=0.03)
    assert scaled.value == pytest.approx(found.value)


def test_a_bad_weight_is_named():
    with pytest.raises(demur.InputError, match="component_weight must be finite and not negative"):
        demur.mixture_proportion(np.arange(30), np.arange(30), component_weight=[-1] * 30)
