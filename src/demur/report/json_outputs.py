"""What `evaluate`, `train` and `predict` print with --json. Their keys are promised; later releases may add others."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from demur import __version__
from demur._core.errors import Notice
from demur.metrics.results import Measure
from demur.report.outcomes import EvaluationOutcome, PredictionOutcome, TrainingOutcome

FORMAT_VERSION = 1


def evaluation_json(outcome: EvaluationOutcome) -> dict[str, Any]:
    judged = outcome.judged
    confusion = judged.confusion
    return {
        "format_version": FORMAT_VERSION,
        "demur_version": __version__,
        "rows": judged.rows,
        "classes": judged.classes.tolist(),
        "positive": judged.pos_label,
        "average": judged.average,
        "confidence": judged.confidence,
        "basis": judged.basis,
        "random_mistakes": judged.random_mistakes,
        "rests_on": f"{judged.footing} {outcome.origin.sentence}",
        "noise": _noise(outcome.origin.source, judged.classes, outcome.noise.flip_rates),
        "warnings": _warnings(outcome.warnings),
        **_measures(judged.measures),
        "by_class": {label: _measures(measures) for label, measures in judged.by_class.items()},
        "confusion": {
            "counts": confusion.counts.tolist(),
            "uncorrected": confusion.uncorrected.tolist(),
            "other": confusion.other.tolist(),
        },
        "difference": None if outcome.compared is None else _measures(outcome.compared.measures),
    }


def training_json(outcome: TrainingOutcome) -> dict[str, Any]:
    judged = outcome.judged
    expected = outcome.expected
    rates = np.zeros(len(judged.classes)) if outcome.noise is None else outcome.noise.flip_rates
    return {
        "format_version": FORMAT_VERSION,
        "demur_version": __version__,
        "model": outcome.model_name,
        "out": str(outcome.out),
        "rows": judged.rows,
        "classes": judged.classes.tolist(),
        "columns": dict(outcome.columns),
        "rule": {"statement": outcome.statement, "met": outcome.met},
        "confidence": judged.confidence,
        "basis": judged.basis,
        "random_mistakes": judged.random_mistakes,
        "rests_on": judged.footing,
        "noise": _noise(outcome.noise_source, judged.classes, rates),
        **_measures({"error": expected.error, "abstention_rate": expected.abstention_rate}),
        "error_by_class": _measures(expected.by_class),
        "at_class_prior": expected.at_class_prior,
        "warnings": _warnings(outcome.warnings),
    }


def prediction_json(outcome: PredictionOutcome) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "out": str(outcome.out),
        "rows": outcome.rows,
        "abstained": outcome.abstained,
        "warnings": _warnings(outcome.warnings),
    }


def _noise(source: str, classes: np.ndarray, flip_rates: np.ndarray) -> dict[str, Any]:
    return {"source": source, "flip_rates": dict(zip(classes.tolist(), flip_rates.tolist(), strict=True))}


def _warnings(notices: Iterable[Notice]) -> list[dict[str, str]]:
    return [{"code": notice.code, "message": notice.message} for notice in notices]


def _measures(measures: Mapping[str, Measure]) -> dict[str, dict[str, float | None]]:
    return {name: _measure(measure) for name, measure in measures.items()}


def _measure(measure: Measure) -> dict[str, float | None]:
    figures = {"value": measure.value, "low": measure.low, "high": measure.high, "uncorrected": measure.uncorrected}
    return {key: None if math.isnan(figure) else figure for key, figure in figures.items()}
