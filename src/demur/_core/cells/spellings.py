"""Class names from the cells of a file, however they were typed."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from demur._core.cells.escaping import unescape
from demur._core.cells.kinds import as_text
from demur._core.cells.parsing import GAPS
from demur._core.errors import InputError, Notice, listed

_WHOLE = re.compile(r"([+-]?\d+)[.,](?:0|00|0{4,})")  # 1,000 may be a thousand
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?")


def read_labels(cells: Iterable[Any]) -> tuple[np.ndarray, list[Notice]]:
    """Class names as strings, None for an empty cell, and notices. A class takes its commonest spelling.

    >>> read_labels(["Yes", "yes ", "yes", "", 1.0])[0].tolist()
    ['yes', 'yes', 'yes', None, '1']
    """
    codes, written = _distinct(cells)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in zip(written, np.bincount(codes), strict=True):
        spellings[fold(cell)][cell] += count
    spellings.pop("", None)
    names = {key: _commonest(counts) for key, counts in spellings.items()}
    notices = []
    if merged := [
        f"{listed(sorted(spellings[key]))} as {names[key]!r}" for key in sorted(names) if len(spellings[key]) > 1
    ]:
        shown = "; ".join(merged[:6]) + (f"; and {len(merged) - 6:,} more" if len(merged) > 6 else "")
        notices.append(
            Notice(
                "label_spellings", f"Spellings were read as one class: {shown}. Rename any that are different classes."
            )
        )
    if gaps := sorted(name for key, name in names.items() if key in GAPS and not (key == "-" and "+" in names)):
        notices.append(
            Notice(
                "label_like_gap",
                f"Read as a class: {listed(gaps)}. If it means that there is no label, empty the cell.",
            )
        )
    return np.array([names.get(fold(cell)) for cell in written], object)[codes], notices


def match_labels(values: Iterable[Any], classes: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The class that each value names (None if it is empty or unknown), and a mask of the unknown values.

    >>> [part.tolist() for part in match_labels(["YES", "", "'+1", "yse"], ["+1", "yes"])]
    [['yes', None, '+1', None], [False, False, False, True]]
    """
    classes = list(classes)
    forms = (as_text, fold, _after_excel)
    known: dict[tuple[Any, Any], list[Any]] = defaultdict(list)
    for name in classes:
        for form in forms:
            known[form, form(as_text(name))].append(name)
    codes, written = _distinct(values)
    matched = np.full(len(written), None)
    for at, cell in enumerate(written):
        matched[at] = next((fits[0] for form in forms if len(fits := known[form, form(cell)]) == 1), None)
    unknown = pd.isna(matched) & np.array([bool(fold(cell)) for cell in written], bool)
    return matched[codes], unknown[codes]


def match_label(value: Any, classes: Iterable[Any], *, source: str) -> Any:
    """The class that one value names, or an error with the nearest. `source` says where it was typed."""
    classes = list(classes)
    matched = match_labels([value], classes)[0][0]
    if matched is None:
        raise InputError(
            f"{source} is {as_text(value)!r}, which is not a class. Did you mean "
            f"{as_text(nearest(value, classes))!r}? The classes are {listed(classes)}."
        )
    return matched


def match_answers(values: Iterable[Any], classes: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Like `match_labels`, for a checker, who may also answer `?` or `other`. A class of that name goes first."""
    values = list(values)
    (matched, unknown), (word, neither) = match_labels(values, classes), match_labels(values, ["?", "other"])
    return np.where(unknown, word, matched), unknown & neither


def not_an_answer(source: str, value: Any, classes: list[Any]) -> str:
    """The message for a value that `match_answers` does not know."""
    return (
        f"{source} is {as_text(value)[:60]!r}, which is not a class. The nearest is "
        f"{as_text(nearest(value, classes))!r}. Answer with one of {listed(classes)}, with ? if you cannot tell, or "
        "with other for none of the classes."
    )


def nearest(value: Any, names: Iterable[Any]) -> Any:
    """The name that is spelled most like the value."""
    typed = fold(as_text(value))[:200]
    return max(names, key=lambda name: difflib.SequenceMatcher(None, fold(as_text(name))[:200], typed).ratio())


def fold(text: str) -> str:
    """What the spellings of one name have in common.

    >>> fold(" Yes"), fold("+1,0")
    ('yes', '1')
    """
    return re.sub(r"^\+(?=\d+$)", "", _tidy(text).replace("\u2212", "-")).casefold()


def _tidy(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", unescape(text.strip())).split())
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _after_excel(text: str) -> str | Decimal:
    """Excel saves 007 as 7, 0.5 as 0,5 in some countries, and true in its own language. Keyboards add wide forms."""
    text = fold(unicodedata.normalize("NFKC", text))
    if _NUMBER.fullmatch(text) and not re.search(r",\d{3}$", text):
        return Decimal(text.replace(",", "."))
    return {"wahr": "true", "falsch": "false", "vrai": "true", "faux": "false"}.get(text, text)


def _commonest(spellings: Counter[str]) -> str:
    counts: Counter[str] = Counter()
    for cell, count in spellings.items():
        counts[_tidy(cell)] += count
    return min(counts, key=lambda name: (-counts[name], len(name), name))


def _distinct(cells: Iterable[Any]) -> tuple[np.ndarray, list[str]]:
    if isinstance(cells, pd.Series) and isinstance(cells.dtype, pd.StringDtype):
        codes, written = pd.factorize(cells.fillna(""))
    else:
        codes, written = pd.factorize(np.array([as_text(cell) for cell in cells], object))
    return codes, written.tolist()
