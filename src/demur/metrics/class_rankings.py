"""How a model's scores rank each class against the rest: its curves, its areas, and coarse bins for the bootstrap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from demur._core.rows import Block
from demur.metrics.confusion import Ratio, divide
from demur.metrics.curves import Ranked, bin_floors, bins_of, precision_at, self_pair_correction, sums_by_level
from demur.metrics.results import Curve
from demur.metrics.study import OutputColumns, Study, counted
from demur.metrics.truth import typical_weight

RECALL_AT_FPR = "recall_at_fpr"
AREAS = ("roc_auc", "average_precision", RECALL_AT_FPR)  # the measures of a ranking
CURVE_POINTS = 256  # at most, on any curve of an evaluation
_BINS_FOR_DRAWS = 128  # bounds the time of a draw; the bins' own error is taken out of the draws
_BINS_OUT_OF_MEMORY = 4096  # bounds what each partition sends for each class

Areas = dict[str, Ratio]  # by the names in AREAS


@dataclass(frozen=True, eq=False, kw_only=True)
class _Wanted:
    """What a study asks of a ranking."""

    share: np.ndarray | None  # of the ranked class, or of each, under the study's class prior
    false_positive_rate: np.ndarray | None

    @classmethod
    def of(cls, study: Study, scored: int | list[int]) -> Self:
        return cls(
            share=None if study.class_prior is None else np.asarray(study.class_prior[scored]),
            false_positive_rate=None if study.false_positive_rate is None else np.asarray(study.false_positive_rate),
        )

    def areas(self, ranked: Ranked, *, unseen_negatives: np.ndarray | float = 0.0) -> Areas:
        """`unseen_negatives` is a weight that might have outscored every row, and so uses up false positives."""
        precision = ranked.average_precision() if self.share is None else ranked.average_precision_at(self.share)
        areas = {"roc_auc": ranked.auc(), "average_precision": precision}
        if self.false_positive_rate is not None:
            used_up = divide(unseen_negatives, ranked.negatives.sum(axis=-1), empty=0)
            areas[RECALL_AT_FPR] = ranked.recall_at(np.asarray(self.false_positive_rate - used_up))
        return areas

    def recall_and_precision(self, ranked: Ranked) -> tuple[np.ndarray, np.ndarray]:
        if self.share is None:
            return ranked.recall_and_precision()
        fpr, tpr = ranked.roc()
        return tpr, precision_at(self.share, fpr=fpr, tpr=tpr)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassRanking:
    """What is kept of one class's ranking."""

    bins: Ranked
    corrected: Areas
    uncorrected: Areas
    roc: Curve
    precision_recall: Curve

    @classmethod
    def of(cls, true: Ranked, given: Ranked, wanted: _Wanted) -> Self:
        """From the same ranking by true class and by given label."""
        points = true.landmarks(CURVE_POINTS - 1)

        def curve(axes: Callable[[Ranked], tuple[np.ndarray, np.ndarray]], *, first_y: int) -> Curve:
            x, y = axes(true)
            uncorrected_x, uncorrected_y = axes(given)
            return Curve(
                thresholds=np.r_[np.inf, true.thresholds[points]],
                x=np.append(0, x[points]),
                y=np.append(first_y, y[points]),
                uncorrected_x=np.append(0, uncorrected_x[points]),
                uncorrected_y=np.append(first_y, uncorrected_y[points]),
            )

        return cls(
            bins=true.merged(_BINS_FOR_DRAWS),
            corrected=wanted.areas(true),
            uncorrected=wanted.areas(given),
            roc=curve(Ranked.roc, first_y=0),
            precision_recall=curve(wanted.recall_and_precision, first_y=1),
        )


def class_rankings(study: Study, model: OutputColumns, sample: Block) -> list[ClassRanking]:
    """For each scored class: exact in memory, and otherwise in fine bins whose edges come from the `sample`."""
    if not model.scored:
        return []
    if isinstance(study.rows, Block):
        levels = _exact_levels(study, model, counted(study.rows))
    else:
        levels = _binned_levels(study, model, sample)
    rankings = []
    for k, (thresholds, sums) in zip(model.scored, levels, strict=True):
        true = Ranked(thresholds=thresholds, rows=sums.rows, positives=sums.true, self_pairs=sums.self_pairs)
        given = Ranked(thresholds=thresholds, rows=sums.rows, positives=sums.given)
        rankings.append(ClassRanking.of(true, given, _Wanted.of(study, k)))
    return rankings


def stacked(by_class: Sequence[Areas]) -> Areas:
    """Each area with the classes on its last axis."""
    if not by_class:
        return {}
    return {
        name: Ratio(
            value=np.array([areas[name].value for areas in by_class]),
            support=np.array([areas[name].support for areas in by_class]),
        )
        for name in by_class[0]
    }


