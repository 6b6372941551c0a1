"""Several tags a row: how users write them, and the code of a checker's answer."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import as_text
from demur._core.cells.lists import is_written_list, joining_sign, list_in, signs_in
from demur._core.cells.spellings import fold, label_key, match_labels, nearest, read_classes, tidy
from demur._core.errors import Argument, InputError, Notice, Position, listed, quoted
from demur._core.frames import in_pandas, is_dask
from demur._core.labels import COLLECTIONS, MISSING, UNSURE, SeveralTags, in_order, named_classes
from demur._core.limits import MAX_CLASSES, check_size
from demur._core.validation import aligned, check_unicode

SEPARATOR = "|"  # between the tags in a text that demur writes
NO_TAGS = "none"

_SURE_SIGNS = ("|", ";", "\t", "\n")
_COMMON_SETS = 20
_YES = frozenset({"true", "1", "yes", "y", "t", "x", "wahr", "vrai", "\u2713"})
FOR_NO_TAGS = frozenset({"", NO_TAGS, "n/a", "na", "nan", "null", "<na>", "#n/a", "-", "[]"})
_NO = FOR_NO_TAGS | {"false", "0", "no", "n", "f", "falsch", "faux"}


class Tags(SeveralTags):
    """Several tags a row. It goes wherever `y` does.

    Parameters
    ----------
    table : data frame, array or list
        Either a column for each tag, of true and false, 1 and 0, or yes and no; or for each row a list or set of tags,
        or a text such as "a|b". An empty cell has no tags, and neither has "none". Spellings are merged, as of labels.
    separator : str, optional
        What stands between the tags in a text. By default it is found: a comma, a slash or a space counts only if the
        parts also occur apart, so that "Health, safety" stays one tag.
    classes : list, optional
        All the tags, if some are never given, or if some values are no tags. For an array, its columns' names.

    Attributes
    ----------
    names : ndarray of shape (tags,)
        In the order of the columns or of `classes`, and otherwise sorted.
    values : ndarray of bool of shape (rows, tags)
        Whether each row has each tag.
    index : pandas.Index or None
        The rows' index, if they came in pandas. They are matched to the features by it.
    separator : str or None
        What stood between the tags, if they came as texts.

    Examples
    --------
    >>> import demur
    >>> demur.Tags(["billing|refund", "", "Refund", "refund"]).to_frame()
       billing  refund
    0     True    True
    1    False   False
    2    False    True
    3    False    True
    """

    names: np.ndarray
    values: np.ndarray
    index: pd.Index | None
    separator: str | None
    notices: tuple[Notice, ...]

    def __init__(self, table: Any, *, separator: str | None = None, classes: Any = None) -> None:
        if is_dask(table):
            raise InputError("Tags work in memory. Compute the table, or a sample of it, first.")
        if separator is not None and not (isinstance(separator, str) and separator):
            raise InputError(f"separator must be the text between two tags, such as '|', not {quoted(separator)}.")
        classes = named_classes(classes)
        own = table if isinstance(table, Tags) else None
        self.index = getattr(table, "index", None) if isinstance(table, pd.Series | pd.DataFrame | Tags) else None
        self.separator = None if own is None else own.separator
        self.notices = () if own is None else own.notices
        table = _frame_or_cells(table if own is None else own.to_frame(), classes)
        if isinstance(table, pd.DataFrame):
            names = table.columns.tolist()
            rows, columns = np.nonzero(_marks(table))
        else:
            rows, columns, names, self.separator = _listed(table, separator)
        found, notices = _read_names(names, np.bincount(columns, minlength=len(names)), classes)
        kept = classes or list(dict.fromkeys(name for name in found if name is not None))
        if len(kept) > MAX_CLASSES:
            raise InputError(f"{len(kept):,} tags are past the limit of {MAX_CLASSES:,}. Name the ones that matter.")
        check_size(len(table), len(kept))
        self.names = np.fromiter(kept, object)
        if classes is None and not isinstance(table, pd.DataFrame):
            self.names = in_order(self.names).astype(object)
        places = pd.Index(self.names).get_indexer(pd.Index(found, dtype=object))[columns]
        self.values = np.zeros((len(table), len(kept)), dtype=bool)
        self.values[rows[places >= 0], places[places >= 0]] = True
        self.notices = (*self.notices, *notices)

    @classmethod
    def _of(
        cls, *, values: np.ndarray, names: np.ndarray, index: pd.Index | None = None, separator: str | None = None
    ) -> Self:
        tags = cls.__new__(cls)
        vars(tags).update(values=values, names=names, index=index, separator=separator, notices=())
        return tags

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of tags."""
        return self.values.shape

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the tags.

        Returns
        -------
        pandas.DataFrame
            A column of true and false for each tag.
        """
        return pd.DataFrame(self.values, index=self.index, columns=self.names.tolist())

    def to_lists(self) -> list[list[Any]]:
        """List the tags.

        Returns
        -------
        list of list
            Each row's tags.
        """
        return [self.names[row].tolist() for row in self.values]

    def texts(self, separator: str = SEPARATOR) -> np.ndarray:
        """Write the tags out.

        Parameters
        ----------
        separator : str, default="|"
            What goes between two tags.

        Returns
        -------
        ndarray of shape (rows,)
            A text for each row, which is empty if it has no tags.
        """
        codes = self._set_codes()
        firsts = np.unique(codes, return_index=True)[1]
        return np.array([separator.join(map(as_text, row)) for row in self[firsts].to_lists()], dtype=object)[codes]

    def among(self, names: Sequence[Any] | np.ndarray) -> np.ndarray:
        """Arrange the tags under these names, however they are spelled.

        Parameters
        ----------
        names : list
            They must include every tag that a row has.

        Returns
        -------
        ndarray of bool of shape (rows, names)
            Whether each row has each of them.
        """
        values = np.zeros((len(self), len(names)), dtype=bool)
        is_given = self.values.any(axis=0)
        for place, column in zip(_places(self.names[is_given], names), self.values.T[is_given], strict=True):
            values[:, place] |= column
        return values

    def _with_names(self, names: Iterable[Any]) -> Self:
        """With those of these tags that are new, which no row has, at the end."""
        known = self.names.tolist()
        for name in names:
            if not pd.api.types.is_scalar(name) or fold(as_text(name)) in {"?", *FOR_NO_TAGS}:
                raise InputError(f"{quoted(name)} cannot be the name of a tag.")
            if match_labels([name], known)[1][0]:
                known.append(name)
        wider = copy(self)
        wider.names = np.fromiter(known, object)
        wider.values = np.pad(self.values, [(0, 0), (0, len(known) - len(self.names))])
        return wider

    def _set_codes(self) -> np.ndarray:
        """A code from 0 that rows with the same tags share."""
        return pd.factorize(np.fromiter(map(bytes, np.packbits(self.values, axis=1)), object))[0]

    def _common_sets(self) -> np.ndarray:
        """Labels for whatever looks at one a row: a code for each of the commonest sets, and MISSING for the rest."""
        codes = self._set_codes()
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]
        return np.where(ranks < _COMMON_SETS, ranks, MISSING)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        """By position. scikit-learn's splitters add an ellipsis."""
        positions = np.atleast_1d(np.arange(len(self))[rows])
        some = copy(self)
        some.values = self.values[positions]
        some.index = None if self.index is None else self.index[positions]
        return some

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Tags({len(self):,} rows of {listed(self.names) or 'no tags'})"


