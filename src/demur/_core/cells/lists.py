"""Cells that hold several values: real lists, lists written out as text, and values with a sign between them."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Position, quoted

LEVELS = " > "  # between those of a taxonomy

_SEPARATORS = ("|", ";", "\t", "\n", ",")  # a later one is likelier to be part of a name
_COLLECTIONS = (list, tuple, np.ndarray)
_WRITTEN = re.compile(r"(?:\[|\{|c?\()(.*)[])}]", re.DOTALL)  # as Python, NumPy, R and SQL write a list
_QUOTED = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_BEFORE_SPACE = r"""(?:[-+.\d]+|nan|None)(?=\s+(?:[-+.\d'"]|nan|None))"""  # NumPy writes no commas
_ELEMENT = re.compile(rf"\s*({_QUOTED}|{_BEFORE_SPACE}|[^,]+)")
_SIGN = re.compile(r"[^\w\s]+|[\t\n_]| and | ")
_MOST_SIGNS = 8  # that are tried, the commonest first
_LEAST_ALONE = 0.75  # of the joined texts, those whose parts all occur alone
_NULLS = ("None", "null", "NULL", "nan", "NaN")


def list_in(cell: Any, separator: str | None = None) -> list[Any]:
    """The values in a cell. An empty one has none.

    >>> list_in("['a, b' None 'c']"), list_in("{cat,dog}"), list_in("cat| dog", "|"), list_in("cat|dog")
    (['a, b', None, 'c'], ['cat', 'dog'], ['cat', 'dog'], ['cat|dog'])
    """
    if isinstance(cell, _COLLECTIONS):
        return cell.tolist() if isinstance(cell, np.ndarray) else list(cell)
    if not isinstance(cell, str):
        return [] if pd.isna(cell) is True else [cell]
    text = cell.strip()
    written = _WRITTEN.fullmatch(text)
    if written is None or separator is not None:
        return [part.strip() for part in (text.split(separator) if separator else [text]) if part.strip()]
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        return parsed if isinstance(parsed, list) else [parsed]
    return [_unquoted(element.strip()) for element in _ELEMENT.findall(written[1]) if element.strip()]


def signs_in(texts: Iterable[str]) -> list[str]:
    """Whatever may stand between the values in these texts. A space comes last, since it also pads the others."""
    counts = Counter(sign for text in texts for sign in dict.fromkeys(_SIGN.findall(text)))
    return sorted((sign for sign, _ in counts.most_common(_MOST_SIGNS)), key=lambda sign: sign == " ")


def joining_sign(texts: Collection[str], *, least: int) -> str | None:
    """A sign that joins, in at least so many of these distinct texts, words that are also texts by themselves.

    >>> joining_sign({"a", "b", "a / b"}, least=1), joining_sign({"cat/kitten", "cat", "dog"}, least=1)
    ('/', None)
    """
    for sign in signs_in(sorted(texts)):
        joined = [parts for text in texts if len(parts := list_in(text, sign)) > 1]
        of_others = sum(all(part in texts and not part.isdecimal() for part in parts) for parts in joined)
        if of_others >= max(least, _LEAST_ALONE * len(joined)):
            return sign
    return None


def _unquoted(element: str) -> str | None:
    if element.startswith(("'", '"')):
        with suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(element))
    return None if element in _NULLS else element


def sole_answer(text: str) -> str:
    """The answer in a list of one, or in Label Studio's JSON for a taxonomy or a rating. Any other text as it is.

    >>> sole_answer("['cat']"), sole_answer('[{"taxonomy": [["pet", "cat"]]}]'), sole_answer("[none]")
    ('cat', 'pet > cat', '[none]')
    """
    if not re.fullmatch(r"""\[(?:['"{].*)?\]""", text):
        return text
    match list_in(text):
        case []:
            return ""
        case [{"taxonomy": list(paths)}] if all(isinstance(path, list) for path in paths):
            answers = [LEVELS.join(map(str, path)) for path in paths]
            return answers[0] if len(answers) == 1 else json.dumps(answers, ensure_ascii=False)
        case [{"rating": answer}] | [str(answer)]:
            return str(answer)
    return text


def unpacked(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each value in a column of lists, the position of its cell, and the value itself.

    >>> [part.tolist() for part in unpacked(["cat;dog", None, "Health, Beauty"])]
    [[0, 0, 2], ['cat', 'dog', 'Health, Beauty']]
    """
    cells = list(cells)
    texts = {cell for cell in cells if isinstance(cell, str)}
    separator = next((sign for sign in _SEPARATORS if any(sign in text for text in texts)), None)
    if any(is_written_list(text.strip()) for text in texts):
        separator = None
    parsed = {text: list_in(text, separator) for text in texts}
    lists = [parsed[cell] if isinstance(cell, str) else list_in(cell) for cell in cells]
    positions = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    values = np.fromiter(chain.from_iterable(lists), object, len(positions))
    for at, value in enumerate(values):
        if isinstance(value, (*_COLLECTIONS, dict, set)):
            raise InputError(
                "The cell at ", Position(int(positions[at])), f" holds {quoted(value)}. List only plain values there."
            )
    return positions, values


def is_written_list(text: str) -> bool:
    """Unlike "[none]|cat|[none]", which starts and ends as one does."""
    return bool(_WRITTEN.fullmatch(text)) and not re.search(r"[])}]\s*[|;]|[|;]\s*[\[({]", text)
