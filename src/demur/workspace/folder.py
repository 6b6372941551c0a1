"""An audit folder.

The saved audit and the cells never change. Everything that does goes into the log first, and all other files are
drawn from those three. So a command can be stopped at any point, and the next one finishes its work.
"""

import copy
import logging
import os
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, Position, reworded
from demur._core.files import check_replaceable, checksum, move_in, set_aside
from demur._core.labels import answer_codes
from demur._core.rows import Block
from demur.audit.row_store import RESULT_PARTS, RowsInMemory, RowStore
from demur.noise.added_classes import Widening
from demur.noise.estimate import NoiseEstimate
from demur.pretrained.column_vectors import EmbeddedTable
from demur.review.brief import Segments
from demur.review.plan import CheckPlan
from demur.review.progress import pool_of
from demur.review.review import Review
from demur.review.tags.plan import TagPlan
from demur.survey.looks import Authority
from demur.tables.reading import naming
from demur.workspace.cells import Cells, read_features
from demur.workspace.folder_review import FolderReview, FolderTagReview
from demur.workspace.intake import (
    Editions,
    Intake,
    as_sheet_of,
    change_notices,
    checked_name,
    checker_of,
    is_set_aside,
    kept_notice,
    outdated_notices,
    renew_sheet,
    sheet_files,
    sheet_names,
    unread_sheets,
)
from demur.workspace.log import LOG, VERSION, AnswerLog, Entry, History, Seat, Sheet
from demur.workspace.shares import TrueShares, segments_in
from demur.workspace.sheet import SheetForm
from demur.workspace.state import (
    AUDIT_AGAIN,
    CELLS,
    FEATURES,
    REPORT,
    ROWS,
    SHARES,
    Audit,
    Focus,
    FolderLock,
    has_checksum,
)
from demur.workspace.upgrade import saved_audit, upgrade_cells, upgrade_log
from demur.workspace.views import Corrections, Standing, write_tables

Page = Callable[[Standing, Cells], str]

_log = logging.getLogger("demur")


def open_audit(folder: str | os.PathLike[str]) -> Review:
    """Open the folder that `demur audit` wrote, as a review with every answer so far.

    That includes any in its check sheets that no command has read. What you ask and answer is saved in the folder at
    once, and `demur verify` then brings its report up to date.

    Parameters
    ----------
    folder : str or path
        The audit folder, of this release or an earlier one.

    Returns
    -------
    Review
        Its rows are the audited table's, counted from 0, and its classes or tags are strings. Its `waiting` begins
        with the open rows of the check sheets.

    Examples
    --------
    >>> import demur
    >>> review = demur.open_audit("tickets-audit")  # doctest: +SKIP
    >>> rows = review.ask(2)  # doctest: +SKIP
    >>> review.answer(rows, ["billing", "returns"], checker="ana")  # doctest: +SKIP
    """
    opened = AuditFolder.open(Path(folder).absolute())
    for notice in opened.notices:
        notice.warn()
    return opened.review()


