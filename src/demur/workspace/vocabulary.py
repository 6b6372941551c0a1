"""What a checker may answer, and the one text that stands for each answer in the log, the sheets and the outputs.

With tags, all of a row's tags together are its label, so that the rest of a folder need not tell the two apart.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import distinct_texts, fold, match_answers, match_labels, not_an_answer
from demur._core.errors import InputError, briefly, listed
from demur._core.labels import MISSING, UNSURE
from demur._core.tags import NO_TAGS, SEPARATOR, answer_text, codes_of_bits, tag_code, tags_in

NO_CLASS = "other"

_MOST_TAGS_NAMED = 30
_SIGNS = re.compile("[|;,]")


@dataclass(frozen=True)
class Vocabulary:
    """One of these classes, "?" or "other". None stands for no answer."""

    classes: Sequence[str]

    noun = "class"
    has_tags = False

    @property
    def choices(self) -> list[str]:
        """What a list offers."""
        other = [NO_CLASS] if match_labels([NO_CLASS], self.classes)[0][0] is None else []
        return list(dict.fromkeys([*self.classes, "?", *other]))

    @property
    def hint(self) -> str:
        """How to answer, in words that read on from "with"."""
        other = ", or other for none of the classes" if NO_CLASS in self.choices[len(self.classes) :] else ""
        return f"{listed(self.classes)}, ? if you cannot tell{other}"

    def match(self, cells: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The answer in each cell however it is spelled, or None, and whether the cell holds something else."""
        return match_answers(cells, self.classes)

    def refusal(self, where: str, cell: Any) -> str:
        """The message for a cell that holds something else."""
        return not_an_answer(where, cell, list(self.classes))

    def code(self, answer: str | None) -> int:
        """As a review has it."""
        return self._codes[answer]

    def text(self, code: int) -> str | None:
        return {MISSING: None, UNSURE: "?"}[code] if code < 0 else [*self.classes, NO_CLASS][code]

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        words = {None: MISSING, "?": UNSURE, NO_CLASS: len(self.classes)}
        return words | {name: k for k, name in enumerate(self.classes)}


class TagVocabulary(Vocabulary):
    """Any of these tags, as "a|b" or "none", or else "?". Where a name would make that unclear, a list in JSON."""

    noun = "tag"
    has_tags = True

    @property
    def choices(self) -> list[str]:
        return list(dict.fromkeys([*self.classes, str(self.text(0)), "?"]))

    @property
    def hint(self) -> str:
        return (
            f"all of a row's tags, of {listed(self.classes, _MOST_TAGS_NAMED)}. Put {SEPARATOR} or a comma between "
            f"them, and type {self.text(0)} for no tags, or ? if you cannot tell"
        )

    def match(self, cells: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        places, texts = distinct_texts(cells)
        answers = np.full(len(texts), None, dtype=object)
        is_unknown = np.ones(len(texts), dtype=bool)
        # Most cells differ from the names only in case. Matching those word by word would take seconds.
        by_key = {fold(name): name for name in self.classes if not _SIGNS.search(name)}
        for at, text in enumerate(texts):
            tags = [by_key.get(fold(part)) for part in _SIGNS.split(text)]
            is_clear = len(by_key) == len(self.classes) and None not in tags
            with suppress(InputError):
                answers[at] = self.text(tag_code(tags if is_clear else text, self.classes))
                is_unknown[at] = False
        return answers[places], is_unknown[places]

    def refusal(self, where: str, cell: Any) -> str:
        cause = ""
        try:
            tag_code(as_text(cell), self.classes)
        except InputError as error:
            cause = f": {str(error).removesuffix('.')}"
        return f"{where} is {briefly(as_text(cell))!r}{cause}. Answer with {self.hint}."

    def code(self, answer: str | None) -> int:
        if answer is None or answer == "?":
            return MISSING if answer is None else UNSURE
        tags = json.loads(answer) if answer.startswith("[") else [] if answer == NO_TAGS else answer.split(SEPARATOR)
        return sum(1 << self._codes[tag] for tag in tags)

    def text(self, code: int) -> str | None:
        if code < 0 or not self._are_plain:
            return answer_text(code, self.classes)
        return SEPARATOR.join(tags_in(code, self.classes)) or NO_TAGS

    def texts(self, values: np.ndarray) -> np.ndarray:
        """The label of each row of a (rows, tags) mask."""
        codes = codes_of_bits(values)
        texts = {code: self.text(code) for code in set(codes)}
        return np.array([texts[code] for code in codes], dtype=object)

    @cached_property
    def _are_plain(self) -> bool:
        return all(map(is_plain_tag, self.classes))


def is_plain_tag(name: str) -> bool:
    """Whether it can be told apart in a text such as "a|b"."""
    return SEPARATOR not in name and not name.startswith("[") and fold(name) not in ("?", NO_TAGS)
