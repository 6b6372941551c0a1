"""The error of combined votes, beside the majority, crowd-kit's Dawid-Skene and cleanlab's CROWDLAB."""

from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator
from crowdkit.aggregation import DawidSkene
from tables import load, read

import demur

TABLES = (
    "bluebirds",
    "dog",
    "face",
    "labelme",
    "music_genre_mturk",
    "product_match",
    "rte",
    "sentiment_mturk",
    "trec_rules",
    "web",
)


def measure(folder: Path, seed: int) -> pd.DataFrame:
    return pd.DataFrame([compared(folder, name, seed) for name in TABLES])


def compared(folder: Path, name: str, seed: int) -> dict:
    table = load(folder, name)
    long = read(folder / "votes", name)
    long["label"] = np.searchsorted(np.unique(read(folder, name)["label"]), long["label"])
    table = table.rows(np.unique(long["item"]))
    votes = demur.Votes.from_long(long["item"], long["annotator"], long["label"])

    tally = pd.crosstab(long["item"], long["label"])
    majority = (tally + np.random.default_rng(seed).random(tally.shape)).idxmax(axis=1).to_numpy()  # ties are drawn
    for_crowd_kit = long.rename(columns={"item": "task", "annotator": "worker"})
    labels = {
        "votes alone": demur.combine_votes(votes).labels,
        "majority": majority,
        "Dawid-Skene": DawidSkene().fit_predict(for_crowd_kit).sort_index().to_numpy(),
    }
    if not table.X.empty:
        labels["with features"] = demur.combine_votes(votes, table.X, random_state=seed).labels
        labels["CROWDLAB"] = by_crowdlab(long, demur.estimate_noise(table.X, majority, random_state=seed).scores)
    return {"table": name} | {method: np.mean(own != table.true) for method, own in labels.items()}


def by_crowdlab(long: pd.DataFrame, scores: np.ndarray) -> np.ndarray:
    wide = long.pivot_table(index="item", columns="annotator", values="label", aggfunc="first")
    result = get_label_quality_multiannotator(wide, scores, return_detailed_quality=False, verbose=False)
    return result["label_quality"]["consensus_label"].to_numpy()
