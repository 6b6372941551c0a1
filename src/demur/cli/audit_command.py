"""`demur audit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from demur.cli import options
from demur.cli.console import log, progress, show_notices

CHECK_ROWS = 200


def audit(
    files: options.Files,
    *,
    label: options.Label = None,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="The folder for the results.  [default: FILE's name + -audit]")
    ] = None,
    ignore: options.Ignore = None,
    group: options.Group = None,
    trusted: options.Trusted = None,
    scores: Annotated[
        list[str] | None,
        Option(
            "--scores", metavar="COL", help="Your own out-of-sample scores, once for each class; of two, one will do."
        ),
    ] = None,
    true_labels: options.TrueLabels = None,
    by: Annotated[
        str | None, Option("--by", metavar="COL", help="Warn if flip rates differ by this source, batch or annotator.")
    ] = None,
    check: Annotated[int, Option("--check", metavar="N", min=1, help="Rows to draw for check.csv.")] = CHECK_ROWS,
    method: Annotated[
        str, Option("--method", metavar="NAME", help="auto, or for two classes vc, roc or posterior.")
    ] = "auto",
    confidence: options.Confidence = 0.95,
    seed: options.Seed = options.SEED,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Estimate how wrong the labels are, and which rows.

    Writes report.html, summary.json, rows.csv (most suspect first) and check.csv, a sample for a person to check.
    One folder of Parquet files, of any size, is audited on Dask.
    """
    if scheduler is not None or any(path.is_dir() for path in files):
        from demur.cli.audit_input import Roles
        from demur.cli.cluster_audit import audit_folder

        roles = Roles(label, ignore or (), group, by, true_labels, scores or ())
        settings = {"method": method, "confidence": confidence, "seed": seed, "jobs": jobs}
        audit_folder(
            files, out, roles, settings, trusted=trusted or (), check=check, scheduler=scheduler, as_json=as_json
        )
        return
    with progress():
        from demur.cli.audit_input import AuditInput, Roles
        from demur.cli.audit_output import show_audit
        from demur.report.of_audit import folder_page
        from demur.store.audit_folder import check_free, write_folder
        from demur.store.audit_state import Audit
        from demur.tables.reading import stem

        folder = out or Path(f"{stem(files[0])}-audit")
        check_free(folder, files)
        roles = Roles(label, ignore or (), group, by, true_labels, scores or ())
        given = AuditInput.read(files, roles, trusted=trusted or (), encoding=encoding, sheet=sheet)
        found = given.estimate(method=method, confidence=confidence, seed=seed, jobs=jobs)
        log.info("Writing %s", folder)
        result = Audit(found, found.plan_check(check, random_state=seed), given.source)
        set_aside = write_folder(folder, result, given.table.echo(), folder_page)
    show_notices(set_aside)
    show_audit(result, folder, as_json=as_json)
