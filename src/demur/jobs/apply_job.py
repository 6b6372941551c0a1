"""Write an audited table back, with its labels corrected."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.cells.relabelling import Relabelling, commonest_spellings, free_names
from demur._core.cells.spellings import match_labels
from demur._core.errors import InputError, Notice, listed
from demur._core.files import replacing
from demur.jobs.apply_places import check_out_file, check_out_folder
from demur.jobs.audited_table import audited_table
from demur.jobs.folder_review import FolderReview
from demur.jobs.job_options import Workers
from demur.report.terminal_apply import ApplyOutcome
from demur.workspace.folder import AuditFolder
from demur.workspace.state import CHECKED, MODEL, Audit, Corrections

_NEW_COLUMNS = ("given_label", "label_source")
_log = logging.getLogger("demur")


@dataclass(frozen=True, kw_only=True)
class ApplyJob:
    """With `checked_only`, the model's changes are left out. The output of an audit on Dask is a folder."""

    folder: Path
    out: Path
    checked_only: bool = False
    workers: Workers = field(default_factory=Workers)

    def run(self) -> ApplyOutcome:
        _log.info("Reading %s", self.folder)
        folder = AuditFolder.open(self.folder)
        return self._write_folder(folder.audit) if folder.audit.is_partitioned else self._write_file(folder)

    def _write_file(self, folder: AuditFolder) -> ApplyOutcome:
        audit = folder.audit
        found = [] if audit.input_files is None else audit.input_files.find(self.folder)
        check_out_file(self.out, folder, found)
        table = audited_table(folder, found, self.out)
        corrections = self._corrections()
        plan = self._plan(audit, corrections, table.labels.iloc[corrections.positions], table.label_column)
        _log.info("Writing %s", self.out)
        notices = table.writable.write(plan.relabelling, commonest_spellings(table.labels, audit.classes), self.out)
        return plan.outcome(self.out, [*table.notices, *notices])

    def _write_folder(self, audit: Audit) -> ApplyOutcome:
        from demur.distributed.folder_relabelling import read_folder_labels, write_relabelled  # Dask is optional
        from demur.distributed.parquet_folder import Dataset

        assert audit.partitioning is not None
        assert audit.source.label is not None
        origin = Path(audit.partitioning.origin)
        stamp = audit.partitioning.stamp

        def unchanged_input() -> Dataset:
            data = Dataset.open(origin) if origin.is_dir() else None
            if data is None or data.stamp != stamp:
                raise InputError(
                    f"{origin} has gone or changed since the audit, and {self.folder} holds only some of its rows. Put "
                    "the files back as they were, with their times, or audit them again."
                )
            return data

        target = self.out.resolve()
        check_out_folder(self.out, self.folder, origin)
        data = unchanged_input()
        with replacing(target.parent) as (_, subfolders), self.workers.on_dask():
            corrections = self._corrections()
            labels = read_folder_labels(data, audit.source.label, audit.classes, corrections.positions)
            plan = self._plan(audit, corrections, labels.at_positions, audit.source.label)
            _log.info("Writing %s", self.out)
            write_relabelled(data, plan.relabelling, labels.cells, subfolders / target.name)
            unchanged_input()
            check_out_folder(self.out, self.folder, origin)  # a person may have put something there in the meantime
        return plan.outcome(self.out, [])

    def _corrections(self) -> Corrections:
        _log.info("Learning from the answers")
        return FolderReview.open(self.folder, budget=None).corrections()

    def _plan(self, audit: Audit, corrections: Corrections, cells: pd.Series, label_column: str) -> "_Plan":
        """`cells` has the label cell of each row in `corrections`."""
        given, _ = match_labels(cells, audit.classes)
        is_used = corrections.sources == CHECKED if self.checked_only else np.ones(len(given), bool)
        differs = corrections.labels != given
        changes = is_used & differs
        given_column, source_column = free_names(_NEW_COLUMNS, audit.source.uses)
        relabelling = Relabelling(
            rows=sum(audit.source.file_rows.values()),
            label_column=label_column,
            given_column=given_column,
            source_column=source_column,
            decided=corrections.positions[is_used],
            sources=corrections.sources[is_used],
            changed=corrections.positions[changes],
            labels=corrections.labels[changes],
        )
        left_out = int((differs & ~is_used).sum())
        return _Plan(
            relabelling=relabelling,
            audit=audit,
            changed_by=corrections.sources[changes],
            filled=int(pd.isna(given[changes]).sum()),
            left_out=left_out,
            remaining=None if left_out else corrections.remaining,  # it is the figure for all the changes
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Plan:
    relabelling: Relabelling
    audit: Audit
    changed_by: np.ndarray  # the source of each change
    filled: int
    left_out: int
    remaining: tuple[float, float, float] | None

    def outcome(self, out: Path, notices: Sequence[Notice]) -> ApplyOutcome:
        relabelling = self.relabelling
        classes = set(self.audit.classes)
        of_no_class = sum(label not in classes for label in relabelling.labels)
        return ApplyOutcome(
            out=out,
            rows=relabelling.rows,
            label_column=relabelling.label_column,
            given_column=relabelling.given_column,
            source_column=relabelling.source_column,
            checked=int((relabelling.sources == CHECKED).sum()),
            changed_by_checker=int((self.changed_by == CHECKED).sum()),
            changed_by_model=int((self.changed_by == MODEL).sum()),
            filled=self.filled,
            of_no_class=of_no_class,
            left_out=self.left_out,
            remaining=self.remaining,
            confidence=self.audit.estimate.confidence,
            warnings=[*notices, *self._naming_notices()],
        )

    def _naming_notices(self) -> list[Notice]:
        names = (self.relabelling.given_column, self.relabelling.source_column)
        if names == _NEW_COLUMNS:
            return []
        message = (
            f"The table already has a column like {listed(_NEW_COLUMNS)}, which stays as it is. The new ones are "
            f"called {listed(names)}."
        )
        return [Notice("columns_numbered", message)]
