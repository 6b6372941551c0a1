"""What a user of `Review` is promised when checkers may slip, apart from coverage."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated import gaussians, slipped

import demur

KEPT = Path(__file__).parents[1] / "store" / "kept"
DATA = gaussians(600, 0, distance=4, rates=(0.03, 0.06, 0.05), prior=(0.5, 0.3, 0.2))
CLEAN = gaussians(600, 0, distance=5, rates=(0.002, 0.002, 0.002), prior=(0.5, 0.3, 0.2))


def new_review(data=DATA, **options):
    return demur.Review(None, data.given, scores=data.scores, random_state=0, **options)


def work(review, turns, *, true=DATA.true, size=40):
    """Each turn is a checker's name and slip rate. It gives a frame of all the answers."""
    rng, done = np.random.default_rng(0), []
    for name, rate in turns:
        rows = review.ask(size, checker=name)
        answers = slipped(true[rows], rate, len(review.classes), rng)
        review.answer(rows, answers, checker=name)
        done.append(pd.DataFrame({"row": rows, "checker": name, "is_right": answers == true[rows]}))
    return pd.concat(done, ignore_index=True)


def answers_to(review, row):
    return [(answer.checker, answer.code) for answer in review._looks.standing[row]]


@pytest.fixture
def contradicted():
    """A review in which one checker has slipped on a drawn row whose label is surely right: it, the row, the slip."""
    review = new_review(CLEAN)
    rows = review.ask(80)
    drawn = rows[[ask.is_random for ask in review._looks.asks]]
    row = drawn[CLEAN.scores[drawn, CLEAN.given[drawn]].argmax()]
    slip = (CLEAN.true[row] + 1) % 3
    review.answer(rows, np.where(rows == row, slip, CLEAN.true[rows]), checker="ana")
    return review, row, slip


def test_one_slip_does_not_overturn_a_sure_label_and_agreeing_answers_do(contradicted):
    review, row, slip = contradicted
    assert review.labels[row] == CLEAN.given[row]
    chances = [review.probabilities[row, slip]]
    for name in ["ben", "cy"]:
        review.answer(row, slip, checker=name)
        chances.append(review.probabilities[row, slip])
    assert chances[0] < chances[1] < chances[2]
    assert chances[2] > 0.9
    assert (review.labels[row], review.source[row]) == (slip, "checked")


def test_a_second_look_goes_to_someone_else_if_there_is_anyone(contradicted):
    review, row, slip = contradicted
    review.answer(review.ask(1, checker="ben"), "?", checker="ben")
    done = work(review, [("ana", 0.1), ("ben", 0.1), ("ana", 0.1), ("ben", 0.1)], true=CLEAN.true)
    assert done["row"].duplicated().any()
    assert not done.duplicated(["row", "checker"]).any()
    assert [name for name, _ in answers_to(review, row)] == ["ana", "ben"]
    assert answers_to(review, row)[0] == ("ana", slip)


def test_a_lone_checker_looks_again_and_both_looks_count(contradicted):
    review, row, slip = contradicted
    assert row in review.ask(20, checker="ana")
    assert row in review.waiting
    assert row not in review.ask(20, checker="ana")
    review.answer(row, CLEAN.true[row], checker="ana")
    assert row not in review.waiting
    assert answers_to(review, row) == [("ana", slip), ("ana", CLEAN.true[row])]

    review.answer(row, "?", checker="ana")
    assert answers_to(review, row)[0] == ("ana", slip)
    assert len(answers_to(review, row)) == 2


def test_an_answer_that_nobody_asked_for_again_replaces_the_checkers_own(contradicted):
    review, row, _ = contradicted
    review.answer(row, CLEAN.true[row], checker="ana")
    assert answers_to(review, row) == [("ana", CLEAN.true[row])]
    assert review.checkers.loc["ana", "answers"] == 80


def test_a_final_answer_settles_a_row(contradicted):
    review, row, slip = contradicted
    review.answer(row, slip, checker="lead", final=True)
    review.answer([row] * 3, [CLEAN.true[row]] * 3, checker=["ben", "cy", "dee"])
    assert (review.labels[row], review.source[row]) == (slip, "checked")
    assert_allclose(review.probabilities[row], np.eye(3)[slip], atol=1e-12)
    assert row not in review.ask(2_000, checker="eve")

    review.answer(row, None, checker="lead", final=True)
    assert review.labels[row] == CLEAN.true[row]


