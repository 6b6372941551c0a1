"""What a saved file holds: records, which are plain data under names that belong to the format and not to the code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import sparse

Thing = TypeVar("Thing")
Shape = tuple[int | None, ...]  # None allows any length


class DamagedError(ValueError):
    """Content that `save` cannot have written."""


class Text(str):
    """A long text, which gets a member of its own in the archive."""


@dataclass(frozen=True, eq=False)
class Record:
    """A field holds JSON's own values, tuples, dicts, NumPy's scalars and arrays, sparse arrays, or other records."""

    kind: str
    fields: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self.fields:
            raise DamagedError(f"its {self.kind} has no {name}")
        return self.fields[name]

    def part(self, name: str, expected: Any) -> Any:
        """A field that must be an instance of a class, or of one of a union of classes."""
        self.require(isinstance(self[name], expected), name)
        return self[name]

    def array(self, name: str, *shape: int | None) -> Any:
        """A field that must be a dense or sparse array of this shape."""
        value = self[name]
        is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
        self.require(is_array and _fits(value.shape, shape), name)
        return value

    def require(self, condition: bool | np.bool_, name: str) -> None:
        """Refuse the file unless the condition on this field holds."""
        if not condition:
            raise DamagedError(f"the {name} of its {self.kind} does not fit the rest")


Upgrade = Callable[[Record], Any]  # from a record whose own fields have been upgraded already


@dataclass(frozen=True)
class Form(Generic[Thing]):
    """How one class is saved.

    `write` gives the fields of its record. Any that hold an object with a form of its own are saved by that form, and
    are objects again by the time that `read` gets the record. `fields.declare` makes both from one table.
    """

    kind: str
    cls: type[Thing]
    write: Callable[[Thing], Mapping[str, Any]]
    read: Callable[[Record], Thing]


def _fits(actual: tuple[int, ...], wanted: Shape) -> bool:
    return len(actual) == len(wanted) and all(want in (None, got) for got, want in zip(actual, wanted, strict=True))


def rebuilt(value: Any, change: Callable[[Record], Any]) -> Any:
    """The value with each record in it changed, innermost first. What was shared stays shared."""
    changed: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if type(node) in (list, tuple):
            return type(node)(map(visit, node))
        if type(node) is dict:
            return {key: visit(item) for key, item in node.items()}
        if not isinstance(node, Record):
            return node
        if id(node) not in changed:
            changed[id(node)] = change(Record(node.kind, visit(dict(node.fields))))
        return changed[id(node)]

    return visit(value)
