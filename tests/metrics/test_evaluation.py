"""`evaluate` and `compare`: their values, and how their intervals behave. test_coverage_of_measures has the rest."""

import warnings
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, norm
from simulated import assert_coverage, codes, gaussians
from sklearn import metrics as reference

import demur
from demur import DemurWarning, InputError, NoiseModel, metrics
from demur._core.rows import add_totals
from demur.metrics import study as stratified_sample
from demur.metrics.arguments import ModelArguments, StudyOptions, read_study
from demur.metrics.evaluate import evaluate_study
from demur.metrics.study import OutputColumns, study_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NOISE = NoiseModel.from_flip_rates([0.1, 0.3])
THREE = {"rates": (0.1, 0.3, 0.2), "prior": (0.5, 0.3, 0.2)}


def model(true, seed, shift=2.0):
    """Scores and predictions whose true measures are known: each class's accuracy is `norm.cdf(shift / 2)`."""
    score = np.random.default_rng([seed, 1]).normal(size=len(true)) + shift * (true - 0.5)
    return score, (score > 0).astype(int)


def true_measures(shift=2.0):
    right = norm.cdf(shift / 2)
    precision = 0.3 * right / (0.3 * right + 0.7 * (1 - right))
    f1 = 2 / (1 / precision + 1 / right)
    return {"accuracy": right, "precision": precision, "recall": right, "f1": f1, "roc_auc": norm.cdf(shift / 2**0.5)}


def covers(measures, truth):
    return np.mean([one.low <= truth <= one.high for one in measures])


def width(*measures):
    return np.mean([one.high - one.low for one in measures])


def estimated(scores, given, **options):
    """The estimate's own warnings are tested elsewhere."""
    with warnings.catch_warnings(action="ignore", category=DemurWarning):
        return demur.estimate_noise_from_scores(scores, given, random_mistakes=True, random_state=0, **options)


def with_check(found, true, size, seed=0, answers=lambda true: true):
    plan = found.plan_check(size, checkers_right=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=DemurWarning):
        return plan.resolve(answers(true[plan.rows]))


def spot_checked(data, size=200, **options):
    return with_check(estimated(data.scores, data.given), data.true, size, **options)


@pytest.mark.slow
def test_the_errors_of_rates_from_the_same_rows_cancel():
    same, other = [], []
    for seed in range(25):
        data = gaussians(1000, seed, distance=6)
        found = estimated(data.scores, data.given)
        predicted = model(data.true, seed, 3.5)[1]
        same.append(demur.evaluate(data.given, predicted, noise=found).accuracy)
        if seed < 5:
            other.append(demur.evaluate(data.given[::-1], predicted[::-1], noise=found).accuracy)
    known = demur.evaluate(data.given, predicted, noise=NOISE).accuracy
    assert covers(same, norm.cdf(1.75)) >= 0.92
    assert width(*same[:5]) < 0.75 * width(*other)
    assert width(known) < width(*other)


@pytest.mark.slow
def test_a_spot_check_holds_where_the_model_shares_the_labels_mistakes():
    data = gaussians(800, 0, distance=2)
    score, predicted = model(data.true, 0, 1.2)
    data = data._replace(given=np.where(np.arange(800) % 4 > 0, predicted, data.true))
    found = estimated(score, data.given)
    checks = [with_check(found, data.true, 150, seed) for seed in range(25)]
    judged = [demur.evaluate(data.given, predicted, scores=score, noise=check) for check in checks]
    assert judged[0].basis == "spot-check"
    assert judged[0].accuracy.uncorrected > 0.9
    for name, truth in demur.evaluate(data.true, predicted, scores=score).measures.items():
        each = [one.measures[name] for one in judged]
        assert covers(each, truth.value) >= 0.88
        assert width(*each) < 0.35
        assert np.mean([one.value for one in each]) == pytest.approx(truth.value, abs=0.03)
    assert metrics.accuracy_score(data.given, predicted, noise=checks[0]) == pytest.approx(judged[0].accuracy.value)


def test_checking_every_row_gives_the_true_values_and_leaves_the_sampling_error():
    data = gaussians(300, 1, **THREE, distance=2)
    arguments = {"y_pred": data.scores.argmax(axis=1), "scores": data.scores}
    judged = demur.evaluate(data.given, noise=spot_checked(data, 300), **arguments).to_frame()
    clean = demur.evaluate(data.true, **arguments).to_frame()
    np.testing.assert_allclose(judged["value"], clean["value"])
    np.testing.assert_allclose(judged[["low", "high"]], clean[["low", "high"]], atol=0.015)


