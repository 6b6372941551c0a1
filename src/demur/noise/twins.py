"""Pairs of labels that may be one class: the scores find their rows, but cannot tell which of the two a row has."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata

from demur._core.errors import quoted
from demur._core.rows import AbsentRows, Block, sample_by_class

if TYPE_CHECKING:
    from demur.noise.estimate import NoiseEstimate

_MOST_CELLS = 4e6  # rows x classes, of the sample
_SAMPLE_SIZES = (20_000, 40_000)
_LEAST_ROWS = 8  # with each label

# On the rows of either label, the two scores together have this mean, and this many times their mean on other rows.
_LEAST_SCORE = 0.3
_LEAST_LIFT = 2
_MOST_SHIFT = 0.3  # between the two labels' rows, in the first score's part of that mean; it only spares the ranking

# The area under the ROC curve is below the first, and surely below the second, which distinct classes reach.
_NEAR_CHANCE = 0.6
_DISTINCT = 0.75
_STANDARD_ERRORS = 2
_MOST_NAMED = 3


def twin_classes(found: NoiseEstimate) -> pd.DataFrame:
    """See `NoiseEstimate.twin_classes`."""
    pairs = []
    if len(found.classes) > 2 and not isinstance(found._rows, AbsentRows) and not found._has_votes:
        size = int(np.clip(_MOST_CELLS / len(found.classes), *_SAMPLE_SIZES))
        sample = sample_by_class(found._rows, found.label_counts, size, found._seed)
        for pair in _candidates(sample):
            auc, error = _separation(sample, pair)
            if auc < min(_NEAR_CHANCE, _DISTINCT - _STANDARD_ERRORS * error):
                pairs.append((*found.classes[pair].tolist(), int(found.label_counts[pair].sum()), auc))
    table = pd.DataFrame(pairs, columns=["first", "second", "rows", "auc"])
    return table.sort_values("rows", ascending=False, kind="stable", ignore_index=True)


def _candidates(sample: Block) -> np.ndarray:
    """(pairs, 2) codes."""
    rows, classes = sample.scores.shape
    counts = np.bincount(sample.given, minlength=classes)
    sums = sparse.csr_array((np.ones(rows), (sample.given, np.arange(rows))), shape=(classes, rows)) @ sample.scores
    means = sums / np.maximum(counts, 1)[:, None]
    on_own = means + np.diag(means)[:, None]  # [i, j]: both scores together, on the rows with label i
    total, inside = sums.sum(axis=0), sums + np.diag(sums)[:, None]
    on_others = (np.add.outer(total, total) - inside - inside.T) / np.maximum(rows - np.add.outer(counts, counts), 1)
    is_found = (on_own > np.maximum(_LEAST_SCORE, _LEAST_LIFT * on_others)) & (counts >= _LEAST_ROWS)[:, None]
    own_part = np.diag(means)[:, None] / np.maximum(on_own, _LEAST_SCORE)
    return np.argwhere(np.triu(is_found & is_found.T & (own_part + own_part.T - 1 < _MOST_SHIFT), k=1))


def _separation(sample: Block, pair: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve of one label against the other, and its standard error if they are one class."""
    rows = np.flatnonzero(np.isin(sample.given, pair))
    first, second = sample.scores[np.ix_(rows, pair)].T
    is_first = sample.given[rows] == pair[0]
    m, n = is_first.sum(), (~is_first).sum()
    rank_sum = rankdata(np.arctan2(first, second))[is_first].sum()
    return float((rank_sum - m * (m + 1) / 2) / (m * n)), float(np.sqrt((m + n + 1) / (12 * m * n)))


def shown_twins(found: NoiseEstimate) -> list[Any] | None:
    """For a summary or a page, neither of which may start a pass over a table that is not in memory."""
    return found.twin_classes.to_dict("records") if isinstance(found._rows, Block) else None


def twin_notes(found: NoiseEstimate) -> list[str]:
    """A sentence, if there are any."""
    twins = shown_twins(found)
    if not twins:
        return []
    named = [f"{quoted(pair['first'])} from {quoted(pair['second'])}" for pair in twins[:_MOST_NAMED]]
    more = f" There are {len(twins):,} such pairs in all." if len(twins) > len(named) else ""
    subject = "They" if len(twins) == 1 else "Each pair"
    return [f"The features do not tell {', nor '.join(named)}.{more} {subject} may be one class."]
