"""What a user of `Review` is promised, apart from coverage and from what allows for slips."""

import pickle

import numpy as np
import pandas as pd
import pytest
from simulated import codes, gaussians
from sklearn.linear_model import LogisticRegression

import demur

DATA = gaussians(400, 0)


def from_scores(given=DATA.given, X=None, **options):
    return demur.Review(X, given, scores=DATA.scores, random_state=0, **options)


def look(review, true, *sizes):
    looked = []
    for size in sizes:
        rows = review.ask(size)
        review.answer(rows, true[rows])
        looked += rows.tolist()
    return looked


def purposes(review):
    return [ask.purpose for ask in review._looks.asks]


@pytest.fixture(scope="module", params=[False, True], ids=["fallible", "right"])
def ruled(request):
    """A rule that overlooks the second column. Its own scores agree with it, so only the features can undo it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    true = (X[:, 0] + X[:, 1] > 0.5).astype(int)
    given = (X[:, 0] + rng.logistic(scale=0.1, size=500) > 0.5).astype(int)
    review = demur.Review(
        X, given, scorer=LogisticRegression(), budget=90, checkers_right=request.param, random_state=0, n_jobs=1
    )
    return review, X, true, given, look(review, true, 30, 30, 30)


if_right = pytest.mark.parametrize("ruled", [True], ids=["right"], indirect=True)
if_fallible = pytest.mark.parametrize("ruled", [False], ids=["fallible"], indirect=True)


def test_the_answers_undo_a_rule_through_the_features(ruled):
    review, _, true, given, looked = ruled
    assert np.delete(given != true, looked).sum() > 50
    assert (review.labels != true).sum() < 20


@if_right
def test_each_label_says_where_it_is_from(ruled):
    review, _, true, given, looked = ruled
    assert np.flatnonzero(review.source == "checked").tolist() == sorted(looked)
    np.testing.assert_array_equal(review.labels[looked], true[looked])
    np.testing.assert_array_equal(review.probabilities[looked], np.eye(2)[true[looked]])
    np.testing.assert_array_equal(
        np.delete(review.source == "model", looked), np.delete(review.labels != given, looked)
    )
    np.testing.assert_allclose(review.probabilities.sum(axis=1), 1)


@if_fallible
def test_rows_follow_answers_that_might_have_been_slips(ruled):
    review, _, true, _, looked = ruled
    assert (review.labels[looked] == true[looked]).mean() > 0.95
    assert (review.source[looked] == "checked").mean() > 0.95
    assert "checked" not in np.delete(review.source, looked)


def test_the_estimate_carries_the_answers_and_the_probabilities(ruled):
    review, _, _, given, looked = ruled
    assert review.estimate.check.rows_checked == len(set(looked))
    assert f"a review of {len(set(looked))} rows" in repr(review.estimate)
    np.testing.assert_allclose(review.estimate.wrong_probability, 1 - review.probabilities[np.arange(500), given])


@pytest.mark.parametrize(
    "use",
    [
        lambda X, y, noise: demur.evaluate(y, X[:, 0] > 0, noise=noise, random_state=0).accuracy.high,
        lambda X, y, noise: demur.compare(y, X[:, 0] > 0, X[:, 1] > 0, noise=noise, random_state=0).accuracy.low,
        lambda X, y, noise: demur.metrics.roc_auc_score(y, X[:, 1], noise=noise),
        lambda X, y, noise: demur.NoiseAwareSVC(noise=noise, C=1, gamma=1).fit(X, y).noise_.flip_matrix,
        lambda X, y, noise: (
            demur.NoiseAwareClassifier(LogisticRegression(), noise=noise, random_state=0).fit(X, y).predict_proba(X)
        ),
    ],
    ids=["evaluate", "compare", "metric", "svc", "classifier"],
)
@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # flip rates alone cannot describe this rule
@if_fallible
def test_a_review_stands_for_its_estimate(ruled, use):
    review, X, _, given, _ = ruled
    np.testing.assert_array_equal(use(X, given, review), use(X, given, review.estimate))


@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=["default", "own"])
def test_a_classifier_learns_from_the_relabelling(ruled, estimator):
    review, X, _, given, _ = ruled
    fresh = np.random.default_rng(1).normal(size=(2000, 3))
    model = demur.NoiseAwareClassifier(estimator, noise=review, random_state=0, n_jobs=1).fit(X, given)
    assert (model.predict(fresh) != (fresh[:, 0] + fresh[:, 1] > 0.5)).mean() < 0.06


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_a_scorer_takes_the_rates_of_a_review():
    review = from_scores(checkers_right=True)
    rows = review.ask(200)
    review.answer(rows, DATA.true[rows])
    scores = [
        demur.metrics.get_scorer("accuracy", noise=noise)(
            LogisticRegression().fit(DATA.X, DATA.given), DATA.X, DATA.given
        )
        for noise in (review, review.estimate)
    ]
    assert scores[0] == scores[1]


def test_before_any_answer_nothing_is_changed_or_claimed():
    review = from_scores()
    np.testing.assert_array_equal(review.labels, DATA.given)
    assert review.estimate.basis == "labels"
    assert review.remaining_interval.tolist() == [0, 1]
    assert review.worth_continuing
    assert "not known" in repr(review)


def test_no_row_is_asked_twice_and_the_table_can_run_out():
    review = from_scores(checkers_right=True)
    review.answer([5, 6], DATA.true[[5, 6]])
    asked = [*review.ask(30), *review.ask(30)]
    assert review.waiting.tolist() == asked
    asked += review.ask(1000).tolist()
    assert sorted([5, 6, *asked]) == list(range(400))
    assert len(review.ask(1)) == 0

    review.answer(asked, DATA.true[asked])
    assert review.remaining_interval.tolist() == [0, 0]
    np.testing.assert_allclose(review.estimate.wrong_share_interval, (DATA.given != DATA.true).mean())
    assert not review.worth_continuing


def test_a_changed_or_withdrawn_answer_leaves_no_trace():
    plain = from_scores()
    rows = look(plain, DATA.true, 40)
    wavering = from_scores()
    wavering.answer(wavering.ask(40), 1 - DATA.true[rows])
    wavering.answer(399, 0)
    assert wavering.remaining != plain.remaining
    wavering.answer([*rows, 399], [*DATA.true[rows], None])
    np.testing.assert_array_equal(wavering.probabilities, plain.probabilities)
    np.testing.assert_array_equal(wavering.remaining_interval, plain.remaining_interval)

    wavering.answer(rows[3], None)
    assert wavering.waiting.tolist() == [rows[3]]
    assert wavering.source[rows[3]] != "checked"


@pytest.mark.parametrize("checkers_right", [False, True])
def test_corrections_count_in_no_sample_and_do_not_licence_relabelling(checkers_right):
    review = from_scores(checkers_right=checkers_right)
    wrong = np.flatnonzero(DATA.given != DATA.true)[:40]
    review.answer(wrong, DATA.true[wrong])
    assert review.estimate.basis == "labels"
    assert "review_not_measured" in codes(review.estimate)
    assert np.flatnonzero(review.labels != DATA.given).tolist() == wrong.tolist()
    assert review.remaining_interval.tolist() == pytest.approx([0, 0.9], abs=1e-6 if checkers_right else 0.03)
    is_right = DATA.given == DATA.true
    assert review.probabilities[is_right, DATA.given[is_right]].mean() > 0.9


def test_a_drawn_row_that_is_passed_over_counts_as_undecided():
    reviews = [from_scores() for _ in range(3)]
    for review, replaced in zip(reviews, [None, "?", ...], strict=True):
        rows = review.ask(60)
        review.answer(rows, DATA.true[rows])
        drawn = rows[np.array(purposes(review)) == "measure"][:5]
        if replaced is not ...:
            review.answer(drawn, [replaced] * 5)
    skipped, unsure, full = reviews
    assert "check_out_of_order" in codes(skipped.estimate)
    np.testing.assert_allclose(skipped.remaining_interval, unsure.remaining_interval)
    np.testing.assert_allclose(skipped.estimate.wrong_share_interval, unsure.estimate.wrong_share_interval)
    assert unsure.remaining_interval[1] > full.remaining_interval[1] + 0.1


def test_stopping_partway_through_a_round_is_no_fault():
    review = from_scores()
    rows = review.ask(60)[:30]
    review.answer(rows, DATA.true[rows])
    assert review.estimate.check.rows_checked == 30
    assert "check_out_of_order" not in codes(review.estimate)


def test_a_row_of_no_class_keeps_its_label_and_counts_as_wrong():
    review = from_scores(checkers_right=True)
    rows = review.ask(400)
    review.answer(rows, ["other"] * 8 + DATA.true[rows[8:]].tolist())
    np.testing.assert_array_equal(review.labels[rows[:8]], DATA.given[rows[:8]])
    assert not review.probabilities[rows[:8]].any()
    np.testing.assert_allclose([review.remaining, *review.remaining_interval, review.estimate.other_share], 8 / 400)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # of the missing labels
def test_rows_without_a_label_get_one_and_can_be_asked_about():
    given = np.where(np.arange(400) % 4 == 0, None, np.array(["ham", "spam"])[DATA.given])
    true = np.array(["ham", "spam"])[DATA.true]
    review = from_scores(given, DATA.X)
    looked = look(review, true, 40, 40)
    assert set(review.source[::4]) == {"model", "checked"}
    assert (review.labels[::4] == true[::4]).mean() > 0.9
    assert review.estimate.check.rows_checked == np.count_nonzero(np.array(looked) % 4)
    model = demur.NoiseAwareClassifier(LogisticRegression(), noise=review, random_state=0).fit(DATA.X, given)
    assert (model.predict(DATA.X) == true).mean() > 0.9


def test_a_trusted_label_is_never_asked_about_changed_or_contradicted():
    data = gaussians(400, 0, rates=(0, 0.4))
    review = demur.Review(data.X, data.given, scores=data.scores, trusted_labels=[1], random_state=0)
    assert not data.given[look(review, data.true, 40, 40)].any()
    trusted = np.flatnonzero(data.given == 1)
    assert (review.probabilities[trusted, 1] == 1).all()
    with pytest.raises(demur.InputError, match="is trusted"):
        review.answer(trusted[0], 0)
    assert review.source[trusted[0]] == "given"


def test_a_repeated_item_is_asked_once_and_its_copies_take_the_answer():
    twice = np.tile(np.arange(200), 2)
    review = demur.Review(
        DATA.X[twice], DATA.given[twice], scores=DATA.scores[twice], checkers_right=True, random_state=0
    )
    looked = np.array(look(review, DATA.true[twice], 60, 60))
    assert len(set(looked % 200)) == 120
    copies = (looked + 200) % 400
    assert set(review.source[copies]) == {"checked"}
    np.testing.assert_array_equal(review.labels[copies], DATA.true[twice][copies])

    review.answer(copies[0], 1 - review.labels[copies[0]])
    assert review.labels[copies[0]] != review.labels[looked[0]]


def test_a_review_goes_on_from_a_checked_estimate():
    found = demur.estimate_noise_from_scores(DATA.scores, DATA.given, random_state=0)
    plan = found.plan_check(60, checkers_right=True, random_state=0)
    checked = plan.resolve(DATA.true[plan.rows])
    review = demur.Review(None, DATA.given, start=checked, random_state=0)
    np.testing.assert_array_equal(review.labels, checked.suggested_labels)
    np.testing.assert_array_equal(review.estimate.wrong_share_interval, checked.wrong_share_interval)
    assert not set(look(review, DATA.true, 40)) & set(plan.rows)
    assert review.estimate.check.rows_checked == 100


def test_each_checker_has_an_answer_of_their_own():
    review = from_scores(checkers_right=True)
    row, given = 3, DATA.given[3]
    review.answer([row, row], [1 - given, given], checker=["ana", "ben"])
    assert review.source[row] == "given"
    review.answer(row, 1 - given, checker="cy")
    assert (review.labels[row], review.source[row]) == (1 - given, "checked")


def test_a_plan_teaches_a_classifier_as_a_review_does(ruled):
    review, X, true, given, _ = ruled
    found = demur.estimate_noise(X, given, scorer=LogisticRegression(), random_state=0, n_jobs=1)
    fresh = np.random.default_rng(1).normal(size=(2000, 3))
    errors = []
    for seed in range(3):
        plan = found.plan_check(90, checkers_right=review._checkers_right, random_state=seed)
        checked = plan.resolve(true[plan.rows])
        model = demur.NoiseAwareClassifier(LogisticRegression(), noise=checked, random_state=0, n_jobs=1).fit(X, given)
        is_missed = model.predict(fresh) != (fresh[:, 0] + fresh[:, 1] > 0.5)
        errors.append([(checked.suggested_labels != true).mean(), is_missed.mean()])
    assert (np.mean(errors, axis=0) < 0.06).all()
    assert X[:50].tobytes() not in pickle.dumps(model)


def test_groups_may_name_a_column():
    table = pd.DataFrame(DATA.X).assign(site=np.arange(400) // 8)
    review = demur.Review(table, DATA.given, scorer=LogisticRegression(), groups="site", random_state=0, n_jobs=1)
    alone = demur.estimate_noise(table, DATA.given, scorer=LogisticRegression(), groups="site", random_state=0)
    np.testing.assert_array_equal(review.estimate.scores, alone.scores)
    assert review.estimate._features.encoded.design.shape[1] < 50


def test_few_looks_measure_when_mistakes_are_rare_and_it_says_when_to_stop():
    shares = {}
    for name, rates in {"rare": (0.01, 0.03), "common": (0.1, 0.3)}.items():
        data = gaussians(6000, 0, rates=rates, distance=2.5)
        review = demur.Review(None, data.given, scores=data.scores, budget=400, checkers_right=True, random_state=0)
        look(review, data.true, *[100] * 4)
        shares[name] = purposes(review).count("measure") / 400
        assert review.worth_continuing == (name == "common")
        assert ("stopped paying" in repr(review)) == (name == "rare")
        assert ("stopped paying" in review._repr_html_()) == (name == "rare")
    assert shares["rare"] <= 0.1
    assert shares["common"] == 0.25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_scores(scorer=LogisticRegression()), "only one of them"),
        (lambda: from_scores(X=DATA.X[1:]), "399 rows"),
        (lambda: demur.Review(None, DATA.true, start=from_scores().estimate), "other rows or labels"),
        (lambda: from_scores(budget=0.5), "budget must be"),
        (lambda: from_scores().ask(0), "size must be"),
        (lambda: from_scores().answer([400], [0]), "400 rows"),
        (lambda: from_scores().answer([-1], [0]), "400 rows"),
        (lambda: from_scores().answer(DATA.given == 0, DATA.true), "mask"),
        (lambda: from_scores().answer([1, 1], [0, 1]), "twice"),
        (lambda: from_scores().answer([1, 2], [0]), "each of the 2 rows"),
        (lambda: from_scores().answer([1], [7]), "not a class"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(demur.InputError, match=message):
        call()
