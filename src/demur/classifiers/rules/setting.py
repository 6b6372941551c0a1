"""A rule set on a model's held-out rows, with what it buys and what to know about it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur._core.errors import InputError, Notice, listed
from demur._core.labels import positive_code
from demur._core.text import percent, span
from demur.classifiers.held_out import HeldOut, Margins, TrueWeights
from demur.classifiers.rules.decision import Cases, Decision
from demur.classifiers.rules.kinds import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson
from demur.metrics.confusion import given_table
from demur.metrics.truth import typical_weight
from demur.survey.totals import Survey

Rule = LeastCost | MinMax | NeymanPearson | AbstainBudget | ErrorCap

CONFIDENCE = 0.95  # of an efficiency's interval
# With no miss in n rows, the exact interval still reaches this many over n below 1.
_UNSEEN_ROWS = -np.log((1 - CONFIDENCE) / 2)
_ALMOST_NOTHING = 0.1  # of the cases that the rule is there to accept
_SMALL_PART = 0.25  # of what the same cap accepts without a certificate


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


class Efficiency(NamedTuple):
    value: np.ndarray  # (classes,)
    interval: np.ndarray  # (classes, 2)


def efficiency_of(decision: Decision, cases: Cases) -> Efficiency:
    """A class prior changes the decisions, but not the weights within a class."""
    held_out = cases.held_out
    predicted, abstained = decision.apply(cases.posterior)
    action = np.where(abstained, len(held_out.classes), predicted)
    if isinstance(held_out.label_evidence, Survey):
        return _efficiency_by_check(action, held_out, held_out.label_evidence, cases.true_weights)
    corrected = _efficiency_by_rates(action, predicted, cases.true_weights)
    if cases.truth.is_backed:
        return corrected
    plain = _efficiency_by_rates(action, predicted, cases.on_given_labels.true_weights)
    ends = np.hstack([plain.interval, corrected.interval])
    return Efficiency(value=plain.value, interval=np.column_stack([ends.min(axis=1), ends.max(axis=1)]))


def _efficiency_by_rates(action: np.ndarray, predicted: np.ndarray, true: TrueWeights) -> Efficiency:
    classes = len(true.class_sizes)
    as_predicted = true.by_class[np.arange(len(action)), predicted]
    value = (np.bincount(action, as_predicted, classes + 1)[:classes] / true.class_sizes).clip(0, 1)

    accepted_squares = np.bincount(action, as_predicted**2, classes + 1)[:classes]
    other_squares = np.einsum("ij,ij->j", true.by_class, true.by_class) - accepted_squares
    variance = (accepted_squares * (1 - value) ** 2 + other_squares * value**2) / true.class_sizes**2
    sampling = _sampling_margins(true, value, variance, (accepted_squares + other_squares) / true.class_sizes**2)

    by_label = given_table(true.rows.given, action, true.rows.weight, classes)

    def under(flip_matrix: np.ndarray) -> np.ndarray:
        by_class = np.linalg.solve(flip_matrix.T, by_label)
        return (np.diag(by_class) / np.maximum(by_class.sum(axis=1), true.rows.weight.mean())).clip(0, 1)

    return Efficiency(value=value, interval=sampling.beside(true.rate_margins(under, CONFIDENCE)).around(value))


def _efficiency_by_check(action: np.ndarray, held_out: HeldOut, survey: Survey, true: TrueWeights) -> Efficiency:
    """The check measures it among these rows, which are themselves a sample."""
    classes = len(held_out.classes)
    table = held_out.true_class_by(survey, codes=action, width=classes + 1)
    splits = map(table.split, range(classes))
    value, low, high = np.array([accepted.beside(rest).interval(CONFIDENCE) for accepted, rest in splits]).T
    weight = held_out.rows.weight
    one_row = typical_weight(weight) / np.maximum(table.totals[:classes].sum(axis=1), weight.mean())
    sampling = _sampling_margins(true, value, value * (1 - value) * one_row, one_row)
    return Efficiency(value=value, interval=sampling.beside(Margins(value - low, high - value)).around(value))


def _sampling_margins(true: TrueWeights, value: np.ndarray, variance: np.ndarray, one_row: np.ndarray) -> Margins:
    """With room for a kind of row that none of these happens to be. `one_row` is a row's share of each class."""
    seen = true.sampling_margins(variance, CONFIDENCE)
    unseen = _UNSEEN_ROWS * one_row
    return Margins(below=seen.below + unseen * value, above=seen.above + unseen * (1 - value))


def with_efficiency(decision: Decision, efficiency: Efficiency) -> Decision:
    return replace(decision, efficiency=efficiency.value, efficiency_interval=efficiency.interval)


def efficiency_sentence(efficiency: Efficiency, cases: Cases) -> str:
    """Of many classes, it names the best served and the worst."""
    classes = cases.held_out.classes

    def phrase(k: int) -> str:
        return f"{percent(efficiency.value[k])} ({span(efficiency.interval[k])}) for {listed([classes[k]])}"

    name = f"{cases.truth.true} efficiency" if cases.truth.is_backed else "efficiency on the given labels"
    lead = f"Its {name}, the share of a class's cases that it accepts as that class,"
    if len(classes) == 2:
        return f"{lead} is {phrase(0)} and {phrase(1)}."
    worst, *_, best = np.argsort(efficiency.value, kind="stable").tolist()
    return f"{lead} runs from {phrase(worst)} to {phrase(best)}."


def set_rule(rule: Rule, cases: Cases) -> Decision:
    """The decision, with its efficiency. The statement of a rule that is met ends with that."""
    decision = rule.decide(cases)
    efficiency = efficiency_of(decision, cases)
    if decision.met:
        bought = efficiency_sentence(efficiency, cases)
        decision = replace(decision, statement=f"{decision.statement} {bought}")
    return with_efficiency(decision, efficiency)


def decision_notices(decision: Decision, rule: Rule, cases: Cases) -> list[Notice]:
    """That the rule is not met, and that its certificate costs nearly all that it could accept."""
    notices = [] if decision.met else [Notice("rule_not_met", decision.statement)]
    if not isinstance(rule, NeymanPearson | ErrorCap) or rule.confidence is None:
        return notices
    accepted, of_what = _acceptance(rule, cases)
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
    return [*notices, Notice("rule_not_met", message)]


def _acceptance(rule: NeymanPearson | ErrorCap, cases: Cases) -> tuple[Callable[[Decision], float], str]:
    """The share that a decision accepts of the cases that this rule is after, and those cases in words."""
    if isinstance(rule, ErrorCap):
        return lambda decision: 1 - decision.abstention_rate, "all cases"
    classes = cases.held_out.classes
    positive = positive_code(classes, rule.pos_label)
    true = cases.for_cap(is_certified=False).true_weights

    def of_positives(decision: Decision) -> float:
        accepted = decision.apply(cases.posterior)[0] == positive
        return float(np.clip(true.by_class[accepted, positive].sum() / true.class_sizes[positive], 0, 1))

    return of_positives, f"the cases of {listed([classes[positive]])}"
