"""The check that a support vector machine has been given two classes."""

import numpy as np

from demur._core.errors import InputError, listed
from demur._core.labels import is_blank
from demur._core.several_labels import check_not_joined


def check_two_classes(classes: np.ndarray, *, model: str, way_out: str, list_them: bool = False) -> None:
    """Refuse any other number. `way_out` is a sentence on what takes more classes."""
    if any(map(is_blank, classes)):
        raise InputError(f"y has empty labels, and {model} takes no missing ones. Leave those rows out.")
    check_not_joined({label: 1 for label in classes.tolist() if isinstance(label, str)})
    if len(classes) < 2:
        raise InputError(f"y has only one class, {listed(classes)}. {model} needs rows of two.")
    if len(classes) > 2:
        names = f" ({listed(classes)})" if list_them else ""
        # scikit-learn's estimator checks look for the first five words.
        raise InputError(
            f"Only binary classification is supported by {model}, and y has {len(classes):,} classes{names}. {way_out}"
        )
