"""An estimate says only what its labels, or its check, can show."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import codes, flip_matrix, gaussians

import demur
from demur._core.text import percent
from demur.classifiers.correction import usable
from demur.metrics.truth import truth_of
from demur.noise.model import independence_notices
from demur.noise.wording import BOTH_ASSUMPTIONS, class_table, flags_note, footing, headline, samples_headline
from demur.report.pages.labels import most_suspect_rows

DATA = gaussians(3_000, 0)
may_warn = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def estimate(data=DATA, **options):
    return demur.estimate_noise_from_scores(data.scores, data.given, random_state=0, **options)


@cache
def plain():
    return estimate()


def checked(found, true, rows, seed=0):
    plan = found.plan_check(rows, random_state=seed)
    return plan.resolve(true[plan.rows])


def said(found):
    return " ".join(repr(found).split())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, False),
        ({"random_mistakes": np.True_}, True),
        ({"trusted_labels": [1]}, True),
        ({"trusted_labels": [1], "random_mistakes": False}, False),
    ],
)
def test_the_setting_has_its_default_and_outlasts_saving_and_a_check(options, expected, tmp_path):
    data = gaussians(1_000, 0, rates=(0, 0.3))
    found = estimate(data, **options)
    demur.save(found, tmp_path / "found")
    assert demur.load(tmp_path / "found").random_mistakes is expected
    assert checked(found, data.true, 20).random_mistakes is expected
    assert headline(found).startswith("About") is expected
    assert BOTH_ASSUMPTIONS in said(found)


def test_the_setting_must_be_true_or_false():
    with pytest.raises(demur.InputError, match="random_mistakes must be True, False or None, not 'no'"):
        estimate(random_mistakes="no")


def test_the_setting_changes_no_number():
    declared = estimate(random_mistakes=True)
    assert declared.to_frame().equals(plain().to_frame())
    assert declared.rows_frame().equals(plain().rows_frame())
    assert declared._review_first == plain()._review_first
    assert "random part" not in repr(declared)


@pytest.mark.parametrize("lead", [headline, samples_headline])
def test_a_headline_from_labels_alone_is_a_floor(lead):
    found = plain()
    text = lead(found)
    intervals = found.contamination_interval if lead is samples_headline else [found.wrong_share_interval]
    assert "unknown without a spot check" in text
    assert "unless the classes overlap" in text
    assert "about" not in text.lower()
    assert text.count("%") == len(intervals)
    assert all(percent(low) in text for low, _ in intervals)


def test_the_notebook_and_the_page_show_only_the_random_part():
    page = demur.report.audit_page(plain())
    opening = page.partition("<header>")[2].partition("</header>")[0]
    assert f"{percent(plain().wrong_share_interval[0])} or any higher share" in opening
    assert percent(plain().wrong_share_interval[1]) not in opening
    assert "Flip rate, random part" in page
    assert "flip rate (random part)" in plain()._repr_html_()
    for shown in opening, plain()._repr_html_():
        assert f"First review the {plain()._review_first} rows" in shown


@may_warn
def test_overlapping_classes_give_no_floor():
    found = estimate(gaussians(3_000, 0, distance=1, rates=(0, 0)))
    assert found._classes_overlap
    assert "%" not in headline(found)
    assert not checked(found, found._rows.given, 20)._classes_overlap


@may_warn
@pytest.mark.parametrize(
    ("rows", "rates", "expected"), [(30, (0, 0), 30), (1_000, (0, 0), 50), (5_000, (0.1, 0.3), 500)]
)
def test_there_are_always_rows_to_review_within_bounds(rows, rates, expected):
    assert f"First review the {expected} rows" in said(estimate(gaussians(rows, 0, rates=rates)))


@may_warn
def test_with_no_flags_the_rows_to_review_are_those_that_the_model_disputes():
    found = estimate(gaussians(2_000, 0, distance=2.5, rates=(0, 0)))
    assert not found.flagged.any()
    assert 0 <= found._review_first - 2_000 * found.disagreement < 10
    assert "does not mean that none is wrong" in flags_note(0)


@pytest.mark.parametrize(
    ("matrix", "warns"),
    [
        (flip_matrix([0.4, 0.45]), True),
        (flip_matrix([0.08, 0.85]), True),
        (flip_matrix([0.6, 0.7]), True),
        (flip_matrix([0.3, 0.4]), False),
        (flip_matrix([0.0, 0.9]), False),  # few positives are labelled, but the label is always right
        ([[1, 0, 0], [0, 0.55, 0.45], [0, 0.4, 0.6]], True),
        (flip_matrix([0.45, 0.45, 0.45]), False),
    ],
)
def test_which_rates_are_nearly_independent(matrix, warns):
    size = len(matrix)
    assert bool(independence_notices(np.arange(size), np.array(matrix), measured=np.ones(size, bool))) is warns


def test_nearly_independent_labels_warn_alone_and_after_a_check():
    data = gaussians(10_000, 0, rates=(0.4, 0.45))
    with pytest.warns(demur.DemurWarning) as raised:
        found = estimate(data)
    assert any("nearly independent" in str(one.message) for one in raised)
    assert [notice.code for notice in checked(found, data.true, 400).warnings].count("nearly_independent") == 1
    assert "nearly_independent" not in codes(checked(found, data.given, 100))


@may_warn
def test_a_class_that_the_check_misses_is_unknown():
    rng = np.random.default_rng(1)
    true = rng.random(10_000) < 0.01
    score = rng.normal(size=len(true)) + 2.5 * true
    labels = true ^ (rng.random(len(true)) < np.where(true, np.where(score < 2.5, 0.7, 0.05), 0.003))
    found = checked(demur.estimate_noise_from_scores(score, labels, random_state=0), true, 200)
    assert found.measured.tolist() == [True, False]
    assert found.check.agrees
    assert "believable" not in said(found)
    rare = class_table(found).iloc[1]
    assert rare["flip rate"].startswith("unknown (0.0% to ")
    assert rare["contamination"].startswith(percent(found.contamination[1]))


def test_a_check_that_measures_no_class_still_bounds_the_wrong_share():
    found = checked(plain(), DATA.given, 4)
    assert not found.measured.any()
    assert "of the 3,000 labels are wrong is not known yet (95% interval: 0.0% to" in said(found)
    assert usable(truth_of(found, 2, same_rows=True)).noise is found
    assert "Spot-checked" in demur.report.audit_page(found)


def test_only_a_check_that_could_disagree_makes_constant_rates_believable():
    small = checked(plain(), DATA.true, 40)
    assert small.check.agrees
    assert "believable" not in footing(small)
    assert "believable" in footing(checked(plain(), DATA.true, 600))


@may_warn
@settings(max_examples=12)
@given(
    seed=st.integers(0, 1_000),
    prior=st.sampled_from([(0.7, 0.3), (0.5, 0.3, 0.2)]),
    distance=st.sampled_from([1.5, 4.0]),
    other_share=st.sampled_from([0, 0.1, 0.5]),
)
def test_only_a_flagged_row_is_suggested_another_label_and_a_surely_wrong_one_always(
    seed, prior, distance, other_share
):
    data = gaussians(400, seed, distance=distance, rates=(0.2, 0.35, 0.3)[: len(prior)], prior=prior)
    answers = np.where(np.random.default_rng(seed).random(400) < other_share, "other", data.true.astype(object))
    found = estimate(data)
    assert ((found.suggested_labels != data.given) == found.flagged).all()
    result = checked(found, answers, 60)
    is_changed = result.suggested_labels != data.given
    assert result.flagged[is_changed].all()
    assert ((result.rows_frame()["suggested_label"].cat.codes != data.given) == is_changed).all()
    assert (result.suggested_labels[result.flagged] != data.given[result.flagged])[
        result.wrong_probability[result.flagged] == 1
    ].all()


def test_a_row_of_no_class_is_flagged_and_suggested_none():
    plan = plain().plan_check(50, random_state=0)
    found = plan.resolve(["other"] * 40 + DATA.true[plan.rows[40:]].tolist())
    assert found.flagged[plan.rows[:40]].all()
    assert found.suggested_labels[plan.rows[:40]].tolist() == [None] * 40
    shown = most_suspect_rows(found, 30).rows
    assert {row.instead for row in shown} == {None}
