"""The log of a person's looks: which rows were asked about and why, and who answered what."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed, quoted
from demur._core.labels import MISSING, UNSURE, answer_codes
from demur._core.row_keys import GONE

Purpose = Literal["measure", "fix", "again", "sample", "known"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)
QUESTIONS = ("measure", "fix", "again")  # the purposes of a round's rows
# An answer may be a slip, or is by a checker who was declared always right, or settles its row for good.
Authority = Literal["fallible", "right", "final"]
AUTHORITIES: tuple[Authority, ...] = get_args(Authority)


class Ask(NamedTuple):
    """A row that was chosen for a look. Its purpose is one of:

    - "measure": drawn at random from the rows that no earlier entry names, with this `probability`.
    - "fix": picked because its label is in doubt.
    - "again": a second look at a row whose answers leave it in doubt. The checker should not see those.
    - "sample": one of a sample that was drawn from all the labelled rows at once. See `asks_of_sample`.
    - "known": not a question. The row had an answer already, so the draws after this entry left it out.
    """

    position: int  # GONE if a later version of the table lacks the row
    purpose: Purpose
    probability: float = 1.0
    version: int = 0  # of the table, when the entry was made
    checker: str | None = None  # whom it is for, if not anyone
    answers_before: int = 0  # of a second look, which is open until the row has more

    @property
    def is_random(self) -> bool:
        """Whether the answer measures. The checker should then see neither the given label nor demur's guess."""
        return self.purpose in ("measure", "sample")


class Answer(NamedTuple):
    """`code` is a class's, the number of classes for none of them, UNSURE, or MISSING to withdraw an answer."""

    position: int
    code: int
    checker: str | None = None
    look: int = 0  # which of this checker's looks at the row. A later answer for the same look replaces this one.
    authority: Authority = "fallible"


@dataclass(frozen=True)
class Looks:
    """Both lists are in order of time, and are only ever added to. A row may have any number of answers."""

    asks: tuple[Ask, ...] = ()
    answers: tuple[Answer, ...] = ()

    def __add__(self, later: Self) -> Self:
        return type(self)(self.asks + later.asks, self.answers + later.answers)

    @cached_property
    def standing(self) -> dict[int, list[Answer]]:
        """For each row, the answers that have not been replaced or withdrawn, oldest first.

        A right answer that names no checker takes the place of all the row's earlier ones that are not final.
        """
        by_row: dict[int, list[Answer]] = {}
        for answer in self.answers:
            kept = [earlier for earlier in by_row.get(answer.position, ()) if not _replaces(answer, earlier)]
            by_row[answer.position] = kept if answer.code == MISSING else [*kept, answer]
        return {position: answers for position, answers in by_row.items() if answers}

    @cached_property
    def sure(self) -> dict[int, int]:
        """The outcome of each row that has a final answer or right ones. If those are tied, it is undecided."""
        outcomes = {}
        for position, answers in self.standing.items():
            final = [answer.code for answer in answers if answer.authority == "final"]
            right = [answer for answer in answers if answer.authority == "right"]
            named = [answer for answer in right if answer.checker is not None]
            if final or right:
                outcomes[position] = final[-1] if final else _majority(answer.code for answer in named or right)
        return outcomes

    @cached_property
    def reconsidered(self) -> list[int]:
        """The rows whose only answer is one that its checker went back to change, and so is no slip of the hand."""
        given = {answer._replace(authority="fallible") for answer in self.answers if answer.code >= 0}
        changes = Counter((answer.position, answer.checker, answer.look) for answer in given)
        lone = (answers[0] for answers in self.standing.values() if len(answers) == 1)
        return [one.position for one in lone if changes[one.position, one.checker, one.look] > 1]

    @cached_property
    def outcomes(self) -> dict[int, int]:
        """For each row that has an answer, its sure outcome, or else its latest answer that is not "?" if it has one.

        What fallible answers come to is for `checkers.Weighing` to say.
        """
        latest = {
            position: next((answer.code for answer in reversed(answers) if answer.code != UNSURE), UNSURE)
            for position, answers in self.standing.items()
        }
        return latest | self.sure

    @cached_property
    def open_second_looks(self) -> dict[int, Ask]:
        """By row, those that were asked for and have no answer. A row has one at a time."""
        latest = {ask.position: ask for ask in self.asks if ask.purpose == "again"}
        return {
            position: ask
            for position, ask in latest.items()
            if 0 < len(self.standing.get(position, ())) <= ask.answers_before and position not in self.sure
        }

    @cached_property
    def checkers(self) -> list[str]:
        """Those who were asked or have answered, as each name was first spelled."""
        entries: tuple[Ask | Answer, ...] = (*self.asks, *self.answers)
        return list(dict.fromkeys(entry.checker for entry in entries if entry.checker is not None))

    def look_of(self, position: int, checker: str | None, code: int) -> int:
        """The look that a new answer is for: a further one if that was asked of this checker, or else their latest."""
        own = [answer.look for answer in self.standing.get(position, ()) if answer.checker == checker]
        again = self.open_second_looks.get(position)
        is_further = code != MISSING and again is not None and again.checker in (None, checker)
        return max(own) + is_further if own else 0

    def moved(self, positions: np.ndarray) -> Self:
        """In another table. `positions` has each row's place there, or GONE."""
        places = np.append(positions, GONE)  # which GONE itself then leads to
        asks = [ask._replace(position=int(places[ask.position])) for ask in self.asks]
        answers = [answer._replace(position=int(places[answer.position])) for answer in self.answers]
        return type(self)(tuple(asks), tuple(answer for answer in answers if answer.position != GONE))


