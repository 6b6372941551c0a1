"""Workbooks, and Parquet in one file and in a folder."""

import datetime as dt
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from demur._core.cells.kinds import as_text, kind_of
from demur._core.errors import InputError
from demur.distributed.estimate import estimate_folder
from demur.distributed.parquet_folder import Dataset, as_frame
from demur.tables.csv_writing import csv_lines
from demur.tables.reading import read_table

END = dt.datetime(9999, 12, 31)
COLUMNS = {
    "categories": (pa.table(pd.DataFrame({"x": pd.Categorical([10115, 80331])})), "category", ["10115", "80331"]),
    "views": (pa.array(["a", "b"], pa.string_view()), "category", ["a", "b"]),
    "bytes": (pa.array([b"spam", b"\xff\0"]), "category", ["spam", "ff00"]),
    "int96": (pa.array([END, None], pa.timestamp("us")), "date", ["9999-12-31 00:00:00", ""]),
    "endless date": (pa.array([1, 2**31 - 1], pa.date32()), "date", ["1970-01-02", ""]),
    "endless moment": (pa.array([0, 2**63 - 1], pa.timestamp("us", "UTC")), "date", ["1970-01-01 00:00:00+00:00", ""]),
    "nanoseconds": (pa.array([10**9 + 1, 0], pa.time64("ns")), "number", ["00:00:01", "00:00:00"]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_parquet_reads_alike_alone_and_in_a_folder(tmp_path, name):
    column, kind, cells = COLUMNS[name]
    stored = column if isinstance(column, pa.Table) else pa.table({"x": column})
    pq.write_table(stored, tmp_path / "t.parquet", use_deprecated_int96_timestamps=name == "int96")
    table = read_table(tmp_path / "t.parquet")
    assert table.readings["x"].kind == kind
    assert list(map(as_text, table.cells_of("x"))) == cells
    data = Dataset.open(tmp_path)
    taken = data.spans[0].read(data.schema, ["x"], np.arange(2))
    assert kind_of(as_frame(taken)["x"]) == kind
    assert list(map(as_text, as_frame(taken, exact=True)["x"])) == cells


@pytest.mark.parametrize(("cell", "held"), [({"a": 1}, "records"), (["a", "b"], "lists")])
def test_nested_features_are_refused_alone_and_in_a_folder(tmp_path, cell, held):
    pq.write_table(pa.table({"x": [cell, None]}), tmp_path / "t.parquet")
    with pytest.raises(InputError, match=f"'x' holds {held}"):
        read_table(tmp_path / "t.parquet")
    assert list(read_table(tmp_path / "t.parquet", ignore=["x"]).readings) == ["x"]
    folder = Dataset.open(tmp_path)
    assert list(folder.some_rows()) == ["x"]
    with pytest.raises(InputError, match=f"'x' holds {held}"):
        estimate_folder(folder, ["x"], {}, [])


def test_a_far_date_is_told_of_alone_and_in_a_folder(tmp_path):
    days = {"near": [1, None], "far": [1, 2**31 - 1]}
    pq.write_table(pa.table({name: pa.array(days[name], pa.date32()) for name in days}), tmp_path / "t.parquet")
    for notices in (read_table(tmp_path / "t.parquet").notices, Dataset.open(tmp_path).far_date_notices()):
        assert [(notice.code, "'far'" in notice.message) for notice in notices] == [("formulas_not_computed", True)]


def parts(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"x": [1, 2]}), root / name)


def test_linked_folders_are_read_once(tmp_path):
    parts(tmp_path, "t/day=1/0.parquet", "elsewhere/0.parquet")
    for link, target in {"day=2": "elsewhere", "day=0": "t/day=1", "day=1/loop": "t"}.items():
        (tmp_path / "t" / link).symlink_to(tmp_path / target)
    assert Dataset.open(tmp_path / "t").file_rows == {"day=1/0.parquet": 2, "day=2/0.parquet": 2}


@pytest.mark.parametrize(("target", "message"), [("gone", "not there"), (".", "holds the whole folder")])
def test_a_bad_link_is_refused(tmp_path, target, message):
    parts(tmp_path, "t/0.parquet")
    (tmp_path / "t/more").symlink_to(tmp_path / target)
    with pytest.raises(InputError, match=message):
        Dataset.open(tmp_path / "t")


@pytest.mark.parametrize("opened", [".", "t", "t/data/day=1"])
@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta"), (".hoodie/a", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_tables_with_a_log_are_refused(tmp_path, log, name, opened):
    parts(tmp_path, "t/data/day=1/0.parquet", f"t/{log}")
    with pytest.raises(InputError, match=name):
        Dataset.open(tmp_path / opened)


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ["zip", "x", "y"], [1067, 1, "a"], [80331, 2, None], [10115, 3, "b"]:
        book.active.append(row)
    return book


def saved(book, folder, **options):
    book.save(folder / "t.xlsx")
    return read_table(folder / "t.xlsx", **options)


@pytest.mark.parametrize("cell", ["CP1048576", "GA1048576"])
def test_a_far_stray_cell_is_named(book, tmp_path, cell):
    book.copy_worksheet(book.active).title = "clean"
    book.active[cell] = " "
    with pytest.raises(InputError, match=f"up to cell {cell}.*stray"):
        saved(book, tmp_path)
    assert len(saved(book, tmp_path, sheet="clean").frame) == 3


def test_a_near_stray_space_is_skipped(book, tmp_path):
    book.active["F20000"] = " "
    assert saved(book, tmp_path).frame.shape == (3, 3)


def test_a_merged_label_counts_for_each_row(book, tmp_path):
    book.active.merge_cells("C2:C3")
    table = saved(book, tmp_path)
    assert table.labels("y")[0].tolist() == ["a", "a", "b"]
    assert [notice.code for notice in table.notices] == ["merged_cells"]


def test_a_formula_without_a_result_is_told(book, tmp_path):
    book.active["B3"] = "=1+1"
    (notice,) = saved(book, tmp_path).notices
    assert "no stored result, first in cell B3" in notice.message


def test_a_format_keeps_its_zeros(book, tmp_path):
    for cell in book.active["A"]:
        cell.number_format = "00000"
    assert saved(book, tmp_path).frame["zip"].tolist() == ["01067", "80331", "10115"]


def test_columns_names_a_sheet_but_not_parquet(book, tmp_path):
    book.active.delete_rows(1)
    assert saved(book, tmp_path, columns=["a", "b", "c"]).frame["b"].tolist() == [1, 2, 3]
    parts(tmp_path, "t.parquet")
    with pytest.raises(InputError, match="Leave out --columns"):
        read_table(tmp_path / "t.parquet", columns=["a"])


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv", "t.csv.gz"])
def test_damage_gives_a_table_or_a_refusal(book, tmp_path, name):
    frame = saved(book, tmp_path).frame
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress((tmp_path / "t.csv").read_bytes(), mtime=0))
    whole = np.frombuffer((tmp_path / name).read_bytes(), np.uint8)
    rng = np.random.default_rng(0)
    refusals = 0
    for _ in range(25):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=3)] = rng.integers(256, size=3)
        (tmp_path / name).write_bytes(damaged.tobytes())
        try:
            list(csv_lines(next(read_table(tmp_path / name).echo())))
        except InputError:
            refusals += 1
    assert refusals > 0
