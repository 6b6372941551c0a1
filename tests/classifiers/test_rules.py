"""Each rule's promise about true labels, by simulation."""

import warnings
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
import pytest
from scipy.stats import norm, qmc
from simulated import assert_coverage, assert_mean, flip_matrix, gaussians
from sklearn.linear_model import LogisticRegression

from demur import DemurWarning, InputError, NoiseAwareClassifier, NoiseModel
from demur.rules import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson

POINTS_PER_CLASS = 2**12


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Gaussian classes, and how a model learns of their noise."""

    rows: int
    distance: float
    rates: tuple[float, ...]
    prior: tuple[float, ...] = (0.7, 0.3)
    stated_rates: tuple[float, ...] | None = None
    checked_share: float = 0.0

    def fit(self, seed):
        train = gaussians(self.rows, seed, distance=self.distance, rates=self.rates, prior=self.prior)
        noise = "estimate" if self.stated_rates is None else NoiseModel.from_flip_matrix(flip_matrix(self.stated_rates))
        is_checked = np.arange(self.rows) < self.checked_share * self.rows
        answers = np.where(is_checked, train.true, np.nan) if is_checked.any() else None
        model = NoiseAwareClassifier(LogisticRegression(), noise=noise, cv=2, random_state=seed, n_jobs=1)
        return model.set_params(random_mistakes=True).fit(train.X, train.given, true_labels=answers)


@cache
def population(setting):
    """Sobol points for each class in turn. They give a true rate to about 0.001, far inside any rule's margin."""
    classes = len(setting.prior)
    cloud = norm.ppf(qmc.Sobol(classes, seed=0).random(POINTS_PER_CLASS))
    return np.concatenate([cloud + mean for mean in np.eye(classes) * setting.distance / np.sqrt(2)])


class Outcome(NamedTuple):
    """What a rule says after one fit, and its true rates on the population."""

    met: bool
    statement: str
    abstained: float
    error: float
    false_positives: float
    false_negatives: float


@cache
def fitted(setting, seed):
    """Every rule is tried on the same fits."""
    model = setting.fit(seed)
    return model, model.predict_proba(population(setting))


@cache
def outcome(setting, rule, seed):
    with warnings.catch_warnings(action="ignore", category=DemurWarning):  # overlap, or a cap that one fit cannot meet
        model, posterior = fitted(setting, seed)
        decision = model.set_params(rule=rule).decision_
    predicted, abstained = decision.apply(posterior)
    true = np.repeat(np.arange(len(setting.prior)), POINTS_PER_CLASS)
    weight = np.array(setting.prior)[true] / POINTS_PER_CLASS
    wrong = predicted != true
    answered = weight[~abstained].sum()
    return Outcome(
        met=decision.met,
        statement=decision.statement,
        abstained=1 - answered,
        error=weight[wrong & ~abstained].sum() / answered if answered else 0.0,
        false_positives=wrong[true == 0].mean(),
        false_negatives=wrong[true == 1].mean(),
    )


def runs(name, rule, figure):
    """One figure of a rule's outcome, in independent fits without end."""
    return (getattr(outcome(SETTINGS[name], rule, seed), figure) for seed in count())


