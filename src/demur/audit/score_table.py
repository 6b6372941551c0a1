"""From features and labels to out-of-fold scores, with the guards that keep them honest."""

from dataclasses import replace
from typing import Any

import numpy as np

from demur._core.cells.parsing import Reading
from demur._core.errors import Notice
from demur._core.rows import Block
from demur._core.threads import Map
from demur.audit.labelled import Labelled
from demur.audit.leaks import find_leaks, without_leaks
from demur.scoring.blend import Blend
from demur.scoring.crossfit import CrossFit, Learner, cross_fit
from demur.scoring.features import as_table, row_hashes, take
from demur.scoring.folds import Links
from demur.scoring.table_reading import training_table

_ROWS_PER_CHUNK = 20_000  # bounds the memory that hashing takes


def score_table(
    X: Any, labels: Labelled, learner: Learner, cv: Any, run: Map, *, raw: bool
) -> tuple[CrossFit, Block, list[Notice]]:
    """With `raw`, the learner gets X exactly as it came, since a user's pipeline may rely on every column."""
    count = len(labels.given)
    table, readings, notices = screened_table(X, labels.given, raw=raw)
    chunks = [slice(start, start + _ROWS_PER_CHUNK) for start in range(0, count, _ROWS_PER_CHUNK)]
    hashes = np.concatenate(run(lambda chunk: row_hashes(take(table, chunk)), chunks))
    links = Links.find(hashes, labels.groups)
    fitted = cross_fit(learner, X if raw else table, labels.given, weight=labels.weight, links=links, cv=cv, run=run)
    if isinstance(fitted.model, Blend):
        fitted = replace(fitted, model=fitted.model.remembering(readings))

    rows = Block(position=np.arange(count), given=labels.given, scores=fitted.scores, weight=labels.weight)
    some_are_linked = links.clusters.max() + 1 < count
    if some_are_linked:
        rows = rows.attach(cluster=links.clusters)
    return fitted, rows, [*notices, *fitted.notices]


def screened_table(X: Any, given: np.ndarray, *, raw: bool) -> tuple[Any, dict[str, Reading], list[Notice]]:
    """X as a table, how its strings were read, and warnings.

    Unless `raw`, strings are parsed, and columns that give the label away are left out.
    """
    table, readings, notices = (as_table(X), {}, []) if raw else training_table(X)
    table, leak_notices = without_leaks(table, find_leaks(table, given), may_drop=not raw)
    return table, readings, [*notices, *leak_notices]
