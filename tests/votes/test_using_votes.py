"""Votes in a check, a review, a classifier, a measure and a saved file; and the same table for slices."""

from functools import cache
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated import assert_coverage, gaussians
from voting import crowd, error

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")
DATA = crowd(1000, 0, shared=0.15, answered=0.9)
COMBINED = demur.combine_votes(DATA.votes)


def checked(combined, true, size, seed=0, checkers_right=False):
    plan = combined.estimate.plan_check(size, checkers_right=checkers_right, random_state=seed)
    return plan.resolve(true[plan.rows])


def test_a_check_finds_the_mistakes_that_the_annotators_share():
    before = COMBINED.annotators
    after = checked(COMBINED, DATA.true, 300).annotators
    assert (set(before["basis"]), set(after["basis"])) == ({"votes"}, {"spot-check"})
    assert before.loc["expert", "low"] > DATA.accuracies["expert"]
    assert_allclose(after["accuracy"], DATA.accuracies, atol=0.04)


@cache
def held_after_a_check(seed):
    """Whether the interval held the truth, for the wrong share and then each annotator's accuracy."""
    data = crowd(600, seed, shared=0.15, answered=0.7)
    combined = demur.combine_votes(data.votes)
    found = checked(combined, data.true, 120, seed, checkers_right=True)
    has_vote = data.votes.notna().any(axis=1)
    low, high = found.wrong_share_interval
    wrong = error(combined.labels[has_vote], data.true[has_vote])
    return [low <= wrong <= high, *data.accuracies.between(found.annotators["low"], found.annotators["high"])]


@cache
def held_from_independent_votes(seed):
    data = crowd(600, seed, answered=0.8)
    table = demur.combine_votes(data.votes).annotators
    return list(data.accuracies.between(table["low"], table["high"]))


@pytest.mark.slow
@pytest.mark.parametrize("held", [held_after_a_check, held_from_independent_votes])
def test_the_intervals_cover(held):
    for figure in range(len(held(0))):
        assert_coverage(held(seed)[figure] for seed in count())


@pytest.mark.parametrize("X", [None, DATA.X], ids=["votes alone", "features"])
def test_a_review_corrects_the_combined_labels_and_is_saved(X, tmp_path):
    review = demur.Review(X, DATA.votes, budget=150, random_state=0)
    at_first = error(review.labels, DATA.true)
    for _ in range(3):
        rows = review.ask(50)
        review.answer(rows, DATA.true[rows])
    assert error(review.labels, DATA.true) < at_first - 0.04
    assert review.estimate.annotators["checked"].min() > 80

    demur.save(review, tmp_path / "review.demur")
    loaded = demur.load(tmp_path / "review.demur")
    pd.testing.assert_frame_equal(loaded.estimate.annotators, review.estimate.annotators)
    assert_array_equal(loaded.ask(20), review.ask(20))


def test_combined_votes_are_saved(tmp_path):
    demur.save(COMBINED, tmp_path / "votes.demur")
    loaded = demur.load(tmp_path / "votes.demur")
    assert_array_equal(loaded.probabilities, COMBINED.probabilities)
    assert_array_equal(loaded.flip_matrices, COMBINED.flip_matrices)
    assert repr(loaded) == repr(COMBINED)


def test_a_classifier_takes_votes(tmp_path):
    fresh = crowd(2000, 1)
    model = demur.NoiseAwareClassifier(random_state=0).fit(DATA.X, DATA.votes)
    assert error(model.predict(fresh.X), fresh.true) < 0.13
    same = demur.NoiseAwareClassifier(noise=COMBINED, random_state=0).fit(DATA.X, DATA.votes)
    assert_allclose(same.predict_proba(fresh.X), model.predict_proba(fresh.X))
    demur.save(model, tmp_path / "model.demur")
    assert_array_equal(demur.load(tmp_path / "model.demur").predict(fresh.X), model.predict(fresh.X))


def test_a_model_is_judged_on_votes_and_their_check():
    predicted = COMBINED.classes[DATA.X.argmax(axis=1)]
    accuracy = demur.evaluate(DATA.votes, predicted, noise=checked(COMBINED, DATA.true, 300)).accuracy
    assert accuracy.low < np.mean(predicted == DATA.true) < accuracy.high
    assert accuracy.low > np.mean(predicted == COMBINED.labels)


def test_votes_and_an_estimate_of_other_ones_are_refused():
    with pytest.raises(demur.InputError, match="not those that noise was made from"):
        demur.evaluate(DATA.votes[::-1], DATA.true, noise=COMBINED)
    with pytest.raises(demur.InputError, match="need to be combined"):
        demur.evaluate(DATA.votes, DATA.true, noise=None)


def test_slices_get_the_table_of_annotators():
    data = gaussians(4000, 0, rates=(0.03, 0.06))
    rng = np.random.default_rng(0)
    source = rng.choice(["north", "south", "careless"], 4000, p=[0.5, 0.35, 0.15])
    given = data.given ^ ((source == "careless") & (rng.random(4000) < 0.3))
    unknown = demur.estimate_noise_from_scores(data.scores, given, by=source, random_state=0).annotators
    assert unknown["accuracy"].isna().all()
    found = demur.estimate_noise_from_scores(data.scores, given, by=source, random_mistakes=True, random_state=0)
    table = found.annotators
    true = pd.Series(given == data.true).groupby(source).mean()[table.index]
    assert_allclose(table["accuracy"], true, atol=0.03)
    assert set(table["verdict"]) == {""}
    assert demur.estimate_noise_from_scores(data.scores, given, random_state=0).annotators is None
