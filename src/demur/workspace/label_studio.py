"""Rows to check as tasks for Label Studio, and its export of them as answers."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import match_answers, not_an_answer, unescape
from demur._core.errors import InputError, Notice, quoted
from demur._core.files import staged
from demur._core.pictures import UnusablePictureError, thumbnail
from demur.tables.formats.label_studio import ANNOTATOR, UPDATED
from demur.tables.formats.protocols import Request
from demur.tables.reading import read_cells
from demur.tables.table import naming
from demur.workspace.cells import Cells
from demur.workspace.log import Entry
from demur.workspace.sheet import ANSWER, saved_at
from demur.workspace.sheet_writing import answer_choices
from demur.workspace.state import Audit

KEY = "demur_key"
_KEY = re.compile(r"p(\d{1,18})-[0-9a-f]+")
_KEY_DIGITS = 12
_PICTURE_SIDE = 512  # pixels; each picture travels inside its task, so that Label Studio needs no access to the files
_UNDECIDED = "?"
_CHOICES_AT_A_GLANCE = 12  # more of them go in a list that can be searched


@dataclass(frozen=True, eq=False, kw_only=True)
class Tasks:
    """Each task has a key that names its row and its audit, so that no answer can go to another."""

    audit: Audit
    cells: Cells
    identity: str

    def write(self, path: Path, positions: Sequence[int]) -> None:
        """The tasks, and beside them the labelling interface. They show neither the given label nor any guess."""
        tasks = [{"data": data} for data in self._task_data(np.array(positions, dtype=int))]
        with staged(path.parent) as stage:
            (stage / path.name).write_text(json.dumps(tasks, indent=1) + "\n", encoding="ascii")
            (stage / interface_path(path).name).write_bytes(self._interface())

    def answers(self, path: Path, *, encoding: str | None) -> tuple[list[Entry], list[Notice]]:
        """An entry for each task that was answered, in an export as JSON, JSON-MIN or CSV."""
        by_position = defaultdict(list)
        with naming(str(path)):
            for entry in self._annotations(path, encoding):
                by_position[entry.position].append(entry)
        entries = [_settled(annotations) for annotations in by_position.values()]
        split = [position for position, own in by_position.items() if len({entry.answer for entry in own}) > 1]
        if not split:
            return entries, []
        message = (
            f"Annotators differ on {len(split):,} tasks, such as row {self.audit.source.where(split[0])}. Those count "
            "as ?. Settle them in Label Studio, and export again."
        )
        return entries, [Notice("answers_differ", message)]

    def _key(self, position: int) -> str:
        return f"p{position}-{hashlib.sha256(f'{self.identity} {position}'.encode()).hexdigest()[:_KEY_DIGITS]}"

    def _task_data(self, positions: np.ndarray) -> Iterator[dict[str, str]]:
        source = self.audit.source
        shown = [name for name in source.uses if name not in source.telling_columns]
        rows = self.cells.frame(positions, source.columns).set_axis(list(source.uses), axis=1).map(unescape)
        paths = [source.pictures(name, rows[name], positions) for name in source.picture_folders]
        for line, position in enumerate(positions.tolist()):
            cells = rows.iloc[line][shown]
            text = cells.iloc[0] if len(shown) == 1 else "\n".join(f"{name}: {cell}" for name, cell in cells.items())
            pictures = {_picture_field(turn): _picture(column[line]) for turn, column in enumerate(paths)}
            yield {"text": text, **pictures, KEY: self._key(position)}

    def _interface(self) -> bytes:
        view = ElementTree.Element("View")
        for field in map(_picture_field, range(len(self.audit.source.picture_folders))):
            ElementTree.SubElement(view, "Image", name=field, value=f"${field}", maxWidth=f"{_PICTURE_SIDE}px")
        ElementTree.SubElement(view, "Text", name="text", value="$text")
        answers = answer_choices(self.audit.classes)
        layout = "select" if len(answers) > _CHOICES_AT_A_GLANCE else "vertical"
        choices = ElementTree.SubElement(view, "Choices", name=ANSWER, toName="text", required="true", layout=layout)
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
        if ANSWER not in lines:
            raise InputError(f"No task has an answer called {ANSWER}. Label them in the interface that demur wrote.")
        lines = lines[lines[ANSWER] != ""]
        answers, is_unknown = match_answers(lines[ANSWER], self.audit.classes)
        for line, answer, unknown in zip(lines.to_dict("records"), answers, is_unknown, strict=True):
            position = self._position(line[KEY])
            if unknown:
                where = f"The answer for row {self.audit.source.where(position)}"
                raise InputError(not_an_answer(where, line[ANSWER], self.audit.classes))
            who = f"Label Studio user {line.get(ANNOTATOR, '')}".strip()
            yield Entry(position=position, answer=answer, origin="export", who=who, time=_time(line, path))

    def _position(self, key: str) -> int:
        found = _KEY.fullmatch(key)
        if found is None or key != self._key(int(found[1])):
            raise InputError(
                f"The task with the {KEY} {quoted(key)} is not one of this audit's. Take it in at its own audit's "
                "folder, and keep one project in Label Studio for each audit."
            )
        return int(found[1])


def interface_path(tasks: Path) -> Path:
    return tasks.with_suffix(".xml")


def holds_only_tasks(path: Path) -> bool:
    """Whether it is a file that `Tasks.write` wrote, and so may be written over."""
    try:
        return all(task.keys() == {"data"} and KEY in task["data"] for task in json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, AttributeError):
        return False


def _picture_field(turn: int) -> str:
    return f"picture_{turn + 1}"


def _picture(path: str | None) -> str:
    with suppress(UnusablePictureError):
        return "" if path is None else thumbnail(path, side=_PICTURE_SIDE)
    return ""


def _time(line: Mapping[str, str], path: Path) -> datetime:
    """When it was last edited, or else when the export was saved."""
    time = pd.to_datetime(line.get(UPDATED), utc=True, errors="coerce")
    return saved_at(path) if pd.isna(time) else time.to_pydatetime().astimezone(UTC)


def _settled(annotations: list[Entry]) -> Entry:
    """The latest of one task's annotations, which is undecided unless they all agree."""
    latest = max(annotations, key=lambda entry: entry.time)
    agree = all(entry.answer == latest.answer for entry in annotations)
    return latest if agree else replace(latest, answer=_UNDECIDED)
