"""No row of a text file is lost silently, and a file without a header is told so."""

import csv
import io
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from demur._core.errors import InputError
from demur.tables.csv_writing import write_csv
from demur.tables.formats import text as text_file
from demur.tables.reading import read_chunks, read_table, read_tables


def notes(rows):
    return [[f"this is note {at} of the lot", "spam" if at % 5 == 0 else "ham"] for at in range(rows)]


def unquoted(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def with_stray_quotes(rows, opens, closes):
    rows[opens][0] = '"' + rows[opens][0]
    rows[closes][0] += ' 12"'
    return rows


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("separator", "opens", "closes"), [(",", 5, 6), (";", 0, 70), (",", 1_100, 1_150)])
def test_a_quote_that_swallows_rows_is_refused(file, separator, opens, closes, order):
    rows = [["note", "y"], *with_stray_quotes(notes(1_200), opens, closes)]
    path = file(unquoted([row[::order] for row in rows], separator))
    for read in read_table, lambda path: list(read_chunks(path)):
        with pytest.raises(InputError, match=f"Line {opens + 2:,} opens a quote that closes on line {closes + 2:,}"):
            read(path)


def test_a_quote_in_the_header_that_swallows_rows_is_told(file):
    rows = with_stray_quotes([["note", "y"], *notes(60)], 0, 30)
    with pytest.raises(InputError, match="Line 1 opens a quote that closes on line 31"):
        read_table(file(unquoted(row[::-1] for row in rows)), expect=["y"])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("opens", "closes"), [(5, 40), (1_100, 1_101), (1_100, 1_100), (1_199, 3)])
def test_unquoted_tabs_keep_every_row(file, monkeypatch, opens, closes, order):
    monkeypatch.setattr(text_file, "BLOCK", 4_096)
    rows = with_stray_quotes(notes(1_200), opens, closes)
    rows[opens][0] += " she said"
    path = file("A title\n\n" + unquoted([row[::order] for row in [["note", "y"], *rows]], "\t"))
    assert read_table(path).frame[["note", "y"]].to_numpy().tolist() == rows
    assert pd.concat(chunk.frame for chunk in read_chunks(path))[["note", "y"]].to_numpy().tolist() == rows


