"""The curves of a score and their areas: ROC, precision against recall, and error against the share answered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from demur._core.rows import Block
from demur.metrics.confusion import Change, Ratio, divide, indicator_matrix, ratio
from demur.metrics.results import Curve
from demur.metrics.study import OutputColumns, Study, counted
from demur.metrics.truth import right_weights, typical_weight

RECALL_AT_FPR = "recall_at_fpr"
AREAS = ("roc_auc", "average_precision", RECALL_AT_FPR)  # the measures of a ranking
ROC_BAND = "roc_band"  # the recall at each of these false positive rates
BAND_RATES = np.array([1, 2, 5, 10, 20, 30, 50, 75, 100, 150, 200, 250, 300, 400, 500, 600, 700, 800, 900]) / 1000
CURVE_POINTS = 256  # at most, on any curve of an evaluation
_BINS_FOR_DRAWS = 128  # bounds the time of a draw; the bins' own error is taken out of the draws
_MOST_BANDS = 20  # bounds the time, since each is drawn anew in every draw
_BINS_OUT_OF_MEMORY = 4096  # bounds what each partition sends for each class

Areas = dict[str, Ratio]  # by the names in AREAS, and ROC_BAND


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

    def recall_at(self, rates: np.ndarray, *, used_up: np.ndarray | float = 0.0) -> Ratio:
        """The true positive rate at each of these rising false positive rates, on a new first axis of the value.

        It sums the positives wherever the corrected curve is left of a rate, so the curve need not be monotone. Tied
        scores are shared out in proportion. The curve starts at the false positive rate `used_up`.
        """
        fpr, tpr = self._raw_roc()
        step = np.diff(fpr, prepend=0)
        left = (np.minimum(fpr, fpr - step) + np.expand_dims(used_up, -1)).ravel()
        width = abs(step).ravel()
        gain = np.diff(tpr, prepend=0).ravel()
        # A segment adds its gain at the first rate beyond it, but for the parts that it adds at the rates within it.
        first = np.searchsorted(rates, left)
        curves = np.arange(gain.size) // fpr.shape[-1]
        count = curves[-1] + 1
        added = np.zeros((len(rates) + 1) * count)
        ends = np.append(rates, np.inf)
        counted_so_far = np.zeros(gain.size)
        while len(first):
            room = ends[first] - left
            part = np.divide(room, width, out=np.ones(len(room)), where=room < width)
            added += np.bincount(first * count + curves, gain * (part - counted_so_far), len(added))
            go_on = np.flatnonzero(part < 1)
            left, width, gain, curves = left[go_on], width[go_on], gain[go_on], curves[go_on]
            first, counted_so_far = first[go_on] + 1, part[go_on]
        value = added.reshape(-1, *fpr.shape[:-1]).cumsum(axis=0)[:-1]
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


@dataclass(frozen=True, eq=False, kw_only=True)
class _Wanted:
    """What a study asks of a ranking."""

    share: np.ndarray | None  # of the ranked class, or of each, under the study's class prior
    false_positive_rate: np.ndarray | None
    band: bool

    @classmethod
    def of(cls, study: Study, scored: int | list[int]) -> Self:
        return cls(
            share=None if study.class_prior is None else np.asarray(study.class_prior[scored]),
            false_positive_rate=None if study.false_positive_rate is None else np.asarray(study.false_positive_rate),
            band=len(study.models) == 1 and len(study.models[0].scored) <= _MOST_BANDS,
        )

    def areas(self, ranked: Ranked, *, unseen_negatives: np.ndarray | float = 0.0) -> Areas:
        """`unseen_negatives` is a weight that might have outscored every row, and so uses up false positives."""
        precision = ranked.average_precision() if self.share is None else ranked.average_precision_at(self.share)
        areas = {"roc_auc": ranked.auc(), "average_precision": precision}
        used_up = divide(unseen_negatives, ranked.negatives.sum(axis=-1), empty=0)
        if self.false_positive_rate is not None:
            recall = ranked.recall_at(self.false_positive_rate[None], used_up=used_up)
            areas[RECALL_AT_FPR] = recall._replace(value=recall.value[0])
        if self.band:
            band = ranked.recall_at(BAND_RATES, used_up=used_up)
            # Draws stay on the first axis, and classes on the last.
            areas[ROC_BAND] = band._replace(value=band.value.swapaxes(0, 1) if band.value.ndim > 2 else band.value)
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
            value=np.stack([areas[name].value for areas in by_class], axis=-1),
            support=np.array([areas[name].support for areas in by_class]),
        )
        for name in by_class[0]
    }


def areas_after_changes(
    study: Study, rankings: Sequence[ClassRanking], model: OutputColumns, rows: Block
) -> Callable[[Change], Areas]:
    """A function from a change in the weights of these rows to the areas (draws, scored classes).

    It works on coarse bins, and then adds what binning takes from the unchanged areas.
    """
    scores = model.scores(rows)
    shape = (len(rankings), _BINS_FOR_DRAWS)
    bin_rows = np.zeros(shape)
    bin_positives = np.zeros(shape)
    bins = np.empty(scores.T.shape, dtype=np.int32)  # for each class, each row's bin
    for column, ranking in enumerate(rankings):
        used = len(ranking.bins.rows)
        bin_rows[column, :used] = ranking.bins.rows
        bin_positives[column, :used] = ranking.bins.positives
        bins[column] = bins_of(scores[:, column], ranking.bins.thresholds)
    sums_by_bin = [indicator_matrix(codes, _BINS_FOR_DRAWS) for codes in bins]

    no_thresholds = np.empty(0)
    exact = stacked([ranking.corrected for ranking in rankings])
    wanted = _Wanted.of(study, list(model.scored))
    coarse = wanted.areas(Ranked(thresholds=no_thresholds, rows=bin_rows, positives=bin_positives))
    lost = {name: exact[name].value - coarse[name].value for name in exact}
    rng = np.random.default_rng(study.seed)

    def areas(change: Change) -> Areas:
        more_rows = [(by_bin @ change.total).T for by_bin in sums_by_bin]
        more_positives = [change.sums(k, codes, _BINS_FOR_DRAWS) for k, codes in zip(model.scored, bins, strict=True)]
        ranked = Ranked(
            thresholds=no_thresholds,
            rows=bin_rows + np.stack(more_rows, axis=1),
            positives=bin_positives + np.stack(more_positives, axis=1),
        )
        # A bootstrap cannot put a negative where it saw none. So half of the draws add one, as a mid-p interval does.
        draws = (change.total.shape[1], 1)
        unseen = typical_weight(rows.weight) * rng.standard_exponential(draws) * rng.integers(2, size=draws)
        drawn = wanted.areas(ranked, unseen_negatives=unseen)
        return {name: Ratio(value=drawn[name].value + lost[name], support=drawn[name].support) for name in exact}

    return areas


class _ClassWeights(NamedTuple):
    """For one class: of each row, or summed at each threshold."""

    rows: np.ndarray
    true: np.ndarray
    self_pairs: np.ndarray
    given: np.ndarray


_Levels = Iterator[tuple[np.ndarray, _ClassWeights]]  # for each scored class, its thresholds and the sums at them


def _row_weights(study: Study, model: OutputColumns, block: Block) -> Iterator[_ClassWeights]:
    for k, true in zip(model.scored, study.truth.columns(block, model.scored), strict=True):
        yield _ClassWeights(
            rows=block.weight,
            true=true,
            self_pairs=self_pair_correction(block.weight, true),
            given=block.weight * (block.given == k),
        )


def _exact_levels(study: Study, model: OutputColumns, rows: Block) -> _Levels:
    for scores, weights in zip(model.scores(rows).T, _row_weights(study, model, rows), strict=True):
        thresholds, sums = sums_by_level(scores, weights)
        yield thresholds, _ClassWeights(*sums)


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
        used = np.flatnonzero(_ClassWeights(*sums).rows > 0)
        yield thresholds[used], _ClassWeights(*sums[:, used])


class _AnswerWeights(NamedTuple):
    """Of each row, or summed in each bin of certainty."""

    rows: np.ndarray
    predicted: np.ndarray  # of the rows that have a prediction
    right: np.ndarray  # on true labels
    agreeing: np.ndarray  # with the given label


def risk_coverage_curve(study: Study, model: OutputColumns, sample: Block) -> Curve | None:
    """The model answers in order of the score of the class that it predicts. None if some class has no such score."""
    one_score = len(model.scored) == 1
    if not model.scored or (one_score and len(study.classes) > 2):
        return None
    # A single score is a probability or a margin, so the other class's is 1 minus it, or 0 minus it.
    sum_of_scores = 1 if one_score and _are_probabilities(study, model) else 0

    def certainty(block: Block) -> np.ndarray:
        scores = model.scores(block)
        predicted = model.predicted(block)
        if one_score:
            own_score = np.where(predicted == model.scored[0], scores[:, 0], sum_of_scores - scores[:, 0])
        else:
            own_score = scores[np.arange(len(block)), predicted]
        return np.where(predicted >= 0, own_score, -np.inf)

    floors = bin_floors(certainty(sample), CURVE_POINTS - 1)

    def count(block: Block) -> _AnswerWeights:
        block = counted(block)
        predicted = model.predicted(block)
        weights = _AnswerWeights(
            rows=block.weight,
            predicted=np.where(predicted >= 0, block.weight, 0),
            right=np.where(predicted >= 0, right_weights(block, predicted, study.truth), 0),
            agreeing=np.where(predicted == block.given, block.weight, 0),
        )
        bins = bins_of(certainty(block), floors)
        return _AnswerWeights(*(np.bincount(bins, series, minlength=len(floors)) for series in weights))

    sums = study.rows.total(count)
    used = sums.predicted > 0
    if not used.any():
        return None

    def errors(right: np.ndarray) -> np.ndarray:
        ranked = Ranked(thresholds=floors[used], rows=sums.predicted[used], positives=right[used])
        _, accuracy = ranked.recall_and_precision()
        return 1 - accuracy

    answered = np.minimum(sums.predicted[used].cumsum() / sums.rows.sum(), 1)
    return Curve(
        thresholds=floors[used],
        x=answered,
        y=errors(sums.right),
        uncorrected_x=answered,
        uncorrected_y=errors(sums.agreeing),
    )


def _are_probabilities(study: Study, model: OutputColumns) -> bool:
    def outside(block: Block) -> np.ndarray:
        return np.array((np.abs(model.scores(block) - 0.5) > 0.5).sum())

    return not study.rows.total(outside)
