"""From counts of labels by score to a flip matrix, and to intervals for everything that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from demur.noise.figures import Rates
from demur.noise.rates.plateau import LEVELS, Plateau, read_plateau

_CELLS_PER_STACK = 100_000


@dataclass(frozen=True, eq=False)
class RateEvidence:
    """What the labels alone say: each class's plateau, and where its wrong labels go."""

    plateaus: tuple[Plateau, ...]
    wrong_rows: np.ndarray  # [i, j]: about how many rows on class i's plateau carry label j; the diagonal is 0
    labelled: np.ndarray  # effective rows with each given label
    allowed: np.ndarray  # [i, j]: whether true class i can be given label j

    @classmethod
    def read(cls, table: np.ndarray, allowed: np.ndarray, confidence: float) -> Self:
        """From `ScoreBins.count`, scaled to effective rows."""
        plateaus, wrong_rows = [], []
        for k, counts in enumerate(table):
            counts = counts[counts.sum(axis=1) > 0]
            plateau = read_plateau(counts.sum(axis=1), np.delete(counts, k, axis=1).sum(axis=1), confidence)
            targets = allowed[k] & (np.arange(len(table)) != k)
            if not targets.any():  # every other label is trusted, so this class's rate is 0 by declaration
                plateau = replace(plateau, quantiles=np.zeros_like(LEVELS), upper=0.0, shown=0.0, overlaps=False)
            plateaus.append(plateau)
            wrong_rows.append(_wrong_rows(counts, plateau, targets))
        return cls(tuple(plateaus), np.array(wrong_rows), table[0].sum(axis=0), allowed)

    @property
    def rates(self) -> np.ndarray:
        return np.array([plateau.rate for plateau in self.plateaus])

    @property
    def measured(self) -> np.ndarray:
        return np.array([plateau.measured for plateau in self.plateaus])

    @property
    def overlaps(self) -> np.ndarray:
        """For each class, whether it never stands alone, so that its rate may be overlap and not noise."""
        return np.array([plateau.overlaps for plateau in self.plateaus])

    @property
    def cautious_rates(self) -> np.ndarray:
        """The part of each rate that overlap and chance cannot explain."""
        return np.array([plateau.shown for plateau in self.plateaus])

    @property
    def upper(self) -> np.ndarray:
        """A bound on each rate that holds even if its class never stands alone."""
        return np.array([plateau.upper for plateau in self.plateaus])

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """(levels, classes) plausible flip rates."""
        return np.column_stack([plateau.quantile(levels) for plateau in self.plateaus])

    def anchor_share(self, k: int) -> float:
        """The share of rows, from the highest score for class `k` down, that its measured rate in effect rests on."""
        return self.plateaus[k].effective_rows / self.plateaus[k].rows.sum()

    def matrix(self, rates: np.ndarray | None = None, wrong_rows: np.ndarray | None = None) -> np.ndarray:
        """The flip matrix at the estimated rates, or at others; a stack of them for a stack of rates."""
        rates = (self.rates if rates is None else rates)[..., None]
        rows = self.wrong_rows if wrong_rows is None else wrong_rows
        return (1 - rates) * np.eye(len(self.plateaus)) + rates * rows / np.maximum(rows.sum(-1, keepdims=True), 1e-300)

    def draws(self, levels: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """A plausible flip matrix for each row of `levels`, which holds a uniform number for each class's rate."""
        return chain.from_iterable(self._stacks(levels, rng))

    def _stacks(self, levels: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        rates = np.column_stack([one.quantile(level) for one, level in zip(self.plateaus, levels.T, strict=True)])
        rates, step = np.where(self.measured, rates, 0), max(1, _CELLS_PER_STACK // self.wrong_rows.size)
        for drawn in np.split(rates, range(step, len(rates), step)):
            rows = rng.gamma(self.wrong_rows, size=(len(drawn), *self.wrong_rows.shape))
            yield self.matrix(drawn, rows + 1e-12 * self.wrong_rows)  # the floor keeps a destination that underflows

    def summarise(self, confidence: float, seed: int) -> Rates:
        size, rng = len(self.plateaus), np.random.default_rng(seed)
        levels = np.array([1 - confidence, 1 + confidence]) / 2
        rate_interval = np.array([plateau.quantile(levels) for plateau in self.plateaus])
        shares = self.labelled / self.labelled.sum()
        joint = joint_shares(self.matrix(), shares)

        count = int(np.clip(2e7 / size**2, 200, 2000))
        drawn = [
            _derived(joint_shares(stack, rng.dirichlet(self.labelled + 0.5, len(stack))))
            for stack in self._stacks(rng.random((count, size)), rng)
        ]
        # Overlap is no sampling error: it can take several rates to zero at once.
        least = joint_shares(self.matrix(np.where(rate_interval[:, 0] == 0, 0, self.rates)), shares)
        reached = np.vstack([np.quantile(np.vstack(drawn), levels, axis=0), _derived(joint), _derived(least)])
        interval = np.clip(np.column_stack([reached.min(axis=0), reached.max(axis=0)]), 0, 1)
        upper = np.array([plateau.upper for plateau in self.plateaus])
        found = Rates(joint, rate_interval, upper, interval[:size], interval[size:-1], interval[-1])
        return self._widened(found, shares)

    def _widened(self, found: Rates, shares: np.ndarray) -> Rates:
        """Allow for the classes that could not be measured, taking their labels to be right at least half the time."""
        unknown = ~self.measured
        contamination, prior = found.contamination_interval.copy(), found.true_prior_interval.copy()
        contamination[unknown & (self.allowed.sum(axis=0) > 1)] = [0, 1]
        if unknown.all():
            prior[:], wrong = [0, 1], np.array([0, found.flip_rates_upper.max()])
        else:
            prior[unknown] = prior[unknown] * [0, 2]
            wrong = found.wrong_share_interval + np.array([0, 2 * shares[unknown].sum()])
        return replace(
            found,
            contamination_interval=contamination,
            true_prior_interval=np.minimum(prior, 1),
            wrong_share_interval=np.minimum(wrong, 1),
        )


def joint_shares(flip_matrix: np.ndarray, given_shares: np.ndarray) -> np.ndarray:
    """`[..., i, j]` = P(true i, given j). A matrix that would leave a class no rows is bent to fit the label shares."""
    shares = given_shares[..., None]
    prior = np.linalg.solve(flip_matrix.mT + 1e-12 * np.eye(given_shares.shape[-1]), shares)
    joint = np.maximum(prior, 0.02 * shares + 1e-300) * flip_matrix
    return joint * shares.mT / np.maximum(joint.sum(axis=-2, keepdims=True), 1e-300)


def _derived(joint: np.ndarray) -> np.ndarray:
    """Contamination, true prior and wrong share, end to end."""
    given = joint.sum(axis=-2)
    wrong = given - np.linalg.diagonal(joint)
    return np.hstack([wrong / np.maximum(given, 1e-300), joint.sum(axis=-1), wrong.sum(axis=-1, keepdims=True)])


def _wrong_rows(counts: np.ndarray, plateau: Plateau, targets: np.ndarray) -> np.ndarray:
    """Split the window's other labels into wrong labels and rows of other classes, which come with the rise (EM)."""
    window = counts[: len(plateau.fitted)] * targets
    flat = np.clip(plateau.rate / np.maximum(plateau.fitted, 1e-12), 0, 1)[:, None]
    prior = 0.5 * targets * counts.sum(axis=0) / max(counts.sum(axis=0) @ targets, 1e-300)
    wrong = other = window.sum(axis=0) + prior
    for _ in range(50 if targets.sum() > 1 else 0):
        by_noise, by_overlap = flat * wrong / wrong.sum(), (1 - flat) * other / other.sum()
        part = window * by_noise / np.maximum(by_noise + by_overlap, 1e-300)
        wrong, other = part.sum(axis=0) + prior, (window - part).sum(axis=0) + prior
    return wrong
