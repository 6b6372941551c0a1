"""How wrong are my labels?"""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.on_dask import dask_forms, is_dask
from demur._core.rows import Block
from demur._core.sampling import as_seed
from demur._core.threads import thread_map
from demur.audit.from_rows import Settings, estimate_from_rows
from demur.audit.labelled import Labelled, split_off
from demur.audit.score_table import score_table
from demur.audit.user_scores import read_scores
from demur.noise.check.spot_check import check_random_subset
from demur.noise.estimate import NoiseEstimate
from demur.scoring.features import as_table

LEAST_ROWS = 20
_log = logging.getLogger("demur")


def estimate_noise(
    X: Any,
    y: Any,
    *,
    method: str = "auto",
    scorer: Any = None,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    trusted_labels: Any = (),
    true_labels: Any = None,
    by: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> NoiseEstimate:
    """Estimate each class's flip rate, and the chance that each row's label is wrong.

    Args:
        X: An array, a sparse matrix, or a data frame of numbers, categories, dates, text and gaps.
            With a Dask data frame, the other per-row arguments are Dask series or the names of its columns.
        y: The given labels, matched to X by position. Rows with a missing label keep their place.
        method: "auto", or for two classes the paper's "vc", "roc" or "posterior".
        scorer: A scikit-learn classifier or Pipeline to use instead of the default learners.
        cv: A number of folds, a splitter or a list of splits.
        groups: A value for each row, or a column's name. Rows that share one stay within a fold.
        sample_weight: The relative weight of each row.
        trusted_labels: Given labels that are always right, as in positive-unlabelled data.
        true_labels: Checked labels of a random subset of rows, missing elsewhere.
        by: A value for each row, or a column's name. Warns if the rates differ between these slices.
        confidence: The level of all intervals and bounds.
        random_state: The same seed gives the same result, for any `n_jobs`.
        n_jobs: The number of threads. None uses every core.

    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> X = rng.normal(size=(2000, 3)) + 3 * true[:, None]
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.3, 0.1))
    >>> estimate_noise(X, given, random_state=0).flip_rates.round(1).tolist()
    [0.1, 0.3]
    """
    if is_dask(X, y):
        columns = {"y": y, "groups": groups, "sample_weight": sample_weight, "true_labels": true_labels, "by": by}
        options = {"method": method, "scorer": scorer, "trusted_labels": trusted_labels, "confidence": confidence}
        return announced(
            dask_forms().estimate_on_dask(X, columns, cv=cv, random_state=random_state, n_jobs=n_jobs, **options)
        )
    X, named = split_off(X, groups=groups, by=by)
    X = X if scorer is not None else as_table(X)
    labels = Labelled.read(
        X, y, sample_weight=sample_weight, trusted_labels=trusted_labels, true_labels=true_labels, **named
    )
    settings = _settings(labels, method, confidence, random_state)
    _log.info("Scoring %s rows", f"{len(labels.given):,}")
    with thread_map(n_jobs) as run:
        _, rows, notices = score_table(X, labels, settings.learner(scorer), cv, run, raw=scorer is not None)
        return announced(audit_rows(rows, labels, settings, notices))


def estimate_noise_from_scores(
    scores: Any,
    y: Any,
    *,
    method: str = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    trusted_labels: Any = (),
    true_labels: Any = None,
    by: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
) -> NoiseEstimate:
    """Like `estimate_noise`, from scores by a model that did not see these labels.

    `scores` has a column of probabilities for each class, in sorted order or named after the classes. For two classes
    it can be one column of any score that rises with the second. Only the ranks decide the default method's rates.
    """
    if is_dask(scores, y):
        raise InputError("estimate_noise_from_scores works in memory. On Dask, give estimate_noise the scores as X.")
    labels = Labelled.read(
        scores,
        y,
        sample_weight=sample_weight,
        trusted_labels=trusted_labels,
        groups=groups,
        true_labels=true_labels,
        by=by,
    )
    settings = _settings(labels, method, confidence, random_state)
    values, notices = read_scores(scores, labels.classes, labels.given)
    rows = Block(np.arange(len(values)), labels.given, values, labels.weight)
    if labels.groups is not None:
        codes = pd.factorize(labels.groups)[0]
        rows = rows.attach(cluster=np.where(codes < 0, len(rows) + rows.position, codes))
    with thread_map(1):
        return announced(audit_rows(rows, labels, settings, notices))


def audit_rows(rows: Block, labels: Labelled, settings: Settings, notices: Iterable[Notice]) -> NoiseEstimate:
    """The estimate, with the slices compared and the checked labels taken in."""
    names = None
    if labels.by is not None:
        names = pd.Series(labels.by).value_counts().index
        rows = rows.attach(slice=names.get_indexer(labels.by))
    slices = None if names is None else names.to_numpy()
    found = estimate_from_rows(rows, labels.counts, settings, [*labels.notices, *notices], slices)
    return NoiseEstimate(found if labels.answers is None else check_random_subset(found, rows, labels.answers))


def announced(found: NoiseEstimate) -> NoiseEstimate:
    """Also raise its warnings through Python's, so that a script that never reads them still hears."""
    for notice in found.warnings:
        notice.warn()
    return found


def _settings(labels: Labelled, method: str, confidence: float, random_state: Any) -> Settings:
    if labels.counts.sum() < LEAST_ROWS:
        raise InputError(
            f"{labels.counts.sum()} labelled rows are too few: an estimate needs {LEAST_ROWS}, and hundreds to be "
            "useful. Check so few rows by hand."
        )
    return Settings(labels.classes, labels.trusted, method, confidence, as_seed(random_state))
