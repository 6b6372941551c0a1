"""A table of results, in the format that its name asks for."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from demur._core.cells.from_arrow import of_cells
from demur._core.errors import Notice
from demur.tables.csv_writing import write_csv
from demur.tables.formats.protocols import TableFile, suffix_of
from demur.tables.formats.registry import FORMATS
from demur.tables.writing_back import stacked, whole_or_not, writer_for

_NOT_CSV = {".xls", ".ods"}.union(*(one.suffixes for one in FORMATS)) - {".csv", ".txt"}


def results_writer(out: Path) -> type[TableFile] | None:
    """None for CSV, which any name gets that asks for no other format. A format that is only read is refused."""
    return writer_for(out, None) if suffix_of(out) in _NOT_CSV else None


def write_results(frames: Iterable[pd.DataFrame], out: Path) -> list[Notice]:
    """CSV is written as the frames come. For another format they are gathered first, since all decide the types."""
    writer = results_writer(out)
    if writer is None:
        write_csv(frames, out)
        return []
    parts = [pa.table({name: of_cells(column) for name, column in frame.items()}) for frame in frames]
    table = pa.table({name: stacked([part[name] for part in parts]) for name in parts[0].column_names})
    with whole_or_not(out) as target:
        return writer.create(table, target, None)
