from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

from demur import InputError, RejectSVC
from demur.classifiers.svc.training import Training
from demur.svm.stability import stability_of

FIXED = {"threshold": 0.5, "n_jobs": 1}


def table(seed, rows=80, columns=30, shift=(2.0, -2.0)):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.35
    X = rng.normal(size=(rows, columns))
    X[:, :2] += np.outer(y, shift)
    return X, y


@pytest.fixture
def halves(monkeypatch):
    """The rows that each linear program is built on."""
    seen = []
    program = Training.program
    monkeypatch.setattr(Training, "program", lambda self, **more: seen.append(self) or program(self, **more))
    return seen


def plain_lp(X, y, weights, alpha):
    """The coefficients at a reject cost of 1/4, from the primal program as the paper states it."""
    rows, columns = X.shape
    margins = (2.0 * y - 1)[:, None] * np.column_stack([X, -X, np.ones(rows), -np.ones(rows)])
    hinges = np.block([[-margins, -np.eye(rows)], [-3 * margins, -np.eye(rows)]])
    found = linprog(np.r_[np.full(2 * columns, alpha), 0, 0, weights / weights.sum()], hinges, -np.ones(2 * rows)).x
    return found[:columns] - found[columns : 2 * columns]


def test_the_figures_of_a_small_case():
    signs = np.array([[1, 1, 0, 0, 0], [1, -1, 0, 0, 0], [1, 0, -1, 0, 0], [1, -1, 0, 0, 0]])
    found = stability_of(list(signs), np.array([2.0, 0.5, 0, 0, -1]), np.array(list("abcde")))
    assert found.features["frequency"].to_dict() == {"a": 1, "b": 0.75, "c": 0.25, "e": 0}
    assert found.features["sign_agreement"].tolist() == pytest.approx([1, 1 / 3, 1, np.nan], nan_ok=True)
    # For selections of one size, Nogueira's index is the mean of Kuncheva's over all pairs.
    kuncheva = [(abs(a) @ abs(b) - 4 / 5) / (2 - 4 / 5) for a, b in permutations(signs, 2)]
    assert found.index == pytest.approx(np.mean(kuncheva))
    assert "Most halves selected 2 of the model's 3" in " ".join(repr(found).split())


def test_the_frequencies_are_those_of_another_solver_on_the_same_halves(halves):
    X, y = table(0, shift=(1, -1))
    X *= np.geomspace(0.1, 100, 30)
    weights = np.arange(80) % 3
    model = RejectSVC(alpha=0.15, scale=True, **FIXED).fit(sparse.csr_array(X), y, sample_weight=weights)
    found = model.selection_stability(sparse.csr_array(X), y, sample_weight=weights, n_subsamples=8)
    coefs = []
    for half in halves[1:]:
        rows = half.X.toarray()
        spreads = np.sqrt(np.diag(np.cov(rows.T, fweights=half.weights, ddof=0)))
        coefs.append(plain_lp(rows / spreads, half.given, half.weights, 0.15))
    expected = pd.Series((np.abs(coefs) > 1e-9).mean(axis=0)).add_prefix("x")
    assert len(coefs) == 8
    assert found.features["frequency"].reindex(expected.index, fill_value=0).tolist() == expected.tolist()


def test_halves_are_stratified_and_complementary_and_keep_copies_and_groups_whole(halves):
    X, y = table(1, rows=40)
    item = np.tile(np.arange(40), 2)
    groups = np.where(item < 6, 0, item)
    model = RejectSVC(alpha=0.2, **FIXED).fit(X[item], y[item])
    model.selection_stability(X[item], y[item], groups=groups, n_subsamples=6)
    counts = np.array([(half.X[:, [0]] == X[:, 0]).sum(axis=0) for half in halves[1:]])
    assert set(counts.ravel()) == {0, 2}
    assert (counts[::2] + counts[1::2] == 2).all()
    assert (counts[:, :6] == counts[:, [0]]).all()
    assert len(np.unique(counts, axis=0)) == 6
    assert counts @ y / 2 == pytest.approx(np.full(6, y.sum() / 2), abs=3)


@pytest.mark.parametrize("seed", range(2))
def test_real_features_are_stable_and_noise_is_not(seed):
    def stability(shift):
        X, y = table(seed, rows=120, columns=200, shift=shift)
        return RejectSVC(alpha=0.3, **FIXED).fit(X, y).selection_stability(X, y, n_subsamples=20)

    real, noise = stability((2.5, -2.5)), stability((0, 0))
    assert real.features.loc[["x0", "x1"], ["frequency", "sign_agreement"]].min(axis=None) > 0.9
    assert real.features["frequency"].iloc[2:].lt(0.6).all()
    assert real.index > 0.5 > 0.2 > noise.index


def test_a_model_without_features_has_no_index():
    X, y = table(2)
    found = RejectSVC(alpha=100, **FIXED).fit(X, y).selection_stability(X, y, n_subsamples=2)
    assert found.features.empty and np.isnan(found.index)
    assert "index" not in repr(found)


def test_a_class_in_one_group_cannot_be_halved():
    X, y = table(3)
    with pytest.raises(InputError, match="too few rows or groups"):
        RejectSVC(alpha=0.2, **FIXED).fit(X, y).selection_stability(X, y, groups=np.where(y, -1, np.arange(80)))


def test_a_half_that_misses_a_class_selects_nothing():
    X, _ = table(4)
    y = np.arange(80) >= 9
    X[:, 0] += 5 * y
    groups = np.arange(80) % 20 // 3  # the first class is in three of the seven
    found = RejectSVC(alpha=0.1, **FIXED).fit(X, y).selection_stability(X, y, groups=groups, n_subsamples=20)
    assert 0 < np.mean(found.sizes == 0) < 0.5
