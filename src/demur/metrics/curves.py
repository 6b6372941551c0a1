"""Measures and curves of a score, from weights of rows at each of its levels, highest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from demur.metrics.confusion import Ratio, divide, ratio


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranked:
    """Weights at each threshold, on the last axis: of all rows, and the estimate of those that are positive.

    Average precision sums over pairs of positives, among them each row paired with itself. `self_pairs` holds what
    keeps that term unbiased: see `self_pair_correction`.
    """

    thresholds: np.ndarray
    rows: np.ndarray
    positives: np.ndarray
    self_pairs: np.ndarray | float = 0.0

    @classmethod
    def of(cls, scores: np.ndarray, weight: np.ndarray, positives: np.ndarray) -> Self:
        """From one score, one weight and one estimated weight as a positive for each row."""
        series = [weight, positives, self_pair_correction(weight, positives)]
        thresholds, (rows, positives, self_pairs) = sums_by_level(scores, series)
        return cls(thresholds=thresholds, rows=rows, positives=positives, self_pairs=self_pairs)

    @property
    def negatives(self) -> np.ndarray:
        return self.rows - self.positives

    def positives_above(self) -> np.ndarray:
        """The positives that outscore a row at each threshold. Ties count a half."""
        return self.positives.cumsum(axis=-1) - self.positives / 2

    def auc(self) -> Ratio:
        """The Mann-Whitney statistic.

        Under flip rates it is 1/2 + (the AUC on given labels - 1/2) / (1 - the two contaminations), as in Menon, van
        Rooyen, Ong and Williamson (2015).
        """
        positive = _total(self.positives)
        negative = _total(self.negatives)
        concordant = (self.positives_above() * self.negatives).sum(axis=-1)
        value = divide(concordant, positive * negative, empty=np.nan)
        return Ratio(value=value, support=np.minimum(positive, negative))

    def partial_auc(self, max_fpr: float) -> float:
        """The area up to a false positive rate, rescaled so that chance is 1/2 and the best is 1 (McClish, 1989)."""
        fpr = np.append(0, divide(self.negatives.cumsum(), _total(self.negatives), empty=np.nan))
        tpr = np.append(0, divide(self.positives.cumsum(), _total(self.positives), empty=np.nan))
        # Each segment adds the width of its part left of `max_fpr`, times its height at the middle of that part.
        cut = np.minimum(fpr, max_fpr)
        middle = (cut[1:] + cut[:-1]) / 2
        step = np.diff(fpr)
        along = (middle - fpr[:-1]) / np.where(step == 0, 1, step)
        area = np.diff(cut) @ (tpr[:-1] + along * np.diff(tpr))
        chance = max_fpr**2 / 2
        return float(1 + (area - chance) / (max_fpr - chance)) / 2

    def average_precision(self) -> Ratio:
        pairs = self.positives * self.positives.cumsum(axis=-1) + self.self_pairs
        summed_precision = divide(pairs, self.rows.cumsum(axis=-1), empty=0).sum(axis=-1)
        return ratio(summed_precision, _total(self.positives), empty=np.nan)

    def average_precision_at(self, share: np.ndarray) -> Ratio:
        """Where the positives are this share of the rows, and each class scores as it does here."""
        fpr, tpr = self._raw_roc()
        precision = precision_at(share[..., None], fpr=fpr.clip(0, 1), tpr=tpr.clip(0, 1))
        value = (np.diff(tpr, prepend=0) * precision).sum(axis=-1)
        support = np.minimum(_total(self.positives), _total(self.negatives) * share / (1 - share))
        return Ratio(value=value, support=support)

    def recall_at(self, false_positive_rate: np.ndarray) -> Ratio:
        """The true positive rate at a false positive rate, with tied scores shared out in proportion.

        It sums the positives wherever the corrected curve is left of that rate, so the curve need not be monotone.
        """
        fpr, tpr = self._raw_roc()
        step = np.diff(fpr, prepend=0)
        room = false_positive_rate[..., None] - np.minimum(fpr, fpr - step)
        part_left = np.where(room >= abs(step), 1, divide(room, abs(step), empty=0).clip(0, 1))
        value = (np.diff(tpr, prepend=0) * part_left).sum(axis=-1)
        return Ratio(value=value, support=np.where(_total(self.negatives) > 0, _total(self.positives), 0))

    def _raw_roc(self) -> tuple[np.ndarray, np.ndarray]:
        """Unbiased, and so not always rising."""
        fpr = divide(self.negatives.cumsum(axis=-1), _total(self.negatives)[..., None], empty=np.nan)
        tpr = divide(self.positives.cumsum(axis=-1), _total(self.positives)[..., None], empty=np.nan)
        return fpr, tpr

    def cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        """Positives and negatives at or above each threshold, made to rise from 0 to their totals."""
        positives = self.positives.cumsum()
        if min(self.positives.min(), self.negatives.min()) >= 0:
            return positives, self.negatives.cumsum()
        rows = self.rows.cumsum()
        all_positives = np.clip(positives[-1], 0, rows[-1])
        all_negatives = rows[-1] - all_positives
        # `_isotonic` makes no step larger, so making the negatives rise leaves the positives rising.
        negatives = _isotonic(rows - _isotonic(positives))
        fewest = np.maximum(rows - all_negatives, 0)
        most = np.minimum(rows, all_positives)
        positives = np.clip(rows - negatives, fewest, most)
        negatives = np.maximum(rows - positives, 0)
        # Both rise by now, but for rounding.
        return np.maximum.accumulate(positives), np.maximum.accumulate(negatives)

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates at each threshold."""
        positives, negatives = self.cumulative()
        return divide(negatives, negatives[-1], empty=np.nan), divide(positives, positives[-1], empty=np.nan)

    def recall_and_precision(self) -> tuple[np.ndarray, np.ndarray]:
        positives, negatives = self.cumulative()
        return divide(positives, positives[-1], empty=1), divide(positives, positives + negatives, empty=0)

    def merged(self, most: int) -> "Ranked":
        """The same rows in at most `most` bins."""
        ends = self.landmarks(most)
        starts = np.append(0, ends[:-1] + 1)
        return Ranked(
            thresholds=self.thresholds[ends],
            rows=np.add.reduceat(self.rows, starts),
            positives=np.add.reduceat(self.positives, starts),
        )

    def landmarks(self, most: int) -> np.ndarray:
        """The indices of up to `most` thresholds, the last among them, evenly spread along the ROC curve."""
        if len(self.rows) <= most:
            return np.arange(len(self.rows))
        travelled = np.nan_to_num(self.roc()).sum(axis=0)
        stops = np.linspace(0, travelled[-1], most, endpoint=False)[1:]
        return np.unique(np.append(np.searchsorted(travelled, stops), len(self.rows) - 1))


