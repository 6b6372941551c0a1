"""The file formats that demur reads and writes. A new one is a `Reader` and a `Writer`, and their entries here."""

import re
from pathlib import Path

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.delimited import Delimited
from demur.tables.delimited_writer import DelimitedWriter
from demur.tables.parquet_file import ParquetFile
from demur.tables.parquet_writer import ParquetWriter
from demur.tables.table_reader import Reader, Request
from demur.tables.table_writer import Writer
from demur.tables.workbook import Workbook
from demur.tables.workbook_writer import WorkbookWriter

# The first that recognises a file reads it. Delimited text has no signature, so it comes last and takes the rest.
READERS: list[type[Reader]] = [Workbook, ParquetFile, Delimited]
WRITERS: dict[type[Reader], type[Writer]] = {
    Delimited: DelimitedWriter,
    Workbook: WorkbookWriter,
    ParquetFile: ParquetWriter,
}

_SIGNATURE_BYTES = 64  # how much of a file a reader sees in order to recognise it
_ADDRESS = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+:[/\\]")  # such as s3://, of which a Path keeps one slash; not a drive


def open_reader(path: Path, request: Request) -> Reader:
    """The reader for a file, chosen by its first bytes, since names lie."""
    if _ADDRESS.match(str(path)) and not path.exists():
        raise InputError("This is an address, and demur reads only local files. Download the file, or mount its store.")
    if path.exists() and not path.is_file():
        what = "folder" if path.is_dir() else "pipe or device"
        raise InputError(f"This is a {what}. Name a file that holds a table.")
    if not request.streaming:
        limits.check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    reader = next(reader for reader in READERS if reader.recognises(path, start))
    return reader(path, request)
