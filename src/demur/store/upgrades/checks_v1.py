"""The spot checks of format version 1, as records of version 2."""

from demur.store.record import Record, Upgrade


def _plan(old: Record) -> Record:
    fields = dict(old.fields)
    fields["findings"] = fields.pop("estimate")["findings"]
    return Record("check-plan", {"sample": Record("sampled-rows", fields)})


def _survey(old: Record) -> Record:
    fields = dict(old.fields)
    fields["largest_weight"] = fields.pop("heaviest")
    return Record("survey", fields)


UPGRADES: dict[str, Upgrade] = {"check-plan": _plan, "survey": _survey}
