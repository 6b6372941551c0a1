"""Dates and batches along which the labels drift. A model that reads one learns the drift, and takes it for right.

The other columns rank the rows for each class, by a ridge regression on a sample. Among the rows that they are surest
of, the label should be that class about as often in one stretch of the column as in the rest. If only the classes'
shares change, as with the seasons, it is: the stretch then has fewer such rows, and not other labels on them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold
from sklearn.naive_bayes import MultinomialNB

from demur._core.cells.kinds import Kind, as_numbers, kinds_of_columns
from demur._core.errors import Notice, listed
from demur._core.rows import hashed_uniform
from demur.audit.detectors import Screening, has_word
from demur.audit.detectors.near_copies import by_columns, numbers_of, word_sets
from demur.pretrained.column_vectors import plain_table
from demur.scoring.features import spelled

# These bound the time and the memory.
_MOST_ROWS = 5_000
_LEAST_ROWS = 1_000
_MOST_CELLS = 1e6
_MOST_SUSPECTS = 12
_MOST_LEVELS = 50  # of a batch column; also the most that any category gets in the regression
_MOST_CATEGORIES = 20
_MOST_TEXTS = 3
_MOST_CLASSES = 50

_STEPS = 10  # a stretch of a date or counter is one or more of this many equal parts, side by side
_IN_ORDER = 0.98  # of a counter's steps from row to row go one way
_MOST_RUNS_PER_LEVEL = 2  # batches follow one another down the table
_BATCH_WORDS = (
    "batch|source|annotator|label+er|rater|coder|worker|reviewer|vendor|site|wave|round|run|session|shift|version|"
    "export|file|date|day|week|month|quarter|year|period|time|timestamp|epoch"
)

_RIDGE = 10.0  # in rows; it only keeps the regression well posed
_WORD_PRIOR = 0.1  # added to each word's weight in each class, so that a word seen once says little
_WORD_FOLDS = KFold(5, shuffle=True, random_state=0)
_SURE_SHARE = 2 / 3  # the surest rows for a class number this part of those with its label
_LEAST_SURE_ROWS = 10  # on each side of a comparison
_LEAST_AGREEMENT = 0.6  # outside the stretch; below it, the other columns are sure of nothing
_LEAST_FALL = 0.25  # in the share of the sure rows that have the class's label
_LEAST_Z = 5.0  # large, since many stretches are tried
_LEAST_Z_OF_EACH = 3.0  # where every class must fall
_LEAST_PRESENCE = 0.6  # the sure rows' share of the stretch, over their share of the rest


def find_drift(screening: Screening) -> Screening:
    """Warn of each column along which the labels drift."""
    table = plain_table(screening.table)
    if not isinstance(table, pd.DataFrame) or table.shape[1] < 2 or len(screening.classes) > _MOST_CLASSES:
        return screening
    size = np.clip(_MOST_CELLS / table.shape[1], _LEAST_ROWS, _MOST_ROWS)
    rows = np.flatnonzero(screening.given >= 0)
    rows = rows[hashed_uniform(rows, 0) * len(rows) <= size]
    if len(rows) < 2 * _LEAST_SURE_ROWS:
        return screening
    frame = table.iloc[rows]
    kinds = kinds_of_columns(frame)
    suspects = sorted(_suspects(frame, kinds), key=lambda suspect: not suspect.marks_origin)[:_MOST_SUSPECTS]
    if not suspects:
        return screening

    is_class = screening.given[rows, None] == np.arange(len(screening.classes))
    # Dates and batches often say the same as each other, so none of them is in any regression.
    origins = {suspect.name for suspect in suspects if suspect.marks_origin}
    blocks = design_blocks(frame, {name: kind for name, kind in kinds.items() if name not in origins}, is_class)
    for suspect in suspects:
        if others := [block for name, block in blocks.items() if name != suspect.name]:
            scores = left_out_scores(np.hstack(others, dtype=float), is_class)
            screening = screening.noting(*_greatest_fall(suspect, scores, is_class, screening.classes))
    return screening


@dataclass(frozen=True, eq=False, kw_only=True)
class _Suspect:
    name: str
    part: np.ndarray  # of each row: its step or level
    stretches: np.ndarray  # [stretch, part]: whether the part is in it
    marks_origin: bool  # its type, name or order says that it tells when or by whom a row was made


def _suspects(frame: pd.DataFrame, kinds: dict[str, Kind]) -> Iterator[_Suspect]:
    counters = _counters(frame, {name: kind for name, kind in kinds.items() if kind == "number"})
    for name, kind in kinds.items():
        is_named = has_word(name, _BATCH_WORDS)
        if kind == "date" or name in counters or (kind == "number" and is_named):
            yield _in_steps(name, as_numbers(frame[name]))
        elif kind == "category":
            levels, names = pd.factorize(spelled(frame[name]), sort=True)
            is_in_runs = int(np.count_nonzero(np.diff(levels))) < _MOST_RUNS_PER_LEVEL * len(names)
            if 1 < len(names) <= _MOST_LEVELS:
                alone = np.eye(len(names), dtype=bool)
                yield _Suspect(name=name, part=levels, stretches=alone, marks_origin=is_named or is_in_runs)
            elif len(names) > 1 and (is_named or is_in_runs):
                yield _in_steps(name, pd.factorize(levels)[0] if is_in_runs else levels)


def _counters(frame: pd.DataFrame, numbers: dict[str, Kind]) -> set[str]:
    """The columns of whole numbers that rise, or fall, down the table."""
    values = np.nan_to_num(numbers_of(frame, numbers))
    rises = (values[1:] > values[:-1]).sum(axis=0)
    falls = (values[1:] < values[:-1]).sum(axis=0)
    is_in_order = np.maximum(rises, falls) > _IN_ORDER * (rises + falls)
    return set(compress(numbers, is_in_order & (values == np.floor(values)).all(axis=0)))


def _in_steps(name: str, values: np.ndarray) -> _Suspect:
    """A few values are a step each, and may be codes in no order. Gaps make a last step."""
    distinct, part, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) > _MOST_LEVELS:
        rows_before = np.cumsum(counts) - counts
        part = (rows_before * _STEPS // len(values))[part]
    steps = np.arange(part.max() + 1)
    first, last = np.triu_indices(len(steps))
    stretches = (first[:, None] <= steps) & (steps <= last[:, None])
    return _Suspect(name=name, part=part, stretches=stretches, marks_origin=True)


def design_blocks(frame: pd.DataFrame, kinds: dict[str, Kind], is_class: np.ndarray) -> dict[str | None, np.ndarray]:
    """The regression's features, by their column. All the numbers are one block, under None."""
    blocks: dict[str | None, np.ndarray] = {}
    numbers = {name: kind for name, kind in kinds.items() if kind == "number"}
    if numbers:
        points = by_columns(frame, numbers)(frame)
        blocks[None] = np.hstack([points, np.abs(points)])  # the second half lets a class lie between others
    for name in [name for name, kind in kinds.items() if kind == "category"][:_MOST_CATEGORIES]:
        levels = pd.factorize(spelled(frame[name]), sort=True)[0]
        commonest = np.argsort(-np.bincount(levels), kind="stable")[:_MOST_LEVELS]
        blocks[name] = levels[:, None] == commonest
    for name in [name for name, kind in kinds.items() if kind == "text"][:_MOST_TEXTS]:
        blocks[name] = _word_scores(frame[name], is_class)
    return blocks


