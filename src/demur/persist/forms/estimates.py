"""The saved forms of estimates. K is the number of classes, and n that of rows.

noise-estimate
    `classes`, `label_counts` and `trusted` (K); `random_mistakes`, `method`, `confidence`, `seed` and `disagreement`;
    `rows`, a block or absent-rows; `score_floors` (K, bins), the lowest score in each bin of each class's ranking;
    `evidence`; `labels_alone`, its rates; `calibration` and `cautious_calibration`; `suspicion_weight`;
    `score_unmixing` (K, K), which is null if `suspicion` takes the scores as they are; `weighs_overlap`; `notices`;
    `settled_by_check`, the codes of the notices that a spot check drops; `check`, which is null without one; and
    `panel`, which is null without votes or slices.
block
    `position`, `given` (-1 for no label) and `weight` (n); `scores` (n, K); `cluster` (n) or null.
absent-rows
    `count`, and the `reason` that asking for the rows gives.
rate-evidence
    `by_class`, K class-rates; `wrong_rows` and `allowed` (K, K), by true class and given label;
    `effective_label_counts` (K); and `borrowed_rates` (K), null unless rows are judged under another method's rates.
class-rate
    `levels` and the flip rate's `quantiles` at them; `upper`, `cautious_rate`, `measured`, `overlaps` and
    `anchor_share`; and `curve`, which is null if the method has none to plot.
disagreement-curve
    `rows` and `disagreeing` in each bin, and the `fitted` share in the leading bins.
rates
    `joint` (K, K), with one more row after a spot check; `flip_rates_interval`, `contamination_interval` and
    `true_prior_interval` (K, 2); `flip_rates_upper` (K); `wrong_share_interval` (2).
calibration
    `recipe`, which names the two members that are blended; `inverse` (K, K); `softness` (K); `unmixed_floor` and
    `score_floor`; and `stack`.
stack
    `weights`, one for each member; `bias`, one for each logit; `flip_matrix` (K, K); `largest_logit`.
noise-model
    `classes`; `flip_matrix` (K, K); `true_prior` (K) or null.
notice
    `code` and `message`.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np

from demur._core.errors import InputError, Notice
from demur._core.rows import AbsentRows, Block, Rows
from demur.noise.calibration import Calibration
from demur.noise.check.check_result import CheckSummary
from demur.noise.estimate import NoiseEstimate
from demur.noise.figures import Rates
from demur.noise.link import StackedEnsemble
from demur.noise.model import NoiseModel
from demur.noise.panel import Panel
from demur.noise.rates.counts import ScoreBins
from demur.noise.rates.evidence import ClassRate, DisagreementCurve, RateEvidence
from demur.persist.record import Form, Record

_CALIBRATION_RECIPE = "soft-inverse-and-scores"
_ROWS_ON_DASK = (
    "This estimate was made on Dask, and a saved or copied one has the rates but not the rows. Use the "
    "original, or write its rows_frame() to Parquet before saving."
)


def _write_estimate(findings: NoiseEstimate) -> dict[str, Any]:
    return {
        "classes": findings.classes,
        "label_counts": findings.label_counts,
        "trusted": findings.trusted,
        "random_mistakes": findings.random_mistakes,
        "method": findings.method,
        "confidence": findings.confidence,
        "seed": findings._seed,
        "disagreement": findings.disagreement,
        "rows": _rows_to_save(findings._rows),
        "score_floors": findings._bins.floors,
        "evidence": findings._evidence,
        "labels_alone": findings._labels_alone,
        "calibration": findings._calibration,
        "cautious_calibration": findings._cautious,
        "suspicion_weight": findings._suspicion_weight,
        "score_unmixing": findings._score_unmixing,
        "weighs_overlap": findings._weighs_overlap,
        "notices": findings._notices,
        "settled_by_check": findings._settled_by_check,
        "check": findings.check,
        "panel": findings._panel if isinstance(findings._rows, Block) else None,
    }


def _rows_to_save(rows: Rows) -> Rows:
    return rows if isinstance(rows, Block | AbsentRows) else AbsentRows(count=len(rows), reason=_ROWS_ON_DASK)


def _read_estimate(record: Record) -> NoiseEstimate:
    size = len(record.array("classes", None))
    unmixes = record["score_unmixing"] is not None
    findings = NoiseEstimate(
        classes=record["classes"],
        label_counts=record.array("label_counts", size),
        trusted=record.array("trusted", size),
        random_mistakes=record.part("random_mistakes", bool),
        method=record.part("method", str),
        confidence=record.part("confidence", Real),
        _seed=record.part("seed", Integral),
        disagreement=record.part("disagreement", Real),
        _rows=record.part("rows", Block | AbsentRows),
        _bins=ScoreBins(floors=record.array("score_floors", size, None)),
        _evidence=record.part("evidence", RateEvidence),
        _labels_alone=record.part("labels_alone", Rates),
        _calibration=record.part("calibration", Calibration),
        _cautious=record.part("cautious_calibration", Calibration),
        _suspicion_weight=record.part("suspicion_weight", Real),
        _score_unmixing=record.array("score_unmixing", size, size) if unmixes else None,
        _weighs_overlap=record.part("weighs_overlap", bool),
        _notices=record.parts("notices", Notice),
        _settled_by_check=record.parts("settled_by_check", str),
        check=record.part("check", CheckSummary | None),
        _panel=record.part("panel", Panel | None),
    )
    if findings._panel is not None:
        table = findings._panel.table
        record.require((table.item_count, len(table.classes)) == (len(findings._rows), size), "panel")
    if isinstance(findings._rows, Block):
        record.require(findings._rows.scores.shape[1] == size, "rows")
        record.require(np.all(findings._rows.given < size), "rows")
    record.require(len(findings._evidence.by_class) == size, "evidence")
    record.require(findings._labels_alone.joint.shape == (size, size), "labels_alone")
    record.require(len(findings._calibration.inverse) == size, "calibration")
    record.require(len(findings._cautious.inverse) == size, "cautious_calibration")
    return findings


def _write_block(block: Block) -> dict[str, Any]:
    return {
        "position": block.position,
        "given": block.given,
        "scores": block.scores,
        "weight": block.weight,
        "cluster": block.extra.get("cluster"),
    }


def _read_block(record: Record) -> Block:
    size = len(record.array("position", None))
    return Block(
        position=record["position"],
        given=record.array("given", size),
        scores=record.array("scores", size, None),
        weight=record.array("weight", size),
        extra={} if record["cluster"] is None else {"cluster": record.array("cluster", size)},
    )


def _write_absent_rows(rows: AbsentRows) -> dict[str, Any]:
    return {"count": rows.count, "reason": rows.reason}


def _read_absent_rows(record: Record) -> AbsentRows:
    count = record.part("count", Integral)
    record.require(count >= 0, "count")
    return AbsentRows(count=int(count), reason=record.part("reason", str))


def _write_evidence(evidence: RateEvidence) -> dict[str, Any]:
    return {
        "by_class": evidence.by_class,
        "wrong_rows": evidence.wrong_rows,
        "allowed": evidence.allowed,
        "effective_label_counts": evidence.labelled,
        "borrowed_rates": evidence.borrowed_rates,
    }


def _read_evidence(record: Record) -> RateEvidence:
    by_class = record.parts("by_class", ClassRate)
    size = len(by_class)
    return RateEvidence(
        by_class=by_class,
        wrong_rows=record.array("wrong_rows", size, size),
        allowed=record.array("allowed", size, size),
        labelled=record.array("effective_label_counts", size),
        borrowed_rates=None if record["borrowed_rates"] is None else record.array("borrowed_rates", size),
    )


def _write_class_rate(rate: ClassRate) -> dict[str, Any]:
    return {
        "levels": rate.levels,
        "quantiles": rate.quantiles,
        "upper": rate.upper,
        "cautious_rate": rate.cautious,
        "measured": rate.measured,
        "overlaps": rate.overlaps,
        "anchor_share": rate.anchor_share,
        "curve": rate.curve,
    }


def _read_class_rate(record: Record) -> ClassRate:
    levels = record.array("levels", None)
    record.require(len(levels) > 0 and np.all(np.diff(levels) > 0), "levels")
    return ClassRate(
        levels=levels,
        quantiles=record.array("quantiles", len(levels)),
        upper=record.part("upper", Real),
        cautious=record.part("cautious_rate", Real),
        measured=record.part("measured", bool | np.bool_),
        overlaps=record.part("overlaps", bool | np.bool_),
        anchor_share=record.part("anchor_share", Real),
        curve=record.part("curve", DisagreementCurve | None),
    )


def _write_curve(curve: DisagreementCurve) -> dict[str, Any]:
    return {"rows": curve.rows, "disagreeing": curve.disagreeing, "fitted": curve.fitted}


def _read_curve(record: Record) -> DisagreementCurve:
    bins = len(record.array("rows", None))
    record.require(len(record.array("fitted", None)) <= bins, "fitted")
    return DisagreementCurve(
        rows=record["rows"], disagreeing=record.array("disagreeing", bins), fitted=record["fitted"]
    )


def _write_rates(rates: Rates) -> dict[str, Any]:
    return {
        "joint": rates.joint,
        "flip_rates_interval": rates.flip_rates_interval,
        "flip_rates_upper": rates.flip_rates_upper,
        "contamination_interval": rates.contamination_interval,
        "true_prior_interval": rates.true_prior_interval,
        "wrong_share_interval": rates.wrong_share_interval,
    }


def _read_rates(record: Record) -> Rates:
    true_classes, size = record.array("joint", None, None).shape
    record.require(true_classes in (size, size + 1), "joint")
    return Rates(
        joint=record["joint"],
        flip_rates_interval=record.array("flip_rates_interval", size, 2),
        flip_rates_upper=record.array("flip_rates_upper", size),
        contamination_interval=record.array("contamination_interval", size, 2),
        true_prior_interval=record.array("true_prior_interval", size, 2),
        wrong_share_interval=record.array("wrong_share_interval", 2),
    )


def _write_calibration(calibration: Calibration) -> dict[str, Any]:
    return {
        "recipe": _CALIBRATION_RECIPE,
        "inverse": calibration.inverse,
        "softness": calibration.softness,
        "unmixed_floor": calibration.unmixed_floor,
        "score_floor": calibration.score_floor,
        "stack": calibration.stack,
    }


def _read_calibration(record: Record) -> Calibration:
    recipe = record.part("recipe", str)
    if recipe != _CALIBRATION_RECIPE:
        raise InputError(f"This file is calibrated by {recipe!r}, which this demur does not know. Upgrade demur.")
    stack = record.part("stack", StackedEnsemble)
    record.require(len(stack.weights) == 2, "stack")
    size = len(stack.flip_matrix)
    return Calibration(
        inverse=record.array("inverse", size, size),
        softness=record.array("softness", size),
        unmixed_floor=record.part("unmixed_floor", Real),
        score_floor=record.part("score_floor", Real),
        stack=stack,
    )


def _write_stack(stack: StackedEnsemble) -> dict[str, Any]:
    return {
        "weights": stack.weights,
        "bias": stack.bias,
        "flip_matrix": stack.flip_matrix,
        "largest_logit": stack.largest_logit,
    }


def _read_stack(record: Record) -> StackedEnsemble:
    size = len(record.array("flip_matrix", None, None))
    return StackedEnsemble(
        weights=record.array("weights", None),
        bias=record.array("bias", 1 if size == 2 else size),
        flip_matrix=record.array("flip_matrix", size, size),
        largest_logit=record.part("largest_logit", Real),
    )


def _write_noise_model(model: NoiseModel) -> dict[str, Any]:
    return {"classes": model.classes, "flip_matrix": model.flip_matrix, "true_prior": model.true_prior}


def _read_noise_model(record: Record) -> NoiseModel:
    # A model that was built directly may hold lists, as its constructor converts nothing.
    size = len(record.part("classes", np.ndarray | list | tuple))
    true_prior = record["true_prior"]
    record.require(true_prior is None or np.shape(true_prior) == (size,), "true_prior")
    return NoiseModel(
        classes=record["classes"], flip_matrix=record.array("flip_matrix", size, size), true_prior=true_prior
    )


def _write_notice(notice: Notice) -> dict[str, Any]:
    return {"code": notice.code, "message": notice.message}


def _read_notice(record: Record) -> Notice:
    return Notice(code=record.part("code", str), message=record.part("message", str))


FORMS: list[Form[Any]] = [
    Form("noise-estimate", NoiseEstimate, _write_estimate, _read_estimate),
    Form("block", Block, _write_block, _read_block),
    Form("absent-rows", AbsentRows, _write_absent_rows, _read_absent_rows),
    Form("rate-evidence", RateEvidence, _write_evidence, _read_evidence),
    Form("class-rate", ClassRate, _write_class_rate, _read_class_rate),
    Form("disagreement-curve", DisagreementCurve, _write_curve, _read_curve),
    Form("rates", Rates, _write_rates, _read_rates),
    Form("calibration", Calibration, _write_calibration, _read_calibration),
    Form("stack", StackedEnsemble, _write_stack, _read_stack),
    Form("noise-model", NoiseModel, _write_noise_model, _read_noise_model),
    Form("notice", Notice, _write_notice, _read_notice),
]
