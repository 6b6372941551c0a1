"""The `noise=` argument of the estimators: when the noise is estimated, and when the labels are trusted instead."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from demur._core.errors import InputError, Notice
from demur._core.labels import MISSING, encode_labels, positions
from demur._core.rows import as_seed
from demur._core.threads import thread_count
from demur._core.votes import as_votes, is_indicator, is_votes
from demur.audit.estimate import announced, estimate_noise
from demur.audit.labelled import LEAST_ROWS, Labelled
from demur.metrics.truth import stated_rate_notices
from demur.noise.estimate import NoiseEstimate
from demur.noise.estimate_holder import combined_labels, unwrapped
from demur.noise.following import fit_notices, followed
from demur.noise.model import NoiseModel
from demur.scoring.folds import Links, make_splits
from demur.votes.combining import combine

Noise = NoiseEstimate | NoiseModel | None
NoiseArgument = Noise | Literal["estimate"]
Given = TypeVar("Given")


@dataclass(frozen=True, kw_only=True)
class SettledNoise:
    """What became of a `noise=` argument."""

    found: Noise  # as given or as estimated. An estimate that measured nothing still says how uncertain the rates are.
    usable: Noise  # the same, or None if the labels are trusted
    notices: list[Notice]  # why they are trusted, if that was not asked for, or why the noise does not fit them


def estimate_or_trust(
    noise: NoiseArgument, *, labelled_rows: int, estimate: Callable[[], NoiseEstimate]
) -> SettledNoise:
    """Carry out "estimate". Only too few rows, or no signal, lead to trusting the labels; any error is raised."""
    if not isinstance(noise, str):
        found = noise
    elif labelled_rows < LEAST_ROWS:
        return SettledNoise(found=None, usable=None, notices=[_cannot_estimate("There are too few rows.")])
    else:
        found = estimate()
    usable, notices = usable_noise(found)
    return SettledNoise(found=found, usable=usable, notices=notices)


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


def usable_noise(noise: Noise) -> tuple[Noise, list[Notice]]:
    """The noise as it is, or None and a notice if it is an estimate that measured nothing."""
    if isinstance(noise, NoiseEstimate) and not noise._has_figures:
        return None, [_cannot_estimate("The scores are no better than chance.")]
    return noise, []


def resolve_noise(
    noise: Any,
    X: Any,
    y: np.ndarray,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    cv: Any = 5,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> SettledNoise:
    """The argument with "estimate" carried out by an audit of X and y. Its notices are also raised."""
    noise = unwrapped(noise)
    check_noise(noise)
    _, given = encode_labels(y)
    labelled_rows = int((given >= 0).sum())

    def audit() -> NoiseEstimate:
        return estimate_noise(
            X, y, sample_weight=sample_weight, groups=groups, cv=cv, random_state=random_state, n_jobs=n_jobs
        )

    if isinstance(noise, str) and labelled_rows < LEAST_ROWS:
        # No audit will run to check these, and a mistake in them must not depend on the table's size to be seen.
        labels = Labelled.read(X, y, sample_weight=sample_weight, groups=groups)
        thread_count(n_jobs)
        make_splits(cv, X, given, Links.find(np.arange(len(given)), labels.groups), as_seed(random_state))

    settled = estimate_or_trust(noise, labelled_rows=labelled_rows, estimate=audit)
    settled = replace(settled, notices=[*supplied_noise_notices(followed(noise, X, y)), *settled.notices])
    for notice in settled.notices:
        notice.warn()
    return replace(settled, found=to_keep(settled.found), usable=to_keep(settled.usable))


def supplied_noise_notices(noise: object) -> list[Notice]:
    """What is wrong with training on these labels under rates that were stated, or estimated beforehand."""
    return [*fit_notices(noise), *stated_rate_notices(noise)]


def to_keep(noise: Noise) -> Noise:
    """As a fitted model holds it: without the training table, and free to be matched with another."""
    is_tied = isinstance(noise, NoiseEstimate) and (noise._features is not None or noise._fit is not None)
    return replace(noise, _features=None, _fit=None) if isinstance(noise, NoiseEstimate) and is_tied else noise


def as_declared(noise: Given, random_mistakes: bool | None) -> Given | NoiseEstimate:
    """An estimate with the user's word on whether mistakes are random, if there is one. Anything else as it is."""
    if not isinstance(noise, NoiseEstimate) or random_mistakes in (None, noise.random_mistakes):
        return noise
    return replace(noise, random_mistakes=bool(random_mistakes))


def model_to_train_under(noise: Noise, classes: np.ndarray) -> NoiseModel | None:
    """From labels alone, only the noise that overlap and chance cannot explain.

    Taking overlap for noise would make a model sure of itself just where it should abstain. Classes that blur
    together are left uncorrected, since unmixing them magnifies every error in their rates.
    """
    if noise is None:
        return None
    if isinstance(noise, NoiseModel):
        return noise.for_classes(classes)
    if noise.check is not None:
        return noise.noise_model.for_classes(classes)
    findings = noise
    rates = np.where(findings._blurred, 0.0, findings._evidence.cautious_rates)
    return NoiseModel(noise.classes, findings._evidence.matrix(rates)).for_classes(classes)


def check_noise(noise: object) -> None:
    """Refuse anything that `noise=` cannot be."""
    is_estimate_word = isinstance(noise, str) and noise == "estimate"
    if not (is_estimate_word or isinstance(noise, Noise)):
        raise InputError(f"noise must be a NoiseModel, an estimate, 'estimate' or None, not {noise!r}.")


def _cannot_estimate(reason: str) -> Notice:
    """The notice that the labels are trusted, although a correction was asked for."""
    return Notice("noise_not_estimated", f"The noise could not be estimated, so the labels are trusted. {reason}")
