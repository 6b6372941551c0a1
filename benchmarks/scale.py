"""Time and memory on one machine, on generated tables. Each audit runs in a fresh process."""

import time
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import f1_score
from tables import flipped
from timing import in_fresh_process, peak_mebibytes

import demur

SHAPES = [
    *(("dense", rows) for rows in (100_000, 1_000_000)),
    *((kind, rows) for kind in ("sparse", "text") for rows in (30_000, 300_000)),
    ("100 classes", 100_000),
    ("768 columns", 100_000),
]


def generate(kind: str, rows: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    classes = 100 if kind == "100 classes" else 2
    true = rng.integers(classes, size=rows)
    if kind in ("sparse", "text"):  # twenty words, four of them typical of the class
        words = np.minimum(rng.zipf(1.3, (rows, 20)), 50_000)
        words[:, :4] = rng.integers(100, 200, (rows, 4)) + 70 * true[:, None]
        if kind == "text":
            return [" ".join(f"word{word}" for word in row) for row in words.tolist()], true
        return sparse.csr_array((np.ones(words.size), words.ravel(), 20 * np.arange(rows + 1))), true
    columns, spread = (768, 0.12) if kind == "768 columns" else (30, 1.0)
    X, cluster = rng.standard_normal((rows, columns)), 3 * true + rng.integers(3 if kind == "dense" else 1, size=rows)
    for column in range(12 if kind == "dense" else columns):  # a column at a time, to keep the peak at the table's size
        X[:, column] += spread * rng.standard_normal(3 * classes)[cluster]
    return X, true


def audit(kind: str, rows: int, seed: int, peer: bool = False) -> dict:
    estimate, rng = demur.estimate_noise, np.random.default_rng(seed)
    baseline = peak_mebibytes()
    X, true = generate(kind, rows, rng)
    given = flipped(true, np.linspace(0.1, 0.25, true.max() + 1), rng)
    row: dict = {"table": f"{kind}, {rows:,} rows" + ", boosting and cleanlab" * peer}
    start = time.perf_counter()
    if peer:
        flags = peer_flags(X, given, seed)
    else:
        found = estimate(X, given, random_state=seed)
        flags = found.flagged
        row["rate error"] = np.abs(found.flip_rates - np.bincount(true, true != given) / np.bincount(true)).mean()
    row |= {"seconds": time.perf_counter() - start, "F1": f1_score(true != given, flags)}
    return row | {"peak MiB": peak_mebibytes() - baseline}


def peer_flags(X: np.ndarray, given: np.ndarray, seed: int) -> np.ndarray:
    from cleanlab.filter import find_label_issues
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import cross_val_predict

    model = HistGradientBoostingClassifier(early_stopping=True, random_state=seed)
    return find_label_issues(given, cross_val_predict(model, X, given, method="predict_proba"), n_jobs=1)


def measure(seed: int) -> pd.DataFrame:
    jobs = [(*shape, seed) for shape in SHAPES]
    jobs.insert(2, ("dense", 1_000_000, seed, True))
    return pd.DataFrame([in_fresh_process(audit, *job) for job in jobs])
