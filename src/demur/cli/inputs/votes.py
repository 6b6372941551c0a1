"""Tables of votes: a column for each annotator, a line for each vote, or the export of a labelling tool.

Each becomes a table with a row for each item, whose column of labels waits for the votes to be combined.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from demur._core.cells.kinds import kind_of
from demur._core.cells.parsing import Reading
from demur._core.cells.relabelling import free_names
from demur._core.cells.spellings import fold, read_labels, trimmed_texts
from demur._core.errors import InputError, Notice, Position, listed, quoted
from demur._core.rows import FileRows
from demur._core.votes import Votes, VoteTable, table_of
from demur.cli.console import note
from demur.cli.inputs.classes import MOST_COLUMNS_NAMED
from demur.cli.options import Roles
from demur.tables.formats import argilla, label_studio
from demur.tables.reading import Table

# How R, pandas, SQL and spreadsheets write a gap, of which a table of votes has many.
_NO_VOTE = frozenset({"na", "nan", "<na>", "null", "#n/a", "\\n"})
_MOST_TALLIED = 4  # classes named in an item's tally
# A column describes the votes and not the items, such as the time that each took, if it differs within more than this
# share of the items that have several lines. A few differences are slips, such as a text that was mended.
_MOST_DIFFERING = 0.05
_STATUS = "AssignmentStatus"
_REJECTED = "rejected"


@dataclass(frozen=True, kw_only=True)
class _Tool:
    """Its exports have a line for each annotation, and columns that describe the work."""

    name: str
    item: str
    annotator: str
    marks: Collection[str]  # columns that all of its exports have
    is_bookkeeping: Callable[[str], bool]


_OF_LABEL_STUDIO = (label_studio.TASK, *label_studio.OF_ANNOTATION)
_TOOLS = (
    _Tool(
        name="a Label Studio export",
        item=label_studio.TASK,
        annotator=label_studio.ANNOTATOR,
        marks=_OF_LABEL_STUDIO,
        is_bookkeeping=lambda name: name in _OF_LABEL_STUDIO,
    ),
    _Tool(
        name="an Argilla export",
        item=argilla.RECORD,
        annotator=argilla.ANNOTATOR,
        marks=(argilla.RECORD, argilla.ANNOTATOR, argilla.SERVER_ID),
        is_bookkeeping=argilla.is_bookkeeping,
    ),
    _Tool(
        name="an MTurk batch",
        item="HITId",
        annotator="WorkerId",
        marks=("HITId", "WorkerId", _STATUS),
        # A worker's other answers are no more a part of the item than the time that they took.
        is_bookkeeping=lambda name: not name.startswith("Input."),
    ),
)


def as_exported(table: Table, roles: Roles, *, takes_votes: bool) -> tuple[Table, Roles]:
    """The table and the roles, with what a tool's export says of its own columns. Any other table stays as it is.

    `takes_votes` is false if an option was given that is for one label a row. Each line then stays a row.
    """
    tool = next((tool for tool in _TOOLS if set(tool.marks) <= table.readings.keys()), None)
    if tool is None or roles.label is None or roles.votes:
        return table, roles
    label = table.column(roles.label)
    named = {table.column(name) for name in (*roles.columns, *roles.ignore)}
    bookkeeping = [name for name in table.readings if tool.is_bookkeeping(name) and name not in named]
    if not roles.has_votes:
        repeats = pd.Series(trimmed_texts(table.cells_of(tool.item))).duplicated().any()
        has_other_id = roles.id is not None and table.column(roles.id) != tool.item
        if not (repeats and takes_votes) or roles.by is not None or has_other_id:
            note(f"Read as {tool.name}, with a row for each line")
            return table, _by_line(roles, tool, bookkeeping, repeats=repeats)
        roles = replace(roles, item=tool.item, annotator=tool.annotator, id=None)
        bookkeeping = [name for name in bookkeeping if name not in (tool.item, tool.annotator)]
    note(f"Read as {tool.name}, with a vote for each line")
    return _without_columns(_without_rejected(table, label), bookkeeping), roles


def _by_line(roles: Roles, tool: _Tool, bookkeeping: list[str], *, repeats: bool) -> Roles:
    """The lines of one item stay in one fold."""
    if repeats and roles.group is None and tool.item in bookkeeping:
        roles = replace(roles, group=tool.item)
    return replace(roles, ignore=[*roles.ignore, *(name for name in bookkeeping if name != roles.group)])


def _without_rejected(table: Table, label: str) -> Table:
    if _STATUS not in table.readings:
        return table
    is_rejected = np.array([str(status).casefold() == _REJECTED for status in trimmed_texts(table.cells_of(_STATUS))])
    if not is_rejected.any():
        return table
    votes = trimmed_texts(table.cells_of(label))
    votes[is_rejected] = None
    notice = Notice("rejected_votes", f"{is_rejected.sum():,} assignments were rejected, and count as no vote.")
    return replace(with_column(table, label, votes), notices=[*table.notices, notice])


def read_votes(table: Table, roles: Roles) -> tuple[Table, Roles, Votes]:
    """The table of items, the parts that its columns play, and the votes."""
    if roles.votes:
        names = [table.column(name) for name in roles.votes]
        labels, notices = _read_votes(np.concatenate([trimmed_texts(table.cells_of(name)) for name in names]))
        votes = Votes(pd.DataFrame(labels.reshape(len(names), -1).T, columns=names, dtype=object))
        (label,) = free_names(["label"], table.readings)
        roles = replace(roles, label=label)
    else:
        item, annotator, label = (table.column(str(name)) for name in (roles.item, roles.annotator, roles.label))
        labels, notices = _read_votes(trimmed_texts(table.cells_of(label)))
        codes = pd.factorize(_filled(table, item, needed=True))[0]
        annotators = _filled(table, annotator, needed=~pd.isna(labels))  # a task that nobody took has none
        votes = Votes.from_long(codes, annotators, labels)
        (tally,) = free_names(["votes"], table.readings)
        ignored = list(map(table.column, roles.ignore))
        table = _by_item(table, codes, left_out={annotator, label}, exact=set(map(table.column, roles.columns)))
        table = with_column(table, tally, _tallies(table_of(votes)))
        ignored = [name for name in ignored if name in table.readings]
        roles = replace(roles, label=label, id=item, item=None, annotator=None, tally=tally, ignore=ignored)
    table = with_column(table, label, np.full(len(table.frame), None))
    return replace(table, notices=[*table.notices, *notices]), roles, votes


def _read_votes(cells: np.ndarray) -> tuple[np.ndarray, list[Notice]]:
    """Class names, None for no vote, and notices."""
    gaps = [cell for cell in pd.unique(cells) if cell is not None and fold(cell) in _NO_VOTE]
    labels, notices = read_labels(np.where(pd.Series(cells, dtype=object).isin(gaps), "", cells))
    if gaps:
        notices.append(
            Notice("abstentions", f"The value {listed(gaps)} was read as no vote. If it is a class, rename it.")
        )
    return labels, notices


def _filled(table: Table, column: str, *, needed: np.ndarray | bool) -> np.ndarray:
    """The column's cells, which may be empty only where they are not needed."""
    values = trimmed_texts(table.cells_of(column))
    is_empty = pd.isna(values)
    if (is_empty & needed).any():
        row = Position(int((is_empty & needed).argmax()))
        raise InputError(f"column {column!r} is empty in ", row, ". Fill it in, or remove that line.")
    return np.where(is_empty, "", values)


