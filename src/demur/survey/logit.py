"""A conditional logit model (McFadden, 1974) that starts from a guess and moves only as far as the data push it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from demur._core.threads import one_blas_thread

_GUESSED_CURVATURE = 0.1  # p(1 - p) of a typical row; it only scales the variables, and does not move the optimum
# A fit stops when a step improves the objective by less than `ftol` of it. Each round of a review needs dozens of fits.
_EXACT = {"ftol": 1e-6}
_ROUGH = {"ftol": 1e-4, "maxcor": 6, "maxiter": 100}
_IN_SINGLE_PRECISION = _ROUGH | {"ftol": 1e-3}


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
    def guess(cls, covariates: int, case_covariates: int, offset: np.ndarray) -> Self:
        """The prior mean, which takes the first covariate for the log probabilities and ignores all others."""
        return cls(np.eye(covariates)[0], np.zeros((case_covariates, len(offset))), offset)

    def fitted(
        self,
        covariates: np.ndarray,
        case_covariates: np.ndarray,
        targets: np.ndarray,
        *,
        rough: bool = False,
        as_likelihood: bool = False,
    ) -> "ConditionalLogit":
        """The posterior mode, sought from this model. `targets` is (rows, outcomes), each row's weight on each outcome.

        With `as_likelihood`, a row's outcome is hidden, and its targets are the likelihood of what was seen of it.
        The coefficients have independent normal priors of variance 1 around `guess`. Diagonal preconditioning by a
        guess at the curvature cuts the number of steps several times over.
        """
        rows, outcomes, shared = covariates.shape
        prior_mean = np.eye(shared)[0]
        precision = np.result_type(covariates, case_covariates, np.float32)
        by_covariate = np.ascontiguousarray(covariates.reshape(-1, shared).T)  # the products are far quicker this way
        targets = targets.astype(precision, copy=False)
        offset = self.offset.astype(precision)
        row_totals = targets.sum(axis=1)
        shared_squares = by_covariate.reshape(shared, rows, outcomes).var(axis=2) @ row_totals
        case_squares = row_totals @ np.square(case_covariates) / outcomes
        scale = 1 / np.sqrt(1 + _GUESSED_CURVATURE * np.append(shared_squares, np.repeat(case_squares, outcomes)))

        def model_at(shift: np.ndarray) -> "ConditionalLogit":
            """The optimiser's vector holds each coefficient's distance from its prior mean, the shared ones first."""
            return ConditionalLogit(prior_mean + shift[:shared], shift[shared:].reshape(-1, outcomes), self.offset)

        def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            shift = scaled * scale
            model = model_at(shift)
            logits = case_covariates @ model.case_coefficients.astype(precision) + offset
            logits += (model.coefficients.astype(precision) @ by_covariate).reshape(rows, outcomes)
            logits -= logits.max(axis=1, keepdims=True)
            odds = np.exp(logits)
            totals = odds.sum(axis=1)
            loss = shift @ shift / 2 + row_totals @ np.log(totals)
            if as_likelihood:
                observed = odds * targets + np.finfo(precision).tiny
                chances = observed.sum(axis=1, keepdims=True)
                observed /= chances
                loss -= np.log(chances).sum()
            else:
                loss -= np.vdot(targets, logits)
                observed = targets
            residuals = odds * (row_totals / totals)[:, None] - observed
            gradient = np.append(by_covariate @ residuals.ravel(), case_covariates.T @ residuals)
            return loss, (gradient + shift) * scale

        start = np.append(self.coefficients - prior_mean, self.case_coefficients) / scale
        options = _IN_SINGLE_PRECISION if precision == np.float32 else _ROUGH if rough else _EXACT
        with one_blas_thread():
            best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
        return model_at(best.x * scale)

    def logits(self, covariates: np.ndarray, case_covariates: np.ndarray) -> np.ndarray:
        """(rows, outcomes)."""
        return covariates @ self.coefficients + case_covariates @ self.case_coefficients + self.offset

    def probabilities(self, covariates: np.ndarray, case_covariates: np.ndarray) -> np.ndarray:
        """(rows, outcomes)."""
        return softmax(self.logits(covariates, case_covariates), axis=1)
