"""A review's standing answers, its checkers' names, and what it says of slips."""

import numpy as np
import pytest
from simulated import gaussians

import demur
from demur._core.interval import Interval
from demur.noise.wording import answers_footing, headline, left_sentence

DATA = gaussians(400, 0)


def started(**options):
    review = demur.Review(None, DATA.given, scores=DATA.scores, random_state=0, **options)
    rows = review.ask(60, checker="Ana")
    review.answer(rows, DATA.true[rows], checker=" ana ")
    return review, rows


def test_the_answers_are_listed_with_what_they_come_to():
    review, rows = started()
    split, undecided = rows[:2]
    review.answer([split], [1 - DATA.true[split]], checker="ben")
    review.answer([undecided], ["?"], checker="ANA")
    answers = review.answers.set_index("row")
    assert list(answers) == ["checker", "look", "answer", "final", "outcome", "probability", "disputed"]
    assert answers.loc[split, "checker"].tolist() == ["Ana", "ben"]
    assert answers.loc[split, "disputed"].all()
    assert answers.loc[undecided, ["answer", "outcome", "disputed"]].tolist() == ["?", "?", False]
    rest = answers.loc[rows[2:]]
    assert rest["outcome"].tolist() == review.labels[rows[2:]].tolist()
    assert rest["disputed"].tolist() == (rest["answer"] != rest["outcome"]).tolist()
    np.testing.assert_allclose(rest["probability"], review.probabilities[rows[2:], review.labels[rows[2:]]])

    review.answer([split], ["other"], checker="lead", final=True)
    settled = review.answers.set_index("row").loc[split]
    assert settled["final"].tolist() == [False, False, True]
    assert settled[["outcome", "probability", "disputed"]].drop_duplicates().to_numpy().tolist() == [
        ["other", 1, False]
    ]


def test_without_answers_the_list_is_empty():
    assert demur.Review(None, DATA.given, scores=DATA.scores).answers.shape == (0, 8)


def test_one_call_may_spell_a_new_name_in_two_ways():
    review, rows = started()
    review.answer(rows[:3], DATA.true[rows[:3]], checker=["Ben", "BEN ", None])
    assert review.checkers["answers"].to_dict() == {"Ana": 60, "Ben": 2, "unnamed": 1}


def test_what_is_said_of_slips_follows_the_looks():
    assert answers_footing(started(checkers_right=True)[0].estimate) == "The figures take the answers as right."
    review, rows = started()
    assert "one look at each row cannot measure" in str(review)
    asked = review.ask(60, checker="ben")
    assert set(asked) & set(rows)
    assert review.waiting.tolist() == asked.tolist()
    review.answer(asked, DATA.true[asked], checker="ben")
    assert "slips, in about" in str(review.estimate)
    outcomes = review.answers.drop_duplicates("row")
    assert review.estimate.check.rows_wrong == (outcomes["outcome"] != DATA.given[outcomes["row"]]).sum()


def test_a_range_that_says_little_gives_no_figure():
    plan = demur.estimate_noise_from_scores(DATA.scores, DATA.given, random_state=0).plan_check(2, random_state=0)
    found = plan.resolve([DATA.true[plan.rows[0]], "?"])
    assert "is not known yet" in headline(found)
    assert "is not known yet" in left_sentence(found, Interval(0.56, 0.01, 0.99))
    assert left_sentence(found, Interval(0.05, 0.02, 0.1)).startswith("About 5.0%")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda review: review.ask(5, checker=["ana", "ben"]), "one person's name"),
        (lambda review: review.answer([0], [1], checker=True), "one person's name"),
        (lambda review: review.answer([0], [1], final="ana"), "final must be True or False"),
        (lambda review: review.estimate.plan_check(checkers_right="no"), "checkers_right must be True or False"),
    ],
)
def test_a_misused_argument_is_refused(misuse, message):
    with pytest.raises(demur.InputError, match=message):
        misuse(demur.Review(None, DATA.given, scores=DATA.scores))
