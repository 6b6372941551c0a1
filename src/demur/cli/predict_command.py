"""`demur predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from demur.cli import options
from demur.cli.console import progress, show


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `demur train` or demur.save.")],
    file: options.File,
    *,
    out: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="The file to write: CSV, unless its suffix names another format."),
    ] = None,
    shares: Annotated[bool, Option("--shares", help="Estimate each true class's share of the rows.")] = False,
    weight: Annotated[
        str | None, Option("--weight", metavar="COL", help="The relative weight of each row in the shares.")
    ] = None,
    class_prior: options.ClassPrior = None,
    confidence: options.Confidence = 0.95,
    keep: Annotated[
        list[str] | None, Option("--keep", metavar="COL", help="A column to copy through, such as an ID. Repeatable.")
    ] = None,
    embed_model: Annotated[
        list[str] | None,
        Option("--embed-model", metavar="NAME", help="The folder of the model's pretrained one, if that has moved."),
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Classify each row of a file with a saved model, or estimate the file's class shares.

    Writes row, prediction, abstained and a probability for each class, or an SVM's score. A folder of Parquet files
    is classified on Dask, and --out is then such a folder too.
    """
    with progress():
        from demur.jobs.job_options import FileOptions, Workers
        from demur.jobs.predict_job import PredictJob
        from demur.report.terminal_model import prediction_printout

        outcome = PredictJob(
            model=model,
            file=file,
            out=out,
            shares=shares,
            weight=weight,
            class_prior=class_prior or (),
            confidence=confidence,
            keep=keep or (),
            embed=embed_model,
            reading=FileOptions(columns=columns, encoding=encoding, sheet=sheet),
            workers=Workers(jobs=jobs, scheduler=scheduler),
        ).run()
    show(prediction_printout(outcome, as_json=as_json))
