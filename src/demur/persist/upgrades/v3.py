"""From version 3 to 4."""

from demur.persist.record import Record, Upgrade

UPGRADES: dict[str, Upgrade] = {
    "findings": lambda record: Record("noise-estimate", record.fields),
    "noise-estimate": lambda record: record.part("findings", Record),
}
