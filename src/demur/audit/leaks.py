"""Columns that give the label away. A model that reads one makes every label look right."""

from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_numbers, kind_of
from demur._core.errors import Notice, listed
from demur._core.rows import smallest_by_group
from demur._core.sampling import class_quota, hashed_uniform
from demur.scoring.features import as_frame, is_bag, row_hashes, take

_SAMPLE = 10_000
_NEVER = 0.03  # of the label changes expected by chance; fewer count as none

_MESSAGES = {
    "id_column": "The column {} looks like an ID or a row number, which can give the label away.",
    "label_copy": "The column {} matches the given label almost exactly, so it would make every label look right.",
    "group_column": "Rows that share a value of {} always share their label. If it marks groups, pass it as the group.",
    "column_decides_label": (
        "The column {} alone separates the given labels almost perfectly. If the labels were made from it, or it from "
        "them, their mistakes cannot be seen: leave it out."
    ),
}


def find_leaks(table: Any, given: np.ndarray) -> dict[str, list[str]]:
    """Suspect columns, by the code of their warning."""
    if is_bag(table):
        return {}
    counts = np.bincount(given[given >= 0])
    size = int(np.clip(5e6 / table.shape[1], 1_000, _SAMPLE))
    rows = np.sort(smallest_by_group(hashed_uniform(np.arange(len(given)), 0), given, class_quota(counts, size)))
    frame, labels = as_frame(take(table, rows)), given[rows]
    shuffled = np.random.default_rng(0).permutation(len(rows))

    leaks: dict[str, list[str]] = {}
    repeating = {}
    for name, column in frame.items():
        kind = kind_of(column)
        values = as_numbers(column) if kind in ("number", "date") else pd.factorize(column)[0].astype(float)
        if code := _leak(kind, values, labels, shuffled, table.shape[0]):
            leaks.setdefault(code, []).append(name)
        elif kind == "category" or (kind == "number" and _whole(values)):
            repeating[name] = values
    if repeating:
        kept = frame.drop(columns=leaks.get("id_column", []))
        originals = shuffled[np.sort(np.unique(row_hashes(kept)[shuffled], return_index=True)[1])]
        found = [name for name, values in repeating.items() if _constant_within(values[originals], labels[originals])]
        leaks |= {"group_column": found} if found else {}
    return leaks


def without_leaks(table: Any, leaks: dict[str, list[str]], *, may_drop: bool) -> tuple[Any, list[Notice]]:
    """The table without the columns that surely leak, if any are left then, and a warning for each kind."""
    # Many columns that are constant with the label describe the groups; they do not just name them.
    sure = {"id_column", "label_copy"} | ({"group_column"} if len(leaks.get("group_column", ())) <= 3 else set())
    dropped = [name for code in sure & set(leaks) for name in leaks[code]]
    may_drop = may_drop and len(dropped) < table.shape[1]
    outcome = " It was left out." if may_drop else " Leave it out, and give features that describe the items."
    notices = [
        Notice(code, _MESSAGES[code].format(listed(names)) + (outcome if code in sure else ""))
        for code, names in leaks.items()
    ]
    if not dropped or not may_drop:
        return table, notices
    if isinstance(table, pd.DataFrame):
        return table.drop(columns=dropped), notices
    return table.multiply(~np.isin(np.arange(table.shape[1]).astype(str), dropped)).tocsr(), notices


def _leak(kind: str, values: np.ndarray, labels: np.ndarray, shuffled: np.ndarray, rows: int) -> str:
    present = values[~np.isnan(values)]
    distinct, classes = len(np.unique(present)), len(np.unique(labels))
    unique = distinct >= max(0.98 * len(values), 20)
    if kind in ("text", "category") and distinct > len(values) / 2:
        return "id_column" if kind == "category" and unique else ""
    steps = np.sign(np.diff(present))
    in_order = distinct >= 20 and abs(steps.sum()) >= 0.96 * np.abs(steps).sum() - 2 * classes * (
        distinct > 50 * classes
    )
    whole = kind == "number" and _whole(values)
    if whole and ((in_order and distinct > len(values) / (2 * classes)) or (unique and np.ptp(present) < 1.5 * rows)):
        return "id_column"
    largest = values[labels == np.bincount(labels).argmax()]  # each class's file may count its rows from the start
    if (
        whole
        and len(np.unique(largest)) == len(largest) >= 20
        and np.ptp(largest) < 1.5 * rows * len(largest) / len(values)
    ):
        return "id_column"

    by_value = labels[shuffled[np.argsort(values[shuffled], kind="stable")]]
    expected = _chance_of_change(labels) * len(labels)
    if expected < 8 or np.count_nonzero(np.diff(by_value)) > classes - 1 + _NEVER * expected:
        return ""
    if kind in ("text", "category"):
        return "label_copy" if distinct <= 10 * classes else ""
    if distinct <= 2 * classes:
        return "label_copy"
    return "id_column" if in_order or kind == "date" or (whole and unique) else "column_decides_label"


def _constant_within(values: np.ndarray, labels: np.ndarray) -> bool:
    order = np.argsort(values, kind="stable")
    tied = np.diff(values[order]) == 0
    expected = _chance_of_change(labels) * tied.sum()
    return bool(expected >= 30 and np.count_nonzero(np.diff(labels[order])[tied]) <= _NEVER * expected)


def _chance_of_change(labels: np.ndarray) -> float:
    return float(1 - np.sum((np.bincount(labels) / len(labels)) ** 2))


def _whole(values: np.ndarray) -> bool:
    return not (values % 1 > 0).any()