def tags_for(X: Any, tags: Tags, rows: int) -> Tags:
    """The tags in the order of a table with so many rows, which are matched by index if both have one."""
    if len(tags) != rows:
        raise InputError(f"The tags are for {len(tags):,} rows, but the table has {rows:,}.")
    if tags.index is None or not isinstance(X, pd.Series | pd.DataFrame):
        return tags
    return tags[aligned({"X": X, "y": pd.Series(np.arange(rows), tags.index)})["y"].to_numpy()]


def refuse_with_tags(**arguments: Any) -> None:
    """For those that only mean something with one label a row. One that was left out is None, False or ()."""
    for name, value in arguments.items():
        if value is not None and value is not False and not (isinstance(value, tuple | list) and not value):
            raise InputError(Argument(name), " is for one label a row, and does not work with tags. Leave it out.")


def _frame_or_cells(table: Any, classes: list[Any] | None) -> pd.DataFrame | list[Any]:
    """A frame with a column for each tag, or else a cell for each row."""
    table = in_pandas(table.toarray() if sparse.issparse(table) else table)
    if isinstance(table, dict):
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame | pd.Series | np.ndarray | list | tuple) or np.shape(table[:1])[:1] != (1,):
        raise InputError(f"Tags takes a table, or a list of tags for each row, not {quoted(table)}.")
    if isinstance(table, list | tuple) and _are_rows_of_marks(table):
        table = np.array(table)
    if isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "biuf":
        if classes is not None and len(classes) != table.shape[1]:
            raise InputError(f"classes names {len(classes):,} tags, but the array has {table.shape[1]:,} columns.")
        return pd.DataFrame(table, columns=classes)
    if isinstance(table, pd.DataFrame) and table.shape[1] == 1 and _unmarked(table.iloc[:, 0]) is not None:
        table = table.iloc[:, 0]
    return table if isinstance(table, pd.DataFrame) else list(table)


