"""Whether a value such as NA or -1 among votes is a class, or stands where there is no vote.

Its spelling alone cannot tell, but the votes often can: annotators agree on a class, and not on their gaps.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.spellings import NAME_THE_CLASSES, label_key
from demur._core.errors import InputError, Notice, listed
from demur._core.labels import MISSING, encode_with_notices, per_row

_MARKERS = ("na", "n/a", "-1")  # those that also name classes
_LEAST_ITEMS_OF_A_RULE = 20  # with fewer, a person may well have used only two of the classes
_LEAST_SHARE_OF_GAPS = 1 / 3  # of the cells; people may agree little on a rare class too
_MOST_AGREEMENT_ON_GAPS = 0.4  # as a share of that on the commonest class
_LEAST_KAPPA = 0.15  # that counts as agreement
_LEAST_PAIRS = 30


def encode_votes(
    item: np.ndarray, annotator: np.ndarray, labels: np.ndarray, named: Any
) -> tuple[np.ndarray, np.ndarray, list[Notice]]:
    """The sorted classes, each cell's code, and notices. The first two arguments have a code for each cell."""
    if named is not None:
        return encode_with_notices(labels, named)
    labels = per_row("y", labels)
    codes, distinct = pd.factorize(labels)
    value, keys = pd.factorize(np.array([*map(label_key, distinct.tolist()), None], dtype=object))
    value = value[codes]
    notices = []
    agreed_on = []
    for code in np.flatnonzero(np.isin(keys, _MARKERS) & (len(keys) > 2)):
        is_marker = value == code
        name = listed(labels[[is_marker.argmax()]])
        is_filler = _is_filler(annotator, value, is_marker)
        on_marker, on_class = (0.0, 0.0) if is_filler else _agreement(item, value, is_marker)
        are_many = is_marker.sum() >= _LEAST_SHARE_OF_GAPS * np.count_nonzero(value >= 0)
        if is_filler or (are_many and on_class > _LEAST_KAPPA and on_marker < _MOST_AGREEMENT_ON_GAPS * on_class):
            value[is_marker] = MISSING
            notices.append(Notice("abstentions", f"{name} was read as no vote. If it is a class, {NAME_THE_CLASSES}."))
        elif on_marker > max(_MOST_AGREEMENT_ON_GAPS * on_class, _LEAST_KAPPA):
            agreed_on.append((name, is_marker.argmax()))
    label = np.full(len(labels), MISSING)
    classes, label[value >= 0], about_spellings = encode_with_notices(labels[value >= 0])
    for name, cell in agreed_on:
        if label[cell] < 0:
            raise InputError(
                f"The annotators agree on {name} as they do on a class, but it may mark items that have no vote. To "
                f"say which, {NAME_THE_CLASSES}. Any other value is then no vote."
            )
    return classes, label, [*notices, *about_spellings, *_filler_notices(annotator, label, classes)]


def _agreement(item: np.ndarray, value: np.ndarray, is_marker: np.ndarray) -> tuple[float, float]:
    """On the marker, and on the commonest class. `value` has a code for each cell, which is -1 for an empty one."""
    is_other = (value >= 0) & ~is_marker
    on_class = _kappa(item[is_other], value[is_other] == np.bincount(value[is_other], minlength=1).argmax())
    return _kappa(item[value >= 0], is_marker[value >= 0]), on_class


def _is_filler(annotator: np.ndarray, value: np.ndarray, is_it: np.ndarray) -> bool:
    """A labelling rule writes one value where it does not fire, and mostly a single class where it does."""
    is_other = (value >= 0) & ~is_it
    cells = np.bincount(annotator[value >= 0], minlength=annotator.max() + 1)
    last = np.full(len(cells), MISSING)
    last[annotator[is_other]] = value[is_other]
    varies = np.bincount(annotator[is_other], value[is_other] != last[annotator[is_other]], len(cells)) > 0
    uses_it = np.bincount(annotator[is_it], minlength=len(cells)) > 0
    return bool(np.mean(uses_it & (last >= 0) & ~varies & (cells >= _LEAST_ITEMS_OF_A_RULE)) > 1 / 2)


def _kappa(item: np.ndarray, is_it: np.ndarray) -> float:
    """Fleiss's (1971) agreement beyond chance on one value, over all pairs of an item's cells. 0 if they are few."""
    cells = np.bincount(item)
    hits = np.bincount(item, is_it)
    both = hits @ (hits - 1)
    first = hits @ (cells - 1)
    pairs = cells @ (cells - 1)
    if first < _LEAST_PAIRS or first == pairs:
        return 0.0
    return float((both / first - first / pairs) / (1 - first / pairs))


def _filler_notices(annotator: np.ndarray, label: np.ndarray, classes: np.ndarray) -> Iterator[Notice]:
    votes = np.bincount(label[label >= 0])
    commonest = int(votes.argmax())
    if len(classes) > 2 and votes[commonest] > votes.sum() / 2 and _is_filler(annotator, label, label == commonest):
        message = f"Most votes are {listed(classes[[commonest]])}, which was read as a class. If it means no vote"
        yield Notice("abstentions", f"{message}, {NAME_THE_CLASSES}.")
