import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils import estimator_checks

from demur import InputError
from demur.svm import DecisionStumps, GaussianBumps


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return rng.normal(size=(60, 3)) * (rng.random((60, 3)) < 0.6)


@pytest.mark.parametrize("dictionary", [GaussianBumps(), DecisionStumps()])
def test_scikit_learns_checks(dictionary):
    estimator_checks.check_estimator(dictionary, on_skip=None)
    estimator_checks.check_transformer_get_feature_names_out_pandas("dictionary", dictionary)


@pytest.mark.parametrize("dictionary", [GaussianBumps(centers=9), DecisionStumps(cuts=5)])
def test_sparse_equals_dense(dictionary, X):
    table = sparse.csr_array(X)
    assert sparse.csr_array(dictionary.fit_transform(table)).toarray() == pytest.approx(dictionary.fit_transform(X))
    assert (table.toarray() == X).all()


def test_bumps_follow_their_formula_far_from_zero_too(X):
    bumps = GaussianBumps(centers=7).fit(X + 1e9)
    distances = ((X[:, None] + 1e9 - bumps.centers_) ** 2).sum(axis=2)
    assert bumps.transform(X + 1e9) == pytest.approx(np.exp(-distances / X.var(axis=0).sum()), abs=1e-6)


def test_each_stump_is_what_its_name_says(X):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    stumps = DecisionStumps(cuts=5).fit(frame)
    named = [frame.eval(name) for name in stumps.get_feature_names_out()]
    assert len(named) == 15
    assert (stumps.transform(frame) == np.transpose(named)).all()


def test_stumps_cut_evenly_and_skip_constant_columns():
    stumps = DecisionStumps(cuts=3).fit(np.column_stack([np.ones(100), np.arange(100)]))
    assert stumps.get_feature_names_out().tolist() == ["x1 > 24.5", "x1 > 49.5", "x1 > 74.5"]


def test_stumps_keep_sparse_input_sparse(X):
    assert sparse.issparse(DecisionStumps().fit_transform(sparse.csr_array(X)))


@pytest.mark.parametrize(
    ("dictionary", "message"),
    [
        (GaussianBumps(centers=0), "centers"),
        (GaussianBumps(centers=[[1]]), "3 columns"),
        (GaussianBumps(gamma="auto"), "gamma"),
        (DecisionStumps(cuts=1.5), "cuts"),
    ],
)
def test_bad_arguments(dictionary, message, X):
    with pytest.raises(InputError, match=message):
        dictionary.fit(X)
