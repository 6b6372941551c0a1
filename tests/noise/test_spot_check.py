import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulated import codes, flip, gaussians

from demur import DemurWarning, InputError, estimate_noise_from_scores

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

PRIOR = (0.6, 0.33, 0.07)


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


def checked(found, true, size=200, seed=0):
    plan = found.plan_check(size, random_state=seed)
    return plan.resolve(true[plan.rows])


def inside(interval, value):
    return (interval[..., 0] <= value + 1e-12) & (value - 1e-12 <= interval[..., 1])


def test_intervals_cover_for_each_class_when_noise_depends_on_features(patterned):
    found, true, given = patterned
    wrong = true != given
    truth = {
        "wrong_share": wrong.mean(),
        "flip_rates": np.bincount(true, wrong) / np.bincount(true),
        "contamination": np.bincount(given, wrong) / np.bincount(given),
        "true_prior": np.bincount(true) / len(true),
    }
    runs = [checked(found, true, seed=seed) for seed in range(150)]
    covered = np.column_stack(
        [[inside(getattr(run, f"{name}_interval"), value) for run in runs] for name, value in truth.items()]
    )
    assert covered.mean() >= 0.945
    assert covered.mean(axis=0).min() >= 0.9  # 2.8 standard errors below 95%
    assert np.mean([run.wrong_share for run in runs]) == pytest.approx(wrong.mean(), abs=0.005)
    assert np.mean([run.check.agrees for run in runs]) < 0.2


def test_intervals_hold_when_the_check_finds_few_mistakes_or_none():
    data = gaussians(4_000, 3, rates=(0, 0))
    found = estimate_noise_from_scores(data.scores, data.given, random_state=0)
    rank = np.argsort(np.argsort(-data.scores.max(axis=1)))  # the mistakes hide where the labels look most right
    wrong_rows = np.arange(120)
    runs = [checked(found, data.given ^ (rank < count), seed=int(count)) for count in wrong_rows]
    assert inside(np.array([run.wrong_share_interval for run in runs]), wrong_rows / 4_000).mean() >= 0.94
    assert runs[0].wrong_share_interval == pytest.approx([0, 3 / 200], abs=0.002)


def test_a_series_of_answers_is_matched_by_its_positions(constant):
    found, true, _ = constant
    plan = found.plan_check(50, random_state=0)
    for answers in (pd.Series(true)[plan.rows].sort_index(), pd.Series(true[plan.rows])):
        assert plan.resolve(answers).wrong_share == plan.resolve(true[plan.rows]).wrong_share


def test_one_unsure_answer_shows_nothing(constant):
    result = constant[0].plan_check(1, random_state=0).resolve(["?"])
    assert result.wrong_share_interval == pytest.approx([0, 1], abs=0.001) and "too small" in repr(result)


def test_a_good_model_beats_a_plain_sample_and_agrees(constant):
    found, true, given = constant
    runs = [checked(found, true, seed=seed) for seed in range(20)]
    assert np.mean([np.ptp(run.wrong_share_interval) for run in runs]) < 0.6 * 3.92 * np.sqrt(
        (true != given).var() / 200
    )
    assert all(run.check.agrees and run.basis == "spot-check" for run in runs)


def test_rows_are_drawn_with_the_stated_probabilities(patterned):
    found, _, given = patterned
    plans = [found.plan_check(100, random_state=seed) for seed in range(300)]
    weights = sum(np.bincount(plan.rows, 1 / plan.probabilities, 3_000) for plan in plans) / 300
    doubtful = found.suspicion > 0.5
    assert weights[doubtful].mean() == pytest.approx(1, abs=0.05)
    assert weights[:1_000].mean() == pytest.approx(1, abs=0.03)
    assert all(len(set(plan.rows)) == 100 and set(given[plan.rows]) == {0, 1, 2} for plan in plans)
    assert np.mean([doubtful[plan.rows].mean() for plan in plans]) > doubtful.mean()


def test_a_rare_class_is_covered_and_trusted_labels_are_not_drawn():
    data = gaussians(20_000, 0, rates=(0, 0.2, 0.1), prior=(0.698, 0.3, 0.002))
    given = np.where(data.true == 2, 2, np.minimum(data.given, 1))
    found = estimate_noise_from_scores(data.scores, given, trusted_labels=[0], random_state=0)
    drawn = np.bincount(given[found.plan_check(100, random_state=0).rows], minlength=3)
    assert drawn[0] == 0 and drawn[2] >= 10


