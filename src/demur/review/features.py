"""The features of an audit's rows, as a review needs them, and how to know those rows again."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.row_keys import GONE, RowKeys, index_hashes, match_rows, shares_most_rows, steady_columns
from demur._core.rows import Block, hashed_uniform
from demur.audit.detectors import Screening
from demur.audit.detectors.items import sharing_answers
from demur.audit.detectors.leaks import find_leaks
from demur.noise.estimate import NoiseEstimate
from demur.pretrained.column_vectors import EmbeddedTable
from demur.review.mistakes import MANY_CLASSES
from demur.review.names import EncodedNames
from demur.review.neighbours import Neighbours
from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table, take
from demur.scoring.protocols import Matrix
from demur.scoring.table_reading import training_table

# Each refit predicts its teachers a dozen times, so these bound its time, whatever the size of the table.
_MOST_TEACHERS = 6_000
_LEAST_TEACHERS = 1_000
_MOST_TEACHER_SCORES = 100_000  # teachers x classes
_MOST_WITH_MANY_CLASSES = 250_000  # the same; each class needs a few dozen teachers, and the refits are fewer
_MOST_TEACHERS_OF_MANY = 3_500
_ROWS_TO_FIT_ENCODER = 20_000


class Encoded(NamedTuple):
    design: Matrix  # as an `Encoder` makes it
    items: np.ndarray  # for each row, the first whose answer it shares
    names: EncodedNames | None = None  # of many classes


@dataclass(frozen=True, eq=False, kw_only=True)
class Features:
    """The features of an audit's rows. Nothing is worked out until a review needs it, and then only once."""

    table: Any = None  # as the user passed it, or None if only `saved` is left of it
    keys: RowKeys | None = None  # of the table at the time of the audit
    given: np.ndarray
    classes: np.ndarray
    seed: int
    saved: Encoded | None = None

    @cached_property
    def encoded(self) -> Encoded | None:
        """None if the table has since been changed in place, or is one that only the user's own scorer can read."""
        if self.table is None:
            return self.saved
        now = RowKeys.of(_cells_of(self.table)).cells
        if self.keys is not None and self.keys.cells is not None and now is not None and (now != self.keys.cells).any():
            return None
        try:
            table, _, _ = training_table(self.table)
            sample = _sample(np.arange(table.shape[0]), _ROWS_TO_FIT_ENCODER, self.seed)
            honest = find_leaks(
                Screening(table=table, given=self.given, classes=np.arange(len(self.classes)), needs_features=False)
            )
            encoder = Encoder.fit(take(honest.table, sample))
            design = encoder.transform(honest.table).design
        except InputError:
            return None
        names = EncodedNames.of(self.classes, encoder) if len(self.classes) >= MANY_CLASSES else None
        return Encoded(design=design.astype(np.float32, copy=False), items=sharing_answers(honest), names=names)

    @cached_property
    def neighbours(self) -> Neighbours | None:
        """Only one row of each item teaches, or its copies would predict it."""
        if self.encoded is None:
            return None
        design, items, names = self.encoded
        count = int(np.clip(_MOST_TEACHER_SCORES / len(self.classes), _LEAST_TEACHERS, _MOST_TEACHERS))
        if len(self.classes) >= MANY_CLASSES:
            count = max(count, min(_MOST_WITH_MANY_CLASSES // len(self.classes), _MOST_TEACHERS_OF_MANY))
        teachers = _sample(np.unique(items), count, self.seed)
        return Neighbours(design=design, teachers=teachers, items=items, given=self.given, names=names, seed=self.seed)


class KeepsFeatures:
    """An estimate is pickled without its features, so a plan or a review, which needs them, takes them along."""

    if TYPE_CHECKING:

        @property
        def _audit(self) -> NoiseEstimate: ...

    def __getstate__(self) -> tuple[dict[str, Any], Features | None]:
        return vars(self), self._audit._features

    def __setstate__(self, state: tuple[dict[str, Any], Features | None]) -> None:
        vars(self).update(state[0])
        vars(self._audit)["_features"] = state[1]


def with_table(found: NoiseEstimate, X: Any, ids: Any, index: pd.Index | None) -> NoiseEstimate:
    """The estimate with the features of its rows, which may be None, and the keys by which to know them again."""
    if not isinstance(found._rows, Block):
        return found
    keys = RowKeys.of(_cells_of(X), ids)
    earlier = found._keys or RowKeys.of(None)
    keys = replace(
        keys if keys.cells is not None else earlier,
        ids=earlier.ids if ids is None else keys.ids,
        index=earlier.index if index is None or index.equals(pd.RangeIndex(len(index))) else index_hashes(index),
    )
    if X is None:
        return replace(found, _keys=keys)
    features = Features(table=X, keys=keys, given=found._rows.given, classes=found.classes, seed=found._seed)
    return replace(found, _keys=keys, _features=features)


def with_encoded(found: NoiseEstimate, encoded: Encoded | None) -> NoiseEstimate:
    """The same, from the features as a saved plan or review has them."""
    if encoded is None or not isinstance(found._rows, Block):
        return found
    features = Features(given=found._rows.given, classes=found.classes, seed=found._seed, saved=encoded)
    return replace(found, _features=features)


def matched_rows(found: NoiseEstimate, X: Any, ids: Any, labels: tuple[np.ndarray, np.ndarray]) -> np.ndarray | None:
    """Each audited row's position in this table, or GONE. None if the two have no IDs or cells to compare.

    The table may have further columns. While the audited one is at hand it may also lack some, or have them rescaled.
    """
    audited = found._keys
    table = _cells_of(X)
    if audited is None or (table is not None and table.shape[0] != len(labels[1])):
        return None
    is_frame = isinstance(table, pd.DataFrame)
    has_all = not is_frame or set(audited.columns) <= set(table.columns)
    cells = table[list(audited.columns)] if is_frame and has_all else table
    moved = match_rows(audited, RowKeys.of(cells if has_all else None, ids), labels)
    old = None if found._features is None else _cells_of(found._features.table)
    is_settled = has_all and moved is not None and shares_most_rows(moved, len(labels[1]))
    if is_settled or not is_frame or not isinstance(old, pd.DataFrame) or old.columns.intersection(table.columns).empty:
        return moved
    steady = steady_columns(old, table)
    again = match_rows(replace(RowKeys.of(old[steady]), ids=audited.ids), RowKeys.of(table[steady], ids), labels)
    return again if steady and again is not None else np.full(len(labels[0]), GONE)


def _cells_of(X: Any) -> Any:
    """None for features that make no table, as a user's own scorer may take. A picture's path is not its content."""
    if isinstance(X, EmbeddedTable):
        return X.table.drop(columns=[name for name, one in X.columns.items() if one.model.medium == "picture"])
    try:
        return None if X is None else as_table(X)
    except InputError:
        return None


def _sample(rows: np.ndarray, size: int, seed: int) -> np.ndarray:
    return np.sort(rows[np.argsort(hashed_uniform(rows, seed))[:size]])