def test_undecided_rows_widen_the_interval_and_rows_of_no_class_are_errors():
    data = gaussians(300, 2)

    def judged(word):
        check = spot_checked(data, 300, answers=lambda true: [*[word] * 30, *true[30:].tolist()])
        return demur.evaluate(data.given, data.true, noise=check)

    assert judged("?").accuracy.low < 0.9
    assert judged("?").accuracy.high == 1
    assert judged("other").accuracy.value == pytest.approx(0.9)
    assert judged("other").confusion.to_frame().loc["(other)"].sum() == pytest.approx(30)


def test_a_spot_check_of_other_rows_lends_only_its_rates():
    checked, data = spot_checked(gaussians(2000, 0)), gaussians(10000, 1)
    predicted = model(data.true, 1)[1]
    judged = demur.evaluate(data.given, predicted, noise=checked)
    exact = demur.evaluate(data.given, predicted, noise=checked.noise_model).accuracy
    assert judged.basis == "checked-rates"
    assert "other rows" in judged.footing
    assert judged.accuracy.value == exact.value
    assert width(judged.accuracy) > 1.5 * width(exact)
    refuted = replace(checked, check=replace(checked.check, agrees=False))
    with pytest.raises(demur.InputError, match="do not follow constant rates"):
        demur.evaluate(data.given, predicted, noise=refuted)


def test_overlap_that_may_be_no_noise_reaches_the_uncorrected_value():
    data = gaussians(3000, 0, distance=1, rates=(0, 0))
    found = estimated(data.scores, data.given)
    judged = demur.evaluate(data.given, data.scores.argmax(axis=1), scores=data.scores, noise=found)
    assert "overlap" in codes(judged)
    assert judged.roc_auc.value > judged.roc_auc.uncorrected + 0.02
    assert all(one.low < one.uncorrected < one.high for one in judged.measures.values())


def test_rates_that_could_not_be_measured_leave_the_answer_open():
    data = gaussians(500, 0)
    found = estimated(np.random.default_rng(1).random(500), data.given)
    with pytest.warns(DemurWarning, match="is unknown"):
        judged = demur.evaluate(data.given, data.true, noise=found)
    assert {"uncorrected_class", "no_signal"} <= codes(judged)
    assert width(judged.accuracy) == 1


def test_a_misfit_is_never_a_sure_100_percent():
    data = gaussians(3000, 0, rates=(0.02, 0.05))
    with pytest.warns(DemurWarning, match="does not fit"):
        judged = demur.evaluate(data.given, data.true, noise=NOISE)
    assert judged.accuracy.value == 1
    assert judged.accuracy.low <= judged.accuracy.uncorrected < 0.98
    assert "Warning (noise_misfit)" in repr(judged)
    assert judged.confusion.counts.min() >= 0


@pytest.mark.parametrize("right", [40, 38, 25])
def test_on_true_labels_the_interval_is_about_clopper_pearson(right):
    true = np.arange(40) % 2
    accuracy = demur.evaluate(true, np.where(np.arange(40) < right, true, 1 - true)).accuracy
    assert (accuracy.low, accuracy.high) == pytest.approx(tuple(binomtest(right, 40).proportion_ci()), abs=0.015)


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_values_are_those_of_the_functions_and_of_scikit_learn(average):
    data = gaussians(900, 0, **THREE, distance=2)
    noise = NoiseModel.from_flip_rates([0.1, 0.2, 0.05])
    predicted, weight = data.scores.argmax(axis=1), np.random.default_rng(0).random(900)
    options = {"average": average, "sample_weight": weight}
    judged = demur.evaluate(data.given, predicted, scores=data.scores, noise=noise, **options)
    for name, output, more in [
        *((name, predicted, {}) for name in ("precision", "recall", "f1")),
        ("roc_auc", data.scores, {"multi_class": "ovr"}),
        ("average_precision", data.scores, {}),
    ]:
        ours, theirs = (getattr(module, f"{name}_score") for module in (metrics, reference))
        assert judged.measures[name].value == pytest.approx(ours(data.given, output, noise=noise, **options, **more))
        assert judged.measures[name].uncorrected == pytest.approx(theirs(data.given, output, **options, **more))
    recalls = judged.to_frame(by_class=True).xs("recall", level="measure")["uncorrected"]
    np.testing.assert_allclose(recalls, reference.recall_score(data.given, predicted, **options | {"average": None}))


