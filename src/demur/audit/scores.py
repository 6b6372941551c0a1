"""Out-of-fold scores, learned from the features or brought by the user, with the guards that keep them honest."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import expit
from scipy.stats import rankdata

from demur._core.errors import InputError, Notice, Position, listed
from demur._core.labels import by_class_names
from demur._core.rows import Block
from demur._core.threads import Map
from demur._core.validation import NOT_NUMBERS
from demur.audit.detectors import Detector, Screening
from demur.audit.detectors.drift import find_drift
from demur.audit.detectors.leaks import find_leaks
from demur.audit.detectors.near_copies import find_copies
from demur.audit.detectors.outliers import find_outliers
from demur.audit.from_rows import Labelled
from demur.noise.calibration import MOST_CLASSES_IN_DOUBLE_PRECISION
from demur.pretrained.column_vectors import rows_without_evidence
from demur.scoring.blend import Blend
from demur.scoring.crossfit import CrossFit, Learner, cross_fit
from demur.scoring.features import as_table, has_no_columns, held_constant
from demur.scoring.table_reading import training_table

Stage = Literal["table", "scores"]  # before the rows are scored, or after

_MOST_ROWS_CHECKED = 200_000  # of a user's scores, against the labels

# How far a row's sum may be from 1. Scores rounded to two decimals are each off by up to 0.005, and such errors grow
# with the root of their number. The fixed part lets a sum of 0.99 or 1.01 pass whatever the classes.
_SUM_TOLERANCE = 0.011
_ROUNDING_ERROR = 0.005

_LARGEST_MARGIN = 1e290  # keeps the sum of all rows' margins finite
_SWAPPED_DEVIATIONS = 6  # in standard errors; this stops the run, so it must be far beyond chance among many pairs
_MOST_CLASSES_RANKED = 30
_LEAST_ROWS_RANKED = 10  # held out, the few rows of a smaller class may well score lowest for it
_EMPTY_CLASS = 1e-9  # a divisor for a class with no row in the sample

# Scores look in-sample if their closest calls miss less than this share of the labels that they expect to, by this many
# standard deviations of a Poisson count.
_IN_SAMPLE_SHARE = 0.5
_IN_SAMPLE_DEVIATIONS = 1
_CLOSEST_CALLS = 0.1  # of the rows
_LEAST_DOUBT = 0.2  # in those on average, or the classes are simply far apart


def score_table(
    X: Any,
    labels: Labelled,
    learner: Learner,
    cv: Any,
    run: Map,
    *,
    raw: bool,
    taught: np.ndarray | None = None,
    needs_features: bool = True,
    seeks_outliers: bool = False,
) -> tuple[CrossFit, Block, list[Notice]]:
    """With `raw`, the learner gets every column of X, since a user's pipeline may rely on them.

    The learner gets any `taught` labels in place of the given. Those follow the features, so no leak is judged by them.
    """
    y = labels.given if taught is None else taught
    found = screen_table(
        X, labels.given, learner, groups=labels.groups, raw=raw, run=run, needs_features=needs_features
    )
    if needs_features and has_no_columns(found.table):
        raise InputError("X has no feature column. Give columns that describe the items.")
    features = held_constant(X, found.constants) if raw else found.table
    fitted = cross_fit(learner, features, y, weight=labels.weight, links=found.links, cv=cv, run=run)
    if isinstance(fitted.model, Blend):
        found = replace(found, encoder=fitted.model.encoder)
        fitted = replace(fitted, model=fitted.model.remembering(found.readings))
    else:
        fitted = replace(fitted, model=replace(fitted.model, constants=found.constants))
    unseen = rows_without_evidence(found.table)
    if len(unseen):
        fitted.scores[unseen] = np.average(fitted.scores, axis=0, weights=labels.weight)

    found = screen(replace(found, given=y, scores=fitted.scores, seeks_outliers=seeks_outliers), "scores")
    rows = Block(position=np.arange(len(labels.given)), given=labels.given, scores=fitted.scores, weight=labels.weight)
    return fitted, rows.attach(**found.per_row), [*found.notices, *fitted.notices]


def screen_table(X: Any, given: np.ndarray, learner: Learner, *, raw: bool, **options: Any) -> Screening:
    """Unless `raw`, strings are parsed, and columns that surely leak are dropped. The options are a `Screening`'s."""
    table, readings, notices = (as_table(X), {}, []) if raw else training_table(X)
    never_lost = tuple(np.flatnonzero(learner.allowed.sum(axis=1) == 1).tolist())
    options |= {"classes": learner.classes, "never_lost": never_lost, "raw": X if raw else None}
    screening = Screening(table=table, given=given, readings=readings, **options)
    return screen(screening.noting(*notices), "table")


def screen(screening: Screening, stage: Stage) -> Screening:
    for detector, its_stage in DETECTORS:
        if its_stage == stage:
            screening = detector(screening)
    return screening


class SwappedScoresError(InputError):
    """Columns of scores that are in another order than the classes."""


