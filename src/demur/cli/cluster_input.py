"""From a folder of Parquet files and the options of `demur audit` to an estimate."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core.cells.column_names import find_columns
from demur._core.cells.kinds import as_text, kind_of
from demur._core.cells.parsing import Reading
from demur._core.cells.spellings import match_answers, match_label, not_an_answer, read_labels
from demur._core.errors import InputError, Notice, listed
from demur.cli.audit_input import Roles
from demur.cli.console import log, show_notices, show_readings, tell
from demur.distributed.census import added, value_counts
from demur.distributed.dask_estimate import estimate_parts
from demur.distributed.parquet_folder import Dataset, as_frame
from demur.distributed.tasks import merged
from demur.noise.estimate import NoiseEstimate
from demur.store.audit_state import Source

_ARGUMENTS = {"label": "y", "group": "groups", "by": "by", "true-labels": "true_labels"}
_GLANCE_ROWS, _GLANCE_SPANS = 2_000, 4


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns a span's columns into arguments. `meanings` maps each value of the label and answer columns to a class."""

    features: list[str]
    columns: Mapping[str, str]
    meanings: Mapping[str, Mapping[Any, Any]]

    def others(self, table: pa.Table, _: int) -> dict[str, Any]:
        return {argument: self._column(argument, table) for argument in self.columns}

    def everything(self, table: pa.Table, start: int) -> dict[str, Any]:
        return self.others(table, start) | {"X": as_frame(table.select(self.features))}

    def _column(self, argument: str, table: pa.Table) -> np.ndarray:
        codes, distinct = pd.factorize(_cells(table, self.columns[argument]))
        meaning = (
            self.meanings[argument].get if argument in self.meanings else lambda cell: as_text(cell).strip() or None
        )
        return np.array([*map(meaning, distinct.tolist()), None], dtype=object)[codes]


@dataclass(frozen=True, eq=False)
class ClusterInput:
    data: Dataset
    source: Source
    reader: Reader
    trusted: list[str]

    @classmethod
    def read(cls, data: Dataset, roles: Roles, *, trusted: Sequence[str]) -> Self:
        log.info("Reading %s", data.root)
        glance = _Glance.of(data)
        uses = roles.uses(glance)  # type: ignore[arg-type]
        columns = {_ARGUMENTS[option]: glance.column(name) for option, name in roles.named.items()}
        features = {name: reading for name, reading in glance.readings.items() if uses[name] == reading.kind}
        if not features:
            raise InputError(f"{data.root} has no column left as a feature. Ignore fewer.")
        labels, notices = _label_meanings(_counts(data, columns["y"]))
        classes, meanings = sorted(set(labels.values()) - {None}), {"y": labels}
        if "true_labels" in columns:
            meanings["true_labels"] = _answer_meanings(data, columns["true_labels"], classes)
        source = Source.of(data.file_rows, columns["y"], uses, [*data.notices, *notices])
        show_readings(features)
        if ignored := [name for name in uses if uses[name] == "ignored"]:
            tell(f"Not used: {listed(ignored, 30)}")
        show_notices(source.notices)
        names = [match_label(name, classes, source="--trusted") for name in trusted if classes]
        return cls(data, source, Reader(list(features), columns, meanings), names)

    def estimate(self, *, method: str, confidence: float, seed: int, jobs: int | None) -> NoiseEstimate:
        reader, others = self.reader, list(dict.fromkeys(self.reader.columns.values()))
        try:
            return estimate_parts(
                self.data.map(reader.everything, [*reader.features, *others]),
                self.data.map(reader.others, others),
                method=method,
                scorer=None,
                trusted_labels=self.trusted,
                confidence=confidence,
                random_state=seed,
                n_jobs=jobs,
            )
        except InputError as error:
            message = re.sub(r"position (\d+(?:,\d{3})*)", self._row, str(error))
            raise InputError(f"{self.data.root}: {message}") from error

    def _row(self, position: re.Match[str]) -> str:
        return f"row {self.source.where(int(position[1].replace(',', '')))}"


@dataclass(frozen=True, eq=False)
class _Glance:
    """The columns' names and kinds, from a few rows in a few places."""

    readings: dict[str, Reading]

    @classmethod
    def of(cls, data: Dataset) -> Self:
        rows = data.sizes.sum()
        starts = np.linspace(0, rows, _GLANCE_SPANS, endpoint=False).astype(np.int64)
        positions = np.unique(np.minimum(starts[:, None] + np.arange(_GLANCE_ROWS // _GLANCE_SPANS), rows - 1))
        frame = as_frame(pa.concat_tables(data.take(positions, lambda table: table)))
        return cls({name: Reading(kind_of(column)) for name, column in frame.items()})

    def column(self, name: str) -> str:
        return find_columns([name], list(self.readings))[name]


def _cells(table: pa.Table, name: str) -> pd.Series:
    if pa.types.is_nested(table.schema.field(name).type):
        raise InputError(f"The column {name!r} holds lists or records. Name one with a single value in each row.")
    return as_frame(table.select([name]), exact=True)[name]


def _counts(data: Dataset, name: str) -> Counter[Any]:
    what = f"The column {name!r}"
    counts = data.map(lambda table, _: value_counts(what, _cells(table, name)), [name])
    return merged(counts, lambda first, second: added(what, first, second)).compute()


def _label_meanings(counts: Counter[Any]) -> tuple[dict[Any, Any], list[Notice]]:
    """From a miniature of the column, in which the commonest spelling of a class is still the commonest."""
    total = counts.total()
    cells = [cell for cell, count in counts.items() for _ in range(1 + 50_000 * count // total)]
    names, notices = read_labels(cells)
    return dict(zip(cells, names.tolist(), strict=True)), notices


def _answer_meanings(data: Dataset, name: str, classes: list[str]) -> dict[Any, Any]:
    cells = list(_counts(data, name))
    answers, unknown = match_answers(cells, classes)
    if unknown.any():
        where = f"{data.root}: a value of column {name!r}"
        raise InputError(not_an_answer(where, cells[unknown.argmax()], classes) + " Leave unchecked rows empty.")
    return dict(zip(cells, answers.tolist(), strict=True))
