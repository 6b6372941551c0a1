"""How a record is declared: a table of fields, from which it is both written and read.

    declare(
        "class-rate",                                   the kind of record
        ClassRate,                                      the class, whose constructor takes each attribute by name
        Field("levels", Array("levels")),               the stored name, and what it must hold
        Field("quantiles", Array("levels")),            an axis has one length throughout a record
        Field("cautious_rate", Real, "cautious"),       the attribute, where it has another name
        Field("curve", DisagreementCurve | None),       an object with a form of its own
    )

Axes are separated by spaces. Each is a number, a name, a name with an offset such as "classes+1", or "_" for any
length. The first field to name an axis sets its length, and a later one that disagrees is what the error names.
"""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from demur._core.errors import InputError
from demur.persist.record import Form, Record, Thing

Lengths = dict[str, int]  # of the axes that a record's fields have named so far
Flag = bool | np.bool_

_AXIS = re.compile(r"([a-z_]*)([+-]?\d+)?")
_ABSENT_IF_UNKNOWN = ("n_features_in_", "feature_names_in_")  # scikit-learn leaves these unset, and never None


class Expected:
    """What a field must hold, where a class cannot say it. Like classes, these are joined by `|`."""

    def fits(self, value: Any, lengths: Lengths) -> bool:
        raise NotImplementedError

    def __or__(self, other: Any) -> "Expected":
        return _Either(self, other)


@dataclass(frozen=True)
class _Either(Expected):
    first: Any
    second: Any

    def fits(self, value: Any, lengths: Lengths) -> bool:
        for expected in (self.first, self.second):
            tried = dict(lengths)  # one that fails must set no length
            if _fits(expected, value, tried):
                lengths.update(tried)
                return True
        return False


@dataclass(frozen=True)
class Array(Expected):
    """An array with these axes. `kinds` are those of NumPy's types that it may have, such as "f" for floats."""

    axes: str
    kinds: str = ""
    may_be_sparse: bool = False

    def fits(self, value: Any, lengths: Lengths) -> bool:
        if not (isinstance(value, np.ndarray) or (self.may_be_sparse and sparse.issparse(value))):
            return False
        return (not self.kinds or value.dtype.kind in self.kinds) and _has_axes(value.shape, self.axes, lengths)


@dataclass(frozen=True)
class Codes(Expected):
    """An array of whole numbers from `least`, and under the length of the axis `below`, which is named earlier."""

    axes: str
    below: str | None = None
    least: int = 0

    def fits(self, value: Any, lengths: Lengths) -> bool:
        if not Array(self.axes, "iu").fits(value, lengths) or (value < self.least).any():
            return False
        if self.below is None:
            return True
        name, offset = _parsed(self.below)
        return bool((value < lengths[name] + offset).all())


@dataclass(frozen=True)
class Count(Expected):
    """A whole number, which is the length of this axis."""

    axis: str = "_"

    def fits(self, value: Any, lengths: Lengths) -> bool:
        return isinstance(value, Integral) and int(value) >= 0 and _has_axes((int(value),), self.axis, lengths)


@dataclass(frozen=True)
class Positive(Expected):
    """A finite number above zero."""

    cls: Any = int | float

    def fits(self, value: Any, lengths: Lengths) -> bool:
        return isinstance(value, self.cls) and 0 < value < np.inf


@dataclass(frozen=True)
class Many(Expected):
    """A list or tuple of such items, along this axis."""

    item: Any
    axis: str = "_"

    def fits(self, value: Any, lengths: Lengths) -> bool:
        if not (isinstance(value, list | tuple) and _has_axes((len(value),), self.axis, lengths)):
            return False
        return all(_fits(self.item, item, lengths) for item in value)


@dataclass(frozen=True)
class ByName(Expected):
    """A dict of such items, along this axis."""

    item: Any
    axis: str = "_"

    def fits(self, value: Any, lengths: Lengths) -> bool:
        return isinstance(value, dict) and Many(self.item, self.axis).fits(list(value.values()), lengths)


@dataclass(frozen=True)
class Among(Expected):
    """One of these strings."""

    known: Container[str]

    def fits(self, value: Any, lengths: Lengths) -> bool:
        return isinstance(value, str) and value in self.known


class Recipe(Among):
    """The name of a way to compute something. An unknown one is no damage, but the work of a later release."""

    def fits(self, value: Any, lengths: Lengths) -> bool:
        if isinstance(value, str) and value not in self.known:
            raise InputError(f"This file uses the recipe {value!r}, which this demur does not know. Upgrade demur.")
        return isinstance(value, str)


class Part(Expected):
    """An object whose attributes fit the record that holds it: `Part(Block, given=Array("rows"))`."""

    def __init__(self, cls: Any, /, **attributes: Any) -> None:
        self.cls = cls
        self.attributes = attributes

    def fits(self, value: Any, lengths: Lengths) -> bool:
        if not isinstance(value, self.cls):
            return False
        return all(_fits(wanted, getattr(value, name, None), lengths) for name, wanted in self.attributes.items())


