"""Draws of an estimated flip matrix, which carry the doubt about its rates into the bootstrap."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from demur.metrics.stratified_sample import StratifiedSample
from demur.noise.estimate import NoiseEstimate, findings_of

_PRIOR_WRONG_LABELS = 0.5  # for each class, spread over the other labels, so that one never seen stays possible
_UNDERFLOW_GUARD = 1e-12  # gamma draws of a small shape can all round to 0, which would leave no proportions

Matrices = Iterator[np.ndarray]  # one flip matrix for each draw; lazy, since all would not fit in memory


def matrix_scenarios(
    estimate: NoiseEstimate,
    *,
    same_rows: bool,
    sample: StratifiedSample,
    perturbations: np.ndarray,
    rng: np.random.Generator,
) -> list[Matrices]:
    """One or two series of draws, all of which an interval has to span.

    `perturbations` (sampled rows, draws) are the bootstrap's changes to the rows' weights.
    """
    draws = perturbations.shape[1]
    if estimate.check is not None or not same_rows:
        return independent_scenarios(estimate, draws, rng)
    evidence = findings_of(estimate).evidence
    levels = rng.random((draws, len(estimate.classes)))
    for k in np.flatnonzero(evidence.measured).tolist():
        coupled = _coupled_levels(k, evidence.anchor_share(k), sample, perturbations)
        if coupled is not None:
            levels[:, k] = coupled
    return _scenarios_at(levels, estimate, rng)


def independent_scenarios(estimate: NoiseEstimate, draws: int, rng: np.random.Generator) -> list[Matrices]:
    """The same, for draws that move with no rows."""
    if estimate.check is not None:
        return [_from_spot_check(estimate, rows_checked=estimate.check.rows_checked, draws=draws, rng=rng)]
    return _scenarios_at(rng.random((draws, len(estimate.classes))), estimate, rng)


def _scenarios_at(levels: np.ndarray, estimate: NoiseEstimate, rng: np.random.Generator) -> list[Matrices]:
    evidence = findings_of(estimate).evidence
    classes = len(estimate.classes)
    scenarios = [evidence.draws(levels, rng)]
    # Overlap is no sampling error: it can take several rates to zero at once.
    may_be_zero = (estimate.flip_rates_interval[:, 0] == 0) & (evidence.rates > 0)
    if may_be_zero.any():
        matrices = evidence.draws(levels, rng)
        scenarios.append(np.where(may_be_zero[:, None], np.eye(classes), matrix) for matrix in matrices)
    return scenarios


def _coupled_levels(
    k: int, anchor_share: float, sample: StratifiedSample, perturbations: np.ndarray
) -> np.ndarray | None:
    """For each draw, the quantile level of class k's rate, if the rows that it was read from can move it.

    The rate was read from the anchor rows, which score highest for the class. A draw that stresses the wrong labels
    among those lowers the uncorrected accuracy and raises the rate, and the two largely cancel. Only the ranks of the
    draws are used, so the rate keeps the distribution that its estimator gave it.
    """
    scores = sample.rows.scores[:, k]
    order = np.argsort(-scores, kind="stable")
    share_above = sample.design_weights[order].cumsum() / sample.design_weights.sum()
    last = min(int(np.searchsorted(share_above, anchor_share)), len(order) - 1)
    # Rows with the same score cannot be told apart, so all of them are in or out.
    anchors = np.flatnonzero(scores >= scores[order[last]])
    wrong = sample.rows.given[anchors] != k
    if wrong.all() or not wrong.any():
        return None
    influence = wrong - np.average(wrong, weights=sample.represented_weight[anchors])
    rate_changes = influence @ perturbations[anchors]
    return (rankdata(rate_changes) - 0.5) / len(rate_changes)


def _from_spot_check(estimate: NoiseEstimate, *, rows_checked: int, draws: int, rng: np.random.Generator) -> Matrices:
    """Each rate is split normal, to match the check's interval. Where its wrong labels go is Dirichlet."""
    evidence = findings_of(estimate).evidence
    classes = len(estimate.classes)
    rates = estimate.flip_rates
    z = ndtri((1 + estimate.confidence) / 2)
    scale_below, scale_above = np.abs(estimate.flip_rates_interval.T - rates) / z
    can_flip_to = evidence.allowed & ~np.eye(classes, dtype=bool)
    seen = rows_checked * estimate.true_prior[:, None] * estimate.flip_matrix
    concentration = np.where(can_flip_to, seen + _PRIOR_WRONG_LABELS / (classes - 1), 0)
    for normal in rng.standard_normal((draws, classes)):
        drawn_rates = np.clip(rates + normal * np.where(normal < 0, scale_below, scale_above), 0, 1)
        drawn_rates = np.where(can_flip_to.any(axis=1), drawn_rates, 0)
        destinations = rng.gamma(concentration) + _UNDERFLOW_GUARD * concentration
        yield evidence.matrix(drawn_rates, destinations)
