"""Corrected measures as `scoring=` for GridSearchCV and `cross_validate`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import make_scorer
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import MetadataRequest

from demur._core.abstention import decisions
from demur._core.errors import InputError, listed
from demur._core.frames import as_column
from demur._core.labels import positions, positive_code, shared_classes
from demur._core.validation import PerClass, as_weights, by_index, check_number
from demur.metrics.classification import (
    accuracy_score,
    balanced_accuracy_score,
    f1_score,
    precision_score,
    recall_score,
)
from demur.metrics.confusion import cost_table
from demur.metrics.ranking import average_precision_score, roc_auc_score
from demur.metrics.truth import Noise, cautions, checked_noise, for_single_figures, truth_of
from demur.noise.estimate import NoiseEstimate
from demur.noise.following import for_other_rows
from demur.noise.model import NoiseModel


@dataclass(frozen=True)
class _Recipe:
    measure: Callable[..., Any]
    response_method: str | tuple[str, ...] = "predict"
    options: Mapping[str, str] = field(default_factory=dict)
    has_positive: bool = False


def _recipes() -> dict[str, _Recipe]:
    """By scikit-learn's names."""
    any_score = ("decision_function", "predict_proba")
    recipes = {
        "accuracy": _Recipe(accuracy_score),
        "balanced_accuracy": _Recipe(balanced_accuracy_score),
        "roc_auc": _Recipe(roc_auc_score, response_method=any_score),
        "average_precision": _Recipe(average_precision_score, response_method=any_score, has_positive=True),
    }
    for name, measure in {"precision": precision_score, "recall": recall_score, "f1": f1_score}.items():
        recipes[name] = _Recipe(measure, options={"average": "binary"}, has_positive=True)
        for average in ("macro", "micro", "weighted"):
            recipes[f"{name}_{average}"] = _Recipe(measure, options={"average": average})
    for pairing in ("ovr", "ovo"):
        for suffix, average in {"": "macro", "_weighted": "weighted"}.items():
            recipes[f"roc_auc_{pairing}{suffix}"] = _Recipe(
                roc_auc_score, response_method="predict_proba", options={"multi_class": pairing, "average": average}
            )
    return recipes


_RECIPES = _recipes()


def get_scorer(scoring: str, *, noise: Noise = None, pos_label: Any = None) -> Callable[..., float]:
    """The scorer that scikit-learn knows by this name, corrected for wrong labels.

    Its values are not clipped, which would bias a search, so on a small fold they can pass 1.

    Parameters
    ----------
    scoring : str
        "accuracy", "balanced_accuracy" or "average_precision"; "precision", "recall" or "f1", also with "_macro",
        "_micro" or "_weighted"; or "roc_auc", also with "_ovr", "_ovo", "_ovr_weighted" or "_ovo_weighted".
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. Of an estimate, only the flip rates are used, and only with
        `random_mistakes` or a check that bears them out.
    pos_label : label, optional
        The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.

    Returns
    -------
    callable
        `scorer(estimator, X, y)`, to pass as `scoring=`.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from demur import NoiseModel
    >>> X = [[0]] * 10
    >>> given = [0] * 7 + [1] * 3
    >>> scorer = get_scorer("accuracy", noise=NoiseModel.from_flip_rates([0.1, 0.3]))
    >>> round(scorer(DummyClassifier().fit(X, given), X, given), 3)
    0.667
    """
    if scoring not in _RECIPES:
        raise InputError(f"scoring must be one of {listed(_RECIPES, len(_RECIPES))}, not {scoring!r}.")
    noise = _rates_of(noise)
    recipe = _RECIPES[scoring]
    options = dict(recipe.options)
    if recipe.has_positive and pos_label is not None:
        options["pos_label"] = pos_label
    elif recipe.has_positive and noise is not None and len(noise.classes) == 2:
        positive_code(noise.classes, None)  # a search would turn this refusal into a score of NaN
    return make_scorer(recipe.measure, response_method=recipe.response_method, noise=noise, clip=False, **options)


