"""The names that a file gives to a column's codes. The codes stay the classes, since scores follow their order."""

import json
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq

from demur.tables.formats.base import Request
from demur.tables.formats.physics import Hdf5File

_NOT_THERE = (OSError, LookupError, TypeError, ValueError)  # the file has gone, is of another kind, or has no names


def code_names(path: Path, request: Request, column: str) -> dict[str, str]:
    """By code, the names in an enum of HDF5, or in a ClassLabel that Hugging Face's datasets saved as Parquet."""
    with suppress(*_NOT_THERE):
        if Hdf5File.recognises(path, b""):
            enum = Hdf5File(path, request).places[column].dtype.metadata["enum"]  # type: ignore[index]
            return {str(code): name for name, code in enum.items()}
        features = json.loads(pq.read_schema(path).metadata[b"huggingface"])["info"]["features"]
        return {str(code): name for code, name in enumerate(features[column]["names"])}
    return {}
