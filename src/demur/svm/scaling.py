"""Putting columns on like scales, which both an L1 penalty and a distance need."""

from typing import Any

import numpy as np
from scipy import sparse

from demur._core.errors import InputError, Notice
from demur.svm.problem import Matrix, moments, near_zero

# Both are ratios of the widest column's spread to the narrowest's.
_ALIKE = 2  # chance alone parts standardised columns by less
_FAR_APART = 10  # the narrow columns then play next to no part
_ROUNDING = 1e-12  # a column whose spread is a smaller share of its size is constant
_ROWS_FOR_A_WARNING = 100  # bounds the time where nothing will be scaled


def column_scales(
    scale: Any, X: Matrix, weights: np.ndarray, *, stated: str | None = None, centred: bool = True
) -> np.ndarray | None:
    """What to divide each column by under an estimator's `scale`, or None to leave X as it is.

    `stated` names a parameter that the user gave in the units of X, under which "auto" must not change them.
    """
    is_auto = isinstance(scale, str) and scale == "auto"
    if not is_auto and not isinstance(scale, bool | np.bool_):
        raise InputError(f"scale must be 'auto', True or False, not {scale!r}.")
    if not scale:
        return None
    rows = np.flatnonzero(weights)
    if is_auto and stated:
        rows = rows[:: max(len(rows) // _ROWS_FOR_A_WARNING, 1)]
    spreads, filled = _spreads(X if len(rows) == len(weights) else X[rows], weights[rows], centred=centred)
    varies = spreads > 0
    if not varies.any():
        return None
    # Words and pixels share a unit and are best left in it, so among them only a far wider column stands out.
    is_mostly_zero = np.mean(filled) < 1 / 2
    ratio = spreads.max() / (np.median if is_mostly_zero else np.min)(spreads[varies])
    if is_auto and stated and ratio > _FAR_APART:
        Notice(
            "unlike_scales",
            f"Some columns of X are {ratio:,.0f} times as wide as others, which will count for little. They were not "
            f"scaled, since {stated} was given. Pass scale=True to scale them, or scale=False if that is meant.",
        ).warn()
    if is_auto and (stated or ratio <= (_FAR_APART if is_mostly_zero else _ALIKE)):
        return None
    return np.where(varies, spreads, 1.0)


def scaled(X: Matrix, scales: np.ndarray | None) -> Matrix:
    """Columns are not centred, so a sparse matrix stays sparse. Neither a distance nor an intercept minds."""
    if scales is None:
        return X
    return (X @ sparse.diags_array(1 / scales)).asformat(X.format) if sparse.issparse(X) else X / scales


def _spreads(X: Matrix, weights: np.ndarray, *, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's spread, and the share of its cells that are not zero.

    The spread is the standard deviation, with the sum of squares divided among only those cells. The plain one would
    blow up rare words and categories. This one leaves a rare indicator at about 1.
    """
    weights = weights / weights.sum()
    X = sparse.csc_array(X) if sparse.issparse(X) else X
    moved, offsets = near_zero(X) if centred else (X, np.zeros(X.shape[1]))
    _, deviations = moments(moved, weights, centred=centred)
    is_filled = X != 0
    filled = np.ones(X.shape[1]) if not sparse.issparse(X) and is_filled.all() else weights @ is_filled
    varies = deviations > _ROUNDING * np.abs(offsets)
    return np.divide(deviations, np.sqrt(filled), out=np.zeros_like(deviations), where=varies), filled
