"""`demur verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur._core.errors import InputError
from demur.cli import options
from demur.cli.console import log, progress, show_notices, tell


def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `demur audit` wrote.")],
    *,
    more: Annotated[
        int | None, Option("--more", metavar="N", min=1, help="Also draw N more rows, and add them to check.csv.")
    ] = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Update an audit from the answers in its check.csv.

    The result then assumes nothing about how mistakes arise. A partly filled file will do. Nothing is refitted, and
    the audited table is not needed.
    """
    with progress():
        from demur.cli.audit_output import show_audit
        from demur.report.of_audit import folder_page
        from demur.store.audit_folder import open_audit, open_cells, update_folder
        from demur.store.check_sheet import ANSWER, CHECK, gather_answers, read_sheets, reissue

        log.info("Reading %s", folder)
        before = open_audit(folder)
        cells = open_cells(folder, before)
        sheets = read_sheets(folder, before, cells, encoding=encoding, sheet=sheet)
        answers, missing = gather_answers(sheets, before)
        if not answers and not more:
            raise InputError(
                f"{folder / CHECK} has no answers. Fill in its {ANSWER} column from the top, and save it there as "
                f"{CHECK} or check.xlsx."
                if sheets
                else f"{folder} has no {CHECK} of this audit. Put it back, or have it written anew with --more."
            )
        log.info("Taking in %s answers", f"{len(answers):,}")
        if hasattr(before, "reopened"):  # made on Dask
            from demur.cli.cluster_audit import show_cluster_audit as show_audit
            from demur.cli.cluster_audit import verify_folder

            result, set_aside = verify_folder(folder, before, cells, sheets, answers, missing, more, scheduler)
        else:
            result = before.answered(answers, () if more else missing).extended(more or 0)
            check = reissue(sheets, result, cells) if more else None
            set_aside = update_folder(folder, result, cells, folder_page, check)
    show_notices([*result.source.notices, *set_aside])
    if more:
        added = len(result.plan.rows) - len(before.plan.rows)
        tell(f"Added {added:,} rows to {folder / CHECK}.{' No others are left to check.' * (added < more)}")
    show_audit(result, folder, as_json=as_json)
