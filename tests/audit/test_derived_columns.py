"""Columns that were made from the label are left out. The same columns, made from the true class, stay."""

import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from simulated import codes
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import demur
from demur._core.own_columns import own_columns
from demur.audit.detectors import Screening
from demur.audit.detectors.leaks import find_leaks, leaking_columns

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

RNG = np.random.default_rng(0)
ROWS = 900
TRUE = RNG.choice(3, ROWS, p=[0.45, 0.35, 0.2])
GIVEN = np.where(RNG.random(ROWS) < np.array([0.15, 0.25, 0.2])[TRUE], (TRUE + RNG.integers(1, 3, ROWS)) % 3, TRUE)
NOISE = pd.DataFrame(RNG.normal(size=(ROWS, 3))).add_prefix("x")
CLEAR = NOISE + 4 * np.eye(3)[TRUE]
WEAK = NOISE + 0.7 * np.eye(3)[TRUE]
CHANCE = RNG.random(ROWS)
REASONS = RNG.choice(["late", "lost", "rude"], ROWS)
WORDS = np.array(["p", "q", "r"])

# These are known by their form.
EXACT = {
    "a reason": lambda y: {"a": np.where(y == 0, REASONS, None)},
    "a reason now and then": lambda y: {"a": np.where((y == 1) & (CHANCE < 0.25), REASONS, "-")},
    "a note": lambda y: {"a": np.where(y == 2, [f"we refused order {row} as it came late" for row in range(ROWS)], "")},
    "an amount": lambda y: {"a": np.where(y == 0, CHANCE, np.nan)},
    "a date": lambda y: {"a": pd.Series(pd.to_datetime(CHANCE * 1e4, unit="D")).where(y == 0)},
    "one-hot columns": lambda y: pd.get_dummies(y, prefix="is"),
    "all but one of those": lambda y: pd.get_dummies(WORDS[y], drop_first=True).replace({True: "yes", False: "no"}),
}
# These are known only by following the mistakes.
FOLLOWING = {
    "an amount or 0": lambda y: {"a": (y == 0) * (CHANCE < 0.4) * CHANCE},
    "a flag for one class": lambda y: {"a": y == 2},
    "a coarser label": lambda y: {"a": WORDS[y // 2]},
    "an edited twin": lambda y: {"a": WORDS[(y + (CHANCE < 0.03)) % 3]},
    "a reason under two labels": lambda y: {"a": np.where(y > 0, REASONS, None)},
    "a score": lambda y: {"a": (y == 0) + 0.9 * CHANCE},
}


def left_out(features, columns, labels):
    table = features.join(pd.DataFrame(columns))
    found = find_leaks(Screening(table=table, given=labels, classes=np.unique(labels)))
    return table.columns.difference(found.table.columns).tolist()


@pytest.mark.parametrize("make", (EXACT | FOLLOWING).values(), ids=EXACT | FOLLOWING)
def test_what_follows_the_label_goes_and_what_follows_the_class_stays(make):
    assert left_out(CLEAR, make(GIVEN), GIVEN) == sorted(make(GIVEN))
    assert left_out(CLEAR, make(TRUE), GIVEN) == []


@pytest.mark.parametrize("make", EXACT.values(), ids=EXACT)
def test_an_exact_leak_goes_however_weak_the_other_columns(make):
    assert left_out(WEAK, make(GIVEN), GIVEN) == sorted(make(GIVEN))


@pytest.mark.parametrize("make", FOLLOWING.values(), ids=FOLLOWING)
@pytest.mark.parametrize("others", [CLEAR, WEAK, NOISE, NOISE.assign(flag=(TRUE == 0) ^ (CHANCE > 0.8))])
def test_a_strong_column_on_clean_labels_stays(make, others):
    assert left_out(others, make(TRUE), TRUE) == []


def test_the_other_one_hot_columns_go_and_other_tags_stay():
    one_hot = pd.get_dummies(WORDS[GIVEN], dtype=int)
    assert left_out(WEAK, one_hot[["q", "r"]], one_hot["p"].to_numpy()) == ["q", "r"]
    assert left_out(WEAK, {"q": CHANCE < 0.3, "r": TRUE == 2}, one_hot["p"].to_numpy()) == []


@pytest.mark.parametrize("votes", [5, RNG.integers(2, 10, ROWS)], ids=["five", "two to nine"])
def test_tallies_go_if_the_label_is_their_majority(votes):
    counts = np.random.default_rng(1).multinomial(votes, 0.5 * np.eye(3)[TRUE] + 0.5 / 3)
    majority = (counts + 0.9 * NOISE.rank(pct=True).to_numpy()).argmax(axis=1)
    tally = pd.DataFrame(counts, columns=WORDS)
    both = tally.join(tally.div(tally.sum(axis=1), axis=0).round(2).add_suffix("_share"))
    assert left_out(WEAK, both, majority) == sorted(both)
    assert left_out(WEAK, both, TRUE) == []


def test_beside_a_trusted_label_only_a_column_under_that_label_goes():
    is_known = (TRUE == 0) & (CHANCE < 0.5)
    table = WEAK.assign(
        of_negatives=np.where(TRUE == 2, CHANCE, np.nan), known_since=np.where(is_known, CHANCE, np.nan)
    )
    found = demur.estimate_noise(table, is_known, trusted_labels=[True], cv=2, random_state=0)
    (notice,) = [notice for notice in found.warnings if notice.code == "label_copy"]
    assert notice.message.startswith("The column 'known_since' is filled in")


def test_measurements_of_which_the_greatest_is_the_class_stay():
    sizes = RNG.random((ROWS, 3))
    assert left_out(WEAK, pd.DataFrame(sizes, columns=WORDS), sizes.argmax(axis=1)) == []
    assert left_out(WEAK, pd.DataFrame(RNG.poisson(1 + 30 * np.eye(3)[TRUE]), columns=WORDS), TRUE) == []


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_pipeline_keeps_its_columns_and_learns_nothing_from_a_leak(on_dask):
    table = CLEAR.assign(reason=pd.Categorical(np.where(GIVEN == 0, REASONS, "none")), y=GIVEN)
    scorer = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["reason"]), remainder="passthrough"), LogisticRegression()
    )
    X, y = (dd.from_pandas(table, 2), "y") if on_dask else (table.drop(columns="y"), GIVEN)
    found = demur.estimate_noise(X, y, scorer=scorer, random_state=0)
    assert "label_copy" in codes(found)
    assert found.wrong_share == pytest.approx(np.mean(GIVEN != TRUE), abs=0.04)


