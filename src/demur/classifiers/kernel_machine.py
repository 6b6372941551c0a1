"""A weighted Gaussian-kernel machine, solved by scikit-learn and kept as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

LOSSES = ("hinge", "logistic")
_CHUNK = 4_000
_ROUGH_LANDMARKS = 300


@dataclass(frozen=True)
class Sample:
    X: Any
    given: np.ndarray  # 0 or 1
    weight: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.X[rows], self.given[rows], self.weight[rows])

    def reweighted(self, by_label: np.ndarray) -> "Sample":
        return replace(self, weight=self.weight * by_label[self.given])

    def variance(self) -> float:
        """Summed over the features, and 1 if they are constant."""
        X = self.X if sparse.issparse(self.X) else self.X - self.X[0]
        return float((X * X).sum() / X.shape[0] - np.sum(X.mean(axis=0) ** 2)) or 1.0


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """The score is the sum of `coef` times the kernel at each of `centres`, plus `intercept`."""

    centres: Any
    coef: np.ndarray
    intercept: float
    gamma: float
    clipped: bool

    @classmethod
    def fit(
        cls, sample: Sample, loss: str, C: float, gamma: float, landmarks: int | None, seed: int, *, rough: bool = False
    ) -> Self:
        """With `landmarks`, the kernel is approximated on that many rows. A `rough` fit is good enough for tuning."""
        X, rows = sample.X, len(sample.given)
        if loss == "hinge" and landmarks is None:
            machine = SVC(C=C, kernel="precomputed").fit(rbf_kernel(X, gamma=gamma), sample.given, sample.weight)
            return cls(X[machine.support_], machine.dual_coef_[0], float(machine.intercept_[0]), gamma, True)

        count = landmarks or (_ROUGH_LANDMARKS if rough else rows)
        centres = X[np.sort(np.random.default_rng(seed).permutation(rows)[:count])]
        values, vectors = np.linalg.eigh(rbf_kernel(centres, gamma=gamma))
        kept = values > 1e-8 * values[-1]
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        features = np.concatenate([rbf_kernel(part, centres, gamma) @ whitening for part in _chunks(X)])
        if loss == "hinge":
            coef, intercept = _linear_hinge(features, sample, C)
        else:
            model = LogisticRegression(C=C, max_iter=1_000, tol=1e-4 if rough else 1e-6)
            model.fit(features, sample.given, sample.weight)
            coef, intercept = model.coef_[0], model.intercept_[0]
        return cls(centres, whitening @ coef, float(intercept), gamma, loss == "hinge")

    def scores(self, X: Any) -> np.ndarray:
        scores = np.concatenate([rbf_kernel(part, self.centres, self.gamma) @ self.coef for part in _chunks(X)])
        return np.clip(scores + self.intercept, -1, 1) if self.clipped else scores + self.intercept

    def loss(self, sample: Sample) -> float:
        margins = (2 * sample.given - 1) * self.scores(sample.X)
        return float(sample.weight @ (1 - margins if self.clipped else np.logaddexp(0, -margins)))


def _linear_hinge(features: np.ndarray, sample: Sample, C: float) -> tuple[np.ndarray, float]:
    """The hinge's corner is rounded, ever less, to a width of 0.01.

    With many wrong labels most rows sit near the margin, where liblinear's coordinate descent does not converge.
    """
    signs, costs = 2.0 * sample.given - 1, C * sample.weight
    scale = 1 / np.sqrt(np.r_[np.einsum("i,ij,ij->j", costs, features, features) + 1, costs.sum()])

    def objective(scaled: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        coef, intercept = np.split(scaled * scale, [-1])
        shortfall = (1 - signs * (features @ coef + intercept)) / width
        pull = costs * signs * expit(shortfall)
        value = width * costs @ np.logaddexp(0, shortfall) + coef @ coef / 2
        return value, np.r_[coef - pull @ features, -pull.sum()] * scale

    scaled = np.zeros(len(scale))
    for width in (0.3, 0.05, 0.01):
        scaled = minimize(objective, scaled, args=(width,), jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
    return (scaled * scale)[:-1], (scaled * scale)[-1]


def _chunks(X: Any) -> list[Any]:
    return [X[start : start + _CHUNK] for start in range(0, X.shape[0], _CHUNK)]
