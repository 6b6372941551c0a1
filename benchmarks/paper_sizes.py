"""The sizes at which the papers' guarantees say something, each beside what demur does by default.

Both use two unit Gaussians, of which the second has 30% of the rows. Each figure is the mean of three samples.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import demur

SHARE = 0.3
FLIP_RATES = np.array([0.1, 0.3])
SAMPLES = 3
VC_ROWS = (1_000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
VC_DISTANCE = 4  # between the means
MARGIN_ROWS = (100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000)
MARGIN_DISTANCE = 2
COLUMNS = 20  # of which one matters
NEW_ROWS = 100_000  # on which the true rates are measured


def draw(rows: int, distance: float, rng: np.random.Generator, columns: int = 1) -> tuple[np.ndarray, np.ndarray]:
    true = rng.random(rows) < SHARE
    X = rng.standard_normal((rows, columns))
    X[:, 0] += distance * (true - 0.5)
    return X, true.astype(int)


def flip_rates(rows: int, rng: np.random.Generator) -> dict[str, float]:
    """From the best possible score, so that all of the VC estimate's excess is its own."""
    X, true = draw(rows, VC_DISTANCE, rng)
    given = true ^ (rng.random(rows) < FLIP_RATES[true])
    found = {}
    for name, options in {"vc": {"method": "vc"}, "default": {}}.items():
        rates = demur.estimate_noise_from_scores(expit(X[:, 0]), given, random_state=0, **options).flip_rates
        found |= {f"{name}, for {true_rate}": rate for true_rate, rate in zip(FLIP_RATES, rates, strict=True)}
    return found


def bounds(rows: int, rng: np.random.Generator) -> dict[str, float]:
    """With right labels, and with features that are bounded beforehand, as the margin bound needs."""
    (X, y), (X_held, y_held), (X_new, y_new) = (
        draw(size, MARGIN_DISTANCE, rng, COLUMNS) for size in (rows, rows, NEW_ROWS)
    )
    model = demur.RejectSVC(alpha=0.05, threshold=0.5).fit(np.tanh(X), y)
    margin = model.margin_bounds(np.tanh(X), y, feature_bound=1)
    held_out = model.held_out_bounds(np.tanh(X_held), y_held)
    true = model.held_out_bounds(np.tanh(X_new), y_new)
    return {
        "error": true.error_rate,
        "error, margin bound": margin.error_upper,
        "error, held-out bound": held_out.error_upper,
        "abstention": true.abstention_rate,
        "abstention, margin bound": margin.abstention_upper,
        "abstention, held-out bound": held_out.abstention_upper,
    }


def by_size(figures, sizes: tuple[int, ...], seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):
        runs = pd.DataFrame([{"rows": rows, **figures(rows, rng)} for rows in sizes for _ in range(SAMPLES)])
    return runs.groupby("rows", as_index=False).mean()


def measure_vc(seed: int) -> pd.DataFrame:
    return by_size(flip_rates, VC_ROWS, seed)


def measure_margins(seed: int) -> pd.DataFrame:
    return by_size(bounds, MARGIN_ROWS, seed)
