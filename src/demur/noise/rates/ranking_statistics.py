"""What one class's ranking shows without a fitted curve.

Each function takes the rows in each bin, and those of them with another label, from the class's highest score down.

In the terms of Blanchard et al., the rows with that label are a mixture, and the rows with the other are a sample of
its component. Outside any tail, the mixture's share of its rows over the component's is at least their mixture
proportion kappa, and equals it once the tail holds all the rest of the mixture. Both shares are binomial, with the
samples' sizes fixed. So a small tail gives kappa as precisely as counting would, where a fitted curve cannot.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri, ndtri, xlogy

from demur._core.interval import lower_bound, upper_bound

LUCKY_SET_RISK = 0.001  # sets are compared by their bounds at this risk, so that a small and lucky one does not win
_SMALLEST_SET = 12  # rows; the bound tries no set of under twice as many, since each one tried costs risk
_STANDING_OUT_RISK = 2e-5  # for one top set; a ranking has about fifty that are nearly independent
_LEAST_DIVISOR = 1e-9

# A tail is read on its own if it is small and sharp, and if the ranking is flat outside it.
_LARGEST_TAIL = 0.15  # of all rows
_LEAST_ENRICHMENT = 2  # the mixture's share in the tail, over the component's
_LEAST_PROPORTION = 0.5
_FLAT_STANDARD_ERRORS = 2.5

# Each fold's scores were fitted to the other folds' labels. So a chance difference between the samples shows in every
# fold, and at most doubles the variance of a count.
CROSS_FITTING_INFLATION = np.sqrt(2)

_PENALTY = 3  # in standard errors of the component's rows in a tail, so that luck does not choose a wide one
_SELECTION_INFLATION = 1.15  # of the standard error of the tail that was chosen

# The low end is read from a wider tail, to catch the stragglers of the rest. Its share of the component is that of the
# sharp tail, plus these multiples of the rest's share, and of the component's share among the rest's better half.
_WIDENING_BY_SIZE = 0.5
_WIDENING_BY_OVERLAP = 100  # enough for two Gaussians at any distance
_WIDEST_TAIL = 0.5
_SMALLEST_TAIL = 8  # rows; the bound tries tails that double from this size, since each one tried costs risk
_OUTERMOST_LEVEL = 1e-4  # keeps the normal quantiles finite
_LEAST_SHARE = 1e-12


class TopSet(NamedTuple):
    last_bin: int
    share: float  # of its rows that are hits
    bound: float  # the upper confidence bound on that share


class Separation(NamedTuple):
    auc: float  # of the score against the true class
    impurity: float  # other classes' share of the top rows, taking as many rows as the class has


def purest_top(rows: np.ndarray, hits: np.ndarray, *, risk: float) -> TopSet:
    """The run of leading bins whose share of hits has the least upper bound."""
    top_rows = rows.cumsum()
    top_hits = hits.cumsum()
    bounds = upper_bound(top_hits, top_rows, risk)
    best = int(bounds.argmin())
    return TopSet(last_bin=best, share=top_hits[best] / top_rows[best], bound=bounds[best])


def assumption_free_bound(rows: np.ndarray, disagreeing: np.ndarray, *, risk: float) -> float:
    """An upper bound on the flip rate that needs no plateau.

    Any set of rows disagrees at least as often as the flip rate, if each label is likeliest under its own class. This
    is the least Clopper-Pearson bound over top sets that double in size, with the risk split among them (Bonferroni).
    """
    top_rows = rows.cumsum()
    total = top_rows[-1]
    set_count = max(1, int(np.log2(max(total, 1) / _SMALLEST_SET)))
    sizes = total / 2 ** np.arange(set_count)
    last_bins = np.unique(np.minimum(np.searchsorted(top_rows, sizes), len(rows) - 1))
    bounds = upper_bound(disagreeing.cumsum()[last_bins], top_rows[last_bins], risk / len(last_bins))
    return float(bounds.min())


def rank_sum_statistic(rows: np.ndarray, disagreeing: np.ndarray) -> float:
    """By how many standard errors the score beats chance: Wilcoxon's (1945) rank sum, with mid-ranks for ties."""
    total = max(rows.sum(), _LEAST_DIVISOR)
    agreeing = rows - disagreeing
    centred_rank = (total / 2 - rows.cumsum() + rows / 2) / total
    variance = agreeing.sum() * disagreeing.sum() * (rows @ centred_rank**2) / total**2
    return float(agreeing @ centred_rank / np.sqrt(variance)) if variance > 0 else 0.0


