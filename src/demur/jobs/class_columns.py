"""Columns whose cells name classes: given labels, checked labels and predictions, however they are spelled."""

from collections.abc import Sequence

import numpy as np

from demur._core.cells.spellings import match_answers, match_labels, nearest, not_an_answer, read_labels
from demur._core.errors import InputError, Notice, listed, quoted
from demur._core.labels import sorted_classes
from demur._core.rows import FileRows
from demur.audit.table_source import Coding, TableSource, Weights
from demur.jobs.roles import Roles

_CELLS_IN_MINIATURE = 50_000


def read_classes(table: TableSource, label: str | None) -> tuple[list[str], Coding, list[Notice]]:
    """The sorted classes, how the cells name them, and notices. With no `label`, each file is one class."""
    counts = table.count_cells(label)
    meanings: dict[str, str | None] = {text: text for text in counts}
    notices: list[Notice] = []
    if label is not None:
        # In a miniature of the column, the commonest spelling of a class is still the commonest.
        shrink = max(counts.total() / _CELLS_IN_MINIATURE, 1)
        miniature = [text for text, count in counts.items() for _ in range(int(np.ceil(count / shrink)))]
        names, notices = read_labels(miniature)
        meanings = dict(zip(miniature, names.tolist(), strict=True))

    rows_by_class: dict[str, int] = {}
    for text, name in meanings.items():
        if name is not None:
            rows_by_class[name] = rows_by_class.get(name, 0) + counts[text]
    try:
        classes = sorted_classes(np.array(list(rows_by_class), dtype=object), np.array(list(rows_by_class.values())))
    except InputError as error:
        where = table.name if label is None else f"{table.name}, column {label!r}"
        raise InputError(f"{where}: {error}") from error
    return classes.tolist(), Coding(label, meanings), notices


def known_classes(table: TableSource, name: str, classes: Sequence[str], *, wanted: str) -> Coding:
    """A column in which each cell is empty or names one of these classes, which `wanted` describes."""
    column = table.column(name)
    texts = list(table.count_cells(column))
    matched, unknown = match_labels(texts, classes)
    if unknown.any():
        text = texts[unknown.argmax()]
        raise InputError(
            f"{table.name}: column {name!r} has {quoted(text)} in row {_row_of(table, column, text)}, which is not "
            f"{wanted} ({listed(classes)}). Did you mean {quoted(nearest(text, classes))}?"
        )
    return Coding(column, dict(zip(texts, matched.tolist(), strict=True)))


def codings_of(table: TableSource, roles: Roles, classes: list[str]) -> dict[str, Coding]:
    """The per-row arguments of `estimate_noise` that the options give, apart from the labels."""
    codings = {}
    if roles.group is not None:
        codings["groups"] = Coding(table.column(roles.group))
    if roles.by is not None:
        codings["by"] = Coding(table.column(roles.by))
    if roles.weight is not None:
        codings["sample_weight"] = Weights(table.column(roles.weight))
    if roles.true_labels is not None:
        codings["true_labels"] = _answers(table, roles.true_labels, classes)
    return codings


def _answers(table: TableSource, name: str, classes: list[str]) -> Coding:
    column = table.column(name)
    texts = list(table.count_cells(column))
    answers, unknown = match_answers(texts, classes)
    if unknown.any():
        text = texts[unknown.argmax()]
        where = f"{table.name}: column {name!r} in row {_row_of(table, column, text)}"
        raise InputError(f"{not_an_answer(where, text, classes)} Leave unchecked rows empty.")
    return Coding(column, dict(zip(texts, answers.tolist(), strict=True)))


def _row_of(table: TableSource, column: str, text: str) -> str:
    return FileRows.of(table.file_rows).where(table.first_position(column, text))
