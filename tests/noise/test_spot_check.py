import warnings
from dataclasses import fields
from functools import cache
from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulated import assert_coverage, codes, flip, gaussians

from demur import DemurWarning, InputError, estimate_noise_from_scores

FIGURES = ["wrong_share", "flip_rates", "contamination", "true_prior"]
PRIOR = (0.6, 0.33, 0.07)
by_default_too = pytest.mark.parametrize("checkers_right", [True, False], ids=["right", "fallible"])


@pytest.fixture(scope="module")
def patterned():
    """Mistakes that depend on the features: on hard rows, and by a rule that the scores have learned."""
    data, rng = gaussians(3_000, 1, distance=3, rates=(0, 0, 0), prior=PRIOR, columns=4), np.random.default_rng(1)
    hard = 0.6 * (1 - data.scores.max(axis=1))
    by_rule = np.where(data.true == 0, 0.8 * expit(6 * (data.X[:, 3] - 0.8)), 0)
    chance = np.minimum(hard + by_rule + 0.02, 0.95)
    given = np.where(rng.random(3_000) < chance, (data.true + 1) % 3, data.true)
    scores = data.scores * (1 - chance[:, None]) + np.roll(data.scores, 1, axis=1) * chance[:, None]
    return estimate_noise_from_scores(scores, given, random_state=0), data.true, given


@pytest.fixture(scope="module")
def constant():
    data = gaussians(4_000, 2)
    return estimate_noise_from_scores(data.scores, data.given, random_state=0), data.true, data.given


def checked(found, true, size=200, seed=0, checkers_right=True):
    plan = found.plan_check(size, checkers_right=checkers_right, random_state=seed)
    return plan.resolve(true[plan.rows])


def partly_checked(found, true, seed):
    plan = found.plan_check(200, checkers_right=True, random_state=seed)
    return plan.resolve([*true[plan.rows[:25]], *[None] * 175])


def inside(interval, value):
    return (interval[..., 0] <= value + 1e-12) & (value - 1e-12 <= interval[..., 1])


def true_figures(true, given):
    wrong = true != given
    return {
        "wrong_share": wrong.mean(),
        "flip_rates": np.bincount(true, wrong) / np.bincount(true),
        "contamination": np.bincount(given, wrong) / np.bincount(given),
        "true_prior": np.bincount(true) / len(true),
    }


def held(run, true, given):
    """For each figure, whether each of its intervals holds the truth."""
    truth = true_figures(true, given)
    return {name: np.atleast_1d(inside(getattr(run, f"{name}_interval"), truth[name])) for name in FIGURES}


def assert_all_cover(outcome):
    """Each figure of each class on its own. `outcome(seed)` is one run, which draws its rows independently."""
    outcome = cache(outcome)
    for name in FIGURES:
        for k in range(len(outcome(0)[name])):
            assert_coverage(outcome(seed)[name][k] for seed in count())


@pytest.mark.slow
def test_intervals_cover_when_mistakes_follow_a_pattern(patterned):
    found, true, given = patterned
    run = cache(lambda seed: checked(found, true, seed=seed))
    assert_all_cover(lambda seed: held(run(seed), true, given))
    runs = [run(seed) for seed in range(150)]
    assert np.mean([np.concatenate(list(held(one, true, given).values())) for one in runs]) >= 0.945
    assert np.mean([one.wrong_share for one in runs]) == pytest.approx((true != given).mean(), abs=0.005)
    assert np.mean([one.check.agrees for one in runs]) < 0.2


@pytest.fixture(scope="module")
def clean():
    data = gaussians(4_000, 3, rates=(0, 0))
    return estimate_noise_from_scores(data.scores, data.given, random_state=0), data.given


@pytest.mark.slow
def test_intervals_cover_when_the_check_finds_few_mistakes_or_none(clean):
    found, given = clean
    rank = np.argsort(np.argsort(-found.scores.max(axis=1)))  # the mistakes hide where the labels look most right

    @cache
    def outcome(seed):
        true = given ^ (rank < 37 * seed % 150)  # from 0 to 149 mistakes, mixed so that any first runs span them
        return held(checked(found, true, seed=seed), true, given)

    assert_all_cover(outcome)
    assert np.mean([outcome(seed)["wrong_share"] for seed in range(150)]) >= 0.94


