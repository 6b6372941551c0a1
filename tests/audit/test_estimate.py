import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from simulated import codes, flip, flip_matrix, gaussians, realised_rates
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from demur import InputError, estimate_noise, mixture_proportion

MAY_WARN = pytest.mark.filterwarnings("ignore::demur.DemurWarning")
DATA = gaussians(1_200, 0, distance=5, columns=4)
FRAME = pd.DataFrame(DATA.X).add_prefix("x")
TRUTH = realised_rates(DATA)


def estimate(X=FRAME, y=DATA.given, **options):
    return estimate_noise(X, y, random_state=0, **options)


@pytest.fixture(scope="module")
def plain():
    return estimate()


def texts(true, rng, vocabulary):
    own = [vocabulary[:30], vocabulary[30:60]]
    return [" ".join([*rng.choice(own[k], 5), *rng.choice(vocabulary, 6)]) for k in true]


def test_scores_do_not_memorise_wrong_labels(plain, capfd):
    assert_allclose(plain.flip_rates, TRUTH, atol=0.02)
    assert log_loss(DATA.given, plain.scores) == pytest.approx(log_loss(DATA.given, DATA.scores), abs=0.012)
    assert (plain.suggested_labels == DATA.true).mean() > 0.98


def test_the_result_depends_on_neither_threads_nor_row_order_nor_index(plain, capfd):
    assert_array_equal(estimate(n_jobs=1).scores, plain.scores)
    order = np.random.default_rng(0).permutation(1_200)
    index = np.arange(1_200)[order] // 3
    shuffled = estimate(FRAME.iloc[order].set_axis(index), pd.Series(DATA.given[order], index), n_jobs=3)
    assert_array_equal(shuffled.scores, plain.scores[order])
    assert shuffled.warnings == []
    assert capfd.readouterr().out == ""


def feature_forms():
    rng, true = np.random.default_rng(0), DATA.true
    words = texts(true, rng, np.array([f"word{i}" for i in range(300)]))
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * rng.integers(0, 50, 1_200) + 5 * true, "D")
    counts = sparse.csr_matrix(CountVectorizer().fit_transform(words))
    return {
        "text": words,
        "unspaced text": pd.Series(texts(true, rng, np.array([chr(0x4E00 + i) for i in range(300)]))).str.replace(
            " ", ""
        ),
        "category": pd.DataFrame({"kind": np.where(true, "b", "a") + rng.choice(list("xyz"), 1_200)}),
        "weekday": pd.DataFrame({"when": days + pd.to_timedelta(rng.random(1_200), "h")}),
        "gaps": pd.DataFrame(
            {"gappy": np.where(true, np.nan, rng.random(1_200)), "noise": rng.random(1_200), "none": None}
        ),
        "sparse": counts,
        "wide sparse": sparse.hstack([counts, sparse.random(1_200, 5_000, 0.0005, random_state=0)]),
        "embedding column": pd.DataFrame({"vector": list(DATA.X)}),
        "wild scales": np.column_stack([np.exp(4 * DATA.X[:, 0]), 1e-9 * DATA.X[:, 1], np.full(1_200, np.inf)]),
    }


@pytest.mark.parametrize("form", list(feature_forms()))
def test_every_kind_of_feature_is_used(form):
    assert_allclose(estimate(feature_forms()[form]).flip_rates, TRUTH, atol=0.035)


def test_three_classes():
    data = gaussians(3_000, 0, distance=5, rates=(0.2, 0.05, 0.3), prior=(0.5, 0.3, 0.2))
    assert_allclose(estimate(data.X, data.given).flip_matrix, flip_matrix(realised_rates(data)), atol=0.035)


