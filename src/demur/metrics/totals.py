"""One model's sums over all rows, and the measures that follow from them and from changes to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from demur._core.rows import Block
from demur.metrics import confusion
from demur.metrics.arguments import counted
from demur.metrics.confusion import Share
from demur.metrics.misfit import Misfit
from demur.metrics.of_scores import right_answers
from demur.metrics.ranking import Ranked, bins_of, by_level
from demur.metrics.results import Curve
from demur.metrics.study import OutputColumns, Study

CLASSWISE = "by class: "  # starts the names of measures that have a value for each class
RANKING = {"roc_auc": Ranked.auc, "average_precision": Ranked.average_precision}
_BINS_FOR_DRAWS = 128
_POINTS = 255  # on a curve, beside its start
_BINS_OUT_OF_MEMORY = 4096

Shares = dict[str, Share]


@dataclass(frozen=True, eq=False)
class Scored:
    """What is kept of one class's ranking."""

    bins: Ranked
    corrected: Shares
    uncorrected: Shares
    roc: Curve
    precision_recall: Curve

    @classmethod
    def of(cls, true: Ranked, given: Ranked) -> Self:
        at = true.landmarks(_POINTS)
        thresholds = np.r_[np.inf, true.thresholds[at]]

        def curve(points: Callable[[Ranked], tuple[np.ndarray, np.ndarray]], start: tuple[int, int]) -> Curve:
            axes = zip(start * 2, (*points(true), *points(given)), strict=True)
            return Curve(thresholds, *(np.r_[first, values[at]] for first, values in axes))

        corrected, uncorrected = ({name: measure(one) for name, measure in RANKING.items()} for one in (true, given))
        curves = curve(Ranked.roc, (0, 0)), curve(Ranked.precision_recall, (0, 1))
        return cls(true.merged(_BINS_FOR_DRAWS), corrected, uncorrected, *curves)


@dataclass(frozen=True, eq=False)
class Totals:
    study: Study
    model: OutputColumns
    table: np.ndarray
    given_table: np.ndarray
    scored: list[Scored]

    @classmethod
    def gather(cls, study: Study, model: OutputColumns, sample: Block, misfit: Misfit) -> Self:
        classes = len(study.classes)

        def count(block: Block) -> np.ndarray:
            block = counted(block)
            actions = model.column("action", block)
            given = confusion.given_table(block.given, actions, block.weight, classes)
            return np.vstack([given, confusion.true_table(block, actions, study.truth)])

        given_table, table = np.split(study.rows.total(count), [classes])
        misfit.test_table(table)
        scored = []
        for k, (true, given) in zip(model.scored, _rankings(study, model, sample), strict=True):
            scored.append(Scored.of(true, given))
            misfit.test_ranking(scored[-1].bins, k)
        return cls(study, model, table, given_table, scored)

    def corrected(self) -> Shares:
        each = _stacked([one.corrected for one in self.scored])
        return self._of_table(self.table) | self._of_rankings(each, self.table)

    def uncorrected(self) -> Shares:
        each = _stacked([one.uncorrected for one in self.scored])
        return self._of_table(self.given_table) | self._of_rankings(each, self.given_table)

    def changed(self, rows: Block) -> Callable[[np.ndarray], Shares]:
        """A function from changes to these rows' weights to the measures, with draws on the first axis."""
        classes, width = len(self.study.classes), len(self.table)
        by_action = confusion.summing(self.model.column("action", rows), classes + 1)
        ranked = self._changed_rankings(rows) if self.scored else None

        def measures(change: np.ndarray) -> Shares:
            table = self.table + (by_action @ change.reshape(len(rows), -1)).reshape(classes + 1, width, -1).T
            return self._of_table(table) | (self._of_rankings(ranked(change), table) if ranked else {})

        return measures

    def _changed_rankings(self, rows: Block) -> Callable[[np.ndarray], Shares]:
        """Draws use coarse bins, and are moved by what that does to the measures as they stand."""
        scores, width, size = self.model.column("score", rows), len(self.table), len(self.scored) * _BINS_FOR_DRAWS
        bins, totals = np.empty(scores.shape, dtype=int), np.zeros((2, len(self.scored), _BINS_FOR_DRAWS))
        for at, one in enumerate(self.scored):
            bins[:, at] = at * _BINS_FOR_DRAWS + bins_of(scores[:, at], one.bins.thresholds)
            totals[:, at, : len(one.bins.rows)] = one.bins.rows, one.bins.positives
        row = np.repeat(np.arange(len(rows)), len(self.scored))
        cell = row * width + np.tile(self.model.scored, len(rows))
        of_rows, of_positives = (
            sparse.csc_array((np.ones(bins.size), (bins.ravel(), index)), shape=(size, len(rows) * each))
            for index, each in ((row, 1), (cell, width))
        )
        exact, coarse = _stacked([one.corrected for one in self.scored]), Ranked(np.empty(0), *totals)
        offsets = {name: exact[name].value - measure(coarse).value for name, measure in RANKING.items()}

        def measures(change: np.ndarray) -> Shares:
            sums = of_rows @ change.sum(axis=1), of_positives @ change.reshape(len(rows) * width, -1)
            ranked = Ranked(np.empty(0), *(a + b.T.reshape(-1, *a.shape) for a, b in zip(totals, sums, strict=True)))
            drawn = {name: measure(ranked) for name, measure in RANKING.items()}
            return {name: Share(one.value + offsets[name], one.rows) for name, one in drawn.items()}

        return measures

    def _of_table(self, table: np.ndarray) -> Shares:
        study = self.study
        shares = {"accuracy": confusion.accuracy(table), "balanced_accuracy": confusion.balanced_accuracy(table)}
        for name in ("precision", "recall", "f1"):
            shares[CLASSWISE + name] = confusion.averaged(name, table, None, np.arange(len(study.classes)))
            if len(study.chosen):
                shares[name] = confusion.averaged(name, table, study.average, study.chosen)
        shares["answered"] = confusion.answered(table)
        if study.prices is not None:
            shares["expected_cost"] = confusion.cost(table, study.prices / (study.prices.max() or 1))
        return shares

    def _of_rankings(self, each: Shares, table: np.ndarray) -> Shares:
        study, scored, shares = self.study, list(self.model.scored), {}
        sizes = table.sum(axis=-1)[..., scored] if study.average == "weighted" else None
        for name, one in each.items():
            if len(scored) > 1:
                shares[CLASSWISE + name] = one
            if study.average == "binary" or len(scored) == 1:
                at = scored.index(study.positive or 0)
                shares[name] = Share(one.value[..., at], one.rows[..., at])
            else:
                shares[name] = confusion.mean(one, sizes)
        return shares


