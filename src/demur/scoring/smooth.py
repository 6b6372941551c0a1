"""The linear and the Nystroem-kernel learner: ridge-penalised logits, trained through the noise link."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from demur._core.threads import Map
from demur.noise.link import LabelLikelihood
from demur.scoring.folds import Split

# Rows have a mean squared length of about 1, so one ladder of penalties suits every table.
_PENALTIES = 4.0 ** np.arange(2, -8, -1)
_SQUARED_WIDTH = 2.0  # the mean squared distance between two rows
_MOST_CELLS_KEPT = 3e7  # in copies of the folds' training rows, which save slicing them for every penalty


@dataclass(frozen=True, eq=False)
class Linear:
    """One linear model per fold: `coef` is (folds, outputs, columns) and `intercept` (folds, outputs)."""

    coef: np.ndarray
    intercept: np.ndarray

    def logits(self, design: Any, fold: int | None) -> np.ndarray:
        """By one fold's model, or the mean of them all."""
        coef, intercept = ((part.mean(axis=0) if fold is None else part[fold]) for part in (self.coef, self.intercept))
        return (design @ coef.T.astype(design.dtype)).T + intercept[:, None]


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Rows to which the kernel measures similarity. They are chosen without the labels."""

    points: Any

    @classmethod
    def choose(cls, design: Any, count: int, rng: np.random.Generator) -> Self:
        return cls(design[np.sort(rng.permutation(design.shape[0])[:count])])

    def similarity(self, design: Any) -> np.ndarray:
        """The rational quadratic kernel: a mixture of Gaussian kernels of all widths, so no width is tuned."""
        points = self.points.astype(design.dtype)
        result = design @ (-2 * points.T)
        result = result.toarray() if sparse.issparse(result) else result
        result += _squared_lengths(design)[:, None]
        result += _squared_lengths(points) + _SQUARED_WIDTH
        return np.divide(_SQUARED_WIDTH, result, out=result)

    def whitening(self) -> np.ndarray:
        """The map from similarities to features whose dot product approximates the kernel."""
        values, vectors = np.linalg.eigh(self.similarity(self.points.astype(float)))
        kept = values > 1e-7 * values[-1]
        return (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)


class RidgePath:
    """Fits every fold along the ladder of penalties, and stops where the out-of-fold loss turns up."""

    def __init__(self, design: Any, splits: list[Split], run: Map) -> None:
        self._design, self._splits, self._run = design, splits, run
        self._spread = _squared_lengths(design.T) / design.shape[0]
        affordable = sum(len(train) for train, _ in splits) * design.size / design.shape[0] < _MOST_CELLS_KEPT
        self._kept = [_rows(design, train) for train, _ in splits] if affordable or len(splits) == 2 else None
        self._rung = 1
        self._start: list[Any] = [None] * len(splits)

    def fit(self, evidence: LabelLikelihood) -> tuple[Linear, np.ndarray]:
        """The models and their out-of-fold logits. A second call starts from where the first ended."""
        best, first = self._fit_rung(self._rung, evidence), self._rung
        for step in (1, -1):
            while 0 <= self._rung + step < len(_PENALTIES) and (step == 1 or self._rung <= first):
                self._start = best[1]
                trial = self._fit_rung(self._rung + step, evidence)
                if trial[0] > best[0] - 0.5:
                    break
                best, self._rung = trial, self._rung + step
        _, self._start, logits = best
        fitted = np.array(self._start)
        return Linear(fitted[:, :, :-1], fitted[:, :, -1]), logits

    def _fit_rung(self, rung: int, evidence: LabelLikelihood) -> tuple[float, list[np.ndarray], np.ndarray]:
        logits = np.zeros((len(evidence.start()), self._design.shape[0]), dtype=np.float32)

        def fit_fold(fold: int) -> np.ndarray:
            train, test = self._splits[fold]
            design = self._design[train] if self._kept is None else self._kept[fold]
            model = _ridge(design, evidence.take(train), _PENALTIES[rung], self._spread, self._start[fold])
            logits[:, test] = _apply(model, self._design)[:, test]
            return model

        models = self._run(fit_fold, range(len(self._splits)))
        return evidence.loss(logits)[0], models, logits


def _ridge(
    design: Any, evidence: LabelLikelihood, penalty: float, spread: np.ndarray, start: np.ndarray | None
) -> np.ndarray:
    """(outputs, columns + 1) coefficients, the intercept last."""
    if start is None:
        start = np.column_stack([np.zeros((len(evidence.start()), len(spread))), evidence.start()])
    penalties = np.r_[np.full(len(spread), penalty), 1e-3]
    # Dividing by a guess at the curvature cuts the number of steps several times over.
    scale = 1 / np.sqrt(0.05 / len(start) * design.shape[0] * np.r_[spread, 1] + penalties)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        model = flat.reshape(start.shape) * scale
        loss, gradient, _ = evidence.loss(_apply(model, design))
        slopes = np.column_stack([gradient @ design, gradient.sum(axis=1)])
        return loss + np.sum(penalties * model**2) / 2, ((slopes + penalties * model) * scale).ravel()

    options = {"maxiter": 40, "maxcor": 6, "ftol": 1e-4}
    found = minimize(objective, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=options)
    return (found.x.reshape(start.shape) * scale).astype(np.float32)


def _rows(design: Any, rows: np.ndarray) -> Any:
    """A view where the rows follow one another, as they do with two folds."""
    return design[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else design[rows]


def _apply(model: np.ndarray, design: Any) -> np.ndarray:
    model = model.astype(np.float32)
    return np.ascontiguousarray((design @ model[:, :-1].T).T) + model[:, -1:]


def _squared_lengths(design: Any) -> np.ndarray:
    if sparse.issparse(design):
        return np.asarray((design * design).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", design, design)
