"""A file, gzipped or not, as text: in lines, or in blocks of whole lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.formats.base import Request

BLOCK = 2**22  # bytes or characters read at once: enough to hide the cost of a call, and little to hold
MAX_LINE = 2**26  # characters; bounds the memory that a file without line ends can take
TABBED = (".tsv", ".tab")
_GZIP_SIGNATURE = b"\x1f\x8b"
_GZIP_LEVEL = 6  # as the gzip program has it
_UNREADABLE = (
    "This is text whose encoding cannot be told, or it is not a table that demur reads. Name the encoding, as in "
    "--encoding utf-16-le, cp1251 (Cyrillic), cp1252 (Western), cp1250 (Central European) or gbk (Chinese). Or unpack "
    "the file, or save it as CSV in UTF-8, xlsx, JSON Lines or Parquet."
)
_CELL_END = re.compile(rb'[,;|\t\r\n"]')
_CELLS_JUDGED = 2_000
_CODE_PAGES = [*(f"cp{number}" for number in range(1250, 1258)), "gbk", "cp949", "cp932", "cp874"]  # as Excel saves
# Signs alone, as in m³ or 12 €, give the library nothing to judge.
_WORD = re.compile(rb"[A-Za-z]{2}[\x80-\xff]|[\x80-\xff][A-Za-z]{2}|[\xc0-\xff]{2}|[\x80-\xff]{4}")
_WESTERN_LEEWAY = 0.01  # of the library's confidence; a few words in Latin letters fit several code pages alike
# A table may hold a stray control character. A binary file is full of them from its start.
_CONTROL = re.compile(r"[\0-\x08]")
_START_LENGTH = 4_096
_STRAY_CONTROLS = 2
_STRAY_CONTROL_SHARE = 0.1


class TextFile:
    """A file and its encoding."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path = path
        sample, self._line_ends = _sample(path, streaming=request.streaming)
        # In a check sheet, an answer that is garbled matches no class, and is refused.
        self.encoding = request.encoding or _encoding(sample, may_guess=request.remarks)
        with self.open() as stream:
            start = stream.read(_START_LENGTH)
        if len(_CONTROL.findall(start)) > max(_STRAY_CONTROLS, _STRAY_CONTROL_SHARE * len(start)):
            raise InputError(_UNREADABLE)

    @cached_property
    def head(self) -> str:
        """The first block."""
        with self.open() as stream:
            return next_block(stream)

    def blocks(self) -> Iterator[str]:
        with self.open() as stream:
            yield from iter(lambda: next_block(stream), "")

    def check_rows(self, *, quoted: bool = False, lines_above: int = 0) -> None:
        """Refuse too many rows before any is parsed. Empty lines are none, nor, if `quoted`, those within quotes."""
        if self._line_ends < limits.MAX_ROWS:
            return
        rows = -lines_above
        is_open = False
        for block in self.blocks():
            codes = np.frombuffer(block.encode(errors="replace"), np.uint8)
            ends_row = (codes[1:] == ord("\n")) & (codes[:-1] != ord("\n"))
            if quoted and (is_open or '"' in block):
                is_within = np.logical_xor.accumulate(codes == ord('"')) ^ is_open
                ends_row &= ~is_within[1:]
                is_open = bool(is_within[-1])
            rows += int(np.count_nonzero(ends_row))
            limits.check_rows(rows)

    @property
    def exact_encoding(self) -> str:
        """The encoding under which a byte-order mark is a character like any other."""
        name = codecs.lookup(self.encoding).name.removesuffix("-sig")
        if name not in ("utf-16", "utf-32"):
            return name
        with _unpacked(self.path) as raw:
            is_big_endian = raw.read(4).startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
        return f"{name}-be" if is_big_endian else f"{name}-le"

    @contextmanager
    def open(self, *, exact: bool = False) -> Iterator[IO[str]]:
        """The text, with every kind of line end as a newline. If `exact`, line ends and any mark stay as they are."""
        with _unpacked(self.path) as raw:
            try:
                encoding = self.exact_encoding if exact else self.encoding
                stream = io.TextIOWrapper(raw, encoding, newline="" if exact else None)
            except LookupError:
                raise InputError(f"{self.encoding!r} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
            try:
                yield stream
            except UnicodeError as error:
                raise InputError(
                    f"This is not {self.encoding} text throughout. Name its encoding (--encoding)."
                ) from error


def unpacked_start(path: Path) -> bytes:
    """Enough of a file, gzipped or not, to tell its format."""
    with _unpacked(path) as file:
        return file.read(_START_LENGTH)


@contextmanager
def text_to_write(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Gzipped if it is named so, and then without the time, so that the same table gives the same bytes."""
    is_packed = path.suffix.lower() == ".gz"
    raw = gzip.GzipFile(path, "wb", _GZIP_LEVEL, mtime=0) if is_packed else path.open("wb")
    with io.TextIOWrapper(raw, encoding, errors="backslashreplace", newline="") as file:
        yield file


def lines(stream: IO[str]) -> Iterator[str]:
    """The lines that remain, each read only when it is asked for."""
    while line := _rest_of_line(stream):
        yield tidied(line)


def tidied(line: str) -> str:
    return line.replace("\0", "").removeprefix("\ufeff")


def next_block(stream: IO[str], *, blocks: int = 1) -> str:
    """About so many times `BLOCK` characters, up to the end of a line."""
    text = stream.read(blocks * BLOCK)
    last_line = text.rpartition("\n")[2]
    text += _rest_of_line(stream, read=len(last_line))
    return tidied(text).replace("\n\ufeff", "\n")  # joined files repeat their byte-order mark


def _rest_of_line(stream: IO[str], *, read: int = 0) -> str:
    """`read` is how much of the line has been read already."""
    line = stream.readline(MAX_LINE - read + 1)
    if read + len(line.removesuffix("\n")) > MAX_LINE:
        raise InputError(f"A line is past the limit of {MAX_LINE:,} characters. Check that the file is a table.")
    return line


@contextmanager
def _unpacked(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_SIGNATURE) else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError("The gzip file is damaged or cut short. Copy or export it again.") from error


def _sample(path: Path, *, streaming: bool) -> tuple[bytes, int]:
    """The bytes that tell the encoding: the first block that is not ASCII.

    Unless the file is streamed, the same pass enforces the size limit, and counts the line ends.
    """
    sample = b""
    size = line_ends = 0
    with _unpacked(path) as file:
        while block := file.read(BLOCK):
            if sample.isascii():
                # End on a whole character: at a line's end, or for UTF-16, which has NULs, after an even count.
                if b"\0" not in block:
                    block += file.readline(MAX_LINE)
                sample = block
            if streaming:
                break
            size += len(block)
            line_ends += block.count(b"\n")
            limits.check_bytes(size)
    return sample, line_ends


def _encoding(sample: bytes, *, may_guess: bool) -> str:
    """Unicode, or else the Western code page unless another reads the words otherwise and clearly better.

    The library is shown only the cells that are not ASCII, which numbers would dilute.
    """
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf_16"
    with suppress(UnicodeDecodeError):
        sample.decode()
        return "utf_8"
    if "\ufffd" in sample.decode("cp1252", "replace"):
        raise InputError(_UNREADABLE)
    cells = (cell for line in io.BytesIO(sample) if not line.isascii() for cell in _CELL_END.split(line))
    words = b" ".join(dict.fromkeys(islice((cell for cell in cells if not cell.isascii()), _CELLS_JUDGED)))
    if may_guess or not _WORD.search(words):
        return "cp1252"
    import chardet  # which is slow to import, and seldom needed

    guesses = chardet.detect_all(words, ignore_threshold=True, include_encodings=_CODE_PAGES)
    least = guesses[0]["confidence"] - _WESTERN_LEEWAY * bool(re.search(b"[A-Za-z]", words))
    readings = [words.decode(one["encoding"] or "ascii", "ignore") for one in guesses if one["confidence"] >= least]
    if words.decode("cp1252") not in readings:
        raise InputError(_UNREADABLE)
    return "cp1252"
