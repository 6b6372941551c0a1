"""Which lines of a check sheet no longer hold the cells of their row.

A changed cell proves little, since spreadsheets rewrite cells and people correct them. Cells that have moved do: they
turn up in another line.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demur.store.cell_likeness import IssuedColumn

_MOST_COLUMNS = 50  # that are compared, the most varied first; bounds the time for a wide table
_LINES_SAMPLED = 200  # to tell whether a column can still be recognised
_LEAST_AGREEMENT = 0.5  # beyond chance, in at least one column, for a sheet to be this audit's at all
ENOUGH_MISFITS = 50  # the search stops here
# Changed answers are taken for corrections, unless these many fit a shift, or a sort, better.
_LEAST_SHIFTED = 3
_LONGEST_SHIFT = 10  # in lines
_LEAST_SORTED = 8
_LEAST_SORTED_SHARE = 0.2  # of the lines from the first change to the last


@dataclass(frozen=True, eq=False)
class _Column:
    issued: IssuedColumn
    found: np.ndarray  # the cell of each line
    differs: np.ndarray  # whether that cannot be the cell of the line's own row
    agreement: float | None  # with the issued cells beyond chance, up to 1; None if the lines were issued all alike
    is_recognised: bool  # most of its cells are ones that were issued, in whatever line


class LineCheck:
    """`found` has the cells of a sheet's lines, and `issued` those of the drawn rows, in the same columns.

    `own` gives each line's row in `issued`.
    """

    def __init__(self, found: np.ndarray, issued: np.ndarray, own: np.ndarray) -> None:
        variety = np.array([len(set(cells)) for cells in issued.T], int)
        chosen = [at for at in np.argsort(-variety, kind="stable")[:_MOST_COLUMNS] if variety[at] > 1]
        self._own = own
        self._is_blank = (found == "").all(axis=1) & (issued[own] != "").any(axis=1)
        self._columns = [_compare(found[:, at], issued[:, at], own) for at in chosen]

    @property
    def is_foreign(self) -> bool:
        """Whether no column vouches for the sheet. One will do, as a spreadsheet may have rewritten the others."""
        agreements = [column.agreement for column in self._columns if column.agreement is not None]
        return bool(agreements) and max(agreements) < _LEAST_AGREEMENT

    def misfits(self, filled: np.ndarray) -> list[int]:
        """The lines whose cells are not their row's, in order. `filled` says which lines have an answer."""
        columns = [column for column in self._columns if column.is_recognised]
        if not columns:
            return []
        differences = np.sum([column.differs for column in columns], axis=0)
        misfits: set[int] = set()
        lookalikes = {}  # lines that one changed cell makes into another row, and that row
        for line in np.flatnonzero((differences > 0) & ~self._is_blank).tolist():
            from_each_row = np.sum([~column.issued.fits(column.found[line]) for column in columns], axis=0)
            fits_another_better = from_each_row.min() < differences[line]
            if differences[line] > 1 and (fits_another_better or 2 * differences[line] > len(columns)):
                misfits.add(line)
            elif fits_another_better:
                lookalikes[line] = int(from_each_row.argmin())
            if len(misfits) >= ENOUGH_MISFITS:
                return sorted(misfits)
        if misfits or self._are_exchanged(lookalikes, columns):
            misfits.update(lookalikes)
        for column in columns:
            misfits.update(self._moved_in(column))
        if self._is_blank[-1] and not filled[-1]:  # what deleting cells and shifting the rest up leaves behind
            misfits.update([*lookalikes, len(filled) - 1])
        return sorted(misfits)

    def _are_exchanged(self, lookalikes: dict[int, int], columns: list[_Column]) -> bool:
        """Whether the lines gained what they lost. A sort keeps all cells, and a shift all but one line's."""

        def kind(row: int) -> tuple[str, ...]:
            return tuple(column.issued.text(row) for column in columns)

        gained = Counter(map(kind, lookalikes.values()))
        lost = Counter(kind(self._own[line]) for line in lookalikes)
        return len(lookalikes) > 1 and (gained - lost).total() <= 1

    def _moved_in(self, column: _Column) -> list[int]:
        """Lines with a cell that only one row had, and that the row has lost: the column was moved on its own."""
        changed = np.flatnonzero(column.differs & ~self._is_blank).tolist()
        losers = set(self._own[changed].tolist())
        moved = []
        for line in changed:
            rows = np.flatnonzero(column.issued.fits(column.found[line]))
            if len(rows) == 1 and rows[0] in losers:
                moved.append(line)
        return moved


def moved_answers(before: Sequence[str | None], now: Sequence[str | None]) -> list[int]:
    """The lines whose answers changed because their column alone was shifted or sorted. None is an empty cell.

    >>> moved_answers([*"abaabbab"], [*"aaabbab", None]), moved_answers([*"abaabbab"], [*"bbaaabaa"])
    ([1, 3, 5, 6], [])
    """
    changed = [line for line in range(len(now)) if before[line] and now[line] and before[line] != now[line]]
    if len(changed) < _LEAST_SHIFTED:
        return []
    span = range(changed[0], changed[-1] + 1)
    earlier = dict(enumerate(before))
    for shift in range(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1):
        compared = [line for line in span if now[line] and earlier.get(line + shift)]
        explains_most = len(set(changed) & set(compared)) >= max(_LEAST_SHIFTED, len(changed) - abs(shift))
        if explains_most and all(now[line] == earlier[line + shift] for line in compared):
            return changed
    gained = Counter(now[line] for line in span) - Counter(before[line] for line in span)
    is_dense = len(changed) >= max(_LEAST_SORTED, _LEAST_SORTED_SHARE * len(span))
    return changed if is_dense and gained.total() <= 1 else []


def _compare(found: np.ndarray, issued: np.ndarray, own: np.ndarray) -> _Column:
    column = IssuedColumn(issued.tolist())
    differs = found != issued[own]
    for line in np.flatnonzero(differs):
        differs[line] = not column.fits(found[line], slice(own[line], own[line] + 1))[0]

    sample = np.arange(0, len(found), max(len(found) // _LINES_SAMPLED, 1))
    recognised = sum(1 for line in sample if not differs[line] or column.fits(found[line]).any())
    is_cleared = bool((found == "").all())
    shares = np.array(list(Counter(issued[own]).values())) / len(own)
    chance = float(np.sum(shares**2))
    can_vouch = len(shares) > 1 and not is_cleared
    return _Column(
        issued=column,
        found=found,
        differs=differs,
        agreement=(1 - differs.mean() - chance) / (1 - chance) if can_vouch else None,
        is_recognised=2 * recognised > len(sample) and not is_cleared,
    )
