"""How wrong are my labels?"""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.frames import collected, dask_forms, is_dask
from demur._core.labels import per_row
from demur._core.own_columns import written_by_model
from demur._core.rows import Block, as_seed
from demur._core.tags import Tags, refuse_with_tags
from demur._core.threads import thread_map
from demur._core.validation import by_index
from demur.audit.from_rows import (
    Labelled,
    Settings,
    check_enough_rows,
    check_not_by_model,
    estimate_from_rows,
    split_off,
)
from demur.audit.scores import read_scores, score_table
from demur.audit.slices import slice_panel
from demur.audit.tags import by_tag, checked_tags, estimate_tags, read_tag_scores, score_tags
from demur.noise.estimate import NoiseEstimate
from demur.pretrained.column_vectors import plain_table
from demur.pretrained.identity import Choice, Embed
from demur.scoring.features import as_table
from demur.scoring.table_reading import check_default_learners, embedded

_log = logging.getLogger("demur")


@by_index("X", "y", "groups", "sample_weight", "true_labels", "by")
def estimate_noise(
    X: Any,
    y: Any,
    *,
    classes: Any = None,
    method: str = "auto",
    scorer: Any = None,
    embed: Embed = None,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    trusted_labels: Any = (),
    random_mistakes: bool | None = None,
    true_labels: Any = None,
    by: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> NoiseEstimate:
    """Estimate each class's flip rate, and the chance that each row's label is wrong.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (rows, columns)
        The features: numbers, categories, dates, text and gaps. It may be a table of pandas, Polars, Arrow or Hugging
        Face's datasets. With a Dask data frame, the other per-row arguments are Dask series or its columns' names.
        Columns that give the label away are left out, unless a pandas frame lists them in `X.attrs["demur_keep"]`.
        With None, only a spot check can measure the labels.
    y : array-like of shape (rows,), or Tags
        The given labels. Rows with a missing label keep their place. Arguments in pandas are matched by index. For
        `Tags` the result is a `TagEstimate`, and the scores have a column for each tag.
    classes : list, optional
        The classes. Any other label then counts as missing. By default they are the labels, with spellings merged.
    method : {"auto", "vc", "roc", "posterior"}, default="auto"
        How the flip rates are read from the scores. All but "auto" are the paper's, and take two classes.
    scorer : scikit-learn classifier or Pipeline, optional
        Used instead of the default learners. A copy is fitted for each fold, with the classes as codes from 0.
        Columns that give the label away are held constant, but IDs are kept.
    embed : bool, str, path or list of those, optional
        True gives the default learners the vectors of a pretrained model for each column of text, beside its words, and
        for each column of paths to pictures. A name on the Hugging Face Hub, or a folder, chooses the model. It needs
        `demur[embed]`, and downloads a model that is not yet on this machine.
    cv : int, splitter or list of splits, default=5
        The folds, which must test each row once. On a large table, the default learners use two in place of any
        greater number. On Dask there are always two.
    groups : array-like of shape (rows,) or column name, optional
        Rows that share a value, such as a patient's, stay within a fold.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    trusted_labels : label or list of labels, default=()
        Given labels that are always right, as in positive-unlabelled data.
    random_mistakes : bool, optional
        True if you know that mistakes strike at random within each class. The figures are then worded as all of the
        mistakes, and not as their random part. By default it is true only with `trusted_labels`.
    true_labels : array-like of shape (rows,), optional
        Checked labels of a random subset of rows, missing elsewhere.
    by : array-like of shape (rows,) or column name, optional
        Slices of the rows, such as their sources. Warns if the flip rates differ between them. In memory, the
        estimate's `annotators` has the accuracy of each, after a check or with `random_mistakes`.
    confidence : float, default=0.95
        The level of all intervals and bounds, from 0.5 to 0.999.
    random_state : int, Generator or RandomState, optional
        The same seed gives the same result, for any `n_jobs`.
    n_jobs : int, optional
        The number of threads. None uses every core.

    Returns
    -------
    NoiseEstimate
        The flip rates and the wrong share with their intervals, and a judgement of each row.

    Raises
    ------
    InputError
        If an argument cannot be used, fewer than 20 rows have a label, or `demur apply` had a model write some.

    Warns
    -----
    DemurWarning
        For each of the estimate's `warnings`.

    See Also
    --------
    estimate_noise_from_scores : The same, from out-of-sample scores that you already have.

    Notes
    -----
    Labels alone show only the mistakes that strike at random within a class, and only if each class stands alone
    somewhere. A spot check (`NoiseEstimate.plan_check`) measures mistakes of every kind.

    References
    ----------
    Blanchard, G., Flaska, M., Handy, G., Pozzi, S. and Scott, C. (2016). Classification with asymmetric label noise:
    consistency and maximal denoising. Electronic Journal of Statistics, 10(2).

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> X = rng.normal(size=(2000, 3)) + 3 * true[:, None]
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.3, 0.1))
    >>> demur.estimate_noise(X, given, random_state=0).flip_rates.round(1).tolist()
    [0.1, 0.3]
    """
    check_default_learners(embed, scorer, "scorer")
    if isinstance(y, Tags):
        _refuse_with_tags(method, sample_weight, trusted_labels, true_labels, by)
        if is_dask(X):
            raise InputError("Tags work in memory, and not on Dask. Compute the table, or a sample of it, first.")
        seed = as_seed(random_state)
        X, named = split_off(pd.DataFrame(index=range(len(y))) if X is None else X, groups=groups)
        X = X if scorer is not None else as_table(X)
        tags = checked_tags(X, y, classes)
        if isinstance(table := plain_table(X), pd.DataFrame):
            check_not_by_model(written_by_model(table))
        X = embedded(X, embed, n_jobs)
        with thread_map(n_jobs) as run:
            scored = score_tags(X, tags, scorer, cv=cv, weight=np.ones(len(y)), seed=seed, run=run, **named)
            of_tags = estimate_tags(tags, scored, random_mistakes=random_mistakes, confidence=confidence, seed=seed)
        return announced(of_tags._with_table(X))
    if is_dask(X, y):
        if Choice.of(embed):
            raise InputError("embed works in memory. On Dask, compute the vectors first and give them as columns of X.")
        columns = {"y": y, "groups": groups, "sample_weight": sample_weight, "true_labels": true_labels, "by": by}
        found = dask_forms().estimate_on_dask(
            X,
            columns,
            classes=classes,
            method=method,
            scorer=scorer,
            cv=cv,
            trusted_labels=trusted_labels,
            random_mistakes=random_mistakes,
            confidence=confidence,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        return announced(found)
    if X is None:
        X = pd.DataFrame(index=y.index if isinstance(y, pd.Series) else range(len(per_row("y", y))))
    X, named = split_off(X, groups=groups, by=by)
    index = _index_of(y, plain_table(X))
    X = X if scorer is not None else as_table(X)
    labels = Labelled.read(
        X,
        y,
        classes=classes,
        sample_weight=sample_weight,
        trusted_labels=trusted_labels,
        true_labels=true_labels,
        may_be_one=True,
        **named,
    )
    settings = replace(_settings(labels, method, confidence, random_state, random_mistakes), own_scorer=scorer is None)
    if isinstance(table := plain_table(X), pd.DataFrame) and labels.answers is None:
        check_not_by_model(written_by_model(table, getattr(y, "name", None)))
    X = embedded(X, embed, n_jobs)
    _log.info("Scoring %s rows", f"{len(labels.given):,}")
    with thread_map(n_jobs) as run:
        learner = settings.learner(scorer)
        learned_from = X if labels.counts.all() else pd.DataFrame(index=range(len(labels.given)))  # of one verdict
        _, rows, notices = score_table(
            learned_from, labels, learner, cv, run, raw=scorer is not None, needs_features=False, seeks_outliers=True
        )
        return announced(audit_rows(rows, labels, settings, notices, X=X, index=index))


@by_index("scores", "y", "groups", "sample_weight", "true_labels", "by")
def estimate_noise_from_scores(
    scores: Any,
    y: Any,
    *,
    classes: Any = None,
    method: str = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    trusted_labels: Any = (),
    random_mistakes: bool | None = None,
    true_labels: Any = None,
    by: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
) -> NoiseEstimate:
    """Estimate the flip rates and judge each row, from scores by a model that did not see these labels.

    Parameters
    ----------
    scores : array-like or data frame of shape (rows, classes) or (rows,)
        A column of probabilities for each class, in sorted order or named after the classes. For two classes it can
        be one column of any score that rises with the second. Only the ranks decide the default method's rates.
    y : array-like of shape (rows,), or Tags
        The given labels. Rows with a missing label keep their place. Arguments in pandas are matched by index. For
        `Tags` the result is a `TagEstimate`, and the scores have a column for each tag.
    classes : list, optional
        The classes. Any other label then counts as missing. By default they are the labels, with spellings merged.
    method : {"auto", "vc", "roc", "posterior"}, default="auto"
        How the flip rates are read from the scores. All but "auto" are the paper's, and take two classes.
    groups : array-like of shape (rows,), optional
        Rows that share a value, such as a patient's, do not count as independent in the intervals.
    sample_weight : array-like of shape (rows,), optional
        The relative weight of each row.
    trusted_labels : label or list of labels, default=()
        Given labels that are always right, as in positive-unlabelled data.
    random_mistakes : bool, optional
        True if you know that mistakes strike at random within each class. The figures are then worded as all of the
        mistakes, and not as their random part. By default it is true only with `trusted_labels`.
    true_labels : array-like of shape (rows,), optional
        Checked labels of a random subset of rows, missing elsewhere.
    by : array-like of shape (rows,), optional
        Slices of the rows, such as their sources. Warns if the flip rates differ between them, and the estimate's
        `annotators` has the accuracy of each, after a check or with `random_mistakes`.
    confidence : float, default=0.95
        The level of all intervals and bounds, from 0.5 to 0.999.
    random_state : int, Generator or RandomState, optional
        The same seed gives the same result.

    Returns
    -------
    NoiseEstimate
        The flip rates and the wrong share with their intervals, and a judgement of each row.

    Raises
    ------
    InputError
        If an argument cannot be used, or fewer than 20 rows have a label.

    Warns
    -----
    DemurWarning
        For each of the estimate's `warnings`.

    See Also
    --------
    estimate_noise : The same, from the features.

    Notes
    -----
    Labels alone show only the mistakes that strike at random within a class, and only if each class stands alone
    somewhere. A spot check (`NoiseEstimate.plan_check`) measures mistakes of every kind.

    References
    ----------
    Blanchard, G., Flaska, M., Handy, G., Pozzi, S. and Scott, C. (2016). Classification with asymmetric label noise:
    consistency and maximal denoising. Electronic Journal of Statistics, 10(2).

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(4000) < 0.3
    >>> scores = rng.normal(size=4000) + 5 * true
    >>> given = true ^ (rng.random(4000) < np.where(true, 0.3, 0.1))
    >>> demur.estimate_noise_from_scores(scores, given, random_state=0).flip_rates.round(1).tolist()
    [0.1, 0.3]
    """
    if is_dask(scores, y):
        raise InputError("estimate_noise_from_scores works in memory. On Dask, give estimate_noise the scores as X.")
    scores = collected(scores)
    if isinstance(y, Tags):
        _refuse_with_tags(method, sample_weight, trusted_labels, true_labels, by)
        scores = by_tag(scores)
        tags = checked_tags(scores, y, classes)
        scored, seed = read_tag_scores(scores, tags, groups), as_seed(random_state)
        with thread_map(1):
            return announced(
                estimate_tags(tags, scored, random_mistakes=random_mistakes, confidence=confidence, seed=seed)
            )
    labels = Labelled.read(
        scores,
        y,
        classes=classes,
        sample_weight=sample_weight,
        trusted_labels=trusted_labels,
        groups=groups,
        true_labels=true_labels,
        by=by,
        may_be_one=True,
    )
    settings = _settings(labels, method, confidence, random_state, random_mistakes)
    values, notices = read_scores(scores, labels.classes, labels.given)
    rows = Block(position=np.arange(len(values)), given=labels.given, scores=values, weight=labels.weight)
    if labels.groups is not None:
        codes = pd.factorize(labels.groups)[0]
        own_cluster = len(rows) + rows.position  # for a row with no group
        rows = rows.attach(cluster=np.where(codes < 0, own_cluster, codes))
    with thread_map(1):
        return announced(audit_rows(rows, labels, settings, notices, index=_index_of(y, scores)))


def audit_rows(
    rows: Block,
    labels: Labelled,
    settings: Settings,
    notices: Iterable[Notice],
    *,
    X: Any = None,
    index: pd.Index | None = None,
) -> NoiseEstimate:
    """The estimate, with the slices compared and the checked labels taken in."""
    slices = None
    if labels.by is not None:
        names = pd.Series(labels.by).value_counts().index
        rows = rows.attach(slice=names.get_indexer(labels.by))
        slices = names.to_numpy()
    found = estimate_from_rows(rows, labels.counts, settings, [*labels.notices, *notices], slices)
    if slices is not None:
        found = replace(found, _panel=slice_panel(found, rows, slices))
    found = found._with_table(X, index=index)
    return found if labels.answers is None else found._with_random_answers(rows, labels.answers)


def announced(found: Any) -> NoiseEstimate:
    """Also raise its warnings through Python's, so that a script that never reads them still hears."""
    for notice in found.warnings:
        notice.warn()
    return found


def _index_of(*arguments: Any) -> pd.Index | None:
    return next((one.index for one in arguments if isinstance(one, pd.Series | pd.DataFrame)), None)


def _settings(
    labels: Labelled, method: str, confidence: float, random_state: Any, random_mistakes: bool | None
) -> Settings:
    check_enough_rows(labels.counts.sum())
    return Settings(labels.classes, labels.trusted, method, confidence, as_seed(random_state), random_mistakes)


def _refuse_with_tags(method: str, sample_weight: Any, trusted_labels: Any, true_labels: Any, by: Any) -> None:
    refuse_with_tags(
        method=method != "auto",
        sample_weight=sample_weight,
        trusted_labels=trusted_labels,
        true_labels=true_labels,
        by=by,
    )
