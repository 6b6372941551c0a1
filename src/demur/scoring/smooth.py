"""The linear and the kernel learner: ridge-penalised logits, trained through the noise link.

The penalty is chosen by cross-validation, and each starts from its neighbour's solution, as in Friedman, Hastie and
Tibshirani (2010). With very many classes, linear discriminant analysis takes the place of logistic regression.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve
from scipy.optimize import minimize

from demur._core.threads import Map
from demur.noise.calibration import LabelLikelihood, probabilities
from demur.scoring.features import evenly_spaced
from demur.scoring.folds import Split, splits_within
from demur.scoring.kernel_machine import choose_landmarks, whitening
from demur.scoring.protocols import Features, Matrix, Training

MOST_CLASSES_FOR_LOGISTIC = 200
_MOST_COLUMNS_WITH_COVARIANCE = 2_000  # wider or sparse rows get one variance for all columns
_PRIOR_ROWS = 0.5  # of each class, at the overall mean
_LEAST_ROW_WEIGHT = 0.05  # of a row whose label the first fit disbelieves
_LEAST_VARIANCE_SHARE = 1e-3  # of the total variance, so that classes with no spread still have some
_TINY = 1e-30

_SQUARED_WIDTH = 2.0  # the mean squared distance between two rows
# The time of a fit grows with rows x landmarks, so a larger table gets fewer landmarks.
_MOST_ROWS_OF_SMALL_TABLE = 15_000
_LANDMARKS_OF_SMALL_TABLE = 700
_LANDMARKS_OF_LARGE_TABLE = 400
_ROWS_IN_LANDMARK = 3
_USUAL_ROWS = 700  # as many as show how far from the landmarks a row usually is
_MOST_ROWS_PER_LANDMARK = 50  # over both folds, for two classes on a table that is trained on a sample
_LEAST_EIGENVALUE = 1e-7  # as a share of the largest; smaller ones are lost in single precision
_LEAST_SHARE_FOR_DENSE = 0.1  # of the landmarks; where so many fill a column, a dense product is the faster one
_ROWS_PER_CHUNK = 1_000  # bounds the similarities that a thread holds at once
_ROWS_IN_CACHE = 128  # whose similarities the processor's cache can hold

# Rows have a mean squared length of about 1, so one ladder of penalties suits every table.
PENALTIES = 4.0 ** np.arange(2, -8, -1)
_FIRST_RUNG = 1
_LEAST_GAIN = 0.5  # in out-of-fold log likelihood, for a step along the ladder to be taken
_INTERCEPT_PENALTY = 1e-3  # keeps the intercept finite when a fold lacks a class
_GUESSED_CURVATURE = 0.05  # p(1 - p) of a typical row; it only scales the variables, and does not move the optimum
_SOLVER_OPTIONS = {"maxiter": 40, "maxcor": 6, "ftol": 1e-4}  # bound the time of one fit
_MOST_CELLS_KEPT = 3e7  # in copies of the folds' training rows, which save slicing them for every penalty


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear:
    """One linear model for each fold."""

    coef: np.ndarray  # (folds, outputs, columns)
    intercept: np.ndarray  # (folds, outputs)

    @property
    def folds(self) -> int:
        return len(self.coef)

    def logits(self, features: Features, fold: int | None) -> np.ndarray:
        return self.apply(features.design, fold)

    def apply(self, design: Matrix, fold: int | None) -> np.ndarray:
        """(outputs, rows) logits by one fold's model, or the mean of them all."""
        coef, intercept = self._mean if fold is None else (self.coef[fold], self.intercept[fold])
        return (design @ coef.T.astype(design.dtype, copy=False)).T + intercept[:, None]

    @cached_property
    def _mean(self) -> tuple[np.ndarray, np.ndarray]:
        return np.asfortranarray(self.coef.mean(axis=0), float), self.intercept.mean(axis=0)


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


class _Factors(NamedTuple):
    """A matrix in two parts, since pretrained vectors and common words fill some columns of a sparse design."""

    filled: np.ndarray | slice  # the design's columns that `dense` is for
    dense: np.ndarray
    rest: sparse.csr_array | None

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        if isinstance(matrix, np.ndarray):
            return cls(slice(None), matrix, None)
        rows = sparse.csr_array(matrix)
        is_filled = np.diff(rows.indptr) > _LEAST_SHARE_FOR_DENSE * rows.shape[1]
        rest = sparse.diags_array(~is_filled, dtype=rows.dtype, format="csr") @ rows
        return cls(np.flatnonzero(is_filled), rows[is_filled].toarray(), rest)

    def times(self, design: Any) -> np.ndarray:
        """`design @ matrix`."""
        if self.rest is None:
            return design @ self.dense
        design = sparse.csr_array(design)
        return design[:, self.filled].toarray() @ self.dense + (design @ self.rest).toarray()


