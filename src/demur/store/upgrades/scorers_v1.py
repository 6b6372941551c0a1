"""The scorers of format version 1, as records of version 2."""

from demur.store.record import Upgrade

UPGRADES: dict[str, Upgrade] = {}
