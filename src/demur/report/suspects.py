"""What a page says about the most suspect rows, with their content."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TypeAlias

import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.frames import in_pandas
from demur._core.pictures import UnusablePictureError, holds_pictures, thumbnail
from demur.audit.suspect_rows import SuspectRow, most_suspect_rows
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.estimate_wording import flags_note, review_advice

Cells: TypeAlias = pd.DataFrame | Callable[[np.ndarray], pd.DataFrame] | None
RowNames: TypeAlias = Callable[[np.ndarray], Sequence[str]]

# These bound a page's size, and how much of the user's table it gives away.
_MOST_ROWS = 30
_MOST_NUMBERS_LOOKED_AT = 1_000
_MOST_COLUMNS = 8
_MOST_CHARACTERS = 500  # in a cell
_PICTURE_SIDE = 256  # pixels
_ROWS_UNFOLDED = 10  # the rest open on a click, and are not printed
_PROSE_CHARACTERS = 40  # a column with a longer cell gets a line of its own


@dataclass(frozen=True, kw_only=True)
class Cell:
    column: Hashable
    text: str
    is_prose: bool
    picture: str | None = None  # as a `data:` address


@dataclass(frozen=True, kw_only=True)
class Suspect:
    row: SuspectRow
    name: str
    chance: str
    cells: list[Cell]


@dataclass(frozen=True, kw_only=True)
class Suspects:
    """`advice` says how many of all rows to review first and how many are flagged, and not only of those shown."""

    unfolded: list[Suspect]
    folded: list[Suspect]
    advice: str
    columns_left_out: int


def suspects_section(found: NoiseEstimate, cells: Cells, names: RowNames | None = None) -> Suspects:
    """Only the rows that are shown are asked of `cells`. Without `names`, a row goes by its position."""
    chosen = most_suspect_rows(found, _MOST_ROWS)
    shown = []
    columns_left_out = 0
    if chosen.rows:
        positions = np.array([row.position for row in chosen.rows])
        content, columns_left_out = _content(cells, positions)
        places = [f"Position {at}" for at in positions] if names is None else names(positions)
        shown = [
            Suspect(row=row, name=place, chance=_chance_text(row.chance), cells=row_cells)
            for row, place, row_cells in zip(chosen.rows, places, content, strict=True)
        ]
    return Suspects(
        unfolded=shown[:_ROWS_UNFOLDED],
        folded=shown[_ROWS_UNFOLDED:],
        advice=f"{review_advice(findings_of(found), 'that are most suspect')} {flags_note(chosen.flagged)}",
        columns_left_out=columns_left_out,
    )


def check_cells(found: NoiseEstimate, cells: object) -> None:
    cells = in_pandas(cells)
    if cells is not None and not callable(cells) and not isinstance(cells, pd.DataFrame):
        raise InputError(
            f"cells must be a data frame, or a function from positions to one, not {type(cells).__name__}."
        )
    audited = len(findings_of(found).rows)
    if isinstance(cells, pd.DataFrame) and len(cells) != audited:
        raise InputError(f"cells has {len(cells):,} rows and the estimate {audited:,}. Pass the audited table.")


def _chance_text(chance: float | None) -> str:
    """Never 0% or 100%, which would pass for certainty."""
    if chance is None:
        return "unknown"
    if chance > 0.99:
        return "over 99%"
    if chance < 0.01:
        return "under 1%"
    return f"{chance:.0%}"


def _content(cells: Cells, positions: np.ndarray) -> tuple[list[list[Cell]], int]:
    """Each row's cells, and how many columns are left out."""
    if cells is None:
        return [[] for _ in positions], 0
    table = in_pandas(cells(positions)) if callable(cells) else in_pandas(cells).iloc[positions]
    if not isinstance(table, pd.DataFrame) or len(table) != len(positions):
        raise InputError(f"cells must return a data frame with a row for each of the {len(positions)} positions.")
    width = table.shape[1]
    table = _without_most_numbers(table)
    columns = [[_cell_text(cell) for cell in column] for column in table.to_numpy(object).T]
    is_picture = [holds_pictures(column) for _, column in table.items()]
    is_prose = [max(map(len, column)) > _PROSE_CHARACTERS for column in columns]
    is_constant = [len(set(column)) == 1 for column in columns]
    # Of many columns, pictures and prose are the first to be kept, and one that is the same in every row the last.
    ranked = sorted(range(len(columns)), key=lambda at: (not is_picture[at], not is_prose[at], is_constant[at]))
    kept = sorted(ranked[:_MOST_COLUMNS], key=lambda at: (not is_picture[at], not is_prose[at], at))

    def cell_at(row: int, at: int) -> Cell:
        if is_picture[at] and columns[at][row]:
            return _picture_cell(table.columns[at], table.iat[row, at])
        return Cell(column=table.columns[at], text=columns[at][row], is_prose=is_prose[at])

    return [[cell_at(row, at) for at in kept] for row in range(len(table))], width - len(kept)


def _without_most_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """A wide table's later columns of numbers stand next to no chance of being shown, so they are not looked at."""
    first_row = pd.Series(table.iloc[:1].to_numpy(object)[0]).map(str)
    is_number = pd.to_numeric(first_row, errors="coerce").notna().to_numpy()
    return table.loc[:, ~is_number | (is_number.cumsum() <= _MOST_NUMBERS_LOOKED_AT)]


def _picture_cell(column: Hashable, cell: object) -> Cell:
    """It goes by its file's name, since the rest of its path would tell a reader of this machine's folders."""
    name = "" if isinstance(cell, bytes) else _cell_text(PurePath(str(cell)).name)
    try:
        return Cell(column=column, text=name, is_prose=False, picture=thumbnail(cell, side=_PICTURE_SIDE))
    except UnusablePictureError as fault:
        return Cell(column=column, text=f"{name or 'The picture'} {fault}", is_prose=False)


def _cell_text(cell: object) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    text = f"{cell:.8g}" if isinstance(cell, float) else str(cell)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"
