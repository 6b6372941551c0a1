import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur import InputError
from demur.svm import DoubleHinge


def test_without_noise_it_is_the_papers_hinge():
    loss, margins = DoubleHinge.from_costs(reject_cost=0.25), np.array([-2, -1, 0, 0.5, 1, 2])
    assert loss([1] * 6, margins) == pytest.approx([7, 4, 1, 0.5, 0, 0])
    assert loss([-1] * 6, -margins) == pytest.approx([7, 4, 1, 0.5, 0, 0])


@pytest.mark.parametrize("reject_cost", [0.5, 0.8])
def test_from_one_half_up_it_is_the_plain_hinge(reject_cost):
    loss = DoubleHinge.from_costs(reject_cost=reject_cost)
    assert loss([1] * 4, [-1, 0, 1, 2]).tolist() == [2, 1, 0, 0]
    assert not loss.abstains


@pytest.mark.parametrize(
    ("options", "band", "positive", "negative"),
    [
        ({"flip_rates": (0.1, 0.3)}, (1 / 4, 11 / 20), (5, 3), (11 / 3, 5 / 3)),
        ({"flip_rates": (0.1, 0.3), "error_costs": (1, 2)}, (7 / 40, 11 / 20), (22 / 3, 4), (44 / 9, 14 / 9)),
        ({"flip_rates": (0, 0.4)}, (3 / 20, 9 / 20), (17 / 3, 11 / 3), (3, 1)),
        ({"flip_rates": (0.1, 0.3), "reject_cost": 0.5}, (2 / 5, 2 / 5), (2, 2), (4 / 3, 4 / 3)),
    ],
)
def test_slopes(options, band, positive, negative):
    loss = DoubleHinge.from_costs(**options)
    assert loss.band == pytest.approx(band)
    assert (loss.slopes[1] + loss.extra_slope, loss.slopes[1]) == pytest.approx(positive)
    assert (loss.slopes[0] + loss.extra_slope, loss.slopes[0]) == pytest.approx(negative)


def test_values_under_noise():
    loss, scores = DoubleHinge.from_costs(flip_rates=(0.1, 0.3)), [-2, -1, 0, 0.5, 1, 2]
    assert loss([True] * 6, scores) == pytest.approx([13, 8, 3, 3 / 2, 0, 0])
    assert loss([False] * 6, scores) == pytest.approx([0, 0, 5 / 3, 7 / 2, 16 / 3, 9])


@given(st.floats(0, 1), st.floats(0.02, 2), st.tuples(*[st.floats(0.2, 5)] * 2), st.tuples(*[st.floats(0, 0.45)] * 2))
def test_the_best_score_is_the_cheapest_action_on_true_labels(eta, reject_cost, costs, rates):
    loss = DoubleHinge.from_costs(reject_cost=reject_cost, error_costs=costs, flip_rates=rates)
    given_positive, scores = rates[0] + (1 - sum(rates)) * eta, np.array([-1, 1, 0, -2, -0.5, 0.5, 2])
    risks = given_positive * loss([1] * 7, scores) + (1 - given_positive) * loss([0] * 7, scores)
    prices = np.array([eta * costs[1], (1 - eta) * costs[0], reject_cost])[: 3 if loss.abstains else 2]
    assert prices.min() <= reject_cost + 1e-9
    assert risks[prices.argmin()] == pytest.approx(risks.min(), abs=1e-9)


@pytest.mark.parametrize(
    "options",
    [{"reject_cost": 0}, {"reject_cost": "a"}, {"error_costs": (1, 0)}, {"flip_rates": (0.5, 0.5)}],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DoubleHinge.from_costs(**options)


@pytest.mark.parametrize("y", [["a", "b"], [1, 2], [-1, 0]])
def test_the_positive_class_is_not_guessed(y):
    with pytest.raises(InputError, match="positive_class"):
        DoubleHinge.from_costs()(y, [0, 0])
