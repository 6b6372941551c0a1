"""The page of true shares, and grades in their order."""

import re

import numpy as np
import pandas as pd
import pytest
from cli.commands import run
from matplotlib.figure import Figure

import demur
from demur.datasets import make_verdicts
from demur.report import FlipMatrixDisplay, RatesDisplay, audit_page

TABLE, TRUE = make_verdicts(150, random_state=0)
GRADES = ["poor", "fair", "good"]


def measured(label, true, **options):
    review = demur.Review(None, label, goal="measure", checkers_right=True, random_state=0, **options)
    rows = review.ask(120)
    review.answer(rows, np.asarray(true)[rows])
    return review


def section(page, name):
    return re.search(rf'<section id="{name}".*?</section>', page, re.DOTALL)[0]


def test_each_segment_is_drawn_at_its_given_and_its_true_rate():
    review = measured(TABLE["verdict"], TRUE["verdict"], by=TABLE["system"])
    drawn = section(audit_page(review), "segments")
    ranking = review.ranking(TABLE["system"], of="pass")
    given = (TABLE["verdict"] == "pass").groupby(TABLE["system"]).mean()
    assert re.findall(r'rowheader"><bdi>(\w+)', drawn) == ranking.index.tolist()
    places = np.array(re.findall(r' (?:x1|x2|cx)="([\d.]+)%"(?= [xyc][12y]=)', drawn), float).reshape(4, -1)[:, -4:]
    wanted = ranking[["low", "high"]].assign(given=given, value=ranking["value"])
    assert places == pytest.approx(100 * wanted.to_numpy(), abs=0.01)


def test_many_segments_get_an_overview_and_their_names_stay_text():
    by = pd.Series([f"<script>{row % 30}" for row in range(len(TABLE))])
    page = audit_page(measured(TABLE["verdict"], TRUE["verdict"], by=by))
    assert "<script>" not in page
    assert "18 more segments" in page
    assert re.search(r'class="overview".*?</svg>', page, re.DOTALL)[0].count('class="span"') == 30


def test_grades_keep_their_order_in_the_page_and_the_plots():
    given, true = (np.take(GRADES, one["grade"].clip(2, 4) - 2) for one in (TABLE, TRUE))
    review = measured(given, true, ordered=True, classes=GRADES)
    page = audit_page(review)
    for name in ("shares", "rates"):
        assert re.findall(r'rowheader"><bdi>(\w+)', section(page, name))[:3] == GRADES
    flips = FlipMatrixDisplay.from_estimate(review, ax=Figure().add_subplot())
    assert flips.classes.tolist() == GRADES
    assert flips.matrix[0, 1] == review.estimate.flip_matrix[2, 0]
    assert RatesDisplay.from_estimate(review, ax=Figure().add_subplot()).classes.tolist() == GRADES


@pytest.mark.parametrize("goal", ["fix", "measure"])
def test_before_a_check_no_segment_has_an_accuracy_a_rank_or_a_true_rate(goal, tmp_path):
    TABLE[["system", "verdict", "confidence"]].to_csv(tmp_path / "t.csv", index=False)
    said = run(
        "audit", tmp_path / "t.csv", "--label", "verdict", "--by", "system", "--goal", goal, "--out", tmp_path / "a"
    )
    for text in (said.output, *((tmp_path / "a" / name).read_text() for name in ("report.html", "summary.json"))):
        assert not re.search(r"than most|best_rank|rank \d|How good each|are in \d slices", text)
    assert ("delta" in said.stdout) == (goal == "measure")
