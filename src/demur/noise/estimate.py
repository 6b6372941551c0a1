"""The results that users hold: an estimate of the noise, and a plan for checking it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.notebook import fragment
from demur._core.rows import Rows, as_seed
from demur.noise.annotators import annotator_table
from demur.noise.check.check_result import CheckSummary
from demur.noise.check.plan import SampledRows
from demur.noise.check.survey import Survey
from demur.noise.estimate_wording import class_table, closing, describe, headline
from demur.noise.findings import Findings
from demur.noise.model import NoiseModel


class NoiseEstimate:
    """How wrong the labels are, and which rows.

    `estimate_noise`, `estimate_noise_from_scores` and `CheckPlan.resolve` return one; it is not built directly. Classes
    are in sorted order, and per-row results in input order. For an audit on Dask, those are Dask collections.

    From labels alone, the figures count only the mistakes that strike at random within each class, so the truth may be
    far worse; and they are too high unless each class stands alone somewhere. After a spot check they assume nothing
    about how mistakes arise. `basis` says which it is.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The classes, sorted.
    label_counts : ndarray of shape (n_classes,)
        The number of rows with each given label.
    trusted : ndarray of bool of shape (n_classes,)
        Whether each given label was declared always right.
    random_mistakes : bool
        Whether the mistakes were declared to strike at random within each class. It changes wording, never a number.
    method : str
        The name of the method that read the rates.
    confidence : float
        The level of all intervals and bounds.
    disagreement : float
        The share of rows whose given label is not the out-of-fold model's first choice.
    basis : str
        What the figures rest on: "labels", "votes" or "spot-check".
    warnings : list of Notice
        What to know before acting on the figures.
    flip_matrix : ndarray of shape (n_classes, n_classes)
        `[i, j]` = P(given j | true i).
    flip_rates : ndarray of shape (n_classes,)
        For each true class, the share of its rows that carry a wrong label.
    flip_rates_interval : ndarray of shape (n_classes, 2)
        The low and high ends of each flip rate.
    flip_rates_upper : ndarray of shape (n_classes,)
        A bound on each flip rate that holds even if no class stands alone anywhere.
    contamination_matrix : ndarray of shape (n_classes, n_classes)
        `[j, i]` = P(true i | given j).
    contamination : ndarray of shape (n_classes,)
        For each given label, the share of its rows that are wrong.
    contamination_interval : ndarray of shape (n_classes, 2)
        The low and high ends of each contamination.
    given_prior : ndarray of shape (n_classes,)
        The share of each given label.
    true_prior : ndarray of shape (n_classes,)
        The share of each true class.
    true_prior_interval : ndarray of shape (n_classes, 2)
        The low and high ends of each true share.
    wrong_share : float
        The share of all labelled rows whose label is wrong.
    wrong_share_interval : ndarray of shape (2,)
        The low and high ends of the wrong share.
    other_share : float
        The share of rows that belong to none of the classes. Only a spot check can find any.
    measured : ndarray of bool of shape (n_classes,)
        Whether each class's rate could be estimated. If not, it is unknown, and only its interval counts.
    noise_model : NoiseModel
        The rates alone, without their uncertainty or the rows.
    scores : ndarray of shape (n_rows, n_classes)
        The out-of-fold P(given label | x).
    wrong_probability : ndarray of shape (n_rows,)
        The chance that each row's label is wrong; NaN where it has none.
    flagged : ndarray of bool of shape (n_rows,)
        Rows more likely wrong than right, under the noise that overlap and chance cannot explain.
    suggested_labels : ndarray of shape (n_rows,)
        The given label; the likeliest other class if the row is flagged; the likeliest class if it has no label. After
        a check with answers of "other", it is None for a flagged row that is likelier to be of none of the classes.
    suspicion : ndarray of shape (n_rows,)
        An order for review, from 0 to 1, that stays useful when the rates come out too low.
    check : SpotCheck or None
        What the spot check found, or None if there was none.
    annotators : pandas.DataFrame or None
        The accuracy of each annotator of votes, or of each slice of `by`; None without either.

    References
    ----------
    Blanchard, Flaska, Handy, Pozzi and Scott (2016). Classification with asymmetric label noise: consistency and
    maximal denoising.

    Examples
    --------
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.3, 0.1))
    >>> found = demur.estimate_noise_from_scores(rng.normal(4 * true), given, random_state=0)
    >>> found.flip_rates.round(1).tolist()
    [0.1, 0.3]
    >>> found.basis, found.flagged.shape
    ('labels', (2000,))
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def classes(self) -> np.ndarray:
        """The classes, sorted."""
        return self._findings.classes

    @property
    def label_counts(self) -> np.ndarray:
        """The number of rows with each given label."""
        return self._findings.label_counts

    @property
    def trusted(self) -> np.ndarray:
        """Whether each given label was declared always right."""
        return self._findings.trusted

    @property
    def random_mistakes(self) -> bool:
        """Whether the mistakes were declared to strike at random within each class."""
        return self._findings.random_mistakes

    @property
    def method(self) -> str:
        """The name of the method that read the rates."""
        return self._findings.method

    @property
    def confidence(self) -> float:
        """The level of all intervals and bounds."""
        return self._findings.confidence

    @property
    def disagreement(self) -> float:
        """The share of rows whose given label is not the out-of-fold model's first choice."""
        return self._findings.disagreement

    @property
    def basis(self) -> str:
        """What the figures rest on: "labels", "votes" or "spot-check"."""
        return self._findings.basis

    @property
    def warnings(self) -> list[Notice]:
        """What to know before acting on the figures."""
        return self._findings.warnings

    @property
    def flip_matrix(self) -> np.ndarray:
        """`[i, j]` = P(given j | true i)."""
        return self._findings.flip_matrix

    @property
    def flip_rates(self) -> np.ndarray:
        """For each true class, the share of its rows that carry a wrong label."""
        return self._findings.flip_rates

    @property
    def flip_rates_interval(self) -> np.ndarray:
        """The low and high ends of each flip rate."""
        return self._findings.flip_rates_interval

    @property
    def flip_rates_upper(self) -> np.ndarray:
        """A bound on each flip rate that holds even if no class stands alone anywhere."""
        return self._findings.flip_rates_upper

    @property
    def contamination_matrix(self) -> np.ndarray:
        """`[j, i]` = P(true i | given j)."""
        return self._findings.contamination_matrix

    @property
    def contamination(self) -> np.ndarray:
        """For each given label, the share of its rows that are wrong."""
        return self._findings.contamination

    @property
    def contamination_interval(self) -> np.ndarray:
        """The low and high ends of each contamination."""
        return self._findings.contamination_interval

    @property
    def given_prior(self) -> np.ndarray:
        """The share of each given label."""
        return self._findings.given_prior

    @property
    def true_prior(self) -> np.ndarray:
        """The share of each true class."""
        return self._findings.true_prior

    @property
    def true_prior_interval(self) -> np.ndarray:
        """The low and high ends of each true share."""
        return self._findings.true_prior_interval

    @property
    def wrong_share(self) -> float:
        """The share of all labelled rows whose label is wrong."""
        return self._findings.wrong_share

    @property
    def wrong_share_interval(self) -> np.ndarray:
        """The low and high ends of the wrong share."""
        return self._findings.wrong_share_interval

    @property
    def other_share(self) -> float:
        """The share of rows that belong to none of the classes. Only a spot check can find any."""
        return self._findings.other_share

    @property
    def measured(self) -> np.ndarray:
        """Whether each class's rate could be estimated. If not, it is unknown, and only its interval counts."""
        return self._findings.measured

    @property
    def noise_model(self) -> NoiseModel:
        """The rates alone, without their uncertainty or the rows."""
        return self._findings.noise_model

    @property
    def scores(self) -> np.ndarray:
        """The out-of-fold P(given label | x)."""
        return self._findings.scores

    @property
    def wrong_probability(self) -> np.ndarray:
        """The chance that each row's label is wrong; NaN where it has none."""
        return self._findings.wrong_probability

    @property
    def flagged(self) -> np.ndarray:
        """Rows more likely wrong than right, under the noise that overlap and chance cannot explain.

        After a spot check, about as many rows as are thought wrong, if that many have a chance above a quarter.
        """
        return self._findings.flagged

    @property
    def suggested_labels(self) -> np.ndarray:
        """The given label; the likeliest other class if the row is flagged; the likeliest class if it has no label."""
        return self._findings.suggested_labels

    @property
    def suspicion(self) -> np.ndarray:
        """An order for review, from 0 to 1, that stays useful when the rates come out too low."""
        return self._findings.suspicion

    @property
    def check(self) -> CheckSummary | None:
        """What the spot check found, or None if there was none."""
        check = self._findings.check
        return None if check is None else check.summary

    @cached_property
    def annotators(self) -> pd.DataFrame | None:
        """For each annotator or slice: `votes`, `accuracy`, `low`, `high`, `basis`, `checked` and `verdict`."""
        return annotator_table(self._findings)

    def plan_check(self, size: int = 200, *, random_state: Any = None) -> "CheckPlan":
        """Draw a random sample of rows for a person to check.

        Parameters
        ----------
        size : int, default=200
            The number of rows.
        random_state : int, Generator, RandomState or None, default=None
            The same seed draws the same rows.

        Returns
        -------
        CheckPlan
            The rows. Its `resolve` takes the answers.
        """
        return CheckPlan(SampledRows.draw(self._findings, size, as_seed(random_state)))

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the figures for each class.

        Returns
        -------
        pandas.DataFrame
            Indexed by class: `rows`; `flip_rate`, `contamination` and `true_prior`, each also with `_low` and `_high`;
            and `flip_rate_upper`.
        """
        return self._findings.to_frame()

    def rows_frame(self) -> pd.DataFrame:
        """Tabulate the results for each row.

        Returns
        -------
        pandas.DataFrame
            Indexed by position: `given_label`, `suggested_label`, `wrong_probability`, `flagged` and `suspicion`. For
            an audit on Dask, it is a Dask data frame.
        """
        return self._findings.rows_frame()

    def __repr__(self) -> str:
        return describe(self._findings)

    def _repr_html_(self) -> str:
        findings = self._findings
        return fragment(headline(findings), [class_table(findings)], closing(findings), findings.warnings)


class CheckPlan:
    """A random sample of rows for a person to check, from `NoiseEstimate.plan_check`.

    Check them in order. Any first part is a fair sample, so you can stop early, at the price of a wider interval.

    Attributes
    ----------
    estimate : NoiseEstimate
        The estimate that the rows were drawn from.
    rows : ndarray of shape (size,)
        The positions of the rows to check, in the order to check them.
    probabilities : ndarray of shape (size,)
        The chance that each of those rows had of being drawn.

    Examples
    --------
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.3, 0.1))
    >>> found = demur.estimate_noise_from_scores(rng.normal(4 * true), given, random_state=0)
    >>> plan = found.plan_check(100, random_state=0)
    >>> plan
    CheckPlan(100 of 2,000 rows)
    >>> plan.resolve(true[plan.rows]).basis
    'spot-check'
    """

    def __init__(self, sample: SampledRows) -> None:
        self._sample = sample

    @property
    def estimate(self) -> NoiseEstimate:
        """The estimate that the rows were drawn from."""
        return NoiseEstimate(self._sample.findings)

    @property
    def rows(self) -> np.ndarray:
        """The positions of the rows to check, in the order to check them."""
        return self._sample.rows

    @property
    def probabilities(self) -> np.ndarray:
        """The chance that each of those rows had of being drawn."""
        return self._sample.probabilities

    def extend(self, more: int) -> "CheckPlan":
        """Draw further rows.

        Parameters
        ----------
        more : int
            The number of rows to add.

        Returns
        -------
        CheckPlan
            A new plan: these rows, then the others.
        """
        return CheckPlan(self._sample.extend(more))

    def resolve(self, true_labels: Any) -> NoiseEstimate:
        """Take in the answers.

        Parameters
        ----------
        true_labels : array-like or mapping
            An answer for each of `rows`, in order, or a mapping from positions to answers, such as a Series whose index
            is those positions. An answer is a class, "other" for none of them, "?" for a row that the checker cannot
            decide, or missing if the row is not checked yet.

        Returns
        -------
        NoiseEstimate
            A new estimate, which assumes nothing about how mistakes arise.
        """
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
