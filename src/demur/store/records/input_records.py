"""The record of the files that an audit was made from.

input-files
    Their absolute paths and SHA-256 checksums, and how they were read: the names that the header was found by, and
    any names of columns, encoding and sheet that the user gave.
"""

from typing import Any

from demur.store.input_files import InputFiles
from demur.store.record import Form, Record
from demur.tables.table_reader import Request


def _write(files: InputFiles) -> dict[str, Any]:
    request = files.request
    return {
        "paths": files.paths,
        "checksums": files.checksums,
        "header_names": tuple(request.wanted),
        "columns": None if request.columns is None else tuple(request.columns),
        "encoding": request.encoding,
        "sheet": request.sheet,
    }


def _read(record: Record) -> InputFiles:
    paths = record.parts("paths", str)
    checksums = record.parts("checksums", str)
    record.require(len(checksums) == len(paths) > 0, "checksums")
    request = Request(
        wanted=record.parts("header_names", str),
        columns=None if record["columns"] is None else record.parts("columns", str),
        encoding=record.part("encoding", str | None),
        sheet=record.part("sheet", str | None),
    )
    return InputFiles(paths=paths, checksums=checksums, request=request)


FORMS: list[Form[Any]] = [Form("input-files", InputFiles, _write, _read)]
