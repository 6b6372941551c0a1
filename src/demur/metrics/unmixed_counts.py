"""A quantity's histogram in each true class, from rows whose labels are mixed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, Notice, listed
from demur.metrics.arguments import finite_numbers, read_labels
from demur.metrics.bootstrap import independent_scenarios
from demur.metrics.truth import ByRates, Truth
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel

_DRAWS = 200
_MOST_CLASSES_DRAWN = 100  # bounds the time; beyond it, `rate_errors` are unknown
_ONE_SIGMA_LEVELS = (0.16, 0.84)


@dataclass(frozen=True, eq=False, kw_only=True)
class UnmixedCounts:
    """The last four arrays have a row for each of `classes` and a column for each bin."""

    classes: np.ndarray
    edges: np.ndarray
    counts: np.ndarray
    errors: np.ndarray
    rate_errors: np.ndarray
    given_counts: np.ndarray
    notices: tuple[Notice, ...]


def unmixed_counts(
    values: ArrayLike,
    y: ArrayLike,
    *,
    noise: NoiseEstimate | NoiseModel | None,
    bins: int | ArrayLike,
    labels: Iterable[Any] | None,
    sample_weight: ArrayLike | None,
) -> UnmixedCounts:
    """For the classes `labels`, or for all. Rows without a finite value or a label are left out.

    Each row has a weight for each true class, as in the corrected measures. A bin's count is the sum of these weights,
    and its standard error the root of the sum of their squares, as for any weighted Poisson count.
    """
    read = read_labels(y, noise, sample_weight)
    rows = read.counted(value=finite_numbers(values, len(read.rows)))
    rows = rows[np.isfinite(rows.extra["value"])]
    if not len(rows):
        raise InputError("values has no finite number on any row that has a label.")
    codes = [_code_of(label, read.classes) for label in (read.classes if labels is None else labels)]
    numbers = rows.extra["value"]
    edges = np.histogram_bin_edges(numbers, bins)

    def summed(weights: np.ndarray) -> np.ndarray:
        return np.histogram(numbers, edges, weights=weights)[0]

    counts = []
    variances = []
    for weights in read.truth.columns(rows, codes):
        counts.append(summed(weights))
        variances.append(summed(weights**2))
    by_label = np.array([summed(rows.weight * (rows.given == code)) for code in range(len(read.classes))])
    return UnmixedCounts(
        classes=read.classes[codes],
        edges=edges,
        counts=np.array(counts),
        errors=np.sqrt(np.maximum(variances, 0)),  # NumPy takes differences of running sums, which can round below 0
        rate_errors=_rate_errors(by_label, read.truth)[codes],
        given_counts=by_label[codes],
        notices=read.notices,
    )


def _rate_errors(by_label: np.ndarray, truth: Truth) -> np.ndarray:
    """How far one standard error of estimated flip rates moves each count. It moves all the bins together."""
    errors = np.zeros(by_label.shape)
    if not isinstance(truth, ByRates) or truth.estimate is None:
        return errors
    if len(by_label) > _MOST_CLASSES_DRAWN:
        return np.full(by_label.shape, np.nan)
    counts = truth.inverse.T @ by_label
    for matrices in independent_scenarios(truth.estimate, _DRAWS, np.random.default_rng(0)):
        drawn = np.linalg.pinv(np.array(list(matrices))).mT @ by_label
        errors = np.maximum(errors, abs(np.quantile(drawn, _ONE_SIGMA_LEVELS, axis=0) - counts).mean(axis=0))
    return errors


def _code_of(label: Any, classes: np.ndarray) -> int:
    if label not in classes.tolist():
        raise InputError(f"One of labels is {label!r}, which is not one of the classes {listed(classes)}.")
    return classes.tolist().index(label)
