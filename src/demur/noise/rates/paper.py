"""The three estimators of Blanchard, Flaska, Handy, Pozzi and Scott (2016), on out-of-sample scores.

Each estimates kappa(F | H), the largest share of the mixture F that can be the component H. For a class's flip rate,
the rows with its label are the component, and those with the other label the mixture. Counts come in bins of a score,
with the most component-like rows first.
"""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from demur._core.errors import Notice
from demur._core.interval import lower_bound, upper_bound
from demur.noise.rates.evidence import TINY, ClassRate, RateEstimator, RateEvidence, ScoreCounts, ScorerName
from demur.noise.rates.plateau import PlateauEstimator, anchor_share

_LARGEST_PROPORTION = 0.99  # at 1 the labels would say nothing, and the flip matrix could not be inverted
_MOST_INTERVALS = 8  # the penalty grows with the number of intervals, so more never win in practice
_LEAST_GAIN = 1e-12  # ends the search for a lower ratio
_VC_ROWS = 1_000_000  # with fewer, the penalty swamps the ratio
# The paper names no risk for its tail inversion. This one tightens with the rows, so that lucky tails stop winning.
_ROC_RISK_TIMES_ROWS = 400
_LARGEST_ROC_RISK = 0.25


class _ProportionEstimator(RateEstimator):
    """The paper gives a point estimate and nothing else, so the rest is borrowed from the default method.

    That is its interval, moved out to hold the paper's rate; whether a class is measured or overlaps; the cautious
    rates; and the rates under which rows are judged, for which the default's are the more accurate.
    """

    two_classes_only = True

    @abstractmethod
    def proportion(self, counts: ScoreCounts, k: int) -> float:
        """The share of the other label's rows that can be a copy of label k's."""

    def estimate(self, counts: ScoreCounts) -> RateEvidence:
        default = PlateauEstimator().estimate(counts)
        by_class = []
        for k, borrowed in enumerate(default.by_class):
            if borrowed.measured and counts.wrong_labels(k).any():
                proportion = min(self.proportion(counts, k), _LARGEST_PROPORTION)
                rate = rate_from_proportion(proportion, _label_share(counts, k))
                by_class.append(_with_borrowed_interval(rate, borrowed))
            else:
                by_class.append(borrowed)
        return RateEvidence.from_counts(
            counts, by_class=by_class, wrong_rows=default.wrong_rows, borrowed_rates=default.rates
        )


class VcEstimator(_ProportionEstimator):
    """`method="vc"`."""

    def proportion(self, counts: ScoreCounts, k: int) -> float:
        return vc_proportion(mixture=counts.table[k, :, 1 - k], component=counts.table[k, :, k])

    def notices(self, label_counts: np.ndarray) -> list[Notice]:
        if label_counts.sum() >= _VC_ROWS:
            return []
        message = (
            f"The vc method is very loose below about {_VC_ROWS:,} rows, and its rates are far too high. "
            "Use the default method for an estimate."
        )
        return [Notice("vc_loose", message)]


class RocEstimator(_ProportionEstimator):
    """`method="roc"`. The paper runs it on kernel logistic regression."""

    preferred_scorer: ScorerName = "kernel-logistic"

    def proportion(self, counts: ScoreCounts, k: int) -> float:
        return roc_proportion(mixture=counts.table[k, :, 1 - k], component=counts.table[k, :, k])


class PosteriorEstimator(_ProportionEstimator):
    """`method="posterior"`."""

    def proportion(self, counts: ScoreCounts, k: int) -> float:
        return posterior_proportion(counts.sample.scores[:, k].max(), _label_share(counts, k))


def vc_epsilon(dimension: int, rows: float, risk: float) -> float:
    """How far sample shares can stray from the truth, over a class of sets with this VC dimension."""
    return float(3 * np.sqrt((dimension * np.log(rows + 1) + np.log(2 / risk)) / rows))


def vc_proportion(mixture: np.ndarray, component: np.ndarray) -> float:
    """Section 6: the least (F(S) + penalty) / (H(S) - penalty) over unions S of score intervals. It errs upwards."""
    f = mixture / mixture.sum()
    h = component / component.sum()
    best = 1.0
    for intervals in range(1, _MOST_INTERVALS + 1):
        penalty_f = _vc_penalty(intervals, mixture.sum())
        penalty_h = _vc_penalty(intervals, component.sum())
        # Dinkelbach's (1967) method: if any set beats the ratio `best`, the one with the most `best * H - F` does.
        while True:
            in_f, in_h = _best_union(best * h - f, np.column_stack([f, h]), intervals)
            if in_f + penalty_f >= best * (in_h - penalty_h) - _LEAST_GAIN:
                break
            best = (in_f + penalty_f) / (in_h - penalty_h)
    return float(best)


def roc_proportion(mixture: np.ndarray, component: np.ndarray) -> float:
    """Section 9: the least slope from the ROC's end to a point made conservative by binomial tail inversion."""
    risk = min(_LARGEST_ROC_RISK, _ROC_RISK_TIMES_ROWS / (mixture.sum() + component.sum()))
    in_mixture = upper_bound(mixture.cumsum(), mixture.sum(), risk)
    in_component = lower_bound(component.cumsum(), component.sum(), risk)
    slopes = in_mixture / np.maximum(in_component, TINY)
    return float(min(slopes.min(), 1))


def posterior_proportion(largest: float, component_share: float) -> float:
    """Section 8: from the largest value of P(component | x). Proposition 20 prints the two arguments swapped."""
    return float(min((1 / largest - 1) * component_share / (1 - component_share), 1))


def rate_from_proportion(proportion: float, component_share: float) -> float:
    """The flip rate of the class whose given label marks the component, under maximal denoising."""
    hidden = (1 - component_share) * proportion
    return hidden / (hidden + component_share)


def _label_share(counts: ScoreCounts, k: int) -> float:
    return float(counts.table[k, :, k].sum() / counts.table[k].sum())


def _with_borrowed_interval(rate: float, borrowed: ClassRate) -> ClassRate:
    """A distribution whose median is `rate`, and whose halves are the borrowed ones wherever those lie beyond it."""
    assert borrowed.curve is not None
    levels = borrowed.levels
    quantiles = np.where(levels < 0.5, np.minimum(borrowed.quantiles, rate), np.maximum(borrowed.quantiles, rate))
    quantiles[len(levels) // 2] = rate
    return replace(
        borrowed,
        quantiles=quantiles,
        upper=max(borrowed.upper, rate),
        anchor_share=anchor_share(levels, quantiles, borrowed.curve),
    )


def _vc_penalty(intervals: int, rows: float) -> float:
    """Unions of k intervals have VC dimension 2k, and get a risk of 1 / (rows k^2)."""
    return vc_epsilon(2 * intervals, rows, 1 / (max(rows, 1) * intervals**2))


def _best_union(gains: np.ndarray, masses: np.ndarray, intervals: int) -> np.ndarray:
    """The summed `masses` of the union of at most so many runs of bins with the largest total gain.

    By dynamic programming over the bins. A union is held as its gain and then its masses. `best[r]` is the best one so
    far with at most r runs, and `ending_here[r]` the best with at most r + 1 whose last run takes in the current bin.
    """
    width = 1 + masses.shape[1]
    best = np.zeros((intervals + 1, width))
    ending_here = np.zeros((intervals, width))
    for current in np.column_stack([gains, masses]):
        ending_here = _with_more_gain(ending_here, best[:-1]) + current
        best[1:] = _with_more_gain(ending_here, best[1:])
    return best[-1, 1:]


def _with_more_gain(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(first[:, :1] > second[:, :1], first, second)
