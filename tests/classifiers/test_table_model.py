"""A fitted classifier that finds its columns by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from simulated import gaussians
from sklearn.linear_model import LogisticRegression

from demur import InputError, NoiseAwareClassifier, RejectSVC, load, save
from demur.classifiers.table_model import TableModel

DATA = gaussians(200, 0, distance=2)
X = pd.DataFrame(DATA.X, columns=["a", "b"])


def test_a_classifier_gives_probabilities_and_counts_unseen_categories():
    table = X.assign(shop=np.tile(["north", "south"], 100))
    classifier = NoiseAwareClassifier(noise=None, reject_cost=0.2, cv=2, random_state=0, n_jobs=1)
    model = TableModel.of(classifier.fit(table, DATA.given))
    results = model.results(table[["shop", "b", "a"]].assign(other=1))
    labels, abstained = classifier.predict(table, return_abstained=True)

    assert results.columns.tolist() == ["prediction", "abstained", "probability_0", "probability_1"]
    assert_array_equal(results["prediction"], labels)
    assert_array_equal(results["abstained"], abstained)
    assert_array_equal(results.iloc[:, 2:], classifier.predict_proba(table))
    assert model.results(table[:0]).shape == (0, 4)
    assert model.unseen(table[:3].assign(shop=["west", "north", "east"])) == {"shop": 2}


def test_an_svm_gives_a_score_and_takes_no_gaps():
    svm = RejectSVC(alpha=0.01, threshold=0.5).fit(X, DATA.given)
    model = TableModel.of(svm)
    assert_array_equal(model.results(X[["b", "a"]])["score_1"], svm.decision_function(X))
    assert model.unseen(X) == {}
    with pytest.raises(InputError, match="no probabilities"):
        model.predict_proba(X)
    with pytest.raises(InputError, match="Column 'b', row 12 has no number"):
        model.predict(X[10:13].assign(b=[1, np.nan, 1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RejectSVC(), "not a fitted model"),
        (lambda: [1, 2], "This is a list"),
        (lambda: RejectSVC(alpha=0.01, threshold=0.5).fit(DATA.X, DATA.given), "columns without names"),
        (lambda: NoiseAwareClassifier(LogisticRegression(), noise=None).fit(X, DATA.given), "wraps a Logistic"),
    ],
)
def test_what_cannot_read_a_table_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        TableModel.of(make())


def test_the_rule_of_a_loaded_model_changes_without_refitting(tmp_path):
    classifier = NoiseAwareClassifier(noise=None, cv=2, random_state=0, n_jobs=1).fit(X, DATA.given)
    save(TableModel.of(classifier), tmp_path / "model.demur")
    model = load(tmp_path / "model.demur")
    model.estimator.set_params(reject_cost=0.3)
    _, abstained = classifier.set_params(reject_cost=0.3).predict(X, return_abstained=True)
    assert abstained.any()
    assert_array_equal(model.results(X)["abstained"], abstained)
