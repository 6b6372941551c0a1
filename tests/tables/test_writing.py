import csv
import errno
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur._core.cells.spellings import unescape
from demur._core.errors import InputError
from demur._core.files import atomic, staged
from demur.tables.csv_writing import write_csv


def rows_of(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_atomic_replaces_with_normal_permissions(tmp_path):
    (tmp_path / "plain").write_text("")
    with atomic(tmp_path / "out") as path:
        path.write_text("new")
        assert not (tmp_path / "out").exists()
    assert (tmp_path / "out").read_text() == "new"
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("stop", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("folder", [".", "new/deeper"])
def test_a_failure_leaves_things_as_they_were(tmp_path, stop, folder):
    (tmp_path / "a").write_text("old")
    with pytest.raises(stop), staged(tmp_path / folder) as stage:
        (stage / "a").write_text("new")
        raise stop
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_nothing_moves_in_unless_everything_can(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="is a folder"), staged(tmp_path) as stage:
        (stage / "a").write_text("")
        (stage / "b").write_text("")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "a").write_text("")
    with pytest.raises(InputError, match="Cannot write in"):
        write_csv(pd.DataFrame({"x": [1]}), tmp_path / "a" / "b.csv")


def test_formulas_are_escaped_and_negative_numbers_are_not(tmp_path):
    risky, safe = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "\tx", "-"], ["-1", "-1,5", "-2e-3", "a=b", "é", "a\n- b"]
    write_csv(pd.DataFrame({"=h": pd.Categorical(risky + safe), "n": -1.5}), tmp_path / "t.csv")
    assert rows_of(tmp_path / "t.csv") == [["'=h", "n"]] + [[cell, "-1.5"] for cell in ["'" + c for c in risky] + safe]


def test_no_formula_appears_when_excel_splits_at_semicolons(tmp_path):
    write_csv(pd.DataFrame({"n": 1, "x": ["a;=1+1", "a\n=1+1", "a;-cmd|x"]}), tmp_path / "t.csv")
    starts = [cell[0] for row in rows_of(tmp_path / "t.csv", ";") for cell in row]
    assert starts == ["n", "1", "'", "1", "'", "1", "'"]


@given(st.lists(st.text('=+-@ \t\r\n,;"(a1é', max_size=6), min_size=1, max_size=20))
def test_text_survives(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    write_csv(pd.DataFrame({"x": cells}), path)
    written = [cell for (cell,) in rows_of(path)[1:]]
    assert list(map(unescape, written)) == cells
    assert not any(cell.lstrip().startswith(("=", "+", "@", "-a", "-(")) for cell in written)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_pandas_reads_chunks_back(tmp_path, name):
    frame = pd.DataFrame({"row": [1, 2], "p": [-0.1, np.nan], "ok": [True, False], "größe": ['"ü",\n', np.nan]})
    write_csv((frame.iloc[at : at + 1] for at in range(2)), tmp_path / name)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), frame)


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"File too large: .*out\.csv"), atomic(tmp_path / "out.csv"):
        raise OSError(errno.EFBIG, "File too large")


def test_the_stage_is_as_open_as_its_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    with staged(tmp_path) as stage:
        assert stage.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_sigterm_leaves_nothing_behind(tmp_path):
    script = (
        "import signal; from demur._core.files import atomic\n"
        "with atomic('out') as path: path.write_text('part'); signal.raise_signal(signal.SIGTERM)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
