"""One Parquet file, whose columns have types of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from demur._core import limits
from demur._core.cells.citing import briefly
from demur._core.cells.column_names import check_names
from demur._core.cells.from_arrow import (
    as_frame,
    data_fields,
    far_dates_notice,
    is_category,
    open_parquet,
    with_far_dates,
)
from demur._core.errors import InputError, Notice
from demur.tables.table_reader import Request, in_frames

_SIGNATURE = b"PAR1"
_BYTES_PER_CELL = 8  # in memory, however well the file compresses it
_CELLS_AT_ONCE = 2**21  # bounds the memory of a batch
_LEAST_ROWS_AT_ONCE = 500  # bounds the number of batches of a wide file
_BUFFER_BYTES = 2**16  # for each column; with no buffer, a whole row group is read at once


class ParquetFile:
    """A Parquet file, less the nameless index that pandas may have stored in it."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path = path
        if request.columns is not None:
            raise InputError("A Parquet file names its own columns. Leave out --columns.")
        with self.open() as file:
            self._schema = pa.schema(data_fields(file.schema_arrow))
            footer = file.metadata
        if not self._schema.names:
            raise InputError("The file has no columns. Export it again.")
        self.names = check_names(self._schema.names)
        self.notices: list[Notice] = []
        self.may_lack_header = False
        self.decimal: str | None = None
        self.categories = [field.name for field in self._schema if is_category(field)]
        if not request.streaming:
            size = sum(footer.row_group(at).total_byte_size for at in range(footer.num_row_groups))
            limits.check_bytes(max(size, _BYTES_PER_CELL * footer.num_rows * len(self.names)))
            limits.check_rows(footer.num_rows)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        """A text file's first name may start with the signature too, but no control character follows it there."""
        is_binary = start[len(_SIGNATURE) : len(_SIGNATURE) + 1] < b" "
        return start.startswith(_SIGNATURE) and (is_binary or path.suffix.lower() == ".parquet")

    def frames(self, rows: int | None) -> Iterator[pd.DataFrame]:
        size = max(_CELLS_AT_ONCE // len(self.names), _LEAST_ROWS_AT_ONCE)
        with self.open() as file:
            batches = file.iter_batches(size, columns=self.names)
            blocks = (pa.table(batch).select(self.names).cast(self._schema) for batch in batches)
            yield from in_frames(blocks, rows, self._as_frame)

    def _as_frame(self, table: pa.Table) -> pd.DataFrame:
        self.notices += [
            notice for notice in map(far_dates_notice, with_far_dates(table)) if notice not in self.notices
        ]
        return as_frame(table, exact=True)

    @contextmanager
    def open(self) -> Iterator[pq.ParquetFile]:
        try:
            with open_parquet(self.path, buffer_size=_BUFFER_BYTES) as file:
                yield file
        except (InputError, MemoryError):
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(
                f"The Parquet file is damaged or cut short ({briefly(error)}). Copy or export it again."
            ) from error
