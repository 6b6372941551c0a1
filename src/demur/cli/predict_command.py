"""`demur predict`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demur._core.errors import InputError, Notice
from demur.cli import options
from demur.cli.console import log, progress, say, show_json, show_notices

if TYPE_CHECKING:
    import pandas as pd

    from demur.classifiers.table_model import TableModel

_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000  # in one chunk


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `demur train` or demur.save.")],
    file: Annotated[Path, Argument(metavar="FILE", help="CSV, TSV (gzipped too), xlsx or Parquet.")],
    *,
    out: Annotated[Path, Option("--out", metavar="FILE", help="The CSV file to write; gzipped if named .gz.")],
    keep: Annotated[
        list[str] | None, Option("--keep", metavar="COL", help="A column to copy through, such as an ID. Repeatable.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
) -> None:
    """Classify each row of a file with a saved model.

    Writes row, prediction, abstained and a probability for each class, or an SVM's score. A folder of Parquet files
    is classified on Dask, and --out is then such a folder too.
    """
    with progress():
        if scheduler is None and not file.is_dir():
            loaded, counts, notices = _predict_file(model, file, out, keep or [], jobs, encoding, sheet)
        else:
            import demur.distributed  # noqa: F401 (says what to install, if Dask is missing)
            from demur.cli.cluster_predict import predict_folder

            loaded = _load(model, jobs)
            counts, notices = predict_folder(loaded, file, out, keep or [], jobs=jobs, scheduler=scheduler)
    if (decision := getattr(loaded.estimator, "decision_", None)) and not decision.met:
        notices.append(Notice("rule_not_met", decision.statement))
    if as_json:
        show_json({"format_version": 1, "out": str(out), **counts, "warnings": list(map(vars, notices))})
    else:
        guesses = " There, the prediction is only a guess." if counts["abstained"] else ""
        say(f"Wrote {counts['rows']:,} rows to {out}. The model abstained on {counts['abstained']:,}.{guesses}")
    show_notices(notices)


def _predict_file(
    model: Path, file: Path, out: Path, kept: list[str], jobs: int | None, encoding: str | None, sheet: str | None
) -> tuple["TableModel", dict[str, int], list[Notice]]:
    from demur.jobs.predict_job import check_kept, check_output, predict_table
    from demur.tables.csv_writing import write_csv
    from demur.tables.reading import read_chunks

    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".tsv"):
        raise InputError(f"The predictions are CSV, so --out cannot end in {out.suffix}. End it in .csv.")
    check_output(out, [model, file])
    loaded, counts, notices = _load(model, jobs), {"rows": 0, "abstained": 0}, list[Notice]()
    check_kept(loaded, kept)
    unseen = Counter[str]()
    size = max(100, min(_MOST_ROWS, _MOST_CELLS // (len(loaded.kinds) + len(loaded.classes_))))

    def frames() -> Iterator["pd.DataFrame"]:
        for chunk in read_chunks(file, rows=size, expect=kept, kinds=loaded.kinds, encoding=encoding, sheet=sheet):
            frame = predict_table(loaded, chunk, kept)
            notices.extend(chunk.notices)
            unseen.update(loaded.unseen(chunk.frame))
            counts["rows"] += len(frame)
            counts["abstained"] += int(frame["abstained"].sum())
            yield frame

    log.info("Predicting the rows of %s", file)
    write_csv(frames(), out)
    if where := [f"{count:,} in {name!r}" for name, count in unseen.most_common(6) if count]:
        message = (
            f"Some cells hold a category that training saw once or never: {', '.join(where)}. "
            "The model treats them as unknown. If they are misspelled, correct them."
        )
        notices.append(Notice("unseen_categories", message))
    return loaded, counts, notices


def _load(path: Path, jobs: int | None) -> "TableModel":
    from demur.classifiers.table_model import TableModel
    from demur.store.archive import load

    saved = load(path)
    try:
        model = TableModel.of(saved)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    model.estimator.set_params(n_jobs=jobs)
    return model
