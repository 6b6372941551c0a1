"""From a chunk of a file to its rows of predictions. No chunk depends on another."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from demur._core.atomic import staged
from demur._core.cells.spellings import fold
from demur._core.errors import InputError, listed
from demur.classifiers.table_model import TableModel
from demur.tables.reading import Table

_DECIMALS = 6


def predict_chunk(model: TableModel, frame: pd.DataFrame, kept: pd.DataFrame | None = None) -> pd.DataFrame:
    """The rows to write. The index of `frame` counts the file's rows from 0, and `kept` has columns to copy through."""
    results = model.results(frame).round(_DECIMALS)
    results.insert(0, "row", frame.index + 1)
    return results if kept is None else pd.concat([results, kept], axis=1)


def predict_table(model: TableModel, chunk: Table, keep: Sequence[str]) -> pd.DataFrame:
    """The same, for a chunk as `read_chunks` gives it."""
    for name, unit in model.units.items():
        if (theirs := chunk.readings[name].unit) not in ("", unit):
            raise InputError(
                f"{chunk.name}: Column {name!r} is in {theirs}, and was in {unit} in training. Convert it."
            )
    kept = pd.DataFrame({chunk.column(name): chunk.cells_of(name) for name in keep}, chunk.frame.index)
    try:
        return predict_chunk(model, chunk.frame, kept)
    except InputError as error:
        raise InputError(f"{chunk.name}: {error}") from error


def check_kept(model: TableModel, keep: Sequence[str]) -> None:
    ours = set(map(fold, ["row", *model.result_columns]))
    if taken := [name for name in keep if fold(name) in ours]:
        raise InputError(f"--keep {listed(taken)}: the output has a column of that name already. Rename yours.")


def check_output(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse a file that cannot be written, or not without harm. Call it before any long work."""
    if out.exists() and not out.is_file():
        raise InputError(f"--out {out} is a folder or a device. Name a file.")
    for path in inputs:
        if out.exists() and path.exists() and out.samefile(path):
            raise InputError(f"--out would overwrite the input {path}. Choose another name.")
    with staged(Path(os.path.realpath(out)).parent):
        pass
