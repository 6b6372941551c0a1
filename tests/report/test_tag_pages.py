"""The pages for several tags a row."""

import numpy as np
import pandas as pd
import pytest
from cli.commands import run
from cli.test_tags import SCORES, fill_in, joined, lists, tagged

import demur


def test_a_folders_page_has_each_tags_rates_and_the_suspect_rows_without_hidden_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, given, true = tagged()
    tags = [text.replace("refund", "refund<i>") for text in joined(given)]
    X.assign(tags=tags, secret="hush", seen="in view").to_csv("t.csv", index=False)
    run("audit", "t.csv", "--tags", "tags", *SCORES, "--ignore", "secret", "--show", "seen", "--check", 100)
    page = (tmp_path / "t-audit/report.html").read_text()
    assert all(text in page for text in ("Missed, random part", "also Late", "in view", "refund&lt;i&gt;"))
    assert not any(text in page for text in ("hush", "refund<i>", "True share"))

    fill_in(true & [True, True, False])
    run("verify", "t-audit")
    page = (tmp_path / "t-audit/report.html").read_text()
    assert all(text in page for text in ("Rows with a wrong tag", "True share", "What the review has changed"))


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_the_pages_in_python_take_tags():
    X, given, true = tagged()
    tags = demur.Tags(lists(given))
    review = demur.Review(X, tags, scores=X.to_numpy(), random_state=0)
    rows = review.ask(60)
    review.answer(rows, lists(true[rows]))
    cells = pd.DataFrame({"note": np.full(len(X), "in view")})
    assert "in view" in demur.report.audit_page(review, cells=cells)
    judged = demur.evaluate(tags, true, noise=review)
    assert "Mistakes by tag" in demur.report.evaluation_page(judged, noise=review)
    assert "Macro F1" in demur.report.training_page(demur.NoiseAwareClassifier(noise=None, cv=2).fit(X, tags))