def checker_name(name: Any, known: Iterable[str]) -> str | None:
    """The name as it is spelled among the `known`, whatever its case and outer spaces. None if it is blank.

    >>> checker_name(" ANA", ["Ana"]), checker_name("Ben ", ["Ana"]), checker_name("", ["Ana"])
    ('Ana', 'Ben', None)
    """
    if not pd.api.types.is_scalar(name) or isinstance(name, bool | np.bool_):
        raise InputError(f"checker must be one person's name, not {quoted(name)}.")
    text = "" if pd.isna(name) else str(name).strip()
    return next((one for one in known if one.casefold() == text.casefold()), text or None)


def _replaces(later: Answer, earlier: Answer) -> bool:
    if earlier.authority == "final" or later.authority == "final":
        return earlier.authority == later.authority
    is_same_look = (later.checker, later.look) == (earlier.checker, earlier.look)
    return is_same_look or (later.authority == "right" and later.checker is None)


def _majority(codes: Iterable[int]) -> int:
    ranked = Counter(code for code in codes if code != UNSURE).most_common(2)
    is_tied = len(ranked) == 2 and ranked[0][1] == ranked[1][1]
    return UNSURE if is_tied or not ranked else ranked[0][0]


def asks_of_sample(positions: np.ndarray, inclusion: np.ndarray, *, version: int = 0) -> tuple[Ask, ...]:
    """A sample of n rows counts as n draws, in each of which a row has 1/n of its chance of being in the sample."""
    pairs = zip(positions.tolist(), inclusion.tolist(), strict=True)
    return tuple(Ask(position, "sample", chance / len(positions), version) for position, chance in pairs)


def answers_of(positions: np.ndarray, codes: np.ndarray, authority: Authority) -> tuple[Answer, ...]:
    """Of these rows, those that have one."""
    pairs = zip(positions.tolist(), codes.tolist(), strict=True)
    return tuple(Answer(position, code, authority=authority) for position, code in pairs if code != MISSING)


def answers_in_order(true_labels: Any, *, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From a plan's answers as users pass them, a code for each of its `rows`, MISSING where there is none yet."""
    if isinstance(true_labels, pd.Series) and is_indexed_by_position(true_labels, rows):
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


def is_indexed_by_position(answers: pd.Series, rows: np.ndarray) -> bool:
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
