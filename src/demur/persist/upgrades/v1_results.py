"""The estimates, spot checks and audit folders of format version 1, as records of version 2.

The numbers here are those of release 0.1.0. A spot-check and a mixture-proportion are the same in both versions.
"""

from typing import Any

import numpy as np

from demur.persist.record import Record, Upgrade, rebuilt

_LEVELS = np.linspace(0, 1, 2001)
_SETTLED_BY_A_CHECK = (
    "no_signal",
    "overlap",
    "classes_blur",
    "few_rows",
    "unmeasured_class",
    "labels_predictable",
    "vc_loose",
)
_ROWS_NOT_KEPT = (
    "This model keeps the rates of its estimate, but not the rows. For rows and a spot check, run `demur audit` or "
    "estimate_noise on the data."
)
# The covariates of the mistake model in release 0.1.0, in the order of its coefficients, and their scales.
_SCALES = {
    "log_posterior": 1.0,
    "log_score": 1.0,
    "log_tiny_score": 0.5,
    "is_given": 2.0,
    "given_by_log_score": 1.0,
    "given_by_difficulty": 2.0,
}
_MOST_CLASSES_IN_PAIRS = 40
_ROWS_ON_DASK = (
    "This estimate was made on Dask, and a saved or copied one has the rates but not the rows. Use the original, or "
    "write its rows_frame() to Parquet before saving."
)


def _estimate(old: Record) -> Record:
    findings = {
        "classes": old["classes"],
        "label_counts": old["label_counts"],
        "trusted": old["trusted"],
        "random_mistakes": bool(old.array("trusted", None).any()),
        "method": old["method"],
        "confidence": old["confidence"],
        "seed": old["seed"],
        "disagreement": old["disagreement"],
        "rows": _rows(old),
        "score_floors": old.part("bins", Record)["floors"],
        "evidence": _evidence(old),
        "labels_alone": old["labels_alone"],
        "calibration": old["calibration"],
        "cautious_calibration": old["cautious"],
        "suspicion_weight": _suspicion_weight(old),
        "notices": old["notices"],
        "settled_by_check": _SETTLED_BY_A_CHECK,
        "check": old["check"],
        "panel": None,
    }
    return Record("noise-estimate", {"findings": Record("findings", findings)})


def _suspicion_weight(estimate: Record) -> float:
    classes = len(estimate.array("classes", None))
    estimate.require(classes >= 2, "classes")
    return max(1 / classes, 0.15)


def _rows(estimate: Record) -> Record:
    """`demur train` saved an empty block in place of the rows. Only the labelled ones can still be counted."""
    rows: Record = estimate.part("rows", Record)
    if rows.kind == "block" and len(rows.array("position", None)) == 0:
        count = int(estimate.array("label_counts", None).sum())
        return Record("absent-rows", {"count": count, "reason": _ROWS_NOT_KEPT})
    return rows


def _evidence(estimate: Record) -> Record:
    flips = estimate.part("flips", Record)
    borrowed_rates = None
    if estimate["method"] != "auto":  # the rows were calibrated under the default method's rates
        stack = estimate.part("calibration", Record).part("stack", Record)
        borrowed_rates = 1 - np.diag(stack.array("flip_matrix", None, None))
    fields = {
        "by_class": flips["plateaus"],
        "wrong_rows": flips["wrong_rows"],
        "allowed": flips["allowed"],
        "effective_label_counts": flips["labelled"],
        "borrowed_rates": borrowed_rates,
    }
    return Record("rate-evidence", fields)


def _plateau(old: Record) -> Record:
    curve = {"rows": old["rows"], "disagreeing": old["disagreeing"], "fitted": old["fitted"]}
    fields = {
        "levels": _LEVELS,
        "quantiles": old["quantiles"],
        "upper": old["upper"],
        "cautious_rate": old["shown"],
        "measured": old["measured"],
        "overlaps": old["overlaps"],
        "anchor_share": _anchor_share(old),
        "curve": Record("disagreement-curve", curve),
    }
    return Record("class-rate", fields)


def _anchor_share(plateau: Record) -> float:
    """Version 1 worked this out whenever it was needed."""
    quantiles = plateau.array("quantiles", len(_LEVELS))
    rows = plateau.array("rows", None)
    rate = float(np.interp(0.5, _LEVELS, quantiles))
    spread = max(float(np.interp(0.84, _LEVELS, quantiles)) - rate, 1e-9)
    binomial_rows = max(rate, spread) * (1 - rate) / spread**2
    window_rows = rows[: len(plateau.array("fitted", None))].sum()
    return float(min(binomial_rows, window_rows) / rows.sum())


def _block(old: Record) -> Record:
    fields = {
        "position": old["position"],
        "given": old["given"],
        "scores": old["scores"],
        "weight": old["weight"],
        "cluster": old.part("extra", dict).get("cluster"),
    }
    return Record("block", fields)


