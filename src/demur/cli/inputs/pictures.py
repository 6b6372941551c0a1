"""The texts and pictures of a table that was read from files, and their vectors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.errors import InputError, listed, quoted
from demur._core.pictures import holds_picture_addresses, holds_pictures, sample_of_cells
from demur.cli.console import note
from demur.pretrained.column_vectors import EmbeddedTable
from demur.pretrained.identity import MODEL_FOR_OTHER_LANGUAGES, Choice, Embed, check_installed
from demur.scoring.table_reading import embedded
from demur.tables.picture_files import is_picture_folder, located, starting_folder
from demur.tables.reading import Table

PictureFolders = Mapping[str, tuple[str, ...]]  # by column, the folder in which each file's paths start


def are_pictures(files: Sequence[Path]) -> bool:
    """Whether the input is a folder of pictures."""
    return len(files) == 1 and is_picture_folder(files[0])


def is_for_dask(files: Sequence[Path], scheduler: str | None) -> bool:
    """Any other folder is taken to hold Parquet files."""
    return scheduler is not None or (any(path.is_dir() for path in files) and not are_pictures(files))


def check_embed(embed: Embed, files: Sequence[Path]) -> None:
    """Refuse what can be refused before the files are read."""
    if Choice.of(embed):
        check_installed()
    elif are_pictures(files):
        raise InputError(
            f"{files[0]} holds pictures, which demur reads with a pretrained model. Add --embed, which needs "
            "the embed extra and downloads the model once."
        )


def picture_folders(table: Table, files: Sequence[Path]) -> dict[str, tuple[str, ...]]:
    """For each column that names pictures which are there."""
    ends = np.cumsum(list(table.file_rows.values()))
    found = {}
    for name in [name for name, cells in table.frame.select_dtypes(exclude="number").items() if holds_pictures(cells)]:
        cells = table.cells_of(name)
        parts = (cells.iloc[start:end] for start, end in zip([0, *ends], ends, strict=False))
        folders = [starting_folder(part, file) for part, file in zip(parts, files, strict=True)]
        if any(folders):
            found[name] = tuple(
                str(folder or file.absolute().parent) for folder, file in zip(folders, files, strict=True)
            )
    return found


def with_located_pictures(table: Table, columns: Sequence[str], folders: PictureFolders) -> pd.DataFrame:
    """These columns of the table, with the whole path of each picture."""
    frame = table.frame[list(columns)].copy(deep=False)
    for name in set(columns) & set(folders):
        starts = np.repeat(np.array(folders[name], object), list(table.file_rows.values()))
        frame[name] = pd.Series(located(table.cells_of(name), starts), frame.index, dtype=object)
    return frame


def check_located(frame: pd.DataFrame, folders: PictureFolders) -> None:
    """Refuse a column whose pictures are all missing."""
    for name, cells in frame.items():
        if name not in folders and holds_pictures(cells) and isinstance(first := sample_of_cells(cells)[0], str):
            raise InputError(
                f"The pictures in the column {quoted(name)}, such as {quoted(first)}, are neither beside the file nor "
                "in the working folder. Run the command in the folder where those paths start."
            )


def with_vectors(frame: pd.DataFrame, folders: PictureFolders, embed: Embed, jobs: int | None) -> EmbeddedTable:
    """The features as the learners take them. Says which model read what."""
    check_located(frame, folders)
    features = embedded(frame, embed, jobs)
    for name, column in features.columns.items():
        note(f"Embedded {quoted(name)} with {column.model}")
    return features


def tell_of_embedding(table: Table, features: Sequence[str]) -> None:
    """Say that a pretrained model would help with the texts. Pictures get a warning."""
    texts = [name for name in features if table.readings[name].kind == "text"]
    texts = [
        name for name in texts if not (holds_pictures(table.frame[name]) or holds_picture_addresses(table.frame[name]))
    ]
    if texts:
        note(
            f"The text in {listed(texts)} is read by its words alone. With --embed, a pretrained model adds what they "
            f"mean, which usually finds more mistakes. For a language other than English, use --embed-model "
            f"{MODEL_FOR_OTHER_LANGUAGES}."
        )
