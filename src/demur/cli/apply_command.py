"""`demur apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import options
from demur.cli.console import progress, show


def apply(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `demur audit` wrote.")],
    *,
    out: Annotated[
        Path, Option("--out", metavar="FILE", help="The table to write. Another format's suffix converts it.")
    ],
    checked_only: Annotated[
        bool, Option("--checked-only", help="Change only the labels that a person checked.")
    ] = False,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Write the audited table with its labels corrected.

    The table keeps its order, its format and all its other cells, and gains the columns given_label and label_source.
    The input is never overwritten. For a folder of Parquet files, --out is such a folder too.
    """
    with progress():
        from demur.jobs.apply_job import ApplyJob
        from demur.jobs.job_options import Workers
        from demur.report.terminal_apply import apply_printout

        outcome = ApplyJob(
            folder=folder, out=out, checked_only=checked_only, workers=Workers(scheduler=scheduler)
        ).run()
    show(apply_printout(outcome, as_json=as_json))
