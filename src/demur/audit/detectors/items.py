"""Which rows are the same item. The folds, the review, `copy_group` and `seen_in_training` all go by this.

Rows are one item if they are equal, and say too much to be equal by chance. A gap or a placeholder text says nothing.
Case, spacing, punctuation, dates and IDs do not count, and nor do the small differences that `near_copies` finds.

An item is always within one fold. An answer about one of its rows is taken for the others only where that is safe.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from demur._core.cells.kinds import kind_of, kinds_of_columns
from demur._core.rows import are_mixed, first_alike
from demur.audit.detectors import Screening
from demur.pretrained.column_vectors import comparable
from demur.scoring.columns import words_of
from demur.scoring.features import as_frame, evenly_spaced, is_bag, row_hashes, spelled, take
from demur.scoring.folds import is_common

# Two patients of one age and sex are not one patient. Equal rows count as copies only if fewer than this many rows
# would be expected to equal them by chance, were the columns independent. It is small because they seldom are.
_MOST_CHANCE_MATCHES = 1e-3
_LEAST_WORDS = 3  # in a text or a bag of counts; "ok" or "thank you" can be said of many things
_LEAST_MEASUREMENTS = 2  # numbers with a fraction that no different row has; one alone may be a price or a rating

# A placeholder stands for many items. It is repeated far more than other rows are, under all sorts of labels.
_LEAST_REPEATS = 5
_TIMES_USUAL_REPEATS = 3
_LEAST_MIXING = 0.5  # its rows outside their commonest label, as a part of that share in the whole table
_MOST_WORDS_IF_COMMON = 5  # so short a text is a placeholder under one label too, if it is common
_SAYS_NOTHING = re.compile(
    r"\W*(no( \w+){1,3} (available|provided|given|entered|supplied)|lorem ipsum"
    r"|(this )?(text|description|content|comment|post|message|review)( is| was| has been)? "
    r"(not available|not provided|unavailable|missing|deleted|removed))\b(\W+\w+){0,5}\W*$"
)

_PUNCTUATION = r"""[.,;:!?"]+( |$)"""  # after a word only, so that 3.5 is not 35
_ROWS_FOR_KINDS = 2_000
_LEAST_COUNTING = 0.9  # of a row number's steps are 1
_SPLITS = 3  # for training, validation and testing


def items_of(screening: Screening, near: np.ndarray) -> np.ndarray:
    """For each row, the position of the first that is the same item. `near` has pairs of near-copies."""
    table, given = _described(screening), screening.given
    pairs = [near, _equal_pairs(table, given, row_hashes(table) if screening.suspects else screening.links.hashes)]
    if (plain := _plain(table)) is not None:
        pairs.append(_equal_pairs(plain, given, row_hashes(plain)))
    return _firsts(np.vstack(pairs), len(given))


def sharing_answers(screening: Screening) -> np.ndarray:
    """The same, for the rows of an item that one look settles: those that are equal, if their labels agree.

    A small difference may decide the class, and rows whose labels differ may differ in what the table does not hold.
    """
    table, given = _described(screening), screening.given
    pairs = _equal_pairs(table, given, row_hashes(table))
    return _firsts(pairs[~are_mixed(given[pairs[:, 0]], pairs[:, 1])], len(given))


def _described(screening: Screening) -> Any:
    """The table in which to compare rows, without the columns that do not describe the items."""
    table = comparable(screening.table)
    return table.drop(columns=list(screening.suspects), errors="ignore") if isinstance(table, pd.DataFrame) else table


def _firsts(pairs: np.ndarray, rows: int) -> np.ndarray:
    if len(pairs) == 0:
        return np.arange(rows, dtype=np.int32)
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(rows, rows))
    return first_alike(connected_components(graph, directed=False)[1])


def _plain(table: Any) -> pd.DataFrame | None:
    """Without punctuation, and columns that say when or where a row was written. None if that changes nothing."""
    if sparse.issparse(table):
        return None
    kinds = kinds_of_columns(take(table, evenly_spaced(len(table), _ROWS_FOR_KINDS)))
    texts = [name for name, kind in kinds.items() if kind == "text"]
    others = table.select_dtypes(exclude="floating").columns.difference(texts)
    places = {name for name in others if kinds[name] == "date" or _marks_place(table[name])}
    if not (places or texts):
        return None
    plain = table.drop(columns=list(places))
    for name in texts:
        plain[name] = plain[name].astype("string").str.replace(_PUNCTUATION, " ", regex=True)
    return plain


