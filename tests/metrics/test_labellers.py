"""Two labellers compared by looks at their disagreements."""

from functools import cache, partial
from itertools import combinations, count

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import betabinom
from simulated import assert_coverage, assert_mean, codes, slipped

import demur

plan_right = partial(demur.plan_comparison, checkers_right=True)


def labellers(rows, seed, *, errors=(0.08, 0.14), shared=0.05, prior=(0.6, 0.3, 0.1)):
    """The true labels, and those of labellers with these error rates, who also share some mistakes."""
    rng = np.random.default_rng(seed)
    classes = len(prior)
    true = rng.choice(classes, rows, p=prior)
    believed = np.where(rng.random(rows) < shared, (true + 1) % classes, true)
    slips = [rng.random(rows) < rate * (1 + (true == 1)) for rate in errors]
    return true, *(np.where(slip, (believed + rng.integers(1, classes, rows)) % classes, believed) for slip in slips)


def holds(figure, value):
    return figure.low - 1e-12 <= value <= figure.high + 1e-12


def test_seven_looks_in_eight_go_to_disagreements_in_any_first_part():
    _, a, b = labellers(3000, 0)
    rows = plan_right(a, b, size=160).rows
    assert len(set(rows)) == 160
    assert [(a != b)[rows[:size]].sum() for size in (8, 40, 160)] == [7, 35, 140]


def test_looks_go_to_agreements_once_the_disagreements_run_out():
    true, a, b = labellers(300, 0)
    plan = plan_right(a, b)
    compared = plan.resolve(true[plan.rows])
    exact = (a == true).mean() - (b == true).mean()
    assert (compared.checked, compared.checked_disagreements) == (150, (a != b).sum())
    assert compared.difference == pytest.approx((exact, exact, exact))


def test_a_longer_plan_begins_with_the_shorter_one():
    _, a, b = labellers(1000, 0)
    plan = plan_right(a, b, size=30, random_state=4)
    assert plan.extend(20).rows[:30].tolist() == plan.rows.tolist()
    assert plan.extend(20).rows.tolist() == plan_right(a, b, size=50, random_state=4).rows.tolist()
    assert plan.rows.tolist() != plan_right(a, b, size=30, random_state=5).rows.tolist()


def test_the_values_are_the_stratified_means_and_the_interval_is_the_mid_p_one():
    a = np.zeros(1000, int)
    b = (np.arange(1000) < 200).astype(int)
    plan = plan_right(a, b, size=40)
    differ = b[plan.rows] == 1
    answers = np.zeros(40, int)
    answers[np.flatnonzero(differ)[:7]] = 1  # B is right in 7 of 35 disagreements
    answers[np.flatnonzero(~differ)[:1]] = 1  # both are wrong in 1 of 5 agreements
    compared = plan.resolve(answers)
    assert (compared.a.value, compared.b.value) == pytest.approx((0.64 + 0.16, 0.64 + 0.04))
    assert compared.difference.value == pytest.approx(0.12)

    wins = np.arange(166)  # of A, among the unchecked disagreements
    low = wins[(betabinom.cdf(wins, 165, 28, 7) + betabinom.cdf(wins, 165, 28, 8)) / 2 >= 0.025][0]
    high = wins[(betabinom.cdf(wins, 165, 28, 7) + betabinom.cdf(wins, 165, 29, 7)) / 2 >= 0.975][0]
    expected = [(2 * (28 + end) - 200) / 1000 for end in (low, high)]
    assert compared.difference[1:] == pytest.approx(expected, abs=0.005)  # each row is a step of 0.002


def test_a_clean_sweep_leaves_room_for_the_unchecked_rows():
    true, _, b = labellers(3000, 0, shared=0)
    plan = plan_right(true, b)
    compared = plan.resolve(true[plan.rows])
    assert compared.a.value == compared.a.high == 1
    assert compared.a.low < 0.95
    assert compared.difference.low < compared.difference.value == pytest.approx((b != true).mean())


def test_an_undecided_or_skipped_row_widens_both_ends():
    true, a, b = labellers(3000, 0)
    plan = plan_right(a, b)
    answers = true[plan.rows].astype(object)
    sure = plan.resolve(answers).difference
    answers[10:30] = "?"
    unsure = plan.resolve(answers).difference
    answers[10:30] = None
    with pytest.warns(demur.DemurWarning, match="20 before the last answer"):
        skipped = plan.resolve(answers).difference
    assert unsure.low < sure.low < sure.high < unsure.high
    assert skipped == unsure


