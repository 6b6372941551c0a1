"""The page's files, and the calls that it makes."""

from http import HTTPStatus
from importlib.resources import files
from typing import TypeVar

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from demur._core.errors import InputError
from demur._core.text import name_of, visible
from demur.jobs.review_desk import ReviewDesk
from demur.review_page.answer_keys import choices_for
from demur.review_page.open_tabs import ROWS_IN_HAND, AnsweredElsewhere, OpenTabs
from demur.review_page.page_content import Content, last_content, progress_content, row_content
from demur.review_page.refitter import Refitter, reason_of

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


def application(desk: ReviewDesk, tabs: OpenTabs, refitter: Refitter, *, who: str, next_command: str) -> Flask:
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
    def __init__(self, desk: ReviewDesk, tabs: OpenTabs, refitter: Refitter, *, who: str, next_command: str) -> None:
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
        progress = self._refitter.progress()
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
        card = self._tabs.undo(tab, _field("position", int), who=self._checker())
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