@pytest.mark.slow
def test_intervals_cover_with_five_classes():
    data = gaussians(3_000, 4, rates=(0.05, 0.3, 0.1, 0.2, 0.15), prior=(0.45, 0.25, 0.15, 0.1, 0.05))
    found = estimate_noise_from_scores(data.scores, data.given, random_state=0)
    assert_all_cover(lambda seed: held(checked(found, data.true, seed=seed), data.true, data.given))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Of the rows that were drawn")
@pytest.mark.parametrize("evasion", ["?", None], ids=["unsure", "skipped"])
def test_intervals_cover_when_the_checker_mostly_evades_wrong_labels(constant, evasion):
    found, true, given = constant
    is_evaded = np.random.default_rng(0).random(len(true)) < np.where(true != given, 0.4, 0.01)
    answers = np.where(is_evaded, evasion, true.astype(object))
    assert_all_cover(lambda seed: held(checked(found, answers, seed=seed), true, given))


@pytest.mark.slow
def test_intervals_cover_when_only_the_first_rows_are_answered(patterned):
    found, true, given = patterned
    assert_all_cover(lambda seed: held(partly_checked(found, true, seed), true, given))


@by_default_too
def test_skipping_every_wrong_row_does_not_make_the_labels_look_right(constant, checkers_right):
    found, true, given = constant
    with pytest.warns(DemurWarning, match="count as"):
        result = checked(found, np.where(true == given, true, None), checkers_right=checkers_right)
    assert inside(result.wrong_share_interval, (true != given).mean())


@pytest.mark.parametrize("seed", range(4))
def test_no_seed_of_a_plan_spoils_the_cross_fitting(patterned, seed):
    found, true, _ = patterned
    sample = checked(found, true, seed=seed)._survey.sample
    assert np.abs(sample.observed - sample.held_out).mean(axis=0).max() < 0.25


def test_a_second_plan_adds_to_the_first(constant):
    found, true, _ = constant
    first = checked(found, true, size=100)
    both = checked(first, true, size=400, seed=1)
    assert both.check.rows_checked > 480
    assert np.ptp(both.wrong_share_interval) < np.ptp(first.wrong_share_interval)


@by_default_too
def test_doubtful_rows_that_are_mostly_right_keep_their_labels(checkers_right):
    scores = np.repeat([0.02, 0.98, 0.6], [400, 200, 400])
    rng = np.random.default_rng(0)
    true = (np.arange(1_000) >= 400).astype(int)
    given = true.copy()
    true[600:] = rng.random(400) > 0.3
    true[:100] = 1
    given[:600] ^= rng.random(600) < 0.02
    with warnings.catch_warnings(action="ignore", category=DemurWarning):
        result = checked(estimate_noise_from_scores(scores, given, random_state=0), true, checkers_right=checkers_right)
    assert (result.suggested_labels != true).mean() <= (given != true).mean()


@by_default_too
def test_one_check_holds_the_truth_where_the_labels_alone_do_not(patterned, checkers_right):
    found, true, given = patterned
    result = checked(found, true, checkers_right=checkers_right)
    assert not held(found, true, given)["wrong_share"].any()
    assert held(result, true, given)["wrong_share"].all()
    assert "check_disagrees" in codes(result)


def test_no_mistake_found_gives_the_rule_of_three(clean):
    found, given = clean
    assert checked(found, given).wrong_share_interval == pytest.approx([0, 3 / 200], abs=0.002)


def test_the_summary_counts_the_answers_and_shows_nothing_else(constant):
    found, _, given = constant
    plan = found.plan_check(20, checkers_right=True, random_state=0)
    answers = given[plan.rows].astype(object)
    answers[:3] = 1 - answers[:3]
    answers[3:6] = ["other", "?", "?"]
    answers[18:] = None
    summary = plan.resolve(answers).check
    assert (summary.rows_checked, summary.rows_wrong, summary.rows_unsure) == (18, 4, 2)
    assert summary.rows_to_halve == 54  # 1/72 - 1/4000 is just under a quarter of 1/18 - 1/4000
    assert {name for name in dir(summary) if not name.startswith("_")} == {
        field.name for field in fields(summary) if not field.name.startswith("_")
    }


