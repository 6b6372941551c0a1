"""`estimate_noise` on partitions: a pass to count the labels, one to draw a sample, and one to score.

In memory, folds are dealt with every row in view. Here a worker must tell a row's fold from that row alone.
"""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from demur._core.cells.arrow import as_frame, check_is_flat
from demur._core.cells.parsing import Reading, mark_typed, read_like, typed_column
from demur._core.cells.spellings import match_answers, match_labels, read_classes, trimmed_texts
from demur._core.errors import InputError, Notice
from demur._core.labels import MISSING, answer_codes, codes_among, named_classes, per_row, sorted_classes, trusted_mask
from demur._core.own_columns import written_by_model
from demur._core.rows import Block, as_seed, hashed_uniform
from demur._core.threads import Map, thread_map
from demur.audit.detectors import KEPT
from demur.audit.from_rows import (
    Settings,
    check_class_weights,
    check_enough_rows,
    check_not_by_model,
    estimate_from_rows,
    split_off,
)
from demur.audit.scores import screen_table
from demur.distributed.parquet_folder import Dataset, cells_of
from demur.distributed.partitions import (
    Census,
    Part,
    Partitions,
    Parts,
    Piece,
    aligned,
    counting_from,
    each,
    gathered,
    kept,
    starts_of,
    weights_of,
)
from demur.noise.estimate import NoiseEstimate
from demur.scoring.crossfit import Learner, SampleDesign, Scorer, Wrapped, score_rows, training_size, usable_labels
from demur.scoring.features import as_table, held_constant, row_hashes, take
from demur.scoring.folds import Links, check_clusters, is_common, make_splits, splits_of

_CANDIDATES = 16  # ways of halving the rows, of which the most even is kept
_FIRST_SEED_OFFSET = 2  # the seed itself and the next are used by the folds and the sample
MOST_CHECKED = 100_000  # bounds the checked rows, which all come to the client
_ROWS_FOR_WIDTH = 1_000  # read to learn how many columns the features spread to
# The number of a class's keys below a cut is binomial. Aiming this far past the quota makes a shortfall negligible.
_SPARE_DEVIATIONS = 5
_SPARE_ROWS = 10
_log = logging.getLogger("demur")


def estimate_on_dask(X: Any, columns: dict[str, Any], *, cv: Any, **options: Any) -> NoiseEstimate:
    """`columns` has `y` and the other per-row arguments, each a Dask collection, the name of a column or None."""
    if cv is not None and not (isinstance(cv, Integral) and int(cv) >= 2):
        raise InputError(
            f"On Dask there are always two folds, so cv cannot be {cv!r}. To keep rows together, pass groups."
        )
    if columns["y"] is None:
        raise InputError("y must hold one value for each row, or name a column of X, not None.")
    X, columns = split_off(X, **columns)
    return estimate_parts(aligned(X=X, **columns), **options)


def estimate_folder(
    data: Dataset,
    features: Sequence[str],
    columns: Mapping[str, str],
    classes: Sequence[str],
    *,
    kept: Sequence[str] = (),
    **options: Any,
) -> NoiseEstimate:
    """`columns` names the column of `y`, and of any other per-row argument. Their cells are read as a file's are."""
    for name in features:
        check_is_flat(data.schema.field(name))
    readers: dict[str, Callable[[pd.Series], np.ndarray]] = {
        "y": lambda cells: match_labels(cells, classes)[0],
        "true_labels": lambda cells: match_answers(cells, classes)[0],
        "sample_weight": lambda cells: typed_column(cells, Reading("number"), None)[0].to_numpy(float),
        "groups": trimmed_texts,
        "by": trimmed_texts,
    }

    def without_X(table: pa.Table, _start: int) -> Part:
        return {name: readers[name](cells_of(table, column)) for name, column in columns.items()}

    def with_X(table: pa.Table, start: int) -> Part:
        X = mark_typed(as_frame(table.select(features)))
        X.attrs[KEPT] = list(kept)
        return {**without_X(table, start), "X": X}

    named = list(dict.fromkeys(columns.values()))
    return estimate_parts(
        data.map(with_X, [*features, *named]), data.map(without_X, named), classes=classes, scorer=None, **options
    )


