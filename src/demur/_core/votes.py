"""Votes as users pass them, by annotator, by vote, in lists or as tallies, and as codes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse

from demur._core.cells.kinds import as_numbers
from demur._core.cells.lists import unpacked
from demur._core.cells.no_vote import encode_votes
from demur._core.cells.spellings import same_names
from demur._core.errors import InputError, Notice, Position, listed, quoted
from demur._core.frames import collected, column_names, in_pandas, is_dask
from demur._core.labels import SeveralTags, per_row
from demur._core.limits import MAX_ROWS, check_size, check_votes
from demur._core.validation import by_index, refusing

CROWD = "(the crowd)"  # the one annotator of votes that name none

_LEAST_ITEMS_OF_TALLIES = 30  # with fewer, annotators' numbers may trade off by chance
_ITEMS_SAMPLED = 2_000
_MOST_VARIANCE_OF_SUM = 0.5  # as a share of what independent columns would give


@dataclass(frozen=True, eq=False, kw_only=True)
class VoteTable:
    """The first three arrays have a value for each vote, in order of item, annotator and label."""

    item: np.ndarray  # a position
    annotator: np.ndarray  # indexes `annotators`
    label: np.ndarray  # indexes `classes`
    item_count: int
    annotators: np.ndarray
    classes: np.ndarray  # sorted

    @classmethod
    def of(
        cls,
        item: np.ndarray,
        annotator: np.ndarray,
        label: np.ndarray,
        *,
        item_count: int,
        annotators: np.ndarray,
        classes: np.ndarray,
    ) -> Self:
        """From codes in any order. An annotator's repeated vote counts once, and one without a vote is left out."""
        is_active = np.bincount(annotator, minlength=len(annotators)) > 0
        shape = (item_count, int(is_active.sum()), len(classes))
        keys = np.sort(np.ravel_multi_index((item, (is_active.cumsum() - 1)[annotator], label), shape))
        is_kept = (np.diff(keys, prepend=-1) > 0) | _is_crowd(annotators[is_active])
        item, annotator, label = np.unravel_index(keys[is_kept], shape)
        return cls(
            item=item.astype(np.int32),
            annotator=annotator.astype(np.int32),
            label=label.astype(np.int16),
            item_count=item_count,
            annotators=annotators[is_active],
            classes=classes,
        )

    def __len__(self) -> int:
        return len(self.item)

    @property
    def is_crowd(self) -> bool:
        """Whether nobody knows who cast which vote. Those on an item are then by different, exchangeable people."""
        return _is_crowd(self.annotators)

    @cached_property
    def weight(self) -> np.ndarray:
        """1, except that an annotator's conflicting votes on one item share that 1."""
        if self.is_crowd:
            return np.ones(len(self))
        is_first = (np.diff(self.item, prepend=-1) != 0) | (np.diff(self.annotator, prepend=-1) != 0)
        sizes = np.diff(np.flatnonzero(is_first), append=len(self))
        return np.repeat(1 / sizes, sizes)

    @cached_property
    def ballot(self) -> np.ndarray:
        """One code for each vote's annotator and label together."""
        return self.annotator * np.int32(len(self.classes)) + self.label

    @cached_property
    def cast(self) -> np.ndarray:
        """`[annotator, label]`: the number of votes."""
        shape = (len(self.annotators), len(self.classes))
        return np.bincount(self.ballot, self.weight, shape[0] * shape[1]).reshape(shape)

    def by_item(self, values: np.ndarray) -> np.ndarray:
        """The sum over each item's votes."""
        return np.bincount(self.item, values, self.item_count)

    def by_annotator(self, values: np.ndarray) -> np.ndarray:
        """The sum over each annotator's votes."""
        return np.bincount(self.annotator, values, len(self.annotators))

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """`[item, ballot]`, with a value for each vote."""
        starts = np.searchsorted(self.item, np.arange(self.item_count + 1)).astype(np.int32)
        return sparse.csr_array((values, self.ballot, starts), shape=(self.item_count, self.cast.size))

    def tally(self, values: np.ndarray) -> np.ndarray:
        """`[item, label]`: the sum of these values over the votes."""
        classes = len(self.classes)
        cells = self.item.astype(np.int64) * classes + self.label
        return np.bincount(cells, values, self.item_count * classes).reshape(self.item_count, classes)

    def same_votes(self, other: "VoteTable") -> bool:
        """Whether the two have the same votes on the same items, however they name and order their annotators."""
        own, others = self.cast.any(axis=0), other.cast.any(axis=0)  # a class may have no vote
        is_alike = (self.item_count, self.classes[own].tolist()) == (other.item_count, other.classes[others].tolist())
        return is_alike and np.allclose(self.tally(self.weight)[:, own], other.tally(other.weight)[:, others])


