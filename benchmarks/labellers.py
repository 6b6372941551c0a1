"""Which of two labellers is better, after 150 looks? Beside a spot check, and beside sampling disagreements by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import read

import demur

LOOKS = 150
RUNS = 400
SPOT_CHECKS = 5  # they are slow, and only their width is wanted
CROWD_TABLES = ("sentiment_mturk", "labelme", "dog")
MODEL_TABLES = ("magic", "spambase", "satimage")
MOST_ROWS = 8_000
WRONG_SHARE = 0.15  # of the test labels that the models are compared on


def two_crowds(folder: Path, name: str, rng: np.random.Generator) -> pd.DataFrame:
    """Each item's labels are two of its votes, drawn at random."""
    votes = read(folder / "votes", name).sample(frac=1, random_state=rng)
    votes["turn"] = votes.groupby("item").cumcount()
    pairs = votes[votes["turn"] < 2].pivot(index="item", columns="turn", values="label").dropna().astype(int)
    true = read(folder, name)["label"].to_numpy()[pairs.index]
    return pd.DataFrame({"true": true, "a": pairs[0].to_numpy(), "b": pairs[1].to_numpy()})


def two_models(folder: Path, name: str, rng: np.random.Generator) -> pd.DataFrame:
    """Boosting and logistic regression, on a half of the table whose given labels are partly wrong."""
    table = read(folder, name).sample(frac=1, random_state=rng).head(MOST_ROWS)
    X = table.drop(columns="label").to_numpy()
    true, classes = pd.factorize(table["label"], sort=True)
    half = len(true) // 2
    models = {"a": HistGradientBoostingClassifier(), "b": make_pipeline(StandardScaler(), LogisticRegression())}
    columns = {key: model.fit(X[:half], true[:half]).predict(X[half:]) for key, model in models.items()}
    true = true[half:]
    given = np.where(rng.random(len(true)) < WRONG_SHARE, (true + 1) % len(classes), true)
    return pd.DataFrame({"true": true, **columns, "given": given})


def width_by_hand(gain: np.ndarray, differ: np.ndarray) -> float:
    """Of the normal interval, with every look on a disagreement and the finite population correction."""
    unchecked_share = max(1 - LOOKS / differ.sum(), 0)
    return 2 * norm.ppf(0.975) * differ.mean() * gain[differ].std() * np.sqrt(unchecked_share / LOOKS)


def width_by_spot_check(labels: pd.DataFrame, seed: int) -> float:
    given = labels.get("given", labels["a"])
    found = demur.estimate_noise(labels[["b"]].astype("category"), given, random_state=seed)
    plan = found.plan_check(LOOKS, checkers_right=True, random_state=seed)
    checked = plan.resolve(labels["true"].to_numpy()[plan.rows])
    difference = demur.compare(given, labels["a"], labels["b"], noise=checked).accuracy
    return difference.high - difference.low


def of_case(labels: pd.DataFrame, seed: int) -> dict[str, float]:
    true = labels["true"].to_numpy()
    accuracy = np.mean(labels["a"] == true)
    gain = (labels["a"] == true).to_numpy(int) - (labels["b"] == true).to_numpy(int)
    runs = []
    for run in range(seed, seed + RUNS):
        plan = demur.plan_comparison(
            labels["a"], labels["b"], size=LOOKS, given=labels.get("given"), checkers_right=True, random_state=run
        )
        found = plan.resolve(true[plan.rows])
        runs.append(
            {
                "width": found.difference.high - found.difference.low,
                "coverage": found.difference.low <= gain.mean() <= found.difference.high,
                "accuracy_width": found.a.high - found.a.low,
                "accuracy_coverage": found.a.low <= accuracy <= found.a.high,
            }
        )
    differ = (labels["a"] != labels["b"]).to_numpy()
    return {
        "disagree": differ.mean(),
        **pd.DataFrame(runs).mean(),
        "by_hand": width_by_hand(gain, differ),
        "spot_check": np.mean([width_by_spot_check(labels, seed + run) for run in range(SPOT_CHECKS)]),
    }


def measure(folder: Path, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    cases = {name: two_crowds(folder, name, rng) for name in CROWD_TABLES}
    cases |= {name: two_models(folder, name, rng) for name in MODEL_TABLES}
    return pd.DataFrame([{"table": name, **of_case(labels, seed)} for name, labels in cases.items()])
