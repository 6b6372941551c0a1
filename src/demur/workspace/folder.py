"""The audit folder. Its files change together or not at all, wherever its rows are held."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from demur._core.errors import InputError, Notice
from demur._core.files import check_replaceable, checksum, replacing
from demur._core.rows import Block
from demur.audit.row_store import RESULT_PARTS, RowsInMemory, RowStore
from demur.noise.estimate import NoiseEstimate
from demur.persist.archive import load, save
from demur.review.plan import estimate_on_rows, plan_on_rows
from demur.workspace.cells import Cells
from demur.workspace.files import (
    ABOUT_ANNOTATORS,
    CELLS,
    REPORT,
    ROWS,
    STATE,
    SUMMARY,
    as_written,
    check_free,
    check_version,
    clear_leftovers,
    locked,
    set_aside,
    vouching,
)
from demur.workspace.intake import Intake
from demur.workspace.log import LOG, AnswerLog, History
from demur.workspace.sheet import CHECK, NO_ROW, WORKBOOK, Sheet, check_files, exposure_notices
from demur.workspace.sheet_writing import write_sheets
from demur.workspace.state import Audit
from demur.workspace.summary import summarise
from demur.workspace.views import write_annotator_files, write_rows

Page = Callable[[Audit, Cells], str]

SPARE_CHECKS = 2_000  # rows that can still be drawn once the input has gone, where the folder holds only some cells
_ROWS_FOR_EACH_KEPT_LINE = 2  # a copied sheet is recognised with up to half of its added lines deleted
_AUDIT_AGAIN = (
    "Run the same `demur audit` command, with the same release of demur and another --out: the same seed draws the "
    f"same rows. Copy {CHECK}, {WORKBOOK} and {LOG} there, those that you have, and run `demur verify` on that folder."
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

    @classmethod
    @contextmanager
    def held(cls, path: Path) -> Iterator[Self]:
        """Opened for writing. Other commands wait until the block ends."""
        if not (path / STATE).is_file():
            _saved_audit(path)  # says what is wrong
        with locked(path):
            folder = cls.open(path)
            clear_leftovers(path, folder.audit.checksums)
            checksums = as_written(path, folder.audit.checksums)
            yield replace(folder, audit=replace(folder.audit, checksums=checksums))

    def cells(self) -> Cells:
        path = self.path / CELLS
        if self.audit.cell_index is None or not path.is_file() or checksum(path) != self.audit.checksums[CELLS]:
            raise InputError(f"{path} is missing or has been changed. {_AUDIT_AGAIN}")
        return Cells(path, self.audit.cell_index, len(self.audit.source.uses))

    def history(self, cells: Cells) -> History:
        """The log of answers, if it is this audit's."""
        log = AnswerLog(self.path)
        history = log.read()
        if history.identity not in (None, self.identity(cells)):
            raise InputError(
                f"{log.path} has the answers of another audit, whose table or drawn rows differ. Move it back to that "
                "audit's folder."
            )
        return history

    def caught_up(self, history: History, sheets: Sequence[Sheet]) -> Self:
        """With the rows that --more had drawn in the folder that this log and these sheets were copied from."""
        audit = self.audit.extended(max(history.rows_issued - len(self.audit.plan.rows), 0))
        named = np.array([position for sheet in sheets for position in sheet.positions.tolist()], int)
        further = np.setdiff1d(named[named != NO_ROW], [*audit.sheet_rows, *(ask.position for ask in history.asks)])
        if len(further):
            # They must be the very rows that come next, but for deleted lines, so that no chosen row can pass.
            next_rows = audit.extended(_ROWS_FOR_EACH_KEPT_LINE * len(further)).plan.rows[len(audit.plan.rows) :]
            turns = np.flatnonzero(np.isin(next_rows, further))
            if len(turns) == len(further):
                audit = audit.extended(int(turns[-1]) + 1)
        return replace(self, audit=audit)

    def update(
        self, audit: Audit, cells: Cells, page: Page, *, intake: Intake, sheets: Sequence[Sheet] | None
    ) -> WrittenAudit:
        """Write the results anew, and log the answers. The check sheets are touched only with `sheets`.

        The log comes last, so that a failure changes nothing. A command that is killed before it has left the
        answers in the sheets and in the saved audit, where the next one finds them.
        """
        if audit.partitioning is not None:
            check_replaceable(self.path / RESULT_PARTS, Path(audit.partitioning.origin))
        listed = self.rows.listed(audit.estimate)
        identity = self.identity(cells)
        with vouching(self.path, audit.checksums), replacing(self.path) as (stage, subfolders):
            cells, notices = self._completed(cells, audit, listed, stage / CELLS)
            self.rows.write_results(subfolders, audit.estimate, audit.source.files)
            issued = [] if sheets is None else write_sheets(stage, audit, cells, sheets)
            written = _write_files(stage, audit, cells, page=page, listed=listed)
            notices += set_aside(stage, self.path, audit.checksums)
        AnswerLog(self.path).take_in(
            intake.entries,
            [*intake.readings, *issued],
            since=intake.since,
            identity=identity,
            rows_issued=len(audit.plan.rows),
        )
        return replace(written, folder=self.path, notices=[*intake.changes, *notices])

    def identity(self, cells: Cells) -> str:
        """What the same command on the same table gives again. A Dask audit holds more cells as it goes on."""
        audit = self.audit
        first = audit.plan.rows[:1]
        table = cells.lines(first)[0].hex() if audit.is_partitioned else audit.checksums[CELLS]
        facts = [list(audit.source.file_rows.values()), audit.classes, first.tolist(), table]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def _completed(self, cells: Cells, audit: Audit, listed: Block | None, path: Path) -> tuple[Cells, list[Notice]]:
        """The cells, with those of any rows that are new to rows.csv or to the plan, while the input still has them."""
        lacking = cells.lacking(audit.sheet_rows if listed is None else np.r_[listed.position, audit.sheet_rows])
        if audit.partitioning is None or not len(lacking):
            return cells, []
        parts = self.rows.cells(lacking)
        if parts is not None:
            return cells.extended(parts, lacking, path), []
        gone = f"{audit.partitioning.origin} has gone or changed since the audit"
        unknown = np.isin(audit.sheet_rows, lacking)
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
    findings = audit.estimate
    audit = replace(audit, partitioning=rows.partitioning, check_notices=exposure_notices(audit.classes))
    listed = rows.listed(findings)
    held = None if listed is None else np.union1d(listed.position, audit.plan.extend(SPARE_CHECKS).rows)
    parts = rows.cells(held)
    if parts is None:
        raise InputError("The input changed while demur was using it. Run the command again.")
    with _taken_over(folder) as earlier_checksums, replacing(folder) as (stage, subfolders):
        cells = Cells.write(parts, stage / CELLS, columns=len(audit.source.uses), held=held)
        if len(cells) != len(findings._rows if held is None else held):
            raise ValueError(f"The cells have {len(cells)} rows, which are not those of the estimate.")
        rows.write_scores(subfolders, findings)
        rows.write_results(subfolders, findings, audit.source.files)
        write_sheets(stage, audit, cells, sheets=())
        written = _write_files(stage, audit, cells, page=page, listed=listed)
        check_free(folder, inputs)  # answers may have been saved in the meantime
        notices = set_aside(stage, folder, earlier_checksums)
    for path in (folder / name for name in ABOUT_ANNOTATORS if name not in written.audit.checksums):
        if path.is_file() and checksum(path) == earlier_checksums.get(path.name):  # it describes the earlier audit
            path.unlink()
    if not audit.is_partitioned and any(folder.glob(f"{RESULT_PARTS}/demur-*.parquet")):
        message = f"The subfolders rows and scores of {folder} are from an earlier audit of a folder. Delete them."
        notices.append(Notice("earlier_rows", message))
    return replace(written, folder=folder, notices=notices)


