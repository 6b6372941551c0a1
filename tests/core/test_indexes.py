"""pandas arguments are matched by their index."""

import numpy as np
import pandas as pd
import pytest

from demur import InputError
from demur._core.validation import aligned, by_index

TABLE = pd.DataFrame({"x": range(6), "y": list("abcdef"), "w": range(10, 16)})
PART = TABLE.iloc[[5, 1, 3]]


@by_index("X", "y", "groups")
def passed_on(X, y, other=None, *, groups=None):
    return X["x"].tolist(), list(y), other, groups


@pytest.mark.parametrize(
    "table", [TABLE, PART, TABLE.set_index(TABLE["y"] * 2), TABLE.set_index(["w", TABLE["y"] * 2])]
)
def test_rows_follow_the_first_index(table):
    expected = (table["x"].tolist(), table["y"].tolist(), 3, "site")
    assert passed_on(table, table["y"][::-1], 3, groups="site") == expected
    assert passed_on(y=table["y"][::-1], X=table, other=3, groups="site") == expected


def test_a_reset_index_goes_by_position():
    assert passed_on(PART.reset_index(), PART["y"])[1] == list("fbd")
    assert passed_on(PART, pd.Series(list("fbd")))[1] == list("fbd")
    assert passed_on(TABLE[::-1].reset_index(), TABLE["y"][::-1])[1] == list("fedcba")
    matched = aligned({"X": PART.reset_index(), "y": PART["y"], "by": PART["w"].sort_index()})
    assert matched["by"].tolist() == [15, 11, 13]


def test_a_repeated_index_goes_by_position_where_it_is_the_same():
    twice = pd.concat([PART, PART])
    assert passed_on(twice, twice["y"])[1] == list("fbdfbd")
    with pytest.raises(InputError, match="cannot be matched"):
        passed_on(twice, twice["y"].sort_index())


def test_other_rows_are_refused():
    with pytest.raises(InputError, match=r"y\.to_numpy"):
        passed_on(PART, TABLE["y"].iloc[[5, 1, 2]])


def test_an_array_between_two_orders_is_refused():
    shuffled = TABLE.iloc[[2, 0, 1, 5, 4, 3]]
    with pytest.raises(InputError, match="groups has no index"):
        passed_on(TABLE, shuffled["y"], groups=np.arange(6))
    with pytest.raises(InputError, match="y has no index"):
        passed_on(shuffled, pd.Series(shuffled["y"].to_numpy()))


@pytest.mark.parametrize("dtype", [object, "category", "boolean"])
def test_a_shuffled_table_that_was_numbered_anew_is_not_matched_by_those_numbers(dtype):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=400), "row": range(400), "gap": np.nan, "file": b"\xff"})
    y = (X["x"] + rng.normal(size=400) > 0).astype(dtype).rename("y")
    for other in (y.sample(frac=1, random_state=0), y.sort_values()):
        assert passed_on(X, other)[1] == y.tolist()
        with pytest.raises(InputError, match="may have been reset"):
            passed_on(X[["x"]].loc[other.index].reset_index(drop=True), other)


def test_checked_labels_may_be_given_for_some_rows():
    answers = aligned({"X": TABLE, "true_labels": PART["x"]})["true_labels"]
    assert answers.fillna(-1).tolist() == [-1, 1, -1, 3, -1, 5]
