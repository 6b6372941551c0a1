"""Reading and writing one Parquet file. A copy's values never leave Arrow, so nested and extreme ones stay."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from demur._core import limits
from demur._core.cells.arrow import data_fields, open_parquet
from demur._core.cells.relabelling import Relabelling, Spellings, options_like, relabelled
from demur._core.errors import Notice
from demur._core.pictures import PICTURES_AT_ONCE, stored_names, stored_pictures
from demur.tables.formats.base import ArrowFile, Request, TableFile, refusing_damage, rows_at_once

_SIGNATURE = b"PAR1"
_BUFFER_BYTES = 2**16  # for each column; with no buffer, a whole row group is read at once


class ParquetFile(ArrowFile):
    """A Parquet file, less the nameless index that pandas may have stored in it. Pictures are read as names."""

    suffixes = (".parquet", ".parq", ".pq")

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        with self._open() as file:
            schema = pa.schema(data_fields(file.schema_arrow))
            footer = file.metadata
            self._pictures = stored_pictures(file)
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        cells = sum(_cell_count(group, footer.schema) for group in groups)
        if not request.streaming:
            limits.check_bytes(sum(group.total_byte_size for group in groups))
        self.check_size(footer.num_rows, cells)
        self._rows_at_once = PICTURES_AT_ONCE if self._pictures else rows_at_once(cells // max(footer.num_rows, 1))
        schema = pa.schema(one.with_type(pa.large_string()) if one.name in self._pictures else one for one in schema)
        self.lay_out(schema, footer.num_rows)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        """A text file's first name may start with the signature too, but no control character follows it there."""
        is_binary = start[len(_SIGNATURE) : len(_SIGNATURE) + 1] < b" "
        return start.startswith(_SIGNATURE) and (is_binary or path.suffix.lower() == ".parquet")

    def stored(self, names: Sequence[str]) -> Iterator[pa.Table]:
        schema = pa.schema(map(self.schema.field, names))
        with self._open() as file:
            for batch in file.iter_batches(self._rows_at_once, columns=names):
                columns = [stored_names(batch[name]) if name in self._pictures else batch[name] for name in names]
                yield pa.table(columns, list(names)).cast(schema)

    def table(self) -> pa.Table:
        with self._open() as file:
            return self.with_named_elements(file.read().select(self.schema.names).replace_schema_metadata())

    def copy(self, relabelling: Relabelling, spellings: Spellings, target: Path) -> list[Notice]:
        with self._open() as file:
            table = self.with_named_elements(file.read())
            options = options_like(file.metadata)
        pq.write_table(relabelled(table, relabelling, spellings), target, **options)
        return []

    @staticmethod
    def create(table: pa.Table, target: Path, like: TableFile | None) -> list[Notice]:
        pq.write_table(table, target)
        return []

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with (
            refusing_damage("a Parquet file", pa.ArrowException, OSError, ValueError),
            open_parquet(self.path, buffer_size=_BUFFER_BYTES) as file,
        ):
            yield file


def _cell_count(group: pq.RowGroupMetaData, schema: pq.ParquetSchema) -> int:
    """The cells in a row group, where each element of a list counts."""
    lists = [at for at in range(group.num_columns) if schema.column(at).max_repetition_level]
    return group.num_rows * (group.num_columns - len(lists)) + sum(group.column(at).num_values for at in lists)
