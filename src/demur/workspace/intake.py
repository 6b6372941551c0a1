"""The check sheets of a folder: their new answers go into the log, and they are written anew when they differ from it.

The log knows every answer that each edition of a line has shown. A cell is new only if it is none of those, so an
untouched cell and an old copy of a sheet change nothing. A sheet with a correction in it gets a new edition, in which
the earlier answer can be given again.

Each checker has their own sheets and their own record of what those have shown. A copy of someone else's sheet may come
with answers in it already, which stay that person's.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from demur._core.errors import InputError, Notice, listed
from demur._core.files import checksum, put_in_place
from demur.review.progress import UNNAMED
from demur.survey.looks import Authority
from demur.workspace.log import LOG, AnswerLog, Entry, History, Line, Seat, Sheet
from demur.workspace.sheet import SheetForm, exposed
from demur.workspace.state import ANSWER, CHECK, WORKBOOK

_SHEET_NAME = re.compile(r"check(?:-(?P<checker>.+?))??(?:-kept-(?P<kept>\d+))?\.(?:csv|xlsx|xls|ods)", re.IGNORECASE)
_CHECKER = re.compile(r"\w+(?:[ .@'-]\w+)*")
_LONGEST_NAME = 50
# A copy was made from a version that a person filled in if it has all of that one's answers, but for one in so many.
_ANSWERS_PER_CHANGE = 10
_MOST_CHANGES = 2  # two checkers who work apart differ more often
# Changed answers are taken for corrections, unless these many fit a shift, or a sort, better.
_LEAST_SHIFTED = 3
_LONGEST_SHIFT = 10  # in lines
_LEAST_SORTED = 8
_LEAST_SORTED_SHARE = 0.2  # of the lines from the first change to the last


def sheet_files(folder: Path) -> list[Path]:
    """The versions that were set aside, oldest first, and then the sheets in whatever format they were saved."""
    matches = filter(None, (_SHEET_NAME.fullmatch(path.name) for path in folder.glob("check*") if path.is_file()))
    return [folder / name for _, name in sorted((float(match["kept"] or "inf"), match[0]) for match in matches)]


def sheet_names(checker: str | None) -> list[str]:
    return [name if checker is None else name.replace(".", f"-{checker}.") for name in (CHECK, WORKBOOK)]


def checker_of(path: Path) -> str | None:
    """The one whom a sheet, or a copy of one, is named for."""
    found = _SHEET_NAME.fullmatch(path.name)
    return path.stem if found is None else found["checker"]


def checked_name(name: str) -> str:
    """Refuses one that cannot stand in the name of a file on every system, or that demur uses itself."""
    name = name.strip()
    is_ours = name.casefold() == UNNAMED or is_set_aside(f"-{name}-".casefold())
    if is_ours or len(name) > _LONGEST_NAME or not _CHECKER.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a checker. Use up to {_LONGEST_NAME} letters and digits, with single spaces, dots "
            f"or hyphens between them, and not the words {UNNAMED} or kept."
        )
    return name


def is_set_aside(name: str) -> bool:
    return "-kept-" in name


def unread_sheets(log: AnswerLog) -> dict[Path, str]:
    """With their checksums."""
    known = log.sheets_read()
    unread = {}
    for path in sheet_files(log.folder):
        with suppress(FileNotFoundError):  # another command has just set it aside, and reads it
            if ((checker_of(path) or "").casefold(), own := checksum(path)) not in known:
                unread[path] = own
    return unread


def as_sheet_of(sheet: Sheet, checker: str | None, history: History) -> Sheet:
    """If it has lost its keys, a row's lines are taken for the looks that were issued, in order."""
    if any(line.edition for line in sheet.lines):
        return replace(sheet, checker=checker)
    looks = defaultdict(list)
    for seat in history.issued:
        if seat.checker == checker:
            looks[seat.position].append(seat.look)
    lines = [line._replace(look=own.pop(0)) if (own := looks[line.position]) else line for line in sheet.lines]
    return replace(sheet, checker=checker, lines=lines)