def test_abstentions_costs_and_curves():
    data = gaussians(5000, 0)
    score, predicted = model(data.true, 0)
    abstained, names = abs(score) < 0.5, np.array(["ok", "fraud"])
    noise = NoiseModel.from_flip_rates({"ok": 0.1, "fraud": 0.3})
    costs = {"abstained": abstained, "reject_cost": 0.2, "error_costs": {"ok": 1, "fraud": 5}}
    judged = demur.evaluate(names[data.given], names[predicted], scores=score, noise=noise, pos_label="fraud", **costs)
    wrong = predicted != data.true
    assert covers([judged.expected_cost], np.where(abstained, 0.2, wrong * (1 + 4 * data.true)).mean())
    assert covers([judged.accuracy], 1 - wrong[~abstained].mean())
    assert judged.answered.value == pytest.approx(1 - abstained.mean())
    assert judged.confusion.to_frame()["(abstained)"].sum() == pytest.approx(abstained.sum())

    roc, curve = judged.roc_curves["fraud"], judged.abstention_curve
    assert max(map(len, (roc.x, curve.x, judged.precision_recall_curves["fraud"].to_frame()))) <= 256
    assert reference.auc(roc.x, roc.y) == pytest.approx(judged.roc_auc.value, abs=0.01)
    assert reference.auc(roc.uncorrected_x, roc.uncorrected_y) == pytest.approx(judged.roc_auc.uncorrected, abs=0.003)
    assert np.interp(1 - abstained.mean(), curve.x, curve.y) == pytest.approx(1 - judged.accuracy.value, abs=0.005)
    assert (curve.x[-1], curve.uncorrected_y[-1]) == pytest.approx((1, (predicted != data.given).mean()))


def test_the_positive_class_is_never_guessed():
    labels = ["a", "b", "b"] * 10
    judged = demur.evaluate(labels, labels)
    assert judged.accuracy.value == judged.by_class["a"]["recall"].value == 1
    assert judged.roc_auc is None
    with pytest.raises(InputError, match="pos_label"):
        _ = judged.precision
    with pytest.raises(InputError, match="pos_label"):
        demur.evaluate(labels, labels, scores=np.arange(30))
    with pytest.warns(DemurWarning, match="worse than chance"):
        assert "scores_reversed" in codes(demur.evaluate(labels, labels, scores=[0, 1, 1] * 10, pos_label="a"))


def test_rows_with_no_label_are_left_out():
    data = gaussians(600, 0)
    given = pd.Series(data.given).mask(np.arange(600) < 50)
    found = estimated(data.scores, given)
    with pytest.warns(DemurWarning, match="no label"):
        judged = demur.evaluate(given, data.true, scores=data.scores, noise=found)
    assert judged.rows == 550
    assert "missing_labels" in codes(judged)
    assert judged.accuracy.uncorrected == pytest.approx((data.given == data.true)[50:].mean())


def test_copies_count_once():
    data = gaussians(400, 0, distance=6)
    predicted, each = model(data.true, 0)[1], np.arange(400).repeat(6)
    once = demur.evaluate(data.given, predicted, noise=estimated(data.scores, data.given))
    found = estimated(data.scores[each], data.given[each], groups=each)
    copied = demur.evaluate(data.given[each], predicted[each], noise=found)
    assert width(copied.accuracy) == pytest.approx(width(once.accuracy), rel=0.25)


@pytest.mark.parametrize("classes", [2, 35])
def test_a_sample_of_the_rows_gives_the_same_intervals(classes, monkeypatch):
    prior = np.arange(classes, 2 * classes) / np.arange(classes, 2 * classes).sum()
    data = gaussians(4000, 0, distance=3, rates=np.linspace(0.1, 0.3, classes), prior=prior)
    noise = NoiseModel.from_flip_rates(np.full(classes, 0.1))
    whole = demur.evaluate(data.given, data.scores.argmax(axis=1), scores=data.scores, noise=noise)
    monkeypatch.setattr(stratified_sample, "SAMPLE_ROWS", 800)
    sampled = demur.evaluate(data.given, data.scores.argmax(axis=1), scores=data.scores, noise=noise)
    for name, one in whole.measures.items():
        assert width(sampled.measures[name]) == pytest.approx(width(one), rel=0.25)


@dataclass
class Partitions:
    """Rows that give up only sums and chosen rows, as those in a cluster do."""

    block: object

    def total(self, count):
        return reduce(add_totals, (count(self.block[start::3]) for start in range(3)))

    def smallest(self, key, group, quota):
        return self.block.smallest(key, group, quota)


