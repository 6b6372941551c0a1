"""Exports of labelling tools, which have a line for each annotation and columns that describe the work."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur.audit.table_source import Coding
from demur.jobs.job_options import Listener
from demur.jobs.roles import Roles
from demur.tables.file_source import FileSource
from demur.tables.formats import argilla, label_studio
from demur.tables.items import with_column, without_columns

_STATUS = "AssignmentStatus"
_REJECTED = "rejected"


@dataclass(frozen=True, kw_only=True)
class _Tool:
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


def as_exported(table: FileSource, roles: Roles, listener: Listener, *, takes_votes: bool) -> tuple[FileSource, Roles]:
    """The table and the roles, with what a tool's export says of its own columns. Any other table stays as it is.

    `takes_votes` is false if an option was given that is for one label a row. Each line then stays a row.
    """
    tool = next((tool for tool in _TOOLS if set(tool.marks) <= table.readings.keys()), None)
    if tool is None or roles.label is None or roles.votes:
        return table, roles
    named = {table.column(name) for name in (*roles.named.values(), *roles.scores, *roles.ignore)}
    bookkeeping = [name for name in table.readings if tool.is_bookkeeping(name) and name not in named]
    if not roles.has_votes:
        repeats = pd.Series(table.values(Coding(tool.item))).duplicated().any()
        has_other_id = roles.id is not None and table.column(roles.id) != tool.item
        if not (repeats and takes_votes) or roles.by is not None or has_other_id:
            listener.note(f"Read as {tool.name}, with a row for each line")
            return table, _by_line(roles, tool, bookkeeping, repeats=repeats)
        roles = replace(roles, item=tool.item, annotator=tool.annotator, id=None)
        bookkeeping = [name for name in bookkeeping if name not in (tool.item, tool.annotator)]
    listener.note(f"Read as {tool.name}, with a vote for each line")
    return FileSource(without_columns(_without_rejected(table, roles).table, bookkeeping)), roles


def _by_line(roles: Roles, tool: _Tool, bookkeeping: list[str], *, repeats: bool) -> Roles:
    """The lines of one item stay in one fold."""
    if repeats and roles.group is None and tool.item in bookkeeping:
        roles = replace(roles, group=tool.item)
    return replace(roles, ignore=[*roles.ignore, *(name for name in bookkeeping if name != roles.group)])


def _without_rejected(table: FileSource, roles: Roles) -> FileSource:
    if _STATUS not in table.readings:
        return table
    is_rejected = np.array([str(status).casefold() == _REJECTED for status in table.values(Coding(_STATUS))])
    if not is_rejected.any():
        return table
    assert roles.label is not None
    label = table.column(roles.label)
    kept = with_column(table.table, label, np.where(is_rejected, None, table.values(Coding(label))))  # type: ignore[call-overload]
    notice = Notice("rejected_votes", f"{is_rejected.sum():,} assignments were rejected, and count as no vote.")
    return FileSource(replace(kept, notices=[*kept.notices, notice]))
