"""The shortcuts for hundreds of classes, against the long way."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import demur
from demur._core.threads import in_turn
from demur.noise.calibration import LabelLikelihood
from demur.noise.rates import derived_figures
from demur.scoring.smooth import Discriminant

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def test_the_discriminant_agrees_with_scikit_learns_on_clean_labels():
    rng = np.random.default_rng(0)
    true = rng.choice(4, 6000, p=[0.5, 0.25, 0.15, 0.1])
    X = (rng.normal(size=(6000, 5)) + 1.5 * np.eye(5)[true]) @ (np.eye(5) + 0.3)
    train, test = np.arange(3000), np.arange(3000, 6000)
    likelihood = LabelLikelihood.of_labels(true, np.eye(4), np.ones(6000))
    _, logits = Discriminant(X, [(train, test), (test, train)], in_turn).fit(likelihood)
    chances = np.exp(logits[:, test]) / np.exp(logits[:, test]).sum(axis=0)
    wanted = LinearDiscriminantAnalysis().fit(X[train], true[train]).predict_proba(X[test])
    assert pytest.approx(wanted, abs=0.02) == chances.T


def many_classes(classes, rows):
    rng = np.random.default_rng(1)
    true = rng.choice(classes, rows, p=np.linspace(1, 3, classes) / (2 * classes))
    X = 1.5 * rng.normal(size=(classes, 24))[true] + rng.normal(size=(rows, 24))
    is_flipped = rng.random(rows) < np.linspace(0.05, 0.2, classes)[true]
    return X, np.where(is_flipped, (true + 1) % classes, true), true


def test_hundreds_of_classes_are_audited_from_features():
    X, given, true = many_classes(210, 5000)
    found = demur.estimate_noise(X, given, cv=3, random_state=0)
    is_wrong = given != true
    assert found.wrong_share == pytest.approx(is_wrong.mean(), abs=0.04)
    assert is_wrong[np.argsort(-found.suspicion)[: is_wrong.sum()]].mean() > 0.85


def test_sparse_draws_give_the_intervals_of_whole_matrices(monkeypatch):
    _, given, true = many_classes(40, 12_000)
    scores = np.exp(np.random.default_rng(2).normal(size=(12_000, 40)) + 7 * np.eye(40)[true])
    scores /= scores.sum(axis=1, keepdims=True)
    dense = demur.estimate_noise_from_scores(scores, given, random_state=0).to_frame()
    monkeypatch.setattr(derived_figures, "_MOST_CLASSES_DENSE", 10)
    sparse = demur.estimate_noise_from_scores(scores, given, random_state=0).to_frame()
    assert not sparse.equals(dense)
    for name in ("contamination", "true_prior"):
        ends = [f"{name}_low", f"{name}_high"]
        width = np.diff(dense[ends]).mean()
        assert np.abs(sparse[ends] - dense[ends]).to_numpy().mean() < 0.1 * width
