"""Ridge-penalised logistic regression through the noise link, with the penalty chosen by cross-validation.

Each penalty starts from its neighbour's solution, as in Friedman, Hastie and Tibshirani (2010).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from demur._core.threads import Map
from demur.noise.link import LabelLikelihood
from demur.scoring.folds import Split
from demur.scoring.protocols import Features, Matrix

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
        coef = self.coef.mean(axis=0) if fold is None else self.coef[fold]
        intercept = self.intercept.mean(axis=0) if fold is None else self.intercept[fold]
        return (design @ coef.T.astype(design.dtype)).T + intercept[:, None]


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
            model = _fit_ridge(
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
