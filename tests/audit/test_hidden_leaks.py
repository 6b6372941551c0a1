"""Near-copies, votes and drift, each beside ordinary data that must pass."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from simulated import codes
from sklearn.linear_model import LogisticRegression

from demur import estimate_noise
from demur._core.threads import thread_map
from demur.audit import scores
from demur.audit.detectors import Screening
from demur.audit.detectors.drift import find_drift
from demur.audit.detectors.leaks import leaking_columns
from demur.audit.detectors.near_copies import find_copies
from demur.scoring.features import as_table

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


def copies_in(features, labels, **options):
    found = find_copies(Screening(table=as_table(features), given=labels, classes=np.arange(2), **options))
    return found.links, list(found.notices)


def drift_in(frame, labels):
    return list(find_drift(Screening(table=frame, given=labels, classes=np.arange(2))).notices)


@pytest.mark.parametrize("form", COPIES)
def test_near_copies_share_a_cluster_but_are_not_copies(form):
    links, (notice,) = copies_in(COPIES[form], GIVEN[ITEM])
    assert np.mean(np.ptp(links.clusters.reshape(-1, 3), axis=1) == 0) > 0.97
    assert links.clusters.max() > 380
    assert links.copies.max() == ROWS - 1
    assert "--group" in notice.message


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_rows_are_left_alone(form):
    features, labels = ORDINARY[form]
    links, notices = copies_in(features, labels)
    assert notices == []
    assert_array_equal(links.clusters, links.copies)


def test_a_search_by_trees_finds_them_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr("demur.audit.detectors.near_copies._MOST_DISTANCES", 1e5)
    alone, _ = copies_in(JITTERED, GIVEN[ITEM])
    with thread_map(3) as run:
        together, _ = copies_in(JITTERED, GIVEN[ITEM], run=run)
    assert_array_equal(together.clusters, alone.clusters)
    assert np.mean(np.ptp(alone.clusters.reshape(-1, 3), axis=1) == 0) > 0.97


def test_a_sample_gets_a_warning_unless_its_groups_hold_the_copies():
    _, (notice,) = copies_in(JITTERED, GIVEN[ITEM], is_sample=True)
    assert "not kept in one fold" in notice.message
    assert copies_in(JITTERED, GIVEN[ITEM], is_sample=True, groups=ITEM)[1] == []


def test_huge_numbers_and_empty_columns_hide_no_copies():
    odd = np.column_stack([JITTERED, np.full(ROWS, np.nan), np.where(ITEM == 5, 1e300, 0), np.full(ROWS, np.inf)])
    links, _ = copies_in(odd, GIVEN[ITEM])
    assert np.mean(np.ptp(links.clusters.reshape(-1, 3), axis=1) == 0) > 0.97


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_a_new_detector_gives_the_scored_rows_a_column(monkeypatch):
    def find_doubt(screening):
        return replace(screening, per_row={**screening.per_row, "doubt": 1 - screening.scores.max(axis=1)})

    monkeypatch.setattr(scores, "DETECTORS", [*scores.DETECTORS, (find_doubt, "scores")])
    found = estimate_noise(X[:200], GIVEN[:200], scorer=LogisticRegression(), random_state=0)
    assert_array_equal(found._rows.extra["doubt"], 1 - found.scores.max(axis=1))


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
    return leaking_columns(FRAME.join(pd.DataFrame(columns)), labels, np.array(classes))


@pytest.mark.parametrize("values", [["no", "yes"], ["NO ", "Yes"], [0, 1], [2, 1], ["b", "a"]])
def test_votes_that_decide_the_label_are_named_however_they_are_written(values):
    columns = dict(zip("abc", np.array(values)[VOTES].T, strict=True))
    assert leaks_with(columns, MAJORITY, ["no", "yes"]) == {"together": ["a", "b", "c"]}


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
    (notice,) = drift_in(FRAME.assign(**{name: ORIGINS[name]}), labels)
    assert f"'{name}'" in notice.message


def test_seasons_and_honest_categories_are_no_drift():
    true = (SQUARE[:, 0] < 0.5 + 0.45 * np.sin(ROW / 100)).astype(int)
    seasonal = FRAME.assign(x0=X[:, 5] + 2 * true, x5=0, day=ORIGINS["day"])
    assert drift_in(seasonal, true ^ (SQUARE[:, 1] < 0.1)) == []
    colours = FRAME.assign(colour=np.array(list("rgb"))[LATTICE[:, 0]])
    assert drift_in(colours, TRUE * (LATTICE[:, 0] > 0)) == []
