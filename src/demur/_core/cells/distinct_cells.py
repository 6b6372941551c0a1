"""A column of strings by its distinct cells, so that each is parsed once."""

import unicodedata

import numpy as np
import pandas as pd

from demur._core.cells.citing import briefly
from demur._core.cells.escaping import unescape
from demur._core.cells.number_cells import GAPS
from demur._core.errors import Position

BY_POSITION = "position"  # the name of an index whose rows a message counts from 0, as the library does
_LONGEST_VALUE = 80  # characters; a longer cell is no number or date, and is not worth normalising
_SHOWN_LENGTH = 60  # of a cell in a message


def normalised(cell: str) -> str:
    """A cell in lower case, with wide digits, unbreakable spaces and the minus sign in their plain forms."""
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip().lower()


class DistinctCells:
    """`written`, `cells`, `counts` and `filled` have an entry for each distinct cell, and `codes` one for each row."""

    def __init__(self, strings: pd.Series) -> None:
        self.strings = strings
        self.codes, distinct = pd.factorize(strings.fillna(""))
        self.written: list[str] = list(map(unescape, distinct.tolist()))
        self.cells = [normalised(cell) if len(cell) < _LONGEST_VALUE else cell.strip() for cell in self.written]
        self.counts = np.bincount(self.codes, minlength=len(distinct))
        self.filled = np.array([cell not in GAPS for cell in self.cells], bool)

    def spread(self, values: np.ndarray) -> pd.Series:
        """The column, from a value for each distinct cell."""
        return pd.Series(values[self.codes], index=self.strings.index, dtype=values.dtype, name=self.strings.name)

    def words(self) -> pd.Series:
        """The column as trimmed strings, with None for an empty cell."""
        trimmed = [unicodedata.normalize("NFC", cell).strip() or None for cell in self.written]
        return self.spread(np.array(trimmed, object))

    def cite(self, cell: int) -> str:
        """The first row that holds this distinct cell, for a message."""
        index = self.strings.index[(self.codes == cell).argmax()]
        row = Position(int(index)) if self.strings.index.name == BY_POSITION else f"row {index + 1}"
        return f"Column {briefly(self.strings.name)!r}, {row} holds {self.written[cell].strip()[:_SHOWN_LENGTH]!r}"
