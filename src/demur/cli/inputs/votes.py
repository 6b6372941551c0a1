"""Tables of votes: a column for each annotator, a line for each vote, a file for each annotator, lists or tallies.

Each becomes a table with a row for each item, whose column of labels waits for the votes to be combined.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from demur._core.cells.lists import unpacked
from demur._core.cells.relabelling import free_names
from demur._core.cells.spellings import distinct_texts, tidy, trimmed_texts
from demur._core.errors import InputError, Position, listed
from demur._core.votes import CROWD, Votes, VoteTable, are_tallies, table_of, tallied
from demur.cli.inputs.items import by_item, codes_in, file_codes, unlike_items, with_column
from demur.cli.options import Roles
from demur.tables.reading import Table, stem

_MOST_TALLIED = 4  # classes named in an item's tally
_COUNT = r"(?:n|num|votes?|counts?|tally)"
_CLASS_OF_TALLY = (rf"(?i)(?:{_COUNT}[ _.:-])+(.+)", rf"(?i)(.+?)(?:[ _.:-]{_COUNT})+")


def read_votes(table: Table, roles: Roles) -> tuple[Table, Roles, Votes]:
    """The table of items, the parts that its columns play, and the votes."""
    if roles.item is not None:
        table, roles, votes = _by_line(table, roles)
    else:
        names = [table.column(name) for name in (*roles.votes, *roles.tallies)]
        read = _of_tallies if roles.tallies else _of_lists if len(names) == 1 else _of_columns
        votes = read(table, names, roles.class_names)
        roles = replace(roles, label=free_names(["label"], table.readings)[0])
    return with_column(table, str(roles.label), np.full(len(table.frame), None)), roles, votes


def _names(cells: pd.Series) -> np.ndarray:
    """Labels as tidy strings, and None for an empty cell."""
    codes, texts = distinct_texts(cells)
    return np.array([tidy(text) or None for text in texts], dtype=object)[codes]


def _of_columns(table: Table, names: list[str], classes: list[str] | None) -> Votes:
    columns = pd.DataFrame({name: _names(table.cells_of(name)) for name in names}, dtype=object)
    if classes is None and are_tallies(columns):
        raise InputError(
            f"The columns {listed(names)} seem to count each class's votes. Give them to --tally, or if they are "
            "annotators, name the classes (--classes)."
        )
    return Votes(columns, classes=classes)


def _of_lists(table: Table, names: list[str], classes: list[str] | None) -> Votes:
    item, labels = unpacked(table.cells_of(names[0]))
    if not (np.diff(item) == 0).any():
        raise InputError(
            f"No cell of {names[0]!r} lists several votes, as cat|dog|cat does. Give --votes once for each annotator's "
            "column, or for a single column of labels, use --label."
        )
    return _of_crowd(table, item, _names(pd.Series(labels, dtype=object)), classes)


def _of_tallies(table: Table, names: list[str], classes: list[str] | None) -> Votes:
    if len(names) == 1:
        raise InputError("Give --tally once for each class's column.")
    item, column = tallied(pd.DataFrame({name: table.numbers(name) for name in names}))
    own = names
    for pattern in _CLASS_OF_TALLY:
        found = [re.fullmatch(pattern, name) for name in own]
        own = [one[1] for one in found if one] if all(found) else own
    return _of_crowd(table, item, np.array(own, dtype=object)[column], classes or own)


def _of_crowd(table: Table, item: np.ndarray, labels: np.ndarray, classes: list[str] | None) -> Votes:
    crowd = np.full(len(item), CROWD, dtype=object)
    return Votes.from_long(item, crowd, labels, items=np.arange(len(table.frame)), classes=classes)


def _by_line(table: Table, roles: Roles) -> tuple[Table, Roles, Votes]:
    item, label = (table.column(str(name)) for name in (roles.item, roles.label))
    left_out = {label, *([] if roles.annotator is None else [table.column(roles.annotator)])}
    named = set(map(table.column, roles.columns))
    ignored = list(map(table.column, roles.ignore))
    labels = _names(table.cells_of(label))
    items = codes_in(table, [item])
    _check_filled(item, items < 0)
    if len(table.file_rows) > 1:
        data = [name for name in table.readings if name not in named and name not in ignored]
        if unlike := unlike_items(table, items, data):
            raise InputError(
                f"Lines with the same {item!r} differ in {listed(unlike)} from file to file. If they are different "
                f"items, give each its own {item!r}. If such a column describes the vote, --ignore it."
            )
    votes = Votes.from_long(items, _annotators(table, roles, labels), labels, classes=roles.class_names)

    (tally,) = free_names(["votes"], table.readings)
    table = by_item(table, items, left_out=left_out, exact=named)
    table = with_column(table, tally, _in_words(table_of(votes)))
    id_column = None if table.readings[item].kind == "text" else item  # a text that names the items stays a feature
    ignored = [name for name in ignored if name in table.readings]
    roles = replace(roles, label=label, id=id_column, item=None, annotator=None, tally=tally, ignore=ignored)
    return table, roles, votes


def _annotators(table: Table, roles: Roles, labels: np.ndarray) -> np.ndarray:
    """For each line. Without a column of them, each file is one, and a single file has a crowd's votes."""
    if roles.annotator is not None:
        names = trimmed_texts(table.cells_of(roles.annotator))
        _check_filled(table.column(roles.annotator), pd.isna(names) & pd.notna(labels))  # an untaken task has none
        return np.where(pd.isna(names), CROWD, names)
    files = list(table.file_rows) if len(table.file_rows) > 1 else [CROWD]
    stems = [stem(file) for file in files]
    are_distinct = len(set(map(str.casefold, stems))) == len(files)
    return np.array(stems if are_distinct else files, dtype=object)[file_codes(table)]


def _check_filled(column: str, is_empty: np.ndarray) -> None:
    if is_empty.any():
        row = Position(int(is_empty.argmax()))
        raise InputError(f"column {column!r} is empty in ", row, ". Fill it in, or remove that line.")


def _in_words(table: VoteTable) -> np.ndarray:
    """Each item's votes in words, such as "cat: 3, dog: 1"."""
    distinct, index = np.unique(table.tally(table.weight), axis=0, return_inverse=True)

    def in_words(tally: np.ndarray) -> str:
        leading = np.argsort(-tally, kind="stable")[: np.count_nonzero(tally)]
        parts = [f"{table.classes[k]}: {round(tally[k], 2):g}" for k in leading[:_MOST_TALLIED]]
        return ", ".join([*parts, "…"] if len(leading) > _MOST_TALLIED else parts)

    return np.array([in_words(tally) for tally in distinct], dtype=object)[index]