def _is_crowd(annotators: np.ndarray) -> bool:
    return len(annotators) == 1 and annotators[0] == CROWD


class Votes:
    """Several annotators' labels for the same items. Only the votes that were cast take memory.

    A vote that an annotator repeats counts once, and their conflicting votes on one item share one vote.

    Parameters
    ----------
    table : data frame, array-like of shape (items, annotators), dict, or series of lists
        A row for each item and a column for each annotator, with a gap where there is no vote. Or a dict with each
        annotator's series, indexed by item. Or one column with each item's votes, as a list or as text such as
        `"cat|dog|cat"`, which are then taken as those of one crowd.
    classes : list, optional
        The classes. Any other value is then no vote.

    Attributes
    ----------
    items : pandas.Index
        The items, in the order of every result and of the rows of any features.

    See Also
    --------
    combine_votes : Each item's label, and each annotator's accuracy.

    Examples
    --------
    >>> import demur
    >>> demur.Votes.from_long(item=[7, 7, 9], annotator=["w1", "w2", "w1"], label=["cat", "dog", "cat"])
    Votes(3 votes on 2 items by 2 annotators)
    """

    _table: VoteTable
    _items: pd.Index
    _notices: tuple[Notice, ...]

    def __init__(self, table: Any, *, classes: Any = None) -> None:
        table = in_pandas(table)
        if isinstance(table, Mapping) and not all(isinstance(own, pd.Series) for own in table.values()):
            raise InputError(
                "A dict of votes must have a series for each annotator. If its keys are annotators, pass "
                "pandas.DataFrame(votes), and if they are items with lists of votes, pandas.Series(votes)."
            )
        column = _one_column(table)
        item, labels = unpacked(column)
        if (np.diff(item) == 0).any():
            self._read_crowd(item, labels, column.index, classes)
        else:
            self._read_columns(_as_frame(table), classes)

    @classmethod
    @by_index("item", "annotator", "label")
    def from_long(cls, item: Any, annotator: Any, label: Any, *, items: Any = None, classes: Any = None) -> Self:
        """Take a list of votes, without ever building the table of items by annotators.

        Parameters
        ----------
        item : array-like of shape (votes,)
            What each vote is on.
        annotator : array-like of shape (votes,)
            The person, rule or model that cast it. Names that differ only in case or spaces are one.
        label : array-like of shape (votes,)
            The class that it is for. A missing one is no vote.
        items : array-like, optional
            All the items, in the order of the features' rows, such as `X.index`. By default, those in `item`, sorted.
        classes : list, optional
            The classes. Any other value is then no vote.

        Returns
        -------
        Votes
            For `combine_votes`, or as the `y` of a review or a classifier.
        """
        if is_dask(item, annotator, label):
            raise InputError("Votes are combined in memory. Compute the three columns first.")
        item_codes, item_names = _coded("item", per_row("item", item))
        annotator_codes, annotators = _coded("annotator", per_row("annotator", annotator, len(item_codes)))
        if annotators.dtype.kind == "O" and len(set(same_names(annotators))) < len(annotators):
            annotator_codes, annotators = _coded("annotator", same_names(annotators[annotator_codes]))
        if items is not None:
            item_codes, item_names = _among(item_codes, item_names, pd.Index(per_row("items", items)))
        votes = cls.__new__(cls)
        labels = per_row("label", label, len(item_codes))
        votes._read(item_codes, annotator_codes, labels, item_names, annotators, classes)
        return votes

    @classmethod
    def from_tallies(cls, tallies: Any) -> Self:
        """Take each item's number of votes for each class. They are taken as the votes of one crowd.

        Parameters
        ----------
        tallies : data frame or array-like of shape (items, classes)
            Whole numbers, where a gap is 0. The columns' names are the classes.

        Returns
        -------
        Votes
            For `combine_votes`, or as the `y` of a review or a classifier.

        Examples
        --------
        >>> import demur
        >>> demur.Votes.from_tallies({"cat": [3, 1, 0], "dog": [0, 2, 4]})
        Votes(10 votes on 3 items by one crowd)
        """
        frame = _as_frame(tallies)
        item, column = tallied(frame)
        votes = cls.__new__(cls)
        votes._read_crowd(item, frame.columns.to_numpy()[column], frame.index, frame.columns)
        return votes

    @property
    def items(self) -> pd.Index:
        """The items, in the order of every result and of the rows of any features."""
        return self._items

    def __repr__(self) -> str:
        table = self._table
        who = "one crowd" if table.is_crowd else f"{len(table.annotators):,} annotators"
        return f"Votes({len(table):,} votes on {table.item_count:,} items by {who})"

    def _read_columns(self, frame: pd.DataFrame, classes: Any) -> None:
        if classes is None and are_tallies(frame):
            raise InputError(
                f"The columns {listed(frame.columns)} seem to count each class's votes. Pass them as "
                "demur.Votes.from_tallies(table), or if they are annotators, pass classes=."
            )
        columns = [per_row("y", cells) for _, cells in frame.items()]
        items = [np.flatnonzero(~pd.isna(cells)) for cells in columns]
        labels = [cells[rows] for cells, rows in zip(columns, items, strict=True) if len(rows)]
        if len({cells.dtype for cells in labels}) != 1:
            labels = [np.empty(0, dtype=object), *(cells.astype(object) for cells in labels)]
        annotator = np.repeat(np.arange(len(columns)), [len(rows) for rows in items])
        self._read(np.concatenate(items), annotator, np.concatenate(labels), frame.index, frame.columns, classes)

    def _read_crowd(self, item: np.ndarray, labels: np.ndarray, items: pd.Index, classes: Any) -> None:
        self._read(item, np.zeros_like(item), labels, items, pd.Index([CROWD]), classes)

    def _read(
        self,
        item: np.ndarray,
        annotator: np.ndarray,
        labels: np.ndarray,
        items: pd.Index,
        annotators: pd.Index,
        named: Any,
    ) -> None:
        classes, label, notices = encode_votes(item, annotator, labels, named)
        check_size(len(items), len(classes))
        check_votes(len(annotators), len(classes))
        is_cast = label >= 0
        table = VoteTable.of(
            item[is_cast],
            annotator[is_cast],
            label[is_cast],
            item_count=len(items),
            annotators=annotators.to_numpy(),
            classes=_whole_if_possible(classes),
        )
        self._table = table
        self._items = items
        self._notices = (*notices, *_repeat_notices(table, int(is_cast.sum())))


