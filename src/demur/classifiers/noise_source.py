"""The `noise=` argument of the estimators."""

import warnings
from typing import Any

import numpy as np

from demur.audit.estimate import estimate_noise
from demur.errors import DemurWarning, InputError, Notice
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel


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
) -> NoiseModel | None:
    """The noise model to train under, or None to trust the labels."""
    check_noise(noise)
    if isinstance(noise, str):
        options = {"sample_weight": sample_weight, "groups": groups, "random_state": random_state, "n_jobs": n_jobs}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DemurWarning)
                noise = estimate_noise(X, y, cv=cv, **options)
        except InputError as error:
            cannot_estimate(str(error)).warn()
            return None
        for notice in noise.warnings:
            notice.warn()
    if isinstance(noise, NoiseEstimate):
        if not noise.measured.any():
            cannot_estimate("The scores are no better than chance.").warn()
            return None
        noise = noise.noise_model
    return None if noise is None else noise.for_classes(np.unique(y))


def check_noise(noise: Any) -> None:
    if not (
        noise is None
        or isinstance(noise, NoiseModel | NoiseEstimate)
        or (isinstance(noise, str) and noise == "estimate")
    ):
        raise InputError(f"noise must be a NoiseModel, an estimate, 'estimate' or None, not {noise!r}.")


def cannot_estimate(reason: str) -> Notice:
    return Notice("noise_not_estimated", f"The noise could not be estimated, so the labels are trusted. {reason}")
