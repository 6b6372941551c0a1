"""Which files of a folder hold its rows."""

import os
import re
from collections import deque
from pathlib import Path

from demur._core.errors import InputError, Notice, listed

SUFFIXES = (".parquet", ".parq", ".pq")
_LONGEST_NUMBER = 20  # the digits of a 64-bit number
# These keep replaced and deleted rows in their Parquet files, and only their logs tell which.
_TABLE_FORMATS = {"a Delta Lake": "_delta_log", "a Hudi": ".hoodie", "an Iceberg": "metadata/*.metadata.json*"}


def parquet_names(folder: Path) -> tuple[list[str], list[Notice]]:
    """The Parquet files in natural order, so that part.2 comes before part.10, and a notice of any others."""
    try:
        names = sorted(_file_names(folder), key=_natural_order)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Check the path and its permissions.") from error
    parquet = [name for name in names if name.lower().endswith(SUFFIXES)]
    others = [name for name in names if not name.lower().endswith(SUFFIXES)]
    if not parquet:
        raise InputError(
            f"{folder} has no file named *.parquet. A folder must hold Parquet; name other files one by one."
        )
    notices = []
    if others:
        message = f"Only Parquet files were read, and not {listed(others, 3)}. If those hold rows, name them *.parquet."
        notices.append(Notice("files_skipped", message))
    return parquet, notices


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_LONGEST_NUMBER), name), name


def _file_names(root: Path) -> list[str]:
    """The files at any depth, through links too. A folder that is reached twice counts once, under its own name."""
    _check_enclosing(root.resolve())
    names = []
    seen = set()
    waiting = deque([root])  # links wait at the back, until all real folders have been seen
    while waiting:
        folder = waiting.popleft()
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        _check_is_plain(folder)
        for path in sorted(folder.iterdir()):
            if path.name[0] in "._" and "=" not in path.name:  # not data, by the custom of Hadoop
                continue
            if path.is_symlink():
                _check_link(path, root)
            if path.is_file():
                names.append(path.relative_to(root).as_posix())
            elif path.is_dir() and path.is_symlink():
                waiting.append(path)
            elif path.is_dir():
                waiting.appendleft(path)
    return names


def _check_link(link: Path, root: Path) -> None:
    target = Path(os.path.realpath(link))
    if not link.exists():
        raise InputError(
            f"{link} is a link to {target}, which is not there, so rows may be missing. Mend or delete it."
        )
    if target in root.resolve().parents:
        raise InputError(f"{link} is a link to {target}, which holds the whole folder and more. Delete the link.")


def _check_enclosing(folder: Path) -> None:
    """A partition of a table, or Iceberg's folder of data, has the same stale rows as the whole."""
    while "=" in folder.name or folder.name == "data":
        folder = folder.parent
        _check_is_plain(folder)


def _check_is_plain(folder: Path) -> None:
    for table_format, log in _TABLE_FORMATS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is {table_format} table, whose files also hold rows that were replaced or deleted. Export "
                "its current rows as plain Parquet."
            )
