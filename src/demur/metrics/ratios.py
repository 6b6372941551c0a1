"""Ratios of sums over rows, and means of such ratios. Nothing here is clipped to 0..1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Clipping each term of a mean to 0..1 would bias a mean over many classes. These wider limits only keep a class whose
# estimated size is next to nothing from swamping the others.
_WINSORIZED_RANGE = (-0.5, 1.5)


class Ratio(NamedTuple):
    """A measure, and the weight of rows that it rests on: one more row moves it by at most about 1 / `support`."""

    value: np.ndarray
    support: np.ndarray


def divide(numerator: ArrayLike, denominator: np.ndarray, *, empty: float) -> np.ndarray:
    """`empty` stands in where the denominator is nothing, or is estimated at less."""
    defined = denominator > 0
    return np.where(defined, np.divide(numerator, np.where(defined, denominator, 1)), empty)


def ratio(numerator: np.ndarray, denominator: np.ndarray, *, empty: float) -> Ratio:
    """The same quotient, with its support."""
    return Ratio(value=divide(numerator, denominator, empty=empty), support=np.maximum(denominator, 0))


def mean_ratio(terms: Ratio, weights: np.ndarray | None = None, *, winsorize: bool = True) -> Ratio:
    """The mean over the last axis, leaving out NaN. If no term has any weight, all count alike."""
    defined = ~np.isnan(terms.value)
    shares = defined * (1.0 if weights is None else np.maximum(weights, 0))
    shares = np.where(shares.any(axis=-1, keepdims=True), shares, defined)
    shares = divide(shares, shares.sum(axis=-1, keepdims=True), empty=np.nan)
    values = np.clip(terms.value, *_WINSORIZED_RANGE) if winsorize else terms.value
    # One more row in a term moves the mean by the term's share over its support.
    largest_influence = divide(shares, terms.support, empty=0).max(axis=-1)
    return Ratio(value=(shares * np.nan_to_num(values)).sum(axis=-1), support=divide(1, largest_influence, empty=0))
