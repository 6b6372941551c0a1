import numpy as np
import pandas as pd
import pytest

import demur


def from_repeated_votes():
    demur.combine_votes(demur.Votes.from_long([0, 0, 0, 1, 1, 2, 2], list("aababab"), list("xyxyyxx")))


def from_few_rows():
    rng = np.random.default_rng(0)
    labels = (np.arange(40) < 6).astype(int)
    demur.estimate_noise(pd.DataFrame({"x": rng.normal(size=40)}), labels, random_state=0)


def from_a_notice():
    demur.Notice("few_rows", "Collect more rows.").warn()


@pytest.mark.parametrize("call", [from_repeated_votes, from_few_rows, from_a_notice])
def test_a_warning_points_at_the_users_line(call):
    with pytest.warns(demur.DemurWarning) as caught:
        call()
    assert {warning.filename for warning in caught if warning.category is demur.DemurWarning} == {__file__}
