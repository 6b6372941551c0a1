"""The check that a support vector machine has been given two classes."""

import numpy as np

from demur._core.errors import InputError, listed


def check_two_classes(classes: np.ndarray, *, model: str, way_out: str, list_them: bool = False) -> None:
    """Refuse any other number. `way_out` is a sentence on what takes more classes."""
    if len(classes) < 2:
        raise InputError(f"y has only one class, {listed(classes)}. {model} needs rows of two.")
    if len(classes) > 2:
        names = f" ({listed(classes)})" if list_them else ""
        # scikit-learn's estimator checks look for the first five words.
        raise InputError(
            f"Only binary classification is supported by {model}, and y has {len(classes):,} classes{names}. {way_out}"
        )