def test_a_series_of_answers_is_matched_by_its_positions(constant):
    found, true, _ = constant
    plan = found.plan_check(50, random_state=0)
    for answers in (pd.Series(true)[plan.rows].sort_index(), pd.Series(true[plan.rows])):
        assert plan.resolve(answers).wrong_share == plan.resolve(true[plan.rows]).wrong_share


def test_one_unsure_answer_shows_nothing(constant):
    result = constant[0].plan_check(1, random_state=0).resolve(["?"])
    assert result.wrong_share_interval == pytest.approx([0, 1], abs=0.001)
    assert "not known yet" in repr(result)


def test_a_good_model_beats_a_plain_sample_and_agrees(constant):
    found, true, given = constant
    runs = [checked(found, true, seed=seed) for seed in range(20)]
    assert np.mean([np.ptp(run.wrong_share_interval) for run in runs]) < 0.6 * 3.92 * np.sqrt(
        (true != given).var() / 200
    )
    assert all(run.check.agrees for run in runs)
    assert {run.basis for run in runs} == {"spot-check"}


def test_rows_are_drawn_with_the_stated_probabilities(patterned):
    found, _, given = patterned
    plans = [found.plan_check(100, random_state=seed) for seed in range(300)]
    weights = sum(np.bincount(plan.rows, 1 / plan.probabilities, 3_000) for plan in plans) / 300
    doubtful = found.suspicion > 0.5
    assert weights[doubtful].mean() == pytest.approx(1, abs=0.05)
    assert weights[:1_000].mean() == pytest.approx(1, abs=0.03)
    assert all(len(set(plan.rows)) == 100 for plan in plans)
    assert all(set(given[plan.rows]) == {0, 1, 2} for plan in plans)
    assert np.mean([doubtful[plan.rows].mean() for plan in plans]) > doubtful.mean()


@pytest.mark.filterwarnings("ignore:The scores look in-sample")  # some flips that they expect are undone here
def test_a_rare_class_is_covered_and_trusted_labels_are_not_drawn():
    data = gaussians(20_000, 0, rates=(0, 0.2, 0.1), prior=(0.698, 0.3, 0.002))
    given = np.where(data.true == 2, 2, np.minimum(data.given, 1))
    found = estimate_noise_from_scores(data.scores, given, trusted_labels=[0], random_state=0)
    drawn = np.bincount(given[found.plan_check(100, random_state=0).rows], minlength=3)
    assert drawn[0] == 0
    assert drawn[2] >= 10


def test_extending_keeps_the_first_rows_and_halves_the_interval(patterned):
    found, true, _ = patterned
    ratios = []
    for seed in range(8):
        plan = found.plan_check(150, checkers_right=True, random_state=seed)
        first = plan.resolve(true[plan.rows])
        longer = plan.extend(first.check.rows_to_halve)
        assert longer.rows[:150].tolist() == plan.rows.tolist()
        assert len(set(longer.rows)) == len(longer.rows)
        ratios.append(
            np.ptp(longer.resolve(true[longer.rows]).wrong_share_interval) / np.ptp(first.wrong_share_interval)
        )
    assert np.mean(ratios) == pytest.approx(0.5, abs=0.08)


@pytest.mark.filterwarnings("ignore:There are too few rows")
def test_checking_every_row_is_exact():
    data = gaussians(150, 0)
    result = checked(estimate_noise_from_scores(data.scores, data.given, random_state=0), data.true, size=1_000)
    assert result.wrong_share_interval == pytest.approx([(data.true != data.given).mean()] * 2)
    assert result.suggested_labels.tolist() == data.true.tolist()
    assert result.check.rows_to_halve == 0