def _are_rows_of_marks(rows: Sequence[Any]) -> bool:
    """Unlike lists of tags that are numbered, these all have one length, and hold only 0 and 1."""
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 1 for row in rows):
        return False
    return all(isinstance(cell, int | float | np.number | np.bool_) and cell in (0, 1) for row in rows for cell in row)


def _unmarked(cells: pd.Series) -> int | None:
    """The position of the first cell that is neither a yes nor a no."""
    codes, distinct = pd.factorize(cells.map(str) if cells.dtype == object else cells)
    is_other = np.array([*(fold(as_text(cell)) not in _YES | _NO for cell in distinct), False])[codes]
    return int(is_other.argmax()) if is_other.any() else None


def _marks(frame: pd.DataFrame) -> np.ndarray:
    marks = np.zeros(frame.shape, dtype=bool)
    for at, (name, cells) in enumerate(frame.items()):
        if (position := _unmarked(cells)) is not None:
            raise InputError(
                f"The column {quoted(name)} has {quoted(cells.tolist()[position])} at ",
                Position(position),
                ". A column for a tag holds true and false, 1 and 0, or yes and no. If the cells name tags, give each "
                "row one list of them.",
            )
        codes, distinct = pd.factorize(cells)
        marks[:, at] = np.array([*(fold(as_text(cell)) in _YES for cell in distinct), False])[codes]
    return marks


def _listed(cells: list[Any], separator: str | None) -> tuple[np.ndarray, np.ndarray, list[Any], str | None]:
    """The row and the code of each tag that is given, the tags as they were spelled, and the sign between them."""
    texts = Counter(cell for cell in cells if isinstance(cell, str))
    check_unicode("The tags", texts)
    separator = separator or separator_of(text for text in texts if not is_written_list(text.strip()))
    parsed = {text: _tags_of(text, separator) for text in texts}
    lists = [parsed[cell] if isinstance(cell, str) else _tags_of(cell, None) for cell in cells]
    rows = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    tags = [tag for row in lists for tag in row]
    for at in (at for at, tag in enumerate(tags) if not pd.api.types.is_scalar(tag)):
        raise InputError("The cell at ", Position(int(rows[at])), f" holds {quoted(tags[at])}, which is not a tag.")
    codes, distinct = pd.factorize(np.fromiter(tags, object))
    return rows, codes, distinct.tolist(), separator


def _tags_of(cell: Any, separator: str | None) -> list[Any]:
    if isinstance(cell, str) and fold(cell) in FOR_NO_TAGS:
        return []
    is_written = isinstance(cell, str) and is_written_list(cell.strip())
    held = list(cell) if isinstance(cell, set | frozenset) else list_in(cell, None if is_written else separator)
    return [tag for tag in held if not pd.api.types.is_scalar(tag) or fold(as_text(tag)) not in FOR_NO_TAGS]


def separator_of(texts: Iterable[str]) -> str | None:
    """The sign between the tags in these texts, if there is one.

    >>> separator_of(["a, b", "b", "a"]), separator_of(["Health, safety", "Toys"]), separator_of(["a|b, c"])
    (',', None, '|')
    """
    texts = {text.strip().casefold() for text in texts} - FOR_NO_TAGS
    for sign in _SURE_SIGNS:
        if any(sign in text for text in texts):
            return sign
    joined = [parts for text in texts if len(parts := list_in(text, ",")) > 1]
    company = Counter(part for parts in joined for part in set(parts))
    if joined and np.mean([part in texts or company[part] > 1 for parts in joined for part in parts]) > 0.5:
        return ","
    return joining_sign(texts, least=1)


