"""How good is my model really, and which of two is better?"""

from typing import Any

import numpy as np

from demur._core.errors import InputError
from demur._core.rows import Block
from demur._core.validation import PerClass, Shares
from demur.metrics.confusion import in_range, under_prior
from demur.metrics.judging import Judgement
from demur.metrics.results import Comparison, Confusion, Evaluation
from demur.metrics.risk_coverage import risk_coverage_curve
from demur.metrics.study import Study, counted
from demur.metrics.study_input import ModelArguments, StudyOptions, read_study
from demur.metrics.truth import Noise

_MODEL = ModelArguments(y_pred="y_pred", scores="scores", abstained="abstained", suffix="")


def evaluate(
    y_true: Any,
    y_pred: Any,
    *,
    scores: Any = None,
    abstained: Any = None,
    noise: Noise = None,
    X: Any = None,
    pos_label: Any = None,
    average: str | None = None,
    sample_weight: Any = None,
    reject_cost: float | None = None,
    error_costs: PerClass | None = None,
    class_prior: Shares | None = None,
    false_positive_rate: float | None = None,
    confidence: float = 0.95,
    random_state: Any = 0,
) -> Evaluation:
    """A model's measures on true labels, each with an interval and its uncorrected value.

    From labels alone, only the random part of the mistakes is corrected for, and the result says so.

    Flip rates are corrected for by the method of unbiased estimators, and a spot check of these rows by the difference
    estimator. Intervals come from a Bayesian bootstrap. Arguments with a value for each row may be Dask collections.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_pred : array-like of shape (rows,)
        The predicted classes, from a model that did not see these labels.
    scores : array-like of shape (rows,) or (rows, classes), optional
        The positive class's score, or a column for each class. Adds AUC, average precision and curves.
    abstained : array-like of bool of shape (rows,), optional
        True where the model gave no answer. Accuracy, precision, recall and F1 then count the other rows.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.
    X : array-like, sparse matrix or data frame, optional
        The rows' features, by which they are found among those of the estimate, so that its answers follow them into
        a sorted, shortened or lengthened table. Without it, a row is known by the index of `y_true`, or its position.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.
    average : {"binary", "macro", "weighted", "micro"}, optional
        How measures are averaged over classes. The default is "binary" if there are two classes or a `pos_label`, and
        otherwise "macro".
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    reject_cost : float, optional
        The price of abstaining, where an error costs 1. Adds the expected cost.
    error_costs : mapping or array-like of shape (classes, classes), optional
        The cost of an error on each true class, or a matrix `[true, predicted]`. Adds the expected cost.
    class_prior : mapping, array-like of shape (classes,) or ClassShares, optional
        The true class shares where the model will be used. The measures are then those of a sample with that mix.
    false_positive_rate : float, optional
        Adds `recall_at_fpr`, the recall of the cut on `scores` that lets this share of the other classes through.
    confidence : float, default 0.95
        The level of the intervals.
    random_state : int, RandomState, Generator or None, default 0
        Seeds the draws behind the intervals. The values do not depend on it.

    Returns
    -------
    Evaluation
        The measures, overall and by class, with the confusion matrix, the curves and any warnings.

    References
    ----------
    Natarajan, Dhillon, Ravikumar and Tewari (2013). Learning with noisy labels.

    Särndal, Swensson and Wretman (1992). Model Assisted Survey Sampling.

    Rubin (1981). The Bayesian bootstrap.

    Examples
    --------
    >>> from demur import NoiseModel
    >>> noise = NoiseModel.from_flip_rates([0.1, 0.3])
    >>> given = [0] * 82 + [1] * 18 + [0] * 36 + [1] * 64
    >>> predicted = [0] * 100 + [1] * 100
    >>> judged = evaluate(given, predicted, noise=noise)
    >>> round(judged.accuracy.value, 3), judged.accuracy.uncorrected
    (0.883, 0.73)
    """
    arguments = {
        "y_true": y_true,
        "sample_weight": sample_weight,
        "y_pred": y_pred,
        "scores": scores,
        "abstained": abstained,
    }
    options = StudyOptions(
        models=(_MODEL,),
        noise=noise,
        X=X,
        pos_label=pos_label,
        average=average,
        reject_cost=reject_cost,
        error_costs=error_costs,
        class_prior=class_prior,
        false_positive_rate=false_positive_rate,
        confidence=confidence,
        random_state=random_state,
    )
    return evaluate_study(read_study(arguments, options))


def evaluate_study(study: Study) -> Evaluation:
    """The same, for a study of one model."""
    judgement = Judgement.of(study)
    (totals,) = judgement.totals
    (drawn,) = judgement.bootstrapped
    classes = len(study.classes)
    table = in_range(totals.true_table)
    given_table = totals.given_table
    prior = study.class_prior
    if prior is not None:
        table = under_prior(table, prior)
        given_table = under_prior(given_table, prior)
    confusion = Confusion(
        classes=study.classes,
        counts=table[:classes],
        uncorrected=given_table,
        other=table[classes:].sum(axis=0),
    )
    scored_labels = study.classes[list(totals.model.scored)].tolist()
    rankings = dict(zip(scored_labels, totals.rankings, strict=True))
    return Evaluation(
        **judgement.shared_fields(drawn),
        confusion=confusion,
        roc_curves={label: ranking.roc for label, ranking in rankings.items()},
        precision_recall_curves={label: ranking.precision_recall for label, ranking in rankings.items()},
        abstention_curve=risk_coverage_curve(study, totals.model, judgement.sample) if prior is None else None,
        class_prior=prior,
        false_positive_rate=study.false_positive_rate,
    )


