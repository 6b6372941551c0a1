"""How beliefs pass between rows that are alike, against independent solvers, and what a review gains by it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

import demur
from demur.review.neighbours import Lesson, Neighbours

ROWS = np.arange(60)
RNG = np.random.default_rng(0)
GIVEN = RNG.choice(3, len(ROWS), p=[0.6, 0.3, 0.1])
BELIEFS = RNG.dirichlet([3, 2, 1], len(ROWS)).astype(np.float32)
NUMBERS = (RNG.normal(size=(len(ROWS), 4)) / 2).astype(np.float32)
TERMS = sparse.csr_array(normalize(RNG.random((len(ROWS), 40)) < 0.15), dtype=np.float32)


def neighbours_of(design, *, teachers=ROWS, items=ROWS, given=GIVEN):
    return Neighbours(design=design, teachers=teachers, items=items, given=given, seed=0)


def centred_kernel():
    kernel = 2 / (2 + np.square(NUMBERS[:, None] - NUMBERS).sum(axis=2))
    centring = np.eye(len(ROWS)) - 1 / len(ROWS)
    return centring @ kernel @ centring / (1 - kernel.mean())


def test_the_regression_is_kernel_ridge_without_the_row_itself():
    kernel, targets = centred_kernel(), BELIEFS - BELIEFS.mean(axis=0)
    expected = []
    for row in ROWS:
        others = np.delete(ROWS, row)
        ridge = KernelRidge(alpha=2, kernel="precomputed").fit(kernel[np.ix_(others, others)], targets[others])
        expected.append(ridge.predict(kernel[[row]][:, others])[0])
    np.testing.assert_allclose(Lesson(neighbours_of(NUMBERS), BELIEFS).by_regression(ROWS), expected, atol=0.003)


def test_the_nearest_teachers_count_by_their_similarity():
    weights = centred_kernel().clip(min=0) * ~np.eye(len(ROWS), dtype=bool)
    weights[weights < np.sort(weights, axis=1)[:, [-20]]] = 0
    expected = normalize(weights, norm="l1") @ (BELIEFS - BELIEFS.mean(axis=0))
    np.testing.assert_allclose(Lesson(neighbours_of(NUMBERS), BELIEFS).by_nearest(ROWS), expected, atol=1e-5)


@pytest.mark.parametrize("row", [3, 55])  # a teacher, and a row that is none
def test_naive_bayes_counts_the_terms_of_the_other_teachers(row):
    has_term, teachers = TERMS.toarray() > 0, ROWS[:50]
    others = teachers[teachers != row]
    sizes = has_term[teachers].sum(axis=1) @ BELIEFS[teachers]
    chances = (has_term[others].T @ BELIEFS[others] + 2 * sizes / sizes.sum()) / sizes
    expected = np.log(chances[has_term[row]]).sum(axis=0) / np.sqrt(has_term[row].sum())
    lesson = Lesson(neighbours_of(TERMS, teachers=teachers), BELIEFS[teachers])
    np.testing.assert_allclose(lesson.by_terms(np.array([row]))[0], expected - expected.mean(), atol=0.002)


@pytest.mark.parametrize("way", [Lesson.by_regression, Lesson.by_nearest, Lesson.by_terms])
def test_a_copy_hears_what_its_original_hears(way):
    design = sparse.vstack([TERMS, TERMS[[7]]], format="csr")
    neighbours = neighbours_of(design, items=np.append(ROWS, 7), given=np.append(GIVEN, 0))
    heard = way(Lesson(neighbours, BELIEFS), np.array([7, len(ROWS)]))
    assert np.abs(heard).max() > 0.005
    np.testing.assert_allclose(heard[0], heard[1], atol=1e-6)


def test_a_term_that_the_labels_follow_gains_weight_and_the_rows_keep_their_length():
    is_named = GIVEN == 1
    as_often = np.random.default_rng(1).permutation(is_named)
    design = np.column_stack([NUMBERS, is_named, as_often, TERMS.toarray()]).astype(np.float32)
    relevant = neighbours_of(sparse.csr_array(design)).relevant.toarray()
    in_both = relevant[is_named & as_often]
    assert (in_both[:, 4] > 1.5 * in_both[:, 5]).sum() == len(in_both) > 0
    np.testing.assert_array_equal(relevant[:, :4], NUMBERS)
    np.testing.assert_allclose(np.linalg.norm(relevant, axis=1), np.linalg.norm(design, axis=1), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_a_review_goes_on_where_the_few_labels_miss_every_teacher(monkeypatch):
    monkeypatch.setattr("demur.review.features._sample", lambda rows, count, seed: rows[:40])
    review = demur.Review(
        sparse.random_array((len(ROWS), 3000), density=0.05, random_state=0),
        np.where(ROWS < 40, None, GIVEN),
        random_state=0,
    )
    rows = review.ask(10)
    review.answer(rows, GIVEN[rows])
    np.testing.assert_allclose(np.sum(review.probabilities, axis=1), 1, atol=0.05)


@pytest.mark.parametrize("columns", [1, 2])
def test_the_regression_has_a_solution_where_its_landmarks_nearly_repeat(columns):
    rows = np.arange(1300)
    design = (np.random.default_rng(0).normal(size=(len(rows), columns)) / 3).astype(np.float32)
    neighbours = neighbours_of(design, teachers=rows, items=rows, given=rows % 2)
    beliefs = np.eye(2, dtype=np.float32)[(design[:, 0] > 0).astype(int)]
    assert np.mean(Lesson(neighbours, beliefs).by_regression(rows).argmax(axis=1) == beliefs.argmax(axis=1)) > 0.95


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_a_review_mends_a_keyword_rule_from_the_words_that_go_together():
    """Each class has words of its own among many common ones, and the rule knows a few and guesses the rest."""
    rng = np.random.default_rng(0)
    true = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    own = 150 * true[:, None] + rng.integers(150, size=(len(true), 5))
    common = 1000 + rng.integers(300, size=(len(true), 8))
    texts = pd.DataFrame({"text": [" ".join(f"w{word}" for word in row) for row in np.hstack([own, common])]})
    given = np.where((own % 150 < 12).any(axis=1), true, 0)
    review = demur.Review(texts, given, budget=60, checkers_right=True, random_state=0)
    for _ in range(3):
        rows = review.ask(20)
        review.answer(rows, true[rows])
    assert np.mean(given != true) > 0.3
    assert np.mean(review.labels != true) < 0.02
