"""A declared record is written and read by one table, which refuses whatever does not fit it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from scipy import sparse

from demur import InputError
from demur.persist.fields import Array, ByName, Codes, Count, Field, Many, Part, Positive, Recipe, Table, declare
from demur.persist.record import DamagedError, Record


@dataclass
class Pair:
    first: Any
    second: Any


def read_pair(expected, value):
    """The first field says that there are three classes."""
    form = declare("pair", Pair, Field("first", Array("classes")), Field("second", expected))
    return form.read(Record("pair", {"first": np.ones(3), "second": value}))


@pytest.mark.parametrize(
    ("expected", "good", "bad"),
    [
        (int | None, None, 1.5),
        (Array("classes 2"), np.ones((3, 2)), np.ones((2, 2))),
        (Array("classes 2"), np.ones((3, 2)), np.ones((3, 3))),
        (Array("classes+1"), np.ones(4), np.ones(3)),
        (Array("rows+1 rows"), np.ones((5, 4)), np.ones((4, 4))),
        (Array("_ _"), np.ones((1, 2)), np.ones(2)),
        (Array("_", "f"), np.ones(2), np.ones(2, int)),
        (Array("_ _"), np.eye(2), sparse.csr_array(np.eye(2))),
        (Array("_ _", may_be_sparse=True), sparse.csr_array(np.eye(2)), [[1.0]]),
        (Array("classes") | None, None, np.ones(2)),
        (Array("rows rows") | Array("rows+1 rows"), np.ones((5, 4)), np.ones((6, 4))),
        (Codes("_", below="classes"), np.array([0, 2]), np.array([0, 3])),
        (Codes("_", below="classes+1", least=-1), np.array([-1, 3]), np.array([-2, 3])),
        (Codes("_"), np.array([9]), np.array([9.0])),
        (Count("classes"), 3, 4),
        (Count(), 0, -1),
        (Positive(), 0.5, np.nan),
        (Many(str, "classes"), ["a", "b", "c"], ["a", "b"]),
        (Many(str), ("a",), "a"),
        (ByName(Array("rows")), {"a": np.ones(2), "b": np.ones(2)}, {"a": np.ones(2), "b": np.ones(1)}),
        (Part(Pair, first=Array("classes")), Pair(np.ones(3), None), Pair(np.ones(2), None)),
        (Recipe(["old"]), "old", 1),
    ],
)
def test_a_field_must_hold_what_is_expected(expected, good, bad):
    assert read_pair(expected, good).second is good
    with pytest.raises(DamagedError, match="the second of its pair does not fit"):
        read_pair(expected, bad)


def test_an_unknown_recipe_is_no_damage():
    with pytest.raises(InputError, match=r"'new'.*Upgrade demur"):
        read_pair(Recipe(["old"]), "new")


def test_stored_names_are_apart_from_attributes_and_their_nesting():
    ends = Table("second", Pair, Field("low", int, "first"), Field("high", int, "second", check=lambda p: p.second > 1))
    form = declare(
        "pair",
        Pair,
        Field("unit", str, None, write=lambda _: "rows"),
        Field("names", list, "first", write=lambda pair: list(pair.first), read=tuple),
        ends,
    )
    pair, stored = Pair(("a",), Pair(1, 2)), {"unit": "rows", "names": ["a"], "low": 1, "high": 2}
    assert form.write(pair) == stored
    assert form.read(Record("pair", stored)) == pair
    with pytest.raises(DamagedError, match="the high of its pair"):
        form.read(Record("pair", stored | {"high": 0}))
