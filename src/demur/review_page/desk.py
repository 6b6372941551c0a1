"""An audit folder as the review page works with it."""

import json
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from demur._core.cells.spellings import match_labels
from demur._core.errors import InputError, Position, listed
from demur._core.files import atomic
from demur._core.interval import Interval
from demur._core.tags import tag_code
from demur.review.rounds import open_asks
from demur.tables.formats.base import Request
from demur.tables.reading import code_names, read_cells
from demur.workspace.folder import AuditFolder
from demur.workspace.intake import unread_sheets
from demur.workspace.log import Entry
from demur.workspace.state import FolderLock
from demur.workspace.views import answers_of
from demur.workspace.vocabulary import NO_CLASS

GUIDE = "guide.json"

_LOCK = ".demur.review.lock"
# Without --budget: a fifth of the rows, which is where most of the gain lies, but no more than a sitting.
_BUDGET_SHARE = 0.2
_LEAST_BUDGET = 50
_MOST_BUDGET = 400


@dataclass(frozen=True, kw_only=True)
class RowCard:
    """A row as a checker may see it. An answer counts as evidence of its own, so nothing here tells the label."""

    position: int
    name: str  # such as "Row 12 of a.csv"
    cells: Sequence[tuple[str, str]]  # each column's name and text
    pictures: Sequence[tuple[str, str]] = ()  # the name of each column of pictures, and this row's path


@dataclass(frozen=True, kw_only=True)
class Tally:
    """Where a review stands. The shares are None until a random row has an answer."""

    answered: int  # the answers that stand, of which a row may have several
    entries: int  # in the log, so that it also grows when an answer is changed
    budget: int
    changes: str  # the counts that the report and `apply` give
    given_wrong: Interval | None
    still_wrong: Interval | None
    worth_continuing: bool
    advice: str  # a sentence on whether further looks pay


def only_page(folder: AuditFolder) -> AbstractContextManager[object]:
    """Two servers would deal the same rows."""
    refusal = (
        f"Another `demur review` is serving {folder.path}. To join it, open the address that it printed, and give "
        "your name at the top of the page."
    )
    return FolderLock(folder.path, _LOCK).held_within(0, refusal)


def read_guide(path: Path, classes: Sequence[str]) -> dict[str, str]:
    """What each class means, from a table's first two columns."""
    table = read_cells(path, Request()).fillna("")
    if table.shape[1] < 2:
        raise InputError(f"{path} needs two columns: each class, and what it means.")
    names, meanings = ([str(column), *map(str, cells)] for column, cells in table.iloc[:, :2].items())
    matched, is_unknown = match_labels(names, classes)  # a header matches no class, and is passed over
    if unknown := [name for name, is_odd in zip(names[1:], is_unknown[1:], strict=True) if is_odd]:
        raise InputError(f"{path} has {listed(unknown)} in its first column, but the classes are {listed(classes)}.")
    return {name: meaning for name, meaning in zip(matched, meanings, strict=True) if name is not None}


