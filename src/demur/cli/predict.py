"""`demur predict`. A file is read a chunk at a time, so it may be larger than the memory."""

from __future__ import annotations

import shlex
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

import demur
from demur._core.errors import DemurWarning, InputError, Notice, listed
from demur.cli import options
from demur.cli.console import fail, log, progress, show_result, warn
from demur.cli.options import FileOptions
from demur.cli.train import CAP_NOT_MET

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from demur.classifiers.table_model import TableModel
    from demur.tables.reading import Table

# A chunk of a wide file has fewer rows, so that its cells and probabilities stay within some tens of megabytes.
_MOST_CELLS_AT_ONCE = 2_000_000
_LEAST_ROWS_AT_ONCE = 100
_MOST_COLUMNS_NAMED = 6


@dataclass(frozen=True, kw_only=True)
class _Wanted:
    """What to find out about the rows, and what to write."""

    out: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="The file to write: CSV, unless its suffix names another format."),
    ] = None
    keep: Annotated[
        list[str], Option("--keep", metavar="COL", help="A column to copy through, such as an ID. Repeatable.")
    ] = field(default_factory=list)
    shares: Annotated[bool, Option("--shares", help="Estimate each true class's share of the rows.")] = False
    weight: Annotated[
        str | None, Option("--weight", metavar="COL", help="The relative weight of each row in the shares.")
    ] = None
    confidence: options.Confidence = options.CONFIDENCE


class _Done(NamedTuple):
    rows: int
    abstained: int | None  # None if no predictions were written
    shares: demur.ClassShares | None


