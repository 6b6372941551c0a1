"""The file formats that demur reads and writes. A new one is a `Reader` and a `Writer`, and their entries here."""

import re
from pathlib import Path

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.formats.array_writers import Hdf5Writer, NpyWriter, NpzWriter, RootWriter
from demur.tables.formats.arrays import Hdf5File, NpyFile, NpzFile, RootFile
from demur.tables.formats.delimited import Delimited
from demur.tables.formats.delimited_writer import DelimitedWriter
from demur.tables.formats.json import JsonFile, JsonWriter
from demur.tables.formats.parquet import ParquetFile, ParquetWriter
from demur.tables.formats.protocols import Reader, Request, Writer
from demur.tables.formats.text import unpacked_start
from demur.tables.formats.workbook import Workbook
from demur.tables.formats.workbook_writer import WorkbookWriter
from demur.tables.table import suffix_of

_CONVERT = "Save the table as CSV, JSON Lines or Parquet."
_UNPACK = "Unpack it first."
_AS_PICTURES = "Name a table that lists the pictures."

# Each pattern is long or odd enough that no header of a text file fits it.
_SIGNATURES = [
    (rb"\x80[\x02-\x05][\x95\]}c(X]", "a Python pickle", _CONVERT),
    (rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff..\0\0", "an Arrow or Feather file", _CONVERT),
    (rb"SQLite format 3\0", "an SQLite database", _CONVERT),
    (rb".{8}DUCK.\0", "a DuckDB database", _CONVERT),
    (rb"Obj\x01", "an Avro file", _CONVERT),
    (rb"ORC.{0,16}\0", "an ORC file", _CONVERT),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _CONVERT),
    (rb"CDF[\x01\x02\x05]", "a netCDF file", _CONVERT),
    (rb"\x0e\x03\x13\x01", "an HDF4 file", _CONVERT),
    (rb"SIMPLE  = {21}T", "a FITS file", _CONVERT),
    (rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]", "a file of R's", _CONVERT),
    (rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0", "a Stata file", _CONVERT),
    (rb"\$FL[23]@\(#\)", "an SPSS file", _CONVERT),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", _CONVERT),
    (rb'.{4}\0{4}\{"', "a safetensors file", _CONVERT),
    (rb"(?i)(?:\s|%[^\n]*\n)*+@relation[ \t]", "an ARFF file", _CONVERT),
    (rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html[\s>])", "a web page", "Download the data itself."),
    (rb"(?:\xef\xbb\xbf)?\s*<\?xml\s", "an XML file", _CONVERT),
    (rb"%PDF-\d", "a PDF document", _CONVERT),
    (rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP", "a picture", _AS_PICTURES),
    (rb"RIFF.{4}WAVE|fLaC\0|OggS\0|ID3[\x02-\x04]", "a sound file", "Save its features as a table."),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself with `git lfs pull`."),
    (rb"BZh\d1AY&SY", "a bzip2 archive", _UNPACK),
    (rb"\xfd7zXZ\0", "an xz archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard archive", _UNPACK),
    (rb"\x04\x22\x4d\x18", "an LZ4 archive", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb".{257}ustar[\0 ][0 ][0\0].*\0\0", "a tar archive", _UNPACK),
    (rb"\x93NUMPY|\x89HDF|root\0|PAR1[\0-\x08\x15]|PK\x03\x04", "a gzipped binary file", _UNPACK),
]
# These have no signature.
_SUFFIXES = {
    ".yaml": "a YAML file",
    ".yml": "a YAML file",
    ".xml": "an XML file",
    ".tfrecord": "a TFRecord file",
    ".tfrecords": "a TFRecord file",
    ".libsvm": "a LIBSVM file",
    ".svmlight": "a LIBSVM file",
    ".joblib": "a Python pickle",
    ".pkl": "a Python pickle",
}


def refuse_unsupported(path: Path) -> None:
    """For a file that would otherwise be read as delimited text."""
    start = unpacked_start(path)
    for pattern, what, way_out in _SIGNATURES:
        if re.match(pattern, start, re.DOTALL):
            raise InputError(f"This is {what}, which demur does not read. {way_out}")
    if suffix_of(path) in _SUFFIXES:
        raise InputError(f"This is {_SUFFIXES[suffix_of(path)]}, which demur does not read. {_CONVERT}")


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
