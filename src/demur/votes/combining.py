"""From votes, and any features, to an audit of the combined labels."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice
from demur._core.labels import MISSING, answer_codes, index_notices, per_row
from demur._core.on_dask import is_dask
from demur._core.rows import Block
from demur._core.threads import one_blas_thread, thread_map
from demur._core.validation import check_confidence
from demur._core.votes import Votes, notices_of, table_of
from demur.audit.labelled import LEAST_ROWS, Labelled, allowed_flips
from demur.audit.score_table import score_table
from demur.audit.user_scores import read_scores
from demur.noise.check.spot_check import check_random_subset
from demur.noise.findings import Findings
from demur.pretrained.embedded_table import plain_table
from demur.scoring.crossfit import Learner
from demur.scoring.features import as_table, row_count
from demur.votes.vote_findings import vote_findings
from demur.votes.vote_model import VoteFit, VoteModel
from demur.votes.vote_notices import vote_notices

_FOLDS = 5
_log = logging.getLogger("demur")


def combine(
    votes: Votes,
    X: Any = None,
    *,
    scores: Any = None,
    scorer: Any = None,
    groups: Any = None,
    true_labels: Any = None,
    confidence: float,
    seed: int,
    n_jobs: int | None = None,
) -> Findings:
    """The votes are combined alone first. A model of those labels, or else `scores`, then joins them as the prior."""
    check_confidence(confidence)
    table = table_of(votes)
    notices = [*notices_of(votes), *_alignment_notices(votes, "X", X), *_alignment_notices(votes, "scores", scores)]
    answers = None
    if true_labels is not None:
        answers = answer_codes(per_row("true_labels", true_labels, table.item_count), table.classes)

    _log.info("Combining %s votes", f"{len(table):,}")
    with one_blas_thread():
        model = VoteModel.of(table)
        fit = model.fit()
    prior = None
    about_prior: list[Notice] = []
    if scores is not None:
        prior, about_prior = read_scores(scores, table.classes, _codes(model, fit))
    elif X is not None:
        prior, about_prior = _learned(model, fit, X, scorer=scorer, groups=groups, seed=seed, n_jobs=n_jobs)
    with one_blas_thread():
        fit = fit if prior is None else model.fit(prior)
        notices += [*about_prior, *vote_notices(model, fit)]
        found = vote_findings(model, fit, notices, confidence=confidence, seed=seed)
        assert isinstance(found.rows, Block)
        return found if answers is None else check_random_subset(found, found.rows, answers)


def _codes(model: VoteModel, fit: VoteFit) -> np.ndarray:
    return np.where(model.majority.any(axis=1), fit.posterior.argmax(axis=1), MISSING)


def _learned(
    model: VoteModel, fit: VoteFit, X: Any, *, scorer: Any, groups: Any, seed: int, n_jobs: int | None
) -> tuple[np.ndarray | None, list[Notice]]:
    """Out-of-fold scores for the labels of the votes alone, if there are enough to learn from."""
    classes = model.table.classes
    codes = _codes(model, fit)
    winners = np.unique(codes[codes >= 0])
    if (codes >= 0).sum() < LEAST_ROWS or len(winners) < 2:
        message = f"The features were not used. That takes {LEAST_ROWS} items with votes, in two classes or more."
        return None, [Notice("features_unused", message)]

    X = X if scorer is not None else as_table(X)
    labels = Labelled(
        classes=classes[winners],
        given=np.where(codes >= 0, np.searchsorted(winners, codes), MISSING).astype(np.int16),
        weight=np.ones(len(codes)),
        trusted=np.zeros(len(winners), dtype=bool),
        groups=None if groups is None else per_row("groups", groups, len(codes)),
        answers=None,
        by=None,
        notices=(),
    )
    learner = Learner(scorer, labels.classes, allowed_flips(labels.trusted), seed)
    _log.info("Scoring %s rows", f"{len(codes):,}")
    with thread_map(n_jobs) as run:
        _, rows, notices = score_table(X, labels, learner, _FOLDS, run, raw=scorer is not None)
    scores = np.zeros(fit.posterior.shape)
    scores[:, winners] = rows.scores
    return scores, notices


def _alignment_notices(votes: Votes, name: str, rows: Any) -> list[Notice]:
    """Rows are matched to items by position. That is refused where their index says otherwise."""
    if rows is None:
        return []
    if is_dask(rows):
        raise InputError(f"Votes are combined in memory. Compute {name} first.")
    rows = plain_table(rows)
    items = votes.items
    if row_count(rows) != len(items):
        raise InputError(
            f"{name} has {row_count(rows):,} rows, and the votes have {len(items):,} items. Give it a row for each "
            "item. If some have no vote, list them all: Votes.from_long(..., items=X.index)."
        )
    if not isinstance(rows, pd.DataFrame | pd.Series) or isinstance(rows.index, pd.RangeIndex):
        return []
    if not rows.index.equals(items) and rows.index.is_unique and rows.index.isin(items).all():
        raise InputError(
            f"{name} has the same items as the votes in its index, but in another order. Reindex it by theirs, or for "
            "a list of votes pass Votes.from_long(..., items=X.index)."
        )
    return index_notices({name: rows, "votes": pd.Series(index=items, dtype=float)})
