"""The arguments of `evaluate` and `compare` on Dask, as a `RowSource` of partitions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from demur._core.errors import InputError
from demur._core.rows import Block, add_totals
from demur.distributed.partitions import (
    Census,
    Part,
    Partitions,
    Parts,
    Piece,
    aligned,
    counting_from,
    each,
    kept,
    merged,
    starts_of,
    weights_of,
)
from demur.metrics.arguments import (
    NOTHING_TO_MEASURE,
    CodedRows,
    ModelArguments,
    PerRowArguments,
    StudyOptions,
    label_codes,
    no_scores,
    read_labels,
    study_from,
)
from demur.metrics.study import Study
from demur.metrics.truth import Noise, truth_of
from demur.noise.estimate import NoiseEstimate
from demur.noise.following import for_other_rows, label_changes, refuse_edits_by_counts, refuse_edits_by_labels


def study_on_dask(arguments: PerRowArguments, options: StudyOptions) -> Study:
    return study_from(_Collections.read(arguments, options), options)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Collections:
    classes: np.ndarray
    parts: Parts
    census: Census
    options: StudyOptions

    @classmethod
    def read(cls, arguments: PerRowArguments, options: StudyOptions) -> Self:
        required = ["y_true", *(model.y_pred for model in options.models)]
        if any(arguments[name] is None for name in required):
            raise InputError("The labels and the predictions must each hold one value for each row, not None.")
        parts = kept(aligned(**arguments))  # kept, so that lazy predictions are made once
        census = Census.take(parts, required)
        if not census.weighted:
            raise InputError(NOTHING_TO_MEASURE)
        classes = _classes(census, options) if options.noise is None else options.noise.classes
        return cls(classes=classes, parts=parts, census=census, options=options)

    def coded(self) -> CodedRows:
        sizes = self.census.sizes
        code = partial(_piece, self.classes, self.options.models, self.options.classes is not None)
        pieces = kept(each("code", code, self.parts, starts_of(sizes)))
        scored = _pieces_behind(self.options.noise, pieces, sizes)
        if scored is not None:
            pieces = kept(each("join", _with_scores, pieces, scored))
        rows = Partitions.of(pieces, sizes)
        noise = self.options.noise
        if scored is None and isinstance(noise, NoiseEstimate):
            _refuse_edits(noise, rows)
            noise = for_other_rows(noise)
        return CodedRows(
            rows=rows,
            truth=truth_of(noise, len(self.classes), same_rows=scored is not None),
            some_rows=rows.first(lambda block: block),
            unlabelled=int(rows.total(lambda block: np.sum(block.given < 0))),
        )


def _classes(census: Census, options: StudyOptions) -> np.ndarray:
    labels, *predictions = (np.array(list(counts), dtype=object) for counts in census.counts.values())
    read = read_labels(labels, None, None, also=predictions, classes=options.classes)
    return read.with_positive(options.pos_label).classes


def _piece(classes: np.ndarray, models: tuple[ModelArguments, ...], are_named: bool, part: Part, start: int) -> Piece:
    with counting_from(start):
        given = label_codes("y_true", part["y_true"], classes, are_named=are_named).astype(np.int16)
        weight = weights_of(part)
        columns: dict[str, np.ndarray] = {}
        if len(given):
            for model in models:
                columns |= model.code(part, classes=classes, given=given, are_named=are_named)
    return Piece(start=start, given=given, scores=no_scores(len(given), len(classes)), weight=weight, extra=columns)


def _pieces_behind(noise: Noise, pieces: Parts, sizes: np.ndarray) -> Parts | None:
    """The estimate's own pieces, if it was made from these very labels in these partitions."""
    rows = noise._rows if isinstance(noise, NoiseEstimate) else None
    if not isinstance(rows, Partitions) or not rows.available or not np.array_equal(rows.sizes, sizes):
        return None
    same = each("compare", lambda ours, theirs: np.array_equal(ours.given, theirs.given), pieces, rows.pieces)
    return rows.pieces if merged(same, min).compute() else None


def _refuse_edits(noise: NoiseEstimate, rows: Partitions) -> None:
    """Labels are compared row by row with an estimate that is in memory, or in the same partitions."""
    theirs = noise._rows
    if len(rows) > len(theirs):
        return
    if isinstance(theirs, Block):  # so these labels fit in memory too
        refuse_edits_by_labels(noise, rows.column(lambda block: block.given).compute())
    if not isinstance(theirs, Partitions) or not theirs.available:
        return
    changes = None
    if np.array_equal(theirs.sizes, rows.sizes):
        counts = each("changes", lambda old, new: label_changes(old.block, new.given), theirs.pieces, rows.pieces)
        changes = merged(counts, add_totals).compute()
    classes = len(noise.classes)
    by_label = rows.total(lambda block: np.bincount(block.labelled.given, minlength=classes))
    refuse_edits_by_counts(noise, by_label, changes)


def _with_scores(ours: Piece, theirs: Piece) -> Piece:
    return replace(ours, scores=theirs.scores, extra={**theirs.extra, **ours.extra})
