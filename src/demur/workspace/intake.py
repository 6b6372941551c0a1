"""What the check sheets add to the log of answers.

A cell is a new answer only if it differs from what its sheet held when it was last read. An empty cell is none.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from demur._core.cells.spellings import not_an_answer
from demur._core.errors import InputError, Notice, listed
from demur.workspace.cells import Cells
from demur.workspace.log import LOG, Entry, History, Reading
from demur.workspace.sheet import (
    ANSWER,
    CHECK,
    FIRST_LINE,
    WORKBOOK,
    Sheet,
    Typed,
    doubtful,
    exposed,
    issue,
    moved_answers,
    read_answers,
    twins,
)
from demur.workspace.state import Audit, Source

_EMPTY = Typed(answer=None, marks=0)


@dataclass(frozen=True, kw_only=True)
class Intake:
    """Nothing of it is in the log yet."""

    since: History
    entries: Sequence[Entry]
    readings: Sequence[Reading]
    answers: Mapping[int, str]  # that count afterwards
    changes: Sequence[Notice]  # about this reading
    gaps: Sequence[Notice]  # about how the sheets differ from the log, until they are written anew
    outdated: Sequence[Notice]  # about cells that do not count


def take_in(sheets: Sequence[Sheet], history: History, audit: Audit, cells: Cells) -> Intake:
    logged = history.latest()
    # A folder of format 1, or one that has lost its log, has its answers in the saved audit.
    restored = [
        Entry(position=position, answer=answer, origin="sheet", who="unknown")
        for position, answer in audit.answers.items()
        if position not in logged
    ]
    known = replace(history, entries=[*history.entries, *restored])
    shown = {sheet: answers_in(sheet, audit.classes, audit.source) for sheet in sheets}
    new = _new_answers(shown, known, audit, cells)

    before = known.answers()
    entries = [
        Entry(position=position, answer=answer, origin="sheet")
        for position, answer in new.items()
        if answer != before.get(position)
    ]
    after = replace(known, entries=[*known.entries, *entries])
    last_read = {reading.sheet: reading.checksum for reading in history.readings}
    return Intake(
        since=history,
        entries=[*restored, *entries],
        readings=[_reading(sheet) for sheet in sheets if sheet.checksum != last_read.get(sheet.path.name)],
        answers=after.answers(),
        changes=[*_change_notices(entries, before, audit), *_unasked_notices(entries, history, audit)],
        gaps=_gap_notices(shown, after, audit),
        outdated=_outdated_notices(shown, after, audit),
    )


def with_exported(intake: Intake, exported: Sequence[Entry], notices: Sequence[Notice], audit: Audit) -> Intake:
    """With the answers of a labelling tool too, apart from those that a later answer has replaced."""
    known = replace(intake.since, entries=[*intake.since.entries, *intake.entries])
    latest = known.latest()
    differing = [one for one in exported if one.position not in latest or latest[one.position].answer != one.answer]
    # Settling a task can mean deleting its latest annotation, so the times in two exports say nothing.
    new = [
        one
        for one in differing
        if one.position not in latest or latest[one.position].origin == "export" or one.time > latest[one.position].time
    ]
    if len(new) < len(differing):
        message = f"Later answers count in place of {len(differing) - len(new):,} in the export."
        notices = [*notices, Notice("answers_outdated", message)]
    return replace(
        intake,
        entries=[*intake.entries, *new],
        answers=replace(known, entries=[*known.entries, *new]).answers(),
        changes=[*intake.changes, *_change_notices(new, intake.answers, audit), *notices],
    )


def _reading(sheet: Sheet) -> Reading:
    cells = dict(zip(sheet.positions[sheet.filled].tolist(), sheet.lines[ANSWER][sheet.filled], strict=True))
    return Reading(sheet=sheet.path.name, checksum=sheet.checksum, saved=sheet.saved, cells=cells)


def answers_in(sheet: Sheet, classes: list[str], source: Source) -> dict[int, Typed]:
    """The sheet's answers by position."""
    cells = sheet.lines[ANSWER][sheet.filled].tolist()
    positions = sheet.positions[sheet.filled].tolist()
    answers = read_answers(cells, classes)
    unknown = [line for line, typed in enumerate(answers) if typed.answer is None]
    if unknown:
        where = f"{sheet.path}: the {ANSWER} of row {source.where(positions[unknown[0]])}"
        message = not_an_answer(where, cells[unknown[0]], classes)
        if len(unknown) > 1:
            message += f" {len(unknown) - 1:,} more answers are unknown."
        if exposed(classes) or any(map(str.isdigit, "".join(classes))) or cells[unknown[0]].isupper():
            message += f" If a spreadsheet rewrote it, empty such cells and give those answers {_in_text_cells(sheet)}."
        raise InputError(message)
    shown: dict[int, Typed] = {}
    for position, typed in zip(positions, answers, strict=True):
        if shown.get(position, typed).answer != typed.answer:
            raise _conflict(position, (shown[position].answer, sheet), (typed.answer, sheet), source)
        shown[position] = typed
    return shown


