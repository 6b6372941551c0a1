"""The rate estimators, by the names that `method=` takes, and the default one's rates without an estimate."""

import numpy as np

from demur._core.errors import InputError, listed
from demur._core.interval import Interval
from demur._core.rows import Block
from demur.noise.rates.evidence import RateEstimator, ScoreBins, ScoreCounts
from demur.noise.rates.paper import PosteriorEstimator, RocEstimator, VcEstimator
from demur.noise.rates.plateau import PlateauEstimator, read_plateau

ESTIMATORS: dict[str, RateEstimator] = {
    "auto": PlateauEstimator(),
    "vc": VcEstimator(),
    "roc": RocEstimator(),
    "posterior": PosteriorEstimator(),
}


_CONFIDENCE = 0.95  # the default method needs one, though a matrix has no interval


_TOP_OF_RANGE = 0.35  # of the way from a class's highest score to its lowest; the line is fitted to the rows above
_LEAST_VARIANCE = 1e-3  # of one label, which bounds a row's weight


def estimator_for(method: str, classes: int) -> RateEstimator:
    """The estimator of this name, if it takes so many classes."""
    if not isinstance(method, str) or method not in ESTIMATORS:
        raise InputError(f"method must be one of {listed(ESTIMATORS)}, not {method!r}.")
    estimator = ESTIMATORS[method]
    if estimator.two_classes_only and classes > 2:
        raise InputError(f"The {method} method takes two classes, not {classes}. Use method='auto'.")
    return estimator


def rough_flip_matrix(block: Block, allowed: np.ndarray) -> np.ndarray:
    """A flip matrix to train a scorer through, with each unit of weight taken as an independent row.

    `allowed[i, j]` says whether true class i can be given label j.
    """
    table = block.total(ScoreBins.from_sample(block).count)
    counts = ScoreCounts(table=table, sample=block, allowed=allowed, confidence=_CONFIDENCE)
    return PlateauEstimator().estimate(counts).matrix()


def rate_of_one_class(*, agreeing: np.ndarray, disagreeing: np.ndarray, confidence: float) -> Interval:
    """From the independent rows with the class's label and with another, in bins from its highest score down."""
    rows = agreeing + disagreeing
    found = read_plateau(rows[rows > 0], disagreeing[rows > 0], confidence)
    return Interval(found.rate, *found.interval(confidence))


def scorer_rates(sample: Block) -> np.ndarray:
    """For each class, the mean of two readings of the disagreement at its highest score.

    The scores pass through a fitted flip matrix, so the highest is 1 minus the fitted rate. That is the first. The
    second is a weighted least-squares line through the labels of the top rows, which mends a poor calibration there.
    """
    rates = []
    for k, scores in enumerate(sample.scores.T):
        highest = scores.max()
        top = scores >= highest - _TOP_OF_RANGE * np.ptp(scores)
        precision = sample.weight[top] / np.maximum(scores[top] * (1 - scores[top]), _LEAST_VARIANCE)
        design = np.column_stack([np.ones(top.sum()), highest - scores[top]]) * np.sqrt(precision)[:, None]
        disagrees = (sample.given[top] != k) * np.sqrt(precision)
        intercept = np.linalg.lstsq(design, disagrees)[0][0]
        rates.append((1 - highest + np.clip(intercept, 0, 1)) / 2)
    return np.array(rates)
