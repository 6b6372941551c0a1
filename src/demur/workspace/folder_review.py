"""The review of an audit folder, which keeps its looks in the folder's log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import match_answers, match_labels
from demur._core.errors import InputError, quoted
from demur.review.brief import Segments
from demur.review.review import Review
from demur.review.rounds import open_asks
from demur.review.tags.review import TagReview
from demur.survey.looks import Answer, Ask, Looks
from demur.tables.tag_columns import marks_in
from demur.workspace.log import Entry, Seat, login_name
from demur.workspace.tag_cells import in_columns
from demur.workspace.vocabulary import Vocabulary, is_plain_tag

if TYPE_CHECKING:
    from demur.workspace.folder import AuditFolder


class FolderReview(Review):
    """A review whose looks are in a folder's log, which other processes may add to at any time."""

    _folder: "AuditFolder"
    _plan_size: int
    _saved_as: type[Review] = Review  # by `demur.save`, with the answers so far

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as scikit-learn makes of a parameter, has the answers so far and leaves the folder alone."""
        state, features = self.__getstate__()
        own = {name: value for name, value in state.items() if name not in ("_folder", "_plan_size")}
        return object.__new__, (self._saved_as,), (own | {"_log": self._looks}, features)

    def ask(self, size: int = 50, *, checker: str | None = None) -> np.ndarray:
        self._folder.take_in()
        return super().ask(size, checker=checker)

    def answer(self, rows: Any, true_labels: Any, *, checker: Any = None, final: bool = False) -> None:
        self._folder.take_in()  # what a sheet holds already is the earlier answer
        self._widen(self._folder.history.added_classes)
        super().answer(rows, self._as_named(true_labels), checker=checker, final=final)

    def add_class(self, name: Any) -> None:
        self._widen(self._folder.history.added_classes)
        name = as_text(name).strip() if pd.api.types.is_scalar(name) else name
        super().add_class(name)

    def _as_named(self, true_labels: Any) -> Any:
        """The folder's classes are text, whatever they are to the caller."""
        typed = np.atleast_1d(np.asarray(true_labels, object))
        if typed.ndim > 1:
            return true_labels
        names, is_unknown = match_answers(typed, self.classes)
        return np.where(is_unknown, typed, names)

    def _segments(self, by: Any) -> Segments:
        return super()._segments(self._folder.segments(by) if isinstance(by, str) else by)

    @property
    def _looks(self) -> Looks:
        history = self._folder.history
        self._widen(history.added_classes)
        return history.looks(self._vocabulary)

    @property
    def _vocabulary(self) -> Vocabulary:
        return replace(self._folder.audit.vocabulary, classes=self.classes.tolist())

    def _widen(self, names: Sequence[Any]) -> None:
        if not set(self.classes.tolist()).issuperset(names):
            super()._widen(names)

    def _keep_class(self, name: Any) -> None:
        with self._folder.log.writing() as changes:
            changes.add_class(name)

    def _add_asks(self, new: Sequence[Ask], *, after: int) -> bool:
        with self._folder.log.writing() as changes:
            is_next = changes.count("asks") == after
            if is_next:
                changes.add_asks(new)
        return is_next

    def _add_answers(self, new: Sequence[Answer]) -> None:
        history = self._folder.history
        vocabulary = self._vocabulary
        with self._folder.log.writing() as changes:
            changes.add_entries(
                Entry(
                    position=row,
                    answer=vocabulary.text(code),
                    origin="python",
                    checker=checker and history.checker(checker),
                    look=look,
                    authority=authority,
                    who=checker or login_name(),
                )
                for row, code, checker, look, authority in new
            )

    def _next_seats(self, size: int, checker: str | None) -> list[Seat]:
        """First for looks that were asked for and are on no sheet, and then for new ones."""
        issued = set(self._folder.history.issued)
        on_a_sheet = {seat.position for seat in issued}
        while True:
            looks = self._all_looks
            seats = []
            for ask in open_asks(self._pool, looks):
                # A further look is numbered after all the row's answers, so that it can replace none of them.
                look = max((answer.look + 1 for answer in looks.standing.get(ask.position, ())), default=0)
                seat = Seat(ask.position, checker, look)
                if seat not in issued and (ask.checker == checker or not (look or ask.position in on_a_sheet)):
                    seats.append(seat)
            if len(seats) >= size or not len(self._ask(size - len(seats), self._progress, checker)):
                return seats[:size]


class FolderTagReview(FolderReview, TagReview):
    """The same for several tags a row."""

    _saved_as = TagReview

    def add_class(self, name: Any) -> None:
        audit = self._folder.audit
        assert audit.tags is not None
        columns = audit.source.tag_columns
        if match_labels([name], self.classes)[1][0]:
            if in_columns(audit.tags, columns) or marks_in(self._folder.cells.column(columns[0]).to_pylist()):
                raise InputError(
                    f"The table has no place for the tag {quoted(name)}. Give it one like the others', and audit the "
                    f"table again with --answers {self._folder.path} and another --out."
                )
            if not is_plain_tag(as_text(name).strip()) or (audit.tags.separator or "|") in as_text(name).strip():
                raise InputError(f"{quoted(name)} could not be told from a list of tags, or from none. Rename it.")
        super().add_class(name)

    def _as_named(self, true_labels: Any) -> Any:
        return true_labels