_MODELS = (
    ModelArguments(
        y_pred="y_pred_a", scores="scores_a", abstained="abstained_a", suffix="_a", whose="Model A's predictions"
    ),
    ModelArguments(
        y_pred="y_pred_b", scores="scores_b", abstained="abstained_b", suffix="_b", whose="Model B's predictions"
    ),
)


def compare(
    y_true: Any,
    y_pred_a: Any,
    y_pred_b: Any,
    *,
    scores_a: Any = None,
    scores_b: Any = None,
    abstained_a: Any = None,
    abstained_b: Any = None,
    noise: Noise = None,
    X: Any = None,
    pos_label: Any = None,
    average: str | None = None,
    sample_weight: Any = None,
    reject_cost: float | None = None,
    error_costs: PerClass | None = None,
    confidence: float = 0.95,
    random_state: Any = 0,
) -> Comparison:
    """Model A's measures minus model B's, on true labels.

    The methods are those of `evaluate`. The models are paired row by row, so a difference can be clear although their
    own intervals overlap.

    Parameters
    ----------
    y_true : array-like of shape (rows,)
        The given labels, some of them wrong. Rows with a missing label are left out.
    y_pred_a, y_pred_b : array-like of shape (rows,)
        Each model's predicted classes. Neither model may have seen these labels.
    scores_a, scores_b : array-like of shape (rows,) or (rows, classes), optional
        The positive class's score, or a column for each class. Pass both or neither. Adds AUC and average precision.
    abstained_a, abstained_b : array-like of bool of shape (rows,), optional
        True where that model gave no answer. Its accuracy, precision, recall and F1 then count the other rows.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
        is used row by row. Otherwise only its rates are.
    X : array-like, sparse matrix or data frame, optional
        The rows' features, by which they are found among those of the estimate, so that its answers follow them into
        a sorted, shortened or lengthened table. Without it, a row is known by the index of `y_true`, or its position.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.
    average : {"binary", "macro", "weighted", "micro"}, optional
        How measures are averaged over classes. The default is "binary" if there are two classes or a `pos_label`, and
        otherwise "macro".
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    reject_cost : float, optional
        The price of abstaining, where an error costs 1. Adds the expected cost.
    error_costs : mapping or array-like of shape (classes, classes), optional
        The cost of an error on each true class, or a matrix `[true, predicted]`. Adds the expected cost.
    confidence : float, default 0.95
        The level of the intervals.
    random_state : int, RandomState, Generator or None, default 0
        Seeds the draws behind the intervals. The values do not depend on it.

    Returns
    -------
    Comparison
        The differences, overall and by class, with each model's own measures and any warnings.

    Examples
    --------
    Where 40% of class 1 is labelled 0, the model that answers 1 more often is better, although it looks worse.

    >>> from demur import NoiseModel
    >>> given = [1] * 450 + [0] * 550
    >>> bold = [1] * 950 + [0] * 50
    >>> timid = [1] * 50 + [0] * 400 + [1] * 50 + [0] * 500
    >>> difference = compare(given, bold, timid, noise=NoiseModel.from_flip_rates([0, 0.4])).accuracy
    >>> round(difference.value, 2), round(difference.uncorrected, 2)
    (0.48, -0.05)
    """
    if (scores_a is None) != (scores_b is None):
        raise InputError("Pass both scores_a and scores_b, or neither.")
    arguments = {
        "y_true": y_true,
        "sample_weight": sample_weight,
        "y_pred_a": y_pred_a,
        "scores_a": scores_a,
        "abstained_a": abstained_a,
        "y_pred_b": y_pred_b,
        "scores_b": scores_b,
        "abstained_b": abstained_b,
    }
    options = StudyOptions(
        models=_MODELS,
        noise=noise,
        X=X,
        pos_label=pos_label,
        average=average,
        reject_cost=reject_cost,
        error_costs=error_costs,
        confidence=confidence,
        random_state=random_state,
    )
    study = read_study(arguments, options)
    judgement = Judgement.of(study)
    a, b = judgement.bootstrapped
    differences = {key: a[key] - b[key] for key in a if key in b}
    return Comparison(
        **judgement.shared_fields(differences, disagreement=_disagreement(study)),
        a=judgement.measures(a),
        b=judgement.measures(b),
    )


def _disagreement(study: Study) -> float:
    """The weight of the rows that the two models answer differently."""
    a, b = study.models

    def count(block: Block) -> np.ndarray:
        block = counted(block)
        return block.weight @ (a.action(block) != b.action(block))

    return float(study.rows.total(count))
