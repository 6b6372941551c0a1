"""The results that users hold: an estimate of the noise, and a plan for checking it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.notebook import fragment
from demur._core.rows import Rows
from demur._core.sampling import as_seed
from demur.noise.check.plan import SampledRows
from demur.noise.check.spot_check import SpotCheck
from demur.noise.check.survey import Survey
from demur.noise.estimate_wording import class_table, describe, footing, headline
from demur.noise.findings import Findings
from demur.noise.noise_model import NoiseModel


class NoiseEstimate:
    """How wrong the labels are, and which rows."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def classes(self) -> np.ndarray:
        return self._findings.classes

    @property
    def label_counts(self) -> np.ndarray:
        return self._findings.label_counts

    @property
    def trusted(self) -> np.ndarray:
        return self._findings.trusted

    @property
    def method(self) -> str:
        return self._findings.method

    @property
    def confidence(self) -> float:
        return self._findings.confidence

    @property
    def disagreement(self) -> float:
        return self._findings.disagreement

    @property
    def basis(self) -> str:
        return self._findings.basis

    @property
    def warnings(self) -> list[Notice]:
        return self._findings.warnings

    @property
    def flip_matrix(self) -> np.ndarray:
        return self._findings.flip_matrix

    @property
    def flip_rates(self) -> np.ndarray:
        return self._findings.flip_rates

    @property
    def flip_rates_interval(self) -> np.ndarray:
        return self._findings.flip_rates_interval

    @property
    def flip_rates_upper(self) -> np.ndarray:
        return self._findings.flip_rates_upper

    @property
    def contamination_matrix(self) -> np.ndarray:
        return self._findings.contamination_matrix

    @property
    def contamination(self) -> np.ndarray:
        return self._findings.contamination

    @property
    def contamination_interval(self) -> np.ndarray:
        return self._findings.contamination_interval

    @property
    def given_prior(self) -> np.ndarray:
        return self._findings.given_prior

    @property
    def true_prior(self) -> np.ndarray:
        return self._findings.true_prior

    @property
    def true_prior_interval(self) -> np.ndarray:
        return self._findings.true_prior_interval

    @property
    def wrong_share(self) -> float:
        return self._findings.wrong_share

    @property
    def wrong_share_interval(self) -> np.ndarray:
        return self._findings.wrong_share_interval

    @property
    def other_share(self) -> float:
        return self._findings.other_share

    @property
    def measured(self) -> np.ndarray:
        return self._findings.measured

    @property
    def noise_model(self) -> NoiseModel:
        return self._findings.noise_model

    @property
    def scores(self) -> np.ndarray:
        return self._findings.scores

    @property
    def wrong_probability(self) -> np.ndarray:
        return self._findings.wrong_probability

    @property
    def flagged(self) -> np.ndarray:
        return self._findings.flagged

    @property
    def suggested_labels(self) -> np.ndarray:
        return self._findings.suggested_labels

    @property
    def suspicion(self) -> np.ndarray:
        return self._findings.suspicion

    @property
    def check(self) -> SpotCheck | None:
        return self._findings.check

    def plan_check(self, size: int = 200, *, random_state: Any = None) -> "CheckPlan":
        """Draw rows for a person to check."""
        return CheckPlan(SampledRows.draw(self._findings, size, as_seed(random_state)))

    def to_frame(self) -> pd.DataFrame:
        """One row for each class."""
        return self._findings.to_frame()

    def rows_frame(self) -> pd.DataFrame:
        """The per-row results, indexed by position."""
        return self._findings.rows_frame()

    def __repr__(self) -> str:
        return describe(self._findings)

    def _repr_html_(self) -> str:
        findings = self._findings
        return fragment(headline(findings), [class_table(findings)], footing(findings), findings.warnings)


class CheckPlan:
    """A random sample of rows for a person to check, from `NoiseEstimate.plan_check`. Check them in order."""

    def __init__(self, sample: SampledRows) -> None:
        self._sample = sample

    @property
    def estimate(self) -> NoiseEstimate:
        return NoiseEstimate(self._sample.findings)

    @property
    def rows(self) -> np.ndarray:
        return self._sample.rows

    @property
    def probabilities(self) -> np.ndarray:
        return self._sample.probabilities

    def extend(self, more: int) -> "CheckPlan":
        return CheckPlan(self._sample.extend(more))

    def resolve(self, true_labels: Any) -> NoiseEstimate:
        return NoiseEstimate(self._sample.resolve(true_labels))

    def __repr__(self) -> str:
        return repr(self._sample)


def findings_of(estimate: NoiseEstimate) -> Findings:
    """What an estimate rests on. This is how the layers of demur reach what users are not promised."""
    return estimate._findings


def survey_of(noise: Any, classes: np.ndarray, given: np.ndarray) -> Survey | None:
    """The checked rows, if `noise` is an estimate after a spot check of these very labels."""
    if isinstance(noise, NoiseEstimate) and findings_of(noise).came_from(classes, given):
        return findings_of(noise).survey
    return None


def sample_of(plan: CheckPlan) -> SampledRows:
    """The same, for a plan."""
    return plan._sample


def estimate_on_rows(estimate: NoiseEstimate, rows: Rows) -> NoiseEstimate:
    """The same estimate, with its rows held in another place."""
    return NoiseEstimate(replace(findings_of(estimate), rows=rows))


def plan_on_rows(plan: CheckPlan, rows: Rows) -> CheckPlan:
    """The same plan, with the rows of its estimate held in another place."""
    sample = sample_of(plan)
    return CheckPlan(replace(sample, findings=replace(sample.findings, rows=rows)))
