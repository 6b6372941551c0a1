"""Differences whose intervals hold together, and the ranking that follows from them (Mogstad and others, 2024)."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import studentized_range


@cache
def level_of_each(confidence: float, count: int) -> float:
    """The level for each difference among `count` estimates, so that all hold together (Tukey, 1953; Kramer, 1956).

    >>> level_of_each(0.95, 2), round(level_of_each(0.95, 4), 3)
    (0.95, 0.99)
    """
    if count <= 2:
        return confidence
    return float(2 * ndtr(studentized_range.ppf(confidence, count, np.inf) / np.sqrt(2)) - 1)


def ranked(figures: pd.DataFrame, differences: pd.DataFrame) -> pd.DataFrame:
    """The `figures`, highest value first, each with the best and the worst rank that the `differences` leave open.

    Those are indexed by pairs of the figures' names, each pair once.
    """
    first, second = (figures.index.get_indexer(differences.index.get_level_values(level)) for level in (0, 1))
    is_above, is_below = differences["low"].to_numpy() > 0, differences["high"].to_numpy() < 0
    wins = np.bincount(np.r_[first[is_above], second[is_below]], minlength=len(figures))
    losses = np.bincount(np.r_[second[is_above], first[is_below]], minlength=len(figures))
    ranks = figures.assign(best_rank=1 + losses, worst_rank=len(figures) - wins)
    return ranks.sort_values("value", ascending=False, kind="stable")


def rank_text(best: int, worst: int) -> str:
    """A rank, or the range of those that cannot be ruled out.

    >>> rank_text(1, 1), rank_text(2, 4)
    ('1', '2 to 4')
    """
    return f"{best:,}" if best == worst else f"{best:,} to {worst:,}"