class Desk:
    """`refit`, `ask`, `add_class` and `for_lead` may take seconds, and wait for each other.

    The other members are quick, and safe to call from any thread meanwhile. They see what other processes have
    recorded in the folder.
    """

    def __init__(self, folder: AuditFolder, budget: int | None, guide: Path | None = None) -> None:
        rows = folder.audit.source.rows
        self.title = ", ".join(folder.audit.source.file_rows)
        self.budget = budget or int(min(np.clip(_BUDGET_SHARE * rows, _LEAST_BUDGET, _MOST_BUDGET), rows))
        self.classes: list[str] = []  # one that is added comes last, so that the others keep their keys
        self.has_tags = folder.audit.tags is not None
        self._folder = folder
        self._cells = folder.cells
        self._left_unread: dict[Path, str] = {}
        self._fitting = threading.RLock()
        self.refit()
        self.meanings = self._meanings(guide)

    def known_as(self, name: str) -> str:
        """The spelling that the log has for this checker."""
        return self._folder.history.checker(name)

    def waiting(self, checker: str) -> dict[int, int]:
        """The rows to show to a checker, in order, each with the number of the look.

        Anyone may take a row that is not on another's sheet, so that none is left behind when a checker stops. But
        nobody gets a row that they have answered, unless it was asked of them again.
        """
        looks = self._review._all_looks
        on_sheets = {seat.position for seat in self._folder.history.issued if seat.checker is not None}

        def is_open_to_checker(position: int) -> bool:
            answered_by = [answer.checker for answer in looks.standing.get(position, ())]
            return position not in on_sheets and checker not in answered_by

        return {
            ask.position: max((answer.look + 1 for answer in looks.standing.get(ask.position, ())), default=0)
            for ask in open_asks(self._review._pool, looks)
            if ask.checker in (None, checker) or is_open_to_checker(ask.position)
        }

    def answers(self) -> list[Entry]:
        """Those that stand, newest first."""
        standing = [entry for entries in self._folder.history.standing.values() for entry in entries]
        return sorted(standing, key=lambda entry: entry.time, reverse=True)

    def cards(self, rows: Sequence[int]) -> list[RowCard]:
        if not rows:
            return []
        source = self._folder.audit.source
        turns = self._turns(rows)
        positions = np.array(rows)
        cells = self._cells.including(positions).frame(positions)
        pictures = source.pictures(cells, positions)
        shown = cells.drop(columns=list(source.telling_columns), errors="ignore")
        # The rows of a folder of pictures are in order of class.
        hides_place = source.has_telling_files(self.classes) or bool(source.picture_folders)
        return [
            RowCard(
                position=position,
                name=f"Item {turns[position]:,}" if hides_place else f"Row {source.files.where(position)}",
                cells=list(zip(shown.columns, texts, strict=True)),
                pictures=[(name, path) for name, paths in pictures.items() if (path := paths[at]) is not None],
            )
            for at, (position, texts) in enumerate(zip(rows, shown.to_numpy(object).tolist(), strict=True))
        ]

    def for_lead(self, rows: Sequence[int]) -> list[tuple[str | None, bool]]:
        """Each row's given label and whether it is disputed, by all the answers so far."""
        self.refit()
        fitted = self._progress
        disputed = set(answers_of(fitted).query("disputed")["row"])
        labels = self._folder.audit.given_labels(np.array(rows, int), fitted.pool)
        return [(label, row in disputed) for row, label in zip(rows, labels, strict=True)]

    def record(
        self, position: int, answer: str | None, *, checker: str, look: int = 0, note: str = "", final: bool = False
    ) -> None:
        """Returns once the answer is on disk. None withdraws that of this look. Tags come as a list in JSON."""
        self._turns([position])
        if answer is not None and self.has_tags:
            answer = self._folder.audit.vocabulary.text(tag_code(answer, self._folder.audit.classes))
        elif answer is not None and answer not in (*self.classes, "?", NO_CLASS):
            raise InputError(f"{listed([answer])} is not one of the classes {listed(self.classes)}, ? or other.")
        self._take_in()  # what a sheet holds already is the earlier answer
        entry = Entry(
            position=position,
            answer=answer,
            origin="page",
            checker=checker,
            look=look,
            authority="final" if final else self._folder.authority,
            who=checker,
            note=note or None,
        )
        with self._folder.log.writing() as changes:
            changes.add_entries([entry])

    def add_class(self, name: str) -> None:
        with self._fitting:
            if name not in self.classes:
                self._review.add_class(name)
                self.refit()

    def progress(self) -> Tally:
        """The tally of the last refit, with the answers and entries as they are now."""
        history = self._folder.history
        return replace(self.fitted, answered=sum(map(len, history.standing.values())), entries=len(history.entries))

    def refit(self) -> None:
        """Learn from all the answers so far, also those that have been saved in a sheet."""
        with self._fitting:
            self._take_in()
            review = self._folder.review(self.budget)
            standing = self._folder.standing()
            fitted = review._progress
            found, counts = standing.estimate, standing.counts
            changed = "Rows" if self.has_tags else "Labels"
            outcome = (
                f"{changed} corrected by the answers: {counts.corrected:,}. "
                f"Changed by the model: {counts.relabelled:,}."
            )
            if standing.audit.is_for_measuring and standing.measures is not None:
                outcome = standing.measures.headline
            self.fitted = Tally(
                answered=sum(map(len, standing.history.standing.values())),
                entries=len(standing.history.entries),
                budget=self.budget,
                changes=f"{counts.sentence} {outcome}",
                given_wrong=None if found.check is None else Interval.of(found.wrong_share, found.wrong_share_interval),
                still_wrong=None if standing.corrections is None else standing.corrections.remaining,
                worth_continuing=standing.worth_continuing,
                advice=standing.outlook,
            )
            self._review, self._progress = review, fitted
            self.classes = list(dict.fromkeys([*self.classes, *standing.audit.grades_or_classes]))

    def ask(self, count: int, checker: str) -> int:
        """Add up to so many rows to those waiting, chosen by the last refit. Returns how many there were."""
        with self._fitting:
            return len(self._review._ask(count, self._progress, checker))

    def _meanings(self, guide: Path | None) -> dict[str, str]:
        """The folder remembers the last guide. Without one, the input may name its codes."""
        kept = self._folder.path / GUIDE
        if guide is not None:
            with atomic(kept) as temporary:
                temporary.write_text(json.dumps(read_guide(guide, self.classes), indent=2) + "\n", encoding="ascii")
        files, label = self._folder.audit.input_files, self._folder.audit.source.label
        if not kept.exists() and files and label and not self.has_tags:
            return code_names(Path(files.paths[0]), files.request, label)
        try:
            return dict(json.loads(kept.read_bytes())) if kept.exists() else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{kept} is damaged. Delete it, or give --guide again.") from error

    def _take_in(self) -> None:
        """Each version of a sheet is tried once. One that cannot be read is refused when the review ends."""
        unread = unread_sheets(self._folder.log)
        if unread != self._left_unread:
            self._left_unread = unread
            with suppress(InputError):
                self._folder.take_in()

    def _turns(self, rows: Sequence[int]) -> dict[int, int]:
        """Each row's place among those that were put to a person. Any other row is refused."""
        history = self._folder.history
        named = [*(ask.position for ask in history.asks), *(entry.position for entry in history.entries)]
        turns = {position: turn for turn, position in enumerate(dict.fromkeys(named), 1)}
        for position in set(rows) - set(turns):
            raise InputError("The review has not asked about ", Position(position), ".")
        return turns
