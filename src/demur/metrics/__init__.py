"""scikit-learn's measures, as they would be on true labels.

Each takes scikit-learn's arguments and `noise`: a `NoiseModel`, an estimate, or None to trust the labels. Values are
kept in their range unless `clip=False`. For intervals, use `demur.evaluate`.
"""

from demur.metrics.cost_scorer import cost_scorer
from demur.metrics.of_classes import f1_score, precision_score, recall_score
from demur.metrics.of_predictions import accuracy_score, balanced_accuracy_score, confusion_matrix, expected_cost
from demur.metrics.of_scores import average_precision_score, roc_auc_score
from demur.metrics.of_thresholds import abstention_curve, precision_recall_curve, roc_curve
from demur.metrics.results import Comparison, Confusion, Curve, Evaluation, Measure
from demur.metrics.scorers import get_scorer

__all__ = [
    "Comparison",
    "Confusion",
    "Curve",
    "Evaluation",
    "Measure",
    "abstention_curve",
    "accuracy_score",
    "average_precision_score",
    "balanced_accuracy_score",
    "confusion_matrix",
    "cost_scorer",
    "expected_cost",
    "f1_score",
    "get_scorer",
    "precision_recall_curve",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
]
