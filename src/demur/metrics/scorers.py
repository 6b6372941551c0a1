"""Corrected measures as `scoring=` for GridSearchCV and `cross_validate`."""

from typing import Any

from sklearn.metrics import make_scorer

from demur._core.errors import InputError, listed
from demur._core.labels import positive_code
from demur.metrics import of_predictions, of_scores
from demur.metrics.truth import cautions, check_noise, truth_of
from demur.noise.noise_model import NoiseModel

_RANKS = ("decision_function", "predict_proba")
_SCORERS: dict[str, tuple[Any, Any, dict[str, str]]] = {
    "accuracy": (of_predictions.accuracy_score, "predict", {}),
    "balanced_accuracy": (of_predictions.balanced_accuracy_score, "predict", {}),
    "roc_auc": (of_scores.roc_auc_score, _RANKS, {}),
    "average_precision": (of_scores.average_precision_score, _RANKS, {}),
    **{
        f"{name}_{average}".removesuffix("_binary"): (
            getattr(of_predictions, f"{name}_score"),
            "predict",
            {"average": average},
        )
        for name in ("precision", "recall", "f1")
        for average in ("binary", "macro", "micro", "weighted")
    },
    **{
        f"roc_auc_{pairing}_{average}".removesuffix("_macro"): (
            of_scores.roc_auc_score,
            "predict_proba",
            {"multi_class": pairing, "average": average},
        )
        for pairing in ("ovr", "ovo")
        for average in ("macro", "weighted")
    },
}
_WITH_A_POSITIVE = ("precision", "recall", "f1", "average_precision")


def get_scorer(scoring: str, *, noise: Any = None, pos_label: Any = None) -> Any:
    """The scorer that scikit-learn knows by this name, corrected for `noise`.

    Its values are not clipped, which would bias a search, so on a small fold they can pass 1. Of an estimate, only the
    flip rates are used.
    """
    if scoring not in _SCORERS:
        raise InputError(f"scoring must be one of {listed(_SCORERS, len(_SCORERS))}, not {scoring!r}.")
    check_noise(noise)
    function, response, options = _SCORERS[scoring]
    if noise is not None:
        truth = truth_of(noise, len(noise.classes), same_rows=False)
        for notice in cautions(truth):
            notice.warn()
        noise = NoiseModel(noise.classes, noise.flip_matrix)
    if pos_label is not None and scoring in _WITH_A_POSITIVE:
        options = options | {"pos_label": pos_label}
    elif noise is not None and len(noise.classes) == 2 and scoring in _WITH_A_POSITIVE:
        positive_code(noise.classes, None)  # a search would turn this refusal into a score of NaN
    return make_scorer(function, response_method=response, noise=noise, clip=False, **options)
