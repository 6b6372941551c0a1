"""Combined votes do not lose to the majority, and known answers improve them."""

from pathlib import Path
from runpy import run_path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import dirichlet_multinomial
from voting import crowd, error

import demur
from demur._core.votes import table_of
from demur.noise import skill
from demur.votes.firing import are_rules

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")
CLEARLY_WORSE = 0.015
GRID = run_path(str(Path(__file__).parents[2] / "benchmarks" / "vote_grid.py"))
Cell, cells, errors = GRID["Cell"], GRID["cells"], GRID["errors"]


def excess(cell, seeds):
    ours, majority = np.mean([errors(cell, seed) for seed in seeds], axis=0)
    return ours - majority


@pytest.mark.slow
def test_a_spread_of_the_grid_is_nowhere_clearly_worse_than_the_majority():
    """One table can be unlucky, so a cell that looks worse gets more. The benchmark runs every cell."""
    first = {cell: excess(cell, [0]) for cell in list(cells())[::7]}
    assert np.mean(list(first.values())) < -0.03
    again = {cell: excess(cell, range(1, 9)) for cell, gap in first.items() if gap > CLEARLY_WORSE}
    assert not {cell: gap for cell, gap in again.items() if gap > CLEARLY_WORSE}


def test_equal_annotators_of_a_rare_class_do_as_well_as_their_majority():
    rng = np.random.default_rng(0)
    true = rng.random(9000) < 0.05
    votes = rng.random((9000, 3)) < np.where(true, 0.7, 0.015)[:, None]
    assert error(demur.combine_votes(votes).labels, true) <= 1.1 * error(votes.sum(axis=1) > 1, true)


def test_the_silence_of_rules_is_evidence():
    assert excess(Cell("one-sided rules", 2, 0.05, 3), [0, 1]) < -0.05


def test_rules_that_do_not_fire_independently_keep_to_their_majority():
    """A catch-all rule fires wherever no other does, and says nothing of the class."""
    rng = np.random.default_rng(0)
    true = rng.choice(3, 4000, p=[0.2, 0.5, 0.3])
    side = np.array([0, 1, 1, 2, 2])
    has_words = rng.random((4000, 1)) < 0.4
    fires = has_words & (rng.random((4000, 5)) < np.where(true[:, None] == side, 0.8, 0.1))
    catch_all = ~fires.any(axis=1) | (rng.random(4000) < 0.5)
    votes = np.column_stack([np.where(fires, side, np.nan), np.where(catch_all, 0, np.nan)])
    tally = (votes[:, :, None] == np.arange(3)).sum(axis=1)
    is_clear = np.ptp(np.sort(tally)[:, -2:], axis=1) > 0
    assert_array_equal(demur.combine_votes(votes).labels[is_clear], tally.argmax(axis=1)[is_clear])


