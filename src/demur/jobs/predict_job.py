"""Classify the rows of a file, or of a folder of Parquet files, with a saved model."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from demur._core.cells.column_names import find_columns
from demur._core.cells.spellings import fold
from demur._core.cells.vectors import element_name, vector_lengths
from demur._core.errors import DemurWarning, InputError, Notice, listed
from demur._core.files import check_replaceable, replacing
from demur._core.rows import FileRows
from demur.classifiers.noise_aware import NoiseAwareClassifier, rule_notices
from demur.classifiers.shares.estimator import ClassShares
from demur.classifiers.table_model import (
    ROWS_AT_ONCE,
    TableModel,
    estimates_its_prior,
    picture_columns,
    prediction_rows,
    under_class_prior,
    with_probabilities,
)
from demur.jobs.class_options import prior_of_model
from demur.jobs.job_options import FileOptions, Workers
from demur.jobs.output_files import check_output
from demur.jobs.row_sample import RowSample, sample_of_chunks, sample_of_folder
from demur.jobs.table_vectors import check_located, picture_folders, with_located_pictures
from demur.persist.archive import load
from demur.pretrained.identity import Choice, Embed
from demur.report.outcomes import PredictionOutcome
from demur.tables.formats.registry import SINGLE_FILE_SUFFIXES
from demur.tables.picture_files import is_picture_folder, picture_chunks
from demur.tables.reading import Table, read_chunks
from demur.tables.results_writing import results_writer, write_results

# A chunk of a wide file has fewer rows, so that its cells and probabilities stay within some tens of megabytes.
_MOST_CELLS_AT_ONCE = 2_000_000
_LEAST_ROWS_AT_ONCE = 100
_MOST_COLUMNS_NAMED = 6
_log = logging.getLogger("demur")


@dataclass(frozen=True, kw_only=True)
class PredictJob:
    """`keep` names the columns to copy through. A folder's predictions are a folder too."""

    model: Path
    file: Path
    out: Path | None
    shares: bool = False
    weight: str | None = None
    class_prior: Sequence[str] = ()
    confidence: float = 0.95
    keep: Sequence[str] = ()
    embed: Embed = None  # where the model's pretrained ones are now
    reading: FileOptions = field(default_factory=FileOptions)
    workers: Workers = field(default_factory=Workers)

    def run(self) -> PredictionOutcome:
        self._check_options()
        model = self._load()
        self._check_kept(["row", *model.result_columns])
        shares = None
        notices: list[Notice] = []
        if self.shares or estimates_its_prior(model):
            with_probabilities(model)  # refuses an SVM before the file is read
            sample = self._folder_sample(model) if self._is_for_dask else self._file_sample(model)
            shares = self._shares(model, sample)
            notices = [*sample.notices, *shares.warnings]
            if self.out is None:
                return PredictionOutcome(out=None, rows=sample.rows, abstained=0, shares=shares, warnings=notices)
            if estimates_its_prior(model):
                model = under_class_prior(model, shares)
        elif self.weight is not None:
            raise InputError("--weight is for the shares. Add --shares, or leave it out.")

        assert self.out is not None
        if isinstance(model.estimator, NoiseAwareClassifier):
            notices += rule_notices(model.estimator)
        outcome = self._predict_folder(model, self.out) if self._is_for_dask else self._predict_file(model, self.out)
        return replace(outcome, shares=shares, warnings=list(dict.fromkeys([*outcome.warnings, *notices])))

    @property
    def _is_for_dask(self) -> bool:
        return self.workers.scheduler is not None or (self.file.is_dir() and not is_picture_folder(self.file))

    def _check_options(self) -> None:
        if self.out is None and (self.keep or not self.shares):
            raise InputError("Name a file for the predictions (--out FILE), or ask only for the --shares.")
        if self._is_for_dask:
            if not self.file.is_dir():
                raise InputError(
                    f"Dask works on a folder of Parquet files, which {self.file} is not. Leave out --scheduler."
                )
            self.reading.check_unused_for(self.file)
        if self.out is not None:
            self._check_output(self.out)

    def _check_output(self, out: Path) -> None:
        if not self._is_for_dask:
            results_writer(out)
            check_output(out, [self.model, self.file])
        elif out.suffix.lower() in SINGLE_FILE_SUFFIXES:
            raise InputError(
                f"A folder's predictions are a folder of Parquet files, so --out cannot end in {out.suffix}."
            )
        else:
            check_replaceable(out.resolve(), self.file)

    def _file_sample(self, model: TableModel) -> RowSample:
        _log.info("Reading %s", self.file)
        chunks = (_checked(model, _with_pictures(model, chunk, self.file), self.keep) for chunk in self._chunks(model))
        return sample_of_chunks(chunks, model, self.weight)

    def _folder_sample(self, model: TableModel) -> RowSample:
        with self.workers.on_dask():
            return sample_of_folder(self.file, model, self.weight)

    def _shares(self, model: TableModel, sample: RowSample) -> ClassShares:
        _log.info("Estimating the shares")
        try:
            return model.estimate_shares(sample.frame, sample_weight=sample.weight, confidence=self.confidence)
        except InputError as error:
            raise InputError(f"{self.file}: {str(error).replace('sample_weight', '--weight')}") from error

    def _load(self) -> TableModel:
        saved = load(self.model)
        try:
            model = TableModel.of(saved)
        except InputError as error:
            raise InputError(f"{self.model}: {error}") from error
        model.estimator.set_params(n_jobs=self.workers.jobs)
        if Choice.of(self.embed):
            if not isinstance(model.estimator, NoiseAwareClassifier) or not Choice.of(model.estimator.embed):
                raise InputError(f"{self.model} was trained without a pretrained model. Leave out --embed-model.")
            model.estimator.set_params(embed=self.embed)
        if self.class_prior:
            prior = prior_of_model(self.class_prior, list(map(str, model.classes_.tolist())))
            return under_class_prior(model, list(prior.values()) if isinstance(prior, dict) else prior)
        return model

    def _check_kept(self, our_columns: Sequence[str]) -> None:
        ours = set(map(fold, our_columns))
        taken = [name for name in self.keep if fold(name) in ours]
        if taken:
            raise InputError(f"--keep {listed(taken)}: the output has a column of that name already. Rename yours.")

    def _chunks(self, model: TableModel) -> Iterator[Table]:
        if self.file.is_dir():
            if len(model.kinds) > 1 or not picture_columns(model):
                raise InputError(f"{self.file} holds pictures, and this model needs the columns {listed(model.kinds)}.")
            return picture_chunks(self.file, column=picture_columns(model)[0], rows=ROWS_AT_ONCE)
        width = len(model.kinds) + len(model.classes_)
        return read_chunks(
            self.file,
            rows=max(_LEAST_ROWS_AT_ONCE, min(ROWS_AT_ONCE, _MOST_CELLS_AT_ONCE // width)),
            expect=[*self.keep, *filter(None, [self.weight])],
            kinds=model.kinds,
            columns=self.reading.column_names,
            encoding=self.reading.encoding,
            sheet=self.reading.sheet,
        )

    def _predict_file(self, model: TableModel, out: Path) -> PredictionOutcome:
        chunks = self._chunks(model)
        keep = [*model.kinds, *self.keep] if self.file.is_dir() else self.keep  # a picture is known by its path
        totals = Counter[str]()
        unseen = Counter[str]()
        notices: list[Notice] = []

        def frames() -> Iterator[pd.DataFrame]:
            for chunk in chunks:
                with warnings.catch_warnings(record=True, action="always", category=DemurWarning) as raised:
                    frame = _predict_chunk(model, _with_pictures(model, chunk, self.file), keep)
                notices.extend(_picture_notices(raised))
                notices.extend(chunk.notices)
                unseen.update(model.unseen(chunk.frame))
                totals.update(rows=len(frame), abstained=int(frame["abstained"].sum()))
                yield frame

        _log.info("Predicting the rows of %s", self.file)
        notices += write_results(frames(), out)
        notices += _unseen_notices(unseen)
        return PredictionOutcome(out=out, rows=totals["rows"], abstained=totals["abstained"], warnings=notices)

    def _predict_folder(self, model: TableModel, out: Path) -> PredictionOutcome:
        from demur.distributed.folder_predictions import write_predictions  # Dask is optional
        from demur.distributed.parquet_folder import Dataset

        data = Dataset.open(self.file)
        if picture_columns(model):
            raise InputError("This model reads pictures, which it does from a file or a folder of them, not on Dask.")
        self._check_kept(FileRows.of(data.file_rows).keys)
        try:
            features = list(dict.fromkeys(find_columns(model.kinds, data.schema.names).values()))
            kept = list(dict.fromkeys(find_columns(self.keep, data.schema.names).values()))
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from error
        target = out.resolve()
        with replacing(target.parent) as (_, subfolders), self.workers.on_dask():
            _log.info("Predicting the rows of %s", self.file)
            abstained = write_predictions(model, data, subfolders / target.name, features=features, kept=kept)
            check_replaceable(target, self.file)  # a person may have put something there in the meantime
        return PredictionOutcome(out=out, rows=int(data.sizes.sum()), abstained=abstained, warnings=data.notices)


def _with_pictures(model: TableModel, chunk: Table, file: Path) -> Table:
    if not picture_columns(model):
        return chunk
    folders = picture_folders(chunk, [file])
    check_located(chunk.frame[picture_columns(model)], folders)
    return replace(chunk, frame=with_located_pictures(chunk, list(chunk.frame), folders))


def _picture_notices(raised: Sequence[warnings.WarningMessage]) -> list[Notice]:
    """A model has no result to carry them, so it raises them."""
    ours = [one.message for one in raised if isinstance(one.message, DemurWarning)]
    return [Notice(one.code, str(one)) for one in ours if one.code == "unusable_pictures"]


def _checked(model: TableModel, chunk: Table, keep: Sequence[str]) -> Table:
    """The chunk, unless its units or vectors differ from those in training."""
    for name, unit in model.units.items():
        their_unit = chunk.readings[name].unit
        if their_unit not in ("", unit):
            raise InputError(
                f"{chunk.name}: Column {name!r} is in {their_unit}, and was in {unit} in training. Convert it."
            )
    _check_vector_lengths(model, list(chunk.readings), [chunk.column(name) for name in keep], chunk.name)
    return chunk


def _predict_chunk(model: TableModel, chunk: Table, keep: Sequence[str]) -> pd.DataFrame:
    chunk = _checked(model, chunk, keep)
    kept = pd.DataFrame({chunk.column(name): chunk.cells_of(name) for name in keep}, chunk.frame.index)
    try:
        return pd.concat([prediction_rows(model, chunk.frame), kept], axis=1)
    except InputError as error:
        raise InputError(f"{chunk.name}: {error}") from error


def _check_vector_lengths(model: TableModel, names: Sequence[str], kept: Sequence[str], file: str) -> None:
    """The start of a longer vector, such as another model's embedding, would give answers that mean nothing."""
    theirs = vector_lengths(names)
    accounted_for = vector_lengths([*model.kinds, *kept])
    for vector, length in vector_lengths(model.kinds).items():
        if theirs.get(vector, 0) > accounted_for[vector]:
            last = element_name(vector, theirs[vector] - 1)
            raise InputError(
                f"{file}: {vector!r} has {theirs[vector]:,} numbers in a row, and the model reads {length:,}. Make "
                f"them as they were made for training. If training left the others out, add --keep {last}."
            )


def _unseen_notices(unseen: Counter[str]) -> list[Notice]:
    counts = [f"{count:,} in {name!r}" for name, count in unseen.most_common(_MOST_COLUMNS_NAMED) if count]
    message = (
        f"Some cells hold a category that training saw once or never: {', '.join(counts)}. "
        "The model treats them as unknown. If they are misspelled, correct them."
    )
    return [Notice("unseen_categories", message)] if counts else []
