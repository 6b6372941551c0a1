"""Choosing a kernel machine's C and gamma on held-out loss."""

from itertools import product

import numpy as np

from demur._core.rows import smallest_by_group
from demur._core.sampling import class_quota, hashed_uniform
from demur._core.threads import Map
from demur._core.validation import check_number
from demur.classifiers.kernel_machine import WeightedRows, fit_machine, summed_loss
from demur.scoring.folds import Split, splits_within

_C_GRID = (0.3, 3.0, 30.0)
_GAMMA_GRID = (0.25, 1.0, 4.0)  # multiples of one over the features' total variance
_TUNING_ROWS = 1_500  # bounds the time, since each pair is fitted in each fold


def choose_c_and_gamma(
    rows: WeightedRows, splits: list[Split], *, loss: str, C: float | str, gamma: float | str, seed: int, run: Map
) -> tuple[float, float]:
    """The pair with the least held-out loss, weighted and clipped as in training. Only what is "cv" is searched."""
    c_values = _C_GRID if C == "cv" else [check_number("C", C, above_zero=True)]
    if gamma == "cv":
        variance = rows.total_variance()
        gammas = [multiple / variance for multiple in _GAMMA_GRID]
    else:
        gammas = [check_number("gamma", gamma, above_zero=True)]
    pairs = list(product(c_values, gammas))
    if len(pairs) == 1:
        return pairs[0]
    folds = _tuning_folds(rows, splits, seed)

    def held_out_loss(pair: tuple[float, float]) -> float:
        total = 0.0
        for train, test in folds:
            machine = fit_machine(train, loss=loss, C=pair[0], gamma=pair[1], landmarks=None, seed=seed, rough=True)
            total += summed_loss(machine, test, loss=loss)
        return total

    return pairs[int(np.argmin(run(held_out_loss, pairs)))]


def _tuning_folds(rows: WeightedRows, splits: list[Split], seed: int) -> list[tuple[WeightedRows, WeightedRows]]:
    """Training and held-out rows from a stratified sample, which is weighted back to the labels' shares."""
    n_rows = len(rows.given)
    counts = np.bincount(rows.given)
    quota = class_quota(counts, _TUNING_ROWS)
    chosen = np.sort(smallest_by_group(hashed_uniform(np.arange(n_rows), seed), rows.given, quota))
    sample = rows.take(chosen).reweighted(counts / quota * len(chosen) / n_rows)
    return [
        (sample.take(train), sample.take(test))
        for train, test in splits_within(splits, chosen)
        if len(test) and len(np.unique(sample.given[train])) == 2
    ]
