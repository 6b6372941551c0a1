"""The `noise=` argument of the estimators."""

from typing import Any

import numpy as np

from demur._core.errors import InputError, Notice
from demur.audit.entry_points import estimate_noise
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.noise_model import NoiseModel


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
) -> NoiseEstimate | NoiseModel | None:
    """The argument with "estimate" carried out. If that fails, it warns and gives None, to trust the labels."""
    check_noise(noise)
    if isinstance(noise, str):
        options = {"sample_weight": sample_weight, "groups": groups, "random_state": random_state, "n_jobs": n_jobs}
        try:
            noise = estimate_noise(X, y, cv=cv, **options)
        except InputError as error:
            cannot_estimate(str(error)).warn()
            return None
    if isinstance(noise, NoiseEstimate) and not noise.measured.any():
        cannot_estimate("The scores are no better than chance.").warn()
        return None
    return noise


def model_to_train_under(noise: NoiseEstimate | NoiseModel | None, classes: np.ndarray) -> NoiseModel | None:
    """From labels alone, only the noise that overlap and chance cannot explain.

    Taking overlap for noise would make a model sure of itself just where it should abstain. Classes that blur
    together are left uncorrected, since unmixing them magnifies every error in their rates.
    """
    if isinstance(noise, NoiseEstimate):
        rates = findings_of(noise).evidence.cautious_rates * ~findings_of(noise).blurred
        noise = (
            noise.noise_model if noise.check else NoiseModel(noise.classes, findings_of(noise).evidence.matrix(rates))
        )
    return None if noise is None else noise.for_classes(classes)


def check_noise(noise: Any) -> None:
    if not (
        noise is None
        or isinstance(noise, NoiseModel | NoiseEstimate)
        or (isinstance(noise, str) and noise == "estimate")
    ):
        raise InputError(f"noise must be a NoiseModel, an estimate, 'estimate' or None, not {noise!r}.")


def cannot_estimate(reason: str) -> Notice:
    return Notice("noise_not_estimated", f"The noise could not be estimated, so the labels are trusted. {reason}")