class AuditFolder:
    """A folder that has been opened. `notices` gathers what has been done to it since."""

    def __init__(self, path: Path, audit: Audit, rows: RowStore) -> None:
        self.path = path
        self.audit = audit
        self.rows = rows
        self.focus = audit.focus
        self.log = AnswerLog(path)
        self.lock = FolderLock(path)
        self.notices: list[Notice] = []
        self._review: FolderReview | None = None
        self._reading = threading.Lock()
        self._last_read: tuple[object, History] = (None, History())

    @classmethod
    def open(cls, path: Path) -> Self:
        """With every answer in its log."""
        folder = cls.load(path)
        folder.take_in()
        return folder

    @classmethod
    def load(cls, path: Path) -> Self:
        """Without a look at its sheets. A folder of an earlier format is brought up to this one."""
        audit = saved_audit(path)
        rows: RowStore = RowsInMemory()
        if audit.partitioning is not None:
            from demur.distributed.audit_folder import RowsInParts  # Dask is optional

            rows = parts = RowsInParts(audit.partitioning)
            found = replace(audit.plan.estimate, _rows=parts.read_scores(path, AUDIT_AGAIN))
            audit = replace(audit, plan=replace(audit.plan, estimate=found))
        folder = cls(path, audit, rows)
        # The identity of a folder on Dask once came from cells that could change.
        is_comparable = audit.legacy is None or audit.partitioning is None
        if folder.log.read().identity not in (None, audit.identity) and is_comparable:
            raise InputError(
                f"{path / LOG} has the answers of another audit, whose table or drawn rows differ. Move it back to "
                "that audit's folder."
            )
        if audit.legacy is not None and not (path / CELLS).exists():
            with folder.lock.draft() as draft:
                move_in(upgrade_cells(audit, path, draft), path)
        if folder.log.version() < VERSION:
            folder.start_log()
        folder._add_classes(folder.history)
        return folder

    def start_log(self) -> None:
        """Make the log, or bring that of an earlier format up to date, in one transaction."""
        with self.lock.held():
            if self.log.version() == VERSION:  # another command came first
                return
            history = self.log.read()
            plan = self.audit.plan
            with self.log.writing() as changes:
                changes.set_plan(history.identity or self.audit.identity, max(history.plan_size, len(plan.rows)))
                changes.issue(map(Seat, plan.rows.tolist()))
                if self.audit.legacy is not None:
                    upgrade_log(self.audit, self.path, history, changes)

    @property
    def history(self) -> History:
        """As the log has it now. Any thread may ask."""
        with self._reading:
            stamp = self.log.stamp()
            if stamp != self._last_read[0]:
                self._last_read = (stamp, self.log.read())
                self._add_classes(self._last_read[1])
            return self._last_read[1]

    @property
    def authority(self) -> Authority:
        """That of a new answer."""
        return "right" if self.audit.plan._checkers_right else "fallible"

    @cached_property
    def cells(self) -> Cells:
        return replace(Cells.read(self._intact(CELLS), list(self.audit.source.uses)), fetch=self.rows.cells)

    @cached_property
    def features(self) -> pd.DataFrame | None:
        """The typed columns that the audit scored."""
        has_any = FEATURES in self.audit.checksums or (self.path / FEATURES).exists()
        return read_features(self._intact(FEATURES)) if has_any else None

    @cached_property
    def form(self) -> SheetForm:
        audit = self.audit
        identity = self.history.identity
        return SheetForm(source=audit.source, cells=self.cells, classes=audit.grades_or_classes, identity=identity)

    @cached_property
    def estimate(self) -> NoiseEstimate:
        """Before any answer in the log, and with the table."""
        found = self.audit.plan.estimate
        if self.audit.partitioning is not None:
            return found
        X: Any = self.features
        if self.audit.vectors:
            X = pd.DataFrame(index=range(self.audit.source.rows)) if X is None else X
            X = EmbeddedTable.of(X.reindex(columns=list(dict.fromkeys([*X, *self.audit.vectors]))), self.audit.vectors)
        id_column = self.audit.source.id_column if found._keys is None else None
        return found._with_table(X, None if id_column is None else self.cells.column(id_column).to_pylist())

    def plan(self, size: int) -> CheckPlan:
        first = self.audit.plan
        return first.extend(size - len(first.rows)) if size > len(first.rows) else first

    def review(self, budget: int | None = None) -> FolderReview:
        """With the plan as far as it has been extended by now."""
        size = self.history.plan_size
        if self._review is None or self._review._plan_size != size:
            lineage = self.audit.lineage
            review = (FolderReview if self.audit.tags is None else FolderTagReview)._of(
                replace(self.plan(size), estimate=self.estimate),
                brief=self.audit.brief,
                version=self.audit.version,
                since_version=None if lineage is None else lineage.since_version,
                most_suspect=self.rows.listed(self.estimate),
            )
            review._folder = self
            review._plan_size = size
            self._review = review
        self._review._widen(self.audit.classes)
        self._review._budget = budget or self._review._budget
        return self._review

    def corrections(self) -> Corrections:
        return Corrections.of(self.review()._progress)

    def workers(self, scheduler: str | None) -> AbstractContextManager[None]:
        """The cluster, if the audit was made on Dask. Outside it, this process's threads do that work."""
        if self.audit.partitioning is None:
            return nullcontext()
        from demur.distributed.cluster import cluster

        return cluster(scheduler)

    def refocus(self, focus: Focus) -> None:
        """Show other true shares than the audit's own, until the folder is opened again."""
        if self.audit.tags is not None and focus != Focus():
            raise InputError("--by, --positive and --width are for one label a row, and this audit is of tags.")
        self.segments(focus.by)  # which refuses what cannot be measured
        self.focus = focus

    def add_class(self, name: str) -> None:
        self.review().add_class(name)
        self._add_classes(self.history)

    def segments(self, name: str | None) -> Segments | None:
        """Those that a column of the table names."""
        if name is None:
            return None
        if self.audit.partitioning is not None:
            raise InputError("True shares by segment need the table in memory, and this audit was made on Dask.")
        return segments_in(self.cells, name)

    def measures(self) -> TrueShares:
        focus = self.focus
        by = self.segments(focus.by)
        review = copy.copy(self.review())  # with the answers so far, whatever becomes of the log
        return TrueShares(review=review, by=by, positive=focus.positive, wanted_width=focus.width)

    def standing(self) -> Standing:
        audit = self.audit
        standing = Standing(folder=self.path, audit=audit, history=self.history, estimate=audit.plan.estimate)
        if standing.history.entries or standing.estimate._looks.answers:
            _log.info("Learning from the answers")
            progress = self.review()._progress
            standing = replace(standing, estimate=progress.estimate, progress=progress, corrections=self.corrections())
            if not audit.is_for_measuring:
                standing = replace(standing, worth_continuing=progress.worth_continuing, outlook=progress.outlook)
        if audit.is_for_measuring:
            measures = self.measures()
            goes_on = measures.looks_needed != 0 and standing.counts.checked < audit.source.rows
            return replace(standing, measures=measures, worth_continuing=goes_on, outlook=measures.outlook)
        is_wanted = self.focus != Focus() or audit.brief.grades is not None
        return replace(standing, measures=self.measures()) if is_wanted and standing.estimate.check else standing

    def take_in(self, *, encoding: str | None = None, sheet: str | None = None) -> None:
        """Log any new answers in the sheets. A sheet that this leaves out of date is written anew, if it can be."""
        if not unread_sheets(self.log):
            return
        with self.lock.held():
            history = self.history
            sheets = self._read(self._unread(), encoding=encoding, sheet=sheet)
            if any(line.answer is not None for one in sheets for line in one.lines):
                self._log_sheets(sheets, history)
                self.renew_sheets()

    def hand_in(self, copies: Mapping[Path, str], *, encoding: str | None = None, sheet: str | None = None) -> None:
        """Log the answers in copies of the sheets, each as its checker's. The files stay as they are."""
        history = self.history
        sheets = self._read(copies, encoding=encoding, sheet=sheet)
        self._log_sheets(sheets, history, are_kept=False)
        for one in sheets:
            self.notices += outdated_notices(one, Editions(self.log), self.history, self.form)

    def settle(self, labels: Mapping[int, str | None]) -> None:
        """For good, by position. None leaves a row to its answers again."""
        entries = [
            Entry(position=row, answer=label, origin="command", authority="final") for row, label in labels.items()
        ]
        self.add_entries(entries, self.history)

    def add_entries(
        self, entries: Sequence[Entry], since: History, sheets: Sequence[Sheet] = (), seats: Sequence[Seat] = ()
    ) -> None:
        """Entries that were worked out from `since`. An answer that a checker has given in the meantime is later."""
        if not (entries or sheets):
            return
        self._check_answerable(entries, since)
        with self.log.writing() as changes:
            overtaken = changes.answered_since(len(since.entries))
            entries = [entry for entry in entries if entry.seat not in overtaken or entry.authority == "final"]
            changes.add_entries(entries)
            changes.add_sheets(sheets)
            changes.issue(seats)
        self.notices += change_notices(entries, since, self.form)

    def issue(self, *, more: int = 0, next_looks: int = 0, checkers: Sequence[str | None] = (None,)) -> None:
        """Add so many random rows to the unnamed sheets, and share so many of the review's next looks among these."""
        with self.lock.held():
            if not len(self.audit.plan.rows):  # its review draws every row at random
                more, next_looks = 0, more + next_looks
            next_looks = min(next_looks, self.audit.source.rows - len(self.history.open_seats))  # to share them evenly
            plan = self.plan(self.history.plan_size + more)
            unknown = np.isin(plan.rows, self.cells.including(plan.rows).lacking(plan.rows))
            if more and unknown.any():
                raise InputError(
                    f"{self._input_gone}, and this folder has the cells for only {unknown.argmax():,} random rows in "
                    "all. Draw fewer rows, or put the files back as they were."
                )
            if (
                not set(self.history.issued).issuperset(map(Seat, plan.rows.tolist()))
                or len(plan.rows) > self.history.plan_size
            ):
                with self.log.writing() as changes:
                    changes.set_plan(str(self.form.identity), len(plan.rows))
                    changes.issue(map(Seat, plan.rows.tolist()))
            for turn, checker in enumerate(checkers if next_looks > 0 else ()):
                seats = self.review()._next_seats(-(-next_looks // (len(checkers) - turn)), checker)
                with self.log.writing() as changes:
                    changes.issue(seats)
                next_looks -= len(seats)

    def renew_sheets(self, *, must: bool = False) -> None:
        """Write those anew that differ from the log. Unless it `must`, it leaves one that is open in a program."""
        with self.lock.draft() as draft:
            self._read_sheets()
            while True:
                for checker in dict.fromkeys(seat.checker for seat in self.history.issued):
                    for name in sheet_names(checker):
                        with suppress(*([] if must else [InputError])):
                            self.notices += renew_sheet(self.path / name, checker, self.log, self.form, draft)
                if not self._read_sheets():  # nothing was saved in the meantime
                    break
            drawn = self.log.drawn()
            for path in sheet_files(self.path):
                if is_set_aside(path.name) and checksum(path) in drawn:
                    path.unlink()

    def draw(self, page: Page) -> Standing:
        """Write every file but the sheets anew. One that a person has changed is set aside."""
        partitioning = self.audit.partitioning
        if partitioning is not None:
            check_replaceable(self.path / RESULT_PARTS, Path(partitioning.origin))
        with self.lock.draft() as draft:
            standing = self.standing()
            listed = self.rows.listed(standing.estimate)
            cells = self._cells_for(listed)
            write_tables(draft, standing, cells, listed, Editions(self.log).notes)
            (draft / REPORT).write_bytes(page(standing, cells).encode())
            files = sorted(draft.iterdir())
            self.rows.write_results(draft.resolve(), standing.estimate, self.audit.source.files)
            new = set(map(checksum, files))
            drawn = self.log.drawn()
            if new - drawn:
                with self.log.writing() as changes:
                    changes.add_drawn(new)
            for old in (self.path / file.name for file in files):
                if old.is_file() and checksum(old) not in drawn | new:
                    self.notices.append(kept_notice(old, set_aside(old)))
            if standing.measures is None and has_checksum(self.path / SHARES, list(drawn)):
                (self.path / SHARES).unlink()  # it was asked for by one command, and would go out of date
            move_in(files, self.path)
            if partitioning is not None:
                shutil.rmtree(self.path / RESULT_PARTS, ignore_errors=True)
                (draft / RESULT_PARTS).replace(self.path / RESULT_PARTS)
        standing.notices = list(dict.fromkeys(self.notices))
        return standing

    def _add_classes(self, history: History) -> None:
        """Give `audit` those that checkers have added."""
        plan = self.audit.plan
        if not set(self.audit.classes).issuperset(history.added_classes):
            if isinstance(plan, TagPlan):
                self.audit = replace(self.audit, plan=plan._with_tags(history.added_classes))
            else:
                widening = Widening.of(plan.estimate.classes, history.added_classes)
                self.audit = replace(self.audit, plan=plan._widened(widening))
            for name in ("form", "estimate"):
                vars(self).pop(name, None)

    def _read_sheets(self) -> bool:
        """Whether any was unread."""
        history = self.history
        sheets = self._read(self._unread())
        if sheets:
            self._log_sheets(sheets, history)
        return bool(sheets)

    def _unread(self) -> dict[Path, str | None]:
        return {path: checker_of(path) for path in unread_sheets(self.log)}

    def _read(self, checkers: Mapping[Path, str | None], **how: str | None) -> list[Sheet]:
        history = self.history
        sheets = []
        for path, name in checkers.items():
            if name is not None:
                with naming(str(path)):
                    name = history.checker(checked_name(name))
                history = replace(history, checkers=[*history.checkers, name])
            sheets.append(as_sheet_of(self.form.read(path, **how), name, history))
        return sheets

    def _log_sheets(self, sheets: Sequence[Sheet], history: History, *, are_kept: bool = True) -> None:
        """Sheets that `are_kept` in the folder go on showing their lines when they are written anew."""
        is_old = self.audit.legacy is not None
        intake = Intake(sheets, self.log, history, self.form, authority=self.authority, is_old=is_old)
        self.add_entries(intake.entries, history, sheets, intake.seats if are_kept else ())
        self.notices += intake.notices

    def _check_answerable(self, entries: Sequence[Entry], history: History) -> None:
        """Any row of a table in memory can be answered. Of one on Dask, only those that were asked about."""
        positions = np.array([entry.position for entry in entries], int)
        found = self.audit.plan.estimate
        try:
            if self.audit.partitioning is not None:
                for row in np.setdiff1d(positions, list(history.asked)):
                    raise InputError(
                        "On Dask, only rows that were asked about count, and not ", Position(int(row)), "."
                    )
            elif self.audit.tags is None:  # no tag is trusted
                pool_of(found).check_answers(positions, answer_codes([one.answer for one in entries], found.classes))
        except InputError as error:
            named = reworded(
                error, lambda at: f"row {self.form.where(at.index)}" if isinstance(at, Position) else str(at)
            )
            raise InputError(f"{self.path}: {named}") from error

    def _cells_for(self, listed: Block | None) -> Cells:
        if listed is None:
            return self.cells
        cells = self.cells.including(listed.position)
        if lacking := len(cells.lacking(listed.position)):
            message = f"{self._input_gone}, so your columns are empty for {lacking:,} rows that are new to {ROWS}."
            self.notices.append(Notice("input_not_used", message))
        return cells

    @property
    def _input_gone(self) -> str:
        assert self.audit.partitioning is not None
        return f"{self.audit.partitioning.origin} has gone or changed since the audit"

    def _intact(self, name: str) -> Path:
        """The files that an upgrade wrote have their checksums in no saved audit."""
        path = self.path / name
        if self.audit.legacy is None and not has_checksum(path, [self.audit.checksums.get(name, "")]):
            raise InputError(f"{path} is missing or has been changed. {AUDIT_AGAIN}")
        return path
