"""Models trained on wrong labels and judged on true ones; and the same judgement made from wrong labels alone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.classification import CleanLearning
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from tables import TWO_CLASSES, Table, noisy_samples

import demur

REJECT_COST = 0.15


def halves(folder: Path, seed: int) -> Iterator[tuple[Table, Table]]:
    """With categories one-hot, as the peers need."""
    for table, _ in noisy_samples(folder, TWO_CLASSES, 8_000, [(0.1, 0.3), (0.25, 0.05)], seed):
        table = table._replace(X=pd.get_dummies(table.X, dtype=float))
        first, second = np.array_split(np.arange(len(table.true)), 2)
        yield table.rows(first), table.rows(second)


def boosting(seed: int) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(early_stopping=True, random_state=seed)


def classifiers(folder: Path, seed: int) -> pd.DataFrame:
    rows = []
    for train, test in halves(folder, seed):
        models = {
            "demur": demur.NoiseAwareClassifier(random_state=seed),
            "cleanlab": CleanLearning(boosting(seed), seed=seed, find_label_issues_kwargs={"n_jobs": 1}),
            "boosting": boosting(seed),
        }
        row: dict = {"table": train.name}
        for name, model in models.items():
            chances = model.fit(train.X.to_numpy(), train.given).predict_proba(test.X.to_numpy())
            wrong, abstained = chances.argmax(axis=1) != test.true, chances.min(axis=1) > REJECT_COST
            row |= {f"{name} error": wrong.mean(), f"{name} cost": np.where(abstained, REJECT_COST, wrong).mean()}
        rows.append(row)
    return pd.DataFrame(rows)


def measures(folder: Path, seed: int) -> pd.DataFrame:
    rows = []
    for train, test in halves(folder, seed):
        scores = boosting(seed).fit(train.X, train.given).predict_proba(test.X)[:, 1]
        noise = demur.estimate_noise(test.X, test.given, random_mistakes=True, random_state=seed)
        judged = demur.evaluate(test.given, (scores > 0.5).astype(int), scores=scores, noise=noise)
        accuracy, auc = np.mean((scores > 0.5) == test.true), roc_auc_score(test.true, scores)
        rows.append(
            {
                "table": test.name,
                "accuracy error": abs(judged.accuracy.value - accuracy),
                "uncorrected accuracy error": abs(judged.accuracy.uncorrected - accuracy),
                "AUC error": abs(judged.roc_auc.value - auc),
                "uncorrected AUC error": abs(judged.roc_auc.uncorrected - auc),
                "covers": judged.accuracy.low <= accuracy <= judged.accuracy.high,
                "width": judged.accuracy.high - judged.accuracy.low,
            }
        )
    return pd.DataFrame(rows)
