"""True shares from a language model's verdicts and 200 looks, beside ppi_py. It needs `pip install ppi-python`.

ppi_py's intervals are for the source of the rows, and demur's for the rows themselves. So each table's rows stand for
ppi_py's source here: it draws its checked rows from them with replacement, and has all of them as its unchecked ones.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate
from tables import Table, load
from timing import timed

import demur

LOOKS = 200
ROUNDS = 4
RUNS = 20
TABLES = ("xstest_gpt4", "summeval_consistency", "summeval_coherence")


def by_demur(table: Table, segments: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """From the verdicts and the segments alone, as ppi_py has them. Each line has a value and its two ends."""
    review = demur.Review(None, table.given, goal="measure", by=segments, checkers_right=True, random_state=seed)
    for _ in range(ROUNDS):
        rows = review.ask(LOOKS // ROUNDS)
        review.answer(rows, table.true[rows])
    return review.shares().to_numpy(), review.shares(segments).to_numpy()


def by_ppi(table: Table, segments: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    looked = np.random.default_rng(seed).choice(len(segments), LOOKS)

    def shares(is_inside: np.ndarray) -> Iterator[list[float]]:
        rows = looked[is_inside[looked]]
        for k in np.unique(table.true):
            columns = [1.0 * (labels == k) for labels in (table.true[rows], table.given[rows], table.given[is_inside])]
            weight = None if columns[1].std() + columns[2].std() > 0 else 0  # it cannot weigh a constant verdict
            ends = ppi_mean_ci(*columns, alpha=0.05, lam=weight)
            yield np.r_[ppi_mean_pointestimate(*columns, lam=weight), *ends].clip(0, 1).tolist()

    parts = [line for name in np.unique(segments) for line in shares(segments == name)]
    return np.array(list(shares(np.ones(len(segments), dtype=bool)))), np.array(parts)


def judged(figures: np.ndarray, truth: np.ndarray, prefix: str) -> dict[str, float]:
    value, low, high = figures.T
    return {
        f"{prefix} error": np.abs(value - truth).mean(),
        f"{prefix} width": (high - low).mean(),
        f"{prefix} covered": ((low - 1e-9 <= truth) & (truth <= high + 1e-9)).mean(),
    }


def measure(folder: Path, first_seed: int) -> pd.DataFrame:
    lines = []
    for name in TABLES:
        table = load(folder, name)
        segments = table.X["segment"].to_numpy(str)
        of_all = np.bincount(table.true) / len(segments)
        of_parts = pd.crosstab(segments, table.true, normalize="index").to_numpy().ravel()
        for method, estimate in {"demur": by_demur, "ppi_py": by_ppi}.items():
            for seed in range(first_seed, first_seed + RUNS):
                seconds, (whole, parts) = timed(partial(estimate, table, segments, seed))
                figures = judged(whole, of_all, "all") | judged(parts, of_parts, "segment")
                lines.append({"table": name, "method": method, **figures, "seconds": seconds})
    return pd.DataFrame(lines).groupby(["table", "method"], sort=False).mean().reset_index()