@dataclass(frozen=True, eq=False, kw_only=True)
class Landmarks:
    """Points to which the kernel measures similarity. They are chosen without the labels."""

    points: Matrix
    squared_width: float
    usual: np.ndarray | None = None  # for some rows, sorted: the similarity to the nearest point that they are not in

    @classmethod
    def choose(cls, design: Matrix, count: int, rng: np.random.Generator) -> Self:
        return cls(points=choose_landmarks(design, count, rng), squared_width=_SQUARED_WIDTH)

    @classmethod
    def pooled(cls, design: Matrix, count: int, rng: np.random.Generator) -> Self:
        """Each is the mean of a few rows that are near each other, so that a saved model holds no row.

        That is microaggregation (Domingo-Ferrer and Mateo-Sanz, 2002). No row is in two, or they could be solved for.
        """
        rows = design[rng.permutation(design.shape[0])[: _ROWS_IN_LANDMARK * count]]
        similarity = cls(points=rows, squared_width=_SQUARED_WIDTH).similarity(rows)
        count = max(len(similarity) // _ROWS_IN_LANDMARK, 1)
        landmark = np.full(len(similarity), count - 1)  # the last takes the rows that are left
        for index in range(count - 1):
            is_free = landmark == count - 1
            nearest = np.argpartition(-similarity[is_free.argmax()] * is_free, _ROWS_IN_LANDMARK)[:_ROWS_IN_LANDMARK]
            landmark[nearest] = index
        shares = (1 / np.bincount(landmark)[landmark]).astype(design.dtype)
        points = sparse.csr_array((shares, (landmark, np.arange(len(landmark))))) @ rows
        if not isinstance(rows, np.ndarray):
            points = _thinned(points, rows.nnz // rows.shape[0] + 1)
        found = cls(points=points, squared_width=_SQUARED_WIDTH)
        to_others = found.similarity(rows[:_USUAL_ROWS]) * (landmark[:_USUAL_ROWS, None] != np.arange(count))
        return replace(found, usual=np.sort(to_others.max(axis=1)))

    def similarity(self, design: Matrix) -> np.ndarray:
        """The rational quadratic kernel, w / (w + squared distance).

        It is a mixture of Gaussian kernels of all widths (Rasmussen and Williams, 2006), so no width is tuned.
        """
        factors, offsets = self._in_single_precision if design.dtype == np.float32 else self._in_double_precision
        result = factors.times(design)
        result += squared_lengths(design)[:, None]
        result += offsets
        return np.divide(self.squared_width, result, out=result)

    @cached_property
    def _in_single_precision(self) -> tuple[_Factors, np.ndarray]:
        return self._terms(self.points.astype(np.float32))

    @cached_property
    def _in_double_precision(self) -> tuple[_Factors, np.ndarray]:
        return self._terms(self.points.astype(float))

    def _terms(self, points: Matrix) -> tuple[_Factors, np.ndarray]:
        """The points' part in w + squared distance: what a row is multiplied by, and what is then added."""
        return _Factors.of(-2 * points.T), squared_lengths(points) + self.squared_width


def _thinned(points: sparse.csr_array, most: int) -> sparse.csr_array:
    """With only so many of the largest entries in each row, which bounds the time of a product with them."""
    for start, stop in pairwise(points.indptr):
        points.data[start + np.argsort(-np.abs(points.data[start:stop]), kind="stable")[most:]] = 0
    points.eliminate_zeros()
    return points


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelModel:
    """For each fold, a linear model of a row's similarities to the landmarks."""

    landmarks: Landmarks
    linear: Linear

    @property
    def folds(self) -> int:
        return self.linear.folds

    def logits(self, features: Features, fold: int | None) -> np.ndarray:
        return self.apply(features.design, fold)

    def apply(self, design: Matrix, fold: int | None) -> np.ndarray:
        starts = range(0, design.shape[0], _ROWS_IN_CACHE)
        chunks = (design[start : start + _ROWS_IN_CACHE] for start in starts) if len(starts) > 1 else [design]
        return np.hstack([self.linear.apply(self.landmarks.similarity(chunk), fold) for chunk in chunks])


class KernelLearner:
    """The linear learner, on Nystroem features."""

    in_pilot = True

    def __init__(self, training: Training) -> None:
        design = training.features.design
        rows = design.shape[0]
        count = _LANDMARKS_OF_SMALL_TABLE if rows <= _MOST_ROWS_OF_SMALL_TABLE else _LANDMARKS_OF_LARGE_TABLE
        self._landmarks = Landmarks.pooled(design, count, np.random.default_rng(training.seed))
        among_landmarks = self._landmarks.similarity(self._landmarks.points.astype(float))
        self._whitening = whitening(among_landmarks, least_share=_LEAST_EIGENVALUE).astype(np.float32)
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
            logits[:, test] = model.apply(design[test], fold)

        self._training.run(score_fold, range(model.folds))
        return logits


class _Fit(NamedTuple):
    """All folds at one penalty. The loss and the logits are out of fold."""

    rung: int
    loss: float
    models: list[np.ndarray]
    logits: np.ndarray


class RidgePath:
    """Fits every fold along the ladder of penalties, and stops where the out-of-fold loss turns up."""

    def __init__(self, design: Matrix, splits: list[Split], run: Map) -> None:
        self._design = design
        self._splits = splits
        self._run = run
        self._mean_squares = squared_lengths(design.T) / design.shape[0]
        cells_per_row = design.size / design.shape[0]
        affordable = sum(len(train) for train, _ in splits) * cells_per_row < _MOST_CELLS_KEPT
        self._kept = [_rows(design, train) for train, _ in splits] if affordable or len(splits) == 2 else None
        self._rung = _FIRST_RUNG
        self._models: list[np.ndarray] | None = None

    @property
    def penalty(self) -> float:
        """The one that the last fit chose."""
        return float(PENALTIES[self._rung])

    def fit(self, likelihood: LabelLikelihood) -> tuple[Linear, np.ndarray]:
        """The models and their out-of-fold logits. A second call starts from where the first ended."""
        best = self._fit_rung(self._rung, likelihood, self._models)
        best = self._walk(best, likelihood, step=1)  # towards weaker penalties
        if best.rung == self._rung:
            best = self._walk(best, likelihood, step=-1)
        self._rung = best.rung
        self._models = best.models
        models = np.array(best.models)
        return Linear(coef=models[:, :, :-1], intercept=models[:, :, -1]), best.logits

    def _fit_fold(self, design: Matrix, likelihood: LabelLikelihood, **settings: Any) -> np.ndarray:
        return _fit_ridge(design, likelihood, **settings)

    def _walk(self, best: _Fit, likelihood: LabelLikelihood, *, step: int) -> _Fit:
        while 0 <= best.rung + step < len(PENALTIES):
            trial = self._fit_rung(best.rung + step, likelihood, best.models)
            if trial.loss > best.loss - _LEAST_GAIN:
                break
            best = trial
        return best

    def _fit_rung(self, rung: int, likelihood: LabelLikelihood, starts: list[np.ndarray] | None) -> _Fit:
        logits = np.zeros((len(likelihood.start()), self._design.shape[0]), dtype=np.float32)

        def fit_fold(fold: int) -> np.ndarray:
            train, test = self._splits[fold]
            model = self._fit_fold(
                self._design[train] if self._kept is None else self._kept[fold],
                likelihood.of_fold(fold).take(train),
                penalty=PENALTIES[rung],
                mean_squares=self._mean_squares,
                start=None if starts is None else starts[fold],
            )
            logits[:, test] = _logits(model, _rows(self._design, test)) if len(test) else 0
            return model

        models = self._run(fit_fold, range(len(self._splits)))
        return _Fit(rung=rung, loss=likelihood.loss(logits)[0], models=models, logits=logits)


def penalised_loss(
    model: np.ndarray, design: Matrix, likelihood: LabelLikelihood, penalties: np.ndarray
) -> tuple[float, np.ndarray]:
    """The negative log likelihood plus sum(penalties * model^2) / 2, and its gradient in `model`."""
    loss, by_logit, _ = likelihood.loss(_logits(model, design))
    gradient = np.column_stack([by_logit @ design, by_logit.sum(axis=1)])
    return loss + np.sum(penalties * model**2) / 2, gradient + penalties * model


def _fit_ridge(
    design: Matrix, likelihood: LabelLikelihood, *, penalty: float, mean_squares: np.ndarray, start: np.ndarray | None
) -> np.ndarray:
    """(outputs, columns + 1) coefficients, the intercept last."""
    rows, columns = design.shape
    if start is None:
        prior = likelihood.start()
        start = np.column_stack([np.zeros((len(prior), columns)), prior])
    shape = start.shape
    penalties = np.append(np.full(columns, penalty), _INTERCEPT_PENALTY)
    # Diagonal preconditioning by a guess at the curvature cuts the number of steps several times over.
    with_intercept = np.append(mean_squares, np.float32(1))
    curvature = _GUESSED_CURVATURE / len(start) * rows * with_intercept + penalties
    scale = 1 / np.sqrt(curvature)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = penalised_loss(flat.reshape(shape) * scale, design, likelihood, penalties)
        return loss, (gradient * scale).ravel()

    found = minimize(objective, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=_SOLVER_OPTIONS)
    return (found.x.reshape(shape) * scale).astype(np.float32)


def _rows(design: Matrix, rows: np.ndarray) -> Matrix:
    """A view where the rows follow one another, as they do with two folds."""
    return design[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else design[rows]


def _logits(model: np.ndarray, design: Matrix) -> np.ndarray:
    model = model.astype(np.float32)
    return np.ascontiguousarray((design @ model[:, :-1].T).T) + model[:, -1:]


def squared_lengths(design: Matrix) -> np.ndarray:
    """Of each row."""
    if sparse.issparse(design):
        return np.asarray((design * design).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", design, design)


class Discriminant:
    """It fits the labels, weighs each row by the chance that its label is right, and fits again.

    It has a closed form, and with only a few rows in each class it is at least as accurate as logistic regression.
    scikit-learn's takes neither weights nor sparse rows.
    """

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


def _linear_fit(design: Matrix, splits: list[Split], training: Training) -> RidgePath | Discriminant:
    method = RidgePath if training.classes <= MOST_CLASSES_FOR_LOGISTIC else Discriminant
    return method(design, splits, training.run)
