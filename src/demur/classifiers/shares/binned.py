"""Flip rates, efficiencies and cuts in each bin of a variable, such as energy."""

import warnings
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from demur._core.errors import DemurWarning, InputError, Notice
from demur._core.row_keys import index_hashes
from demur._core.rows import Block
from demur._core.validation import NOT_NUMBERS, check_count, refusing
from demur.audit.from_rows import LEAST_ROWS, Settings, estimate_from_rows
from demur.classifiers.noise_aware import NoiseAwareClassifier, cases_of
from demur.classifiers.rules.decision import Decision
from demur.classifiers.rules.setting import Efficiency, chosen_rule, efficiency_of
from demur.classifiers.table_model import TableModel
from demur.metrics.arguments import finite_numbers
from demur.noise.check import by_label, rates_of
from demur.noise.estimate import NoiseEstimate
from demur.noise.following import unwrapped

_MOST_BINS = 100
_RATE_COLUMNS = [
    f"{name}{end}" for name in ("flip_rate", "contamination", "true_prior") for end in ("", "_low", "_high")
]


def by_bin(result: Any, values: ArrayLike, *, bins: int | ArrayLike = 5) -> pd.DataFrame:
    """An estimate's rates, or a model's efficiencies and cuts, in each bin of a variable.

    An estimate's rates are read anew from the labels and scores in each bin, which shows whether they are constant. A
    model keeps the flip rates that it was fitted with, and its rule is set anew on each bin's out-of-fold rows.
    After a spot check, both go by the checked rows in each bin, so a bin with few of those gets wide intervals.

    Parameters
    ----------
    result : NoiseEstimate or fitted NoiseAwareClassifier
        What to break down. A model from `demur train` will do too.
    values : array-like of shape (n_rows,)
        A number for each row that `result` was made from, in their order. Gaps are left out. For an estimate, a series
        with the index of its rows is matched by that.
    bins : int or array-like, default=5
        The number of bins, each with as many rows, or their rising edges. A bin includes its upper edge.

    Returns
    -------
    DataFrame
        Indexed by bin and class, with the `rows` that have each given label. A bin with fewer than 20 rows, or without
        some label, has no other figure.

        For an estimate it has `flip_rate`, `contamination` and `true_prior`, each also with `_low` and `_high`, and
        `overlap`, which is true where the class does not stand alone in the bin, so that its rate may be overlap.

        For a model it has `efficiency` under the model's decision, and `bin_efficiency` under the bin's own, each also
        with `_low` and `_high`. `met` says whether the bin's rows can keep the rule. For two classes, `cut` is the
        `predict_proba` of the class above which the bin's own decision accepts a case as that class.

    Raises
    ------
    InputError
        If `values` does not have a number for each row, or `result` no longer has its rows.

    Examples
    --------
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(4000) < 0.4
    >>> energy = rng.random(4000)
    >>> given = true & (rng.random(4000) > np.where(energy < 0.5, 0.3, 0.1))
    >>> found = demur.estimate_noise_from_scores(rng.normal(6 * true), given, random_state=0)
    >>> demur.by_bin(found, energy, bins=[0, 0.5, 1])["flip_rate"].round(1).tolist()
    [0.0, 0.3, 0.0, 0.1]
    """
    result = result.estimator if isinstance(result, TableModel) else unwrapped(result)
    if isinstance(result, NoiseEstimate):
        rows = _rows_of(result)
        numbers = finite_numbers(_in_order_of(result, values), len(rows))
    elif isinstance(result, NoiseAwareClassifier) and hasattr(result, "held_out_"):
        rows = result.held_out_.rows
        numbers = _numbers_of_training_rows(values, result)[rows.position]
    else:
        raise InputError(f"by_bin takes an estimate or a fitted NoiseAwareClassifier, not a {type(result).__name__}.")

    binned = _binned(numbers, bins)
    tables = {}
    for code, interval in enumerate(binned.categories):
        inside = (binned.codes == code) & (rows.given >= 0)
        counts = np.bincount(rows.given[inside & (rows.weight > 0)], minlength=rows.scores.shape[1])
        columns: dict[str, Any] = {"rows": counts}
        if counts.sum() >= LEAST_ROWS and counts.all():
            is_estimate = isinstance(result, NoiseEstimate)
            columns |= _rates(result, rows[inside], counts) if is_estimate else _cuts(result, inside)
        classes = result.classes if isinstance(result, NoiseEstimate) else result.classes_
        tables[interval] = pd.DataFrame(columns, index=pd.Index(classes, name="class"))
    table = pd.concat(tables, names=["bin"])
    if list(table.columns) == ["rows"]:
        raise InputError(f"No bin has {LEAST_ROWS} rows and every label. Use fewer bins, or other edges.")
    if "overlap" in table and table["overlap"].any():
        message = "In some bins a class does not stand alone, so its rate there may be overlap. See the column overlap."
        Notice("overlap", message).warn()
    return table


