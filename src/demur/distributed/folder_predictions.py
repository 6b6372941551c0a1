"""A model's predictions for a folder of Parquet files, written as another such folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from demur._core.errors import InputError
from demur._core.rows import FileRows
from demur._core.threads import thread_map
from demur.classifiers.table_model import ROWS_AT_ONCE, TableModel, prediction_rows
from demur.distributed.parquet_folder import Dataset, as_frame
from demur.distributed.part_files import write_parts
from demur.distributed.predict import on_one_thread


def write_predictions(
    model: TableModel, data: Dataset, folder: Path, *, features: Sequence[str], kept: Sequence[str]
) -> int:
    """Write a part for each of the input's, with the `kept` columns copied through. Returns the abstentions."""
    predictor = _Predictor(on_one_thread(model), FileRows.of(data.file_rows), list(features), list(kept))
    parts = data.map(predictor.predict, list(dict.fromkeys([*features, *kept])))
    return sum(write_parts(folder, parts, "parquet", _write))


@dataclass(frozen=True, eq=False)
class _Predictor:
    model: TableModel
    files: FileRows
    features: list[str]
    kept: list[str]

    def predict(self, table: pa.Table, start: int) -> pa.Table:
        place = self.files.places(np.array([start])).iloc[0]  # a partition lies within one file
        file = place.get("file", next(iter(self.files.counts)))
        try:
            results = self._rows(table.select(self.features), place["row"] - 1)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        if "file" in place:
            results.insert(1, "file", file)
        ours = pa.Table.from_pandas(results, preserve_index=False).replace_schema_metadata()
        return pa.table([*ours.columns, *table.select(self.kept).columns], [*ours.column_names, *self.kept])

    def _rows(self, features: pa.Table, rows_before: int) -> pd.DataFrame:
        chunks = []
        with thread_map(1):
            for start in range(0, len(features), ROWS_AT_ONCE):
                frame = as_frame(features.slice(start, ROWS_AT_ONCE), exact=True)
                chunks.append(prediction_rows(self.model, frame.set_axis(frame.index + start + rows_before)))
        return pd.concat(chunks)


def _write(results: pa.Table, path: Path) -> int:
    pq.write_table(results, path)
    return int(results["abstained"].to_numpy().sum())
