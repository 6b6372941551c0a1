"""`demur compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import Listener, progress, show

_CHECK_ROWS = 150


def compare(
    file: options.File,
    *,
    a: Annotated[str, Option("--a", metavar="COL", help="The labels of one prompt, vendor, rule or model.")],
    b: Annotated[str, Option("--b", metavar="COL", help="The labels of the other.")],
    label: Annotated[
        str | None, Option("--label", metavar="COL", help="A third opinion, such as a test set's labels.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option("--ignore", metavar="COL", help="A column to keep off the sheet. Repeatable.")
    ] = None,
    check: Annotated[int, Option("--check", metavar="N", min=1, help="Rows for the first sheet.")] = _CHECK_ROWS,
    answers: Annotated[
        list[Path] | None, Option("--answers", metavar="SHEET", help="A sheet that was filled in. Repeatable.")
    ] = None,
    more: Annotated[
        int | None, Option("--more", metavar="N", min=1, help="With --answers, write a sheet of the next N rows.")
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", metavar="SHEET", help="The .xlsx or .csv to write.  [default: FILE's name + -compare.xlsx]"),
    ] = None,
    confidence: options.Confidence = 0.95,
    seed: options.Seed = options.SEED,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Find out which of two labellers or models is better.

    Writes a sheet of rows for a person to check, most of them where the two disagree. Run it again with --answers for
    each one's accuracy and the difference, with intervals.
    """
    with progress():
        from demur.jobs.compare_job import CompareJob
        from demur.jobs.job_options import FileOptions
        from demur.report.terminal_compare import compare_printout

        outcome = CompareJob(
            file=file,
            a=a,
            b=b,
            label=label,
            ignore=ignore or (),
            answers=answers or (),
            check=check,
            more=more or 0,
            out=out,
            confidence=confidence,
            seed=seed,
            reading=FileOptions(columns=columns, encoding=encoding, sheet=sheet),
        ).run(Listener())
    show(compare_printout(outcome, as_json=as_json))
