"""Rows of no class are told from rows with a wrong label."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

import demur
from demur.audit.detectors import Screening, outliers
from demur.audit.detectors.near_copies import find_copies
from demur.scoring.features import as_table

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

STRAYS = 24
DETECTED = ["outlier_score", "outlier", "copy_group"]


def blobs(rows=800, shares=(0.6, 0.3, 0.1), draw="standard_normal", *, strays=0, seed=0):
    """The first rows are strays. Their labels are drawn anew, like 15% of the others."""
    rng = np.random.default_rng(seed)
    true = rng.choice(len(shares), rows, p=shares)
    spread = getattr(rng, draw)((rows, 8)) if isinstance(draw, str) else draw(rng, true)
    X = 5 * np.eye(8)[true] + spread
    X[:strays] = 8 * rng.normal(size=(strays, 8))
    given = np.where((rng.random(rows) < 0.15) | (np.arange(rows) < strays), rng.permutation(true), true)
    true[:strays] = -1
    return X, given, true


def audited(X, given, **options):
    return demur.estimate_noise(X, given, scorer=LinearDiscriminantAnalysis(), random_state=0, **options)


def detected(X, given, scores):
    screening = Screening(
        table=as_table(X), given=given, classes=np.arange(scores.shape[1]), scores=scores, seeks_outliers=True
    )
    return outliers.find_outliers(find_copies(screening)).per_row


@pytest.fixture(scope="module")
def with_strays():
    X, given, true = blobs(strays=STRAYS)
    return X, given, true, demur.estimate_noise(X, given, random_state=0)


def test_scattered_rows_are_flagged_and_wrong_labels_are_not(with_strays):
    _, given, true, found = with_strays
    rows = found.rows_frame()
    assert roc_auc_score(true[given != true] < 0, rows["outlier_score"][given != true]) > 0.98
    assert rows["outlier"][:STRAYS].mean() > 0.8
    assert rows["outlier"][STRAYS:].sum() <= 2
    assert f"{rows['outlier'].sum()} rows seem to belong to none" in " ".join(str(found).split())


def test_a_far_clump_with_any_labels_does_not_vouch_for_itself():
    X, given, _ = blobs(strays=STRAYS)
    X[:STRAYS] = X[:STRAYS] / 8 - 6
    assert demur.estimate_noise(X, given, random_state=0).rows_frame()["outlier"][:STRAYS].mean() > 0.8


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"draw": lambda rng, true: rng.standard_t(2, (len(true), 8))},
        {"draw": lambda rng, true: rng.lognormal(size=(len(true), 8))},
        {"draw": lambda rng, true: rng.normal(size=(len(true), 8)) * np.where(true == 2, 2.5, 1)[:, None]},
        {"draw": lambda rng, true: rng.random((len(true), 8)) < [0.5, 0.1, 0.02, 0, 0, 0, 0, 0]},
        {"shares": (0.6, 0.37, 0.02, 0.007, 0.003)},
    ],
    ids=["normal", "heavy tails", "skewed", "a scattered class", "discrete", "small classes"],
)
def test_a_table_without_such_rows_has_almost_no_flags(options):
    flags = [audited(*blobs(**options, seed=seed)[:2]).rows_frame()["outlier"] for seed in range(3)]
    assert np.mean(flags) <= 0.003


def test_among_many_classes_a_near_one_is_found_by_its_labels_fitting_nothing():
    rng = np.random.default_rng(0)
    true = rng.integers(21, size=1500)
    X = 4.5 * np.eye(21)[true] + rng.normal(size=(1500, 21))
    given = np.where(true == 20, rng.integers(20, size=1500), true)
    flags = detected(X, given, softmax(2 * X[:, :20], axis=1))["outlier"]
    assert flags[true == 20].mean() > 0.3
    assert flags[true < 20].sum() <= 0.25 * flags.sum()


@pytest.mark.parametrize("most_rows_for_pieces", [20_000, 0])
def test_texts_in_another_language_are_flagged_and_empty_ones_are_unknown(most_rows_for_pieces, monkeypatch):
    monkeypatch.setattr(outliers, "_MOST_ROWS_FOR_PIECES", most_rows_for_pieces)
    rng = np.random.default_rng(0)
    given = rng.integers(3, size=500)
    texts = [" ".join(f"{'abc'[k]}{word}" for word in rng.integers(40, size=10)) for k in given]
    texts[:10] = [" ".join(f"zq{word}" for word in rng.integers(10**6, size=8)) for _ in range(10)]
    texts[10:12] = ["", None]
    scores = np.where(np.arange(500)[:, None] < 12, 1 / 3, 0.05 + 0.85 * np.eye(3)[given])
    found = detected(pd.DataFrame({"text": texts}), given, scores)
    assert np.flatnonzero(found["outlier"]).tolist() == list(range(10))
    assert np.flatnonzero(np.isnan(found["outlier_score"])).tolist() == [10, 11]


def test_in_a_large_table_a_small_cluster_of_a_class_is_not_flagged(monkeypatch):
    monkeypatch.setattr(outliers, "_MOST_PAIRS", 5e5)
    X, given, true = blobs(10_000, strays=STRAYS)
    scores = 0.05 + 0.85 * softmax(3 * X[:, :3], axis=1)
    scores[:STRAYS] = 1 / 3
    X[np.flatnonzero(true == 0)[:40], 4:] += 10
    flags = detected(X, given, scores)["outlier"]
    assert flags[:STRAYS].mean() > 0.8
    assert flags[STRAYS:].sum() <= 3


def test_scores_alone_give_what_they_can(with_strays):
    _, given, _, found = with_strays
    rows = demur.estimate_noise_from_scores(found.scores, given).rows_frame()
    np.testing.assert_allclose(rows["outlier_score"], 1 - found.scores.max(axis=1))
    assert rows[["outlier", "copy_group"]].isna().all(axis=None)
    of_two = demur.estimate_noise_from_scores(found.scores[:, 0], given == 0)
    for blind in (of_two, demur.estimate_noise(None, given)):
        assert blind.rows_frame()[DETECTED].isna().all(axis=None)


def test_the_columns_are_saved(with_strays, tmp_path):
    found = with_strays[3]
    demur.save(found, tmp_path / "audit.demur")
    pd.testing.assert_frame_equal(demur.load(tmp_path / "audit.demur").rows_frame(), found.rows_frame())


def test_votes_with_features_have_the_columns_too(with_strays):
    X, given, _, _ = with_strays
    votes = pd.DataFrame({"a": given, "b": given, "c": np.roll(given, 1)})
    found = demur.combine_votes(votes, X, random_state=0).estimate
    assert found.rows_frame()["outlier"][:STRAYS].mean() > 0.7


def test_a_review_learns_from_none_of_these(with_strays):
    X, given, true, found = with_strays
    review = demur.Review(X, given, start=found, checkers_right=True, random_state=0)
    told = np.r_[0:5, 100:140]
    review.answer(told, ["other" if k < 0 else k for k in true[told]])
    rows = review.estimate.rows_frame()
    assert rows["outlier"][told].tolist() == (true[told] < 0).tolist()
    assert (review.probabilities[5:STRAYS].sum(axis=1) < 0.5).mean() > 0.6
    assert (rows["outlier_score"] > found.rows_frame()["outlier_score"])[5:STRAYS].all()
    assert rows["outlier"][STRAYS:].sum() <= 3
