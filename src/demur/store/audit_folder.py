"""The audit folder. Its files change together or not at all, wherever its rows are held."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.part_folders import check_replaceable, replacing
from demur._core.rows import Block
from demur.audit.row_store import RESULT_PARTS, RowsInMemory, RowStore
from demur.noise.estimate import NoiseEstimate, estimate_on_rows, findings_of, plan_on_rows
from demur.store.archive import load, save
from demur.store.audit_state import Audit
from demur.store.audit_summary import summarise
from demur.store.cell_file import Cells
from demur.store.check_sheet import CHECK, Sheet, issue, reissue
from demur.store.folder_files import (
    CELLS,
    REPORT,
    ROWS,
    STATE,
    SUMMARY,
    check_free,
    check_version,
    checksum,
    set_aside,
)
from demur.store.rows_file import write_rows
from demur.tables.csv_writing import write_csv

Page = Callable[[Audit, Cells], str]

SPARE_CHECKS = 2_000  # rows that can still be drawn once the input has gone, where the folder holds only some cells
_AUDIT_AGAIN = (
    f"Run the same `demur audit` command with another --out, and copy {CHECK} there: the same seed draws the same rows."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class WrittenAudit:
    """An audit as its folder now has it. It needs no pass over the rows to be shown."""

    folder: Path
    audit: Audit
    summary: Mapping[str, Any]
    rows_listed: int  # in rows.csv
    notices: Sequence[Notice]  # about the folder's files


@dataclass(frozen=True, eq=False)
class AuditFolder:
    """A folder that has been opened."""

    path: Path
    audit: Audit
    rows: RowStore

    @classmethod
    def open(cls, path: Path) -> Self:
        audit = _saved_audit(path)
        if audit.partitioning is None:
            return cls(path, audit, RowsInMemory())
        from demur.distributed.rows_in_parts import RowsInParts  # Dask is optional

        store = RowsInParts(audit.partitioning)
        rows = store.read_scores(path, _AUDIT_AGAIN)
        audit = replace(audit, estimate=estimate_on_rows(audit.estimate, rows), plan=plan_on_rows(audit.plan, rows))
        return cls(path, audit, store)

    def cells(self) -> Cells:
        path = self.path / CELLS
        if self.audit.cell_index is None or not path.is_file() or checksum(path) != self.audit.checksums[CELLS]:
            raise InputError(f"{path} is missing or has been changed. {_AUDIT_AGAIN}")
        return Cells(path, self.audit.cell_index, len(self.audit.source.uses))

    def update(self, audit: Audit, cells: Cells, page: Page, *, sheets: list[Sheet] | None) -> WrittenAudit:
        """Write the results anew. check.csv is touched only with `sheets`: it is then those, and the rows they lack."""
        if audit.partitioning is not None:
            check_replaceable(self.path / RESULT_PARTS, Path(audit.partitioning.origin))
        listed = self.rows.listed(findings_of(audit.estimate))
        with replacing(self.path) as (stage, subfolders):
            cells, notices = self._completed(cells, audit, listed, stage / CELLS)
            self.rows.write_results(subfolders, findings_of(audit.estimate), audit.source.files)
            check = None if sheets is None else reissue(sheets, audit, cells)
            written = _write_files(stage, audit, cells, page=page, check=check, listed=listed)
            notices += set_aside(stage, self.path, audit.checksums)
        return replace(written, folder=self.path, notices=notices)

    def _completed(self, cells: Cells, audit: Audit, listed: Block | None, path: Path) -> tuple[Cells, list[Notice]]:
        """The cells, with those of any rows that are new to rows.csv or to the plan, while the input still has them."""
        lacking = cells.lacking(audit.plan.rows if listed is None else np.r_[listed.position, audit.plan.rows])
        if audit.partitioning is None or not len(lacking):
            return cells, []
        parts = self.rows.cells(lacking)
        if parts is not None:
            return cells.extended(parts, lacking, path), []
        gone = f"{audit.partitioning.origin} has gone or changed since the audit"
        unknown = np.isin(audit.plan.rows, lacking)
        if unknown.any():
            raise InputError(
                f"{gone}, and this folder has the cells for only {unknown.argmax():,} lines of {CHECK} in all. Draw "
                "fewer rows, or put the files back as they were."
            )
        message = f"{gone}, so your columns are empty for {len(lacking):,} rows that are new to {ROWS}."
        return cells, [Notice("input_gone", message)]


def load_audit(folder: str | os.PathLike[str]) -> NoiseEstimate:
    """The folder's current estimate: after the spot check, if one has been verified."""
    return AuditFolder.open(Path(folder)).audit.estimate


