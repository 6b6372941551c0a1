"""The saved forms of classifiers."""

from typing import Any

from demur.classifiers.checked_posterior import CheckedPosterior
from demur.classifiers.decision import Decision
from demur.classifiers.decision_rules import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson
from demur.classifiers.held_out import HeldOut, RateRange
from demur.classifiers.noise_aware import NoiseAwareClassifier
from demur.classifiers.table_model import TableModel
from demur.store.record import Form
from demur.store.records.reflected import reflected

FORMS: list[Form[Any]] = [
    reflected("table-model", TableModel),
    reflected("noise-aware-classifier", NoiseAwareClassifier),
    reflected("held-out", HeldOut),
    reflected("rate-range", RateRange),
    reflected("checked-posterior", CheckedPosterior),
    reflected("decision", Decision),
    reflected("least-cost", LeastCost),
    reflected("min-max", MinMax),
    reflected("neyman-pearson", NeymanPearson),
    reflected("abstain-budget", AbstainBudget),
    reflected("error-cap", ErrorCap),
]
