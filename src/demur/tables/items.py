"""From a table with a line for each vote to one with a row for each item."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from demur._core.cells.kinds import kind_of
from demur._core.cells.parsing import Reading
from demur._core.errors import InputError, quoted
from demur._core.rows import FileRows
from demur.audit.table_source import Coding
from demur.tables.table import Table

# A column describes the votes and not the items, such as the time that each took, if it differs within more than this
# share of the items that have several lines. A few differences are slips, such as a text that was mended.
_MOST_DIFFERING = 0.05


def by_item(table: Table, item: np.ndarray, *, left_out: Collection[str], exact: Collection[str]) -> Table:
    """`item` has a code for each line, in order of first occurrence. Each column keeps an item's first filled cell.

    Columns that describe the votes are dropped, as are those `left_out`. The `exact` ones may differ within no item.
    """
    lines = np.bincount(item)
    columns = {}
    written = {}
    readings = {}
    for name, reading in table.readings.items():
        if name in left_out:
            continue
        cells = table.cells_of(name)
        codes = pd.factorize(Coding(name).values(cells))[0]
        filled_first = np.lexsort((codes < 0, item))
        chosen = filled_first[lines.cumsum() - lines]
        differing = np.flatnonzero((codes >= 0) & (codes != codes[chosen][item]))
        if len(differing) and name in exact:
            raise _conflict(table, name, int(chosen[item[differing[0]]]), int(differing[0]))
        if len(np.unique(item[differing])) > _MOST_DIFFERING * np.count_nonzero(lines > 1):
            continue
        columns[name] = table.frame[name].iloc[chosen].reset_index(drop=True)
        written[name] = cells.iloc[chosen].reset_index(drop=True)
        # Texts look like categories while each is repeated for every vote.
        readings[name] = replace(reading, kind=kind_of(columns[name])) if reading.kind == "category" else reading
    return replace(
        table,
        frame=pd.DataFrame(columns),
        readings=readings,
        file_rows={" + ".join(FileRows.of(table.file_rows).counts): len(lines)},
        written=[pd.DataFrame(written)],
    )


def with_column(table: Table, name: str, texts: Sequence[str | None] | np.ndarray) -> Table:
    """The table with a column of words, in place of any of that name or else at its end."""
    cells = pd.Series(texts, dtype=object).fillna("")
    ends = np.cumsum([len(part) for part in table.written])
    written = [
        part.assign(**{name: cells.iloc[end - len(part) : end].set_axis(part.index)})
        for part, end in zip(table.written, ends, strict=True)
    ]
    frame = table.frame.assign(**{name: cells.set_axis(table.frame.index)})
    return replace(table, frame=frame, readings={**table.readings, name: Reading("category")}, written=written)


def without_columns(table: Table, names: Collection[str]) -> Table:
    readings = {name: reading for name, reading in table.readings.items() if name not in names}
    written = [part[list(readings)] for part in table.written]
    return replace(table, frame=table.frame[list(readings)], readings=readings, written=written)


def _conflict(table: Table, name: str, first: int, second: int) -> InputError:
    cells = table.cells_of(name)
    files = FileRows.of(table.file_rows)
    return InputError(
        f"{table.name}: column {name!r} has {quoted(cells.iloc[first])} in row {files.where(first)} and "
        f"{quoted(cells.iloc[second])} in row {files.where(second)}, which are the same item. Give each item one value."
    )
