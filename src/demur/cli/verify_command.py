"""`demur verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from demur.cli import options
from demur.cli.console import Listener, progress, show


def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `demur audit` wrote.")],
    *,
    more: Annotated[
        int | None, Option("--more", metavar="N", min=1, help="Also draw N more rows, and add them to check.csv.")
    ] = None,
    next_rows: Annotated[
        int | None, Option("--next", metavar="N", min=1, help="Also add the review's next N rows to check.csv.")
    ] = None,
    tasks: Annotated[
        Path | None,
        Option("--tasks", metavar="FILE", help="Write the added rows, or else all open ones, as Label Studio tasks."),
    ] = None,
    answers: Annotated[
        list[Path] | None, Option("--answers", metavar="FILE", help="Label Studio's export of such tasks. Repeatable.")
    ] = None,
    fail_above: Annotated[
        float | None,
        Option(
            "--fail-above",
            metavar="SHARE",
            min=0,
            max=1,
            help="Exit 1 if more than this share may be wrong.",
        ),
    ] = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Update an audit from the answers in its check.csv.

    The result then assumes nothing about how mistakes arise. A partly filled file will do. The audited table is not
    needed.
    """
    with progress():
        from demur.jobs.job_options import FileOptions, Workers
        from demur.jobs.verify_job import VerifyJob
        from demur.report.terminal_audit import audit_printout
        from demur.report.terminal_gate import gate_verdict

        written = VerifyJob(
            folder=folder,
            more=more or 0,
            next_rows=next_rows or 0,
            tasks=tasks,
            exports=answers or (),
            needs_answers=fail_above is None,
            reading=FileOptions(encoding=encoding, sheet=sheet),
            workers=Workers(scheduler=scheduler),
        ).run(Listener())
    show(audit_printout(written, as_json=as_json))
    if fail_above is not None:
        passes, verdict = gate_verdict(written.audit.estimate, fail_above)
        show([verdict])
        if not passes:
            raise Exit(1)
