"""What a rule buys, strict cuts, caps under a class prior, and figures by bin."""

import itertools
from functools import cache

import numpy as np
import pytest
from simulated import assert_coverage
from sklearn.linear_model import LogisticRegression

import demur
from demur.rules import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def data(rows, distance, seed=0, share=0.4):
    rng = np.random.default_rng(seed)
    true = rng.random(rows) < share
    X = rng.normal(distance * true)[:, None]
    return X, (true ^ (rng.random(rows) < np.where(true, 0.05, 0.2))) * 1, true


def fit(X, given, **parameters):
    model = demur.NoiseAwareClassifier(LogisticRegression(), random_mistakes=True, cv=2, random_state=0, n_jobs=1)
    return model.set_params(**parameters).fit(X, given)


@pytest.mark.parametrize(
    "rule", [LeastCost(reject_cost=0.1), MinMax(), NeymanPearson(0.03), AbstainBudget(0.2), ErrorCap(0.08)], ids=str
)
def test_every_rule_states_the_efficiency_that_it_has_on_new_cases(rule):
    model = fit(*data(10_000, 3)[:2], rule=rule)
    X, _, true = data(100_000, 3, seed=1)
    labels, abstained = model.predict(X, return_abstained=True)
    efficiency = np.bincount(true, (labels == true) & ~abstained) / np.bincount(true)
    decision = model.decision_
    low, high = decision.efficiency_interval.T
    assert ((low < efficiency) & (efficiency < high) & (high < low + 0.08)).all()
    assert f"{decision.efficiency[1]:.1%}" in decision.statement


def test_with_trusted_labels_the_efficiency_is_the_out_of_fold_recall():
    X, _, true = data(500, 2)
    model = fit(X, true, noise=None)
    predicted, _ = model.decision_.apply(model.held_out_.posterior)
    assert model.decision_.efficiency == pytest.approx(np.bincount(true, predicted == true) / np.bincount(true))


def test_a_certified_cut_that_accepts_almost_nothing_points_to_the_uncertified_one():
    X, given, _ = data(20_000, 8)
    with pytest.warns(demur.DemurWarning, match=r"accepts only \d\.\d%.*confidence=None.*accepts (9\d|100)") as raised:
        model = fit(X, given, rule=NeymanPearson(0.001))
    assert "rule_not_met" in [warning.message.code for warning in raised]
    assert model.set_params(rule=NeymanPearson(0.001, confidence=None)).decision_.efficiency[1] > 0.95


@pytest.mark.filterwarnings("error::demur.DemurWarning")
def test_a_useful_cut_does_not_warn():
    assert fit(*data(4000, 4)[:2], rule=NeymanPearson(0.05)).decision_.efficiency[1] > 0.9


def test_an_error_cap_is_usable_under_a_class_prior():
    decision = fit(*data(4000, 3)[:2], rule=ErrorCap(0.1), class_prior={0: 0.98, 1: 0.02}).decision_
    assert decision.met
    assert decision.abstention_rate < 0.01


def test_an_uncertified_error_cap_lands_near_the_cap():
    model = fit(*data(20_000, 2.5)[:2], rule=ErrorCap(0.05, confidence=None))
    X, _, true = data(100_000, 2.5, seed=1)
    labels, abstained = model.predict(X, return_abstained=True)
    assert np.mean((labels != true)[~abstained]) == pytest.approx(0.05, abs=0.02)
    assert "no margin for chance" in model.decision_.statement


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "noise", "cap"),
    [(0.1, "estimate", 0.06), (0.85, demur.NoiseModel.from_flip_rates([0.2, 0.05]), 0.05)],
)
def test_an_error_cap_holds_under_a_class_prior(share, noise, cap):
    X, _, true = data(50_000, 2.5, seed=999, share=share)
    errors = []
    for seed in range(60):
        model = fit(*data(8000, 2.5, seed)[:2], noise=noise, rule=ErrorCap(cap), class_prior=[1 - share, share])
        labels, abstained = model.predict(X, return_abstained=True)
        if model.decision_.met:
            errors.append(np.mean((labels != true)[~abstained]))
    assert len(errors) >= 20
    assert np.sum(np.array(errors) > cap) <= 3


def by_energy(rows, seed):
    rng = np.random.default_rng(seed)
    true = rng.random(rows) < 0.4
    energy = rng.random(rows)
    X = rng.normal(np.where(energy < 0.5, 2.5, 6) * true)[:, None]
    return X, (true ^ (rng.random(rows) < np.where(true, 0.05, 0.2))) * 1, true, energy


def test_each_bin_has_its_efficiency_and_a_cut_that_keeps_the_cap_there():
    X, given, _, energy = by_energy(20_000, 0)
    model = fit(X, given, rule=NeymanPearson(0.05))
    table = demur.by_bin(model, energy, bins=[0, 0.5, 1]).xs(1, level="class")
    X, _, true, energy = by_energy(100_000, 1)
    chance = model.predict_proba(X)[:, 1]
    for inside, (_, row) in zip([energy <= 0.5, energy > 0.5], table.iterrows(), strict=True):
        assert row["efficiency_low"] <= model.predict(X[inside & true]).mean() <= row["efficiency_high"]
        assert row["bin_efficiency_low"] <= np.mean(chance[inside & true] > row["cut"]) <= row["bin_efficiency_high"]
        assert np.mean(chance[inside & ~true] > row["cut"]) < 0.05
    assert (table["bin_efficiency"] > [0.6, 0.95]).all()
    assert table["efficiency"].iloc[0] < table["efficiency"].iloc[1] - 0.1


