"""`combine_votes`: the labels, their probabilities, and the table of annotators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from simulated import codes
from voting import CLASSES, PRIOR, SKILLS, annotator_matrix, brier, crowd, error

import demur
from demur._core import limits
from demur.noise.annotators import vote_values
from demur.votes.combining import by_item

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")
DATA = crowd(4000, 0)
COMBINED = demur.combine_votes(DATA.votes)


def exact_posterior(data):
    """By Bayes's rule, from the matrices that made the votes."""
    posterior = np.tile(PRIOR, (len(data.true), 1))
    for name, skill in SKILLS.items():
        posterior *= annotator_matrix(skill).T[np.searchsorted(CLASSES, data.votes[name])]
    return posterior / posterior.sum(axis=1, keepdims=True)


def test_the_labels_are_as_good_as_those_from_the_true_matrices():
    best = exact_posterior(DATA)
    assert error(COMBINED.labels, DATA.true) < error(CLASSES[best.argmax(axis=1)], DATA.true) + 0.005
    assert error(COMBINED.labels, DATA.true) < 0.7 * error(DATA.majority, DATA.true)
    assert brier(COMBINED.probabilities, DATA.true) < 1.1 * brier(best, DATA.true)


def test_the_probabilities_claim_no_less_error_than_there_is():
    claimed = 1 - COMBINED.probabilities.max(axis=1).mean()
    assert 1 <= claimed / error(COMBINED.labels, DATA.true) < 2


def test_each_annotators_matrix_and_accuracy_are_found():
    assert_allclose(COMBINED.flip_matrices, [annotator_matrix(skill) for skill in SKILLS.values()], atol=0.06)
    table = COMBINED.annotators
    assert table.index.tolist() == list(SKILLS)
    assert table["votes"].tolist() == [4000] * 4
    assert_allclose(table["accuracy"], DATA.accuracies, atol=0.04)
    assert DATA.accuracies.between(table["low"], table["high"]).all()
    assert table.loc[["expert", "poor"], "verdict"].tolist() == ["better than most", "worse than most"]


def test_wide_long_and_other_frames_give_the_same():
    data = crowd(300, 1, answered=0.7)
    wide = demur.combine_votes(data.votes)
    long = data.long.sample(frac=1, random_state=0)
    from_long = demur.combine_votes(demur.Votes.from_long(*long.T.to_numpy(), items=data.votes.index))
    assert_allclose(from_long.probabilities, wide.probabilities)
    assert_allclose(from_long.annotators.loc[list(SKILLS), "accuracy"], wide.annotators["accuracy"])
    for other in (data.votes.to_numpy(), pl.from_pandas(data.votes), pl.from_pandas(data.votes).lazy()):
        assert_allclose(demur.combine_votes(other).probabilities, wide.probabilities)


@given(st.lists(st.lists(st.sampled_from([0, 1, 2, None]), min_size=3, max_size=3), max_size=25), st.randoms())
def test_any_votes_give_probabilities_that_do_not_depend_on_the_order(rows, random):
    votes = pd.DataFrame([[0, 1, 1], *rows], dtype=object)
    combined = demur.combine_votes(votes)
    assert_allclose(combined.probabilities.sum(axis=1), 1)
    table = combined.annotators
    assert ((table["low"] >= 0) & (table["low"] <= table["high"]) & (table["high"] <= 1)).all()
    order = random.sample(range(len(votes)), len(votes))
    shuffled = demur.combine_votes(votes.iloc[order, ::-1])
    assert_allclose(shuffled.probabilities, combined.probabilities[order], atol=1e-6)


def test_spammers_are_named_and_do_no_harm():
    rng = np.random.default_rng(0)
    spam = {f"random {k}": rng.choice(CLASSES, 4000) for k in range(3)} | {"always": "bird"}
    combined = demur.combine_votes(DATA.votes.assign(**spam))
    assert error(combined.labels, DATA.true) < error(COMBINED.labels, DATA.true) + 0.01
    verdicts = combined.annotators["verdict"]
    assert "guessing" in verdicts["random 0"]
    assert "only ever votes 'bird'" in verdicts["always"]


@pytest.mark.parametrize("copied", [1.0, 0.9])
def test_copies_of_a_poor_annotator_do_not_outvote_the_others(copied):
    rng = np.random.default_rng(0)
    copies = {f"copy {k}": DATA.votes["poor"].where(rng.random(4000) < copied, "cat") for k in range(4)}
    combined = demur.combine_votes(DATA.votes.assign(**copies))
    assert error(combined.labels, DATA.true) < error(COMBINED.labels, DATA.true) + 0.02
    assert "shared_votes" in codes(combined)
    assert "shared_votes" not in codes(COMBINED)
    assert "shares votes with" in combined.annotators.loc["copy 0", "verdict"]


