"""The corrected rankings that every single measure of scores is read from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import InputError, listed
from demur._core.rows import Block
from demur.metrics.arguments import Labels, read_scores
from demur.metrics.measure_notices import undefined_notice
from demur.metrics.misfit import MisfitTest
from demur.metrics.ranking import Ranked, bins_of
from demur.metrics.ratios import Ratio, mean_ratio, ratio
from demur.metrics.truth import typical_weight

_AVERAGES = ("macro", "weighted", "micro", None)


class TestedRanking(NamedTuple):
    ranked: Ranked
    misfit: bool  # whether it refutes the flip rates


class TestedValue(NamedTuple):
    value: np.ndarray | float  # unclipped
    misfit: bool  # whether any ranking behind it refutes the flip rates


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredRows:
    labels: Labels
    rows: Block  # those that count
    test: MisfitTest

    @classmethod
    def read(cls, labels: Labels, y_score: ArrayLike) -> Self:
        rows = labels.counted(score=read_scores("y_score", y_score, labels.classes, len(labels.rows)))
        return cls(labels=labels, rows=rows, test=MisfitTest(labels.truth, typical_weight(rows.weight)))

    def ranking(self, k: int) -> TestedRanking:
        """Class k against the rest."""
        return next(self._rankings([k]))

    def one_against_rest(self, area: Callable[[Ranked], Ratio], average: str | None) -> TestedValue:
        if average not in _AVERAGES:
            raise InputError(f"average must be one of {listed(_AVERAGES)}, not {average!r}.")
        classes = range(len(self.labels.classes))
        values = np.empty(len(classes))
        sizes = np.empty(len(classes))
        misfit = False
        for k, tested in enumerate(self._rankings(classes)):
            values[k] = area(tested.ranked).value
            sizes[k] = tested.ranked.positives.sum()
            misfit |= tested.misfit
        if average is None:
            return TestedValue(value=values, misfit=misfit)
        if average == "micro":
            return TestedValue(value=area(self._pooled()).value, misfit=misfit)
        mean = mean_ratio(Ratio(value=values, support=sizes), sizes if average == "weighted" else None)
        return TestedValue(value=mean.value, misfit=misfit)

    def one_against_one(self, *, weighted: bool) -> TestedValue:
        """The mean AUC over ordered pairs of classes (Hand and Till, 2001)."""
        classes = len(self.labels.classes)
        weights = self.rows.column(self.labels.truth.weights)[:, :classes]
        concordant = np.empty((classes, classes))  # [k, j]: pairs in which a row of class k outscores one of class j
        misfit = False
        for k, tested in enumerate(self._rankings(range(classes))):
            level = bins_of(self._scores[:, k], tested.ranked.thresholds)
            concordant[k] = tested.ranked.positives_above()[level] @ weights
            misfit |= tested.misfit
        sizes = np.maximum(weights.sum(axis=0), 0)
        pairs = ~np.eye(classes, dtype=bool)
        areas = ratio(concordant[pairs], np.outer(sizes, sizes)[pairs], empty=np.nan)
        mean = mean_ratio(areas, np.add.outer(sizes, sizes)[pairs] if weighted else None)
        return TestedValue(value=mean.value, misfit=misfit)

    @property
    def _scores(self) -> np.ndarray:
        return self.rows.extra["score"]

    def _rankings(self, classes: Sequence[int]) -> Iterator[TestedRanking]:
        """One at a time, since each is as long as the rows."""
        one_score = self._scores.shape[1] == 1
        if one_score and len(classes) > 1:
            raise InputError(f"y_score needs a column for each of the classes {listed(self.labels.classes)}.")
        for k, positives in zip(classes, self.labels.truth.columns(self.rows, classes), strict=True):
            ranked = Ranked.of(self._scores[:, 0 if one_score else k], self.rows.weight, positives)
            if np.isnan(ranked.auc().value):
                undefined_notice("ranking", self.labels.classes[[k]]).warn()
            yield TestedRanking(ranked=ranked, misfit=self.test.rejects_ranking(ranked, k))

    def _pooled(self) -> Ranked:
        """Every pair of a row and a class, in one ranking."""
        classes = len(self.labels.classes)
        positives = np.concatenate(list(self.labels.truth.columns(self.rows, range(classes))))
        return Ranked.of(self._scores.T.ravel(), np.tile(self.rows.weight, classes), positives)
