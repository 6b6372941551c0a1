import csv
import datetime as dt
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from tables.test_writing_back import written_back

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.csv_writing import csv_lines
from demur.tables.formats import registry
from demur.tables.formats.base import ArrowFile
from demur.tables.reading import read_chunks, read_table, read_tables

CLEAN = """id,size,day,city,label
007,1234.50,2020-01-31,München,yes
008,-2.25,2020-04-03,Köln,no
009,,2021-12-01,Gießen,NA
"""
GERMAN = """id;size;day;city;label
007;1.234,50;31.01.2020;München;yes
008;-2,25;03.04.2020;Köln;no
009;#NV;01.12.2021;Gießen;NA
"""
COLUMNS = {
    "id": ["007", "008", "009"],
    "size": [1234.5, -2.25, np.nan],
    "day": [dt.datetime(2020, 1, 31), dt.datetime(2020, 4, 3), dt.datetime(2021, 12, 1)],
    "city": ["München", "Köln", "Gießen"],
    "label": ["yes", "no", "NA"],
}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def check_clean(path, **options):
    for frame in read_table(path, **options).frame, pd.concat(t.frame for t in read_chunks(path, rows=2, **options)):
        assert_frame_equal(frame, pd.DataFrame(COLUMNS), check_dtype=False)


SAVED_AS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "german": GERMAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "sep line": ("sep=;\n" + GERMAN).encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,\n \n"),
    "titles": "Sales, 2020\n\nby,me,today\n" + CLEAN,
    "padded titles": "Sales;;;;\n;;;;\n" + GERMAN,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("expect", [(), ["LABEL "]])
@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_to_save_gives_the_clean_result(file, way, expect):
    check_clean(file(SAVED_AS[way]), expect=expect)


def test_workbooks_and_parquet_give_the_clean_result(tmp_path):
    rows = [list(COLUMNS), *([None if pd.isna(c) else c for c in row] for row in zip(*COLUMNS.values(), strict=True))]
    check_clean(workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=[["Title"], [], *rows]))
    pd.DataFrame(COLUMNS, index=[5, 3, 9]).to_parquet(tmp_path / "t.parquet")
    check_clean(tmp_path / "t.parquet")


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame({"id": pd.array([2**60 + 1, None]), "level": pd.Categorical(["1", "2"]), "v": [[1], [2, 3]]})
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="'v' holds lists"):
        read_table(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", ignore=["v"])
    assert (table.cells_of("id")[0], table.frame["level"].tolist()) == (2**60 + 1, ["1", "2"])


def test_cells_are_as_written(file):
    table = read_table(file('id,x,note\n12345678901234567890,1.50,"a\n""b"""\n007,NA,c\n'))
    assert pd.concat(table.echo()).to_numpy().tolist() == [
        ["12345678901234567890", "1.50", 'a\n"b"'],
        ["007", "NA", "c"],
    ]
    assert [str(reading) for reading in table.readings.values()] == ["category", "number", "category"]


def test_a_file_is_not_read_again_for_its_cells(file):
    path = file(CLEAN)
    table = read_table(path)
    path.unlink()
    assert table.cells_of("size").tolist() == ["1234.50", "-2.25", ""]
    assert next(csv_lines(next(table.echo()))) == CLEAN.splitlines()[1:]


def test_tab_separated_text_may_leave_quotes_bare(file):
    table = read_table(file('text\ty\n"Hi" he said\t1\n"open\t0\nclose"\t1\n'))
    assert table.frame["text"].tolist() == ['"Hi" he said', '"open', 'close"']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 has 2 cells"),
        ("a,b,c\n1,2,3,4\n4,5\n6,7,8\n1,2,3\n", "Line 2 has 4 cells"),
        ("a,b\n1,2\n3,4,\n5,6\n", "Line 3 has 3 cells"),
        ("a,b,\n1,2,\n3,4,5\n", "Line 3 has '5' in column 3"),
        ('a,b\n1,x\n2,"cut', "Line 3 opens a quote"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "Line 2 opens a quote"),
        ("a,b,a\n1,2,3\n", "More than one column is called 'a'"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "Add a header"),
        ("a;b\n1,234;x\n", "'a', row 1 holds '1,234'"),
        ("a;b\n1.234;x\n", "'a', row 1 holds '1.234'"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table"),
        (bytes(range(256)), "not a table"),
        (bytes(500), "not a table"),
        (b"PK\x03\x04cut", "not a workbook"),
        (b"PAR1\x15cut", "Parquet file, or it is damaged"),
    ],
)
def test_bad_files_are_named(file, content, message):
    for read in read_table, lambda path: list(read_chunks(path)):
        with pytest.raises(InputError, match=rf"t\.csv: .*{message}"):
            read(file(content))


