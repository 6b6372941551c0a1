"""The size of an xlsx file's sheets, before calamine reads them.

A limit on the file's size cannot stand in for this: calamine holds a sheet as a full rectangle, so one stray cell in a
tiny file can take gigabytes.
"""

import re
import zipfile
from pathlib import Path

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.text_file import BLOCK

MAX_SHEET_CELLS = 200_000_000


def check_unpacked(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        for name in filter(lambda name: "worksheets/" in name, archive.namelist()):
            width = height = 0
            with archive.open(name) as member:
                block = b""
                while more := member.read(BLOCK):
                    block = block[-200:] + more
                    cells = re.findall(rb'<c r="([A-Z]{1,3})(\d{1,10})"[^>/]*>', block)
                    width = max([width, *map(_column_number, {letters for letters, _ in cells})])
                    height = max([height, *(int(row) for _, row in cells)])
            if width * height > MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet spans {height:,} rows by {width:,} columns, past the limit of {MAX_SHEET_CELLS:,} cells. "
                    "Delete stray cells far from the table, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
