"""Files that appear whole or not at all, and CSV that is safe to open in a spreadsheet."""

import gzip
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from demur.errors import InputError

Written = pd.DataFrame | list[str]  # rows to write: their cells, or their lines as `csv_lines` gives them

_SIGNS = "-+=@\uff0d\uff0b\uff1d\uff20"
_NEGATIVE = r"-[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?%? *\0"
# These two work on a column's cells joined by NUL.
_FORMULA = re.compile(rf"\0(?!{_NEGATIVE})(?=[\t\r]|\s*[{_SIGNS}])")
# Where Excel splits at semicolons, it takes no notice of the quotes of a comma-separated file, so a cell can also
# start in the middle of a text. Lists written with dashes are left alone unless they could call something.
_INNER = r'(?=[ "]*(?:=|[-+@][^;\t\r\n\0]*[(|!]))'
_INNER_FORMULA = re.compile(rf"([;\t\r\n]){_INNER}")
_ESCAPE = re.compile(rf"^'(?=[\t\r]|\s*[{_SIGNS}])|(?<=[;\t\r\n])'{_INNER}")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_CELLS_AT_ONCE = 200_000


@contextmanager
def staged(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty folder to write files in. They then move into `folder`, made if need be: all of them, or none."""
    folder = Path(folder)
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    stage = None
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stage = Path(tempfile.mkdtemp(prefix=".demur-", dir=folder))
        except OSError as error:
            raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
        yield stage
        _move_in(sorted(stage.iterdir()), folder)
    finally:
        if stage:
            shutil.rmtree(stage, ignore_errors=True)
        for path in made:
            if os.path.isdir(path) and not any(path.iterdir()):  # noqa: PTH112 (false, not an error, on a bad name)
                path.rmdir()


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same file name, which replaces `path` if the block ends well."""
    path = Path(os.path.realpath(path))
    _check_target(path)
    with staged(path.parent) as stage:
        yield stage / path.name


def write_csv(frames: pd.DataFrame | Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write a frame, or frames with the same columns, atomically and without the index; gzipped if named .gz.

    Text that a spreadsheet would run gets an apostrophe in front. The byte-order mark tells Excel that it is UTF-8.
    """
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    names = None
    with atomic(path) as temporary, opener(temporary, "wt", encoding="utf-8-sig", newline="") as file:
        for frame in [frames] if isinstance(frames, pd.DataFrame) else frames:
            if names is None:
                names = list(frame.columns)
                file.write(csv_header(names) + "\r\n")
            if list(frame.columns) != names:
                raise ValueError(f"Every frame for {path} must have the same columns.")
            for lines in csv_lines(frame):
                file.writelines(line + "\r\n" for line in lines)


def csv_header(names: Iterable[object]) -> str:
    return ",".join(_safe(list(map(str, names))))


def csv_lines(frame: pd.DataFrame) -> Iterator[list[str]]:
    """The rows as `write_csv` spells them, without line ends, a bounded number at a time."""
    step = max(_CELLS_AT_ONCE // max(frame.shape[1], 1), 500)
    for start in range(0, len(frame), step):
        columns = [_spelled(column) for _, column in frame.iloc[start : start + step].items()]
        yield [line or '""' for line in map(",".join, zip(*columns, strict=True))]


def is_plain_csv(text: str) -> bool:
    r"""Whether these lines of comma-separated cells need neither quotes nor apostrophes.

    >>> is_plain_csv("a,-1\n"), is_plain_csv("a,-A1\n")
    (True, False)
    """
    if any(sign in text for sign in '";\t\r'):
        return False
    return not _FORMULA.search(f"\0{text}\0".replace(",", "\0").replace("\n", "\0"))


def unescape(text: str) -> str:
    """A cell without the apostrophes that `write_csv` put in.

    >>> unescape("'+1"), unescape("'tis")
    ('+1', "'tis")
    """
    return _ESCAPE.sub("", text)


def _spelled(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.StringDtype):
        return _safe(column.to_numpy(object, na_value="").tolist())
    narrow = column.dtype == np.float32  # as Python floats these would gain digits
    cells = list(map(str, column.to_numpy() if narrow else column.to_numpy(object)))
    for row in np.flatnonzero(column.isna()):
        cells[row] = ""
    return cells if column.dtype.kind in "biuf" else _safe(cells)


def _safe(cells: list[str]) -> list[str]:
    joined = "\0".join(cells)
    if joined.count("\0") >= len(cells):
        joined = "\0".join(cell.replace("\0", "") for cell in cells)
    joined = _FORMULA.sub("\0'", f"\0{joined}\0")[1:-1]
    if not any(sign in joined for sign in '",;\t\r\n'):
        return joined.split("\0")
    cells = _INNER_FORMULA.sub(r"\1'", joined).replace('"', '""').split("\0")
    return [f'"{cell}"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells]


def _check_target(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device, so no file can take its place. Choose another name.")


def _move_in(files: list[Path], folder: Path) -> None:
    for file in files:
        _check_target(folder / file.name)
        if file.is_file():
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if (folder / file.name).exists():
            shutil.copymode(folder / file.name, file)
    with ExitStack() as undo:
        for file in files:
            target = folder / file.name
            try:
                old = _second_name(target, file.parent) if target.exists() and file != files[-1] else None
                file.replace(target)
            except OSError as error:
                raise InputError(
                    f"Cannot replace {target}: {error.strerror}. Close it if another program has it open."
                ) from error
            undo.callback(partial(old.replace, target) if old else target.unlink)
        undo.pop_all()


def _second_name(path: Path, stage: Path) -> Path:
    """Keeps the file, so that it can be put back if a later one cannot be replaced."""
    spare = Path(tempfile.mkdtemp(dir=stage), path.name)
    try:
        os.link(path, spare)
    except OSError:  # not every file system has hard links
        shutil.copy2(path, spare)
    return spare
