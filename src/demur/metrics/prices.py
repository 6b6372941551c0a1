"""The price of each action on each class. The actions are to answer with each class, and then to abstain."""

import numpy as np

from demur._core.costs import cost_matrix
from demur._core.errors import Argument, InputError
from demur._core.validation import PerClass, check_number
from demur.noise.noise_model import NoiseModel


def cost_table(
    classes: np.ndarray, reject_cost: float, error_costs: PerClass | None, noise: NoiseModel | None
) -> np.ndarray:
    """Prices by given label and action, whose mean is unbiased for the cost on true labels (Natarajan et al., 2013)."""
    prices = np.column_stack([cost_matrix(classes, error_costs), np.full(len(classes), reject_cost)])
    return prices if noise is None else np.linalg.solve(noise.flip_matrix, prices)


def true_prices(
    classes: np.ndarray, *, reject_cost: float | None, error_costs: PerClass | None, abstains: bool
) -> np.ndarray:
    """Prices by true class and action. A model that never abstains needs no `reject_cost`."""
    if reject_cost is None and abstains:
        raise InputError(
            "The model abstains on some rows, so the cost needs ", Argument("reject_cost"), ": the price of abstaining."
        )
    price = 0.0 if reject_cost is None else check_number("reject_cost", reject_cost)
    return cost_table(classes, price, error_costs, noise=None)
