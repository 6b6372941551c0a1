"""Tables and columns of libraries other than pandas: Polars, Arrow, Hugging Face's datasets and Dask.

Narwhals knows the first two, and others like them. None of those libraries is imported unless the user has done so.
"""

import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core.errors import InputError, listed

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(*values: Any) -> bool:
    """Whether any of them is a Dask collection."""
    return any(hasattr(type(value), "__dask_graph__") for value in values)


def dask_forms() -> ModuleType:
    """The functions that turn Dask collections into demur's rows. Dask is optional, so they load only now."""
    import demur.distributed.dask_forms

    return demur.distributed.dask_forms


def by_partition(method: Method) -> Method:
    """Let a model's method that works row by row take a Dask collection as X, and give lazy arrays for it."""

    @wraps(method)
    def dispatch(self: Any, X: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, **options)
        return dask_forms().predicted(self, method.__name__, X, options)

    return cast(Method, dispatch)


def collected(values: Any) -> Any:
    """A lazy frame computed, in its own library, and a dataset or its column in pandas. Anything else as it is."""
    if type(values).__module__.partition(".")[0] == "datasets":
        return _from_datasets(values)
    wrapped = _wrapped(values)
    return wrapped.collect().to_native() if isinstance(wrapped, nw.LazyFrame) else values


def in_pandas(values: Any) -> Any:
    """Another library's table as a data frame, and its column as a series. Anything else as it is."""
    values = collected(values)
    wrapped = _wrapped(values)
    if isinstance(wrapped, nw.Series):
        return _exact(wrapped) if _has_whole_numbers_and_gaps(wrapped) else wrapped.to_pandas()
    if not isinstance(wrapped, nw.DataFrame):
        return values
    frame = wrapped.to_pandas().reset_index(drop=True)  # an Arrow table may remember the index that it came with
    for name in frame.columns.intersection(wrapped.columns):
        if _has_whole_numbers_and_gaps(wrapped[name]):
            frame[name] = _exact(wrapped[name])
    return frame


def as_column(values: Any) -> Any:
    """As `in_pandas`, and a lazy frame of one column as a series, since that is how its library names a column."""
    is_lazy = isinstance(_wrapped(values), nw.LazyFrame)
    values = in_pandas(values)
    return values.iloc[:, 0] if is_lazy and values.shape[1] == 1 else values


def column_names(table: Any) -> list[Any]:
    """Of any library's table that has been collected. An array has none."""
    wrapped = _wrapped(table)
    return list(getattr(table if wrapped is None else wrapped, "columns", ()))


def without_columns(table: Any, names: list[str]) -> Any:
    """In the table's own library, which a user's pipeline may rely on."""
    wrapped = _wrapped(table)
    return table.drop(columns=names) if wrapped is None else wrapped.drop(names).to_native()


def _wrapped(values: Any) -> Any:
    """None for all that is not another library's."""
    if isinstance(values, np.ndarray | list | pd.DataFrame | pd.Series) or is_dask(values):
        return None
    if isinstance(values, pa.RecordBatch):
        values = pa.table(values)
    if isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    if isinstance(values, pa.Table) and len(set(values.column_names)) < values.num_columns:
        raise InputError(f"Two of the columns {listed(values.column_names)} have the same name. Rename one.")
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def _has_whole_numbers_and_gaps(column: nw.Series[Any]) -> bool:
    return column.dtype.is_integer() and column.null_count() > 0


def _exact(column: nw.Series[Any]) -> pd.Series:
    """pandas would make floats of them, which turns the class 1 into 1.0 and merges long IDs."""
    return pd.Series(pd.array(column.to_list()), name=column.name)


def _from_datasets(values: Any) -> Any:
    datasets = sys.modules["datasets"]
    if isinstance(values, dict):
        raise InputError(f"This dataset has the splits {listed(values)}. Pass one of them, as in dataset['train'].")
    if isinstance(values, datasets.Dataset):
        return _dataset_frame(values.select_columns(values.format["columns"]))
    if not hasattr(values, "__len__"):
        raise InputError("A streamed dataset cannot be read twice. Load it, or a sample of it, without streaming.")
    if isinstance(getattr(values, "source", None), datasets.Dataset):
        return _dataset_frame(values.source.select_columns(values.column_name))[values.column_name]
    return list(values)  # a field of a column of records


def _dataset_frame(dataset: Any) -> pd.DataFrame:
    """The stored cells. A picture is stored as the bytes of a file, or else as its path, and is not opened here."""
    frame = in_pandas(dataset.with_format("arrow")[:].replace_schema_metadata())
    for name, feature in dataset.features.items():
        if isinstance(feature, sys.modules["datasets"].Image):
            frame[name] = pd.Series([cell and (cell["bytes"] or cell["path"]) for cell in frame[name]], dtype=object)
    return frame
