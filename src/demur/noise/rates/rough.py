"""A flip matrix that is good enough to train a scorer through."""

import numpy as np

from demur._core.rows import Block
from demur.noise.rates.counts import ScoreBins
from demur.noise.rates.evidence import RateEvidence

_CONFIDENCE = 0.95  # the default method needs one, though the interval is not used


def rough_flip_matrix(block: Block, allowed: np.ndarray) -> np.ndarray:
    """The default method's flip matrix for these scored rows, with each unit of weight taken as an independent row.

    `allowed[i, j]` says whether true class i can be given label j.
    """
    counts = block.total(ScoreBins.from_sample(block).count)
    return RateEvidence.read(counts, allowed, _CONFIDENCE).matrix()