def test_checkers_who_are_right_are_never_asked_again():
    review = new_review(checkers_right=True)
    done = work(review, [("ana", 0.3), ("ben", 0.3)])
    assert done["row"].is_unique
    assert_array_equal(review.labels[done["row"]] == DATA.true[done["row"]], done["is_right"])


def test_a_careless_checker_is_found():
    review = new_review()
    done = work(review, [("ana", 0.03), ("careless", 0.35), ("cy", 0.03)] * 3).groupby("checker")["is_right"]
    table = review.checkers
    assert table["answers"].to_dict() == done.size().to_dict()
    assert done.mean().between(table["low"], table["high"]).all()
    assert table.loc["careless", "high"] < table.loc[["ana", "cy"], "low"].min()
    assert (review.labels != DATA.true).sum() < (DATA.given != DATA.true).sum() / 2


def test_a_checker_who_never_slips_costs_little():
    data = gaussians(2_000, 0, distance=2.5)
    doubted, trusted = new_review(data), new_review(data, checkers_right=True)
    for review in (doubted, trusted):
        work(review, [(None, 0)] * 6, true=data.true, size=50)
    assert (doubted.labels != data.true).mean() < (trusted.labels != data.true).mean() + 0.01
    assert doubted.estimate.wrong_share == pytest.approx((data.given != data.true).mean(), abs=0.04)
    assert np.ptp(doubted.estimate.wrong_share_interval) < 1.6 * np.ptp(trusted.estimate.wrong_share_interval)
    assert doubted.checkers["accuracy"].item() > 0.95


@pytest.mark.parametrize("checkers_right", [False, True])
def test_a_dozen_answers_cause_no_change_by_the_model(checkers_right):
    data = gaussians(3_000, 0)
    review = new_review(data, checkers_right=checkers_right)
    done = work(review, [(None, 0)], true=data.true, size=12)
    assert "model" not in review.source
    assert set(np.flatnonzero(review.labels != data.given)) <= set(done["row"])


def test_the_answers_of_a_kept_review_stay_certain():
    review = demur.load(KEPT / "v3" / "review.demur")
    checked = np.flatnonzero(review.source == "checked")
    labels = review.labels[checked]
    assert len(checked) > 30
    assert not set(review.ask(1_000)) & set(checked)
    review.answer(review.waiting, review.labels[review.waiting])
    assert_array_equal(review.labels[checked], labels)
    assert_allclose(review.probabilities[checked].max(axis=1), 1)


def test_saving_keeps_every_look_and_what_they_come_to(tmp_path):
    review = new_review()
    done = work(review, [("ana", 0.2), ("ana", 0.2), ("ben", 0.2), (None, 0.2)])
    review.answer(done["row"][:2], ["other", 0], checker="lead", final=True)
    review.ask(40, checker="cy")
    assert review._looks.open_second_looks
    demur.save(review, tmp_path / "review.demur")
    loaded = demur.load(tmp_path / "review.demur")
    assert loaded._looks == review._looks
    for _ in range(2):
        pd.testing.assert_frame_equal(loaded.checkers, review.checkers)
        for name in ["labels", "source", "probabilities", "waiting", "remaining_interval"]:
            assert_array_equal(getattr(loaded, name), getattr(review, name))
        assert_array_equal(loaded.estimate.wrong_share_interval, review.estimate.wrong_share_interval)
        for one in (review, loaded):
            one.answer(one.waiting, DATA.true[one.waiting], checker="cy")
    assert_array_equal(loaded.ask(20), review.ask(20))


@pytest.mark.parametrize("checkers_right", [False, True])
def test_a_saved_plan_or_review_keeps_whether_its_checkers_are_right(checkers_right, tmp_path):
    review = new_review(checkers_right=checkers_right)
    demur.save(review, tmp_path / "review.demur")
    demur.save(review.estimate.plan_check(40, checkers_right=checkers_right, random_state=0), tmp_path / "plan.demur")
    review, plan = demur.load(tmp_path / "review.demur"), demur.load(tmp_path / "plan.demur").extend(10)
    review.answer(plan.rows, DATA.true[plan.rows])
    for found in (review.estimate, plan.resolve(DATA.true[plan.rows])):
        assert np.isin(found.wrong_probability[plan.rows], [0, 1]).all() == checkers_right


