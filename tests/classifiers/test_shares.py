"""The class shares of a new sample, the class priors that follow from them, and several samples of two classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import demur
from demur.classifiers.shares.unmixing import opposite_ends, sample_shapes
from demur.classifiers.table_model import TableModel

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

TWO = np.array([[0.8, 0.2], [0.05, 0.95]])
THREE = np.array([[0.8, 0.15, 0.05], [0.0, 0.9, 0.1], [0.2, 0.05, 0.75]])


def drawn(rng, rows, shares, distance=3.0):
    true = rng.choice(len(shares), rows, p=shares)
    return rng.normal(size=(rows, len(shares))) + distance / np.sqrt(2) * np.eye(len(shares))[true], true


def flipped(rng, true, matrix):
    return (rng.random((len(true), 1)) > matrix.cumsum(axis=1)[true, :-1]).sum(axis=1)


def fitted(rng, shares=(0.6, 0.4), matrix=TWO, rows=3000, distance=3.0, **parameters):
    X, true = drawn(rng, rows, shares, distance)
    model = demur.NoiseAwareClassifier(LogisticRegression(), cv=2, random_state=0, n_jobs=1, **parameters)
    return model.fit(X, flipped(rng, true, matrix))


def codes(result):
    return [notice.code for notice in result.warnings]


@pytest.fixture(scope="module")
def model():
    return fitted(np.random.default_rng(0), rows=10_000)


def test_a_rare_class_is_estimated_where_counting_predictions_fails(model):
    X, true = drawn(np.random.default_rng(1), 20_000, (0.99, 0.01))
    found = model.estimate_shares(X)
    assert model.predict(X).mean() > 0.04
    assert found.value[1] == pytest.approx(true.mean(), abs=0.006)
    assert found.value.sum() == pytest.approx(1)
    assert found.interval[1, 0] < true.mean() < found.interval[1, 1]
    assert not found.warnings
    assert list(found.to_frame()) == ["value", "low", "high"]
    assert "95% interval" in repr(found)


def test_separate_classes_with_clean_labels_are_simply_counted():
    rng = np.random.default_rng(0)
    clean = fitted(rng, (0.5, 0.3, 0.2), np.eye(3), rows=600, distance=20, noise=None)
    X, true = drawn(rng, 500, (0.1, 0.2, 0.7), distance=20)
    weight = np.where(true == 0, 5.0, 1.0)
    assert clean.estimate_shares(X).value == pytest.approx(np.bincount(true) / 500, abs=2e-3)
    weighted = clean.estimate_shares(X, sample_weight=weight).value
    assert weighted == pytest.approx(np.bincount(true, weight) / weight.sum(), abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("training", "matrix", "new"), [((0.7, 0.3), TWO, (0.2, 0.8)), ((0.5, 0.3, 0.2), THREE, (0.05, 0.35, 0.6))]
)
def test_the_intervals_cover_and_a_true_mixture_seldom_warns(training, matrix, new):
    rng = np.random.default_rng(4)
    covered, warned, efficiency_covered = [], [], []
    for _ in range(60):
        model = fitted(rng, training, matrix, distance=3.5)
        X, true = drawn(rng, 8000, new, distance=3.5)
        found = model.estimate_shares(X[:2000])
        truth = np.bincount(true[:2000]) / 2000
        covered.append((found.interval[:, 0] <= truth) & (truth <= found.interval[:, 1]))
        warned.append(bool(found.warnings))
        efficiency = np.bincount(true, model.predict(X) == true) / np.bincount(true)
        low, high = model.decision_.efficiency_interval.T
        efficiency_covered.append((low <= efficiency) & (efficiency <= high))
    assert np.mean(covered) >= 0.9
    assert np.mean(efficiency_covered) >= 0.9
    assert np.mean(warned) <= 0.05


def test_a_spot_check_gives_shares_where_mistakes_are_not_random():
    rng = np.random.default_rng(0)
    X, true = drawn(rng, 4000, (0.6, 0.4))
    given = np.where((true == 1) & (X[:, 1] < 2), 0, true)
    checked = np.where(np.arange(4000) < 600, true, None)
    model = demur.NoiseAwareClassifier(LogisticRegression(), cv=2, random_state=0).fit(X, given, true_labels=checked)
    new, truth = drawn(rng, 4000, (0.3, 0.7))
    low, high = model.estimate_shares(new).interval[1]
    assert low < truth.mean() < high < low + 0.2


def test_a_class_between_the_others_is_warned_of(model):
    X, _ = drawn(np.random.default_rng(1), 5000, (0.7, 0.3))
    with pytest.warns(demur.DemurWarning, match="not a mixture"):
        assert codes(model.estimate_shares(np.vstack([X, np.ones((400, 2))]))) == ["not_a_mixture"]


def test_rows_far_from_all_training_rows_are_found():
    from demur.scoring.blend import far_share

    rng = np.random.default_rng(0)
    X, true = drawn(rng, 1400, (0.6, 0.4))
    blend = demur.NoiseAwareClassifier(noise=None, cv=2, random_state=0).fit(X[:700], true[:700]).scorer_
    assert far_share(blend, pd.DataFrame(X[700:]).rename(columns=str), most_enrichment=1) == 0
    with_strangers = pd.DataFrame(np.vstack([X[700:], X[:100] + 30])).rename(columns=str)
    assert far_share(blend, with_strangers, most_enrichment=1) == pytest.approx(1 / 8, abs=0.01)


def test_a_model_that_cannot_tell_the_classes_apart_says_so():
    rng = np.random.default_rng(0)
    found = fitted(rng, distance=0).estimate_shares(drawn(rng, 500, (0.1, 0.9), distance=0)[0])
    assert codes(found) == ["shares_unknown"]
    assert found.interval.tolist() == [[0, 1], [0, 1]]


def test_estimated_shares_serve_as_a_class_prior_in_every_form():
    rng = np.random.default_rng(0)
    model = fitted(rng)
    X, true = drawn(rng, 5000, (0.98, 0.02))
    blind_error = np.mean(model.predict(X) != true)
    found = model.estimate_shares(X)
    answers = [model.set_params(class_prior=prior).predict(X) for prior in (found, found.value, "estimate")]
    assert np.array_equal(answers[0], answers[1])
    assert np.array_equal(answers[0], answers[2])
    assert np.mean(answers[0] != true) < blind_error / 2


def test_dask_gets_the_shares_of_the_whole_sample():
    import dask.dataframe as dd

    rng = np.random.default_rng(0)
    X, true = drawn(rng, 1200, (0.6, 0.4))
    table = pd.DataFrame(X, columns=["a", "b"])
    model = demur.NoiseAwareClassifier(noise=None, class_prior="estimate", cv=2, random_state=0)
    model.fit(table[:400], true[:400])
    new = table[400:].iloc[np.argsort(true[400:])].reset_index(drop=True)  # each partition has another mix
    parts = dd.from_pandas(new, npartitions=3)
    for one in (model, TableModel.of(model)):
        assert one.estimate_shares(parts).value == pytest.approx(model.estimate_shares(new).value)
        assert one.predict_proba(parts).compute() == pytest.approx(model.predict_proba(new))


def test_case_control_data_give_a_classifier_of_the_unlabelled_population():
    rng = np.random.default_rng(0)
    unlabelled, true = drawn(rng, 4000, (0.95, 0.05))
    X = np.vstack([unlabelled, drawn(rng, 4000, (0, 1))[0]])
    model = demur.NoiseAwareClassifier(LogisticRegression(), trusted_labels=[1], cv=2, random_state=0)
    pooled_error = np.mean(model.fit(X, np.repeat([0, 1], 4000)).predict(unlabelled) != true)
    error = np.mean(model.set_params(class_prior="unlabelled").predict(unlabelled) != true)
    assert error < 0.03 < true.mean() < pooled_error


@pytest.mark.parametrize(
    ("prior", "message"), [("guess", "must be shares, 'estimate' or"), ("unlabelled", "trusted_labels")]
)
def test_a_bad_word_for_the_prior_is_refused(prior, message):
    with pytest.raises(demur.InputError, match=message):
        fitted(np.random.default_rng(0), class_prior=prior)


def runs(rng, shares, rows=1000):
    return [drawn(rng, rows, (1 - share, share), distance=4) for share in shares]


def test_three_samples_give_their_shares_and_a_classifier(tmp_path):
    samples = dict(zip("abc", runs(np.random.default_rng(0), (0.85, 0.1, 0.4)), strict=True))
    mixed = demur.unmix_samples({name: X for name, (X, _) in samples.items()}, random_state=0)
    truth = np.array([true.mean() for _, true in samples.values()])
    assert mixed.samples == ["a", "b", "c"]
    assert mixed.shares[:, 0] == pytest.approx(truth, abs=0.025)  # class 0 is what the first sample is rich in
    assert (mixed.shares_interval[:, 0, 0] < truth).all()
    assert (truth < mixed.shares_interval[:, 0, 1]).all()
    assert mixed.p_value > 0.01
    assert not mixed.warnings
    X, true = samples["c"]
    assert np.mean(mixed.model.predict(X) == 1 - true) > 0.96
    demur.save(mixed, tmp_path / "mixed.demur")
    assert demur.load(tmp_path / "mixed.demur").to_frame().equals(mixed.to_frame())


def test_a_third_shape_is_warned_of():
    samples = [X for X, _ in runs(np.random.default_rng(0), (0.1, 0.5, 0.9), rows=700)]
    samples[1][:120] -= 5
    assert "not_a_mixture" in codes(demur.unmix_samples(samples, random_state=0))


def test_samples_of_one_mix_have_unknown_shares():
    mixed = demur.unmix_samples([X for X, _ in runs(np.random.default_rng(0), (0.3, 0.3), rows=300)], random_state=0)
    assert "no_signal" in codes(mixed)
    assert (mixed.shares_interval == [0, 1]).all()


def test_the_test_of_two_shapes_keeps_its_level():
    rng = np.random.default_rng(0)
    sample = np.repeat([0, 1, 2, 3], 500)
    p_values = []
    for _ in range(100):
        is_signal = rng.random(2000) < np.array([0.1, 0.3, 0.6, 0.9])[sample]
        odds = np.exp(np.outer(rng.normal(is_signal * 2.0), [-1, 0, 0.5, 1]) + rng.normal(0, 0.2, (2000, 4)))
        p_values.append(sample_shapes(odds / odds.sum(axis=1, keepdims=True), sample, np.ones(2000)).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.05


def test_the_pools_leave_out_a_sample_that_would_dilute_them():
    sizes = np.full(4, 100)
    assert opposite_ends(np.array([0.9, 0.1, 0.5, 0.12]), sizes).tolist() == [0, 1, -1, 1]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([np.zeros((30, 2))], "from 2 to 100"),
        (np.zeros((30, 2)), "a list or a dict"),
        ([np.zeros((30, 2)), np.zeros((30, 3))], "same columns"),
        ({"a": np.zeros((30, 2)), "b": np.zeros((5, 2))}, "'b' has fewer than 20"),
    ],
)
def test_bad_samples_are_refused(samples, message):
    with pytest.raises(demur.InputError, match=message):
        demur.unmix_samples(samples)
