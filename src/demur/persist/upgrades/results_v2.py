"""From version 2 to 3, which only adds fields. Each gets the value at which a result stays as it was."""

from typing import Any

from demur.persist.record import Record, Upgrade


def _adding(**defaults: Any) -> Upgrade:
    return lambda record: Record(record.kind, {**defaults, **record.fields})


UPGRADES: dict[str, Upgrade] = {
    "findings": _adding(score_unmixing=None, weighs_overlap=False),
    "decision": _adding(efficiency=None, efficiency_interval=None),
    "mixture-proportion": _adding(sweights=None),
}
