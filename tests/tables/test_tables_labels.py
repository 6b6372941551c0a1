import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur._core.cells.spellings import match_label, match_labels, read_labels
from demur._core.errors import InputError
from demur.tables.csv_writing import write_csv
from demur.tables.reading import read_table


@given(st.permutations(["Yes", "yes ", "YES", "1", "1.0", "1,0", "TRUE", "true", "true", "-1.0"]))
def test_spellings_fold_whatever_the_order(cells):
    labels, notices = read_labels(cells)
    assert sorted(labels) == ["-1", "1", "1", "1", "YES", "YES", "YES", "true", "true", "true"]
    assert [notice.code for notice in notices] == ["label_spellings"]


def test_an_empty_cell_is_missing_without_a_notice():
    labels, notices = read_labels(["b", " ", None, float("nan"), "a"])
    assert (labels.tolist(), notices) == (["b", None, None, None, "a"], [])


def test_codes_stay_apart():
    codes = ["1.1", "1.10", "007", "7", "1,000", "1"]
    assert read_labels(codes)[0].tolist() == match_labels(codes, codes)[0].tolist() == codes


def test_answers_that_went_through_excel_match():
    matched, unknown = match_labels(["7", "0,5", "WAHR", " SPAM", "", "?"], ["007", "0.5", "True", "spam"])
    assert matched.tolist() == ["007", "0.5", "True", "spam", None, None]
    assert unknown.tolist() == [False] * 5 + [True]
    assert match_labels(["1.0", "0"], [0, 1])[0].tolist() == [1, 0]


def test_an_unknown_value_gets_the_nearest_class():
    with pytest.raises(InputError, match=r"--positive is 'fruad'.*Did you mean 'fraud'"):
        match_label("fruad", ["ok", "fraud"], source="--positive")


def test_escaped_names_match(tmp_path):
    classes = ["+", "-", "-x", "+1", "-1", "=a", "@b", "a;=b"]
    write_csv(pd.DataFrame({"-y": classes, "x": 1}), tmp_path / "t.csv")
    table = read_table(tmp_path / "t.csv", expect=["-y"])
    assert match_labels(table.cells_of("-y"), classes)[0].tolist() == table.labels("-y", classes)[0].tolist() == classes
