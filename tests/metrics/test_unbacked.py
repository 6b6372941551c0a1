"""Figures that nothing backs, answers that would judge themselves, and labels as they really come."""

from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from simulated import gaussians
from sklearn.linear_model import LogisticRegression

import demur
from demur import DemurWarning, InputError, metrics
from demur.rules import ErrorCap, NeymanPearson

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

RNG = np.random.default_rng(0)
PLAN = (RNG.random(1500) < 0.3).astype(int)
CHURNED = (RNG.random(1500) < np.where(PLAN, 0.7, 0.15)).astype(int)  # every label is right
X = np.column_stack([PLAN, RNG.random(1500)])
SCORE = PLAN + X[:, 1] / 10


@cache
def chancy(random_mistakes=None):
    return demur.estimate_noise(
        X, CHURNED, scorer=LogisticRegression(), random_mistakes=random_mistakes, random_state=0
    )


def learner(**options):
    return demur.NoiseAwareClassifier(LogisticRegression(), cv=2, random_state=0, n_jobs=1, **options)


@pytest.mark.parametrize("options", [{}, {"class_prior": [0.9, 0.1]}, {"false_positive_rate": 0.2, "reject_cost": 0.2}])
def test_every_figure_is_that_of_the_given_labels_and_every_interval_holds_both_cases(options):
    plain, hedged, declared = (
        demur.evaluate(CHURNED, PLAN, scores=SCORE, noise=noise, **options) for noise in (None, chancy(), chancy(True))
    )
    assert (plain.corrected, hedged.corrected, declared.corrected) == (False, False, True)
    assert declared.accuracy.value > plain.accuracy.value + 0.1
    for by_class in (False, True):
        given, ours, corrected = (one.to_frame(by_class=by_class) for one in (plain, hedged, declared))
        assert ours["value"].tolist() == pytest.approx(given["value"].tolist())
        assert (ours["low"] <= np.minimum(given["low"], corrected["value"]) + 1e-9).all()
        assert (ours["high"] >= np.maximum(given["high"], corrected["value"]) - 1e-9).all()
    assert hedged.confusion.counts == pytest.approx(plain.confusion.counts)
    assert hedged.roc_curves[1].y == pytest.approx(plain.roc_curves[1].y)
    assert "population" in hedged.footing


def test_so_are_differences_single_measures_scorers_and_figures_on_dask():
    agreement = np.mean(PLAN == CHURNED)
    compared = demur.compare(CHURNED, PLAN, 0 * PLAN, noise=chancy())
    assert compared.accuracy.value == pytest.approx(agreement - np.mean(CHURNED == 0))
    assert compared.a["accuracy"].low < compared.a["accuracy"].value == pytest.approx(agreement)
    on_dask = demur.evaluate(da.from_array(CHURNED, 500), da.from_array(PLAN, 500), noise=chancy())
    assert on_dask.accuracy.value == pytest.approx(agreement)
    with pytest.warns(DemurWarning, match="on the given labels"):
        assert metrics.accuracy_score(CHURNED, PLAN, noise=chancy()) == pytest.approx(agreement)
    assert metrics.roc_auc_score(CHURNED, SCORE, noise=chancy()) == metrics.roc_auc_score(CHURNED, SCORE)
    model = LogisticRegression().fit(X, CHURNED)
    assert metrics.get_scorer("accuracy", noise=chancy())(model, X, CHURNED) == pytest.approx(agreement)
    assert metrics.cost_scorer(reject_cost=0.2, noise=chancy())(model, X, CHURNED) == pytest.approx(agreement - 1)


def test_a_cap_and_an_efficiency_hold_if_every_label_is_right():
    model = learner().fit(X, CHURNED)
    low, high = model.decision_.efficiency_interval.T
    recalls = metrics.recall_score(CHURNED, PLAN, average=None)
    assert model.decision_.efficiency == pytest.approx(recalls)
    assert (low < recalls).all() and (high > 0.95).all()
    for confidence in (0.95, None):
        assert not model.set_params(rule=ErrorCap(0.08, confidence=confidence)).decision_.met
        model.set_params(rule=NeymanPearson(0.05, confidence=confidence))
        assert model.predict(X)[CHURNED == 0].mean() < 0.06
    assert learner(random_mistakes=True, rule=ErrorCap(0.08, confidence=None)).fit(X, CHURNED).decision_.met


@pytest.mark.parametrize(("checked", "is_corrected"), [(25, False), (1200, True)])
def test_a_check_lends_its_rates_only_if_it_bears_them_out(checked, is_corrected):
    data, other = gaussians(3000, 0, distance=6), gaussians(1000, 1, distance=6)
    found = demur.estimate_noise_from_scores(data.scores, data.given, random_state=0)
    plan = found.plan_check(checked, checkers_right=True, random_state=0)
    judged = demur.evaluate(other.given, other.true, noise=plan.resolve(data.true[plan.rows]))
    assert (judged.basis, judged.corrected) == ("checked-rates", is_corrected)
    assert judged.accuracy.high > 0.97


