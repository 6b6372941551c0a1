"""The support vector machines of format version 1, as records of version 2.

Version 1 has an estimator's parameters beside its fitted attributes, whose names end in an underscore. A double-hinge
and a solution-path are the same in both versions.
"""

from typing import Any

from demur.persist.record import Record, Upgrade

_SCORE_DECIMALS = 10  # release 0.1.0 rounded a RejectSVC's scores to this many
_HINGE_SCORE_LIMIT = 1.0  # and clipped the scores of a kernel machine with the hinge loss to this size


def _reject_svc(old: Record) -> Record:
    if "coef_" not in old.fields:
        return _estimator(old, fitted=None)
    fitted = {
        "classes": old["classes_"],
        "dictionary": old["dictionary_"],
        "noise": old["noise_"],
        "warnings": [],
        "flip_rates_range": old["flip_rates_range_"],
        "loss": old["loss_"],
        "coef": old["coef_"],
        "intercept": old["intercept_"],
        "score_decimals": _SCORE_DECIMALS,
        "alpha": old["alpha_"],
        "threshold": old["threshold_"],
        "path": old["path_"],
        "objective": old["objective_"],
        "duality_gap": old["duality_gap_"],
        "converged": old["converged_"],
        "selected_features": old["selected_features_"],
    }
    return _estimator(old, fitted=fitted)


def _noise_aware_svc(old: Record) -> Record:
    if "machine_" not in old.fields:
        return _estimator(old, fitted=None)
    fitted = {
        "classes": old["classes_"],
        "noise": old["noise_"],
        "warnings": [],
        "alpha": old["alpha_"],
        "C": old["C_"],
        "gamma": old["gamma_"],
        "machine": old["machine_"],
    }
    return _estimator(old, fitted=fitted)


def _gaussian_bumps(old: Record) -> Record:
    if "gamma_" not in old.fields:
        return _estimator(old, fitted=None)
    return _estimator(old, fitted={"centers": old["centers_"], "gamma": old["gamma_"]})


def _decision_stumps(old: Record) -> Record:
    if "cuts_" not in old.fields:
        return _estimator(old, fitted=None)
    return _estimator(old, fitted={"columns": old["columns_"], "cuts": old["cuts_"]})


def _estimator(old: Record, *, fitted: dict[str, Any] | None) -> Record:
    """The parameters as they were, and what was fitted together with the columns that it was fitted to."""
    parameters = {name: value for name, value in old.fields.items() if not name.endswith("_")}
    if fitted is not None:
        fitted = fitted | {"n_columns": old["n_features_in_"], "column_names": old.fields.get("feature_names_in_")}
    return Record(old.kind, parameters | {"fitted": fitted})


def _kernel_machine(old: Record) -> Record:
    fields = {
        "centres": old["centres"],
        "coef": old["coef"],
        "intercept": old["intercept"],
        "gamma": old["gamma"],
        "score_limit": _HINGE_SCORE_LIMIT if old.part("clipped", bool) else None,
    }
    return Record("kernel-machine", fields)


UPGRADES: dict[str, Upgrade] = {
    "reject-svc": _reject_svc,
    "noise-aware-svc": _noise_aware_svc,
    "gaussian-bumps": _gaussian_bumps,
    "decision-stumps": _decision_stumps,
    "kernel-machine": _kernel_machine,
}
