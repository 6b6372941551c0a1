import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from simulated import gaussians
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC

from demur import InputError
from demur._core.threads import in_turn
from demur.scoring.crossfit import fit_wrapped

DATA = gaussians(200, 0, rates=(0.2, 0.05, 0.3), prior=(0.5, 0.3, 0.2))
EVEN = np.ones(200)


def scores(scorer, X=DATA.X, weight=EVEN):
    splits = list(KFold(2).split(DATA.X))
    return fit_wrapped(scorer, X, DATA.given, weight, classes=np.arange(3), splits=splits, seed=0, run=in_turn)[1]


def test_margins_of_pairs_are_not_read_as_classes():
    assert_allclose(scores(SVC(decision_function_shape="ovo")), scores(SVC()))


def test_weights_reach_a_search():
    weight = 1 + 9.0 * (DATA.given == 2)
    search = GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=2)
    assert_allclose(scores(search, weight=weight), scores(LogisticRegression(), weight=weight))


class CodesOnly(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        assert np.unique(y).tolist() == list(range(y.max() + 1))
        return super().fit(X, y, sample_weight)


def test_a_learner_gets_codes_from_0_where_a_fold_lacks_a_class():
    lacking = np.flatnonzero(DATA.given != 1)
    splits = [(lacking[::2], np.setdiff1d(np.arange(200), lacking[::2])), (np.arange(1, 200, 2), lacking[::2])]
    options = {"classes": np.array(["a", "b", "c"]), "splits": splits, "seed": 0, "run": in_turn}
    named = CodesOnly(class_weight={"a": 1, "b": 2, "c": 9})
    direct = LogisticRegression(class_weight={0: 1, 2: 9}).fit(DATA.X[lacking[::2]], DATA.given[lacking[::2]])
    for scorer in (named, GridSearchCV(CodesOnly(), {"class_weight": [named.class_weight]}, cv=2)):
        found = fit_wrapped(scorer, DATA.X, DATA.given, EVEN, **options)[0].scores(DATA.X, 0)
        assert_allclose(found, np.insert(direct.predict_proba(DATA.X), 1, 0, axis=1))


def test_an_arrow_table_is_split_by_rows():
    table = pa.table(dict(zip("abc", DATA.X.T, strict=True)))
    assert_allclose(scores(LogisticRegression(), table), scores(LogisticRegression()), atol=1e-6)


def test_what_cannot_be_cross_fitted_is_refused():
    with pytest.raises(InputError, match="precomputed kernel"):
        scores(SVC(kernel="precomputed"))
    with pytest.raises(InputError, match="afresh for each fold"):
        scores(FrozenEstimator(LogisticRegression().fit(DATA.X, DATA.given)))