def test_lines_that_may_be_rows_get_a_notice(file):
    rows = with_stray_quotes([row[:1] for row in notes(60)], 5, 40)
    assert [notice.code for notice in read_table(file(unquoted([["note"], *rows]))).notices] == ["quoted_lines"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("separator", ",\t")
def test_real_line_breaks_pass_in_silence(file, separator, order):
    rows = [*notes(30), ["Hello\nworld, again", "ham"], ["Dear Sir, hello\nyes, we do\nbye", "spam"]]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(row[::order] for row in [["note", "y"], *rows])
    table = read_table(file(text.getvalue()))
    assert table.frame[["note", "y"]].to_numpy().tolist() == rows
    assert not table.notices


def test_rows_may_omit_their_last_cells(file):
    rows = notes(30)
    rows[7] = [*rows[7], "x"]
    table = read_table(file(unquoted([["note", "y", "Approve", "Reject"], *rows])), expect=["y"])
    assert table.frame[["note", "y"]].to_numpy().tolist() == notes(30)
    assert table.cells_of("Approve").tolist() == [""] * 7 + ["x"] + [""] * 22
    assert [notice.code for notice in table.notices] == ["short_rows"]


@pytest.mark.parametrize("at", [0, 20, 1_100])
@pytest.mark.parametrize(("row", "message"), [(["cut"], "has 1 cells"), (["a", "b", "ham"], "has 'ham' in column 3")])
def test_an_odd_short_or_spilled_row_is_refused(file, at, row, message):
    rows = [[*cells, ""] for cells in notes(1_200)]
    rows[at] = row
    with pytest.raises(InputError, match=f"Line {at + 2:,} {message}"):
        read_table(file(unquoted([["note", "y", ""], *rows])))


@pytest.mark.parametrize("expect", [(), ["label"]])
@pytest.mark.parametrize(
    "rows",
    [
        notes(40),
        [row[:1] for row in notes(40)],
        [[f"{at}.5", "ham"] for at in range(9)],
        [["a", "b"]] * 2 + [["c", "b"]],
    ],
)
def test_a_missing_header_is_told(file, rows, expect):
    with pytest.raises(InputError, match=r"first row holds values.*--columns"):
        read_table(file(unquoted(rows, "\t")), expect=expect)


def test_a_header_with_none_of_the_names_may_be_none(file):
    with pytest.raises(InputError, match=r"no column 'label'.*--columns"):
        read_table(file("ann,cat\nbob,dog\n"), expect=["label"])
    with pytest.raises(InputError, match=r"header has 'name', 'lable'\.$"):
        read_table(file("name,lable\nbob,dog\n"), expect=["label"])


@pytest.mark.parametrize("header", [["note", "spam"], ["What did you think of the food?", "y"]])
def test_a_header_that_resembles_its_rows_is_kept(file, header):
    table = read_table(file(unquoted([header, *notes(40), header, *notes(5)])))
    assert list(table.frame) == header


def test_columns_names_a_file_without_a_header(file):
    bare = file("\n" + unquoted(notes(40)))
    headed = file(unquoted([["Note", "y"], *notes(40)]), "u.csv")
    options = {"columns": ["note", "y"], "expect": ["y"]}
    assert read_tables([bare, headed], **options).frame.to_numpy().tolist() == notes(40) * 2
    assert pd.concat(chunk.frame for chunk in read_chunks(bare, rows=7, **options)).to_numpy().tolist() == notes(40)


@pytest.mark.parametrize(("first", "told"), [([], []), ([["v1", "v2"]], ["rows_skipped"])])
def test_columns_on_a_file_with_another_header_replace_it(file, first, told):
    table = read_table(file(unquoted([*first, *notes(40)])), columns=["note", "y"])
    assert [notice.code for notice in table.notices] == told
    assert table.frame.to_numpy().tolist() == notes(40)


@pytest.mark.parametrize(
    ("columns", "message"), [("a", "1 names"), ("abc", "3 names"), ("aa", "More than one"), ("a ", "empty name")]
)
def test_columns_must_fit(file, columns, message):
    with pytest.raises(InputError, match=message):
        read_table(file(unquoted(notes(5))), columns=list(columns))


def test_what_demur_writes_reads_back(file, tmp_path):
    first = read_table(file("mass,change,gappy,sign\n-5 kg,+1.5,-,+\n7 kg,+2.5,3,-\n"))
    write_csv(first.echo(), tmp_path / "again.csv")
    again = read_table(tmp_path / "again.csv")
    assert again.frame.fillna(0).to_numpy().tolist() == [[-5, 1.5, 0, "+"], [7, 2.5, 3, "-"]]


def test_utf_16_without_a_mark_needs_its_name(file):
    path = file("city,y\nKöln,a\nBonn,b\n".encode("utf-16-le"))
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        read_table(path)
    assert read_table(path, encoding="utf-16-le").frame["city"].tolist() == ["Köln", "Bonn"]


@pytest.mark.usefixtures("small_blocks")
def test_the_limit_on_a_line_is_exact(file, monkeypatch):
    monkeypatch.setattr(text_file, "MAX_LINE", 100)
    assert len(read_table(file("a\n" + "x" * 100 + "\n")).frame) == 1
    with pytest.raises(InputError, match="limit of 100 characters"):
        read_table(file("a\n" + "x" * 101 + "\n"))


def test_archives_and_addresses_get_their_own_advice(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("t.csv", "a\n1\n")
    with pytest.raises(InputError, match=r"zip archive of 't\.csv'\. Unpack"):
        read_table(tmp_path / "t.csv.zip")
    with pytest.raises(InputError, match="only local files"):
        read_table(Path("s3://bucket/t.parquet"))


@pytest.mark.parametrize("text", ["{0},b\n1,2\n", "{0},{0},y\n1,2,3\n", "1,{0}\n2,{0}\n", "y,{0}\na,03/04/2020\n"])
def test_messages_stay_short(file, text):
    with pytest.raises(InputError) as refusal:
        read_table(file(text.format("long" * 5_000)), expect=["y"])
    assert len(str(refusal.value)) < 600


def test_a_wide_table_is_read_and_written_as_a_narrow_one_is(file, tmp_path, monkeypatch):
    cells = pd.DataFrame([[f"{row}.{column}" for column in range(1200)] for row in range(6)], dtype=object)
    cells = cells.add_prefix("c")
    cells["c7"] = ["007", "012", "007", "100", "012", "007"]
    cells["c300"] = ["=a", 'say "b"', "c,d", "é", "", "-1"]
    cells["c450"] = ["1.5", "", "NA", "2", "1e3", "-4"]
    cells["c900"] = ""
    path = file(cells.to_csv(index=False))

    def read_and_written():
        write_csv(cells, tmp_path / "out.csv")
        return read_table(path).frame, (tmp_path / "out.csv").read_bytes()

    wide_frame, wide_bytes = read_and_written()
    monkeypatch.setattr("demur.tables.reading._MANY_COLUMNS", 10_000)
    monkeypatch.setattr("demur.tables.csv_writing._MANY_COLUMNS", 10_000)
    frame, written = read_and_written()
    pd.testing.assert_frame_equal(wide_frame, frame)
    assert wide_bytes == written
