"""What becomes of a workbook's formulas when a label changes."""

import openpyxl
import pytest
import xlsxwriter
from tables.test_writing_back import parts_of, values, written_back

OLD = 7  # every formula's stored result


def result_after_a_change(tmp_path, formula, *, place="D3", on="data"):
    """The label in B3 changes. The table has rows 2 to 4, and column C is a plain one."""
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet("data")
        columns = [{"header": name} for name in ("x", "y", "z", "w")]
        sheet.add_table("A1:D4", {"name": "Pets", "columns": columns, "data": [[1, "a"], [2, "a"], [3, "b"]]})
        sums = book.add_worksheet("it's more")
        sums.write_formula("A9", "=A8", None, OLD)
        sums.write_formula("A8", '=COUNTIF(data!B:B,"a")', None, OLD)
        book.define_name("labels", "=data!$B$2:$B$4")
        book.define_name("sizes", "=data!$A$2:$A$4")
        book.get_worksheet_by_name(on).write_formula(place, formula, None, OLD)
    out, notices = written_back(tmp_path / "t.xlsx", {1: "b"}, sheet="data")
    assert notices == ["formulas_not_computed"]
    assert openpyxl.load_workbook(out)[on][place].value.startswith("=")
    return openpyxl.load_workbook(out, data_only=True)[on][place].value


@pytest.mark.parametrize(
    "formula",
    [
        *("=LEN(B3)", "=LEN($B$3)", "=COUNTA(A2:C4)", "=COUNTA(B:B)", "=COUNTA(3:3)", "=COUNTA(labels)"),
        *("=COUNTA(Pets[y])", "=LEN(Pets[[#This Row],[y]])", "=ROWS(Pets)", '=INDIRECT("B"&3)', "='it''s more'!A9"),
    ],
)
def test_a_result_that_depends_on_a_changed_label_goes(tmp_path, formula):
    assert result_after_a_change(tmp_path, formula) is None


@pytest.mark.parametrize(
    "formula",
    ["=LEN(B2)", "=A3*2", '="B3"', "=AB3", "=SUM(sizes)", "=SUM(Pets[x])", "='it''s more'!B3", "=[1]data!B3"],
)
def test_any_other_result_stays(tmp_path, formula):
    assert result_after_a_change(tmp_path, formula) == OLD


def test_a_reference_is_to_its_own_sheet_or_row(tmp_path):
    assert result_after_a_change(tmp_path, "=B3", place="A1", on="it's more") == OLD
    assert result_after_a_change(tmp_path, "=data!B3", place="A1", on="it's more") is None
    assert result_after_a_change(tmp_path, "=LEN(Pets[[#This Row],[y]])", place="D2") == OLD


def test_a_workbook_without_settings_gets_them(tmp_path):
    book = openpyxl.Workbook()
    book.calculation = None
    book.active.title = "data"
    for row in (["x", "y", "z"], [1, "a", "=B2"], [2, "b", None]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    out, _ = written_back(tmp_path / "t.xlsx", {0: "b"})
    assert b'<calcPr fullCalcOnLoad="1" />' in parts_of(out)["xl/workbook.xml"]
    assert values(out)[1][:3] == [1, "b", "=B2"]
