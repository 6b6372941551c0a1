"""What a model's out-of-fold rows say about its true accuracy."""

import numpy as np
import pytest
from simulated import codes, gaussians
from sklearn.linear_model import LogisticRegression

from demur import DemurWarning, NoiseAwareClassifier
from demur.classifiers.table_model import held_out_evaluation


def fitted(data, **options):
    return NoiseAwareClassifier(LogisticRegression(), cv=3, random_state=0, n_jobs=1, **options).fit(data.X, data.given)


def test_overlap_in_clean_labels_does_not_flatter_the_model():
    train = gaussians(3_000, 0, distance=1, rates=(0, 0))
    with pytest.warns(DemurWarning, match="overlap"):
        model = fitted(train, random_mistakes=True)
    test = gaussians(50_000, 1, distance=1, rates=(0, 0))
    result = held_out_evaluation(model)
    accuracy = result.measures["accuracy"]
    agreement = np.mean(model.held_out_.posterior.argmax(axis=1) == train.given)

    assert model.noise_.wrong_share > 0.03  # so a correction would show
    assert accuracy.value == pytest.approx(agreement)
    assert accuracy.low < model.score(test.X, test.true) < accuracy.high
    assert accuracy.high > agreement + 0.03
    assert {"overlap", "uncorrected_class"} <= codes(result)


def test_wrong_labels_of_separate_classes_are_corrected_for():
    model = fitted(gaussians(3_000, 0), random_mistakes=True)
    test = gaussians(50_000, 1)
    result = held_out_evaluation(model)
    assert result.measures["accuracy"].value == pytest.approx(model.score(test.X, test.true), abs=0.02)
    assert "uncorrected_class" not in codes(result)


def test_it_follows_the_class_prior_that_is_set_after_fitting():
    train = gaussians(2_000, 0, distance=2, rates=(0, 0))
    model = fitted(train, noise=None)
    posterior = model.held_out_.posterior * np.array([0.05, 0.95]) / model.held_out_.true_prior
    result = held_out_evaluation(model.set_params(class_prior=[0.05, 0.95]))
    assert result.measures["accuracy"].value == pytest.approx(np.mean(posterior.argmax(axis=1) == train.given))
