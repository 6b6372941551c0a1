"""The parts under `Review`: the log, design weights against exact values, pools and new versions of a table."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from simulated import gaussians

import demur
from demur._core.labels import MISSING, UNSURE
from demur._core.row_keys import GONE
from demur._core.rows import Block
from demur.classifiers.correction import Teaching
from demur.review.progress import Progress, pool_of
from demur.review.rounds import _next_round, next_asks, open_asks
from demur.review.true_class import least_lead
from demur.survey.beliefs import NEVER
from demur.survey.looks import Answer, Ask, Looks, asks_of_sample
from demur.survey.weights import design_of

DATA = gaussians(400, 0)
ESTIMATE = demur.estimate_noise_from_scores(DATA.scores, DATA.given, random_state=0)
TABLE = pool_of(ESTIMATE)


def some_rows(rows, inclusion=1.0, **changes):
    block = TABLE.rows[rows]
    size = len(block)
    fields = {"inclusion": np.full(size, inclusion), "items": np.arange(size), "since_version": np.zeros(size, int)}
    return replace(TABLE, rows=block, **(fields | changes))


def first_rows(count, **changes):
    return some_rows(slice(count), **changes)


def answered(asks):
    return Looks(
        tuple(asks), tuple(Answer(ask.position, int(DATA.true[ask.position]), authority="right") for ask in asks)
    )


def refit(pool, asks):
    return Progress(ESTIMATE, pool, answered(asks))


def one_round(pool, asks=(), size=80, **options):
    return [*asks, *next_asks(refit(pool, asks), answered(asks), size=size, seed=0, **options)]


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [
        ([(0, "ana"), (1, "ana")], 1),
        ([(0, "ana"), (1, "ben")], UNSURE),
        ([(0, "ana"), (1, "ben"), (0, "cy")], 0),
        ([(0, "ana"), (UNSURE, "ben")], 0),
        ([(0, "ana"), (1, "ben"), (MISSING, "ana")], 1),
        ([(0, "ana"), (0, "ben"), (1, None)], 1),
        ([(1, None), (0, "ana")], 0),
        ([(1, None), (0, "ana"), (MISSING, "ana")], 1),
        ([(0, "ana"), (MISSING, None)], None),
    ],
)
def test_the_outcome_of_several_answers_by_checkers_who_are_right(answers, outcome):
    looks = Looks(answers=tuple(Answer(7, *answer, authority="right") for answer in answers))
    assert looks.outcomes.get(7) == outcome


@pytest.mark.parametrize("since", [[0] * 6, [0, 0, 0, 0, 1, 1]], ids=["one-version", "rows-added"])
def test_every_row_has_an_expected_weight_of_one_however_the_looks_adapt(since):
    """Over every outcome of: a draw, a pick that depends on it, and two draws whose chances depend on both."""
    pool = first_rows(6, since_version=np.array(since))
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
            answers = pool.own_answers(answered(asks).outcomes)
            weights = np.where(answers == MISSING, 0, design_of(pool, asks, answers).weights)
            expected += first_chance * second_chance * third_chance * weights
    np.testing.assert_allclose(expected, 1)


def test_the_recorded_probability_is_the_one_that_a_draw_had():
    pool = first_rows(7, items=np.array([0, 0, 2, 3, 4, 5, 6]))
    progress = Progress(ESTIMATE, pool, Looks())
    rng = np.random.default_rng(0)
    emphasis = np.arange(1.0, 8)
    is_left = np.ones(7, bool)
    rounds = [
        list(_next_round(progress, is_left, is_left, size=3, draws=2, emphasis=emphasis, rng=rng)) for _ in range(1500)
    ]
    # Over any set of rows, the mean of (drawn from it) / probability is the number of its rows that were left.
    for rows in ([0, 1], [2, 3], [4, 5, 6]):
        found = [(second in rows) / chance for _, (second, chance), _ in rounds]
        left = [np.count_nonzero(pool.items[rows] != pool.items[first]) for (first, _), _, _ in rounds]
        assert np.mean(found) == pytest.approx(np.mean(left), abs=4 * np.std(found) / np.sqrt(1500))


def test_a_plan_alone_has_the_inverse_of_its_probabilities_as_weights():
    plan = ESTIMATE.plan_check(60, random_state=0).extend(20)
    weights = plan.resolve(DATA.true[plan.rows])._survey.sample.design_weights
    np.testing.assert_allclose(weights, 1 / plan.probabilities[np.argsort(plan.rows)])


def test_a_plan_counts_toward_the_draws_and_its_rows_are_not_asked_again():
    plan = ESTIMATE.plan_check(60, random_state=0)
    planned = asks_of_sample(plan.rows, plan.probabilities)
    new = open_asks(TABLE, Looks(tuple(one_round(TABLE, planned)), answered(planned).answers))
    assert len(new) == 80
    assert not any(ask.is_random for ask in new)
    assert not {ask.position for ask in new} & set(plan.rows)


def test_a_sample_says_nothing_of_the_rows_without_a_label():
    pool = first_rows(10)
    pool = replace(pool, rows=replace(pool.rows, given=np.where(np.arange(10) < 8, pool.rows.given, MISSING)))
    looks = answered(asks_of_sample(np.array([0, 1]), np.full(2, 0.25)))
    assert design_of(pool, looks.asks, pool.own_answers(looks.outcomes)).unreached.tolist() == [0] * 8 + [1] * 2


def test_added_rows_widen_the_intervals_until_draws_cover_them():
    asks = one_round(first_rows(240))
    grown = replace(TABLE, since_version=(np.arange(400) >= 240).astype(int))
    before = refit(grown, asks)
    assert before.remaining.high > 0.4
    assert before.estimate.wrong_share_interval[1] > 0.4

    asks = one_round(grown, asks, version=1)
    after = refit(grown, asks)
    assert after.remaining.high < 0.2
    assert not after.design.unreached.any()


def test_a_removed_row_still_counts_as_a_draw():
    asks = [Ask(0, "measure", 0.1), Ask(GONE, "measure", 0.1), Ask(1, "measure", 0.125)]
    pool = first_rows(9)
    design = design_of(pool, asks, pool.own_answers({0: 0, 1: 0}))
    np.testing.assert_allclose(design.weights[:2], [1 + 10 / 3 - 1 / 3, 8 / 3])


def test_a_pool_judges_the_rows_outside_it():
    pool = some_rows(slice(1, None, 2), 0.5)
    asks = one_round(pool)
    progress = refit(pool, asks)
    outside = TABLE.rows[::2]
    assert all(ask.position % 2 for ask in asks)
    assert (progress.beliefs.labels(outside) != DATA.true[::2]).sum() < (outside.given != DATA.true[::2]).sum() / 2
    low, high = progress.estimate.wrong_share_interval
    assert low < (DATA.given != DATA.true).mean() < high


@pytest.mark.parametrize(
    ("bold_mended", "timid_mended", "lead"), [(20, 20, 0.0), (20, 0, 0.2), (12, 12, NEVER), (0, 0, NEVER)]
)
def test_the_model_relabels_only_as_boldly_as_the_answers_bear_out(bold_mended, timid_mended, lead):
    rows = Block(position=np.arange(40), given=np.zeros(40, int), scores=np.zeros((40, 2)), weight=np.ones(40))
    held_out = np.repeat([[0.05, 0.95, 0], [0.45, 0.55, 0]], 20, axis=0)
    answers = np.append(np.arange(20) < bold_mended, np.arange(20) < timid_mended).astype(int)
    assert least_lead(rows, held_out, np.eye(3)[answers]) == lead


def test_a_fold_is_taught_without_the_answers_that_it_is_judged_on():
    review = demur.Review(DATA.X, DATA.given, scores=DATA.scores, random_state=0)
    rows = review.ask(100)
    review.answer(rows, DATA.true[rows])
    teaching = Teaching.of(review.estimate, DATA.X)
    np.testing.assert_array_equal(teaching.labels, review.labels)

    # With every held-out answer reversed, the model of all answers is lost, but the fold's own still knows the truth.
    test = np.union1d(rows[40:], np.arange(0, 400, 5))
    train = np.setdiff1d(np.arange(400), test)
    fit = teaching.progress.cross_fit
    likelihood = fit.examples.likelihood
    reversed_ones = np.where(np.isin(fit.examples.rows, rows[40:])[:, None], likelihood[:, [1, 0, 2]], likelihood)
    misled = tuple(replace(one, examples=one.examples._replace(likelihood=reversed_ones)) for one in fit.learners)
    honest, other = (one.model(among=train).probabilities for one in (fit, replace(fit, learners=misled)))
    np.testing.assert_array_equal(other, honest)
    assert not np.allclose(replace(fit, learners=misled).model().probabilities, fit.model().probabilities, atol=0.1)
