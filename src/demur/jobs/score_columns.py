"""Which class each column of scores is for."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from demur._core.cells.spellings import fold
from demur._core.errors import InputError, listed
from demur.jobs.job_options import Listener
from demur.jobs.roles import MOST_COLUMNS_NAMED
from demur.tables.reading import Table


def scores_by_class(table: Table, names: Sequence[str], classes: list[str], listener: Listener) -> np.ndarray:
    """The scores as `estimate_noise_from_scores` takes them for these sorted classes."""
    if len(names) != len(classes) and (len(names), len(classes)) != (1, 2):
        raise InputError(
            f"--scores names {len(names):,} of the {len(classes):,} columns needed. Repeat it for each class: "
            f"{listed(_in_order(classes))}."
        )
    owners = [class_in(name, classes) for name in names]
    if len(set(owners) - {None}) < len(names):
        owners = [*_in_order(classes)[-len(names) :]]
    _tell(names, owners, listener)
    if len(names) > 1:
        return np.column_stack([table.numbers(names[owners.index(label)]) for label in classes])
    column = table.numbers(names[0])
    return column if owners[0] == classes[1] else of_other_class(column)


def score_of_positive(table: Table, name: str, classes: list[str], positive: str, listener: Listener) -> np.ndarray:
    """From one column, which is the positive class's unless it is named for another."""
    owner = class_in(name, classes) or positive
    if owner != positive and len(classes) > 2:
        raise InputError(f"The column {name!r} is named for {owner!r}, but --positive is {positive!r}.")
    _tell([name], [owner], listener)
    column = table.numbers(name)
    return column if owner == positive else of_other_class(column)


def of_other_class(scores: np.ndarray) -> np.ndarray:
    """Of two classes, the other's score: a probability's complement, or a margin's negative."""
    are_probabilities = ((scores >= 0) & (scores <= 1)).all()
    return 1 - scores if are_probabilities else -scores


def class_in(column: str, classes: list[str]) -> str | None:
    """The class that a column's name is or ends with.

    >>> class_in("p_not_spam", ["not_spam", "spam"]), class_in("P(Spam)", ["spam"]), class_in("p11", ["1"])
    ('not_spam', 'spam', None)
    """
    fits = [one for one in classes if re.search(rf"(?:^|[\W_]){re.escape(fold(one))}[)\]]?$", fold(column))]
    return max(fits, key=len, default=None)


def _tell(names: Sequence[str], owners: Sequence[str | None], listener: Listener) -> None:
    pairs = [f"{name!r} for {owner!r}" for name, owner in zip(names, owners, strict=True)]
    if len(pairs) > MOST_COLUMNS_NAMED:
        pairs[MOST_COLUMNS_NAMED:] = ["..."]
    listener.note(f"Read as scores: {', '.join(pairs)}")


def _in_order(classes: list[str]) -> list[str]:
    """As scikit-learn would have sorted them: numbers by value, so that 2 comes before 10."""
    with suppress(ValueError):
        return sorted(classes, key=float)
    return classes
