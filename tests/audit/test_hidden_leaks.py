"""Near-copies, votes and drift, each beside ordinary data that must pass."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from simulated import codes

from demur import estimate_noise
from demur._core.threads import thread_map
from demur.audit.detectors.drift import drift_notices
from demur.audit.detectors.leaks import find_leaks
from demur.audit.detectors.near_copies import linked_rows, near_copies_left_apart
from demur.scoring.features import as_table, row_hashes
from demur.scoring.folds import Links

RNG = np.random.default_rng(0)
ROWS = 1_200
TRUE = (RNG.random(ROWS) < 0.4).astype(int)
GIVEN = TRUE ^ (RNG.random(ROWS) < np.where(TRUE, 0.25, 0.15))
X = RNG.normal(size=(ROWS, 6)) + 3.5 * np.eye(6)[TRUE]
FRAME = pd.DataFrame(X).add_prefix("x")
ITEM = np.arange(ROWS) // 3
JITTERED = X[ITEM] + RNG.normal(0, 0.01, X.shape)
TEXTS = np.array([" ".join(f"w{word}" for word in RNG.integers(500, size=9)) for _ in range(400)])[ITEM]
BAG = sparse.random(400, 20_000, 0.001, format="csr", random_state=0)[ITEM]
COPIES = {
    "jitter": JITTERED,
    "two loose columns": np.column_stack([JITTERED, RNG.random((ROWS, 2))]),
    "embeddings": RNG.normal(size=(400, 200))[ITEM] + RNG.normal(0, 0.3, (ROWS, 200)),
    "another time": pd.DataFrame({"text": TEXTS, "seconds": RNG.random(ROWS)}),
    "another word": [f"{text} n{row}" for row, text in enumerate(TEXTS)],
    "sparse": sparse.diags(RNG.uniform(0.9, 1.1, ROWS)) @ BAG,
}
SQUARE = RNG.random((ROWS, 2))
LATTICE = RNG.integers(3, size=(ROWS, 6))
ORDINARY = {
    "noisy": (X, GIVEN),
    "a chessboard": (SQUARE, (8 * SQUARE).astype(int).sum(axis=1) % 2),
    "discrete": (np.column_stack([LATTICE, SQUARE[:, 0]]), (LATTICE.sum(axis=1) > 6).astype(int)),
    "exact copies": (X[ITEM], GIVEN[ITEM]),
    "close rows with labels of their own": (JITTERED, TRUE[ITEM] ^ (SQUARE[:, 0] < 0.2)),
}


@pytest.mark.parametrize("form", COPIES)
def test_near_copies_share_a_cluster_but_are_not_copies(form):
    links, (notice,) = linked_rows(as_table(COPIES[form]), GIVEN[ITEM], None)
    assert np.mean(np.ptp(links.clusters.reshape(-1, 3), axis=1) == 0) > 0.97
    assert links.clusters.max() > 380
    assert links.copies.max() == ROWS - 1
    assert "--group" in notice.message


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_rows_are_left_alone(form):
    features, labels = ORDINARY[form]
    links, notices = linked_rows(as_table(features), labels, None)
    assert notices == []
    assert_array_equal(links.clusters, links.copies)


def test_a_search_by_trees_finds_them_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr("demur.audit.detectors.near_copies._MOST_DISTANCES", 1e5)
    alone, _ = linked_rows(as_table(JITTERED), GIVEN[ITEM], None)
    with thread_map(3) as run:
        together, _ = linked_rows(as_table(JITTERED), GIVEN[ITEM], None, run=run)
    assert_array_equal(together.clusters, alone.clusters)
    assert np.mean(np.ptp(alone.clusters.reshape(-1, 3), axis=1) == 0) > 0.97


def test_a_sample_gets_a_warning_unless_its_groups_hold_the_copies():
    table = as_table(JITTERED)
    hashes = row_hashes(table)
    (notice,) = near_copies_left_apart(table, GIVEN[ITEM], Links.find(hashes, None), ignored=[])
    assert "not kept in one fold" in notice.message
    assert near_copies_left_apart(table, GIVEN[ITEM], Links.find(hashes, ITEM), ignored=[]) == []


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_near_copies_neither_hide_mistakes_nor_narrow_the_interval():
    found = estimate_noise(JITTERED, GIVEN[ITEM], random_state=0)
    once = estimate_noise(X[:400], GIVEN[:400], random_state=0)
    assert "near_copies" in codes(found)
    assert found.wrong_share == pytest.approx(np.mean(GIVEN[:400] != TRUE[:400]), abs=0.04)
    assert np.ptp(found.wrong_share_interval) > 0.7 * np.ptp(once.wrong_share_interval)


VOTES = TRUE[:, None] ^ (RNG.random((ROWS, 3)) < 0.25)
MAJORITY = (VOTES.sum(axis=1) > 1).astype(int)


def leaks_with(columns, labels, classes):
    return find_leaks(FRAME.join(pd.DataFrame(columns)), labels, np.array(classes))


@pytest.mark.parametrize("values", [["no", "yes"], ["NO ", "Yes"], [0, 1], [2, 1], ["b", "a"]])
def test_votes_that_decide_the_label_are_named_however_they_are_written(values):
    columns = dict(zip("abc", np.array(values)[VOTES].T, strict=True))
    assert leaks_with(columns, MAJORITY, ["no", "yes"]) == {"vote_columns": ["a", "b", "c"]}


def test_flags_that_are_only_signs_of_the_label_are_left_alone():
    assert leaks_with(dict(zip("abc", VOTES.T, strict=True)), TRUE, [0, 1]) == {}


def test_one_other_label_is_named_by_its_values_or_its_name():
    pets = np.array(["cat", "dog"])
    assert leaks_with({"a": pets[VOTES[:, 0]]}, TRUE, pets) == {"other_labels": ["a"]}
    assert leaks_with({"model_pred": VOTES[:, 0]}, TRUE, [0, 1]) == {"other_labels": ["model_pred"]}
    assert leaks_with({"a": pets[LATTICE[:, 0] % 2]}, TRUE, pets) == {}


ROW = np.arange(ROWS)
ORIGINS = {
    "day": pd.date_range("2021-01-01", periods=ROWS),
    "counter": ROW // 12,
    "lot": [f"k{row // 120}" for row in ROW],
}


@pytest.mark.parametrize("name", ORIGINS)
@pytest.mark.parametrize("labels", [np.where(ROW < 840, TRUE, 0), TRUE ^ (ROW >= 960)], ids=["stops", "flips"])
def test_drift_is_named(name, labels):
    (notice,) = drift_notices(FRAME.assign(**{name: ORIGINS[name]}), labels, np.arange(2))
    assert f"'{name}'" in notice.message


def test_seasons_and_honest_categories_are_no_drift():
    true = (SQUARE[:, 0] < 0.5 + 0.45 * np.sin(ROW / 100)).astype(int)
    seasonal = FRAME.assign(x0=X[:, 5] + 2 * true, x5=0, day=ORIGINS["day"])
    assert drift_notices(seasonal, true ^ (SQUARE[:, 1] < 0.1), np.arange(2)) == []
    colours = FRAME.assign(colour=np.array(list("rgb"))[LATTICE[:, 0]])
    assert drift_notices(colours, TRUE * (LATTICE[:, 0] > 0), np.arange(2)) == []
