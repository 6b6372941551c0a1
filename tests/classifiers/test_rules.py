"""Each rule's promise about true labels, by simulation."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, qmc
from simulated import assert_coverage, flip_matrix, further, gaussians
from sklearn.linear_model import LogisticRegression

from demur import DemurWarning, InputError, NoiseAwareClassifier, NoiseModel
from demur.rules import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson

RUNS = 140
QUICK_RUNS = 2
POINTS_PER_CLASS = 2**12


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Gaussian classes, how a model learns of their noise, and the rules that are tried on each fit."""

    rows: int
    distance: float
    rates: tuple[float, ...]
    prior: tuple[float, ...] = (0.7, 0.3)
    stated_rates: tuple[float, ...] | None = None
    checked_share: float = 0.0
    rules: tuple

    def fit(self, seed):
        train = gaussians(self.rows, seed, distance=self.distance, rates=self.rates, prior=self.prior)
        noise = "estimate" if self.stated_rates is None else NoiseModel.from_flip_matrix(flip_matrix(self.stated_rates))
        is_checked = np.arange(self.rows) < self.checked_share * self.rows
        answers = np.where(is_checked, train.true, np.nan) if is_checked.any() else None
        model = NoiseAwareClassifier(LogisticRegression(), noise=noise, cv=2, random_state=seed, n_jobs=1)
        return model.fit(train.X, train.given, true_labels=answers)

    def population(self):
        """Sobol points for each class in turn. They give a true rate to about 0.001, far inside any rule's margin."""
        classes = len(self.prior)
        cloud = norm.ppf(qmc.Sobol(classes, seed=0).random(POINTS_PER_CLASS))
        return np.concatenate([cloud + mean for mean in np.eye(classes) * self.distance / np.sqrt(2)])


@cache
def true_rates(setting, runs):
    """For each rule, a data frame with a row for each independent fit."""
    points = setting.population()
    true = np.repeat(np.arange(len(setting.prior)), POINTS_PER_CLASS)
    weight = np.array(setting.prior)[true] / POINTS_PER_CLASS
    found = {rule: [] for rule in setting.rules}
    with warnings.catch_warnings(action="ignore", category=DemurWarning):  # overlap, or a cap that one fit cannot meet
        for seed in range(runs):
            model = setting.fit(seed)
            posterior = model.predict_proba(points)
            for rule in setting.rules:
                decision = model.set_params(rule=rule).decision_
                predicted, abstained = decision.apply(posterior)
                wrong = predicted != true
                answered = weight[~abstained].sum()
                found[rule].append(
                    {
                        "met": decision.met,
                        "statement": decision.statement,
                        "abstained": 1 - answered,
                        "error": weight[wrong & ~abstained].sum() / answered if answered else 0.0,
                        "false_positives": wrong[true == 0].mean(),
                        "false_negatives": wrong[true == 1].mean(),
                    }
                )
    return {rule: pd.DataFrame(rows) for rule, rows in found.items()}


AIMED = NeymanPearson(0.05, confidence=None)
AIMED_AT_CLASS_0 = NeymanPearson(0.05, pos_label=0, confidence=None)
SETTINGS = {
    "mislabelled negatives": Setting(
        rows=12_000, distance=2.2, rates=(0.3, 0.0), rules=(ErrorCap(0.1), AbstainBudget(0.2), MinMax(), LeastCost())
    ),
    "estimated": Setting(
        rows=6_000, distance=3, rates=(0.1, 0.3), rules=(NeymanPearson(0.05), AIMED, AIMED_AT_CLASS_0)
    ),
    "clean, heavy overlap": Setting(rows=4_000, distance=1.0, rates=(0, 0), rules=(ErrorCap(0.2),)),
    "clean, overlap": Setting(rows=4_000, distance=1.7, rates=(0, 0), rules=(ErrorCap(0.08), NeymanPearson(0.1))),
    "known": Setting(
        rows=4_000, distance=2.2, rates=(0.1, 0.3), stated_rates=(0.1, 0.3), rules=(NeymanPearson(0.1), ErrorCap(0.12))
    ),
    "known, three classes": Setting(
        rows=4_000,
        distance=2.5,
        rates=(0.2, 0.05, 0.1),
        prior=(0.5, 0.3, 0.2),
        stated_rates=(0.2, 0.05, 0.1),
        rules=(ErrorCap(0.1), AbstainBudget(0.1)),
    ),
    "checked": Setting(
        rows=2_000, distance=1.7, rates=(0.3, 0.1), checked_share=0.25, rules=(ErrorCap(0.15), NeymanPearson(0.1))
    ),
}
# A promise is easy to keep by answering nothing, so each comes with a limit on the mean of what the rule gives up.
PROMISES = [
    ("mislabelled negatives", ErrorCap(0.1), "abstained", 0.6),
    ("mislabelled negatives", AbstainBudget(0.2), "error", 0.08),
    ("estimated", NeymanPearson(0.05), "false_negatives", 0.3),
    ("clean, heavy overlap", ErrorCap(0.2), "abstained", 0.75),
    ("clean, overlap", ErrorCap(0.08), "abstained", 0.75),
    ("clean, overlap", NeymanPearson(0.1), "false_negatives", 0.45),
    ("known", NeymanPearson(0.1), "false_negatives", 0.4),
    ("known", ErrorCap(0.12), "abstained", 0.6),
    ("known, three classes", ErrorCap(0.1), "abstained", 0.6),
    ("known, three classes", AbstainBudget(0.1), "error", 0.15),
    ("checked", ErrorCap(0.15), "abstained", 0.7),
    ("checked", NeymanPearson(0.1), "false_negatives", 0.6),
]
FURTHER_SETTINGS = {
    "clean, heavy overlap",
    "clean, overlap",
    "known, three classes",
    "checked",
    "mislabelled negatives",
}
few_or_many_runs = pytest.mark.parametrize("runs", [QUICK_RUNS, further(RUNS)])