class Editions:
    """What the lines of the sheets have shown so far."""

    def __init__(self, log: AnswerLog) -> None:
        self.drawn = log.drawn()
        self.sheets: dict[tuple[str | None, str], Sheet] = {}  # by checker and checksum
        self.notes: defaultdict[Seat, dict[str, str]] = defaultdict(dict)  # by column
        self.latest = 0
        self._shown: defaultdict[Seat, list[Line]] = defaultdict(list)  # those with an answer
        self._owners: dict[int, str | None] = {0: None}  # whom each edition was written for
        self._written: defaultdict[str, list[int]] = defaultdict(list)  # the editions of each file
        for sheet in log.sheets():
            self.add(sheet)

    def add(self, sheet: Sheet) -> None:
        self.sheets[sheet.checker, sheet.checksum] = sheet
        self.latest = max([self.latest, *(line.edition for line in sheet.lines)])
        for line in sheet.lines:
            if line.answer is not None:
                self._shown[sheet.seat(line)].append(line)
        if sheet.checksum in self.drawn and sheet.lines and sheet.lines[0].edition not in self._owners:
            self._owners[sheet.lines[0].edition] = sheet.checker
            self._written[sheet.name].append(sheet.lines[0].edition)
        for column, position, look, text in sheet.notes:
            self.notes[Seat(position, sheet.checker, look)][column] = text

    def earlier(self, sheet: Sheet, line: Line) -> list[Line]:
        """The answers that this line has had. One without a key may be of any edition."""
        return [one for one in self._shown[sheet.seat(line)] if line.edition in (0, one.edition)]

    def is_new(self, sheet: Sheet, line: Line, standing: str | None) -> bool:
        """Whether its answer was typed since the line was last seen, and not in ignorance of the `standing` one."""
        earlier = self.earlier(sheet, line)
        if line.is_marked:
            return not any(one.is_marked and one.answer == line.answer for one in earlier)
        answers = {one.answer for one in earlier}
        is_replaced = any(line.edition in editions[:-1] for editions in self._written.values())
        has_missed_one = is_replaced and standing is not None and standing not in answers
        return line.answer not in answers and not has_missed_one

    def is_copy(self, sheet: Sheet) -> bool:
        return any(self._owners.get(line.edition, sheet.checker) != sheet.checker for line in sheet.lines)

    def inherited(self, sheet: Sheet) -> set[Line]:
        """The answers that were in someone else's sheet when this copy was made of it."""
        own = {(line.position, line.look, line.edition): line for line in sheet.lines}
        inherited: set[Line] = set()
        for version in (other for other in self.sheets.values() if other.checker != sheet.checker):
            theirs = {
                line
                for line in version.lines
                if line.answer is not None
                and (line.position, line.look, line.edition) in own
                and self._owners.get(line.edition, sheet.checker) == version.checker
            }
            kept = theirs.intersection(sheet.lines)
            allowed = min(len(theirs) // _ANSWERS_PER_CHANGE, _MOST_CHANGES)
            if version.checksum in self.drawn or len(theirs - kept) <= allowed:
                inherited |= kept
            elif all(line in kept for line in sheet.lines if line.answer is not None):  # a spare copy, since overtaken
                return kept
        return inherited

    def is_current(self, sheet: Sheet, history: History) -> bool:
        """Whether it has keys, shows all its checker's lines and answers, and can take any answer in any line."""
        issued = (seat for seat in history.issued if seat.checker == sheet.checker)
        return (
            any(line.edition for line in sheet.lines)
            and set(map(sheet.seat, sheet.lines)).issuperset(issued)
            and all(line.answer == history.seated.get(sheet.seat(line)) for line in sheet.lines)
            and all(one.answer == line.answer for line in sheet.lines for one in self.earlier(sheet, line))
        )


class Intake:
    """What some unread sheets add to the history. They are in the order of `sheet_files`.

    In a folder that `is_old`, a sheet without keys is from a release that took all answers as right.
    """

    def __init__(
        self,
        sheets: Sequence[Sheet],
        log: AnswerLog,
        history: History,
        form: SheetForm,
        *,
        authority: Authority,
        is_old: bool,
    ) -> None:
        self.entries: list[Entry] = []
        self.seats: list[Seat] = []  # that a sheet must go on showing
        self.notices: list[Notice] = []
        self._editions = Editions(log)
        self._answers = dict(history.seated)
        self._form = form
        self._authority = authority
        self._is_old = is_old
        self._right = {one.seat for entries in history.standing.values() for one in entries if one.authority == "right"}
        # The versions that were set aside follow one another. Those in use may have been saved in any order.
        in_use = defaultdict(list)
        for sheet in (sheet for sheet in sheets if not is_set_aside(sheet.name)):
            in_use[sheet.checker].append(sheet)
        steps = [*([sheet] for sheet in sheets if is_set_aside(sheet.name)), *in_use.values()]
        for together in sorted(steps, key=lambda step: (bool(step[0].checker), any(map(self._editions.is_copy, step)))):
            self._take(together)

    def _take(self, sheets: Sequence[Sheet]) -> None:
        """Of one checker."""
        offers: dict[Seat, tuple[str | None, Sheet]] = {}
        for sheet in sheets:
            for line in self._new_lines(sheet):
                answer, other = offers.setdefault(sheet.seat(line), (line.answer, sheet))
                if answer != line.answer:
                    raise InputError(
                        f"Row {self._form.where(line.position)} is answered {answer!r} in {other.name} and "
                        f"{line.answer!r} in {sheet.name}. Make them agree, or keep only one of the two."
                    )
        for seat, (answer, sheet) in offers.items():
            if answer != self._answers.get(seat):
                is_old = self._is_old and sheet.checker is None and not any(line.edition for line in sheet.lines)
                authority: Authority = "right" if is_old or seat in self._right else self._authority
                entry = Entry(**seat._asdict(), answer=answer, origin="sheet", authority=authority)
                self.entries.append(replace(entry, who=seat.checker or entry.who))
                self.seats.append(seat)
                self._answers[seat] = answer
        for sheet in sheets:
            self._editions.add(sheet)

    def _new_lines(self, sheet: Sheet) -> list[Line]:
        editions = self._editions
        _refuse_moved_answers(sheet, editions)
        inherited = editions.inherited(sheet)
        if editions.is_copy(sheet):
            self.seats += [sheet.seat(line) for line in sheet.lines if line.edition and line not in inherited]
        new = [
            line
            for line in sheet.lines
            if line.answer is not None and editions.is_new(sheet, line, self._answers.get(sheet.seat(line)))
        ]
        if count := len(inherited.intersection(new)):
            message = (
                f"{count:,} answers in {sheet.name} are in the sheet that it is a copy of, so they are not counted "
                f"again. If {sheet.checker or 'its checker'} gave them without seeing those, add ! after each."
            )
            self.notices.append(Notice("answers_outdated", message))
        return [line for line in new if line not in inherited]


def change_notices(entries: Sequence[Entry], history: History, form: SheetForm) -> Iterator[Notice]:
    """About entries that are added to the history."""
    before = history.seated
    changed = [one for one in entries if one.authority != "final" and before.get(one.seat, one.answer) != one.answer]
    if changed:
        yield Notice(
            "answers_changed",
            f"Answers changed: {len(changed):,}, such as row {form.where(changed[0].position)} from "
            f"{before[changed[0].seat]!r} to {changed[0].answer!r}. The new ones count, and {LOG} keeps both.",
        )
    unasked = sorted({one.position for one in entries if one.answer} - history.standing.keys() - history.asked)
    if unasked:
        yield Notice(
            "answers_unasked",
            f"Answers for rows that were not asked about: {len(unasked):,}, such as row {form.where(unasked[0])}. "
            "They correct those rows, and count in no sample.",
        )


def renew_sheet(path: Path, checker: str | None, log: AnswerLog, form: SheetForm, draft: Path) -> list[Notice]:
    """Write the sheet anew, unless it is current. Whatever was in its place is set aside, to be read if it is new."""
    name = path.name
    history = log.read()
    editions = Editions(log)
    old = editions.sheets.get((checker, checksum(path))) if path.is_file() else None
    if old is not None and editions.is_current(old, history):
        return []
    fragile = exposed(form.classes) if path.suffix == ".csv" else []
    seats = [seat for seat in history.issued if seat.checker == checker]
    answers = map(history.seated.get, seats)
    lines = [
        Line(seat.position, editions.latest + 1, answer, answer in fragile, seat.look)
        for seat, answer in zip(seats, answers, strict=True)
    ]
    notes: defaultdict[str, dict[tuple[int, int], str]] = defaultdict(dict)
    for seat in seats:
        for column, text in editions.notes[seat].items():
            notes[column][seat.position, seat.look] = text
    form = replace(form, cells=form.cells.including(np.array([seat.position for seat in seats], int)))
    form.write(draft / name, lines, notes)
    new = Sheet(name=name, checker=checker, checksum=checksum(draft / name), lines=lines)
    with log.writing() as changes:
        changes.add_sheets([new])
        changes.add_drawn([new.checksum])
    kept = put_in_place(draft / name, path)
    notices = [kept_notice(path, copy) for copy in kept if checksum(copy) not in editions.drawn]
    if old is not None and old.checksum not in editions.drawn:
        notices += outdated_notices(old, editions, history, form)
    return notices


def kept_notice(path: Path, copy: Path) -> Notice:
    return Notice("file_kept", f"{path} was written anew. Your version is kept as {copy.name}.")


def exposure_notices(classes: Sequence[str]) -> list[Notice]:
    message = (
        f"A spreadsheet takes classes such as {listed(exposed(classes), 4)} for numbers, dates or formulas, and "
        f"rewrites them in {CHECK}. Fill in {WORKBOOK}, whose cells stay text."
    )
    return [Notice("classes_rewritten", message)] if exposed(classes) else []


def outdated_notices(sheet: Sheet, editions: Editions, history: History, form: SheetForm) -> list[Notice]:
    inherited = editions.inherited(sheet)
    lines = (line for line in sheet.lines if editions.earlier(sheet, line) and line not in inherited)
    rows = [line.position for line in lines if line.answer != history.seated.get(sheet.seat(line))]
    if not rows:
        return []
    message = (
        f"{len(rows):,} cells of {sheet.name} were emptied, or had an answer that a later one has replaced, such as "
        f"that of row {form.where(rows[0])}. The later answers count. To change one, open the folder's sheet again, or "
        "add ! after it. Type ? to take one back."
    )
    return [Notice("answers_outdated", message)]


def _refuse_moved_answers(sheet: Sheet, editions: Editions) -> None:
    before = [earlier[-1].answer if (earlier := editions.earlier(sheet, line)) else None for line in sheet.lines]
    moved = moved_answers(before, [None if line.is_marked else line.answer for line in sheet.lines])
    if any(editions.is_new(sheet, sheet.lines[at], None) for at in moved):
        raise InputError(
            f"{sheet.name}: {len(moved):,} answers that were taken in seem to have moved to other lines. If "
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