def test_a_gap_counts_against_its_labeller_and_a_row_without_labels_is_left_out():
    plan = plan_right(["x", "y", None, None, "y"], ["x", "x", "y", None, "y"])
    with pytest.warns(demur.DemurWarning, match="'A' has no label in 1 of"):
        compared = plan.resolve({0: "x", 1: "y", 2: "y", 4: "other"})
    assert (compared.rows, compared.a.value, compared.b.value) == (4, 0.5, 0.5)
    assert codes(compared) == {"labeller_gaps"}
    assert "equally many" in str(compared)


def test_the_wording_names_the_better_one_only_when_the_interval_does():
    true, a, b = labellers(3000, 0)
    table = pd.DataFrame({"<old>": b, "new": a})
    plan = plan_right(table["<old>"], table["new"])
    compared = plan.resolve(true[plan.rows])
    assert compared.better == "new"
    assert str(compared).startswith(f"new is more accurate than <old>, by {-100 * compared.difference.value:.1f}")
    assert "<old>" not in compared._repr_html_()
    early = plan.resolve({row: true[row] for row in plan.rows[:3]})
    assert early.better is None
    assert str(early).startswith("The answers do not show which is better.")


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (["x", "y"], ["x"], "one value for each of the 2 rows"),
        (["x", "y"], [None, None], "'B' has no label in any row"),
        (["no", "yes"], ["0", "1"], "the same names"),
        (["no", "yes"], [0, 1], "mix text and other values"),
    ],
)
def test_columns_that_cannot_be_compared_are_refused(a, b, message):
    with pytest.raises(demur.InputError, match=message):
        plan_right(a, b)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(rows=st.integers(30, 400), size=st.integers(1, 400), seed=st.integers(0, 99))
def test_the_figures_are_ordered_consistent_and_exact_after_a_census(rows, size, seed):
    true, a, b = labellers(rows, seed)
    plan = plan_right(a, b, size=size, random_state=seed)
    compared = plan.resolve(true[plan.rows])
    for figure in (compared.a, compared.b):
        assert 0 <= figure.low <= figure.value <= figure.high <= 1
    assert compared.difference.value == pytest.approx(compared.a.value - compared.b.value)
    assert max(map(abs, compared.difference)) <= (a != b).mean() + 1e-10  # the figures are rounded
    if size >= rows:
        assert compared.a == pytest.approx([(a == true).mean()] * 3)


@pytest.mark.slow
@pytest.mark.parametrize("has_third_opinion", [False, True])
def test_the_intervals_cover_and_are_near_those_of_looks_at_disagreements_alone(has_third_opinion):
    true, a, b, third = labellers(3000, 1, errors=(0.05, 0.09, 0.1))
    gain = (a == true).astype(int) - (b == true)

    @cache
    def compared(seed):
        plan = plan_right(a, b, given=third if has_third_opinion else None, random_state=seed)
        return plan.resolve(true[plan.rows])

    assert_coverage(holds(compared(seed).difference, gain.mean()) for seed in count())
    assert_coverage(holds(compared(seed).a, (a == true).mean()) for seed in count())

    differ = a != b
    by_hand = 2 * 1.96 * differ.mean() * gain[differ].std() * np.sqrt(1 / 150 - 1 / differ.sum())
    widths = (compared(seed).difference.high - compared(seed).difference.low for seed in count())
    assert_mean(widths, below=(0.95 if has_third_opinion else 1.15) * by_hand)


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "slips"), [((0.6, 0.3, 0.1), 0), ((0.6, 0.3, 0.1), 0.1), ((0.7, 0.3), 0.1)])
def test_by_default_the_intervals_cover_whether_or_not_the_checker_slips(prior, slips):
    true, a, b = labellers(3000, 1, errors=(0.03, 0.12), prior=prior)

    @cache
    def compared(seed):
        plan = demur.plan_comparison(a, b, random_state=seed)
        rng = np.random.default_rng(seed)
        shift = (rng.random(150) < slips) * rng.integers(1, len(prior), 150)
        return plan.resolve((true[plan.rows] + shift) % len(prior))

    assert_coverage(holds(compared(seed).difference, (a == true).mean() - (b == true).mean()) for seed in count())
    assert_coverage(holds(compared(seed).a, (a == true).mean()) for seed in count())
    assert_coverage(holds(compared(seed).b, (b == true).mean()) for seed in count())