def areas_after_changes(
    study: Study, rankings: Sequence[ClassRanking], model: OutputColumns, rows: Block, *, width: int
) -> Callable[[np.ndarray], Areas]:
    """A function from changes (rows, `width` true classes, draws) to the areas (draws, scored classes).

    It works on coarse bins, and then adds what binning takes from the unchanged areas.
    """
    scores = model.scores(rows)
    shape = (len(rankings), _BINS_FOR_DRAWS)
    bin_rows = np.zeros(shape)
    bin_positives = np.zeros(shape)
    bins = np.empty(scores.shape, dtype=int)  # each row's bin for each class, numbered through all the classes
    for column, ranking in enumerate(rankings):
        used = len(ranking.bins.rows)
        bin_rows[column, :used] = ranking.bins.rows
        bin_positives[column, :used] = ranking.bins.positives
        bins[:, column] = column * _BINS_FOR_DRAWS + bins_of(scores[:, column], ranking.bins.thresholds)

    ones = np.ones(bins.size)
    row = np.repeat(np.arange(len(rows)), len(rankings))
    row_and_class = row * width + np.tile(model.scored, len(rows))
    sum_rows = sparse.csc_array((ones, (bins.ravel(), row)), shape=(bin_rows.size, len(rows)))
    sum_positives = sparse.csc_array((ones, (bins.ravel(), row_and_class)), shape=(bin_rows.size, len(rows) * width))

    no_thresholds = np.empty(0)
    exact = stacked([ranking.corrected for ranking in rankings])
    wanted = _Wanted.of(study, list(model.scored))
    coarse = wanted.areas(Ranked(thresholds=no_thresholds, rows=bin_rows, positives=bin_positives))
    lost = {name: exact[name].value - coarse[name].value for name in exact}
    rng = np.random.default_rng(study.seed)

    def areas(change: np.ndarray) -> Areas:
        more_rows = sum_rows @ change.sum(axis=1)
        more_positives = sum_positives @ change.reshape(len(rows) * width, -1)
        ranked = Ranked(
            thresholds=no_thresholds,
            rows=bin_rows + more_rows.T.reshape(-1, *shape),
            positives=bin_positives + more_positives.T.reshape(-1, *shape),
        )
        # A bootstrap cannot put a negative where it saw none. So half of the draws add one, as a mid-p interval does.
        draws = (change.shape[-1], 1)
        unseen = typical_weight(rows.weight) * rng.standard_exponential(draws) * rng.integers(2, size=draws)
        drawn = wanted.areas(ranked, unseen_negatives=unseen)
        return {name: Ratio(value=drawn[name].value + lost[name], support=drawn[name].support) for name in exact}

    return areas


class _Weights(NamedTuple):
    """For one class: of each row, or summed at each threshold."""

    rows: np.ndarray
    true: np.ndarray
    self_pairs: np.ndarray
    given: np.ndarray


_Levels = Iterator[tuple[np.ndarray, _Weights]]  # for each scored class, its thresholds and the sums at them


def _row_weights(study: Study, model: OutputColumns, block: Block) -> Iterator[_Weights]:
    for k, true in zip(model.scored, study.truth.columns(block, model.scored), strict=True):
        yield _Weights(
            rows=block.weight,
            true=true,
            self_pairs=self_pair_correction(block.weight, true),
            given=block.weight * (block.given == k),
        )


def _exact_levels(study: Study, model: OutputColumns, rows: Block) -> _Levels:
    for scores, weights in zip(model.scores(rows).T, _row_weights(study, model, rows), strict=True):
        thresholds, sums = sums_by_level(scores, weights)
        yield thresholds, _Weights(*sums)


def _binned_levels(study: Study, model: OutputColumns, sample: Block) -> _Levels:
    """Half of the edges follow all rows, and half the rows labelled as the class, which may be rare."""
    half = _BINS_OUT_OF_MEMORY // 2
    floors = [
        np.union1d(bin_floors(scores, half), bin_floors(scores[sample.given == k], half))[::-1]
        for k, scores in zip(model.scored, model.scores(sample).T, strict=True)
    ]

    def count(block: Block) -> np.ndarray:
        block = counted(block)
        sums = []
        for scores, edges, weights in zip(
            model.scores(block).T, floors, _row_weights(study, model, block), strict=True
        ):
            bins = bins_of(scores, edges)
            sums.append([np.bincount(bins, series, minlength=_BINS_OUT_OF_MEMORY) for series in weights])
        return np.array(sums)

    for thresholds, sums in zip(floors, study.rows.total(count), strict=True):
        used = np.flatnonzero(_Weights(*sums).rows > 0)
        yield thresholds[used], _Weights(*sums[:, used])
