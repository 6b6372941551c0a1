"""Classes as people name them: in a column's cells, in the names of columns of scores, and in options."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import (
    are_markers,
    fold,
    match_answers,
    match_label,
    match_labels,
    nearest,
    not_an_answer,
    trimmed_texts,
)
from demur._core.errors import InputError, Notice, listed, quoted
from demur._core.labels import grades_from_minus_one, sorted_classes
from demur._core.rows import FileRows
from demur._core.validation import shares_by_class
from demur.classifiers.input_checks import ESTIMATE, UNLABELLED
from demur.cli.console import note
from demur.cli.options import Assumptions, Roles
from demur.tables.reading import Table, naming

MOST_COLUMNS_NAMED = 30
_YES = ["true", "1", "yes"]
_NO = ["false", "0", "no"]
_PRIOR_WORDS = {ESTIMATE: ESTIMATE, UNLABELLED: UNLABELLED, "unlabeled": UNLABELLED}
_NEGATIVE_THEN_POSITIVE = (["0", "1"], ["-1", "1"], ["false", "true"])


def classes_of(
    table: Table, label: str | None, y: np.ndarray, counts: np.ndarray | None = None, *, are_named: bool = False
) -> list[str]:
    """The sorted classes of the column `label`, or of the files. `counts` has the rows that each of `y` stands for."""
    codes, names = pd.factorize(y)
    rows = np.bincount(codes + 1, counts, minlength=1)[1:].astype(int)  # a missing label has the code -1
    with naming(table.name if label is None else f"{table.name}, column {table.column(label)!r}"):
        return sorted_classes(names, rows, are_named=are_named).tolist()


def labels_in(
    table: Table, roles: Roles, *, ordered: bool, may_be_one: bool
) -> tuple[np.ndarray, list[str], list[Notice]]:
    """Each row's class or None, the sorted classes, and notices.

    With `may_be_one`, labels that are all the same have all the classes of --classes.
    """
    named = roles.class_names
    if named is None and ordered and roles.label is not None:
        with naming(table.name):
            named = grades_from_minus_one(trimmed_texts(table.cells_of(roles.label)))
    y, notices = table.labels(roles.label, named)
    if may_be_one and named is not None and pd.Series(y).nunique() == 1:
        return y, sorted(named), notices
    return y, classes_of(table, roles.label, y, are_named=named is not None), notices


def classes_in(
    table: Table,
    name: str,
    classes: Sequence[str],
    *,
    wanted: str = "one of the labels",
    spared: np.ndarray | None = None,
) -> np.ndarray:
    """A column in which each cell is empty, a marker such as NA, or one of these classes, which `wanted` describes.

    `spared` marks rows that may hold anything, if it has as many rows as the table.
    """
    cells = table.cells_of(name)
    matched, unknown = match_labels(cells, classes)
    if spared is not None and len(spared) == len(unknown):
        unknown &= ~spared
    if unknown.any() and (unknown := unknown & ~are_markers(cells)).any():
        text = as_text(cells.iloc[unknown.argmax()])
        raise InputError(
            f"{table.name}: column {name!r} has {quoted(text)} in row {row_of(table, unknown)}, which is not "
            f"{wanted} ({listed(classes)}). Did you mean {quoted(nearest(text, classes))}? If such values are no "
            "labels, name the classes (--classes A,B,C)."
        )
    return matched


def are_true(table: Table, name: str) -> np.ndarray:
    """A column of true and false, in which an empty cell is false."""
    return pd.Series(classes_in(table, name, [*_YES, *_NO], wanted="true or false")).isin(_YES).to_numpy()


def answers_in(table: Table, name: str, classes: list[str]) -> np.ndarray:
    """A column of checked labels."""
    cells = table.cells_of(name)
    answers, unknown = match_answers(cells, classes)
    if unknown.any() and (unknown := unknown & ~are_markers(cells)).any():
        raise unknown_answer(table, name, cells.iloc[unknown.argmax()], int(unknown.argmax()), classes)
    return answers


def unknown_answer(table: Table, name: str, cell: object, position: int, classes: list[str]) -> InputError:
    where = f"{table.name}: column {name!r} in row {FileRows.of(table.file_rows).where(position)}"
    return InputError(f"{not_an_answer(where, cell, classes)} Leave unchecked rows empty.")


def row_of(table: Table, mask: np.ndarray) -> str:
    """The first of these rows, as a message names it."""
    return FileRows.of(table.file_rows).where(int(mask.argmax()))


def scores_by_class(table: Table, names: Sequence[str], classes: list[str]) -> np.ndarray:
    """The scores as `estimate_noise_from_scores` takes them for these sorted classes."""
    if len(names) != len(classes) and (len(names), len(classes)) != (1, 2):
        raise InputError(
            f"--scores names {len(names):,} of the {len(classes):,} columns needed. Repeat it for each class: "
            f"{listed(_in_order(classes))}."
        )
    owners = [_class_named_by(name, classes) for name in names]
    if len(set(owners) - {None}) < len(names):
        owners = [*_in_order(classes)[-len(names) :]]
    _tell_scores(names, owners)
    if len(names) > 1:
        return np.column_stack([table.numbers(names[owners.index(label)]) for label in classes])
    column = table.numbers(names[0])
    return column if owners[0] == classes[1] else of_other_class(column)


def scores_by_tag(table: Table, names: Sequence[str], tags: list[str]) -> np.ndarray:
    """A column for each tag, in their order."""
    if len(names) != len(tags):
        raise InputError(f"Give --scores once for each of the {len(tags):,} tags: {listed(tags)}.")
    return scores_by_class(table, names, tags) if len(tags) > 1 else table.numbers(names[0])[:, None]


def score_of_positive(table: Table, name: str, classes: list[str], positive: str) -> np.ndarray:
    """From one column, which is the positive class's unless it is named for another."""
    owner = _class_named_by(name, classes) or positive
    if owner != positive and len(classes) > 2:
        raise InputError(f"The column {name!r} is named for {owner!r}, but --positive is {positive!r}.")
    _tell_scores([name], [owner])
    column = table.numbers(name)
    return column if owner == positive else of_other_class(column)


