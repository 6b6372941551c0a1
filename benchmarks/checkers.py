"""Reviews by checkers who slip: by default, and with their answers declared right.

Each run is a simulated table of its own, which the same team reviews once in each way.
"""

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import rankdata

import demur

RUNS = 20
ROWS = 2_000
CLASS_SHARES = (0.5, 0.3, 0.2)
DISTANCE = 3.0  # between the means of any two classes, in standard deviations
FLIPS = (0.02, 0.15)  # the chance that a label is wrong
ROUNDS, LOOKS = 6, 50
# Checkers take turns. Each has a chance of a slip on a row of each difficulty, which is a rank from 0 to 1.
TEAMS = {
    "independent": {"ana": lambda _: 0.1},
    "hard rows": dict.fromkeys(["ana", "ben"], lambda difficulty: 0.4 * difficulty**3),
    "one careless": {"ana": lambda _: 0.03, "ben": lambda _: 0.3, "cy": lambda _: 0.03},
}


def slipped(true: np.ndarray, chance: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    classes = len(CLASS_SHARES)
    return (true + (rng.random(len(true)) < chance) * rng.integers(1, classes, len(true))) % classes


def simulated(flips: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true labels, the given ones, and the exact P(given label | features)."""
    classes = len(CLASS_SHARES)
    true = rng.choice(classes, ROWS, p=CLASS_SHARES)
    means = np.eye(classes) * DISTANCE / np.sqrt(2)
    of_true = softmax((means[true] + rng.normal(size=(ROWS, classes))) @ means + np.log(CLASS_SHARES), axis=1)
    return true, slipped(true, flips, rng), (1 - flips) * of_true + flips * (1 - of_true) / (classes - 1)


def run(team: str, flips: float, checkers_right: bool, seed: int) -> dict:
    rng = np.random.default_rng(seed)
    true, given, scores = simulated(flips, rng)
    difficulty = rankdata(-scores.max(axis=1)) / ROWS
    review = demur.Review(
        None, given, scores=scores, budget=ROUNDS * LOOKS, checkers_right=checkers_right, random_state=seed
    )
    names = list(TEAMS[team])
    for turn in range(ROUNDS):
        name = names[turn % len(names)]
        rows = review.ask(LOOKS, checker=name)
        review.answer(rows, slipped(true[rows], TEAMS[team][name](difficulty[rows]), rng), checker=name)
    wrong, left = np.mean(given != true), np.mean(review.labels != true)
    low, high = review.estimate.wrong_share_interval
    left_low, left_high = review.remaining_interval
    return {
        "slips": team,
        "flips": flips,
        "checkers_right": checkers_right,
        "bias": review.estimate.wrong_share - wrong,
        "covered": low <= wrong <= high,
        "width": high - low,
        "left": left,
        "left covered": left_low <= left <= left_high,
        "left width": left_high - left_low,
    }


def measure(seed: int) -> pd.DataFrame:
    cases = [(team, flips, checkers_right) for team in TEAMS for flips in FLIPS for checkers_right in (False, True)]
    runs = pd.DataFrame([run(*case, seed * RUNS + number) for case in cases for number in range(RUNS)])
    return runs.groupby(["slips", "flips", "checkers_right"], sort=False).mean().reset_index()
