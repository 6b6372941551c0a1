"""The page's files, and the calls that it makes."""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from importlib.resources import files
from typing import Any, TypeVar

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from demur._core.errors import InputError
from demur._core.interval import Interval
from demur._core.pictures import UnusablePictureError, thumbnail
from demur._core.text import name_of, percent, visible
from demur.review_page.desk import Desk, RowCard, Tally
from demur.review_page.tabs import ROWS_IN_HAND, AnsweredElsewhere, Given, OpenTabs, Refitter, reason_of

MOST_KEYS = 26  # more buttons than this do not fit beside a row, so the page searches instead

_DIGITS = "1234567890"  # as on the keyboard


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


Content = dict[str, Any]

_PICTURE_SIDE = 1_024  # pixels; enough to fill the page


def row_content(card: RowCard) -> Content:
    content: Content = {
        "position": card.position,
        "name": visible(card.name),
        "cells": [[name_of(column), visible(text)] for column, text in card.cells],
        "pictures": [_picture_content(column, path) for column, path in card.pictures],
        "measures": card.measures,
        "note": visible(card.note),
    }
    if not card.measures:
        content["given"] = None if card.given_label is None else name_of(card.given_label)
        content["guess"] = None if card.guess is None else name_of(card.guess)
    return content


def _picture_content(column: str, path: str) -> Content:
    try:
        return {"column": name_of(column), "source": thumbnail(path, side=_PICTURE_SIDE)}
    except UnusablePictureError as fault:
        return {"column": name_of(column), "fault": f"The picture {fault}."}


def last_content(given: Given | None, texts: dict[str, str]) -> Content | None:
    """`texts` has the wording of each answer."""
    if given is None:
        return None
    return {
        "position": given.position,
        "name": visible(given.row_name),
        "answer": texts[given.answer],
        "note": given.note,
    }


def progress_content(progress: Tally) -> Content:
    return {
        "answered": int(progress.answered),
        "budget": int(progress.budget),
        "corrected": int(progress.corrected),
        "relabelled": int(progress.relabelled),
        "givenWrong": _share_content(progress.given_wrong),
        "stillWrong": _share_content(progress.still_wrong),
        "worthContinuing": bool(progress.worth_continuing),
        "advice": visible(progress.advice),
    }


def _share_content(share: Interval | None) -> Content | None:
    if share is None:
        return None
    return {
        "value": float(share.value),
        "low": float(share.low),
        "high": float(share.high),
        "text": percent(share.value),
        "range": f"{percent(share.low)} to {percent(share.high)}",
    }


Value = TypeVar("Value")

LONGEST_NOTE = 2_000
LONGEST_NAME = 100
MOST_REQUEST_BYTES = 32_768  # holds the longest note and name, even if JSON escapes every character

_FILES = {
    "page.html": "text/html",
    "page.css": "text/css",
    "page.js": "text/javascript",
    "view.js": "text/javascript",
    "picker.js": "text/javascript",
}


def application(desk: Desk, tabs: OpenTabs, refitter: Refitter, *, who: str, next_command: str) -> Flask:
    calls = _Calls(desk, tabs, refitter, who=who, next_command=next_command)
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES
    app.add_url_rule("/", view_func=_file, defaults={"name": "page.html"})
    app.add_url_rule("/static/<name>", "static", view_func=_file)
    for call in (calls.setup, calls.rows, calls.answer, calls.undo, calls.leave):
        app.add_url_rule(f"/api/{call.__name__}", view_func=call, methods=["POST"])
    app.register_error_handler(Exception, _failure)
    return app


class _Calls:
    def __init__(self, desk: Desk, tabs: OpenTabs, refitter: Refitter, *, who: str, next_command: str) -> None:
        self._desk = desk
        self._tabs = tabs
        self._refitter = refitter
        self._who = who
        self._next_command = next_command
        self._choices = choices_for(desk.classes)
        self._texts = {choice.answer: choice.text for choice in self._choices}

    def setup(self) -> Content:
        return {
            "title": name_of(self._desk.title),
            "choices": [{"text": one.text, "key": one.key, "isClass": one.is_class} for one in self._choices],
            "who": visible(self._who),
            "nextCommand": visible(self._next_command),
            "longestNote": LONGEST_NOTE,
            "longestName": LONGEST_NAME,
        }

    def rows(self) -> Content:
        """Renew the tab's hold on its rows, and send it those that it lacks, with the progress."""
        tab = _tab()
        held = _field("held", list)[:ROWS_IN_HAND]
        going_on = _field("goingOn", bool)
        exhausted = self._refitter.exhausted  # read first, so that no row can have been asked about since
        waiting = self._desk.waiting()
        progress = self._desk.progress()
        hand = self._tabs.deal(tab, held=[row for row in held if type(row) is int], waiting=waiting)
        others_hold_the_rest = not hand and progress.answered < progress.budget <= progress.answered + len(waiting)
        if others_hold_the_rest or (going_on and progress.answered >= progress.budget):
            self._refitter.go_past_budget()
        cards = [self._desk.card(row) for row in hand if row not in held]
        return {
            "hand": hand,
            "rows": [row_content(card) for card in cards if card.answer is None],
            "waiting": len(waiting),
            "exhausted": exhausted,
            "progress": progress_content(progress),
            "fittedAt": int(self._refitter.fitted.answered),
            "refitting": self._refitter.refitting,
            "failure": self._refitter.failure and visible(self._refitter.failure),
            "last": self._last(tab),
        }

    def answer(self) -> Content:
        """An answer comes as its place among the choices, since the page has only their visible forms."""
        tab = _tab()
        place = _field("choice", int)
        if not 0 <= place < len(self._choices):
            abort(HTTPStatus.BAD_REQUEST, f"There is no answer number {place}.")
        answer = self._choices[place].answer
        note = _text("note", LONGEST_NOTE)
        self._tabs.answer(tab, _field("position", int), answer, who=self._checker(), note=note)
        return {"last": self._last(tab)}

    def undo(self) -> Content:
        tab = _tab()
        card = self._tabs.undo(tab, _field("position", int))
        self._refitter.note_change()
        return {"row": row_content(card), "last": self._last(tab)}

    def leave(self) -> Content:
        self._tabs.leave(_tab())
        return {}

    def _last(self, tab: str) -> Content | None:
        return last_content(self._tabs.last(tab), self._texts)

    def _checker(self) -> str:
        return _text("who", LONGEST_NAME) or self._who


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
    if isinstance(error, AnsweredElsewhere):
        return {"error": "The row has an answer from elsewhere."}, HTTPStatus.CONFLICT
    status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.INTERNAL_SERVER_ERROR
    return {"error": visible(reason_of(error))}, status
