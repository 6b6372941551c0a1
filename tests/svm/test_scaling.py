import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import demur
from demur import DemurWarning, NoiseAwareSVC, RejectSVC
from demur.metrics.scorers import cost_scorer
from demur.svm import GaussianBumps
from demur.svm.scaling import column_scales

RNG = np.random.default_rng(0)
TRUE = RNG.random(500) < 0.3
PLAIN = RNG.normal(size=(500, 3)) + np.outer(TRUE, [3, 0, 1])
RAW = PLAIN * [1e-3, 1e4, 1] + [0, 5e4, 1e5]  # the column that tells most is the narrowest
X, Y, NEW, TRUE_NEW = RAW[:120], TRUE[:120], RAW[120:], TRUE[120:]
WEIGHT = RNG.integers(0, 4, size=120)
STATED = [
    RejectSVC(alpha=0.05, threshold=0.5),
    NoiseAwareSVC(noise=None, C=1, gamma=0.3),
    RejectSVC(alpha=0.02, threshold=0.5, dictionary=GaussianBumps(centers=20, gamma=0.3)),
]


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", STATED[:2], ids=["linear", "kernel"])
def test_scaling_gives_the_model_of_a_pipeline_with_a_scaler(model, as_given):
    scaler = StandardScaler().fit(X, sample_weight=WEIGHT)
    behind = clone(model).fit(scaler.transform(X), Y, sample_weight=WEIGHT)
    own = clone(model).set_params(scale=True).fit(as_given(X), Y, sample_weight=WEIGHT)
    assert own.scale_ == pytest.approx(scaler.scale_)
    expected = behind.decision_function(scaler.transform(NEW))
    assert own.decision_function(as_given(NEW)) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize(
    "model",
    [
        RejectSVC(cv=2, n_jobs=1),
        NoiseAwareSVC(noise=None, cv=2, n_jobs=1, random_state=0),
        RejectSVC(alpha=0.02, threshold=0.5, dictionary=GaussianBumps(centers=30)),
    ],
    ids=["linear", "kernel", "bumps"],
)
def test_by_default_raw_columns_give_a_good_model_that_is_saved_whole(model, tmp_path):
    demur.save(model.fit(X, Y), tmp_path / "m.demur")
    assert model.score(NEW, TRUE_NEW) > 0.88
    assert np.array_equal(demur.load(tmp_path / "m.demur").decision_function(NEW), model.decision_function(NEW))


def test_coefficients_are_in_the_columns_own_units():
    model = RejectSVC(cv=2, n_jobs=1).fit(pd.DataFrame(X, columns=["dose", "income", "day"]), Y)
    assert model.decision_function(pd.DataFrame(NEW, columns=model.feature_names_in_)) == pytest.approx(
        NEW @ model.coef_[0] + model.intercept_, abs=1e-8
    )
    assert model.feature_names_in_[np.abs(model.coef_ * model.scale_).argmax()] == "dose"
    path = model.path_
    assert path.coefs[path.alphas == model.alpha_][0] == pytest.approx(model.coef_[0, path.features])
    again = RejectSVC(alpha=model.alpha_, threshold=0.5, scale=model.scale_ is not None).fit(X, Y)
    assert again.objective_ == pytest.approx(model.objective_)


def test_each_fold_is_scaled_by_its_own_training_rows():
    rows = X.copy()
    rows[0, 0] = 1  # it would squash the column in the one fold that does not train on it
    found = RejectSVC(alpha=0.1, threshold="cv", scale=True, cv=KFold(3)).fit(rows, Y)
    piped = make_pipeline(StandardScaler(), RejectSVC(alpha=0.1, threshold=found.threshold_))
    costs = -cross_val_score(piped, rows, Y, cv=KFold(3), scoring=cost_scorer(reject_cost=0.25))
    assert found.path_.costs[0] == pytest.approx(costs.mean())


@pytest.mark.parametrize("model", [RejectSVC(cv=2, n_jobs=1), NoiseAwareSVC(noise=None, C=1, cv=2, n_jobs=1)])
def test_columns_that_a_pipeline_has_scaled_are_left_alone(model):
    assert make_pipeline(StandardScaler(), model).fit(X, Y)[-1].scale_ is None


@pytest.mark.parametrize("model", STATED, ids=["linear", "kernel", "bumps"])
def test_a_stated_number_is_for_the_columns_as_given_and_unlike_ones_are_pointed_out(model):
    with pytest.warns(DemurWarning, match="scale=True"):
        fitted = clone(model).fit(X, Y)
    assert (getattr(fitted, "dictionary_", None) or fitted).scale_ is None


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
def test_rare_indicators_and_constant_columns_are_not_blown_up(as_given):
    rare = np.arange(100) < 2
    constant_but_for_rounding = np.where(rare, 0.1 + 0.2, 0.3)
    columns = np.column_stack([rare, 50 * rare, np.zeros(100), constant_but_for_rounding])
    scales = column_scales(True, as_given(columns), np.ones(100))
    assert scales == pytest.approx([np.sqrt(0.98), 50 * np.sqrt(0.98), 1, 1])


def test_counts_of_words_keep_their_unit_unless_a_far_wider_column_joins_them():
    counts = sparse.random_array((500, 40), density=0.1, random_state=0) * np.linspace(1, 6, 40)
    assert column_scales("auto", counts.tocsr(), np.ones(500)) is None
    assert column_scales("auto", sparse.hstack([counts, RAW[:, [1]]], format="csr"), np.ones(500))[-1] > 9e3
