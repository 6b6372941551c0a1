"""A checker's answers to a plan, as users pass them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.labels import MISSING, answer_codes


def answers_in_order(true_labels: Any, *, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A code for each of the plan's `rows`, with MISSING where there is no answer yet."""
    if isinstance(true_labels, pd.Series) and _is_indexed_by_position(true_labels, rows):
        true_labels = true_labels.to_dict()
    if isinstance(true_labels, Mapping):
        unplanned = set(true_labels) - set(rows.tolist())
        if unplanned:
            raise InputError(f"Position {listed(sorted(unplanned))} is not in the plan. Only `plan.rows` can count.")
        true_labels = [true_labels.get(row) for row in rows.tolist()]
    answers = answer_codes(true_labels, classes)
    if len(answers) != len(rows):
        raise InputError(
            f"true_labels has {len(answers):,} answers for the plan's {len(rows):,} rows. "
            "Give one for each of plan.rows, in that order, with None where there is none yet."
        )
    if (answers == MISSING).all():
        raise InputError("No row has an answer yet. Fill in the true label of at least the first few rows.")
    return answers


def skipped_row_notices(answered: np.ndarray) -> list[Notice]:
    """Any first part of a plan is a random sample, but rows that the checker picked out of it are not."""
    last = np.flatnonzero(answered)[-1]
    skipped = np.count_nonzero(~answered[:last])
    if not skipped:
        return []
    message = (
        f"The answered rows are not the first ones issued: {skipped:,} before the last answer are empty. If they were "
        "passed over for being hard or dull, the result is biased. Answer them, with ? where you cannot tell."
    )
    return [Notice("check_out_of_order", message)]


def _is_indexed_by_position(answers: pd.Series, rows: np.ndarray) -> bool:
    counts_from_zero = answers.index.equals(pd.RangeIndex(len(answers)))
    return not counts_from_zero and answers.index.is_unique and set(answers.index) == set(rows.tolist())