def write_new(folder: Path, audit: Audit, rows: RowStore, page: Page, *, inputs: Sequence[Path] = ()) -> WrittenAudit:
    """Write a new audit. Each file of an earlier one that a person had changed is set aside, with a notice."""
    earlier_checksums = _earlier_checksums(folder)
    findings = findings_of(audit.estimate)
    audit = replace(audit, partitioning=rows.partitioning)
    listed = rows.listed(findings)
    held = None if listed is None else np.union1d(listed.position, audit.plan.extend(SPARE_CHECKS).rows)
    parts = rows.cells(held)
    if parts is None:
        raise InputError("The input changed while demur was using it. Run the command again.")
    with replacing(folder) as (stage, subfolders):
        cells = Cells.write(parts, stage / CELLS, columns=len(audit.source.uses), held=held)
        if len(cells) != len(findings.rows if held is None else held):
            raise ValueError(f"The cells have {len(cells)} rows, which are not those of the estimate.")
        rows.write_scores(subfolders, findings)
        rows.write_results(subfolders, findings, audit.source.files)
        check = issue(audit.source, cells, audit.plan.rows)
        written = _write_files(stage, audit, cells, page=page, check=check, listed=listed)
        check_free(folder, inputs)  # answers may have been saved in the meantime
        notices = set_aside(stage, folder, earlier_checksums)
    if not audit.is_partitioned and any(folder.glob(f"{RESULT_PARTS}/demur-*.parquet")):
        message = f"The subfolders rows and scores of {folder} are from an earlier audit of a folder. Delete them."
        notices.append(Notice("earlier_rows", message))
    return replace(written, folder=folder, notices=notices)


def _write_files(
    stage: Path, audit: Audit, cells: Cells, *, page: Page, check: pd.DataFrame | None, listed: Block | None
) -> WrittenAudit:
    summary = summarise(audit)
    if check is not None:
        write_csv(check, stage / CHECK)
    write_rows(stage / ROWS, audit, cells, listed)
    (stage / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="ascii")
    (stage / REPORT).write_bytes(page(audit, cells).encode())

    checksums = {**audit.checksums, **{path.name: checksum(path) for path in sorted(stage.iterdir())}}
    if check is not None and audit.answers:  # with a person's answers in it, it is never demur's to discard
        del checksums[CHECK]
    audit = replace(audit, cell_index=cells.index, checksums=checksums)
    save(audit, stage / STATE)
    rows_listed = summary["rows"] if listed is None else len(listed)
    return WrittenAudit(folder=stage, audit=audit, summary=summary, rows_listed=rows_listed, notices=())


def _saved_audit(folder: Path) -> Audit:
    check_version(folder)
    if not (folder / STATE).is_file():
        advice = _AUDIT_AGAIN if (folder / CHECK).exists() else "Name the folder that `demur audit` wrote."
        raise InputError(f"{folder} is not an audit folder: it has no {STATE}. {advice}")
    try:
        audit = load(folder / STATE)
    except InputError as error:
        raise InputError(f"{error} Or: {_AUDIT_AGAIN}") from error
    if not isinstance(audit, Audit):
        raise InputError(f"{folder / STATE} holds a {type(audit).__name__}, not an audit. {_AUDIT_AGAIN}")
    return audit


def _earlier_checksums(folder: Path) -> Mapping[str, str]:
    try:
        return _saved_audit(folder).checksums
    except InputError:  # there is no earlier audit, or none that can vouch for its files
        return {}
