"""A rule set on a model's held-out rows, with what it buys and what to know about it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur._core.errors import InputError, Notice, listed
from demur._core.labels import positive_code
from demur._core.text import percent, span
from demur.classifiers.held_out import Footing
from demur.classifiers.rules.aiming import LeastCost, MinMax
from demur.classifiers.rules.decision import Cases, Decision
from demur.classifiers.rules.promising import AbstainBudget, ErrorCap, NeymanPearson
from demur.classifiers.true_weights import Margins, TrueWeights
from demur.metrics.confusion import given_table

Rule = LeastCost | MinMax | NeymanPearson | AbstainBudget | ErrorCap


def chosen_rule(rule: object, reject_cost: float | None) -> Rule:
    """The one rule that a classifier's `rule` and `reject_cost` arguments ask for."""
    if rule is None:
        return LeastCost(reject_cost=reject_cost)
    if not isinstance(rule, Rule):
        raise InputError(f"rule must be one of demur.rules, such as MinMax(), not {rule!r}.")
    if reject_cost is None:
        return rule
    if isinstance(rule, LeastCost) and rule.reject_cost is None:
        return replace(rule, reject_cost=reject_cost)
    raise InputError(f"reject_cost cannot be combined with rule={rule!r}. Set one of them to None.")


CONFIDENCE = 0.95
# With no miss in n rows, the exact interval still reaches this many over n below 1.
_UNSEEN_ROWS = -np.log((1 - CONFIDENCE) / 2)


class Efficiency(NamedTuple):
    value: np.ndarray  # (classes,)
    interval: np.ndarray  # (classes, 2)


def efficiency_of(decision: Decision, posterior: np.ndarray, true: TrueWeights) -> Efficiency:
    """`posterior` is of the held-out rows. A class prior changes it, but not the weights within a class."""
    classes = posterior.shape[1]
    predicted, abstained = decision.apply(posterior)
    action = np.where(abstained, classes, predicted)
    as_predicted = true.by_class[np.arange(len(action)), predicted]
    value = (np.bincount(action, as_predicted, classes + 1)[:classes] / true.class_sizes).clip(0, 1)

    accepted_squares = np.bincount(action, as_predicted**2, classes + 1)[:classes]
    other_squares = np.einsum("ij,ij->j", true.by_class, true.by_class) - accepted_squares
    variance = (accepted_squares * (1 - value) ** 2 + other_squares * value**2) / true.class_sizes**2
    sampling = true.sampling_margins(variance, CONFIDENCE)
    unseen = _UNSEEN_ROWS * (accepted_squares + other_squares) / true.class_sizes**2
    with_unseen = Margins(below=sampling.below + unseen * value, above=sampling.above + unseen * (1 - value))

    by_label = given_table(true.rows.given, action, true.rows.weight, classes)

    def under(flip_matrix: np.ndarray) -> np.ndarray:
        by_class = np.linalg.solve(flip_matrix.T, by_label)
        return (np.diag(by_class) / np.maximum(by_class.sum(axis=1), true.rows.weight.mean())).clip(0, 1)

    return Efficiency(value=value, interval=with_unseen.beside(true.rate_margins(under, CONFIDENCE)).around(value))


def with_efficiency(decision: Decision, efficiency: Efficiency) -> Decision:
    return replace(decision, efficiency=efficiency.value, efficiency_interval=efficiency.interval)


def efficiency_sentence(efficiency: Efficiency, classes: np.ndarray, footing: Footing) -> str:
    """Of many classes, it names the best served and the worst."""

    def phrase(k: int) -> str:
        return f"{percent(efficiency.value[k])} ({span(efficiency.interval[k])}) for {listed([classes[k]])}"

    lead = f"Its {footing.true} efficiency, the share of a class's cases that it accepts as that class,"
    if len(classes) == 2:
        return f"{lead} is {phrase(0)} and {phrase(1)}."
    worst, *_, best = np.argsort(efficiency.value, kind="stable").tolist()
    return f"{lead} runs from {phrase(worst)} to {phrase(best)}."


_ALMOST_NOTHING = 0.1  # of the cases that the rule is there to accept
_SMALL_PART = 0.25  # of what the same cap accepts without a certificate


def set_rule(rule: Rule, cases: Cases, true: TrueWeights) -> Decision:
    """The decision, with its efficiency. The statement of a rule that is met ends with that."""
    decision = rule.decide(cases)
    efficiency = efficiency_of(decision, cases.posterior, true)
    if decision.met:
        bought = efficiency_sentence(efficiency, cases.held_out.classes, cases.footing)
        decision = replace(decision, statement=f"{decision.statement} {bought}")
    return with_efficiency(decision, efficiency)


def decision_notices(decision: Decision, rule: Rule, cases: Cases, true: TrueWeights) -> list[Notice]:
    """That the rule is not met, and that its certificate costs nearly all that it could accept."""
    notices = [] if decision.met else [Notice("rule_not_met", decision.statement)]
    if not isinstance(rule, NeymanPearson | ErrorCap) or rule.confidence is None:
        return notices
    accepted, of_what = _acceptance(rule, cases, true)
    certified = accepted(decision)
    if certified >= _SMALL_PART:
        return notices
    uncertified = accepted(replace(rule, confidence=None).decide(cases))
    if certified >= max(_ALMOST_NOTHING, _SMALL_PART * uncertified) or (not decision.met and uncertified == 0):
        return notices
    message = (
        f"The certified cut accepts only {percent(certified)} of {of_what}. The uncertified one (confidence=None, or "
        f"--uncertified) accepts {percent(uncertified)}. It aims at the cap with no margin for chance, and so may "
        "exceed it. To keep the certificate, raise the cap, add rows or check a sample of the labels."
    )
    return [*notices, Notice("cut_accepts_little", message)]


def _acceptance(
    rule: NeymanPearson | ErrorCap, cases: Cases, true: TrueWeights
) -> tuple[Callable[[Decision], float], str]:
    """The share that a decision accepts of the cases that this rule is after, and those cases in words."""
    if isinstance(rule, ErrorCap):
        return lambda decision: 1 - decision.abstention_rate, "all cases"
    classes = cases.held_out.classes
    positive = positive_code(classes, rule.pos_label)

    def of_positives(decision: Decision) -> float:
        accepted = decision.apply(cases.posterior)[0] == positive
        return float(np.clip(true.by_class[accepted, positive].sum() / true.class_sizes[positive], 0, 1))

    return of_positives, f"the cases of {listed([classes[positive]])}"
