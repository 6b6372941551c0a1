"""The `noise=` argument of the estimators: when the noise is estimated, and when the labels are trusted instead."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from demur._core.errors import Notice
from demur._core.labels import MISSING, encode_labels, positions
from demur._core.rows import as_seed
from demur._core.threads import thread_count
from demur._core.votes import as_votes, is_indicator, is_votes
from demur.audit.estimate import announced, estimate_noise
from demur.audit.labelled import LEAST_ROWS, Labelled
from demur.metrics.truth import Noise, Truth, checked_noise, resolve_noise, stated_rate_notices, trusting, truth_of
from demur.noise.estimate import NoiseEstimate
from demur.noise.estimate_holder import combined_labels
from demur.noise.model import NoiseModel
from demur.scoring.folds import Links, make_splits
from demur.votes.combining import combine

NoiseArgument = Noise | Literal["estimate"]
Given = TypeVar("Given")


def noise_argument(noise: object) -> NoiseArgument:
    """Refuse anything that an estimator's `noise=` cannot be."""
    return "estimate" if isinstance(noise, str) and noise == "estimate" else checked_noise(noise, also="'estimate', ")


def estimated(labels: Labelled, audit: Callable[[], NoiseEstimate]) -> Truth:
    """Carry out "estimate". Too few rows lead to trusting the labels; any error is raised."""
    if labels.counts.sum() < LEAST_ROWS:
        return trusting(len(labels.classes), _cannot_estimate("There are too few rows."))
    return truth_of(audit(), len(labels.classes), same_rows=True)


def usable(truth: Truth) -> Truth:
    """With all that speaks against training on it. An estimate that measured nothing leaves the labels trusted."""
    if truth.estimate is not None and not truth.estimate._has_figures:
        return trusting(truth.classes, *truth.doubts, _cannot_estimate("The scores are no better than chance."))
    return replace(truth, doubts=(*truth.doubts, *stated_rate_notices(truth.noise)))


def with_votes_combined(
    noise: NoiseArgument, y: Any, *, true_labels: Any, confidence: float, random_state: Any
) -> tuple[NoiseArgument, Any]:
    """The noise and the labels, where `y` may be votes.

    They are combined without the features, since labels that a model had a say in would flatter its held-out error.
    """
    is_combined_here = not isinstance(noise, NoiseEstimate | NoiseModel) and is_votes(y) and not is_indicator(y)
    if not is_combined_here:
        return noise, combined_labels(y, noise)
    found = combine(as_votes(y), true_labels=true_labels, confidence=confidence, seed=as_seed(random_state))
    estimate = announced(found)
    return None if noise is None else estimate, combined_labels(y, estimate)


def in_classes_of(noise: NoiseArgument, labels: Labelled) -> Labelled:
    """With every class that has votes, since one of them may be no row's label."""
    if not isinstance(noise, NoiseEstimate) or not noise._has_votes:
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
    if isinstance(noise, str):
        labels = Labelled.read(X, y, sample_weight=sample_weight, groups=groups)
        if labels.counts.sum() < LEAST_ROWS:
            # No audit will run to check these, and a mistake in them must not depend on the table's size to be seen.
            thread_count(n_jobs)
            links = Links.find(np.arange(len(labels.given)), labels.groups)
            make_splits(cv, X, labels.given, links, as_seed(random_state))
        options = {"sample_weight": sample_weight, "groups": groups, "cv": cv, "random_state": random_state}
        truth = usable(estimated(labels, partial(estimate_noise, X, y, n_jobs=n_jobs, **options)))
    else:
        classes, given = encode_labels(y)
        truth = usable(resolve_noise(noise, X, y, classes=classes, given=given))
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
