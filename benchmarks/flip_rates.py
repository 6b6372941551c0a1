"""Flip rates and flags under known noise, beside cleanlab on the same scores."""

from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.count import estimate_py_and_noise_matrices_from_probabilities
from cleanlab.filter import find_label_issues
from sklearn.metrics import f1_score
from tables import MANY_CLASSES, TWO_CLASSES, noisy_samples

import demur


def measure(folder: Path, seed: int) -> pd.DataFrame:
    rows = []
    patterns = [(0, 0), (0.1, 0.3), (0.25, 0.05)]
    for table, rates in noisy_samples(folder, TWO_CLASSES + MANY_CLASSES, 4_000, patterns, seed):
        found = demur.estimate_noise(table.X, table.given, random_state=seed)
        theirs = 1 - np.diag(estimate_py_and_noise_matrices_from_probabilities(table.given, found.scores)[1])
        low, high = found.flip_rates_interval.T
        row = {
            "table": table.name,
            "error": np.abs(found.flip_rates - table.flip_rates).mean(),
            "cleanlab error": np.abs(theirs - table.flip_rates).mean(),
            "covers": np.mean((low <= rates) & (rates <= high)),
            "width": np.mean(high - low),
        }
        for who, flags in {
            "": found.flagged,
            "cleanlab ": find_label_issues(table.given, found.scores, n_jobs=1),
        }.items():
            row |= {f"{who}F1": f1_score(table.wrong, flags)} if rates.any() else {f"{who}clean flagged": flags.mean()}
        rows.append(row)
    return pd.DataFrame(rows)
