"""What the labels alone say of the flip rates, in terms that any rate estimator can fill in."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from demur._core.errors import Notice
from demur._core.rows import Block, Rows, hashed_uniform
from demur.noise.skill import normalised

_MOST_CELLS = 2e7  # in a table of counts, which has classes x bins x classes of them
_FEWEST_BINS = 40
_MOST_BINS = 140
_FIRST_BIN_ROWS = 4
_CLASSES_AT_ONCE = 16
_ROUNDING = 1e-6  # so that a rank which falls on a row stays on it

_BUCKETS = 2**16  # clusters that share one add noise to the design effect, but no bias
_LEAST_CLUSTER_EFFECT = 1.1  # a smaller one is taken for chance, so that independent rows count in full

TINY = 1e-300  # a divisor's floor, which makes 0 / 0 come out as 0
ONE_SIGMA_LEVEL = 0.84  # a normal distribution's quantile one standard deviation above its median
_CELLS_PER_STACK = 100_000  # bounds the memory of the matrices that are drawn at once
_UNDERFLOW_FLOOR = 1e-12  # keeps a destination whose gamma draw underflows to 0

ScorerName = Literal["default", "kernel-logistic"]


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """For each class, the lowest score in each bin, descending. Bins widen geometrically from the top rank down."""

    floors: np.ndarray

    @classmethod
    def from_sample(cls, sample: Block) -> Self:
        classes = sample.scores.shape[1]
        bins = int(np.clip(_MOST_CELLS / classes**2, _FEWEST_BINS, _MOST_BINS))
        last_ranks = np.geomspace(min(_FIRST_BIN_ROWS, len(sample)), len(sample), bins) * sample.weight.mean()
        floors = np.empty((classes, bins))
        is_unweighted = np.ptp(sample.weight) == 0
        places = np.searchsorted(sample.weight.cumsum()[:-1], last_ranks - _ROUNDING)
        for k, scores in enumerate(_by_class(sample.scores)):
            if is_unweighted:
                floors[k] = np.sort(scores)[::-1][places]
                continue
            order = np.argsort(-scores)
            ranks = sample.weight[order].cumsum()
            floors[k] = scores[order][np.searchsorted(ranks[:-1], last_ranks - _ROUNDING)]
        floors[:, -1] = -np.inf
        return cls(floors)

    def of(self, scores: np.ndarray, k: int) -> np.ndarray:
        """The bin of each row. Equal scores share a bin, so the order of the rows cannot matter."""
        return _bin_of(scores[:, k], self.floors[k])

    def count(self, block: Block) -> np.ndarray:
        """`[k, bin, j]`: the weight of rows with given label j in that bin of class k's score."""
        block = block.labelled
        classes, bins = self.floors.shape
        is_large = classes * bins * classes > _MOST_CELLS
        table = np.zeros((classes, bins * classes), dtype=np.float32 if is_large else float)
        weight = block.weight.astype(table.dtype)
        for k, scores in enumerate(_by_class(block.scores)):
            np.add.at(table[k], _bin_of(scores, self.floors[k]) * classes + block.given, weight)
        return table.reshape(classes, bins, classes)


