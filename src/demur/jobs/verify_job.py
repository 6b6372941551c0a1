"""Bring an audit folder up to date with all its answers, and put more rows on its check sheets."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from demur._core.errors import InputError
from demur.jobs.job_options import FileOptions, Listener, Workers
from demur.jobs.output_files import check_output
from demur.jobs.reviewer import Reviewer
from demur.report.pages.audit import folder_page
from demur.review.progress import Progress
from demur.review.review import Review
from demur.survey.looks import Ask
from demur.workspace.cells import Cells
from demur.workspace.files import SUMMARY
from demur.workspace.folder import AuditFolder, WrittenAudit
from demur.workspace.intake import Intake, take_in, with_exported
from demur.workspace.label_studio import Tasks, holds_only_tasks, interface_path
from demur.workspace.log import AnswerLog
from demur.workspace.sheet import ANSWER, CHECK, WORKBOOK, Sheet, of_this_audit, read_sheets
from demur.workspace.state import Audit

_log = logging.getLogger("demur")


@dataclass(frozen=True, eq=False)
class _Read:
    """A folder that is held, with what its sheets say."""

    folder: AuditFolder
    cells: Cells
    sheets: list[Sheet]
    intake: Intake


@dataclass(frozen=True, kw_only=True)
class VerifyJob:
    """`more` random rows, and then the review's `next_rows`, are added to the sheets."""

    folder: Path
    more: int = 0
    next_rows: int = 0
    tasks: Path | None = None  # where to write those rows, or else all open ones, for Label Studio
    exports: Sequence[Path] = ()  # of such tasks, with answers
    needs_answers: bool = True
    renews_sheets: bool = False  # even if no row is added
    reading: FileOptions = field(default_factory=FileOptions)
    workers: Workers | None = None  # for an audit made on Dask; None leaves the work to this process's threads

    def run(self, listener: Listener, *, candidates: Review | None = None) -> WrittenAudit:
        """`candidates` saves making those of the folder again."""
        self._check_tasks()
        _log.info("Reading %s", self.folder)
        with self._read() as read:
            before = read.folder.audit
            if self.needs_answers and not (read.intake.answers or before.answers or self._adds_rows or self.tasks):
                raise self._nothing_to_do(read.sheets)
            written = self._update(read, candidates)
            if self.tasks is not None:
                self._write_tasks(self.tasks, before, listener)
        listener.warn(before.source.notices)
        if self._adds_rows:
            added = len(written.audit.sheet_rows) - len(before.sheet_rows)
            ending = " No others are left to check." if added < max(self.more, self.next_rows) else ""
            listener.note(f"Added {added:,} rows to {self.folder / CHECK} and {WORKBOOK}.{ending}")
        return written

    def take_in_any(self) -> None:
        """Update the folder only if its sheets or its saved audit hold something that its log does not."""
        with self._read() as read:
            if read.intake.entries or len(read.folder.audit.asks) > len(read.intake.since.asks):
                self._update(read, None)

    @property
    def _adds_rows(self) -> bool:
        return bool(self.more or self.next_rows)

    @contextmanager
    def _read(self) -> Iterator[_Read]:
        with AuditFolder.held(self.folder) as folder:
            cells = folder.cells()
            history = folder.history(cells)
            reading = self.reading
            sheets = read_sheets(self.folder, folder.audit, cells, encoding=reading.encoding, sheet=reading.sheet)
            with self.workers.on_dask() if self.workers and folder.audit.is_partitioned else nullcontext():
                folder = folder.caught_up(history, sheets)
                sheets = of_this_audit(sheets, folder.audit, cells)
                intake = take_in(sheets, history, folder.audit, cells)
                for path in self.exports:
                    exported = _tasks_of(folder, cells).answers(path, encoding=reading.encoding)
                    intake = with_exported(intake, *exported, folder.audit)
                yield _Read(folder, cells, sheets, intake)

    def _check_tasks(self) -> None:
        if self.tasks is None:
            return
        if self.tasks.suffix.lower() != ".json":
            raise InputError(f"--tasks takes a name that ends in .json, not {self.tasks}.")
        for path in (self.tasks, interface_path(self.tasks)):
            check_output(path, [*self.exports, self.folder / SUMMARY], option="--tasks")
        if self.tasks.exists() and not holds_only_tasks(self.tasks):
            raise InputError(f"{self.tasks} is not a file of demur's tasks, and may hold answers. Choose another name.")

    def _write_tasks(self, path: Path, before: Audit, listener: Listener) -> None:
        folder = AuditFolder.open(self.folder)  # on Dask, it holds the new rows' cells only now
        audit = folder.audit
        left_out = {*audit.answers, *(before.sheet_rows.tolist() if self._adds_rows else ())}
        rows = [row for row in audit.sheet_rows.tolist() if row not in left_out]
        if not rows:
            listener.note("No row is open, so no tasks were written. Add --next N for more.")
            return
        _tasks_of(folder, folder.cells()).write(path, rows)
        listener.note(
            f"Wrote {len(rows):,} tasks to {path}. Import them into a Label Studio project that has "
            f"{interface_path(path)} as its labelling interface. Then export it, and run: demur verify {self.folder} "
            "--answers EXPORT"
        )

    def _update(self, read: _Read, candidates: Review | None) -> WrittenAudit:
        intake = read.intake
        _log.info("Taking in %s answers", f"{len(intake.answers):,}")
        new_sheets = self._adds_rows or self.renews_sheets
        notices = intake.outdated if new_sheets else [*intake.gaps, *intake.outdated]  # new sheets have no gaps
        audit = read.folder.audit
        asks = self._logged_asks(audit, intake.since.asks)
        audit = replace(audit, answers=intake.answers, check_notices=tuple(notices)).extended(self.more)
        audit = self._reviewed(audit, Reviewer(replace(read.folder, audit=audit), read.cells, candidates), asks)
        sheets = read.sheets if new_sheets else None
        return read.folder.update(audit, read.cells, folder_page, intake=intake, sheets=sheets)

    def _logged_asks(self, audit: Audit, logged: Sequence[Ask]) -> Sequence[Ask]:
        """The log's asks, after restoring them from the saved audit if the log has been lost."""
        if len(audit.asks) > len(logged) and AnswerLog(self.folder).add_asks(
            audit.asks[len(logged) :], after=len(logged)
        ):
            return audit.asks
        return logged

    def _reviewed(self, audit: Audit, reviewer: Reviewer, asks: Sequence[Ask]) -> Audit:
        _log.info("Learning from the answers")
        progress = reviewer.refit(asks, audit.answers)
        asks, new_rows = self._next_round(audit, reviewer, progress, asks)
        on_sheet = np.array([*(() if audit.review is None else audit.review.on_sheet), *new_rows], dtype=int)
        estimate = progress.estimate
        return replace(audit, estimate=estimate, review=reviewer.standing(progress, asks, on_sheet))

    def _next_round(
        self, audit: Audit, reviewer: Reviewer, progress: Progress, asks: Sequence[Ask]
    ) -> tuple[Sequence[Ask], list[int]]:
        """The asks afterwards, and the rows for the sheets: first those that the page asked about and left open."""
        log = AnswerLog(self.folder)
        on_sheet = set(audit.sheet_rows.tolist())
        while True:
            rows = [row for row in reviewer.waiting(asks, audit.answers) if row not in on_sheet][: self.next_rows]
            lacking = self.next_rows - len(rows)
            new = reviewer.choose(progress, asks, audit.answers, size=lacking) if lacking else []
            if all(ask.purpose == "known" for ask in new):
                return asks, rows
            # The page may have asked meanwhile, and each draw must know of all before it.
            asks = [*asks, *new] if log.add_asks(new, after=len(asks)) else log.read().asks

    def _nothing_to_do(self, sheets: list[Sheet]) -> InputError:
        if self.exports:
            return InputError(f"No task in {self.exports[0]} has an answer yet. Label some, and export again.")
        if any(sheet.path.name == CHECK for sheet in sheets):
            return InputError(
                f"{self.folder / CHECK} has no answers. Fill in its {ANSWER} column from the top, and save it there "
                f"as {CHECK} or {WORKBOOK}."
            )
        return InputError(
            f"{self.folder} has no answers, and no {CHECK} of this audit. Put it back, or have it written anew with "
            "--more."
        )


def _tasks_of(folder: AuditFolder, cells: Cells) -> Tasks:
    return Tasks(audit=folder.audit, cells=cells, identity=folder.identity(cells))