def _fits(expected: Any, value: Any, lengths: Lengths) -> bool:
    if isinstance(expected, Expected):
        return expected.fits(value, lengths)
    return value is None if expected is None else isinstance(value, expected)


def _has_axes(shape: tuple[int, ...], axes: str, lengths: Lengths) -> bool:
    if len(shape) != len(axes.split()):
        return False
    for length, (name, offset) in zip(shape, map(_parsed, axes.split()), strict=True):
        if name != "_" and length != offset + (lengths.setdefault(name, length - offset) if name else 0):
            return False
    return True


def _parsed(axis: str) -> tuple[str, int]:
    """Its name and its offset. A plain number has no name."""
    match = _AXIS.fullmatch(axis)
    assert match, axis
    return match[1], int(match[2] or 0)


@dataclass(frozen=True)
class Field:
    """One row of a record's table.

    `expected` is a class, an `Expected`, or a union of them. `attribute` is the stored name unless it is given, and
    None for a field that the object does not keep. `write` takes the whole object and gives the value to store, in
    place of the attribute. `read` takes the stored value and gives the attribute. `check` takes the whole object once
    it is built, and says whether this field fits it in a way that axes cannot express.
    """

    name: str
    expected: Any = object
    attribute: str | None = ""
    _: KW_ONLY
    write: Callable[[Any], Any] | None = None
    read: Callable[[Any], Any] | None = None
    check: Callable[[Any], Any] | None = None


class Table:
    """The fields of one class. As a row of another table, it is an `attribute` whose fields lie in that record."""

    def __init__(self, attribute: str, build: Callable[..., Any], *rows: "Field | Table") -> None:
        self.attribute = attribute
        self.build = build
        self.rows = rows

    def write(self, thing: Any) -> dict[str, Any]:
        stored = {}
        for row in self.rows:
            if isinstance(row, Table):
                stored.update(row.write(getattr(thing, row.attribute)))
            else:
                stored[row.name] = (row.write or attrgetter(row.attribute or row.name))(thing)
        return stored

    def read(self, record: Record, lengths: Lengths | None = None) -> Any:
        thing = self.build(**dict(self._attributes(record, {} if lengths is None else lengths)))
        for row in self.rows:
            if isinstance(row, Field) and row.check is not None:
                record.require(row.check(thing), row.name)
        return thing

    def _attributes(self, record: Record, lengths: Lengths) -> Iterator[tuple[str, Any]]:
        for row in self.rows:
            if isinstance(row, Table):
                yield row.attribute, row.read(record, lengths)
                continue
            value = record[row.name]
            record.require(_fits(row.expected, value, lengths), row.name)
            if row.attribute is not None:
                yield row.attribute or row.name, value if row.read is None else row.read(value)


def declare(
    kind: str, cls: type[Thing], *rows: Field | Table, build: Callable[..., Thing] | None = None
) -> Form[Thing]:
    """The form of a class with these fields. `build` takes the attributes by name, in place of the constructor."""
    table = Table("", build or cls, *rows)
    return Form(kind, cls, table.write, table.read)


def declare_estimator(
    kind: str,
    cls: type[Thing],
    parameters: Sequence[str | Field],
    *fitted: Field,
    fitted_if_has: str,
    finish: Callable[[Thing, Record], None] | None = None,
) -> Form[Thing]:
    """The form of a scikit-learn estimator: its parameters as the user set them, and `fitted`, a dict or None.

    The attribute of a fitted field is by default its name and an underscore. `finish` gets the estimator once it has
    passed every check, with the fitted fields.
    """
    unfitted = Table("", cls, *(Field(row) if isinstance(row, str) else row for row in parameters))
    rows = [_of_fit(row) for row in fitted]

    def write(estimator: Thing) -> dict[str, Any]:
        fit = Table("", cls, *rows).write(estimator) if hasattr(estimator, fitted_if_has) else None
        return unfitted.write(estimator) | {"fitted": fit}

    def read(record: Record) -> Thing:
        estimator = unfitted.read(record)
        if record.part("fitted", dict | None) is not None:
            fit = Record(kind, record["fitted"])
            Table("", partial(_with_attributes, estimator), *rows).read(fit)
            if finish is not None:
                finish(estimator, fit)
        return estimator

    return Form(kind, cls, write, read)


def _of_fit(row: Field) -> Field:
    name = row.attribute
    if name in _ABSENT_IF_UNKNOWN:
        return replace(row, write=lambda estimator: getattr(estimator, name, None))
    return replace(row, attribute=f"{row.name}_") if name == "" else row


def _with_attributes(estimator: Thing, /, **attributes: Any) -> Thing:
    for name, value in attributes.items():
        if value is not None or name not in _ABSENT_IF_UNKNOWN:
            setattr(estimator, name, value)
    return estimator
