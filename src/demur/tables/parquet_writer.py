"""Writing Parquet. The values never leave Arrow, so nested and extreme ones stay as they are."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from demur._core.cells.arrow_relabelling import options_like, relabelled
from demur._core.cells.relabelling import Relabelling, Spelling
from demur._core.errors import Notice
from demur.tables.parquet_file import ParquetFile
from demur.tables.table_writer import Writer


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
