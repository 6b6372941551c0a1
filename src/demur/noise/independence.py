"""The warning for flip rates under which a label says next to nothing about the class."""

import numpy as np

from demur._core.errors import Notice, listed

# For two classes the gap is 1 minus both flip rates, which every correction divides by. Below this, a correction
# magnifies errors more than fourfold.
_LEAST_GAP = 0.25
# A label that is rarely given, but hardly ever wrongly, has a small gap and still says much. Its odds ratio is higher.
_LEAST_ODDS_RATIO = 10


def independence_notices(classes: np.ndarray, flip_matrix: np.ndarray, *, measured: np.ndarray) -> list[Notice]:
    """A notice if the rows of two measured classes get their two labels about equally often."""
    right = np.diag(flip_matrix)
    gap = (right[:, None] + right - flip_matrix - flip_matrix.T) / 2
    has_low_odds_ratio = np.outer(right, right) < _LEAST_ODDS_RATIO * flip_matrix * flip_matrix.T
    alike = (gap < _LEAST_GAP) & has_low_odds_ratio & np.outer(measured, measured)
    np.fill_diagonal(alike, False)
    if not alike.any():
        return []
    names = listed(classes[alike.any(axis=0)])
    message = (
        f"At these flip rates, the label is nearly independent of the true class for {names}. "
        "Such labels are little better than guesses, unless the rates are too high because the features can barely "
        "tell the classes apart. Whatever is corrected by these rates can be far off."
    )
    return [Notice("nearly_independent", message)]
