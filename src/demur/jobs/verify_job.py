"""Bring an audit folder up to date with the answers in its check sheet."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from demur._core.errors import InputError
from demur.jobs.job_options import FileOptions, Listener, Workers
from demur.report.of_audit import folder_page
from demur.store.answer_intake import Intake, take_in
from demur.store.audit_folder import AuditFolder, WrittenAudit
from demur.store.cell_file import Cells
from demur.store.check_sheet import ANSWER, CHECK, WORKBOOK, Sheet, of_this_audit, read_sheets

_log = logging.getLogger("demur")


@dataclass(frozen=True, kw_only=True)
class VerifyJob:
    """`more` is the number of rows to add to the sheet."""

    folder: Path
    more: int = 0
    reading: FileOptions = field(default_factory=FileOptions)
    workers: Workers = field(default_factory=Workers)

    def run(self, listener: Listener) -> WrittenAudit:
        _log.info("Reading %s", self.folder)
        with AuditFolder.held(self.folder) as folder:
            cells = folder.cells()
            history = folder.history(cells)
            reading = self.reading
            sheets = read_sheets(self.folder, folder.audit, cells, encoding=reading.encoding, sheet=reading.sheet)
            with self.workers.on_dask() if folder.audit.is_partitioned else nullcontext():
                folder = folder.caught_up(history, sheets)
                before = folder.audit
                sheets = of_this_audit(sheets, before, cells)
                written = self._update(folder, cells, sheets, take_in(sheets, history, before, cells))
        listener.warn(before.source.notices)
        if self.more:
            added = len(written.audit.plan.rows) - len(before.plan.rows)
            ending = " No others are left to check." if added < self.more else ""
            listener.note(f"Added {added:,} rows to {self.folder / CHECK} and {WORKBOOK}.{ending}")
        return written

    def _update(self, folder: AuditFolder, cells: Cells, sheets: list[Sheet], intake: Intake) -> WrittenAudit:
        if not (intake.answers or folder.audit.answers or self.more):
            raise self._nothing_to_do(sheets)
        _log.info("Taking in %s answers", f"{len(intake.answers):,}")
        if not self.more:
            audit = folder.audit.answered(intake.answers, [*intake.gaps, *intake.outdated])
            return folder.update(audit, cells, folder_page, intake=intake, sheets=None)
        # Writing the sheets anew closes their gaps.
        audit = folder.audit.answered(intake.answers, intake.outdated).extended(self.more)
        return folder.update(audit, cells, folder_page, intake=intake, sheets=sheets)

    def _nothing_to_do(self, sheets: list[Sheet]) -> InputError:
        if any(sheet.path.name == CHECK for sheet in sheets):
            return InputError(
                f"{self.folder / CHECK} has no answers. Fill in its {ANSWER} column from the top, and save it there "
                f"as {CHECK} or {WORKBOOK}."
            )
        return InputError(
            f"{self.folder} has no answers, and no {CHECK} of this audit. Put it back, or have it written anew with "
            "--more."
        )
