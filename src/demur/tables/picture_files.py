"""Pictures on disk: a folder of them as a table, and where the paths in a table lead."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from demur._core.cells.parsing import Reading
from demur._core.errors import InputError, Notice, listed
from demur._core.limits import check_rows
from demur._core.pictures import has_picture_ending, is_present, picture_path, sample_of_cells
from demur._core.validation import check_unicode
from demur.tables.reading import Table

PICTURE = "image"
LABEL = "label"
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
_LEFT_BY_SYSTEMS = {"__macosx", "@eadir", "thumbs.db", "desktop.ini"}


def is_picture_folder(path: Path) -> bool:
    """Whether it holds pictures, and no Parquet file, which would make it a table for Dask."""
    if not path.is_dir():
        return False
    has_pictures = False
    for name in _files_in(path):
        if name.lower().endswith((".parquet", ".pq")):
            return False
        has_pictures |= has_picture_ending(name)
    return has_pictures


def read_picture_folder(folder: Path) -> Table:
    """Each picture's path from the folder, in order, and its class: the subfolder that it is in, if any."""
    paths, notices = _listing(folder)
    labels = [path.partition("/")[0] if "/" in path else "" for path in paths]
    _check_classes(folder, set(labels) - {""})
    return _table(folder, pd.DataFrame({PICTURE: paths, LABEL: labels}, dtype=object), notices)


def picture_chunks(folder: Path, *, column: str, rows: int) -> Iterator[Table]:
    """The same paths alone, as tables of so many rows."""
    paths, notices = _listing(folder)
    cells = pd.DataFrame({column: paths}, dtype=object)
    for start in range(0, len(cells), rows):
        yield _table(folder, cells.iloc[start : start + rows], [] if start else notices)


def starting_folder(cells: pd.Series, file: Path) -> Path | None:
    """Where a file's relative paths start: beside it, in the working folder or in itself. None if none has any."""
    written = [cell for cell in sample_of_cells(cells) if isinstance(cell, str)]
    sample = list(map(picture_path, written))
    file = file.absolute()
    places = [file if file.is_dir() else file.parent, Path.cwd(), file]
    if sample != list(map(str.strip, written)):  # they are named as Label Studio serves them
        places.append(Path(os.environ.get("LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT", "/")).absolute())
    found = [sum(is_present(place / cell) for cell in sample) for place in places]
    return places[np.argmax(found)] if any(found) else None


def located(cells: Iterable[object], folders: Iterable[str | Path]) -> list[str | None]:
    """The path of each picture, from its cell and the folder that it starts in."""
    paths = (picture_path(cell) if isinstance(cell, str) else "" for cell in cells)
    return [str(Path(folder, path)) if path else None for path, folder in zip(paths, folders, strict=True)]


def _listing(folder: Path) -> tuple[list[str], list[Notice]]:
    files = sorted(_files_in(folder))
    paths = list(filter(has_picture_ending, files))
    check_rows(len(paths))
    check_unicode(f"The folder {folder}", paths)
    others = [name for name in files if not has_picture_ending(name)]
    message = f"Some files in {folder} are not pictures of a kind that demur reads, and are left out: {listed(others)}."
    return paths, [Notice("columns_left_out", message)] if others else []


def _table(folder: Path, cells: pd.DataFrame, notices: list[Notice]) -> Table:
    return Table(
        name=str(folder),
        frame=cells.copy(),
        readings=dict.fromkeys(cells.columns, Reading("category")),
        notices=notices,
        file_rows={str(folder): len(cells)},
        written=[cells],
    )


def _check_classes(folder: Path, classes: set[str]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"{folder} needs a subfolder of pictures for each class, and has {listed(classes) or 'none'}. "
            "Sort the pictures into two or more, or give a table with their paths and labels."
        )
    if {name.lower() for name in classes} <= _SPLITS:
        raise InputError(
            f"The subfolders {listed(sorted(classes))} of {folder} look like parts of a data set, not classes. "
            f"Name one of them, such as {folder / min(classes)}."
        )


def _files_in(folder: Path) -> Iterator[str]:
    """Their paths from the folder. Hidden ones are left out, and a linked subfolder is entered once."""
    entered = set()
    for parent, subfolders, files in os.walk(folder, followlinks=True, onerror=_raise):
        place = os.path.realpath(parent)
        if place in entered:
            subfolders.clear()
            continue
        entered.add(place)
        subfolders[:] = sorted(filter(_is_shown, subfolders))
        start = Path(parent).relative_to(folder)
        yield from ((start / name).as_posix() for name in filter(_is_shown, files))


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LEFT_BY_SYSTEMS


def _raise(error: OSError) -> None:
    raise error