def _new_answers(
    shown: Mapping[Sheet, Mapping[int, Typed]], history: History, audit: Audit, cells: Cells
) -> dict[int, str | None]:
    offers: dict[int, tuple[str | None, Sheet]] = {}
    for sheet, answers in shown.items():
        past = _SheetPast(sheet, answers, history, audit)
        past.refuse_moved()
        changed = {position: typed for position, typed in answers.items() if typed != past.held.get(position)}
        _refuse_doubtful(sheet, [position for position in changed if past.is_news(position)], audit, cells)
        for position in filter(past.may_count, changed):
            offer = (changed[position].answer, sheet)
            if offers.setdefault(position, offer)[0] != offer[0]:
                raise _conflict(position, offers[position], offer, audit.source)
    return {position: answer for position, (answer, _) in offers.items()}


class _SheetPast:
    """Tells a correction from an old answer that has come back with an old copy of the sheet."""

    def __init__(self, sheet: Sheet, shown: Mapping[int, Typed], history: History, audit: Audit) -> None:
        readings = [reading for reading in history.readings if reading.sheet == sheet.path.name]
        held = readings[-1].cells if readings else {}
        self.held = dict(zip(held, read_answers(held.values(), audit.classes), strict=True))
        self._sheet = sheet
        self._shown = shown
        self._latest = history.latest()
        self._ever = defaultdict(set)
        for entry in history.entries:
            self._ever[entry.position].add(entry.answer)
        was_read_before = any(reading.checksum == sheet.checksum for reading in history.readings)
        predates_last = bool(readings) and sheet.saved < readings[-1].saved
        self._is_old = sheet.is_as_issued or was_read_before or predates_last
        self._has_lost_some = not held.keys() <= shown.keys() or not np.isin(audit.sheet_rows, sheet.positions).all()

    def refuse_moved(self) -> None:
        if self._is_old:
            return
        positions = self._sheet.positions.tolist()
        before = [self.held.get(position, _EMPTY).answer for position in positions]
        now = [self._shown.get(position, _EMPTY) for position in positions]
        moved = moved_answers(before, [None if typed.marks else typed.answer for typed in now])
        if moved:
            raise InputError(
                f"{self._sheet.path}: {len(moved):,} answers that were taken in seem to have moved to other lines: "
                f"{listed(line + FIRST_LINE for line in moved)}. If {ANSWER} was shifted or sorted apart from the "
                f"other columns, undo that, or empty it from line {moved[0] + FIRST_LINE} down: answers that were "
                "taken in are kept. If these are corrections, add ! after each."
            )

    def is_news(self, position: int) -> bool:
        """Whether the cell would change what counts."""
        latest = self._latest.get(position)
        return (latest is None or latest.answer != self._shown[position].answer) and self.may_count(position)

    def may_count(self, position: int) -> bool:
        typed = self._shown[position]
        latest = self._latest.get(position)
        if latest is None:
            return True
        if self._is_old or (latest.origin != "sheet" and latest.time > self._sheet.saved):
            return False
        if typed.marks or typed.answer == latest.answer or typed.answer not in self._ever[position]:
            return True
        # Back to an answer that was replaced: only from a sheet that was up to date, and is whole.
        was_up_to_date = self.held.get(position, _EMPTY).answer == latest.answer
        return was_up_to_date and not self._has_lost_some


def _refuse_doubtful(sheet: Sheet, positions: list[int], audit: Audit, cells: Cells) -> None:
    """Refuse if one of these rows' answers may have been typed as another class."""
    others = twins(audit.classes)
    if not others or not positions or sheet.is_as_issued:
        return
    drawn = sheet.filled | np.isin(sheet.positions, audit.sheet_rows)
    rows = sheet.positions[drawn]
    lines = sheet.lines[drawn]
    label = audit.source.label_column
    labels = list(zip(issue(audit.source, cells, rows)[label], lines[label], strict=True)) if label in lines else []
    answers = read_answers(lines[ANSWER], audit.classes)
    in_doubt = np.isin(rows, positions) & doubtful(
        cells=lines[ANSWER].to_numpy(),
        answers=answers,
        is_text=None if sheet.answer_is_text is None else sheet.answer_is_text[drawn],
        labels=labels,
        classes=audit.classes,
    )
    if in_doubt.any():
        answer = str(answers[in_doubt.argmax()].answer)
        raise InputError(
            f"{sheet.path}: a spreadsheet saves {answer!r} and {listed(sorted(others[answer]))} alike, so "
            f"{in_doubt.sum():,} of the answers may not be as they were typed, the first in row "
            f"{audit.source.where(rows[in_doubt.argmax()])}. Empty the cells that hold "
            f"{listed(sorted({str(answers[line].answer) for line in np.flatnonzero(in_doubt)}))}, and give those "
            f"answers again {_in_text_cells(sheet)}. Answers that were taken in before are kept."
        )


