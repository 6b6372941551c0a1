"""Upper confidence bounds on true error rates, from held-out rows whose labels may be wrong.

A rule tries nested cuts, from the strictest to the loosest. `first_cut` has, for each row, the first cut that lets it
through, or the number of cuts if none does. `risk` is the chance that a bound may fail, and is split among the bound's
uncertain parts by the union bound. Binomial bounds are those of Clopper and Pearson (1934), on effective counts.

Equation numbers are those of Blanchard, Flaska, Handy, Pozzi and Scott (2016), "Classification with asymmetric label
noise: consistency and maximal denoising".
"""

import numpy as np

from demur._core.interval import lower_bound, upper_bound
from demur.classifiers.held_out import HeldOut, RateRange
from demur.survey.totals import Survey

_TINY = 1e-300  # makes 0 / 0 give 0
# Labels that say nothing of the class would have a bound divide by zero or less. These make it 1 instead.
_LEAST_CONTRAST = 1e-12
_MOST_KAPPA = 1 - 1e-9
_MOST_CLASSES_BOUNDED_APART = 30  # with more, each has too few rows for a bound of its own to help


def error_bounds(
    held_out: HeldOut, *, predicted: np.ndarray, first_cut: np.ndarray, cuts: int, risk: float, parts: int = 1
) -> np.ndarray:
    """For each cut, a bound on the true error among the rows that it lets through. All the bounds hold together.

    They also hold together with those of other rows, where these are one of so many `parts`.
    """
    cell = first_cut * len(held_out.classes) + predicted
    evidence = held_out.label_evidence
    if isinstance(evidence, Survey):
        return _error_by_check(held_out, evidence, cell=cell, cuts=cuts, risk=risk / parts)
    return _error_by_rates(held_out, evidence, predicted=predicted, cell=cell, cuts=cuts, risk=risk, parts=parts)


def error_bounds_under_prior(
    held_out: HeldOut, prior_ratio: np.ndarray, *, predicted: np.ndarray, first_cut: np.ndarray, cuts: int, risk: float
) -> np.ndarray:
    """The same, where each true class is `prior_ratio` times as common as among these rows.

    It is the lesser of two bounds, which share the risk. One weighs every error up and every right answer down, as far
    as any class allows, which is tight for ratios near 1. The other bounds each predicted class apart, since its right
    answers are all of one class, and its errors of the others.
    """
    classes = len(prior_ratio)
    if np.ptp(prior_ratio) == 0:
        return error_bounds(held_out, predicted=predicted, first_cut=first_cut, cuts=cuts, risk=risk)
    by_class = classes <= _MOST_CLASSES_BOUNDED_APART
    risk = risk / 2 if by_class else risk
    pooled = error_bounds(held_out, predicted=predicted, first_cut=first_cut, cuts=cuts, risk=risk)
    pooled = _share_wrong(wrong=pooled * prior_ratio.max(), right=(1 - pooled) * prior_ratio.min())
    if not by_class:
        return pooled

    answered = _let_through(held_out, held_out.rows.weight, cell=first_cut * classes + predicted, cuts=cuts)
    wrong = np.zeros(cuts)
    right = np.zeros(cuts)
    for k in range(classes):
        only_this_class = np.where(predicted == k, first_cut, cuts)
        error = error_bounds(
            held_out, predicted=predicted, first_cut=only_this_class, cuts=cuts, risk=risk, parts=classes
        )
        wrong += answered[:, k] * error * np.delete(prior_ratio, k).max()
        right += answered[:, k] * (1 - error) * prior_ratio[k]
    return np.minimum(pooled, _share_wrong(wrong=wrong, right=right))


def _share_wrong(*, wrong: np.ndarray, right: np.ndarray) -> np.ndarray:
    return 1 - right / np.maximum(wrong + right, _TINY)


def false_positive_bounds(
    held_out: HeldOut, *, positive: int, first_cut: np.ndarray, cuts: int, risk: float, cap: float = -np.inf
) -> np.ndarray:
    """For each cut on its own, a bound on the share of true negatives that it lets through. There are two classes.

    The loosest cut whose bound is within `cap` may lend that bound to the stricter ones, which saves working them out.
    """
    evidence = held_out.label_evidence
    if isinstance(evidence, Survey):
        return _false_positives_by_check(
            held_out, evidence, positive=positive, first_cut=first_cut, cuts=cuts, risk=risk, cap=cap
        )
    return _false_positives_by_rates(held_out, evidence, positive=positive, first_cut=first_cut, cuts=cuts, risk=risk)


def _error_by_rates(
    held_out: HeldOut, rates: RateRange, *, predicted: np.ndarray, cell: np.ndarray, cuts: int, risk: float, parts: int
) -> np.ndarray:
    """Equations (3) and (4), written in flip rates for any number of classes, and solved for the true error.

    Among rows predicted as k, with flip matrix T, flip rate rho[k] and true error e,

        P(given label is not k) >= rho[k] + e * (1 - rho[k] - max over i != k of T[i, k]).

    The factor of e is the contrast: the least that one error adds to the disagreement with the given labels.
    """
    rows = held_out.rows
    classes = len(held_out.classes)
    # Half of the risk goes to the disagreement, a third to the rates' lower limits and a sixth to their upper limits.
    disagreement_risk = risk if rates.is_exact else risk / 2
    low = rates.lower_limits(risk / (3 * classes))
    high = rates.upper_limits(risk / (6 * classes))

    answered_by_class = _let_through(held_out, rows.weight, cell=cell, cuts=cuts)
    answered = answered_by_class.sum(axis=1)
    disagreeing_weight = np.where(predicted != rows.given, rows.weight, 0)
    disagreeing = _let_through(held_out, disagreeing_weight, cell=cell, cuts=cuts).sum(axis=1)
    disagreement = upper_bound(disagreeing, answered, disagreement_risk / cuts / parts)
    from_noise = answered_by_class @ low / np.maximum(answered, _TINY)

    most_flipped_into = (high[:, None] * rates.destinations).max(axis=0)
    contrast_by_class = 1 - low - most_flipped_into
    contrast = np.where(answered_by_class > 0, contrast_by_class, 1).min(axis=1)
    error = _beyond_noise(disagreement, from_noise) / np.maximum(contrast, _LEAST_CONTRAST)
    return error.clip(0, 1)


