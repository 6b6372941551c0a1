"""A review's shares, means and differences hold the truth, by simulation."""

from functools import cache
from itertools import count

import numpy as np
import pytest
from judged import gaps, grades, holds, passing, shared_mistakes, verdicts
from simulated import assert_coverage
from sklearn.metrics import cohen_kappa_score

pytestmark = pytest.mark.slow

RATES = (0.35, 0.5, 0.6, 0.7, 0.7, 0.8)


@cache
def stopped_early(seed):
    data = verdicts(seed, RATES)
    review = data.review(seed=seed)
    rows = review.ask(400)[:120]
    review.answer(rows, data.true[rows])
    each = holds(passing(review, data.system), data.rates)
    together = holds(review.differences(data.system), gaps(data.rates)).all()
    return holds(passing(review), data.true.mean())[0], each[0], each[1 + seed % 5], together


@pytest.mark.parametrize("figure", range(4), ids=["all-rows", "the-flattered-one", "another", "all-differences"])
def test_a_judge_who_flatters_one_system_and_a_checker_who_stops_early(figure):
    assert_coverage(stopped_early(seed)[figure] for seed in count())


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # a review that fixes says that there are no features
@pytest.mark.parametrize("options", [{"by": None, "goal": "fix"}, {"slips": 0.05}], ids=["chosen-later", "slips"])
def test_the_flattered_system_alone(options):
    def run(seed):
        data = verdicts(seed, RATES)
        return holds(passing(data.review(100, 60, seed=seed, **options), data.system), data.rates)[0]

    assert_coverage(map(run, count()))


@cache
def graded(seed):
    data = grades(seed)
    review = data.review(100, seed=seed, ordered=True)
    misses = np.abs(data.true - data.given)
    kappa = cohen_kappa_score(data.true, data.given, weights="quadratic")
    agreement = holds(review.agreement(), [np.mean(misses == 0), np.mean(misses > 1), kappa])
    return [holds(review.mean(), data.true.mean())[0], holds(review.mean(data.system), data.rates)[0], *agreement[1:]]


@pytest.mark.parametrize("figure", range(4), ids=["mean", "flattered-mean", "far-off", "kappa"])
def test_grades(figure):
    assert_coverage(graded(seed)[figure] for seed in count())


@cache
def by_prompts(seed):
    data = shared_mistakes(seed, systems=5, prompts=200)
    review = data.review(125, seed=seed, groups=data.prompt)
    return holds(passing(review), data.true.mean())[0], holds(review.differences(data.system), gaps(data.rates)).all()


@pytest.mark.parametrize("figure", range(2), ids=["all-rows", "all-differences"])
def test_whole_prompts_whose_answers_are_misjudged_together(figure):
    assert_coverage(by_prompts(seed)[figure] for seed in count())


def test_an_earlier_check_follows_a_rate_that_has_moved():
    def run(seed):
        earlier = verdicts(seed, rates=(0.3, 0.7)).review(120, seed=seed)
        data = verdicts(10_000 + seed, rates=(0.6, 0.4))
        return holds(passing(data.review(seed=seed, earlier=earlier), data.system), data.rates)[seed % 2]

    assert_coverage(map(run, count()))