def table_of(votes: Votes) -> VoteTable:
    """The votes as codes. This is how the layers of demur reach what users are not promised."""
    return votes._table


def notices_of(votes: Votes) -> tuple[Notice, ...]:
    """The warnings from reading them."""
    return votes._notices


def as_votes(votes: Any, classes: Any = None) -> Votes:
    if isinstance(votes, SeveralTags):
        raise InputError(
            "Votes are combined for one label a row, and these are tags. Combine each tag's votes by itself."
        )
    if not isinstance(votes, Votes):
        return Votes(votes, classes=classes)
    if classes is None:
        return votes
    table = votes._table
    named = Votes.__new__(Votes)
    labels = table.classes[table.label]
    named._read(table.item, table.annotator, labels, votes.items, pd.Index(table.annotators), classes)
    named._notices += votes._notices
    return named


def is_votes(y: Any) -> bool:
    """Whether an argument for labels holds votes. A one-hot data frame does not."""
    if isinstance(y, Votes):
        return True
    if is_dask(y) or len(column_names(collected(y))) < 2:
        return False
    return not (is_indicator(y) and (_as_frame(y).sum(axis=1) == 1).all())


def is_indicator(y: Any) -> bool:
    """Whether it is a data frame of 0 and 1 without gaps, which may be several labels as well as votes."""
    return not isinstance(y, Votes) and bool(_as_frame(y).isin([0, 1]).all(axis=None))


