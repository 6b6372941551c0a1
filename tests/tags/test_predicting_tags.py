from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulated import assert_coverage
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from tagging import NAMES, spot_checked, tagged

import demur
from demur._core.threads import in_turn
from demur.scoring.tags import TagLikelihood, TagPath

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def checked(data, size=150, seed=0):
    plan = data.unread()._with_table(data.X).plan_check(size, checkers_right=True, random_state=seed)
    return plan.resolve(data.true[plan.rows])


@pytest.mark.parametrize("penalty", [0.1, 4.0])
def test_the_tags_are_fitted_together_as_each_would_be_alone(penalty):
    X, _, tags = tagged(0, 300)
    design, weight = X.to_numpy(np.float32) / 3, np.linspace(0.5, 1.5, 300)
    path = TagPath(design, [], in_turn)
    model = path._fit_fold(design, TagLikelihood.of(tags.values, weight), penalty=penalty, start=None)
    for own, column in zip(model, tags.values.T, strict=True):
        alone = LogisticRegression(C=1 / penalty).fit(design, column, sample_weight=weight).predict_proba(design)
        assert np.abs(expit(design @ own[:-1] + own[-1]) - alone[:, 1]).mean() < 0.005


def test_measures_on_the_given_tags_are_those_of_scikit_learn():
    X, _, tags = tagged(0)
    predicted = X.to_numpy() > 2
    judged = demur.evaluate(tags, predicted)
    assert not judged.corrected
    assert judged.accuracy.value == pytest.approx(metrics.accuracy_score(tags.values, predicted))
    for name in ("precision", "recall", "f1"):
        score = getattr(metrics, f"{name}_score")
        assert judged.measures[name].value == pytest.approx(score(tags.values, predicted, average="micro"))
        assert [one[name].value for one in judged.by_class.values()] == pytest.approx(
            score(tags.values, predicted, average=None)
        )
    assert judged.macro_f1.value == pytest.approx(metrics.f1_score(tags.values, predicted, average="macro"))
    assert demur.evaluate(tags, demur.Tags(predicted, classes=NAMES).to_lists()).f1 == judged.f1


def test_a_check_of_every_row_gives_the_measures_on_the_true_tags():
    data = tagged(0, 150)
    predicted, abstained = data.X.to_numpy() > 2, np.arange(150) % 3 == 0
    judged = demur.evaluate(data.tags, predicted, abstained=abstained, noise=checked(data))
    pair = data.true[~abstained], predicted[~abstained]
    assert judged.accuracy.value == pytest.approx(metrics.accuracy_score(*pair))
    assert judged.f1.value == pytest.approx(metrics.f1_score(*pair, average="micro"))
    assert judged.answered.value == pytest.approx(2 / 3)


def test_a_perfect_model_is_not_ruled_out_by_its_rare_tags():
    data = tagged(0)
    judged = demur.evaluate(data.tags, data.true, noise=checked(data))
    assert judged.macro_f1.low < 0.9
    assert [measure.high for measure in judged.measures.values()] == [1] * 5


def test_tags_alone_correct_no_measure():
    data = tagged(0)
    with pytest.warns(demur.DemurWarning, match="on the given tags"):
        assert not demur.evaluate(data.tags, data.true, noise=data.unread()).corrected


def test_answers_follow_their_rows_and_no_others():
    data = tagged(0)
    found = checked(data)
    rows = np.random.default_rng(0).permutation(600)
    whole = demur.evaluate(data.tags, data.true, noise=found)
    shuffled = demur.evaluate(data.tags[rows], data.true[rows], X=data.X.iloc[rows], noise=found)
    assert shuffled.f1.value == pytest.approx(whole.f1.value)
    other = tagged(1)
    with pytest.raises(demur.InputError, match="not known to be the checked rows"):
        demur.evaluate(other.tags, other.true, X=other.X, noise=found)
    with pytest.raises(demur.InputError, match="changed in"):
        demur.evaluate(demur.Tags(found.suggested_labels), data.true, X=data.X, noise=found)
    with pytest.raises(demur.InputError, match=r"demur.Tags"):
        demur.evaluate(data.tags.values[:, 0], data.true[:, 0], noise=found)


@pytest.mark.slow
def test_the_intervals_of_corrected_measures_cover():
    X, true, _ = tagged(0, 200_000)
    pair = true, X.to_numpy() > 2
    truth = {"accuracy": metrics.accuracy_score(*pair), "f1": metrics.f1_score(*pair, average="micro")}

    def holds(seed):
        data, found = spot_checked(seed)
        judged = demur.evaluate(data.tags, data.X.to_numpy() > 2, noise=found)
        name = list(truth)[seed // 3 % 2]
        return judged.measures[name].low <= truth[name] <= judged.measures[name].high

    assert_coverage(map(holds, count()))


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_a_model_learns_the_true_tags_from_a_check(estimator):
    data, new = tagged(0, noise=1.5), tagged(1, 2000)
    plain, taught = (
        demur.NoiseAwareClassifier(estimator, noise=noise, cv=2, random_state=0).fit(data.X, data.tags)
        for noise in (None, checked(data))
    )
    truth = demur.Tags(new.true, classes=NAMES)
    assert taught.score(new.X, truth) > plain.score(new.X, truth) + 0.08
    own = taught.tagger_.evaluation.accuracy
    assert own.low < taught.score(new.X, truth) < own.high


def test_a_model_undoes_random_mistakes_by_itself():
    data, new = tagged(0, 1500, apart=5, patterned=False), tagged(1, apart=5)
    model = demur.NoiseAwareClassifier(cv=2, random_state=0).fit(data.X, data.tags)
    assert model.predict_proba(new.X)[new.true[:, 0], 0].mean() > 0.85  # the tag is given to 70% of those rows


def test_a_model_abstains_on_rows_and_is_saved_without_them(tmp_path):
    data, new = tagged(0, 300), tagged(1)
    model = demur.NoiseAwareClassifier(noise=checked(data), reject_cost=0.3, cv=2, random_state=0)
    tags, abstained = model.fit(data.X, data.tags).predict(new.X, return_abstained=True)
    is_wrong = (tags != new.true).any(axis=1)
    assert is_wrong[abstained].mean() > 2 * is_wrong[~abstained].mean()
    demur.save(model, tmp_path / "model.demur")
    loaded = demur.load(tmp_path / "model.demur")
    np.testing.assert_array_equal(loaded.predict_proba(new.X), model.predict_proba(new.X))
    np.testing.assert_array_equal(demur.abstained(loaded, new.X), abstained)
    pd.testing.assert_frame_equal(loaded.tagger_.evaluation.to_frame(), model.tagger_.evaluation.to_frame())
    assert loaded.noise_ is None
    assert model.set_params(noise=None).fit(data.X, data.true[:, 0]).predict(new.X).ndim == 1
