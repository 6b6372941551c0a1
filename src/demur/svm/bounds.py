"""Upper confidence bounds on how often a score errs and how often it abstains."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import optimize, special, stats

from demur._core.validation import check_share

_BETS = np.geomspace(1e-3, 0.999, 24)[:, None]
_MARGINS = 2.0 ** (1 - np.arange(24) / 2)


@dataclass(frozen=True)
class RateBounds:
    """The shares of all rows that get a wrong answer and that get none: as observed, and at most.

    `error_rate` is against the labels as given, and `error_upper` against the true ones. Each upper bound holds
    by itself with probability `confidence`, provided that what it `assumes` is so.
    """

    error_rate: float
    error_upper: float
    abstention_rate: float
    abstention_upper: float
    confidence: float
    assumes: str


def held_out_bounds(
    signs: np.ndarray, answers: np.ndarray, abstained: np.ndarray, flip_rates: np.ndarray, confidence: float
) -> RateBounds:
    """From labels and answers (both -1/+1) on unseen rows. `flip_rates[k]` is the range of class k's rate."""
    risk, rows = 1 - check_share("confidence", confidence), len(signs)
    counts = np.bincount((2 * (signs > 0) + (answers > 0))[~abstained], minlength=4)
    counts = np.append(counts, abstained.sum())
    wrong = counts[1] + counts[2]
    if flip_rates.any():
        # The true error rate is monotone in each flip rate, so its worst case is at a corner.
        uppers = [_corrected_upper(counts, first, second, risk) for first, second in set(product(*flip_rates))]
        # Rows that rule out even an error rate of 0 at every corner contradict the rates, and support no bound.
        error_upper = max(uppers) or 1.0
    else:
        error_upper = _clopper_pearson(wrong, rows, risk)
    assumes = f"These rows are independent draws that played no part in the fit. {_noise_assumption(flip_rates)}"
    abstention_upper = _clopper_pearson(counts[4], rows, risk)
    return RateBounds(float(wrong / rows), error_upper, float(counts[4] / rows), abstention_upper, confidence, assumes)


def margin_bounds(
    signs: np.ndarray,
    scores: np.ndarray,
    threshold: float | None,
    *,
    reach: float,
    features: int,
    flip_rates: np.ndarray,
    confidence: float,
) -> RateBounds:
    """From the training rows. `reach` bounds the size of any score; a `threshold` of None never abstains.

    Divided by `reach + threshold`, the model lies in the unit L1 ball, whose Rademacher complexity bounds the gap
    between the true and the observed ramp loss. So the bound holds whichever way alpha and the threshold were
    chosen, and a union over a fixed grid of ramp widths pays for taking the best one.
    """
    risk, rows, cut = 1 - check_share("confidence", confidence), len(signs), threshold or 0.0
    complexity = (np.sqrt(2 * np.log(2 * (features + 1))) + 1) / np.sqrt(rows)
    slack = 2 * complexity / _MARGINS + np.sqrt(np.log(len(_MARGINS) / risk) / (2 * rows))

    def upper(clearance: np.ndarray) -> float:
        scaled = clearance / (reach + cut or 1)
        ramps = np.array([np.clip(1 - scaled / width, 0, 1).mean() for width in _MARGINS])
        return float(min(1, (ramps + slack).min()))

    abstained = np.zeros(rows, bool) if threshold is None else np.abs(scores) <= cut
    wrong = ~abstained & ((scores > 0) != (signs > 0))
    # A true error shows as one against the given label unless that label was flipped.
    error_upper = min(1.0, upper(signs * scores + cut) / max(1 - float(flip_rates.max()), 1e-12))
    abstention_upper = 0.0 if threshold is None else upper(np.abs(scores) - cut)
    assumes = (
        "The rows are independent draws, and the features and the bound on their size do not depend on them. "
        + _noise_assumption(flip_rates)
    )
    return RateBounds(float(wrong.mean()), error_upper, float(abstained.mean()), abstention_upper, confidence, assumes)


def _clopper_pearson(count: int, rows: int, risk: float) -> float:
    return 1.0 if count == rows else float(stats.beta.isf(risk, count + 1, rows - count))


def _corrected_upper(counts: np.ndarray, first_rate: float, second_rate: float, risk: float) -> float:
    """Bound the mean of the unbiased error by betting against each candidate mean.

    `counts` are of (label, answer) = (-, -), (-, +), (+, -), (+, +), and of abstentions. At the true mean the
    average wealth of the bets has expectation 1, so it reaches `1 / risk` with probability at most `risk`.
    """
    signal = 1 - first_rate - second_rate
    if signal <= 0:
        return 1.0
    values = np.array([-first_rate, 1 - second_rate, 1 - first_rate, -second_rate, 0]) / signal

    def evidence(mean: float) -> float:
        wealth = np.log1p(_BETS * (mean - values) / (values.max() - mean)) @ counts
        return float(special.logsumexp(wealth) + np.log(risk / len(_BETS)))

    highest = 1 - 1e-9
    if evidence(highest) <= 0:
        return 1.0
    return 0.0 if evidence(0) >= 0 else float(optimize.brentq(evidence, 0, highest))


def _noise_assumption(flip_rates: np.ndarray) -> str:
    if not flip_rates.any():
        return "The labels are right."
    first, second = (f"{low:.3g}" if low == high else f"from {low:.3g} to {high:.3g}" for low, high in flip_rates)
    return f"Labels go wrong by true class alone, at flip rates of {first} and {second}."
