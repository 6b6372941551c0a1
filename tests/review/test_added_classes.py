"""A class that no given label has."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # that a rule seems to have made the labels

NAMES = np.array(["ant", "bee", "cat"], dtype=object)
RNG = np.random.default_rng(0)
CODES = RNG.choice(3, 600, p=[0.4, 0.2, 0.4])
X = RNG.normal(size=(600, 2)) + np.array([[-3, 0], [0, 5], [3, 0]])[CODES]
TRUE = NAMES[CODES]
GIVEN = np.where(TRUE == "bee", np.where(X[:, 0] > 0, "cat", "ant"), TRUE)


def begun(y=GIVEN, **options):
    return demur.Review(X, y, scorer=LogisticRegression(), random_state=0, n_jobs=1, **options)


def look(review, *sizes):
    for size in sizes:
        rows = review.ask(size)
        review.answer(rows, TRUE[rows])
    return review


@pytest.fixture(scope="module")
def review():
    review = begun()
    rows = review.ask(20)
    review.answer(rows, np.where(TRUE[rows] == "bee", "other", TRUE[rows]))
    before = review.answers["answer"].tolist()
    with pytest.raises(demur.InputError, match="add_class"):
        review.answer(rows[:1], ["bee"])
    review.add_class("bee")
    assert review.answers["answer"].tolist() == before
    review.answer(rows, TRUE[rows])
    return look(review, 40, 40)


def test_the_model_learns_it_and_the_figures_count_it(review):
    assert review.classes.tolist() == NAMES.tolist()
    assert (review.labels != TRUE).sum() < 15
    assert (review.labels[review.source == "model"] == "bee").sum() > 30
    assert review.probabilities[TRUE == "bee", 1].mean() > 0.7
    low, high = review.estimate.true_prior_interval[1]
    assert 0.05 < low < (TRUE == "bee").mean() < high < 0.4
    assert review.estimate.flip_rates[1] == 1
    assert "bee" in str(review.estimate)


def test_it_is_saved_and_gone_on_from(review, tmp_path):
    demur.save(review, tmp_path / "review.demur")
    demur.save(review.estimate, tmp_path / "estimate.demur")
    resumed = demur.Review(X, GIVEN, start=demur.load(tmp_path / "estimate.demur"))
    for copy in (demur.load(tmp_path / "review.demur"), pickle.loads(pickle.dumps(review)), resumed):
        assert copy.labels.tolist() == review.labels.tolist()


def test_a_model_is_measured_and_trained_with_it(review):
    assert demur.metrics.accuracy_score(GIVEN, TRUE, noise=review) > 0.9
    assert "bee" in str(demur.evaluate(GIVEN, TRUE, noise=review))
    with pytest.raises(demur.InputError, match="says nothing of other rows"):
        demur.evaluate(GIVEN[::-1][:100], TRUE[:100], noise=review)
    for estimator in (None, LogisticRegression()):
        model = demur.NoiseAwareClassifier(estimator, noise=review, random_state=0, n_jobs=1).fit(X, GIVEN)
        assert (model.predict(X) == TRUE).mean() > 0.95


def test_declaring_it_changes_nothing_that_the_labels_alone_show():
    plain, declared = begun().estimate, begun(classes=["cat", "bee", "ant"]).estimate
    assert declared.measured.tolist() == [plain.measured[0], False, plain.measured[1]]
    assert declared.wrong_share == plain.wrong_share
    pd.testing.assert_frame_equal(declared.to_frame().drop("bee"), plain.to_frame())
    np.testing.assert_allclose(declared.wrong_probability, plain.wrong_probability, atol=1e-6)
    assert str(demur.evaluate(GIVEN, GIVEN, noise=declared))


def test_a_declared_class_that_no_row_has_is_given_to_none():
    review = look(begun(TRUE, classes=[*NAMES, "asp", "dog"]), 40, 40)
    assert set(review.labels) == set(NAMES)
    assert review.remaining < 0.03


def test_votes_take_a_further_class():
    votes = pd.DataFrame({name: np.where(RNG.random(600) < 0.1, "ant", GIVEN) for name in "xyz"})
    review = look(begun(votes, classes=NAMES), 40, 40)
    assert (review.labels != TRUE).sum() < 40
    assert (review.estimate.annotators["accuracy"] < 0.9).all()
    assert demur.metrics.accuracy_score(votes, TRUE, noise=review) > 0.85


@pytest.mark.parametrize(
    ("name", "message"),
    [("Cat ", "answer already"), ("other", "answer already"), (" ", "needs a name"), (3, "mix"), (["a"], "one class")],
)
def test_a_bad_name_is_refused(name, message):
    review = begun()
    with pytest.raises(demur.InputError, match=message):
        review.add_class(name)
    review.add_class("cat")
    assert review.classes.tolist() == ["ant", "cat"]


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_a_label_outside_the_classes_is_no_label():
    review = begun(np.where(np.arange(len(GIVEN)) < 5, "unclear", GIVEN), classes=["ant", "bee", "cat"])
    assert review.classes.tolist() == ["ant", "bee", "cat"]
    assert review.estimate.label_counts.sum() == len(GIVEN) - 5
