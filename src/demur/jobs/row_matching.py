"""Which rows of a new version of a table are which rows of the old one."""

from contextlib import suppress

import numpy as np
import pandas as pd

from demur._core.cells.spellings import fold
from demur._core.errors import InputError, listed
from demur._core.row_keys import GONE
from demur._core.rows import FileRows

_DIGITS_COMPARED = 4  # an export may round its numbers
_LEAST_AGREEMENT = 0.5  # beyond chance, for a column to count as the same in both versions
_LEAST_ROWS_TO_JUDGE = 10  # with fewer, a column cannot be told from chance


def checked_ids(texts: np.ndarray, *, where: str, files: FileRows) -> pd.Index:
    """The cells of an ID column, which must each name one row. `where` names the column in a message."""
    ids = pd.Index(pd.Series(texts, dtype=object).fillna("").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True))
    if (ids == "").any():
        raise InputError(
            f"{where} is empty in row {files.where(int((ids == '').argmax()))}. --id needs a value in each."
        )
    if ids.has_duplicates:
        position = int(ids.duplicated().argmax())
        raise InputError(
            f"{where} repeats {listed([ids[position]])} in row {files.where(position)}. --id needs a column that "
            "differs in every row. For rows that belong together, use --group."
        )
    return ids


def new_positions(old_ids: pd.Index, new_ids: pd.Index) -> np.ndarray:
    """For each old row, its position in the new table, or GONE."""
    found = new_ids.get_indexer(old_ids)
    return np.where(found < 0, GONE, found)


def are_other_items(old: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """For rows with the same IDs, as text in the same columns: whether the ID now stands for something else.

    A column that changed throughout, as by a new unit, says nothing. If all of them did, no row is the same item.
    """
    comparisons = []
    has_varied = False
    for name in old:
        before = np.array(list(map(_gist, old[name])), dtype=object)
        now = np.array(list(map(_gist, new[name])), dtype=object)
        chance = np.sum(pd.Series(before).value_counts(normalize=True) ** 2)
        is_alike = before == now
        has_varied = has_varied or chance < 1
        if len(old) < _LEAST_ROWS_TO_JUDGE or (
            chance < 1 and is_alike.mean() - chance >= _LEAST_AGREEMENT * (1 - chance)
        ):
            comparisons.append(is_alike)
    if not comparisons:
        return np.full(len(old), has_varied)
    return np.mean(comparisons, axis=0) < 0.5


def _gist(cell: str) -> str:
    """What is left of a cell after rounding, another decimal mark or another case."""
    text = fold(cell)
    with suppress(ValueError):
        return f"{float(text.replace(',', '.')):.{_DIGITS_COMPARED}g}"
    return text
