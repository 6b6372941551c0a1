"""From features and labels to out-of-fold scores, with the guards that keep them honest."""

from typing import Any

import numpy as np

from demur.audit.inputs import Labelled, allowed_flips
from demur.audit.leaks import find_leaks, without_leaks
from demur.errors import Notice
from demur.noise.rows import Block
from demur.scoring.crossfit import Scorer, Training, cross_fit
from demur.scoring.features import as_table, row_hashes, take
from demur.scoring.folds import find_clusters
from demur.threads import Map

_HASH_CHUNK = 50_000


def score_table(
    X: Any, labels: Labelled, *, scorer: Any, cv: Any, seed: int, run: Map, raw: bool
) -> tuple[Scorer, Block, list[Notice]]:
    """With `raw`, the scorer gets X exactly as it came, since a user's pipeline may rely on every column."""
    table, rows = as_table(X), len(labels.given)
    table, notices = without_leaks(table, find_leaks(table, labels.given), may_drop=not raw)
    hashes = run(lambda start: row_hashes(take(table, slice(start, start + _HASH_CHUNK))), range(0, rows, _HASH_CHUNK))
    clusters = find_clusters(np.concatenate(hashes), labels.groups)
    data = Training(X if raw else table, labels.given, labels.weight, allowed_flips(labels.trusted), seed)
    model, scores = cross_fit(data, scorer, cv, labels.groups, clusters, run)
    extra = {"cluster": clusters} if clusters.max() + 1 < rows else {}
    return model, Block(np.arange(rows), labels.given, scores, labels.weight, extra), notices
