"""All the decision rules. Each one's `decide` turns a model's held-out cases into a `Decision`."""

from dataclasses import replace

from demur._core.errors import InputError
from demur.classifiers.aiming_rules import LeastCost, MinMax
from demur.classifiers.promising_rules import AbstainBudget, ErrorCap, NeymanPearson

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
