"""How good is my model really, and which of two is better? Also the evaluations that `train` and `audit` show."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur._core.errors import DemurWarning, InputError, Notice
from demur._core.interval import upper_bound
from demur._core.rows import Block
from demur._core.tags import Tags, refuse_with_tags
from demur._core.validation import PerClass, Shares
from demur.metrics.arguments import ModelArguments, StudyOptions, read_study, with_common_parameters
from demur.metrics.cautions import MisfitTest, Result, range_notices, spanning
from demur.metrics.confusion import in_range, under_prior
from demur.metrics.curves import risk_coverage_curve
from demur.metrics.measuring import Judgement, Totals
from demur.metrics.results import Comparison, Confusion, Curve, Evaluation, Measure, standing, standing_of
from demur.metrics.study import OutputColumns, Study, counted, draw_sample, study_of
from demur.metrics.tags import evaluate_tags
from demur.metrics.truth import Noise, trusting, truth_of, typical_weight
from demur.noise.estimate import NoiseEstimate

_MODEL = ModelArguments(y_pred="y_pred", scores="scores", abstained="abstained", suffix="")

_MODELS = (
    ModelArguments(
        y_pred="y_pred_a", scores="scores_a", abstained="abstained_a", suffix="_a", whose="Model A's predictions"
    ),
    ModelArguments(
        y_pred="y_pred_b", scores="scores_b", abstained="abstained_b", suffix="_b", whose="Model B's predictions"
    ),
)

_UNDEFINED = Measure(value=math.nan, low=math.nan, high=math.nan, uncorrected=math.nan)

# Of more classes, ranking them all and drawing intervals would take many times as long as the rest of a page.
_MOST_CLASSES_EVALUATED = 12
# An evaluation's other warnings are about measures that are left out here.
_WARNINGS_OF_CURVES = {"noise_misfit", "uncorrected_class"}


@with_common_parameters
def evaluate(
    y_true: Any,
    y_pred: Any,
    *,
    scores: Any = None,
    abstained: Any = None,
    noise: Noise = None,
    X: Any = None,
    classes: Any = None,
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

    A correction needs a spot check, stated rates, or an estimate with `random_mistakes=True`. Without those, the values
    are on the given labels, and the intervals run from no wrong labels to as many random ones as were estimated. Every
    interval is about the population that the rows came from.

    Flip rates are corrected for by the method of unbiased estimators, and a spot check of these rows by the difference
    estimator. Intervals come from a Bayesian bootstrap. Arguments with a value for each row may be Dask collections.

    With `Tags` as `y_true`, `accuracy` is the share of rows whose tags are all right. `precision`, `recall` and `f1`
    pool all tags, beside a `macro_f1`, and only a check of the same rows corrects them.

    Parameters
    ----------
    scores : array-like of shape (rows,) or (rows, classes), optional
        The positive class's score, or a column for each class. Adds AUC, average precision and curves.
    abstained : array-like of bool of shape (rows,), optional
        True where the model gave no answer. Accuracy, precision, recall and F1 then count the other rows.
    average : {"binary", "macro", "weighted", "micro"}, optional
        How measures are averaged over classes. The default is "binary" if there are two classes or a `pos_label`, and
        otherwise "macro".
    error_costs : mapping or array-like of shape (classes, classes), optional
        The cost of an error on each true class, or a matrix `[true, predicted]`. Adds the expected cost.
    class_prior : mapping, array-like of shape (classes,) or ClassShares, optional
        The true class shares where the model will be used. The measures are then those of a sample with that mix.
    false_positive_rate : float, optional
        Adds `recall_at_fpr`, the recall of the cut on `scores` that lets this share of the other classes through.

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
    if isinstance(y_true, Tags):
        costs = {"reject_cost": reject_cost, "error_costs": error_costs, "false_positive_rate": false_positive_rate}
        refuse_with_tags(
            scores=scores,
            pos_label=pos_label,
            average=average,
            sample_weight=sample_weight,
            class_prior=class_prior,
            **costs,
        )
        return evaluate_tags(  # type: ignore[return-value]
            y_true,
            y_pred,
            abstained=abstained,
            noise=noise,
            X=X,
            classes=classes,
            confidence=confidence,
            random_state=random_state,
        )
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
        classes=classes,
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
    return _as_far_as_backed(study, _evaluation)


def _as_far_as_backed(study: Study, judge: Callable[[Study], Result]) -> Result:
    """Where nothing backs the correction, the given labels lead, and it only widens their intervals."""
    corrected = judge(study)
    if study.truth.is_backed:
        return corrected
    plain = judge(replace(study, truth=trusting(len(study.classes)), notices=()))
    return replace(spanning(plain, corrected), basis=corrected.basis, warnings=[*plain.warnings, *corrected.warnings])


def _evaluation(study: Study) -> Evaluation:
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
    has_curve = prior is None and study.truth.is_backed
    return Evaluation(
        **judgement.shared_fields(drawn),
        confusion=confusion,
        roc_curves={label: ranking.roc for label, ranking in rankings.items()},
        roc_bands=judgement.roc_bands(drawn, scored_labels),
        precision_recall_curves={label: ranking.precision_recall for label, ranking in rankings.items()},
        abstention_curve=risk_coverage_curve(study, totals.model, judgement.sample) if has_curve else None,
        class_prior=prior,
        false_positive_rate=study.false_positive_rate,
    )


@with_common_parameters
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
    classes: Any = None,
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
    y_pred_a, y_pred_b : array-like of shape (rows,)
        Each model's predicted classes. Neither model may have seen these labels.
    scores_a, scores_b : array-like of shape (rows,) or (rows, classes), optional
        The positive class's score, or a column for each class. Pass both or neither. Adds AUC and average precision.
    abstained_a, abstained_b : array-like of bool of shape (rows,), optional
        True where that model gave no answer. Its accuracy, precision, recall and F1 then count the other rows.
    average : {"binary", "macro", "weighted", "micro"}, optional
        How measures are averaged over classes. The default is "binary" if there are two classes or a `pos_label`, and
        otherwise "macro".
    error_costs : mapping or array-like of shape (classes, classes), optional
        The cost of an error on each true class, or a matrix `[true, predicted]`. Adds the expected cost.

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
        classes=classes,
        pos_label=pos_label,
        average=average,
        reject_cost=reject_cost,
        error_costs=error_costs,
        confidence=confidence,
        random_state=random_state,
    )
    return _as_far_as_backed(read_study(arguments, options), _comparison)


def _comparison(study: Study) -> Comparison:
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


@dataclass(frozen=True)
class ExpectedErrors:
    """Errors count answered rows only, and are NaN where there are none.

    Attributes
    ----------
    error : Measure
        The share of answers that are wrong.
    abstention_rate : Measure
        The share of rows that get no answer.
    by_class : dict
        The error on each true class.
    at_class_prior : dict or None
        The "error" and the "abstention_rate" under another mix of true classes, without intervals. The error is None
        if no row is answered. The whole is None if no mix was given, or if some class has no rows.
    """

    error: Measure
    abstention_rate: Measure
    by_class: dict[Any, Measure]
    at_class_prior: dict[str, float | None] | None


def expected_errors(judged: Evaluation, class_prior: np.ndarray | None, *, may_abstain: bool = False) -> ExpectedErrors:
    """`class_prior` has the share of each true class where the model will be used, in the order of `judged.classes`.

    A model that `may_abstain` can do so on new rows although it answered all of these.
    """
    most_unseen = float(upper_bound(0, judged.rows, (1 - judged.confidence) / 2)) if may_abstain else 0.0
    none_seen = Measure(value=0.0, low=0.0, high=most_unseen, uncorrected=0.0)
    answers_by_label = judged.confusion.uncorrected[:, :-1]
    answers_by_class = judged.confusion.counts[:, :-1]
    by_class = {
        label: _complement(measures["recall"]) if answers.any() else _UNDEFINED
        for (label, measures), answers in zip(judged.by_class.items(), answers_by_class, strict=True)
    }
    return ExpectedErrors(
        error=_complement(judged.accuracy) if answers_by_label.any() else _UNDEFINED,
        abstention_rate=none_seen if judged.answered is None else _complement(judged.answered),
        by_class=by_class,
        at_class_prior=None if class_prior is None else _at_class_prior(judged.confusion.counts, class_prior),
    )


def _at_class_prior(counts: np.ndarray, class_prior: np.ndarray) -> dict[str, float | None] | None:
    """Under label shift P(action | true class) stays as it is, so the rows of the table are only reweighted."""
    if not counts.sum(axis=1).all():
        return None
    joint = under_prior(counts, class_prior) / counts.sum()
    answered = joint[:, :-1].sum()
    return {
        "error": float(1 - np.trace(joint) / answered) if answered else None,
        "abstention_rate": float(joint[:, -1].sum()),
    }


def _complement(share: Measure) -> Measure:
    return Measure(value=1 - share.value, low=1 - share.high, high=1 - share.low, uncorrected=1 - share.uncorrected)


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnScoreCurves:
    """`roc_curves` and `areas` go by class. Of two classes they hold one: the positive, or else the rarer.

    With `by_flip_rate` they hold the classes with the highest, a middling and the lowest flip rate, in that order, and
    the areas have no interval.
    """

    corrected: bool
    legend: str  # names a corrected curve
    by_flip_rate: bool
    roc_curves: Mapping[Any, Curve]
    areas: Mapping[Any, Measure]
    abstention_curve: Curve | None
    warnings: Sequence[Notice]


def own_score_curves(found: NoiseEstimate) -> OwnScoreCurves:
    """Judge the scores that `found` was read from, as a model that answers with the highest. Raises no warning."""
    size = len(found.classes)
    noise = found if found._has_figures and truth_of(found, size, same_rows=True).is_backed else None
    model = _OwnScores("", tuple(range(size)))
    study = study_of(found.classes, found._rows, model, noise, same_rows=True)
    if size <= _MOST_CLASSES_EVALUATED:
        return _of_all(study)
    highest_first = np.argsort(-found.flip_rates, kind="stable")
    return _of_some(study, highest_first[[0, size // 2, -1]].tolist())


@dataclass(frozen=True, eq=False)
class _OwnScores(OutputColumns):
    """The rows' out-of-fold scores, as a model that answers with the highest."""

    def predicted(self, block: Block) -> np.ndarray:
        return block.scores.argmax(axis=1)

    def action(self, block: Block) -> np.ndarray:
        return self.predicted(block)

    def scores(self, block: Block) -> np.ndarray:
        return block.scores if len(self.scored) == block.scores.shape[1] else block.scores[:, self.scored]


