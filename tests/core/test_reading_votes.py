"""Votes as they come in Python: in lists, as tallies, by annotator, and with markers for no vote."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from voting import CLASSES, crowd

import demur
from demur._core.cells.lists import list_in
from demur._core.votes import table_of

DATA = crowd(300, 0, answered=0.7)
FULL = crowd(300, 1).votes
LISTS = [row.dropna().tolist() for _, row in DATA.votes.iterrows()]
TALLIES = pd.DataFrame({name: (DATA.votes == name).sum(axis=1) for name in CLASSES})


@pytest.mark.parametrize(
    "votes",
    [
        LISTS,
        pa.array(LISTS),
        pd.DataFrame({"votes": LISTS}),
        pd.Series(map(json.dumps, LISTS)),
        ["|".join(votes) for votes in LISTS],
        [", ".join(votes).replace("dog", "Dog", 1).replace("Dog", "dog", row % 9) for row, votes in enumerate(LISTS)],
    ],
    ids=["ragged", "arrow", "frame", "json", "bars", "commas"],
)
def test_every_vote_in_a_list_counts(votes):
    table = table_of(demur.Votes(votes))
    assert table.is_crowd
    assert table.tally(table.weight).tolist() == TALLIES.to_numpy().tolist()


def test_tallies_keep_their_items_and_name_their_classes():
    votes = demur.Votes.from_tallies(TALLIES.set_axis(range(5, 305)).rename(columns={"bird": "NA"}).replace(0, np.nan))
    table = table_of(votes)
    assert (votes.items[0], table.classes.tolist()) == (5, ["NA", "cat", "dog"])
    assert table.tally(table.weight).tolist() == TALLIES.to_numpy().tolist()


@given(st.lists(st.text(), max_size=5))
def test_a_list_is_read_back_however_it_was_written(names):
    assert list_in(json.dumps(names)) == list_in(str(names)) == list_in(str(np.array(names, dtype=object))) == names


def test_each_annotators_series_is_matched_by_item():
    votes = demur.Votes({name: own.dropna().sample(frac=1, random_state=0) for name, own in FULL.items()})
    assert table_of(votes).same_votes(table_of(demur.Votes(FULL.loc[votes.items])))


def test_spellings_of_a_name_are_one_annotator():
    votes = demur.Votes.from_long([0, 1, 2, 0], ["Ann", "ann ", "Ann", "Anna"], ["x", "y", "x", "y"])
    assert table_of(votes).annotators.tolist() == ["Ann", "Anna"]


def rules(*, one_sided):
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=(300, 1))
    labels = np.arange(6) % 2 if one_sided else true ^ (rng.random((300, 6)) < 0.1)
    return np.where(rng.random((300, 6)) < np.where(labels == true, 0.4, 0.1), labels, -1)


@pytest.mark.parametrize(
    ("votes", "classes"),
    [
        (rules(one_sided=True), [0, 1]),
        (rules(one_sided=False), [0, 1]),
        (DATA.votes.fillna("NA"), ["bird", "cat", "dog"]),
        (
            crowd(300, 2, answered=0.5).votes.replace({"cat": "DE", "dog": "FR", "bird": "UK"}).fillna("NA"),
            ["DE", "FR", "UK"],
        ),
        (FULL.replace({"cat": "EU", "dog": "APAC", "bird": "NA"}), ["APAC", "EU", "NA"]),
        (FULL.replace({"cat": -1, "dog": -1, "bird": 1}), [-1, 1]),
    ],
)
def test_a_marker_is_a_class_only_if_it_behaves_as_one(votes, classes):
    assert table_of(demur.Votes(votes)).classes.tolist() == classes


@pytest.mark.parametrize("names", [["NA", "north", "south"], [-1, 0, 1], ["N/A", "no", "yes"]])
def test_a_marker_that_annotators_agree_on_is_never_dropped_unasked(names):
    votes = FULL.map(dict(zip(CLASSES, names, strict=True)).get)
    with pytest.raises(demur.InputError, match="name the classes"):
        demur.Votes(votes)
    assert len(table_of(demur.Votes(votes, classes=names))) == FULL.size


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: demur.Votes(TALLIES), "from_tallies"),
        (lambda: demur.Votes.from_tallies(TALLIES / 4), "no number of votes"),
        (lambda: demur.Votes.from_tallies(-TALLIES), "no number of votes"),
        (lambda: demur.Votes.from_tallies(TALLIES * 10**9), "past the limit"),
        (lambda: demur.Votes(pd.Series([[["a"], "b"], ["a"]])), "only plain values"),
        (lambda: demur.Votes({"a": [0, 1], "b": [0, 0]}), "a series for each annotator"),
        (lambda: demur.Votes({"a": pd.Series([0, 1], [7, 7]), "b": pd.Series([0])}), "each item once"),
    ],
)
def test_what_cannot_be_read_is_refused(call, message):
    with pytest.raises(demur.InputError, match=message):
        call()
