"""From an estimator's `noise=` argument and its out-of-fold scores to probabilities of the true class.

A review's own labels will not do for its folds. An answer shapes the labels of the rows around it, so a fold's
model would have learned, through them, the answers of the very rows that it is then judged on. Each fold is therefore
taught by a model of the true class that has seen only the answers among its training rows. Only the two
weights that pool its parts, and the lead that a change needs, come from all of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypeVar, cast

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.labels import MISSING, codes_of, positions
from demur._core.own_columns import written_by_model
from demur._core.rows import Block, as_seed
from demur._core.threads import one_blas_thread, thread_count
from demur._core.votes import as_votes, is_indicator, is_votes
from demur.audit.estimate import announced, estimate_noise
from demur.audit.from_rows import LEAST_ROWS, Labelled
from demur.classifiers.held_out import HeldOut, RateRange, kept_rows, swaps
from demur.metrics.truth import (
    ByCheck,
    ByRates,
    Noise,
    Truth,
    checked_noise,
    resolve_noise,
    stated_rate_notices,
    trusting,
    truth_of,
)
from demur.noise.calibration import Calibration
from demur.noise.estimate import NoiseEstimate
from demur.noise.following import combined_labels
from demur.noise.model import NoiseModel
from demur.noise.rates.evidence import inverse_design_effect
from demur.review.progress import Progress, pool_of
from demur.scoring.folds import Links, Split, make_splits
from demur.survey.beliefs import NEVER, Beliefs, RowPosteriors
from demur.survey.logit import ConditionalLogit
from demur.survey.totals import Survey
from demur.votes.combining import combine

NoiseArgument = Noise | Literal["estimate"]
Given = TypeVar("Given")

# These bound the size of a model and the time to set a rule.
_KEPT_CELLS = 400_000  # rows x classes of out-of-fold scores that a model keeps
_LEAST_KEPT_ROWS = 20_000  # however many classes there are


def noise_argument(noise: object) -> NoiseArgument:
    """Refuse anything that an estimator's `noise=` cannot be."""
    return "estimate" if isinstance(noise, str) and noise == "estimate" else checked_noise(noise, also="'estimate', ")


def estimated(labels: Labelled, audit: Callable[[], NoiseEstimate]) -> Truth:
    """Carry out "estimate". Too few rows lead to trusting the labels; any error is raised."""
    if labels.counts.sum() < LEAST_ROWS:
        return trusting(len(labels.classes), _cannot_estimate("There are too few rows."))
    return truth_of(audit(), len(labels.classes), same_rows=True)


def already_mended(X: Any, y: Any, classes: int, *, has_cap: bool) -> Truth | None:
    """Labels that `apply` took from its model are trusted, and not corrected a second time. None for any others."""
    count = written_by_model(X, getattr(y, "name", None)).sum() if isinstance(X, pd.DataFrame) else 0
    cause = f"A model wrote {count:,} of these labels, as the column 'label_source' says, so they cannot judge a model."
    advice = "Fit on the labels as they were audited, with the review as noise."
    if count and has_cap:
        raise InputError(f"{cause} No cap can rest on them. {advice}")
    return trusting(classes, _cannot_estimate(f"{cause} {advice}")) if count else None


def usable(truth: Truth) -> Truth:
    """With all that speaks against training on it. An estimate that measured nothing leaves the labels trusted."""
    if truth.estimate is not None and not truth.estimate._has_figures:
        return trusting(truth.classes, *truth.doubts, _cannot_estimate("The scores are no better than chance."))
    return replace(truth, doubts=(*truth.doubts, *stated_rate_notices(truth.noise)))


def with_votes_combined(
    noise: NoiseArgument, y: Any, *, classes: Any, true_labels: Any, confidence: float, random_state: Any
) -> tuple[NoiseArgument, Any]:
    """The noise and the labels, where `y` may be votes.

    They are combined without the features, since labels that a model had a say in would flatter its held-out error.
    """
    is_combined_here = not isinstance(noise, NoiseEstimate | NoiseModel) and is_votes(y) and not is_indicator(y)
    if not is_combined_here:
        return noise, combined_labels(y, noise)
    found = combine(as_votes(y, classes), true_labels=true_labels, confidence=confidence, seed=as_seed(random_state))
    estimate = announced(found)
    return None if noise is None else estimate, combined_labels(y, estimate)


def named_or_known(classes: Any, noise: NoiseArgument, y: Any) -> Any:
    """The classes as they were named, or else as the noise spells them, if it knows all of these labels."""
    if classes is not None or not isinstance(noise, NoiseEstimate | NoiseModel):
        return classes
    try:
        codes_of("y", y, noise.classes)
    except InputError:
        return None
    return noise.classes


