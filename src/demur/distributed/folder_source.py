"""A folder of Parquet files, as a `TableSource`."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core.cells.column_names import find_columns
from demur._core.cells.from_arrow import check_is_flat, far_dates_notice, is_dated, with_far_dates
from demur._core.cells.kinds import kind_of
from demur._core.cells.parsing import Reading, mark_typed
from demur._core.errors import InputError, Notice
from demur.audit.row_store import Partitioning
from demur.audit.table_source import Coding, EstimateOptions, count_texts, positions_of
from demur.distributed.estimate import estimate_parts
from demur.distributed.parquet_folder import Dataset, as_frame
from demur.distributed.partitions import added, gathered, merged
from demur.distributed.rows_in_parts import RowsInParts
from demur.noise.estimate import NoiseEstimate

# A column's kind is read off a few runs of rows, spread over the folder.
_RUNS_FOR_KINDS = 4
_ROWS_PER_RUN = 500


@dataclass(frozen=True, eq=False)
class FolderSource:
    data: Dataset

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(Dataset.open(folder))

    @property
    def name(self) -> str:
        return str(self.data.root)

    @property
    def file_rows(self) -> Mapping[str, int]:
        return self.data.file_rows

    @cached_property
    def readings(self) -> Mapping[str, Reading]:
        rows = self.data.sizes.sum()
        starts = np.linspace(0, rows, _RUNS_FOR_KINDS, endpoint=False).astype(np.int64)
        positions = np.unique(np.minimum(starts[:, None] + np.arange(_ROWS_PER_RUN), rows - 1))
        sample = as_frame(pa.concat_tables(self.data.take(positions, lambda table: table)))
        return {name: Reading(kind_of(column)) for name, column in sample.items()}

    @cached_property
    def notices(self) -> Sequence[Notice]:
        dated = [field.name for field in self.data.schema if is_dated(field.type)]
        found = gathered(self.data.map(lambda table, _: with_far_dates(table), dated)) if dated else []
        far = [name for name in dated if any(name in names for names in found)]
        return [*self.data.notices, *map(far_dates_notice, far)]

    def column(self, name: str) -> str:
        return find_columns([name], self.data.schema.names)[name]

    def count_cells(self, column: str | None) -> Counter[str]:
        assert column is not None  # the files of a folder are not classes
        add = partial(added, f"The column {column!r}")  # which refuses too many distinct values
        counts = self.data.map(lambda table, _: add(Counter(), count_texts(_cells(table, column))), [column])
        return merged(counts, add).compute()

    def first_position(self, column: str, text: str) -> int:
        firsts = self.data.map(lambda table, start: start + positions_of(text, _cells(table, column))[:1], [column])
        return int(np.concatenate(gathered(firsts))[0])

    def estimate(
        self, features: Sequence[str], codings: Mapping[str, Coding], options: EstimateOptions
    ) -> NoiseEstimate:
        for name in features:
            check_is_flat(self.data.schema.field(name))
        coded_columns = list(dict.fromkeys(str(coding.column) for coding in codings.values()))

        def without_features(table: pa.Table, _start: int) -> dict[str, Any]:
            return {name: coding.values(_cells(table, str(coding.column))) for name, coding in codings.items()}

        def with_features(table: pa.Table, start: int) -> dict[str, Any]:
            return without_features(table, start) | {"X": mark_typed(as_frame(table.select(features)))}

        return estimate_parts(
            self.data.map(with_features, [*features, *coded_columns]),
            self.data.map(without_features, coded_columns),
            method=options.method,
            scorer=None,
            trusted_labels=options.trusted_labels,
            random_mistakes=options.random_mistakes,
            confidence=options.confidence,
            random_state=options.seed,
            n_jobs=options.jobs,
        )

    def row_store(self, found: NoiseEstimate) -> RowsInParts:
        data = self.data
        return RowsInParts(Partitioning(sizes=data.sizes, token=uuid.uuid4().hex, origin=self.name, stamp=data.stamp))


def _cells(table: pa.Table, column: str) -> pd.Series:
    if pa.types.is_nested(table.schema.field(column).type):
        raise InputError(f"The column {column!r} holds lists or records. Name one with a single value in each row.")
    return as_frame(table.select([column]), exact=True)[column]