def _tallies(table: VoteTable) -> np.ndarray:
    """Each item's votes in words, such as "cat: 3, dog: 1"."""
    distinct, index = np.unique(table.tally(table.weight), axis=0, return_inverse=True)

    def in_words(tally: np.ndarray) -> str:
        leading = np.argsort(-tally, kind="stable")[: np.count_nonzero(tally)]
        parts = [f"{table.classes[k]}: {round(tally[k], 2):g}" for k in leading[:_MOST_TALLIED]]
        return ", ".join([*parts, "…"] if len(leading) > _MOST_TALLIED else parts)

    return np.array([in_words(tally) for tally in distinct], dtype=object)[index]


def _by_item(table: Table, item: np.ndarray, *, left_out: Collection[str], exact: Collection[str]) -> Table:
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
        codes = pd.factorize(trimmed_texts(cells))[0]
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
    dropped = [name for name in table.readings if name not in readings and name not in left_out]
    if dropped:
        note(f"Left out, since they differ within an item: {listed(dropped, MOST_COLUMNS_NAMED)}")
    return replace(
        table,
        frame=pd.DataFrame(columns),
        readings=readings,
        file_rows={" + ".join(FileRows.of(table.file_rows).counts): len(lines)},
        written=[pd.DataFrame(written)],
    )


def _conflict(table: Table, name: str, first: int, second: int) -> InputError:
    cells = table.cells_of(name)
    files = FileRows.of(table.file_rows)
    return InputError(
        f"{table.name}: column {name!r} has {quoted(cells.iloc[first])} in row {files.where(first)} and "
        f"{quoted(cells.iloc[second])} in row {files.where(second)}, which are the same item. Give each item one value."
    )


def with_column(table: Table, name: str, texts: np.ndarray) -> Table:
    """The table with a column of words, in place of any of that name or else at its end."""
    cells = pd.Series(texts, dtype=object).fillna("")
    ends = np.cumsum([len(part) for part in table.written])
    written = [
        part.assign(**{name: cells.iloc[end - len(part) : end].set_axis(part.index)})
        for part, end in zip(table.written, ends, strict=True)
    ]
    frame = table.frame.assign(**{name: cells.set_axis(table.frame.index)})
    return replace(table, frame=frame, readings={**table.readings, name: Reading("category")}, written=written)


def _without_columns(table: Table, names: Collection[str]) -> Table:
    readings = {name: reading for name, reading in table.readings.items() if name not in names}
    written = [part[list(readings)] for part in table.written]
    return replace(table, frame=table.frame[list(readings)], readings=readings, written=written)