def _in_text_cells(sheet: Sheet) -> str:
    with_mark = "with ! after each, which keeps it text"
    has_workbook = sheet.path.name != WORKBOOK and sheet.path.with_name(WORKBOOK).is_file()
    return f"in {WORKBOOK}, or {with_mark}" if has_workbook else with_mark


def _conflict(
    position: int, first: tuple[str | None, Sheet], second: tuple[str | None, Sheet], source: Source
) -> InputError:
    return InputError(
        f"Row {source.where(position)} is answered {first[0]!r} in {first[1].path} and {second[0]!r} in "
        f"{second[1].path}. Make them agree, or keep only one of the two."
    )


def _change_notices(entries: Iterable[Entry], before: Mapping[int, str], audit: Audit) -> list[Notice]:
    changed = [entry for entry in entries if entry.position in before]
    if not changed:
        return []
    first = changed[0]
    message = (
        f"Answers changed: {len(changed):,}, such as row {audit.source.where(first.position)} from "
        f"{before[first.position]!r} to {first.answer!r}. The new ones count, and {LOG} keeps both."
    )
    return [Notice("answers_changed", message)]


def _unasked_notices(entries: Iterable[Entry], history: History, audit: Audit) -> list[Notice]:
    asked = {*audit.sheet_rows.tolist(), *(ask.position for ask in history.asks)}
    unasked = [entry.position for entry in entries if entry.position not in asked]
    if not unasked:
        return []
    message = (
        f"Answers for rows that were not asked about: {len(unasked):,}, such as row {audit.source.where(unasked[0])}. "
        "They correct those rows, and count in no sample."
    )
    return [Notice("answers_unasked", message)]


def _gap_notices(shown: Mapping[Sheet, Mapping[int, Typed]], history: History, audit: Audit) -> list[Notice]:
    """How the sheets that a person has worked in differ from the log."""
    sheets = [sheet for sheet in shown if not sheet.is_as_issued] or list(shown)
    names = " and ".join(sheet.path.name for sheet in sheets) or CHECK
    latest = history.latest()
    answers = history.answers()
    present = {position for sheet in sheets for position in sheet.positions.tolist()}
    notices = []

    gone = [position for position in audit.sheet_rows.tolist() if position not in present]
    if gone:
        answered = sum(position in answers for position in gone)
        kept = f" Your earlier answers for {answered:,} of them still count." if answered else ""
        message = (
            f"{len(gone):,} of the issued rows are missing from {names}, such as row {audit.source.where(gone[0])}."
            f"{kept} `demur verify --more` puts them back."
        )
        notices.append(Notice("check_rows_missing", message))

    unshown = present.difference(*(shown[sheet] for sheet in sheets))
    emptied = [position for position in answers if position in unshown and latest[position].origin == "sheet"]
    if emptied:
        message = (
            f"Answers that were taken in earlier still count, though their cells in {names} are empty: "
            f"{len(emptied):,}, such as row {audit.source.where(emptied[0])}. To take one back, answer ? in its place. "
            "`demur verify --more` writes them in again."
        )
        notices.append(Notice("answers_kept", message))

    return notices


def _outdated_notices(shown: Mapping[Sheet, Mapping[int, Typed]], history: History, audit: Audit) -> list[Notice]:
    answers = history.answers()
    notices = []
    for sheet in (sheet for sheet in shown if not sheet.is_as_issued):
        outdated = [position for position, typed in shown[sheet].items() if typed.answer != answers.get(position)]
        if outdated:
            first = outdated[0]
            now = repr(answers[first]) if first in answers else "withdrawn"
            message = (
                f"Later answers count in place of {len(outdated):,} in {sheet.path.name}: row "
                f"{audit.source.where(first)} has {shown[sheet][first].answer!r} there, and is now {now}. To make the "
                "sheet's answer count, type it with one more ! after it."
            )
            notices.append(Notice("answers_outdated", message))
    return notices