def _error_by_check(held_out: HeldOut, survey: Survey, *, cell: np.ndarray, cuts: int, risk: float) -> np.ndarray:
    """The check bounds the errors among these rows, which are themselves a sample. Each step takes half the risk."""
    step_risk = risk / cuts / 2
    classes = len(held_out.classes)
    cells = (cuts + 1) * classes
    table = held_out.true_class_by(survey, codes=cell, width=cells)
    cell_cut, cell_prediction = np.divmod(np.arange(cells), classes)
    is_wrong = np.arange(classes + 1)[:, None] != cell_prediction  # the last true class is "none of them"

    wrong_weight = np.empty(cuts)
    for cut in range(cuts):
        _, high_draws = table.total(is_wrong & (cell_cut <= cut)).ends
        wrong_weight[cut] = np.quantile(high_draws, 1 - step_risk)
    answered = _let_through(held_out, held_out.rows.weight, cell=cell, cuts=cuts).sum(axis=1)
    return upper_bound(wrong_weight * held_out.inverse_design_effect, answered, step_risk)


def _false_positives_by_rates(
    held_out: HeldOut, rates: RateRange, *, positive: int, first_cut: np.ndarray, cuts: int, risk: float
) -> np.ndarray:
    """Equation (10), with each of its three unknowns at its worst limit, for a third of the risk each.

        true false-positive rate = (given false-positive rate - kappa * given true-positive rate) / (1 - kappa)

    kappa is the share of the negative label's distribution that is a copy of the positive label's (Lemma 2). With
    the positive class's flip rate rho, it is rho * P(positive label) / ((1 - rho) * P(negative label)).
    """
    rows = held_out.rows
    part_risk = risk / 3

    def counts_with_label(label: int) -> tuple[np.ndarray, float]:
        """The effective number that each cut lets through, and the number in all."""
        effective = np.where(rows.given == label, rows.weight * held_out.inverse_design_effect, 0)
        running = np.bincount(first_cut, effective, cuts + 1).cumsum()
        return running[:-1], running[-1]

    negatives_through, negatives = counts_with_label(1 - positive)
    positives_through, positives = counts_with_label(positive)
    given_false_positive_rate = upper_bound(negatives_through, negatives, part_risk)
    given_true_positive_rate = lower_bound(positives_through, positives, part_risk)
    rho = rates.lower_limits(part_risk)[positive]
    kappa = min(rho * positives / max((1 - rho) * negatives, _TINY), _MOST_KAPPA)
    true_rate = _beyond_noise(given_false_positive_rate, kappa * given_true_positive_rate) / (1 - kappa)
    return true_rate.clip(0, 1)


def _false_positives_by_check(
    held_out: HeldOut, survey: Survey, *, positive: int, first_cut: np.ndarray, cuts: int, risk: float, cap: float
) -> np.ndarray:
    """The check bounds the rate among these rows, which are themselves a sample. Each step takes half the risk."""
    step_risk = risk / 2
    negative = 1 - positive
    table = held_out.true_class_by(survey, codes=first_cut, width=cuts + 1)
    is_negative = np.arange(len(held_out.classes) + 1)[:, None] == negative
    column = np.arange(cuts + 1)
    negatives = table.totals[negative].sum() * held_out.inverse_design_effect

    bounds = np.empty(cuts)
    for cut in reversed(range(cuts)):
        let_through = table.total(is_negative & (column <= cut))
        _, high_draws = let_through.beside(table.total(is_negative & (column > cut))).ends
        rate = np.quantile(high_draws, 1 - step_risk)
        bounds[cut] = upper_bound(rate * negatives, negatives, step_risk)
        if bounds[cut] <= cap:
            bounds[:cut] = bounds[cut]
            break
    return bounds


def _let_through(held_out: HeldOut, weight: np.ndarray, *, cell: np.ndarray, cuts: int) -> np.ndarray:
    """(cuts, classes) the effective number of rows that each cut lets through, by predicted class."""
    classes = len(held_out.classes)
    by_cell = np.bincount(cell, weight * held_out.inverse_design_effect, (cuts + 1) * classes)
    return by_cell.reshape(cuts + 1, classes).cumsum(axis=0)[:cuts]


def _beyond_noise(seen: np.ndarray, from_noise: np.ndarray) -> np.ndarray:
    """The disagreement at each cut that wrong labels do not explain.

    Seeing less than the noise alone would cause, at any cut, refutes the rates; it does not prove the model perfect.
    None of the disagreement is then put down to noise.
    """
    return seen if (seen < from_noise).any() else seen - from_noise
