"""A table's tags: one column that lists each row's, or a column for each tag."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.lists import LEVELS, is_written_list, list_in
from demur._core.cells.spellings import fold, unescape
from demur._core.labels import COLLECTIONS
from demur._core.tags import FOR_NO_TAGS, Tags

_MARKS = ({"0", "1"}, {"false", "true"})


def read_tags(
    columns: Mapping[str, pd.Series], *, separator: str | None = None, classes: Sequence[str] | None = None
) -> Tags:
    """From the cells as they were written. Every tag's name is a string, and rows go by position."""
    cells: Any = pd.DataFrame({name: list(map(_plain, own)) for name, own in columns.items()}, dtype=object)
    if len(columns) == 1 and (marks := marks_in(cells.iloc[:, 0])) is not None:
        vectors = np.array([[fold(mark) == fold(marks[1]) for mark in vector] for vector in cells.iloc[:, 0]])
        return Tags(vectors, classes=classes or list(map(str, range(vectors.shape[1]))))
    if len(columns) == 1 and not any(cells.iloc[:, 0]):  # rows without tags, and not a tag that no row has
        cells = cells.iloc[:, 0]
    tags = Tags(cells, separator=separator, classes=classes)
    tags.index = None
    return tags


def shared_codes(first: Tags, second: Tags) -> list[np.ndarray]:
    """For each table, a code for each row, which rows with the same tags share."""
    names = first._with_names(second.names).names
    both = Tags._of(values=np.vstack([first.among(names), second.among(names)]), names=names)
    return np.split(both._set_codes(), [len(first)])


def tags_listed(cell: Any, separator: str | None) -> list[str]:
    """The tags in a cell, as it spells them."""
    plain = _plain(cell)
    parts = plain if isinstance(plain, list) else [] if fold(plain) in FOR_NO_TAGS else list_in(plain, separator)
    return [part for part in map(as_text, parts) if fold(part) not in FOR_NO_TAGS]


def marks_in(cells: Iterable[Any]) -> list[str] | None:
    """The no and the yes, if every cell is a vector with one of them for each tag. A pair may be two numbered tags."""
    vectors = []
    for vector in map(_plain, cells):
        if not isinstance(vector, list) or not all(isinstance(mark, str) for mark in vector):
            return None
        vectors.append(vector)
    marks = {fold(mark): mark for vector in vectors for mark in vector}
    is_even = len(set(map(len, vectors))) == 1 and len(vectors[0]) > 1
    return [marks[key] for key in sorted(marks)] if is_even and set(marks) in _MARKS else None


def _plain(cell: Any) -> str | list[Any]:
    """A list of texts for any kind of list, also Label Studio's record of choices. Any other cell as text."""
    if not isinstance(cell, COLLECTIONS):
        cell = unescape(as_text(cell))
        if not is_written_list(cell.strip()):
            return cell
    match list_in(cell):
        case [{"choices": list(choices)}]:
            return list(map(as_text, choices))
        case [{"taxonomy": list(paths)}]:
            return [LEVELS.join(map(as_text, path)) for path in paths]
        case parts:  # SQL's empty list reads as an empty record
            return [as_text(part) if pd.api.types.is_scalar(part) else part for part in parts if part != {}]
