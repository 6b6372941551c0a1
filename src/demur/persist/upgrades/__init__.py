"""From the records of each earlier format version to those of the next.

An upgrade works on plain data, before any object is built, and spells out the constants of the release that wrote the
file. It imports nothing that may change, so it never needs to change itself.
"""

from functools import partial
from typing import Any

from demur.persist.record import Record, Upgrade, rebuilt
from demur.persist.upgrades import (
    audits_v1,
    checks_v1,
    classifiers_v1,
    estimates_v1,
    results_v2,
    scorers_v1,
    svms_v1,
    v3,
)

FORMAT_VERSION = 4

# By the version that they start from, and then by kind. A kind with no entry is the same in the next version.
_UPGRADES = {
    1: {
        **estimates_v1.UPGRADES,
        **checks_v1.UPGRADES,
        **scorers_v1.UPGRADES,
        **classifiers_v1.UPGRADES,
        **svms_v1.UPGRADES,
        **audits_v1.UPGRADES,
    },
    2: results_v2.UPGRADES,
    3: v3.UPGRADES,
}


def upgrade(content: Any, version: int) -> Any:
    """The records of a file of this version, as the current version has them."""
    for step in range(version, FORMAT_VERSION):
        content = rebuilt(content, partial(_upgraded, _UPGRADES[step]))
    return content


def _upgraded(upgrades: dict[str, Upgrade], record: Record) -> Any:
    return upgrades[record.kind](record) if record.kind in upgrades else record
