"""Each annotator's accuracy, and the items that most need another vote.

Before a check it rests on the model of the votes. After one, an annotator with enough checked votes is a domain of the
survey (Särndal, Swensson and Wretman, 1992, chapter 10), whose interval rests on no model.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaincinv, ndtri

from demur._core.errors import listed
from demur._core.interval import Interval
from demur._core.rows import Block
from demur._core.text import percent
from demur._core.votes import VoteTable
from demur.noise.rates.evidence import tail_levels
from demur.survey.totals import CrossTable, Survey

# What every figure from votes alone assumes. It reads on from "assumes that" or "holds if".
VOTES_ASSUMPTION = "the annotators make few mistakes in common"

LEAST_CHECKED = 10  # votes; fewer give an interval that spans most of what is possible
# How far off a model's accuracy typically is after a check. That of slices knows nothing of who gave each label.
_ERROR_WITH_VOTES = 0.05
_ERROR_WITH_SLICES = 0.15

GOOD = "better than most"
_LEAST_VOTES = 20  # for a verdict
_MOST_GUESSING_SKILL = 0.25  # of the way from guessing to always being right
_LEAST_GAP = 0.02  # between an interval and the typical accuracy, so that a verdict is worth acting on

_CORRELATION = 0.1  # between two votes on one item. The more it has, the less another tells.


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


if TYPE_CHECKING:
    from demur.noise.estimate import NoiseEstimate


@dataclass(frozen=True, eq=False, kw_only=True)
class Accuracies:
    """Each has a value for each annotator."""

    value: np.ndarray
    interval: np.ndarray
    checked: np.ndarray  # their votes on items that have an answer
    is_measured: np.ndarray  # whether the interval rests on those alone

    @classmethod
    def of(cls, found: NoiseEstimate) -> Self:
        panel = found._panel
        assert panel is not None
        if found._survey is not None:
            return cls._after_check(found, panel, found._survey)
        nobody = np.zeros(len(panel.accuracy), dtype=int)
        # A slice's own kind of mistake is not random, so the labels alone cannot show it.
        value = panel.accuracy * (np.nan if panel.is_slices and not found.random_mistakes else 1)
        interval = _model_interval(panel.table, value, panel.doubt, found.confidence)
        return cls(value=value, interval=interval, checked=nobody, is_measured=nobody > 0)

    @classmethod
    def _after_check(cls, found: NoiseEstimate, panel: Panel, survey: Survey) -> Self:
        table = panel.table
        posterior = found._rows.column(survey.beliefs.posterior)
        value = mean_by_annotator(table, posterior[table.item, table.label])
        interval = _model_interval(table, value, doubt_of(table, posterior), found.confidence)

        is_answered = np.isin(table.item, survey.checked.position[survey.answers >= 0])
        checked = table.by_annotator(table.weight * is_answered).round().astype(int)
        is_measured = checked >= (0 if panel.is_slices else LEAST_CHECKED)
        interval[is_measured] = [0, 1]
        model_error = _ERROR_WITH_SLICES if panel.is_slices else _ERROR_WITH_VOTES
        domains = _Domains.of(found, table, survey, posterior)
        for annotator in np.flatnonzero(is_measured & (checked > 0)).tolist():
            measured = domains.accuracy(annotator)
            interval[annotator] = measured.ends
            error = np.ptp(interval[annotator]) / (2 * ndtri((1 + found.confidence) / 2))
            trust = model_error**2 / (model_error**2 + error**2)  # weighs the two by their precision
            value[annotator] = np.clip(trust * measured.value + (1 - trust) * value[annotator], *interval[annotator])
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

    found: NoiseEstimate
    table: VoteTable
    survey: Survey
    checked_votes: np.ndarray  # indices into the votes
    known: np.ndarray
    expected: np.ndarray
    unreached: np.ndarray

    @classmethod
    def of(cls, found: NoiseEstimate, table: VoteTable, survey: Survey, posterior: np.ndarray) -> Self:
        rows = found._rows
        assert isinstance(rows, Block)
        is_checked, _ = survey.lookup(rows)
        is_guessed = survey.is_guessed(rows)
        votes: sparse.csr_array = table.matrix(table.weight)

        def totals(share: np.ndarray) -> np.ndarray:
            by_ballot = votes.T @ (share[:, None] * posterior)
            return by_ballot.reshape(len(table.annotators), len(table.classes), -1).mT

        return cls(
            found=found,
            table=table,
            survey=survey,
            checked_votes=np.flatnonzero(is_checked[table.item]),
            known=totals(~is_checked & ~is_guessed),
            expected=totals(is_guessed),
            unreached=totals(survey.unreached(rows)),
        )

    def accuracy(self, annotator: int) -> Interval:
        """The estimate and its interval, from the annotator's checked votes."""
        table = self.table
        survey = self.survey
        own = self.checked_votes[table.annotator[self.checked_votes] == annotator]
        index = np.searchsorted(survey.checked.position, table.item[own])
        cross = CrossTable(
            sample=replace(survey.sample[index], weight=table.weight[own]),
            columns=table.label[own],
            known=self.known[annotator],
            expected=self.expected[annotator],
            unreached=self.unreached[annotator],
            largest_weight=np.where(self.expected[annotator].any(axis=0), survey.largest_design_weight, 0),
            seed=self.found._seed,
        )
        right = cross.total(np.eye(len(cross.expected), len(table.classes)))
        return right.over(table.cast[annotator].sum()).interval(self.found.confidence)


