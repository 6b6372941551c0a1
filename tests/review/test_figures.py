"""True shares, means and comparisons from a review, apart from their coverage."""

import pickle

import numpy as np
import pandas as pd
import pytest
from judged import gaps, grades, holds, passing, shared_mistakes, verdicts, widths
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.metrics import cohen_kappa_score, precision_score, recall_score

import demur

DATA = verdicts()
GRADES = grades()
NAMES = np.array(["", "awful", "poor", "fair", "good", "best"])
quiet = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


@pytest.fixture(scope="module")
def review():
    return DATA.review(100, 100)


def test_a_check_of_every_row_gives_the_exact_figures():
    review = GRADES.review(10**10, ordered=True)
    true, given, by = GRADES.true, GRADES.given, GRADES.system
    exact = [
        (review.shares(by), pd.crosstab(by, true, normalize="index").to_numpy().ravel()),
        (review.mean(by), GRADES.rates),
        (review.bias(), [given.mean() - true.mean()]),
        (review.differences(by), gaps(GRADES.rates)),
        (review.recall(), recall_score(true, given, average=None)),
        (review.precision(by).loc[1], precision_score(true[by == 1], given[by == 1], average=None)),
        (
            review.agreement(),
            [
                np.mean(true == given),
                np.mean(abs(true - given) > 1),
                cohen_kappa_score(true, given, weights="quadratic"),
            ],
        ),
    ]
    for figures, truth in exact:
        for column in ("value", "low", "high"):
            assert_allclose(figures[column], truth, atol=1e-6)
    assert review.looks_needed(0.001, by) == 0


def test_the_segments_add_up_to_all_rows_and_to_the_estimate(review):
    whole, parts = review.shares(), review.shares(DATA.system)
    assert_allclose(parts["value"].groupby("class").mean(), whole["value"], atol=1e-4)
    assert_allclose(parts["value"].groupby("segment").sum(), 1)
    assert_allclose(whole, np.column_stack([review.estimate.true_prior, review.estimate.true_prior_interval]))


def test_the_flattered_system_is_named_and_ranked_by_the_truth(review):
    bias = review.bias(DATA.system)
    assert (bias["low"] > 0).tolist() == [True, False, False, False]
    assert_allclose(bias["given"], pd.Series(DATA.given).groupby(DATA.system).mean())
    ranking = review.ranking(DATA.system)
    assert ranking.index[-1] == 0
    assert ranking.loc[0, "best_rank"] >= 3
    assert ranking.loc[2, "best_rank"] < ranking.loc[2, "worst_rank"]
    assert_allclose(review.differences(DATA.system, of=0)["value"], -review.differences(DATA.system)["value"])


def test_each_segment_gets_its_looks_in_every_round_and_a_small_one_more_than_its_size():
    assert np.bincount(DATA.system[DATA.review().ask(40)]).tolist() == [10] * 4
    is_small = np.arange(len(DATA.given)) < 30
    assert 6 <= is_small[DATA.review(by=is_small).ask(40)].sum() <= 8


def test_the_weights_of_uneven_draws_are_unbiased_for_any_first_part():
    data = verdicts(rates=(0.4, 0.7), prompts=20)
    is_small = np.arange(40) < 8
    start = data.review(by=is_small)
    weights = np.zeros(40)
    for seed in range(300):
        review = pickle.loads(pickle.dumps(start))
        review._seed = seed
        rows = review.ask(18)[:12]
        review.answer(rows, data.true[rows])
        weights[rows] += review._progress.design.weights[rows] / 300
    assert_allclose([weights[is_small].mean(), weights[~is_small].mean()], 1, atol=0.05)


def test_hundreds_of_segments_borrow_and_an_unchecked_one_claims_nothing():
    data = verdicts(rates=np.random.default_rng(0).uniform(0.2, 0.9, 200), prompts=20, flattery=0.4, lenience=0.4)
    review = data.review(180)
    figures = passing(review, data.system)
    is_checked = np.isin(np.arange(200), data.system[review.answers["row"]])
    assert (
        np.abs(figures["value"] - data.rates).mean()
        < 0.7 * np.abs(review.bias(data.system)["given"] - data.rates).mean()
    )
    assert holds(figures, data.rates).mean() > 0.95
    assert widths(figures)[~is_checked].min() > 0.6


def test_the_forecast_of_looks_reaches_about_the_wanted_width():
    data = verdicts(prompts=500)
    for by, width in [(None, 0.06), (data.system, 0.12)]:
        review = data.review(150)
        rows = review.ask(review.looks_needed(width, by))
        review.answer(rows, data.true[rows])
        assert 0.65 * width < widths(review.shares(by)).max() < 1.15 * width


