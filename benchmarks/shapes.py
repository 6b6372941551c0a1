"""The time for unusual shapes of work, each beside the usual way to do it."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from reading import numbers
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from timing import timed

import demur

CLASSES = 1_000
WRONG_SHARE = 0.06
PREDICTIONS = 200
wall_timed = partial(timed, clock=time.perf_counter)


def mislabelled(true: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(len(true)) < WRONG_SHARE, rng.integers(CLASSES, size=len(true)), true)


def flagging(ours, theirs, wrong: np.ndarray) -> dict:
    row = {}
    for who, work in {"": ours, "peer ": theirs}.items():
        row[f"{who}seconds"], flags = wall_timed(work)
        row[f"{who}F1"] = f1_score(wrong, flags)
    return row


def logistic_and_cleanlab(X: np.ndarray, given: np.ndarray, folds: int) -> np.ndarray:
    scores = cross_val_predict(LogisticRegression(), X, given, cv=folds, method="predict_proba")
    return find_label_issues(given, scores, n_jobs=1)


def many_scores(rng: np.random.Generator) -> dict:
    true = rng.integers(CLASSES, size=20_000)
    logits = rng.standard_normal((len(true), CLASSES), dtype=np.float32)
    logits[np.arange(len(true)), true] += 5
    scores = softmax(2 * logits, axis=1)
    given = mislabelled(true, rng)
    return flagging(
        lambda: demur.estimate_noise_from_scores(scores, given, random_state=0).flagged,
        lambda: find_label_issues(given, scores, n_jobs=1),
        given != true,
    )


def many_classes(rng: np.random.Generator) -> dict:
    true = np.arange(5_000) % CLASSES
    X = rng.standard_normal((len(true), 50)) + 2 * rng.standard_normal((CLASSES, 50))[true]
    given = mislabelled(true, rng)
    return flagging(
        lambda: demur.estimate_noise(X, given, random_state=0).flagged,
        lambda: logistic_and_cleanlab(X, given, folds=5),
        given != true,
    )


def one_row(rng: np.random.Generator) -> dict:
    X = rng.standard_normal((5_000, 20))
    y = X[:, 0] * X[:, 1] + X[:, 2] > rng.standard_normal(len(X)) / 3
    models = {
        "seconds": demur.NoiseAwareClassifier(random_state=0).fit(X, y),
        "peer seconds": HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(X, y),
    }
    return {
        name: np.median([wall_timed(partial(model.predict, X[:1]))[0] for _ in range(PREDICTIONS)])
        for name, model in models.items()
    }


def wide_file(_: np.random.Generator) -> dict:
    """demur's time is that of the whole command, which also starts Python and writes the audit folder."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wide.csv")
        numbers(path, 100, 20_000)

        def peer() -> np.ndarray:
            table = pd.read_csv(path)
            return logistic_and_cleanlab(table.drop(columns="y").to_numpy(), table["y"].to_numpy(), folds=5)

        command = [sys.executable, "-m", "demur", "audit", path, "--label", "y", "--out", Path(folder, "audit")]
        ours = partial(subprocess.run, command, check=True, capture_output=True)
        return {"seconds": wall_timed(ours)[0], "peer seconds": wall_timed(peer)[0]}


def measure(seed: int) -> pd.DataFrame:
    works = {
        "20,000 rows of scores for 1,000 classes": many_scores,
        "5,000 rows of 50 features in 1,000 classes": many_classes,
        "one row's prediction": one_row,
        "a CSV of 100 rows by 20,000 columns": wide_file,
    }
    return pd.DataFrame([{"work": name, **work(np.random.default_rng(seed))} for name, work in works.items()])