def _calibration(old: Record) -> Record:
    fields = {
        "recipe": "soft-inverse-and-scores",
        "inverse": old["inverse"],
        "softness": old["softness"],
        "unmixed_floor": 1e-12,
        "score_floor": 1e-6,
        "stack": old["stack"],
    }
    return Record("calibration", fields)


def _stack(old: Record) -> Record:
    fields = {"weights": old["weights"], "bias": old["bias"], "flip_matrix": old["flip_matrix"], "largest_logit": 30.0}
    return Record("stack", fields)


def _plan(old: Record) -> Record:
    fields = {
        "findings": old.part("estimate", Record)["findings"],
        "strata": old["strata"],
        "seed": old["seed"],
        "drawn": old["drawn"],
        "stratum": old["stratum"],
    }
    return Record("check-plan", fields)


def _strata(old: Record) -> Record:
    fields = {
        "calibration": old["calibration"],
        "doubt_recipe": "mean-of-posterior-and-score",
        "draw_recipe": "splitmix64",
        "band_edges": np.array([0.08, 0.25]),
        "stratum_of_cell": old["index"],
        "sizes": old["sizes"],
        "shares": old["shares"],
    }
    return Record("strata", fields)


def _survey(old: Record) -> Record:
    fields = {
        "checked": old["checked"],
        "answers": old["answers"],
        "design_weights": old["design_weights"],
        "cross_fitted": old["held_out"],
        "largest_weight": old["heaviest"],
        "trusted": old["trusted"],
        "mistake_model": old["mistakes"],
    }
    return Record("survey", fields | {"review": None})


def _logit(old: Record) -> Record:
    fields = {"coefficients": old["shared"], "case_coefficients": old["by_outcome"], "offset": old["offset"]}
    return Record("conditional-logit", fields)


def _mistakes(old: Record) -> Record:
    logit = old.part("model", Record)
    offset = logit.array("offset", None)
    classes = len(offset) - 1
    coefficients = logit.array("coefficients", len(_SCALES))
    if classes <= _MOST_CLASSES_IN_PAIRS:
        stacked = logit.array("case_coefficients", 1 + 2 * classes, len(offset))
        by_name = {"intercept": stacked[:1], "given_label": stacked[1 : 1 + classes], "scores": stacked[1 + classes :]}
    else:
        by_name = {"intercept": logit["case_coefficients"]}
    fields = {
        "calibration": old["alone"],
        "posterior_floor": 0.01,
        "score_floor": 0.02,
        "tiny_score_floor": 1e-6,
        "scales": dict(_SCALES),
        "coefficients": dict(zip(_SCALES, coefficients.tolist(), strict=True)),
        "case_coefficients": by_name,
        "offset": offset,
    }
    return Record("mistake-model", fields)


def _partitions(old: Record) -> Record:
    """`sizes` is no part of the new record. It is there for `_cluster_audit` to find."""
    sizes = old.array("sizes", None)
    return Record("absent-rows", {"count": int(sizes.sum()), "reason": _ROWS_ON_DASK, "sizes": sizes})


def _audit(old: Record) -> Record:
    return Record("audit", _shared_fields(old) | {"cell_positions": None, "partitioning": None})


def _cluster_audit(old: Record) -> Record:
    rows = old.part("estimate", Record).part("findings", Record).part("rows", Record)
    partitioning = {"sizes": rows["sizes"], "token": old["token"], "origin": old["origin"], "stamp": old["stamp"]}
    own_fields = {"cell_positions": old["held"], "partitioning": Record("partitioning", partitioning)}
    return Record("audit", _shared_fields(old) | own_fields)


def _with_random_mistakes(record: Record) -> Record:
    return Record("findings", {**record.fields, "random_mistakes": True}) if record.kind == "findings" else record


def _shared_fields(old: Record) -> dict[str, Any]:
    source = old.part("source", Record)
    results = [old["estimate"], old["plan"]]
    if source["label"] is None:  # one file for each class
        results = rebuilt(results, _with_random_mistakes)
    estimate, plan = results
    return {
        "estimate": estimate,
        "plan": plan,
        "file_rows": source["file_rows"],
        "label_column": source["label"],
        "column_uses": source["uses"],
        "reading_notices": source["notices"],
        "answers": old["answers"],
        "answer_notices": old["check_notices"],
        "review": None,
        "lineage": None,
        "picture_folders": {},
        "vectors": {},
        "input_files": None,
        "cell_offsets": old["offsets"],
        "checksums": old["checksums"],
    }


UPGRADES: dict[str, Upgrade] = {
    "noise-estimate": _estimate,
    "plateau": _plateau,
    "block": _block,
    "calibration": _calibration,
    "stack": _stack,
    "check-plan": _plan,
    "strata": _strata,
    "survey": _survey,
    "logit": _logit,
    "mistakes": _mistakes,
    "partitions": _partitions,
    "audit": _audit,
    "cluster-audit": _cluster_audit,
}
