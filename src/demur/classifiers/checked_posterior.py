"""Probabilities of the true class after a spot check, when constant flip rates cannot be assumed."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from demur.noise.logit import ConditionalLogit


@dataclass(frozen=True, kw_only=True)
class ScoreCovariates:
    """The covariates that a conditional logit takes from scores. A fitted model keeps its own, constants included.

    Saved files call this list of covariates by the name in `RECIPE`. Another list needs another class and name.
    """

    RECIPE: ClassVar[str] = "log-score-and-score"

    score_floor: float  # added to a score before its logarithm is taken
    score_scale: float  # the prior standard deviation of the plain score's coefficient
    most_classes_in_pairs: int  # up to this many, each class's score has a coefficient for each true class

    def alternative_specific(self, scores: np.ndarray) -> np.ndarray:
        """(rows, classes, 2), with coefficients that all classes share. The log score is the starting guess."""
        return np.stack([np.log(scores + self.score_floor), self.score_scale * scores], axis=2)

    def case_specific(self, scores: np.ndarray) -> np.ndarray:
        """(rows, columns), with coefficients for each class: an intercept, and with few classes all the scores."""
        rows, classes = scores.shape
        intercept = np.ones((rows, 1))
        return np.hstack([intercept, scores]) if classes <= self.most_classes_in_pairs else intercept


_COVARIATES = ScoreCovariates(
    score_floor=1e-6,  # bounds how far a score of zero can count against a class
    score_scale=2.0,  # lets the score move a logit by about 2 before the prior resists
    most_classes_in_pairs=40,  # beyond this, a check is far too small to learn which class passes for which
)


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedPosterior:
    """Learns from the scores alone what the check implies for each row, since a new row has no given label."""

    covariates: ScoreCovariates
    logit: ConditionalLogit

    @classmethod
    def fit(cls, scores: np.ndarray, targets: np.ndarray) -> Self:
        """`targets` has each row's weight on each true class."""
        no_offset = np.zeros(scores.shape[1])
        logit = ConditionalLogit.fit(
            _COVARIATES.alternative_specific(scores), _COVARIATES.case_specific(scores), targets, no_offset
        )
        return cls(covariates=_COVARIATES, logit=logit)

    def posterior(self, scores: np.ndarray) -> np.ndarray:
        """(rows, classes) P(true class | x)."""
        covariates = self.covariates
        return self.logit.probabilities(covariates.alternative_specific(scores), covariates.case_specific(scores))
