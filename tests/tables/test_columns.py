import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from demur._core.cells.kinds import as_numbers, kind_of
from demur._core.cells.parsing import Reading, type_strings
from demur._core.errors import InputError

NAN = np.nan
DAY = dt.datetime(1970, 1, 3, 12)


def typed(*cells, **options):
    return type_strings(pd.Series(cells, name="x", dtype=object), **options)


@pytest.mark.parametrize(
    ("values", "dtype", "kind", "number"),
    [
        ([True, None], "boolean", "number", 1),
        ([True, None], object, "number", 1),
        ([3, None], "Int64", "number", 3),
        ([3, None], "int64[pyarrow]", "number", 3),
        ([True, None], "bool[pyarrow]", "number", 1),
        ([1.5, np.inf], float, "number", 1.5),
        ([Decimal("1.5"), Decimal("NaN")], object, "number", 1.5),
        ([dt.timedelta(hours=6), None], "timedelta64[s]", "number", 0.25),
        ([dt.timedelta(hours=6), None], "duration[s][pyarrow]", "number", 0.25),
        ([dt.time(6), None], object, "number", 0.25),
        ([DAY, None], "datetime64[ns]", "date", 2.5),
        ([DAY, None], "datetime64[s, Asia/Tokyo]", "date", 2.125),
        ([DAY, None], "timestamp[us][pyarrow]", "date", 2.5),
        ([DAY.date(), None], "date32[pyarrow]", "date", 2),
        ([DAY, pd.NaT], object, "date", 2.5),
        ([dt.date(9999, 12, 31), None], object, "date", 2932896),
        (["1970-02", None], "period[M]", "date", 31),
        ([4, None], "category", "category", 4),
        (["a", None], "string", "category", NAN),
        ([None, None], "Float64", "empty", NAN),
    ],
)
def test_kinds_and_numbers(values, dtype, kind, number):
    series = pd.Series(values, dtype=dtype)
    assert kind_of(series) == kind
    assert_allclose(as_numbers(series), [number, NAN])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"the film was {at} times too long" for at in range(60)], "text"),
        ([f"这部电影太长了{chr(0x4E00 + at)}" for at in range(60)], "text"),
        ([f"ภาพยนตร์เรื่องนี้{at}" for at in range(60)], "text"),
        (["United States of America", "Trinidad and Tobago"] * 30, "category"),
        ([f"{kind} A{at}" for kind in ("Shirt", "Laptop") for at in range(30)], "text"),
        ([f"https://example.org/shirts/{at}" for at in range(60)], "text"),
        (["https://example.org/a", "https://example.org/b"] * 30, "category"),
        (["New York", "San Jose", "Cape Town"], "category"),
        ([f"Town {at}" for at in range(30)] * 4, "category"),
        ([f"2020-01-01 10:{at:02}" for at in range(60)], "category"),
        (["北京", "上海"] * 30, "category"),
        ([f"user-{at}" for at in range(60)], "category"),
    ],
)
def test_text_is_told_from_categories(cells, kind):
    assert kind_of(pd.Series(cells)) == kind


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", " 7 "], [1234.5, 1234, 7]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1\xa0234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567", "1,000,000"], [1234567, 1e6]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["(5)", "5-", "\u22125", "1E3", "\uff15"], [-5, -5, -5, 1000, 5]),
        (["$5.5", "-$2", "3"], [5.5, -2, 3]),
        (["5 kg", "2,5 kg"], [5, 2.5]),
        (["TRUE", "false"], [1, 0]),
        (["1", "", "NA", "N/A", "?", "null", "-", "#N/A", "-Inf"], [1] + [NAN] * 8),
    ],
)
def test_number_spellings(cells, values):
    assert_array_equal(typed(*cells)[0], values)


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_amounts_read_back(cents, marks):
    cells = [f"{one / 100:,.2f}".translate(str.maketrans(",.", marks)) for one in cents]
    assert typed(*cells)[0].tolist() == [one / 100 for one in cents]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"],
)
@pytest.mark.parametrize("clock", [" %H:%M", " %I:%M:%S %p", "T%H:%M:%S.%fZ"])
def test_date_spellings(form, clock):
    moments = [dt.datetime(2020, 4, 3, 0, 5), dt.datetime(1999, 12, 31, 12, 30)]
    assert typed(*(moment.strftime(form + clock) for moment in moments))[0].tolist() == moments


def test_offsets_become_utc():
    assert typed("2020-01-01T01:00+02:00")[0].tolist() == [dt.datetime(2019, 12, 31, 23)]


@pytest.mark.parametrize(("cell", "cause"), [("03/04/2020", "no day above 12"), ("1,234", "thousands")])
def test_ambiguous_cells_are_refused(cell, cause):
    with pytest.raises(InputError, match=f"'x', row 2 holds '{cell}'.*{cause}"):
        typed("", cell)


def test_the_rest_of_the_file_settles_a_mark():
    assert [typed("1,234", decimal=mark)[0][0] for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize("stray", ["twelve", "1,5", "3 kg", "1.2.3"])
def test_a_stray_cell_among_numbers_is_named(stray):
    with pytest.raises(InputError, match=f"'x', row 31 holds '{stray}'"):
        typed(*(f"{at}.5" for at in range(30)), stray)


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["0", "1", "2"] * 20 + ["3+"], "mixed_column"),
        ([f"{at}kg" for at in range(30)], "mixed_column"),
        (["007", "12", "A1"], "mixed_column"),
        (["12345678901234567890"], "mixed_column"),
    ],
)
def test_numbers_become_categories_only_with_a_notice(cells, code):
    values, reading = typed(*cells)
    assert (values.tolist(), reading.kind, reading.notice.code) == (cells, "category", code)


def test_a_known_kind_wins():
    assert typed("7", "NA", like=Reading("category"))[0].tolist() == ["7", "NA"]
    assert typed("007", like=Reading("number"))[0].tolist() == [7]
    with pytest.raises(InputError, match="not a date"):
        typed("44037", like=Reading("date"))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_plain_numbers_read_back_exactly(numbers, mark):
    cells = [repr(number).replace(".", mark) for number in numbers]
    assert typed(*cells, decimal=mark)[0].tolist() == numbers


def test_tiny_numbers_keep_their_digits():
    assert typed("0.0000000000000000150000000", decimal=".")[0].tolist() == [1.5e-17]