def read_scores(scores: Any, classes: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, list[Notice]]:
    """(rows, classes) probabilities, and warnings about them."""
    values = _as_array(scores, classes)
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        raise InputError(
            f"The scores have NaN or infinite values in {(~finite).sum():,} rows, first at ",
            Position(int(finite.argmin())),
            ". Score those rows or leave them out.",
        )
    if values.shape[1] == 1:
        column = values[:, 0]
        are_probabilities = column.min() >= 0 and column.max() <= 1
        second = column if are_probabilities else _squashed(column)
        values = np.column_stack([1 - second, second])
    else:
        are_probabilities = True
        values = _normalised(values)

    rows = np.arange(0, len(given), 1 + len(given) // _MOST_ROWS_CHECKED)
    rows = rows[given[rows] >= 0]
    sample = values if len(rows) == len(values) else values[rows]
    _check_order(sample, given[rows], classes)
    if not are_probabilities:
        return values, []
    found = screen(Screening(table=None, given=given[rows], classes=classes, scores=sample), "scores")
    return values, list(found.notices)


def _as_array(scores: Any, classes: np.ndarray) -> np.ndarray:
    try:
        named = np.asarray(by_class_names(scores, classes))
        is_single = named.dtype == np.float32 and len(classes) > MOST_CLASSES_IN_DOUBLE_PRECISION
        values = named if is_single else np.asarray(named, dtype=float)
    except NOT_NUMBERS:
        raise InputError("The scores must be numbers: one column for each class, in sorted order.") from None
    if values.ndim == 1:
        values = values[:, None]
    widths = (1, 2) if len(classes) == 2 else (len(classes),)
    if values.ndim != 2 or values.shape[1] not in widths:
        raise InputError(f"The scores need one column for each of {listed(classes)}, but have shape {values.shape}.")
    return values


def _squashed(margins: np.ndarray) -> np.ndarray:
    """Any score that rises with the second class, put between 0 and 1 in the same order.

    The inverse sinh grows like a logarithm, which keeps far-out scores from being rounded to a tie at 0 or 1.
    """
    margins = np.clip(margins, -_LARGEST_MARGIN, _LARGEST_MARGIN)
    centred = margins - np.median(margins)
    scale = np.abs(centred).mean() or 1
    return expit(2 * np.arcsinh(centred / scale))


def _normalised(values: np.ndarray) -> np.ndarray:
    sums = values.sum(axis=1)
    tolerance = _SUM_TOLERANCE + _ROUNDING_ERROR * np.sqrt(values.shape[1])
    bad = (np.abs(sums - 1) > tolerance) | (values.min(axis=1) < 0)
    if bad.any():
        raise InputError(
            "Each row of scores must hold probabilities that sum to 1, but ",
            Position(int(bad.argmax())),
            f" has {listed(values[bad.argmax()].round(3))}. Apply a softmax to logits, or divide each row by its sum.",
        )
    return values / sums[:, None]


def _check_order(scores: np.ndarray, given: np.ndarray, classes: np.ndarray) -> None:
    """Refuse columns that clearly predict other classes better than their own.

    How well a column predicts a label is the rank sum of that label's rows (Wilcoxon, 1945), in standard errors.
    """
    counts = np.bincount(given, minlength=len(classes))
    involved = _may_be_swapped(scores, given, counts)
    classes = classes[involved]
    ranks = rankdata(scores[:, involved], axis=0) / (len(given) + 1) - 0.5  # uniform about 0, and so of variance 1/12
    rank_sums = (_by_label(given, len(counts)) @ ranks)[involved].T  # [column, label]
    z = rank_sums * np.sqrt(12 / (counts[involved] + _EMPTY_CLASS))
    columns, best = linear_sum_assignment(z, maximize=True)
    gains = z[columns, best] - np.diag(z)
    moved = gains > _SWAPPED_DEVIATIONS
    # Among many classes, the columns of two like ones predict both labels, and the larger one more surely.
    if moved.any() and gains.sum() > _SWAPPED_DEVIATIONS:
        raise SwappedScoresError(
            f"The score columns look swapped: the one for {listed(classes[moved][:1])} predicts "
            f"{listed(classes[best[moved]][:1])} instead. Columns follow the sorted classes ({listed(classes)}), "
            "and a single column is the score of the second."
        )


def _may_be_swapped(scores: np.ndarray, given: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Ranking is slow, so of many classes only those that are mixed up in their mean scores are tested."""
    classes = np.arange(len(counts))
    if len(classes) <= _MOST_CLASSES_RANKED:
        return classes
    best = ((_by_label(given, len(counts)) @ scores) / (counts[:, None] + _EMPTY_CLASS)).argmax(axis=0)
    is_mixed = (best != classes) & (counts >= _LEAST_ROWS_RANKED)
    return np.union1d(classes[is_mixed], best[is_mixed])


def _by_label(given: np.ndarray, classes: int) -> sparse.csr_array:
    """Multiplying by it sums rows by their label."""
    return sparse.csr_array(
        (np.ones(len(given), np.float32), (given, np.arange(len(given)))), shape=(classes, len(given))
    )


def find_in_sample_scores(screening: Screening) -> Screening:
    """A model that saw the labels agrees with them even where it is unsure.

    Held-out scores may be too modest elsewhere, as a regularised model's are, but they still miss their closest calls.
    """
    if screening.table is not None:  # demur made these scores, out of fold
        return screening
    second, first = np.partition(screening.scores, -2, axis=1)[:, -2:].T
    is_close = first - second <= np.quantile(first - second, _CLOSEST_CALLS)
    missed = np.sum(screening.scores[is_close].argmax(axis=1) != screening.given[is_close])
    expected = np.sum(second[is_close] / (first + second)[is_close])  # were there only those two classes
    is_too_few = missed < _IN_SAMPLE_SHARE * expected - _IN_SAMPLE_DEVIATIONS * np.sqrt(expected)
    if not is_too_few or expected < _LEAST_DOUBT * is_close.sum():
        return screening
    message = (
        "The scores look in-sample: they agree with the labels even where they are unsure. A model that has seen the "
        "labels hides their mistakes. Use scores from cross_val_predict or from held-out rows."
    )
    return screening.noting(Notice("scores_in_sample", message))


# In order, since each sees what those before it left out or found.
DETECTORS: list[tuple[Detector, Stage]] = [
    (find_leaks, "table"),
    (find_drift, "table"),
    (find_copies, "table"),
    (find_in_sample_scores, "scores"),
    (find_outliers, "scores"),
]
