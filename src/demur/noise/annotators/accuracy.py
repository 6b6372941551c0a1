"""Each annotator's accuracy: the share of their votes that are right, with an interval.

Before a check it rests on the model of the votes. After one, an annotator with enough checked votes is a domain of the
survey (Särndal, Swensson and Wretman, 1992, chapter 10), whose interval rests on no model.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, ndtri

from demur._core.rows import Block
from demur._core.vote_table import VoteTable
from demur.noise.annotators.panel import Panel
from demur.noise.check.survey import CrossTable, Survey
from demur.noise.findings import Findings
from demur.noise.rates.evidence import tail_levels

LEAST_CHECKED = 10  # votes; fewer give an interval that spans most of what is possible
# How far off a model's accuracy typically is after a check. That of slices knows nothing of who gave each label.
_ERROR_WITH_VOTES = 0.05
_ERROR_WITH_SLICES = 0.15


@dataclass(frozen=True, eq=False, kw_only=True)
class Accuracies:
    """Each has a value for each annotator."""

    value: np.ndarray
    interval: np.ndarray
    checked: np.ndarray  # their votes on items that have an answer
    is_measured: np.ndarray  # whether the interval rests on those alone

    @classmethod
    def of(cls, found: Findings) -> Self:
        panel = found.panel
        assert panel is not None
        if found.survey is not None:
            return cls._after_check(found, panel, found.survey)
        nobody = np.zeros(len(panel.accuracy), dtype=int)
        interval = _model_interval(panel.table, panel.accuracy, panel.doubt, found.confidence)
        return cls(value=panel.accuracy, interval=interval, checked=nobody, is_measured=nobody > 0)

    @classmethod
    def _after_check(cls, found: Findings, panel: Panel, survey: Survey) -> Self:
        table = panel.table
        posterior = found.rows.column(survey.posterior_given_label)
        value = mean_by_annotator(table, posterior[table.item, table.label])
        interval = _model_interval(table, value, doubt_of(table, posterior), found.confidence)

        is_answered = np.isin(table.item, survey.checked.position[survey.answers >= 0])
        checked = table.by_annotator(table.weight * is_answered).round().astype(int)
        is_measured = checked >= (0 if panel.is_slices else LEAST_CHECKED)
        interval[is_measured] = [0, 1]
        model_error = _ERROR_WITH_SLICES if panel.is_slices else _ERROR_WITH_VOTES
        domains = _Domains.of(found, table, survey, posterior)
        for annotator in np.flatnonzero(is_measured & (checked > 0)).tolist():
            measured, interval[annotator] = domains.accuracy(annotator)
            error = np.ptp(interval[annotator]) / (2 * ndtri((1 + found.confidence) / 2))
            trust = model_error**2 / (model_error**2 + error**2)  # weighs the two by their precision
            value[annotator] = np.clip(trust * measured + (1 - trust) * value[annotator], *interval[annotator])
        return cls(value=value, interval=interval, checked=checked, is_measured=is_measured)


def mean_by_annotator(table: VoteTable, values: np.ndarray) -> np.ndarray:
    """Of a value for each vote."""
    return table.by_annotator(table.weight * values) / table.cast.sum(axis=1)


def doubt_of(table: VoteTable, posterior: np.ndarray) -> np.ndarray:
    """(annotators, 2) how far each accuracy would move down and up if twice as many labels were wrong as it seems.

    A vote for a label that turns out wrong was wrong. One against it was perhaps right.
    """
    doubt = (1 - posterior.max(axis=1))[table.item]
    agrees = table.label == posterior.argmax(axis=1)[table.item]
    rises = np.where(agrees, 0, posterior[table.item, table.label])
    return np.column_stack([mean_by_annotator(table, doubt * agrees), mean_by_annotator(table, rises)])


def _model_interval(table: VoteTable, accuracy: np.ndarray, doubt: np.ndarray, confidence: float) -> np.ndarray:
    """Jeffreys's interval for so many votes, combined in squares with the doubt about the true classes."""
    votes = table.cast.sum(axis=1)[:, None]
    centre = accuracy[:, None]
    sampling = betaincinv(votes * centre + 0.5, votes * (1 - centre) + 0.5, tail_levels(confidence)) - centre
    scale = ndtri((1 + confidence) / 2) / ndtri(0.975)  # the doubt is that of a 95% interval
    interval = np.clip(centre + np.array([-1, 1]) * np.hypot(sampling, scale * doubt), 0, 1)
    return np.where(np.isnan(interval), [0, 1], interval)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Domains:
    """The survey's totals over each annotator's votes. The arrays are `[annotator, true class, label]`."""

    found: Findings
    table: VoteTable
    survey: Survey
    checked_votes: np.ndarray  # indices into the votes
    trusted: np.ndarray
    expected: np.ndarray
    unreached: np.ndarray

    @classmethod
    def of(cls, found: Findings, table: VoteTable, survey: Survey, posterior: np.ndarray) -> Self:
        rows = found.rows
        assert isinstance(rows, Block)
        is_checked, _ = survey.lookup(rows)
        is_trusted = (rows.given >= 0) & survey.trusted[rows.given]
        is_open = ~is_checked & ~is_trusted
        unreached = np.zeros(len(rows)) if survey.reviewed is None else survey.reviewed.unreached(rows)
        votes: sparse.csr_array = table.matrix(table.weight)

        def totals(share: np.ndarray) -> np.ndarray:
            by_ballot = votes.T @ (share[:, None] * posterior)
            return by_ballot.reshape(len(table.annotators), len(table.classes), -1).mT

        return cls(
            found=found,
            table=table,
            survey=survey,
            checked_votes=np.flatnonzero(is_checked[table.item]),
            trusted=totals(is_trusted),
            expected=totals(is_open),
            unreached=totals(is_open * unreached),
        )

    def accuracy(self, annotator: int) -> tuple[float, np.ndarray]:
        """The estimate and its interval, from the annotator's checked votes."""
        table = self.table
        survey = self.survey
        own = self.checked_votes[table.annotator[self.checked_votes] == annotator]
        index = np.searchsorted(survey.checked.position, table.item[own])
        domain = replace(
            survey,
            checked=replace(survey.checked[index], weight=table.weight[own]),
            answers=survey.answers[index],
            design_weights=survey.design_weights[index],
            held_out=survey.held_out[index],
        )
        largest_weight = survey.largest_weight.max() / survey.checked.weight.max()
        cross = CrossTable(
            survey=domain,
            codes=table.label[own],
            trusted=self.trusted[annotator],
            expected=self.expected[annotator],
            unreached=self.unreached[annotator],
            largest_weight=np.where(self.expected[annotator].any(axis=0), largest_weight, 0),
            seed=self.found.seed,
        )
        is_right = np.eye(len(cross.expected), len(table.classes), dtype=bool)
        ends = [np.quantile(*end) for end in zip(cross.ends(is_right), tail_levels(self.found.confidence), strict=True)]
        votes = table.cast[annotator].sum()
        return float(cross.totals[is_right].sum() / votes), np.clip(np.sort(ends) / votes, 0, 1)
