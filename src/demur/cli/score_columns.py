"""Which class each --scores column is for."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from demur._core.cells.spellings import fold
from demur._core.errors import InputError, listed
from demur.cli.console import tell
from demur.tables.reading import Table


def read_score_columns(table: Table, names: Sequence[str], classes: list[str]) -> np.ndarray:
    """The scores as `estimate_noise_from_scores` takes them for these sorted classes."""
    if len(names) != len(classes) and (len(names), len(classes)) != (1, 2):
        raise InputError(
            f"--scores names {len(names):,} of the {len(classes):,} columns needed. Repeat it for each class: "
            f"{listed(_in_order(classes))}."
        )
    named = [class_in(name, classes) for name in names]
    owners = named if len(set(named) - {None}) == len(names) else _in_order(classes)[-len(names) :]
    pairs = [f"{name!r} for {owner!r}" for name, owner in zip(names, owners, strict=True)]
    tell(f"Read as scores: {', '.join(pairs[:30])}{', ...' * (len(pairs) > 30)}")
    if len(names) > 1:
        return np.column_stack([table.numbers(names[owners.index(one)]) for one in classes])
    column = table.numbers(names[0])
    if owners[0] == classes[1]:
        return column
    return 1 - column if ((column >= 0) & (column <= 1)).all() else -column


def class_in(column: str, classes: list[str]) -> str | None:
    """The class that a column's name is or ends with.

    >>> class_in("p_not_spam", ["not_spam", "spam"]), class_in("P(Spam)", ["spam"]), class_in("p11", ["1"])
    ('not_spam', 'spam', None)
    """
    fits = [one for one in classes if re.search(rf"(?:^|[\W_]){re.escape(fold(one))}[)\]]?$", fold(column))]
    return max(fits, key=len, default=None)


def _in_order(classes: list[str]) -> list[str]:
    """As scikit-learn would have sorted them: numbers by value, so that 2 comes before 10."""
    with suppress(ValueError):
        return sorted(classes, key=float)
    return classes
