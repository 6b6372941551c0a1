"""From the options of `demur train` to a rule and a noise. What cannot be combined is refused before any work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from demur._core.errors import InputError, listed
from demur._core.validation import check_share
from demur.classifiers.rules.setting import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson, Rule
from demur.jobs.class_options import numbers_by_class, positive_class, prior_of_model, stated_noise
from demur.jobs.reviewer import estimate_to_train_on
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel

_COSTS = ("--reject-cost", "--error-cost")
_CAPS = ("--max-false-positives", "--abstain-budget", "--max-error")
_OPTIONS_BY_MODEL = {
    "blend": (*_COSTS, *_CAPS, "--minmax", "--positive", "--class-prior", "--uncertified"),
    "svc": (),
    "reject-svm": _COSTS,
}


@dataclass(frozen=True, kw_only=True)
class RuleChoice:
    """Each field is named after its option."""

    reject_cost: float | None = None
    error_cost: Sequence[str] = ()
    minmax: bool = False
    max_false_positives: float | None = None
    abstain_budget: float | None = None
    max_error: float | None = None
    positive: str | None = None
    class_prior: Sequence[str] = ()
    uncertified: bool = False

    def check(self, model: str) -> None:
        """All that can be checked without the classes."""
        if model not in _OPTIONS_BY_MODEL:
            raise InputError(f"--model must be one of {listed(_OPTIONS_BY_MODEL)}, not {model!r}.")
        used = _used_options(self)
        unfit = [option for option in used if option not in _OPTIONS_BY_MODEL[model]]
        if unfit:
            raise InputError(f"--model {model} does not take {unfit[0]}. Leave it out, or use --model blend.")
        costs = [option for option in used if option in _COSTS]  # together they make one rule
        rules = costs[:1] + [option for option in used if option in (*_CAPS, "--minmax")]
        if len(rules) > 1:
            raise InputError(f"{rules[0]} and {rules[1]} are different rules. Choose one.")
        if "--positive" in used and "--max-false-positives" not in used:
            raise InputError("--positive only goes with --max-false-positives. Leave it out.")
        if self.uncertified and not (self.max_false_positives or self.max_error):
            raise InputError("--uncertified only goes with --max-false-positives or --max-error. Leave it out.")
        for option in set(_CAPS) & set(used):
            check_share(option, used[option])
        if self.reject_cost is not None and not 0 < self.reject_cost < math.inf:
            raise InputError(
                f"--reject-cost must be a number above 0, where an error costs 1, not {self.reject_cost:g}."
            )

    def rule(self, classes: list[str], confidence: float) -> Rule:
        if len(classes) > 2 and (self.minmax or self.max_false_positives):
            option = "--minmax" if self.minmax else "--max-false-positives"
            raise InputError(f"{option} is for two classes, not {len(classes):,}. Use --error-cost LABEL=COST.")
        of_cap = None if self.uncertified else confidence
        if self.max_false_positives:
            positive = positive_class(self.positive, classes)
            if positive is None:
                raise InputError(f"--max-false-positives needs --positive, to say which of {listed(classes)} that is.")
            return NeymanPearson(self.max_false_positives, pos_label=positive, confidence=of_cap)
        if self.abstain_budget:
            return AbstainBudget(self.abstain_budget, confidence=confidence)
        if self.max_error:
            return ErrorCap(self.max_error, confidence=of_cap)
        if self.minmax:
            return MinMax()
        return LeastCost(error_costs=self.costs(classes), reject_cost=self.reject_cost)

    def costs(self, classes: list[str]) -> dict[str, float] | None:
        costs = numbers_by_class("--error-cost", "COST", self.error_cost, classes)
        if 0 in costs.values():
            raise InputError("--error-cost must be above 0.")
        return dict.fromkeys(classes, 1.0) | costs if costs else None

    def prior(self, classes: list[str]) -> dict[str, float] | str | None:
        return prior_of_model(self.class_prior, classes)


@dataclass(frozen=True, kw_only=True)
class NoiseChoice:
    """Each field is named after its option. The first three settle the noise, and the others help to estimate it."""

    flip_rate: Sequence[str] = ()
    audit: Path | None = None
    trust_labels: bool = False
    trusted: Sequence[str] = ()
    true_labels: str | None = None

    def check(self) -> None:
        used = list(_used_options(self))
        if len(used) > 1 and used[0] != "--trusted":
            why = "is for estimating the noise" if used[1] in ("--trusted", "--true-labels") else "supplies it too"
            raise InputError(f"{used[0]} settles the noise, and {used[1]} {why}. Leave one out.")

    @property
    def source(self) -> str:
        """As the JSON names it."""
        if self.flip_rate:
            return "flip-rates"
        if self.audit:
            return "audit"
        return "none" if self.trust_labels else "columns"

    def noise(self, classes: list[str], labels: np.ndarray) -> NoiseEstimate | NoiseModel | str | None:
        """The estimators' `noise` argument."""
        if self.flip_rate:
            return _with_prior(stated_noise(self.flip_rate, classes, labels), labels)
        if self.audit is None:
            return None if self.trust_labels else "estimate"
        found = estimate_to_train_on(self.audit, labels)
        if found.classes.tolist() != classes:
            raise InputError(
                f"The audit in {self.audit} is of the classes {listed(found.classes)}, and these labels are "
                f"{listed(classes)}. Spell them alike, or leave out --audit."
            )
        return found


def _with_prior(noise: NoiseModel, labels: np.ndarray) -> NoiseModel:
    """With the class shares of these labels, unless chance has left some class none."""
    counts = np.array([np.sum(labels == label) for label in noise.classes.tolist()])
    shares = counts / counts.sum()
    return noise.with_given_prior(shares) if noise.unmix(shares).min() > 0 else noise


def _used_options(choice: RuleChoice | NoiseChoice) -> dict[str, Any]:
    """The options that differ from their defaults, with their values."""
    values = {field.name: getattr(choice, field.name) for field in fields(choice)}
    used = [field.name for field in fields(choice) if values[field.name] != field.default]
    return {f"--{name.replace('_', '-')}": values[name] for name in used}
