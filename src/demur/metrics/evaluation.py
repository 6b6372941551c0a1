"""How good is my model really?"""

from typing import Any

from demur._core.validation import PerClass
from demur.metrics.confusion import in_range
from demur.metrics.judging import Judgement
from demur.metrics.results import Confusion, Evaluation
from demur.metrics.study import Study, read_study
from demur.metrics.totals import abstention_curve


def evaluate(
    y_true: Any,
    y_pred: Any,
    *,
    scores: Any = None,
    abstained: Any = None,
    noise: Any = None,
    pos_label: Any = None,
    average: str | None = None,
    sample_weight: Any = None,
    reject_cost: float | None = None,
    error_costs: PerClass | None = None,
    confidence: float = 0.95,
    random_state: Any = 0,
) -> Evaluation:
    """A model's measures on true labels, each with an interval and its uncorrected value.

    Args:
        y_true: The given test labels, some of them wrong. Rows with a missing label are left out.
        y_pred: The predicted classes, from a model that did not see these labels.
        scores: The positive class's score, or a column for each class. Adds AUC, average precision and curves.
        abstained: True where the model gave no answer. Accuracy, precision, recall and F1 then count the other rows.
        noise: A `NoiseModel`, an estimate, or None to trust the labels. If an estimate came from these labels in this
            order, its spot check is used row by row. Otherwise only its rates are.
        pos_label: The positive class, unless the labels are 0/1, -1/+1 or boolean.
        average: "binary", "macro", "weighted" or "micro". The default is "binary" if there are two classes or a
            `pos_label`, and otherwise "macro".
        sample_weight: The relative weight of each row.
        reject_cost: The price of abstaining, where an error costs 1. Adds the expected cost.
        error_costs: A cost for each true class, or a matrix `[true, predicted]`. Adds the expected cost.
        confidence: The level of the intervals.
        random_state: Seeds the draws behind the intervals. The values do not depend on it.

    >>> from demur import NoiseModel
    >>> given, predicted = [0] * 820 + [1] * 180 + [0] * 360 + [1] * 640, [0] * 1000 + [1] * 1000
    >>> judged = evaluate(given, predicted, noise=NoiseModel.from_flip_rates([0.1, 0.3]))
    >>> round(judged.accuracy.value, 3), judged.accuracy.uncorrected
    (0.883, 0.73)
    """
    study = read_study(
        y_true,
        {"": (y_pred, scores, abstained)},
        noise=noise,
        pos_label=pos_label,
        average=average,
        sample_weight=sample_weight,
        reject_cost=reject_cost,
        error_costs=error_costs,
        confidence=confidence,
        random_state=random_state,
    )
    return evaluate_study(study)


def evaluate_study(study: Study) -> Evaluation:
    """The same, for rows wherever they are held."""
    judgement, classes = Judgement.of(study), len(study.classes)
    (model,), (totals,), (spreads,) = study.models, judgement.totals, judgement.spreads
    table = in_range(totals.table)
    scored = dict(zip(study.classes[list(model.scored)].tolist(), totals.scored, strict=True))
    return Evaluation(
        **judgement.fields(spreads),
        confusion=Confusion(study.classes, table[:classes], totals.given_table, table[classes:].sum(axis=0)),
        roc_curves={label: one.roc for label, one in scored.items()},
        precision_recall_curves={label: one.precision_recall for label, one in scored.items()},
        abstention_curve=abstention_curve(study, model, judgement.sample),
    )