def test_a_leak_has_no_say_in_the_predictions_of_a_users_learner():
    X = np.column_stack([CLEAR, GIVEN])
    model = demur.NoiseAwareClassifier(LogisticRegression(), random_state=0).fit(X, GIVEN)
    assert_allclose(model.predict_proba(X), model.predict_proba(X * [1, 1, 1, 9]))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_leaks_are_hidden_from_a_users_learner_in_other_libraries_too(convert):
    leaks = {"name": WORDS[GIVEN], "kind": pd.Categorical(WORDS[GIVEN]), "code": GIVEN.astype(np.int8)}
    X = convert(CLEAR.assign(**leaks, amount=np.where(GIVEN == 0, CHANCE, np.nan)))

    def encode(table):
        assert nw.from_native(table).schema == nw.from_native(X).schema
        frame = table.to_pandas()
        assert (frame[[*leaks, "amount"]].nunique(dropna=False) == 1).all()
        return frame[list(CLEAR)]

    learner = make_pipeline(FunctionTransformer(encode), LogisticRegression())
    model = demur.NoiseAwareClassifier(learner, random_state=0).fit(X, GIVEN)
    assert np.mean(model.predict(X) == TRUE) > 0.95


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["given_label", "label_source", "Given_Label_2", "input_label_source"], ["label", "source", "flagged", "row"]),
        (["row", "suggested_label", "wrong_probability_x", "flagged", "suspicion"], ["input_flagged", "input_row"]),
        (["prediction", "abstained", "probability_1", "probability_b"], ["score_maths", "probable"]),
        (["demur_key", "true_label"], ["prediction"]),
        ([], ["abstained", "position", "outlier", 3]),
    ],
)
def test_own_columns_are_told_from_the_users(ours, theirs):
    assert own_columns([*ours, *theirs]) == ours


