"""Tables and columns of libraries other than pandas: Polars, Arrow, Hugging Face's datasets and Dask.

Narwhals knows the first two, and others like them. None of those libraries is imported unless the user has done so.
"""

import re
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core.errors import InputError, listed
from demur._core.pictures import holds_picture_addresses, holds_pictures, is_record, out_of_record

Method = TypeVar("Method", bound=Callable[..., Any])

# The steps in a Polars plan after which no order is promised. Other lazy libraries never promise one.
_LOSES_ORDER = re.compile(r"maintain_order: false|\bJOIN:|\)\.(shuffle|sample|unique)\(")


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
    if not isinstance(wrapped, nw.LazyFrame):
        return values
    if not wrapped.implementation.is_polars() or _LOSES_ORDER.search(values.explain(optimized=False)):
        raise InputError(
            "This lazy frame may give its rows in another order each time, so they could not be matched to their "
            "labels or results. Compute it once, as with frame.collect(), and take every argument from that."
        )
    return wrapped.collect().to_native()


def in_pandas(values: Any) -> Any:
    """Another library's table as a data frame, and its column as a series. Anything else as it is.

    A picture that is in a record, as Hugging Face's datasets stores it, is taken out.
    """
    values = collected(values)
    wrapped = _wrapped(values)
    if isinstance(wrapped, nw.Series):
        values = _exact(wrapped) if _has_whole_numbers_and_gaps(wrapped) else wrapped.to_pandas()
    elif isinstance(wrapped, nw.DataFrame):
        values = wrapped.to_pandas().reset_index(drop=True)  # an Arrow table may remember the index that it came with
        for name in values.columns.intersection(wrapped.columns):
            if _has_whole_numbers_and_gaps(wrapped[name]):
                values[name] = _exact(wrapped[name])
    if isinstance(values, pd.Series):
        return _with_pictures(values)
    if isinstance(values, pd.DataFrame):
        for at in [at for at, dtype in enumerate(values.dtypes.tolist()) if _may_hold_records(dtype)]:
            cells = values.iloc[:, at]
            if (pictures := _with_pictures(cells)) is not cells:
                values = values.copy(deep=False)
                values.isetitem(at, pictures)
    return values


def is_other_frame(values: Any) -> bool:
    """Whether it is a table of Polars, Arrow or the like."""
    return isinstance(_wrapped(values), nw.DataFrame)


def with_constants(table: Any, values: Mapping[int, Any]) -> Any:
    """Such a table with one value all down the column at each of these positions. The columns keep their types."""
    frame = _wrapped(table)
    columns = list(frame.schema.items())
    filled = (nw.lit(value).cast(columns[at][1]).alias(columns[at][0]) for at, value in values.items())
    return frame.with_columns(filled).to_native()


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


def _may_hold_records(dtype: Any) -> bool:
    return pa.types.is_struct(dtype.pyarrow_dtype) if isinstance(dtype, pd.ArrowDtype) else dtype.type is np.object_


def _is_filled(cell: Any) -> bool:
    return not (pd.api.types.is_scalar(cell) and pd.isna(cell))


def _with_pictures(cells: pd.Series) -> pd.Series:
    """Sounds are stored in the same records, and stay there."""
    if not (_may_hold_records(cells.dtype) and is_record(next(filter(_is_filled, cells), None))):
        return cells
    files = cells.astype(object).map(out_of_record).astype(object)
    return files if holds_pictures(files) or holds_picture_addresses(files) else cells


def _from_datasets(values: Any) -> Any:
    """The stored cells, so that no picture is opened here."""
    datasets = sys.modules["datasets"]
    if isinstance(values, dict):
        raise InputError(f"This dataset has the splits {listed(values)}. Pass one of them, as in dataset['train'].")
    if isinstance(values, datasets.Dataset):
        if values.format["type"] == "custom":
            raise InputError(
                "This dataset has a transform, which may give other rows each time. Apply it once with "
                "dataset.with_format(None).map(...), or pass dataset.with_format(None) for the stored rows."
            )
        stored = values.select_columns(values.format["columns"]).with_format("arrow")[:]
        return in_pandas(stored.replace_schema_metadata())
    if not hasattr(values, "__len__"):
        raise InputError("A streamed dataset cannot be read twice. Load it, or a sample of it, without streaming.")
    source = getattr(values, "source", None)
    if isinstance(source, datasets.Dataset) and source.format["type"] != "custom":
        return _from_datasets(source.with_format(None).select_columns(values.column_name))[values.column_name]
    return list(values)  # a field of a column of records, or what a transform gives
