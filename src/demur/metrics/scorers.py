"""Corrected measures as `scoring=` for GridSearchCV and `cross_validate`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn.metrics import make_scorer

from demur._core.errors import InputError, listed
from demur._core.labels import positive_code
from demur.metrics.of_classes import f1_score, precision_score, recall_score
from demur.metrics.of_predictions import accuracy_score, balanced_accuracy_score
from demur.metrics.of_scores import average_precision_score, roc_auc_score
from demur.metrics.truth import Noise, cautions, check_noise, truth_of
from demur.noise.estimate_holder import unwrapped
from demur.noise.noise_model import NoiseModel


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
        How the labels go wrong; None trusts them. Of an estimate, only the flip rates are used.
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
    noise = unwrapped(noise)
    check_noise(noise)
    recipe = _RECIPES[scoring]
    options = dict(recipe.options)
    if noise is not None:
        for notice in cautions(truth_of(noise, len(noise.classes), same_rows=False)):
            notice.warn()
        noise = NoiseModel(noise.classes, noise.flip_matrix)
    if recipe.has_positive and pos_label is not None:
        options["pos_label"] = pos_label
    elif recipe.has_positive and noise is not None and len(noise.classes) == 2:
        positive_code(noise.classes, None)  # a search would turn this refusal into a score of NaN
    return make_scorer(recipe.measure, response_method=recipe.response_method, noise=noise, clip=False, **options)
