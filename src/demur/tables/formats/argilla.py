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
_OF_SUGGESTIONS = re.compile(r"suggestions\..+|.+\.suggestion(\.score|\.agent)?")
_NO_VOTE = ("draft", "discarded")


def is_record(value: Any) -> bool:
    return isinstance(value, dict) and {RECORD, SERVER_ID, "status"} <= value.keys()


def is_bookkeeping(name: str) -> bool:
    is_answer = _OF_RESPONSES.fullmatch(name) or _OF_SUGGESTIONS.fullmatch(name)
    return bool(is_answer) or name in (RECORD, ANNOTATOR, SERVER_ID, "status")


def lines_of(record: Record, number: int, is_named: Callable[[str], bool]) -> list[Record]:
    """A record stays as it is unless it has responses under a column that the user named."""
    try:
        named = next(((column, votes) for column, votes in _votes_by_column(record) if is_named(column)), None)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"Row {number:,} is not an Argilla record, as the first is. Export them again.") from None
    if named is None:
        return [record]
    column, votes = named
    item = {key: value for key, value in record.items() if not _OF_RESPONSES.fullmatch(key)}
    return [item | {column: label, ANNOTATOR: user} for user, label in votes or [(None, None)]]


def _votes_by_column(record: Record) -> Iterator[tuple[str, list[tuple[Any, Any]]]]:
    """Each question's column, and its votes as pairs of a user and a label. Only the flat form tells of drafts."""
    for question, responses in (record.get(_NESTED) or {}).items():
        yield f"{_NESTED}.{question}", [(response[ANNOTATOR], response["value"]) for response in responses]
    for column, labels in record.items():
        if column.endswith(f".{_NESTED}") and labels:
            statuses = record.get(f"{column}.status") or [None] * len(labels)
            responses = zip(record[f"{column}.users"], labels, statuses, strict=True)
            yield column, [(user, label) for user, label, status in responses if status not in _NO_VOTE]
