from functools import cache
from itertools import count, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulated import assert_coverage, codes, flip, flip_matrix, gaussians, realised_rates
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from demur import DemurWarning, InputError, NoiseModel, estimate_noise_from_scores

DATA = gaussians(6_000, 0)
may_warn = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def estimate(scores=DATA.scores, y=DATA.given, **options):
    return estimate_noise_from_scores(scores, y, random_state=0, **options)


def test_rates_rows_and_scales_are_right():
    found, wrong = estimate(), DATA.true != DATA.given
    assert_allclose(found.flip_rates, realised_rates(DATA), atol=0.012)
    assert_allclose(found.contamination, np.bincount(DATA.given, wrong) / np.bincount(DATA.given), atol=0.02)
    assert_allclose(found.true_prior[1], DATA.true.mean(), atol=0.015)
    assert found.wrong_probability.mean() == pytest.approx(wrong.mean(), abs=0.01)
    assert (found.suggested_labels == DATA.true).mean() > 0.97
    assert np.array_equal(found.flagged, found.suggested_labels != DATA.given)
    assert found.disagreement == pytest.approx((DATA.scores.argmax(axis=1) != DATA.given).mean())
    assert (found.basis, found.warnings) == ("labels", [])


@cache
def repeated_estimate(seed):
    data = gaussians(2_000, seed, distance=3.5)
    return estimate(data.scores, data.given)


@pytest.mark.slow
@may_warn
@pytest.mark.parametrize(
    ("name", "k"), [*product(["flip_rates", "contamination", "true_prior"], [0, 1]), ("wrong_share", 0)]
)
def test_each_interval_covers(name, k):
    truth = np.ravel(getattr(NoiseModel.from_flip_rates([0.1, 0.3], true_prior=[0.7, 0.3]), name))[k]
    intervals = (np.reshape(getattr(repeated_estimate(seed), f"{name}_interval"), (-1, 2))[k] for seed in count())
    assert_coverage(low <= truth <= high for low, high in intervals)


def test_many_classes_give_the_whole_matrix():
    rates = (0.05, 0.3, 0.0, 0.2, 0.1)
    data = gaussians(20_000, 0, distance=5, rates=rates, prior=(0.4, 0.25, 0.2, 0.1, 0.05))
    assert_allclose(estimate(data.scores, data.given).flip_matrix, flip_matrix(rates), atol=0.025)


@may_warn
@settings(max_examples=12)
@given(st.integers(2, 5), st.integers(30, 600), st.floats(0, 6), st.integers(0, 1000))
def test_any_result_is_coherent(classes, rows, distance, seed):
    rng = np.random.default_rng(seed)
    prior = rng.dirichlet(np.full(classes, 4))
    data = gaussians(rows, seed, distance=distance, rates=rng.uniform(0, 0.4, classes), prior=prior)
    given = np.r_[np.arange(classes), data.given[classes:]]
    found = estimate(data.scores, given)
    plan = found.plan_check(20, random_state=0)
    for one in (found, plan.resolve(data.true[plan.rows])):
        assert_allclose(one.true_prior @ one.flip_matrix, np.bincount(given) / rows, atol=1e-9)
        assert_allclose(one.given_prior @ one.contamination_matrix, one.true_prior, atol=1e-9)
        assert one.wrong_share == pytest.approx(one.true_prior @ one.flip_rates)
        table = one.to_frame().drop(columns="rows")
        assert ((table >= -1e-12) & (table <= 1 + 1e-12)).all(axis=None)
        assert ((one.wrong_probability >= 0) & (one.wrong_probability <= 1)).all()


@may_warn
def test_overlap_is_not_noise():
    results = [estimate(*gaussians(5_000, seed, distance=1, rates=(0, 0))[:1:-1]) for seed in range(8)]
    assert np.mean([found.flagged.mean() for found in results]) <= 0.003
    assert all("overlap" in codes(found) for found in results)
    assert np.mean([found.wrong_share_interval[0] == 0 for found in results]) > 0.8
    assert "overlap too much" in repr(results[0])


def test_clean_labels_are_never_called_fine():
    data = gaussians(5_000, 0, rates=(0, 0))
    found = estimate(data.scores, data.given)
    assert not found.flagged.any()
    assert found.wrong_share < 0.003
    assert "does not prove them right" in " ".join(repr(found).split())


def test_only_ranks_decide_the_rates():
    margins = 40 * np.log(DATA.scores[:, 1] / DATA.scores[:, 0]) + 7
    assert_allclose(estimate(margins).flip_rates, estimate().flip_rates, atol=1e-4)


