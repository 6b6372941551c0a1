"""Simulated rows with several tags."""

import warnings
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import demur

NAMES = ["billing", "late, again", "refund", "rare"]
SHARES = np.array([0.3, 0.2, 0.1, 0.01])
MISSED = np.array([0.3, 0.1, 0.2, 0.2])
SPURIOUS = np.array([0.02, 0.05, 0.0, 0.002])


class Tagged(NamedTuple):
    X: pd.DataFrame
    true: np.ndarray
    tags: demur.Tags

    def unread(self) -> demur.TagEstimate:
        """An estimate with scores, whose rates were never read. That saves time, and a check does not need them."""
        return replace(_of_few_rows(), given=self.tags, scores=expit(2 * self.X.to_numpy(np.float32) - 4))


@cache
def _of_few_rows() -> demur.TagEstimate:
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):
        return demur.estimate_noise(None, demur.Tags(np.eye(30, 4), classes=NAMES), random_state=0)


def tagged(seed: int, rows: int = 600, *, apart: float = 3.0, patterned: bool = True, noise: float = 1.0) -> Tagged:
    """With `patterned`, the first tag is also given to most rows of the third, which no flip rate describes."""
    rng = np.random.default_rng(seed)
    true = rng.random((rows, len(NAMES))) < SHARES
    X = pd.DataFrame(rng.normal(apart * true), columns=list("wxyz"))
    given = true ^ (rng.random(true.shape) < noise * np.where(true, MISSED, SPURIOUS))
    if patterned:
        given[:, 0] |= true[:, 2] & (rng.random(rows) < 0.8)
    return Tagged(X, true, demur.Tags(given, classes=NAMES))


@cache
def spot_checked(seed: int) -> tuple[Tagged, demur.TagEstimate]:
    """In every third check, one answer in twenty is a slip."""
    data, slips = tagged(seed), 0.05 * (seed % 3 == 0)
    plan = data.unread().plan_check(120, checkers_right=not slips, random_state=seed)
    return data, plan.resolve(with_slips(data.true[plan.rows], slips, np.random.default_rng(seed)))


def with_slips(true: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """This share of the answers have one tag the wrong way round."""
    slips = (rng.random((len(true), 1)) < rate) & np.eye(true.shape[1], dtype=bool)[rng.integers(4, size=len(true))]
    return true ^ slips
