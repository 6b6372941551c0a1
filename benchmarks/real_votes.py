"""The error of combined votes, beside the majority, crowd-kit's Dawid-Skene, Snorkel and cleanlab's CROWDLAB."""

from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator
from crowdkit.aggregation import DawidSkene
from snorkel.labeling.model import LabelModel
from tables import Table, load, read

import demur
from demur.votes import model

TABLES = (
    "bluebirds",
    "chemprot_rules",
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
# The model's constants that these tables had a say in, and values to choose from with each table left out.
CHOICES = {"_EVEN_PRIOR": (0, 100), "_CORRELATION_FACTOR": (0, 1, 2, 3), "_LEAST_TEMPERATURE": (1, 1.3, 1.6, 2)}


def measure(folder: Path, seed: int) -> pd.DataFrame:
    cases = {name: with_votes(folder, name) for name in TABLES}
    results = pd.DataFrame({name: compared(*case, seed) for name, case in cases.items()}).T.join(left_out(cases))
    results.loc["mean"] = results.mean(skipna=False)
    return results.reset_index(names="table")


def with_votes(folder: Path, name: str) -> tuple[Table, pd.DataFrame]:
    long = read(folder / "votes", name)
    long["label"] = np.searchsorted(np.unique(read(folder, name)["label"]), long["label"])
    wide = long.pivot_table(index="item", columns="annotator", values="label", aggfunc="first")
    return load(folder, name).rows(wide.index), wide


def compared(table: Table, wide: pd.DataFrame, seed: int) -> dict:
    long = wide.stack().dropna().astype(int).rename_axis(["task", "worker"]).reset_index(name="label")
    tally = pd.crosstab(long["task"], long["label"])
    majority = (tally + np.random.default_rng(seed).random(tally.shape)).idxmax(axis=1).to_numpy()  # ties are drawn
    labels = {
        "votes alone": demur.combine_votes(wide).labels,
        "majority": majority,
        "Dawid-Skene": DawidSkene().fit_predict(long).sort_index().to_numpy(),
        "Snorkel": by_snorkel(wide, table.true.max() + 1, seed),
    }
    if not table.X.empty:
        labels["with features"] = demur.combine_votes(wide, table.X, random_state=seed).labels
        labels["CROWDLAB"] = by_crowdlab(wide, demur.estimate_noise(table.X, majority, random_state=seed).scores)
    return {method: np.mean(own != table.true) for method, own in labels.items()}


def left_out(cases: dict[str, tuple[Table, pd.DataFrame]]) -> pd.DataFrame:
    """Each table's figures under the constants that give the other tables their least Brier score."""
    figures = []
    for values in product(*CHOICES.values()):
        with patch.multiple(model, **dict(zip(CHOICES, values, strict=True))):
            figures.append([error_and_brier(*case) for case in cases.values()])
    errors, briers = np.moveaxis(figures, 2, 0)
    chosen = (briers.sum(axis=1, keepdims=True) - briers).argmin(axis=0), np.arange(len(cases))
    as_set = [error_and_brier(*case)[1] for case in cases.values()]
    return pd.DataFrame({"left out": errors[chosen], "Brier": as_set, "Brier left out": briers[chosen]}, list(cases))


def error_and_brier(table: Table, wide: pd.DataFrame) -> tuple[float, float]:
    combined = demur.combine_votes(wide)
    is_true = table.true[:, None] == combined.classes
    squares = np.square(combined.probabilities - is_true).sum(axis=1) + ~is_true.any(axis=1)
    return np.mean(combined.labels != table.true), squares.mean()


def by_snorkel(wide: pd.DataFrame, classes: int, seed: int) -> np.ndarray:
    votes = wide.fillna(-1).to_numpy(int)
    label_model = LabelModel(cardinality=classes, verbose=False)
    label_model.fit(votes, seed=seed, progress_bar=False)
    return label_model.predict(votes, tie_break_policy="random")


def by_crowdlab(wide: pd.DataFrame, scores: np.ndarray) -> np.ndarray:
    result = get_label_quality_multiannotator(wide, scores, return_detailed_quality=False, verbose=False)
    return result["label_quality"]["consensus_label"].to_numpy()
