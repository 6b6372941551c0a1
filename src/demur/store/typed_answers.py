"""Answers as a spreadsheet hands them back, which may not be as they were typed: 1.10 becomes 1.1, and 1-2 a date."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from demur._core.cells.escaping import escape, unescape
from demur._core.cells.spellings import fold, match_answers, match_labels
from demur._core.errors import Notice, listed
from demur.store.cell_likeness import number_readings

_TRUE = ("verdadero", "vero", "waar", "prawda", "verdadeiro", "sant", "sand", "sann", "tosi", "pravda", "igaz")
_FALSE = ("falso", "onwaar", "fałsz", "falskt", "falsk", "usann", "epätosi", "nepravda", "hamis")
_IN_ENGLISH = dict.fromkeys((*_TRUE, "истина", "doğru"), "true") | dict.fromkeys((*_FALSE, "ложь", "yanliş"), "false")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|march|april|june|july)"
_DATE_OR_TIME = re.compile(rf"\d{{1,4}}(?:[-/:]\d{{1,4}}){{1,2}}|{_MONTH}[- ]?\d{{1,4}}|\d{{1,2}}[- ]?{_MONTH}")
_LONG_CODE = re.compile(r"\d{12,}|\d+e\d+")  # saved in scientific notation, with six digits or fewer
_SPARE_ZEROS = re.compile(r"[+-]?(?:0\d+|\d+\.\d*0)")  # which a spreadsheet drops from a number
_MOST_MARKS = 20  # bounds the spellings that are tried for a cell
_SURE_DIGITS = 14  # a spreadsheet keeps 15, and may round the last


class Typed(NamedTuple):
    """`marks` counts the ! after an answer, which keep it text and say that it is meant."""

    answer: str | None
    marks: int


def read_answers(cells: Iterable[str], classes: Sequence[str]) -> list[Typed]:
    """The answer is None for a cell that is empty or names no class."""
    cells = list(cells)
    spellings = {cell: _spellings(cell) for cell in set(cells)}
    tried = list({text for texts in spellings.values() for text, _ in texts})
    meaning = dict(zip(tried, match_answers(tried, classes)[0], strict=True))
    fits = {
        cell: [Typed(meaning[text], marks) for text, marks in texts if meaning[text] is not None]
        for cell, texts in spellings.items()
    }
    return [next(iter(fits[cell]), Typed(None, 0)) for cell in cells]


def _spellings(cell: str) -> list[tuple[str, int]]:
    """What the cell may stand for, the most literal first, and the marks that were taken off. A class may end in !."""
    text = cell.strip()
    ending = min(len(text) - len(text.rstrip("!")), _MOST_MARKS)
    spellings = [(text[: len(text) - marks], marks) for marks in range(ending + 1)]
    if text.startswith("'"):  # the spreadsheets' own sign for text
        spellings += [(spelling[1:], marks + 1) for spelling, marks in spellings]
    return [*spellings, (_IN_ENGLISH.get(fold(text), ""), 0)]


def twins(classes: Sequence[str]) -> dict[str, set[str]]:
    """For each class that a spreadsheet takes for the same number or date as others, those others.

    >>> twins(["1.1", "1.2", "1.10"])
    {'1.1': {'1.10'}, '1.10': {'1.1'}}
    """
    by_value = defaultdict(list)
    for name in classes:
        for value in _values(fold(name)):
            by_value[value].append(name)
    found: dict[str, set[str]] = {}
    for names in by_value.values():
        for name in names if len(names) > 1 else ():
            found.setdefault(name, set()).update(set(names) - {name})
    return found


def exposed(classes: Sequence[str]) -> list[str]:
    """The classes that cannot be recognised once a spreadsheet has read them from a CSV file."""
    merged = twins(classes)

    def is_lost(text: str) -> bool:
        is_formula = escape(text) != text and len(text) > 1 and not number_readings(text)
        return bool(is_formula or _DATE_OR_TIME.fullmatch(text) or _LONG_CODE.fullmatch(text))

    return [name for name in classes if name in merged or is_lost(fold(name))]


def exposure_notices(classes: Sequence[str]) -> tuple[Notice, ...]:
    names = exposed(classes)
    if not names:
        return ()
    message = (
        f"A spreadsheet takes classes such as {listed(names, 4)} for numbers, dates or formulas, and rewrites them in "
        "check.csv. Fill in check.xlsx, whose cells stay text."
    )
    return (Notice("classes_rewritten", message),)


def doubtful(
    *,
    cells: np.ndarray,
    answers: Sequence[Typed],
    is_text: np.ndarray | None,
    labels: Sequence[tuple[str, str]],
    classes: Sequence[str],
) -> np.ndarray:
    """Which of a sheet's answers may have been typed as another class.

    `is_text` is the type of each cell, where the file has types. `labels` has each line's given label as it was issued
    and as it was found, or nothing if the sheet lacks that column.
    """
    others = twins(classes)
    at_risk = np.array([one.answer in others and not one.marks for one in answers], bool)
    if not at_risk.any():
        return at_risk
    given = match_labels([unescape(issued) for issued, _ in labels], classes)[0].tolist()
    rewritten = {
        fold(found)
        for name, (issued, found) in zip(given, labels, strict=True)
        if name in others and fold(found) != fold(issued) and _values(fold(found)) & _values(fold(issued))
    }
    has_its_zeros = np.array(
        [bool(_SPARE_ZEROS.fullmatch(text)) and text not in rewritten for text in map(fold, cells)]
    )
    at_risk &= ~has_its_zeros
    if rewritten:
        return at_risk
    if is_text is not None:
        return at_risk & ~is_text

    # A CSV file must show that its cells stayed text: by twins that are still apart among the answers, or among the
    # given labels with no row answered as its label's twin.
    answered = {one.answer for one in answers if not one.marks}
    crossed = any(one.answer in others.get(name, ()) for name, one in zip(given, answers, strict=False))
    apart = answered if crossed else answered | set(given)
    return at_risk & np.array([not others.get(one.answer or "", set()) <= apart for one in answers], bool)


def _values(text: str) -> set[object]:
    """What a spreadsheet may make of a folded text, in one country or another."""
    if _DATE_OR_TIME.fullmatch(text):
        parts = [part.lstrip("0") if part.isdigit() else part[:3] for part in re.findall(r"\d+|[a-z]+", text)]
        return {(":" in text, *parts)}
    if text.isdecimal() and len(text.lstrip("0")) > _SURE_DIGITS:
        return {(text.lstrip("0")[:_SURE_DIGITS], len(text.lstrip("0")))}
    accounting = re.sub(r"^\((.*)\)$", r"-\1", text)
    return {f"{value:.{_SURE_DIGITS}g}" for value, _ in number_readings(accounting)}