def test_bad_paths_and_options_are_named(file, tmp_path):
    for path, options, message in [
        (tmp_path, {}, "folder"),
        (tmp_path / "no.csv", {}, "no.csv: No such file"),
        (file(CLEAN), {"expect": ["lable"]}, "nearest to 'lable' is 'label'"),
        (file(CLEAN), {"encoding": "klingon"}, "not an encoding"),
        (file(CLEAN), {"encoding": "ascii"}, "not ascii text"),
        (file("Ab,aB\n1,2\n", "u.csv"), {"expect": ["ab"]}, "Spell it exactly"),
        (workbook(tmp_path / "t.xlsx", a=[["x", "y"], [1, 2]], b=[["x", "y"], [3, 4]]), {}, "sheets: 'a', 'b'"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(path, **options)
    assert read_table(tmp_path / "t.xlsx", sheet="B").frame["x"].tolist() == [3]


@pytest.mark.parametrize(
    ("content", "names", "notices"),
    [
        (",a,b\n0,x,y\n1,z,w\n", ["column 1", "a", "b"], ["unnamed_column"]),
        (",a\n0,x\n1,z\n", ["column 1", "a"], ["unnamed_column"]),
        ("a,,c\nx,y,z\nu,v,w\n", ["a", "column 2", "c"], ["unnamed_column"]),
        ("0,1,y\n.5,.7,a\n.1,.2,b\n", ["0", "1", "y"], []),
        ("a,b\nx,1\nTotal,1\n", ["a", "b"], []),
        ("a\nx;y\nz\n", ["a"], []),
    ],
)
def test_odd_headers_lose_no_row(file, content, names, notices):
    table = read_table(file(content))
    assert (list(table.frame), len(table.frame), [notice.code for notice in table.notices]) == (names, 2, notices)


def test_limits(file, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "far.xlsx")
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 10**6)
    for name, value in {"MAX_FILE_BYTES": 10**5, "MAX_COLUMNS": 5, "MAX_ROWS": 5}.items():
        monkeypatch.setattr(limits, name, value)
    for path, message in [
        (tmp_path / "far.xlsx", "1,048,576 rows by 16,384 columns"),
        (tmp_path / "big.xlsx", "100,000 bytes"),
        (file(gzip.compress(b"a" * 10**6), "a.gz"), "100,000 bytes"),
        (file("a,b,c,d,e,f\n1,2,3,4,5,6\n", "b.csv"), "6 columns"),
        (file("a\n" + "1\n" * 6, "c.csv"), "more than 5 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(path)


def test_kinds_fix_the_reading_and_leave_other_columns_alone(file):
    table = read_table(file("ID,x,extra\n7,,03/04/2020\n"), kinds={"id": "category", "x": "number"})
    assert [str(reading) for reading in table.readings.values()] == ["category", "number", "category (ignored)"]
    assert table.frame["id"].tolist() == ["7"]


def test_an_expected_column_may_mix_numbers_and_words(file):
    table = read_table(file("y,x\n" + "".join(f"{at},1\n" for at in [*range(30), "other"])), expect=["y"])
    assert table.labels("y")[0][-2:].tolist() == ["29", "other"]
    with pytest.raises(InputError, match="row 31 holds 'other'"):
        table.numbers("y")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("row", "message"), [("oops,a", "row {} holds 'oops'"), ("1,a,b", "Line {} has 3")])
def test_a_fault_is_found_at_any_place_in_a_block(file, row, message):
    for at in range(40, 52):
        rows = [f"{n}.5,a" for n in range(60)]
        path = file("\n".join(["x,y", *rows[:at], row, *rows[at:]]))
        for read in read_table, lambda path: list(read_chunks(path, rows=45, kinds={"x": "number"})):
            with pytest.raises(InputError, match=message.format(at + 1 + message.startswith("Line"))):
                read(path)


@pytest.mark.usefixtures("small_blocks")
def test_quoted_line_breaks_and_late_accents_cross_blocks(file):
    notes = [f"line {at}\n\n,and, more" * (at % 7 + 1) for at in range(40)] + ["Grüße aus Köln"]
    path = file(pd.DataFrame({"n": range(41), "note": notes}).to_csv(index=False).encode("cp1252"))
    assert read_table(path).frame.to_dict("list") == {"n": list(range(41)), "note": notes}


def test_chunks_look_ahead_to_type_alike(file):
    path = file("late,day,code\n" + ",03/04/2020,a\n" * 10_000 + "1.5,03/13/2020,7\n")
    first, _, last = read_chunks(path, rows=5_000)
    assert first.frame.dtypes.equals(last.frame.dtypes)
    assert first.frame["day"][0] == dt.datetime(2020, 3, 4)
    assert last.frame.loc[10_000].tolist() == [1.5, dt.datetime(2020, 3, 13), "7"]


def test_one_file_per_class(file):
    paths = [file("x,zip,gap\n1.5,10115,\n", "signal.csv"), file("ZIP;gap;x\n01067;2;2,5\n80331;3;3\n", "noise.csv.gz")]
    table = read_tables(paths)
    assert table.frame.fillna(0).to_dict("list") == {
        "x": [1.5, 2.5, 3],
        "zip": ["10115", "01067", "80331"],
        "gap": [0, 2, 3],
    }
    assert table.cells_of("x").tolist() == ["1.5", "2,5", "3"]
    assert table.labels()[0].tolist() == ["signal", "noise", "noise"]
    assert table.file_rows == {str(paths[0]): 1, str(paths[1]): 2}


@pytest.mark.parametrize(("other", "message"), [("a\n1\n", "no column 'b'"), ("a,b,c\n1,2,3\n", "one of them has 'c'")])
def test_files_must_have_the_same_columns(file, other, message):
    with pytest.raises(InputError, match=rf"u\.csv must have the columns of .*{message}"):
        read_tables([file("a,b\n1,2\n"), file(other, "u.csv")])


def test_public_tables(public_table):
    adult = read_table(public_table("adult"), expect=["label"])
    numbers = pd.read_csv(public_table("adult")).select_dtypes("number")
    assert_frame_equal(adult.frame.select_dtypes("number"), numbers.astype(float))
    assert read_table(public_table("hausa_news")).readings["text"].kind == "text"


@pytest.mark.usefixtures("small_blocks")
def test_chunks_give_their_cells_in_any_order(file):
    cells = [f"{at}.50" for at in range(40)] + ["NA", "1,000.5"]
    chunks = list(read_chunks(file("x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells)), rows=20))
    assert [chunks[at].cells_of("x").tolist() for at in (1, 0, 2)] == [cells[20:40], cells[:20], cells[40:]]
    assert chunks[2].frame["x"].fillna(0).tolist() == [0, 1000.5]


@pytest.mark.parametrize("word", ["été", "Größe", "opinião, ação", "blåbær", "£5", "12\xa0€", "Ü", "„gut“", "þú"])
def test_western_text_from_excel_is_read(file, word):
    table = read_table(file(("n;word\n" + f"1;{word}\n2;\n" * 20).encode("cp1252")))
    assert (table.cells_of("word")[0], table.notices) == (word, [])


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("кошка", "cp1251"),
        ("ДЛЯ ЛЮДЕЙ", "cp1251"),
        ("собака", "koi8_r"),
        ("σκύλος", "cp1253"),
        ("はい", "cp932"),
        ("część zwrotów", "cp1250"),
        ("příliš žluťoučký", "cp1250"),
        ("şikayet ağaç \u0131ş\u0131k", "cp1254"),
    ],
)
def test_other_code_pages_are_refused_until_named(file, word, encoding, rows):
    path = file(("n,word\n" + "0.12345,plain\n" * 200 + f"1,{word}\n" * rows).encode(encoding))
    with pytest.raises(InputError, match=r"cannot be told.*--encoding"):
        read_table(path)
    assert read_table(path, encoding=encoding).cells_of("word").iloc[-1] == word


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["€", "a€", "½°µ", "“x” \u2013 £", "\u2212a", "≤50K"])
def test_symbols_survive_in_each_encoding(file, word, encoding):
    word = word.encode(encoding, "ignore").decode(encoding)
    path = file(("n;sign\n" + "".join(f"{at};{word}\n" for at in range(30))).encode(encoding))
    assert set(read_table(path).cells_of("sign")) == {word}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("separator", "quoting"), [(",", 0), (",", 1), (";", 0)])
def test_the_echo_is_what_writing_the_cells_would_give(tmp_path, separator, quoting):
    words = ["plain"] * 300
    words[20::40] = ["=1+1", "a,b", "x;=y", "two\nlines", "-A1", 'a,",b', "t\t=1"]
    frame = pd.DataFrame({"word": words, "n": ["-1.50", "NA", "3"] * 100})
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "c.parquet")]
    frame.to_csv(paths[0], index=False, sep=separator, quoting=quoting)
    frame[["n", "word"]].to_csv(paths[1], index=False)
    frame.to_parquet(paths[2])
    lines = [line for part in read_tables(paths).echo() for line in next(csv_lines(part))]
    assert lines == next(csv_lines(frame)) * 3


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text('a"é ,;1', max_size=4), min_size=1, max_size=5), st.sampled_from([0, csv.QUOTE_ALL]))
def test_cells_are_those_of_the_csv_module(tmp_path_factory, cells, quoting):
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows([["x", "y"], *([cell, "k"] for cell in cells)])
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(text.getvalue().encode())
    _, *rows = csv.reader(text.getvalue().splitlines(), skipinitialspace=True)
    assert pd.concat(read_table(path, ignore=["x"]).echo()).to_numpy().tolist() == rows


def test_a_new_format_is_one_class(file, monkeypatch):
    class Feather(ArrowFile):
        suffixes = (".feather",)

        def __init__(self, path, request):
            super().__init__(path, request)
            self.content = pa.ipc.open_file(path).read_all()
            self.lay_out(self.content.schema, len(self.content))

        @staticmethod
        def recognises(path, start):
            return start.startswith(b"ARROW1")

        def stored(self, names):
            yield self.content.select(names)

        @staticmethod
        def create(table, target, like):
            table.to_pandas().to_feather(target)
            return []

    monkeypatch.setattr(registry, "FORMATS", [Feather, *registry.FORMATS])
    path = file(b"", "t.feather")
    pd.DataFrame(COLUMNS).to_feather(path)
    check_clean(path)
    pd.DataFrame({"y": ["a", "b"]}).to_feather(path)
    assert pd.read_feather(written_back(path, {0: "b"})[0])["y"].tolist() == ["b", "b"]


def test_json_lines_give_the_clean_result(file):
    check_clean(file(pd.DataFrame(COLUMNS).to_json(orient="records", lines=True, date_format="iso")))
