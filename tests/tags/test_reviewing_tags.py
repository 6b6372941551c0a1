from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from simulated import assert_coverage
from sklearn.linear_model import LogisticRegression
from tagging import NAMES, spot_checked, tagged, with_slips

import demur
from demur.review.tags.model import _Table

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def reviewed(data, rounds=3, size=40, *, slips=0.0, seed=0, **options):
    review = demur.Review(
        data.X, data.tags, start=data.unread(), checkers_right=not slips, random_state=seed, **options
    )
    rng = np.random.default_rng(seed)
    for _ in range(rounds):
        rows = review.ask(size)
        review.answer(rows, with_slips(data.true[rows], slips, rng))
    return review


@pytest.mark.parametrize("scorer", [None, LogisticRegression()])
def test_random_mistakes_are_measured_and_flagged_from_the_tags_alone(scorer):
    X, true, tags = tagged(0, 2000, apart=5, patterned=False)
    found = demur.estimate_noise(X, tags, scorer=scorer, cv=2, random_state=0)
    missed = (true & ~tags.values).sum(axis=0) / true.sum(axis=0)
    np.testing.assert_allclose(found.missed[:2], missed[:2], atol=0.04)
    is_wrong = (tags.values != true).any(axis=1)
    assert is_wrong[found.flagged].mean() > 0.9
    assert found.flagged[is_wrong].mean() > 0.6
    assert "unknown without a spot check" in str(found)


def test_clean_tags_that_overlap_are_not_called_wrong():
    audits = [tagged(seed, 1500, apart=1.5, patterned=False, noise=0) for seed in range(4)]
    audits = [demur.estimate_noise_from_scores(X, tags) for X, _, tags in audits]
    assert np.mean([found.flagged for found in audits]) < 0.003
    assert np.mean([found.missed_interval[:, 0] > 0 for found in audits]) < 0.1


def test_one_tag_among_clean_ones_must_be_clear_to_count_as_wrong():
    X, true, _ = tagged(0, 2000, apart=5, noise=0)
    true[:, 0] &= np.random.default_rng(0).random(2000) > 0.3
    blurred = X.assign(w=X["w"] + np.random.default_rng(1).normal(scale=2.2, size=2000))
    clear, unclear = (demur.estimate_noise_from_scores(expit(one - 3), demur.Tags(true)) for one in (X, blurred))
    assert clear.missed_interval[0, 0] > 0.15
    assert unclear.missed_interval[0, 0] == 0
    assert not unclear.flagged.any()


def test_a_column_that_is_a_tag_is_left_out():
    X, _, tags = tagged(0, 200)
    found = demur.estimate_noise(X.assign(flag=np.where(tags.values[:, 0], "y", "n")), tags, cv=2, random_state=0)
    assert any("flag" in notice.message and "left out" in notice.message for notice in found.warnings)
    np.testing.assert_allclose(found.scores, demur.estimate_noise(X, tags, cv=2, random_state=0).scores)


def test_tags_are_matched_to_the_features_by_index():
    X, _, tags = tagged(0, 100)
    shuffled = demur.Tags(tags.to_frame().sample(frac=1, random_state=0))
    np.testing.assert_array_equal(demur.estimate_noise_from_scores(X, shuffled).given.values, tags.values)


def test_the_model_is_fitted_to_its_posterior_mode():
    data = tagged(0, 60)
    rows = np.arange(40)
    examples = _Table(data.unread(), rows).covariates(rows)
    ratios = np.where(data.true[rows], 3.0, -2.0)

    def loss(coefficients):
        logits = examples.logits(coefficients).astype(float)
        return coefficients @ coefficients / 2 - np.logaddexp(log_expit(logits) + ratios, log_expit(-logits)).sum()

    fitted = examples.fitted(ratios)
    assert loss(fitted) == pytest.approx(minimize(loss, 0 * fitted, options={"eps": 1e-3}).fun, abs=0.1)


def test_a_review_mends_more_than_it_looks_at():
    data = tagged(0, 1500)
    review = reviewed(data)
    wrong, left = ((labels != data.true).any(axis=1).sum() for labels in (data.tags.values, review.labels.to_numpy()))
    assert left < wrong - 1.5 * 120
    assert review.labels.columns.tolist() == NAMES
    checked = review.source == "checked"
    assert checked.sum() == 120
    np.testing.assert_array_equal(review.labels[checked], data.true[checked])


