"""A fitted model as it is saved: with nothing that says which training row had which label.

A classifier needs its held-out probabilities and their labels to set another rule and to estimate shares. Near rows
have swapped those probabilities since training (`held_out.swaps`), and here they also lose their order.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.rows import AbsentRows, Block
from demur.classifiers.held_out import HeldOut
from demur.classifiers.noise_aware import adopt_decision
from demur.noise.estimate import NoiseEstimate
from demur.noise.following import unwrapped
from demur.survey.beliefs import RowPosteriors, find_positions
from demur.survey.looks import Looks
from demur.survey.totals import Survey

_NO_ROWS = (
    "A saved model has the rates of its estimate, but not the rows. For the rows and a spot check, audit the table, or "
    "save the estimate itself."
)
_QUOTING_CELLS = ("mixed_column", "formulas_not_computed", "unusable_pictures", "label_spellings")
_MOST_CHECKED_IN_ORDER = 0.5  # of the rows; the order of more would say which they are


def without_rows(model: Any) -> Any:
    """A copy of one of demur's classifiers. One that is not fitted stays as it is, since it needs its `noise` whole."""
    if not hasattr(model, "classes_"):
        return model
    saved = copy(model)
    saved.warnings_ = _without_cells(model.warnings_)
    if hasattr(model, "tagger_"):  # an estimate of tags is nothing without its rows
        saved.noise, saved.noise_ = None if model.noise is None else "estimate", None
        return saved
    held_out = getattr(model, "held_out_", None)
    saved.noise = _rates_only(unwrapped(model.noise), None)
    saved.noise_ = _rates_only(model.noise_, held_out)
    if held_out is not None:
        saved.held_out_ = _anonymous(held_out)
        adopt_decision(saved, model.decision_)
    return saved


def _anonymous(held_out: HeldOut) -> HeldOut:
    order = _order(held_out)
    rows = _renumbered(held_out.rows[order], held_out.posterior[order] if held_out.is_checked else None)
    evidence = held_out.label_evidence
    return replace(
        held_out,
        rows=rows,
        is_anonymous=True,
        posterior=held_out.posterior[order],
        posterior_given_label=held_out.posterior_given_label[order],
        label_evidence=_of_new_rows(evidence, held_out.rows[order], rows) if isinstance(evidence, Survey) else evidence,
    )


def _order(held_out: HeldOut) -> np.ndarray:
    """By probability. A few checked rows go first, as they were, so that the check's random draws stay the same."""
    order = np.lexsort((held_out.rows.weight, held_out.rows.given, *held_out.posterior.T))
    if not isinstance(held_out.label_evidence, Survey):
        return order
    is_checked = held_out.label_evidence.lookup(held_out.rows)[0]
    is_first = is_checked & (is_checked.mean() <= _MOST_CHECKED_IN_ORDER)
    return np.concatenate([np.flatnonzero(is_first), order[~is_first[order]]])


def _renumbered(rows: Block, scores: np.ndarray | None) -> Block:
    """With these scores, if any, in place of an audit's, which are each row's own."""
    extra = {"cluster": pd.factorize(rows.extra["cluster"])[0]} if "cluster" in rows.extra else {}
    return replace(rows, position=np.arange(len(rows)), scores=rows.scores if scores is None else scores, extra=extra)


def _of_new_rows(survey: Survey, old: Block, new: Block) -> Survey:
    """The survey of the `old` rows alone, which are now the `new` ones."""
    is_checked, checked = survey.lookup(old)
    beliefs = survey.beliefs
    is_answered, answered = find_positions(beliefs.positions, old)
    unreached = survey.unreached(old)
    sample = survey.sample[checked]
    return replace(
        survey,
        sample=sample if sample.units is None else replace(sample, units=pd.factorize(sample.units)[0]),
        checked=replace(new[is_checked], weight=survey.checked.weight[checked], extra={}),
        beliefs=replace(
            beliefs,
            positions=np.flatnonzero(is_answered),
            answers=beliefs.answers[answered],
            posteriors=beliefs.posteriors[answered],
            is_overruled=beliefs.is_overruled[answered],
            model=RowPosteriors(beliefs.model.posterior_given_label(old)),
        ),
        unreached_positions=np.flatnonzero(unreached),
        unreached_shares=unreached[unreached > 0],
    )


def _rates_only(noise: Any, held_out: HeldOut | None) -> Any:
    """An estimate without its rows. A check of the held-out rows goes with those, and another keeps only its own."""
    if not isinstance(noise, NoiseEstimate):
        return noise
    check = noise.check
    if check is not None:
        survey = check._survey
        if held_out is not None and held_out.is_checked:
            old = held_out.rows[_order(held_out)]
            new = _anonymous(held_out).rows
        else:
            old = survey.checked[np.lexsort((*survey.sample.held_out.T, survey.checked.given))]
            new = _renumbered(old, np.zeros_like(old.scores))
        weights = check._residual_weights[survey.lookup(old)[1]]
        check = replace(check, _survey=_of_new_rows(survey, old, new), _residual_weights=weights)
    return replace(
        noise,
        check=check,
        _rows=AbsentRows(len(noise._rows), _NO_ROWS),
        _bins=replace(noise._bins, floors=np.zeros_like(noise._bins.floors)),  # the highest are single rows' scores
        _notices=tuple(_without_cells(noise._notices)),
        _looks=Looks(),
        _beliefs=None,
        _panel=None,
        _keys=None,
    )


def _without_cells(notices: Iterable[Notice]) -> list[Notice]:
    return [notice for notice in notices if notice.code not in _QUOTING_CELLS]
