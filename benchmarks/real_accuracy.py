"""Corrected accuracy on real labelling mistakes, with and without a spot check.

Run: python benchmarks/real_accuracy.py TABLE.csv.gz... Each table has `text`, a true `label` and a `noisy_label`.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import demur

CHECKS, CHECKED_ROWS = 40, 200


def judge(table: pd.DataFrame, seed: int) -> Iterator[dict]:
    """Models trained on one half, from its wrong labels or from its true ones, and judged on the other half."""
    train, test = train_test_split(table, test_size=0.5, random_state=seed)
    given, true = test["noisy_label"].to_numpy(), test["label"].to_numpy()
    found = demur.estimate_noise(test[["text"]], given, random_mistakes=True, random_state=seed)
    plans = [
        found.plan_check(CHECKED_ROWS, checkers_right=True, random_state=seed * CHECKS + repeat)
        for repeat in range(CHECKS)
    ]
    checks = [plan.resolve(true[plan.rows]) for plan in plans]
    for trained_on, column in [("given labels", "noisy_label"), ("true labels", "label")]:
        model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10, max_iter=1000))
        predicted = model.fit(train["text"], train[column]).predict(test["text"])
        truth, alone = (predicted == true).mean(), demur.evaluate(given, predicted, noise=found).accuracy
        checked = [demur.evaluate(given, predicted, noise=check).accuracy for check in checks]
        yield {
            "trained_on": trained_on,
            "true_accuracy": truth,
            "uncorrected_error": abs(alone.uncorrected - truth),
            "alone_error": abs(alone.value - truth),
            "alone_covers": alone.low <= truth <= alone.high,
            "alone_width": alone.high - alone.low,
            "checked_error": np.mean([abs(one.value - truth) for one in checked]),
            "checked_covers": np.mean([one.low <= truth <= one.high for one in checked]),
            "checked_width": np.mean([one.high - one.low for one in checked]),
        }


def measure(tables: dict[str, pd.DataFrame], seed: int) -> pd.DataFrame:
    """One row per table and model. The checked figures are means over independent spot checks."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", demur.DemurWarning)
        return pd.DataFrame([{"table": name} | row for name, table in tables.items() for row in judge(table, seed)])


if __name__ == "__main__":
    named = {Path(path).name.split(".")[0]: pd.read_csv(path) for path in sys.argv[1:]}
    print(measure(named, 0).round(3).to_string(index=False))
