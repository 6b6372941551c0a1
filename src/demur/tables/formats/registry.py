"""The file formats that demur reads and writes. A new one is a `TableFile`, and its entry here."""

import re
from pathlib import Path

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.formats.arrays import NpyFile, NpzFile
from demur.tables.formats.base import Request, TableFile
from demur.tables.formats.delimited import Delimited
from demur.tables.formats.json import JsonFile
from demur.tables.formats.parquet import ParquetFile
from demur.tables.formats.physics import Hdf5File, RootFile
from demur.tables.formats.workbook import Workbook

# The first that recognises a file reads it. Delimited text has no signature, so it comes last and takes the rest.
FORMATS: list[type[TableFile]] = [NpzFile, Workbook, ParquetFile, NpyFile, Hdf5File, RootFile, JsonFile, Delimited]
# A folder of Parquet files cannot have a name that ends in one of these.
SINGLE_FILE_SUFFIXES = {".gz", ".xls"}.union(*(one.suffixes for one in FORMATS if one is not ParquetFile))
_SIGNATURE_BYTES = 512  # how much of a file a reader sees in order to recognise it
_ADDRESS = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+:[/\\]")  # such as s3://, of which a Path keeps one slash; not a drive


def open_reader(path: Path, request: Request) -> TableFile:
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
    return next(one for one in FORMATS if one.recognises(path, start))(path, request)
