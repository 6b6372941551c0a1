"""Data with a known truth. Classes are unbalanced and rates unequal, since balanced cases hide mistakes."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import binom

RATES = (0.1, 0.3)
SHORTFALL = 0.1
FALSE_PASS = 0.02
FALSE_FAILURE = 0.03
RUNS_BEFORE_FAILING = 70  # so that an unlucky start can be made up for
LEAST_RUNS_OF_MEAN = 20
MOST_RUNS_OF_MEAN = 140
STANDARD_ERRORS = 4
CORRELATED = "intervals from one run are correlated, so judge each kind apart"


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


def slipped(true, chance, classes, rng):
    """A checker's answers. With this `chance`, which may be by row, one is any of the other classes."""
    return (true + (rng.random(len(true)) < chance) * rng.integers(1, classes, len(true))) % classes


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


def assert_mean(values, *, above=-np.inf, below=np.inf):
    """Fail unless the mean of the first 140 runs is within these limits. It stops early if they are far away.

    The runs' own spread says what is far, so this is for figures that vary smoothly, and not for rare events.
    """
    seen = []
    for value in islice(values, MOST_RUNS_OF_MEAN):
        seen.append(value)
        margin = STANDARD_ERRORS * np.std(seen) / np.sqrt(len(seen))
        if len(seen) >= LEAST_RUNS_OF_MEAN and above + margin < np.mean(seen) < below - margin:
            return
    assert above < np.mean(seen) < below, f"the mean of {len(seen)} runs is {np.mean(seen):.4g}"


def assert_coverage(held, promised=0.95):
    """Fail unless these independent runs, each true where its promise held, rule out ten points less than promised.

    A method that falls ten points short passes less than 2% of the time, and one that keeps its promise passes at
    least 97% of the time.

    Give a generator without end, such as `(holds(run(seed)) for seed in count())`. It is drawn from until Wald's
    sequential test decides: after 35 runs if none misses, and about 75 for a true 95%. Cache `run` to judge several
    of its intervals. A list is judged whole, and needs 140 runs for a promise of 95%.
    """
    if isinstance(held, Iterator):
        _judge_in_turn(held, promised)
    else:
        _judge_whole(held, promised)


def _judge_in_turn(held, promised):
    short = promised - SHORTFALL
    odds, misses = 1.0, 0  # the likelihood of the promise over that of the shortfall
    for runs, outcome in enumerate(held, start=1):
        assert np.ndim(outcome) == 0, CORRELATED
        odds *= promised / short if outcome else (1 - promised) / (1 - short)
        misses += not outcome
        if odds >= 1 / FALSE_PASS:
            return
        if runs >= RUNS_BEFORE_FAILING:
            assert odds > FALSE_FAILURE / (1 - FALSE_PASS), f"held in {runs - misses} of {runs} runs"
    raise AssertionError("the runs ended before they decided")


def _judge_whole(held, promised):
    held = np.asarray(held, dtype=bool)
    assert held.ndim == 1, CORRELATED
    needed = binom.ppf(1 - FALSE_PASS, len(held), promised - SHORTFALL) + 1
    assert binom.cdf(needed - 1, len(held), promised) <= FALSE_FAILURE, f"{len(held)} runs are too few"
    assert held.sum() >= needed, f"held in {held.sum()} of {len(held)} runs, where {needed:.0f} are needed"
