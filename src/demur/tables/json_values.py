"""The values of a JSON file, one at a time: the elements of a list, or values that follow one another."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from demur._core.errors import InputError
from demur.tables import text_file

MAX_VALUE = 2**30  # characters; a value is held whole, as Python objects of several times its size
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff\x1a\x1e]")  # joined files repeat their byte-order mark; RFC 7464 adds \x1e
_LONGEST_WORD = 16  # a fault so near the end of a block may be a number, an escape or `-Infinity` that was cut in two
_SHOWN_LENGTH = 30
_DECODER = json.JSONDecoder(strict=False)  # a bare tab or line break in a string has only one meaning


class JsonValues:
    """Only a block of the text is held. The `json` module does the parsing."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._text = ""
        self._at = 0
        self._lines_before = 0
        self.is_list = self._next_sign() == "["

    def __iter__(self) -> Iterator[Any]:
        while sign := self._next_sign():
            if self.is_list and sign == "[":
                yield from self._elements()
            else:
                yield self._value()

    def _elements(self) -> Iterator[Any]:
        self._at += 1
        while self._next_sign() != "]":
            yield self._value()
            if self._next_sign() == ",":
                self._at += 1
            elif self._next_sign() != "]":
                raise self._fault("Expecting ',' or ']'", self._at)
        self._at += 1

    def _value(self) -> Any:
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos > len(self._text) - _LONGEST_WORD or error.msg.startswith("Unterminated")
                if not (may_go_on and self._read_more()):
                    raise self._fault(error.msg, error.pos) from None
            except (RecursionError, ValueError):
                raise self._fault("A value is nested too deeply, or a number is too long", self._at) from None
            else:
                return value

    def _next_sign(self) -> str:
        """Move on to the next character that is not a space. There is none at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _read_more(self) -> bool:
        """As much again as is held, so that a long value is parsed only a few times."""
        held = len(self._text) - self._at
        if held > MAX_VALUE:
            raise InputError(f"A JSON object is past the limit of {MAX_VALUE:,} characters. Save it as JSON Lines.")
        more = self._stream.read(max(text_file.BLOCK, min(held, MAX_VALUE + 1 - held)))
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text = self._text[self._at :] + more
            self._at = 0
        return bool(more)

    def _fault(self, what: str, at: int) -> InputError:
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        near = self._text[at : at + _SHOWN_LENGTH].partition("\n")[0]
        place = f"at {near!r}" if near else "at its end"
        return InputError(
            f"Line {line:,} is not valid JSON {place} ({what.removesuffix(' at')}). Mend it, or export the file again "
            "if it is cut short."
        )