def kept(rule, found):
    """For each fit, whether the rate that the rule caps is within its cap."""
    match rule:
        case ErrorCap():
            return found["error"] <= rule.max_error
        case NeymanPearson():
            return found["false_positives"] <= rule.max_false_positive_rate
        case AbstainBudget():
            return found["abstained"] <= rule.max_share


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rule", "price", "most"),
    [further(*promise) if promise[0] in FURTHER_SETTINGS else promise for promise in PROMISES],
    ids=str,
)
def test_a_promise_holds_as_often_as_it_says(name, rule, price, most):
    found = true_rates(SETTINGS[name], RUNS)[rule]
    assert_coverage(kept(rule, found))
    assert found["met"].mean() > 0.8
    assert found[price].mean() < most


@pytest.mark.parametrize(("name", "rule", "price", "most"), PROMISES, ids=str)
def test_a_promise_is_made_and_kept_on_a_few_fits(name, rule, price, most):
    found = true_rates(SETTINGS[name], QUICK_RUNS)[rule]
    assert found["met"].all()
    assert kept(rule, found).all()
    assert found[price].mean() < most + 0.05  # a mean of so few is rough


@pytest.mark.parametrize("runs", [QUICK_RUNS, further(RUNS)])
def test_after_a_spot_check_the_caps_assume_less_and_are_used(runs):
    found = true_rates(SETTINGS["checked"], runs)
    assert "nothing about how mistakes arise" in found[ErrorCap(0.15)]["statement"][0]
    assert found[NeymanPearson(0.1)]["false_positives"].mean() > 0.04


@few_or_many_runs
def test_neyman_pearson_without_a_confidence_aims_at_the_cap(runs):
    found = true_rates(SETTINGS["estimated"], runs)
    assert found[AIMED]["false_positives"].mean() == pytest.approx(0.05, abs=0.01)
    assert found[AIMED_AT_CLASS_0]["false_negatives"].mean() == pytest.approx(0.05, abs=0.015)


@few_or_many_runs
def test_minmax_equalises_the_true_error_rates(runs):
    setting = SETTINGS["mislabelled negatives"]
    found = true_rates(setting, runs)[MinMax()]
    best = norm.cdf(-setting.distance / 2)
    tolerance = 0.015 if runs == RUNS else 0.03
    assert found["false_positives"].mean() == pytest.approx(best, abs=tolerance)
    assert found["false_negatives"].mean() == pytest.approx(best, abs=tolerance)


@few_or_many_runs
def test_the_budget_is_used_and_lowers_the_error(runs):
    found = true_rates(SETTINGS["mislabelled negatives"], runs)
    assert found[AbstainBudget(0.2)]["abstained"].mean() > 0.185
    assert found[AbstainBudget(0.2)]["error"].mean() < 0.7 * found[LeastCost()]["error"].mean()


@pytest.mark.filterwarnings("ignore:The certified cut accepts only:demur.DemurWarning")
def test_a_cap_that_cannot_be_met_says_so():
    setting = SETTINGS["known"]
    model = setting.fit(0)
    with pytest.warns(DemurWarning, match="cannot keep the true error"):
        _, abstained = model.set_params(rule=ErrorCap(0.001)).predict(setting.population(), return_abstained=True)
    assert abstained.all()
    assert not model.decision_.met

    with pytest.warns(DemurWarning, match="never predicts the positive class"):
        labels = model.set_params(rule=NeymanPearson(0.0001)).predict(setting.population())
    assert not labels.any()
    assert not model.decision_.met


def test_rates_that_the_data_refute_earn_no_discount():
    """Taking 30% off the disagreement of these clean labels would pass every case, at an error of 19%."""
    rule = ErrorCap(0.15)
    setting = Setting(rows=8_000, distance=1.5, rates=(0, 0), stated_rates=(0.3, 0.3), rules=(rule,))
    found = true_rates(setting, 1)[rule].iloc[0]
    assert found["met"]
    assert 0.1 < found["abstained"] < 0.9
    assert 0 < found["error"] <= rule.max_error


def test_rules_that_need_a_positive_class_or_two_classes():
    data = gaussians(300, 0, rates=(0, 0, 0), prior=(0.5, 0.3, 0.2), distance=2)
    model = NoiseAwareClassifier(LogisticRegression(), noise=None)
    with pytest.raises(InputError, match="pos_label"):
        model.set_params(rule=NeymanPearson(0.1)).fit(data.X, np.where(data.given, "spam", "ham"))
    with pytest.raises(InputError, match="two classes"):
        model.set_params(rule=MinMax()).fit(data.X, data.given)
