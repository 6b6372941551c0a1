"""Any scikit-learn classifier as the scorer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from demur._core.errors import InputError
from demur._core.threads import Map
from demur.scoring.features import take
from demur.scoring.folds import Split


@dataclass(frozen=True, eq=False)
class Wrapped:
    """A fitted copy for each fold; None where the fold's training rows hold one class."""

    models: tuple[Any, ...]
    classes: np.ndarray
    shares: np.ndarray

    def scores(self, X: Any, fold: int | None = None) -> np.ndarray:
        """(rows, classes) scores by the model that never saw `fold`, or for new rows by all of them."""
        models = self.models if fold is None else self.models[fold : fold + 1]
        return np.mean([self._scores(model, X) for model in models], axis=0)

    def _scores(self, model: Any, X: Any) -> np.ndarray:
        if model is None:
            return np.tile(self.shares, (np.shape(X)[0], 1))
        if hasattr(model, "predict_proba"):
            seen = model.predict_proba(X)
        else:  # only the ranks matter for the rates, and the rest is calibrated afterwards
            margins = np.asarray(model.decision_function(X), dtype=float)
            seen = softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1)
        if not np.isfinite(seen).all():
            raise InputError(f"{type(model).__name__} gave scores that are NaN. Check its settings and the features.")
        scores = np.zeros((len(seen), len(self.shares)))
        scores[:, np.searchsorted(self.classes, model.classes_)] = seen
        return scores


def fit_wrapped(
    scorer: Any,
    X: Any,
    classes: np.ndarray,
    given: np.ndarray,
    weight: np.ndarray,
    splits: list[Split],
    seed: int,
    run: Map,
) -> tuple[Wrapped, np.ndarray]:
    """The fitted copies and their out-of-fold scores."""
    if isinstance(scorer, type):
        raise InputError(f"Pass a classifier, not its class: write {scorer.__name__}().")
    if not hasattr(scorer, "fit") or not any(hasattr(scorer, name) for name in ("predict_proba", "decision_function")):
        raise InputError(
            f"The classifier needs predict_proba or decision_function, and {type(scorer).__name__} has neither. "
            "For scores that you already have, use estimate_noise_from_scores."
        )
    unseeded = [name for name, value in scorer.get_params().items() if name.endswith("random_state") and value is None]
    weight_name = _weight_parameter(scorer) if np.ptp(weight) > 0 else None

    def fit_fold(split: Split) -> Any:
        train = split[0]
        if np.ptp(given[train]) == 0:
            return None
        weights = {weight_name: weight[train]} if weight_name else {}
        return (
            clone(scorer)
            .set_params(**dict.fromkeys(unseeded, seed))
            .fit(take(X, train), classes[given[train]], **weights)
        )

    wrapped = Wrapped(tuple(run(fit_fold, splits)), classes, np.bincount(given, weight, len(classes)) / weight.sum())
    scores = np.empty((len(given), len(classes)))
    for fold, (_, test) in enumerate(splits):
        if len(test):
            scores[test] = wrapped.scores(take(X, test), fold)
    return wrapped, scores


def takes_weights(estimator: Any) -> bool:
    """Whether it can be given weights unasked. With metadata routing on, a pipeline has to request them."""
    return (
        hasattr(estimator, "fit") and not get_config()["enable_metadata_routing"] and bool(_weight_parameter(estimator))
    )


def _weight_parameter(estimator: Any) -> str | None:
    """The name under which `fit` takes sample weights. Without one, they still count in the estimate itself."""
    if not isinstance(estimator, Pipeline):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
    step, last = estimator.steps[-1]
    inner = _weight_parameter(last)
    return inner if inner is None or get_config()["enable_metadata_routing"] else f"{step}__{inner}"