def test_a_width_that_no_looks_can_reach_is_refused():
    with pytest.raises(demur.InputError, match="No number of further looks"):
        DATA.review(100, slips=0.1).looks_needed(0.001)


def test_pairing_narrows_a_difference():
    data = shared_mistakes()
    paired, apart = (data.review(200, groups=groups).differences(data.system) for groups in (data.prompt, None))
    assert widths(paired) < 0.7 * widths(apart)


def test_systems_are_compared_on_the_prompts_that_all_answered():
    data = shared_mistakes(prompts=100)
    is_easy = pd.Series(data.true).groupby(data.prompt).transform("max").to_numpy() == 1
    data = type(data)(*(column[(data.system == 0) | is_easy] for column in data))
    shared = np.isin(data.prompt, data.prompt[data.system == 1])
    on_shared = type(data)(*(column[shared] for column in data))
    assert_allclose(data.review(200, groups=data.prompt).differences(data.system)["value"], gaps(on_shared.rates))
    nested = 1000 * data.system + data.prompt // 3  # groups within one system pair nothing
    assert_allclose(data.review(200, groups=nested).differences(data.system)["value"], gaps(data.rates))


def test_a_stray_segment_does_not_decide_what_the_others_are_compared_on():
    by = np.where(np.isin(np.arange(600), [0, 4]), 9, DATA.system)
    groups = np.where(by == 9, DATA.prompt + 2, DATA.prompt)
    data = DATA._replace(system=by)
    assert_allclose(data.review(600, groups=groups).differences(by)["value"], gaps(data.rates))


def test_a_few_large_groups_are_not_drawn_whole():
    topic = DATA.prompt // 50
    assert np.bincount(topic[DATA.review(groups=topic).ask(120)], minlength=3).min() > 20


def test_rounds_that_hold_only_part_of_a_prompt_still_count_prompts():
    data = shared_mistakes(systems=16, prompts=100)
    review = demur.Review(None, data.given, goal="measure", by=data.system, groups=data.prompt, random_state=0)
    rows = np.concatenate([review.ask(6) for _ in range(8)])
    review.answer(rows, data.true[rows], final=True)
    assert len(set(review._progress.survey.sample.units)) == len(set(data.prompt[rows]))


@pytest.mark.parametrize(
    ("y", "classes"),
    [(NAMES[GRADES.given], NAMES[1:]), (pd.Series(pd.Categorical(NAMES[GRADES.given], NAMES[1:], ordered=True)), None)],
    ids=["classes", "categorical"],
)
def test_named_grades_keep_their_order(y, classes):
    human = np.where(GRADES.prompt % 4 == 0, GRADES.true, 0)
    named = demur.Review(None, y, ordered=True, classes=classes, true_labels=NAMES[human], random_state=0)
    numbered = demur.Review(None, GRADES.given, ordered=True, true_labels=np.where(human, human, None), random_state=0)
    assert named.grades.tolist() == named.shares().index.tolist() == NAMES[1:].tolist()
    assert_allclose(named.mean(), numbered.mean(), atol=0.03)
    with pytest.raises(demur.InputError, match="no place among the grades"):
        named.add_class("superb")


def test_grades_that_are_numbers_in_text_count_as_numbers():
    review = demur.Review(None, (GRADES.given * 5).astype(str), ordered=True, true_labels=(GRADES.true * 5).astype(str))
    assert review.grades.tolist() == ["5", "10", "15", "20", "25"]
    assert_allclose(review.mean()["value"], 5 * GRADES.true.mean())
    assert_allclose(
        review.agreement().loc["off_by_more_than_one", "value"], np.mean(abs(GRADES.true - GRADES.given) > 1)
    )


@quiet
def test_the_order_helps_the_model_of_the_true_grade():
    human = np.where(GRADES.prompt % 8 == 0, GRADES.true, None)
    reviews = (
        demur.Review(None, GRADES.given, ordered=one, true_labels=human, random_state=0) for one in (True, False)
    )
    ordered, plain = (np.log(one.probabilities[np.arange(len(human)), GRADES.true - 1]).mean() for one in reviews)
    assert ordered > plain + 0.02


