"""Data with a known truth. Classes are unbalanced and rates unequal, since balanced cases hide mistakes."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

RATES = (0.1, 0.3)


class Simulated(NamedTuple):
    X: np.ndarray
    true: np.ndarray
    given: np.ndarray
    scores: np.ndarray  # the exact P(given label | x)


def flip_matrix(rates):
    """Each class's wrong labels go to the next class."""
    rates, eye = np.asarray(rates, dtype=float)[:, None], np.eye(len(rates))
    return (1 - rates) * eye + rates * np.roll(eye, 1, axis=1)


def flip(true, matrix, rng):
    return (rng.random(len(true))[:, None] > matrix.cumsum(axis=1)[true, :-1]).sum(axis=1)


def gaussians(rows, seed, *, distance=4.0, rates=RATES, prior=(0.7, 0.3), columns=None):
    """Unit Gaussians whose means are all `distance` apart."""
    rng, classes, matrix = np.random.default_rng(seed), len(prior), flip_matrix(rates)
    true = rng.choice(classes, rows, p=prior)
    means = np.eye(classes, columns or classes) * distance / np.sqrt(2)
    X = rng.standard_normal((rows, means.shape[1])) + means[true]
    return Simulated(X, true, flip(true, matrix, rng), softmax(X @ means.T + np.log(prior), axis=1) @ matrix)


def realised_rates(data):
    return np.array([(data.given[data.true == k] != k).mean() for k in range(data.scores.shape[1])])


def codes(result):
    return {notice.code for notice in result.warnings}


def further(*values):
    """A case of a simulation that CI leaves to `make test-further`."""
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.further])


def assert_coverage(held, promised=0.95):
    """Fail unless these independent runs, each true where its promise held, rule out ten points less than promised.

    A method that falls ten points short passes less than 2% of the time. There must be enough runs that one which
    keeps its promise passes 97% of the time: 140 for a promise of 95%.
    """
    held = np.asarray(held, dtype=bool)
    assert held.ndim == 1, "intervals from one run are correlated, so judge each kind apart"
    needed = binom.ppf(0.98, len(held), promised - 0.1) + 1
    assert binom.sf(needed - 1, len(held), promised) >= 0.97, f"{len(held)} runs are too few"
    assert held.sum() >= needed, f"held in {held.sum()} of {len(held)} runs, where {needed:.0f} are needed"