@pytest.mark.parametrize(
    ("name", "code", "column"),
    [
        ("row", "id_column", lambda given: np.arange(1_200)),
        ("id", "id_column", lambda given: 10**9 + np.cumsum(np.random.default_rng(0).integers(1, 99, 1_200))),
        ("per file", "id_column", lambda given: pd.Series(given).groupby(given).cumcount()),
        ("name", "id_column", lambda given: [f"take_{i:05}.wav" for i in range(1_200)]),
        ("clock", "id_column", lambda given: pd.date_range("2024-01-01", periods=1_200, freq="min")),
        ("copy", "label_copy", lambda given: 2.5 * given),
        ("words", "label_copy", lambda given: np.array(["no", "yes"])[given]),
        ("batch", "group_column", lambda given: [f"b{i // 6 * 7919 % 1000}-{k}" for i, k in enumerate(given)]),
    ],
)
@pytest.mark.parametrize("shuffle", [False, True])
@MAY_WARN
def test_a_leaking_column_in_a_file_sorted_by_class_is_left_out(plain, name, code, column, shuffle):
    order = np.argsort(DATA.given, kind="stable")
    table = FRAME.iloc[order].reset_index(drop=True).assign(**{name: column(DATA.given[order])})
    rows = np.random.default_rng(0).permutation(1_200) if shuffle else np.arange(1_200)
    found = estimate(table.iloc[rows], DATA.given[order][rows])
    named = [notice.code for notice in found.warnings if f"'{name}'" in notice.message]
    assert named == [code]
    assert_allclose(found.flip_rates, plain.flip_rates)


@MAY_WARN
def test_a_users_scorer_does_not_see_a_copy_of_the_label():
    found = estimate(FRAME.assign(copy=DATA.given), scorer=LogisticRegression())
    assert codes(found) == {"label_copy"}
    assert found.wrong_share == pytest.approx(np.mean(DATA.given != DATA.true), abs=0.03)


@MAY_WARN
def test_a_measurement_that_decides_the_label_is_named():
    assert "column_decides_label" in codes(estimate(y=DATA.X[:, 1] > 1))


@pytest.mark.parametrize("cv", [5, KFold(10, shuffle=True, random_state=0)])
@MAY_WARN
def test_copies_do_not_leak_and_do_not_narrow_the_interval(cv):
    memoriser, copied = KNeighborsClassifier(7), np.repeat(np.arange(1_200), 3)
    found = estimate(DATA.X[copied], DATA.given[copied], scorer=memoriser, cv=cv)
    assert found.disagreement > 0.15
    once = estimate(DATA.X, DATA.given, scorer=LogisticRegression())
    thrice = estimate(DATA.X[copied], DATA.given[copied], scorer=LogisticRegression())
    assert np.ptp(thrice.wrong_share_interval) == pytest.approx(np.ptp(once.wrong_share_interval), rel=0.25)


@pytest.mark.parametrize("dtype", [object, "string", "category", "string[pyarrow]"])
@MAY_WARN
def test_copies_in_another_case_or_spacing_are_copies(dtype):
    copied = np.repeat(np.arange(300), 2)
    clean = FRAME.iloc[copied].assign(city=np.where(copied % 2, "new york", "oslo"))
    typed = clean.assign(city=clean["city"].where(np.arange(600) % 2 == 0, " " + clean["city"].str.upper()))
    typed = typed.astype({"city": dtype})
    assert_array_equal(estimate(typed, DATA.given[copied]).scores, estimate(clean, DATA.given[copied]).scores)
    assert typed["city"].iloc[1] == " OSLO"


@pytest.mark.parametrize("cv", [5, GroupKFold(3)])
@MAY_WARN
def test_groups_stay_within_a_fold(cv):
    copied = np.repeat(np.arange(600), 4)
    X = pd.DataFrame(DATA.X[copied] + np.random.default_rng(0).normal(0, 1e-3, (2_400, 4))).assign(patient=copied)
    options = {"y": DATA.given[copied], "scorer": KNeighborsClassifier(3)}
    assert "near_copies" in codes(estimate(X.drop(columns="patient").to_numpy(), **options))
    grouped = estimate(X, groups="patient", cv=cv, **options)
    assert grouped.disagreement > 0.2
    assert "near_copies" not in codes(grouped)


def test_users_scorers():
    named = np.array(["ok", "spam"])[DATA.given]
    scorers = [
        (FRAME, make_pipeline(make_column_transformer((StandardScaler(), ["x0", "x1"])), LogisticRegression())),
        (DATA.X, LinearSVC(class_weight={"ok": 1, "spam": 2})),
        (feature_forms()["text"], make_pipeline(CountVectorizer(), MultinomialNB())),
    ]
    for X, scorer in scorers:
        assert_allclose(estimate(X, named, scorer=scorer).flip_rates, TRUTH, atol=0.035)


