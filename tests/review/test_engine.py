"""The parts under `Review`: design weights against exact values, plans, pools and new versions of a table."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from simulated import gaussians

import demur
from demur._core.labels import MISSING
from demur._core.rows import Block
from demur.noise.check.plan import sample_of
from demur.noise.logit import ConditionalLogit
from demur.review import engine
from demur.review.asks import GONE, Ask, asks_of_plan
from demur.review.candidates import Candidates
from demur.review.choosing import next_round
from demur.review.design_weights import design_of
from demur.review.logit_fit import fit_logit
from demur.review.neighbours import Neighbours
from demur.review.relabelling import NEVER, least_lead
from demur.review.teaching import Teaching

DATA = gaussians(400, 0)
ESTIMATE = demur.estimate_noise_from_scores(DATA.scores, DATA.given, random_state=0)
TABLE = Candidates.of_table(ESTIMATE)


def first_rows(count, **changes):
    return replace(Candidates.of_pool(TABLE.findings, TABLE.rows[:count], np.ones(count)), **changes)


def answered(asks):
    return {ask.position: int(DATA.true[ask.position]) for ask in asks}


def one_round(candidates, asks=(), size=80, **options):
    asks = list(asks)
    progress = engine.refit(candidates, asks, answered(asks))
    return asks + engine.choose(progress, asks, answered(asks), size=size, seed=0, **options)


@pytest.mark.parametrize("since", [[0] * 6, [0, 0, 0, 0, 1, 1]], ids=["one-version", "rows-added"])
def test_every_row_has_an_expected_weight_of_one_however_the_looks_adapt(since):
    """Over every outcome of: a draw, a pick that depends on it, and two draws whose chances depend on both."""
    candidates = first_rows(6, since_version=np.array(since))
    old = [row for row in range(6) if since[row] == 0]
    expected = np.zeros(6)
    for first in old:
        picked = old[(old.index(first) + 1) % len(old)]
        first_chance = (1 + first) / sum(1 + row for row in old)
        sizes = {row: 1 + (row * first) % 4 for row in range(6) if row not in (first, picked)}
        for second, third in permutations(sizes, 2):
            second_chance = sizes[second] / sum(sizes.values())
            third_chance = sizes[third] / (sum(sizes.values()) - sizes[second])
            asks = [
                Ask(first, "measure", first_chance),
                Ask(picked, "fix"),
                Ask(second, "measure", second_chance, version=1),
                Ask(third, "measure", third_chance, version=1),
            ]
            answers = candidates.own_answers(answered(asks))
            weights = np.where(answers == MISSING, 0, design_of(candidates, asks, answers).weights)
            expected += first_chance * second_chance * third_chance * weights
    np.testing.assert_allclose(expected, 1)


def test_the_recorded_probability_is_the_one_that_a_draw_had():
    candidates = first_rows(7, items=np.array([0, 0, 2, 3, 4, 5, 6]))
    progress = engine.refit(candidates, [], {})
    rng = np.random.default_rng(0)
    emphasis = np.arange(1.0, 8)
    rounds = [
        list(next_round(progress, np.ones(7, bool), size=3, draws=2, emphasis=emphasis, rng=rng)) for _ in range(1500)
    ]
    # Over any set of rows, the mean of (drawn from it) / probability is the number of its rows that were left.
    for rows in ([0, 1], [2, 3], [4, 5, 6]):
        found = [(second in rows) / chance for _, (second, chance), _ in rounds]
        left = [np.count_nonzero(candidates.items[rows] != candidates.items[first]) for (first, _), _, _ in rounds]
        assert np.mean(found) == pytest.approx(np.mean(left), abs=4 * np.std(found) / np.sqrt(1500))


def test_a_plan_alone_has_the_weights_of_a_spot_check():
    plan = ESTIMATE.plan_check(60, random_state=0).extend(20)
    asks = asks_of_plan(sample_of(plan))
    survey = engine.refit(TABLE, asks, answered(asks)).findings._survey
    np.testing.assert_allclose(survey.design_weights, plan.resolve(DATA.true[plan.rows])._survey.design_weights)


def test_a_plan_counts_toward_the_draws_and_its_rows_are_not_asked_again():
    planned = asks_of_plan(sample_of(ESTIMATE.plan_check(60, random_state=0)))
    asks = one_round(TABLE, planned)
    new = engine.waiting(TABLE, asks, answered(planned))
    assert len(new) == 80
    assert not any(ask.is_random for ask in new)
    assert not set(answered(new)) & set(answered(planned))


def test_added_rows_widen_the_intervals_until_draws_cover_them():
    asks = one_round(first_rows(240))
    grown = replace(TABLE, since_version=(np.arange(400) >= 240).astype(int))
    before = engine.refit(grown, asks, answered(asks))
    assert before.remaining.interval[1] > 0.4
    assert before.findings.wrong_share_interval[1] > 0.4

    asks = one_round(grown, asks, version=1)
    after = engine.refit(grown, asks, answered(asks))
    assert after.remaining.interval[1] < 0.2
    assert not after.design.unreached.any()


def test_a_removed_row_still_counts_as_a_draw():
    asks = [Ask(0, "measure", 0.1), Ask(GONE, "measure", 0.1), Ask(1, "measure", 0.125)]
    candidates = first_rows(9)
    design = design_of(candidates, asks, candidates.own_answers({0: 0, 1: 0}))
    np.testing.assert_allclose(design.weights[:2], [1 + 10 / 3 - 1 / 3, 8 / 3])


def test_a_pool_judges_the_rows_outside_it():
    pool = Candidates.of_pool(TABLE.findings, TABLE.rows[::-2], np.full(200, 0.5))
    asks = one_round(pool)
    progress = engine.refit(pool, asks, answered(asks))
    outside = TABLE.rows[::2]
    assert all(ask.position % 2 for ask in asks)
    assert (progress.beliefs.labels(outside) != DATA.true[::2]).sum() < (outside.given != DATA.true[::2]).sum() / 2
    low, high = progress.findings.wrong_share_interval
    assert low < (DATA.given != DATA.true).mean() < high


def test_the_quick_fit_agrees_with_the_spot_checks():
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(200, 3, 4))
    case = rng.normal(size=(200, 5))
    answers = (covariates[:, :, 1] + case[:, :3] + rng.gumbel(size=(200, 3))).argmax(axis=1)
    exact = ConditionalLogit.fit(covariates, case, np.eye(3)[answers], np.zeros(3))
    quick = fit_logit(covariates, case, answers, ConditionalLogit(np.eye(4)[0], np.zeros((5, 3)), np.zeros(3)))
    np.testing.assert_allclose(quick.probabilities(covariates, case), exact.probabilities(covariates, case), atol=0.02)


def test_the_smoother_is_kernel_ridge_regression():
    X = DATA.X[:30].astype(np.float32) / 2
    kernel = 2 / (2 + np.square(X[:, None] - X).sum(axis=2))
    centring = np.eye(30) - 1 / 30
    kernel = centring @ kernel @ centring / (1 - kernel.mean())
    hat = kernel @ np.linalg.inv(kernel + np.eye(30))
    neighbours = Neighbours.of(X, teachers=np.arange(30), seed=0)
    np.testing.assert_allclose(neighbours.basis @ neighbours.basis.T, hat, atol=0.005)
    np.testing.assert_allclose(neighbours.leverage, np.diag(hat), atol=0.005)


@pytest.mark.parametrize(
    ("bold_mended", "timid_mended", "lead"), [(10, 10, 0.0), (10, 0, 0.2), (6, 6, NEVER), (0, 0, NEVER)]
)
def test_the_model_relabels_only_as_boldly_as_the_answers_bear_out(bold_mended, timid_mended, lead):
    rows = Block(position=np.arange(20), given=np.zeros(20, int), scores=np.zeros((20, 2)), weight=np.ones(20))
    held_out = np.repeat([[0.05, 0.95, 0], [0.45, 0.55, 0]], 10, axis=0)
    answers = np.append(np.arange(10) < bold_mended, np.arange(10) < timid_mended).astype(int)
    assert least_lead(rows, held_out, answers) == lead


def test_a_fold_is_taught_without_the_answers_that_it_is_judged_on():
    review = demur.Review(DATA.X, DATA.given, scores=DATA.scores, random_state=0)
    rows = review.ask(100)
    review.answer(rows, DATA.true[rows])
    teaching = Teaching.of(review.estimate, DATA.X, review.classes, DATA.given)
    np.testing.assert_array_equal(teaching.labels, review.labels)

    # With every held-out answer reversed, the model of all answers is lost, but the fold's own still knows the truth.
    test = np.union1d(rows[40:], np.arange(0, 400, 5))
    train = np.setdiff1d(np.arange(400), test)
    reversed_answers = teaching.own_answers.copy()
    reversed_answers[rows[40:]] ^= 1
    is_correction = np.isin(np.arange(400), rows)  # keeps the pool's two weights at their prior
    honest, misled = (
        replace(teaching, own_answers=answers, is_correction=is_correction).by_fold([(train, test)])[0]
        for answers in (teaching.own_answers, reversed_answers)
    )
    np.testing.assert_array_equal(misled[train], honest[train])
