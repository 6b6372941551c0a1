"""What the commands on models print with --json. Their keys are promised; later releases may add others."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from demur import __version__
from demur._core.errors import Notice
from demur.classifiers.shares.estimator import ClassShares
from demur.metrics.results import Measure
from demur.report.outcomes import EvaluationOutcome, PredictionOutcome, TrainingOutcome, UnmixingOutcome

FORMAT_VERSION = 1


def evaluation_json(outcome: EvaluationOutcome) -> dict[str, Any]:
    judged = outcome.judged
    confusion = judged.confusion
    prior = judged.class_prior
    return {
        "format_version": FORMAT_VERSION,
        "demur_version": __version__,
        "rows": judged.rows,
        "classes": judged.classes.tolist(),
        "positive": judged.pos_label,
        "average": judged.average,
        "class_prior": None if prior is None else dict(zip(judged.classes.tolist(), prior.tolist(), strict=True)),
        "false_positive_rate": judged.false_positive_rate,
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
        "efficiency": _efficiency(outcome),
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
        "out": None if outcome.out is None else str(outcome.out),
        "rows": outcome.rows,
        "abstained": None if outcome.out is None else outcome.abstained,
        **({} if outcome.shares is None else _class_shares(outcome.shares)),
        "warnings": _warnings(outcome.warnings),
    }


def unmixing_json(outcome: UnmixingOutcome) -> dict[str, Any]:
    mixed = outcome.mixed
    samples = zip(outcome.file_rows.items(), mixed.shares, mixed.shares_interval, strict=True)
    return {
        "format_version": FORMAT_VERSION,
        "demur_version": __version__,
        "confidence": mixed.confidence,
        "samples": {
            name: {"rows": rows, "shares": _by_class(np.array(["0", "1"]), shares, intervals)}
            for (name, rows), shares, intervals in samples
        },
        "p_value": None if math.isnan(mixed.p_value) else mixed.p_value,
        "out": None if outcome.out is None else str(outcome.out),
        "warnings": _warnings(outcome.warnings),
    }


def _class_shares(shares: ClassShares) -> dict[str, Any]:
    by_class = _by_class(shares.classes, shares.value, shares.interval)
    return {"shares": by_class, "confidence": shares.confidence, "rests_on": shares.footing}


def _efficiency(outcome: TrainingOutcome) -> dict[str, Any] | None:
    decision = outcome.decision
    if decision is None or decision.efficiency is None or decision.efficiency_interval is None:
        return None
    return _by_class(outcome.judged.classes, decision.efficiency, decision.efficiency_interval)


def _by_class(classes: np.ndarray, values: np.ndarray, intervals: np.ndarray) -> dict[str, dict[str, float]]:
    figures = zip(classes.tolist(), values.tolist(), intervals.tolist(), strict=True)
    return {str(label): {"value": value, "low": low, "high": high} for label, value, (low, high) in figures}


def _noise(source: str, classes: np.ndarray, flip_rates: np.ndarray) -> dict[str, Any]:
    return {"source": source, "flip_rates": dict(zip(classes.tolist(), flip_rates.tolist(), strict=True))}


def _warnings(notices: Iterable[Notice]) -> list[dict[str, str]]:
    return [{"code": notice.code, "message": notice.message} for notice in notices]


def _measures(measures: Mapping[str, Measure]) -> dict[str, dict[str, float | None]]:
    return {name: _measure(measure) for name, measure in measures.items()}


def _measure(measure: Measure) -> dict[str, float | None]:
    figures = {"value": measure.value, "low": measure.low, "high": measure.high, "uncorrected": measure.uncorrected}
    return {key: None if math.isnan(figure) else figure for key, figure in figures.items()}
