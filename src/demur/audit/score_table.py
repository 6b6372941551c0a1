"""From features and labels to out-of-fold scores, with the guards that keep them honest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur._core.cells.parsing import Reading
from demur._core.errors import Notice
from demur._core.rows import Block
from demur._core.threads import Map
from demur.audit.label_drift import drift_notices
from demur.audit.labelled import Labelled
from demur.audit.leaks import find_leaks, without_leaks
from demur.audit.near_copies import linked_rows
from demur.pretrained.embedded_table import comparable, plain_table, rows_without_evidence, with_table
from demur.scoring.blend import Blend
from demur.scoring.crossfit import CrossFit, Learner, cross_fit
from demur.scoring.features import as_table
from demur.scoring.table_reading import training_table


def score_table(
    X: Any, labels: Labelled, learner: Learner, cv: Any, run: Map, *, raw: bool
) -> tuple[CrossFit, Block, list[Notice]]:
    """With `raw`, the learner gets X exactly as it came, since a user's pipeline may rely on every column."""
    count = len(labels.given)
    screened = screened_table(X, labels.given, labels.classes, raw=raw)
    table = screened.table
    links, about_copies = linked_rows(
        comparable(table), labels.given, labels.groups, run=run, ignored=screened.suspects
    )
    fitted = cross_fit(learner, X if raw else table, labels.given, weight=labels.weight, links=links, cv=cv, run=run)
    if isinstance(fitted.model, Blend):
        fitted = replace(fitted, model=fitted.model.remembering(screened.readings))
    unseen = rows_without_evidence(table)
    if len(unseen):
        fitted.scores[unseen] = np.average(fitted.scores, axis=0, weights=labels.weight)

    rows = Block(position=np.arange(count), given=labels.given, scores=fitted.scores, weight=labels.weight)
    some_are_linked = links.clusters.max() + 1 < count
    if some_are_linked:
        rows = rows.attach(cluster=links.clusters)
    return fitted, rows, [*screened.notices, *about_copies, *fitted.notices]


@dataclass(frozen=True, eq=False, kw_only=True)
class Screened:
    table: Any
    readings: dict[str, Reading]  # how its strings were read
    suspects: list[str]  # IDs and other labels, whether or not they were left out; they do not describe the items
    notices: list[Notice]


def screened_table(X: Any, given: np.ndarray, classes: np.ndarray, *, raw: bool) -> Screened:
    """X as a table, with warnings. Unless `raw`, strings are parsed, and columns that surely leak are left out."""
    table, readings, notices = (as_table(X), {}, []) if raw else training_table(X)
    screened = screened_columns(plain_table(table), given, classes, may_drop=not raw)
    table = with_table(table, screened.table)
    return replace(screened, table=table, readings=readings, notices=[*notices, *screened.notices])


def screened_columns(table: Any, given: np.ndarray, classes: np.ndarray, *, may_drop: bool) -> Screened:
    """The same for a table whose columns already have their types."""
    leaks = find_leaks(table, given, classes)
    table, notices = without_leaks(table, leaks, may_drop=may_drop)
    codes = ("id_column", "label_copy", "vote_columns", "other_labels")
    suspects = [name for code in codes for name in leaks.get(code, [])]
    notices += drift_notices(table, given, classes)
    return Screened(table=table, readings={}, suspects=suspects, notices=notices)
