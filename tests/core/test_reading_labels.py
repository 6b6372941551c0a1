"""One reading of labels, in the library and in files: spellings, a chat model's dressing, markers and named classes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur import InputError
from demur._core.cells.spellings import match_answers, read_labels, same_names
from demur._core.labels import (
    answer_codes,
    codes_among,
    codes_of,
    encode_labels,
    encode_with_notices,
    per_row,
    shared_classes,
)

DRESSED = [
    "Dog.",
    "**Dog**",
    "*dog*",
    "__dog__",
    '"dog"',
    "'Dog'.",
    "\u201cDog.\u201d",
    "`dog`",
    "```\ndog\n```",
    "Label: dog",
    "**Label:** Dog",
    "**Answer**: **dog**.",
    "Final answer: DOG!",
    "The answer is dog.",
    "- dog",
    "## Dog",
    "[dog]",
    '["dog"]',
    "[[dog]]",
    "(dog)",
    "<answer>dog</answer>",
    "\\boxed{dog}",
    '{"label": "dog"}',
    '```json\n{\n  "label": "dog"\n}\n```',
    " dog\n",
    "dog,",
    "\uff44\uff4f\uff47",
    f"<think>{'It barks. ' * 50}</think>\n\nDog",
]


def classes_by_both_routes(labels, classes=None):
    """The classes that the library finds, which a file's reader must find too."""
    found = encode_labels(labels * 3, classes)[0].tolist()
    in_a_file = read_labels(labels * 3, classes=classes and list(map(str, classes)))[0]
    assert set(in_a_file) - {None} == set(map(str, found))
    return found


@pytest.mark.parametrize("cell", DRESSED)
def test_a_dressed_label_is_its_class(cell):
    assert classes_by_both_routes(["cat", "dog", cell, cell]) == ["cat", "dog"]
    assert codes_of("y_pred", [cell], np.array(["cat", "dog"])).tolist() == [1]
    assert match_answers([cell], ["cat", "dog"])[0].tolist() == ["dog"]


@pytest.mark.parametrize(
    "labels",
    [
        ["C", "C++", "C#"],
        ["A", "A+", "A-", "A*"],
        ["<5", ">5", "5", "-5", ".5"],
        ["*", "**", "***"],
        ["+", "-", "?"],
        ["(0, 10]", "[0, 10]", "(0, 10)"],
        ["NET", ".NET"],
        ["dog", "not dog", "dog?", "Food: dog"],
        ["1.1", "1.10", "007", "7"],
        ["NA", "EU", "APAC"],
        ["Na", "K", "Cl"],
        ["None", "Mild", "Severe"],
        ["none", "racism", "sexism"],
        ["missing", "bent", "scratched"],
        ["keep", "skip"],
        ["NA", "None"],
        ["fraud", "unlabelled"],
        [-1, 1],
        ["-1", "0", "+1"],
        [-1, 0],
        [-2, -1, 0, 1, 2],
        [*"abcdefghijklm", *"ABCDEFGHIJKLM"],
    ],
)
def test_real_classes_stay_apart(labels):
    assert classes_by_both_routes(labels) == sorted(labels)


@pytest.mark.parametrize(
    ("classes", "marker"),
    [
        ([0, 1], "NA"),
        ([0, 1], "None"),
        ([0, 1], -100),
        ([0, 1, 2], -1),
        ([1, 2, 3], -1),
        ([-1, 1], "NA"),
        ([-2, -1, 0, 1, 2], -99),
        ([False, True], "null"),
        (["cat", "dog"], -1),
        (["cat", "dog"], "NA"),
        (["cat", "dog"], "None"),
        (["NO", "YES"], "NA"),
        (["cat", "dog"], "**N/A**"),
        (["cat", "dog"], "Skipped"),
        (["cat", "dog"], "?"),
        (["cat", "dog"], "#N/A"),
    ],
)
def test_a_marker_is_no_label_and_is_reported(classes, marker):
    assert classes_by_both_routes([*classes, marker]) == classes
    _, codes, (notice,) = encode_with_notices([marker, *classes])
    assert codes.tolist() == [-1, *range(len(classes))]
    assert str(marker) in notice.message


