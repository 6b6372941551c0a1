"""The default method's rates, for callers that need a few numbers and no estimate."""

from typing import NamedTuple

import numpy as np

from demur._core.rows import Block
from demur.noise.rates.counts import ScoreBins, ScoreCounts
from demur.noise.rates.plateau import PlateauEstimator, read_plateau

_CONFIDENCE = 0.95  # the default method needs one, though a matrix has no interval


class RateInterval(NamedTuple):
    rate: float
    low: float
    high: float


def rough_flip_matrix(block: Block, allowed: np.ndarray) -> np.ndarray:
    """A flip matrix to train a scorer through, with each unit of weight taken as an independent row.

    `allowed[i, j]` says whether true class i can be given label j.
    """
    table = block.total(ScoreBins.from_sample(block).count)
    counts = ScoreCounts(table=table, sample=block, allowed=allowed, confidence=_CONFIDENCE)
    return PlateauEstimator().estimate(counts).matrix()


def rate_of_one_class(*, agreeing: np.ndarray, disagreeing: np.ndarray, confidence: float) -> RateInterval:
    """From the independent rows with the class's label and with another, in bins from its highest score down."""
    rows = agreeing + disagreeing
    found = read_plateau(rows[rows > 0], disagreeing[rows > 0], confidence)
    low, high = found.interval(confidence)
    return RateInterval(rate=found.rate, low=low, high=high)