def test_extending_keeps_the_first_rows_and_halves_the_interval(patterned):
    found, true, _ = patterned
    ratios = []
    for seed in range(8):
        plan = found.plan_check(150, random_state=seed)
        first = plan.resolve(true[plan.rows])
        longer = plan.extend(first.check.rows_to_halve)
        assert longer.rows[:150].tolist() == plan.rows.tolist() and len(set(longer.rows)) == len(longer.rows)
        ratios.append(
            np.ptp(longer.resolve(true[longer.rows]).wrong_share_interval) / np.ptp(first.wrong_share_interval)
        )
    assert np.mean(ratios) == pytest.approx(0.5, abs=0.08)


def test_checking_every_row_is_exact():
    data = gaussians(150, 0)
    result = checked(estimate_noise_from_scores(data.scores, data.given), data.true, size=1_000)
    assert result.wrong_share_interval == pytest.approx([(data.true != data.given).mean()] * 2)
    assert result.suggested_labels.tolist() == data.true.tolist()
    assert result.check.rows_to_halve == 0


def test_the_check_teaches_the_flags(patterned):
    found, true, given = patterned
    plan = found.plan_check(300, random_state=0)
    result, wrong, rest = plan.resolve(true[plan.rows]), true != given, np.setdiff1d(np.arange(3_000), plan.rows)
    brier = [np.mean((one.wrong_probability - wrong)[rest] ** 2) for one in (found, result)]
    assert brier[1] < 0.9 * brier[0]
    assert result.flagged.mean() == pytest.approx(result.wrong_share, abs=0.03)
    assert result.suggested_labels[plan.rows].tolist() == true[plan.rows].tolist()
    assert result.wrong_probability[plan.rows].tolist() == wrong[plan.rows].tolist()


def test_a_partial_check_is_valid_and_wider(patterned):
    found, true, given = patterned
    covered, widths = [], []
    for seed in range(40):
        plan = found.plan_check(200, random_state=seed)
        result = plan.resolve([*true[plan.rows[:25]], *[None] * 175])
        covered.append(inside(result.wrong_share_interval, (true != given).mean()))
        widths.append(np.ptp(result.wrong_share_interval))
        assert "check_out_of_order" not in codes(result)
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) > 2 * np.ptp(checked(found, true).wrong_share_interval)
    with pytest.warns(DemurWarning, match="not the first"):
        assert "check_out_of_order" in codes(plan.resolve({row: true[row] for row in plan.rows[100:]}))


def test_an_unsure_answer_may_be_right_or_wrong(constant):
    found, true, given = constant
    plan = found.plan_check(200, random_state=0)
    as_right, as_wrong, unsure = (true[plan.rows].astype(object) for _ in range(3))
    as_right[:40], as_wrong[:40], unsure[:40] = given[plan.rows[:40]], 1 - given[plan.rows[:40]], "?"
    low, high = plan.resolve(unsure).wrong_share_interval
    assert low < plan.resolve(as_right).wrong_share and plan.resolve(as_wrong).wrong_share < high


def test_other_counts_as_wrong_and_belongs_to_no_class(constant):
    found, true, _ = constant
    answers = np.where(np.arange(4_000) % 10 == 0, "other", true.astype(object))
    plan = found.plan_check(600, random_state=0)
    result = plan.resolve(answers[plan.rows])
    assert result.other_share == pytest.approx(0.1, abs=0.03)
    assert result.true_prior.sum() + result.other_share == pytest.approx(1)
    assert result.flagged[plan.rows[plan.rows % 10 == 0]].all()
    assert result.flip_matrix.sum(axis=1) == pytest.approx(1)


def test_a_subset_that_the_user_checked(patterned):
    found, true, given = patterned
    at_random = np.where(np.random.default_rng(0).random(3_000) < 0.1, true, np.nan)
    result = estimate_noise_from_scores(found.scores, given, true_labels=at_random, random_state=0)
    assert inside(result.wrong_share_interval, (true != given).mean()) and "check_not_random" not in codes(result)
    suspects = np.where(found.suspicion > 0.5, true, np.nan)
    assert "check_not_random" in codes(estimate_noise_from_scores(found.scores, given, true_labels=suspects))


def test_a_check_works_where_the_scores_know_nothing():
    rng = np.random.default_rng(0)
    true = (rng.random(2_000) < 0.3).astype(int)
    given = flip(true, np.array([[0.9, 0.1], [0.3, 0.7]]), rng)
    result = checked(estimate_noise_from_scores(rng.random(2_000), given, random_state=0), true, size=400)
    assert inside(result.wrong_share_interval, (true != given).mean()) and "no_signal" not in codes(result)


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
    plan = estimate_noise_from_scores(data.scores, np.array(["fraud", "ok"])[data.given]).plan_check(3)
    with pytest.raises(InputError, match=message):
        plan.resolve(answers)
