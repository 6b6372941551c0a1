"""Telling when rows have several labels each. Flip rates are between classes of which a row has exactly one."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from demur._core.errors import InputError, Position, quoted

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)

_WAY_OUT = "demur takes one label for each row. Make a yes-or-no column for each label, and take them one at a time."
_IF_VOTES = "If they are several annotators' votes, pass them to demur.combine_votes."
_SEPARATORS = (";", "|", ",")
_DECIMAL = re.compile(r"[+-]?\d+,\d+")
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*)\)", re.DOTALL)
_CHOICES = re.compile(r"""\{["']choices["']: ?(\[.*\])\}""", re.DOTALL)  # as Label Studio writes several
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
# Of the parts of joined labels, the share that are classes. In paths such as "sport|tennis" it is about a half.
_LEAST_SHARE_OF_CLASSES = 2 / 3
_LEAST_PAIRS_OF_NUMBERS = 3  # fewer labels such as "1,2" may well be decimals


def single_labels(name: str, cells: np.ndarray) -> np.ndarray:
    """The cells, with each collection of one label replaced by it and each empty one by None."""
    labels = cells.copy()
    for position, cell in enumerate(cells):
        if not isinstance(cell, COLLECTIONS):
            continue
        held = cell.ravel().tolist() if isinstance(cell, np.ndarray) else list(cell)
        if len(held) > 1 or any(isinstance(label, COLLECTIONS) for label in held):
            raise InputError(f"{name} has several labels, {quoted(cell)}, at ", Position(position), f". {_WAY_OUT}")
        labels[position] = held[0] if held else None
    return labels


def refuse_label_matrix(name: str, labels: Any) -> None:
    """For a dense or sparse array that has several columns."""
    start = f"{name} must hold one value for each row, but has shape {labels.shape}"
    values = labels.data if sparse.issparse(labels) else labels
    is_indicator = values.dtype.kind in "biuf" and np.isin(values, (0, 1)).all()
    if is_indicator and (labels.sum(axis=1) == 1).all():
        raise InputError(f"{start}. If it is one-hot, pass each row's class: {name}.argmax(axis=1).")
    raise InputError(f"{start}, which gives a row several labels. {_WAY_OUT} {_IF_VOTES}")


def check_not_joined(rows_by_label: Mapping[Any, int]) -> None:
    """Refuse labels that are lists written out as text.

    >>> check_not_joined({"Health, Beauty": 5, "Toys": 9, "N/A": 2})
    """
    counts = {label.strip(): rows for label, rows in rows_by_label.items() if isinstance(label, str)}
    written_list = _first_written_list(counts)
    if written_list is not None:
        raise InputError(f"The label {quoted(written_list)} is a list of several labels. {_WAY_OUT}")
    for separator in _SEPARATORS:
        joined = _first_joined(counts, separator)
        if joined is not None:
            raise InputError(
                f"The label {quoted(joined)} joins several labels that also occur alone. {_WAY_OUT} "
                f"If it is a class of its own, rename it without the {separator!r}."
            )


def _first_written_list(labels: Iterable[str]) -> str | None:
    """Unquoted items count only if their number varies, since "[0, 10]" may name a bin and "[0, 1, 0]" one class."""
    lengths = {}
    for label in labels:
        choices = _CHOICES.fullmatch(label)
        found = _BRACKETED.fullmatch(label if choices is None else choices[1])
        if found is None:
            continue
        inside = "".join(found.groups(""))
        rest, quoted_items = _QUOTED.subn("", inside)
        if quoted_items > 1 and not rest.strip(", \n"):
            return label
        if not quoted_items and inside.strip() and not label.startswith("("):
            lengths[label] = inside.count(",") + 1
    return max(lengths, key=lengths.__getitem__) if len(set(lengths.values())) > 1 else None


def _first_joined(counts: Mapping[str, int], separator: str) -> str | None:
    parts = {label: _parts(label, separator) for label in counts if separator in label}
    parts = {label: own for label, own in parts.items() if len(own) > 1}
    if not parts:
        return None
    alone = {label.removesuffix(separator).casefold() for label in counts if label not in parts}
    joined = [label for label, own in parts.items() if len(set(own)) == len(own) and alone.issuperset(own)]
    all_parts = sum(counts[label] * len(own) for label, own in parts.items())
    known_parts = sum(counts[label] * sum(part in alone for part in own) for label, own in parts.items())
    if not joined or known_parts < _LEAST_SHARE_OF_CLASSES * all_parts:
        return None
    if all(_DECIMAL.fullmatch(label) for label in parts):
        second_parts = {own[1] for own in parts.values()}  # a scale in halves has only the one
        if len(joined) < max(len(parts), _LEAST_PAIRS_OF_NUMBERS) or len(second_parts) == 1:
            return None
    return joined[0]


def _parts(label: str, separator: str) -> list[str]:
    return [part.strip().casefold() for part in label.split(separator) if part.strip()]
