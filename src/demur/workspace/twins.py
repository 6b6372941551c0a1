"""The columns that repeat a table's labels in another form, such as a code beside a name, or one-hot columns.

A corrected row would contradict itself unless they change with its label. But a column can also go with the labels
because it is a fact, such as the corpus that each class was taken from, and then it must stay.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from demur._core.cells.relabelling import Relabelling, Spelling, Spellings
from demur._core.cells.spellings import find_columns, fold, match_labels, trimmed_texts
from demur._core.errors import InputError, listed
from demur._core.own_columns import own_columns
from demur.workspace.cells import Cells
from demur.workspace.folder import AuditFolder
from demur.workspace.state import FEATURE_KINDS, Source

_USES = (*FEATURE_KINDS, "ignored", "show", "by")  # any other column has a part of its own, such as another's label
_ROWS_TRIED = 200  # at least, spread over the table; they rule out most columns
_MOST_WITHIN = 0.25  # of the differences across those rows
_STRAYS_BY_CHANCE = 1
_VALUES_PER_CLASS = 8  # leaves room for other spellings
_STRAY_SHARE = 0.05  # of the rows without a column's commonest value, for it to be a twin with some slips
_LEAST_ROWS = 20  # without that value, for slips to be told from chance


def twins_of(
    source: Source,
    cells: Cells,
    given: np.ndarray,
    relabelling: Relabelling,
    *,
    named: Collection[str],
    kept: Collection[str],
) -> dict[str, Spellings]:
    """Each twin that has to change, with its cell for each class. `given` has the label of each row of `cells`.

    The user has `named` some columns as twins, and has others `kept`. Any that may be either is refused.
    """
    named, kept = (set(find_columns(names, list(source.uses)).values()) for names in (named, kept))
    if odd := named & {*kept, source.label}:
        raise InputError(f"--twin cannot name {listed(odd)}, which is the label or is given to --keep.")
    codes, classes = pd.factorize(given)
    positions = np.arange(len(cells)) if cells.held is None else cells.held
    changed = pd.Index(positions).get_indexer(relabelling.changed)
    changed, new = changed[changed >= 0], pd.Index(classes).get_indexer(relabelling.labels[changed >= 0])
    twins = {name: _Column.of(cells.column(name), codes).spellings(classes, positions) for name in sorted(named)}
    doubtful = []
    for name, column in _repeating(source, cells, codes):
        if name in named | kept or not column.is_left_behind(changed, new):
            continue
        if column.is_exact and column.is_a_code(classes):
            twins[name] = column.spellings(classes, positions)
        else:
            doubtful.append(name)
    if doubtful:
        raise InputError(
            f"The labels are all but repeated in {listed(doubtful)}, which would contradict the corrected ones. For "
            "each, add --twin COL if it should change with the label, or --keep COL if it should stay as it is."
        )
    return twins


def changed_twins(folder: AuditFolder, later: Source, texts: Callable[[str], pd.Series]) -> list[str]:
    """The columns that repeated the audited labels, and differ in a later table, whose cells `texts` gives.

    They hold its corrections, and so neither tell which item a row is nor are features.
    """
    source = folder.audit.source
    if source.label is None or source.uses.get(source.label) != "label":
        return []
    given, _ = match_labels(folder.cells.column(source.label).to_pandas(), folder.audit.classes)
    return [
        name
        for name, column in _repeating(source, folder.cells, pd.factorize(given)[0])
        if name in later.uses and list(trimmed_texts(column.cells.to_pandas())) != list(trimmed_texts(texts(name)))
    ]


def _repeating(source: Source, cells: Cells, labels: np.ndarray) -> Iterator[tuple[str, "_Column"]]:
    """The columns that go with the labels, but for a few slips."""
    if labels.max() < 1:
        return
    ours = own_columns(source.uses)
    for place in np.flatnonzero(_may_be_twins(cells, labels)).tolist():
        name, own = cells.names[place], cells.column_at(place)
        if (
            source.uses[name] in _USES
            and name not in ours
            and len(own.unique()) <= _VALUES_PER_CLASS * (labels.max() + 1)
        ):
            column = _Column.of(own, labels)
            if column.is_exact or column.is_close:
                yield name, column


def _may_be_twins(cells: Cells, labels: np.ndarray) -> np.ndarray:
    """For each column, whether some rows differ far less often within a class than across the table."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[:: max(len(rows) // _ROWS_TRIED, 1)]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(cells.rows.take(rows).flatten()))
    encoded = pc.if_else(pc.equal(texts, ""), None, texts).dictionary_encode().indices
    values = encoded.fill_null(-1).to_numpy().reshape(len(rows), -1)
    is_stray = (values[1:] != values[:-1]) & (values[1:] >= 0) & (values[:-1] >= 0)
    within = is_stray[np.diff(labels[rows]) == 0].sum(axis=0)
    across = (values != np.roll(values, len(rows) // 2, axis=0)).sum(axis=0)
    return within <= _MOST_WITHIN * across + _STRAYS_BY_CHANCE


@dataclass(frozen=True, eq=False)
class _Column:
    """A column beside the labels. Both are codes, and a row without a label has -1."""

    cells: pa.Array
    values: np.ndarray
    texts: np.ndarray  # for each value, folded
    labels: np.ndarray
    usual: np.ndarray  # for each class, its commonest value but for gaps, or a gap if it has no other

    @classmethod
    def of(cls, cells: pa.Array, labels: np.ndarray) -> Self:
        encoded = cells.dictionary_encode()
        merged, texts = pd.factorize(np.array(list(map(fold, encoded.dictionary.to_pylist())), object))
        values = merged[encoded.indices.to_numpy()]
        pairs, counts = np.unique((labels * len(texts) + values)[labels >= 0], return_counts=True)
        pairs = pairs[np.argsort(np.where(texts[pairs % len(texts)] == "", 0, counts), kind="stable")]
        usual = np.zeros(labels.max() + 1, int)
        usual[pairs // len(texts)] = pairs % len(texts)  # the last, and so the commonest, stays
        return cls(cells, values, texts, labels, usual)

    @cached_property
    def fits(self) -> np.ndarray:
        """Whether each row has the value of its class."""
        return (self.values == self.usual[self.labels]) & (self.labels >= 0)

    @property
    def is_exact(self) -> bool:
        """It knows no more than the labels where they are missing. A class of one row shows nothing."""
        sizes = np.bincount(self.labels[self.labels >= 0])
        unlabelled = np.unique(self.values[self.labels < 0])
        return self.fits.sum() == sizes.sum() and len(unlabelled) <= 1 < len(set(self.usual[sizes > 1]))

    @property
    def is_close(self) -> bool:
        """But for gaps and a few slips."""
        is_filled = (self.texts != "")[self.values] & (self.labels >= 0)
        counts = np.bincount(self.values[is_filled & self.fits], minlength=1)
        telling = counts.sum() - counts.max()
        return bool(telling >= _LEAST_ROWS and is_filled.sum() - counts.sum() <= _STRAY_SHARE * telling)

    def is_a_code(self, classes: Sequence[str]) -> bool:
        """Whether it can only be the label again: as the same words, as class numbers or flags, or as their names."""
        texts = self.texts[self.usual].tolist()
        names = list(map(fold, classes))
        elements = {fold(element) for text in texts for element in re.findall(r"[^][, ]+", text)}  # also of a vector
        numbers = {"true", "false", *map(str, range(-1, len(classes) + 1))}
        names_the_codes = numbers.issuperset(names) and len(set(texts)) == len(texts)
        return texts == names or numbers >= elements or (names_the_codes and not any(map(str.isdigit, texts)))

    def is_left_behind(self, changed: np.ndarray, new: np.ndarray) -> bool:
        """Whether more of the changed rows have the old label's value than the new one's, where those differ."""
        has_new = (self.values[changed] == self.usual[new]) & (new >= 0)
        has_old = self.fits[changed] | (self.labels[changed] < 0)
        return bool((has_old & ~has_new).sum() > (has_new & ~has_old & (self.labels[changed] >= 0)).sum())

    def spellings(self, classes: Sequence[str], positions: np.ndarray) -> Spellings:
        rows = np.flatnonzero(self.fits)
        firsts = rows[np.unique(self.labels[rows], return_index=True)[1]]
        return {
            name: Spelling(int(positions[row]), self.cells[row].as_py())
            for name, row in zip(classes, firsts, strict=True)
        }
