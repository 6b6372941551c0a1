"""Linear discriminant analysis, for so many classes that an iterative fit would take too long.

It has a closed form, and with only a few rows in each class it is at least as accurate as logistic regression.
scikit-learn's takes neither weights nor sparse rows.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import solve

from demur._core.threads import Map
from demur.noise.link import LabelLikelihood, probabilities
from demur.scoring.folds import Split
from demur.scoring.protocols import Matrix
from demur.scoring.ridge_path import Linear, squared_lengths

MOST_CLASSES_FOR_LOGISTIC = 200
_MOST_COLUMNS_WITH_COVARIANCE = 2_000  # wider or sparse rows get one variance for all columns
_PRIOR_ROWS = 0.5  # of each class, at the overall mean
_LEAST_ROW_WEIGHT = 0.05  # of a row whose label the first fit disbelieves
_LEAST_VARIANCE_SHARE = 1e-3  # of the total variance, so that classes with no spread still have some
_TINY = 1e-30


class Discriminant:
    """It fits the labels, weighs each row by the chance that its label is right, and fits again."""

    def __init__(self, design: Matrix, splits: list[Split], run: Map) -> None:
        self._design = design
        self._splits = splits
        self._run = run

    def fit(self, likelihood: LabelLikelihood) -> tuple[Linear, np.ndarray]:
        """The models and their out-of-fold logits."""
        logits = np.empty(likelihood.likelihood.shape, dtype=np.float32)

        def fit_fold(fold: int) -> Linear:
            train, test = self._splits[fold]
            model = _twice_fitted(self._design[train], likelihood.of_fold(fold).take(train))
            logits[:, test] = model.apply(self._design[test], 0)
            return model

        models = self._run(fit_fold, range(len(self._splits)))
        coef = np.concatenate([model.coef for model in models])
        return Linear(coef=coef, intercept=np.concatenate([model.intercept for model in models])), logits


def _twice_fitted(design: Matrix, likelihood: LabelLikelihood) -> Linear:
    classes = len(likelihood.likelihood)
    labels = likelihood.likelihood.argmax(axis=0)
    first = _fitted(design, labels, likelihood.weight, classes)
    joint = probabilities(first.apply(design, 0).astype(np.float32)) * likelihood.likelihood
    is_right = joint[labels, np.arange(len(labels))] / joint.sum(axis=0)
    return _fitted(design, labels, likelihood.weight * np.maximum(is_right, _LEAST_ROW_WEIGHT), classes)


def _fitted(design: Matrix, labels: np.ndarray, weight: np.ndarray, classes: int) -> Linear:
    """The pooled covariance is shrunk toward a multiple of the identity, by as many rows as it has columns."""
    rows, columns = design.shape
    by_class = sparse.csr_array((weight, (labels, np.arange(rows))), shape=(classes, rows))
    sizes = by_class.sum(axis=1)
    sums = by_class @ design
    sums = sums.toarray() if sparse.issparse(sums) else sums
    centre = sums.sum(axis=0) / sizes.sum()
    own_means = sums / np.maximum(sizes, _TINY)[:, None]
    means = (sums - np.outer(sizes, centre)) / (sizes + _PRIOR_ROWS)[:, None]  # about the centre

    freedom = max(sizes.sum() - np.minimum(sizes, 1).sum(), 1)
    squares = weight @ squared_lengths(design)
    within = max(squares - np.vdot(sums, own_means), _LEAST_VARIANCE_SHARE * squares, _TINY)
    variance = within / freedom / columns
    if sparse.issparse(design) or columns > _MOST_COLUMNS_WITH_COVARIANCE:
        coef = means / variance
    else:
        residuals = (design - own_means[labels]) * np.sqrt(weight)[:, None]
        scatter = residuals.T @ residuals + columns * variance * np.eye(columns)
        coef = solve(scatter / (freedom + columns), means.T, assume_a="pos").T
    intercept = np.log(sizes + _PRIOR_ROWS) - (coef * (means / 2 + centre)).sum(axis=1)
    return Linear(coef=coef[None].astype(np.float32), intercept=intercept[None].astype(np.float32))
