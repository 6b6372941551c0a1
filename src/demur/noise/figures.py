"""The figures that an estimate reports, however they were reached."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Rates:
    """`joint[i, j]` is P(true i, given j). After a spot check, one more row holds the rows of no class."""

    joint: np.ndarray
    flip_rates_interval: np.ndarray
    flip_rates_upper: np.ndarray
    contamination_interval: np.ndarray
    true_prior_interval: np.ndarray
    wrong_share_interval: np.ndarray

    @property
    def given_prior(self) -> np.ndarray:
        return self.joint.sum(axis=0)

    @property
    def true_prior(self) -> np.ndarray:
        return self._in_classes.sum(axis=1)

    @property
    def flip_matrix(self) -> np.ndarray:
        return _normalised(self._in_classes, self.true_prior)

    @property
    def contamination_matrix(self) -> np.ndarray:
        return _normalised(self._in_classes.T, self.given_prior)

    @property
    def wrong_share(self) -> float:
        return float(np.sum(self.given_prior - np.diag(self.joint)))

    @property
    def other_share(self) -> float:
        classes = self.joint.shape[1]
        return float(self.joint[classes:].sum())

    @property
    def _in_classes(self) -> np.ndarray:
        classes = self.joint.shape[1]
        return self.joint[:classes]


def _normalised(shares: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Rows over their totals. An empty row is taken to be all right."""
    return np.divide(shares, totals[:, None], out=np.eye(len(totals)), where=totals[:, None] > 0)
