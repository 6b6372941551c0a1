"""The functions of demur.metrics: against scikit-learn, and against exact values."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st
from simulated import flip, flip_matrix, gaussians
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV

import demur
from demur import DemurWarning, InputError, NoiseModel, metrics

NOISE = NoiseModel.from_flip_rates([0.1, 0.3])
THREE = np.array([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0, 0.3, 0.7]])
AVERAGES = [{"average": one} for one in ("micro", "macro", "weighted", None)]
OF_PREDICTIONS = [
    *(("confusion_matrix", {"normalize": one}) for one in (None, "true", "pred", "all")),
    ("confusion_matrix", {"labels": [1, 0]}),
    ("accuracy_score", {}),
    ("accuracy_score", {"normalize": False}),
    ("balanced_accuracy_score", {}),
    ("balanced_accuracy_score", {"adjusted": True}),
    *((f"{name}_score", one) for name in ("precision", "recall", "f1") for one in AVERAGES),
    ("f1_score", {"average": "weighted", "labels": [1, 0]}),
]
OF_TWO_CLASSES = [(f"{name}_score", one) for name in ("precision", "recall", "f1") for one in ({}, {"pos_label": 0})]
OF_ONE_SCORE = [
    *((name, {"drop_intermediate": one}) for name in ("roc_curve", "precision_recall_curve") for one in (True, False)),
    *((name, {"pos_label": 0}) for name in ("roc_curve", "precision_recall_curve", "average_precision_score")),
    *(("roc_auc_score", {"max_fpr": one}) for one in (None, 0.3, 1)),
    ("average_precision_score", {}),
]
OF_SCORES = [
    *(("roc_auc_score", {"multi_class": "ovr", **one}) for one in AVERAGES),
    *(("average_precision_score", one) for one in AVERAGES),
]


def same(ours, theirs, tolerance=1e-10):
    for one, other in zip(*(part if isinstance(part, tuple) else (part,) for part in (ours, theirs)), strict=True):
        assert np.shape(one) == np.shape(other)
        np.testing.assert_allclose(one, other, atol=tolerance)


def population(matrix, seed=0):
    """Weighted points with true classes, and the same points split over given labels exactly as the matrix says."""
    rng, classes = np.random.default_rng(seed), len(matrix)
    true = rng.choice(classes, 60, p=np.arange(classes, 0, -1) / np.arange(classes + 1).sum())
    scores = rng.dirichlet(np.ones(classes), 60) / 2 + np.eye(classes)[true] * rng.random((60, 1)) / 2
    scores, weight = scores / scores.sum(axis=1, keepdims=True), rng.random(60) + 0.5
    split = np.tile(np.arange(classes), 60), scores.repeat(classes, axis=0), (weight[:, None] * matrix[true]).ravel()
    return (true, scores, weight), split


def cases(classes):
    yield from ((name, options, lambda scores: scores.argmax(axis=1)) for name, options in OF_PREDICTIONS)
    if classes == 2:
        yield from ((name, options, lambda scores: scores.argmax(axis=1)) for name, options in OF_TWO_CLASSES)
        yield from ((name, options, lambda scores: scores[:, 1].round(1)) for name, options in OF_ONE_SCORE)
    else:
        yield from ((name, options, lambda scores: scores) for name, options in OF_SCORES)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_with_no_noise_each_equals_scikit_learn(classes, weighted):
    (true, scores, _), _ = population(np.eye(classes))
    weight = np.random.default_rng(1).integers(0, 4, len(true)) / 2 if weighted else None
    for name, options, output in cases(classes):
        ours, theirs = (
            getattr(module, name)(true, output(scores), sample_weight=weight, **options)
            for module in (metrics, reference)
        )
        same(ours, theirs)
    assert metrics.confusion_matrix(true, true).dtype == np.int64


@pytest.mark.parametrize("matrix", [NOISE.flip_matrix, THREE])
def test_the_correction_is_exact_in_the_population(matrix):
    (true, scores, weight), (given, split_scores, split_weight) = population(matrix)
    noise = NoiseModel.from_flip_matrix(matrix)
    for name, options, output in cases(len(matrix)):
        if name == "average_precision_score" or options.get("drop_intermediate") or "pos_label" in options:
            continue  # these depend on how the weight is cut into rows, or on rounding
        ours = getattr(metrics, name)(given, output(split_scores), sample_weight=split_weight, noise=noise, **options)
        same(ours, getattr(reference, name)(true, output(scores), sample_weight=weight, **options))


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_one_against_one(average):
    (true, scores, _), _ = population(THREE)
    options = {"multi_class": "ovo", "average": average}
    expected = reference.roc_auc_score(true, scores, **options)
    same(metrics.roc_auc_score(true, scores, **options), expected)
    given, noise = np.tile(np.arange(3), len(true)), NoiseModel.from_flip_matrix(THREE)
    weight = THREE[true].ravel()
    same(metrics.roc_auc_score(given, scores.repeat(3, axis=0), sample_weight=weight, noise=noise, **options), expected)


def test_a_model_on_four_points():
    weight = np.r_[0.7 * np.array([18 / 35, 19 / 70, 9 / 70, 3 / 35]), 0.3 * np.array([12, 13, 23, 42]) / 90]
    given, point = np.repeat([0, 1], 4), np.tile(np.arange(4), 2)
    known = {"sample_weight": weight, "noise": NOISE}
    same(metrics.roc_auc_score(given, point, sample_weight=weight), 499 / 630)
    same(metrics.roc_auc_score(given, point, **known), 24 / 25)
    fpr, tpr, _ = metrics.roc_curve(given, point, drop_intermediate=False, **known)
    same((fpr, tpr), ([0, 0, 0.1, 0.4, 1], [0, 0.6, 0.9, 1, 1]))
    table = metrics.confusion_matrix(given, point // 3, abstained=point == 2, **known)
    same(table, np.array([[3 / 5, 0, 1 / 15], [1 / 30, 1 / 5, 1 / 10]]))
    costs = {"abstained": point == 2, "reject_cost": 0.25}
    same(metrics.expected_cost(given, point // 3, **costs, **known), 3 / 40)
    same(metrics.expected_cost(given, point // 3, error_costs={0: 1, 1: 4}, **costs, **known), 4 / 30 + 1 / 24)
    same(metrics.accuracy_score(given, point // 3, abstained=point == 2, **known), 24 / 25)
    answered, error, _ = metrics.abstention_curve(given, point // 2, np.array([3, 2, 1, 3])[point], **known)
    same((answered, error), ([3 / 5, 5 / 6, 1], [0, 1 / 25, 1 / 10]))


def test_the_roc_curve_is_equations_10_and_11():
    _, (given, scores, weight) = population(NOISE.flip_matrix)
    options = {"sample_weight": weight, "drop_intermediate": False}
    noisy_fpr, noisy_tpr, _ = reference.roc_curve(given, scores[:, 1], **options)
    k0, k1 = NOISE.with_given_prior(np.bincount(given, weight) / weight.sum()).decoupled
    fpr, tpr, _ = metrics.roc_curve(given, scores[:, 1], noise=NOISE, **options)
    same(fpr, (noisy_fpr - k0 * noisy_tpr) / (1 - k0))
    same(1 - tpr, (1 - noisy_tpr - k1 * (1 - noisy_fpr)) / (1 - k1))


def test_unclipped_values_are_unbiased():
    rng = np.random.default_rng(0)
    true = (rng.random(300) < 0.25).astype(int)
    score = rng.normal(size=300) + 3.5 * true
    draws = [flip(true, NOISE.flip_matrix, rng) for _ in range(500)]
    for name, output in [("accuracy_score", (score > 1.9).astype(int)), ("average_precision_score", score)]:
        with warnings.catch_warnings(action="ignore", category=DemurWarning):
            values = np.array([getattr(metrics, name)(given, output, noise=NOISE, clip=False) for given in draws])
        assert values.max() > 1
        assert values.mean() == pytest.approx(getattr(reference, name)(true, output), abs=0.015)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
@for_all(st.integers(0, 10**6), st.integers(2, 60), st.floats(0, 0.45), st.floats(0, 0.45))
def test_values_stay_in_range_and_curves_rise(seed, rows, first, second):
    rng = np.random.default_rng(seed)
    given = rng.integers(0, 2, rows)
    score = (rng.normal(size=rows) + 2 * given).round(1)
    known = {"noise": NoiseModel.from_flip_rates([first, second]), "sample_weight": rng.random(rows) + 0.1}
    predicted = (score > 1).astype(int)
    fpr, tpr, _ = metrics.roc_curve(given, score, **known)
    for rate in (fpr, tpr):
        assert np.isnan(rate).all() or ((np.diff(rate) >= 0).all() and (rate[0], rate[-1]) == (0, 1))
    values = [
        *(getattr(metrics, f"{name}_score")(given, predicted, **known) for name in ("accuracy", "recall", "f1")),
        metrics.average_precision_score(given, score, **known),
        metrics.expected_cost(given, predicted, **known),
        *metrics.precision_recall_curve(given, score, **known)[:2],
        metrics.abstention_curve(given, predicted, abs(score - 1), **known)[1],
    ]
    assert all(np.min(value) >= 0 and np.max(value) <= 1 for value in values)
    table = metrics.confusion_matrix(given, predicted, **known)
    assert table.min() >= 0
    same(table.sum(axis=0), np.bincount(predicted, known["sample_weight"], 2))


@pytest.mark.parametrize("name", ["accuracy_score", "f1_score", "confusion_matrix", "roc_auc_score", "roc_curve"])
def test_rates_that_are_too_high_are_a_warning(name):
    labels = np.arange(600) % 3 // 2
    with pytest.warns(DemurWarning, match="does not fit") as caught:
        getattr(metrics, name)(labels, np.r_[1 - labels[:15], labels[15:]], noise=NOISE)
    assert caught[0].message.code == "noise_misfit"


@pytest.mark.parametrize("prior", [(0.9, 0.1), (0.3, *[0.07] * 10)])
def test_a_perfect_model_under_the_right_rates_is_seldom_a_misfit(prior):
    rates = np.linspace(0.02, 0.3, len(prior))
    noise = NoiseModel.from_flip_matrix(flip_matrix(rates))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(400):
            data = gaussians(500, seed, rates=rates, prior=prior)
            metrics.accuracy_score(data.given, data.true, noise=noise)
    assert [one.message.code for one in caught].count("noise_misfit") <= 2


def test_undefined_values_follow_scikit_learn():
    for zero in (0, 1, np.nan):
        for average in ("macro", "weighted", None):
            options = {"average": average, "zero_division": zero, "labels": [0, 1, 2, 5]}
            for name in ("precision_score", "recall_score", "f1_score"):
                same(*(getattr(one, name)([0, 0, 1, 1], [0, 2, 0, 0], **options) for one in (metrics, reference)))
    with pytest.warns(DemurWarning, match="precision of 1 is undefined: the model never answers"):
        assert metrics.precision_score([0, 0], [0, 0]) == 0
    assert metrics.recall_score([True, True], [True, True]) == metrics.accuracy_score(["a"], ["a"]) == 1


def test_score_columns_can_be_named_after_the_classes():
    (true, scores, _), _ = population(THREE)
    names = np.array(["a", "b", "c"])
    frame = pd.DataFrame(scores, columns=names)[["c", "a", "b"]]
    same(metrics.average_precision_score(names[true], frame), reference.average_precision_score(true, scores))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.f1_score(["a", "b"], ["a", "b"]), "pos_label"),
        (lambda: metrics.roc_curve([1, 2], [0.1, 0.2]), "pos_label"),
        (lambda: metrics.f1_score([0, 1, 2], [0, 1, 2]), "choose an average"),
        (lambda: metrics.accuracy_score([0, 1], [0.2, 0.7]), "look like scores"),
        (lambda: metrics.accuracy_score([0, 1], ["a", "b"]), "mix text"),
        (lambda: metrics.accuracy_score([0, 1], [0]), "each of the 2 rows"),
        (lambda: metrics.accuracy_score([0, 1], [0, None]), "missing at position 1"),
        (lambda: metrics.accuracy_score([0, 2], [0, 1], noise=NOISE), "2 at position 1"),
        (lambda: metrics.accuracy_score([0, 1], [0, 1], noise="estimate"), "noise must be"),
        (lambda: metrics.accuracy_score([0, 1], [0, 1], abstained=[0, 2]), "True or False"),
        (lambda: metrics.accuracy_score([], []), "no label"),
        (lambda: metrics.roc_auc_score([0, 1], [0.1, np.nan]), "position 1"),
        (lambda: metrics.roc_auc_score([0, 1, 2], np.eye(3)), "multi_class"),
        (lambda: metrics.expected_cost([0, 1], [0, 1], abstained=[True, False]), "reject_cost"),
        (lambda: metrics.get_scorer("f2"), "'f1_macro'"),
        (lambda: metrics.get_scorer("f1", noise=NoiseModel.from_flip_rates({"a": 0.1, "b": 0})), "pos_label"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_search_picks_the_cut_that_is_best_on_true_labels():
    data = gaussians(6000, 0, distance=1.5, rates=(0.0, 0.45), prior=(0.6, 0.4))
    noise = NoiseModel.from_flip_rates([0, 0.45])
    model, cuts = FixedThresholdClassifier(LogisticRegression()), {"threshold": [0.275, 0.6]}
    best = [
        GridSearchCV(model, cuts, scoring=scoring, cv=3).fit(data.X, data.given).best_params_["threshold"]
        for scoring in ("accuracy", metrics.get_scorer("accuracy", noise=noise))
    ]
    assert best == [0.6, 0.275]


def test_scorers_match_scikit_learn_and_are_not_clipped():
    data = gaussians(300, 0, distance=2)
    names = np.array(["fraud", "ok"])[data.given]
    model = LogisticRegression().fit(data.X, names)
    for name in ("accuracy", "balanced_accuracy", "f1_macro", "roc_auc"):
        same(*(one.get_scorer(name)(model, data.X, names) for one in (metrics, reference)))
    expected = reference.average_precision_score(names == "fraud", model.predict_proba(data.X)[:, 0])
    same(metrics.get_scorer("average_precision", pos_label="fraud")(model, data.X, names), expected)
    noise = demur.NoiseModel.from_flip_rates({"fraud": 0.1, "ok": 0.1})
    with pytest.warns(DemurWarning, match="equal the given"), pytest.warns(DemurWarning, match="does not fit"):
        same(metrics.get_scorer("accuracy", noise=noise)(model, data.X, model.predict(data.X)), 0.9 / 0.8)


def test_the_cost_scorer_is_both_a_function_of_the_package_and_in_a_module_of_its_name():
    from demur.metrics.scorers import cost_scorer

    assert cost_scorer is metrics.cost_scorer