def test_a_stated_confidence_narrows_the_interval_on_any_scale():
    rng = np.random.default_rng(0)
    true, sureness = rng.random(2000) < 0.4, rng.random(2000)
    given = true ^ ((sureness < 0.25) & (rng.random(2000) < 0.9))
    human = np.where(rng.random(2000) < 0.1, true, None)
    plain, told, in_percent = (
        demur.Review(None, given, true_labels=human, stated_confidence=stated, random_state=0).shares()
        for stated in (None, sureness, 100 * sureness)
    )
    assert (widths(told) < 0.75 * widths(plain)).all()
    assert_frame_equal(told, in_percent)


@quiet
def test_several_judges_serve_as_votes_or_as_their_combination():
    rng = np.random.default_rng(0)
    votes = pd.DataFrame({name: DATA.true ^ (rng.random(len(DATA.true)) < 0.2) for name in "abc"})
    human = np.where(DATA.prompt % 4 == 0, DATA.true, None)
    raw, combined = (
        demur.Review(None, y, true_labels=human, random_state=0).shares(DATA.system)
        for y in (votes, demur.combine_votes(votes, random_state=0))
    )
    assert_frame_equal(raw, combined)
    assert holds(raw.xs(1, level="class"), DATA.rates).all()


@pytest.mark.parametrize("prepare", [lambda votes: votes, demur.combine_votes], ids=["votes", "combined"])
def test_segments_and_human_labels_are_matched_with_the_items_of_votes(prepare):
    items = pd.Index([f"item {row:03}" for row in range(600)])
    votes = prepare(demur.Votes.from_long(items.repeat(2), ["a", "b"] * 600, DATA.given.repeat(2)))
    table = pd.DataFrame({"system": DATA.system, "human": DATA.true}, items).iloc[::-1]
    named = demur.Review(table, votes, by="system", true_labels="human")
    later = demur.Review(None, votes, true_labels=table["human"])
    assert_allclose(passing(named, "system")["value"], DATA.rates)
    assert_allclose(passing(later, table["system"])["value"], DATA.rates)


def test_human_labels_may_be_denser_in_one_segment_and_cover_rows_without_a_verdict():
    data = verdicts(rates=(0.2, 0.8), prompts=1000, flattery=0.9)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(2000), "system": data.system})
    table["human"] = pd.Series(data.true).where(rng.random(2000) < np.where(data.system == 0, 0.5, 0.1))
    given = pd.Series(data.given).where(rng.random(2000) < 0.85)
    with pytest.warns(demur.DemurWarning) as caught:
        review = demur.Review(table, given, by="system", true_labels="human", random_state=0)
    assert "no_signal" not in [one.message.code for one in caught]
    assert holds(passing(review), data.true.mean())
    assert widths(passing(review)) < 0.1
    assert holds(passing(review, "system"), data.rates).all()


@quiet
def test_a_spot_check_gives_the_same_figures_by_either_road():
    found = demur.estimate_noise(None, DATA.given, random_state=0)
    plan = found.plan_check(120, checkers_right=True, random_state=0)
    checked = plan.resolve(DATA.true[plan.rows])
    started, planned = demur.Review(None, DATA.given, start=checked), demur.Review._of(plan)
    planned.answer(plan.rows, DATA.true[plan.rows])
    assert_frame_equal(started.shares(DATA.system), planned.shares(DATA.system))
    assert_allclose(started.shares()["value"], checked.true_prior)
    assert_allclose(started.recall()["value"], 1 - checked.flip_rates)


def test_segments_are_matched_by_index_and_may_have_gaps():
    table = pd.DataFrame({"given": DATA.given, "true": DATA.true, "system": NAMES[DATA.system]}).iloc[::-1]
    review = demur.Review(None, table["given"], true_labels=table["true"])
    figures = passing(review, table["system"].sample(frac=1, random_state=0))
    assert_allclose(figures["value"][NAMES[1:4]], DATA.rates[1:])
    assert len(figures) == 3


def test_rows_of_no_class_and_undecided_ones_are_shown():
    review = DATA.review()
    rows = review.ask(100)
    review.answer(rows, [*["other"] * 10, *DATA.true[rows[10:]]])
    shares = review.shares()
    assert shares.index.tolist() == [0, 1, "other"]
    assert shares["value"].sum() == pytest.approx(1)
    review.answer(rows[-20:], ["?"] * 20)
    assert (widths(review.shares()) > widths(shares) + 0.1).all()


def test_a_saved_review_gives_the_same_figures_and_rounds(tmp_path):
    ranges = pd.cut(GRADES.system, 3)
    earlier = grades(1).review(60, ordered=True, by=ranges)
    options = {"groups": GRADES.prompt, "stated_confidence": GRADES.prompt % 7, "earlier": earlier}
    review = GRADES.review(60, ordered=True, checkers_right=False, by=ranges, **options)
    demur.save(review, tmp_path / "review.demur")
    loaded = demur.load(tmp_path / "review.demur")
    assert_frame_equal(loaded.mean(ranges), review.mean(ranges))
    assert_frame_equal(loaded.agreement(), review.agreement())
    assert loaded.earlier_check == review.earlier_check == "passed"
    assert_array_equal(loaded.ask(20), review.ask(20))


