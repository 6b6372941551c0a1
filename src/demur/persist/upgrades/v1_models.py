"""The scorers, classifiers and support vector machines of format version 1, as records of version 2.

The numbers here are those of release 0.1.0. It saved an estimator's parameters beside its fitted attributes, whose
names end in an underscore. A vocabulary and a landmarks record are taken into the record that holds them.
"""

import hashlib
import math
import struct
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from demur.persist.record import Record, Upgrade

_SCORE_DECIMALS = 10  # a RejectSVC's scores were rounded to this many
_HINGE_SCORE_LIMIT = 1.0  # the scores of a kernel machine with the hinge loss were clipped to this size
_RULE_CLASSES = {
    "least-cost": b"LeastCost",
    "min-max": b"MinMax",
    "neyman-pearson": b"NeymanPearson",
    "abstain-budget": b"AbstainBudget",
    "error-cap": b"ErrorCap",
}
# What joblib hashed for the dtype float64.
_FLOAT64 = (
    b"_HASHED_DTYPE\x80\x04\x957\x00\x00\x00\x00\x00\x00\x00\x8c\x05numpy\x94\x8c\x05dtype\x94\x93\x94\x8c\x02f8\x94"
    b"\x89\x88\x87\x94R\x94(K\x03\x8c\x01<\x94NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00t\x94b."
)


def _scaler(old: Record) -> Record:
    fields = {"median": old["median"], "step": old["step"], "mean": old["mean"], "gappy": old["gappy"], "clip": 12.0}
    return Record("scaler", fields)


def _bag(old: Record) -> Record:
    return Record("bag", {"columns": old["columns"], "idf": old["rarity"], "unit": old["unit"], "terms_for_trees": 300})


def _encoder(old: Record) -> Record:
    parts = _column_encoders(old) if old["bag"] is None else [old["bag"]]
    return Record("encoder", {"kinds": old["kinds"], "parts": tuple(parts), "length": old["length"]})


def _column_encoders(old: Record) -> list[Record]:
    kinds = old.part("kinds", dict)
    levels = old.part("levels", dict)
    vocabularies = old.part("vocabularies", dict)
    old.require(all(isinstance(kind, str) for kind in kinds.values()), "kinds")
    old.require(all(isinstance(one, Sized) for one in levels.values()), "levels")
    old.require(all(isinstance(one, Record) for one in vocabularies.values()), "vocabularies")
    numbers = tuple(name for name, kind in kinds.items() if kind == "number")
    dates = tuple(name for name, kind in kinds.items() if kind == "date")

    parts = []
    if numbers or dates:
        fields = {"numbers": numbers, "dates": dates, "date_features": "time-and-cycles", "scaler": old["scaler"]}
        parts.append(Record("number-encoder", fields))
    if levels:
        dense = not vocabularies and sum(map(len, levels.values())) <= 300
        parts.append(
            Record("category-encoder", {"levels": levels, "spelling": "folded", "dense": dense, "covered": ()})
        )
    for name, vocabulary in vocabularies.items():
        fields = {
            "column": name,
            "tokeniser": "words-pairs-pieces",
            "longest_text": 10_000,
            "terms": vocabulary["terms"],
            "bag": vocabulary["bag"],
            "weight": math.sqrt(max(4, len(numbers) + 4 * len(dates))),
        }
        parts.append(Record("text-encoder", fields))
    return parts


def _linear(old: Record) -> Record:
    return Record("linear-model", {"coef": old["coef"], "intercept": old["intercept"]})


def _trees(old: Record) -> Record:
    return Record("boosted-trees", {"models": old["models"], "start": old["start"]})


def _blend(old: Record) -> Record:
    landmarks = old.part("landmarks", Record)["points"]
    kernel = Record("kernel-model", {"landmarks": landmarks, "squared_width": 2.0, "linear": old["kernel"]})
    members = [old["linear"], kernel]
    if old["trees"] is not None:
        members.append(old["trees"])
    fields = {"encoder": old["encoder"], "members": tuple(members), "stack": old["stack"], "readings": {}}
    return Record("blend", fields)


