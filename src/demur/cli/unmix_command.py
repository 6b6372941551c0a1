"""`demur unmix`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import options
from demur.cli.console import Listener, progress, show


def unmix(
    files: Annotated[list[Path], Argument(metavar="FILE", help="Two or more samples, with the same columns.")],
    *,
    out: Annotated[Path | None, Option("--out", metavar="MODEL", help="Save a classifier of the two classes.")] = None,
    ignore: options.Ignore = None,
    weight: options.Weight = None,
    confidence: options.Confidence = 0.95,
    seed: options.Seed = options.SEED,
    jobs: options.Jobs = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Estimate each file's share of two classes, where no file is pure.

    With three files or more, it also tests that two classes explain them all.
    """
    with progress():
        from demur.jobs.job_options import FileOptions
        from demur.jobs.roles import Roles
        from demur.jobs.unmix_job import UnmixJob
        from demur.report.terminal_model import unmixing_printout

        outcome = UnmixJob(
            files=files,
            out=out,
            roles=Roles(label=None, ignore=ignore or (), weight=weight),
            confidence=confidence,
            seed=seed,
            jobs=jobs,
            reading=FileOptions(columns=columns, encoding=encoding, sheet=sheet),
        ).run(Listener())
    show(unmixing_printout(outcome, as_json=as_json))
