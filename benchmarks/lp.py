"""RejectSVC beside the same linear program handed whole to HiGHS. Run: python benchmarks/lp.py [seed]"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog
from threadpoolctl import threadpool_limits
from timing import timed

from demur import RejectSVC
from demur.svm import DoubleHinge, max_alpha

REJECT_COST = 0.25
SLOPE = (1 - REJECT_COST) / REJECT_COST


def problems(rng: np.random.Generator) -> Iterator[tuple[str, object, np.ndarray, float]]:
    """A name, features, -1/+1 labels, and alpha as a share of the largest useful one."""
    for name, rows, columns, share in [
        ("wide", 150, 6000, 0.5),
        ("square", 1200, 1200, 0.3),
        ("tall", 10000, 40, 0.05),
    ]:
        y = np.where(rng.random(rows) < 0.4, 1, -1)
        yield name, rng.standard_normal((rows, columns)) + 0.4 * np.outer(y, np.arange(columns) < 8), y, share

    y = np.where(rng.random(4000) < 0.4, 1, -1)
    X = rng.standard_normal((4000, 100)) + rng.standard_normal((4000, 1)) + 0.4 * np.outer(y, np.arange(100) < 8)
    yield "correlated, unscaled", (X + 3) * 10 ** rng.uniform(-1, 1, 100), y, 0.02

    words = (20000 * rng.random(8000 * 40) ** 4).astype(int)
    X = sparse.csr_array((np.ones(len(words)), (np.arange(8000).repeat(40), words)), shape=(8000, 20000))
    score = X[:, :60] @ rng.standard_normal(60) + rng.standard_normal(8000)
    yield "sparse counts", X, np.where(score > np.quantile(score, 0.6), 1, -1), 0.01


def whole_primal(X, y: np.ndarray, alpha: float) -> float:
    """The optimum over coefficients in two signed parts, an intercept, and one loss per row above both its lines."""
    rows, columns = X.shape
    signed = sparse.diags_array(y.astype(float)) @ sparse.csr_array(X)
    margins, losses = sparse.hstack([signed, -signed, sparse.csr_array(y[:, None])]), sparse.eye_array(rows)
    found = linprog(
        np.concatenate([np.full(2 * columns, alpha), [0], np.full(rows, 1 / rows)]),
        A_ub=-sparse.block_array([[margins, losses], [SLOPE * margins, losses]]),
        b_ub=np.full(2 * rows, -1),
        bounds=[(0, None)] * (2 * columns) + [(None, None)] + [(0, None)] * rows,
    )
    if not found.success:
        raise RuntimeError(found.message)
    return found.fun


def compare(name: str, X, y: np.ndarray, share: float) -> dict:
    alpha = share * max_alpha(X, y, loss=DoubleHinge.from_costs(reject_cost=REJECT_COST))
    model = RejectSVC(reject_cost=REJECT_COST, alpha=alpha, threshold=0.5)
    ours = float(np.median([timed(partial(model.fit, X, y))[0] for _ in range(3)]))
    theirs, optimum = timed(partial(whole_primal, X, y, alpha))
    margins = y * model.decision_function(X)
    reached = (1 - np.minimum(margins, SLOPE * margins)).clip(min=0).mean() + alpha * np.abs(model.coef_).sum()
    return {
        "problem": name,
        "rows": X.shape[0],
        "columns": X.shape[1],
        "selected": len(model.selected_features_),
        "demur_seconds": ours,
        "highs_seconds": theirs,
        "speed_up": theirs / ours,
        "objective_gap": abs(reached / optimum - 1),
    }


def measure(seed: int) -> pd.DataFrame:
    """One row per problem. Times are CPU seconds on one thread; the gap is relative to HiGHS's optimum."""
    with threadpool_limits(1):
        return pd.DataFrame([compare(*problem) for problem in problems(np.random.default_rng(seed))])


if __name__ == "__main__":
    print(measure(int(sys.argv[1]) if len(sys.argv) > 1 else 0).to_string(index=False))
