"""Draws of the derived figures for very many classes, without building or solving a matrix for each draw.

Such a flip matrix is sparse: a class's wrong labels were seen in a few cells, and the prior spreads a little over all
the others. The seen cells are drawn one by one, and the thin rest as one lump for each class and one for each label.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from demur.noise.rates.evidence import TINY, RateEvidence

_LEAST_SEEN = 0.05  # rows in a cell
_STEPS = 15  # of Jacobi's iteration for the true shares, each of which shrinks the error by about the rates' odds
_DAMPING = 0.75  # of a step, which keeps it stable up to rates of about 0.6


class SparseDraws(NamedTuple):
    """(draws, classes)"""

    contamination: np.ndarray
    true_prior: np.ndarray


def sparse_draws(evidence: RateEvidence, shares: np.ndarray, least: float, rng: np.random.Generator) -> SparseDraws:
    """One draw for each row of label `shares`. No class gets less than `least` of its label's share."""
    draws, classes = shares.shape
    rates = evidence.rates_at(rng.random((draws, classes)))
    is_seen = evidence.wrong_rows >= _LEAST_SEEN
    sources, labels = np.nonzero(is_seen)
    thin = np.where(is_seen, 0, evidence.wrong_rows)
    cells = np.arange(len(sources))
    by_source = sparse.csr_array((np.ones(len(cells)), (cells, sources)), shape=(len(cells), classes))
    by_label = sparse.csr_array((np.ones(len(cells)), (cells, labels)), shape=(len(cells), classes))

    def around_one(shape: np.ndarray) -> np.ndarray:
        return rng.gamma(shape, size=(draws, len(shape))) / np.maximum(shape, TINY)

    seen = rng.gamma(evidence.wrong_rows[sources, labels], size=(draws, len(cells)))
    out_of_class = around_one(thin.sum(axis=1))
    into_label = around_one(thin.sum(axis=0))
    rate_per_row = rates / np.maximum(seen @ by_source + out_of_class * thin.sum(axis=1), TINY)

    def wrong_by_label(true_prior: np.ndarray) -> np.ndarray:
        flow = true_prior * rate_per_row
        return (flow[:, sources] * seen) @ by_label + (flow * out_of_class) @ thin * into_label

    true_prior = shares
    for _ in range(_STEPS):
        solved = np.maximum((shares - wrong_by_label(true_prior)) / np.maximum(1 - rates, least), least * shares)
        true_prior = true_prior + _DAMPING * (solved - true_prior)
    wrong = wrong_by_label(true_prior)
    contamination = wrong / np.maximum(wrong + (1 - rates) * true_prior, TINY)
    return SparseDraws(contamination=contamination, true_prior=true_prior / true_prior.sum(axis=1, keepdims=True))
