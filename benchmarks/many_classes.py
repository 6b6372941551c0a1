"""Many small classes: the flags beside cleanlab's on the same scores, a review, and labels that are one class."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict
from tables import Table, load, read

import demur

CLASSES = 100
COLUMNS = 20
SPREADS = {"apart": 1.3, "overlapping": 0.85}  # of the classes' centres, where that of a class's rows is 1
WRONG_SHARE = 0.12
LOOKS, ROUNDS = 400, 8
TWINS = 10


def mislabelled(true: np.ndarray, centres: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    """Each class has a rate of its own, and its wrong labels go anywhere, or to one of its three nearest classes."""
    rates = rng.uniform(0, 2 * WRONG_SHARE, len(centres)) * (kind != "none")
    nearest = cdist(centres, centres, "cosine").argsort(axis=1)[true, rng.choice([1, 1, 1, 2, 2, 3], len(true))]
    return np.where(rng.random(len(true)) < rates[true], nearest if kind == "similar" else rng.permutation(true), true)


def flags(found: demur.NoiseEstimate, true: np.ndarray, given: np.ndarray) -> dict:
    row = {"wrong": np.mean(given != true)}
    for who, flagged in {"": found.flagged, "peer ": find_label_issues(given, found.scores, n_jobs=1)}.items():
        row |= {f"{who}flagged": flagged.mean(), f"{who}F1": f1_score(given != true, flagged, zero_division=np.nan)}
    return row


def left_wrong(table: Table, found: demur.NoiseEstimate, seed: int) -> dict:
    """The peer's worst-ranked rows are corrected, and its other flags relabelled if that turns out better."""
    review = demur.Review(table.X, table.given, start=found, budget=LOOKS, checkers_right=True, random_state=seed)
    for _ in range(ROUNDS):
        rows = review.ask(LOOKS // ROUNDS)
        review.answer(rows, table.true[rows])
    is_kept = found.scores[np.arange(len(table.given)), table.given].argsort().argsort() >= LOOKS
    relabelled = np.where(find_label_issues(table.given, found.scores, n_jobs=1), found.scores.argmax(1), table.given)
    peer = min(np.mean(is_kept & (labels != table.true)) for labels in (table.given, relabelled))
    return {"left": np.mean(review.labels != table.true), "peer left": peer}


def on_tables(folder: Path, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    intents = read(folder, "clinc150_oos").query("label != 'oos'")
    intents = intents[intents["label"].isin(rng.permutation(intents["label"].unique())[:CLASSES])]
    true = pd.factorize(intents["label"], sort=True)[0]
    centres = TfidfVectorizer().fit_transform(intents.groupby("label")["text"].agg(" ".join)).toarray()
    tables = [load(folder, "banking77_gpt")] + [
        Table(f"clinc150_oos, {kind}", intents[["text"]], true, mislabelled(true, centres, kind, rng))
        for kind in ("none", "random", "similar")
    ]
    rows = []
    for table in tables:
        found = demur.estimate_noise(table.X, table.given, random_state=seed)
        row = {"table": table.name, **flags(found, table.true, table.given), "twins": len(found.twin_classes)}
        rows.append(row | (left_wrong(table, found, seed) if table.wrong.any() else {}))
    return pd.DataFrame(rows)


def audited(X: np.ndarray, given: np.ndarray, seed: int) -> demur.NoiseEstimate:
    folds = KFold(5, shuffle=True, random_state=seed)
    scores = cross_val_predict(LinearDiscriminantAnalysis(), X, given, cv=folds, method="predict_proba")
    return demur.estimate_noise_from_scores(scores, given, random_state=seed)


def generated(seed: int) -> pd.DataFrame:
    rng, rows = np.random.default_rng(seed), []
    for size, shape, kind in product((30, 5), SPREADS, ("none", "random", "similar")):
        true, centres = np.arange(size * CLASSES) % CLASSES, SPREADS[shape] * rng.normal(size=(CLASSES, COLUMNS))
        given = mislabelled(true, centres, kind, rng)
        given[:CLASSES] = true[:CLASSES]  # the peer needs every class among the labels
        found = audited(centres[true] + rng.normal(size=(len(true), COLUMNS)), given, seed)
        rows.append({"rows a class": size, "classes": shape, "mistakes": kind, **flags(found, true, given)})
    return pd.DataFrame(rows)


def twins(seed: int) -> pd.DataFrame:
    """Some pairs of labels are one class, and as many are classes that overlap, with a true ROC area of 0.86."""
    rng, rows = np.random.default_rng(seed), []
    for size in (100, 30, 10):
        true, centres = np.arange(size * CLASSES) % CLASSES, SPREADS["apart"] * rng.normal(size=(CLASSES, COLUMNS))
        centres[1 : 4 * TWINS : 2] = centres[: 4 * TWINS : 2]
        centres[2 * TWINS + 1 : 4 * TWINS : 2, 0] += 1.5
        X = centres[true] + rng.normal(size=(len(true), COLUMNS))
        pairs = audited(X, mislabelled(true, centres, "random", rng), seed).twin_classes
        hits = sum(first < 2 * TWINS and first // 2 == second // 2 for first, second, *_ in pairs.to_numpy())
        rows.append({"rows a class": size, "planted": TWINS, "hits": hits, "false alarms": len(pairs) - hits})
    return pd.DataFrame(rows)