@may_warn
def test_tied_scores_in_a_file_sorted_by_class():
    order = np.argsort(DATA.given)
    assert_allclose(estimate(DATA.scores[order].round(1), DATA.given[order]).flip_rates, [0.1, 0.3], atol=0.025)


@pytest.mark.parametrize("names", [["None", "ok"], ["NA", "nan"], [False, True], [-1, 1], [1, 2], [0.5, 1.5]])
@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical])
def test_any_two_labels(names, form):
    found = estimate(DATA.scores[:400], form([names[code] for code in DATA.given[:400]]))
    assert found.classes.tolist() == names
    assert set(found.suggested_labels.tolist()) == set(names)


def test_missing_labels_keep_their_place():
    y = np.where(np.arange(6_000) % 7 == 0, None, np.array(["a", "b"], dtype=object)[DATA.given])
    with pytest.warns(DemurWarning, match="858 rows have no label"):
        found = estimate(y=y)
    assert np.array_equal(np.isnan(found.wrong_probability), pd.isna(y))
    assert not found.flagged[::7].any()
    assert (found.suggested_labels[::7] == np.array(["a", "b"])[DATA.true[::7]]).mean() > 0.95
    assert found.rows_frame()["given_label"].isna().tolist() == pd.isna(y).tolist()


def test_positive_unlabelled_data_leads_with_the_hidden_positives():
    data = gaussians(30_000, 0, rates=(0, 0.6), prior=(0.97, 0.03))
    found = estimate(data.scores, data.given, trusted_labels=[1])
    assert found.flip_rates_interval[0].tolist() == [0, 0]
    assert not found.flagged[data.given == 1].any()
    assert found.true_prior[1] == pytest.approx(data.true.mean(), rel=0.1)
    assert "rows of 1 are hidden" in repr(found).splitlines()[0]


def test_weights_tilt_the_estimate():
    found = estimate(sample_weight=np.where(DATA.true != DATA.given, 0.5, 1))
    assert_allclose(found.flip_rates, [0.05 / 0.95, 0.15 / 0.85], atol=0.02)


@pytest.mark.parametrize(("method", "tolerance"), [("roc", 0.015), ("posterior", 0.001)])
def test_the_papers_methods(method, tolerance):
    data = gaussians(200_000, 0)
    found = estimate(data.scores, data.given, method=method)
    assert_allclose(found.flip_rates, [0.1, 0.3], atol=tolerance)
    assert "vc_loose" not in codes(estimate(method=method))


def test_the_vc_method_is_too_high_by_just_its_penalty():
    """Against the paper's least penalised ratio over the top sets of the exact ranking, with no bins."""
    rows = 1_000_000
    data = gaussians(rows, 0)
    found = estimate(data.scores, data.given, method="vc")
    for k in (0, 1):
        own = data.given[np.argsort(-data.scores[:, k])] == k
        sizes = np.array([(~own).sum(), own.sum()])
        mixture_penalty, component_penalty = 3 * np.sqrt((2 * np.log(sizes + 1) + np.log(2 * sizes)) / sizes)
        above = (~own).cumsum() / sizes[0] + mixture_penalty
        below = own.cumsum() / sizes[1] - component_penalty
        hidden_rows = sizes[0] * (above[below > 0] / below[below > 0]).min()
        assert found.flip_rates[k] == pytest.approx(hidden_rows / (hidden_rows + sizes[1]), abs=0.005)
    assert (found.flip_rates > [0.1, 0.3]).all()
    assert "vc_loose" not in codes(found)
    with pytest.warns(DemurWarning, match="very loose"):
        assert "vc_loose" in codes(estimate(method="vc"))


@pytest.mark.parametrize("method", ["vc", "roc", "posterior"])
@may_warn
def test_the_papers_methods_borrow_the_defaults_interval_and_rows(method):
    found = estimate(method=method)
    default = estimate()
    assert not np.allclose(found.flip_rates, default.flip_rates, atol=1e-4)
    assert_allclose(found.flip_rates_interval[:, 0], np.minimum(default.flip_rates_interval[:, 0], found.flip_rates))
    assert_allclose(found.flip_rates_interval[:, 1], np.maximum(default.flip_rates_interval[:, 1], found.flip_rates))
    assert np.array_equal(found.wrong_probability, default.wrong_probability)
    assert np.array_equal(found.flagged, default.flagged)