def assert_sound(review, true, tmp_path):
    """Its figures are in order and near the truth, and it can be shown, saved and continued."""
    low, high = review.remaining_interval
    assert 0 <= low <= review.remaining <= high <= 1
    assert low <= (review.labels != true).mean() <= high + 1e-9
    low, high = review.estimate.wrong_share_interval
    assert 0 <= low <= review.estimate.wrong_share <= high <= 1
    assert (review.probabilities >= 0).all()
    assert (review.probabilities.sum(axis=1) <= 1 + 1e-9).all()
    assert (np.diff(review.checkers[["low", "accuracy", "high"]]) >= 0).all()
    demur.save(review, tmp_path / "review.demur")
    assert repr(demur.load(tmp_path / "review.demur")) == repr(review)
    rows = review.ask(10)
    assert len(set(rows)) == len(rows)


def test_answers_that_are_all_undecided_show_nothing(tmp_path):
    review = new_review()
    review.answer(review.ask(40), ["?"] * 40, checker="ana")
    assert_array_equal(review.labels, DATA.given)
    assert review.remaining_interval[1] > 0.8
    assert review.checkers["answers"].to_dict() == {"ana": 0}
    assert_sound(review, DATA.true, tmp_path)


def test_answers_that_all_name_no_class_are_believed(tmp_path):
    review = new_review()
    review.answer(review.ask(60), ["other"] * 60)
    assert_array_equal(review.labels, DATA.given)
    assert review.estimate.other_share > 0.8
    assert review.remaining_interval[1] > 0.95
    assert_sound(review, np.where(np.arange(600) % 20, -1, DATA.true), tmp_path)


@pytest.mark.parametrize("slip", [0, 1])
def test_one_answer_shows_little(slip, tmp_path):
    review = new_review()
    rows = review.ask(1)
    review.answer(rows, (DATA.true[rows] + slip) % 3)
    assert np.ptp(review.remaining_interval) > 0.5
    assert_sound(review, DATA.true, tmp_path)


def test_every_row_answered_several_times_leaves_next_to_nothing(tmp_path):
    review, rng = new_review(), np.random.default_rng(0)
    rows = review.ask(600)
    for name in ["ana", "ben", "cy"]:
        review.answer(rows, slipped(DATA.true[rows], 0.1, 3, rng), checker=name)
    assert (review.labels != DATA.true).mean() < 0.01
    assert review.estimate.wrong_share == pytest.approx((DATA.given != DATA.true).mean(), abs=0.01)
    assert_allclose(review.checkers["accuracy"], 0.9, atol=0.04)
    assert_sound(review, DATA.true, tmp_path)


def test_each_answer_may_have_a_checker_of_its_own(tmp_path):
    review, rng = new_review(), np.random.default_rng(0)
    for turn in range(3):
        rows = review.ask(50)
        review.answer(rows, slipped(DATA.true[rows], 0.1, 3, rng), checker=[f"{turn}-{row}" for row in rows])
    assert review.checkers["answers"].tolist() == [1] * 150
    assert review.checkers["accuracy"].mean() == pytest.approx(0.9, abs=0.07)
    assert_sound(review, DATA.true, tmp_path)


def without_some_labels():
    given = np.where(np.arange(600) % 4, DATA.given, np.nan)
    return demur.Review(None, given, scores=DATA.scores, random_state=0), DATA.true


def with_a_trusted_label():
    data = gaussians(600, 0, rates=(0, 0.3))
    return new_review(data, trusted_labels=[1]), data.true


def with_copies():
    twice = np.tile(np.arange(300), 2)
    return demur.Review(DATA.X[twice], DATA.given[twice], scores=DATA.scores[twice], random_state=0), DATA.true[twice]


def with_weights():
    weights = np.arange(600) % 4
    found = demur.estimate_noise_from_scores(DATA.scores, DATA.given, sample_weight=weights, random_state=0)
    return demur.Review(None, DATA.given, start=found, random_state=0), DATA.true


def with_many_classes():
    data = gaussians(600, 0, distance=7, rates=[0.15] * 100, prior=[0.01] * 100)
    return new_review(data), data.true


@pytest.mark.parametrize(
    "table",
    [
        without_some_labels,
        with_a_trusted_label,
        with_copies,
        with_weights,
        pytest.param(with_many_classes, marks=pytest.mark.slow),
    ],
)
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # of missing labels and small classes
def test_a_team_that_slips_mends_an_unusual_table(table, tmp_path):
    review, true = table()
    at_first = (review.labels != true).sum()
    work(review, [("ana", 0.1), ("ben", 0.1), ("ana", 0.1)], true=true, size=50)
    assert (review.labels != true).sum() < 0.75 * at_first
    assert_sound(review, true, tmp_path)
