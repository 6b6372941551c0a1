"""A table that is written back has new labels and two new columns, and is otherwise as it was."""

import datetime as dt
import gzip
import os
import re
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from demur._core.cells.relabelling import Relabelling, commonest_spellings
from demur._core.cells.spellings import read_labels
from demur._core.errors import InputError
from demur.tables.formats.base import Request
from demur.tables.reading import read_table
from demur.tables.writing import Columns, OwnFile


def written_back(paths, changes, name=None, *, meanwhile=lambda: None, **request):
    """The new file and the codes of the notices. `changes` has a checked label by position."""
    paths = paths if isinstance(paths, list) else [paths]
    files = [OwnFile.open(path, Request(wanted=["y"], **request)) for path in paths]
    cells = pd.concat([file.cells_of("y") for file in files], ignore_index=True)
    positions = np.array(list(changes), int)
    relabelling = Relabelling(
        rows=len(cells),
        label_column="y",
        given_column="g",
        source_column="s",
        decided=positions,
        sources=np.full(len(changes), "checked", object),
        changed=positions,
        labels=np.array(list(changes.values()), object),
    )
    out = paths[0].with_name(name or f"new-{paths[0].name}")
    table = files[0] if len(files) == 1 and files[0].keeps_format_as(out) else Columns.of(files)
    classes = sorted(set(read_labels(cells)[0]) - {None})
    meanwhile()
    notices = table.write(relabelling, commonest_spellings(cells, classes), out)
    return out, [notice.code for notice in notices]


