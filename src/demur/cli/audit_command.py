"""`demur audit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import Listener, progress, show


def audit(
    files: options.Files,
    *,
    label: options.Label = None,
    votes: options.Votes = None,
    item: options.Item = None,
    annotator: options.Annotator = None,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="The folder for the results.  [default: FILE's name + -audit]")
    ] = None,
    ignore: options.Ignore = None,
    group: options.Group = None,
    weight: options.Weight = None,
    trusted: options.Trusted = None,
    random_mistakes: options.RandomMistakes = None,
    scores: Annotated[
        list[str] | None,
        Option(
            "--scores", metavar="COL", help="Your own out-of-sample scores, once for each class; of two, one will do."
        ),
    ] = None,
    embed: options.Embed = False,
    embed_model: options.EmbedModel = None,
    true_labels: options.TrueLabels = None,
    by: Annotated[
        str | None, Option("--by", metavar="COL", help="Measure each source, batch or annotator in this column.")
    ] = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COL", help="A column that names each row. It is not a feature.")
    ] = None,
    answers: Annotated[
        Path | None,
        Option("--answers", metavar="DIR", help="Carry over the answers of an earlier version's audit. Needs --id."),
    ] = None,
    check: Annotated[
        int, Option("--check", metavar="N", min=1, help="Rows to draw for check.csv.")
    ] = options.CHECK_ROWS,
    method: Annotated[
        str, Option("--method", metavar="NAME", help="auto, or for two classes vc, roc or posterior.")
    ] = "auto",
    confidence: options.Confidence = 0.95,
    seed: options.Seed = options.SEED,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Estimate how wrong the labels are, and which rows.

    Writes report.html, summary.json, rows.csv (most suspect first) and check.csv, a sample for a person to check.
    One folder of Parquet files, of any size, is audited on Dask. A folder of pictures has a subfolder for each class.
    """
    with progress():
        from demur.jobs.audit_job import AuditJob
        from demur.jobs.job_options import FileOptions, Workers
        from demur.jobs.roles import Roles
        from demur.report.terminal_audit import audit_printout

        written = AuditJob(
            files=files,
            out=out,
            roles=Roles(
                label=label,
                votes=votes or (),
                item=item,
                annotator=annotator,
                id=id_column,
                ignore=ignore or (),
                group=group,
                weight=weight,
                by=by,
                true_labels=true_labels,
                scores=scores or (),
            ),
            trusted=trusted or (),
            random_mistakes=random_mistakes,
            answers=answers,
            embed=options.embed_argument(embed, embed_model),
            check=check,
            method=method,
            confidence=confidence,
            seed=seed,
            reading=FileOptions(columns=columns, encoding=encoding, sheet=sheet),
            workers=Workers(jobs=jobs, scheduler=scheduler),
        ).run(Listener())
    show(audit_printout(written, as_json=as_json))
