"""From tagged rows to an estimate. Each tag's rates are read as those of two classes are."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.frames import in_pandas
from demur._core.labels import per_row
from demur._core.rows import Block
from demur._core.tags import Tags, tags_for
from demur._core.threads import Map
from demur._core.validation import NOT_NUMBERS, check_confidence, refusing
from demur.audit.detectors import HOW_TO_KEEP, kept_columns
from demur.audit.from_rows import check_enough_rows
from demur.audit.scores import read_scores, screen_table
from demur.noise.rates.derived_figures import figures_from
from demur.noise.rates.evidence import TINY, ScoreBins, ScoreCounts, inverse_design_effect
from demur.noise.rates.methods import ESTIMATORS
from demur.noise.rates.ranking_statistics import separation
from demur.noise.tags import TagEstimate, TagRates
from demur.pretrained.column_vectors import plain_table, with_table
from demur.scoring.blend import Blend
from demur.scoring.crossfit import Learner
from demur.scoring.features import row_count
from demur.scoring.folds import Split, make_splits
from demur.scoring.tags import EachTag, fit_tags

_LEAST_ROWS_OF_TAG = 10  # with it and without it, to read its rates
_MOST_PAIRS_FOR_MANY_FOLDS = 4e5  # of a row and a tag. Past that, two folds save more time than they lose.
_ROWS_OF_COMMON_TAG = 200
_MOST_IMPURITY = 0.1  # of a clear tag's top rows, the share that are of others
_MOST_MISSED = 0.5  # of the rows of any other tag, for its rates to be believed
_COPY_CORRELATION = 0.97  # of a column of numbers with a tag
_ANY_FLIP = np.ones((2, 2), dtype=bool)
_log = logging.getLogger("demur")


class Scored(NamedTuple):
    model: Blend | EachTag | None
    scores: np.ndarray  # (rows, tags), out of fold
    clusters: np.ndarray  # a code that copies share, and the rows of a group
    notices: list[Notice]


def checked_tags(X: Any, tags: Tags, classes: Any) -> Tags:
    """In the order of the table's rows, and under the names in `classes` if there are any."""
    tags = tags_for(plain_table(X), tags if classes is None else Tags(tags, classes=classes), row_count(X))
    check_enough_rows(len(tags))
    if not len(tags.names):
        raise InputError("No row has a tag. Check the column, or name the tags that there could be (classes).")
    return tags


def score_tags(
    X: Any,
    tags: Tags,
    scorer: Any,
    *,
    cv: Any,
    groups: Any,
    weight: np.ndarray,
    seed: int,
    run: Map,
    relabel: Callable[[list[Split]], list[np.ndarray]] | None = None,
) -> Scored:
    """`relabel` gives the tags to learn in place of the given ones, and then those for each fold."""
    _log.info("Scoring %s rows", f"{len(tags):,}")
    sets = tags._common_sets()
    classes = np.arange(sets.max() + 1)
    raw = scorer is not None
    groups = None if groups is None else per_row("groups", groups, len(tags))
    learner = Learner(scorer, classes, np.ones((len(classes),) * 2, dtype=bool), seed)
    copies = [name for name in _copies_of_tags(X, tags) if name not in kept_columns(plain_table(X))]
    if copies and not raw:
        X = with_table(X, plain_table(X).drop(columns=copies))
    found = screen_table(X, sets, learner, groups=groups, raw=raw, run=run, needs_features=False)
    if not raw and isinstance(cv, int) and tags.values.size > _MOST_PAIRS_FOR_MANY_FOLDS:
        cv = min(cv, 2)
    splits, notices = make_splits(cv, X, sets, found.links, seed)
    targets = [tags.values] if relabel is None else relabel(splits)
    model, scores = fit_tags(scorer, X if raw else found.table, targets, weight, splits=splits, seed=seed, run=run)
    if copies:
        advice = "Leave it out." if raw else f"It was left out. {HOW_TO_KEEP}"
        message = f"The column {listed(copies)} matches a tag, so it would make that tag look right. {advice}"
        notices.append(Notice("label_copy", message))
    model = model.remembering(found.readings) if isinstance(model, Blend) else model
    return Scored(model, scores, found.links.clusters, [*found.notices, *notices])


def _copies_of_tags(X: Any, tags: Tags) -> list[Any]:
    table = plain_table(X)
    if not isinstance(table, pd.DataFrame):
        return []
    given = tags.values[:, tags.values.sum(axis=0) >= _LEAST_ROWS_OF_TAG]
    given = (given - given.mean(axis=0)).astype(np.float32)
    copies = []
    for name, cells in table.items():
        is_first = (
            cells.astype(str).to_numpy() == str(cells.iloc[0]) if cells.dtype == object else cells.isin(cells[:1])
        )
        column = np.asarray(is_first, np.float32) - np.mean(is_first)
        lengths = np.linalg.norm(given, axis=0) * np.linalg.norm(column)
        if (np.abs(column @ given) > _COPY_CORRELATION * lengths).any() and cells.astype(str).nunique() <= 2:
            copies.append(name)
    return copies


def by_tag(scores: Any) -> Any:
    """With a column for each tag, also where they are scikit-learn's list of an array for each."""
    is_list = isinstance(scores, list) and all(isinstance(one, np.ndarray) and one.ndim == 2 for one in scores)
    return np.column_stack([one[:, -1] for one in scores]) if is_list and scores else in_pandas(scores)


