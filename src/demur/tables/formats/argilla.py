"""Argilla's records, nested or flat, as a line for each response to one question."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from demur._core.errors import InputError
from demur.tables.formats.base import Record

RECORD = "id"
ANNOTATOR = "user_id"
SERVER_ID = "_server_id"

_NESTED = "responses"
_OF_RESPONSES = re.compile(r"responses(\..+)?|.+\.responses(\.users|\.status)?")
_OF_SUGGESTIONS = r"suggestions(\..+)?|.+\.suggestion(\.score|\.agent)?"
_OF_RECORDS = (RECORD, ANNOTATOR, SERVER_ID, "status", "inserted_at", "updated_at")
BOOKKEEPING = "|".join([_OF_RESPONSES.pattern, _OF_SUGGESTIONS, *_OF_RECORDS])
_NO_VOTE = ("draft", "discarded")


def is_record(value: Any) -> bool:
    return isinstance(value, dict) and {RECORD, SERVER_ID, "status"} <= value.keys()


def lines_of(record: Record, number: int, is_named: Callable[[str], bool]) -> list[Record]:
    """A record stays as it is unless it has responses under a column that the user named."""
    try:
        named = next(((column, votes) for column, votes in _votes_by_column(record, number) if is_named(column)), None)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"Row {number:,} is not an Argilla record, as the first is. Export them again.") from None
    if named is None:
        return [record]
    column, votes = named
    item = {key: value for key, value in record.items() if not _OF_RESPONSES.fullmatch(key)}
    return [item | {column: label, ANNOTATOR: user} for user, label in votes or [(None, None)]]


def _votes_by_column(record: Record, number: int) -> Iterator[tuple[str, list[tuple[Any, Any]]]]:
    """Each question's column, and its votes as pairs of a user and a label. Only the flat form tells of drafts."""
    for question, responses in (record.get(_NESTED) or {}).items():
        yield f"{_NESTED}.{question}", [(response[ANNOTATOR], response["value"]) for response in responses]
    for column, labels in record.items():
        if column.endswith(f".{_NESTED}") and labels:
            yield column, votes_of(labels, record[f"{column}.users"], record.get(f"{column}.status"), number=number)


def votes_of(labels: list[Any], users: list[Any], statuses: Any = None, *, number: int) -> list[tuple[Any, Any]]:
    """From the parallel lists of the flat record with this number."""
    statuses = statuses or [None] * len(labels)
    if not len(labels) == len(users) == len(statuses):
        raise InputError(f"Row {number:,} lacks a user or a status for some response. Export the records again.")
    return [
        (user, label) for user, label, status in zip(users, labels, statuses, strict=True) if status not in _NO_VOTE
    ]
