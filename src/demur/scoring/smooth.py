"""The linear and the kernel learner: ridge-penalised logits, trained through the noise link.

It has a closed form, and with only a few rows in each class it is at least as accurate as logistic regression.
scikit-learn's takes neither weights nor sparse rows.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve

from demur._core.threads import Map
from demur.noise.link import LabelLikelihood, probabilities
from demur.scoring.features import evenly_spaced
from demur.scoring.folds import Split, splits_within
from demur.scoring.protocols import Features, Matrix, Training
from demur.scoring.ridge_path import Linear, RidgePath, squared_lengths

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


_SQUARED_WIDTH = 2.0  # the mean squared distance between two rows
# The time of a fit grows with rows x landmarks, so a larger table gets fewer landmarks.
_MOST_ROWS_OF_SMALL_TABLE = 15_000
_LANDMARKS_OF_SMALL_TABLE = 700
_LANDMARKS_OF_LARGE_TABLE = 400
_MOST_ROWS_PER_LANDMARK = 50  # over both folds, for two classes on a table that is trained on a sample
_LEAST_EIGENVALUE = 1e-7  # as a share of the largest; smaller ones are lost in single precision
_ROWS_PER_CHUNK = 1_000  # bounds the similarities that a thread holds at once


def _linear_fit(design: Matrix, splits: list[Split], training: Training) -> RidgePath | Discriminant:
    method = RidgePath if training.classes <= MOST_CLASSES_FOR_LOGISTIC else Discriminant
    return method(design, splits, training.run)


class LinearLearner:
    """Logistic regression on the design."""

    in_pilot = True

    def __init__(self, training: Training) -> None:
        self._path = _linear_fit(training.features.design, training.splits, training)

    @classmethod
    def prepare(cls, training: Training) -> Self:
        return cls(training)

    def fit(self, likelihood: LabelLikelihood) -> tuple[Linear, np.ndarray]:
        return self._path.fit(likelihood)


@dataclass(frozen=True, eq=False, kw_only=True)
class Landmarks:
    """Rows to which the kernel measures similarity. They are chosen without the labels."""

    points: Matrix
    squared_width: float

    @classmethod
    def choose(cls, design: Matrix, count: int, rng: np.random.Generator) -> Self:
        rows = np.sort(rng.permutation(design.shape[0])[:count])
        return cls(points=design[rows], squared_width=_SQUARED_WIDTH)

    def similarity(self, design: Matrix) -> np.ndarray:
        """The rational quadratic kernel, w / (w + squared distance).

        It is a mixture of Gaussian kernels of all widths (Rasmussen and Williams, 2006), so no width is tuned.
        """
        points = self.points.astype(design.dtype)
        products: Any = design @ (-2 * points.T)
        result = products.toarray() if sparse.issparse(products) else products
        result += squared_lengths(design)[:, None]
        result += squared_lengths(points) + self.squared_width
        return np.divide(self.squared_width, result, out=result)

    def whitening(self) -> np.ndarray:
        """The map from similarities to features whose dot product approximates the kernel."""
        values, vectors = np.linalg.eigh(self.similarity(self.points.astype(float)))
        kept = values > _LEAST_EIGENVALUE * values[-1]
        return (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelModel:
    """For each fold, a linear model of a row's similarities to the landmarks."""

    landmarks: Landmarks
    linear: Linear

    @property
    def folds(self) -> int:
        return self.linear.folds

    def logits(self, features: Features, fold: int | None) -> np.ndarray:
        return self.linear.apply(self.landmarks.similarity(features.design), fold)


class KernelLearner:
    """Kernel logistic regression by the Nystroem approximation (Williams and Seeger, 2001).

    scikit-learn's Nystroem lacks this kernel, and would call a Python function for every pair of rows.
    """

    in_pilot = True

    def __init__(self, training: Training) -> None:
        design = training.features.design
        rows = design.shape[0]
        count = _LANDMARKS_OF_SMALL_TABLE if rows <= _MOST_ROWS_OF_SMALL_TABLE else _LANDMARKS_OF_LARGE_TABLE
        self._landmarks = Landmarks.choose(design, count, np.random.default_rng(training.seed))
        self._whitening = self._landmarks.whitening()
        self._training = training
        self._fitted_rows = np.arange(rows)
        splits = training.splits
        if training.is_sampled and training.classes == 2:
            self._fitted_rows = self._fitted_rows[evenly_spaced(rows, _MOST_ROWS_PER_LANDMARK * count)]
            splits = splits_within(splits, self._fitted_rows)
        mapped = np.empty((len(self._fitted_rows), self._whitening.shape[1]), dtype=np.float32)

        def map_rows(start: int) -> None:
            chunk = slice(start, start + _ROWS_PER_CHUNK)
            mapped[chunk] = self._landmarks.similarity(design[self._fitted_rows[chunk]]) @ self._whitening

        training.run(map_rows, range(0, len(mapped), _ROWS_PER_CHUNK))
        self._path = _linear_fit(mapped, splits, training)

    @classmethod
    def prepare(cls, training: Training) -> Self:
        return cls(training)

    def fit(self, likelihood: LabelLikelihood) -> tuple[KernelModel, np.ndarray]:
        is_thinned = len(self._fitted_rows) < len(likelihood.weight)
        whitened, logits = self._path.fit(likelihood.take(self._fitted_rows) if is_thinned else likelihood)
        on_similarities = Linear(coef=whitened.coef.astype(float) @ self._whitening.T, intercept=whitened.intercept)
        model = KernelModel(landmarks=self._landmarks, linear=on_similarities)
        return model, self._out_of_fold(model, outputs=len(logits)) if is_thinned else logits

    def _out_of_fold(self, model: KernelModel, *, outputs: int) -> np.ndarray:
        """The logits of all the training rows, also of those that the fit left out."""
        design = self._training.features.design
        logits = np.empty((outputs, design.shape[0]), dtype=np.float32)

        def score_fold(fold: int) -> None:
            _, test = self._training.splits[fold]
            for start in range(0, len(test), _ROWS_PER_CHUNK):
                rows = test[start : start + _ROWS_PER_CHUNK]
                logits[:, rows] = model.linear.apply(model.landmarks.similarity(design[rows]), fold)

        self._training.run(score_fold, range(model.folds))
        return logits
