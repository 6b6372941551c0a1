"""A quick fit of a conditional logit, for the dozens that each refit of a review needs."""

import numpy as np
from scipy.optimize import minimize

from demur.noise.logit import ConditionalLogit

_GUESSED_CURVATURE = 0.1  # p(1 - p) of a typical row; it only scales the variables, and does not move the optimum
_SOLVER_OPTIONS = {"ftol": 1e-4, "maxcor": 6, "maxiter": 100}  # bound the time of one fit


def fit_logit(
    covariates: np.ndarray, case_covariates: np.ndarray, answers: np.ndarray, start: ConditionalLogit
) -> ConditionalLogit:
    """The posterior mode under the priors of `ConditionalLogit.fit`, found less exactly, and from a nearby model.

    Diagonal preconditioning by a guess at the curvature cuts the number of steps several times over.
    """
    rows, outcomes, shared = covariates.shape
    prior_mean = np.eye(shared)[0]
    flat_covariates = covariates.reshape(-1, shared)
    chosen = (np.arange(rows), answers)
    shared_squares = covariates.var(axis=1).sum(axis=0)
    case_squares = np.square(case_covariates).sum(axis=0) / outcomes
    scale = 1 / np.sqrt(1 + _GUESSED_CURVATURE * np.append(shared_squares, np.repeat(case_squares, outcomes)))

    def model_at(shift: np.ndarray) -> ConditionalLogit:
        case_coefficients = shift[shared:].reshape(-1, outcomes)
        return ConditionalLogit(prior_mean + shift[:shared], case_coefficients, start.offset)

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        shift = scaled * scale
        model = model_at(shift)
        logits = (flat_covariates @ model.coefficients).reshape(rows, outcomes)
        logits += case_covariates @ model.case_coefficients + model.offset
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits)
        totals = odds.sum(axis=1)
        loss = shift @ shift / 2 + np.log(totals).sum() - logits[chosen].sum()
        residuals = odds / totals[:, None]
        residuals[chosen] -= 1
        gradient = np.append(residuals.ravel() @ flat_covariates, case_covariates.T @ residuals)
        return loss, (gradient + shift) * scale

    first = np.append(start.coefficients - prior_mean, start.case_coefficients) / scale
    best = minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", options=_SOLVER_OPTIONS)
    return model_at(best.x * scale)
