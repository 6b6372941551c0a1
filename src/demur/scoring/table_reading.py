"""How the default learners read a user's table and get its pretrained vectors, in training and afterwards."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from demur._core.cells.kinds import kind_of
from demur._core.cells.parsing import Reading, is_typed, may_hold_strings, read_frame, read_like
from demur._core.errors import Argument, InputError, Notice, listed, quoted
from demur._core.pictures import holds_picture_addresses, holds_pictures
from demur.pretrained.column_vectors import EmbeddedTable, embed_column, with_table
from demur.pretrained.identity import Choice, Embed, Medium, Pretrained
from demur.scoring.blend import Blend
from demur.scoring.columns import LONGEST_TEXT, CategoryEncoder, TextEncoder
from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table, evenly_spaced, has_no_columns

_ROWS_FOR_UNSEEN = 2_000  # enough to tell whether most of a column is unseen

_MOST_PICTURES_NAMED = 20  # in a warning, which must still fit on a screen


def training_table(X: Any) -> tuple[Any, dict[str, Reading], list[Notice]]:
    """X with its strings parsed, how the numbers and dates among them were written, and notices."""
    if isinstance(X, EmbeddedTable):
        table, readings, notices = training_table(X.table)
        return with_table(X, table), readings, [*X.notices, *notices]
    table = as_table(X)
    if not isinstance(table, pd.DataFrame) or has_no_columns(table):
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
        "pass --embed, or embed=True."
    )
    return [Notice("pictures_not_read", message)] if columns else []


def _unseen_notices(examples: Mapping[str, str]) -> list[Notice]:
    message = (
        f"Most cells in {listed(examples)} hold a category that training saw once or never, such as "
        f"{listed(list(examples.values())[:1])}. The model treats them as unknown. "
        "If they are spelled or coded differently, convert them."
    )
    return [Notice("unseen_categories", message)] if examples else []


def embedded(X: Any, embed: Embed, n_jobs: int | None = None) -> Any:
    """X as an `EmbeddedTable`, or as it is if nothing is asked for or it is one already."""
    choice = Choice.of(embed)
    if not choice or isinstance(X, EmbeddedTable):
        return X
    table = as_table(X)
    if not isinstance(table, pd.DataFrame):
        raise InputError(Argument("embed"), " needs texts or pictures, and X is a sparse matrix. Pass the texts.")
    media = media_of(table)
    models = choice.models(set(media.values()))
    found = _with_vectors(table, {name: models[one] for name, one in media.items() if one in models}, n_jobs)
    for name, column in found.columns.items():
        if column.model.medium == "picture" and not column.present.any():
            raise InputError(f"No picture in the column {quoted(name)} can be used. {found.notices[0].message}")
    return replace(found, notices=(*found.notices, *_unread_notices(table, media)))


def embedded_like(table: Any, models: Mapping[str, Pretrained], embed: Embed, n_jobs: int | None = None) -> Any:
    """New rows, with vectors by the very models that training had for these columns.

    A name in `embed` says where such a model is now.
    """
    if not models or not all(name in getattr(table, "columns", ()) for name in models):
        return table  # the encoder refuses a table that lacks a column
    present = {model: Choice.of(embed).place_of(model) for model in set(models.values())}
    return _with_vectors(table, {name: present[model] for name, model in models.items()}, n_jobs)


def check_default_learners(embed: Embed, learner: Any, argument: str) -> None:
    """A user's own learner gets X as it came, and so would never see the vectors."""
    if learner is not None and Choice.of(embed):
        raise InputError(
            f"embed gives features to demur's own learners, and {argument} replaces those. Leave out one of the two."
        )


def media_of(table: pd.DataFrame) -> dict[str, Medium]:
    """The columns that a pretrained model can read."""
    pictures = [name for name, cells in table.items() if holds_pictures(cells)]
    others, _, _ = read_frame(table.drop(columns=pictures))  # so that dates in words are not taken for text
    texts = [name for name, cells in others.items() if kind_of(cells) == "text" and not holds_picture_addresses(cells)]
    return {name: "picture" if name in pictures else "text" for name in table if name in pictures or name in texts}


def _with_vectors(table: pd.DataFrame, models: Mapping[str, Pretrained], n_jobs: int | None) -> EmbeddedTable:
    columns = {}
    notices = []
    for name, model in models.items():
        columns[name], faults = embed_column(table[name], model, n_jobs)
        if faults:
            notices.append(_fault_notice(table[name], faults))
    return EmbeddedTable.of(table, columns, tuple(notices))


def _fault_notice(cells: pd.Series, faults: Mapping[int, str]) -> Notice:
    def name_of(row: int) -> str:
        return f"the one at position {row:,}" if isinstance(cells.iloc[row], bytes) else quoted(str(cells.iloc[row]))

    named = [f"{name_of(row)} {faults[row]}" for row in list(faults)[:_MOST_PICTURES_NAMED]]
    rest = f"; and {len(faults) - len(named):,} more" if len(faults) > len(named) else ""
    message = (
        f"{len(faults):,} of {len(cells):,} rows are judged without their picture in {quoted(cells.name)}: "
        f"{'; '.join(named)}{rest}."
    )
    return Notice("unusable_pictures", message)


def _unread_notices(table: pd.DataFrame, media: Mapping[str, Medium]) -> list[Notice]:
    addresses = [name for name, cells in table.items() if holds_picture_addresses(cells)]
    if addresses:
        message = (
            f"The column {listed(addresses)} holds the web addresses of pictures, which demur does not fetch. "
            "Download the pictures, and give their paths."
        )
        return [Notice("pictures_not_read", message)]
    message = (
        "No column holds free text or the paths of pictures, so no pretrained model was used. A column with few "
        "different cells, or with single words, is read as categories."
    )
    return [] if media else [Notice("nothing_to_embed", message)]