def test_allowing_for_slips_widens_the_difference_and_is_said():
    true, a, b = labellers(3000, 0, errors=(0.03, 0.12))
    plans = demur.plan_comparison(a, b), plan_right(a, b)
    fallible, right = (plan.resolve([*true[plan.rows[:-2]].tolist(), "?", "other"]) for plan in plans)
    assert fallible.better == "A"
    assert fallible.difference.value > right.difference.value
    assert np.ptp(fallible.difference) > np.ptp(right.difference)
    assert "slips" in str(fallible)
    assert "take the answers as right" in str(right)
    assert plans[0].resolve({plans[0].rows[0]: "?"}).better is None


def test_one_row_in_nine_is_a_second_look_at_an_agreement_long_after_the_first():
    _, a, b = labellers(3000, 0)
    rows = pd.Series(demur.plan_comparison(a, b, size=300).rows)
    again = rows[rows.duplicated()]
    assert len(again) == 31
    assert (a == b)[again].all()
    assert min(turn - rows.eq(row).idxmax() for turn, row in again.items()) >= 24
    assert rows.unique().tolist() == plan_right(a, b, size=269).rows.tolist()


def test_a_mapping_gives_no_second_looks_and_their_lack_skips_nothing():
    true, a, b = labellers(3000, 0)
    plan = demur.plan_comparison(a, b)
    by_position = plan.resolve({row: true[row] for row in plan.rows})
    blanked = plan.resolve(np.where(pd.Index(plan.rows).duplicated(), None, true[plan.rows]))
    assert (by_position.checked, by_position.a, by_position.warnings) == (len(set(plan.rows)), blanked.a, [])


def test_second_looks_keep_slips_out_of_an_accuracy():
    true, a, b = labellers(3000, 1, errors=(0.03, 0.12), prior=(0.7, 0.3))

    def error(seed):
        plan = demur.plan_comparison(a, b, size=400, random_state=seed)
        return plan.resolve(slipped(true[plan.rows], 0.1, 2, np.random.default_rng(seed))).a.value - (a == true).mean()

    assert abs(np.mean([error(seed) for seed in range(12)])) < 0.03


def test_many_labellers_are_ranked_exactly_by_a_census_and_with_open_ranks_before():
    true, *columns = labellers(1500, 0, errors=(0.1, 0.02, 0.1, 0.3))
    table = pd.DataFrame(dict(zip(["one", "best", "twin", "worst"], columns, strict=True)))
    plan = plan_right(table)
    compared = plan.resolve(true[plan.rows])
    ranks = compared.ranking[["best_rank", "worst_rank"]].T.to_dict("list")
    assert ranks == {"best": [1, 1], "one": [2, 3], "twin": [2, 3], "worst": [4, 4]}
    assert str(compared).startswith("best is more accurate than each of the other 3.")
    assert compared.difference == tuple(compared.differences.loc["one", "best"])
    assert "It may be any of" in str(plan.resolve({row: true[row] for row in plan.rows[:5]}))

    table.loc[:99, ["one", "twin"]] = None
    census = plan_right(*(table[name].astype(object) for name in table), size=1500)
    with pytest.warns(demur.DemurWarning, match="no label in 100"):
        exact = census.resolve(true[census.rows]).ranking.loc[list(table)]
    assert exact["low"].tolist() == exact["high"].tolist() == pytest.approx(table.eq(true, axis=0).mean().tolist())


@pytest.mark.slow
def test_the_differences_of_many_labellers_hold_together():
    true, *columns = labellers(3000, 1, errors=(0.05, 0.06, 0.1, 0.1))
    truth = [(one == true).mean() - (other == true).mean() for one, other in combinations(columns, 2)]

    def all_hold(seed):
        plan = plan_right(*columns, random_state=seed)
        differences = plan.resolve(true[plan.rows]).differences
        return ((differences["low"] <= truth) & (differences["high"] >= truth)).all()

    assert_coverage(map(all_hold, count()))
