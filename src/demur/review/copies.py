"""Which rows are the same item, so that one answer settles them all."""

from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.kinds import kind_of
from demur.scoring.features import as_frame, is_bag, row_hashes, spelled, take

# Two patients of one age and sex are not one patient. Equal rows count as copies only if fewer than this many rows
# would be expected to equal them by chance, were the columns independent. It is small because they seldom are.
_MOST_CHANCE_MATCHES = 1e-3
_LEAST_WORDS = 3  # in a text or a bag of counts; "ok" or "thank you" can be said of many things
_LEAST_MEASUREMENTS = 2  # numbers with a fraction that no different row has; one alone may be a price or a rating


def items_of(table: Any) -> np.ndarray:
    """For each row of `as_table(X)`, the index of the first row that is the same item."""
    codes = pd.factorize(row_hashes(table))[0]
    own = np.arange(len(codes))
    repeated = np.flatnonzero(np.bincount(codes)[codes] > 1)
    if len(repeated) == 0:
        return own
    _, first = np.unique(codes, return_index=True)
    copies = repeated[_identify_an_item(table, repeated, np.bincount(codes)[codes[repeated]])]
    own[copies] = first[codes[copies]]
    return own


def _identify_an_item(table: Any, rows: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Whether each of these rows, which occur so many times, says too much to be equalled by chance."""
    if is_bag(table):
        return np.asarray((table[rows] != 0).sum(axis=1)).ravel() >= _LEAST_WORDS
    chance_matches = np.full(len(rows), float(table.shape[0]))
    has_text = np.zeros(len(rows), dtype=bool)
    measurements = np.zeros(len(rows), dtype=int)
    for index in range(table.shape[1]):
        column = table.iloc[:, index] if isinstance(table, pd.DataFrame) else as_frame(table[:, [index]]).iloc[:, 0]
        codes = pd.factorize(spelled(column) if column.dtype.kind in "OU" else column, use_na_sentinel=False)[0]
        occurrences = np.bincount(codes)[codes[rows]]
        chance_matches *= occurrences / len(codes)
        if column.dtype.kind == "f":
            has_fraction = np.modf(column.to_numpy(float, na_value=np.nan)[rows])[0] != 0
            measurements += has_fraction & column.notna().to_numpy()[rows] & (occurrences == repeats)
        if kind_of(column) == "text":
            has_text |= spelled(take(column, rows)).str.count(" ").to_numpy() + 1 >= _LEAST_WORDS
    return has_text | (measurements >= _LEAST_MEASUREMENTS) | (chance_matches < _MOST_CHANCE_MATCHES)
