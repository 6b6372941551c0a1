"""Labels from crowd workers and keyword rules: alone, and after a spot check of 200 rows."""

from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold
from tables import REAL_MISTAKES, Table, load

import demur


def measure(folder: Path, seed: int) -> pd.DataFrame:
    return pd.DataFrame([audit(load(folder, name), seed) for name in REAL_MISTAKES])


def audit(table: Table, seed: int) -> dict:
    found, share = demur.estimate_noise(table.X, table.given, random_state=seed), table.wrong.mean()
    their_flags, checks = find_label_issues(table.given, found.scores, n_jobs=1), []
    for repeat in range(40):
        plan = found.plan_check(200, checkers_right=True, random_state=1_000 * seed + repeat)
        checked, rest = plan.resolve(table.true[plan.rows]), np.setdiff1d(np.arange(len(table.true)), plan.rows)
        low, high = checked.wrong_share_interval
        checks.append(
            {
                "checked error": abs(checked.wrong_share - share),
                "covers": low <= share <= high,
                "width": high - low,
                "F1": f1_score(table.wrong[rest], checked.flagged[rest]),
                "cleanlab F1": f1_score(table.wrong[rest], their_flags[rest]),
            }
        )
    alone = {"wrong share": share, "labels alone": found.wrong_share, "cleanlab flags": their_flags.mean()}
    return {"table": table.name, **alone, **pd.DataFrame(checks).mean(), "error added": error_added(table, seed)}


def error_added(table: Table, seed: int) -> float:
    """The held-out true error with the correction, less that without."""
    added = []
    for train, test in KFold(3, shuffle=True, random_state=seed).split(table.true):
        known, new = table.rows(train), table.rows(test)
        blind, corrected = (
            demur.NoiseAwareClassifier(noise=noise, random_state=seed).fit(known.X, known.given).score(new.X, new.true)
            for noise in (None, "estimate")
        )
        added.append(blind - corrected)
    return float(np.mean(added))