def annotator_table(found: NoiseEstimate) -> pd.DataFrame | None:
    """Indexed by annotator. None without annotators or slices, or if the rows were not kept."""
    panel = found._panel
    if panel is None or not isinstance(found._rows, Block):
        return None
    accuracies = Accuracies.of(found)
    table = panel.table
    columns = {
        "votes": table.cast.sum(axis=1).round().astype(int),
        "accuracy": accuracies.value,
        "low": accuracies.interval[:, 0],
        "high": accuracies.interval[:, 1],
        "basis": np.where(accuracies.is_measured, "spot-check", "labels" if panel.is_slices else "votes"),
        "checked": accuracies.checked,
        "verdict": _verdicts(panel, accuracies, found.true_prior),
    }
    return pd.DataFrame(columns, index=pd.Index(table.annotators, name="annotator"))


def _verdicts(panel: Panel, accuracies: Accuracies, true_prior: np.ndarray) -> np.ndarray:
    """A guesser has the annotator's own habits, and does not look at the item."""
    table = panel.table
    votes = table.cast.sum(axis=1)
    low, high = accuracies.interval.T
    guessing = table.cast @ true_prior / votes
    typical = typical_accuracy(accuracies.value, votes)
    is_worse = high < typical - _LEAST_GAP
    is_guessing = high < guessing + _MOST_GUESSING_SKILL * (1 - guessing)
    conditions = {
        "worse than guessing": is_worse & (high < guessing) & (not panel.is_slices),
        "little better than guessing": is_worse & is_guessing & (not panel.is_slices),
        "worse than most": is_worse,
        GOOD: low > typical + _LEAST_GAP,
    }
    verdicts = np.select(list(conditions.values()), list(conditions), "").astype(object)
    verdicts[(votes < _LEAST_VOTES) | (panel.is_slices & ~accuracies.is_measured)] = ""

    has_one_label = ((table.cast > 0).sum(axis=1) == 1) & (votes >= _LEAST_VOTES) & (not panel.is_slices)
    for annotator in np.flatnonzero(has_one_label):
        only = f"only ever votes {listed(table.classes[table.cast[annotator] > 0])}"
        verdicts[annotator] = _joined(verdicts[annotator], only)
    for annotator in np.flatnonzero(panel.closest >= 0):
        alike = f"shares votes with {listed(table.annotators[panel.closest[[annotator]]])}"
        verdicts[annotator] = _joined(verdicts[annotator], alike)
    return verdicts


def typical_accuracy(accuracy: np.ndarray, votes: np.ndarray) -> float:
    """The median over the votes. In a tie it is the midpoint, so that each of two annotators can stand out."""
    order = np.argsort(accuracy)
    middles = votes[order].cumsum() - votes[order] / 2
    return float(np.interp(votes.sum() / 2, middles, accuracy[order]))


def as_text(annotators: pd.DataFrame) -> pd.DataFrame:
    """These lines of the table, for a terminal or a notebook."""
    accuracy = [
        f"{'unknown' if np.isnan(value) else percent(value)} ({percent(low)} to {percent(high)})"
        for value, low, high in annotators[["accuracy", "low", "high"]].to_numpy()
    ]
    columns = {"votes": [f"{count:,}" for count in annotators["votes"]], "accuracy": accuracy}
    if annotators["checked"].any():
        columns["checked"] = [f"{count:,}" for count in annotators["checked"]]
    return pd.DataFrame(columns | {"verdict": annotators["verdict"].tolist()}, index=annotators.index)


def most_harmful_first(annotators: pd.DataFrame) -> pd.DataFrame:
    """Those with a verdict against them, and then the others; each part by its number of wrong votes."""
    is_unremarkable = annotators["verdict"].isin(["", GOOD]).to_numpy()
    wrong = annotators["votes"] * (1 - annotators["accuracy"].fillna(0))
    return annotators.iloc[np.lexsort((-wrong.to_numpy(), is_unremarkable))]


def _joined(first: str, second: str) -> str:
    return f"{first}; {second}" if first else second


def vote_values(panel: Panel, posterior: np.ndarray) -> np.ndarray:
    """For each item, by how much one more typical vote is expected to lower its Brier score.

    The expected fall in its error would be 0 for every item that a single vote cannot overturn, and so rank few.
    """
    table = panel.table
    typical = np.average(panel.flip_matrices, axis=0, weights=table.cast.sum(axis=1))
    chance_of_label = np.maximum(posterior @ typical, np.finfo(float).tiny)
    after = ((posterior**2 @ typical**2) / chance_of_label).sum(axis=1)
    gain = np.maximum(after - (posterior**2).sum(axis=1), 0)
    return gain / (1 + _CORRELATION * table.by_item(table.weight))
