"""A review's intervals cover, although each round is chosen by the answers before it."""

from functools import cache
from itertools import count

import numpy as np
import pytest
from scipy.special import softmax
from simulated import assert_coverage, gaussians
from sklearn.neighbors import KNeighborsClassifier

import demur
from demur.classifiers.table_model import held_out_evaluation

pytestmark = pytest.mark.slow
ROUNDING = 1e-12


def ruled(rows, seed, *, classes, columns=4):
    """A rule with the wrong directions. Its scores agree with it, so the labels alone show none of its mistakes."""
    directions, errors = np.random.default_rng(0).normal(size=(2, columns, classes)) * 6 / np.sqrt(columns)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    logits = X @ directions + np.linspace(2, 0, classes)
    believed = logits + 0.8 * X @ errors
    slip = rng.gumbel(size=logits.shape)
    return X, (logits + slip).argmax(axis=1), (believed + slip).argmax(axis=1), softmax(believed, axis=1)


CASES = {
    "systematic": lambda: ruled(400, 1, classes=2),
    "systematic, four classes, scores only": lambda: (None, *ruled(600, 1, classes=4)[1:]),
    "random": lambda: (None, *gaussians(800, 1, distance=2.5)[1:]),
    "rare": lambda: (None, *gaussians(2000, 1, distance=2.5, rates=(0.01, 0.02))[1:]),
}


def reviewed(review, true, sizes):
    for size in sizes:
        rows = review.ask(size)
        review.answer(rows, true[rows])
    return review


def holds(interval, value):
    return interval[0] - ROUNDING <= value <= interval[1] + ROUNDING


@cache
def audited(case):
    X, true, given, scores = CASES[case]()
    return true, given, demur.Review(X, given, scores=scores, random_state=0).estimate


@cache
def run(case, seed):
    """Independent reviews of one table, which is audited once."""
    true, given, found = audited(case)
    review = demur.Review(None, given, start=found, budget=120, checkers_right=True, random_state=seed)
    return reviewed(review, true, (60, 60))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # the labels alone cannot see a rule's mistakes
def test_the_intervals_cover(case):
    true, given, _ = audited(case)
    assert_coverage(holds(run(case, seed).estimate.wrong_share_interval, (given != true).mean()) for seed in count())
    reviews = (run(case, seed) for seed in count())
    assert_coverage(holds(review.remaining_interval, (review.labels != true).mean()) for review in reviews)
    if case == "systematic":
        guess = np.random.default_rng(0).multinomial(1, CASES[case]()[3]).argmax(axis=1)
        judged = (demur.evaluate(given, guess, noise=run(case, seed), random_state=0).accuracy for seed in count())
        assert_coverage(holds((accuracy.low, accuracy.high), (guess == true).mean()) for accuracy in judged)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_the_held_out_accuracy_is_that_on_fresh_rows():
    """With many columns an answer moves its neighbours' labels, from which a fold could learn it back."""
    fresh, fresh_true, _, _ = ruled(2000, 99, classes=3, columns=20)
    excess = []
    for seed in range(24):
        X, true, given, scores = ruled(400, seed, classes=3, columns=20)
        review = demur.Review(X, given, scores=scores, budget=160, checkers_right=True, random_state=0)
        reviewed(review, true, (80, 80))
        model = demur.NoiseAwareClassifier(KNeighborsClassifier(15), noise=review, random_state=0, n_jobs=1)
        model.fit(X, given)
        excess.append(held_out_evaluation(model).accuracy.value - (model.predict(fresh) == fresh_true).mean())
    assert -0.06 < np.mean(excess) < 0.015  # the mean of the folds' models, which new rows get, is a little better
