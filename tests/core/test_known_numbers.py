"""Columns that are known to hold numbers, in a file whose decimal mark is not known."""

import pandas as pd
import pytest

from demur._core.cells.parsing import AmbiguousError, Reading, type_strings


@pytest.mark.parametrize(
    ("cells", "values"),
    [(["1.234", "0.25", None], [1.234, 0.25]), (["1.234", "2,5"], [1234, 2.5]), (["1,234.5", "2.25"], [1234.5, 2.25])],
)
def test_the_cells_settle_the_mark(cells, values):
    assert type_strings(pd.Series(cells), like=Reading("number"))[0].dropna().tolist() == values


def test_three_decimals_settle_nothing():
    with pytest.raises(AmbiguousError):
        type_strings(pd.Series(["1.234", "2.500"]), like=Reading("number"))
