"""A model's results as the rows of a file. No chunk of rows depends on another."""

import pandas as pd

from demur.classifiers.table_model import TableModel

ROWS_AT_ONCE = 20_000  # bounds the memory for the encoded features
_DECIMALS = 6


def prediction_rows(model: TableModel, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows to write. The index of `frame` counts the file's rows from 0."""
    results = model.results(frame).round(_DECIMALS)
    results.insert(0, "row", frame.index + 1)
    return results
