"""The page's files, and the calls that it makes."""

import secrets
import string
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath
from typing import Any, TypeVar

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from demur._core.errors import InputError
from demur._core.interval import Interval
from demur._core.pictures import UnusablePictureError, thumbnail
from demur._core.text import name_of, percent, visible
from demur.noise.wording import says_little
from demur.review_page.desk import Desk, RowCard, Tally
from demur.review_page.tabs import ROWS_IN_HAND, OpenTabs, Refitter, reason_of
from demur.workspace.log import Entry

MOST_KEYS = 26  # more buttons than this do not fit beside a row, so the page searches instead
LONGEST_NOTE = 2_000
LONGEST_NAME = 100
MOST_REQUEST_BYTES = 32_768  # holds the longest note and name, even if JSON escapes every character

_DIGITS = "1234567890"  # as on the keyboard
_PICTURE_SIDE = 1_024  # pixels; enough to fill the page
_SEARCHED_CHARACTERS = 1_000  # of a row's cells, in the list of past answers
_FILES = {"page.html": "text/html", "page.css": "text/css"} | dict.fromkeys(
    ["page.js", "view.js", "picker.js", "tags.js", "lists.js"], "text/javascript"
)

Content = dict[str, Any]
Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class Choice:
    answer: str  # as the desk records it
    text: str
    key: str | None
    is_class: bool


_NO_CLASS = (
    Choice(answer="?", text="Cannot tell", key="?", is_class=False),
    Choice(answer="other", text="None of these", key="!", is_class=False),
)


def choices_for(classes: Sequence[str]) -> list[Choice]:
    """The classes, and then the two other answers, less any that would be recorded as a class of the same name."""
    choices = [
        Choice(answer=name, text=name_of(name), key=key, is_class=True)
        for name, key in zip(classes, _keys(classes), strict=True)
    ]
    return choices + [choice for choice in _NO_CLASS if choice.answer not in classes]


def _keys(classes: Sequence[str]) -> Sequence[str | None]:
    """A key for every class or for none. No key looks like another class, as 1 would for the first of 0 and 1."""
    names = [name.lower() for name in classes]
    if len(names) > MOST_KEYS:
        return [None] * len(names)
    if len(set(names) & {*_DIGITS, *string.ascii_lowercase}) == len(names):
        return names
    keys: list[str] = []
    if not any(_is_number(name) for name in names):
        keys += _DIGITS
    if not set(names) & set(string.ascii_lowercase):
        keys += string.ascii_lowercase
    if len(keys) < len(names):
        return [None] * len(names)
    return keys[: len(names)]


def _is_number(name: str) -> bool:
    return name.strip().lstrip("+-").replace(".", "", 1).isdecimal()


def row_content(card: RowCard) -> Content:
    return {
        "position": card.position,
        "name": visible(card.name),
        "cells": [[name_of(column), visible(text)] for column, text in card.cells],
        "pictures": [_picture_content(column, path) for column, path in card.pictures],
    }


def _picture_content(column: str, path: str) -> Content:
    try:
        return {"column": name_of(column), "source": thumbnail(path, side=_PICTURE_SIDE)}
    except UnusablePictureError as fault:  # its folder could tell the label
        return {"column": name_of(column), "fault": f"The picture {name_of(PurePath(path).name)} {fault}."}


def _answer_content(entry: Entry) -> Content:
    return {
        "position": entry.position,
        "look": entry.look,
        "final": entry.authority == "final",
        "answer": entry.answer,
        "note": visible(entry.note or ""),
        "checker": name_of(entry.checker or "unnamed"),
    }


def _progress_content(progress: Tally) -> Content:
    return {
        "answered": int(progress.answered),
        "budget": int(progress.budget),
        "changes": visible(progress.changes),
        "givenWrong": _share_content(progress.given_wrong),
        "stillWrong": _share_content(progress.still_wrong),
        "worthContinuing": bool(progress.worth_continuing),
        "advice": visible(progress.advice),
    }


def _share_content(share: Interval | None) -> Content | None:
    if share is None or says_little(share.low, share.high):
        return None
    return share._asdict() | {"text": percent(share.value), "range": f"{percent(share.low)} to {percent(share.high)}"}


def application(
    desk: Desk, tabs: OpenTabs, refitter: Refitter, *, who: str, next_command: str, lead_key: str | None = None
) -> Flask:
    """Only a tab that sends the `lead_key` sees the answers of others, and can settle a row."""
    calls = _Calls(desk, tabs, refitter, who, next_command, lead_key)
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES
    app.add_url_rule("/", view_func=_file, defaults={"name": "page.html"})
    app.add_url_rule("/static/<name>", "static", view_func=_file)
    for call in (calls.setup, calls.rows, calls.row, calls.answer, calls.undo, calls.past, calls.add, calls.leave):
        app.add_url_rule(f"/api/{call.__name__}", view_func=call, methods=["POST"])
    app.register_error_handler(Exception, _failure)
    return app


