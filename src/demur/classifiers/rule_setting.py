"""A rule set on a model's held-out rows, with what it buys and what to know about it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from demur._core.errors import Notice, listed
from demur._core.labels import positive_code
from demur._core.text import percent
from demur.classifiers.decision import Cases, Decision
from demur.classifiers.decision_rules import ErrorCap, NeymanPearson, Rule
from demur.classifiers.efficiency import efficiency_of, efficiency_sentence, with_efficiency
from demur.classifiers.true_weights import TrueWeights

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
