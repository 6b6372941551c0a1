"""The decision rules. Each turns held-out cases into a `Decision`."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from demur._core.costs import cost_matrix
from demur._core.errors import InputError, listed
from demur._core.labels import positive_code
from demur._core.text import percent
from demur._core.validation import check_share
from demur.classifiers.decision import Cases, Decision
from demur.noise.binomial import upper_bound

# The shares of cases to answer that an error cap tries. Its confidence is split over them.
_COVERAGES = np.r_[0.02, 0.05, np.linspace(0.1, 1, 19)]


@dataclass(frozen=True, kw_only=True)
class LeastCost:
    """The least expected cost: by default the least error, with no abstention.

    `error_costs` maps each true class to the cost of getting it wrong, or is a matrix by true and predicted class.
    With `reject_cost`, the model abstains where that is cheaper than any answer.
    """

    error_costs: Any = None
    reject_cost: float | None = None

    def decide(self, cases: Cases) -> Decision:
        price = self.reject_cost
        if price is not None and not (isinstance(price, Real) and price > 0):
            raise InputError(f"reject_cost must be a number above 0, where an error costs 1, not {price!r}.")
        aim = "error" if self.error_costs is None and price is None else "cost"
        statement = f"Aims at the least true {aim}" + ("." if price is None else f", where abstaining costs {price:g}.")
        costs = cost_matrix(cases.held_out.classes, self.error_costs)
        return cases.decision(costs, np.inf if price is None else price, statement)


@dataclass(frozen=True)
class MinMax:
    """The least value of the larger of two classes' true error rates. It does not depend on the class shares."""

    def decide(self, cases: Cases) -> Decision:
        cuts, false_rate, true_rate = _roc(cases, "MinMax", 1)
        worse = np.maximum(false_rate, 1 - true_rate)
        statement = f"Aims at equal true error rates for both classes, of about {percent(worse.min())}."
        return cases.decision(_costs_for_cut(cuts[worse.argmin()], 1), np.inf, statement)


@dataclass(frozen=True)
class NeymanPearson:
    """The most true positives with the true false-positive rate under a cap, for two classes.

    With `confidence=None` the rate is aimed at the cap, and lands above it about half the time.
    """

    max_false_positive_rate: float
    _: KW_ONLY
    pos_label: Any = None
    confidence: float | None = 0.95

    def decide(self, cases: Cases) -> Decision:
        cap, held_out = check_share("max_false_positive_rate", self.max_false_positive_rate), cases.held_out
        positive = positive_code(held_out.classes, self.pos_label)
        cuts, rates, _ = _roc(cases, "NeymanPearson", positive)
        aim = f"the true false-positive rate for {listed([held_out.classes[positive]])} under {percent(cap)}"
        statement = f"Aims to keep {aim}, with no margin for chance."
        if self.confidence is not None:
            risk = 1 - check_share("confidence", self.confidence)
            cuts = cuts[np.unique(np.geomspace(2, len(cuts), 150).astype(int)) - 1]
            level = np.searchsorted(-cuts, -cases.posterior[:, positive], side="right")
            rates = held_out.false_positive_bounds(positive, level, len(cuts), risk)
            statement = _promise(f"Keeps {aim}", self.confidence, cases)
        # The true rate only rises as the cut falls, so any cut whose bound holds vouches for the stricter ones.
        passing = np.flatnonzero(rates <= cap)
        if not len(passing):
            statement = _failure(f"keep {aim}", rates.min(), "never predicts the positive class", cases)
            return cases.decision(_costs_for_cut(1.5, positive), np.inf, statement, met=False)
        return cases.decision(_costs_for_cut(cuts[passing[-1]], positive), np.inf, statement)