def read_tag_scores(scores: Any, tags: Tags, groups: Any) -> Scored:
    """A user's own."""
    names = list(map(str, tags.names))
    if isinstance(scores, pd.DataFrame) and sorted(map(str, scores.columns)) == sorted(names):
        scores = scores.rename(columns=str)[names]
    with refusing("The scores must be numbers, with a column for each tag", NOT_NUMBERS):
        values = np.asarray(scores, dtype=float)
    if values.shape != tags.shape:
        raise InputError(f"The scores need a column for each of {listed(tags.names)}, but have shape {values.shape}.")
    columns = []
    for name, column, given in zip(tags.names, values.T, tags.values.T.astype(int), strict=True):
        columns.append(read_scores(column, np.array([f"not {name}", name], object), given)[0][:, 1])
    clusters = np.arange(len(tags))
    if groups is not None:
        codes = pd.factorize(per_row("groups", groups, len(tags)))[0]
        clusters = np.where(codes < 0, len(tags) + clusters, codes)
    return Scored(None, np.column_stack(columns), clusters, [])


class _Reading(NamedTuple):
    """Of one tag."""

    figures: np.ndarray  # (4, 3) its missed, added, true and wrong shares, each with its two ends
    flips: np.ndarray  # as `TagEstimate` has them
    is_clear: np.ndarray  # for each, whether the tag is common enough, and told well enough, for it to stand alone


_UNKNOWN = _Reading(np.tile([np.nan, 0, 1], (4, 1)), np.zeros(2), np.zeros(2, dtype=bool))


def _read_tag(given: np.ndarray, scores: np.ndarray, clusters: np.ndarray, confidence: float, seed: int) -> _Reading:
    both = np.column_stack([1 - scores, scores]).astype(float)
    block = Block(np.arange(len(given)), given.astype(int), both, np.ones(len(given)), {"cluster": clusters})
    table = ScoreBins.from_sample(block).count(block) * inverse_design_effect(block)
    counts = ScoreCounts(table=table, sample=block, allowed=_ANY_FLIP, confidence=confidence)
    evidence = ESTIMATORS["auto"].estimate(counts)
    impurity = separation(*counts.ranking(1), evidence.rates[1]).impurity
    is_clear = given.sum() >= _ROWS_OF_COMMON_TAG and impurity < _MOST_IMPURITY and not evidence.overlaps[1]
    # Scores that barely tell a rare tag look just like those of a common tag that is nearly always missed.
    if not evidence.measured.all() or not (is_clear or evidence.rates[1] < _MOST_MISSED):
        return _UNKNOWN
    rates = figures_from(evidence, confidence=confidence, seed=seed)
    figures = [
        [rates.flip_matrix[1, 0], *rates.flip_rates_interval[1]],
        [rates.contamination_matrix[1, 0], *rates.contamination_interval[1]],
        [rates.true_prior[1], *rates.true_prior_interval[1]],
        [rates.wrong_share, *rates.wrong_share_interval],
    ]
    is_narrow = rates.flip_rates_interval[:, 0] >= evidence.cautious_rates / 2
    return _Reading(np.array(figures), evidence.cautious_rates, is_clear & is_narrow)


def estimate_tags(
    tags: Tags, scored: Scored, *, random_mistakes: bool | None, confidence: float, seed: int
) -> TagEstimate:
    """Among many tags, the overlap of some would pass for noise. So one that is not clear borrows from the others.

    Only as much of its noise counts as sure as the typical tag has, and the low ends of its intervals fall with that.
    """
    _log.info("Reading the rates")
    confidence = check_confidence(confidence)
    rows = tags.values.sum(axis=0)
    is_readable = np.minimum(rows, len(tags) - rows) >= _LEAST_ROWS_OF_TAG
    readings = [
        _read_tag(given, scores, scored.clusters, confidence, seed) if can_be_read else _UNKNOWN
        for given, scores, can_be_read in zip(tags.values.T, scored.scores.T, is_readable, strict=True)
    ]
    measured = np.array([one is not _UNKNOWN for one in readings])
    is_clear = np.array([one.is_clear for one in readings]).T
    figures, own = np.stack([one.figures for one in readings], axis=1), np.array([one.flips for one in readings]).T
    with_a_clean_tag = np.column_stack([own[:, measured], [0, 0]])  # so that no tag vouches for itself alone
    typical = np.quantile(with_a_clean_tag, 0.5, axis=1, method="lower", keepdims=True)
    flips = np.where(is_clear, own, np.minimum(own, typical))
    of_added, of_missed = np.where(is_clear, 1, flips / np.maximum(own, TINY))
    figures[..., 1] *= [of_missed, of_added, 1 - (1 - of_missed) * figures[0, :, 2], np.minimum(of_added, of_missed)]
    figures[..., 0] = figures[..., 0].clip(figures[..., 1], figures[..., 2])
    missed, added, true_prior, wrong = figures
    # A row is wrong if any tag is. The value takes the tags' mistakes as independent, and the ends take the extremes.
    wrong_share = np.array([1 - np.nanprod(1 - wrong[:, 0]), wrong[:, 1].max(), min(wrong[:, 2].sum(), 1)])
    found = TagEstimate(
        given=tags,
        scores=scored.scores.astype(np.float32),
        random_mistakes=bool(random_mistakes),
        confidence=confidence,
        _labels_alone=TagRates(missed, added, true_prior, wrong_share, measured),
        _flips=flips,
        _notices=(),
        _seed=seed,
    )
    return replace(found, _notices=(*tags.notices, *scored.notices, *_unmeasured(tags.names[~measured])))


def _unmeasured(names: Iterable[Any]) -> Iterator[Notice]:
    if len(names := list(names)):
        yield Notice(
            "no_signal",
            f"The tag {listed(names)} is too rare, or the features tell it too poorly, so its rates are unknown. "
            "Check a sample of rows by hand.",
        )
