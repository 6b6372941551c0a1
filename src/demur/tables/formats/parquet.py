"""Reading and writing one Parquet file. A copy's values never leave Arrow, so nested and extreme ones stay."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from demur._core import limits
from demur._core.cells.from_arrow import cell_count, data_fields, open_parquet
from demur._core.cells.relabelling import Relabelling, Spelling, options_like, relabelled
from demur._core.errors import InputError, Notice, briefly
from demur.tables.formats.arrow import ArrowFile, rows_at_once
from demur.tables.formats.protocols import Request, Writer

_SIGNATURE = b"PAR1"
_BUFFER_BYTES = 2**16  # for each column; with no buffer, a whole row group is read at once


class ParquetFile(ArrowFile):
    """A Parquet file, less the nameless index that pandas may have stored in it."""

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        self.refuse_columns_option("A Parquet file")
        with self.open() as file:
            schema = pa.schema(data_fields(file.schema_arrow))
            footer = file.metadata
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        cells = sum(cell_count(group, footer.schema) for group in groups)
        if not request.streaming:
            limits.check_bytes(sum(group.total_byte_size for group in groups))
        self.check_size(footer.num_rows, cells)
        self._rows_at_once = rows_at_once(cells // max(footer.num_rows, 1))
        self.lay_out(schema, footer.num_rows)

    @staticmethod
    def recognises(path: Path, start: bytes) -> bool:
        """A text file's first name may start with the signature too, but no control character follows it there."""
        is_binary = start[len(_SIGNATURE) : len(_SIGNATURE) + 1] < b" "
        return start.startswith(_SIGNATURE) and (is_binary or path.suffix.lower() == ".parquet")

    def stored(self, names: Sequence[str]) -> Iterator[pa.Table]:
        schema = pa.schema(map(self.schema.field, names))
        with self.open() as file:
            for batch in file.iter_batches(self._rows_at_once, columns=names):
                yield pa.table(batch).select(names).cast(schema)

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


class ParquetWriter:
    suffixes: tuple[str, ...] = (".parquet", ".parq", ".pq")
    has_types = True
    can_pack = False

    def __init__(self, reader: ParquetFile) -> None:
        self.reader = reader

    def can_rewrite_as(self, suffix: str) -> bool:
        return suffix in self.suffixes

    def rewrite(self, relabelling: Relabelling, spellings: Mapping[str, Spelling], target: Path) -> list[Notice]:
        with self.reader.open() as file:
            table = self.reader.with_named_elements(file.read())
            options = options_like(file.metadata)
        given = table[relabelling.label_column]
        cells = {name: given[spelling.position] for name, spelling in spellings.items()}
        pq.write_table(relabelled(table, relabelling, cells), target, **options)
        return []

    def table(self) -> pa.Table:
        with self.reader.open() as file:
            table = file.read().select(self.reader.schema.names).replace_schema_metadata()
        return self.reader.with_named_elements(table)

    @staticmethod
    def create(table: pa.Table, target: Path, like: Writer | None) -> list[Notice]:
        pq.write_table(table, target)
        return []
