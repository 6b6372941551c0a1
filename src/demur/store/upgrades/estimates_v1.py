"""The estimates of format version 1, as records of version 2."""

from demur.store.record import Record, Upgrade


def _estimate(old: Record) -> Record:
    fields = dict(old.fields)
    fields["evidence"] = fields.pop("flips")
    return Record("noise-estimate", {"findings": Record("findings", fields)})


UPGRADES: dict[str, Upgrade] = {"noise-estimate": _estimate}
