"""An audit folder as the review page works with it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from demur._core.errors import InputError, Position, listed
from demur._core.interval import Interval
from demur.workspace.folder import AuditFolder
from demur.workspace.intake import unread_sheets
from demur.workspace.log import Entry
from demur.workspace.views import NO_CLASS

# Without --budget: a fifth of the rows, which is where most of the gain lies, but no more than a sitting.
_BUDGET_SHARE = 0.2
_LEAST_BUDGET = 50
_MOST_BUDGET = 400


@dataclass(frozen=True, kw_only=True)
class RowCard:
    """A row as a checker may see it. One that was drawn to measure shows neither its given label nor a guess."""

    position: int
    name: str  # such as "Row 12 of a.csv"
    cells: Sequence[tuple[str, str]]  # each column's name and text
    pictures: Sequence[tuple[str, str]] = ()  # the name of each column of pictures, and this row's path
    measures: bool
    given_label: str | None
    guess: str | None
    answer: str | None
    note: str


@dataclass(frozen=True, kw_only=True)
class Tally:
    """All but the first two are as of the last refit. The shares are None until a random row has an answer."""

    answered: int
    budget: int
    corrected: int  # labels that the answers have changed
    relabelled: int  # unchecked rows that the model has changed
    given_wrong: Interval | None
    still_wrong: Interval | None
    worth_continuing: bool
    advice: str  # a sentence on whether further looks pay


class Desk:
    """`refit` and `ask` may take seconds, and must be called by one thread at a time.

    The other members are quick, and safe to call from any thread meanwhile. They see what other processes have
    recorded in the folder.
    """

    def __init__(self, folder: AuditFolder, budget: int | None) -> None:
        rows = folder.audit.source.rows
        self.title = ", ".join(folder.audit.source.file_rows)
        self.classes = folder.audit.classes
        self.budget = budget or int(min(np.clip(_BUDGET_SHARE * rows, _LEAST_BUDGET, _MOST_BUDGET), rows))
        self._folder = folder
        self._cells = folder.cells
        self._left_unread: dict[Path, str] = {}
        self.refit()

    def waiting(self) -> list[int]:
        """The positions of the rows that were asked about and have no answer, in the order to show them."""
        return self._review._open_asks()

    def card(self, position: int) -> RowCard:
        history = self._folder.history
        source = self._folder.audit.source
        measures = self._purpose(position) == "measure"
        positions = np.array([position])
        cells = self._cells.including(positions).frame(positions)
        hidden = source.telling_columns if measures else {source.label}
        given_label, guess = (None, None) if measures else self._label_and_guess(position)
        # The rows of a folder of pictures are in order of class.
        hides_name = measures and (source.has_telling_files(self.classes) or bool(source.picture_folders))
        return RowCard(
            position=position,
            name="A row drawn at random" if hides_name else f"Row {source.where(position)}",
            cells=[(name, text) for name, text in cells.iloc[0].items() if name not in hidden],
            pictures=[(name, path) for name, (path,) in source.pictures(cells, positions).items() if path is not None],
            measures=measures,
            given_label=given_label,
            guess=guess,
            answer=history.answers.get(position),
            note=next((entry.note or "" for entry in reversed(history.entries) if entry.position == position), ""),
        )

    def record(self, position: int, answer: str | None, *, who: str, note: str) -> None:
        """Returns once the answer is on disk. It is a class, "?" or "other"; None withdraws the checker's own."""
        self._purpose(position)
        if answer is not None and answer not in (*self.classes, "?", NO_CLASS):
            raise InputError(f"{listed([answer])} is not one of the classes {listed(self.classes)}, ? or other.")
        self._take_in()  # what a sheet holds already is the earlier answer
        entry = Entry(position=position, answer=answer, origin="page", checker=who, who=who, note=note or None)
        with self._folder.log.writing() as changes:
            changes.add_entries([entry])

    def progress(self) -> Tally:
        return replace(self._tally, answered=len(self._folder.history.answers))

    def refit(self) -> None:
        """Learn from all the answers so far, also those that have been saved in a sheet."""
        self._take_in()
        review = self._folder.review(self.budget)
        fitted = review._progress
        found = fitted.estimate
        corrections = self._folder.corrections()
        self._tally = Tally(
            answered=fitted.answered,
            budget=self.budget,
            corrected=corrections.corrected,
            relabelled=corrections.relabelled,
            given_wrong=None if found.check is None else Interval.of(found.wrong_share, found.wrong_share_interval),
            still_wrong=corrections.remaining,
            worth_continuing=fitted.worth_continuing,
            advice=fitted.outlook,
        )
        self._review, self._fitted = review, fitted

    def ask(self, count: int) -> int:
        """Add up to so many rows to those waiting, chosen by the last refit. Returns how many there were."""
        return len(self._review._ask(count, self._fitted))

    def _take_in(self) -> None:
        """Each version of a sheet is tried once. One that cannot be read is refused when the review ends."""
        unread = unread_sheets(self._folder.log)
        if unread != self._left_unread:
            self._left_unread = unread
            with suppress(InputError):
                self._folder.take_in()

    def _purpose(self, position: int) -> str:
        for ask in self._folder.history.asks:
            if ask.position == position and ask.purpose in ("measure", "fix"):
                return ask.purpose
        raise InputError("The review has not asked about ", Position(position), ".")

    def _label_and_guess(self, position: int) -> tuple[str | None, str]:
        fitted = self._fitted
        row = fitted.pool.rows[fitted.pool.index_of([position])]
        chances = fitted.beliefs.model.posterior_given_label(row)[0, : len(self.classes)]
        given = int(row.given[0])
        return None if given < 0 else self.classes[given], self.classes[int(chances.argmax())]
