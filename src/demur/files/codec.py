"""Objects to JSON, arrays and LightGBM text, and back.

Arrays and instances go in one list, each after all that it refers to, so that what was shared stays shared.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from demur.errors import InputError
from demur.files.saved_types import TYPES, class_of, name_of
from demur.files.tree_text import check_trees

Member = np.ndarray | str


def encode(thing: Any) -> tuple[dict[str, Any], dict[str, Member]]:
    """What goes in JSON, and by file name what does not."""
    encoder = _Encoder()
    root = encoder.value(thing, type(thing).__name__)
    return {"root": root, "objects": encoder.objects}, encoder.members


def decode(content: Mapping[str, Any], *, array: Callable[[str], np.ndarray], text: Callable[[str], str]) -> Any:
    """The inverse of `encode`. `array` and `text` read a member by its name."""
    decoder = _Decoder(array, text)
    for entry in content["objects"]:
        decoder.objects[len(decoder.objects)] = decoder.build(entry)
    return decoder.value(content["root"])


class _Encoder:
    """`where` is the path of attributes to a value, for the error if it cannot be saved."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.members: dict[str, Member] = {}
        self._seen: dict[int, tuple[int, Any]] = {}  # holding the object keeps its id from being used again

    def value(self, thing: Any, where: str) -> Any:
        if isinstance(thing, np.generic) and thing.dtype.kind in "biufU" and not isinstance(thing, np.longdouble):
            return {"scalar": [thing.dtype.str, self.value(thing.item(), where)]}
        if thing is None or type(thing) in (bool, int, str):
            return thing
        if type(thing) is float:
            return thing if math.isfinite(thing) else {"float": str(thing)}
        if type(thing) in (list, tuple, range):
            items = [self.value(item, where) for item in thing]
            return {"tuple": items} if type(thing) is tuple else items
        if isinstance(thing, Mapping):
            return {"dict": [[self.value(key, where), self.value(item, where)] for key, item in thing.items()]}
        if id(thing) not in self._seen:
            self.objects.append(self._entry(thing, where))
            self._seen[id(thing)] = len(self.objects) - 1, thing
        return {"ref": self._seen[id(thing)][0]}

    def _entry(self, thing: Any, where: str) -> dict[str, Any]:
        if type(thing) in (np.ndarray, np.memmap) and thing.dtype.kind != "V":
            if thing.dtype.hasobject:
                return {"type": "object-array", "shape": thing.shape, "items": self.value(list(thing.flat), where)}
            return {"type": "array", "file": self._member("arrays/{}.npy", thing)}
        if sparse.issparse(thing):
            csr = sparse.csr_array(thing)
            return {"type": "csr", "shape": csr.shape, "parts": self.value([csr.data, csr.indices, csr.indptr], where)}
        name = name_of(type(thing))
        if name is None:
            raise InputError(f"Cannot save {where}: {_way_out(thing)}")
        if not is_dataclass(thing):
            fitted = {key: value for key, value in vars(thing).items() if _is_fitted(key)}
            parameters = self._named(thing.get_params(deep=False), where)
            return {"type": name, "parameters": parameters, "fitted": self._named(fitted, where)}
        named = self._named({field.name: getattr(thing, field.name) for field in fields(thing) if field.init}, where)
        if name == "trees":
            named["models"] = {"tuple": [self._trees(model) for model in vars(thing)["models"]]}
        return {"type": name, "fields": named}

    def _trees(self, model: str) -> dict[str, str]:
        check_trees(model)  # better to fail now than to write what cannot be loaded
        return {"text": self._member("trees/{}.txt", model)}

    def _named(self, values: Mapping[str, Any], where: str) -> dict[str, Any]:
        return {key: self.value(value, f"{where}.{key}") for key, value in values.items()}

    def _member(self, pattern: str, member: Member) -> str:
        name = pattern.format(len(self.members))
        self.members[name] = member
        return name


class _Decoder:
    def __init__(self, array: Callable[[str], np.ndarray], text: Callable[[str], str]) -> None:
        self.objects: dict[int, Any] = {}
        self._array, self._text = array, text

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
            case "scalar" if np.dtype(held[0]).kind in "biufU":
                return np.dtype(held[0]).type(self.value(held[1]))
            case "text":
                return self._text(held)
        raise ValueError(f"{tag!r} is no kind of value")

    def build(self, entry: Mapping[str, Any]) -> Any:
        match entry["type"]:
            case "array":
                return self._array(entry["file"])
            case "object-array":
                return np.fromiter(self.value(entry["items"]), object).reshape(entry["shape"])
            case "csr":
                csr = sparse.csr_array(tuple(self.value(entry["parts"])), shape=tuple(entry["shape"]))
                csr.check_format(full_check=True)
                return csr
            case name if name not in TYPES:
                raise InputError(f"This file holds a {name!r}, which this demur does not know. Upgrade demur.")
        return self._instance(entry)

    def _instance(self, entry: Mapping[str, Any]) -> Any:
        cls = class_of(entry["type"])
        if is_dataclass(cls):
            named = self._named(entry["fields"])
            for model in named["models"] if entry["type"] == "trees" else ():
                check_trees(model)
            return cls(**named)
        estimator, fitted = cls(**self._named(entry["parameters"])), self._named(entry["fitted"])
        if not all(map(_is_fitted, fitted)):
            raise ValueError("it sets an attribute that no fit does")
        vars(estimator).update(fitted)
        return estimator

    def _named(self, nodes: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self.value(node) for key, node in nodes.items()}


def _is_fitted(attribute: str) -> bool:
    return attribute.endswith("_") and not attribute.startswith("_")


def _way_out(thing: Any) -> str:
    name = type(thing).__name__
    if isinstance(thing, np.random.RandomState | np.random.Generator):
        return f"a {name} has no saved form. Use a whole number instead, as in set_params(random_state=0)."
    if hasattr(thing, "get_n_splits") or isinstance(thing, Iterator):
        return f"a {name} has no saved form. Use a number of folds or a list of splits, as in set_params(cv=5)."
    if hasattr(thing, "fit") or name == "Wrapped":
        return (
            f"a {name} is not built into demur, and loading it would take code. Use demur's own learners and "
            "dictionaries, or keep this model with pickle or joblib and load it under the same library versions."
        )
    return f"a {name} has no saved form. Use numbers, strings, lists, dicts or NumPy arrays in its place."
