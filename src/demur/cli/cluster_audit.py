"""`demur audit` and `demur verify` for a folder of Parquet files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from demur._core.errors import InputError, Notice, listed
from demur.audit.from_rows import METHODS
from demur.cli.audit_input import Roles
from demur.cli.audit_output import show_next_step, show_result
from demur.cli.cluster import cluster
from demur.cli.cluster_input import ClusterInput
from demur.cli.console import log, progress, say, show_json, show_notices
from demur.distributed.folder import (
    ALL_ROWS,
    ClusterAudit,
    HeldCells,
    Update,
    check_cluster_folder,
    listed_rows,
    write_new,
)
from demur.distributed.parquet_folder import Dataset
from demur.report.of_audit import folder_page
from demur.store.audit_folder import REPORT, ROWS, SUMMARY
from demur.store.audit_state import Audit
from demur.store.cell_file import Cells
from demur.store.check_sheet import Sheet, reissue


def audit_folder(
    files: Sequence[Path],
    out: Path | None,
    roles: Roles,
    settings: Mapping[str, Any],
    *,
    trusted: Sequence[str],
    check: int,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """`settings` has the options that `ClusterInput.estimate` takes."""
    _check_options(files, roles, settings["method"])
    folder = out or Path(f"{files[0].resolve().name.removesuffix('.parquet')}-audit")
    with progress():
        check_cluster_folder(folder, files[0])
        data = Dataset.open(files[0])
        with cluster(scheduler, settings["jobs"]):
            given = ClusterInput.read(data, roles, trusted=trusted)
            found = given.estimate(**settings)
            log.info("Writing %s", folder)
            plan = found.plan_check(check, random_state=settings["seed"])
            audit = ClusterAudit(found, plan, given.source, origin=str(data.root), stamp=data.stamp)
            set_aside = write_new(folder, audit, data, folder_page)
    show_notices(set_aside)
    show_cluster_audit(audit, folder, as_json=as_json)


def verify_folder(
    folder: Path,
    before: Audit,
    cells: Cells,
    sheets: list[Sheet],
    answers: Mapping[int, Any],
    missing: list[Notice],
    more: int | None,
    scheduler: str | None,
) -> tuple[Audit, list[Notice]]:
    """The audit with the answers taken in, once it is written, and the notices from writing it."""
    assert isinstance(before, ClusterAudit)
    assert isinstance(cells, HeldCells)
    with cluster(scheduler):
        update = Update.prepare(before.answered(answers, () if more else missing).extended(more or 0), cells)
        log.info("Writing %s", folder)
        check = reissue(sheets, update.audit, update.cells) if more else None
        return update.audit, update.write(folder, folder_page, check)


def _check_options(files: Sequence[Path], roles: Roles, method: str) -> None:
    if len(files) > 1 or not files[0].is_dir():
        raise InputError(
            f"Dask works on one folder of Parquet files, not on {listed(map(str, files))}. Name that folder alone, or "
            "name only files and leave out --scheduler."
        )
    if roles.label is None:
        raise InputError("Name the column of labels (--label COL). Subfolders named like label=a make such a column.")
    if roles.scores:
        raise InputError("--scores does not work on a folder. Leave it out, and the scores count as features.")
    if method not in METHODS:
        raise InputError(f"--method must be one of {listed(METHODS)}, not {method!r}.")


def show_cluster_audit(audit: Audit, folder: Path, *, as_json: bool) -> None:
    """Counts come from the summary just written, since the workers have gone."""
    summary = json.loads((folder / SUMMARY).read_bytes())
    show_notices(notice for notice in audit.warnings if notice not in audit.source.notices)
    if as_json:
        show_json(summary)
    else:
        show_result(audit)
        say()
        say(
            f"Rows flagged for review: {summary['flagged_rows']:,}. {folder / ROWS} lists the "
            f"{listed_rows(summary['rows']):,} most suspect, and {folder / ALL_ROWS} has every row as Parquet. "
            f"{folder / REPORT} and {folder / SUMMARY} have the figures."
        )
        say()
    show_next_step(audit, folder, stderr=as_json)
