"""The rows that a page singles out, against the estimate's own results for every row."""

import numpy as np
import pytest
from report.cases import case

from demur.report.pages.labels import most_suspect_rows


@pytest.mark.parametrize("shape", ["two", "hostile"])
def test_flagged_rows_come_first_and_then_the_most_suspect(shape):
    found, given, _ = case(shape)
    flagged = int(found.flagged.sum())
    chosen = most_suspect_rows(found, flagged + 20)
    expected = np.lexsort((-found.suspicion, ~found.flagged))[: flagged + 20]
    assert [row.position for row in chosen.rows] == expected.tolist()
    assert [row.flagged for row in chosen.rows] == [True] * flagged + [False] * 20
    assert [row.given for row in chosen.rows] == given[expected].tolist()
    assert [row.instead for row in chosen.rows[:flagged]] == found.suggested_labels[expected[:flagged]].tolist()
    assert [row.chance for row in chosen.rows[:flagged]] == pytest.approx(found.wrong_probability[expected[:flagged]])
    assert (chosen.flagged, chosen.audited) == (flagged, len(given))


def test_a_trusted_label_is_never_suspect():
    assert {row.given for row in most_suspect_rows(case("positives")[0], 2000).rows} == {"unlabelled"}


def test_under_overlap_no_chance_is_given():
    assert {row.chance for row in most_suspect_rows(case("overlap")[0], 30).rows} == {None}


def test_scores_with_no_signal_single_out_no_row():
    assert most_suspect_rows(case("no signal")[0], 30).rows == []
