"""From the options of `demur train` to a rule and a noise. What cannot be combined is refused before any work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.spellings import match_label
from demur._core.errors import InputError, listed
from demur._core.validation import check_share, shares_by_class
from demur.classifiers.decision_rules import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson, Rule
from demur.cli.evaluate_input import positive_class
from demur.noise.noise_model import NoiseModel
from demur.store.audit_folder import load_audit

_COSTS = ("--reject-cost", "--error-cost")
_CAPS = ("--max-false-positives", "--abstain-budget", "--max-error")
_TAKES = {"blend": (*_COSTS, *_CAPS, "--minmax", "--positive", "--class-prior"), "svc": (), "reject-svm": _COSTS}


@dataclass(frozen=True)
class RuleChoice:
    """Each field is named after its option."""

    reject_cost: float | None
    error_cost: Sequence[str] | None
    minmax: bool
    max_false_positives: float | None
    abstain_budget: float | None
    max_error: float | None
    positive: str | None
    class_prior: Sequence[str] | None

    def rule(self, classes: list[str], confidence: float) -> Rule:
        if len(classes) > 2 and (self.minmax or self.max_false_positives):
            option = "--minmax" if self.minmax else "--max-false-positives"
            raise InputError(f"{option} is for two classes, not {len(classes):,}. Use --error-cost LABEL=COST.")
        if self.max_false_positives:
            if (positive := positive_class(self.positive, classes)) is None:
                raise InputError(f"--max-false-positives needs --positive, to say which of {listed(classes)} that is.")
            return NeymanPearson(self.max_false_positives, pos_label=positive, confidence=confidence)
        if self.abstain_budget:
            return AbstainBudget(self.abstain_budget, confidence=confidence)
        if self.max_error:
            return ErrorCap(self.max_error, confidence=confidence)
        if self.minmax:
            return MinMax()
        return LeastCost(error_costs=self.costs(classes), reject_cost=self.reject_cost)

    def costs(self, classes: list[str]) -> dict[str, float] | None:
        costs = _by_class("--error-cost", "COST", self.error_cost, classes)
        if 0 in costs.values():
            raise InputError("--error-cost must be above 0.")
        return dict.fromkeys(classes, 1.0) | costs if costs else None

    def prior(self, classes: list[str]) -> dict[str, float] | None:
        """One class may go unnamed, and takes the rest."""
        if not (shares := _by_class("--class-prior", "SHARE", self.class_prior, classes)):
            return None
        if len(shares) == len(classes) - 1:
            shares = dict.fromkeys(classes, 1 - sum(shares.values())) | shares
        return dict(zip(classes, shares_by_class("--class-prior", shares, np.array(classes)).tolist(), strict=True))


@dataclass(frozen=True)
class NoiseChoice:
    """Each field is named after its option."""

    flip_rate: Sequence[str] | None
    audit: Path | None
    trust_labels: bool
    trusted: Sequence[str] | None
    true_labels: str | None

    @property
    def source(self) -> str:
        if self.flip_rate or self.audit:
            return "flip-rates" if self.flip_rate else "audit"
        return "none" if self.trust_labels else "columns"

    def noise(self, classes: list[str], counts: np.ndarray) -> Any:
        """The estimators' `noise` argument."""
        if self.audit:
            found = load_audit(self.audit)
            if found.classes.tolist() != classes:
                raise InputError(
                    f"The audit in {self.audit} is of the classes {listed(found.classes)}, and these labels are "
                    f"{listed(classes)}. Spell them alike, or leave out --audit."
                )
            return found
        if not self.flip_rate:
            return None if self.trust_labels else "estimate"
        rates = _by_class("--flip-rate", "RATE", self.flip_rate, classes)
        if len(rates) < len(classes):
            raise InputError(f"Give one --flip-rate for each of {listed(classes)}, with 0 if it is never wrong.")
        return NoiseModel.from_flip_rates(rates, given_prior=counts / counts.sum())


def check_choices(model: str, rule: RuleChoice, noise: NoiseChoice) -> None:
    """All that can be checked without the classes."""
    if model not in _TAKES:
        raise InputError(f"--model must be one of {listed(_TAKES)}, not {model!r}.")
    used = _used(rule)
    if unfit := [option for option in used if option not in _TAKES[model]]:
        raise InputError(f"--model {model} does not take {unfit[0]}. Leave it out, or use --model blend.")
    rules = [option for option in used if option in _COSTS][:1] + [one for one in used if one in (*_CAPS, "--minmax")]
    if len(rules) > 1:
        raise InputError(f"{rules[0]} and {rules[1]} are different rules. Choose one.")
    if "--positive" in used and "--max-false-positives" not in used:
        raise InputError("--positive only goes with --max-false-positives. Leave it out.")
    for option in set(_CAPS) & set(used):
        check_share(option, used[option])
    if rule.reject_cost is not None and not 0 < rule.reject_cost < math.inf:
        raise InputError(f"--reject-cost must be a number above 0, where an error costs 1, not {rule.reject_cost:g}.")
    first, *others = _used(noise) or [""]
    if others and first != "--trusted":
        why = "is for estimating the noise" if others[0] in ("--trusted", "--true-labels") else "supplies it too"
        raise InputError(f"{first} settles the noise, and {others[0]} {why}. Leave one out.")


def _used(choice: RuleChoice | NoiseChoice) -> dict[str, Any]:
    values = {f"--{name.replace('_', '-')}": value for name, value in vars(choice).items()}
    return {option: value for option, value in values.items() if value not in (None, []) and value is not False}


def _by_class(option: str, word: str, texts: Sequence[str] | None, classes: list[str]) -> dict[str, float]:
    values = {}
    for text in texts or ():
        name, _, number = text.rpartition("=")
        value = pd.to_numeric(number.strip(), errors="coerce")
        if not name or not 0 <= value < math.inf:
            raise InputError(f"{option} takes LABEL={word} with a number from 0 up, not {text!r}.")
        if (label := match_label(name, classes, source=f"The label of {option}")) in values:
            raise InputError(f"{option} names {label!r} twice. Give it once.")
        values[label] = float(value)
    return values
