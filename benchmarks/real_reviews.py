"""The labels that are still wrong after a review, beside checking the rows that cleanlab ranks first."""

from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from tables import REAL_MISTAKES, Table, load, read

import demur

TABLES = (*REAL_MISTAKES, "agnews_rules", "trec_rules", "semeval_mixtral", "mammographic")
MOST_LOOKS = 400
MOST_SHARE = 0.2  # of a table's rows, which are looked at
ROUNDS = 8
REPEATS = 5
VOTED = ("chemprot_rules", "product_match")  # no setting of a review was chosen on these
ROWS_OF_VOTED = 3_000


def measure(folder: Path, seed: int) -> pd.DataFrame:
    tables = [load(folder, name) for name in TABLES] + [with_one_vote(folder, name, seed) for name in VOTED]
    return pd.DataFrame([run for table in tables for run in compared(table, seed)])


def looks_for(table: Table) -> int:
    return min(MOST_LOOKS, int(MOST_SHARE * len(table.true))) // ROUNDS * ROUNDS


def reviewed(table: Table, seed: int, **options: object) -> demur.Review:
    looks = looks_for(table)
    review = demur.Review(table.X, table.given, budget=looks, checkers_right=True, random_state=seed, **options)
    for _ in range(ROUNDS):
        rows = review.ask(looks // ROUNDS)
        review.answer(rows, table.true[rows])
    return review


def compared(table: Table, seed: int) -> list[dict]:
    found = demur.estimate_noise(table.X, table.given, random_state=seed)
    ranked = np.argsort(get_label_quality_scores(table.given, found.scores))
    runs = []
    for repeat in range(REPEATS):
        review = reviewed(table, seed + repeat, start=found)
        left, (low, high) = np.mean(review.labels != table.true), review.remaining_interval
        runs.append(
            {
                "table": table.name,
                "looks": looks_for(table),
                "wrong": table.wrong.mean(),
                "left": left,
                "cleanlab left": table.wrong[ranked[looks_for(table) :]].sum() / len(ranked),
                "width": high - low,
                "covered": low <= left <= high,
            }
        )
    return runs


def with_one_vote(folder: Path, name: str, seed: int) -> Table:
    """A sample of the rows, each labelled by one of its votes."""
    table, frame = load(folder, name), read(folder, name)
    votes = read(folder / "votes", name).sample(frac=1, random_state=seed).drop_duplicates("item").sort_values("item")
    given = np.searchsorted(np.unique(frame["label"]), votes["label"])
    return table._replace(given=given).rows(np.random.default_rng(seed).permutation(len(given))[:ROWS_OF_VOTED])