@pytest.mark.parametrize("checked", [False, True])
def test_rows_out_of_memory_give_the_same_result(checked):
    data = gaussians(3000, 0, **THREE, distance=3)
    noise = spot_checked(data) if checked else estimated(data.scores, data.given)
    arguments = {"y_true": data.given, "y_pred": data.scores.argmax(axis=1), "scores": data.scores}
    names = ModelArguments(y_pred="y_pred", scores="scores", abstained="abstained", suffix="")
    study = read_study(arguments, StudyOptions(models=(names,), noise=noise, confidence=0.95, random_state=0))
    apart = evaluate_study(replace(study, rows=Partitions(study.rows)))
    pd.testing.assert_frame_equal(apart.to_frame(), evaluate_study(study).to_frame(), atol=0.005)


def test_the_worse_model_looks_better_until_corrected():
    data = gaussians(4000, 0, rates=(0, 0.45), prior=(0.6, 0.4))
    score = model(data.true, 0)[0]
    good, timid = (score > 0.2).astype(int), (score > 1.5).astype(int)
    compared = demur.compare(data.given, good, timid, noise=NoiseModel.from_flip_rates([0, 0.45]))
    assert compared.accuracy.uncorrected < 0 < compared.accuracy.low
    assert "A is more accurate" in repr(compared)
    assert compared.accuracy.value == pytest.approx(compared.a["accuracy"].value - compared.b["accuracy"].value)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # a few of so many small samples land out of range
def test_a_difference_covers_and_gains_from_the_pairing():
    compared = []
    for seed in range(150):
        data = gaussians(250, seed)
        a = model(data.true, seed, 2.0)[1]
        b = model(data.true, seed, 1.5)[1]
        compared.append(demur.compare(data.given, a, b, noise=NOISE, random_state=seed))
    held = [one.accuracy.low <= norm.cdf(1) - norm.cdf(0.75) <= one.accuracy.high for one in compared]
    assert_coverage(held)
    assert 0.93 <= np.mean(held) < 1
    assert width(*(one.accuracy for one in compared)) < 0.7 * width(*(one.a["accuracy"] for one in compared))


def test_a_difference_is_narrower_than_its_models_and_shown_with_its_sign():
    data = gaussians(1000, 0)
    compared = demur.compare(data.given, model(data.true, 0, 2.0)[1], model(data.true, 0, 1.5)[1], noise=NOISE)
    assert covers([compared.accuracy], norm.cdf(1) - norm.cdf(0.75))
    assert width(compared.accuracy) < 0.7 * width(compared.a["accuracy"])
    assert repr(compared).startswith("Model A minus model B")
    assert f"{compared.accuracy.value:+.3f}" in compared._repr_html_()


def test_rates_that_cannot_be_inverted_leave_the_figures_uncorrected_and_say_so(monkeypatch):
    data = gaussians(400, 0)
    found = estimated(data.scores, data.given)
    rows = found._rows.attach(predicted=data.true, action=data.true)
    assert study_of(found.classes, rows, OutputColumns(""), found, same_rows=True).notices == ()
    monkeypatch.setattr(type(found), "flip_matrix", property(lambda _: np.full((2, 2), 0.5)), raising=False)
    with pytest.warns(DemurWarning, match="too high to correct for"):
        judged = evaluate_study(study_of(found.classes, rows, OutputColumns(""), found, same_rows=True))
    assert codes(judged) == {"uncorrected_class"}
    assert judged.basis == "given-labels"
    assert judged.accuracy.value == pytest.approx((data.given == data.true).mean())


def test_three_rows_do_not_decide_between_models():
    true = np.arange(200) % 2
    difference = demur.compare(np.r_[true[:-1], 0], true, np.r_[1 - true[:3], true[3:]]).accuracy
    assert difference.value == pytest.approx(0.015)
    assert difference.low < 0


def test_models_are_compared_under_a_spot_check_and_by_their_scores():
    data = gaussians(2000, 0)
    (score_a, a), (score_b, b), checked = model(data.true, 0, 3), model(data.true, 1, 1), spot_checked(data)
    compared = demur.compare(data.given, a, b, scores_a=score_a, scores_b=score_b, noise=checked)
    for name, truth in true_measures(3).items():
        assert covers([compared.measures[name]], truth - true_measures(1)[name])
        assert compared.measures[name].low > 0
    assert width(demur.compare(data.given, a, a, noise=checked).accuracy) < 0.005
    with pytest.raises(InputError, match="both scores_a and scores_b"):
        demur.compare(data.given, a, b, scores_a=score_a)
