"""The spot checks of format version 1, as records of version 2. A spot-check and a mixture-proportion are the same."""

import numpy as np

from demur.persist.record import Record, Upgrade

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


UPGRADES: dict[str, Upgrade] = {
    "check-plan": _plan,
    "strata": _strata,
    "survey": _survey,
    "logit": _logit,
    "mistakes": _mistakes,
}
