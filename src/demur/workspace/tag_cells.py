"""Corrected tags as their table writes them: with its separator, order and letter case, in its lists or its columns."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.lists import is_written_list
from demur._core.cells.relabelling import Relabelling, Spelling, Spellings
from demur._core.cells.spellings import distinct_texts, escape, match_labels
from demur._core.labels import COLLECTIONS
from demur._core.tags import SEPARATOR, Tags, bits_of
from demur.tables.tag_columns import marks_in, tags_listed
from demur.workspace.vocabulary import TagVocabulary

_NO_AND_YES = (("0", "1"), ("0.0", "1.0"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("", "x"))


def respelled(relabelling: Relabelling, given: Tags, columns: Mapping[str, pd.Series]) -> tuple[Relabelling, Spellings]:
    """With a cell for each changed row, and the cells for the first of the `columns`, which hold the `given` tags.

    Rows with the same tags may differ in what they keep, so each changed row gets a label of its own.
    """
    vocabulary = TagVocabulary(given.names.tolist())
    rows = relabelling.changed.tolist()
    new = bits_of(list(map(vocabulary.code, relabelling.labels)), len(given.names))
    keys = np.array(list(map(str, rows)), dtype=object)
    texts = {name: pd.Series(map(_text_of, cells), dtype=object) for name, cells in columns.items()}
    first = next(iter(texts.values()))
    if in_columns(given, list(columns)):
        cells = _in_columns(list(texts.values()), given.values, rows, new)
    else:
        column = _Column(first, given)
        cells = [[column.cell(row, tags) for row, tags in zip(rows, new, strict=True)]]
    own, *others = (dict(zip(keys, spellings, strict=True)) for spellings in cells)
    twins = dict(zip(list(columns)[1:], others, strict=True))
    return replace(relabelling, labels=keys, twins=twins, given=given.texts() if twins else None), own


def in_columns(given: Tags, columns: Sequence[str]) -> bool:
    """Whether the table has a column for each tag."""
    return len(columns) > 1 or (len(given.names) == 1 and not match_labels(columns, given.names)[1][0])


def _text_of(cell: object) -> str:
    if isinstance(cell, COLLECTIONS):
        return json.dumps(list(map(as_text, cell)), ensure_ascii=False)
    return as_text(cell)


def _in_columns(columns: list[pd.Series], old: np.ndarray, rows: list[int], new: np.ndarray) -> list[list[Spelling]]:
    """A cell that need not change stays. A column that lacks a yes or a no takes it from the other columns."""
    cells = np.column_stack(columns)
    usual = _no_and_yes(cells.ravel(), old.ravel())
    spellings = []
    for texts, was, now in zip(cells.T, old.T, new.T, strict=True):
        example = int((texts != "").argmax())
        marks = [
            Spelling(int((texts == text).argmax()), text) if (was == mark).any() else Spelling(example, text, (text,))
            for mark, text in enumerate(_no_and_yes(texts, was, usual))
        ]
        spellings.append(
            [
                Spelling(row, texts[row]) if has == was[row] else marks[has]
                for row, has in zip(rows, now.tolist(), strict=True)
            ]
        )
    return spellings


def _no_and_yes(texts: np.ndarray, are_yes: np.ndarray, otherwise: Sequence[str] = ()) -> list[str]:
    """The commonest spelling of each, or for one that is lacking, what goes with the other."""
    found = [Counter(texts[are_yes == mark]).most_common(1) for mark in (False, True)]
    mark = int(bool(found[1]))
    text = found[mark][0][0]
    pair = next((pair for pair in _NO_AND_YES if pair[mark] == text.casefold()), _NO_AND_YES[0])
    case = str.upper if text.isupper() else str.title if text.istitle() else str
    return [own[0][0] if own else spare for own, spare in zip(found, otherwise or map(case, pair), strict=True)]


class _Form(NamedTuple):
    """What stands before, between and after the tags in a cell."""

    opening: str
    between: str
    closing: str

    def filled(self, parts: Sequence[str]) -> str:
        if parts:
            return self.opening + self.between.join(parts) + self.closing
        return self.opening.rstrip("'\" ") + self.closing.lstrip("'\" ") if self.opening else ""


class _Column:
    """One that lists each row's tags, or has a vector with a mark for each tag."""

    def __init__(self, cells: pd.Series, given: Tags) -> None:
        self._given = given
        self._codes, self._texts = distinct_texts(cells)
        self._counts = np.bincount(self._codes)
        self._marks = marks_in(self._texts)
        self._parts = [tags_listed(text, given.separator) for text in self._texts]
        words = Counter[str]()
        for parts, count in zip(self._parts, self._counts.tolist(), strict=True):
            words.update(dict.fromkeys(parts, count))
        places = pd.Index(given.names).get_indexer(match_labels(list(words), given.names)[0])
        self._place = dict(zip(words, places.tolist(), strict=True))  # -1 for a value that is no tag
        self._word = {self._place[word]: word for word, _ in reversed(words.most_common())}
        orders = ([self._place[part] for part in parts if self._place[part] >= 0] for parts in self._parts)
        self._precedes = Counter(pair for order in orders for pair in combinations(order, 2))
        self._is_sorted = all(first <= second for first, second in self._precedes)
        self._starts = {text[:1] for text in self._texts}
        self._form = self._usual_form()
        self._fullest = int(np.array(list(map(len, self._parts)))[self._codes].argmax())
        bare = np.flatnonzero([not parts for parts in self._parts])
        self._bare = int((self._codes == bare[self._counts[bare].argmax()]).argmax()) if len(bare) else None

    def cell(self, row: int, tags: np.ndarray) -> Spelling:
        if self._marks is not None:
            parts = [self._marks[has] for has in tags.tolist()]
        else:
            parts = self._edited(self._parts[self._codes[row]], np.flatnonzero(tags).tolist())
        if not parts and self._bare is not None:
            return Spelling(self._bare, self._texts[self._codes[self._bare]])
        text = self._form.filled(parts)
        if tags_listed(text, self._given.separator or self._form.between.strip() or None) != parts:
            text = json.dumps(parts, ensure_ascii=False)
        return Spelling(self._fullest, text if text[:1] in self._starts else escape(text), tuple(parts))

    def _edited(self, old: list[str], tags: list[int]) -> list[str]:
        """What the row keeps stays as it is, and a new tag goes where the table usually has it."""
        parts = [part for part in old if self._place[part] in (-1, *tags)]
        for tag in sorted(set(tags) - set(map(self._place.__getitem__, parts))):
            word = self._word.get(tag, self._given.names[tag])
            self._place[word] = tag
            later = (at for at, part in enumerate(parts) if self._goes_before(tag, self._place[part]))
            parts.insert(next(later, len(parts)), word)
        return parts

    def _goes_before(self, tag: int, other: int) -> bool:
        return tag < other if self._is_sorted else self._precedes[tag, other] > self._precedes[other, tag]

    def _usual_form(self) -> _Form:
        forms = Counter[_Form]()
        for text, parts, count in zip(self._texts, self._parts, self._counts.tolist(), strict=True):
            # The tags of a record, such as Label Studio's, start after its key.
            pattern = r"((?:\{.*?\[)?.*?)" + "(.+?)".join(map(re.escape, parts)) + "(.*)"
            if parts and (found := re.fullmatch(pattern, text.strip(), re.DOTALL)):
                opening, *between, closing = found.groups()
                forms[_Form(opening, "".join(between[:1]), closing)] += count
        form = max(forms, key=lambda one: (bool(one.between), forms[one]), default=_Form("", "", ""))
        if form.between:
            return form
        quote = form.opening[-1:] if form.opening.endswith(("'", '"')) else ""
        is_list = is_written_list(form.filled(["a"]))
        return form._replace(between=f"{quote}, {quote}" if is_list else self._given.separator or SEPARATOR)
