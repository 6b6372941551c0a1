"""A folder of Parquet files with its labels corrected, written by the workers as another such folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from demur._core.cells.from_arrow import as_frame, plain_type
from demur._core.cells.relabelling import Relabelling, commonest_spellings, options_like, relabelled
from demur.distributed.parquet_folder import Dataset, Span, opened, write_parts
from demur.distributed.partitions import each, gathered, starts_of


@dataclass(frozen=True, eq=False)
class FolderLabels:
    at_positions: pd.Series  # the label cells of the rows that were asked for
    cells: Mapping[str, pa.Scalar]  # the commonest value for each class


def read_folder_labels(data: Dataset, label: str, classes: Sequence[str], positions: np.ndarray) -> FolderLabels:
    """`positions` are sorted."""

    def read(table: pa.Table, start: int) -> tuple[pa.StructArray, pa.Table]:
        first, end = np.searchsorted(positions, [start, start + len(table)])
        return pc.value_counts(table[label]), table.take(positions[first:end] - start)

    counted, picked = zip(*gathered(data.map(read, [label])), strict=True)
    values, counts = pa.concat_arrays(counted).flatten()
    spellings = commonest_spellings(_cells(pa.table({label: values})), classes, counts.to_numpy())
    cells = {name: values[spelling.position] for name, spelling in spellings.items()}
    return FolderLabels(_cells(pa.concat_tables(picked)), cells)


def write_relabelled(data: Dataset, relabelling: Relabelling, cells: Mapping[str, pa.Scalar], folder: Path) -> None:
    """A part for each of the input's, in the same order."""
    jobs = [
        _Part(span, relabelling.part(start, span.rows))
        for span, start in zip(data.spans, starts_of(data.sizes), strict=True)
    ]
    write_parts(
        folder, each("choose", lambda at: jobs[at], range(len(jobs))), "parquet", partial(_write, data.schema, cells)
    )


@dataclass(frozen=True, eq=False)
class _Part:
    span: Span
    relabelling: Relabelling


def _write(schema: pa.Schema, cells: Mapping[str, pa.Scalar], part: _Part, path: Path) -> None:
    """Each column keeps the type that its file stores, unless other files need a wider one."""
    with opened(part.span.path) as file:
        table = file.read_row_groups(part.span.groups, use_threads=False)
        options = options_like(file.metadata)
    for name, value in part.span.keys.items():
        table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    for field in schema:
        at = table.schema.get_field_index(field.name)
        if plain_type(table.field(at).type) != field.type:
            table = table.set_column(at, field.name, table.column(at).cast(field.type))
    pq.write_table(relabelled(table, part.relabelling, cells), path, **options)


def _cells(table: pa.Table) -> pd.Series:
    return as_frame(table, exact=True).iloc[:, 0]