def top_stands_out(rows: np.ndarray, disagreeing: np.ndarray) -> bool:
    """Whether some run of leading bins disagrees less than the others, beyond chance.

    This is a scan of likelihood-ratio tests. It sees a few rows that stand far out, which hardly move a rank sum.
    """
    top_rows = rows.cumsum()
    top_wrong = disagreeing.cumsum()
    other_rows = top_rows[-1] - top_rows
    other_wrong = top_wrong[-1] - top_wrong
    two_levels = binomial_log_likelihood(top_wrong, top_rows) + binomial_log_likelihood(other_wrong, other_rows)
    deviance = 2 * (two_levels - two_levels[-1])
    is_purer = top_wrong * other_rows < other_wrong * top_rows
    return bool((is_purer & (deviance > chdtri(1, 2 * _STANDING_OUT_RISK))).any())


def binomial_log_likelihood(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """At its maximum, where the chance is hits / trials."""
    misses = np.maximum(trials - hits, 0)
    return xlogy(hits, hits) + xlogy(misses, misses) - xlogy(trials, trials)


def separation(rows: np.ndarray, disagreeing: np.ndarray, rate: float, floor: float | None = None) -> Separation:
    """How well the score tells the true class from the rest, if the class's flip rate is `rate`.

    A set's share with the class's label is `floor + height * (its share truly in the class)`, where `floor` is the
    other classes' chance of getting that label. By default it is read from the bottom of the ranking.
    """
    agreeing = rows - disagreeing
    total = rows.sum()
    if floor is None:
        floor = purest_top(rows[::-1], agreeing[::-1], risk=LUCKY_SET_RISK).share
    height = max(1 - rate - floor, _LEAST_DIVISOR)
    given_share = agreeing.sum() / total
    half_a_row = 0.5 / total
    true_share = np.clip((given_share - floor) / height, half_a_row, 1 - half_a_row)

    disagreeing_below = disagreeing.sum() - disagreeing.cumsum() + disagreeing / 2  # a tie counts half
    given_auc = agreeing @ disagreeing_below / (agreeing.sum() * disagreeing.sum())
    # (AUC - 1/2) share (1 - share) is the covariance of rank and class, which the noise shrinks by `height`.
    covariance = (given_auc - 0.5) * given_share * (1 - given_share)
    auc = 0.5 + covariance / (height * true_share * (1 - true_share))

    class_rows = true_share * total
    top_agreeing = np.interp(class_rows, np.append(0, rows.cumsum()), np.append(0, agreeing.cumsum()))
    purity = (top_agreeing / class_rows - floor) / height
    return Separation(auc=float(auc), impurity=float(np.clip(1 - purity, 0, 1)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Tails:
    """Each array has a value for each tail, from the smallest to that of all rows. Counts are of independent rows."""

    mixture: np.ndarray
    component: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, mixture_label: int) -> Self:
        """`table[bin, label]` has the rows in bins from the highest score for `mixture_label` down."""
        running = table.cumsum(axis=0)
        return cls(mixture=running[:, mixture_label], component=running[:, 1 - mixture_label])

    @property
    def rows(self) -> np.ndarray:
        return self.mixture + self.component

    @property
    def mixture_share(self) -> np.ndarray:
        return self.mixture / self.mixture[-1]

    @property
    def component_share(self) -> np.ndarray:
        return self.component / self.component[-1]

    @property
    def proportion(self) -> np.ndarray:
        """Kappa, as the rows outside each tail give it."""
        return (1 - self.mixture_share) / np.maximum(1 - self.component_share, _LEAST_SHARE)

    @property
    def standard_error(self) -> np.ndarray:
        """Of `proportion`, by the delta method."""
        variance = _share_variance(self.mixture) + self.proportion**2 * _share_variance(self.component)
        return np.sqrt(variance) / np.maximum(1 - self.component_share, _LEAST_SHARE)

    def upper_bound(self, risk: float) -> float:
        """A bound on kappa that holds however the rest overlaps the component. The risk is split over the tails."""
        doublings = max(1, int(np.log2(max(self.rows[-1], 1) / _SMALLEST_TAIL)))
        tried = np.unique(np.searchsorted(self.rows[:-1], _SMALLEST_TAIL * 2 ** np.arange(doublings)))
        part_risk = risk / len(tried)
        # The two shares' exact margins are added in quadrature (Newcombe, 1998).
        in_mixture = self.mixture_share[tried] - lower_bound(self.mixture[tried], self.mixture[-1], part_risk)
        in_component = upper_bound(self.component[tried], self.component[-1], part_risk) - self.component_share[tried]
        outside = np.maximum(1 - self.component_share[tried] - in_component, _LEAST_SHARE)
        margin = CROSS_FITTING_INFLATION * np.hypot(in_mixture, self.proportion[tried] * in_component) / outside
        return float(min((self.proportion[tried] + margin).min(), 1))

    def holding(self, component_share: float) -> int:
        """The smallest tail that holds this share of the component, short of all rows."""
        return min(int(np.searchsorted(self.component_share, component_share)), max(len(self.rows) - 2, 0))

    def sharp_tail(self, *, component_is_pure: bool) -> int | None:
        """The tail that holds the rest of the mixture, if that is small and stands clear of the component.

        Without a pure component, a slope outside the tail may be overlap, so the test for one is the stricter.
        """
        rows = np.diff(self.rows, prepend=0)
        of_component = np.diff(self.component, prepend=0)
        is_small = self.rows <= _LARGEST_TAIL * self.rows[-1]
        candidates = is_small & (self.mixture_share >= _LEAST_ENRICHMENT * self.component_share)
        if not candidates.any() or not top_stands_out(rows, of_component):
            return None
        best = int(np.where(candidates, self._penalised_proportion, np.inf).argmin())
        slope = rank_sum_statistic(rows[best + 1 :], of_component[best + 1 :])
        is_flat = slope < _FLAT_STANDARD_ERRORS * (CROSS_FITTING_INFLATION if component_is_pure else 1)
        return best if is_flat and self.proportion[best] >= _LEAST_PROPORTION else None

    @property
    def _penalised_proportion(self) -> np.ndarray:
        background = (self.component + 1) / self.component[-1]
        luck = np.sqrt(background * self.size_variance / np.maximum(1 - background, _LEAST_SHARE))
        return self.proportion + _PENALTY * luck

    def _wider_than(self, tail: int) -> int:
        rest = 1 - self.proportion
        better_half = int((rest >= rest[tail] / 2).argmax())
        widening = _WIDENING_BY_SIZE * rest[tail] + _WIDENING_BY_OVERLAP * self.component_share[better_half]
        return max(self.holding(min(self.component_share[tail] + widening, _WIDEST_TAIL)), tail)

    def proportion_quantiles(self, sharp_tail: int, levels: np.ndarray) -> np.ndarray:
        """Plausible values of kappa. Their median is the figure of the best tail, up to a wider one than this."""
        z = normal_quantiles(levels)
        wider = self._wider_than(sharp_tail)
        tail = int(self._penalised_proportion[: wider + 1].argmin())
        value = self.proportion[tail]
        missed = max(value - self.proportion[wider], 0)
        below = z * self.standard_error[wider] + missed * np.maximum(z, -1)
        above = z * _SELECTION_INFLATION * self.standard_error[tail]
        return np.clip(value + np.where(z < 0, below, above), 0, 1)

    @property
    def size_variance(self) -> float:
        """What the logarithm of a flip rate's odds gains in variance if the samples' sizes are themselves random."""
        return float(1 / self.mixture[-1] + 1 / self.component[-1])

    def flip_rates(self, proportions: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The quantiles of the flip rate of the component's class, from those of kappa."""
        median = np.interp(0.5, levels, proportions)
        z = normal_quantiles(levels)
        deviation = np.log(np.maximum(proportions, _LEAST_SHARE) / median)
        with_sizes = np.sign(z) * np.sqrt(deviation**2 + z**2 * self.size_variance)
        odds = median * np.exp(with_sizes) * self.mixture[-1] / self.component[-1]
        return odds / (1 + odds)


def normal_quantiles(levels: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(levels, _OUTERMOST_LEVEL, 1 - _OUTERMOST_LEVEL))


def _share_variance(running: np.ndarray) -> np.ndarray:
    """The binomial variance, with one row added to each side so that an empty tail has some."""
    share = (running + 1) / (running[-1] + 2)
    return share * (1 - share) / running[-1]
