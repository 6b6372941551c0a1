"""The abstention curve of a study's model: error against the share answered, also called risk against coverage."""

from typing import NamedTuple

import numpy as np

from demur._core.rows import Block
from demur.metrics.class_rankings import CURVE_POINTS
from demur.metrics.curves import Ranked, bin_floors, bins_of
from demur.metrics.results import Curve
from demur.metrics.study import OutputColumns, Study, counted
from demur.metrics.truth import right_weights


class _Weights(NamedTuple):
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

    def count(block: Block) -> _Weights:
        block = counted(block)
        predicted = model.predicted(block)
        weights = _Weights(
            rows=block.weight,
            predicted=np.where(predicted >= 0, block.weight, 0),
            right=np.where(predicted >= 0, right_weights(block, predicted, study.truth), 0),
            agreeing=np.where(predicted == block.given, block.weight, 0),
        )
        bins = bins_of(certainty(block), floors)
        return _Weights(*(np.bincount(bins, series, minlength=len(floors)) for series in weights))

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
