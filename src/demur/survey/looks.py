"""The log of a person's looks: which rows were asked about and why, and who answered what."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.labels import MISSING, UNSURE, answer_codes
from demur._core.row_keys import GONE

Purpose = Literal["measure", "fix", "sample", "known"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)


class Ask(NamedTuple):
    """A row that was chosen for a look. Its purpose is one of:

    - "measure": drawn at random from the rows that no earlier entry names, with this `probability`.
    - "fix": picked because its label is in doubt.
    - "sample": one of a sample that was drawn from all the labelled rows at once. See `asks_of_sample`.
    - "known": not a question. The row had an answer already, so the draws after this entry left it out.
    """

    position: int  # GONE if a later version of the table lacks the row
    purpose: Purpose
    probability: float = 1.0
    version: int = 0  # of the table, when the entry was made

    @property
    def is_random(self) -> bool:
        """Whether the answer measures. The checker should then see neither the given label nor demur's guess."""
        return self.purpose in ("measure", "sample")


class Answer(NamedTuple):
    """`code` is a class's, the number of classes for none of them, UNSURE, or MISSING to withdraw an answer."""

    position: int
    code: int
    checker: str | None = None


@dataclass(frozen=True)
class Looks:
    """Both lists are in order of time, and are only ever added to. A row may have any number of answers."""

    asks: tuple[Ask, ...] = ()
    answers: tuple[Answer, ...] = ()

    def __add__(self, later: Self) -> Self:
        return type(self)(self.asks + later.asks, self.answers + later.answers)

    @cached_property
    def standing(self) -> dict[int, dict[str | None, int]]:
        """For each row, each checker's latest answer.

        An answer that names no checker takes the place of all earlier ones, and gives way to any later one.
        """
        by_row: dict[int, dict[str | None, int]] = {}
        for position, code, checker in self.answers:
            earlier = {} if checker is None else by_row.get(position, {})
            by_row[position] = {name: one for name, one in (earlier | {checker: code}).items() if one != MISSING}
        return {
            position: {name: code for name, code in codes.items() if name is not None} or codes
            for position, codes in by_row.items()
            if codes
        }

    @cached_property
    def outcomes(self) -> dict[int, int]:
        """For each row, the answer of most of the checkers who could decide it. A tie leaves it undecided."""
        return {position: _majority(codes.values()) for position, codes in self.standing.items()}

    def moved(self, positions: np.ndarray) -> Self:
        """In another table. `positions` has each row's place there, or GONE."""
        places = np.append(positions, GONE)  # which GONE itself then leads to
        asks = [ask._replace(position=int(places[ask.position])) for ask in self.asks]
        answers = [answer._replace(position=int(places[answer.position])) for answer in self.answers]
        return type(self)(tuple(asks), tuple(answer for answer in answers if answer.position != GONE))


def _majority(codes: Iterable[int]) -> int:
    ranked = Counter(code for code in codes if code != UNSURE).most_common(2)
    is_tied = len(ranked) == 2 and ranked[0][1] == ranked[1][1]
    return UNSURE if is_tied or not ranked else ranked[0][0]


def asks_of_sample(positions: np.ndarray, inclusion: np.ndarray, *, version: int = 0) -> tuple[Ask, ...]:
    """A sample of n rows counts as n draws, in each of which a row has 1/n of its chance of being in the sample."""
    pairs = zip(positions.tolist(), inclusion.tolist(), strict=True)
    return tuple(Ask(position, "sample", chance / len(positions), version) for position, chance in pairs)


def answers_of(positions: np.ndarray, codes: np.ndarray) -> tuple[Answer, ...]:
    """Of these rows, those that have one."""
    pairs = zip(positions.tolist(), codes.tolist(), strict=True)
    return tuple(Answer(position, code) for position, code in pairs if code != MISSING)


def answers_in_order(true_labels: Any, *, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From a plan's answers as users pass them, a code for each of its `rows`, MISSING where there is none yet."""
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


def _is_indexed_by_position(answers: pd.Series, rows: np.ndarray) -> bool:
    counts_from_zero = answers.index.equals(pd.RangeIndex(len(answers)))
    return not counts_from_zero and answers.index.is_unique and set(answers.index) == set(rows.tolist())


def rows_reached(has_answer: np.ndarray | list[bool]) -> int:
    """How far a checker has gone down some random rows. Any first part of those is a random sample too."""
    return int(np.flatnonzero(has_answer).max(initial=-1)) + 1


def skipped_notices(skipped: int) -> list[Notice]:
    message = (
        f"Of the rows that were drawn at random, {skipped:,} before the last answer have none. They may have been "
        "passed over for being hard, so they count as ?, which widens the intervals. Answer them to narrow those."
    )
    return [Notice("check_out_of_order", message)] if skipped else []
