"""Upper confidence bounds on how often a score errs and how often it abstains."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import optimize, special

from demur._core.interval import upper_bound
from demur._core.validation import check_share

# Both grids are fixed before any row is seen, and each costs its bound the logarithm of its length.
_BETS = np.geomspace(1e-3, 0.999, 24)  # the share of the wealth that is staked on each row
_RAMP_WIDTHS = 2.0 ** (1 - np.arange(24) / 2)  # as a share of the largest margin that the model can give

_HIGHEST_MEAN = 1 - 1e-9  # a bet against a mean of 1 may divide by zero
_LEAST_KEPT_SHARE = 1e-12  # of labels that are not flipped; keeps a flip rate of 1 from dividing by zero


@dataclass(frozen=True)
class RateBounds:
    """The shares of all rows that get a wrong answer and that get none: as observed, and at most.

    `RejectSVC.held_out_bounds` and `RejectSVC.margin_bounds` return it.

    Attributes
    ----------
    error_rate : float
        The share of the rows whose answer differs from the label as given.
    error_upper : float
        An upper bound on the chance of an answer that differs from the true label.
    abstention_rate : float
        The share of the rows that got no answer.
    abstention_upper : float
        An upper bound on the chance of that.
    confidence : float
        Each upper bound holds by itself with this probability.
    assumes : str
        What must be so for that.

    Examples
    --------
    >>> from demur import RejectSVC
    >>> model = RejectSVC(alpha=0.1, threshold=0.5).fit([[-1], [1]], [0, 1])
    >>> found = model.held_out_bounds([[-2], [2]] * 50, [0, 1] * 50)
    >>> found.error_rate, round(found.error_upper, 4)
    (0.0, 0.0295)
    """

    error_rate: float
    error_upper: float
    abstention_rate: float
    abstention_upper: float
    confidence: float
    assumes: str


def held_out_bounds(
    signs: np.ndarray, scores: np.ndarray, *, abstained: np.ndarray, flip_rates: np.ndarray, confidence: float
) -> RateBounds:
    """From the labels (-1 or +1) and scores of unseen rows. `flip_rates[k]` is the range of class k's rate.

    The bounds are those of Clopper and Pearson (1934), but for that on the error under wrong labels.
    """
    risk = 1 - check_share("confidence", confidence)
    rows = len(signs)
    cells = 2 * (signs > 0) + (scores > 0)
    answered = np.bincount(cells[~abstained], minlength=4).reshape(2, 2)  # by given label, then by answer
    n_wrong = answered[0, 1] + answered[1, 0]
    n_abstained = abstained.sum()
    if flip_rates.any():
        # The true error rate is monotone in each flip rate, so its worst case is at a corner.
        corners = set(product(*flip_rates))
        worst = max(_betting_upper(answered, n_abstained, flip_rates=corner, risk=risk) for corner in corners)
        # Rows that rule out even an error rate of 0 at every corner contradict the rates, and support no bound.
        error_upper = worst if worst > 0 else 1.0
    else:
        error_upper = float(upper_bound(n_wrong, rows, risk))
    return RateBounds(
        error_rate=float(n_wrong / rows),
        error_upper=error_upper,
        abstention_rate=float(n_abstained / rows),
        abstention_upper=float(upper_bound(n_abstained, rows, risk)),
        confidence=confidence,
        assumes=f"These rows are independent draws that played no part in the fit. {_noise_assumption(flip_rates)}",
    )


def margin_bounds(
    signs: np.ndarray,
    scores: np.ndarray,
    *,
    threshold: float | None,
    score_bound: float,
    n_features: int,
    flip_rates: np.ndarray,
    confidence: float,
) -> RateBounds:
    """From the training rows. No score can exceed `score_bound` in size. A `threshold` of None never abstains.

    Divided by `score_bound + threshold`, the model lies in the unit L1 ball, whose Rademacher complexity bounds the
    gap between the true and the observed ramp loss (Koltchinskii and Panchenko, 2002). So the bound holds whichever
    way alpha and the threshold were chosen, and a union over a fixed grid of ramp widths pays for taking the best one.
    It is in the manner of Wegkamp and Yuan's empirical bounds, but the constants are not theirs.
    """
    risk = 1 - check_share("confidence", confidence)
    rows = len(signs)
    cut = threshold or 0.0
    # Massart's lemma for the features and the intercept, with either sign, and 1 more for the threshold.
    complexity = (np.sqrt(2 * np.log(2 * (n_features + 1))) + 1) / np.sqrt(rows)
    deviation = np.sqrt(np.log(len(_RAMP_WIDTHS) / risk) / (2 * rows))  # McDiarmid's inequality
    slack = 2 * complexity / _RAMP_WIDTHS + deviation

    def chance_not_above_zero(margins: np.ndarray) -> float:
        scaled = margins / (score_bound + cut or 1)
        ramp_losses = np.array([np.clip(1 - scaled / width, 0, 1).mean() for width in _RAMP_WIDTHS])
        return float(min(1, (ramp_losses + slack).min()))

    if threshold is None:
        abstained = np.zeros(rows, bool)
        abstention_upper = 0.0
    else:
        abstained = np.abs(scores) <= cut
        abstention_upper = chance_not_above_zero(np.abs(scores) - cut)
    wrong = ~abstained & ((scores > 0) != (signs > 0))
    # A true error shows as one against the given label unless that label was flipped.
    kept_share = max(1 - float(flip_rates.max()), _LEAST_KEPT_SHARE)
    sampling = "The rows are independent draws, and the features and the bound on their size do not depend on them."
    return RateBounds(
        error_rate=float(wrong.mean()),
        error_upper=min(1.0, chance_not_above_zero(signs * scores + cut) / kept_share),
        abstention_rate=float(abstained.mean()),
        abstention_upper=abstention_upper,
        confidence=confidence,
        assumes=f"{sampling} {_noise_assumption(flip_rates)}",
    )


def _betting_upper(answered: np.ndarray, n_abstained: int, *, flip_rates: tuple[float, ...], risk: float) -> float:
    """Bound the mean of the unbiased error by betting against each candidate mean (Waudby-Smith and Ramdas, 2024).

    `answered` counts rows by given label and answer. At the true mean the average wealth of the bets has expectation
    1, so by Markov's inequality it reaches `1 / risk` with probability at most `risk`.
    """
    first_rate, second_rate = flip_rates
    signal = 1 - first_rate - second_rate
    if signal <= 0:
        return 1.0
    # The inverse of the flip matrix times the 0-1 loss. An abstention is no error.
    unbiased_errors = np.array([[-first_rate, 1 - second_rate], [1 - first_rate, -second_rate]]) / signal
    values = np.append(unbiased_errors, 0)
    counts = np.append(answered, n_abstained)

    def evidence_against(mean: float) -> float:
        """The log of the average wealth over `1 / risk`: the mean is ruled out where this is positive."""
        log_wealth = np.log1p(_BETS[:, None] * (mean - values) / (values.max() - mean)) @ counts
        return float(special.logsumexp(log_wealth) + np.log(risk / len(_BETS)))

    if evidence_against(_HIGHEST_MEAN) <= 0:
        return 1.0
    if evidence_against(0) >= 0:
        return 0.0
    return float(optimize.brentq(evidence_against, 0, _HIGHEST_MEAN))


def _noise_assumption(flip_rates: np.ndarray) -> str:
    if not flip_rates.any():
        return "The labels are right."
    first, second = (f"{low:.3g}" if low == high else f"from {low:.3g} to {high:.3g}" for low, high in flip_rates)
    return f"Labels go wrong by true class alone, at flip rates of {first} and {second}."
