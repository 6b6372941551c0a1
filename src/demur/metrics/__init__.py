"""scikit-learn's measures, as they would be on true labels.

Each takes scikit-learn's arguments and `noise`: a `NoiseModel`, an estimate, or None to trust the labels. Values are
kept in their range unless `clip=False`. For intervals, use `demur.evaluate`.
"""

from demur.metrics.classification import (
    accuracy_score,
    balanced_accuracy_score,
    confusion_matrix,
    expected_cost,
    f1_score,
    precision_score,
    recall_score,
)
from demur.metrics.ranking import (
    abstention_curve,
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)
from demur.metrics.results import Comparison, Confusion, Curve, Evaluation, Measure
from demur.metrics.scorers import cost_scorer, get_scorer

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
