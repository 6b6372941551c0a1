"""Bring an audit folder up to date with the answers in its check sheet."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from demur._core.errors import InputError
from demur.jobs.job_options import FileOptions, Listener, Workers
from demur.report.of_audit import folder_page
from demur.store.audit_folder import AuditFolder, WrittenAudit
from demur.store.check_sheet import ANSWER, CHECK, gather_answers, read_sheets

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
        folder = AuditFolder.open(self.folder)
        before = folder.audit
        cells = folder.cells()
        sheets = read_sheets(self.folder, before, cells, encoding=self.reading.encoding, sheet=self.reading.sheet)
        answers, missing_rows = gather_answers(sheets, before)
        if not answers and not self.more:
            raise self._nothing_to_do(has_sheet=bool(sheets))

        _log.info("Taking in %s answers", f"{len(answers):,}")
        with self.workers.on_dask() if before.is_partitioned else nullcontext():
            if self.more:  # writing the sheet anew puts its missing rows back
                written = folder.update(before.answered(answers).extended(self.more), cells, folder_page, sheets=sheets)
            else:
                written = folder.update(before.answered(answers, missing_rows), cells, folder_page, sheets=None)
        listener.warn(before.source.notices)
        if self.more:
            added = len(written.audit.plan.rows) - len(before.plan.rows)
            ending = " No others are left to check." if added < self.more else ""
            listener.note(f"Added {added:,} rows to {self.folder / CHECK}.{ending}")
        return written

    def _nothing_to_do(self, *, has_sheet: bool) -> InputError:
        if has_sheet:
            return InputError(
                f"{self.folder / CHECK} has no answers. Fill in its {ANSWER} column from the top, and save it there "
                f"as {CHECK} or check.xlsx."
            )
        return InputError(
            f"{self.folder} has no {CHECK} of this audit. Put it back, or have it written anew with --more."
        )