def test_the_cuts_of_a_reject_cost_are_chows():
    X, given, _, energy = by_energy(1000, 0)
    table = demur.by_bin(fit(X, given, reject_cost=0.2), energy, bins=2)
    assert table["cut"].to_numpy() == pytest.approx(0.8)


def test_rates_that_differ_by_bin_are_found_and_a_thin_bin_has_none():
    rng = np.random.default_rng(0)
    true = rng.random(8000) < 0.3
    energy = np.r_[rng.random(7995), [1.5] * 4, np.nan]
    given = true & (rng.random(8000) > np.where(energy < 0.5, 0.3, 0.1))
    found = demur.estimate_noise_from_scores(rng.normal(6 * true), given, random_state=0)
    table = demur.by_bin(found, energy, bins=[0, 0.5, 1, 2]).xs(True, level="class")
    assert table["flip_rate"].to_numpy() == pytest.approx([0.3, 0.1, np.nan], abs=0.03, nan_ok=True)


def with_a_pattern(rows, seed):
    """Above an energy of 0.5, the positives that look least like it are labelled negative."""
    rng = np.random.default_rng(seed)
    true = rng.random(rows) < 0.4
    energy = rng.random(rows)
    X = rng.normal(2.5 * true)[:, None]
    given = (true & ~((energy > 0.5) & (X[:, 0] < 2.3))) ^ (rng.random(rows) < 0.03)
    return X, given, true, energy


@cache
def checked_with_a_pattern(seed):
    X, given, true, _ = with_a_pattern(2000, seed)
    found = demur.estimate_noise_from_scores(X[:, 0], given, random_state=0)
    plan = found.plan_check(200, checkers_right=True, random_state=seed)
    return plan.resolve(true[plan.rows])


@cache
def checked_bins_hold(seed):
    _, given, true, energy = with_a_pattern(2000, seed)
    row = demur.by_bin(checked_with_a_pattern(seed), energy, bins=[0, 0.5, 1]).xs(True, level="class").iloc[1]
    upper = energy > 0.5
    figures = {"flip_rate": ~given[upper & true], "contamination": ~true[upper & given], "true_prior": true[upper]}
    assert row["true_prior_high"] - row["true_prior_low"] < 0.25
    return {name: row[f"{name}_low"] <= rows.mean() <= row[f"{name}_high"] for name, rows in figures.items()}


@pytest.mark.slow
@pytest.mark.parametrize("figure", ["flip_rate", "contamination", "true_prior"])
def test_the_bins_of_a_checked_estimate_cover_whatever_the_mistakes(figure):
    assert_coverage(checked_bins_hold(seed)[figure] for seed in itertools.count())


@cache
def checked_efficiencies_hold(seed):
    X, given, _, energy = with_a_pattern(2000, seed)
    model = fit(X, given, noise=checked_with_a_pattern(seed), reject_cost=0.3)
    row = demur.by_bin(model, energy, bins=[0, 0.5, 1]).xs(True, level="class").iloc[1]
    labels, abstained = model.predict(np.random.default_rng(seed).normal(2.5, size=(20_000, 1)), return_abstained=True)
    efficiency = np.mean(labels & ~abstained)
    low, high = model.decision_.efficiency_interval[1]
    assert high - low < 0.35
    return {"whole": low <= efficiency <= high, "bin": row["efficiency_low"] <= efficiency <= row["efficiency_high"]}


@pytest.mark.slow
@pytest.mark.parametrize("part", ["whole", "bin"])
def test_the_efficiency_after_a_check_covers_whatever_the_mistakes(part):
    assert_coverage(checked_efficiencies_hold(seed)[part] for seed in itertools.count())


def test_a_bin_without_a_checked_row_could_hold_anything():
    X, given, true, _ = with_a_pattern(2000, 0)
    plan = demur.estimate_noise_from_scores(X[:, 0], given, random_state=0).plan_check(200, random_state=0)
    found = plan.resolve(true[plan.rows])
    is_drawn = np.isin(np.arange(2000), plan.rows)
    bins = {"values": is_drawn | (np.arange(2000) < 1000), "bins": [-1, 0, 1]}
    unchecked = demur.by_bin(found, **bins).iloc[:2]
    of_model = demur.by_bin(fit(X, given, noise=found, rule=ErrorCap(0.2)), **bins).iloc[:2]
    for table, name in [(unchecked, "flip_rate"), (unchecked, "true_prior"), (of_model, "efficiency")]:
        assert table[[f"{name}_low", f"{name}_high"]].to_numpy() == pytest.approx(np.tile([0, 1], (2, 1)), abs=1e-6)
    assert unchecked[["flip_rate", "contamination", "true_prior"]].isna().all(axis=None)
    assert not of_model["met"].any()


@pytest.mark.parametrize(
    ("values", "bins", "message"),
    [(np.arange(5), 2, "values"), (["a"] * 1000, 2, "a number"), (np.arange(1000), [3, 1], "rising edges")],
)
def test_bad_values_or_bins_are_refused(values, bins, message):
    with pytest.raises(demur.InputError, match=message):
        demur.by_bin(fit(*data(1000, 3)[:2]), values, bins=bins)
