"""The records of format version 3, as those of version 4."""

import numpy as np

from demur.persist.record import Record, Upgrade

_UNSURE = -2
_ANY_LEAD = -1.0  # so that every flagged row keeps the suggestion that it had

_FITTED = (
    "classes",
    "feature_count",
    "feature_names",
    "scorer",
    "noise_in_use",
    "calibration",
    "held_out",
    "warnings",
    "decision",
)

_KEPT = (
    *("plan", "file_rows", "label_column", "column_uses", "reading_notices", "picture_folders"),
    *("vectors", "lineage", "checksums", "input_files", "partitioning"),
)


def _looks(asked: np.ndarray, purposes: list[str], probabilities: np.ndarray, answers: Record) -> Record:
    answered = answers.array("answered", None)
    fields = {
        "asked": asked,
        "purposes": purposes,
        "probabilities": probabilities,
        "versions": np.zeros(len(asked), dtype=int),
        "asked_of": [None] * len(asked),
        "answers_before": np.zeros(len(asked), dtype=int),
        "answered": answered,
        "answers": answers["answers"],
        "checkers": [None] * len(answered),
        "look_numbers": np.zeros(len(answered), dtype=int),
        "authorities": ["right"] * len(answered),
    }
    return Record("looks", fields)


def _certain(codes: np.ndarray, like: np.ndarray) -> np.ndarray:
    return (codes[:, None] == np.arange(like.shape[1])).astype(float)


def _survey(old: Record) -> Record:
    """Its `looks` are for the estimate that holds it. A review's draws were not stored, so they only teach."""
    checked = old.part("checked", Record).array("position", None)
    answers = old.array("answers", len(checked))
    review = old.part("review", Record | None)
    if review is None:
        chances = 1 / (old.array("design_weights", len(checked)) * len(checked))
        answered = Record("answers", {"answered": checked, "answers": answers})
        looks = _looks(checked, ["sample"] * len(checked), chances, answered)
    else:
        asked = review.array("answered", None)
        asked = asked[~review.array("is_correction", len(asked))]
        looks = _looks(asked, ["fix"] * len(asked), np.ones(len(asked)), review)
    positions, firsts = np.unique(np.r_[checked, looks["answered"]], return_index=True)
    codes = np.r_[answers, looks.array("answers", len(looks["answered"]))][firsts]
    held_out = old.array("cross_fitted", len(checked), None)
    observed = np.where(answers[:, None] == _UNSURE, held_out, _certain(answers, held_out))
    beliefs = {
        "trusted": old["trusted"],
        "model": old["mistake_model"],
        "answered": positions,
        "answers": codes,
        "posteriors": _certain(codes, held_out),
        "is_overruled": np.zeros(len(codes), dtype=bool),
        "least_lead": _ANY_LEAD,
    }
    new = {
        "observed": observed,
        "imputed": answers[None],
        "weight": old["checked"]["weight"],
        "hidden_share": 0.0,
        "units": None,
        "beliefs": Record("beliefs", beliefs),
        "unreached_positions": np.empty(0, dtype=int) if review is None else review["unreached_positions"],
        "unreached_shares": np.empty(0) if review is None else review["unreached_shares"],
    }
    kept = ("checked", "design_weights", "cross_fitted", "largest_weight")
    return Record("survey", {name: old[name] for name in kept} | new | {"looks": looks})


def _check(old: Record) -> Record:
    survey = old.part("survey", Record)
    (answers,) = survey["imputed"]
    given = survey["checked"].array("given", len(answers))
    new = {
        "residual_weights": survey.array("design_weights", len(answers)) - 1,
        "rows_checked": len(answers),
        "rows_wrong": int(np.count_nonzero((answers != given) & (answers != _UNSURE))),
        "rows_unsure": int(np.count_nonzero(answers == _UNSURE)),
    }
    return Record("spot-check", {**old.fields, **new})