def test_a_person_with_few_votes_is_no_rule_but_a_rare_rule_is_one():
    long = crowd(1500, 2).long.sample(frac=1, random_state=0)
    people = demur.Votes.from_long(long["item"], np.arange(6000) // 3, long["label"])
    assert not are_rules(table_of(people)).any()
    rules = demur.Votes.from_long(np.arange(63), ["a"] * 30 + ["b"] * 30 + ["c"] * 3, [0] * 30 + [1] * 33)
    assert are_rules(table_of(rules)).all()


def test_the_evidence_is_the_dirichlet_multinomials():
    counts, means = np.array([[7, 0, 2], [1, 4, 4]]), np.array([0.6, 0.3, 0.1])
    exact = [dirichlet_multinomial.logpmf(counts, one * means, counts.sum(axis=1)).sum() for one in skill._STRENGTHS]
    assert_allclose(np.diff(skill.log_evidence(counts, means)), np.diff(exact), atol=1e-6)


def test_a_doubtful_vote_has_the_mean_evidence_of_its_two_outcomes():
    means = np.array([0.7, 0.3])
    either = [skill.log_evidence(np.array([counts]), means) for counts in ([6, 0], [5, 1])]
    doubtful = skill.log_evidence(np.array([[5.5, 0.5]]), means, 0.25)
    assert_allclose(doubtful, np.mean(either, axis=0), atol=1e-6)


@pytest.mark.parametrize("strength", [4, 64])
def test_the_strength_of_the_prior_is_learned(strength):
    rng = np.random.default_rng(0)
    pool = np.array([[0.8, 0.2], [0.2, 0.8]])
    right = rng.binomial([60, 20], rng.beta(0.8 * strength, 0.2 * strength, (400, 1)))
    counts = np.where(np.eye(2, dtype=bool), right[:, :, None], ([60, 20] - right)[:, :, None]).astype(float)
    learned = skill.Strengths().learned(counts, 0 * counts, pool, np.array([0.75, 0.25]))
    assert learned.skill == pytest.approx(strength, rel=0.35)


def shared_habit():
    """Four of five annotators take the same 70% of the rarest class for another."""
    rng = np.random.default_rng(0)
    true = rng.choice(3, 2000, p=[0.5, 0.3, 0.2])
    votes = np.where(rng.random((2000, 5)) < 0.9, true[:, None], rng.integers(3, size=(2000, 5)))
    votes[(true == 2) & (rng.random(2000) < 0.7), 1:] = 1
    return pd.DataFrame(votes), true


def test_gold_items_undo_a_shared_habit():
    votes, true = shared_habit()
    assert error(demur.combine_votes(votes).labels, true) > 0.13
    taught = demur.combine_votes(votes, gold=pd.Series(true).sample(100, random_state=0))
    assert error(taught.labels, true) < 0.04
    assert_allclose(taught.annotators["accuracy"], votes.eq(true, axis=0).mean(), atol=0.05)


def test_checked_rows_undo_a_shared_habit():
    votes, true = shared_habit()
    review = demur.Review(None, votes, budget=120, checkers_right=True, random_state=0)
    for _ in range(3):
        rows = review.ask(40)
        review.answer(rows, true[rows])
    assert error(review.labels, true) < 0.04


def test_gold_items_of_every_class_do_not_make_a_rare_class_common():
    rng = np.random.default_rng(0)
    true = (rng.random(4000) < 0.05).astype(int)
    votes = true[:, None] ^ (rng.random((4000, 3)) < [0.1, 0.15, 0.2])
    gold = pd.Series(true).groupby(true).head(60)
    taught = demur.combine_votes(votes, gold=gold.to_dict())
    assert_array_equal(taught.labels[gold.index], gold)
    assert error(taught.labels, true) <= error(demur.combine_votes(votes).labels, true) + 0.002


@pytest.mark.parametrize(("gold", "message"), [({5000: 1}, "indexed by the votes' items"), ({0: 7}, "7")])
def test_gold_of_other_items_or_classes_is_refused(gold, message):
    with pytest.raises(demur.InputError, match=message):
        demur.combine_votes(shared_habit()[0], gold=gold)


def test_one_second_vote_does_not_vouch_for_the_lone_ones():
    rng = np.random.default_rng(0)
    true = (rng.random(600) < 0.4).astype(int)
    X = rng.normal(size=(600, 2)) + 4 * np.eye(2)[true]
    votes = pd.DataFrame({"first": true ^ (rng.random(600) < np.where(true, 0.25, 0.15))})
    votes.loc[0, "second"] = votes["first"][0]
    wrong = error(votes["first"], true)
    low, high = demur.combine_votes(votes).estimate.wrong_share_interval
    assert low < wrong / 2 < 2 * wrong < high
    helped = demur.combine_votes(votes, X, random_state=0)
    assert error(helped.labels, true) < wrong / 3
    assert helped.annotators.loc["first", "accuracy"] == pytest.approx(1 - wrong, abs=0.06)