class TestNextBatch:
    earlier = staticmethod(lambda: verdicts(1, prompts=300).review(400))

    def test_it_is_assumed_and_then_tested(self):
        data, earlier = verdicts(2, rates=(0.6, 0.3, 0.7, 0.5), prompts=300), self.earlier()
        review = data.review(earlier=earlier)
        assert review.earlier_check == "assumed"
        assert "assumes that within each segment" in " ".join(repr(review).split())
        assert holds(passing(review, data.system), data.rates).all()
        with pytest.raises(demur.InputError, match="needs a check of this batch"):
            review.recall()
        tested = data.review(40, earlier=earlier)
        assert tested.earlier_check == "passed"
        assert widths(passing(tested)) < widths(passing(data.review(40)))
        assert_frame_equal(data.review(earlier=tested).shares(), review.shares())

    def test_a_failed_test_leaves_only_the_new_answers(self):
        data = verdicts(2, prompts=300, flattery=0.9, lenience=0.9)
        review = data.review(80, earlier=self.earlier())
        assert review.earlier_check == "failed"
        with pytest.warns(demur.DemurWarning, match="does not err as it did"):
            assert_frame_equal(review.shares(data.system), data.review(80).shares(data.system))
        assert data.review(earlier=review)._brief.earlier.estimate.check.rows_checked == 80

    def test_a_change_too_mild_to_fail_does_not_drag_the_interval_from_the_new_answers(self):
        data = verdicts(2, prompts=300, lenience=0.2)
        tested = data.review(40, earlier=self.earlier())
        assert tested.earlier_check == "passed"
        _, low, high = passing(data.review(40, confidence=0.9)).iloc[0]
        assert holds(passing(tested), np.array([low, high])).all()

    def test_it_says_nothing_of_another_column_with_the_same_names(self):
        data = verdicts(2)
        assert_allclose(widths(passing(data.review(earlier=self.earlier()), data.prompt % 2)), 1)

    def test_it_says_nothing_of_a_new_system(self):
        data = verdicts(2, rates=(0.35, 0.5, 0.7, 0.8, 0.5))
        review = data.review(earlier=self.earlier())
        assert passing(review, data.system).loc[4, ["low", "high"]].tolist() == [0, 1]
        assert widths(passing(review)) > 0.2


@quiet
def test_a_check_that_finds_no_wrong_label_refutes_the_labels_alone_but_not_unanimous_votes():
    rng = np.random.default_rng(0)
    true = rng.random(600) < 0.4
    given = true ^ (rng.random(600) < 0.25)
    plan = demur.estimate_noise_from_scores(rng.normal(5 * true), given, random_state=0).plan_check(150, random_state=0)
    assert not plan.resolve(given[plan.rows]).check.agrees
    label = np.arange(50) % 17 == 0
    plan = demur.combine_votes(np.column_stack([label, label])).estimate.plan_check(30, random_state=0)
    assert plan.resolve(label[plan.rows]).check.agrees


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: DATA.review().shares(), "has an answer yet.*earlier"),
        (lambda _: DATA.review(goal="count"), "'fix' or 'measure'"),
        (lambda _: DATA.review(by=[None] * len(DATA.given)), "no value in any row"),
        (lambda _: DATA.review(stated_confidence=["high"] * len(DATA.given)), "must hold numbers"),
        (lambda _: DATA.review(earlier=DATA.review()), "with answers for rows"),
        (lambda review: GRADES.review(earlier=review), "earlier batch has no label"),
        (lambda _: demur.Review(None, NAMES[GRADES.given], ordered=True, goal="measure"), "lowest to highest"),
        (lambda _: GRADES.review(20).differences(GRADES.system), "Say which"),
        (lambda review: review.mean(), "Only grades have a mean"),
        (lambda review: review.shares("system"), "not a column"),
        (lambda review: review.shares([1, 2]), "600 rows"),
        (lambda review: review.differences(np.zeros(600)), "two segments"),
        (lambda review: review.bias(of=7), "not a class"),
        (lambda review: review.looks_needed(0), "width"),
    ],
)
def test_bad_input_is_refused(review, call, message):
    with pytest.raises(demur.InputError, match=message):
        call(review)