def predict(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A file from `demur train` or demur.save.")],
    file: options.File,
    *,
    wanted: _Wanted,
    class_prior: options.ClassPrior = None,
    embed_model: Annotated[
        list[str] | None,
        Option("--embed-model", metavar="NAME", help="The folder of the model's pretrained one, if that has moved."),
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    reading: FileOptions,
    as_json: options.Json = False,
) -> None:
    """Classify each row of a file with a saved model, or estimate the file's class shares.

    Writes row, prediction, abstained and a probability for each class, or an SVM's score. Tags are written as a|b. A
    folder of Parquet files is classified on Dask, and --out is then such a folder too.
    """
    with progress():
        from demur.classifiers.table_model import estimates_its_prior, with_probabilities
        from demur.cli.inputs.pictures import is_for_dask

        if wanted.out is None and (wanted.keep or not wanted.shares):
            raise InputError("Name a file for the predictions (--out FILE), or ask only for the --shares.")
        model = _load(model_file, class_prior, embed_model, jobs)
        _check_kept(wanted.keep, ["row", *model.result_columns])
        wanted = replace(wanted, shares=wanted.shares or estimates_its_prior(model))
        if wanted.shares:
            with_probabilities(model)  # refuses an SVM before the file is read
        elif wanted.weight is not None:
            raise InputError("--weight is for the shares. Add --shares, or leave it out.")
        if is_for_dask([file], scheduler):
            reading.check_unused_for(file)
            done = _predict_folder(model, file, wanted, scheduler, jobs)
        else:
            done = _predict_file(model, file, wanted, reading, model_file)
    _show(done, wanted.out, _commands_to_check(model, model_file, file), as_json=as_json)


def _load(path: Path, class_prior: list[str] | None, embed: list[str] | None, jobs: int | None) -> TableModel:
    from demur.classifiers.table_model import TableModel, under_class_prior, with_probabilities
    from demur.cli.inputs.classes import prior_of_model
    from demur.pretrained.identity import Choice
    from demur.tables.reading import naming

    saved = demur.load(path)
    with naming(str(path)):
        model = TableModel.of(saved)
    model.set_params(n_jobs=jobs)
    if embed:
        if not isinstance(model.estimator, demur.NoiseAwareClassifier) or not Choice.of(model.estimator.embed):
            raise InputError(f"{path} was trained without a pretrained model. Leave out --embed-model.")
        model.set_params(embed=embed)
    if class_prior:
        with_probabilities(model)
        prior = prior_of_model(class_prior, list(map(str, model.classes_.tolist())))
        return under_class_prior(model, list(prior.values()) if isinstance(prior, dict) else prior)
    return model


def _check_kept(keep: Sequence[str], our_columns: Sequence[str]) -> None:
    from demur._core.cells.spellings import fold

    taken = [name for name in keep if fold(name) in set(map(fold, our_columns))]
    if taken:
        raise InputError(f"--keep {listed(taken)}: the output has a column of that name already. Rename yours.")


def _predict_file(model: TableModel, file: Path, wanted: _Wanted, reading: FileOptions, model_file: Path) -> _Done:
    from demur.cli.outputs import PREDICTIONS
    from demur.tables.writing import results_writer, write_results

    if wanted.out is not None:
        results_writer(wanted.out)
        PREDICTIONS.check(wanted.out, [model_file, file])
    shares = None
    rows = 0
    if wanted.shares:
        log.info("Reading %s", file)
        frame, weight, rows = _sample(_chunks(model, file, wanted, reading), model, wanted.weight)
        shares = _shares(model, frame, weight, wanted.confidence, file)
    if wanted.out is None:
        return _Done(rows, None, shares)
    model = _in_use(model, shares, file)
    keep = [*model.kinds, *wanted.keep] if file.is_dir() else wanted.keep  # a picture is known by its path
    totals = Counter[str]()
    unseen = Counter[str]()

    def frames() -> Iterator[pd.DataFrame]:
        for chunk in _chunks(model, file, wanted, reading):
            frame = _predict_chunk(model, chunk, keep)
            unseen.update(model.unseen(chunk.frame))
            totals.update(rows=len(frame), abstained=int(frame["abstained"].sum()))
            yield frame

    with PREDICTIONS.writing(wanted.out) as target:
        warn([*write_results(frames(), target), *_unseen_notices(unseen)])
    return _Done(totals["rows"], totals["abstained"], shares)


def _predict_folder(model: TableModel, folder: Path, wanted: _Wanted, scheduler: str | None, jobs: int | None) -> _Done:
    from demur._core.cells.parsing import Reading, typed_column
    from demur._core.cells.spellings import find_columns
    from demur._core.rows import FileRows
    from demur.classifiers.table_model import has_tags, picture_columns, rows_for_shares
    from demur.cli.outputs import PREDICTIONS
    from demur.distributed.cluster import cluster
    from demur.distributed.parquet_folder import Dataset
    from demur.distributed.predict import sampled_cells, write_predictions
    from demur.tables.formats.registry import SINGLE_FILE_SUFFIXES
    from demur.tables.reading import naming

    if not folder.is_dir():
        raise InputError(f"Dask works on a folder of Parquet files, which {folder} is not. Leave out --scheduler.")
    if has_tags(model):
        raise InputError("This model gives tags, which it does for one file at a time, and not on Dask. Name a file.")
    if picture_columns(model):
        raise InputError("This model reads pictures, which it does from a file or a folder of them, not on Dask.")
    out = None if wanted.out is None else wanted.out.resolve()
    if out is not None:
        if out.suffix.lower() in SINGLE_FILE_SUFFIXES:
            raise InputError(
                f"A folder's predictions are a folder of Parquet files, so --out cannot end in {out.suffix}."
            )
        PREDICTIONS.check_folder(out, folder)
    data = Dataset.open(folder)
    warn(data.notices)
    _check_kept(wanted.keep, FileRows.of(data.file_rows).keys)
    with naming(str(folder)):
        features, kept, weights = (
            list(dict.fromkeys(find_columns(names, data.schema.names).values()))
            for names in (list(model.kinds), wanted.keep, [wanted.weight] if wanted.weight else [])
        )
    shares = None
    abstained = None
    with cluster(scheduler, jobs):
        if wanted.shares:
            frame = sampled_cells(data, list(dict.fromkeys([*features, *weights])), rows_for_shares(model))
            weight = typed_column(frame[weights[0]], Reading("number"), None)[0].to_numpy(float) if weights else None
            shares = _shares(model, frame, weight, wanted.confidence, folder)
        if out is not None:
            with PREDICTIONS.writing_folder(out, folder) as parts:
                model = _in_use(model, shares, folder)
                abstained = write_predictions(model, data, parts, features=features, kept=kept)
    return _Done(int(data.sizes.sum()), abstained, shares)


def _shares(
    model: TableModel, frame: pd.DataFrame, weight: np.ndarray | None, confidence: float, file: Path
) -> demur.ClassShares:
    log.info("Estimating the shares")
    try:
        return model.estimate_shares(frame, sample_weight=weight, confidence=confidence)
    except InputError as error:
        raise InputError(f"{file}: {str(error).replace('sample_weight', '--weight')}") from error


def _in_use(model: TableModel, shares: demur.ClassShares | None, file: Path) -> TableModel:
    """The model that predicts these rows, after any warning about its rule."""
    from demur.classifiers.noise_aware import rule_notices
    from demur.classifiers.table_model import estimates_its_prior, has_tags, under_class_prior

    if estimates_its_prior(model):
        model = under_class_prior(model, shares)
    if isinstance(model.estimator, demur.NoiseAwareClassifier) and not has_tags(model):
        decision = model.decision_
        if not decision.met:
            fail(f"The model's cap cannot be met, so nothing was written. {decision.statement}", CAP_NOT_MET)
        warn(rule_notices(model.estimator))
    log.info("Predicting the rows of %s", file)
    return model


def _chunks(model: TableModel, file: Path, wanted: _Wanted, reading: FileOptions) -> Iterator[Table]:
    """As the model reads them, with the whole path of each picture. Each index counts the file's rows from 0."""
    from demur.classifiers.table_model import ROWS_AT_ONCE, picture_columns
    from demur.cli.inputs.pictures import check_located, picture_folders, with_located_pictures
    from demur.tables.picture_files import picture_chunks
    from demur.tables.reading import read_chunks

    pictures = picture_columns(model)
    if not file.is_dir():
        width = len(model.kinds) + len(model.classes_)
        rows = max(_LEAST_ROWS_AT_ONCE, min(ROWS_AT_ONCE, _MOST_CELLS_AT_ONCE // width))
        expect = [*wanted.keep, *filter(None, [wanted.weight])]
        chunks = read_chunks(file, rows=rows, expect=expect, kinds=model.kinds, **reading.arguments)
    elif pictures and len(model.kinds) == 1:
        chunks = picture_chunks(file, column=pictures[0], rows=ROWS_AT_ONCE)
    else:
        raise InputError(f"{file} holds pictures, and this model needs the columns {listed(model.kinds)}.")
    for chunk in chunks:
        _check_like_training(model, chunk, wanted.keep)
        warn(chunk.notices)
        if pictures:
            folders = picture_folders(chunk, [file])
            check_located(chunk.frame[pictures], folders)
            chunk = replace(chunk, frame=with_located_pictures(chunk, list(chunk.frame), folders))
        yield chunk


def _check_like_training(model: TableModel, chunk: Table, keep: Sequence[str]) -> None:
    """Another unit, or the start of a longer vector such as another model's, would give answers that mean nothing."""
    from demur._core.cells.arrow import element_name, vector_lengths

    for name, unit in model.units.items():
        their_unit = chunk.readings[name].unit
        if their_unit not in ("", unit):
            raise InputError(
                f"{chunk.name}: Column {name!r} is in {their_unit}, and was in {unit} in training. Convert it."
            )
    theirs = vector_lengths(list(chunk.readings))
    accounted_for = vector_lengths([*model.kinds, *map(chunk.column, keep)])
    for vector, length in vector_lengths(model.kinds).items():
        if theirs.get(vector, 0) > accounted_for[vector]:
            last = element_name(vector, theirs[vector] - 1)
            raise InputError(
                f"{chunk.name}: {vector!r} has {theirs[vector]:,} numbers in a row, and the model reads {length:,}. "
                f"Make them as they were made for training. If training left the others out, add --keep {last}."
            )


def _sample(
    chunks: Iterator[Table], model: TableModel, weight: str | None
) -> tuple[pd.DataFrame, np.ndarray | None, int]:
    """The rows that `estimate_shares` would choose of the whole, their weights, and the number of all rows."""
    import numpy as np
    import pandas as pd

    from demur.classifiers.noise_aware import sampled_positions
    from demur.classifiers.table_model import rows_for_shares

    size = rows_for_shares(model)
    frames: list[pd.DataFrame] = []
    weights: list[np.ndarray] = []
    rows = 0

    def thin() -> None:
        frame = pd.concat(frames)
        chosen = sampled_positions(frame.index.to_numpy(), size)
        frames[:] = [frame.iloc[chosen]]
        weights[:] = [np.concatenate(weights)[chosen]]

    for chunk in chunks:
        frames.append(chunk.frame)
        weights.append(np.ones(len(chunk.frame)) if weight is None else chunk.numbers(weight))
        rows += len(chunk.frame)
        if sum(map(len, frames)) > 2 * size:
            thin()
    thin()
    return frames[0], weights[0], rows


def _predict_chunk(model: TableModel, chunk: Table, keep: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    from demur.classifiers.table_model import prediction_rows
    from demur.tables.reading import naming

    kept = pd.DataFrame({chunk.column(name): chunk.cells_of(name) for name in keep}, chunk.frame.index)
    # A model has no result to carry its warnings, so it raises them.
    with naming(chunk.name), warnings.catch_warnings(record=True, action="always", category=DemurWarning) as raised:
        results = prediction_rows(model, chunk.frame)
    ours = [one.message for one in raised if isinstance(one.message, DemurWarning)]
    warn(Notice("unusable_pictures", str(one)) for one in ours if one.code == "unusable_pictures")
    return pd.concat([results, kept], axis=1)


def _unseen_notices(unseen: Counter[str]) -> list[Notice]:
    counts = [f"{count:,} in {name!r}" for name, count in unseen.most_common(_MOST_COLUMNS_NAMED) if count]
    message = (
        f"Some cells hold a category that training saw once or never: {', '.join(counts)}. "
        "The model treats them as unknown. If they are misspelled, correct them."
    )
    return [Notice("unseen_categories", message)] if counts else []


def _commands_to_check(model: TableModel, model_file: Path, file: Path) -> list[str]:
    """They lead to a person's check of these rows, which measures the shares whatever the classes look like."""
    keep = [word for name in list(model.kinds)[:_MOST_COLUMNS_NAMED] for word in ("--keep", name)]
    return [
        shlex.join(["demur", "predict", str(model_file), str(file), "--out", "batch.parquet", *keep]),
        "demur audit batch.parquet --label prediction --goal measure",
        "demur review batch-audit",
    ]


def _show(done: _Done, out: Path | None, check: list[str], *, as_json: bool) -> None:
    from demur._core.summary import Summary
    from demur.cli.outputs import intervals_json

    rows, abstained, shares = done
    summaries = []
    content: dict[str, Any] = {"out": None if out is None else str(out), "rows": rows, "abstained": abstained}
    if shares is not None:
        notes = [shares.footing, f"A person's check of these rows assumes none of that: {' && '.join(check)}"]
        summaries.append(replace(shares._summary(), headline=f"Each class's share of the {rows:,} rows.", notes=notes))
        by_class = intervals_json(shares.classes.tolist(), shares.value, shares.interval)
        content |= {"shares": by_class, "confidence": shares.confidence, "rests_on": shares.footing}
        content |= {"intervals_about": "rows", "to_check": check}
    if out is not None:
        guesses = " There, the prediction is only a guess." if abstained else ""
        summaries.append(
            Summary(headline=f"Wrote {rows:,} rows to {out}. The model abstained on {abstained:,}.{guesses}")
        )
    show_result(summaries, content, as_json=as_json)
