"""The classifiers of format version 3, as records of version 4."""

from demur.persist.record import Record, Upgrade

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


def _classifier(old: Record) -> Record:
    """What was fitted moves into a dict, as in every other estimator."""
    parameters = {name: value for name, value in old.fields.items() if name not in _FITTED}
    fitted = {name: old[name] for name in _FITTED} if old.part("fitted", bool) else None
    return Record(old.kind, parameters | {"fitted": fitted})


UPGRADES: dict[str, Upgrade] = {"noise-aware-classifier": _classifier}
