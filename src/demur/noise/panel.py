"""Who gave the labels, and what was learned of them before any check."""

from dataclasses import dataclass

import numpy as np

from demur._core.votes import VoteTable

# What every figure from votes alone assumes. It reads on from "assumes that" or "holds if".
VOTES_ASSUMPTION = "the annotators make few mistakes in common"


@dataclass(frozen=True, eq=False, kw_only=True)
class Panel:
    """A slice of a table, such as one source's rows, counts as an annotator with the only vote on each of them.

    The arrays have a value for each annotator.
    """

    table: VoteTable
    is_slices: bool
    used_features: bool  # or a model's scores
    flip_matrices: np.ndarray
    accuracy: np.ndarray  # NaN if nothing tells
    doubt: np.ndarray  # (annotators, 2) how far below and above that it may lie because the true classes are unknown
    closest: np.ndarray  # the annotator whose votes they have in common, or -1
