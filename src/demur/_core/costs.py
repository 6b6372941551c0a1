"""The prices of errors."""

from collections.abc import Mapping

import numpy as np

from demur._core.errors import InputError, listed
from demur._core.validation import PerClass, values_by_class


def cost_matrix(classes: np.ndarray, error_costs: PerClass | None) -> np.ndarray:
    """Costs by true and predicted class, from such a matrix or from the cost of an error on each true class."""
    matrix = 1 - np.eye(len(classes))
    if isinstance(error_costs, Mapping):
        matrix *= values_by_class("error_costs", error_costs, classes)[:, None]
    elif error_costs is not None:
        if np.shape(error_costs) != matrix.shape:
            raise InputError(
                f"error_costs must map each of the classes {listed(classes)} to the cost of getting it wrong, or "
                f"be a matrix with a row for each true and a column for each predicted class, not {error_costs!r}."
            )
        matrix = np.asarray(error_costs, dtype=float)
    if not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise InputError(f"error_costs must be finite and not negative, not {error_costs!r}.")
    return matrix