def precision_at(share: np.ndarray, *, fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
    """Bayes' rule, where the positives are this share of the rows."""
    return divide(share * tpr, share * tpr + (1 - share) * fpr, empty=0)


def self_pair_correction(weight: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """What turns `positives**2`, which the estimate's variance inflates, into the unbiased `positives * weight`."""
    return positives * (weight - positives)


def sums_by_level(scores: np.ndarray, series: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct scores, highest first, and the sum of each series at each."""
    scores = np.ascontiguousarray(scores)
    order = np.argsort(scores)[::-1]
    ordered = scores[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if len(starts) == len(order):
        return ordered, [values[order] for values in series]
    return ordered[starts], [np.add.reduceat(values[order], starts) for values in series]


def bin_floors(scores: np.ndarray, most: int) -> np.ndarray:
    """The lowest score in each of at most `most` bins, highest first. Few distinct scores get a bin each."""
    floors = np.unique(scores)
    if len(floors) >= most:
        floors = np.quantile(scores, np.linspace(0, 1, most - 1, endpoint=False), method="lower")
    return np.unique(np.r_[floors, -np.inf])[::-1]


def bins_of(scores: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Each score's bin, given the lowest score in each, highest first. The last bin takes all below."""
    return np.searchsorted(-floors[:-1], -scores)


def _total(weights: np.ndarray) -> np.ndarray:
    return np.maximum(weights.sum(axis=-1), 0)


def _isotonic(values: np.ndarray) -> np.ndarray:
    """Isotonic regression in the maximum norm: a non-decreasing sequence as near to the values as any can be."""
    highest_so_far = np.maximum.accumulate(values)
    lowest_to_come = np.minimum.accumulate(values[::-1])[::-1]
    return (highest_so_far + lowest_to_come) / 2