def _reject_svc(old: Record) -> Record:
    of_the_model = ("classes", "dictionary", "noise", "flip_rates_range", "loss", "alpha", "threshold", "path")
    of_the_solution = ("coef", "intercept", "objective", "duality_gap", "converged", "selected_features")
    return _estimator(old, "coef_", [*of_the_model, *of_the_solution], warnings=[], score_decimals=_SCORE_DECIMALS)


def _noise_aware_svc(old: Record) -> Record:
    return _estimator(old, "machine_", ["classes", "noise", "alpha", "C", "gamma", "machine"], warnings=[])


def _estimator(old: Record, fitted_if_has: str, names: Iterable[str], **added: Any) -> Record:
    """The parameters as they were, and what was fitted together with the columns that it was fitted to."""
    parameters = {name: value for name, value in old.fields.items() if not name.endswith("_")}
    if fitted_if_has not in old.fields:
        return Record(old.kind, parameters | {"fitted": None})
    columns = {"n_columns": old["n_features_in_"], "column_names": old.fields.get("feature_names_in_")}
    return Record(old.kind, parameters | {"fitted": {name: old[f"{name}_"] for name in names} | added | columns})


def _kernel_machine(old: Record) -> Record:
    fields = {
        "centres": old["centres"],
        "coef": old["coef"],
        "intercept": old["intercept"],
        "gamma": old["gamma"],
        "score_limit": _HINGE_SCORE_LIMIT if old.part("clipped", bool) else None,
    }
    return Record("kernel-machine", fields)


def _classifier(old: Record) -> Record:
    arguments = {
        "estimator": old["estimator"],
        "noise": old["noise"],
        "reject_cost": old["reject_cost"],
        "rule": old["rule"],
        "class_prior": old["class_prior"],
        "trusted_labels": old["trusted_labels"],
        "random_mistakes": None,
        "embed": None,
        "cv": old["cv"],
        "random_state": old["random_state"],
        "n_jobs": old["n_jobs"],
    }
    if "held_out_" not in old.fields:
        return Record("noise-aware-classifier", arguments | {"fitted": False})
    fitted = {
        "fitted": True,
        "classes": old["classes_"],
        "feature_count": old.fields.get("n_features_in_"),
        "feature_names": old.fields.get("feature_names_in_"),
        "scorer": old["scorer_"],
        "noise_in_use": old["noise_"],
        "calibration": old["calibration_"],
        "held_out": old["held_out_"],
        "warnings": old["warnings_"],
        "decision": _current_decision(old),
    }
    return Record("noise-aware-classifier", arguments | fitted)


def _held_out(old: Record) -> Record:
    fields = {
        "classes": old["classes"],
        "rows": old["rows"],
        "posterior": old["posterior"],
        "posterior_given_label": old["belief"],
        "inverse_design_effect": old["worth"],
        "label_evidence": old["doubt"],
    }
    return Record("held-out", fields)


def _rate_range(old: Record) -> Record:
    ends = old.array("ends", None, 2, None)
    fields = {
        "risks": old["risks"],
        "low": ends[:, 0].copy(),
        "high": ends[:, 1].copy(),
        "destinations": old["destinations"],
        "assumption": _assumption(old.part("assumption", str)),
    }
    return Record("rate-range", fields)


def _assumption(old: str) -> str:
    """Version 1 named only the first of the two assumptions behind limits from labels alone."""
    constant = "mistakes strike at constant rates within each class"
    both = "mistakes strike at random within each class and each class stands alone somewhere"
    return old if old.endswith("as checked on other rows") else old.replace(constant, both)


def _checked_posterior(old: Record) -> Record:
    fields = {
        "logit": old["model"],
        "covariates": "log-score-and-score",
        "score_floor": 1e-6,
        "score_scale": 2.0,
        "most_classes_in_pairs": 40,
    }
    return Record("checked-posterior", fields)


def _current_decision(old: Record) -> Record | None:
    """The cached decision, if it was set for the saved rule and class prior.

    Version 1 cached the decision that was used last, and the rule may have been changed since. The cache's key was a
    hash of the rule and the prior ratio, so the same hash of the saved ones tells. Where that cannot be worked out, or
    differs, the decision is dropped: setting the rule again is always safe.
    """
    cache = old.part("decisions_", dict)
    try:
        key = _cache_key(_rule_in_force(old), _prior_ratio(old))
    except _NoKeyError:
        return None
    return cache.get(key)


