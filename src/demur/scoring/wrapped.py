"""Any scikit-learn classifier as the scorer."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from demur._core.errors import InputError
from demur._core.progress import Progress
from demur._core.threads import Map
from demur._core.validation import NOT_NUMBERS, refusing
from demur.scoring.features import take
from demur.scoring.folds import Split

_SEARCHES = (GridSearchCV, RandomizedSearchCV)


@dataclass(frozen=True, eq=False, kw_only=True)
class Wrapped:
    """A fitted copy for each fold; None where the fold's training rows hold one class."""

    models: tuple[Any, ...]
    classes: np.ndarray
    shares: np.ndarray  # of the given labels, which are the scores of a fold with no model

    @property
    def folds(self) -> int:
        return len(self.models)

    def scores(self, X: Any, fold: int | None = None) -> np.ndarray:
        """(rows, classes) scores by the model that never saw `fold`, or for new rows by all of them."""
        models = self.models if fold is None else self.models[fold : fold + 1]
        return np.mean([self._scores(model, X) for model in models], axis=0)

    def _scores(self, model: Any, X: Any) -> np.ndarray:
        if model is None:
            return np.tile(self.shares, (np.shape(X)[0], 1))
        with _refusing_for(model):
            seen = model.predict_proba(X) if hasattr(model, "predict_proba") else _from_margins(model, X)
        name = type(model).__name__
        if np.shape(seen)[1:] != (len(model.classes_),):
            raise InputError(
                f"{name} gave scores of shape {np.shape(seen)} for {len(model.classes_)} classes. "
                "Use a classifier that gives a column for each class."
            )
        if not np.isfinite(seen).all():
            raise InputError(f"{name} gave scores that are NaN. Check its settings and the features.")
        scores = np.zeros((len(seen), len(self.shares)))
        scores[:, np.searchsorted(self.classes, model.classes_)] = seen
        return scores


def _from_margins(model: Any, X: Any) -> np.ndarray:
    """Only the ranks matter for the rates, and the rest is calibrated afterwards."""
    margins = np.asarray(model.decision_function(X), dtype=float)
    return softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1)


def _refusing_for(model: Any) -> AbstractContextManager[None]:
    return refusing(f"Your {type(model).__name__} could not use this input", NOT_NUMBERS)


def fit_wrapped(
    scorer: Any,
    X: Any,
    given: np.ndarray,
    weight: np.ndarray,
    *,
    classes: np.ndarray,
    splits: list[Split],
    seed: int,
    run: Map,
    by_fold: Sequence[np.ndarray] = (),
) -> tuple[Wrapped, np.ndarray]:
    """The fitted copies and their out-of-fold scores. `by_fold` may have labels for each in place of `given`."""
    _check_scorer(scorer)
    overrides = _overrides(scorer, seed)
    if not _are_plain(classes):
        classes = np.arange(len(classes))
    weight_name = _weight_parameter(scorer) if np.ptp(weight) > 0 else None

    def fit_fold(fold: int) -> Any:
        train, _ = splits[fold]
        labels = by_fold[fold] if by_fold else given
        if np.ptp(labels[train]) == 0:
            return None
        weights = {weight_name: weight[train]} if weight_name else {}
        model = clone(scorer).set_params(**overrides)
        with _refusing_for(scorer):
            return model.fit(take(X, train), classes[labels[train]], **weights)

    progress = Progress("Training", len(splits))
    shares = np.bincount(given, weight, len(classes)) / weight.sum()
    wrapped = Wrapped(
        models=tuple(run(progress.counting(fit_fold), range(len(splits)))), classes=classes, shares=shares
    )
    scores = np.empty((len(given), len(classes)))
    for fold, (_, test) in enumerate(splits):
        if len(test):
            scores[test] = wrapped.scores(take(X, test), fold)
    return wrapped, scores


def _are_plain(classes: np.ndarray) -> bool:
    """Whether scikit-learn takes them as classes. Those keep their names, which a `class_weight` may use."""
    if classes.dtype.kind == "f":
        return bool((np.abs(classes) < np.iinfo(np.int64).max).all() and (classes == classes.round()).all())
    return classes.dtype.kind in "biu" or all(isinstance(label, str) for label in classes)


def _check_scorer(scorer: Any) -> None:
    name = type(scorer).__name__
    way_out = "For scores that you already have, use estimate_noise_from_scores."
    if isinstance(scorer, type):
        raise InputError(f"Pass a classifier, not its class: write {scorer.__name__}().")
    gives_scores = hasattr(scorer, "predict_proba") or hasattr(scorer, "decision_function")
    if not hasattr(scorer, "fit") or not gives_scores:
        raise InputError(f"The classifier needs predict_proba or decision_function, and {name} has neither. {way_out}")
    if isinstance(scorer, FrozenEstimator):
        raise InputError(
            f"A {name} cannot be fitted afresh for each fold, which keeps a row's label out of its own score. "
            f"Pass the classifier inside it. {way_out}"
        )
    if isinstance(scorer, BaseEstimator) and get_tags(scorer).input_tags.pairwise:
        raise InputError(
            f"This {name} takes a precomputed kernel or distances, which demur cannot split into folds. "
            f"Give it the features and the name of a kernel or metric. {way_out}"
        )


def _overrides(scorer: Any, seed: int) -> dict[str, Any]:
    """The parameters to set on each copy, at any depth."""
    overrides: dict[str, Any] = {}
    for name, value in scorer.get_params().items():
        if name.endswith("random_state") and value is None:
            overrides[name] = seed
        if name.endswith("decision_function_shape"):
            overrides[name] = "ovr"  # the same model, with a column for each class and not for each pair
        if name.endswith(("param_grid", "param_distributions")):
            overrides[name] = _one_against_rest(value)
    return overrides


def _one_against_rest(grid: Any) -> Any:
    """A search's candidates, with that same setting in the grid and in any estimator that it tries."""
    if type(grid) in (list, tuple):
        return type(grid)(map(_one_against_rest, grid))
    if isinstance(grid, dict):
        shape = "decision_function_shape"
        return {name: ["ovr"] if str(name).endswith(shape) else _one_against_rest(one) for name, one in grid.items()}
    if isinstance(grid, BaseEstimator):
        shapes = {name: "ovr" for name in grid.get_params() if name.endswith("decision_function_shape")}
        return clone(grid).set_params(**shapes) if shapes else grid
    return grid


def takes_weights(estimator: Any) -> bool:
    """Whether it can be given weights unasked, so that one weighted row may stand for its copies.

    With metadata routing on, a pipeline has to request them. A search may not weigh the rows that it scores.
    """
    if not hasattr(estimator, "fit") or get_config()["enable_metadata_routing"]:
        return False
    if isinstance(estimator, Pipeline):
        return takes_weights(estimator.steps[-1][1])
    return has_fit_parameter(estimator, "sample_weight")


def _weight_parameter(estimator: Any) -> str | None:
    """The name under which `fit` takes sample weights. Without one, they still count in the estimate itself."""
    if isinstance(estimator, _SEARCHES):
        return _weight_parameter(estimator.estimator)
    if not isinstance(estimator, Pipeline):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
    step, last = estimator.steps[-1]
    inner = _weight_parameter(last)
    return inner if inner is None or get_config()["enable_metadata_routing"] else f"{step}__{inner}"
