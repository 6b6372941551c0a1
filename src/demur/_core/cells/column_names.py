"""Columns by name, forgiving case and outer spaces."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from demur._core import limits
from demur._core.cells.spellings import nearest, unescape
from demur._core.errors import InputError, briefly, listed


def has_names(row: Sequence[str], names: Collection[str]) -> bool:
    return not names or set(map(_key, names)) <= set(map(_key, row))


def is_among(names: Iterable[str]) -> Callable[[str], bool]:
    """`has_names` for one name at a time, without going through all these names again."""
    keys = set(map(_key, names))
    return lambda name: _key(name) in keys


def check_width(columns: int) -> None:
    if columns > limits.MAX_COLUMNS:
        raise InputError(f"{columns:,} columns are past the limit of {limits.MAX_COLUMNS:,}. Keep fewer columns.")


def check_names(names: list[str]) -> list[str]:
    check_width(len(names))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"More than one column is called {listed(map(briefly, repeated))}. Give each a name of its own."
        )
    return names


def find_columns(wanted: Collection[str], names: Sequence[str]) -> dict[str, str]:
    """Each wanted name's column, forgiving case and outer spaces where that leaves one choice."""
    exact = set(names)
    loose: dict[str, list[str]] = {}
    for name in names:
        loose.setdefault(_key(name), []).append(name)
    fits = {name: [name] if name in exact else loose.get(_key(name), []) for name in wanted}
    missing = [name for name in fits if not fits[name]]
    if missing:
        raise InputError(
            f"There is no column {listed(missing)}. The nearest to {missing[0]!r} is "
            f"{briefly(nearest(missing[0], names))!r}; the header has {listed(map(briefly, names))}."
        )
    for name, columns in fits.items():
        if len(columns) > 1:
            raise InputError(f"{name!r} could be any of the columns {listed(columns)}. Spell it exactly.")
    return {name: columns[0] for name, columns in fits.items()}


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", unescape(name.strip())).casefold()
