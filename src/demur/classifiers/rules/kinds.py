"""The rules of `demur.rules`: those that aim at a figure, and those that promise a bound on one."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from demur._core.errors import InputError, listed
from demur._core.interval import upper_bound
from demur._core.labels import positive_code
from demur._core.text import percent
from demur._core.validation import PerClass, check_share, cost_matrix
from demur.classifiers.rules.bounds import error_bounds_under_prior, false_positive_bounds
from demur.classifiers.rules.decision import Cases, Decision, costs_for_cut, true_roc
from demur.metrics.truth import Truth

# The shares of cases to answer that an error cap tries. Its risk is split over them, so more would widen each bound.
_ANSWERED_SHARES = np.concatenate([[0.02, 0.05], np.linspace(0.1, 1, 19)])
# The most cuts whose false-positive rate is bounded, which limits the time. They are closest where that rate is low.
_MOST_BOUNDED_CUTS = 150
_ROUNDING_MARGIN = 1e-12  # keeps a case that lies exactly on a threshold answered, however its cost is rounded
_CUT_ABOVE_ALL = 1.5  # no probability exceeds it


@dataclass(frozen=True, kw_only=True)
class LeastCost:
    """The least expected cost: by default the least error, with no abstention.

    Parameters
    ----------
    error_costs : dict or array-like of shape (n_classes, n_classes), optional
        The cost of getting each true class wrong, or a matrix by true and predicted class. By default each is 1.
    reject_cost : float, optional
        The price of abstaining. The model abstains where that is cheaper than any answer, and by default never.

    References
    ----------
    Chow (1970), "On optimum recognition error and reject tradeoff", IEEE Transactions on Information Theory.

    Examples
    --------
    >>> from demur import NoiseAwareClassifier
    >>> X = np.random.default_rng(0).random((100, 2))
    >>> y = np.where(X.sum(axis=1) > 1.1, "fraud", "ok")
    >>> rule = LeastCost(error_costs={"fraud": 5, "ok": 1}, reject_cost=0.2)
    >>> NoiseAwareClassifier(noise=None, rule=rule, cv=2).fit(X, y).decision_.costs.tolist()
    [[0.0, 5.0], [1.0, 0.0]]
    """

    error_costs: PerClass | None = None
    reject_cost: float | None = None

    def decide(self, cases: Cases) -> Decision:
        """Set the rule on a model's held-out rows. This is internal machinery: read the model's `decision_` instead.

        Parameters
        ----------
        cases : Cases
            The model's out-of-fold rows. This type is internal, and may change.

        Returns
        -------
        Decision
            The rule as set on these rows.
        """
        price = self.reject_cost
        if price is not None and not (isinstance(price, Real) and price > 0):
            raise InputError(f"reject_cost must be a number above 0, where an error costs 1, not {price!r}.")
        costs = cost_matrix(cases.held_out.classes, self.error_costs)
        statement = least_cost_statement(cases.truth, reject_cost=price, has_costs=self.error_costs is not None)
        return cases.decision(costs=costs, abstain_above=np.inf if price is None else price, statement=statement)


def least_cost_statement(truth: Truth, *, reject_cost: float | None, has_costs: bool) -> str:
    """The statement of a model that aims at the least expected cost."""
    if reject_cost is not None:
        return truth.aiming(f"Aims at the least {truth.true} cost, where abstaining costs {reject_cost:g}.")
    return truth.aiming(f"Aims at the least {truth.true} {'cost' if has_costs else 'error'}.")


@dataclass(frozen=True)
class MinMax:
    """The least value of the larger of two classes' true error rates. It does not depend on the class shares.

    References
    ----------
    Blanchard, Flaska, Handy, Pozzi and Scott (2016), "Classification with asymmetric label noise: consistency and
    maximal denoising", Electronic Journal of Statistics.

    Examples
    --------
    >>> from demur import NoiseAwareClassifier
    >>> X = np.random.default_rng(0).random((100, 2))
    >>> model = NoiseAwareClassifier(noise=None, rule=MinMax(), cv=2).fit(X, X.sum(axis=1) > 1.1)
    >>> model.predict([[0.1, 0.2], [0.9, 0.8]]).tolist()
    [False, True]
    """

    def decide(self, cases: Cases) -> Decision:
        """Set the rule on a model's held-out rows. This is internal machinery: read the model's `decision_` instead.

        Parameters
        ----------
        cases : Cases
            The model's out-of-fold rows. This type is internal, and may change.

        Returns
        -------
        Decision
            The rule as set on these rows.
        """
        roc = true_roc(cases, positive=1, rule_name="MinMax")
        larger_error = np.maximum(roc.false_positive_rate, 1 - roc.true_positive_rate)
        best = larger_error.argmin()
        truth = cases.truth
        level = f", estimated at {percent(larger_error[best])}" if truth.is_backed else ""
        aim = f"Aims at equal {truth.true} error rates for both classes{level}."
        return cases.decision(costs=costs_for_cut(roc.cuts[best], positive=1), statement=truth.aiming(aim))


@dataclass(frozen=True)
class NeymanPearson:
    """The most true positives with the true false-positive rate under a cap, for two classes.

    If no threshold keeps the cap, the model never predicts the positive class, and warns.

    Parameters
    ----------
    max_false_positive_rate : float
        The cap on the share of true negatives that are predicted positive, between 0 and 1.
    pos_label : label, optional
        The positive class. It can be left out if the labels are 0 and 1, -1 and 1, or booleans.
    confidence : float or None, default=0.95
        The chance that the cap holds. With None the rate is aimed at the cap, and lands above it about half the time.

    References
    ----------
    Blanchard, Flaska, Handy, Pozzi and Scott (2016), "Classification with asymmetric label noise: consistency and
    maximal denoising", Electronic Journal of Statistics, equation (10).

    Examples
    --------
    >>> from demur import NoiseAwareClassifier
    >>> X = np.random.default_rng(0).random((300, 2))
    >>> y = np.where(X.sum(axis=1) > 1.1, "fraud", "ok")
    >>> model = NoiseAwareClassifier(noise=None, rule=NeymanPearson(0.1, pos_label="fraud"), cv=2).fit(X, y)
    >>> model.decision_.statement.split(". ")[0]
    "Keeps the true false-positive rate for 'fraud' under 10.0%, with 95% confidence"
    """

    max_false_positive_rate: float
    _: KW_ONLY
    pos_label: Any = None
    confidence: float | None = 0.95

    def decide(self, cases: Cases) -> Decision:
        """Set the rule on a model's held-out rows. This is internal machinery: read the model's `decision_` instead.

        Parameters
        ----------
        cases : Cases
            The model's out-of-fold rows. This type is internal, and may change.

        Returns
        -------
        Decision
            The rule as set on these rows.
        """
        cap = check_share("max_false_positive_rate", self.max_false_positive_rate)
        cases = cases.for_cap(is_certified=self.confidence is not None)
        classes = cases.held_out.classes
        positive = positive_code(classes, self.pos_label)
        roc = true_roc(cases, positive=positive, rule_name="NeymanPearson")
        aim = f"the {cases.truth.true} false-positive rate for {listed([classes[positive]])} under {percent(cap)}"
        if self.confidence is None:
            cuts = roc.cuts
            rates = roc.false_positive_rate
            statement = cases.truth.aiming(f"Aims to keep {aim}, with no margin for chance.")
        else:
            risk = 1 - check_share("confidence", self.confidence)
            # Counted from 1, and from the second cut, since the first passes no case.
            ranks = np.unique(np.geomspace(2, len(roc.cuts), _MOST_BOUNDED_CUTS).astype(int))
            cuts = roc.cuts[ranks - 1]
            first_cut = np.searchsorted(-cuts, -cases.posterior[:, positive], side="right")
            rates = false_positive_bounds(
                cases.held_out, positive=positive, first_cut=first_cut, cuts=len(cuts), risk=risk, cap=cap
            )
            statement = _promise(aim, self.confidence, cases)

        # The true rate only rises as the cut falls, so any cut whose bound holds vouches for the stricter ones.
        passing = cuts[rates <= cap]
        if not len(passing):
            statement = _failure(aim, cases, least=rates.min(), outcome="never predicts the positive class")
            costs = costs_for_cut(_CUT_ABOVE_ALL, positive=positive)
            return cases.decision(costs=costs, statement=statement, met=False)
        return cases.decision(costs=costs_for_cut(passing[-1], positive=positive), statement=statement)


@dataclass(frozen=True)
class AbstainBudget:
    """The least true error while abstaining on at most this share of cases.

    Parameters
    ----------
    max_share : float
        The share of cases that may be handed over, between 0 and 1.
    confidence : float, default=0.95
        The chance that the long-run share stays within the budget.

    Examples
    --------
    >>> from demur import NoiseAwareClassifier
    >>> X = np.random.default_rng(0).random((100, 2))
    >>> model = NoiseAwareClassifier(noise=None, rule=AbstainBudget(0.2), cv=2).fit(X, X.sum(axis=1) > 1.1)
    >>> model.decision_.statement.split(". ")[0]
    'Abstains on at most 20.0% of cases, with 95% confidence'
    """

    max_share: float
    _: KW_ONLY
    confidence: float = 0.95

    def decide(self, cases: Cases) -> Decision:
        """Set the rule on a model's held-out rows. This is internal machinery: read the model's `decision_` instead.

        Parameters
        ----------
        cases : Cases
            The model's out-of-fold rows. This type is internal, and may change.

        Returns
        -------
        Decision
            The rule as set on these rows.
        """
        budget = check_share("max_share", self.max_share)
        risk = 1 - check_share("confidence", self.confidence)
        weight = cases.weight_by_class.sum(axis=1)
        effective_rows = weight.sum() ** 2 / (weight @ weight)  # Kish (1965)
        thresholds, rank = np.unique(cases.error_probability, return_inverse=True)
        share_above = (1 - np.bincount(rank, weight).cumsum() / weight.sum()).clip(0)
        passing = thresholds[upper_bound(share_above * effective_rows, effective_rows, risk) <= budget]
        statement = (
            f"Abstains on at most {percent(budget)} of cases, with {100 * self.confidence:g}% confidence. This assumes "
            "that new cases are like the training rows, and that the final model is as sure as its cross-validated "
            "parts."
        )
        if (cases.prior_ratio != 1).any():  # the rows are then weighted by their true classes
            statement += f" The class prior also needs that {cases.truth.assumption}."
        return cases.decision(
            costs=cases.unit_costs,
            abstain_above=passing[0] + _ROUNDING_MARGIN if len(passing) else np.inf,
            statement=statement,
        )


@dataclass(frozen=True)
class ErrorCap:
    """Answer as many cases as possible while the true error among answered ones stays under a cap.

    The bound takes the worst case over the flip rates' intervals, and holds for all the thresholds tried at once. If no
    threshold passes, the model abstains on everything and warns.

    Parameters
    ----------
    max_error : float
        The cap on the share of answers that are wrong, between 0 and 1.
    confidence : float or None, default=0.95
        The chance that the cap holds. With None the error is aimed at the cap, and lands above it about half the time.

    Examples
    --------
    >>> from demur import NoiseAwareClassifier
    >>> X = np.random.default_rng(0).random((300, 2))
    >>> model = NoiseAwareClassifier(noise=None, rule=ErrorCap(0.1), cv=2).fit(X, X.sum(axis=1) > 1.1)
    >>> model.decision_.statement.split(". ")[0]
    'Keeps the true error among answered cases under 10.0%, with 95% confidence'
    """

    max_error: float
    _: KW_ONLY
    confidence: float | None = 0.95

    def decide(self, cases: Cases) -> Decision:
        """Set the rule on a model's held-out rows. This is internal machinery: read the model's `decision_` instead.

        Parameters
        ----------
        cases : Cases
            The model's out-of-fold rows. This type is internal, and may change.

        Returns
        -------
        Decision
            The rule as set on these rows.
        """
        cap = check_share("max_error", self.max_error)
        cases = cases.for_cap(is_certified=self.confidence is not None)
        cuts = np.unique(np.quantile(cases.error_probability, _ANSWERED_SHARES, method="higher")) + _ROUNDING_MARGIN
        cuts[-1] = np.inf
        predicted = cases.posterior.argmax(axis=1)
        first_cut = np.searchsorted(cuts, cases.error_probability)
        aim = f"the {cases.truth.true} error among answered cases under {percent(cap)}"
        if self.confidence is None:
            bounds = _estimated_errors(cases, predicted=predicted, first_cut=first_cut, cuts=len(cuts))
            statement = cases.truth.aiming(f"Aims to keep {aim}, with no margin for chance.")
        else:
            risk = 1 - check_share("confidence", self.confidence)
            bounds = error_bounds_under_prior(
                cases.held_out, cases.prior_ratio, predicted=predicted, first_cut=first_cut, cuts=len(cuts), risk=risk
            )
            statement = _promise(aim, self.confidence, cases)

        passing = cuts[bounds <= cap]
        if not len(passing):
            statement = _failure(aim, cases, least=bounds.min(), outcome="abstains on every case")
            return cases.decision(costs=cases.unit_costs, abstain_above=-np.inf, statement=statement, met=False)
        return cases.decision(costs=cases.unit_costs, abstain_above=passing[-1], statement=statement)


def _estimated_errors(cases: Cases, *, predicted: np.ndarray, first_cut: np.ndarray, cuts: int) -> np.ndarray:
    """For each cut, the expected error among the cases that it lets through."""
    answered = np.bincount(first_cut, cases.weight_by_class.sum(axis=1), cuts).cumsum()
    right = np.bincount(first_cut, cases.weight_by_class[np.arange(len(predicted)), predicted], cuts).cumsum()
    return 1 - np.divide(right, answered, out=np.zeros(cuts), where=answered > 0)


def _promise(aim: str, confidence: float, cases: Cases) -> str:
    return cases.truth.with_caveat(
        f"Keeps {aim}, with {100 * confidence:g}% confidence. This assumes that new cases are like the training rows, "
        f"that the final model is no worse than its cross-validated parts, and that {cases.held_out.assumption}."
    )


def _failure(aim: str, cases: Cases, *, least: float, outcome: str) -> str:
    advice = "" if cases.held_out.is_checked else " A spot check may narrow the doubt about the labels."
    if not cases.truth.is_backed:
        advice += " So may declaring that mistakes strike at random (random_mistakes, --random-mistakes)."
    return (
        f"These data cannot keep {aim}: the least that can be promised is {percent(least)}. A model under this "
        f"rule {outcome}. Raise the cap, lower the confidence or add rows.{advice} "
        f"That bound assumes that {cases.held_out.assumption}."
    )
