"""Signs that make the labels look better than they are, copies, and rows of no class.

A detector takes a `Screening`, and returns it with what it found. To add one, list it in `audit.scores.DETECTORS`, and
count its hits and false alarms in `benchmarks/detectors.py`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from pandas.api.types import is_list_like

from demur._core.cells.parsing import Reading
from demur._core.errors import Notice
from demur._core.threads import Map, in_turn
from demur.scoring.encoder import Encoder
from demur.scoring.folds import Links

KEPT = "demur_keep"  # a key of `DataFrame.attrs`, under which a user lists columns that do not give the label away
HOW_TO_KEEP = f"To keep a sound feature, name it in --keep, or in X.attrs[{KEPT!r}] in pandas."

_NO_LINKS = Links.find(np.empty(0), None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Screening:
    """Rows under examination, and what has been found in them so far."""

    table: Any  # None if the user brought only scores
    given: np.ndarray  # indexes `classes`, and is negative where there is no label
    classes: np.ndarray
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))  # (rows, classes), once the rows are scored
    groups: np.ndarray | None = None
    never_lost: tuple[int, ...] = ()  # the classes that always keep their label, since every other label is trusted
    readings: dict[str, Reading] = field(default_factory=dict)  # how the table's strings were read
    raw: Any = None  # X as it came, if it is for a user's own learner, so that no column may be dropped
    needs_features: bool = True  # so that leaks stay if there is nothing else
    is_sample: bool = False  # of a table on Dask, whose rows cannot all be searched
    seeks_outliers: bool = False  # as an audit does; a classifier need not spend the time
    encoder: Encoder | None = None  # of the default learners, once they are fitted
    run: Map = in_turn

    notices: tuple[Notice, ...] = ()
    suspects: tuple[str, ...] = ()  # IDs and other labels, left out or not; they do not describe the items
    constants: Mapping[int, Any] = field(default_factory=dict)  # to hide leaks in `raw`; see `held_constant`
    links: Links = _NO_LINKS
    per_row: Mapping[str, np.ndarray] = field(default_factory=dict)  # these go with the scored rows, in `Block.extra`

    def noting(self, *notices: Notice) -> Self:
        return replace(self, notices=(*self.notices, *notices))


Detector = Callable[[Screening], Screening]


def kept_columns(table: Any) -> set[str]:
    kept = getattr(table, "attrs", {}).get(KEPT, [])
    return set(map(str, kept if is_list_like(kept) else [kept]))


def correlations(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(classes, columns) between having each label and each column of finite numbers; 0 where either is constant."""
    values = values / np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)  # so that no square overflows
    is_class = labels[:, None] == np.arange(labels.max() + 1)
    covariances = is_class.T @ (values - values.mean(axis=0)) / len(labels)
    spreads = np.outer(is_class.std(axis=0), values.std(axis=0))
    return np.divide(covariances, spreads, out=np.zeros_like(spreads), where=spreads > 0)


def has_word(name: str, words: str) -> bool:
    """Whether a column's name has a word that matches this pattern, be it in snake case or camel case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return re.search(rf"(?<![a-z])(?:{words})(?![a-z])", spaced) is not None