def test_clean_tags_are_left_alone():
    data = tagged(0, apart=1.5, patterned=False, noise=0)
    np.testing.assert_array_equal(reviewed(data).labels, data.true)


def test_a_rare_tag_borrows_its_rates():
    data = tagged(1, 1500, noise=2, patterned=False)
    table = reviewed(data).estimate.to_frame()
    assert 0.1 < table.loc["rare", "missed"] < 0.7
    assert table.loc["rare", "missed_high"] - table.loc["rare", "missed_low"] > 0.4


def test_a_tag_that_was_never_given_is_learned_from_the_answers():
    X, true, tags = tagged(0, patterned=False)
    review = demur.Review(X, demur.Tags(tags.to_frame()[NAMES[1:]]), checkers_right=True, random_state=0)
    with pytest.raises(demur.InputError, match="add_class"):
        review.answer([0], [["billing"]])
    review.add_class("billing")
    rows = review.ask(100)
    review.answer(rows, demur.Tags(true[rows], classes=NAMES).to_lists())
    assert (review.labels["billing"] == true[:, 0]).mean() > 0.85
    assert review.estimate.to_frame().loc["billing", "missed"] == 1


def test_an_answer_may_be_none_undecided_or_withdrawn():
    data = tagged(0, 100)
    review = reviewed(data, rounds=0)
    review.answer([0, 1, 2, 3], [[], "?", "Refund | late, again", ["rare"]])
    review.answer([3], [None])
    assert review.answers["answer"].tolist() == ["none", "?", "late, again|refund"]
    assert review.labels.iloc[2].tolist() == [False, True, True, False]
    with pytest.raises(demur.InputError, match="a list of tags for each row"):
        review.answer([0], ["billing", "refund"])


def test_second_looks_undo_slips_and_measure_the_checker():
    data = tagged(0, 1000)
    review = reviewed(data, 6, 60, slips=0.15)
    assert review.answers["look"].max() > 0
    assert review.checkers["low"].item() < 0.85 < review.checkers["high"].item() < 0.99
    checked = review.answers["row"].unique()
    assert (review.labels.iloc[checked] != data.true[checked]).any(axis=1).mean() < 0.1


def test_a_saved_review_of_many_tags_goes_on_as_it_would_have(tmp_path):
    rng = np.random.default_rng(0)
    true = rng.random((120, 70)) < 0.05
    X = pd.DataFrame(rng.normal(size=(120, 3)))
    review = demur.Review(X, demur.Tags(true), scores=rng.random(true.shape), random_state=0)
    rows = review.ask(20)
    review.answer(rows, ["?", [69], *demur.Tags(true[rows[2:]]).to_lists()], checker="ana")
    demur.save([review, review.estimate.plan_check(5)], tmp_path / "review.demur")
    loaded, plan = demur.load(tmp_path / "review.demur")
    pd.testing.assert_frame_equal(loaded.answers, review.answers)
    np.testing.assert_array_equal(loaded.ask(10), review.ask(10))
    assert plan.estimate.wrong_share == review.estimate.wrong_share


@pytest.mark.slow
@pytest.mark.parametrize("figure", ["wrong_share", "missed", "added"])
def test_the_intervals_of_a_check_cover(figure):
    def holds(seed):
        (_, true, tags), found = spot_checked(seed)
        if figure == "wrong_share":
            low, high = found.wrong_share_interval
            return low <= (tags.values != true).any(axis=1).mean() <= high
        has, gets = true[:, seed % 4], tags.values[:, seed % 4]
        wrong = ~gets[has] if figure == "missed" else ~has[gets]
        low, high = getattr(found, f"{figure}_interval")[seed % 4]
        return not len(wrong) or low - 1e-9 <= wrong.mean() <= high + 1e-9

    assert_coverage(map(holds, count()))


@pytest.mark.slow
def test_the_interval_of_what_is_left_covers():
    def holds(seed):
        data = tagged(seed, 400, apart=2)
        review = reviewed(data, 2, 50, slips=0.1 * (seed % 2), seed=seed)
        low, high = review.remaining_interval
        return low <= (review.labels != data.true).any(axis=1).mean() <= high

    assert_coverage(map(holds, count()))
