"""Gaussian classes whose labels are flipped at known rates."""

from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.limits import MAX_COLUMNS, MAX_FILE_BYTES, check_size
from demur._core.rows import as_seed
from demur._core.validation import PerClass, check_count, check_number, shares_by_class
from demur.noise.model import NoiseModel

_FLIP_RATES = {"fraud": 0.3, "ok": 0.1}
_BYTES_PER_CELL = 8


def make_noisy_classification(
    n_rows: int = 2_000,
    *,
    flip_rates: PerClass | None = None,
    true_prior: PerClass | None = None,
    separation: float = 3.5,
    n_features: int = 4,
    random_state: Any = None,
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Simulate a table of numbers whose labels are wrong at random, at a known rate for each class.

    Each class is a unit Gaussian, shifted along a column of its own: the first class along `x0`, and so on.

    Parameters
    ----------
    n_rows : int, default=2000
        The number of rows.
    flip_rates : mapping or array-like, optional
        Each true class's chance of a wrong label, which goes to any other class alike. Its keys are the classes. By
        default 30% of "fraud" is labelled "ok", and 10% of "ok" is labelled "fraud".
    true_prior : mapping or array-like, optional
        The share of each true class. By default each class is twice as common as the one before it in sorted order, up
        to the fourth.
    separation : float, default=3.5
        The distance between any two classes' means, in standard deviations. Below about 2, no class stands alone.
    n_features : int, default=4
        The number of columns, which is at least that of the classes. Those beyond them are noise.
    random_state : int, Generator, RandomState or None, default=None
        The same seed gives the same table.

    Returns
    -------
    X : DataFrame of shape (n_rows, n_features)
        The columns `x0`, `x1` and so on.
    given : ndarray of shape (n_rows,)
        The labels as a data set would have them.
    true : ndarray of shape (n_rows,)
        The true labels.

    Examples
    --------
    >>> X, given, true = make_noisy_classification(5000, random_state=0)
    >>> X.shape, round(float(np.mean(given[true == "fraud"] == "ok")), 1)
    ((5000, 4), 0.3)
    """
    noise = NoiseModel.from_flip_rates(_FLIP_RATES if flip_rates is None else flip_rates)
    classes = noise.classes
    check_size(check_count("n_rows", n_rows), len(classes))
    _check_columns(n_features, rows=n_rows, classes=len(classes))
    shift = check_number("separation", separation) / np.sqrt(2)
    shares = _default_shares(len(classes)) if true_prior is None else shares_by_class("true_prior", true_prior, classes)

    rng = np.random.default_rng(as_seed(random_state))
    true = rng.choice(len(classes), n_rows, p=shares / shares.sum())
    features = rng.normal(size=(n_rows, n_features))
    features[np.arange(n_rows), true] += shift
    is_flipped = rng.random(n_rows) < noise.flip_rates[true]
    other = (true + rng.integers(1, len(classes), n_rows)) % len(classes)
    given = np.where(is_flipped, other, true)
    return pd.DataFrame(features).add_prefix("x"), classes[given], classes[true]


def _default_shares(classes: int) -> np.ndarray:
    """In proportion to 1, 2, 4, 8, 8 and so on."""
    return 2.0 ** np.minimum(np.arange(classes), 3)


def _check_columns(columns: Any, *, rows: int, classes: int) -> None:
    most = min(MAX_COLUMNS, MAX_FILE_BYTES // (rows * _BYTES_PER_CELL))
    if not isinstance(columns, int | np.integer) or not classes <= columns <= most:
        raise InputError(
            f"n_features must be a whole number from {classes:,}, one for each class, to {most:,}, not {columns!r}."
        )
