"""What a sample is made of: mixture proportions beside BBE, and class shares beside counting and EM."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from models import boosting, halves
from tables import TWO_CLASSES, load

import demur

SAMPLE_ROWS = 2_000
PROPORTIONS = (0.25, 0.5, 0.75)
SIGNALS = [(30, 8), (150, 8), (150, 4)]  # events among 3,000, and their distance in standard deviations
SIGNAL_RUNS = 6
NEW_SHARES = (0.02, 0.2, 0.5, 0.9)
EM_STEPS = 300
# The settings of the code that Garg and others published.
BBE_RISK = 0.1
BBE_SLACK = 0.01


def best_bin_estimate(mixture: np.ndarray, component: np.ndarray) -> float:
    """BBE (Garg and others, 2021), from scores that rise with the component.

    It is the ratio of the samples' shares above a threshold, at the threshold where its upper bound is least.
    """
    thresholds = np.unique(component)
    of_mixture = 1 - np.searchsorted(np.sort(mixture), thresholds) / len(mixture)
    of_component = 1 - np.searchsorted(np.sort(component), thresholds) / len(component)
    margin = sum(np.sqrt(np.log(1 / BBE_RISK) / (2 * len(sample))) for sample in (mixture, component))
    best = np.argmin((of_mixture + (1 + BBE_SLACK) * margin) / of_component)
    return min(of_mixture[best] / of_component[best], 1.0)


def public_mixtures(folder: Path, rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, float]]:
    """The component is the table's larger class."""
    for name in TWO_CLASSES:
        table = load(folder, name)
        is_larger = table.true == np.bincount(table.true).argmax()
        for proportion in PROPORTIONS:
            larger = rng.permutation(np.flatnonzero(is_larger))
            smaller = rng.permutation(np.flatnonzero(~is_larger))
            size = int(min(SAMPLE_ROWS, len(larger) / (1 + proportion), len(smaller) / (1 - proportion)))
            inside = int(size * proportion)
            mixed = np.r_[larger[size : size + inside], smaller[: size - inside]]
            yield name, table.X.iloc[mixed], table.X.iloc[larger[:size]], inside / len(mixed)


def small_signals(rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, float]]:
    for events, distance in SIGNALS * SIGNAL_RUNS:
        background, mixture = rng.standard_normal((2, 3_000, 3))
        mixture[:events, 0] += distance
        name = f"{events} events at {distance} sigma"
        yield name, pd.DataFrame(mixture), pd.DataFrame(background), 1 - events / len(mixture)


def proportions(folder: Path, seed: int) -> pd.DataFrame:
    """BBE gets demur's out-of-fold scores for telling the two samples apart."""
    rng = np.random.default_rng(seed)
    rows = []
    for name, mixture, component, truth in [*public_mixtures(folder, rng), *small_signals(rng)]:
        found = demur.mixture_proportion(mixture, component, random_state=seed)
        is_component = np.repeat([False, True], [len(mixture), len(component)])
        scores = demur.estimate_noise(pd.concat([mixture, component]), is_component, random_state=seed).scores[:, 1]
        rows.append(
            {
                "table": name,
                "error": abs(found.value - truth),
                "BBE error": abs(best_bin_estimate(scores[~is_component], scores[is_component]) - truth),
                "covers": found.low <= truth <= found.high,
                "width": found.high - found.low,
                "seen": found.high < 1,
            }
        )
    return pd.DataFrame(rows)


def share_by_em(probabilities: np.ndarray, trained_at: np.ndarray) -> float:
    shares = trained_at
    for _ in range(EM_STEPS):
        weighted = probabilities * shares / trained_at
        shares = (weighted / weighted.sum(axis=1, keepdims=True)).mean(axis=0)
    return shares[1]


def shares(folder: Path, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    rows = []
    for train, test in halves(folder, seed):
        model = demur.NoiseAwareClassifier(random_state=seed).fit(train.X, train.given)
        peer = boosting(seed).fit(train.X, train.given)
        negatives, positives = (rng.permutation(np.flatnonzero(test.true == k)) for k in (0, 1))
        for share in NEW_SHARES:
            size = min(SAMPLE_ROWS, len(negatives) / (1 - share), len(positives) / share)
            new = test.rows(np.r_[negatives[: int(size * (1 - share))], positives[: int(size * share)]])
            truth = new.true.mean()
            found = model.estimate_shares(new.X)
            low, high = found.interval[1]
            by_em = share_by_em(peer.predict_proba(new.X), np.bincount(train.given) / len(train.given))
            rows.append(
                {
                    "table": train.name,
                    "error": abs(found.value[1] - truth),
                    "counting error": abs(model.predict(new.X).mean() - truth),
                    "EM error": abs(by_em - truth),
                    "covers": low <= truth <= high,
                    "width": high - low,
                }
            )
    return pd.DataFrame(rows)
