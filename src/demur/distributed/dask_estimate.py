"""`estimate_noise` on partitions: a pass to count the labels, one to draw a sample, and one to score."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, listed
from demur._core.labels import MISSING, answer_codes, codes_of, per_row, sorted_classes, trusted_mask
from demur._core.rows import Block, smallest_by_group
from demur._core.sampling import as_seed, class_quota, hashed_uniform
from demur._core.threads import thread_map
from demur.audit.entry_points import LEAST_ROWS
from demur.audit.from_rows import Settings, estimate_from_rows
from demur.audit.labelled import spelling_notices, split_off
from demur.distributed.census import Census, Part, aligned, counting_from, weights_of
from demur.distributed.halves import Sample, Scoring, group_codes
from demur.distributed.partitions import Partitions, Piece, starts_of
from demur.distributed.tasks import Parts, each, gathered, kept
from demur.noise.check.spot_check import check_random_subset
from demur.noise.estimate import NoiseEstimate
from demur.noise.findings import Findings
from demur.scoring.crossfit import training_size
from demur.scoring.features import as_table, take

MOST_CHECKED = 100_000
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


def estimate_parts(
    parts: Parts,
    without_X: Parts | None = None,
    *,
    method: str,
    scorer: Any,
    trusted_labels: Any,
    confidence: float,
    random_state: Any,
    n_jobs: int | None,
) -> NoiseEstimate:
    """Each part holds one partition of the arguments of `estimate_noise`, under their names.

    `without_X` has the same parts less the features, where those are quicker to read.
    """
    seed = as_seed(random_state)
    with thread_map(n_jobs) as run:
        _log.info("Counting the labels")
        census = Census.take(without_X or parts, ["y", "by", "true_labels"])
        coder = _Coder.of(census)
        settings = Settings(coder.classes, trusted_mask(trusted_labels, coder.classes), method, confidence, seed)
        _log.info("Training on a sample")
        sample = _draw(parts, census, coder, seed)
        scoring, notices = Scoring.train(sample, settings.learner(scorer), sum(census.lengths), run)
        _log.info("Scoring %s rows", f"{census.sizes.sum():,}")
        pieces = each("score", partial(_scored, coder, scoring), parts, starts_of(census.sizes), census.lengths)
        rows = Partitions.of(kept(pieces), census.sizes)
        counts = _by_class(census.counts["y"], coder.classes)
        _check_unchanged(rows, counts)
        notices = [*census.notices, *spelling_notices(coder.classes), *notices]
        found = estimate_from_rows(rows, counts, settings, notices, coder.slices)
        return NoiseEstimate(_checked(found) if "true_labels" in census.counts else found)


@dataclass(frozen=True, eq=False)
class _Coder:
    """Gives every partition the codes of the whole table, whichever classes it holds itself."""

    classes: np.ndarray
    slices: np.ndarray | None
    mean_weight: float

    @classmethod
    def of(cls, census: Census) -> Self:
        labels, slices = census.counts["y"], census.counts.get("by")
        classes = sorted_classes(np.array(list(labels), dtype=object), np.array(list(labels.values())))
        if labels.total() < LEAST_ROWS:
            raise InputError(f"{labels.total()} labelled rows are too few: an estimate needs {LEAST_ROWS}.")
        if (weightless := _by_class(census.weighted, classes) == 0).any():
            raise InputError(f"sample_weight is zero for every row of the class {listed(classes[weightless])}.")
        answers = census.counts.get("true_labels", Counter())
        if (checked := answers.total() - answers[""]) > MOST_CHECKED:
            raise InputError(
                f"true_labels has {checked:,} values, past the limit of {MOST_CHECKED:,} on Dask. Keep a random subset."
            )
        names = None if slices is None else np.array([name for name, _ in slices.most_common()], dtype=object)
        return cls(classes, names, census.weight / census.sizes.sum())

    def piece(self, part: Part, start: int) -> Piece:
        """With no scores yet."""
        extra, weight = {}, weights_of(part)
        with counting_from(start):
            given = codes_of("y", part["y"], self.classes).astype(np.int16)
            if "true_labels" in part:
                extra["answer"] = answer_codes(part["true_labels"], self.classes).astype(np.int16)
        if "groups" in part:
            extra["group"] = group_codes(per_row("groups", part["groups"]))
        if self.slices is not None:
            extra["slice"] = pd.Index(self.slices).get_indexer(per_row("by", part["by"])).astype(np.int16)
        return Piece(
            start, given, np.empty((len(given), 0)), None if weight is None else weight / self.mean_weight, extra
        )


def _draw(parts: Parts, census: Census, coder: _Coder, seed: int) -> Sample:
    """The rows that would be drawn in memory. Each partition sends those whose lot is low enough to stand a chance."""
    first = parts[np.flatnonzero(census.sizes)[0]]
    counts = _by_class(census.weighted, coder.classes)
    sizes = each("size", lambda part: training_size(as_table(take(part["X"], slice(1_000))), len(counts)), [first])
    size = sizes[0].compute()
    quota = class_quota(counts, size)
    cut = (quota + 5 * np.sqrt(quota) + 10) / counts

    def candidates(part: Part, start: int) -> tuple[Block, Any] | None:
        rows = coder.piece(part, start).block
        low = (rows.given >= 0) & (rows.weight > 0) & (hashed_uniform(rows.position, seed + 1) < cut[rows.given])
        return (rows[low], take(part["X"], np.flatnonzero(low))) if low.any() else None

    blocks, features = zip(
        *filter(None, gathered(each("draw", candidates, parts, starts_of(census.sizes)))), strict=True
    )
    rows = Block.join(blocks)
    chosen = np.isin(
        np.arange(len(rows)), smallest_by_group(hashed_uniform(rows.position, seed + 1), rows.given, quota)
    )
    masks = np.split(chosen, np.cumsum(list(map(len, blocks)))[:-1])
    rows = replace(rows, weight=rows.weight * (counts / quota)[rows.given])[chosen]
    return Sample(rows, [take(X, np.flatnonzero(mask)) for X, mask in zip(features, masks, strict=True) if mask.any()])


def _scored(coder: _Coder, scoring: Scoring, part: Part, start: int, length: int) -> Piece:
    piece = coder.piece(part, start)
    if len(piece.given) != length:
        raise _changed()
    scores, clusters = scoring.scores(part["X"], piece.block)
    extra = {name: values for name, values in piece.extra.items() if name != "group"}
    return replace(piece, scores=scores, extra=extra | {"cluster": clusters})


def _check_unchanged(rows: Partitions, counts: np.ndarray) -> None:
    if (rows.total(lambda block: np.bincount(block.labelled.given, minlength=len(counts))) != counts).any():
        raise _changed()


def _changed() -> InputError:
    return InputError("The rows changed between two readings. Give any random step a seed, or persist the data first.")


def _checked(found: Findings) -> Findings:
    def group(block: Block) -> np.ndarray:
        return np.where(block.extra["answer"] != MISSING, 0, -1)

    subset = found.rows.smallest(lambda block: block.position, group, np.array([MOST_CHECKED]))
    return check_random_subset(found, subset, subset.extra["answer"].astype(int))


def _by_class(counts: Counter[Any], classes: np.ndarray) -> np.ndarray:
    return np.array([counts[label] for label in classes.tolist()])
