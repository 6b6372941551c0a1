"""The file formats that demur reads and writes. A new one is a `Reader` and a `Writer`, and their entries here."""

import re
from pathlib import Path

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.array_writers import Hdf5Writer, NpyWriter, NpzWriter, RootWriter
from demur.tables.delimited import Delimited
from demur.tables.delimited_writer import DelimitedWriter
from demur.tables.hdf5_file import Hdf5File
from demur.tables.json_file import JsonFile
from demur.tables.json_writer import JsonWriter
from demur.tables.numpy_file import NpyFile, NpzFile
from demur.tables.parquet_file import ParquetFile
from demur.tables.parquet_writer import ParquetWriter
from demur.tables.root_file import RootFile
from demur.tables.table_reader import Reader, Request
from demur.tables.table_writer import Writer
from demur.tables.unsupported import refuse_unsupported
from demur.tables.workbook import Workbook
from demur.tables.workbook_writer import WorkbookWriter

# The first that recognises a file reads it. Delimited text has no signature, so it comes last and takes the rest.
READERS: list[type[Reader]] = [NpzFile, Workbook, ParquetFile, NpyFile, Hdf5File, RootFile, JsonFile, Delimited]
WRITERS: dict[type[Reader], type[Writer]] = {
    Delimited: DelimitedWriter,
    Workbook: WorkbookWriter,
    ParquetFile: ParquetWriter,
    JsonFile: JsonWriter,
    NpyFile: NpyWriter,
    NpzFile: NpzWriter,
    Hdf5File: Hdf5Writer,
    RootFile: RootWriter,
}
# A folder of Parquet files cannot have a name that ends in one of these.
SINGLE_FILE_SUFFIXES = {".gz", ".xls"}.union(*(one.suffixes for one in WRITERS.values() if one is not ParquetWriter))

_SIGNATURE_BYTES = 512  # how much of a file a reader sees in order to recognise it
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
    if reader is Delimited:
        refuse_unsupported(path)
    return reader(path, request)
