"""CSV and its relatives, a block at a time.

pandas pads short rows, and can cut long ones, without a word. So every block's rows are counted out first, and pandas
only sees rows of the header's width.
"""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pandas as pd

from demur._core import limits
from demur._core.cells.column_names import has_names
from demur._core.cells.parsing import CODE, GAPS, decimal_mark
from demur._core.errors import InputError, Notice
from demur.tables.csv_writing import Written, is_plain_csv
from demur.tables.layout import HEAD_ROWS, find_layout, is_blank

BLOCK = 2**22
MAX_LINE = 2**26
_GAPS = sorted({spell(gap) for gap in GAPS for spell in (str.lower, str.upper, str.title)} | {"NaN"})
_NEEDLESS_QUOTES = re.compile(r'"(?<![^,\n]")([^",\n]*)"(?![^,\n])')
_NOT_TEXT = "Save it as CSV in UTF-8, xlsx or Parquet, or name its encoding (--encoding)."


class Delimited:
    """A text file's dialect and layout, read off its first rows."""

    def __init__(
        self, path: Path, *, expect: Collection[str], encoding: str | None, streaming: bool, notes: bool = False
    ) -> None:
        self.path, self.stamp = path, _stamp(path)
        sample = _sample(path, streaming)
        self.encoding = encoding or _encoding(sample)
        with self._open() as stream:
            head = _block(stream).removeprefix("\ufeff")
        if len(re.findall(r"[\0-\x08]", head[:4096])) > max(2, len(head[:4096]) / 10):
            raise InputError(f"This is not a text file. {_NOT_TEXT}")
        head = head.replace("\0", "")
        stated = re.match(r'"?sep=([\t !#-~])"?[,;\t]*[\r\n]', head, re.IGNORECASE)
        dialects = [_dialect(head, separator) for separator in (stated[1] if stated else "\t;|,")]
        self.dialect, rows = max(dialects, key=lambda pair: _fit(pair[1], expect))
        if stated:
            rows[0] = []
        if len(rows) < 2:  # a broken quote in the first rows is the cause to name
            with self._open() as stream:
                list(islice(self._rows(_lines(stream), 0), 2))
        self.layout = find_layout(rows, expect, notes=notes)
        self.names, self.notices = self.layout.names, list(self.layout.notices)
        if encoding is None and self.encoding == "cp1252" and not sample.isascii():
            message = "Read as Windows-1252 text. If letters look garbled, name the encoding (--encoding utf-8)."
            self.notices.append(Notice("encoding", message))
        body = [row for row in rows[self.layout.header + 1 :] if len(row) in self.layout.lengths]
        self.head = {name: {row[at] for row in body} for name, at in zip(self.names, self.layout.places, strict=True)}
        share = 2 + 20_000 // len(self.names)
        self.decimal = decimal_mark(cell for row in body[:share] for cell in row if "," in cell or "." in cell)
        if self.decimal is None and self.dialect["delimiter"] != ";" and not self._has_commas():
            self.decimal = "."

    def plain_numbers(self) -> set[str]:
        """The columns whose first rows pandas can read as numbers by itself."""
        mark = f"[{self.decimal}]" if self.decimal else "(?!)"
        plain, gaps = re.compile(rf"[+-]?\d+(?:{mark}\d+)?(?:[eE][+-]?\d+)?", re.ASCII), set(_GAPS)
        return {
            name
            for name, cells in self.head.items()
            if all(map(plain.fullmatch, cells - gaps)) and not any(map(CODE.fullmatch, cells))
        }

    def blocks(self, names: Collection[str], numbers: Collection[str] = ()) -> Iterator[pd.DataFrame]:
        """These columns as strings, but for those in `numbers`, which pandas tries to read as numbers."""
        gappy = {name for name in numbers if not self.head[name].isdisjoint(_GAPS)}
        for text in self._regular_blocks():
            block = self._parse(text, names, numbers, gappy)
            if more := {name for name, dtype in block.dtypes.items() if name in numbers and dtype.kind == "O"} - gappy:
                gappy |= more
                block = self._parse(text, names, numbers, gappy)
            yield block

    def echo(self) -> Iterator[Written]:
        """All cells as written. Lines that are fit to be written back as they are need no parsing."""
        for text in self._regular_blocks():
            if self.dialect["delimiter"] == "," and is_plain_csv(bare := _NEEDLESS_QUOTES.sub(r"\1", text)):
                yield bare.removesuffix("\n").split("\n")
            else:
                yield self._parse(text, self.names, (), set())

    def _parse(self, text: str, names: Collection[str], numbers: Collection[str], gappy: set[str]) -> pd.DataFrame:
        """Gap spellings slow pandas down, so they are given only for the columns that need them."""
        return pd.read_csv(
            io.BytesIO(text.encode()),
            names=self.names,
            usecols=list(names) if len(names) < len(self.names) else None,
            dtype={name: str for name in names if name not in numbers},
            na_values=dict.fromkeys(gappy, _GAPS),
            na_filter=bool(gappy),
            keep_default_na=False,
            decimal=self.decimal or ".",
            low_memory=False,
            skip_blank_lines=False,
            **self.dialect,
        )

    def _has_commas(self) -> bool:
        cells = (cell for cells in self.head.values() for cell in cells if "," in cell)
        return any(re.fullmatch(r" *[+-]?\d+,\d+ *", cell) for cell in cells)

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        with _bytes(self.path) as raw:
            try:
                stream = io.TextIOWrapper(raw, self.encoding)
            except LookupError:
                raise InputError(f"{self.encoding!r} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
            try:
                yield stream
            except UnicodeError as error:
                raise InputError(f"This is not {self.encoding} text throughout. {_NOT_TEXT}") from error

    def _rows(self, lines: Iterator[str], before: int) -> Iterator[tuple[int, int, list[str]]]:
        """Each row with its first and last line."""
        reader, done = csv.reader(lines, strict=True, **self.dialect), before
        try:
            for row in reader:
                yield done + 1, (done := before + reader.line_num), row
        except csv.Error as error:
            raise InputError(
                f"Line {done + 1:,} opens a quote that does not close at the end of a cell ({error}). Double the "
                "quotes inside a quoted cell, or export the file again if it is cut short."
            ) from error

    def _regular_blocks(self) -> Iterator[str]:
        if _stamp(self.path) != self.stamp:
            raise InputError("The file changed while demur was using it. Run the command again.")
        with self._open() as stream:
            *_, (_, line, _) = islice(self._rows(_lines(stream), 0), self.layout.header + 1)
            blank = None
            while text := _block(stream).replace("\0", ""):
                if blank is None and (count := self._regular_lines(text)):
                    line += count
                    yield text
                    continue
                tidy, before, end = io.StringIO(), line, line + text.removesuffix("\n").count("\n") + 1
                writer = csv.writer(tidy, lineterminator="\n", **self.dialect)
                for first, line, row in self._rows(chain(io.StringIO(text), _lines(stream)), before):
                    if is_blank(row):
                        blank = blank or first
                    else:
                        writer.writerow(self.layout.cells(row, f"Line {first:,}"))
                        self._note_blank(blank)
                        blank = None
                    if line >= end:
                        break
                if tidy.tell():
                    yield tidy.getvalue()

    def _note_blank(self, line: int | None) -> None:
        if line and not any(notice.code == "blank_rows" for notice in self.notices):
            message = f"Blank rows were skipped, the first on line {line:,}. Row numbers do not count them."
            self.notices.append(Notice("blank_rows", message))

    def _regular_lines(self, text: str) -> int:
        """The number of lines if each is one row of the header's width and none is blank, and otherwise 0."""
        separator = self.dialect["delimiter"]
        text = text if text.endswith("\n") else text + "\n"
        blank = rf'[{re.escape(separator)}"\s]*?\n'
        if self.layout.unnamed or re.match(blank, text) or re.search(rf"\n{blank}", text):
            return 0
        if '"' in text and self.dialect["quoting"] != csv.QUOTE_NONE:
            edge = rf"[^{re.escape(separator)}\n]"
            text = re.sub(rf'"(?<!{edge}")[^"\n]*"(?!{edge})', "", text)
            if '"' in text:
                return 0
        shape = text.encode().translate(None, bytes(set(range(256)) - {ord(separator), ord("\n")}))
        lines = len(shape) // len(self.names)
        return lines if shape == (separator * (len(self.names) - 1) + "\n").encode() * lines else 0


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def _bytes(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError("The gzip file is damaged or cut short. Copy or export it again.") from error


def _sample(path: Path, streaming: bool) -> bytes:
    """The bytes that tell the encoding: the first block that is not ASCII. The same pass enforces the size limit."""
    sample, size = b"", 0
    with _bytes(path) as file:
        while block := file.read(BLOCK):
            if not sample or (sample.isascii() and not block.isascii()):
                sample = block = block if b"\0" in block else block + file.readline(MAX_LINE)
            if streaming:
                break
            check_bytes(size := size + len(block))
    return sample


def check_bytes(size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise InputError(
            f"The file holds more than the limit of {limits.MAX_FILE_BYTES:,} bytes, unpacked. Use a sample, or a "
            "folder of Parquet files on Dask."
        )


def _encoding(sample: bytes) -> str:
    """UTF-8 if it fits. Tables look messier than the prose that the library expects, so mess drops no match."""
    matches = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf"))
    best = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if best is None:
        raise InputError(f"This is not text in UTF-8, UTF-16 or Windows-1252. {_NOT_TEXT}")
    return best.encoding


def _line(stream: IO[str]) -> str:
    line = stream.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise InputError(f"A line is past the limit of {MAX_LINE:,} characters. Check that the file is a table.")
    return line


def _lines(stream: IO[str]) -> Iterator[str]:
    return (line.replace("\0", "").removeprefix("\ufeff") for line in iter(lambda: _line(stream), ""))


def _block(stream: IO[str]) -> str:
    return stream.read(BLOCK) + _line(stream)


def _dialect(head: str, separator: str) -> tuple[dict[str, Any], list[list[str]]]:
    """The first rows under one separator. Many programs write tab-separated text with no quoting at all."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    dialect = {"delimiter": separator, "skipinitialspace": True, "quoting": csv.QUOTE_MINIMAL}
    rows: list[list[str]] = []
    try:
        rows.extend(islice(csv.reader(io.StringIO(head), strict=True, **dialect), HEAD_ROWS))  # type: ignore[arg-type]
    except csv.Error as error:
        bare = [line.split("\t") for line in head.rstrip("\n").split("\n")[:HEAD_ROWS]]
        if separator == "\t" and "expected" in str(error) and len({len(row) for row in bare}) == 1 < len(bare[0]):
            return dialect | {"quoting": csv.QUOTE_NONE, "quotechar": None}, bare
    return dialect, rows


def _fit(rows: list[list[str]], expect: Collection[str]) -> tuple[bool, int, bool]:
    """How well a separator does: it shows the expected names, and splits many rows alike."""
    widths = Counter(len(row) for row in rows if not is_blank(row))
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return any(has_names(row, expect) for row in rows[:100]), count if width > 1 else 0, max(widths, default=0) < 2
