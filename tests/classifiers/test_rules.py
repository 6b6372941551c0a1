"""Each rule's promise about true labels, by simulation."""

import numpy as np
import pytest
from simulated import flip_matrix, gaussians
from sklearn.linear_model import LogisticRegression

from demur import DemurWarning, InputError, NoiseAwareClassifier, NoiseModel
from demur.rules import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def trials(count, rows, noise="estimate", checked=0.0, **shape):
    """Fitted models, and a large test set with true labels."""
    models = []
    for seed in range(count):
        train = gaussians(rows, seed, **shape)
        answers = np.where(np.arange(rows) < checked * rows, train.true, np.nan) if checked else None
        model = NoiseAwareClassifier(LogisticRegression(), noise=noise, cv=3, random_state=seed, n_jobs=1)
        models.append(model.fit(train.X, train.given, true_labels=answers))
    return models, gaussians(40_000, 999, **shape)


def outcomes(setting, rule):
    """For each model: the error among answered cases, the share abstained on, and each class's error rate."""
    models, test = setting
    rows = []
    for model in models:
        labels, abstained = model.set_params(rule=rule).predict(test.X, return_abstained=True)
        wrong = labels != test.true
        by_class = np.bincount(test.true, wrong) / np.bincount(test.true)
        rows.append([wrong[~abstained].sum() / max((~abstained).sum(), 1), abstained.mean(), *by_class])
    return np.array(rows).T


@pytest.fixture(scope="module")
def mislabelled_negatives():
    return trials(20, 12_000, distance=2.2, rates=(0.3, 0.0))


def test_the_error_cap_holds_with_30_percent_of_negatives_mislabelled(mislabelled_negatives):
    error, abstained = outcomes(mislabelled_negatives, ErrorCap(0.1))[:2]
    assert (error > 0.1).sum() <= 1
    assert abstained.mean() < 0.6


@pytest.mark.parametrize(("distance", "cap"), [(1.0, 0.2), (1.7, 0.08)])
def test_the_error_cap_holds_on_clean_labels_of_overlapping_classes(distance, cap):
    error, abstained = outcomes(trials(20, 4_000, distance=distance, rates=(0, 0)), ErrorCap(cap))[:2]
    assert (error > cap).sum() <= 1
    assert abstained.mean() < 0.75


def test_the_error_cap_with_known_rates_and_three_classes():
    shape = {"distance": 2.5, "rates": (0.2, 0.05, 0.1), "prior": (0.5, 0.3, 0.2)}
    noise = NoiseModel.from_flip_matrix(flip_matrix(shape["rates"]))
    error, abstained = outcomes(trials(20, 4_000, noise, **shape), ErrorCap(0.1))[:2]
    assert (error > 0.1).sum() <= 1 and abstained.mean() < 0.6


def test_the_caps_hold_after_a_spot_check():
    setting = trials(15, 2_000, checked=0.25, distance=1.7, rates=(0.3, 0.1))
    error, abstained = outcomes(setting, ErrorCap(0.15))[:2]
    assert (error > 0.15).sum() <= 1 and abstained.mean() < 0.7
    assert "nothing about how mistakes arise" in setting[0][0].decision_.statement
    false_positives = outcomes(setting, NeymanPearson(0.1))[2]
    assert (false_positives > 0.1).sum() <= 1 and false_positives.mean() > 0.04


def test_a_cap_that_cannot_be_met_says_so(mislabelled_negatives):
    models, test = mislabelled_negatives
    with pytest.warns(DemurWarning, match="cannot keep the true error"):
        assert models[0].set_params(rule=ErrorCap(0.001)).predict(test.X, return_abstained=True)[1].all()
    assert not models[0].decision_.met


def test_rates_that_the_data_refute_promise_nothing():
    setting = trials(1, 4_000, NoiseModel.from_flip_rates([0.3, 0.3]), distance=1.5, rates=(0, 0))
    assert outcomes(setting, ErrorCap(0.05))[0, 0] <= 0.05


def test_neyman_pearson_caps_the_true_false_positive_rate():
    setting = trials(20, 6_000, distance=3, rates=(0.1, 0.3))
    sure = outcomes(setting, NeymanPearson(0.05))
    assert (sure[2] > 0.05).sum() <= 1 and sure[3].mean() < 0.3
    assert outcomes(setting, NeymanPearson(0.05, confidence=None))[2].mean() == pytest.approx(0.05, abs=0.01)
    assert outcomes(setting, NeymanPearson(0.05, pos_label=0, confidence=None))[3].mean() == pytest.approx(
        0.05, abs=0.015
    )


def test_minmax_equalises_the_true_error_rates(mislabelled_negatives):
    assert outcomes(mislabelled_negatives, MinMax())[2:].mean(axis=1) == pytest.approx([0.1357] * 2, abs=0.015)


def test_the_budget_is_kept_and_used(mislabelled_negatives):
    error, abstained = outcomes(mislabelled_negatives, AbstainBudget(0.2))[:2]
    assert (abstained > 0.2).sum() <= 2 and abstained.mean() > 0.185
    assert error.mean() < 0.7 * outcomes(mislabelled_negatives, LeastCost())[0].mean()


def test_rules_that_need_a_positive_class_or_two_classes():
    data = gaussians(300, 0, rates=(0, 0, 0), prior=(0.5, 0.3, 0.2))
    model = NoiseAwareClassifier(LogisticRegression(), noise=None)
    with pytest.raises(InputError, match="pos_label"):
        model.set_params(rule=NeymanPearson(0.1)).fit(data.X, np.where(data.given, "spam", "ham"))
    with pytest.raises(InputError, match="two classes"):
        model.set_params(rule=MinMax()).fit(data.X, data.given)