def _marks_place(column: pd.Series) -> bool:
    """Whether it is an ID, a row number that starts again in each file, or the name of a split."""
    head = column.iloc[:_ROWS_FOR_KINDS]
    if column.dtype.kind in "iu" and (head.diff() == 1).mean() > _LEAST_COUNTING:
        return True
    if head.is_unique:
        return column.is_unique
    return column.dtype.kind in "OU" and _is_in_runs(head) and _is_in_runs(column) and 1 < column.nunique() <= _SPLITS


def _is_in_runs(column: pd.Series) -> bool:
    return bool((np.diff(pd.factorize(column, use_na_sentinel=False)[0]) >= 0).all())


def _equal_pairs(table: Any, given: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """(pairs, 2): each row that identifies an item, with the first that equals it."""
    if np.diff(np.sort(hashes)).all():
        return np.empty((0, 2), dtype=int)
    first = first_alike(hashes)
    repeats = np.bincount(first)
    rows = np.flatnonzero(repeats > 1)
    rows = rows[~_stands_for_many(first, given)[rows]]
    rows = rows[_identify_an_item(table, given, rows, repeats[rows])]
    copies = np.flatnonzero(np.isin(first, rows))
    return np.column_stack([copies, first[copies]])


def _identify_an_item(table: Any, given: np.ndarray, rows: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Whether each of these rows, which occur so many times, says too much to be equalled by chance."""
    if is_bag(table):
        return np.asarray((table[rows] != 0).sum(axis=1)).ravel() >= _LEAST_WORDS
    chance_matches = np.full(len(rows), float(table.shape[0]))
    identifies = np.zeros(len(rows), dtype=bool)
    measurements = np.zeros(len(rows), dtype=int)
    for index in range(table.shape[1]):
        if identifies.all():
            break
        column = table.iloc[:, index] if isinstance(table, pd.DataFrame) else as_frame(table[:, [index]]).iloc[:, 0]
        if kind_of(take(column, evenly_spaced(len(column), _ROWS_FOR_KINDS))) == "text":
            identifies |= tells_an_item(column, given, rows)
            continue
        cells = spelled(column).replace("", None) if column.dtype.kind in "OU" else column
        codes = pd.factorize(cells)[0] + 1
        occurrences = np.where(codes[rows] > 0, np.bincount(codes)[codes[rows]], len(codes))
        chance_matches *= occurrences / len(codes)
        if column.dtype.kind == "f":
            has_fraction = np.modf(column.iloc[rows].to_numpy(float, na_value=0))[0] != 0
            measurements += has_fraction & (occurrences == repeats)
        identifies |= (measurements >= _LEAST_MEASUREMENTS) | (chance_matches < _MOST_CHANCE_MATCHES)
    return identifies


def tells_an_item(texts: pd.Series, given: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether the text in each of these rows is long enough to know an item by, and is no placeholder."""
    cells = spelled(texts)
    first = first_alike(cells.to_numpy())
    repeats = np.bincount(first)[first]
    words = np.array([sum(map(str.isalnum, words_of(text))) for text in cells.iloc[rows]], dtype=int)
    is_short = (words <= _MOST_WORDS_IF_COMMON) & (is_common(repeats, len(first)) & _is_frequent(repeats))[rows]
    says_nothing = np.array([_SAYS_NOTHING.match(text) is not None for text in cells.iloc[rows]], dtype=bool)
    return (words >= _LEAST_WORDS) & ~(is_short | says_nothing | _stands_for_many(first, given)[rows])


def _stands_for_many(first: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Whether each row's set of equals is a placeholder, by its labels. `first` has the first row of that set."""
    rows = np.flatnonzero(_is_frequent(np.bincount(first)[first]) & (given >= 0))
    if len(rows) == 0:
        return np.zeros(len(first), dtype=bool)
    counts = sparse.csr_array((np.ones(len(rows)), (first[rows], given[rows])), shape=(len(first), given.max() + 1))
    labelled = counts.sum(axis=1)
    outside = labelled - counts.max(axis=1).toarray()
    usually_outside = 1 - np.bincount(given[given >= 0]).max() / (given >= 0).sum()
    return ((outside > 1) & (outside >= _LEAST_MIXING * usually_outside * labelled))[first]


def _is_frequent(repeats: np.ndarray) -> np.ndarray:
    usual = len(repeats) / (1 / repeats).sum()  # the mean over distinct rows
    return repeats >= max(_LEAST_REPEATS, _TIMES_USUAL_REPEATS * usual)
