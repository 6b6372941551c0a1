"""The labels that are still wrong after a review, beside checking the rows that cleanlab ranks first."""

from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from tables import REAL_MISTAKES, Table, load

import demur

TABLES = (*REAL_MISTAKES, "agnews_rules", "trec_rules", "semeval_mixtral", "mammographic")
MOST_LOOKS = 400
MOST_SHARE = 0.2  # of a table's rows, which are looked at
ROUNDS = 8


def measure(folder: Path, seed: int) -> pd.DataFrame:
    return pd.DataFrame([compared(load(folder, name), seed) for name in TABLES])


def looks_for(table: Table) -> int:
    return min(MOST_LOOKS, int(MOST_SHARE * len(table.true))) // ROUNDS * ROUNDS


def reviewed(table: Table, seed: int, **options: object) -> demur.Review:
    looks = looks_for(table)
    review = demur.Review(table.X, table.given, budget=looks, checkers_right=True, random_state=seed, **options)
    for _ in range(ROUNDS):
        rows = review.ask(looks // ROUNDS)
        review.answer(rows, table.true[rows])
    return review


def compared(table: Table, seed: int) -> dict:
    review = reviewed(table, seed)
    low, high = review.remaining_interval
    ranked = np.argsort(get_label_quality_scores(table.given, review.estimate.scores))
    return {
        "table": table.name,
        "looks": looks_for(table),
        "wrong": table.wrong.mean(),
        "left": np.mean(review.labels != table.true),
        "low": low,
        "high": high,
        "cleanlab left": table.wrong[ranked[looks_for(table) :]].sum() / len(ranked),
    }
