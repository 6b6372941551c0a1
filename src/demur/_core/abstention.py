"""Which cases a model hands to a person, through any pipeline or search around it."""

import inspect
from typing import Any, ClassVar

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from demur._core.errors import InputError
from demur._core.frames import collected, is_dask


class AbstainingMixin:
    """For a classifier with `predict(X, *, return_abstained=False)`. List it before scikit-learn's base classes.

    With metadata routing on, a Pipeline passes on only what its last step requests. This makes the request.
    """

    __metadata_request__predict: ClassVar = {"return_abstained": True}


def abstained(model_or_search: Any, X: Any) -> np.ndarray:
    """True for each row on which the model gives no answer.

    Parameters
    ----------
    model_or_search : estimator
        A fitted model that can abstain. It may sit inside pipelines and searches to any depth.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
        The features, as the outermost estimator takes them.

    Returns
    -------
    ndarray of bool of shape (n_rows,)
        True where the label from `predict` is only a guess.

    Examples
    --------
    >>> from demur import RejectSVC
    >>> model = RejectSVC(alpha=0.1, threshold=0.5).fit([[-2], [-1], [1], [2]], ["a", "a", "b", "b"])
    >>> abstained(model, [[-3], [0.1], [3]]).tolist()
    [False, True, False]
    """
    model, X = _innermost(model_or_search, X)
    if not _can_abstain(model):
        raise InputError(f"{type(model).__name__} cannot abstain. Wrap it in NoiseAwareClassifier(reject_cost=...).")
    return model.predict(X, return_abstained=True)[1]


def decisions(model_or_search: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """The predicted labels and the abstention mask. An ordinary classifier never abstains."""
    model, X = _innermost(model_or_search, X)
    if _can_abstain(model):
        return model.predict(X, return_abstained=True)
    labels = np.asarray(model.predict(X))
    return labels, np.zeros(len(labels), dtype=bool)


def _can_abstain(model: Any) -> bool:
    return hasattr(model, "predict") and "return_abstained" in inspect.signature(model.predict).parameters


def _innermost(model: Any, X: Any) -> tuple[Any, Any]:
    """The classifier that makes the decisions, and `X` as it reaches that classifier."""
    X = collected(X)
    if isinstance(model, FrozenEstimator):
        return _innermost(model.estimator, X)
    if isinstance(model, Pipeline):
        if is_dask(X):
            raise InputError("A Pipeline does not work by partition. On Dask, call this inside X.map_partitions.")
        for _, step in model.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.transform(X)
        return _innermost(model.steps[-1][1], X)
    if hasattr(model, "best_estimator_"):
        return _innermost(model.best_estimator_, X)
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        check_is_fitted(model)
        raise InputError("This search kept no best model to ask. Fit it with refit=True.")
    return model, X
