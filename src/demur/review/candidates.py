"""The rows that a review can ask about, and all that it knows of them before any answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from demur._core.errors import InputError, Position, listed
from demur._core.labels import MISSING, UNSURE
from demur._core.rows import Block, hashed_uniform
from demur._core.threads import one_blas_thread
from demur.noise.estimate import NoiseEstimate
from demur.pretrained.embedded_table import comparable
from demur.review.copies import items_of
from demur.review.neighbours import Neighbours
from demur.scoring.encoder import Encoder
from demur.scoring.features import take
from demur.scoring.protocols import Matrix
from demur.scoring.table_reading import training_table

# Each refit predicts its teachers a dozen times, so these bound its time, whatever the size of the table.
_MOST_TEACHERS = 6_000
_LEAST_TEACHERS = 1_000
_MOST_TEACHER_SCORES = 100_000  # teachers x classes
_ROWS_TO_FIT_ENCODER = 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    """Each array has a value for each of `rows`. An index into those is not a position, unless they are all rows."""

    findings: NoiseEstimate  # from the labels alone
    rows: Block  # in order of position
    inclusion: np.ndarray  # each row's chance of being a candidate
    items: np.ndarray  # the index of the first row that is the same item
    since_version: np.ndarray  # the first version of the table in which the row could be drawn
    design: Matrix | None  # the encoded features, if there are any

    @classmethod
    def of_table(cls, findings: NoiseEstimate, X: Any = None, *, since_version: np.ndarray | None = None) -> Self:
        """Every row of an audit in memory, with its features if they are at hand, as `estimate_noise` takes them."""
        if X is None:
            return cls.of_design(findings, None, since_version=since_version)
        table, _, _ = training_table(X)
        sample = _sample(np.arange(table.shape[0]), _ROWS_TO_FIT_ENCODER, findings._seed)
        design = Encoder.fit(take(table, sample)).transform(table).design
        return cls.of_design(findings, design, items=items_of(comparable(table)), since_version=since_version)

    @classmethod
    def of_design(
        cls,
        findings: NoiseEstimate,
        design: Matrix | None,
        *,
        items: np.ndarray | None = None,
        since_version: np.ndarray | None = None,
    ) -> Self:
        """The same, from features that an `Encoder` has made."""
        rows = findings._rows
        if not isinstance(rows, Block):
            raise InputError("This audit's rows are not in memory. Review a sample of the table that fits there.")
        return cls(
            findings=replace(findings, check=None),
            rows=rows,
            inclusion=np.ones(len(rows)),
            items=np.arange(len(rows)) if items is None else items,
            since_version=np.zeros(len(rows), dtype=int) if since_version is None else since_version,
            design=None if design is None else design.astype(np.float32, copy=False),
        )

    @classmethod
    def of_pool(cls, findings: NoiseEstimate, pool: Block, inclusion: np.ndarray) -> Self:
        """A random sample of a table that is too large for memory. Every row must have had a chance of being in it.

        The model then reads only the scores and the given label, so that it can judge the rows outside the pool too.
        """
        order = np.argsort(pool.position)
        return cls(
            findings=replace(findings, check=None),
            rows=pool[order],
            inclusion=inclusion[order],
            items=np.arange(len(pool)),
            since_version=np.zeros(len(pool), dtype=int),
            design=None,
        )

    @cached_property
    def neighbours(self) -> Neighbours | None:
        """Made when the first answers need it. Only one row of each item teaches, or its copies would predict it."""
        if self.design is None:
            return None
        seed = self.findings._seed
        count = int(np.clip(_MOST_TEACHER_SCORES / len(self.findings.classes), _LEAST_TEACHERS, _MOST_TEACHERS))
        with one_blas_thread():
            return Neighbours.of(self.design, teachers=_sample(np.unique(self.items), count, seed), seed=seed)

    @property
    def is_open(self) -> np.ndarray:
        """Whether each row's label could be wrong, or is missing."""
        return is_open(self.rows, self.findings.trusted)

    def index_of(self, positions: np.ndarray) -> np.ndarray:
        """Where these rows are among the candidates."""
        index = np.minimum(np.searchsorted(self.rows.position, positions), len(self.rows) - 1)
        is_absent = self.rows.position[index] != positions
        if is_absent.any():
            raise InputError("There is no row to review at ", Position(int(positions[is_absent][0])), ".")
        return index

    def own_answers(self, answers: Mapping[int, int]) -> np.ndarray:
        """A code for each row, MISSING where there is none. A trusted label needs no answer, and admits no other."""
        codes = np.full(len(self.rows), MISSING)
        codes[self.index_of(np.array(list(answers), dtype=int))] = list(answers.values())
        contradicted = ~self.is_open & (codes >= 0) & (codes != self.rows.given)
        if contradicted.any():
            row = self.rows[contradicted][:1]
            raise InputError(
                f"The label {listed(self.findings.classes[row.given])} is trusted, but the answer at ",
                Position(int(row.position[0])),
                " differs from it. Change that answer, or do not trust the label.",
            )
        return np.where(self.is_open, codes, MISSING)

    def with_copies(self, own: np.ndarray) -> np.ndarray:
        """The same, where a row that has no answer, or only "?", takes that of its first copy which has one."""
        by_item = np.full(len(own), MISSING)
        by_item[self.items[own == UNSURE]] = UNSURE
        decided = np.flatnonzero(own >= 0)
        items, first = np.unique(self.items[decided], return_index=True)
        by_item[items] = own[decided[first]]
        return np.where((own >= 0) | ~self.is_open, own, by_item[self.items])


def is_open(block: Block, trusted: np.ndarray) -> np.ndarray:
    """Whether each row's label could be wrong, or is missing."""
    return (block.given < 0) | ~trusted[block.given]


def _sample(rows: np.ndarray, size: int, seed: int) -> np.ndarray:
    return np.sort(rows[np.argsort(hashed_uniform(rows, seed))[:size]])
