"""How good predicted tags are. Every measure is a function of three counts of pairs of a row and a tag.

A check of the same rows estimates those on the true tags. A Bayesian bootstrap of the rows (Rubin, 1981) adds the doubt
about the population that they came from.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.rows import as_seed
from demur._core.summary import Summary
from demur._core.tags import Tags, tags_for
from demur._core.text import percent, span
from demur._core.validation import check_confidence
from demur.metrics.results import Judged, Measure
from demur.noise.tags import TagEstimate, tag_estimate_of
from demur.survey.tags import DRAWS, TagSurvey
from demur.survey.totals import LOW_AND_HIGH, Total

_MOST_BATCHES = 1_000  # of rows, that the bootstrap weighs as one
_JEFFREYS = 0.5
_NOT_CHECKED = Notice(
    "uncorrected_class",
    "These figures are on the given tags, since tags alone cannot tell mistakes from chance. Check a sample of these "
    "rows, and pass the result as noise (--audit DIR).",
)


@dataclass(frozen=True, eq=False, repr=False)
class TagEvaluation(Judged):
    """How good predicted tags are. `accuracy` is the share of rows whose tags are all right.

    `precision`, `recall` and `f1` pool all pairs of a row and a tag, and `macro_f1` is the mean over the tags.
    """

    @property
    def macro_f1(self) -> Measure:
        """The mean of the tags' own F1."""
        return self.measures["macro_f1"]

    def _summary(self) -> Summary:
        which = "true" if self.corrected else "given"
        rows = "rows" if self.answered is None else "the rows that it answers"
        level = f"{100 * self.confidence:g}% interval"
        headline = (
            f"On the {which} tags, the model has an F1 of {self.f1.value:.3f} ({level}: {self.f1.low:.3f} to "
            f"{self.f1.high:.3f}). It gets all tags right in {percent(self.accuracy.value)} of {rows} "
            f"({span(np.array([self.accuracy.low, self.accuracy.high]))})."
        )
        summary = self._summarised(headline, ".3f")
        overall, by_tag = (table.replace(r"^nan\b.*", "undefined", regex=True) for table in summary.tables)
        return replace(summary, tables=[overall, by_tag.rename_axis("tag")])


class _Count(NamedTuple):
    given: float  # on the given tags
    value: float
    ends: np.ndarray  # (2, draws)


def evaluate_tags(
    y_true: Tags, y_pred: Any, *, abstained: Any, noise: Any, X: Any, classes: Any, confidence: float, random_state: Any
) -> TagEvaluation:
    found = tag_estimate_of(noise)
    tags = tags_for(X, y_true if classes is None else Tags(y_true, classes=classes), len(y_true if X is None else X))
    is_array = isinstance(y_pred, np.ndarray) and y_pred.ndim == 2 and y_pred.dtype.kind in "biuf"
    predicted = Tags(y_pred, classes=tags.names if is_array else None)
    predicted = tags_for(None if tags.index is None else pd.Series(0, tags.index), predicted, len(tags))
    names = tags._with_names(predicted.names).names
    if len(predicted.names) and len(names) == len(tags.names) + len(predicted.names):
        raise InputError(
            f"The predictions have {listed(predicted.names)}, and the rows {listed(tags.names)}. Name the tags alike."
        )
    if abstained is not None and (np.shape(abstained) != (len(tags),) or np.asarray(abstained).dtype != bool):
        raise InputError("abstained must be true or false for each row.")
    judged = judge_tags(
        tags, predicted, abstained=abstained, found=found, X=X, confidence=confidence, seed=as_seed(random_state)
    )
    for notice in judged.warnings:
        notice.warn()
    return judged