def abstention_curve(study: Study, model: OutputColumns, sample: Block) -> Curve | None:
    """The model answers in order of the score of the class that it predicts."""
    if not model.scored or (len(model.scored) == 1 and len(study.classes) > 2):
        return None
    outside = study.rows.total(lambda block: np.array((np.abs(model.column("score", block) - 0.5) > 0.5).sum()))

    def certainty(block: Block) -> np.ndarray:
        scores, predicted = model.column("score", block), model.column("predicted", block)
        if len(model.scored) > 1:
            sure = scores[np.arange(len(block)), predicted]
        else:
            sure = np.where(predicted == model.scored[0], scores[:, 0], (0 if outside else 1) - scores[:, 0])
        return np.where(predicted >= 0, sure, -np.inf)

    def series(block: Block) -> list[np.ndarray]:
        predicted = model.column("predicted", block)
        right = right_answers(block, predicted, study.truth)
        return [one * (predicted >= 0) for one in (block.weight, right, block.weight * (predicted == block.given))]

    def count(block: Block) -> np.ndarray:
        block = counted(block)
        bins = bins_of(certainty(block), floors)
        return np.array([np.bincount(bins, one, len(floors)) for one in (block.weight, *series(block))])

    floors = _floors(certainty(sample), _POINTS)
    everything, *sums = study.rows.total(count)
    if not (used := sums[0] > 0).any():
        return None
    rows, right, agreeing = (one[used] for one in sums)
    errors = [1 - Ranked(floors[used], rows, one).precision_recall()[1] for one in (right, agreeing)]
    answered = np.minimum(rows.cumsum() / everything.sum(), 1)
    return Curve(floors[used], answered, errors[0], answered, errors[1])


def _rankings(study: Study, model: OutputColumns, sample: Block) -> Iterator[tuple[Ranked, Ranked]]:
    """For each scored class, by true class and by given label: exact in memory, and otherwise in fine bins."""
    if not model.scored:
        return

    def series(block: Block) -> Iterator[list[np.ndarray]]:
        for k, true in zip(model.scored, study.truth.columns(block, model.scored), strict=True):
            yield [block.weight, true, true * (block.weight - true), block.weight * (block.given == k)]

    levels: Any
    if isinstance(study.rows, Block):
        rows = counted(study.rows)
        levels = map(by_level, model.column("score", rows).T, series(rows))
    else:
        levels = _in_bins(study, model, sample, series)
    for thresholds, (weight, true, own, given) in levels:
        yield Ranked(thresholds, weight, true, own), Ranked(thresholds, weight, given)


def _in_bins(
    study: Study, model: OutputColumns, sample: Block, series: Callable[[Block], Iterator[list[np.ndarray]]]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    half = _BINS_OUT_OF_MEMORY // 2
    floors = [
        np.union1d(_floors(scores, half), _floors(scores[sample.given == k], half))[::-1]
        for k, scores in zip(model.scored, model.column("score", sample).T, strict=True)
    ]

    def count(block: Block) -> np.ndarray:
        block = counted(block)
        bins = map(bins_of, model.column("score", block).T, floors)
        return np.array(
            [[np.bincount(at, one, 2 * half) for one in each] for at, each in zip(bins, series(block), strict=True)]
        )

    for thresholds, sums in zip(floors, study.rows.total(count), strict=True):
        used = np.flatnonzero(sums[0] > 0)
        yield thresholds[used], sums[:, used]


def _floors(scores: np.ndarray, most: int) -> np.ndarray:
    """The lowest score in each of at most `most` bins, highest first. Few distinct scores get a bin each."""
    distinct = np.unique(scores)
    if len(distinct) >= most:
        distinct = np.quantile(scores, np.linspace(0, 1, most - 1, endpoint=False), method="lower")
    return np.unique(np.r_[distinct, -np.inf])[::-1]


def _stacked(classes: list[Shares]) -> Shares:
    return {name: Share(*np.array([one[name] for one in classes]).T) for name in RANKING if classes}