@dataclass(frozen=True)
class AbstainBudget:
    """The least true error while abstaining on at most this share of cases."""

    max_share: float
    _: KW_ONLY
    confidence: float = 0.95

    def decide(self, cases: Cases) -> Decision:
        budget, risk = check_share("max_share", self.max_share), 1 - check_share("confidence", self.confidence)
        doubt, weight = _doubt(cases), cases.mass.sum(axis=1)
        values, index = np.unique(doubt, return_inverse=True)
        above = 1 - np.bincount(index, weight).cumsum() / weight.sum()
        rows = weight.sum() ** 2 / (weight @ weight)
        passing = values[upper_bound(above.clip(0) * rows, rows, risk) <= budget]
        statement = f"Abstains on at most {percent(budget)} of cases, with {100 * self.confidence:g}% confidence."
        return cases.decision(_unit_costs(cases), passing[0] + 1e-12 if len(passing) else np.inf, statement)


@dataclass(frozen=True)
class ErrorCap:
    """Answer as many cases as possible while the true error among answered ones stays under a cap.

    The bound takes the worst case over the flip rates' intervals, and holds for all the thresholds tried at once. If no
    threshold passes, the model abstains on everything and warns.
    """

    max_error: float
    _: KW_ONLY
    confidence: float = 0.95

    def decide(self, cases: Cases) -> Decision:
        cap, risk = check_share("max_error", self.max_error), 1 - check_share("confidence", self.confidence)
        doubt = _doubt(cases)
        cuts = np.unique(np.quantile(doubt, _COVERAGES, method="higher")) + 1e-12
        cuts[-1] = np.inf
        bounds = cases.held_out.error_bounds(
            cases.posterior.argmax(axis=1), np.searchsorted(cuts, doubt), len(cuts), risk
        )
        # Other class shares can at worst weigh every error up, and every right answer down.
        odds = bounds * cases.shift.max() / cases.shift.min()
        bounds = odds / (odds + 1 - bounds)
        aim = f"the true error among answered cases under {percent(cap)}"
        if (bounds > cap).all():
            statement = _failure(f"keep {aim}", bounds.min(), "abstains on every case", cases)
            return cases.decision(_unit_costs(cases), -np.inf, statement, met=False)
        return cases.decision(
            _unit_costs(cases), cuts[bounds <= cap][-1], _promise(f"Keeps {aim}", self.confidence, cases)
        )


Rule = LeastCost | MinMax | NeymanPearson | AbstainBudget | ErrorCap


def _promise(what: str, confidence: float, cases: Cases) -> str:
    return (
        f"{what}, with {100 * confidence:g}% confidence. This assumes that new cases are like the training rows, that "
        f"the final model is no worse than its cross-validated parts, and that {cases.held_out.assumption}."
    )


def _failure(what: str, best: float, outcome: str, cases: Cases) -> str:
    advice = "" if cases.held_out.is_checked else " A spot check may narrow the doubt about the labels."
    return (
        f"These data cannot {what}: the least that can be promised is {percent(best)}. So the model {outcome}. "
        f"Raise the cap, lower the confidence or add rows.{advice}"
    )


def _doubt(cases: Cases) -> np.ndarray:
    return (cases.posterior @ _unit_costs(cases)).min(axis=1)


def _unit_costs(cases: Cases) -> np.ndarray:
    return 1 - np.eye(len(cases.shift))


def _roc(cases: Cases, rule: str, positive: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Falling cuts on the positive class's probability, and the true false- and true-positive rates above each."""
    if len(cases.shift) != 2:
        raise InputError(f"{rule} is for two classes, not {len(cases.shift)}. Use LeastCost(error_costs=...).")
    values, index = np.unique(-cases.posterior[:, positive], return_inverse=True)
    cuts = (np.r_[1.0, -values] + np.r_[-values, -1.0]) / 2
    rates = [np.r_[0, np.bincount(index, mass).cumsum()] / mass.sum() for mass in cases.mass.T]
    return cuts, rates[1 - positive], rates[positive]


def _costs_for_cut(cut: float, positive: int) -> np.ndarray:
    """Costs under which the positive class is predicted where its probability exceeds the cut."""
    costs = np.zeros((2, 2))
    costs[1 - positive, positive], costs[positive, 1 - positive] = cut, 1 - cut
    return costs