SETTINGS = {
    "mislabelled negatives": Setting(rows=12_000, distance=2.2, rates=(0.3, 0.0)),
    "estimated": Setting(rows=6_000, distance=3, rates=(0.1, 0.3)),
    "clean, heavy overlap": Setting(rows=4_000, distance=1.0, rates=(0, 0)),
    "clean, overlap": Setting(rows=4_000, distance=1.7, rates=(0, 0)),
    "known": Setting(rows=4_000, distance=2.2, rates=(0.1, 0.3), stated_rates=(0.1, 0.3)),
    "known, three classes": Setting(
        rows=4_000, distance=2.5, rates=(0.2, 0.05, 0.1), prior=(0.5, 0.3, 0.2), stated_rates=(0.2, 0.05, 0.1)
    ),
    "checked": Setting(rows=2_000, distance=1.7, rates=(0.3, 0.1), checked_share=0.25),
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


def capped(rule):
    """The figure that a rule caps, and its cap."""
    match rule:
        case ErrorCap():
            return "error", rule.max_error
        case NeymanPearson():
            return "false_positives", rule.max_false_positive_rate
        case AbstainBudget():
            return "abstained", rule.max_share


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rule", "price", "most"), PROMISES, ids=str)
def test_a_promise_holds_as_often_as_it_says(name, rule, price, most):
    figure, cap = capped(rule)
    assert_coverage(rate <= cap for rate in runs(name, rule, figure))
    assert_coverage(runs(name, rule, "met"), promised=0.9)
    assert_mean(runs(name, rule, price), below=most)


@pytest.mark.slow
def test_after_a_spot_check_the_caps_assume_less_and_are_used():
    assert "nothing about how mistakes arise" in next(runs("checked", ErrorCap(0.15), "statement"))
    assert_mean(runs("checked", NeymanPearson(0.1), "false_positives"), above=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("positive", "figure", "tolerance"), [(None, "false_positives", 0.01), (0, "false_negatives", 0.015)]
)
def test_neyman_pearson_without_a_confidence_aims_at_the_cap(positive, figure, tolerance):
    rule = NeymanPearson(0.05, pos_label=positive, confidence=None)
    assert_mean(runs("estimated", rule, figure), above=0.05 - tolerance, below=0.05 + tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("figure", ["false_positives", "false_negatives"])
def test_minmax_equalises_the_true_error_rates(figure):
    best = norm.cdf(-SETTINGS["mislabelled negatives"].distance / 2)
    assert_mean(runs("mislabelled negatives", MinMax(), figure), above=best - 0.015, below=best + 0.015)


@pytest.mark.slow
def test_the_budget_is_used_and_lowers_the_error():
    name, rule = "mislabelled negatives", AbstainBudget(0.2)
    assert_mean(runs(name, rule, "abstained"), above=0.185)
    errors = zip(runs(name, rule, "error"), runs(name, LeastCost(), "error"), strict=True)
    assert_mean((with_budget - 0.7 * without for with_budget, without in errors), below=0)


@pytest.mark.filterwarnings("ignore:The certified cut accepts only:demur.DemurWarning")
def test_a_cap_that_cannot_be_met_says_so():
    setting = SETTINGS["known"]
    model = setting.fit(0)
    with pytest.warns(DemurWarning, match="cannot keep the true error"):
        _, abstained = model.set_params(rule=ErrorCap(0.001)).predict(population(setting), return_abstained=True)
    assert abstained.all()
    assert not model.decision_.met

    with pytest.warns(DemurWarning, match="never predicts the positive class"):
        labels = model.set_params(rule=NeymanPearson(0.0001)).predict(population(setting))
    assert not labels.any()
    assert not model.decision_.met


def test_rates_that_the_data_refute_earn_no_discount():
    """Taking 30% off the disagreement of these clean labels would pass every case, at an error of 19%."""
    rule = ErrorCap(0.15)
    setting = Setting(rows=8_000, distance=1.5, rates=(0, 0), stated_rates=(0.3, 0.3))
    found = outcome(setting, rule, 0)
    assert found.met
    assert 0.1 < found.abstained < 0.9
    assert 0 < found.error <= rule.max_error


def test_rules_that_need_a_positive_class_or_two_classes():
    data = gaussians(300, 0, rates=(0, 0, 0), prior=(0.5, 0.3, 0.2), distance=2)
    model = NoiseAwareClassifier(LogisticRegression(), noise=None)
    with pytest.raises(InputError, match="pos_label"):
        model.set_params(rule=NeymanPearson(0.1)).fit(data.X, np.where(data.given, "spam", "ham"))
    with pytest.raises(InputError, match="two classes"):
        model.set_params(rule=MinMax()).fit(data.X, data.given)