class _NoKeyError(Exception):
    """The arguments are invalid, or of a type whose hash is not spelled out here."""


def _rule_in_force(old: Record) -> Record:
    rule = old["rule"]
    if rule is None:
        return Record("least-cost", {"error_costs": None, "reject_cost": old["reject_cost"]})
    if not isinstance(rule, Record) or rule.kind not in _RULE_CLASSES:
        raise _NoKeyError
    if old["reject_cost"] is None:
        return rule
    if rule.kind != "least-cost" or rule["reject_cost"] is not None:
        raise _NoKeyError
    return Record("least-cost", {"error_costs": rule["error_costs"], "reject_cost": old["reject_cost"]})


def _prior_ratio(old: Record) -> np.ndarray:
    classes = old.array("classes_", None).tolist()
    prior = old["class_prior"]
    if prior is None:
        return np.ones(len(classes))
    held_out = old.part("held_out_", Record)
    weight = held_out.part("rows", Record).array("weight", None)
    true_prior = weight @ held_out.array("posterior_given_label", len(weight), len(classes)) / weight.sum()
    try:
        shares = np.asarray([prior[label] for label in classes] if isinstance(prior, dict) else prior, dtype=float)
    except (KeyError, TypeError, ValueError) as error:
        raise _NoKeyError from error
    if shares.shape != true_prior.shape or not (shares > 0).all():
        raise _NoKeyError
    return shares / shares.sum() / true_prior


def _cache_key(rule: Record, prior_ratio: np.ndarray) -> str:
    """`joblib.hash((rule, prior_ratio))` as it came out in release 0.1.0, whatever joblib and demur do now.

    That is the MD5 of the array's bytes, its dtype, and the pair written in the opcodes of pickle's protocol 3. Those
    bytes are only written here, and never read.
    """
    slots = iter(range(256))

    def memo() -> bytes:
        return b"q" + bytes([next(slots)])

    stream = b"\x80\x03cdemur.classifiers.rules\n" + _RULE_CLASSES[rule.kind] + b"\n" + memo() + b")\x81" + memo()
    if rule.fields:
        items = b"".join(_opcodes(name) + _opcodes(rule[name]) for name in sorted(rule.fields))
        stream += b"}" + memo() + b"(" + items + b"ub"
    stream += b"cnumpy\nndarray\n" + memo() + b"(" + _opcodes("HASHED")
    stream += _opcodes(len(prior_ratio)) + b"\x85" + memo()  # the shape
    stream += _opcodes(8) + b"\x85" + memo()  # the strides
    stream += b"t" + memo() + b"\x86" + memo() + b"\x86" + memo() + b"."
    return hashlib.md5(prior_ratio.tobytes() + _FLOAT64 + stream, usedforsecurity=False).hexdigest()


def _opcodes(value: Any) -> bytes:
    if value is None:
        return b"N"
    if type(value) is bool:
        return b"\x88" if value else b"\x89"
    if type(value) is int and 0 <= value < 2**8:
        return b"K" + struct.pack("<B", value)
    if type(value) is int and 0 <= value < 2**16:
        return b"M" + struct.pack("<H", value)
    if type(value) is float:
        return b"G" + struct.pack(">d", value)
    if type(value) is str:
        text = value.encode("utf-8", "surrogatepass")
        return b"X" + struct.pack("<I", len(text)) + text
    raise _NoKeyError


UPGRADES: dict[str, Upgrade] = {
    "scaler": _scaler,
    "bag": _bag,
    "encoder": _encoder,
    "linear": _linear,
    "trees": _trees,
    "blend": _blend,
    "reject-svc": _reject_svc,
    "noise-aware-svc": _noise_aware_svc,
    "gaussian-bumps": lambda old: _estimator(old, "gamma_", ["centers", "gamma"]),
    "decision-stumps": lambda old: _estimator(old, "cuts_", ["columns", "cuts"]),
    "kernel-machine": _kernel_machine,
    "noise-aware-classifier": _classifier,
    "held-out": _held_out,
    "rate-range": _rate_range,
    "checked-posterior": _checked_posterior,
}
