"""The check sheets of a folder: their new answers go into the log, and they are written anew when they differ from it.

The log knows every answer that each edition of a line has shown. A cell is new only if it is none of those, so an
untouched cell and an old copy of a sheet change nothing. A sheet with a correction in it gets a new edition, in which
the earlier answer can be given again.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from demur._core.errors import InputError, Notice, listed
from demur._core.files import checksum, put_in_place
from demur.survey.looks import Authority
from demur.workspace.log import LOG, AnswerLog, Entry, History, Line, Sheet
from demur.workspace.sheet import SheetForm, exposed
from demur.workspace.state import ANSWER, CHECK, WORKBOOK

_SHEET_NAME = re.compile(r"check(?:-kept-(\d+))?\.(?:csv|xlsx|xls|ods)")
# Changed answers are taken for corrections, unless these many fit a shift, or a sort, better.
_LEAST_SHIFTED = 3
_LONGEST_SHIFT = 10  # in lines
_LEAST_SORTED = 8
_LEAST_SORTED_SHARE = 0.2  # of the lines from the first change to the last


def sheet_files(folder: Path) -> list[Path]:
    """The versions that were set aside, oldest first, and then the sheets in whatever format they were saved."""
    matches = filter(None, (_SHEET_NAME.fullmatch(path.name) for path in folder.glob("check*") if path.is_file()))
    return [folder / name for _, name in sorted((float(match[1] or "inf"), match[0]) for match in matches)]


def is_set_aside(name: str) -> bool:
    return "-kept-" in name


def unread_sheets(log: AnswerLog) -> dict[Path, str]:
    """With their checksums."""
    known = log.checksums("sheets")
    unread = {}
    for path in sheet_files(log.folder):
        with suppress(FileNotFoundError):  # another command has just set it aside, and reads it
            if (own := checksum(path)) not in known:
                unread[path] = own
    return unread


class Editions:
    """What the lines of the sheets have shown so far."""

    def __init__(self, log: AnswerLog) -> None:
        self.drawn = log.checksums("drawn")
        self.sheets: dict[str, Sheet] = {}  # by checksum
        self.notes: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self.latest = 0
        self._shown: defaultdict[int, list[Line]] = defaultdict(list)  # by position, those with an answer
        self._written: defaultdict[str, list[int]] = defaultdict(list)  # the editions of each file
        for sheet in log.sheets():
            self.add(sheet)

    def add(self, sheet: Sheet) -> None:
        self.sheets[sheet.checksum] = sheet
        self.latest = max([self.latest, *(line.edition for line in sheet.lines)])
        for line in sheet.lines:
            if line.answer is not None:
                self._shown[line.position].append(line)
        if sheet.checksum in self.drawn:
            self._written[sheet.name] += [line.edition for line in sheet.lines[:1]]
        for column, notes in sheet.notes.items():
            self.notes[column].update(notes)

    def earlier(self, line: Line) -> list[Line]:
        """The answers that this line has had. One without a key may be of any edition."""
        return [one for one in self._shown[line.position] if line.edition in (0, one.edition)]

    def is_new(self, line: Line, standing: str | None) -> bool:
        """Whether its answer was typed since the line was last seen, and not in ignorance of the `standing` one."""
        earlier = self.earlier(line)
        if line.is_marked:
            return not any(one.is_marked and one.answer == line.answer for one in earlier)
        answers = {one.answer for one in earlier}
        is_replaced = any(line.edition in editions[:-1] for editions in self._written.values())
        has_missed_one = is_replaced and standing is not None and standing not in answers
        return line.answer not in answers and not has_missed_one

    def is_current(self, sheet: Sheet, history: History) -> bool:
        """Whether it has keys, shows all the issued rows with their answers, and can take any answer in any line."""
        return (
            any(line.edition for line in sheet.lines)
            and {line.position for line in sheet.lines}.issuperset(history.issued)
            and all(line.answer == history.answers.get(line.position) for line in sheet.lines)
            and all(one.answer == line.answer for line in sheet.lines for one in self.earlier(line))
        )


def new_entries(
    sheets: Sequence[Sheet], log: AnswerLog, history: History, form: SheetForm, authority: Authority
) -> list[Entry]:
    """What these unread sheets add to the history. They are in the order of `sheet_files`."""
    editions = Editions(log)
    answers = dict(history.answers)
    entries = []
    # The versions that were set aside follow one another. Those in use may have been saved in any order.
    kept = [[sheet] for sheet in sheets if is_set_aside(sheet.name)]
    for together in [*kept, [sheet for sheet in sheets if not is_set_aside(sheet.name)]]:
        offers: dict[int, tuple[str, Path]] = {}
        for sheet in together:
            path = log.folder / sheet.name
            _refuse_moved_answers(sheet, editions, path)
            for line in sheet.lines:
                if line.answer is not None and editions.is_new(line, answers.get(line.position)):
                    answer, other = offers.setdefault(line.position, (line.answer, path))
                    if answer != line.answer:
                        raise InputError(
                            f"Row {form.where(line.position)} is answered {answer!r} in {other} and {line.answer!r} "
                            f"in {path}. Make them agree, or keep only one of the two."
                        )
        new = {row: answer for row, (answer, _) in offers.items() if answer != answers.get(row)}
        entries += [
            Entry(position=row, answer=answer, origin="sheet", authority=authority) for row, answer in new.items()
        ]
        answers |= new
        for sheet in together:
            editions.add(sheet)
    return entries


def change_notices(entries: Sequence[Entry], history: History, form: SheetForm) -> Iterator[Notice]:
    """About entries that are added to the history."""
    before, after = history.answers, replace(history, entries=[*history.entries, *entries]).answers
    changed = [row for row in before if after.get(row, before[row]) != before[row]]
    if changed:
        yield Notice(
            "answers_changed",
            f"Answers changed: {len(changed):,}, such as row {form.where(changed[0])} from {before[changed[0]]!r} to "
            f"{after[changed[0]]!r}. The new ones count, and {LOG} keeps both.",
        )
    unasked = sorted(after.keys() - before.keys() - {*history.issued, *(ask.position for ask in history.asks)})
    if unasked:
        yield Notice(
            "answers_unasked",
            f"Answers for rows that were not asked about: {len(unasked):,}, such as row {form.where(unasked[0])}. "
            "They correct those rows, and count in no sample.",
        )


def renew_sheet(path: Path, log: AnswerLog, form: SheetForm, draft: Path) -> list[Notice]:
    """Write the sheet anew, unless it is current. Whatever was in its place is set aside, to be read if it is new."""
    name = path.name
    history = log.read()
    editions = Editions(log)
    old = editions.sheets.get(checksum(path)) if path.is_file() else None
    if old is not None and editions.is_current(old, history):
        return []
    fragile = exposed(form.classes) if name == CHECK else []
    answers = history.answers
    lines = [Line(row, editions.latest + 1, answers.get(row), answers.get(row) in fragile) for row in history.issued]
    form = replace(form, cells=form.cells.including(np.array(history.issued, int)))
    form.write(draft / name, lines, {column: notes for column, notes in editions.notes.items() if notes})
    new = Sheet(name=name, checksum=checksum(draft / name), lines=lines)
    with log.writing() as changes:
        changes.add_sheets([new])
        changes.add_drawn([new.checksum])
    kept = put_in_place(draft / name, path)
    notices = [kept_notice(path, copy) for copy in kept if checksum(copy) not in editions.drawn]
    if old is not None and old.checksum not in editions.drawn:
        notices += _outdated_notices(old, editions, answers, form)
    return notices


def kept_notice(path: Path, copy: Path) -> Notice:
    return Notice("file_kept", f"{path} was written anew. Your version is kept as {copy.name}.")


def exposure_notices(classes: Sequence[str]) -> list[Notice]:
    message = (
        f"A spreadsheet takes classes such as {listed(exposed(classes), 4)} for numbers, dates or formulas, and "
        f"rewrites them in {CHECK}. Fill in {WORKBOOK}, whose cells stay text."
    )
    return [Notice("classes_rewritten", message)] if exposed(classes) else []


def _outdated_notices(sheet: Sheet, editions: Editions, answers: Mapping[int, str], form: SheetForm) -> list[Notice]:
    rows = [
        line.position for line in sheet.lines if editions.earlier(line) and line.answer != answers.get(line.position)
    ]
    if not rows:
        return []
    message = (
        f"{len(rows):,} cells of {sheet.name} were emptied, or had an answer that a later one has replaced, such as "
        f"that of row {form.where(rows[0])}. The sheet now shows the answers that count. Open it again to change one, "
        "and type ? to take one back."
    )
    return [Notice("answers_outdated", message)]


def _refuse_moved_answers(sheet: Sheet, editions: Editions, path: Path) -> None:
    before = [earlier[-1].answer if (earlier := editions.earlier(line)) else None for line in sheet.lines]
    moved = moved_answers(before, [None if line.is_marked else line.answer for line in sheet.lines])
    if any(editions.is_new(sheet.lines[at], None) for at in moved):
        raise InputError(
            f"{path}: {len(moved):,} answers that were taken in seem to have moved to other lines. If "
            f"{ANSWER} was shifted or sorted apart from the other columns, undo that, or empty it: answers that were "
            "taken in are kept. If these are corrections, add ! after each."
        )


def moved_answers(before: Sequence[str | None], now: Sequence[str | None]) -> list[int]:
    """The lines whose answers changed because their column alone was shifted or sorted. None is an empty cell.

    >>> moved_answers([*"abaabbab"], [*"aaabbab", None]), moved_answers([*"abaabbab"], [*"bbaaabaa"])
    ([1, 3, 5, 6], [])
    """
    changed = [line for line in range(len(now)) if before[line] and now[line] and before[line] != now[line]]
    if len(changed) < _LEAST_SHIFTED:
        return []
    span = range(changed[0], changed[-1] + 1)
    earlier = dict(enumerate(before))
    for shift in range(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1):
        compared = [line for line in span if now[line] and earlier.get(line + shift)]
        explains_most = len(set(changed) & set(compared)) >= max(_LEAST_SHIFTED, len(changed) - abs(shift))
        if explains_most and all(now[line] == earlier[line + shift] for line in compared):
            return changed
    gained = Counter(now[line] for line in span) - Counter(before[line] for line in span)
    is_dense = len(changed) >= max(_LEAST_SORTED, _LEAST_SORTED_SHARE * len(span))
    return changed if is_dense and gained.total() <= 1 else []
