"""One Parquet file, whose columns have types of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from demur._core import limits
from demur._core.cells.column_names import check_names
from demur._core.cells.from_arrow import as_frame, data_fields, declared_categories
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
        with self._open() as file:
            stored = file.schema_arrow
            footer = file.metadata
        self._schema = pa.schema(data_fields(stored))
        self.names = check_names(self._schema.names)
        self.notices: list[Notice] = []
        self.decimal: str | None = None
        self.categories = [name for name in declared_categories(stored) if name in self.names]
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
        with self._open() as file:
            batches = file.iter_batches(size, columns=self.names)
            blocks = (pa.table(batch).cast(self._schema) for batch in batches)
            yield from in_frames(blocks, rows, partial(as_frame, exact=True))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=_BUFFER_BYTES) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"The Parquet file is damaged or cut short ({error}). Copy or export it again.") from error