def of_other_class(scores: np.ndarray) -> np.ndarray:
    """Of two classes, the other's score: a probability's complement, or a margin's negative."""
    are_probabilities = ((scores >= 0) & (scores <= 1)).all()
    return 1 - scores if are_probabilities else -scores


def _class_named_by(column: str, classes: list[str]) -> str | None:
    """The class that a column's name is or ends with.

    >>> _class_named_by("p_not_spam", ["not_spam", "spam"]), _class_named_by("P(Spam)", ["spam"])
    ('not_spam', 'spam')
    >>> _class_named_by("p11", ["1"]) is None
    True
    """
    fits = [one for one in classes if re.search(rf"(?:^|[\W_]){re.escape(fold(one))}[)\]]?$", fold(column))]
    return max(fits, key=len, default=None)


def _tell_scores(names: Sequence[str], owners: Sequence[str | None]) -> None:
    pairs = [f"{name!r} for {owner!r}" for name, owner in zip(names, owners, strict=True)]
    if len(pairs) > MOST_COLUMNS_NAMED:
        pairs[MOST_COLUMNS_NAMED:] = ["..."]
    note(f"Read as scores: {', '.join(pairs)}")


def _in_order(classes: list[str]) -> list[str]:
    """As scikit-learn would have sorted them: numbers by value, so that 2 comes before 10."""
    with suppress(ValueError):
        return sorted(classes, key=float)
    return classes


def assumed(known: Assumptions, roles: Roles, classes: list[str]) -> dict[str, Any]:
    """By the library's names. With one file for each class, mistakes are random unless the user says otherwise."""
    are_samples = roles.label is None and not roles.tags
    return {
        "trusted_labels": [match_label(name, classes, source="--trusted") for name in known.trusted],
        "random_mistakes": True if known.random_mistakes is None and are_samples else known.random_mistakes,
    }


def positive_class(typed: str | None, classes: list[str]) -> str | None:
    """The class that was named, or the one that goes without saying, if any."""
    if typed is not None:
        return match_label(typed, classes, source="--positive")
    ordered = sorted(classes, key=fold)
    return ordered[1] if list(map(fold, ordered)) in _NEGATIVE_THEN_POSITIVE else None


def numbers_by_class(option: str, word: str, typed: Sequence[str], classes: list[str]) -> dict[str, float]:
    """From the repeats of an option that takes LABEL=NUMBER. `word` is what its help calls the number."""
    numbers = {}
    for text in typed:
        name, _, digits = text.rpartition("=")
        number = pd.to_numeric(digits.strip(), errors="coerce")
        if not name or not 0 <= number < math.inf:
            raise InputError(f"{option} takes LABEL={word} with a number from 0 up, not {text!r}.")
        label = match_label(name, classes, source=f"The label of {option}")
        if label in numbers:
            raise InputError(f"{option} names {label!r} twice. Give it once.")
        numbers[label] = float(number)
    return numbers


def stated_prior(typed: Sequence[str], classes: list[str]) -> dict[str, float] | None:
    """The shares of --class-prior, in the order of the classes. One may go unnamed, and takes the rest."""
    shares = numbers_by_class("--class-prior", "SHARE", typed, classes)
    if not shares:
        return None
    if len(shares) == len(classes) - 1:
        shares = dict.fromkeys(classes, 1 - sum(shares.values())) | shares
    return dict(zip(classes, shares_by_class("--class-prior", shares, np.array(classes)).tolist(), strict=True))


def prior_of_model(typed: Sequence[str], classes: list[str]) -> dict[str, float] | str | None:
    """The same for a model, which also takes a word."""
    word = _PRIOR_WORDS.get(fold(typed[0])) if len(typed) == 1 else None
    return word or stated_prior(typed, classes)