@pytest.mark.parametrize("scorer", [None, LogisticRegression()])
@MAY_WARN
def test_a_class_of_one_row_and_missing_labels(scorer):
    found = estimate(y=np.r_[2, np.nan, DATA.given[2:]], scorer=scorer)
    assert {"tiny_class", "missing_labels"} <= codes(found)
    assert np.isfinite(found.scores).all()
    assert_allclose(found.flip_rates[:2], TRUTH, atol=0.03)


@MAY_WARN
def test_a_coarse_feature_cannot_tell_overlap_from_noise():
    hint = np.random.default_rng(1).random(1_200) < np.where(DATA.true, 0.8, 0.2)
    found = estimate(hint[:, None], DATA.true)
    assert "overlap" in codes(found)
    assert found.wrong_share_interval[0] == 0


@MAY_WARN
def test_useless_features_give_no_estimate():
    found = estimate(np.random.default_rng(1).normal(size=(1_200, 20)))
    assert "no_signal" in codes(found)
    assert not found.flagged.any()
    assert found.wrong_share_interval[1] > 0.5


def test_a_large_table_is_scored_out_of_sample_from_a_sample(monkeypatch):
    monkeypatch.setattr("demur.scoring.crossfit.training_size", lambda *_: 1_500)
    data = gaussians(30_000, 0, distance=5, rates=(0.002, 0.3), prior=(0.99, 0.01))
    order = np.argsort(data.given)
    found = estimate(data.X[order], data.given[order])
    assert_allclose(found.flip_rates, realised_rates(data), atol=0.04)
    assert found.scores[:, 1].mean() == pytest.approx(data.given.mean(), rel=0.2)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("exactly one test set", {"cv": ShuffleSplit(3)}),
        ("at least 2", {"cv": 1}),
        ("one group", {"groups": np.zeros(1_200)}),
        ("not a column", {"groups": "patient"}),
        ("predict_proba", {"scorer": StandardScaler()}),
        ("not its class", {"scorer": LogisticRegression}),
        ("No feature column", {"X": np.full((1_200, 2), np.nan)}),
        ("twice", {"X": FRAME.set_axis(list("aabc"), axis=1)}),
        ("n_jobs", {"n_jobs": 0}),
    ],
)
def test_errors(message, options):
    with pytest.raises(InputError, match=message):
        estimate(**options)


@pytest.mark.parametrize(("method", "tolerance"), [("auto", 0.03), ("roc", 0.05), ("posterior", 0.05)])
def test_mixture_proportion(method, tolerance):
    rng = np.random.default_rng(0)
    mixture = np.r_[rng.normal(0, 1, (450, 2)), rng.normal(3, 1, (1_050, 2))]
    found = mixture_proportion(mixture, rng.normal(0, 1, (700, 2)), method=method, random_state=0)
    assert found.value == pytest.approx(0.3, abs=tolerance)
    assert 0.3 <= found.upper < 0.45
    assert np.average(mixture[:, 0], weights=found.weights) == pytest.approx(3, abs=0.1)


@MAY_WARN
def test_a_mixture_that_is_all_component():
    rng = np.random.default_rng(0)
    found = mixture_proportion(rng.normal(size=500), rng.normal(size=300), random_state=0)
    assert (found.value, found.upper) == (1, 1)
    assert "no_signal" in repr(found)
    assert found.to_frame().loc[0].tolist() == [1, found.low, 1, 1]
    assert 0.5 < found.low < 0.9


@MAY_WARN
def test_a_public_table_with_categories_and_gaps(public_table):
    table = pd.read_csv(public_table("adult"), nrows=4_000)
    true = pd.factorize(table.pop("label"), sort=True)[0]
    found = estimate(table, flip(true, flip_matrix([0.3, 0.1]), np.random.default_rng(0)))
    assert found.flip_rates[0] == pytest.approx(0.3, abs=0.03)
    assert (found.flip_rates_upper >= [0.3, 0.1]).all()
