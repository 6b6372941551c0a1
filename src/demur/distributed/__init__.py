"""The same estimators on Dask. Only sums, a length for each partition and a bounded number of rows reach the client."""

from importlib.util import find_spec

from demur._core.errors import InputError

if not all(map(find_spec, ("dask", "distributed", "pyarrow"))):
    raise InputError("Parquet folders and Dask input need the dask extra. In demur's folder: pip install '.[dask]'.")
