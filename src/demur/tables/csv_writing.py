"""Files that appear whole or not at all, and CSV that is safe to open in a spreadsheet."""

import gzip
import os
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from demur._core.atomic import atomic
from demur._core.cells.escaping import _FORMULA, _INNER_FORMULA

Written = pd.DataFrame | list[str]  # rows to write: their cells, or their lines as `csv_lines` gives them

_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_CELLS_AT_ONCE = 200_000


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
