"""RejectSVC with cross-validation, beside liblinear's L1-penalised SVM over a grid of penalties and the same folds."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC, l1_min_c
from threadpoolctl import threadpool_limits
from timing import timed

from demur import RejectSVC

PROBLEMS = [(2_000, 500, 200), (1_000, 3_000, 100), (5_000, 200, 100)]  # rows, columns and those that matter
TEST_ROWS = 5_000
GRID = np.geomspace(1, 1_000, 20)  # times the least C that selects a feature


def compare(rows: int, columns: int, informative: int, rng: np.random.Generator) -> dict:
    X = rng.standard_normal((rows + TEST_ROWS, columns))
    score = X[:, :informative] @ rng.standard_normal(informative) / np.sqrt(informative)
    y = score + 0.3 * rng.standard_normal(len(X)) > 0.25
    X, X_new, y, y_new = X[:rows], X[rows:], y[:rows], y[rows:]

    ours = RejectSVC(n_jobs=1)
    search = GridSearchCV(LinearSVC(penalty="l1", dual=False, random_state=0), {"C": l1_min_c(X, y) * GRID})
    row = {"rows": rows, "columns": columns}
    for who, model in {"": ours, "liblinear ": search}.items():
        row[f"{who}seconds"] = timed(partial(model.fit, X, y))[0]
        row[f"{who}selected"] = np.count_nonzero(getattr(model, "best_estimator_", model).coef_)
        row[f"{who}error"] = np.mean(model.predict(X_new) != y_new)
    return row


def measure(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return pd.DataFrame([compare(*problem, rng) for problem in PROBLEMS])