def test_own_columns_are_no_features():
    table = CLEAR.assign(wrong_probability=CHANCE, flagged=GIVEN != TRUE)[:150]
    model = demur.NoiseAwareClassifier(noise=None, cv=2, random_state=0).fit(table, GIVEN[:150])
    assert list(model.scorer_.encoder.kinds) == list(CLEAR)
    with pytest.raises(demur.InputError, match="no feature column"):
        demur.NoiseAwareClassifier().fit(table.drop(columns=list(CLEAR)), GIVEN[:150])


def test_labels_that_a_model_wrote_are_measured_only_by_checked_ones():
    table = CLEAR.assign(label=TRUE, given_label=GIVEN, label_source=np.where(GIVEN == TRUE, "given", "model"))
    X = table.drop(columns="label")
    for arguments in [(X, TRUE), (dd.from_pandas(table, 2), "label")]:
        with pytest.raises(demur.InputError, match="A model wrote"):
            demur.estimate_noise(*arguments)
    checked = pd.Series(TRUE).where(CHANCE < 0.2)
    assert demur.estimate_noise(X[:100], TRUE[:100], true_labels=checked[:100], cv=2).basis == "spot-check"


def test_a_users_own_column_of_sources_may_name_a_model():
    X = CLEAR.assign(label_source=np.where(CHANCE < 0.5, "model", "human"))
    assert demur.estimate_noise(X[:200], GIVEN[:200], cv=2, random_state=0).wrong_share > 0.1


@pytest.mark.parametrize("X", [None, pd.DataFrame({"id": range(ROWS)})], ids=["none", "an ID"])
def test_labels_without_features_are_left_to_a_check(X):
    found = demur.estimate_noise(X, GIVEN, by=REASONS, random_state=0)
    assert not found.measured.any()
    assert_allclose(found.scores, np.tile(np.bincount(GIVEN) / ROWS, (ROWS, 1)))
    plan = found.plan_check(200, checkers_right=True, random_state=0)
    checked = plan.resolve(TRUE[plan.rows])
    assert checked.wrong_share_interval[0] < np.mean(GIVEN != TRUE) < checked.wrong_share_interval[1]
    assert "no_signal" not in codes(checked)


def test_a_slice_has_no_accuracy_before_a_check():
    scores = 1 + 30 * np.eye(3)[TRUE] + NOISE.abs().to_numpy()
    found = demur.estimate_noise_from_scores(scores / scores.sum(axis=1, keepdims=True), GIVEN, by=REASONS)
    assert found.annotators["accuracy"].isna().all()
    assert (found.annotators[["low", "high", "verdict"]] == [0, 1, ""]).all(axis=None)


@pytest.mark.parametrize("strength", [1e-3, 1e-2, 1])
def test_modest_held_out_scores_do_not_look_in_sample(strength):
    X = (NOISE + 2.2 * np.eye(3)[TRUE]).to_numpy()
    weight = 300 * strength / np.bincount(TRUE)[TRUE[:300]]  # little weight is a strong penalty
    scores = LogisticRegression().fit(X[:300], TRUE[:300], weight).predict_proba(X[300:])
    assert "scores_in_sample" not in codes(demur.estimate_noise_from_scores(scores, TRUE[300:]))


@pytest.mark.parametrize("seed", range(12))
def test_a_measurement_that_alone_tells_two_classes_apart_stays(seed):
    X, y = make_blobs(300, n_features=2 + seed % 3, centers=3, random_state=seed)
    assert not leaking_columns(pd.DataFrame(X).add_prefix("x"), y, np.arange(3)).get("ceiling")