def _of_all(study: Study) -> OwnScoreCurves:
    with warnings.catch_warnings(action="ignore", category=DemurWarning):  # they stay on the result
        judged = evaluate_study(study)
    labels = judged.classes.tolist()
    if len(labels) == 2:  # each curve is the other's mirror image
        rarer = labels[judged.confusion.counts.sum(axis=1).argmin()]
        labels = [rarer if judged.pos_label is None else judged.pos_label]
    return OwnScoreCurves(
        corrected=judged.corrected,
        legend=standing(judged).legend,
        by_flip_rate=False,
        roc_curves={label: judged.roc_curves[label] for label in labels},
        areas={label: judged.by_class[label].get("roc_auc") or judged.measures["roc_auc"] for label in labels},
        abstention_curve=judged.abstention_curve,
        warnings=[notice for notice in judged.warnings if notice.code in _WARNINGS_OF_CURVES],
    )


def _of_some(study: Study, chosen: list[int]) -> OwnScoreCurves:
    sample = draw_sample(study).rows
    totals = Totals.gather(study, _OwnScores("", tuple(chosen)), sample)
    misfit = totals.refute_rates(MisfitTest(study.truth, typical_weight(sample.weight)))
    notices = [*study.notices, *range_notices({}, misfit=misfit)]
    curves = {}
    areas = {}
    for label, ranking in zip(study.classes[chosen].tolist(), totals.rankings, strict=True):
        area = float(np.clip(ranking.corrected["roc_auc"].value, 0, 1))
        uncorrected = float(np.clip(ranking.uncorrected["roc_auc"].value, 0, 1))
        curves[label] = ranking.roc
        areas[label] = Measure(value=area, low=area, high=area, uncorrected=uncorrected)
    return OwnScoreCurves(
        corrected=study.truth.basis != "given-labels",
        legend=standing_of(study.truth.basis, notices, corrected=True).legend,
        by_flip_rate=True,
        roc_curves=curves,
        areas=areas,
        abstention_curve=risk_coverage_curve(study, study.models[0], sample),
        warnings=notices,
    )