@pytest.mark.parametrize("labels", [[-1, 0, 1], ["-1", "0", "1"], ["DE", "NA", "ZA"], ["1", "NA"], [-100, 0, 100]])
def test_what_may_be_a_class_or_a_marker_is_refused_until_named(labels):
    for read in (encode_labels, read_labels):
        with pytest.raises(InputError, match=r"--classes A,B,C, or classes="):
            read(labels)
    assert classes_by_both_routes(labels, labels) == sorted(labels)


def test_all_but_the_named_classes_is_no_label():
    labels = ["Dog.", "cat", "cat, dog", *(f"Sorry, {row} could be either" for row in range(30))]
    classes, codes = encode_labels(labels, ["dog", "cat", "bird"])
    assert (classes.tolist(), codes.tolist()) == (["cat", "dog"], [1, 0, *[-1] * 31])
    assert codes_among("y", labels, classes).tolist() == codes.tolist()
    assert codes_among("y", [True, False], np.array([0, 1])).tolist() == [1, 0]
    assert encode_labels([-1, 0, 1], [0, 1])[1].tolist() == [-1, 0, 1]


def test_named_classes_may_differ_only_in_case():
    assert encode_labels(["a", "A", "b", "B."], ["a", "A", "b"])[1].tolist() == [1, 0, 2, 2]


@pytest.mark.parametrize(
    ("classes", "message"),
    [(["cat", "dgo", "cow"], "some have 'dog'"), (["cat", "cat"], "each once"), (["cat"], "two"), ("cat", "a list")],
)
def test_a_slip_in_naming_the_classes_is_refused(classes, message):
    with pytest.raises(InputError, match=message):
        encode_labels(["cat", "dog", "cow"], classes)


def test_words_may_be_joined_in_any_way():
    assert classes_by_both_routes(["spam", "not_spam", "not_spam", "Not spam", "not-spam"]) == ["not_spam", "spam"]


def test_classes_keep_the_users_spelling_and_type():
    assert encode_labels(["Yes.", "No. "])[0].tolist() == ["No. ", "Yes."]
    assert encode_labels(np.array([0, 1, 2, -1]))[0].dtype.kind == "i"


def test_markers_among_answers_are_no_answer():
    assert answer_codes(["0", "NA", "1", "?", "Other.", "-1"], np.array(["0", "1"])).tolist() == [0, -1, 1, -2, 2, -1]
    with pytest.raises(InputError, match="-1"):  # coded as -1 and +1, where the labels are 0 and 1
        answer_codes([-1, 1], np.array([0, 1]))


def test_predictions_settle_whether_minus_one_is_a_class():
    scale, two = np.array([-1, 0, 1]), np.array([0, 1, 1])
    assert sorted(shared_classes(scale, [scale])[0]) == [-1, 0, 1]
    assert sorted(shared_classes(two, [scale])[0]) == [0, 1]
    assert sorted(shared_classes(np.array(["a", "b"]), [np.array(["A", "B."])])[0]) == ["a", "b"]
    with pytest.raises(InputError, match="classes="):
        shared_classes(scale, [two])


def test_names_are_merged_by_case_alone():
    names = pd.Series(["Ann", "ann", "Ann", "Ann.", "NA", None, 7], index=range(7, 0, -1))
    assert same_names(names).tolist() == ["Ann", "Ann", "Ann", "Ann.", "NA", None, 7]
    assert per_row("by", ["Ann", "ann", "Ann", "Bo"]).tolist() == ["Ann", "Ann", "Ann", "Bo"]
    assert per_row("groups", ["aB", "Ab"]).tolist() == ["aB", "Ab"]


@settings(max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(["cat", "Cat", "NA", "EU", "None", "-1", "0", "1", "2", "skip", "", *DRESSED[:4]])))
def test_labels_that_were_read_are_read_the_same_again(labels):
    try:
        once, _ = read_labels(labels)
    except InputError:
        return
    assert read_labels(once)[0].tolist() == once.tolist()
