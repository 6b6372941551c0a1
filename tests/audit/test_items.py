"""Which rows are the same item."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import demur
from demur.audit.detectors import Screening
from demur.audit.detectors.items import sharing_answers
from demur.audit.detectors.near_copies import find_copies
from demur.scoring.features import as_table

TEXTS = [f"the parcel number {number} never came" for number in range(100)]


def screening(X, given=None):
    table = as_table(X)
    given = np.arange(table.shape[0]) % 2 if given is None else np.asarray(given)
    return Screening(table=table, given=given, classes=np.arange(2))


def items(X, given=None):
    return find_copies(screening(X, given)).per_row["item"].tolist()


def test_rows_that_are_equal_by_chance_are_not_one_item():
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({"age": rng.integers(20, 80, 500), "shape": rng.choice(list("abcd"), 500)})
    assert patients.duplicated().sum() > 100
    assert items(patients, np.zeros(500, int)) == list(range(500))
    assert items(sparse.csr_array(rng.integers(2, size=(50, 3))), np.zeros(50, int)) == list(range(50))


def test_equal_texts_are_one_item_unless_they_say_next_to_nothing():
    texts = [*TEXTS, "The parcel number 3  never came", "ok", "ok", "", "", "the parcel number 4.5 never came"]
    assert items(texts)[100:] == [3, 101, 102, 103, 104, 105]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("No description provided", [0, 1]),
        ("This comment has been removed by a moderator.", [0, 0, 0]),
        ("Für diesen Artikel liegt leider keine Beschreibung vor", [0, 1, 1] * 3),
        ("siehe das Bild", [0] * 30),
    ],
)
def test_a_placeholder_text_is_not_one_item(text, labels):
    X = pd.DataFrame({"text": TEXTS + [text] * len(labels)})
    given = [0, 1] * 50 + labels
    assert items(X, given) == sharing_answers(screening(X, given)).tolist() == list(range(len(X)))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("no money came out of the machine", [0, 1]),
        ("reset my password", [0] * 9 + [1]),
        ("You have won a prize, so call us now to claim it", [1] * 40),
    ],
)
def test_a_text_that_is_often_repeated_can_be_one_item(text, labels):
    assert set(items(TEXTS + [text] * len(labels), [0, 1] * 50 + labels)[100:]) == {100}


def test_items_that_were_all_labelled_several_times_are_no_placeholders():
    assert items(TEXTS * 6, np.random.default_rng(0).integers(2, size=600)) == list(range(100)) * 6


def test_rows_of_gaps_or_of_a_stand_in_value_are_not_one_item():
    X = np.random.default_rng(0).normal(size=(200, 8))
    X[:3], X[3:15], X[199] = np.nan, -999, X[50]
    assert items(X) == [*range(199), 50]


@pytest.mark.parametrize(
    "column",
    [
        [f"t{number * 7919 % 1000}" for number in range(102)],
        [*range(100), 0, 1],
        ["train"] * 100 + ["test"] * 2,
        pd.date_range("2024-01-01", periods=102),
    ],
    ids=["ID", "row number", "split", "date"],
)
def test_where_and_when_a_row_was_written_does_not_count(column):
    X = pd.DataFrame({"text": [*TEXTS, TEXTS[8], "The parcel, number 9, never came!"], "place": column})
    assert items(X) == [*range(100), 8, 9]


def test_an_item_is_in_one_fold_and_only_its_equal_rows_with_one_label_share_an_answer():
    rows = screening([*TEXTS, TEXTS[2], TEXTS[4], TEXTS[6] + "?"])
    found = find_copies(rows)
    assert found.per_row["item"][100:].tolist() == found.links.clusters[100:].tolist() == [2, 4, 6]
    assert sharing_answers(rows)[100:].tolist() == [2, 101, 102]


def test_near_copies_of_training_rows_are_found_with_the_labels():
    rng = np.random.default_rng(0)
    train, y_train = rng.normal(size=(400, 6)), rng.integers(2, size=400)
    test = np.vstack([train[:5], train[5:80] + 0.01 * rng.normal(size=(75, 6)), rng.normal(size=(40, 6))])
    y = np.r_[y_train[:80], rng.integers(2, size=40)]
    assert np.flatnonzero(demur.seen_in_training(test, train)).tolist() == list(range(5))
    assert np.flatnonzero(demur.seen_in_training(test, train, y=y, y_train=y_train)).tolist() == list(range(80))
    assert demur.seen_in_training(sparse.csr_array(test), sparse.csr_array(train)).sum() == 5


def test_copies_within_the_test_rows_were_not_seen_in_training():
    test = pd.DataFrame({"text": [TEXTS[99], TEXTS[99], TEXTS[0]], "prediction": 1}, index=[7, 7, 3])
    assert demur.seen_in_training(test, pd.DataFrame({"text": TEXTS[:99]})).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (np.ones((5, 2)), {}, "same features"),
        (pd.DataFrame({"a": [1]}), {}, "no feature column in common"),
        (np.ones((5, 3)), {"y": [0] * 4}, "both y and y_train"),
    ],
)
def test_tables_that_cannot_be_compared_are_refused(train, options, message):
    with pytest.raises(demur.InputError, match=message):
        demur.seen_in_training(np.ones((4, 3)), train, **options)