def test_a_review_judges_any_predictions_but_those_that_hold_its_answers():
    data = gaussians(1500, 0, distance=2, rates=(0.25, 0.3))
    review = demur.Review(data.X, data.given, budget=200, checkers_right=True, random_state=0)
    rows = review.ask(200)
    review.answer(rows, data.true[rows])
    is_seen = np.isin(np.arange(1500), rows)
    for leaked in (review.labels, review.estimate.suggested_labels, np.where(is_seen, data.true, data.given)):
        with pytest.raises(InputError, match=r"^The predictions hold the checked answers"):
            demur.evaluate(data.given, leaked, noise=review)
        with pytest.raises(InputError, match="hold the checked answers"):
            metrics.f1_score(data.given, leaked, noise=review)
    with pytest.raises(InputError, match=r"^Model B's predictions hold"):
        demur.compare(data.given, data.given, review.labels, noise=review)
    for honest in (data.true, data.given, data.X.argmax(axis=1), 0 * data.true):
        accuracy = demur.evaluate(data.given, honest, noise=review).accuracy
        assert accuracy.low <= np.mean(honest == data.true) <= accuracy.high


def test_votes_that_a_model_had_a_say_in_judge_no_model():
    data = gaussians(300, 0)
    votes = pd.DataFrame(data.true[:, None] ^ (np.random.default_rng(0).random((300, 3)) < 0.25))
    with_features = demur.combine_votes(votes, data.X, random_state=0)
    for work in (
        lambda: demur.evaluate(votes, data.true, noise=with_features),
        lambda: metrics.accuracy_score(with_features.labels, data.true, noise=with_features),
        lambda: learner(noise=with_features, rule=ErrorCap(0.2)).fit(data.X, votes),
    ):
        with pytest.raises(InputError, match=r"^A model of the features had a say"):
            work()
    assert demur.evaluate(votes, data.true, noise=demur.combine_votes(votes)).basis == "votes"


def test_a_model_s_labels_are_learned_as_they_are_and_vouch_for_no_cap():
    data = gaussians(200, 0)
    source = np.where(data.given == data.true, "given", "model")
    frame = pd.DataFrame(data.X).add_prefix("x").assign(given_label=data.given, label_source=source)
    model = demur.NoiseAwareClassifier(cv=2, random_state=0, n_jobs=1)
    assert model.fit(frame, data.true).noise_ is None
    assert model.fit(frame, frame["given_label"]).noise_ is not None
    with pytest.raises(InputError, match=r"^A model wrote"):
        model.set_params(rule=ErrorCap(0.1)).fit(frame, data.true)


@pytest.mark.parametrize(("classes", "marker"), [([0, 1], -1), ([0, 1, 2], -1), (["cat", "dog"], "N/A")])
def test_a_marker_among_predictions_is_no_class(classes, marker):
    labels = classes * 4
    predicted = [marker, *labels[1:]]
    with pytest.raises(InputError, match="say so in abstained"):
        demur.evaluate(labels, predicted)
    judged = demur.evaluate(labels, predicted, abstained=np.arange(len(labels)) == 0)
    assert (judged.classes.tolist(), judged.accuracy.value) == (classes, 1)


def test_real_classes_and_named_ones_are_kept():
    assert metrics.accuracy_score([-1, 1, -1, 1], [-1, 1, 1, 1]) == 0.75
    assert metrics.accuracy_score([-1, 0, 1, 1], [-1, 0, 1, -1]) == 0.75
    assert metrics.accuracy_score([-1, 0, 1, 1], [0, 0, 1, 1], classes=[-1, 0, 1]) == 0.75
    assert metrics.accuracy_score([-1, 0, 1, 1], [0, 0, 1, 1], classes=[0, 1]) == 1
    labels, predicted = ["Yes", "no", "yes.", "who knows"], ["yes", "NO", "**No**", "yes"]
    for column in (np.array, lambda values: da.from_array(np.array(values), 2)):
        judged = demur.evaluate(column(labels), column(predicted), classes=["no", "yes"])
        assert (judged.rows, judged.accuracy.value) == (3, pytest.approx(2 / 3))


def test_pandas_arguments_are_matched_by_index():
    labels = pd.Series(CHURNED, index=[f"T{row}" for row in range(1500)])
    shuffled = labels.sample(frac=1, random_state=0)
    assert demur.evaluate(labels, shuffled, scores=shuffled[::-1] / 2).roc_auc.value == 1
    assert demur.compare(labels, shuffled, 1 - shuffled[::-1]).accuracy.value == 1
    assert metrics.f1_score(labels, shuffled) == metrics.average_precision_score(labels, shuffled) == 1


@pytest.mark.parametrize(
    "model",
    [learner(noise=None), demur.NoiseAwareSVC(noise=None, C=1, gamma=0.5), demur.RejectSVC(alpha=0.01, threshold=0.1)],
    ids=lambda model: type(model).__name__,
)
def test_each_classifier_reads_spellings_and_indexes(model):
    data = gaussians(200, 0, distance=8)
    frame = pd.DataFrame(data.X, index=np.arange(200) + 7).add_prefix("x")
    labels = pd.Series(np.array(["no", "yes", "No", "Yes"])[data.true + 2 * (frame.index % 3 == 0)], frame.index)
    model.fit(frame, labels.sample(frac=1, random_state=0))
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.score(frame, labels[::-1]) == 1


def test_a_classifier_keeps_its_named_classes(tmp_path):
    data = gaussians(150, 0, distance=8, prior=(0.4, 0.3, 0.3), rates=(0, 0, 0))
    assert learner(classes=[-1, 0, 1]).fit(data.X, data.true - 1).classes_.tolist() == [-1, 0, 1]
    assert learner(classes=[0, 1]).fit(data.X, data.true - 1).classes_.tolist() == [0, 1]
    demur.save(demur.NoiseAwareClassifier(classes=np.array([0, 1])), tmp_path / "m.demur")
    assert demur.load(tmp_path / "m.demur").classes == [0, 1]
