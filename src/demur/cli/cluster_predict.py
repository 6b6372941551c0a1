"""`demur predict` for a folder of Parquet files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from demur._core.cells.column_names import find_columns
from demur._core.cells.spellings import fold
from demur._core.errors import InputError, Notice, listed
from demur._core.threads import thread_map
from demur.classifiers.table_model import TableModel
from demur.cli.cluster import cluster
from demur.cli.console import log
from demur.distributed.dask_predict import on_one_thread
from demur.distributed.parquet_folder import Dataset, as_frame
from demur.distributed.part_files import check_replaceable, replacing, write_parts
from demur.jobs.predict_job import check_kept, predict_chunk
from demur.store.audit_state import Source

_ROWS_AT_ONCE = 20_000


def predict_folder(
    model: TableModel, path: Path, out: Path, keep: Sequence[str], *, jobs: int | None, scheduler: str | None
) -> tuple[dict[str, int], list[Notice]]:
    """Write `out` as a folder of Parquet files. Returns the counts of rows and abstentions, and the notices."""
    if not path.is_dir():
        raise InputError(f"Dask works on a folder of Parquet files, which {path} is not. Leave out --scheduler.")
    if out.suffix.lower() in (".csv", ".gz", ".tsv", ".xlsx", ".xls"):
        raise InputError(f"A folder's predictions are a folder of Parquet files, so --out cannot end in {out.suffix}.")
    target = out.resolve()
    check_replaceable(target, path)
    check_kept(model, keep)
    data = Dataset.open(path)
    source, model = Source.of(data.file_rows, None, {}, ()), on_one_thread(model)
    if taken := [name for name in keep if fold(name) in source.keys]:
        raise InputError(f"--keep {listed(taken)}: the output has a column of that name already. Rename yours.")
    try:
        features, kept = (
            list(dict.fromkeys(find_columns(names, data.schema.names).values())) for names in (model.kinds, keep)
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    parts = data.map(
        lambda table, start: _results(model, table, features, kept, source, start), list(dict.fromkeys(features + kept))
    )
    with replacing(target.parent) as (_, folders), cluster(scheduler, jobs):
        log.info("Predicting the rows of %s", path)
        abstained = write_parts("write", folders / target.name, parts, "parquet", _write)
        check_replaceable(target, path)
    return {"rows": int(data.sizes.sum()), "abstained": sum(abstained)}, data.notices


def _results(
    model: TableModel, table: pa.Table, features: list[str], kept: list[str], source: Source, start: int
) -> pa.Table:
    """A partition lies within one file."""
    place, chunks = source.places(np.array([start])).iloc[0], []
    with thread_map(1):
        for at in range(0, len(table), _ROWS_AT_ONCE):
            frame = as_frame(table.select(features).slice(at, _ROWS_AT_ONCE), exact=True)
            try:
                chunks.append(predict_chunk(model, frame.set_axis(frame.index + at + place["row"] - 1)))
            except InputError as error:
                raise InputError(f"{place.get('file', next(iter(source.file_rows)))}: {error}") from None
    results = pd.concat(chunks)
    if "file" in place:
        results.insert(1, "file", place["file"])
    written = pa.Table.from_pandas(results, preserve_index=False).replace_schema_metadata()
    return pa.table([*written.columns, *table.select(kept).columns], [*written.column_names, *kept])


def _write(results: pa.Table, path: Path) -> int:
    pq.write_table(results, path)
    return int(results["abstained"].to_numpy().sum())
