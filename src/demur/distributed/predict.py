"""A fitted model's answers for each partition of a Dask collection, or of a folder of Parquet files."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from demur._core.cells.arrow import as_frame
from demur._core.errors import InputError
from demur._core.rows import FileRows
from demur._core.threads import thread_map
from demur.classifiers.noise_aware import sampled_positions
from demur.classifiers.table_model import ROWS_AT_ONCE, TableModel, prediction_rows
from demur.distributed.parquet_folder import Dataset, write_parts
from demur.distributed.partitions import Parts, aligned, as_array, each, gathered, merged, starts_of, within_parts
from demur.scoring.features import take


def predicted(model: Any, method: str, X: Any, options: Mapping[str, Any]) -> Any:
    """A lazy array for each that the method gives. One row is tried at once, so that a mismatch shows early."""
    model, parts = _on_one_thread(model), aligned(X=X)

    def answer(features: Any) -> Any:
        with thread_map(1):
            return getattr(model, method)(features, **options)

    tried = _first(each("try", lambda part: answer(take(part["X"], slice(1))) if len(part["X"]) else None, parts))
    several = isinstance(tried, tuple)
    empty: Any = tuple(one[:0] for one in tried) if several else tried[:0]
    answers = each(method, lambda part: answer(part["X"]) if len(part["X"]) else empty, parts)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    if not several:
        return as_array(answers, sizes, empty)
    return tuple(as_array(each("pick", itemgetter(at), answers), sizes, like) for at, like in enumerate(empty))


def sampled_rows(X: Any, sample_weight: Any, size: int) -> tuple[Any, np.ndarray | None]:
    """In memory, the rows and weights that `sampled_positions` would choose of the whole."""
    parts = aligned(X=X) if sample_weight is None else aligned(X=X, sample_weight=sample_weight)
    sizes = np.array(gathered(each("count", lambda part: len(part["X"]), parts)))
    rows = within_parts(_sampled(sizes, size), sizes)
    taken = gathered(each("take", lambda part, own: {name: take(part[name], own) for name in part}, parts, rows))
    join = pd.concat if hasattr(taken[0]["X"], "iloc") else np.concatenate
    weights = None if sample_weight is None else np.concatenate([part["sample_weight"] for part in taken])
    return join([part["X"] for part in taken]), weights


def sampled_cells(data: Dataset, columns: Sequence[str], size: int) -> pd.DataFrame:
    """The same rows of a folder, indexed by position."""
    chosen = _sampled(data.sizes, size)
    return pd.concat(data.take(chosen, lambda table: as_frame(table.select(columns), exact=True))).set_axis(chosen)


def write_predictions(
    model: TableModel, data: Dataset, folder: Path, *, features: Sequence[str], kept: Sequence[str]
) -> int:
    """Write a part for each of the input's, with the `kept` columns copied through. Returns the abstentions."""
    model = _on_one_thread(model)
    files = FileRows.of(data.file_rows)

    def predict(table: pa.Table, start: int) -> pa.Table:
        place = files.places(np.array([start])).iloc[0]  # a partition lies within one file
        file = place.get("file", next(iter(files.counts)))
        try:
            results = _prediction_rows(model, table.select(features), place["row"] - 1)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        if "file" in place:
            results.insert(1, "file", file)
        ours = pa.Table.from_pandas(results, preserve_index=False).replace_schema_metadata()
        return pa.table([*ours.columns, *table.select(kept).columns], [*ours.column_names, *kept])

    def write(results: pa.Table, path: Path) -> int:
        pq.write_table(results, path)
        return int(results["abstained"].to_numpy().sum())

    return sum(write_parts(folder, data.map(predict, list(dict.fromkeys([*features, *kept]))), "parquet", write))


def _prediction_rows(model: TableModel, features: pa.Table, rows_before: int) -> pd.DataFrame:
    chunks = []
    with thread_map(1):
        for start in range(0, len(features), ROWS_AT_ONCE):
            frame = as_frame(features.slice(start, ROWS_AT_ONCE), exact=True)
            chunks.append(prediction_rows(model, frame.set_axis(frame.index + start + rows_before)))
    return pd.concat(chunks)


def _sampled(sizes: np.ndarray, size: int) -> np.ndarray:
    """The workers thin their own positions, so that the client holds no key for every row."""

    def thinned(*positions: np.ndarray) -> np.ndarray:
        joined = np.concatenate(positions)
        return joined[sampled_positions(joined, size)]

    own = each("sample", lambda start, rows: thinned(start + np.arange(rows)), starts_of(sizes), sizes.tolist())
    return merged(own, thinned).compute()


def _on_one_thread(model: Any) -> Any:
    """A copy that starts no threads of its own, since the workers already fill the cores."""
    if isinstance(model, TableModel):
        return replace(model, estimator=_on_one_thread(model.estimator))
    return copy.copy(model).set_params(n_jobs=1)


def _first(parts: Parts) -> Any:
    for part in parts:
        if (value := part.compute()) is not None:
            return value
    raise InputError("X has no rows to predict.")
