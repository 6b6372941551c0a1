"""The rows of a file or a folder that `estimate_shares` would choose, gathered in bounded memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.cells.column_names import find_columns
from demur._core.errors import InputError, Notice
from demur.audit.table_source import Weights
from demur.classifiers.new_rows import sampled_positions
from demur.classifiers.table_model import TableModel, rows_for_shares
from demur.tables.reading import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class RowSample:
    frame: pd.DataFrame
    weight: np.ndarray | None
    rows: int  # of the whole
    notices: list[Notice]


def sample_of_chunks(chunks: Iterable[Table], model: TableModel, weight: str | None) -> RowSample:
    """Each chunk's index counts the file's rows from 0."""
    size = rows_for_shares(model)
    frames: list[pd.DataFrame] = []
    weights: list[np.ndarray] = []
    notices: list[Notice] = []
    rows = 0

    def thin() -> None:
        frame = pd.concat(frames)
        chosen = sampled_positions(frame.index.to_numpy(), size)
        frames[:] = [frame.iloc[chosen]]
        weights[:] = [np.concatenate(weights)[chosen]]

    for chunk in chunks:
        frames.append(chunk.frame)
        weights.append(np.ones(len(chunk.frame)) if weight is None else chunk.numbers(weight))
        notices += chunk.notices
        rows += len(chunk.frame)
        if sum(map(len, frames)) > 2 * size:
            thin()
    thin()
    return RowSample(frame=frames[0], weight=weights[0], rows=rows, notices=notices)


def sample_of_folder(folder: Path, model: TableModel, weight: str | None) -> RowSample:
    """It needs a Dask cluster."""
    from demur.distributed.parquet_folder import (
        Dataset,  # Dask is optional
        as_frame,  # Dask is optional
    )

    data = Dataset.open(folder)
    try:
        columns = find_columns([*model.kinds, *filter(None, [weight])], data.schema.names)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error
    wanted = list(dict.fromkeys(columns.values()))
    rows = int(data.sizes.sum())
    chosen = sampled_positions(np.arange(rows), rows_for_shares(model))
    frame = pd.concat(data.take(chosen, lambda table: as_frame(table.select(wanted), exact=True))).set_axis(chosen)
    weights = None if weight is None else Weights(weight).values(frame[columns[weight]])
    return RowSample(frame=frame, weight=weights, rows=rows, notices=list(data.notices))
