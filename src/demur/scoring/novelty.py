"""Which rows lie where the rows of another sample do not."""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from demur.noise.binomial import lower_bound, upper_bound
from demur.scoring.blend import Blend
from demur.scoring.encoder import Encoder
from demur.scoring.features import evenly_spaced, take
from demur.scoring.smooth import KernelModel

_MOST_ROWS = 5_000
_FAR_SHARES = (0.0, 0.02)  # a row is far out if all but this share of the landmarks have a nearer neighbour
_RISK = 1e-3
_NEIGHBOURS = 5


def remoteness(X: Any, is_reference: np.ndarray) -> np.ndarray:
    """Each row's mean distance to its nearest reference rows, leaving out the row itself."""
    design = Encoder.fit(X).transform(X).design
    reference = np.flatnonzero(is_reference)
    reference = reference[evenly_spaced(len(reference), _MOST_ROWS)]
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(reference) - 1)).fit(design[reference])
    distances = search.kneighbors(design)[0]
    distances[reference] = search.kneighbors()[0]
    return distances.mean(axis=1)


def far_share(blend: Blend, X: Any, *, most_enrichment: float) -> float:
    """The share of X's rows that are far from every training row, if more are than chance allows; otherwise 0.

    `most_enrichment` is how many times as common any kind of training row may be in X. The kernel's landmarks serve as
    a sample of the training rows.
    """
    kernels = [member for member in blend.members if isinstance(member, KernelModel)]
    if not kernels or kernels[0].landmarks.points.shape[0] < 2:
        return 0.0
    landmarks = kernels[0].landmarks
    among_landmarks = landmarks.similarity(landmarks.points)
    np.fill_diagonal(among_landmarks, 0)
    usual = among_landmarks.max(axis=1)
    design = blend.encoder.transform(take(X, evenly_spaced(X.shape[0], _MOST_ROWS))).design
    nearest = landmarks.similarity(design).max(axis=1)

    for share in _FAR_SHARES:
        limit = np.quantile(usual, share, method="lower")
        far = ((nearest < limit) & ~np.isclose(nearest, limit, rtol=1e-4)).sum()  # discrete rows tie but for rounding
        allowed = most_enrichment * upper_bound((usual < limit).sum(), len(usual), _RISK)
        if lower_bound(far, len(nearest), _RISK) > allowed:
            return float(far / len(nearest))
    return 0.0