def test_columns_named_after_the_classes_may_come_in_any_order():
    scores = pd.DataFrame({"b": DATA.scores[:, 1], "a": DATA.scores[:, 0]})
    assert_allclose(estimate(scores, np.array(["a", "b"])[DATA.given]).flip_rates, estimate().flip_rates)


@pytest.mark.parametrize("model", [RandomForestClassifier(30, random_state=0), HistGradientBoostingClassifier()])
@may_warn
def test_in_sample_scores_are_noticed(model):
    data = gaussians(1_500, 0, columns=10)
    assert "scores_in_sample" in codes(estimate(model.fit(data.X, data.given).predict_proba(data.X), data.given))


def with_tiny_class():
    return np.column_stack([DATA.scores, np.zeros(6_000)]), np.r_[2, 2, DATA.given[2:]]


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("no_signal", (np.random.default_rng(1).random(6_000), DATA.given)),
        ("no_signal", (np.full(6_000, 0.5), DATA.given)),
        ("few_rows", (DATA.scores[:80], DATA.given[:80])),
        ("tiny_class", with_tiny_class()),
        ("labels_predictable", (DATA.given * 1.0, DATA.given)),
        ("label_spellings", (DATA.scores, np.array(["no", "Yes", "yes "])[DATA.given * (1 + np.arange(6_000) % 2)])),
    ],
)
def test_warnings(code, arguments):
    with pytest.warns(DemurWarning):
        assert code in codes(estimate(*arguments))


def test_a_tiny_class_is_unknown_and_spoils_no_other():
    with pytest.warns(DemurWarning):
        found = estimate(*with_tiny_class())
    assert found.measured.tolist() == [True, True, False]
    assert found.contamination_interval[2].tolist() == [0, 1]
    assert_allclose(found.flip_rates[:2], [0.1, 0.3], atol=0.02)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("swapped", {"scores": DATA.scores[:, ::-1]}),
        ("swapped", {"scores": DATA.scores[:, 0]}),
        ("NaN.*position 5", {"scores": np.where(np.arange(6_000) == 5, np.nan, DATA.scores[:, 1])}),
        ("sum to 1", {"scores": DATA.scores * 0.8}),
        ("one column for each", {"scores": np.tile(DATA.scores / 2, 2)}),
        ("only one class", {"y": np.zeros(6_000)}),
        ("continuous", {"y": DATA.X[:, 0]}),
        ("continuous", {"y": DATA.X[:, 0].round(1)}),
        ("mix text", {"y": ["a", 1] * 3_000}),
        ("each of the 6,000 rows", {"y": DATA.given[:10]}),
        ("too few", {"scores": DATA.scores[:12], "y": DATA.given[:12]}),
        ("trusted_labels has 5", {"trusted_labels": [5]}),
        ("Every label is trusted", {"trusted_labels": [0, 1]}),
        ("method must be", {"method": "best"}),
        ("takes two classes", dict(zip(("scores", "y"), with_tiny_class(), strict=True), method="roc")),
        ("confidence", {"confidence": 95}),
        ("sample_weight", {"sample_weight": -np.ones(6_000)}),
        ("limit of 1,000", {"y": np.arange(6_000) % 1_500}),
    ],
)
def test_errors(message, options):
    with pytest.raises(InputError, match=message):
        estimate(**options)


def slices_differ(seed, rates):
    """The three slices also differ in class shares and in how hard they are."""
    shapes = [(4, (0.7, 0.3)), (2.5, (0.3, 0.7)), (3, (0.9, 0.1))]
    parts = [gaussians(1_200, [seed, i], distance=d, prior=prior) for i, (d, prior) in enumerate(shapes)]
    rng = np.random.default_rng([seed, 3])
    given = np.concatenate([flip(part.true, flip_matrix(one), rng) for part, one in zip(parts, rates, strict=True)])
    margin = np.concatenate([part.X @ [-1, 1] for part in parts])
    found = estimate(margin, given, by=np.repeat(["north", "south", "west"], 1_200))
    return [notice.message for notice in found.warnings if notice.code == "rates_differ"]


@may_warn
@pytest.mark.slow
def test_slices_raise_few_false_alarms_and_find_a_bad_source():
    assert sum(bool(slices_differ(seed, [(0.1, 0.3)] * 3)) for seed in range(40)) <= 2
    found = [slices_differ(seed, [(0.1, 0.3), (0.1, 0.3), (0.3, 0.3)]) for seed in range(5)]
    assert all(found)
