"""Several samples with the same columns, as one table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.errors import InputError, listed
from demur._core.frames import in_pandas
from demur._core.on_dask import is_dask
from demur._core.validation import checked_weights
from demur.scoring.features import as_table


def stacked(samples: Mapping[str, Any]) -> tuple[Any, list[int]]:
    """One sample above the other, in the form that the first came in, and the rows of each.

    The keys are what a message calls the samples.
    """
    if is_dask(*samples.values()):
        raise InputError("Samples are compared in memory. Compute them, or a random part of each, first.")
    frames = [in_pandas(sample) for sample in samples.values()]
    tables = [as_table(frame) for frame in frames]
    sizes = [table.shape[0] for table in tables]
    names = " and ".join(samples)
    if min(sizes) == 0 or len({table.shape[1] for table in tables}) > 1:
        raise InputError(f"{names} need rows of the same columns, not {[table.shape for table in tables]}.")
    if any(sparse.issparse(table) for table in tables):
        return sparse.vstack([sparse.csr_array(table) for table in tables], format="csr"), sizes

    if all(isinstance(frame, pd.DataFrame) for frame in frames):  # columns are matched by name
        columns = [set(frame.columns) for frame in frames]
        odd = set.union(*columns) - set.intersection(*columns)
        if odd:
            raise InputError(f"Only some of {names} have the column {listed(odd)}. Give each the same columns.")
        return pd.concat(frames, ignore_index=True), sizes

    joined = pd.concat([table.set_axis(tables[0].columns, axis=1) for table in tables], ignore_index=True)
    if isinstance(frames[0], pd.DataFrame):
        return joined, sizes
    is_text = joined.shape[1] == 1 and joined.dtypes.iloc[0].kind == "O"
    return (joined.iloc[:, 0] if is_text else joined.to_numpy()), sizes


def stacked_weights(weights: Mapping[str, Any], sizes: list[int]) -> np.ndarray:
    """Each sample's weights, scaled to average 1, since they only say how its own rows compare."""
    parts = []
    for (name, values), size in zip(weights.items(), sizes, strict=True):
        try:
            checked = checked_weights(values, size)
        except InputError as error:
            raise InputError(str(error).replace("sample_weight", name)) from error
        parts.append(checked / checked.mean())
    return np.concatenate(parts)
