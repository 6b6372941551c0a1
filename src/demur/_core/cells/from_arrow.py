"""Between Arrow and pandas. A Parquet file's columns are converted in one way, alone and in a folder."""

import pandas as pd
import pyarrow as pa


def as_frame(table: pa.Table, *, exact: bool = False) -> pd.DataFrame:
    """The table in pandas. With `exact`, whole numbers stay so beside a gap, as an ID must."""
    return table.to_pandas(ignore_metadata=True, integer_object_nulls=exact, use_threads=False)


def arrow_strings(strings: pd.Series) -> pa.Array:
    """A column of strings as one Arrow array. Nothing is copied if that is how pandas holds it."""
    cells = pa.array(strings.array, pa.large_string(), from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def data_fields(stored: pa.Schema) -> list[pa.Field]:
    """The columns as they are read: without a nameless index of pandas or Dask, and with categories spelled out."""
    fields = [field for field in stored if not field.name.startswith(("__index_level", "__null_dask"))]
    return [pa.field(field.name, _plain_type(field.type)) for field in fields]


def declared_categories(stored: pa.Schema) -> list[str]:
    """The columns that were saved as categories."""
    return [field.name for field in stored if pa.types.is_dictionary(field.type)]


def _plain_type(stored: pa.DataType) -> pa.DataType:
    return stored.value_type if pa.types.is_dictionary(stored) else stored