def _as_frame(table: Any) -> pd.DataFrame:
    if is_dask(table):
        raise InputError("Votes are combined in memory. Compute the table first.")
    table = in_pandas(table)
    if isinstance(table, Mapping):
        with refusing("Each series must have each item once, and lists must have one length"):
            table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame):
        cells = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
        if cells.ndim != 2:
            raise InputError(
                "votes must have a row for each item and a column for each annotator, not "
                f"{quoted(table)}. For a line for each vote, use demur.Votes.from_long(item, annotator, label)."
            )
        table = pd.DataFrame(cells)
    if table.empty:
        raise InputError(f"votes has shape {table.shape}, and so holds no vote.")
    if table.columns.has_duplicates:
        raise InputError(f"votes has the column {listed(table.columns[table.columns.duplicated()])} twice. Rename one.")
    if {"item", "task"} & set(table.columns) and {"annotator", "worker"} & set(table.columns):
        raise InputError("votes has a line for each vote. Pass it as demur.Votes.from_long(item, annotator, label).")
    return table


def _one_column(table: Any) -> pd.Series:
    """The cells, if they are one column, and otherwise none. Lists that all have one length are a table's rows."""
    if isinstance(table, pd.DataFrame) and table.shape[1] == 1:
        return table.iloc[:, 0]
    if isinstance(table, list | tuple) and table:
        is_column = len({len(row) if is_list_like(row) else None for row in table}) > 1 or not is_list_like(table[0])
    else:
        is_column = isinstance(table, pd.Series | np.ndarray) and table.ndim == 1
    return pd.Series(table if is_column else [], dtype=object)


def tallied(tallies: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each vote that is counted here."""
    counts = np.column_stack([np.where(cells.isna(), 0, as_numbers(cells)) for _, cells in tallies.items()])
    is_count = (counts >= 0) & (counts % 1 == 0)
    if not is_count.all():
        row, column = np.argwhere(~is_count)[0].tolist()
        raise InputError(
            f"Column {quoted(tallies.columns[column])} has {quoted(tallies.iloc[row, column])} at ",
            Position(row),
            ", which is no number of votes. If it is a share, multiply it by the item's number of votes.",
        )
    if counts.sum() > MAX_ROWS:
        raise InputError(f"{counts.sum():,.0f} votes are past the limit of {MAX_ROWS:,}. Use a sample of them.")
    return np.divmod(np.repeat(np.arange(counts.size), counts.ravel().astype(int)), counts.shape[1])


def are_tallies(table: pd.DataFrame) -> bool:
    """Annotators' numbers rise and fall together. Tallies trade off, so their sum varies less than they do."""
    sample = table.iloc[:: len(table) // _ITEMS_SAMPLED + 1]
    if len(sample) < _LEAST_ITEMS_OF_TALLIES or not all((as_numbers(cells) >= 0).all() for _, cells in sample.items()):
        return False
    counts = np.column_stack([as_numbers(cells) for _, cells in sample.items()])
    has_many_levels = max(len(np.unique(column)) for column in counts.T) > 2  # a rule has two
    return bool(has_many_levels and counts.sum(axis=1).var() < _MOST_VARIANCE_OF_SUM * counts.var(axis=0).sum())


def _coded(name: str, values: np.ndarray) -> tuple[np.ndarray, pd.Index]:
    """A code for each value, and the distinct values in order."""
    codes, distinct = pd.factorize(values, sort=True)
    if (codes < 0).any():
        raise InputError("The vote at ", Position(int(codes.argmin())), f" has no {name}. Fill it in, or remove it.")
    return codes, pd.Index(distinct)


def _among(codes: np.ndarray, names: pd.Index, items: pd.Index) -> tuple[np.ndarray, pd.Index]:
    if items.has_duplicates:
        raise InputError(f"items has {listed(items[items.duplicated()])} twice. List each item once.")
    places = items.get_indexer(names)
    if (places < 0).any():
        raise InputError(f"There are votes on {listed(names[places < 0])}, which items does not list.")
    return places[codes], items


def _whole_if_possible(classes: np.ndarray) -> np.ndarray:
    """Gaps make floats of a column of whole numbers."""
    is_whole = classes.dtype.kind == "f" and (np.abs(classes) < 2**53).all() and (classes % 1 == 0).all()
    return classes.astype(int) if is_whole else classes


def _repeat_notices(table: VoteTable, lines: int) -> Iterator[Notice]:
    repeats = lines - round(table.weight.sum())
    if repeats:
        yield Notice(
            "abstentions",
            f"{repeats:,} votes are by an annotator who had voted on that item already. Each annotator has one vote "
            "for an item, which is split if they gave different labels.",
        )
