"""From the evidence on the flip rates to contamination, true shares and the wrong share, with their intervals.

Such a flip matrix is sparse: a class's wrong labels were seen in a few cells, and the prior spreads a little over all
the others. The seen cells are drawn one by one, and the thin rest as one lump for each class and one for each label.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from demur.noise.model import Rates
from demur.noise.rates.evidence import TINY, RateEvidence, tail_levels

_LEAST_SEEN = 0.05  # rows in a cell
_STEPS = 15  # of Jacobi's iteration for the true shares, each of which shrinks the error by about the rates' odds
_DAMPING = 0.75  # of a step, which keeps it stable up to rates of about 0.6

_MOST_CLASSES_DENSE = 200
_MOST_CELLS = 2e7  # over all the matrices drawn, which bounds the time with many classes
_FEWEST_DRAWS = 200
_MOST_DRAWS = 2000
_JEFFREYS = 0.5  # rows of each label, as the Dirichlet prior on the label shares
_RIDGE = 1e-12  # lets a singular flip matrix be solved
_LEAST_TRUE_SHARE = 0.02  # of a class, as a fraction of its label's share
_LEAST_SHARE_IN_A_TAIL = 1e-6  # the same, where the class was counted in a tail and so is known to be that small
_UNMEASURED_FACTOR = 2  # a class that is labelled right half the time has at most twice the rows of its label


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

    thin = thin.astype(np.float32)

    def wrong_by_label(true_prior: np.ndarray) -> np.ndarray:
        flow = true_prior * rate_per_row
        return (flow[:, sources] * seen) @ by_label + (flow * out_of_class).astype(np.float32) @ thin * into_label

    true_prior = shares
    for _ in range(_STEPS):
        solved = np.maximum((shares - wrong_by_label(true_prior)) / np.maximum(1 - rates, least), least * shares)
        true_prior = true_prior + _DAMPING * (solved - true_prior)
    wrong = wrong_by_label(true_prior)
    contamination = wrong / np.maximum(wrong + (1 - rates) * true_prior, TINY)
    return SparseDraws(contamination=contamination, true_prior=true_prior / true_prior.sum(axis=1, keepdims=True))


class _Derived(NamedTuple):
    """Each has a leading axis of matrices."""

    contamination: np.ndarray
    true_prior: np.ndarray
    wrong_share: np.ndarray


def figures_from(evidence: RateEvidence, *, confidence: float, seed: int) -> Rates:
    """The flip rates keep their own intervals. The others' are quantiles over draws of the whole matrix."""
    shares = evidence.labelled / evidence.labelled.sum()
    joint = joint_shares(evidence.matrix(), shares, _least_share(evidence))
    rate_interval = np.array([one.interval(confidence) for one in evidence.by_class])

    # Overlap is no sampling error: it can take several rates to zero at once.
    least_rates = np.where(rate_interval[:, 0] == 0, 0, evidence.rates)
    least_joint = joint_shares(evidence.matrix(least_rates), shares, _least_share(evidence))
    held = _derived(np.array([joint, least_joint]))
    drawn = _drawn(evidence, np.random.default_rng(seed))

    figures = Rates(
        joint=joint,
        flip_rates_interval=rate_interval,
        flip_rates_upper=evidence.upper,
        contamination_interval=_interval(drawn.contamination, held.contamination, confidence),
        true_prior_interval=_interval(drawn.true_prior, held.true_prior, confidence),
        wrong_share_interval=_interval(drawn.wrong_share, held.wrong_share, confidence),
    )
    if evidence.pooled_share is not None:
        low, least, most = evidence.pooled_share
        high = min(max(figures.wrong_share_interval[1], evidence.rates_for_rows @ shares, least), most)
        ends = [min(low, held.wrong_share[0]), max(high, held.wrong_share[0])]
        figures = replace(figures, wrong_share_interval=np.array(ends))
    return _allowing_for_unmeasured(figures, evidence, shares)


def joint_shares(flip_matrix: np.ndarray, given_shares: np.ndarray, least: float = _LEAST_TRUE_SHARE) -> np.ndarray:
    """`[..., i, j]` = P(true i, given j). A matrix that would leave a class no rows is bent to fit the label shares."""
    shares = given_shares[..., None]
    true_prior = np.linalg.solve(flip_matrix.mT + _RIDGE * np.eye(given_shares.shape[-1]), shares)
    true_prior = np.maximum(true_prior, least * shares + TINY)
    joint = true_prior * flip_matrix
    return joint * shares.mT / np.maximum(joint.sum(axis=-2, keepdims=True), TINY)