def _bin_of(scores: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """The number of floors above each score. With few floors, comparing with them all is faster than a search."""
    if len(floors) > _FEWEST_BINS:
        return np.searchsorted(-floors, -scores)
    return (scores < floors[:, None].astype(scores.dtype)).sum(axis=0, dtype=np.uint8).astype(int)


def _by_class(scores: np.ndarray) -> Iterator[np.ndarray]:
    """The columns. Copying a few at a time reads the memory in order, which many classes need."""
    for start in range(0, scores.shape[1], _CLASSES_AT_ONCE):
        yield from np.ascontiguousarray(scores[:, start : start + _CLASSES_AT_ONCE]).T.copy()


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreCounts:
    """What a rate estimator is given."""

    table: np.ndarray  # as from `ScoreBins.count`, over all the rows, and scaled to independent rows
    sample: Block  # a bounded, weighted sample of the labelled rows
    allowed: np.ndarray  # [i, j]: whether true class i can be given label j
    confidence: float
    fitted_rates: np.ndarray | None = None  # the flip rates that the scorer fitted along with its scores, if it did

    @property
    def class_count(self) -> int:
        return len(self.table)

    def of_class(self, k: int) -> np.ndarray:
        """`[bin, j]` for the bins of class k's score that hold rows, highest scores first."""
        return self.table[k][self.table[k].any(axis=1)].astype(float, copy=False)

    def ranking(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each of those bins, and those of them with another label than k."""
        table = self.of_class(k)
        rows = table.sum(axis=1)
        return rows, np.maximum(rows - table[:, k], 0)

    def fitted_rate(self, k: int) -> float | None:
        return None if self.fitted_rates is None else float(self.fitted_rates[k])

    def wrong_labels(self, k: int) -> np.ndarray:
        """For each label, whether a row of class k can carry it by mistake."""
        return self.allowed[k] & (np.arange(self.class_count) != k)


class _DesignSums(NamedTuple):
    weight: float
    squared_weight: float
    variance_by_row: float
    buckets: np.ndarray


def inverse_design_effect(rows: Rows) -> float:
    """How many independent rows one unit of weight is worth.

    Unequal weights, and copies or groups (`extra["cluster"]`) whose labels go wrong together, carry less evidence than
    their number suggests. The weights' part is Kish's (1965) effective sample size. The clusters' part is the variance
    of the summed residuals with clusters as the units, over that with rows as the units.
    """
    totals = rows.total(_design_sums)
    variance_by_cluster = totals.buckets @ totals.buckets
    cluster_effect = variance_by_cluster / totals.variance_by_row if totals.variance_by_row > 0 else 1.0
    if cluster_effect <= _LEAST_CLUSTER_EFFECT:
        cluster_effect = 1.0
    return float(totals.weight / totals.squared_weight / cluster_effect)


def _design_sums(block: Block) -> _DesignSums:
    """What the design effect needs from one block.

    The buckets are a count sketch (Charikar, Chen and Farach-Colton, 2002): each cluster's residuals go to one hashed
    bucket with one hashed sign, so the buckets' sum of squares estimates that of the clusters, in any partitioning.
    """
    block = block.labelled
    top_choice_agrees = block.scores.argmax(axis=1) == block.given
    residual = block.weight * (top_choice_agrees - block.scores.max(axis=1))
    hashed = hashed_uniform(block.extra.get("cluster", block.position), 0) * _BUCKETS
    sign = np.where(hashed % 1 < 0.5, -1, 1)
    return _DesignSums(
        weight=block.weight.sum(),
        squared_weight=block.weight @ block.weight,
        variance_by_row=residual @ residual,
        buckets=np.bincount(hashed.astype(int) % _BUCKETS, sign * residual, _BUCKETS),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class DisagreementCurve:
    """For a plot: one class's rows in bins from its highest score down, and the curve that was fitted to them."""

    rows: np.ndarray  # independent rows in each bin that holds any
    disagreeing: np.ndarray  # those of them with another label
    fitted: np.ndarray  # the fitted share that disagrees, in as many of the leading bins as were fitted


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassRate:
    """One class's flip rate, as a distribution of plausible values whose median is the estimate."""

    levels: np.ndarray  # rising from 0 to 1
    quantiles: np.ndarray  # of the flip rate, at those levels
    upper: float  # a bound that holds even if the class never stands alone
    cautious: float  # the part of the rate that overlap and chance cannot explain; flags and classifiers use it
    measured: bool  # if not, the median is 0 and only the interval counts
    overlaps: bool  # the class never stands alone, so its rate may be overlap and not noise
    anchor_share: float  # the share of rows, from the class's highest score down, that the rate in effect rests on
    curve: DisagreementCurve | None = None
    # Of two classes, where the rate was read from a tail: the quantiles of the class's mixture proportion in the other
    # label. They give the derived figures their intervals, and are not saved.
    proportions: np.ndarray | None = None

    @cached_property
    def rate(self) -> float:
        return float(self.quantile(0.5))

    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(level, self.levels, self.quantiles))

    def interval(self, confidence: float) -> np.ndarray:
        """The low and high ends, with equal tails."""
        return self.quantile(tail_levels(confidence))


@dataclass(frozen=True, eq=False, kw_only=True)
class RateEvidence:
    """Each class's flip rate, and where its wrong labels go."""

    by_class: tuple[ClassRate, ...]
    wrong_rows: np.ndarray  # [i, j]: about how many rows of class i were seen with label j; the diagonal is 0
    labelled: np.ndarray  # independent rows with each given label
    allowed: np.ndarray  # [i, j]: whether true class i can be given label j
    # Those under which single rows are judged, if they are another estimator's or those of all classes together.
    borrowed_rates: np.ndarray | None = None
    # If classes were pooled: the wrong share's low end, and the least and most for its high end. They are not saved.
    pooled_share: np.ndarray | None = None

    @classmethod
    def from_counts(
        cls,
        counts: ScoreCounts,
        *,
        by_class: Sequence[ClassRate],
        wrong_rows: np.ndarray,
        borrowed_rates: np.ndarray | None = None,
    ) -> Self:
        """An estimator's results, held to what the user declared: no wrong label is a trusted one.

        Each row of `wrong_rows` is the parameter of a Dirichlet distribution, so it needs a positive entry for some
        label that the class can carry by mistake.
        """
        possible = np.array([counts.wrong_labels(k) for k in range(counts.class_count)])
        return cls(
            by_class=tuple(one if possible[k].any() else _declared_zero(one) for k, one in enumerate(by_class)),
            wrong_rows=np.where(possible, wrong_rows, 0.0),
            labelled=counts.table[0].sum(axis=0, dtype=float),
            allowed=counts.allowed,
            borrowed_rates=borrowed_rates,
        )

    @property
    def rates(self) -> np.ndarray:
        return np.array([one.rate for one in self.by_class])

    @property
    def rates_for_rows(self) -> np.ndarray:
        """The rates under which single rows are judged."""
        return self.rates if self.borrowed_rates is None else self.borrowed_rates

    @property
    def measured(self) -> np.ndarray:
        return np.array([one.measured for one in self.by_class])

    @property
    def overlaps(self) -> np.ndarray:
        """For each class, whether it never stands alone, so that its rate may be overlap and not noise."""
        return np.array([one.overlaps for one in self.by_class])

    @property
    def cautious_rates(self) -> np.ndarray:
        """The part of each rate that overlap and chance cannot explain."""
        return np.array([one.cautious for one in self.by_class])

    @property
    def upper(self) -> np.ndarray:
        """A bound on each rate that holds even if its class never stands alone."""
        return np.array([one.upper for one in self.by_class])

    @property
    def has_curves(self) -> bool:
        """Whether the estimator left a curve to plot for every class."""
        return all(one.curve is not None for one in self.by_class)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """(levels, classes) plausible flip rates."""
        return np.column_stack([one.quantile(levels) for one in self.by_class])

    def anchor_share(self, k: int) -> float:
        """The share of rows, from the highest score for class `k` down, that its measured rate in effect rests on."""
        return self.by_class[k].anchor_share

    def matrix(self, rates: np.ndarray | None = None, wrong_rows: np.ndarray | None = None) -> np.ndarray:
        """The flip matrix at the estimated rates, or at others; a stack of them for a stack of rates."""
        if rates is None:
            rates = self.rates
        if wrong_rows is None:
            wrong_rows = self.wrong_rows
        rates = rates[..., None]
        right = (1 - rates) * np.eye(len(self.by_class))
        wrong = rates * normalised(wrong_rows, floor=0)
        return right + wrong

    def rates_at(self, levels: np.ndarray) -> np.ndarray:
        """Each class's rate at its own column of `levels`. A class that was not measured stays at 0."""
        rates = np.column_stack([one.quantile(level) for one, level in zip(self.by_class, levels.T, strict=True)])
        return np.where(self.measured, rates, 0)

    def draws(self, levels: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """A plausible flip matrix for each row of `levels`, which holds a uniform number for each class's rate."""
        return chain.from_iterable(self.stacked_draws(levels, rng))

    def stacked_draws(self, levels: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The same matrices, in stacks of bounded size."""
        rates = self.rates_at(levels)
        step = max(1, _CELLS_PER_STACK // self.wrong_rows.size)
        for stack in np.split(rates, range(step, len(rates), step)):
            # Gamma draws over their sum, which `matrix` takes, are a Dirichlet draw of where the wrong labels go.
            destinations = rng.gamma(self.wrong_rows, size=(len(stack), *self.wrong_rows.shape))
            yield self.matrix(stack, destinations + _UNDERFLOW_FLOOR * self.wrong_rows)


def tail_levels(confidence: float) -> np.ndarray:
    """The levels of the two ends of an interval with equal tails."""
    return np.array([1 - confidence, 1 + confidence]) / 2


def _declared_zero(rate: ClassRate) -> ClassRate:
    """For a class whose every other label is trusted."""
    no_rates = np.zeros_like(rate.levels)
    return replace(rate, quantiles=no_rates, upper=0.0, cautious=0.0, overlaps=False, proportions=None)


class RateEstimator(Protocol):
    """Reads flip rates from given labels and out-of-sample scores. A subclass inherits the defaults here.

    All else follows from its evidence: the other figures, each row's chance of being wrong, the flags, corrected
    measures and the classifiers' correction.
    """

    two_classes_only: bool = False
    preferred_scorer: ScorerName = "default"  # used unless the user brings a scorer

    @abstractmethod
    def estimate(self, counts: ScoreCounts) -> RateEvidence:
        """The evidence, built by `RateEvidence.from_counts`."""

    def notices(self, label_counts: np.ndarray) -> list[Notice]:
        """Its own warnings about its rates, given the rows with each label. A spot check settles them."""
        return []