def cost_scorer(*, reject_cost: float, noise: Noise = None, error_costs: PerClass | None = None) -> "CostScorer":
    """A `scoring=` for models that abstain: minus the mean cost per row, so that more is better.

    The score is unbiased for the cost on true labels. It is not clipped, which would bias a search, so on a small fold
    it can be above 0.

    Parameters
    ----------
    reject_cost : float
        The price of abstaining, where an error costs 1.
    noise : NoiseModel or NoiseEstimate, optional
        How the labels go wrong; None trusts them. Of an estimate, only the flip rates are used, and only with
        `random_mistakes` or a check that bears them out.
    error_costs : mapping or array-like of shape (classes, classes), optional
        The cost of an error on each true class, or a matrix `[true, predicted]` in sorted order. The default is 1.

    Returns
    -------
    callable
        `scorer(estimator, X, y, sample_weight=None)`, for GridSearchCV and `cross_validate`.

    References
    ----------
    Natarajan, Dhillon, Ravikumar and Tewari (2013). Learning with noisy labels.

    Examples
    --------
    >>> from demur import RejectSVC
    >>> model = RejectSVC(alpha=0.1, threshold=0.5).fit([[-2], [-1], [1], [2]], ["a", "a", "b", "b"])
    >>> cost_scorer(reject_cost=0.25)(model, [[-3], [0.1], [3], [3]], ["a", "a", "a", "b"])
    -0.3125
    """
    rates = _rates_of(noise)
    return CostScorer(reject_cost=check_number("reject_cost", reject_cost), noise=rates, error_costs=error_costs)


def _rates_of(noise: Noise) -> NoiseModel | None:
    """A scorer meets any rows, so it can use only flip rates. Where nothing backs them, they are zero."""
    noise = checked_noise(noise)
    if noise is None:
        return None
    lent = for_other_rows(noise) if isinstance(noise, NoiseEstimate) else noise
    truth = for_single_figures(truth_of(lent, len(noise.classes), same_rows=False))
    for notice in (*truth.doubts, *cautions(truth)):
        notice.warn()
    return NoiseModel(noise.classes, np.eye(truth.classes) if truth.noise is None else noise.flip_matrix)


@dataclass(frozen=True, eq=False)
class CostScorer:
    """What `cost_scorer` returns."""

    reject_cost: float
    noise: NoiseModel | None
    error_costs: PerClass | None

    @by_index("X", "y", "sample_weight")
    def __call__(self, estimator: Any, X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
        labels = column_or_1d(as_column(y))
        answers, abstained = decisions(estimator, X)
        if len(labels) != len(answers):
            raise InputError(f"X has {len(answers):,} rows and y has {len(labels):,}. They must match.")
        classes = self._classes(estimator, labels)
        prices = cost_table(classes, self.reject_cost, self.error_costs, self.noise)
        actions = np.where(abstained, len(classes), positions(answers, classes))
        shares = as_weights(sample_weight, len(labels))
        return -float(shares @ prices[positions(labels, classes), actions])

    def get_metadata_routing(self) -> MetadataRequest:
        """With metadata routing on, sample weights reach the scorer whenever they are passed."""
        request = MetadataRequest(owner="cost_scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """With routing off, a search that has weights and several scorers asks this of each."""
        return True

    def _classes(self, estimator: Any, labels: np.ndarray) -> np.ndarray:
        """All classes, although a rare one may be missing from the rows scored or from those trained on."""
        if self.noise is not None:
            return self.noise.classes
        named = list(self.error_costs) if isinstance(self.error_costs, Mapping) else []
        found = shared_classes(labels, [np.asarray(estimator.classes_), np.array(named, dtype=object)])[0]
        if len({isinstance(label, str) for label in found}) > 1:
            raise InputError(f"The model, y and error_costs must spell the classes alike, not {listed(found)}.")
        return np.array(sorted(found))
