"""Rows to check as tasks for Label Studio, and its export of them as answers."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.lists import list_in
from demur._core.errors import InputError, Notice, quoted
from demur._core.files import is_signed, set_aside, sign, staged
from demur.survey.looks import Authority
from demur.tables.formats.base import Request
from demur.tables.formats.label_studio import ANNOTATOR, UPDATED
from demur.tables.reading import naming, read_cells
from demur.workspace.intake import kept_notice
from demur.workspace.log import Entry, History, Seat
from demur.workspace.sheet import SheetForm, look_mark, picture_address, row_signature
from demur.workspace.state import ANSWER, KEY

_KEY = re.compile(r"p(\d{1,18})(?:\.(\d{1,4}))?-[0-9a-f]{12}")
_KEY_DIGITS = 12
_INTERFACE = "a labelling interface"
_PICTURE_SIDE = 512  # pixels; each picture travels inside its task, so that Label Studio needs no access to the files
_CHOICES_AT_A_GLANCE = 12  # more of them go in a list that can be searched


@dataclass(frozen=True, eq=False)
class Tasks:
    """Each task has a key that names its row, its look and its audit, so that no answer can go to another."""

    form: SheetForm
    authority: Authority = "fallible"

    def write(self, path: Path, seats: Sequence[Seat]) -> list[Notice]:
        """The tasks, and beside them the labelling interface. They show neither the given label nor any guess."""
        tasks = [{"data": data} for data in self._task_data(seats)]
        interface = interface_path(path)
        with staged(path.parent) as stage:
            (stage / path.name).write_text(json.dumps(tasks, indent=1) + "\n", encoding="ascii")
            new = stage / interface.name
            new.write_bytes(self._interface())
            sign(new, _INTERFACE)
            is_edited = interface.exists() and not is_signed(interface, _INTERFACE)
            if is_edited and interface.read_bytes() != new.read_bytes():
                return [kept_notice(interface, set_aside(interface))]
        return []

    def new_entries(self, path: Path, history: History, *, encoding: str | None) -> tuple[list[Entry], list[Notice]]:
        """What an export as JSON, JSON-MIN or CSV adds to the history. Each annotator is a checker."""
        with naming(str(path)):
            exported = sorted(self._annotations(path, encoding), key=lambda entry: entry.time)
        logged = {entry.seat: entry for entry in history.entries if entry.authority != "final"}
        entries = []
        outdated = 0
        for seat, entry in {entry.seat: entry for entry in exported}.items():
            own, unnamed = logged.get(seat), logged.get(Seat(seat.position))
            if own is not None and own.answer == entry.answer:
                continue
            if own is not None and own.time > entry.time:
                outdated += 1
            elif unnamed is not None and unnamed.authority == "right" and unnamed.time >= entry.time:
                outdated += unnamed.answer != entry.answer
            else:
                entries.append(entry)
        message = f"Later answers count in place of {outdated:,} in the export."
        return entries, [Notice("answers_outdated", message)] if outdated else []

    def _key(self, position: int, look: int) -> str:
        return f"p{position}{look_mark(look)}-{row_signature(str(self.form.identity), position)[:_KEY_DIGITS]}"

    def _task_data(self, seats: Sequence[Seat]) -> Iterator[dict[str, str]]:
        positions = np.array([seat.position for seat in seats], int)
        source = self.form.source
        rows = self.form.cells.including(positions).frame(positions)
        paths = source.pictures(rows, positions).values()
        shown = rows.drop(columns=source.telling_columns)
        for line, ((position, _, look), cells) in enumerate(zip(seats, shown.to_numpy(), strict=True)):
            named = (f"{name}: {cell}" for name, cell in zip(shown, cells, strict=True))
            pictures = {
                _picture_field(turn): picture_address(own[line], _PICTURE_SIDE) for turn, own in enumerate(paths)
            }
            yield {
                "text": cells[0] if len(cells) == 1 else "\n".join(named),
                **pictures,
                KEY: self._key(position, look),
            }

    def _interface(self) -> bytes:
        view = ElementTree.Element("View")
        for field in map(_picture_field, range(len(self.form.source.picture_folders))):
            ElementTree.SubElement(view, "Image", name=field, value=f"${field}", maxWidth=f"{_PICTURE_SIDE}px")
        ElementTree.SubElement(view, "Text", name="text", value="$text")
        answers = self.form.vocabulary.choices
        layout = "select" if len(answers) > _CHOICES_AT_A_GLANCE else "vertical"
        choices = ElementTree.SubElement(view, "Choices", name=ANSWER, toName="text", required="true", layout=layout)
        if self.form.vocabulary.has_tags:
            choices.set("choice", "multiple")
        for answer in answers:
            # Label Studio reads $name as a field of the task. It shows the value, and exports the alias.
            ElementTree.SubElement(
                choices, "Choice", value=answer.replace("$", "\N{FULLWIDTH DOLLAR SIGN}"), alias=answer
            )
        ElementTree.indent(view)
        return ElementTree.tostring(view, encoding="utf-8") + b"\n"

    def _annotations(self, path: Path, encoding: str | None) -> Iterator[Entry]:
        if holds_only_tasks(path):
            raise InputError("No task has an answer. These are the tasks themselves; export them from Label Studio.")
        lines = read_cells(path, Request(wanted=[KEY], encoding=encoding)).map(as_text)
        if self.form.vocabulary.has_tags:
            lines = _with_listed_choices(lines)
        if ANSWER not in lines:
            raise InputError(f"No task has an answer called {ANSWER}. Label them in the interface that demur wrote.")
        lines = lines[lines[ANSWER] != ""]
        answers, is_unknown = self.form.vocabulary.match(lines[ANSWER])
        for line, answer, unknown in zip(lines.to_dict("records"), answers, is_unknown, strict=True):
            position, look = self._task(line[KEY])
            if unknown:
                where = f"The answer for row {self.form.where(position)}"
                raise InputError(self.form.vocabulary.refusal(where, line[ANSWER]))
            who = f"Label Studio user {line.get(ANNOTATOR, '')}".strip()
            yield Entry(
                position=position,
                answer=answer,
                origin="export",
                checker=who,
                look=look,
                authority=self.authority,
                who=who,
                time=_time(line),
            )

    def _task(self, key: str) -> tuple[int, int]:
        """Its position and its look."""
        found = _KEY.fullmatch(key)
        if found is None or key != self._key(int(found[1]), int(found[2] or 0)):
            raise InputError(
                f"The task with the {KEY} {quoted(key)} is not one of this audit's. Take it in at its own audit's "
                "folder, and keep one project in Label Studio for each audit."
            )
        return int(found[1]), int(found[2] or 0)


def interface_path(tasks: Path) -> Path:
    return tasks.with_suffix(".xml")


def is_export(path: Path) -> bool:
    """Whether it has tasks in it, and so is no copy of a sheet."""
    with naming(str(path)):
        return path.suffix.lower() == ".json" or bool(_KEY.search(path.read_bytes().decode("latin-1")))


def holds_only_tasks(path: Path) -> bool:
    """Whether it is a file that `Tasks.write` wrote, and so may be written over."""
    try:
        return all(task.keys() == {"data"} and KEY in task["data"] for task in json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, AttributeError):
        return False


def _with_listed_choices(lines: pd.DataFrame) -> pd.DataFrame:
    """JSON-MIN and CSV put several choices in a record, which the reader of JSON has taken apart."""

    def listed(text: str) -> str:
        match list_in(text):
            case [{"choices": list(choices)}]:
                return json.dumps(choices) if choices else ""
        return text

    columns = lines.columns.intersection([ANSWER, f"{ANSWER}.choices"])
    return lines.assign(**{ANSWER: lines[columns].map(listed).sum(axis=1)}) if len(columns) else lines


def _picture_field(turn: int) -> str:
    return f"picture_{turn + 1}"


def _time(line: Mapping[str, str]) -> datetime:
    """When it was last edited, or else now."""
    time = pd.to_datetime(line.get(UPDATED), utc=True, errors="coerce")
    return datetime.now(UTC) if pd.isna(time) else time.to_pydatetime().astimezone(UTC)