def _estimate(old: Record) -> Record:
    check = old.part("check", Record | None)
    if check is None:
        nothing = np.empty(0, dtype=int)
        no_answers = Record("answers", {"answered": nothing, "answers": nothing})
        new = {"beliefs": None, "looks": _looks(nothing, [], np.empty(0), no_answers)}
    else:
        new = {name: check.part("survey", Record)[name] for name in ("beliefs", "looks")}
    return Record("noise-estimate", {**old.fields, **new, "keys": None})


def _plan(old: Record) -> Record:
    kept = {name: old[name] for name in ("strata", "drawn", "stratum", "seed")}
    return Record("check-plan", kept | {"estimate": old["findings"], "encoded": None, "checkers_right": False})


def _review(old: Record) -> Record:
    """A row without an answer of its own took that of its first answered copy."""
    items = old.array("items", None)
    answers = old.array("answers", None)
    answered = old.array("answered", len(answers))[answers >= 0]
    by_item = dict(zip(items[answered].tolist()[::-1], answers[answers >= 0].tolist()[::-1], strict=True))
    codes = np.array([by_item.get(item, -1) for item in items.tolist()], dtype=int)
    codes[answered] = answers[answers >= 0]
    codes = codes[codes >= 0]
    cross_fitted = old.array("cross_fitted", None, None)
    verdicts = {"posterior": _certain(codes, cross_fitted), "imputed": codes[None], "slip_rate": 0.0}
    encoded = Record("encoded-rows", {"design": old["design"], "items": old["items"], "names": None})
    fields = {
        "audit": old["findings"],
        "encoded": None if old["design"] is None else encoded,
        "since_version": np.zeros(len(old.array("items", None)), dtype=int),
        "looks": _looks(old.array("asked", None), old["purposes"], old["probabilities"], old),
        "learned": Record("learned", {name: old[name] for name in ("model", "least_lead", "cross_fitted")} | verdicts),
        "budget": old["budget"],
        "seed": old["seed"],
        "checkers_right": False,
        "version": 0,
        "brief": None,
    }
    return Record("review", fields)


def _classifier(old: Record) -> Record:
    """What was fitted moves into a dict, as in every other estimator."""
    parameters = {name: value for name, value in old.fields.items() if name not in _FITTED}
    fitted = {name: old[name] for name in _FITTED} if old.part("fitted", bool) else None
    return Record(old.kind, parameters | {"named_classes": None, "fitted": fitted})


def _unscaled(old: Record) -> Record:
    """An SVM or its bumps took their columns as given."""
    fitted = old.part("fitted", dict | None)
    return Record(old.kind, {**old.fields, "scale": False, "fitted": fitted and {**fitted, "scale": None}})


def _audit(old: Record) -> Record:
    review = old.part("review", Record | None)
    legacy = {
        "answers": old["answers"],
        "asks": [] if review is None else review["asks"],
        "on_sheet": np.empty(0, int) if review is None else review["on_sheet"],
        "cell_positions": old["cell_positions"],
    }
    new = {
        "made_in": None,
        "brief": None,
        "by": None,
        "positive": None,
        "width": None,
        "hidden_columns": (),
        "legacy": Record("legacy", legacy),
    }
    return Record("audit", {name: old[name] for name in _KEPT} | new)


UPGRADES: dict[str, Upgrade] = {
    "block": lambda old: Record(old.kind, {**old.fields, "item": None, "outlier_score": None, "outlier": None}),
    "kernel-model": lambda old: Record(old.kind, {**old.fields, "usual": None}),
    "held-out": lambda old: Record(old.kind, {**old.fields, "is_anonymous": False}),
    "survey": _survey,
    "spot-check": _check,
    "findings": _estimate,
    "noise-estimate": lambda old: old.part("findings", Record),
    "check-plan": _plan,
    "review": _review,
    "noise-aware-classifier": _classifier,
    **dict.fromkeys(["reject-svc", "noise-aware-svc", "gaussian-bumps"], _unscaled),
    "audit": _audit,
    "pretrained-model": lambda old: Record(old.kind, {**old.fields, "recipe": "first-token", "scale": []}),
}
