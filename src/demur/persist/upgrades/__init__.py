"""From the records of each earlier format version to those of the next.

An upgrade works on plain data, before any object is built, and spells out the constants of the release that wrote the
file. It imports nothing that may change, so it never needs to change itself.
"""

from functools import partial
from typing import Any

from demur.persist.record import Record, Upgrade, rebuilt
from demur.persist.upgrades import v1_models, v1_results, v3

FORMAT_VERSION = 4


def _adding(**defaults: Any) -> Upgrade:
    return lambda record: Record(record.kind, {**defaults, **record.fields})


# Version 3 only adds fields. Each gets the value at which a result stays as it was.
_FROM_VERSION_2 = {
    "findings": _adding(score_unmixing=None, weighs_overlap=False),
    "decision": _adding(efficiency=None, efficiency_interval=None),
    "mixture-proportion": _adding(sweights=None),
}

# In order: the version that a step starts from, and its upgrades by kind. A kind with no entry stays as it is.
_STEPS = [
    (1, v1_results.UPGRADES | v1_models.UPGRADES),
    (2, _FROM_VERSION_2),
    (3, v3.UPGRADES),
]


def upgrade(content: Any, version: int) -> Any:
    """The records of a file of this version, as the current version has them."""
    for start, upgrades in _STEPS:
        if start >= version:
            content = rebuilt(content, partial(_upgraded, upgrades))
    return content


def _upgraded(upgrades: dict[str, Upgrade], record: Record) -> Any:
    return upgrades[record.kind](record) if record.kind in upgrades else record