def estimate_parts(
    parts: Parts,
    without_X: Parts | None = None,
    *,
    classes: Any,
    method: str,
    scorer: Any,
    trusted_labels: Any,
    random_mistakes: bool | None,
    confidence: float,
    random_state: Any,
    n_jobs: int | None,
) -> NoiseEstimate:
    """Each part holds one partition of the arguments of `estimate_noise`, under their names.

    `without_X` has the same parts without the features, where those are quicker to read.
    """
    seed = as_seed(random_state)
    with thread_map(n_jobs) as run:
        _log.info("Counting the labels")
        census = Census.take(without_X or parts, ["y", "by", "true_labels"])
        names, of_labels = read_classes(census.counts["y"], named_classes(classes))
        coder = _Coder.of(census, names, are_named=classes is not None)
        trusted = trusted_mask(trusted_labels, coder.classes)
        settings = Settings(
            coder.classes, trusted, method, confidence, seed, random_mistakes, own_scorer=scorer is None
        )
        _log.info("Training on a sample")
        sample = _draw(parts, census, coder, seed)
        if isinstance(sample.parts[0], pd.DataFrame) and "true_labels" not in census.counts:
            check_not_by_model(np.concatenate([written_by_model(part) for part in sample.parts]))
        scoring, notices = Scoring.train(sample, settings.learner(scorer), table_rows=sum(census.lengths), run=run)
        _log.info("Scoring %s rows", f"{census.sizes.sum():,}")
        pieces = each("score", partial(_scored, coder, scoring), parts, starts_of(census.sizes), census.lengths)
        rows = Partitions.of(kept(pieces), census.sizes)
        counts = _by_class(census.counts["y"], coder.classes)
        _check_unchanged(rows, counts)
        notices = [*of_labels, *notices]
        found = estimate_from_rows(rows, counts, settings, notices, coder.slices)
        return _checked(found) if "true_labels" in census.counts else found


@dataclass(frozen=True, eq=False, kw_only=True)
class _Coder:
    """Gives every partition the codes of the whole table, whichever classes it holds itself."""

    classes: np.ndarray
    slices: np.ndarray | None
    mean_weight: float

    @classmethod
    def of(cls, census: Census, names: Mapping[Any, Any], *, are_named: bool) -> Self:
        """`names` has the class of each label as it is written, or None."""
        labels: Counter[Any] = Counter()
        for written, count in census.counts["y"].items():
            labels[names[written]] += count
        del labels[None]
        classes = sorted_classes(np.fromiter(labels, object), np.array(list(labels.values())), are_named=are_named)
        check_enough_rows(labels.total())
        check_class_weights(_by_class(census.weighted, classes), classes)
        answers = census.counts.get("true_labels", Counter())
        checked = answers.total()
        if checked > MOST_CHECKED:
            raise InputError(
                f"true_labels has {checked:,} values, past the limit of {MOST_CHECKED:,} on Dask. Keep a random subset."
            )
        slices = None
        if "by" in census.counts:
            slices = np.array([name for name, _ in census.counts["by"].most_common()], dtype=object)
        return cls(classes=classes, slices=slices, mean_weight=census.weight / census.sizes.sum())

    def piece(self, part: Part, start: int, length: int) -> Piece:
        """With no scores yet. `length` is the number of rows that the part had when it was counted."""
        if len(part["y"]) != length:
            raise _changed()
        extra = {}
        with counting_from(start):
            given = codes_among("y", part["y"], self.classes).astype(np.int16)
            if "true_labels" in part:
                extra["answer"] = answer_codes(part["true_labels"], self.classes).astype(np.int16)
        if "groups" in part:
            extra["group"] = group_codes(per_row("groups", part["groups"]))
        if self.slices is not None:
            extra["slice"] = pd.Index(self.slices).get_indexer(per_row("by", part["by"])).astype(np.int16)
        weight = weights_of(part)
        if weight is not None:
            weight = weight / self.mean_weight
        return Piece(start=start, given=given, scores=np.empty((len(given), 0)), weight=weight, extra=extra)


