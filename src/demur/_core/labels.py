"""Labels and other per-row arguments as users pass them, turned into codes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from demur._core.cells.kinds import as_numbers, as_text
from demur._core.cells.lists import joining_sign
from demur._core.cells.spellings import (
    NAME_THE_CLASSES,
    are_markers,
    fold,
    label_key,
    match_labels,
    named_among,
    nearest,
    read_classes,
    same_names,
)
from demur._core.errors import Argument, InputError, Notice, Position, listed, quoted
from demur._core.frames import as_column, in_pandas
from demur._core.limits import MAX_CLASSES
from demur._core.validation import NOT_NUMBERS, check_unicode, checked_weights, refusing

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)

_WAY_OUT = "For several tags a row, pass demur.Tags(y) in Python, or name the column with --tags."
_IF_VOTES = "If they are several annotators' votes, pass them to demur.combine_votes."
_SEPARATORS = (";", "|", ",")
_DECIMAL = re.compile(r"[+-]?\d+,\d+")
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*)\)", re.DOTALL)
_CHOICES = re.compile(r"""\{["']choices["']: ?(\[.*\])\}""", re.DOTALL)  # as Label Studio writes several
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
# Of the parts of joined labels, the share that are classes. In paths such as "sport|tennis" it is about a half.
_LEAST_SHARE_OF_CLASSES = 2 / 3
_LEAST_JOINED = 5  # distinct labels, where it takes more than one
_LEAST_PAIRS_OF_NUMBERS = 3  # fewer labels such as "1,2" may well be decimals


class SeveralTags:
    """The base of `Tags`, by which whatever takes one label a row knows to refuse them."""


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
        if (votes := _first_votes(counts, separator)) is not None:
            raise InputError(f"The label {quoted(votes)} lists several labels. {_IF_VOTES}")
        if (joined := _first_joined(counts, separator) or _first_mixed(counts, separator)) is not None:
            raise _joined(joined)
    # Any other sign may well be in a name, as in "north east", so it takes more such labels.
    sign = joining_sign({label.casefold() for label in counts}, least=_LEAST_JOINED)
    if sign is not None:
        raise _joined(next(label for label in counts if len(_parts(label.casefold(), sign)) > 1))


def _joined(label: str) -> InputError:
    return InputError(
        f"The label {quoted(label)} joins several labels that also occur apart. {_WAY_OUT} If it is a class of its "
        f"own, {NAME_THE_CLASSES}."
    )


def _first_mixed(labels: Iterable[str], separator: str) -> str | None:
    """Tags come in any number, and at any place in the list. A level of a path such as "sport|tennis" keeps its own."""
    parts = {label: own for label in labels if len(own := _parts(label, separator)) > 1}
    places = Counter(part for part, _ in {(part, at) for own in parts.values() for at, part in enumerate(own)})
    is_mixed = len(set(map(len, parts.values()))) > 1 and np.median(list(places.values())) > 1
    return next(iter(parts)) if is_mixed and len(parts) >= _LEAST_JOINED else None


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


def _first_votes(labels: Iterable[str], separator: str) -> str | None:
    """Votes repeat a class, and in more patterns than one-hot codes have. Pairs may be genotypes, such as A|A."""
    parts = {label: _parts(label.strip("[]"), separator) for label in labels if label.count(separator) > 1}
    repeating = [label for label, own in parts.items() if len(set(own)) < len(own)]
    are_votes = len(repeating) > max(len(parts) / 2, *map(len, parts.values()), 0)
    return repeating[0] if are_votes else None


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


MISSING = -1  # no label, or no answer
UNSURE = -2  # a checker's "?"
_UNKNOWN = -3  # a value that is no class; it never leaves this module

# Labels look continuous if they are numbers with fractions, and have more values than a scale of ratings would.
_MOST_FRACTIONAL_CLASSES = 20
# They look like IDs if most values occur once, and there are more values than a small trial table would have.
_MOST_SINGLETON_CLASSES = 10
_MOST_SPELLINGS = 50 * MAX_CLASSES  # more distinct labels are refused without being read
# By their highest grade: a short scale may well start at -1, and a long one starts at 0.
_SHORT_SCALE = 2
_LONG_SCALE = 5
_LABEL_ARGUMENTS = ("y", "y_true", "y_pred", "true_labels")


def per_row(name: str, values: Any, rows: int | None = None) -> np.ndarray:
    """One value for each row, as an array."""
    if values is None or isinstance(values, str):
        raise InputError(f"{name} must hold one value for each row, not {quoted(values)}.")
    if isinstance(values, SeveralTags):
        raise InputError(
            f"{name} has several tags a row, and this takes one label a row. Tags work in memory with estimate_noise, "
            "Review, NoiseAwareClassifier and evaluate. Or take one tag at a time, as tags.to_frame()[name]."
        )
    values = as_column(values)
    holds_labels = name in _LABEL_ARGUMENTS
    array = values if sparse.issparse(values) else _as_array(values)
    if holds_labels and array.ndim == 2 and array.shape[1] > 1 and array.shape[0] > 1:
        refuse_label_matrix(name, array)
    if sparse.issparse(array) or array.ndim == 0:
        raise InputError(f"{name} must hold one value for each row, as a list or array, not a {type(values).__name__}.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or rows not in (None, len(array)):
        wanted = "one value for each row" if rows is None else f"one value for each of the {rows:,} rows"
        raise InputError(f"{name} must hold {wanted}, but has shape {array.shape}.")
    if array.dtype == np.float16:  # which pandas cannot index
        return array.astype(float)
    return _checked_cells(name, array) if array.dtype.kind in "OVUS" else array


def _checked_cells(name: str, cells: np.ndarray) -> np.ndarray:
    """Objects, which must each be a single value. A blank label becomes None, and a source gets one spelling."""
    holds_labels = name in _LABEL_ARGUMENTS
    try:
        distinct = set(cells.tolist())
    except TypeError:
        distinct = None
    if holds_labels and any(isinstance(cell, COLLECTIONS) for cell in (cells if distinct is None else distinct)):
        return per_row(name, single_labels(name, cells.astype(object)).tolist())
    if distinct is None or cells.dtype.kind == "V":
        raise InputError(f"{name} must hold a single value for each row, such as a string, not lists or records.")
    check_unicode(name, distinct)
    if name == "by" and len({fold(as_text(cell)) for cell in distinct}) < len(distinct):
        return same_names(cells)
    blanks = [cell for cell in distinct if is_blank(cell)] if holds_labels else []
    if blanks:
        cells = cells.astype(object)
        cells[pd.Series(cells, dtype=object).isin(blanks).to_numpy()] = None
    return cells


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, list | tuple):
        array = np.asarray(values)
    elif _is_rectangle(values):
        array = np.array(pd.DataFrame(values))
    else:  # going through pandas keeps a list of strings and NaN from becoming all strings
        with refusing("A list must hold plain values", NOT_NUMBERS):
            array = np.asarray(pd.Series(values))
    has_gaps = array.dtype.kind == "f" and array.ndim == 1 and np.isnan(array).any()
    return _whole_numbers_restored(values, array) if has_gaps else array


def _is_rectangle(values: list[Any] | tuple[Any, ...]) -> bool:
    def is_row(value: Any) -> bool:
        return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)

    return bool(values) and all(map(is_row, values)) and len(set(map(len, values))) == 1


def _whole_numbers_restored(values: Any, floats: np.ndarray) -> np.ndarray:
    """NumPy makes floats of whole numbers beside a gap, which merges those above 2^53."""
    if getattr(getattr(values, "dtype", None), "kind", None) == "f":
        return floats
    cells = np.array(values.to_pylist() if hasattr(values, "to_pylist") else list(values), dtype=object)
    gaps = np.isnan(floats)
    if gaps.all() or not all(isinstance(cell, Integral) for cell in cells[~gaps]):
        return floats
    cells[gaps] = None
    return cells


def is_blank(label: Any) -> bool:
    """Whether it is a string with nothing in it, which is a missing label as an empty cell is."""
    return isinstance(label, str | bytes) and not label.strip()


def encode_labels(y: Any, classes: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes that some row has, and each row's code. With named `classes`, all else is no label."""
    found, codes, _ = encode_with_notices(y, classes)
    return found, codes


def encode_with_notices(
    y: Any, classes: Any = None, *, may_be_one: bool = False
) -> tuple[np.ndarray, np.ndarray, list[Notice]]:
    """The same, and notices of the spellings that were merged and the values that are no label.

    With `may_be_one`, labels that are all the same have all of the named `classes`.

    >>> [part.tolist() for part in encode_with_notices(["yes", "no", "Yes.", None, "N/A"])[:2]]
    [['no', 'yes'], [1, 0, 1, -1, -1]]
    """
    codes, distinct = pd.factorize(per_row("y", y))
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    if classes is None and len(distinct) > _MOST_SPELLINGS:
        sorted_classes(distinct, counts)  # which refuses them
    names, notices = read_classes(dict(zip(distinct.tolist(), counts.tolist(), strict=True)), named_classes(classes))
    rows: Counter[Any] = Counter()
    for name, count in zip(names.values(), counts.tolist(), strict=True):
        rows[name] += count
    del rows[None]
    if may_be_one and len(rows) == 1:
        rows.update(dict.fromkeys(named_classes(classes) or (), 0))
    is_own = classes is None and len(rows) == len(distinct)
    kept = distinct if is_own else np.fromiter(rows, object)
    found = sorted_classes(kept, np.array(list(rows.values())), are_named=classes is not None)
    places = {name: code for code, name in enumerate(found.tolist())}
    return found, _recoded(codes, [places.get(name, MISSING) for name in names.values()]).astype(np.int16), notices


def named_classes(classes: Any) -> list[Any] | None:
    """The argument `classes`, in the order given."""
    if classes is None:
        return None
    if isinstance(classes, str) or not np.iterable(classes):
        raise InputError(f"classes must be a list of the classes, not {quoted(classes)}.")
    return per_row("classes", list(classes)).tolist()


def grades_from_minus_one(labels: Any) -> list[Any] | None:
    """The classes of ordered labels in which -1 is the lowest grade, and not a marker. None for any other labels.

    >>> grades_from_minus_one([2, -1, 0, 1]), grades_from_minus_one([2, -1, 3, 1])
    ([-1, 0, 1, 2], None)
    """
    distinct = pd.factorize(per_row("y", labels))[1]
    numbers = as_numbers(pd.Series([label_key(label) for label in distinct.tolist()], dtype=object))
    grades, firsts = np.unique(numbers[np.isfinite(numbers)], return_index=True)
    if grades[:2].tolist() != [-1, 0] or grades[-1] >= _LONG_SCALE:
        return None
    if grades[-1] > _SHORT_SCALE:
        raise InputError(
            f'The label -1 may be the lowest grade, or may mean "no grade". To say which, {NAME_THE_CLASSES}.'
        )
    return [label_key(one) if isinstance(one, str) else one for one in distinct[np.isfinite(numbers)][firsts].tolist()]


def shared_classes(
    labels: np.ndarray, predictions: Iterable[np.ndarray], classes: Any = None
) -> tuple[list[Any], list[Notice]]:
    """The classes in labels and predictions together, however few and in no order, and notices of the labels.

    >>> shared_classes(np.array([0, 1, 1]), [np.array([0, -1, 1])])[0]
    [0, 1]
    """
    codes, distinct = pd.factorize(labels)
    counts = dict(zip(distinct.tolist(), np.bincount(codes[codes >= 0]).tolist(), strict=True))
    predicted = {label for values in predictions for label in pd.factorize(values)[1].tolist()}
    if classes is None and len(counts) + len(predicted) > _MOST_SPELLINGS:
        return list({*counts, *predicted}), []  # too many to be classes
    names, notices = read_classes(counts, named_classes(classes), predicted=predicted)
    return named_classes(classes) or list(set(names.values()) - {None}), notices


def in_order(labels: np.ndarray) -> np.ndarray:
    """Distinct labels, sorted, in a type of NumPy's own if one holds them exactly."""
    if labels.dtype == object and not all(isinstance(value, str) for value in labels):
        if any(isinstance(value, str) for value in labels):
            raise InputError(f"The labels mix text and other values ({listed(labels)}). Convert them to one type.")
        native = np.array(labels.tolist())
        labels = native if native.tolist() == labels.tolist() else labels
    try:
        return np.sort(labels)
    except (TypeError, ValueError):
        raise InputError(f"The labels ({listed(labels)}) cannot be put in order. Convert them to strings.") from None


def sorted_classes(distinct: np.ndarray, counts: np.ndarray, *, are_named: bool = False) -> np.ndarray:
    """The distinct labels in order, after checking that they are classes, unless the user has named them."""
    if distinct.dtype.kind in "OU" and not are_named:
        check_not_joined(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
    classes = in_order(distinct)
    if classes.dtype.kind == "c":
        raise InputError(f"Complex data not supported: the labels are {listed(classes)}. Convert them to strings.")
    if len(distinct) < 2:
        held = f"only one class, {listed(distinct)}" if len(distinct) else "no value"
        way_out = f" To audit or review a batch with one verdict, {NAME_THE_CLASSES}." if len(distinct) else ""
        raise InputError(
            f"The labels hold {held}. Give rows of two or more. An empty label counts as missing.{way_out}"
        )
    looks_continuous = len(classes) > _MOST_FRACTIONAL_CLASSES and _are_fractional(classes)
    looks_like_ids = len(distinct) > _MOST_SINGLETON_CLASSES and np.median(counts) < 2
    if (looks_continuous or looks_like_ids) and not are_named:
        raise InputError(
            f"The label has {len(distinct):,} distinct values in {counts.sum():,} rows ({listed(distinct, 3)}), so it "
            "looks continuous or like an ID. Name the column of classes, or bin the values into classes. If some of "
            f"the values are no labels, {NAME_THE_CLASSES}."
        )
    if len(distinct) > MAX_CLASSES:
        raise InputError(f"{len(distinct):,} classes are past the limit of {MAX_CLASSES:,}. Merge the rare ones.")
    return classes


def _are_fractional(labels: np.ndarray) -> bool:
    numbers = as_numbers(pd.Series(labels)) if labels.dtype.kind in "fOU" else np.zeros(1)
    return bool(np.isfinite(numbers).all() and (numbers % 1 != 0).any())


def codes_of(
    name: str, values: Any, classes: np.ndarray, also: dict[str, int] | None = None, way_out: str = ""
) -> np.ndarray:
    """Codes of values that must be known classes in any spelling, missing, a marker such as NA, or a word in `also`."""
    array = per_row(name, values)
    codes = _looked_up(array, classes, also or {})
    unknown = np.flatnonzero(codes == _UNKNOWN)
    if len(unknown):
        (value,) = array[unknown[:1]].tolist()
        check_not_joined(dict.fromkeys([*classes.tolist(), value], 1))
        raise InputError(
            f"{name} has {quoted(value)} at ",
            Position(int(unknown[0])),
            f", which is not a class. The nearest is {quoted(nearest(value, classes.tolist()))}.{way_out}",
        )
    return codes


def codes_among(name: str, values: Any, classes: np.ndarray) -> np.ndarray:
    """Codes of labels whose classes the user has named, so that anything else is missing."""
    codes, distinct = pd.factorize(per_row(name, values))
    names = named_among(distinct.tolist(), classes.tolist()).values()
    places = {label: code for code, label in enumerate(classes.tolist())}
    return _recoded(codes, [places.get(label, MISSING) for label in names])


def positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Codes of labels that must all be known classes, with none missing."""
    codes = _looked_up(labels.ravel(), classes, {}).reshape(labels.shape)
    if (codes < 0).any():
        raise InputError(f"Label {listed(labels[codes < 0][:1])} is not one of the classes {listed(classes)}.")
    return codes


def _looked_up(values: np.ndarray, classes: np.ndarray, also: Mapping[str, int]) -> np.ndarray:
    """Each value's code, MISSING or _UNKNOWN. A class wins over a word in `also` that is spelled the same."""
    known = {label: code for code, label in enumerate(classes.tolist())}
    if also:
        taken = set(map(label_key, known))
        known |= {word: code for word, code in also.items() if word not in taken}
    codes, distinct = pd.factorize(values)
    cells = distinct.tolist()
    found = np.array([known.get(cell, _UNKNOWN) for cell in cells], int)
    if (found == _UNKNOWN).any() and len(cells) <= _MOST_SPELLINGS:
        names, is_unknown = match_labels(cells, known)
        respelled = np.where(is_unknown & ~are_markers(cells), _UNKNOWN, [known.get(name, MISSING) for name in names])
        found = np.where(found == _UNKNOWN, respelled, found)
    return _recoded(codes, found.tolist())


def _recoded(codes: np.ndarray, new_codes: list[int]) -> np.ndarray:
    """From the codes of `pd.factorize`, whose -1 for a missing value picks the last entry."""
    return np.array([*new_codes, MISSING])[codes]


def answer_codes(true_labels: Any, classes: np.ndarray, way_out: str = "") -> np.ndarray:
    """Codes of checked labels, where "other", for none of the classes, is one past the last class."""
    return codes_of("true_labels", true_labels, classes, {"?": UNSURE, "other": len(classes)}, way_out)


def trusted_mask(trusted_labels: Any, classes: np.ndarray) -> np.ndarray:
    """For each class, whether it is the one trusted label or among the several."""
    several = np.iterable(trusted_labels) and not isinstance(trusted_labels, str | bytes)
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
        code = int(codes_of("pos_label", [pos_label], classes)[0])
        if code != MISSING:
            return code
    if classes.tolist() in ([0, 1], [-1, 1]):
        return 1
    raise InputError(f"Say which of {listed(classes)} is the positive class, with ", Argument("pos_label"), ".")


def by_class_names(scores: Any, classes: np.ndarray) -> Any:
    """A data frame whose columns are named after the classes, in the classes' order; anything else as it is."""
    scores = in_pandas(scores)
    names = [str(label) for label in classes.tolist()]
    is_named = isinstance(scores, pd.DataFrame) and sorted(map(str, scores.columns)) == sorted(names)
    return scores.rename(columns=str)[names] if is_named else scores