def _least_share(evidence: RateEvidence) -> float:
    from_a_tail = any(one.proportions is not None for one in evidence.by_class)
    return _LEAST_SHARE_IN_A_TAIL if from_a_tail else _LEAST_TRUE_SHARE


def _drawn(evidence: RateEvidence, rng: np.random.Generator) -> _Derived:
    """The figures under plausible flip matrices and label shares."""
    classes = len(evidence.by_class)
    draws = int(np.clip(_MOST_CELLS / classes**2, _FEWEST_DRAWS, _MOST_DRAWS))
    if classes > _MOST_CLASSES_DENSE:
        shares = rng.dirichlet(evidence.labelled + _JEFFREYS, draws)
        contamination, true_prior = sparse_draws(evidence, shares, _LEAST_TRUE_SHARE, rng)
        return _Derived(contamination, true_prior, wrong_share=(contamination * shares).sum(axis=1))
    parts = []
    for matrices in evidence.stacked_draws(rng.random((draws, classes)), rng):
        shares = rng.dirichlet(evidence.labelled + _JEFFREYS, len(matrices))
        _follow_label_shares(matrices, shares, evidence, rng)
        parts.append(_derived(joint_shares(matrices, shares, _least_share(evidence))))
    return _Derived(
        contamination=np.concatenate([part.contamination for part in parts]),
        true_prior=np.concatenate([part.true_prior for part in parts]),
        wrong_share=np.concatenate([part.wrong_share for part in parts]),
    )


def _follow_label_shares(
    matrices: np.ndarray, shares: np.ndarray, evidence: RateEvidence, rng: np.random.Generator
) -> None:
    """Redraw a rate that rests on nearly all the rows, so that it moves with the label shares, as it does in a sample.

    A rare class is the small difference between the two, which would drown if they were drawn apart.
    """
    for k, one in enumerate(evidence.by_class):
        if one.proportions is not None:
            proportion = np.interp(rng.random(len(matrices)), one.levels, one.proportions)
            odds = proportion * shares[:, 1 - k] / shares[:, k]
            matrices[:, k, k] = 1 / (1 + odds)
            matrices[:, k, 1 - k] = odds / (1 + odds)


def _derived(joints: np.ndarray) -> _Derived:
    given = joints.sum(axis=-2)
    wrong = given - np.linalg.diagonal(joints)
    return _Derived(
        contamination=wrong / np.maximum(given, TINY),
        true_prior=joints.sum(axis=-1),
        wrong_share=wrong.sum(axis=-1),
    )


def _interval(drawn: np.ndarray, held: np.ndarray, confidence: float) -> np.ndarray:
    """The draws' central interval, widened to the `held` values. Its two ends are on the last axis."""
    reached = np.concatenate([np.quantile(drawn, tail_levels(confidence), axis=0), held])
    return np.clip(np.stack([reached.min(axis=0), reached.max(axis=0)], axis=-1), 0, 1)


def _allowing_for_unmeasured(figures: Rates, evidence: RateEvidence, shares: np.ndarray) -> Rates:
    """Widen the intervals for unmeasured classes, taking their labels to be right at least half the time."""
    unknown = ~evidence.measured
    untrusted = evidence.allowed.sum(axis=0) > 1
    contamination = figures.contamination_interval.copy()
    contamination[unknown & untrusted] = [0, 1]

    true_prior = figures.true_prior_interval.copy()
    if unknown.all():
        true_prior[:] = [0, 1]
        wrong_share = np.array([0, figures.flip_rates_upper.max()])
    else:
        true_prior[unknown, 0] = 0
        true_prior[unknown, 1] *= _UNMEASURED_FACTOR
        wrong_share = figures.wrong_share_interval.copy()
        wrong_share[1] += _UNMEASURED_FACTOR * shares[unknown].sum()
    return replace(
        figures,
        contamination_interval=contamination,
        true_prior_interval=np.minimum(true_prior, 1),
        wrong_share_interval=np.minimum(wrong_share, 1),
    )
