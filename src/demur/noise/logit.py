"""A small conditional logit model that starts from a guess and moves only as far as the data push it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from demur._core.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class ConditionalLogit:
    """`clues` are (rows, outcomes, clues), with weights that all outcomes share; the first is the starting guess.

    `context` is (rows, columns), with weights for each outcome. Every weight has a standard normal prior.
    """

    shared: np.ndarray
    by_outcome: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(cls, clues: np.ndarray, context: np.ndarray, targets: np.ndarray, offset: np.ndarray) -> Self:
        """`targets` has each row's weight on each outcome."""
        count, totals = clues.shape[2], targets.sum(axis=1, keepdims=True)

        def model(shift: np.ndarray) -> Any:
            return cls(np.eye(count)[0] + shift[:count], shift[count:].reshape(-1, len(offset)), offset)

        def objective(shift: np.ndarray) -> tuple[float, np.ndarray]:
            log_chance = log_softmax(model(shift)._logits(clues, context), axis=1)
            residual = np.exp(log_chance) * totals - targets
            slopes = np.r_[np.tensordot(residual, clues, axes=2), (context.T @ residual).ravel()]
            return shift @ shift / 2 - np.sum(targets * log_chance), slopes + shift

        start = np.zeros(count + context.shape[1] * len(offset))
        with one_blas_thread():
            return model(minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x)

    def probabilities(self, clues: np.ndarray, context: np.ndarray) -> np.ndarray:
        return softmax(self._logits(clues, context), axis=1)

    def _logits(self, clues: np.ndarray, context: np.ndarray) -> np.ndarray:
        return clues @ self.shared + context @ self.by_outcome + self.offset
