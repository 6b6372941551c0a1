"""The time for unusual shapes of work, each beside the usual way to do it."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from reading import numbers
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from timing import timed

import demur

CLASSES = 1_000
WRONG_SHARE = 0.06
PREDICTIONS = 200
wall_timed = partial(timed, clock=time.perf_counter)


def mislabelled(true: np.ndarray, rng: np.random.Generator, classes: int = CLASSES) -> np.ndarray:
    return np.where(rng.random(len(true)) < WRONG_SHARE, rng.integers(classes, size=len(true)), true)


def peaked_logits(rows: int, classes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    true = rng.integers(classes, size=rows)
    logits = rng.standard_normal((rows, classes), dtype=np.float32)
    logits[np.arange(rows), true] += 5
    return true, logits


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
    true, logits = peaked_logits(20_000, CLASSES, rng)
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


def fitted(X: np.ndarray | pd.DataFrame, rng: np.random.Generator) -> dict:
    first, second, third = np.asarray(X).T[:3]
    y = first * second + third > rng.standard_normal(len(X)) / 3
    return {
        "seconds": demur.NoiseAwareClassifier(random_state=0).fit(X, y),
        "peer seconds": HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(X, y),
    }


def predictions(rng: np.random.Generator, *, rows: int, repeats: int) -> dict:
    models = fitted(rng.standard_normal((5_000, 20)), rng)
    new = rng.standard_normal((rows, 20))
    return {
        name: np.median([wall_timed(partial(model.predict, new))[0] for _ in range(repeats)])
        for name, model in models.items()
    }


def predict_command(rng: np.random.Generator) -> dict:
    """Each starts Python, loads its model, and predicts a file of one row."""
    table = pd.DataFrame(rng.standard_normal((5_000, 20))).add_prefix("x")
    ours, peer = fitted(table, rng).values()
    script = "import joblib, pandas; joblib.load('peer').predict(pandas.read_csv('row.csv'))"
    commands = {
        "seconds": [sys.executable, "-m", "demur", "predict", "model.demur", "row.csv", "--out", "out.csv"],
        "peer seconds": [sys.executable, "-c", script],
    }
    with tempfile.TemporaryDirectory() as folder:
        demur.save(ours, Path(folder, "model.demur"))
        joblib.dump(peer, Path(folder, "peer"))
        table.head(1).to_csv(Path(folder, "row.csv"), index=False)
        run = partial(subprocess.run, check=True, capture_output=True, cwd=folder)
        return {name: min(wall_timed(partial(run, one))[0] for _ in range(3)) for name, one in commands.items()}


def many_measured(rng: np.random.Generator) -> dict:
    """The peer has neither a correction nor intervals."""
    true, logits = peaked_logits(10_000, 100, rng)
    given = mislabelled(true, rng, 100)
    found = demur.estimate_noise_from_scores(softmax(2 * logits, axis=1), given, random_state=0)
    scores = softmax(logits + rng.standard_normal(logits.shape), axis=1)
    return {
        "seconds": timed(lambda: demur.evaluate(given, scores.argmax(axis=1), scores=scores, noise=found))[0],
        "peer seconds": timed(lambda: roc_auc_score(given, scores, multi_class="ovr"))[0],
    }


def many_answers(rng: np.random.Generator) -> dict:
    true, logits = peaked_logits(10_000, 100, rng)
    X = rng.standard_normal((len(true), 20)) + rng.standard_normal((100, 20))[true]
    review = demur.Review(X, mislabelled(true, rng, 100), scores=softmax(2 * logits, axis=1), random_state=0)
    rows = review.ask(2_000)
    review.answer(rows, true[rows])
    return {"seconds": timed(lambda: review.ask(50))[0]}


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
        "evaluating scores for 100 classes": many_measured,
        "a review's round with 100 classes and 2,000 answers": many_answers,
        "one row's prediction": partial(predictions, rows=1, repeats=PREDICTIONS),
        "100,000 rows' predictions": partial(predictions, rows=100_000, repeats=3),
        "`demur predict` on one row": predict_command,
        "a CSV of 100 rows by 20,000 columns": wide_file,
    }
    return pd.DataFrame([{"work": name, **work(np.random.default_rng(seed))} for name, work in works.items()])