@contextmanager
def _taken_over(folder: Path) -> Iterator[Mapping[str, str]]:
    """Hold the folder, made if need be, for a new audit. Gives the checksums of an earlier audit's files."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder):
            clear_leftovers(folder, {})
            checksums = as_written(folder, _earlier_checksums(folder))
            with vouching(folder, checksums):
                yield checksums
            if not AnswerLog(folder).read().entries:  # what is left of it describes the earlier audit
                (folder / LOG).unlink(missing_ok=True)
    finally:
        for path in made:
            with suppress(OSError):  # only a failed audit leaves it empty
                path.rmdir()


def _write_files(stage: Path, audit: Audit, cells: Cells, *, page: Page, listed: Block | None) -> WrittenAudit:
    summary = summarise(audit)
    write_rows(stage / ROWS, audit, cells, listed)
    write_annotator_files(stage, audit, cells)
    (stage / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="ascii")
    (stage / REPORT).write_bytes(page(audit, cells).encode())

    checksums = {**audit.checksums, **{path.name: checksum(path) for path in sorted(stage.iterdir())}}
    audit = replace(audit, cell_index=cells.index, checksums=checksums)
    save(audit, stage / STATE)
    rows_listed = summary["rows"] if listed is None else len(listed)
    return WrittenAudit(folder=stage, audit=audit, summary=summary, rows_listed=rows_listed, notices=())


def _saved_audit(folder: Path) -> Audit:
    check_version(folder)
    if not (folder / STATE).is_file():
        advice = (
            _AUDIT_AGAIN
            if check_files(folder) or (folder / LOG).exists()
            else "Name the folder that `demur audit` wrote."
        )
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
