"""A stand-in for the forms that are not yet written out."""

from dataclasses import fields, is_dataclass
from typing import Any

from demur.store.record import Form, Record


def reflected(kind: str, cls: Any) -> Form[Any]:
    def write(thing: Any) -> dict[str, Any]:
        if is_dataclass(thing):
            return {field.name: getattr(thing, field.name) for field in fields(thing) if field.init}
        return thing.get_params(deep=False) | {key: value for key, value in vars(thing).items() if key.endswith("_")}

    def read(record: Record) -> Any:
        thing = cls(**{key: value for key, value in record.fields.items() if not key.endswith("_")})
        vars(thing).update({key: value for key, value in record.fields.items() if key.endswith("_")})
        return thing

    return Form(kind, cls, write, read)
