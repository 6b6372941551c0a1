"""A review's intervals cover, although each round is chosen by the answers before it."""

from functools import cache

import numpy as np
import pytest
from scipy.special import softmax
from simulated import assert_coverage, further, gaussians
from sklearn.neighbors import KNeighborsClassifier

import demur
from demur.classifiers.table_model import held_out_evaluation
from demur.review.candidates import Candidates
from demur.review.public import ReviewState, review_of

pytestmark = pytest.mark.slow
RUNS = 140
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


def reviews(X, true, given, scores, *, runs, sizes):
    """Independent reviews of one table, which is audited once."""
    candidates = Candidates.of_table(demur.estimate_noise_from_scores(scores, given, random_state=0), X)
    for seed in range(runs):
        review = review_of(ReviewState(candidates=candidates, asks=(), answers={}, budget=sum(sizes), seed=seed))
        for size in sizes:
            rows = review.ask(size)
            review.answer(rows, true[rows])
        yield review


def holds(interval, value):
    return interval[0] - ROUNDING <= value <= interval[1] + ROUNDING


@cache
def outcomes(case):
    X, true, given, scores = CASES[case]()
    guess = np.random.default_rng(0).multinomial(1, scores).argmax(axis=1)
    held = {"wrong share": [], "remaining": [], "accuracy": []}
    for review in reviews(X, true, given, scores, runs=RUNS, sizes=(60, 60)):
        held["wrong share"].append(holds(review.estimate.wrong_share_interval, (given != true).mean()))
        held["remaining"].append(holds(review.remaining_interval, (review.labels != true).mean()))
        if case == "systematic":
            accuracy = demur.evaluate(given, guess, noise=review, random_state=0).accuracy
            held["accuracy"].append(holds((accuracy.low, accuracy.high), (guess == true).mean()))
    return held


@pytest.mark.parametrize("kind", ["wrong share", "remaining"])
@pytest.mark.parametrize("case", [case if case == "systematic" else further(case) for case in CASES])
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # the labels alone cannot see a rule's mistakes
def test_the_interval_covers(case, kind):
    assert_coverage(outcomes(case)[kind])


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_an_evaluation_by_a_review_covers():
    assert_coverage(outcomes("systematic")["accuracy"])


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
@pytest.mark.further
def test_the_held_out_accuracy_is_that_on_fresh_rows():
    """With many columns an answer moves its neighbours' labels, from which a fold could learn it back."""
    fresh, fresh_true, _, _ = ruled(2000, 99, classes=3, columns=20)
    excess = []
    for seed in range(24):
        X, true, given, scores = ruled(400, seed, classes=3, columns=20)
        (review,) = reviews(X, true, given, scores, runs=1, sizes=(80, 80))
        model = demur.NoiseAwareClassifier(KNeighborsClassifier(15), noise=review, random_state=0, n_jobs=1)
        model.fit(X, given)
        excess.append(held_out_evaluation(model).accuracy.value - (model.predict(fresh) == fresh_true).mean())
    print(np.mean(excess), np.std(excess))
    assert -0.06 < np.mean(excess) < 0.015  # the mean of the folds' models, which new rows get, is a little better
