"""A conditional logit model (McFadden, 1974) that starts from a guess and moves only as far as the data push it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from demur._core.threads import one_blas_thread

_TOLERANCE = 1e-6  # the fit stops when a step improves the objective by less than this share of it


@dataclass(frozen=True, eq=False)
class ConditionalLogit:
    """P(outcome k) is proportional to exp(covariates[k] @ coefficients + case @ case_coefficients[:, k] + offset[k]).

    `covariates` are (rows, outcomes, covariates). They are specific to each outcome, and all outcomes share their
    coefficients. `case_covariates` are (rows, columns). They describe the row, and have coefficients for each outcome.
    """

    coefficients: np.ndarray  # (covariates,)
    case_coefficients: np.ndarray  # (columns, outcomes)
    offset: np.ndarray  # (outcomes,); given, not fitted

    @classmethod
    def fit(
        cls, covariates: np.ndarray, case_covariates: np.ndarray, targets: np.ndarray, offset: np.ndarray
    ) -> "ConditionalLogit":
        """The posterior mode. `targets` is (rows, outcomes), each row's weight on each outcome.

        The coefficients have independent normal priors of variance 1. The mean is 1 for the first covariate, which is
        thus the guess at the log probabilities, and 0 for all others.
        """
        shared = covariates.shape[2]
        prior_mean = np.eye(shared)[0]
        case_shape = (case_covariates.shape[1], len(offset))
        row_totals = targets.sum(axis=1, keepdims=True)

        def model_at(shift: np.ndarray) -> "ConditionalLogit":
            """The optimiser's vector holds each coefficient's distance from its prior mean, the shared ones first."""
            return cls(
                coefficients=prior_mean + shift[:shared],
                case_coefficients=shift[shared:].reshape(case_shape),
                offset=offset,
            )

        def loss_and_gradient(shift: np.ndarray) -> tuple[float, np.ndarray]:
            log_probabilities = log_softmax(model_at(shift)._logits(covariates, case_covariates), axis=1)
            loss = shift @ shift / 2 - np.sum(targets * log_probabilities)
            residuals = np.exp(log_probabilities) * row_totals - targets
            shared_gradient = np.tensordot(residuals, covariates, axes=2)
            case_gradient = case_covariates.T @ residuals
            return loss, np.concatenate([shared_gradient, case_gradient.ravel()]) + shift

        start = np.zeros(shared + case_shape[0] * case_shape[1])
        with one_blas_thread():
            best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"ftol": _TOLERANCE})
        return model_at(best.x)

    def probabilities(self, covariates: np.ndarray, case_covariates: np.ndarray) -> np.ndarray:
        """(rows, outcomes)."""
        return softmax(self._logits(covariates, case_covariates), axis=1)

    def _logits(self, covariates: np.ndarray, case_covariates: np.ndarray) -> np.ndarray:
        return covariates @ self.coefficients + case_covariates @ self.case_coefficients + self.offset
