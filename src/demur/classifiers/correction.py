"""From a classifier's out-of-fold scores and its `noise=` argument to probabilities of the true class."""

from dataclasses import dataclass
from typing import ClassVar, Self, cast

import numpy as np

from demur._core.rows import Block
from demur.classifiers.held_out import HeldOut, RateRange, kept_rows
from demur.metrics.truth import ByCheck, ByRates, Truth
from demur.noise.calibration import Calibration
from demur.noise.estimate import NoiseEstimate
from demur.noise.rates.counts import inverse_design_effect
from demur.survey.logit import ConditionalLogit
from demur.survey.totals import Survey

# These bound the size of a model and the time to set a rule.
_KEPT_CELLS = 400_000  # rows x classes of out-of-fold scores that a model keeps
_LEAST_KEPT_ROWS = 20_000  # however many classes there are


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
        shared = _COVARIATES.alternative_specific(scores)
        by_case = _COVARIATES.case_specific(scores)
        no_offset = np.zeros(scores.shape[1])
        logit = ConditionalLogit.guess(shared.shape[2], by_case.shape[1], no_offset).fitted(shared, by_case, targets)
        return cls(covariates=_COVARIATES, logit=logit)

    def posterior(self, scores: np.ndarray) -> np.ndarray:
        """(rows, classes) P(true class | x)."""
        covariates = self.covariates
        return self.logit.probabilities(covariates.alternative_specific(scores), covariates.case_specific(scores))


def correct(
    truth: Truth, classes: np.ndarray, *, rows: Block, sample: Block
) -> tuple[Calibration | CheckedPosterior, HeldOut]:
    """`rows` are all the rows, and `sample` those that the models were trained on."""
    size = max(_LEAST_KEPT_ROWS, _KEPT_CELLS // len(classes))
    if isinstance(truth, ByCheck):
        return _by_check(cast(NoiseEstimate, truth.estimate), truth.survey, rows=rows, size=size)
    return _by_rates(truth, classes, rows=rows, sample=sample, size=size)


def _by_rates(
    truth: ByRates, classes: np.ndarray, *, rows: Block, sample: Block, size: int
) -> tuple[Calibration, HeldOut]:
    """Correct by a flip matrix, which assumes that mistakes strike at constant rates within each class."""
    model = truth.to_train_under(classes)
    flip_matrix = np.eye(len(classes)) if model is None else model.flip_matrix
    step = 1 + len(sample) // size
    calibration = Calibration.fit(sample[::step], flip_matrix)
    kept = kept_rows(rows, None, size)
    return calibration, HeldOut(
        classes=classes,
        rows=kept,
        posterior=calibration.posterior(kept.scores),
        posterior_given_label=calibration.posterior_given_label(kept),
        inverse_design_effect=inverse_design_effect(kept),
        label_evidence=RateRange.of(truth),
    )


def _by_check(found: NoiseEstimate, survey: Survey, *, rows: Block, size: int) -> tuple[CheckedPosterior, HeldOut]:
    """Correct by a spot check of these very rows."""
    # The check's model reads the audit's scores, and the classifier's calibration reads the classifier's.
    kept = kept_rows(cast(Block, found._rows), survey, size)
    scores = rows.scores[kept.position]
    posterior_given_label = survey.beliefs.posterior(kept)[:, :-1]  # the last column is "none of the classes"
    relative_weight = kept.weight / kept.weight.mean()
    calibration = CheckedPosterior.fit(scores, posterior_given_label * relative_weight[:, None])
    return calibration, HeldOut(
        classes=found.classes,
        rows=kept,
        posterior=calibration.posterior(scores),
        posterior_given_label=posterior_given_label,
        inverse_design_effect=inverse_design_effect(kept),
        label_evidence=survey,
    )
