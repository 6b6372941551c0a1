"""A dict, or a list of them, as the table that a fitted model reads. Each dict is one row."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse

from demur._core.cells.arrow import element_name, vector_lengths
from demur._core.cells.spellings import find_columns
from demur._core.errors import InputError, listed, quoted
from demur._core.pictures import is_record as is_picture
from demur._core.validation import check_unicode


def are_records(X: Any) -> bool:
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, Mapping) and not sparse.issparse(first)  # one kind of sparse matrix is a dict


def listed_records(X: Any) -> Any:
    return [X] if isinstance(X, Mapping) else X


def table_of_records(X: Any, columns: Collection[str]) -> pd.DataFrame:
    """With just these columns. Each record needs them all, since a misspelled field must not pass for a gap."""
    beyond_vectors = {element_name(vector, length): vector for vector, length in vector_lengths(columns).items()}
    rows = []
    for position, record in enumerate(listed_records(X)):
        try:
            rows.append(_row(record, columns, beyond_vectors))
        except InputError as error:
            raise InputError(f"The record at position {position:,} cannot be read. {error}") from None
    cells = dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True))
    for name, values in cells.items():
        check_unicode(f"The field {quoted(name)}", values)
    return pd.DataFrame(cells)


def _row(record: Any, columns: Collection[str], beyond_vectors: Mapping[str, str]) -> list[Any]:
    if not isinstance(record, Mapping):
        raise InputError(f"It is {quoted(record)}, and not a dict.")
    fields = dict(_fields(record))
    too_long = [vector for name, vector in beyond_vectors.items() if name in fields and vector in fields]
    if too_long:
        raise InputError(f"{quoted(too_long[0])} has more numbers than in training. Make it as it was made then.")
    lacking = [name for name in columns if name not in fields]
    try:
        names = find_columns(columns, list(fields) or [""]).values() if lacking else columns
    except InputError:
        needed = "one field" if len(lacking) == 1 else "fields"
        raise InputError(
            f"It needs {needed} named {listed(lacking)}, and has {listed(fields) or 'none'}. A gap is None, or null."
        ) from None
    for name in names:
        if is_list_like(fields[name]) and not is_picture(fields[name]):
            raise InputError(f"{quoted(name)} holds several values. Give a dict for each row, or a data frame.")
    return [fields[name] for name in names]


def _fields(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value and those inside it, named as in a JSON file: meta.topic, turns.0.text and pulse:3."""
    for key, value in record.items():
        name = f"{prefix}{key}"
        yield name, value
        if isinstance(value, Mapping):
            yield from _fields(value, f"{name}.")
        elif isinstance(value, list | tuple | np.ndarray):
            elements = dict(enumerate(value.ravel() if isinstance(value, np.ndarray) else value))
            yield from _fields(elements, f"{name}:")
            yield from _fields(elements, f"{name}.")
