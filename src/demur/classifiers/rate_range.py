"""How uncertain the flip rates are, in the form that a decision rule's bound needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from demur.noise.binomial import upper_bound
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.estimate_wording import assumptions

# A bound splits its risk among the classes, so limits are kept down to very small risks, ten for each factor of ten.
_RISKS = np.geomspace(0.2, 2e-4, 31)
# The risk of each limit on where wrong labels go. It is small, since no rule counts it in its own.
_DESTINATION_RISK = 0.001
_TINY = np.finfo(float).tiny  # makes 0 / 0 give 0
_CONSTANT_RATES = "mistakes strike at constant rates within each class"


@dataclass(frozen=True, eq=False, kw_only=True)
class RateRange:
    """One-sided confidence limits on each class's flip rate. `low[r]` and `high[r]` each fail with about `risks[r]`."""

    risks: np.ndarray  # falling
    low: np.ndarray  # (risks, classes)
    high: np.ndarray  # (risks, classes)
    destinations: np.ndarray  # [i, j]: at most this share of class i's wrong labels are j
    assumption: str  # what the limits rest on, as a clause for a rule's statement

    @classmethod
    def known(cls, flip_matrix: np.ndarray, assumption: str) -> Self:
        """Rates that are taken as exact."""
        rates = 1 - np.diag(flip_matrix)
        wrong = flip_matrix * (1 - np.eye(len(flip_matrix)))
        return cls(
            risks=np.zeros(1),
            low=np.array([rates]),
            high=np.array([rates]),
            destinations=wrong / np.maximum(wrong.sum(axis=1, keepdims=True), _TINY),
            assumption=assumption,
        )

    @classmethod
    def from_labels_alone(cls, found: NoiseEstimate) -> Self:
        """Overlap passes for noise, so the rate of a class that overlaps may be as low as zero."""
        evidence = findings_of(found).evidence
        wrong_rows = evidence.wrong_rows
        destinations = upper_bound(wrong_rows, wrong_rows.sum(axis=1, keepdims=True), _DESTINATION_RISK)
        assumption = assumptions(findings_of(found))
        if findings_of(found).classes_overlap:
            assumption += ". The classes overlap, so it allows for there being no noise at all"
        return cls(
            risks=_RISKS,
            low=np.where(evidence.overlaps, 0, evidence.quantiles(_RISKS)),
            high=np.maximum(evidence.quantiles(1 - _RISKS), evidence.upper),
            destinations=np.where(wrong_rows > 0, destinations, 0),
            assumption=assumption,
        )

    @classmethod
    def from_check_of_other_rows(cls, found: NoiseEstimate) -> Self:
        """Only the check's intervals carry over. Each side is stretched to other risks as a normal interval is."""
        stretch = ndtri(_RISKS)[:, None] / ndtri((1 - found.confidence) / 2)
        rates = found.flip_rates
        low, high = found.flip_rates_interval.T
        return cls(
            risks=_RISKS,
            low=np.clip(rates + stretch * (low - rates), 0, 1),
            high=np.clip(rates + stretch * (high - rates), 0, 1),
            destinations=1 - np.eye(len(rates)),  # they may all go anywhere
            assumption=f"{_CONSTANT_RATES}, as checked on other rows",
        )

    @property
    def is_exact(self) -> bool:
        """Whether the limits hold for certain, and so take none of a bound's risk."""
        return len(self.risks) == 1

    def lower_limits(self, risk: float) -> np.ndarray:
        """For each class, a rate that the true one is below with at most this probability."""
        safe_enough = self.low[self.risks <= risk]
        return safe_enough[0] if len(safe_enough) else np.zeros(self.low.shape[1])

    def upper_limits(self, risk: float) -> np.ndarray:
        """For each class, a rate that the true one is above with at most this probability."""
        safe_enough = self.high[self.risks <= risk]
        return safe_enough[0] if len(safe_enough) else np.ones(self.high.shape[1])