def judge_tags(
    tags: Tags, predicted: Tags, *, abstained: Any, found: TagEstimate | None, X: Any, confidence: float, seed: int
) -> TagEvaluation:
    """The rows of all arguments are in one order."""
    confidence = check_confidence(confidence)
    survey = None
    names = tags._with_names(predicted.names).names
    if found is not None and found.check is not None:
        if len(found.given._with_names(names).names) > len(found.classes):
            raise InputError(f"The check knows only the tags {listed(found.classes)}. Add the others to its review.")
        names = found.classes
        survey = found.check._survey.moved(found._checked_origin(X, tags), tags.among(names))
    is_answered = np.ones(len(tags), dtype=bool) if abstained is None else ~np.asarray(abstained)
    counter = _Counter(tags.among(names), survey, seed)
    chosen = predicted.among(names)

    def measures(columns: Any) -> dict[str, _Count]:
        named, unnamed = (is_answered[:, None] & one[:, columns] for one in (chosen, ~chosen))
        hits, lost = counter.true_among(named, columns), counter.true_among(unnamed, columns)
        false = counter.rest(named.sum(axis=1), hits)
        errors = _Count((false.given + lost.given) / 2, (false.value + lost.value) / 2, (false.ends + lost.ends) / 2)
        return {"precision": _share(hits, false), "recall": _share(hits, lost), "f1": _share(hits, errors)}

    by_tag = [measures([k]) for k in range(len(names))]
    wrong = counter.wrong_rows(chosen, is_answered)
    overall = {"accuracy": _share(counter.rest(is_answered, wrong), wrong), **measures(slice(None))}
    overall["macro_f1"] = _mean([one["f1"] for one in by_tag], is_checked=survey is not None)
    if not is_answered.all():
        overall["answered"] = _share(counter.known(is_answered), counter.known(~is_answered))

    def summed_up(figures: dict[str, _Count]) -> dict[str, Measure]:
        return {name: _measure(one, confidence) for name, one in figures.items()}

    return TagEvaluation(
        classes=names,
        rows=len(tags),
        pos_label=None,
        average="micro",
        confidence=confidence,
        basis="given-labels" if survey is None else "spot-check",
        corrected=survey is not None,
        random_mistakes=False,
        warnings=[_NOT_CHECKED] if survey is None and found is not None else [],
        measures=summed_up(overall),
        by_class=dict(zip(names.tolist(), map(summed_up, by_tag), strict=True)),
    )


class _Counter:
    """Totals over the rows, whose draws go together."""

    def __init__(self, given: np.ndarray, survey: TagSurvey | None, seed: int) -> None:
        self._given = given
        self._survey = survey
        self._rng = np.random.default_rng(seed)
        self._batch = self._rng.permutation(len(given)) % _MOST_BATCHES
        self._weights = self._rng.exponential(size=(DRAWS, self._batch.max() + 1)) - 1
        # One plausible truth shows how much the rows differ.
        self._plausible = given if survey is None else self._rng.random(given.shape) < survey.probabilities

    def known(self, by_row: np.ndarray) -> _Count:
        return self._count(by_row, by_row, None)

    def true_among(self, among: np.ndarray, columns: Any) -> _Count:
        given, plausible = ((one[:, columns] & among).sum(axis=1) for one in (self._given, self._plausible))
        return self._count(given, plausible, None if self._survey is None else self._survey.count(among, columns))

    def wrong_rows(self, labels: np.ndarray, among: np.ndarray) -> _Count:
        given, plausible = ((one != labels).any(axis=1) & among for one in (self._given, self._plausible))
        return self._count(given, plausible, None if self._survey is None else self._survey.wrong_rows(labels, among))

    def rest(self, by_row: np.ndarray, part: _Count) -> _Count:
        """Of a whole that is known for each row."""
        whole = by_row.sum() + self._deviations(by_row)
        return _Count(by_row.sum() - part.given, by_row.sum() - part.value, (whole - part.ends[::-1]).clip(0))

    def _count(self, given: np.ndarray, plausible: np.ndarray, total: Total | None) -> _Count:
        total = total or Total(given.sum(), np.full((2, DRAWS), given.sum()))
        return _Count(given.sum(), total.value, (total.ends.reshape(2, -1) + self._deviations(plausible)).clip(0))

    def _deviations(self, by_row: np.ndarray) -> np.ndarray:
        return self._weights @ np.bincount(self._batch, by_row)


def _share(part: _Count, rest: _Count) -> _Count:
    """Of itself and the rest, which each get Jeffreys's half a pair. It is lowest where the rest is highest."""
    more, others = np.random.default_rng(0).gamma(_JEFFREYS, size=(2, DRAWS))
    given, value = (
        one / (one + other) if one + other else np.nan for one, other in zip(part[:2], rest[:2], strict=True)
    )
    hits = part.ends + more
    is_whole = LOW_AND_HIGH[:, 0] * (rest.ends[0] < _JEFFREYS)  # the high end reaches 1 where the rest may be nothing
    return _Count(given, value, np.where(is_whole, 1, hits / (hits + rest.ends[::-1] + others)))


def _mean(figures: list[_Count], *, is_checked: bool) -> _Count:
    """Of those that are defined. What a check leaves unknown of rare tags does not average out, so their ends do."""
    defined = [one for one in figures if not np.isnan(one.value)] or figures
    given, values, ends = (np.array(part) for part in zip(*defined, strict=True))
    centred = ends - ends.mean(axis=2, keepdims=True) + values[:, None, None]  # or the half pairs would add up
    ends = np.sort(ends) if is_checked else centred
    return _Count(np.nan_to_num(given).mean(), values.mean(), ends.mean(axis=0))


def _measure(figure: _Count, confidence: float) -> Measure:
    value = float(np.clip(figure.value, 0, 1))
    if np.isnan(value):
        return Measure(value, 0.0, 1.0, float(figure.given))
    return Measure(*Total(value, figure.ends).interval(confidence), float(figure.given))
