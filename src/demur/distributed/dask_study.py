"""The arguments of `evaluate` and `compare` on Dask, as a study of partitions."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demur._core.errors import InputError
from demur._core.labels import codes_of
from demur._core.sampling import as_seed
from demur._core.validation import PerClass
from demur.distributed.census import Census, Part, aligned, counting_from, weights_of
from demur.distributed.partitions import Partitions, Piece, starts_of
from demur.distributed.tasks import Parts, each, kept, merged
from demur.metrics.arguments import Labels, missing_notices, read_answers, read_labels, read_scores
from demur.metrics.of_predictions import price_table
from demur.metrics.study import OutputColumns, Study, focus_of, scored_classes
from demur.metrics.truth import cautions, check_noise, truth_of
from demur.noise.estimate import NoiseEstimate, findings_of


def study_on_dask(
    y_true: Any,
    outputs: Mapping[str, tuple[Any, Any, Any]],
    noise: Any,
    sample_weight: Any,
    *,
    pos_label: Any,
    average: str | None,
    reject_cost: float | None,
    error_costs: PerClass | None,
    confidence: float,
    random_state: Any,
) -> Study:
    """Like `read_study`."""
    check_noise(noise)
    suffixes = list(outputs)
    if y_true is None or any(output[0] is None for output in outputs.values()):
        raise InputError("The labels and the predictions must each hold one value for each row, not None.")
    arguments = {
        name + suffix: values
        for suffix, output in outputs.items()
        for name, values in zip(("y_pred", "scores", "abstained"), output, strict=True)
    }
    # Held for now, so that lazy predictions are made once.
    parts = kept(aligned(y_true=y_true, sample_weight=sample_weight, **arguments))
    census = Census.take(parts, ["y_true", *(f"y_pred{suffix}" for suffix in suffixes)])
    if not census.weighted:
        raise InputError("y_true has no label on any row that has a weight. There is nothing to measure against.")
    classes = _classes(census, pos_label) if noise is None else noise.classes
    positive, average = focus_of(classes, pos_label, average)
    pieces = kept(each("code", partial(_piece, classes, suffixes), parts, starts_of(census.sizes)))
    if same_rows := _came_from(noise, pieces, census.sizes):
        pieces = kept(each("join", _with_scores, pieces, findings_of(noise).rows.pieces))
    rows, truth = Partitions.of(pieces, census.sizes), truth_of(noise, len(classes), same_rows=same_rows)

    first, models = rows.first(lambda block: block), []
    for suffix in suffixes:
        scores = first.extra.get(f"score{suffix}")
        scored = (
            () if scores is None else scored_classes(f"scores{suffix}", scores.shape[1], classes, positive, average)
        )
        models.append(OutputColumns(suffix, scored))
    prices = None
    if reject_cost is not None or error_costs is not None:
        abstains = rows.total(
            lambda block: np.array([(one.column("action", block) == len(classes)).sum() for one in models])
        )
        prices = price_table(classes, reject_cost, error_costs, abstains=abstains.any())
    notices = (*missing_notices(len(rows) - census.counts["y_true"].total()), *cautions(truth), *census.notices)
    return Study(
        classes, rows, truth, tuple(models), positive, average, prices, confidence, as_seed(random_state), notices
    )


def _classes(census: Census, pos_label: Any) -> np.ndarray:
    labels, *predictions = (np.array(list(counts), dtype=object) for counts in census.counts.values())
    return read_labels(labels, None, None, also=predictions).with_positive(pos_label).classes


def _piece(classes: np.ndarray, suffixes: Collection[str], part: Part, start: int) -> Piece:
    with counting_from(start):
        given = codes_of("y_true", part["y_true"], classes).astype(np.int16)
        piece = Piece(start, given, np.broadcast_to(0.0, (len(given), len(classes))), weights_of(part), {})
        labels, extra = Labels(classes, piece.block, truth_of(None, len(classes), same_rows=False), ()), {}
        for suffix in suffixes if len(given) else ():
            names = f"y_pred{suffix}", f"abstained{suffix}"
            answers = read_answers(part[names[0]], part.get(names[1]), labels, names)
            extra[f"predicted{suffix}"], extra[f"action{suffix}"] = answers
            if f"scores{suffix}" in part:
                extra[f"score{suffix}"] = read_scores(f"scores{suffix}", part[f"scores{suffix}"], classes, len(given))
    return replace(piece, extra=extra)


def _came_from(noise: Any, pieces: Parts, sizes: np.ndarray) -> bool:
    """Whether the estimate was made from these very labels, in these partitions."""
    rows = findings_of(noise).rows if isinstance(noise, NoiseEstimate) else None
    if not isinstance(rows, Partitions) or not rows.available or not np.array_equal(rows.sizes, sizes):
        return False
    same = each("compare", lambda ours, theirs: np.array_equal(ours.given, theirs.given), pieces, rows.pieces)
    return bool(merged(same, min).compute())


def _with_scores(ours: Piece, theirs: Piece) -> Piece:
    return replace(ours, scores=theirs.scores, extra={**theirs.extra, **ours.extra})