def _draw(parts: Parts, census: Census, coder: _Coder, seed: int) -> "Sample":
    """The rows that would be drawn in memory. Each partition sends those whose key is low enough to stand a chance."""
    counts = _by_class(census.weighted, coder.classes)
    design = SampleDesign.of(counts, size=_training_size(parts, census, len(counts)), seed=seed)
    cut = (design.quota + _SPARE_DEVIATIONS * np.sqrt(design.quota) + _SPARE_ROWS) / counts

    def candidates(part: Part, start: int, length: int) -> tuple[Block, Any] | None:
        rows = coder.piece(part, start, length).block
        low = (usable_labels(rows.given, rows.weight) >= 0) & (design.keys(rows.position) < cut[rows.given])
        return (rows[low], take(part["X"], np.flatnonzero(low))) if low.any() else None

    drawn = gathered(each("draw", candidates, parts, starts_of(census.sizes), census.lengths))
    sent = [one for one in drawn if one is not None]
    rows = Block.join([block for block, _ in sent])
    rows = rows[design.choose(rows.position, rows.given, rows.weight)]
    chosen_positions = pd.Index(rows.position)
    features = []
    for block, X in sent:
        chosen = np.flatnonzero(chosen_positions.get_indexer(block.position) >= 0)
        if len(chosen):
            features.append(take(X, chosen))
    return Sample(rows=replace(rows, weight=rows.weight * design.design_weights(rows.given)), parts=features)


def _training_size(parts: Parts, census: Census, classes: int) -> int:
    def size_for(part: Part) -> int:
        return training_size(as_table(take(part["X"], slice(_ROWS_FOR_WIDTH))), classes)

    first_with_rows = parts[np.flatnonzero(census.sizes)[0]]
    return each("size", size_for, [first_with_rows])[0].compute()


def _scored(coder: _Coder, scoring: "Scoring", part: Part, start: int, length: int) -> Piece:
    piece = coder.piece(part, start, length)
    scores, clusters = scoring.scores(part["X"], piece.block)
    extra = {name: values for name, values in piece.extra.items() if name != "group"}
    return replace(piece, scores=scores, extra=extra | {"cluster": clusters})


def _check_unchanged(rows: Partitions, counts: np.ndarray) -> None:
    if (rows.total(lambda block: np.bincount(block.labelled.given, minlength=len(counts))) != counts).any():
        raise _changed()


def _changed() -> InputError:
    return InputError("The rows changed between two readings. Give any random step a seed, or persist the data first.")


def _checked(found: NoiseEstimate) -> NoiseEstimate:
    def group(block: Block) -> np.ndarray:
        return np.where(block.extra["answer"] != MISSING, 0, -1)

    subset = found._rows.smallest(lambda block: block.position, group, np.array([MOST_CHECKED]))
    return found._with_random_answers(subset, subset.extra["answer"].astype(int))


def _by_class(counts: Counter[Any], classes: np.ndarray) -> np.ndarray:
    codes = codes_among("y", np.fromiter(counts, object), classes)
    return np.bincount(codes + 1, list(counts.values()), len(classes) + 1)[1:].astype(np.int64)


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
    """All that a worker needs to score a partition. With `raw`, the model gets every column of X."""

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
        groups = np.where(rows.extra["group"] >= 0, rows.extra["group"], np.nan) if "group" in rows.extra else None
        screened = screen_table(
            X, rows.given, learner, raw=raw, groups=groups, is_sample=True, needs_features=False, run=run
        )
        table = screened.table
        columns = list(table.columns)
        features = held_constant(X, screened.constants) if raw else table

        # Hashed a partition at a time, as the workers will, since joining partitions can change a column's type.
        hashes = np.concatenate([hashes_of(as_table(part).reindex(columns=columns)) for part in sample.parts])
        halves = Halves.most_even(hashes, rows, learner.seed)
        clusters = halves.clusters(hashes, rows)
        links = Links.find(hashes, clusters if "group" in rows.extra else None)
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
            model=replace(model, constants=screened.constants) if isinstance(model, Wrapped) else model,
            halves=halves,
            columns=columns,
            readings=screened.readings,
            classes=len(learner.classes),
            raw=raw,
        )
        return scoring, [*screened.notices, *fold_notices]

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
