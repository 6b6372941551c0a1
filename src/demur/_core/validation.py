"""Checks of the arguments that several functions share."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from functools import wraps
from numbers import Integral, Real
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from demur._core.errors import Argument, InputError, InputTypeError, listed, quoted
from demur._core.frames import Method, as_column
from demur._core.text import shortened

# Whether two arguments go together is seen in the greatest rank correlation between their columns.
_ROWS_COMPARED = 5_000
_COLUMNS_COMPARED = 100
_WITHIN_CHANCE = 4  # standard errors
_BEYOND_CHANCE = 6


@runtime_checkable
class _EstimatedShares(Protocol):
    """What `estimate_shares` returns."""

    @property
    def classes(self) -> np.ndarray: ...

    @property
    def value(self) -> np.ndarray: ...


PerClass = Mapping[Any, float] | ArrayLike
Shares = PerClass | _EstimatedShares

NOT_NUMBERS = (ValueError, TypeError, OverflowError)  # what making floats of something else can raise
LEAST_CONFIDENCE = 0.5
MOST_CONFIDENCE = 0.999
_LONGEST_COMPLAINT = 500  # characters of another library's message, which may print the whole input
_SUM_TOLERANCE = 1e-6  # lets shares in single precision sum to 1


def check_share(name: str, value: Any) -> float:
    """An argument that must lie strictly between 0 and 1."""
    is_number = isinstance(value, Real | Decimal) or (isinstance(value, np.ndarray) and value.shape == ())
    if not is_number or not 0 < value < 1:
        raise InputError(f"{name} must be a number between 0 and 1, not {quoted(value)}.")
    return float(value)


def check_confidence(confidence: Any) -> float:
    """The level of an interval. Beyond these ends, the draws behind an interval are too few to place it."""
    if not LEAST_CONFIDENCE <= check_share("confidence", confidence) <= MOST_CONFIDENCE:
        raise InputError(f"confidence must be from {LEAST_CONFIDENCE} to {MOST_CONFIDENCE}, not {confidence!r}.")
    return float(confidence)


def check_flag(name: str, value: Any) -> bool:
    """Anything else, such as "no", would pass for true."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(Argument(name), f" must be True or False, not {value!r}.")
    return bool(value)


def check_count(name: str, value: Any) -> int:
    """An argument that is a number of rows."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of rows, 1 or more, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, *, above_zero: bool = False, otherwise: str = "") -> float:
    """An argument that must be a finite number that is not negative. `otherwise` names its other allowed values."""
    if isinstance(value, Real) and np.isfinite(float(value)):
        number = float(value)
        if number > 0 or (number == 0 and not above_zero):
            return number
    allowed = "above 0" if above_zero else "from 0 up"
    raise InputError(Argument(name), f" must be {otherwise}a number {allowed}, not {quoted(value)}.")


@contextmanager
def refusing(rule: str, kinds: tuple[type[Exception], ...] = (ValueError,)) -> Iterator[None]:
    """Turn a library's complaint about input into an InputError that states the rule."""
    try:
        yield
    except kinds as error:
        if isinstance(error, InputError):
            raise
        kind = InputTypeError if isinstance(error, TypeError) else InputError
        raise kind(f"{rule}. {shortened(str(error), _LONGEST_COMPLAINT)}") from error


def check_unicode(name: str, cells: Iterable[Any]) -> None:
    """Refuse a string that no file could hold, such as one that was cut in the middle of an emoji."""
    try:
        for cell in cells:
            if isinstance(cell, str) and not cell.isascii():
                cell.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{name} has {quoted(error.object)}, which is not valid Unicode. "
            'Mend such strings with text.encode(errors="replace").decode().'
        ) from None


