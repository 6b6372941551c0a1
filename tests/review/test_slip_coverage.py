"""Intervals and promises hold when checkers slip, which nothing tells demur."""

from functools import cache
from itertools import count

import numpy as np
import pytest
from scipy.stats import rankdata
from simulated import assert_coverage, assert_mean, gaussians, slipped
from sklearn.linear_model import LogisticRegression

import demur
from demur.rules import ErrorCap

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::demur.DemurWarning")]

TABLES = 6
RATES = {"nearly clean": (0.01, 0.02, 0.02), "noisy": (0.1, 0.25, 0.2)}
POPULATION = {"distance": 3.0, "prior": (0.5, 0.3, 0.2)}
# The checker of each round, with the chance of a slip on a row of each difficulty, which is a rank from 0 to 1.
TEAMS = {
    "independent": [("ana", lambda _: 0.1)] * 3,
    "hard rows": [(name, lambda difficulty: 0.4 * difficulty**3) for name in ["ana", "ben", "ana"]],
    "one careless": [("ana", lambda _: 0.03), ("careless", lambda _: 0.3), ("cy", lambda _: 0.03)],
}


@cache
def audited(labels, number):
    data = gaussians(1_000, number, rates=RATES[labels], **POPULATION)
    return data, demur.estimate_noise_from_scores(data.scores, data.given, random_state=0)


def holds(low, high, value):
    return low - 1e-12 <= value <= high + 1e-12


@cache
def reviewed(team, labels, seed):
    data, found = audited(labels, seed % TABLES)
    difficulty = rankdata(-data.scores.max(axis=1)) / len(data.true)
    review, rng = (
        demur.Review(None, data.given, start=found, budget=180, random_state=seed),
        np.random.default_rng(seed),
    )
    said = {}
    for name, chance in TEAMS[team]:
        rows = review.ask(60, checker=name)
        answers = slipped(data.true[rows], chance(difficulty[rows]), 3, rng)
        review.answer(rows, answers, checker=name)
        said.setdefault(name, []).extend(answers == data.true[rows])
    wrong, (name, _) = (data.given != data.true).mean(), TEAMS[team][1]
    return {
        "wrong share": holds(*review.estimate.wrong_share_interval, wrong),
        "left": holds(*review.remaining_interval, (review.labels != data.true).mean()),
        "checker": holds(*review.checkers.loc[name, ["low", "high"]], np.mean(said[name])),
        "error": review.estimate.wrong_share - wrong,
    }


@pytest.mark.parametrize(
    ("team", "labels"),
    [
        ("independent", "nearly clean"),
        ("hard rows", "noisy"),
        ("hard rows", "nearly clean"),
        ("one careless", "nearly clean"),
    ],
)
def test_the_intervals_of_a_review_cover(team, labels):
    for figure in ["wrong share", "left", "checker"]:
        assert_coverage(reviewed(team, labels, seed)[figure] for seed in count())
    assert_mean((reviewed(team, labels, seed)["error"] for seed in count()), above=-0.03, below=0.03)


@cache
def checked(slips, seed):
    data, found = audited("noisy", seed % TABLES)
    plan = found.plan_check(200, random_state=seed)
    return data, plan.resolve(slipped(data.true[plan.rows], slips, 3, np.random.default_rng(seed)))


@pytest.mark.parametrize("slips", [0, 0.1])
def test_the_wrong_share_is_covered_without_second_looks(slips):
    runs = (checked(slips, seed) for seed in count())
    assert_coverage(holds(*found.wrong_share_interval, (data.given != data.true).mean()) for data, found in runs)


@pytest.mark.parametrize("slips", [0, 0.1])
def test_a_models_accuracy_is_covered_without_second_looks(slips):
    def is_covered(seed):
        data, found = checked(slips, seed)
        predicted = data.X.argmax(axis=1)
        accuracy = demur.evaluate(data.given, predicted, noise=found, random_state=0).accuracy
        return holds(accuracy.low, accuracy.high, (predicted == data.true).mean())

    assert_coverage(map(is_covered, count()))


def test_an_error_cap_holds_without_always_abstaining():
    fresh, cap = gaussians(10_000, 99, rates=RATES["noisy"], **POPULATION), 0.2
    answered = []

    def keeps_cap(seed):
        data, found = checked(0.1, seed)
        model = demur.NoiseAwareClassifier(
            LogisticRegression(), noise=found, rule=ErrorCap(cap), cv=2, random_state=0, n_jobs=1
        )
        predicted, abstained = model.fit(data.X, data.given).predict(fresh.X, return_abstained=True)
        answered.append(1 - abstained.mean())
        return (predicted != fresh.true)[~abstained].sum() <= cap * (~abstained).sum()

    assert_coverage(map(keeps_cap, count()))
    assert np.mean(answered) > 0.1  # one round leaves so much doubt about slips that most runs abstain on every case
