"""The estimate that a review starts from, by whichever of its arguments supplies the scores."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from demur._core.errors import DemurWarning, InputError
from demur._core.frames import is_dask
from demur._core.labels import answer_codes, codes_among, per_row
from demur._core.rows import Block
from demur._core.votes import as_votes, is_votes
from demur.audit.estimate import announced, estimate_noise, estimate_noise_from_scores
from demur.noise.added_classes import with_classes
from demur.noise.estimate import SETTLED_BY_A_CHECK, NoiseEstimate
from demur.noise.following import combined_labels
from demur.pretrained.column_vectors import EmbeddedTable
from demur.pretrained.identity import Choice, Embed
from demur.review.brief import Brief
from demur.review.plan import with_random_looks
from demur.review.progress import pool_of
from demur.scoring.features import row_count
from demur.scoring.table_reading import embedded
from demur.votes.combining import combine


def check_sources(X: Any, y: Any, *, scores: Any, scorer: Any, start: Any, embed: Embed) -> None:
    if is_dask(X, y) or is_dask(scores, y):
        raise InputError("Review works in memory. Compute the table, or a sample of it, first.")
    if sum(source is not None for source in (scores, scorer, start)) > 1:
        raise InputError("scores, scorer and start each supply the scores. Pass only one of them.")
    if X is None and Choice.of(embed):
        raise InputError("embed needs the texts or the pictures. Pass them as X.")


def audit_of(
    X: Any,
    y: Any,
    *,
    classes: list[Any] | None,
    scores: Any,
    start: Any,
    scorer: Any,
    embed: Embed,
    trusted_labels: Any,
    seed: int,
    n_jobs: int | None,
    **shared: Any,
) -> NoiseEstimate:
    """With the features for the answers to teach, and all of `classes`. With `start`, `y` may be None."""
    features = embedded(X, embed, n_jobs)
    learned_from = features if scorer is None else X
    of_labels = {"classes": classes, "trusted_labels": trusted_labels, "random_state": seed, **shared}
    if start is not None:
        found = _checked_start(start, X, y)
    elif is_votes(y):
        if np.size(trusted_labels):
            raise InputError(
                "trusted_labels is for one label a row, and no combined label is always right. Leave it out."
            )
        votes = as_votes(y, classes)
        found = announced(
            combine(votes, learned_from, scores=scores, scorer=scorer, seed=seed, n_jobs=n_jobs, **shared)
        )
    elif scores is None:
        found = estimate_noise(learned_from, y, scorer=scorer, n_jobs=n_jobs, **of_labels)
    else:
        if X is not None:
            per_row("y", y, X.shape[0] if hasattr(X, "shape") else len(X))
        found = estimate_noise_from_scores(scores, y, **of_labels)
    if isinstance(features, EmbeddedTable) and (scores is not None or scorer is not None):
        for notice in features.notices:  # the estimate has not seen them
            notice.warn()
    if features is not None and (found._features is None or found._features.table is not features):
        found = found._with_table(features)
    return found if classes is None else with_all_of(found, classes)


def with_human_labels(found: NoiseEstimate, true_labels: Any, brief: Brief) -> NoiseEstimate:
    """With looks at the rows that have one of `true_labels`."""
    pool = pool_of(found)
    answers = answer_codes(per_row("true_labels", true_labels, len(pool.rows)), found.classes)
    segments = None if brief.segments is None else brief.segments.columns
    checked = with_random_looks(found, pool, pool.rows, answers, segments=segments)
    for notice in set(checked._notices) - set(found._notices):
        notice.warn()
    return checked


@contextmanager
def settled_later(is_checked: bool) -> Iterator[None]:
    """Where every figure will come from a check, hold back the warnings that only doubt those from labels alone."""
    if not is_checked:
        yield
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DemurWarning)
        yield
    for one in caught:
        if getattr(one.message, "code", None) not in SETTLED_BY_A_CHECK:
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)


def _checked_start(start: Any, X: Any, y: Any) -> NoiseEstimate:
    if not isinstance(start, NoiseEstimate) or not isinstance(start._rows, Block):
        raise InputError("start must be an estimate whose rows are in memory, such as estimate_noise gives.")
    given = start._rows.given if y is None else codes_among("y", combined_labels(y, start), start.classes)
    if not start._came_from(start.classes, given) or (X is not None and len(given) != row_count(X)):
        raise InputError("start was estimated from other rows or labels. Pass X and y as they were audited.")
    return start


def with_all_of(found: NoiseEstimate, classes: list[Any]) -> NoiseEstimate:
    """With those of these classes that it has in no spelling."""
    codes = codes_among("classes", classes, found.classes)
    return with_classes(found, [name for name, code in zip(classes, codes, strict=True) if code < 0])
