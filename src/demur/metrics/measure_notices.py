"""Warnings about the values of measures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demur._core.errors import Notice, listed
from demur.metrics.arguments import Labels

_WELL_OUTSIDE = 0.05  # a value further outside 0..1 gets a warning, even if chance explains it
_VISIBLY_OUTSIDE = 0.001  # values are printed to three decimals

SCORES_REVERSED = Notice(
    "scores_reversed",
    "The scores rank worse than chance. Check that they belong to the positive class, or that their columns follow "
    "the sorted classes.",
)


def range_notices(values: Mapping[str, ArrayLike], *, misfit: bool) -> list[Notice]:
    """The warning, if one is due. `values` are unclipped measures that belong between 0 and 1."""
    defined = [(name, value) for name, each in values.items() for value in np.ravel(each) if not np.isnan(value)]
    name, value = max(defined, key=lambda pair: abs(pair[1] - 0.5), default=("", 0.5))
    outside = abs(value - 0.5) - 0.5
    landed = f"The corrected {name} comes to {value:.3f}, outside its range. " if outside > _VISIBLY_OUTSIDE else ""
    if misfit:
        message = (
            f"{landed}The noise model does not fit: the model agrees with the labels more than these flip rates "
            "allow. The rates are too high, the model was trained on these rows, or it has learned the labels' "
            "mistakes. Do not rely on the corrected figures; check a sample of these rows by hand."
        )
        return [Notice("noise_misfit", message)]
    if outside > _WELL_OUTSIDE:
        advice = "Either the noise model does not fit, or there are too few rows or checked rows to say much."
        return [Notice("out_of_range", landed + advice)]
    return []


def undefined_notice(name: str, classes: np.ndarray) -> Notice:
    cause = {
        "precision": "the model never answers with that class",
        "ranking": "it needs rows of that class and of another",
    }.get(name, "no answered row is of that class")
    return Notice("undefined_measure", f"The {name} of {listed(classes)} is undefined: {cause}. Disregard its value.")


def warn_about(name: str, value: ArrayLike, labels: Labels, *, misfit: bool, clip: bool = True) -> None:
    """Raise the warnings that go with one measure. Whoever asks for it unclipped expects it to leave its range."""
    for notice in [*labels.notices, *range_notices({name: value} if clip else {}, misfit=misfit)]:
        notice.warn()


def reported(name: str, value: Any, labels: Labels, *, misfit: bool, clip: bool) -> Any:
    """A measure that belongs between 0 and 1 as the caller gets it, a float or an array, after any warnings."""
    warn_about(name, value, labels, misfit=misfit, clip=clip)
    value = np.clip(value, 0, 1) if clip else value
    return value if np.ndim(value) else float(value)