def _read_names(names: list[Any], counts: np.ndarray, classes: list[Any] | None) -> tuple[list[Any], list[Notice]]:
    """The tag that each spelling stands for, or None. A marker such as -1 or "skip" may well be a tag."""
    rows = dict(zip(names, counts.tolist(), strict=True))
    if classes is None:
        classes = list({label_key(name): name for name in sorted(rows, key=rows.__getitem__)}.values())
        classes = [tidy(name) if isinstance(name, str) else name for name in classes]
    if len(set(map(label_key, classes))) < len(classes) or not all(map(label_key, classes)):
        raise InputError(f"Give each tag a name of its own, not {listed(classes)}.")
    found, notices = read_classes(rows, [*classes, *_SPARE])
    return [found[name] for name in names], notices


_SPARE = ("\0", "\0\0")  # `read_classes` wants two, and there may be one tag or none


def _places(tags: Iterable[Any], names: Sequence[Any] | np.ndarray, way_out: str = "") -> list[int]:
    tags, known = list(tags), list(names)
    places = {name: place for place, name in enumerate(known)}
    matched = tags if all(tag in places for tag in tags) else match_labels(tags, known)[0]
    for tag in (tag for tag, name in zip(tags, matched, strict=True) if name is None):
        raise InputError(f"{quoted(tag)} is not a tag. The nearest is {quoted(nearest(tag, known))}.{way_out}")
    return [places[name] for name in matched]


def tag_code(answer: Any, names: Sequence[Any] | np.ndarray, way_out: str = "") -> int:
    """The code of an answer: a whole number of any size, with a bit for each of these tags, or UNSURE or MISSING.

    >>> [tag_code(answer, ["a", "b", "c"]) for answer in (["a", "c"], "B; c", [], "none", "?", None)]
    [5, 6, 0, 0, -2, -1]
    """
    if isinstance(answer, COLLECTIONS):
        tags = list(answer)
    elif not pd.api.types.is_scalar(answer):
        raise InputError(f"An answer is a list of tags, not {quoted(answer)}.")
    elif not as_text(answer).strip():
        return MISSING
    else:
        tags = _typed(as_text(answer).strip(), names)
    if any(not pd.api.types.is_scalar(tag) for tag in tags):
        raise InputError(f"An answer is a list of tags, not {quoted(answer)}.")
    words = set(map(fold, map(as_text, tags))) - set(map(fold, map(as_text, names)))
    if len(tags) == 1 and words & {"?", NO_TAGS}:
        return UNSURE if "?" in words else 0
    return sum(1 << place for place in set(_places(tags, names, way_out)))


def _typed(text: str, names: Sequence[Any] | np.ndarray) -> list[Any]:
    """The tags that a person typed. A tag's own name may hold any sign, so the reading that names only tags wins."""
    parted = (list_in(text, sign) for sign in (*_SURE_SIGNS, *signs_in([text])))
    readings = [[text], list_in(text), *(tags for tags in parted if len(tags) > 1)]
    loosest = readings[1] if is_written_list(text) else list(filter(None, re.split(r"\s*[|;,\n]\s*", text))) or [text]
    if text.startswith("["):  # as the log has it
        readings.insert(0, readings[1])
    known = list(names)
    fitting = (tags for tags in readings if all(tag in known for tag in tags) or not match_labels(tags, known)[1].any())
    return next(fitting, loosest)


def bits_of(codes: Sequence[int], tags: int) -> np.ndarray:
    """(answers, tags) whether each answer names each tag."""
    size = tags // 8 + 1
    packed = np.frombuffer(b"".join(code.to_bytes(size, "little") for code in codes), np.uint8).reshape(-1, size)
    return np.unpackbits(packed, axis=1, count=tags, bitorder="little").astype(bool)


def codes_of_bits(values: np.ndarray) -> list[int]:
    """The other way round."""
    return [int.from_bytes(row, "little") for row in map(bytes, np.packbits(values, axis=1, bitorder="little"))]


def tags_in(code: int, names: Sequence[Any] | np.ndarray) -> list[Any]:
    return [name for place, name in enumerate(names) if code >> place & 1]


def answer_text(code: int, names: Sequence[Any] | np.ndarray) -> str | None:
    """An answer in the one spelling that `tag_code` reads back whatever the tags are called.

    >>> answer_text(5, ["a", "b", "c"]), answer_text(0, ["a"]), answer_text(UNSURE, ["a"])
    ('["a", "c"]', '[]', '?')
    """
    if code < 0:
        return "?" if code == UNSURE else None
    return json.dumps(list(map(as_text, tags_in(code, names))), ensure_ascii=False)
