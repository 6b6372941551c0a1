"""Two models, trained on the halves of a sample, each of which scores the other half of the table."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.rows import Block
from demur._core.sampling import hashed_uniform
from demur._core.threads import Map, thread_map
from demur.audit.leaks import find_leaks, without_leaks
from demur.scoring.crossfit import Learner, Scorer, score_rows
from demur.scoring.features import as_table, row_hashes, take
from demur.scoring.folds import Links, distinct_rows, is_common, make_splits, splits_within
from demur.scoring.wrapped import takes_weights

_DEALS = 16


@dataclass(frozen=True, eq=False)
class Sample:
    """The training rows in order. `parts` has their features, in the types that each partition gave them."""

    rows: Block
    parts: list[Any]

    @property
    def X(self) -> Any:
        if isinstance(self.parts[0], np.ndarray):
            return np.concatenate(self.parts)
        return pd.concat(self.parts, ignore_index=True)


@dataclass(frozen=True, eq=False)
class Halves:
    """Puts each row in one of two folds, from the row alone, such that groups and copies stay together."""

    common: np.ndarray  # hashes of feature patterns that are too frequent to be copies of a record
    seed: int

    def clusters(self, hashes: np.ndarray, rows: Block) -> np.ndarray:
        clusters = np.where(np.isin(hashes, self.common), rows.position, _as_code(hashes))
        return np.where(rows.extra["group"] >= 0, rows.extra["group"], clusters) if "group" in rows.extra else clusters

    def folds(self, clusters: np.ndarray) -> np.ndarray:
        return (hashed_uniform(clusters, self.seed) < 0.5).astype(int)

    @classmethod
    def deal(cls, hashes: np.ndarray, rows: Block, seed: int) -> Self:
        """The most even of several deals, which matters when there are few groups or a class has few rows."""
        distinct, repeats = np.unique(hashes, return_counts=True)
        deals = [cls(distinct[is_common(repeats, len(hashes))], seed + 2 + turn) for turn in range(_DEALS)]
        clusters, counts = deals[0].clusters(hashes, rows), np.maximum(np.bincount(rows.given), 1)
        if len(np.unique(clusters)) < 2:
            raise InputError("All rows are in one group, or are copies of one row, so none can be held out.")
        return min(deals, key=lambda one: np.sum((np.bincount(rows.given, one.folds(clusters)) / counts - 0.5) ** 2))


@dataclass(frozen=True, eq=False)
class Scoring:
    """All that a worker needs to score a partition. With `raw`, the model gets X exactly as it came."""

    model: Scorer
    halves: Halves
    columns: list[str]  # those that do not leak
    classes: int
    raw: bool

    @classmethod
    def train(cls, sample: Sample, learner: Learner, size: int, run: Map) -> tuple[Self, list[Notice]]:
        """`size` is the number of rows in the whole table."""
        X, rows, raw = sample.X, sample.rows, learner.estimator is not None
        table = as_table(X)
        table, notices = without_leaks(table, find_leaks(table, rows.given), may_drop=not raw)
        columns = list(table.columns)
        hashes = np.concatenate([hashes_of(as_table(part).reindex(columns=columns)) for part in sample.parts])
        halves = Halves.deal(hashes, rows, learner.seed)
        model, more = _fit(learner, X if raw else table, rows, hashes, halves, size, run)
        return cls(model, halves, columns, len(learner.classes), raw), [*notices, *more]

    def scores(self, X: Any, rows: Block) -> tuple[np.ndarray, np.ndarray]:
        """Out-of-sample scores for one partition, and its clusters."""
        table = as_table(X).reindex(columns=self.columns)
        clusters = self.halves.clusters(hashes_of(table), rows)
        folds, scores = self.halves.folds(clusters), np.empty((len(rows), self.classes))
        with thread_map(1) as run:
            for fold in range(2):
                score_rows(self.model, X if self.raw else table, np.flatnonzero(folds == fold), fold, scores, run)
        return scores, clusters


def _fit(
    learner: Learner, X: Any, rows: Block, hashes: np.ndarray, halves: Halves, size: int, run: Map
) -> tuple[Scorer, list[Notice]]:
    clusters = halves.clusters(hashes, rows)
    fold, links = halves.folds(clusters), Links.find(hashes, clusters if "group" in rows.extra else None)
    halved = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(2)]
    splits, notices = make_splits(halved, X, rows.given, links, learner.seed)
    used, weight = np.arange(len(rows)), rows.weight
    if learner.estimator is None or takes_weights(learner.estimator):
        used, weight = distinct_rows(used, weight, rows.given, links, splits)
    weight = (weight / weight.mean()).round(9)
    return learner.fit(take(X, used), rows.given[used], weight, splits_within(splits, used), run, size)[0], notices


def hashes_of(table: pd.DataFrame) -> np.ndarray:
    """Whole numbers are hashed as floats, which is what a partition with a gap has turned them into."""
    whole = {name: float for name, dtype in table.dtypes.items() if dtype.kind in "iu"}
    return row_hashes(table.astype(whole) if whole else table)


def group_codes(groups: Any) -> np.ndarray:
    """A code that is the same for one group in every partition, and -1 for a row with none."""
    codes, distinct = pd.factorize(groups)
    names = [str(int(one) if isinstance(one, float) and one.is_integer() else one) for one in distinct.tolist()]
    return np.r_[_as_code(pd.util.hash_array(np.array(names, dtype=object), categorize=False)), -1][codes]


def _as_code(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(1)).astype(np.int64)