def in_classes_of(noise: NoiseArgument, labels: Labelled) -> Labelled:
    """With every class that has votes or was added in a review, since one of those may be no row's label."""
    if not isinstance(noise, NoiseEstimate) or (not noise._has_votes and noise.label_counts.all()):
        return labels
    codes = np.append(positions(labels.classes, noise.classes), MISSING).astype(np.int16)
    return replace(labels, classes=noise.classes, given=codes[labels.given], trusted=noise.trusted)


def noise_for_svm(
    noise: Any,
    X: Any,
    y: np.ndarray,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    cv: Any = 5,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Truth:
    """An SVM gives no scores to read the noise from, so "estimate" takes an audit of its own. Doubts are raised."""
    noise = noise_argument(noise)
    classes = np.unique(y)
    if isinstance(noise, str):
        labels = Labelled.read(X, y, classes=classes, sample_weight=sample_weight, groups=groups)
        if labels.counts.sum() < LEAST_ROWS:
            # No audit will run to check these, and a mistake in them must not depend on the table's size to be seen.
            thread_count(n_jobs)
            links = Links.find(np.arange(len(labels.given)), labels.groups)
            make_splits(cv, X, labels.given, links, as_seed(random_state))
        options = {"sample_weight": sample_weight, "groups": groups, "cv": cv, "random_state": random_state}
        truth = usable(estimated(labels, partial(estimate_noise, X, y, classes=classes, n_jobs=n_jobs, **options)))
    else:
        truth = usable(resolve_noise(noise, X, y, classes=classes, given=positions(y, classes)))
    for notice in truth.doubts:
        notice.warn()
    return truth


def to_keep(noise: Noise) -> Noise:
    """As a fitted model holds it: without the training table, and free to be matched with another."""
    is_tied = isinstance(noise, NoiseEstimate) and (noise._features is not None or noise._fit is not None)
    return replace(noise, _features=None, _fit=None) if isinstance(noise, NoiseEstimate) and is_tied else noise


def as_declared(noise: Given, random_mistakes: bool | None) -> Given | NoiseEstimate:
    """An estimate with the user's word on whether mistakes are random, if there is one. Anything else as it is."""
    if not isinstance(noise, NoiseEstimate) or random_mistakes in (None, noise.random_mistakes):
        return noise
    return replace(noise, random_mistakes=bool(random_mistakes))


def _cannot_estimate(reason: str) -> Notice:
    """The notice that the labels are trusted, although a correction was asked for."""
    return Notice("noise_not_estimated", f"The noise could not be estimated, so the labels are trusted. {reason}")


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
    kept = replace(kept, scores=kept.scores[swaps(calibration.posterior(kept.scores), kept.given)])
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
    posterior = calibration.posterior(scores)
    return calibration, HeldOut(
        classes=found.classes,
        rows=kept,
        posterior=posterior[swaps(posterior, kept.given)],
        posterior_given_label=posterior_given_label,
        inverse_design_effect=inverse_design_effect(kept),
        label_evidence=survey,
    )


@dataclass(frozen=True, eq=False)
class Teaching:
    """Labels are codes for every row, and are missing where a row has neither a label nor an answer."""

    progress: Progress

    @classmethod
    def of(cls, found: NoiseEstimate, X: Any) -> Self | None:
        """`found` is of the rows of X. None unless its answers show that a model can mend other labels too."""
        beliefs = found._beliefs
        if beliefs is None or beliefs.lead == NEVER:
            return None
        if found._features is None and isinstance(beliefs.model, RowPosteriors):  # they are not saved with it
            found = found._with_table(X)
        progress = Progress(found, pool_of(found), found._looks)
        return None if progress.cross_fit.lead == NEVER else cls(progress)

    @property
    def labels(self) -> np.ndarray:
        """From all the answers. They only weigh the folds' models, and choose their penalties."""
        return self._labels(self.progress.beliefs)

    def by_fold(self, splits: list[Split]) -> np.ndarray:
        """(folds, rows) the labels to train each fold on."""
        with one_blas_thread():
            models = [self.progress.cross_fit.model(among=train) for train, _ in splits]
            return np.array([self._labels(replace(self.progress.beliefs, model=model)) for model in models])

    def _labels(self, beliefs: Beliefs) -> np.ndarray:
        rows = self.progress.pool.rows
        is_guess = (rows.given < 0) & (rows.column(beliefs.source) != "checked")
        return np.where(is_guess, MISSING, rows.column(beliefs.labels))
