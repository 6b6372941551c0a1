"""A review of real tags, beside checking the rows that cleanlab ranks first."""

from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.multilabel_classification.rank import get_label_quality_scores
from real_reviews import MOST_LOOKS, MOST_SHARE, ROUNDS
from tables import read

import demur

TABLES = ("relations_crowd", "unfair_tos_gpt35")


def measure(folder: Path, seed: int) -> pd.DataFrame:
    return pd.DataFrame([{"table": name, **compared(read(folder, name), seed)} for name in TABLES])


def compared(table: pd.DataFrame, seed: int) -> dict:
    """Errors are shares of the pairs of a row and a tag. The interval is for the share of rows with any."""
    cells = pd.concat([table["label"], table["noisy_label"]])
    both = cells.str.get_dummies("|").astype(bool)
    true, given = both[: len(table)], both[len(table) :]
    size = min(MOST_LOOKS, int(MOST_SHARE * len(table))) // ROUNDS
    looks = ROUNDS * size
    review = demur.Review(table[["text"]], demur.Tags(given), budget=looks, checkers_right=True, random_state=seed)
    quality = get_label_quality_scores(
        [np.flatnonzero(row).tolist() for row in given.to_numpy()], review.estimate.scores
    )
    for _ in range(ROUNDS):
        rows = review.ask(size)
        review.answer(rows, demur.Tags(true.iloc[rows]).to_lists())
    wrong, left = (given != true).to_numpy(), (review.labels[true.columns] != true).to_numpy()
    low, high = review.remaining_interval
    return {
        "looks": looks,
        "wrong": wrong.mean(),
        "left": left.mean(),
        "cleanlab left": wrong[np.argsort(quality)[looks:]].sum() / wrong.size,
        "rows left": left.any(axis=1).mean(),
        "low": low,
        "high": high,
    }
