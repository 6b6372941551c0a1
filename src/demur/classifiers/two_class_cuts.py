"""For the rules that cut the probability of one of two classes."""

from dataclasses import dataclass

import numpy as np

from demur._core.errors import InputError
from demur.classifiers.decision import Cases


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