def as_weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray:
    """Sample weights that sum to 1."""
    weights = checked_weights(sample_weight, rows)
    return weights / weights.sum()


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> np.ndarray:
    """Sample weights as given, or ones."""
    sample_weight = as_column(sample_weight)
    with refusing("sample_weight must be numbers", NOT_NUMBERS):
        weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight needs one number for each of {rows:,} rows, not shape {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError(Argument("sample_weight"), " must be finite and not negative, and not all zero.")
    return weights


def values_by_class(name: str, values: PerClass, classes: np.ndarray) -> np.ndarray:
    """One number per class, from a mapping or from a sequence in the classes' order."""
    if isinstance(values, Mapping):
        if set(values) != set(classes.tolist()):
            raise InputError(f"{name} must name the classes {listed(classes)}, not {listed(values)}.")
        values = [values[label] for label in classes.tolist()]
    with refusing(f"{name} must be numbers", NOT_NUMBERS):
        array = np.asarray(values, dtype=float)
    if array.shape != classes.shape:
        raise InputError(f"{name} needs one number for each of {listed(classes)}, not shape {array.shape}.")
    return array


def shares_by_class(name: str, shares: Shares, classes: np.ndarray) -> np.ndarray:
    """Like `values_by_class`, for positive shares that sum to 1."""
    if isinstance(shares, _EstimatedShares):
        shares = dict(zip(shares.classes.tolist(), shares.value.tolist(), strict=True))
    array = values_by_class(name, shares, classes)
    if not (array > 0).all() or abs(array.sum() - 1) > _SUM_TOLERANCE:
        raise InputError(f"{name} must be positive shares that sum to 1, not {array.tolist()}.")
    return array / array.sum()


def cost_matrix(classes: np.ndarray, error_costs: PerClass | None) -> np.ndarray:
    """Costs by true and predicted class, from such a matrix or from the cost of an error on each true class."""
    matrix = 1 - np.eye(len(classes))
    if isinstance(error_costs, Mapping):
        matrix *= values_by_class("error_costs", error_costs, classes)[:, None]
    elif error_costs is not None:
        if np.shape(error_costs) != matrix.shape:
            raise InputError(
                f"error_costs must map each of the classes {listed(classes)} to the cost of getting it wrong, or "
                f"be a matrix with a row for each true and a column for each predicted class, not {error_costs!r}."
            )
        matrix = np.asarray(error_costs, dtype=float)
    if not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise InputError(f"error_costs must be finite and not negative, not {error_costs!r}.")
    return matrix


def by_index(*names: str) -> Callable[[Method], Method]:
    """Make a function take these per-row arguments `aligned`. The first that is in pandas sets the rows' order."""

    def decorate(function: Method) -> Method:
        parameters = list(inspect.signature(function).parameters)
        assert set(names) <= set(parameters)

        @wraps(function)
        def call(*positional: Any, **keywords: Any) -> Any:
            leading = dict(zip(parameters, positional, strict=False))
            passed = leading | keywords
            matched = aligned({name: passed[name] for name in names if name in passed})
            return function(
                *(matched.get(name, value) for name, value in leading.items()),
                *positional[len(leading) :],
                **{name: matched.get(name, value) for name, value in keywords.items()},
            )

        return cast(Method, call)

    return decorate


def aligned(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The per-row arguments, with the rows of those in pandas in the order of the first one's index.

    An index of 0, 1, 2 and so on that cannot be matched says nothing, as after `reset_index`, and goes by position.
    `true_labels` may hold only the rows that were checked. Other lengths that differ are left for the caller to refuse.

    >>> aligned({"y": pd.Series([1, 2], ["a", "b"]), "by": pd.Series([20, 10], ["b", "a"])})["by"].tolist()
    [10, 20]
    """
    indexed = {name: one for name, one in arguments.items() if isinstance(one, pd.Series | pd.DataFrame)}
    matched = dict(arguments)
    first = next(iter(indexed), "")
    for name, values in indexed.items():
        index, own = indexed[first].index, values.index
        if own.equals(index) or _was_reset(values, index):
            continue
        is_among = own.is_unique and index.is_unique and own.nlevels == index.nlevels and own.isin(index).all()
        if len(own) != len(index):
            if name == "true_labels" and is_among and not _is_numbered(own):
                matched[name] = values.astype(object).reindex(index)
        elif is_among and not _was_reset(indexed[first], own):
            _check_may_reorder(arguments, first, name)
            matched[name] = values.reindex(index)
            _check_not_renumbered(first, name, indexed[first], by_position=values, by_index=matched[name])
        elif _is_numbered(index):
            first = name
        elif not _is_numbered(own):
            raise InputError(
                f"The index of {name} cannot be matched with that of {first}: it has other entries, or repeats some. "
                f"Give them one index, or pass {name}.to_numpy() if the rows are in the same order."
            )
    return matched


def _is_numbered(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _was_reset(table: pd.Series | pd.DataFrame, index: pd.Index) -> bool:
    """Whether `reset_index` has made a column of this very index."""
    name = "index" if index.name is None else index.name
    return isinstance(table, pd.DataFrame) and name in table.columns and np.array_equal(table[name], index)


def _check_may_reorder(arguments: Mapping[str, Any], first: str, second: str) -> None:
    """Two arguments have one index in two orders. An array, bare or just wrapped in pandas, could be in either."""
    are_named = any(_is_named(arguments[name]) for name in (first, second))
    for name, values in arguments.items():
        is_wrapped = name in (first, second) and _is_numbered(values.index) and are_named and not _is_named(values)
        if is_wrapped or isinstance(values, np.ndarray | list | tuple):
            raise InputError(
                f"{first} and {second} have the same index in different orders, and {name} has no index of its own to "
                "show which order it is in. Put them in one order, as with sort_index(), or pass arrays, as with "
                "to_numpy(), if the rows are in the same order already."
            )


def _check_not_renumbered(first: str, second: str, leading: Any, *, by_position: Any, by_index: Any) -> None:
    """A shuffled table gets the index 0, 1, 2 and so on from a scaler or `reset_index`. Only its values show that."""
    if not (_is_numbered(leading.index) or _is_numbered(by_position.index)):
        return
    ranks = _ranks(leading).T
    as_they_are, as_matched = (np.abs(ranks @ _ranks(one)).max(initial=0) for one in (by_position, by_index))
    if as_they_are > _BEYOND_CHANCE and as_matched < _WITHIN_CHANCE:
        raise InputError(
            f"{first} and {second} go together in the order that they are in, and not as their indexes say, so one "
            f"index may have been reset. Give them one index, or pass {second}.to_numpy() to keep that order."
        )


def _ranks(values: pd.Series | pd.DataFrame) -> np.ndarray:
    """Of a part of the table, scaled so that the product of two columns is their correlation in standard errors."""
    part = pd.DataFrame(values.iloc[:: 1 + len(values) // _ROWS_COMPARED])
    part = part.iloc[:, :: 1 + part.shape[1] // _COLUMNS_COMPARED].infer_objects()
    ranks = np.zeros(part.shape)
    for at, (_, cells) in enumerate(part.items()):
        ordered = cells.astype(float) if cells.dtype.kind in "biuf" else cells.astype(object).map(str)
        ranks[:, at] = pd.Series(np.asarray(ordered)).rank(na_option="top")
    return (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1) / len(part) ** 0.25


def _is_named(values: pd.Series | pd.DataFrame) -> bool:
    return values.name is not None if isinstance(values, pd.Series) else not _is_numbered(values.columns)