def _word_scores(texts: pd.Series, is_class: np.ndarray) -> np.ndarray:
    """Standardised naive Bayes scores for each class, out of fold."""
    words = word_sets(texts)
    classes = np.arange(is_class.shape[1])
    scores = np.empty(is_class.shape)
    for train, test in _WORD_FOLDS.split(words):
        model = MultinomialNB(alpha=_WORD_PRIOR, fit_prior=False)
        model.partial_fit(words[train], is_class[train].argmax(axis=1), classes)  # a fold may lack a class
        scores[test] = model.predict_joint_log_proba(words[test])
    scores -= scores.mean(axis=1, keepdims=True)
    return scores / (scores.std() or 1)


def left_out_scores(design: np.ndarray, is_class: np.ndarray) -> np.ndarray:
    """Each row's fitted classes in a ridge regression on the other rows. Given a `scoring`, RidgeCV keeps them."""
    ridge = RidgeCV(alphas=[_RIDGE], scoring="neg_mean_squared_error", store_cv_results=True)
    return ridge.fit(design, is_class.astype(float)).cv_results_.reshape(is_class.shape)


def _greatest_fall(suspect: _Suspect, scores: np.ndarray, is_class: np.ndarray, classes: np.ndarray) -> list[Notice]:
    """A warning of the clearest fall in a stretch, if any is clear.

    An honest category that favours one class lowers the others. So unless the column marks the rows' origin, every
    class must fall in the same stretch, which no favour brings about.
    """
    ranks = np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0)
    is_sure = ranks < _SURE_SHARE * is_class.sum(axis=0)

    def inside_and_outside(counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_part = np.zeros((suspect.stretches.shape[1], counted.shape[1]))
        np.add.at(by_part, suspect.part, counted)
        return suspect.stretches @ by_part, ~suspect.stretches @ by_part

    rows_in, rows_out = inside_and_outside(np.ones((len(scores), 1)))
    sure_in, sure_out = inside_and_outside(is_sure)
    agreeing_in, agreeing_out = inside_and_outside(is_sure & is_class)
    with np.errstate(divide="ignore", invalid="ignore"):  # an empty side gives NaN, which passes no test
        inside = agreeing_in / sure_in
        outside = agreeing_out / sure_out
        pooled = (agreeing_in + agreeing_out) / (sure_in + sure_out)
        z = (outside - inside) / np.sqrt(pooled * (1 - pooled) * (1 / sure_in + 1 / sure_out))
        is_present = sure_in / rows_in >= _LEAST_PRESENCE * sure_out / rows_out
    is_compared = np.minimum(sure_in, sure_out) >= _LEAST_SURE_ROWS
    falls = is_compared & is_present & (outside >= _LEAST_AGREEMENT) & (outside - inside >= _LEAST_FALL)
    if not suspect.marks_origin:
        falls &= (falls & (z >= _LEAST_Z_OF_EACH)).all(axis=1, keepdims=True)
    z = np.where(falls, z, 0)
    stretch, label = np.unravel_index(z.argmax(), z.shape)
    if z[stretch, label] < _LEAST_Z:
        return []
    message = (
        f"The labels change along the column {listed([suspect.name])}. Of the rows that the other columns most clearly "
        f"put in the class {listed([classes[label]])}, {inside[stretch, label]:.0%} have that label in one part of it "
        f"and {outside[stretch, label]:.0%} in the rest. If the labelling changed there, and not the items, those "
        "mistakes are learnt as right and the rates come out too low. Then leave the column out (--ignore), or compare "
        "its parts (--by)."
    )
    return [Notice("label_drift", message)]
