"""The rows of a test table that are copies of those in training files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from demur._core.errors import InputError, listed
from demur.audit.training_copies import seen_in_training
from demur.cli.inputs.table import LabelledTable
from demur.cli.options import FileOptions
from demur.tables.reading import read_tables


def copies_in(training: Sequence[Path], data: LabelledTable, reading: FileOptions) -> np.ndarray:
    """Whether each row is in any of these files, by the features that both have."""
    seen = np.logical_or.reduce([_copies_in(file, data, reading) for file in training])
    if seen.all():
        raise InputError(
            f"Every row of {data.table.name} is in {listed(map(str, training))} too, so none is left to measure. "
            "Give --without-copies-of only the rows that the model was trained on."
        )
    return seen


def _copies_in(file: Path, data: LabelledTable, reading: FileOptions) -> np.ndarray:
    written = read_tables([file], kinds={}, **reading.arguments)
    shared = [name for name in written.readings if name in data.features]
    if not shared:
        raise InputError(
            f"{file} and {data.table.name} have no feature column in common, so their rows cannot be compared. "
            "Both need the columns that describe the items, under the same names."
        )
    train = read_tables([file], ignore=[name for name in written.readings if name not in shared], **reading.arguments)
    label = None if data.roles.label is None else data.table.column(data.roles.label)
    labels = {"y": data.y, "y_train": written.labels(label)[0]} if label in written.readings else {}
    return seen_in_training(data.X[shared], train.frame[shared], **labels)