@by_default_too
def test_the_check_teaches_the_flags(patterned, checkers_right):
    found, true, given = patterned
    plan = found.plan_check(300, checkers_right=checkers_right, random_state=0)
    result, wrong, rest = plan.resolve(true[plan.rows]), true != given, np.setdiff1d(np.arange(3_000), plan.rows)
    brier = [np.mean((one.wrong_probability - wrong)[rest] ** 2) for one in (found, result)]
    assert brier[1] < 0.9 * brier[0]
    assert result.flagged.mean() == pytest.approx(result.wrong_share, abs=0.03)
    assert np.mean(result.suggested_labels[plan.rows] == true[plan.rows]) > 0.95
    if checkers_right:
        assert result.suggested_labels[plan.rows].tolist() == true[plan.rows].tolist()
        assert result.wrong_probability[plan.rows].tolist() == wrong[plan.rows].tolist()


def test_a_partial_check_is_wider_and_must_be_in_order(patterned):
    found, true, _ = patterned
    runs = [partly_checked(found, true, seed) for seed in range(5)]
    assert not any("check_out_of_order" in codes(run) for run in runs)
    width = np.mean([np.ptp(run.wrong_share_interval) for run in runs])
    assert width > 2 * np.ptp(checked(found, true).wrong_share_interval)
    plan = found.plan_check(200, random_state=0)
    with pytest.warns(DemurWarning, match="before the last answer"):
        assert "check_out_of_order" in codes(plan.resolve({row: true[row] for row in plan.rows[100:]}))


def test_an_unsure_answer_may_be_right_or_wrong(constant):
    found, true, given = constant
    plan = found.plan_check(200, random_state=0)
    as_right, as_wrong, unsure = (true[plan.rows].astype(object) for _ in range(3))
    as_right[:40], as_wrong[:40], unsure[:40] = given[plan.rows[:40]], 1 - given[plan.rows[:40]], "?"
    low, high = plan.resolve(unsure).wrong_share_interval
    assert low < plan.resolve(as_right).wrong_share
    assert plan.resolve(as_wrong).wrong_share < high


def test_other_counts_as_wrong_and_belongs_to_no_class(constant):
    found, true, _ = constant
    answers = np.where(np.arange(4_000) % 10 == 0, "other", true.astype(object))
    plan = found.plan_check(600, random_state=0)
    result = plan.resolve(answers[plan.rows])
    assert result.other_share == pytest.approx(0.1, abs=0.03)
    assert result.true_prior.sum() + result.other_share == pytest.approx(1)
    assert result.flagged[plan.rows[plan.rows % 10 == 0]].all()
    assert result.flip_matrix.sum(axis=1) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:The check finds")
def test_a_subset_that_the_user_checked(patterned):
    found, true, given = patterned
    at_random = np.where(np.random.default_rng(0).random(3_000) < 0.1, true, np.nan)
    result = estimate_noise_from_scores(found.scores, given, true_labels=at_random, random_state=0)
    assert inside(result.wrong_share_interval, (true != given).mean())
    assert "check_not_random" not in codes(result)
    suspects = np.where(found.suspicion > 0.5, true, np.nan)
    with pytest.raises(InputError, match="do not look randomly chosen"):
        estimate_noise_from_scores(found.scores, given, true_labels=suspects, random_state=0)


def test_a_check_works_where_the_scores_know_nothing():
    rng = np.random.default_rng(0)
    true = (rng.random(2_000) < 0.3).astype(int)
    given = flip(true, np.array([[0.9, 0.1], [0.3, 0.7]]), rng)
    with pytest.warns(DemurWarning, match="no better than chance"):
        found = estimate_noise_from_scores(rng.random(2_000), given, random_state=0)
    result = checked(found, true, size=400)
    assert inside(result.wrong_share_interval, (true != given).mean())
    assert "no_signal" not in codes(result)


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (["fraud", "frad", "ok"], "'frad' at position 1.*nearest is 'fraud'"),
        (["ok"], "1 answers"),
        ([None] * 3, "No row"),
    ],
)
def test_bad_answers_are_named(answers, message):
    data = gaussians(300, 0)
    found = estimate_noise_from_scores(data.scores, np.array(["fraud", "ok"])[data.given], random_state=0)
    plan = found.plan_check(3, random_state=0)
    with pytest.raises(InputError, match=message):
        plan.resolve(answers)
