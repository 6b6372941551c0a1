"""Too many rows are refused before any work is done on them, and just enough are read."""

import json
import zipfile

import numpy as np
import pytest

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.formats import text
from demur.tables.reading import read_chunks, read_table

ROWS = 300
TEXTS = {
    "plain.csv": lambda rows: "x,y\n" + "1, cat\n" * rows,
    "spaced.csv": lambda rows: "A title\r\nx,y\r\n" + "1,cat\r\n\r\n" * rows,
    "quoted.csv": lambda rows: "x,y\n" + '"one\n""two""\n\nthree",cat\n' * rows,
    "lines.jsonl": lambda rows: '{"x": {"x": 1}, "y": "cat"}\n\n' * rows,
    "list.json": lambda rows: json.dumps([{"x": {"inner": '{"x"'}, "y": "cat"}] * rows, indent=1),
}


@pytest.fixture(autouse=True)
def _few_rows(monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 500)
    monkeypatch.setattr(limits, "MAX_ROWS", ROWS)


@pytest.mark.parametrize("name", TEXTS)
def test_rows_are_counted_before_they_are_parsed(file, name):
    assert len(read_table(file(TEXTS[name](ROWS), name), expect=["y"]).frame) == ROWS
    too_many = TEXTS[name](ROWS + 1)
    middle = too_many.index("cat", len(too_many) // 2) + len("cat")
    broken = too_many[:middle] + ("\\x" if "json" in name else ",1,2") + too_many[middle:]
    with pytest.raises(InputError, match=f"more than {ROWS} rows"):
        read_table(file(broken, name), expect=["y"])


@pytest.mark.parametrize("name", ["plain.csv", "lines.jsonl"])
def test_a_file_that_is_read_in_parts_has_no_limit(file, name):
    assert sum(len(chunk.frame) for chunk in read_chunks(file(TEXTS[name](2 * ROWS), name))) == 2 * ROWS


def test_arrays_are_counted_before_they_are_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.npz", "w") as archive:
        for name in ("x.npy", "y.npy"):
            with archive.open(name, "w") as member:
                header = {"descr": "<f8", "fortran_order": False, "shape": (ROWS + 1,)}
                np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match=f"more than {ROWS} rows"):
        read_table(tmp_path / "t.npz", expect=["y"])
