"""What is to change in a table's column of labels, whatever its format."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import fold, match_labels

GIVEN = "given"  # the source of a label that nobody has decided on


@dataclass(frozen=True, eq=False, kw_only=True)
class Relabelling:
    """Positions are sorted, and count data rows from 0."""

    rows: int
    label_column: str
    given_column: str  # the new column for the label cells as they were
    source_column: str  # the new column for where each label comes from
    decided: np.ndarray  # the positions of the rows whose source is not GIVEN
    sources: np.ndarray  # for each of `decided`
    changed: np.ndarray  # the positions of the rows whose label changes
    labels: np.ndarray  # for each of `changed`; one that is no class is written as it is

    def all_sources(self) -> np.ndarray:
        sources = np.full(self.rows, GIVEN, dtype=object)
        sources[self.decided] = self.sources
        return sources

    def part(self, start: int, rows: int) -> Self:
        """The same for some rows that follow one another, with their positions counted from 0."""
        decided = slice(*np.searchsorted(self.decided, [start, start + rows]))
        changed = slice(*np.searchsorted(self.changed, [start, start + rows]))
        return replace(
            self,
            rows=rows,
            decided=self.decided[decided] - start,
            sources=self.sources[decided],
            changed=self.changed[changed] - start,
            labels=self.labels[changed],
        )


@dataclass(frozen=True)
class Spelling:
    """A cell that shows how its table writes a class."""

    position: int
    text: str


def commonest_spellings(
    cells: pd.Series, classes: Sequence[str], counts: np.ndarray | None = None
) -> dict[str, Spelling]:
    """For each class, the first cell with its commonest spelling. A cell stands for `counts` rows, or for one.

    >>> commonest_spellings(pd.Series(["1", "0.0", "1.0", "1.0"]), ["0", "1"])["1"]
    Spelling(position=2, text='1.0')
    """
    codes, texts = pd.factorize(np.array([as_text(cell) for cell in cells.tolist()], dtype=object))
    _, firsts = np.unique(codes, return_index=True)
    names, _ = match_labels(texts, classes)
    spellings: dict[str, Spelling] = {}
    for code in np.argsort(-np.bincount(codes, weights=counts), kind="stable"):
        if names[code] is not None:
            spellings.setdefault(names[code], Spelling(int(firsts[code]), texts[code]))
    return spellings


def free_names(names: Sequence[str], columns: Iterable[str]) -> list[str]:
    """The names, all with the same number after them if the table has a column like any of them.

    >>> free_names(["given_label", "label_source"], ["id", "Given_Label"])
    ['given_label_2', 'label_source_2']
    """
    taken = set(map(fold, columns))
    numbered = ([f"{name}_{number}" for name in names] for number in itertools.count(2))
    return next(choice for choice in itertools.chain([list(names)], numbered) if taken.isdisjoint(choice))
