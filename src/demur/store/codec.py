"""Records to JSON and the members of an archive, and back.

Arrays and records go in one list, each after all that it refers to, so that what was shared stays shared.

A value is JSON's own null, boolean, number, string or list, or an object with one of these keys:

    ref      an index into that list
    tuple    a list of values
    dict     a list of key and value pairs
    float    "nan", "inf" or "-inf"
    scalar   a NumPy type and a value
    text     the name of a member

An entry of the list has a `type`, and with it these keys:

    array              `file`
    object-array       `shape`, `items`
    csr                `shape`, `parts` (data, indices, row starts)
    a kind of record   `fields`, as a module of `records` lists them
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from demur._core.errors import InputError
from demur.store.record import DamagedError, Form, Record, Text

Member = np.ndarray | str
_SCALAR_KINDS = "biufU"  # NumPy's booleans, numbers and strings


def encode(thing: Any, forms: Mapping[type, Form[Any]]) -> tuple[dict[str, Any], dict[str, Member]]:
    """What goes in JSON, and by file name what does not. A subclass does not share its parent's form."""
    encoder = _Encoder(forms)
    root = encoder.value(thing, type(thing).__name__)
    return {"root": root, "objects": encoder.objects}, encoder.members


def decode(content: Mapping[str, Any], *, array: Callable[[str], np.ndarray], text: Callable[[str], str]) -> Any:
    """Plain data, with a record for each object. `array` and `text` read a member by its name."""
    decoder = _Decoder(array, text)
    for index, entry in enumerate(content["objects"]):
        decoder.objects[index] = decoder.entry(entry)
    return decoder.value(content["root"])


class _Encoder:
    """`where` is the path of fields to a value, for the error if it cannot be saved."""

    def __init__(self, forms: Mapping[type, Form[Any]]) -> None:
        self.objects: list[dict[str, Any]] = []
        self.members: dict[str, Member] = {}
        self._forms = forms
        self._seen: dict[int, tuple[int, Any]] = {}  # holding the object keeps its id from being used again

    def value(self, thing: Any, where: str) -> Any:
        if _is_scalar(thing):
            return {"scalar": [thing.dtype.str, self.value(thing.item(), where)]}
        if thing is None or type(thing) in (bool, int, str):
            return thing
        if type(thing) is float:
            return thing if math.isfinite(thing) else {"float": str(thing)}
        if type(thing) is Text:
            return {"text": self._member("texts/{}.txt", thing)}
        if type(thing) in (list, tuple, range):
            items = [self.value(item, where) for item in thing]
            return {"tuple": items} if type(thing) is tuple else items
        if isinstance(thing, Mapping):
            return {"dict": [[self.value(key, where), self.value(item, where)] for key, item in thing.items()]}
        if id(thing) not in self._seen:
            self.objects.append(self._entry(thing, where))
            self._seen[id(thing)] = (len(self.objects) - 1, thing)
        return {"ref": self._seen[id(thing)][0]}

    def _entry(self, thing: Any, where: str) -> dict[str, Any]:
        if type(thing) in (np.ndarray, np.memmap) and thing.dtype.kind != "V":
            if thing.dtype.hasobject:
                return {"type": "object-array", "shape": thing.shape, "items": self.value(list(thing.flat), where)}
            return {"type": "array", "file": self._member("arrays/{}.npy", thing)}
        if sparse.issparse(thing):
            csr = sparse.csr_array(thing)
            return {"type": "csr", "shape": csr.shape, "parts": self.value([csr.data, csr.indices, csr.indptr], where)}
        form = self._forms.get(type(thing))
        if form is None:
            raise InputError(f"Cannot save {where}: {_way_out(thing)}")
        fields = {name: self.value(value, f"{where}.{name}") for name, value in form.write(thing).items()}
        return {"type": form.kind, "fields": fields}

    def _member(self, pattern: str, member: Member) -> str:
        name = pattern.format(len(self.members))
        self.members[name] = member
        return name


class _Decoder:
    def __init__(self, array: Callable[[str], np.ndarray], text: Callable[[str], str]) -> None:
        self.objects: dict[int, Any] = {}
        self._array = array
        self._text = text

    def value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, held),) = node.items()
        match tag:
            case "ref":
                return self.objects[held]
            case "tuple":
                return tuple(self.value(held))
            case "dict":
                return dict(self.value(held))
            case "float":
                return float(held)
            case "scalar" if np.dtype(held[0]).kind in _SCALAR_KINDS:
                return np.dtype(held[0]).type(self.value(held[1]))
            case "text":
                return self._text(held)
        raise DamagedError(f"{tag!r} is no kind of value")

    def entry(self, entry: Mapping[str, Any]) -> Any:
        match entry["type"]:
            case "array":
                return self._array(entry["file"])
            case "object-array":
                return np.fromiter(self.value(entry["items"]), object).reshape(entry["shape"])
            case "csr":
                csr = sparse.csr_array(tuple(self.value(entry["parts"])), shape=tuple(entry["shape"]))
                csr.check_format(full_check=True)
                return csr
        # Version 1 split an estimator's fields in two. The names of the fitted ones end in an underscore.
        nodes = entry["fields"] if "fields" in entry else {**entry["parameters"], **entry["fitted"]}
        return Record(str(entry["type"]), {name: self.value(node) for name, node in nodes.items()})


def _is_scalar(thing: Any) -> bool:
    return isinstance(thing, np.generic) and thing.dtype.kind in _SCALAR_KINDS and not isinstance(thing, np.longdouble)


def _way_out(thing: Any) -> str:
    name = type(thing).__name__
    if isinstance(thing, np.random.RandomState | np.random.Generator):
        return f"a {name} has no saved form. Use a whole number instead, as in set_params(random_state=0)."
    if hasattr(thing, "get_n_splits") or isinstance(thing, Iterator):
        return f"a {name} has no saved form. Use a number of folds or a list of splits, as in set_params(cv=5)."
    if hasattr(thing, "fit"):
        return (
            f"a {name} is not built into demur, and loading it would take code. Use demur's own learners and "
            "dictionaries, or keep this model with pickle or joblib and load it under the same library versions."
        )
    return f"a {name} has no saved form. Use numbers, strings, lists, dicts or NumPy arrays in its place."
