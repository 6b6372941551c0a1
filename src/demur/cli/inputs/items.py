"""The items of a table that has several lines for each, and the changes to a table that reading votes takes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.kinds import kind_of
from demur._core.cells.parsing import Reading
from demur._core.cells.spellings import distinct_texts
from demur._core.errors import InputError, listed, quoted
from demur._core.rows import FileRows
from demur.cli.console import note
from demur.cli.inputs.classes import MOST_COLUMNS_NAMED
from demur.tables.reading import Table

# A column describes the votes and not the items, such as the time that each took, if it differs within more than this
# share of the items that have several lines. A few differences are slips, such as a text that was mended.
_MOST_DIFFERING = 0.05


def codes_in(table: Table, names: Sequence[str]) -> np.ndarray:
    """A code for each line's cells in these columns, in order of first occurrence. One empty cell alone is -1."""
    if len(names) != 1:
        columns = pd.DataFrame({name: codes_in(table, [name]) for name in names})
        return columns.groupby(list(columns), sort=False).ngroup().to_numpy() if names else np.arange(len(table.frame))
    cells = table.cells_of(names[0])
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pd.factorize(cells)[0]
    codes, texts = distinct_texts(cells)
    return pd.factorize(np.array([text.strip() or None for text in texts], dtype=object))[0][codes]


def file_codes(table: Table) -> np.ndarray:
    return np.repeat(np.arange(len(table.file_rows)), list(table.file_rows.values()))


def is_steady(table: Table, name: str, items: np.ndarray) -> bool:
    """Whether the column is the same on an item's lines, but for slips and gaps. `items` has a code for each line."""
    return _share_differing(codes_in(table, [name]), items) <= _MOST_DIFFERING


def _share_differing(codes: np.ndarray, items: np.ndarray) -> float:
    """Of the items that have several lines."""
    values = pd.Series(codes).where(codes >= 0).groupby(items).agg(["min", "max", "size"])
    return float((values["min"] < values["max"]).sum() / max((values["size"] > 1).sum(), 1))


def unlike_items(table: Table, items: np.ndarray, columns: Sequence[str]) -> list[str]:
    """The columns that show different items to share a code, as when two files each count from 1.

    Only a column that tells most items apart has a say. One of words that agrees settles it, and otherwise most do.
    """
    files = file_codes(table)
    places = pd.Series(files if files[-1] else np.arange(len(items))).groupby(items)
    is_shared = (places.transform("min") < places.transform("max")).to_numpy()
    agreeing = []
    differing = []
    for name in columns if is_shared.any() else ():
        codes = codes_in(table, [name])
        if codes.max() < items.max() / 2:
            continue
        if _share_differing(codes[is_shared], items[is_shared]) > 1 / 2:
            differing.append(name)
        elif table.readings[name].kind == "number":
            agreeing.append(name)
        else:
            return []
    return differing if len(differing) >= len(agreeing) else []


def by_item(table: Table, items: np.ndarray, *, left_out: Collection[str], exact: Collection[str]) -> Table:
    """`items` has a code for each line, in order of first occurrence. Each column keeps an item's first filled cell.

    Columns that describe the votes are dropped, as are those `left_out`. The `exact` ones may differ within no item.
    """
    lines = np.bincount(items)
    chosen = {}
    for name in table.readings:
        if name in left_out:
            continue
        codes = codes_in(table, [name])
        filled_first = np.lexsort((codes < 0, items))
        rows = filled_first[lines.cumsum() - lines]
        differing = np.flatnonzero((codes >= 0) & (codes != codes[rows][items]))
        if len(differing) and name in exact:
            raise _conflict(table, name, int(rows[items[differing[0]]]), int(differing[0]))
        if not len(differing) or _share_differing(codes, items) <= _MOST_DIFFERING:
            chosen[name] = rows
    dropped = [name for name in table.readings if name not in chosen and name not in left_out]
    if dropped:
        note(f"Left out, since they differ within an item: {listed(dropped, MOST_COLUMNS_NAMED)}")
    table = _picked(table, chosen, {" + ".join(FileRows.of(table.file_rows).counts): len(lines)})
    # Texts look like categories while each is repeated for every vote.
    readings = {
        name: replace(reading, kind=kind_of(table.frame[name])) if reading.kind == "category" else reading
        for name, reading in table.readings.items()
    }
    return replace(table, readings=readings)


def at_rows(table: Table, rows: np.ndarray) -> Table:
    """These rows, which are in order and may repeat."""
    counts = np.bincount(file_codes(table)[rows]).tolist()
    return _picked(table, dict.fromkeys(table.readings, rows), dict(zip(table.file_rows, counts, strict=True)))


def _picked(table: Table, rows: dict[str, np.ndarray], file_rows: dict[str, int]) -> Table:
    """These columns, each at its own rows."""
    frame = {name: table.frame[name].iloc[own].reset_index(drop=True) for name, own in rows.items()}
    written = {name: table.cells_of(name).iloc[own].reset_index(drop=True) for name, own in rows.items()}
    readings = {name: table.readings[name] for name in rows}
    return replace(
        table, frame=pd.DataFrame(frame), readings=readings, file_rows=file_rows, written=[pd.DataFrame(written)]
    )


def _conflict(table: Table, name: str, first: int, second: int) -> InputError:
    cells = table.cells_of(name)
    files = FileRows.of(table.file_rows)
    return InputError(
        f"{table.name}: column {name!r} has {quoted(cells.iloc[first])} in row {files.where(first)} and "
        f"{quoted(cells.iloc[second])} in row {files.where(second)}, which are the same item. Give each item one value."
    )


def with_column(table: Table, name: str, texts: Any) -> Table:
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
