"""How the default learners read a user's table, in training and afterwards, and what they have to say about it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from demur._core.cells.kinds import kind_of
from demur._core.cells.parsing import Reading
from demur._core.cells.typed_frames import is_typed, may_hold_strings, read_frame, read_like
from demur._core.errors import Notice, listed
from demur._core.pictures import holds_pictures
from demur.pretrained.embedded_table import EmbeddedTable, with_table
from demur.scoring.blend import Blend
from demur.scoring.category_columns import CategoryEncoder
from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table, evenly_spaced
from demur.scoring.words import LONGEST_TEXT, TextEncoder

_ROWS_FOR_UNSEEN = 2_000  # enough to tell whether most of a column is unseen


def training_table(X: Any) -> tuple[Any, dict[str, Reading], list[Notice]]:
    """X with its strings parsed, how the numbers and dates among them were written, and notices."""
    if isinstance(X, EmbeddedTable):
        table, readings, notices = training_table(X.table)
        return with_table(X, table), readings, [*X.notices, *notices]
    table = as_table(X)
    if not isinstance(table, pd.DataFrame):
        return table, {}, []
    table, readings, notices = read_frame(table)
    strings = [name for name, dtype in table.dtypes.items() if may_hold_strings(dtype)]
    long = [name for name in strings if _is_cut(table[name], LONGEST_TEXT) and kind_of(table[name]) == "text"]
    pictures = [name for name in strings if holds_pictures(table[name])]
    return table, readings, [*notices, *_cut_notices(long, LONGEST_TEXT), *_picture_notices(pictures)]


def new_table(X: Any, blend: Blend) -> tuple[Any, list[Notice]]:
    """X with each column read as it was in training, and notices."""
    table = as_table(X)
    if not isinstance(table, pd.DataFrame) or is_typed(table):
        return table, []
    readings = {
        name: blend.readings.get(name, Reading(kind))
        for name, kind in blend.encoder.kinds.items()
        if kind in ("number", "date")
    }
    table = read_like(table, readings)
    return table, new_table_notices(table, blend.encoder)


def new_table_notices(table: pd.DataFrame, encoder: Encoder) -> list[Notice]:
    """What the encoder will not be able to use. A missing column is left for it to refuse."""
    notices = []
    for part in encoder.parts:
        if isinstance(part, CategoryEncoder) and all(name in table for name in part.levels):
            notices += _unseen_notices(part.mostly_unseen(table.iloc[evenly_spaced(len(table), _ROWS_FOR_UNSEEN)]))
        if isinstance(part, TextEncoder) and part.column in table and _is_cut(table[part.column], part.longest_text):
            notices += _cut_notices([part.column], part.longest_text)
    return notices


def _is_cut(cells: pd.Series, longest: int) -> bool:
    if isinstance(cells.dtype, pd.StringDtype):
        return bool((cells.str.len() > longest).any())
    return any(isinstance(cell, str) and len(cell) > longest for cell in cells.to_numpy(object))


def _cut_notices(columns: list[str], longest: int) -> list[Notice]:
    message = (
        f"Some texts in {listed(columns)} are longer than {longest:,} characters, and the rest of them is not read. "
        "If it matters, keep the part that does, or split such texts over several columns."
    )
    return [Notice("text_cut", message)] if columns else []


def _picture_notices(columns: list[str]) -> list[Notice]:
    message = (
        f"The column {listed(columns)} names pictures, which were not looked at. A pretrained model can do that: "
        'install "demur[embed]", and pass --embed, or embed=True.'
    )
    return [Notice("pictures_not_read", message)] if columns else []


def _unseen_notices(examples: Mapping[str, str]) -> list[Notice]:
    message = (
        f"Most cells in {listed(examples)} hold a category that training saw once or never, such as "
        f"{listed(list(examples.values())[:1])}. The model treats them as unknown. "
        "If they are spelled or coded differently, convert them."
    )
    return [Notice("unseen_categories", message)] if examples else []
