"""The decision rules that aim at an optimum, and promise no bound."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from demur._core.errors import InputError
from demur._core.text import percent
from demur._core.validation import PerClass, cost_matrix
from demur.classifiers.rules.decision import Cases, Decision, costs_for_cut, true_roc
from demur.metrics.truth import Truth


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
        aim = f"Aims at equal {truth.true} error rates for both classes, estimated at {percent(larger_error[best])}."
        return cases.decision(costs=costs_for_cut(roc.cuts[best], positive=1), statement=truth.aiming(aim))