TEXTS = {
    "spellings": (
        "x,y\n1.50,a\n=1+1,A \n007,b\n-,a",
        "x,y,g,s\n1.50,b,a,checked\n=1+1,A ,A ,given\n007,b,b,given\n-,a,a,given",
    ),
    "titles and blank rows": (
        "Report;;\r\n\r\nx;y;z\r\n\r\n1,5;a;u\r\n;;\r\n2,5;b;v\r\n\r\n",
        "Report;;\r\n\r\nx;y;z;g;s\r\n\r\n1,5;b;u;a;checked\r\n;;\r\n2,5;b;v;b;given\r\n\r\n",
    ),
    "all in quotes": (
        '\ufeff"y","x"\r"a","say ""a,\r\n\r\nb"""\r"b",""\r',
        '\ufeff"y","x","g","s"\r"b","say ""a,\r\n\r\nb""","a","checked"\r"b","","b","given"\r',
    ),
    "spaces": ('x, y\n"1,2", a\n3, b\n', 'x, y, g, s\n"1,2", b, a, checked\n3, b, b, given\n'),
    "separators at the end": ("x,y,\n1,a,\n2,b,\n", "x,y,g,s,\n1,b,a,checked,\n2,b,b,given,\n"),
    "short rows": ("x,y,z\n1,a\n2,b\n", "x,y,z,g,s\n1,b,,a,checked\n2,b,,b,given\n"),
    "unnamed columns": (",x,,y\n0,1,,a\n1,2,,b\n", ",x,,y,g,s\n0,1,,b,a,checked\n1,2,,b,b,given\n"),
    "stated separator": ("sep=|\nx|y\n1|a\n2|b\n", "sep=|\nx|y|g|s\n1|b|a|checked\n2|b|b|given\n"),
    "no quoting": ('x\ty\n"5 in\ta\n6" u\tb\n', 'x\ty\tg\ts\n"5 in\tb\ta\tchecked\n6" u\tb\tb\tgiven\n'),
    "no label": ("x,y\n1,\n2,b\n3,a\n", "x,y,g,s\n1,b,,checked\n2,b,b,given\n3,a,a,given\n"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_keeps_its_characters(file, name):
    before, after = TEXTS[name]
    out, _ = written_back(file(before), {0: "b"})
    assert out.read_bytes() == after.encode()


@pytest.mark.parametrize(
    ("mark", "encoding", "named"),
    [
        ("", "cp1252", None),
        ("\ufeff", "utf-16-le", None),
        ("\ufeff", "utf-16-be", None),
        ("", "utf-8", "utf-8-sig"),
        ("", "cp850", "cp850"),
    ],
)
def test_text_keeps_its_encoding_and_packing(file, mark, encoding, named):
    path = file(gzip.compress(f"{mark}y;x\nöd;1\nsüß;2\n".encode(encoding)), "t.csv.gz")
    out, _ = written_back(path, {0: "süß"}, encoding=named)
    assert gzip.decompress(out.read_bytes()) == f"{mark}y;x;g;s\nsüß;1;öd;checked\nsüß;2;süß;given\n".encode(encoding)


def test_a_file_without_a_header_gets_none(file):
    out, _ = written_back(file("\ufeffa,1\nb,2\n"), {0: "b"}, columns=["y", "x"])
    assert out.read_text(encoding="utf-8") == "\ufeffb,1,a,checked\nb,2,b,given\n"


def test_a_new_label_is_spelled_as_its_class_mostly_is(file):
    path = file('x,y\n1,0.0\n2,1\n3,1.0\n4,1.0\n5,"u,v"\n')
    out, _ = written_back(path, {0: "1", 1: "u,v", 4: "other"})
    assert out.read_text().splitlines()[1:] == [
        "1,1.0,0.0,checked",
        '2,"u,v",1,checked',
        "3,1.0,1.0,given",
        "4,1.0,1.0,given",
        '5,other,"u,v",checked',
    ]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text('a,; "\n\r\0', max_size=5), min_size=2, max_size=2), st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_quoted_cells_are_read_again_as_they_were(tmp_path_factory, cells, end):
    path = tmp_path_factory.mktemp("cells") / "t.csv"
    first, last = ('"' + cell.replace('"', '""') + '"' for cell in cells)
    path.write_bytes(end.join(["u,y,v", "1,a,2", f"{first},a,{last}", "3,b," + "4" * 100]).encode())
    out, _ = written_back(path, {1: "b"})
    (before,) = read_table(path, expect=["y"], kinds={}).written
    (after,) = read_table(out, expect=["y"], kinds={}).written
    assert after[["u", "g", "v"]].to_numpy().tolist() == before.to_numpy().tolist()
    assert after["y"].tolist() == ["a", "b", "b"]


def test_a_file_that_changes_meanwhile_is_not_written_back(file, tmp_path):
    path = file("x,y\n1,a\n2,b\n")

    def change():
        path.write_text("x,y\n2,b\n1,a\n")
        os.utime(path, ns=(1, 1))

    with pytest.raises(InputError, match="changed while"):
        written_back(path, {0: "b"}, meanwhile=change)
    assert list(tmp_path.iterdir()) == [path]


LABELS = {
    "int8": (pa.array([0, 1, None, 0], pa.int8()), "1", [1, 1, 1, None]),
    "bool": (pa.array([False, True, None, False]), "True", [True, True, True, None]),
    "float32": (pa.array([0, 1, None, 0], pa.float32()), "1", [1, 1, 1, None]),
    "bytes": (pa.array([b"a", b"b", None, b"a"]), "b", [b"b", b"b", b"b", b"other"]),
    "view": (pa.array(["a", "b", None, "a"], pa.string_view()), "b", ["b", "b", "b", "other"]),
    "dictionary": (pa.array(["a", "b", None, "a"]).dictionary_encode(), "b", ["b", "b", "b", "other"]),
}


@pytest.mark.parametrize("name", LABELS)
def test_parquet_keeps_its_types_and_values(tmp_path, name):
    labels, new, expected = LABELS[name]
    others = {
        "far": pa.array([2**31 - 1, 0, None, -(2**31) + 1], pa.date32()),
        "large": pa.array([2**64 - 1, 0, None, 1], pa.uint64()),
        "fine": pa.array([1, 2, None, 3], pa.timestamp("ns", "Europe/Berlin")),
        "nested": [{"a": [1, None]}, None, {"a": []}, {"a": None}],
    }
    pq.write_table(pa.table({"y": labels, **others}), tmp_path / "t.parquet", compression="zstd", row_group_size=2)
    before = pq.read_table(tmp_path / "t.parquet")
    out, _ = written_back(tmp_path / "t.parquet", {0: new, 2: new, 3: "other"})
    after = pq.read_table(out)
    assert after.select(others).equals(before.select(others))
    assert (after["y"].type, after["g"].type) == (before["y"].type, before["y"].type)
    assert (after["y"].to_pylist(), after["g"].to_pylist()) == (expected, labels.to_pylist())
    assert after["s"].to_pylist() == ["checked", "given", "checked", "checked"]
    footer = pq.read_metadata(out)
    assert (footer.num_row_groups, footer.row_group(0).column(0).compression) == (2, "ZSTD")


@pytest.mark.parametrize(
    "labels", [pd.Categorical(["1", "2", "1"], ["3", "2", "1"], ordered=True), pd.array([1, 2, None], "Int64")]
)
def test_pandas_reads_its_index_and_its_types_again(tmp_path, labels):
    before = pd.DataFrame({"y": labels}, index=[7, 3, 5])
    before.to_parquet(tmp_path / "t.parquet")
    after = pd.read_parquet(written_back(tmp_path / "t.parquet", {0: "2"})[0])
    pd.testing.assert_series_equal(after["g"], before["y"], check_names=False)
    assert (after["y"].dtype, after["y"].iloc[0]) == (before["y"].dtype, labels[1])


def test_polars_reads_a_label_that_its_enum_lacked(tmp_path):
    pl.DataFrame({"y": pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"]))}).write_parquet(tmp_path / "t.parquet")
    assert pl.read_parquet(written_back(tmp_path / "t.parquet", {0: "other"})[0])["y"].to_list() == ["other", "b"]


def test_spark_is_not_left_a_list_of_the_old_columns(tmp_path):
    table = pa.table({"y": ["a", "b"], "at": [dt.datetime(9999, 12, 31), None]})
    table = table.replace_schema_metadata({"org.apache.spark.sql.parquet.row.metadata": "{}", "mine": "kept"})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    after = pq.ParquetFile(written_back(tmp_path / "t.parquet", {})[0], coerce_int96_timestamp_unit="us")
    assert (after.schema_arrow.metadata, after.schema.column(1).physical_type) == ({b"mine": b"kept"}, "INT96")
    assert after.read()["at"].to_pylist() == table["at"].to_pylist()


def values(path, **options):
    return [list(row) for row in openpyxl.load_workbook(path, **options)["data"].iter_rows(values_only=True)]


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_workbook_keeps_its_other_sheets_formats_and_results(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=data!$B$4:$B$6"})
        book.add_worksheet("chart").insert_chart("A1", chart)
        sheet = book.add_worksheet("data")
        sheet.write("B1", "Title")
        sheet.write_row("B3", ["x", "y", "z"], book.add_format({"bold": True}))
        sheet.write_row("B4", [0.25, 0], book.add_format({"num_format": "0.0%"}))
        sheet.write_string("D4", "=1+1")
        sheet.write_row("B6", ["007", 1])
        sheet.write_formula("D6", "=B4*2", None, 0.5)
        sheet.autofilter("B3:D6")
    out, notices = written_back(tmp_path / "t.xlsx", {0: "1"})
    assert values(out, data_only=True)[2:] == [
        [None, "x", "y", "z", "g", "s"],
        [None, 0.25, 1, "=1+1", 0, "checked"],
        [None] * 6,
        [None, "007", 1, 0.5, 1, "given"],
    ]
    sheet = openpyxl.load_workbook(out)["data"]
    assert (sheet["D6"].value, sheet["D4"].data_type, sheet["C4"].number_format) == ("=B4*2", "s", "0.0%")
    assert (sheet["F3"].font.bold, sheet.auto_filter.ref, notices) == (True, "B3:F6", [])
    before = parts_of(tmp_path / "t.xlsx")
    edited = {name for name, part in parts_of(out).items() if part != before[name]}
    assert edited == {"xl/worksheets/sheet2.xml", "xl/workbook.xml"}  # which asks for the formulas to be run again


def test_merged_labels_are_parted_where_one_changes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet("data")
        sheet.write_column("A1", ["x", 1, 2, 3, 4])
        sheet.write("B1", "y")
        sheet.merge_range("B2:B3", "a")
        sheet.merge_range("B4:B5", "b")
    out, _ = written_back(tmp_path / "t.xlsx", {0: "b"})
    assert [row[1:3] for row in values(out)[1:]] == [["b", "a"], ["a", "a"], ["b", "b"], [None, "b"]]
    assert str(openpyxl.load_workbook(out)["data"].merged_cells) == "B4:B5"


def test_labels_that_were_formulas_become_values_where_they_change_and_a_table_grows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet("data")
        sheet.add_table("A1:B4", {"columns": [{"header": "x"}, {"header": "y"}], "data": [[1], [2], [3]]})
        for row, label in enumerate("aba", 2):
            sheet.write_formula(f"B{row}", f'=IF(A{row}=2,"b","a")', None, label)
    out, notices = written_back(tmp_path / "t.xlsx", {0: "b", 1: "other"})
    kept = '=IF(A4=2,"b","a")'
    assert values(out)[1:] == [[1, "b", "a", "checked"], [2, "other", "b", "checked"], [3, kept, "a", "given"]]
    table = openpyxl.load_workbook(out)["data"].tables["Table1"]
    assert (table.ref, table.autoFilter.ref, table.column_names) == ("A1:D4", "A1:D4", ["x", "y", "g", "s"])
    assert notices == []


def test_a_sheet_with_prefixes_no_addresses_and_a_shared_formula(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("data").write_row("A1", ["x", "y"])
    parts = parts_of(tmp_path / "t.xlsx")
    rows = [
        '<c t="s"><v>0</v></c><c t="s"><v>1</v></c>',
        '<c><v>0.30000000000000004</v></c><c><f t="shared" ref="B2:B3" si="0">INT(A2)</f><v>0</v></c>',
        '<c><v>1</v></c><c><f t="shared" si="0"/><v>1</v></c>',
    ]
    sheet = "<worksheet><sheetData>" + "".join(f"<row>{row}</row>" for row in rows) + "</sheetData></worksheet>"
    namespace = ' xmlns:x="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
    parts["xl/worksheets/sheet1.xml"] = re.sub("</?", r"\g<0>x:", sheet).replace(">", namespace, 1)
    parts["xl/calcChain.xml"] = "<calcChain/>"
    mention = b'<Override PartName="/xl/calcChain.xml" ContentType="calcChain"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(b"</Types>", mention)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    out, _ = written_back(tmp_path / "t.xlsx", {0: "1"})
    assert values(out) == [["x", "y", "g", "s"], [0.1 + 0.2, 1, 0, "checked"], [1, "=INT(A3)", 1, "given"]]
    assert not [name for name, part in parts_of(out).items() if b"calcChain" in part]


def test_a_label_that_repeats_the_one_above_does_not_follow_it(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet("data")
        sheet.write_column("A1", ["x", 1, 2, 3])
        sheet.write_column("B1", ["y", "a"])
        sheet.write_formula("B3", "=B2", None, "a")
        sheet.write_formula("B4", "=other!B4", None, "b")
    assert [row[1] for row in values(written_back(tmp_path / "t.xlsx", {0: "b"})[0])] == ["y", "b", "a", "=other!B4"]


def spilling(path, area):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("data")
        sheet.write_row("A1", ["x", "y"])
        sheet.write_dynamic_array_formula(area, "=other!A1:A3", None, 1)
        sheet.write_column("A3", [2, 3])
        sheet.write_column("B3", [0, 1])
    return path


def test_an_array_formula_does_not_write_over_a_new_label(tmp_path):
    out, notices = written_back(spilling(tmp_path / "t.xlsx", "B2:B4"), {1: "1"})
    assert ([row[1] for row in values(out)], notices) == (["y", 1, 1, 1], [])
    assert b" cm=" not in parts_of(out)["xl/worksheets/sheet1.xml"]
    with pytest.raises(InputError, match="share a formula with other columns, in A2:B4"):
        written_back(spilling(tmp_path / "t.xlsx", "A2:B4"), {1: "1"})


def with_sheet_edited(path, old, new):
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet("data")
        for row, cells in enumerate([["x", "y"], [" one & two ", "a"], ["three", "b"]]):
            sheet.write_row(row, 0, cells)
    parts = parts_of(path)
    parts["xl/worksheets/sheet1.xml"] = parts["xl/worksheets/sheet1.xml"].replace(old, new, 1)
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return path


def test_a_sheet_keeps_the_prefixes_that_it_calls_ignorable(tmp_path):
    root = b'<worksheet xmlns:mc="urn:mc" mc:Ignorable="xr2" xmlns:xr2="urn:xr2" '
    out, _ = written_back(with_sheet_edited(tmp_path / "t.xlsx", b"<worksheet ", root), {0: "b"})
    assert root in parts_of(out)["xl/worksheets/sheet1.xml"]
    assert values(out)[1] == [" one & two ", "b", "a", "checked"]


def test_a_sheet_that_declares_entities_is_refused(tmp_path):
    path = with_sheet_edited(tmp_path / "t.xlsx", b"<worksheet ", b'<!DOCTYPE x [<!ENTITY a "aa">]><worksheet ')
    with pytest.raises(InputError, match="declares a document type"):
        read_table(path)


def test_text_becomes_numbers_only_where_nothing_is_lost(file):
    path = file("code;n;x;version;y\n007;1;1,5;1.1;0\n8;;2;1.10;1\n")
    expected = [["007", 1, 1.5, "1.1", 1, 0, "checked"], ["8", None, 2, "1.10", 1, 1, "given"]]
    rows = pq.read_table(written_back(path, {0: "1"}, "new.parquet")[0]).to_pylist()
    assert [list(row.values()) for row in rows] == expected
    sheet = openpyxl.load_workbook(written_back(path, {0: "1"}, "new.xlsx")[0]).active
    assert list(map(list, sheet.iter_rows(min_row=2, values_only=True))) == expected
    lines = written_back(path, {0: "1"}, "new.tsv")[0].read_text().splitlines()
    assert lines[1] == "007\t1\t1,5\t1.1\t1\t0\tchecked"


def test_typed_values_are_converted_exactly_and_text_stays_text(tmp_path):
    table = {
        "y": ["=a()", "<r><t>b</t></r>"],
        "id": [2**60 + 1, None],
        "narrow": pa.array([0.1, float("-inf")], pa.float32()),
        "money": [Decimal("1.10"), None],
        "at": [dt.datetime(2020, 1, 2, 3, 4), dt.datetime(1900, 1, 1)],
        "list": [[1, 2], None],
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    sheet = openpyxl.load_workbook(written_back(tmp_path / "t.parquet", {}, "new.xlsx")[0]).active
    assert [[cell.value for cell in row[:6]] for row in sheet["2:3"]] == [
        ["=a()", str(2**60 + 1), 0.1, 1.1, dt.datetime(2020, 1, 2, 3, 4), "[1, 2]"],
        ["<r><t>b</t></r>", None, "-inf", None, "1900-01-01 00:00:00", None],
    ]
    assert sheet["A2"].data_type == "s"
    out, notices = written_back(tmp_path / "t.parquet", {}, "new.csv")
    first = out.read_text(encoding="utf-8").splitlines()[1]
    assert first == f"'=a(),{2**60 + 1},0.1,1.10,2020-01-02 03:04:00,\"[1, 2]\",'=a(),given"
    assert notices == []


def test_several_files_are_joined_under_the_first_ones_names(file, tmp_path):
    pq.write_table(pa.table({"Y": ["b"], "x": [2.5]}), tmp_path / "u.parquet")
    out, _ = written_back([file("x;y\n01;a\n"), tmp_path / "u.parquet"], {1: "a"})
    assert out.read_bytes() == b"x;y;g;s\n01;a;a;given\n2.5;a;b;checked\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("new.avro", "u", "cannot write"), ("new.xlsx.gz", "u", "cannot write"), ("new.xlsx", "u" * 40_000, "more text")],
    ids=["unknown", "packed", "long"],
)
def test_what_a_format_cannot_hold_is_refused_and_leaves_nothing(file, tmp_path, name, text, message):
    path = file(f"x,y\n{text},a\nv,b\n")
    with pytest.raises(InputError, match=message):
        written_back(path, {}, name)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["new.csv", "new.jsonl", "new.parquet", "new.xlsx"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_new_table_keeps_digits_that_a_float_lacks(tmp_path, suffix, name):
    long = "0.12345678901234567890123"
    lines = {"csv": f"x,z,y\n{long},0.5,a\n", "jsonl": f'{{"x": {long}, "z": 0.5, "y": "a"}}\n' * 2}
    paths = [tmp_path / f"{stem}.{suffix}" for stem in "tu"]
    for path in paths:
        path.write_text(lines[suffix])
    out, _ = written_back(paths, {}, name)
    new = OwnFile.open(out, Request()).reader.table()
    assert (str(new["x"][0]), new["z"][0].as_py()) == (long, "0.5" if name == "new.csv" else 0.5)
