"""Two models, trained on the halves of a sample, each of which scores the other half of the table.

In memory, folds are dealt with every row in view. Here a worker must tell a row's fold from that row alone.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.cells.parsing import Reading
from demur._core.cells.typed_frames import read_like
from demur._core.errors import Notice
from demur._core.rows import Block
from demur._core.sampling import hashed_uniform
from demur._core.threads import Map, thread_map
from demur.audit.near_copies import near_copies_left_apart
from demur.audit.score_table import screened_table
from demur.scoring.crossfit import Learner, Scorer, score_rows
from demur.scoring.features import as_table, row_hashes
from demur.scoring.folds import Links, check_clusters, is_common, make_splits, splits_of

_CANDIDATES = 16  # ways of halving the rows, of which the most even is kept
_FIRST_SEED_OFFSET = 2  # the seed itself and the next are used by the folds and the sample


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """The training rows in order. `parts` has their features, in the types that each partition gave them."""

    rows: Block
    parts: list[Any]

    @property
    def X(self) -> Any:
        if isinstance(self.parts[0], np.ndarray):
            return np.concatenate(self.parts)
        return pd.concat(self.parts, ignore_index=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Halves:
    """Puts each row in one of two folds, from the row alone, such that groups and copies stay together."""

    common: np.ndarray  # hashes of feature patterns that are too frequent to be copies of a record
    seed: int

    @classmethod
    def most_even(cls, hashes: np.ndarray, rows: Block, seed: int) -> Self:
        """The best of several for this sample, which matters when there are few groups or a class has few rows."""
        distinct, repeats = np.unique(hashes, return_counts=True)
        common = distinct[is_common(repeats, len(hashes))]
        candidates = [cls(common=common, seed=seed + _FIRST_SEED_OFFSET + turn) for turn in range(_CANDIDATES)]
        clusters = candidates[0].clusters(hashes, rows)
        check_clusters(len(np.unique(clusters)))
        counts = np.maximum(np.bincount(rows.given), 1)

        def imbalance(halves: Halves) -> float:
            share_in_second = np.bincount(rows.given, halves.folds(clusters)) / counts
            return np.sum((share_in_second - 0.5) ** 2)

        return min(candidates, key=imbalance)

    def clusters(self, hashes: np.ndarray, rows: Block) -> np.ndarray:
        clusters = np.where(np.isin(hashes, self.common), rows.position, _as_code(hashes))
        if "group" not in rows.extra:
            return clusters
        return np.where(rows.extra["group"] >= 0, rows.extra["group"], clusters)

    def folds(self, clusters: np.ndarray) -> np.ndarray:
        return (hashed_uniform(clusters, self.seed) < 0.5).astype(int)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scoring:
    """All that a worker needs to score a partition. With `raw`, the model gets X exactly as it came."""

    model: Scorer
    halves: Halves
    columns: list[str]  # those that do not leak
    readings: dict[str, Reading]  # as the sample's strings were read
    classes: int
    raw: bool

    @classmethod
    def train(cls, sample: Sample, learner: Learner, *, table_rows: int, run: Map) -> tuple[Self, list[Notice]]:
        X = sample.X
        rows = sample.rows
        raw = learner.estimator is not None
        screened = screened_table(X, rows.given, learner.classes, raw=raw)
        table = screened.table
        columns = list(table.columns)
        features = X if raw else table

        # Hashed a partition at a time, as the workers will, since joining partitions can change a column's type.
        hashes = np.concatenate([hashes_of(as_table(part).reindex(columns=columns)) for part in sample.parts])
        halves = Halves.most_even(hashes, rows, learner.seed)
        clusters = halves.clusters(hashes, rows)
        links = Links.find(hashes, clusters if "group" in rows.extra else None)
        about_copies = near_copies_left_apart(table, rows.given, links, ignored=screened.suspects)
        halved = splits_of(halves.folds(clusters), 2)
        splits, fold_notices = make_splits(halved, features, rows.given, links, learner.seed)

        model, _ = learner.fit(
            features,
            rows.given,
            sample=np.arange(len(rows)),
            sample_weight=rows.weight,
            links=links,
            splits=splits,
            table_rows=table_rows,
            run=run,
        )
        scoring = cls(
            model=model,
            halves=halves,
            columns=columns,
            readings=screened.readings,
            classes=len(learner.classes),
            raw=raw,
        )
        return scoring, [*screened.notices, *about_copies, *fold_notices]

    def scores(self, X: Any, rows: Block) -> tuple[np.ndarray, np.ndarray]:
        """Out-of-sample scores for one partition, and its clusters."""
        table = as_table(X).reindex(columns=self.columns)
        clusters = self.halves.clusters(hashes_of(table), rows)
        folds = self.halves.folds(clusters)
        table = read_like(table, self.readings, strict=False)
        scores = np.empty((len(rows), self.classes))
        with thread_map(1) as run:
            for fold in range(2):
                score_rows(self.model, X if self.raw else table, np.flatnonzero(folds == fold), fold, scores, run)
        return scores, clusters


def hashes_of(table: pd.DataFrame) -> np.ndarray:
    """Whole numbers are hashed as floats, which is what a partition with a gap has turned them into."""
    whole = {name: float for name, dtype in table.dtypes.items() if dtype.kind in "iu"}
    return row_hashes(table.astype(whole) if whole else table)


def group_codes(groups: np.ndarray) -> np.ndarray:
    """A code that is the same for one group in every partition, and -1 for a row with none."""
    local_codes, distinct = pd.factorize(groups)
    names = [str(int(one) if isinstance(one, float) and one.is_integer() else one) for one in distinct.tolist()]
    codes = _as_code(pd.util.hash_array(np.array(names, dtype=object), categorize=False))
    return np.append(codes, -1)[local_codes]  # a missing group has the local code -1, which picks the last


def _as_code(hashes: np.ndarray) -> np.ndarray:
    """Without one bit, so that no code is negative."""
    return (hashes >> np.uint64(1)).astype(np.int64)