@dataclass(frozen=True)
class _Calls:
    """Each may be repeated, as the page does when it gets no reply: an answer replaces that of the same look."""

    desk: Desk
    tabs: OpenTabs
    refitter: Refitter
    who: str
    next_command: str
    lead_key: str | None

    def setup(self) -> Content:
        choices = [
            vars(choice) | {"meaning": visible(str(self.desk.meanings.get(choice.answer, "")))}
            for choice in choices_for(self.desk.classes)
            if choice.is_class or choice.answer == "?" or not self.desk.has_tags
        ]
        return {
            "title": name_of(self.desk.title),
            "choices": choices,
            "hasTags": self.desk.has_tags,
            "who": visible(self.who),
            "isLead": self._is_lead(),
            "nextCommand": visible(self.next_command),
            "longestNote": LONGEST_NOTE,
            "longestName": LONGEST_NAME,
        }

    def rows(self) -> Content:
        """Renew the tab's hold on its rows, and send it those that it lacks, with the progress."""
        checker = self._checker()
        held = [row for row in _field("held", list)[:ROWS_IN_HAND] if type(row) is int]
        going_on = _field("goingOn", bool)
        exhausted = self.refitter.exhausted.get(checker, False)  # read first, so that no row was asked about since
        waiting = self.desk.waiting(checker)
        progress = self.desk.progress()
        hand = self.tabs.deal(_tab(), checker, held=held, waiting=waiting)
        others_hold_the_rest = not hand and progress.answered < progress.budget <= progress.answered + len(waiting)
        if others_hold_the_rest or (going_on and progress.answered >= progress.budget):
            self.refitter.go_past_budget()
        cards = self.desk.cards([row for row in hand if row not in held])
        return {
            "hand": hand,
            "rows": [row_content(card) | {"look": waiting[card.position]} for card in cards],
            "waiting": len(waiting),
            "exhausted": exhausted,
            "classes": len(self.desk.classes),
            "progress": _progress_content(progress),
            "fittedAt": int(self.desk.fitted.answered),
            "refitting": self.refitter.refitting,
            "failure": self.refitter.failure and visible(self.refitter.failure),
            "last": self._last(),
        }

    def row(self) -> Content:
        (card,) = self.desk.cards([_field("position", int)])
        return row_content(card)

    def answer(self) -> Content:
        self._record(_field("answer", str), _text("note", LONGEST_NOTE))
        return {"last": self._last()}

    def undo(self) -> Content:
        self.tabs.hold(_tab(), _field("position", int))  # first, or another tab could be dealt the row
        self._record(None, "")
        return {"row": self.row(), "last": self._last()}

    def past(self) -> Content:
        """The rows that the checker has answered, with only those answers. A lead gets all, and the given labels."""
        is_lead = self._is_lead()
        by_row = defaultdict(list)
        for entry in self.desk.answers() if is_lead else self._own_answers():
            by_row[entry.position].append(_answer_content(entry))
        positions = list(by_row)
        facts = self.desk.for_lead(positions) if is_lead else [(None, False)] * len(positions)
        rows = [
            {
                "name": visible(card.name),
                "text": visible(" · ".join(text for _, text in card.cells)[:_SEARCHED_CHARACTERS]),
                "label": label,
                "disputed": is_disputed,
                "answers": by_row[card.position],
            }
            for card, (label, is_disputed) in zip(self.desk.cards(positions), facts, strict=True)
        ]
        return {"rows": rows}

    def add(self) -> Content:
        self.desk.add_class(_text("name", LONGEST_NAME))
        return self.setup()

    def leave(self) -> Content:
        self.tabs.leave(_tab())
        return {}

    def _record(self, answer: str | None, note: str) -> None:
        position, look, final = _field("position", int), _field("look", int), _field("final", bool)
        if final and not self._is_lead():
            abort(HTTPStatus.BAD_REQUEST, "Only the lead's page of `demur review --lead` can settle a row.")
        self.desk.record(position, answer, checker=self._checker(), look=look, note=note, final=final)

    def _last(self) -> Content | None:
        """The answer that an undo would withdraw."""
        for entry in self._own_answers():
            if entry.origin == "page":
                (card,) = self.desk.cards([entry.position])
                return _answer_content(entry) | {"name": visible(card.name)}
        return None

    def _own_answers(self) -> list[Entry]:
        checker, is_lead = self._checker(), self._is_lead()
        return [one for one in self.desk.answers() if one.checker == checker and (is_lead or one.authority != "final")]

    def _checker(self) -> str:
        return self.desk.known_as(_text("who", LONGEST_NAME) or self.who)

    def _is_lead(self) -> bool:
        key = _text("lead", LONGEST_NAME)
        return self.lead_key is not None and secrets.compare_digest(key.encode(), self.lead_key.encode())


def _file(name: str) -> Response:
    if name not in _FILES:
        abort(HTTPStatus.NOT_FOUND)
    return Response((files("demur.review_page") / "static" / name).read_bytes(), mimetype=_FILES[name])


def _field(name: str, kind: type[Value]) -> Value:
    body = request.get_json()
    value = body.get(name) if isinstance(body, dict) else None
    if type(value) is not kind:  # isinstance would take true for a number
        abort(HTTPStatus.BAD_REQUEST, f"The request needs {name!r}, of type {kind.__name__}.")
    return value


def _text(name: str, longest: int) -> str:
    text = _field(name, str)
    if len(text) > longest:
        abort(HTTPStatus.BAD_REQUEST, f"{name!r} has {len(text):,} characters, and may have {longest:,}.")
    return visible(text).strip()


def _tab() -> str:
    return _text("tab", LONGEST_NAME)


def _failure(error: Exception) -> tuple[Content, int]:
    if isinstance(error, HTTPException):
        return {"error": error.description}, error.code or HTTPStatus.BAD_REQUEST
    status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.INTERNAL_SERVER_ERROR
    return {"error": visible(reason_of(error))}, status
