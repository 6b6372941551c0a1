"""Columns that tell samples apart outright, such as a temperature or a gain that differs between runs.

Two mixtures of the same classes share their values, in other proportions. So a column on which two samples hardly meet
either shows the conditions of the runs, or shows that both are pure. Only a third sample that spans both tells which.
"""

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import as_numbers, kinds_of_columns
from demur._core.errors import InputError, Notice, listed
from demur._core.interval import upper_bound
from demur.scoring.features import as_table

_MOST_CROSSING = 0.01  # of a sample's rows lie beyond the other's median; a contamination of 2% puts that many there
_RISK = 0.1  # of the bound on that share
_LEAST_SPANNING = 0.02  # of a third sample's rows lie beyond each of the two medians


def without_run_conditions(X: Any, sample: np.ndarray) -> tuple[Any, list[Notice]]:
    """X with such columns of numbers and dates emptied, so that it keeps its shape. `sample` numbers each row's."""
    if sparse.issparse(X) or X.ndim < 2:
        return X, []
    table = as_table(X)
    kinds = kinds_of_columns(table)
    rows = [np.flatnonzero(sample == at) for at in range(sample.max() + 1)]
    is_out = np.array([kinds[name] in ("number", "date") and _parts_samples(table[name], rows) for name in table])
    if not is_out.any():
        return X, []
    cause = (
        f"The column {listed(table.columns[is_out])} alone tells some samples apart, as a condition of the runs would"
    )
    if all(is_out | [kinds[name] == "empty" for name in table]):
        raise InputError(f"{cause}, and no other is left. Add features of the items, or samples that are more mixed.")
    emptied = pd.DataFrame(X).mask(np.broadcast_to(is_out, X.shape))
    notice = Notice("column_decides_label", f"{cause}. It would make them look pure, so it was left out.")
    return emptied if isinstance(X, pd.DataFrame) else emptied.to_numpy(), [notice]


def _parts_samples(column: pd.Series, rows: list[np.ndarray]) -> bool:
    numbers = np.nan_to_num(as_numbers(column), nan=-np.inf)  # a gap is a value of its own
    values = [np.sort(numbers[own]) for own in rows]
    medians = np.array([own[len(own) // 2] for own in values])
    sizes = np.array(list(map(len, values)))[:, None]
    # [i, j]: the rows of sample i that reach the median of sample j, from below and from above
    up = sizes - np.array([own.searchsorted(medians, side="left") for own in values])
    down = np.array([own.searchsorted(medians, side="right") for own in values])
    stays_below, stays_above = (upper_bound(count, sizes, _RISK) <= _MOST_CROSSING for count in (up, down))
    for low, high in permutations(range(len(rows)), 2):
        if values[low][-1] < values[high][0] or (stays_below[low, high] and stays_above[high, low]):
            spans_both = np.minimum(down[:, low], up[:, high]) >= _LEAST_SPANNING * sizes[:, 0]
            if not spans_both.any():
                return True
    return False