def _in_order_of(found: NoiseEstimate, values: Any) -> Any:
    """A series that has the index of the estimate's rows, in their order. Anything else as it is."""
    if not isinstance(values, pd.Series) or not values.index.is_unique:
        return values
    kept = None if found._keys is None else found._keys.index
    audited = index_hashes(pd.RangeIndex(len(found._rows))) if kept is None else kept
    if isinstance(values.index, pd.RangeIndex) and values.index.step == 1:
        return values
    places = pd.Index(index_hashes(values.index)).get_indexer(audited)
    return values.iloc[places] if len(values) == len(places) and (places >= 0).all() else values


def _rows_of(found: NoiseEstimate) -> Block:
    if found._has_votes or not isinstance(found._rows, Block):
        raise InputError("by_bin needs an estimate from one label for each row, with its rows in memory.")
    return found._rows


def _numbers_of_training_rows(values: ArrayLike, model: NoiseAwareClassifier) -> np.ndarray:
    """Only an estimate of the training rows knows how many they were. Without one, values must reach the last."""
    is_of_these_rows = isinstance(model.noise, str) and isinstance(model.noise_, NoiseEstimate)
    rows = len(cast(NoiseEstimate, model.noise_)._rows) if is_of_these_rows else None
    numbers = finite_numbers(values, rows)
    if len(numbers) <= model.held_out_.rows.position.max():
        raise InputError(f"values needs a number for each training row, and has only {len(numbers):,}.")
    return numbers


def _binned(numbers: np.ndarray, bins: int | ArrayLike) -> pd.Categorical:
    count = np.size(bins) - 1 if np.ndim(bins) else check_count("bins", bins)
    if not 1 <= count <= _MOST_BINS:
        raise InputError(f"bins must make from 1 to {_MOST_BINS} bins, not {count:,}.")
    with refusing("bins must be a number of bins or their rising edges, for values that differ", NOT_NUMBERS):
        if np.ndim(bins):
            return pd.cut(numbers, np.asarray(bins, dtype=float), include_lowest=True, precision=6)
        return pd.qcut(numbers, count, duplicates="drop", precision=6)


def _rates(found: NoiseEstimate, rows: Block, counts: np.ndarray) -> dict[str, Any]:
    if found.check is None:
        settings = Settings(found.classes, found.trusted, found.method, found.confidence, found._seed)
        with warnings.catch_warnings(action="ignore", category=DemurWarning):
            own = estimate_from_rows(rows, counts, settings, ())
    else:
        survey = found.check._survey.among(found.check._survey.lookup(rows)[1])
        rates = rates_of(by_label(found, survey, rows), found)
        own = replace(found, check=replace(found.check, _survey=survey, _rates=rates))
    figures = own.to_frame()[_RATE_COLUMNS]
    figures.loc[~own.measured, "flip_rate"] = np.nan
    figures.loc[~own._contamination_measured, "contamination"] = np.nan
    figures.loc[~own.measured & ~own._contamination_measured, "true_prior"] = np.nan
    return {name: column.to_numpy() for name, column in figures.items()} | {"overlap": own._overlapping}


def _cuts(model: NoiseAwareClassifier, inside: np.ndarray) -> dict[str, Any]:
    cases = replace(cases_of(model), held_out=model.held_out_.among(inside))
    own = chosen_rule(model.rule, model.reject_cost).decide(cases)
    columns = _efficiency_columns("efficiency", efficiency_of(model.decision_, cases))
    if len(model.classes_) == 2:
        columns["cut"] = _two_cuts(own)
    return columns | _efficiency_columns("bin_efficiency", efficiency_of(own, cases)) | {"met": own.met}


def _efficiency_columns(name: str, efficiency: Efficiency) -> dict[str, Any]:
    low, high = efficiency.interval.T
    return {name: efficiency.value, f"{name}_low": low, f"{name}_high": high}


def _two_cuts(decision: Decision) -> np.ndarray:
    """For each class, the probability above which answering with it costs less than the other answer or abstaining."""
    cuts = []
    for k, other in [(0, 1), (1, 0)]:
        if_wrong = decision.costs[other, k]
        if_right = decision.costs[k, k]
        regret = if_wrong - decision.costs[other, other]
        beats_other = regret / (regret + decision.costs[k, other] - if_right)
        beats_abstaining = (if_wrong - decision.abstain_above) / (if_wrong - if_right) if if_wrong > if_right else 0
        cuts.append(max(beats_other, beats_abstaining))
    return np.clip(cuts, 0, 1)
