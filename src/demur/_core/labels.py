"""Labels and other per-row arguments as users pass them, turned into codes. Rows are matched by position."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import Argument, InputError, Notice, Position, listed
from demur._core.limits import MAX_CLASSES
from demur._core.validation import checked_weights

MISSING = -1  # no label, or no answer
UNSURE = -2  # a checker's "?"
_UNKNOWN = -3  # a value that is no class; it never leaves this module

# Labels look continuous if they are numbers with fractions, and have more values than a scale of ratings would.
_MOST_FRACTIONAL_CLASSES = 20
# They look like IDs if most values occur once, and there are more values than a small trial table would have.
_MOST_SINGLETON_CLASSES = 10


def per_row(name: str, values: Any, rows: int | None = None) -> np.ndarray:
    """One value for each row, as an array."""
    if values is None or isinstance(values, str):
        raise InputError(f"{name} must hold one value for each row, not {values!r}.")
    # Going through pandas keeps a list of strings and NaN from becoming all strings.
    flat = isinstance(values, list | tuple) and not any(np.ndim(value) for value in values[:1])
    array = np.asarray(pd.Series(values) if flat else values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or rows not in (None, len(array)):
        wanted = "one value for each row" if rows is None else f"one value for each of the {rows:,} rows"
        raise InputError(f"{name} must hold {wanted}, but has shape {array.shape}.")
    return array


def encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's code. Only None, NaN and their like are missing; "NA" is a class."""
    codes, distinct = pd.factorize(per_row("y", y))
    classes = sorted_classes(distinct, np.bincount(codes[codes >= 0], minlength=len(distinct)))
    return classes, _recoded(codes, pd.Index(classes).get_indexer(distinct).tolist()).astype(np.int16)


def sorted_classes(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The distinct labels in order, after checking that they are classes."""
    if distinct.dtype == object and not all(isinstance(value, str) for value in distinct):
        if any(isinstance(value, str) for value in distinct):
            raise InputError(f"The labels mix text and other values ({listed(distinct)}). Convert them to one type.")
        distinct = np.array(distinct.tolist())
    if len(distinct) < 2:
        held = f"only one class, {listed(distinct)}" if len(distinct) else "no value"
        raise InputError(f"The labels hold {held}. Give rows of two or more.")
    numbers = pd.to_numeric(pd.Series(distinct), errors="coerce").to_numpy(float)
    fractional = np.isfinite(numbers).all() and (numbers % 1 != 0).any()
    looks_continuous = fractional and len(distinct) > _MOST_FRACTIONAL_CLASSES
    looks_like_ids = len(distinct) > _MOST_SINGLETON_CLASSES and np.median(counts) < 2
    if looks_continuous or looks_like_ids:
        raise InputError(
            f"The label has {len(distinct):,} distinct values in {counts.sum():,} rows ({listed(distinct, 3)}), so it "
            "looks continuous or like an ID. Name the column of classes, or bin the values into classes."
        )
    if len(distinct) > MAX_CLASSES:
        raise InputError(f"{len(distinct):,} classes are past the limit of {MAX_CLASSES:,}. Merge the rare ones.")
    return np.sort(distinct)


def codes_of(name: str, values: Any, classes: np.ndarray, also: dict[str, int] | None = None) -> np.ndarray:
    """Codes of values that must be known classes, missing, or one of the words in `also`."""
    array = per_row(name, values)
    codes = _looked_up(array, classes, also or {})
    unknown = np.flatnonzero(codes == _UNKNOWN)
    if len(unknown):
        (value,) = array[unknown[:1]].tolist()
        names = {str(label): label for label in classes.tolist()}
        nearest = names[difflib.get_close_matches(str(value), names, n=1, cutoff=0)[0]]
        raise InputError(
            f"{name} has {value!r} at ",
            Position(int(unknown[0])),
            f", which is not a class. The nearest is {nearest!r}.",
        )
    return codes


def positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Codes of labels that must all be known classes, with none missing."""
    codes = _looked_up(labels.ravel(), classes, {}).reshape(labels.shape)
    if (codes < 0).any():
        raise InputError(f"Label {listed(labels[codes < 0][:1])} is not one of the classes {listed(classes)}.")
    return codes


def _looked_up(values: np.ndarray, classes: np.ndarray, also: Mapping[str, int]) -> np.ndarray:
    """Each value's code, MISSING or _UNKNOWN. A class wins over a word in `also` that is spelled the same."""
    known = {**also, **{label: code for code, label in enumerate(classes.tolist())}}
    codes, distinct = pd.factorize(values)
    return _recoded(codes, [known.get(value, _UNKNOWN) for value in distinct.tolist()])


def _recoded(codes: np.ndarray, new_codes: list[int]) -> np.ndarray:
    """From the codes of `pd.factorize`, whose -1 for a missing value picks the last entry."""
    return np.array([*new_codes, MISSING])[codes]


def answer_codes(true_labels: Any, classes: np.ndarray) -> np.ndarray:
    """Codes of checked labels, where "other", for none of the classes, is one past the last class."""
    return codes_of("true_labels", true_labels, classes, {"?": UNSURE, "other": len(classes), "": MISSING})


def trusted_mask(trusted_labels: Any, classes: np.ndarray) -> np.ndarray:
    """For each class, whether it is the one trusted label or among the several."""
    several = isinstance(trusted_labels, Iterable) and not isinstance(trusted_labels, str)
    names = list(trusted_labels) if several else [trusted_labels]
    mask = np.isin(np.arange(len(classes)), codes_of("trusted_labels", names, classes))
    if mask.all():
        raise InputError("Every label is trusted, so there is no noise to estimate. Trust only those never wrong.")
    return mask


def row_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Sample weights, scaled to average 1."""
    if sample_weight is None:
        return np.ones(rows)
    weight = checked_weights(per_row("sample_weight", sample_weight, rows), rows)
    return weight / weight.mean()


def positive_code(classes: np.ndarray, pos_label: Any) -> int:
    """The positive class is never guessed, unless the labels are 0 and 1, -1 and +1, or booleans."""
    if pos_label is not None:
        return int(codes_of("pos_label", [pos_label], classes)[0])
    if classes.tolist() in ([0, 1], [-1, 1]):
        return 1
    raise InputError(f"Say which of {listed(classes)} is the positive class, with ", Argument("pos_label"), ".")


def index_notices(arguments: Mapping[str, Any]) -> list[Notice]:
    """A warning if the pandas objects among these arguments have different indexes."""
    indexes = {name: one.index for name, one in arguments.items() if isinstance(one, pd.Series | pd.DataFrame)}
    if all(index.equals(next(iter(indexes.values()))) for index in indexes.values()):
        return []
    message = (
        f"{', '.join(indexes)} do not all have the same index. Rows were matched by position: "
        "if they should match by index, reindex them first."
    )
    return [Notice("index_mismatch", message)]


def by_class_names(scores: Any, classes: np.ndarray) -> Any:
    """A data frame whose columns are named after the classes, in the classes' order; anything else as it is."""
    names = [str(label) for label in classes.tolist()]
    is_named = isinstance(scores, pd.DataFrame) and sorted(map(str, scores.columns)) == sorted(names)
    return scores.rename(columns=str)[names] if is_named else scores