def test_annotators_with_three_votes_get_wide_intervals_and_no_verdict():
    data = crowd(1500, 2)
    long = data.long.sample(frac=1, random_state=0)
    combined = demur.combine_votes(demur.Votes.from_long(long["item"], np.arange(6000) // 3, long["label"]))
    assert error(combined.labels, data.true) < error(data.majority, data.true) + 0.02
    table = combined.annotators
    assert (table["high"] - table["low"]).min() > 0.4
    assert set(table["verdict"]) == {""}


@pytest.mark.parametrize("no_vote", [None, "ABSTAIN"])
def test_rules_that_vote_one_class_or_abstain(no_vote):
    rng = np.random.default_rng(0)
    rules = {}
    for name in CLASSES:
        for turn, stray in enumerate([0.01, 0.03, 0.08]):
            fires = rng.random(4000) < np.where(DATA.true == name, 0.4, stray)
            rules[f"{name} {turn}"] = np.where(fires, name, no_vote)
    votes = pd.DataFrame(rules, dtype=object)
    combined = demur.combine_votes(votes)
    assert combined.classes.tolist() == CLASSES.tolist()
    has_vote = votes.isin(CLASSES).any(axis=1)
    majority = DATA._replace(votes=votes).majority
    assert error(combined.labels[has_vote], DATA.true[has_vote]) < error(majority[has_vote], DATA.true[has_vote]) + 0.02
    assert ("label_spellings" in codes(combined)) == (no_vote is not None)


def test_an_annotator_has_one_vote_for_an_item():
    long = crowd(300, 3).long
    once = demur.combine_votes(demur.Votes.from_long(*long.T.to_numpy()))
    repeated = pd.concat([long, *[long[long["annotator"] == "poor"]] * 5])
    again = demur.combine_votes(demur.Votes.from_long(*repeated.T.to_numpy()))
    assert_allclose(again.probabilities, once.probabilities)
    assert "1,500 votes" in next(one.message for one in again.warnings if one.code == "abstentions")

    conflicting = demur.combine_votes(demur.Votes.from_long([0, 0, 1, 2], ["a"] * 4, ["x", "y", "x", "y"]))
    assert_allclose(conflicting.probabilities[0], [0.5, 0.5])
    assert conflicting.annotators["votes"].tolist() == [3]


def test_features_help_and_label_the_items_without_a_vote():
    data = crowd(1200, 4, answered=0.4)
    alone = demur.combine_votes(data.votes)
    helped = demur.combine_votes(data.votes, data.X, random_state=0)
    assert error(helped.labels, data.true) < 0.5 * error(alone.labels, data.true)
    unvoted = data.votes.isna().all(axis=1)
    assert error(helped.labels[unvoted], data.true[unvoted]) < 0.15
    assert "missing_labels" in codes(helped)


def test_shared_mistakes_are_said_to_be_hidden():
    data = crowd(1000, 5, shared=0.3)
    combined = demur.combine_votes(data.votes)
    assert combined.estimate.wrong_share < error(combined.labels, data.true) / 2
    for text in (" ".join(repr(combined).split()), combined._repr_html_()):
        assert "is unknown without a spot check" in text
        assert "the annotators share" in text


def test_the_value_of_a_vote_is_the_expected_fall_in_the_brier_score():
    panel = COMBINED.estimate._panel
    typical = COMBINED.flip_matrices.mean(axis=0)
    before = COMBINED.probabilities[0]
    after = 0
    for column in typical.T:
        chance = before @ column
        after += chance * (1 - np.square(before * column / chance).sum())
    discount = 1 + 0.1 * 4
    assert vote_values(panel, COMBINED.probabilities)[0] == pytest.approx((1 - before @ before - after) / discount)


def test_the_next_votes_go_where_labels_are_wrong():
    neediest = COMBINED.next_votes(300)
    assert error(COMBINED.labels[neediest], DATA.true[neediest]) > 4 * error(COMBINED.labels, DATA.true)


def test_whole_number_classes_stay_whole_beside_gaps():
    combined = demur.combine_votes(pd.DataFrame({"a": [0, 1, np.nan], "b": [0, np.nan, 1], "c": [0, 1, 1]}))
    assert_array_equal(combined.labels, np.array([0, 1, 1]), strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: demur.combine_votes(["cat", "dog"]), "a row for each item"),
        (lambda: demur.combine_votes(DATA.long), "from_long"),
        (lambda: demur.combine_votes(pd.DataFrame()), "holds no vote"),
        (lambda: demur.combine_votes([[None, None]] * 3), "label|class"),
        (lambda: demur.combine_votes(DATA.votes, DATA.X[:10]), "10 rows, and the votes have 4,000 items"),
        (lambda: demur.combine_votes(DATA.votes, embed=True), "Pass them as X"),
        (lambda: demur.Votes.from_long([1, None], ["a", "b"], ["x", "y"]), "has no item"),
        (lambda: demur.Votes.from_long([1, 2], ["a", "b"], ["x", "y"], items=[1]), "items does not list"),
        (lambda: COMBINED.next_votes(0), "1 or more"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(demur.InputError, match=message):
        call()


def test_too_many_flip_matrices_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FLIP_CELLS", 35)
    with pytest.raises(demur.InputError, match="4 annotators of 3 classes are past the limit"):
        demur.Votes(DATA.votes)


def test_features_are_matched_to_the_items_by_index():
    items = [f"item {at}" for at in range(200)]
    votes = demur.Votes(pd.DataFrame(DATA.votes).head(200).set_axis(items))
    X = pd.DataFrame(DATA.X[:200], index=items)
    assert by_item(votes.items, "X", X[::-1]).equals(X)
    with pytest.raises(demur.InputError, match="cannot be matched"):
        by_item(votes.items, "X", X.rename(index=str.upper))
