"""Measures and curves of a score, from weights of rows at each of its levels, highest first."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from demur.metrics.confusion import Share, ratio


@dataclass(frozen=True, eq=False)
class Ranked:
    """Weights at each threshold, on the last axis: of all rows, and of those that are positive.

    A row's estimated weight as a positive is noisy, so its square overstates the pair that the row forms with itself.
    `own` holds what sets that right.
    """

    thresholds: np.ndarray
    rows: np.ndarray
    positives: np.ndarray
    own: np.ndarray | float = 0.0

    @classmethod
    def of(cls, scores: np.ndarray, weight: np.ndarray, positives: np.ndarray) -> Self:
        thresholds, sums = by_level(scores, [weight, positives, positives * (weight - positives)])
        return cls(thresholds, *sums)

    @property
    def negatives(self) -> np.ndarray:
        return self.rows - self.positives

    def auc(self) -> Share:
        """Ties count a half. Under flip rates this is 1/2 + (the AUC on given labels - 1/2) / (1 - pi0 - pi1)."""
        above = self.positives.cumsum(axis=-1) - self.positives / 2
        positive, negative = self._totals()
        value = ratio((above * self.negatives).sum(axis=-1), positive * negative, np.nan).value
        return Share(value, np.minimum(positive, negative))

    def partial_auc(self, max_fpr: float) -> float:
        """The area up to a false positive rate, rescaled so that chance is 1/2 and the best is 1."""
        x, y = (
            np.r_[0, ratio(part.cumsum(), total, np.nan).value]
            for part, total in zip((self.negatives, self.positives), self._totals()[::-1], strict=True)
        )
        cut, step = np.minimum(x, max_fpr), np.diff(x)
        along = ((cut[1:] + cut[:-1]) / 2 - x[:-1]) / np.where(step == 0, 1, step)
        area, chance = np.diff(cut) @ (y[:-1] + along * np.diff(y)), max_fpr**2 / 2
        return float(1 + (area - chance) / (max_fpr - chance)) / 2

    def average_precision(self) -> Share:
        pairs = self.positives * self.positives.cumsum(axis=-1) + self.own
        return ratio(ratio(pairs, self.rows.cumsum(axis=-1), 0).value.sum(axis=-1), self._totals()[0], np.nan)

    def running(self) -> tuple[np.ndarray, np.ndarray]:
        """Positives and negatives at or above each threshold, made to rise from 0 to their totals."""
        rows, positives, negatives = self.rows.cumsum(), self.positives.cumsum(), self.negatives.cumsum()
        if min(self.positives.min(), self.negatives.min()) >= 0:
            return positives, negatives
        positive = np.clip(positives[-1], 0, rows[-1])
        # `_rising` makes no step larger, so the second use does not undo the first.
        positives = rows - _rising(rows - _rising(positives))
        positives = np.clip(positives, np.maximum(rows - (rows[-1] - positive), 0), np.minimum(rows, positive))
        return np.maximum.accumulate(positives), np.maximum.accumulate(np.maximum(rows - positives, 0))  # rounding

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates at each threshold."""
        positives, negatives = self.running()
        return ratio(negatives, negatives[-1], np.nan).value, ratio(positives, positives[-1], np.nan).value

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision at each threshold."""
        positives, negatives = self.running()
        return ratio(positives, positives[-1], 1).value, ratio(positives, positives + negatives, 0).value

    def merged(self, most: int) -> "Ranked":
        """The same rows in at most `most` bins."""
        ends = self.landmarks(most)
        starts = np.r_[0, ends[:-1] + 1]
        return Ranked(self.thresholds[ends], *(np.add.reduceat(one, starts) for one in (self.rows, self.positives)))

    def landmarks(self, most: int) -> np.ndarray:
        """Up to `most` thresholds, the last among them, evenly spread along the ROC curve."""
        if len(self.rows) <= most:
            return np.arange(len(self.rows))
        travelled = np.nan_to_num(self.roc()).sum(axis=0)
        steps = np.searchsorted(travelled, np.linspace(0, travelled[-1], most, endpoint=False)[1:])
        return np.unique(np.r_[steps, len(self.rows) - 1])

    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        return np.maximum(self.positives.sum(axis=-1), 0), np.maximum(self.negatives.sum(axis=-1), 0)


def by_level(scores: np.ndarray, series: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct scores, highest first, and the sum of each series at each."""
    scores = np.ascontiguousarray(scores)
    order = np.argsort(scores)[::-1]
    ordered = scores[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    if len(starts) == len(order):
        return ordered, [values[order] for values in series]
    return ordered[starts], [np.add.reduceat(values[order], starts) for values in series]


def bins_of(scores: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Each score's bin, given the lowest score in each, highest first. The last bin takes all below."""
    return np.searchsorted(-floors[:-1], -scores)


def _rising(values: np.ndarray) -> np.ndarray:
    """The non-decreasing sequence whose largest distance from the values is least."""
    return (np.maximum.accumulate(values) + np.minimum.accumulate(values[::-1])[::-1]) / 2
