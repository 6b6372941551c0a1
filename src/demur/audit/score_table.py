"""From features and labels to out-of-fold scores, with the guards that keep them honest."""

from typing import Any

import numpy as np

from demur._core.errors import Notice
from demur._core.rows import Block
from demur._core.threads import Map
from demur.audit.labelled import Labelled
from demur.audit.leaks import find_leaks, without_leaks
from demur.scoring.crossfit import CrossFit, Learner, cross_fit
from demur.scoring.features import as_table, row_hashes, take
from demur.scoring.folds import Links

_HASH_CHUNK = 20_000


def score_table(
    X: Any, labels: Labelled, learner: Learner, cv: Any, run: Map, *, raw: bool
) -> tuple[CrossFit, Block, list[Notice]]:
    """With `raw`, the learner gets X exactly as it came, since a user's pipeline may rely on every column."""
    table, rows = as_table(X), len(labels.given)
    table, notices = without_leaks(table, find_leaks(table, labels.given), may_drop=not raw)
    hashes = run(lambda start: row_hashes(take(table, slice(start, start + _HASH_CHUNK))), range(0, rows, _HASH_CHUNK))
    links = Links.find(np.concatenate(hashes), labels.groups)
    fitted = cross_fit(learner, X if raw else table, labels.given, labels.weight, links, cv, run)
    extra = {"cluster": links.clusters} if links.clusters.max() + 1 < rows else {}
    return (
        fitted,
        Block(np.arange(rows), labels.given, fitted.scores, labels.weight, extra),
        [*notices, *fitted.notices],
    )
