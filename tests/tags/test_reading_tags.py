import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import train_test_split
from tagging import tagged

import demur
from demur import InputError, Tags
from demur._core.labels import encode_labels
from demur._core.tags import answer_text, bits_of, codes_of_bits, tag_code

LISTS = [["a", "b"], [], ["b"], ["a"], ["a", "b"]]
MARKS = np.array([[1, 1], [0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.mark.parametrize(
    "table",
    [
        LISTS,
        [set(row) for row in LISTS],
        pd.Series(LISTS).to_frame(),
        pl.Series(LISTS),
        [str(row) for row in LISTS],
        *([sign.join(row) for row in LISTS] for sign in ("|", "; ", ",", " ", "/", " + ", "::", "\n", " and ")),
        ["a|b", None, "B ", "**a**", "b|a|a|"],
        ["a|b", "None", "b", "a|N/A", "a | b"],
        pd.DataFrame(MARKS, columns=["a", "b"]),
        pd.DataFrame(np.where(MARKS, 1, np.nan), columns=["a", "b"]),
        pd.DataFrame(np.where(MARKS, "Yes", "no"), columns=["a", "b"]),
        pd.DataFrame(np.where(MARKS, "x", None), columns=["a", "b"]),
        pl.DataFrame(MARKS.astype(bool), schema=["a", "b"]),
    ],
)
def test_every_spelling_gives_the_same_tags(table):
    assert Tags(table).to_lists() == LISTS


@pytest.mark.parametrize("marks", [MARKS, MARKS.tolist(), sparse.csr_array(MARKS)])
def test_an_array_takes_its_names_from_classes(marks):
    assert Tags(marks, classes=["a", "b"]).to_lists() == LISTS


@pytest.mark.parametrize(
    "cells",
    [
        ["Health, safety", "Toys"],
        ["cat/kitten", "dog/puppy", "cat"],
        ["late fee", "late refund", "fee refund"],
        ["C++", "C#", "C"],
        ["org:founder", "org:parent", "per:parent"],
        ["1.5", "1", "5"],
    ],
)
def test_a_sign_within_a_name_parts_nothing(cells):
    assert Tags(cells).to_lists() == [[cell] for cell in cells]


def test_numbered_tags_are_not_taken_for_marks():
    assert Tags([[0, 2], [1], []]).to_lists() == [[0, 2], [1], []]


def test_named_tags_keep_their_order_and_leave_out_the_rest():
    tags = Tags(["b|junk", "a"], classes=["never", "b", "a"])
    assert tags.to_frame().to_dict("list") == {"never": [False, False], "b": [True, False], "a": [False, True]}
    assert "junk" in tags.notices[0].message


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (pd.DataFrame({"a": [1, 0.4], "b": [0, 1]}), "0.4 at position 1"),
        (pd.DataFrame({"first": ["a", "b"], "second": ["b", None]}), "one list"),
        (pd.DataFrame({"a": [1, "?"], "b": [0, 1]}), "position 1"),
        ([[["a"]], ["b"]], "not a tag"),
        ("a|b", "a list of tags for each row"),
        ([], "a list of tags for each row"),
    ],
)
def test_what_is_not_tags_is_refused(table, complaint):
    with pytest.raises(InputError, match=complaint):
        Tags(table)


def test_tags_split_as_labels_do():
    X, _, tags = tagged(0, 40)
    tags = Tags(tags.to_frame())
    X_train, _, train, _ = train_test_split(X, tags, random_state=0)
    pd.testing.assert_frame_equal(train.to_frame(), tags.to_frame().loc[X_train.index])


@given(st.lists(st.text("ab|,;?[]\"' none", min_size=1), min_size=1, max_size=70, unique=True), st.data())
def test_an_answer_is_read_back_whatever_the_tags_are_called(names, data):
    code = data.draw(st.integers(0, 2 ** len(names) - 1))
    assert tag_code(answer_text(code, names), names) == code
    assert codes_of_bits(bits_of([code], len(names))) == [code]


def test_a_typed_answer_may_name_a_tag_with_a_sign_in_it():
    names = ["Health, safety", "a", "b"]
    assert [tag_code(text, names) for text in ("health, safety", "Health, safety | a", "a, b", "a b")] == [1, 3, 6, 6]
    with pytest.raises(InputError, match="'helth' is not a tag"):
        tag_code("a; helth", names)


@pytest.mark.parametrize("sign", ["|", ";", ", ", "/", " ", "+", " & ", "::", "\t", " and "])
def test_labels_that_look_like_tags_are_sent_to_tags(sign):
    labels = [sign.join(tags) for tags in ("a", "b", "c", "d", "ab", "ac", "bd", "cd", "abd")] * 3
    with pytest.raises(InputError, match=r"demur.Tags.*--tags"):
        encode_labels(labels)


def test_so_are_tags_that_never_come_alone():
    with pytest.raises(InputError, match="--tags"):
        encode_labels(["a|b", "b|c", "a|c|d", "c|d", "b|d|e", "d|e"] * 3)


@pytest.mark.parametrize(
    "classes",
    [
        ["Health, safety", "Toys", "N/A"],
        ["cat/kitten", "dog/puppy", "cat", "kitten"],
        ["north", "south", "east", "west", "north east", "north west", "south east", "south west"],
        ["1", "2", "3", "4", "5", "1-2", "2-3", "3-4", "4-5", "1-5"],
        ["sport|golf", "sport|tennis", "sport|tennis|grass", "art|film", "art|film|short", "art|opera"],
    ],
)
def test_classes_that_are_written_with_a_sign_stay_classes(classes):
    assert len(encode_labels(classes * 3, None)[0]) == len(set(classes) - {"N/A"})


@pytest.mark.parametrize(
    "use",
    [
        lambda X, y: demur.RejectSVC().fit(X, y),
        lambda X, y: demur.NoiseAwareSVC().fit(X, y),
        lambda X, y: demur.NoiseAwareClassifier(noise=None, cv=2).fit(X, y).estimate_shares(X),
        lambda X, y: demur.compare(y, y, y),
        lambda X, y: demur.metrics.f1_score(y, y),
        lambda X, y: demur.combine_votes(y),
        lambda X, y: demur.estimate_noise(X, y, trusted_labels=["refund"]),
        lambda X, y: demur.Review(X, y, ordered=True),
        *(
            lambda X, y, name=name: getattr(demur.Review(None, y), name)()
            for name in ("mean", "precision", "agreement")
        ),
        lambda X, y: demur.NoiseAwareClassifier(rule=demur.rules.MinMax()).fit(X, y),
    ],
)
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_what_takes_one_label_a_row_says_so(use):
    X, _, tags = tagged(0, 60)
    with pytest.raises(InputError, match="one label a row"):
        use(X, tags)
