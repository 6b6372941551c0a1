"""What a rate estimator must offer. A new one is a class like this, and an entry in `rate_methods.ESTIMATORS`."""

from abc import abstractmethod
from typing import Literal, Protocol

import numpy as np

from demur._core.errors import Notice
from demur.noise.rates.counts import ScoreCounts
from demur.noise.rates.evidence import RateEvidence

ScorerName = Literal["default", "kernel-logistic"]


class RateEstimator(Protocol):
    """Reads flip rates from given labels and out-of-sample scores. A subclass inherits the defaults here.

    All else follows from its evidence: the other figures, each row's chance of being wrong, the flags, corrected
    measures and the classifiers' correction.
    """

    two_classes_only: bool = False
    preferred_scorer: ScorerName = "default"  # used unless the user brings a scorer

    @abstractmethod
    def estimate(self, counts: ScoreCounts) -> RateEvidence:
        """The evidence, built by `RateEvidence.from_counts`."""

    def notices(self, label_counts: np.ndarray) -> list[Notice]:
        """Its own warnings about its rates, given the rows with each label. A spot check settles them."""
        return []
