"""A rule once it is set on data, and the rows that it is set on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from demur._core.errors import InputError
from demur.classifiers.held_out import HeldOut, TrueWeights
from demur.metrics.truth import Truth, refuse_features_in_labels, trusting


@dataclass(frozen=True, eq=False)
class Decision:
    """A rule as set on a model's training rows, which is the model's `decision_`.

    Every rule comes down to this: predict the class of least expected cost, and abstain where even that cost exceeds
    `abstain_above`.

    Attributes
    ----------
    costs : ndarray of shape (n_classes, n_classes)
        `costs[i, j]` is the price of predicting class j for a case of true class i.
    abstain_above : float
        The greatest expected cost at which the model still answers. It is infinite if the model never abstains.
    statement : str
        What the rule promises, what that assumes, and what it buys.
    met : bool
        False if the data cannot support the rule's cap.
    abstention_rate : float
        The share of out-of-fold rows that it abstains on, under the model's class prior.
    efficiency : ndarray of shape (n_classes,)
        For each true class, the share of its cases that the model accepts as that class, without abstaining. It is
        on the given labels unless a check, stated rates or `random_mistakes` backs a correction.
    efficiency_interval : ndarray of shape (n_classes, 2)
        The low and high ends of each efficiency, at 95%. They are about new cases, and include the doubt about the
        flip rates.

    Examples
    --------
    >>> from demur import NoiseAwareClassifier
    >>> from demur.rules import LeastCost
    >>> X = np.random.default_rng(0).random((100, 2))
    >>> model = NoiseAwareClassifier(noise=None, rule=LeastCost(reject_cost=0.2), cv=2).fit(X, X.sum(axis=1) > 1.1)
    >>> model.decision_.statement.split(". ")[:2]
    ['Aims at the least true cost, where abstaining costs 0.2', 'This assumes that the given labels are all right']
    >>> codes, abstained = model.decision_.apply(np.array([[0.9, 0.1], [0.4, 0.6]]))
    >>> codes.tolist(), abstained.tolist()
    ([0, 1], [False, True])
    """

    costs: np.ndarray
    abstain_above: float
    statement: str
    met: bool
    abstention_rate: float
    efficiency: np.ndarray | None = None
    efficiency_interval: np.ndarray | None = None

    def apply(self, posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decide on cases whose probabilities are already known.

        Parameters
        ----------
        posterior : ndarray of shape (n_rows, n_classes)
            The probability of each true class, as the model's `predict_proba` gives it.

        Returns
        -------
        codes : ndarray of int of shape (n_rows,)
            The position in `classes_` of each predicted class.
        abstained : ndarray of bool of shape (n_rows,)
            True where the prediction is only a guess.
        """
        expected_costs = posterior @ self.costs
        return expected_costs.argmin(axis=1), expected_costs.min(axis=1) > self.abstain_above


@dataclass(frozen=True)
class Cases:
    """The held-out rows, weighted to stand for the cases to come."""

    held_out: HeldOut
    prior_ratio: np.ndarray  # each true class's share of the cases to come, over its share of the training rows
    truth: Truth

    @cached_property
    def true_weights(self) -> TrueWeights:
        return TrueWeights.of(self.held_out, self.truth)

    @cached_property
    def posterior(self) -> np.ndarray:
        """(rows, classes) P(true class | x) among the cases to come."""
        return under_prior(self.held_out.posterior, self.prior_ratio)

    @cached_property
    def weight_by_class(self) -> np.ndarray:
        """(rows, classes) each row's weight, shared among the true classes that it may belong to."""
        return self.held_out.posterior_given_label * self.prior_ratio * self.held_out.rows.weight[:, None]

    @property
    def unit_costs(self) -> np.ndarray:
        """The costs under which every error counts 1."""
        return 1 - np.eye(len(self.held_out.classes))

    @cached_property
    def error_probability(self) -> np.ndarray:
        """For each row, the chance that its likeliest class is not the true one."""
        return (self.posterior @ self.unit_costs).min(axis=1)

    def for_cap(self, *, is_certified: bool) -> "Cases":
        """A bound allows for there being no noise. A bare estimate cannot, so it needs a correction that is backed."""
        refuse_features_in_labels(self.truth)
        return self if is_certified or self.truth.is_backed else self.on_given_labels

    @cached_property
    def on_given_labels(self) -> "Cases":
        classes = self.truth.classes
        held_out = replace(self.held_out, posterior_given_label=np.eye(classes)[self.held_out.rows.given])
        return replace(self, held_out=held_out, truth=trusting(classes))

    def decision(
        self, *, costs: np.ndarray, statement: str, abstain_above: float = np.inf, met: bool = True
    ) -> Decision:
        """A decision, with the share of these cases that it abstains on."""
        abstains = (self.posterior @ costs).min(axis=1) > abstain_above
        return Decision(
            costs=costs,
            abstain_above=float(abstain_above),
            statement=statement,
            met=met,
            abstention_rate=float(self.weight_by_class[abstains].sum() / self.weight_by_class.sum()),
        )


def under_prior(posterior: np.ndarray, prior_ratio: np.ndarray) -> np.ndarray:
    """Bayes' rule, for true classes that are `prior_ratio` times as common and otherwise unchanged."""
    weighted = posterior * prior_ratio
    return weighted / weighted.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrueRoc:
    """Falling cuts on the positive class's probability, and the estimated true rates among the cases above each."""

    cuts: np.ndarray
    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray


def true_roc(cases: Cases, *, positive: int, rule_name: str) -> TrueRoc:
    """Cuts lie midway between the probabilities that occur. The first passes no case, and the last passes all."""
    classes = len(cases.held_out.classes)
    if classes != 2:
        raise InputError(f"{rule_name} is for two classes, not {classes}. Use LeastCost(error_costs=...).")
    negated, rank = np.unique(-cases.posterior[:, positive], return_inverse=True)
    edges = np.concatenate([[1.0], -negated, [-1.0]])  # -1 puts the last cut at or below zero

    def share_above_each_cut(true_class: int) -> np.ndarray:
        weight = cases.weight_by_class[:, true_class]
        return np.append(0, np.bincount(rank, weight).cumsum()) / weight.sum()

    return TrueRoc(
        cuts=(edges[:-1] + edges[1:]) / 2,
        false_positive_rate=share_above_each_cut(1 - positive),
        true_positive_rate=share_above_each_cut(positive),
    )


def costs_for_cut(cut: float, *, positive: int) -> np.ndarray:
    """Costs under which the positive class is predicted where its probability exceeds the cut."""
    negative = 1 - positive
    costs = np.zeros((2, 2))
    costs[negative, positive] = cut
    costs[positive, negative] = 1 - cut
    return costs
