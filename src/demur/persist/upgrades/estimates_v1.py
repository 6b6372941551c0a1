"""The estimates of format version 1, as records of version 2. The numbers here are those of release 0.1.0."""

import numpy as np

from demur.persist.record import Record, Upgrade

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


UPGRADES: dict[str, Upgrade] = {
    "noise-estimate": _estimate,
    "plateau": _plateau,
    "block": _block,
    "calibration": _calibration,
    "stack": _stack,
}
