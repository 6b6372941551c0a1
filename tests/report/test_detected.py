"""Rows of no class and copies, in the commands' files and pages."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import refused, run


@pytest.fixture(autouse=True)
def _two_files(tmp_path, monkeypatch):
    """Ten test rows are training rows, two of them under another label. The first eight training rows are strays."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    true = (rng.random(400) < 0.3).astype(int)
    table = pd.DataFrame(rng.normal(size=(400, 6)) + 2 * true[:, None]).add_prefix("x").round(4)
    table[:8] = 15 * rng.normal(size=(8, 6))
    table["label"] = np.array(["<b>", "spam"])[true ^ (rng.random(400) < 0.05)]
    table[300:310] = table[100:110].to_numpy()
    table.loc[300:301, "label"] = table["label"][300:302].map({"<b>": "spam", "spam": "<b>"})
    table[:300].to_csv("train.csv", index=False)
    table[300:].to_csv("test.csv", index=False)
    table[300:].assign(guess=np.array(["<b>", "spam"])[true[300:]]).to_csv("guessed.csv", index=False)


def test_an_audit_has_the_columns_the_counts_and_the_sections():
    shown = " ".join(run("audit", "train.csv", "test.csv", "--label", "label", "--out", "out").stdout.split())
    rows = pd.read_csv("out/rows.csv").sort_values(["file", "row"], ascending=[False, True], ignore_index=True)
    assert rows["copy_group"].tolist() == [*range(300), *range(100, 110), *range(310, 400)]
    assert rows["outlier"][:8].sum() >= 6 > 1 >= rows["outlier"][8:].sum()
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["outlier_rows"] == rows["outlier"].sum()
    assert summary["copies"] == {"rows": 20, "groups": 10, "conflicting_groups": 2, "groups_across_files": 10}
    assert f"{summary['outlier_rows']} rows seem to belong to none" in shown
    assert "conflicting labels: 2. Groups in more than one file: 10." in shown
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "Rows of no class" in page
    copies = page[page.index('id="copies"') :]
    assert "Labels conflict: 4 rows in 2 groups" in copies
    assert "Row 101 of train.csv" in copies
    assert "&lt;b&gt;" in copies


def test_evaluate_leaves_out_the_copies_of_training_rows():
    options = ("--label", "label", "--prediction", "guess", "--flip-rate", "spam=0", "--flip-rate", "<b>=0", "--json")
    result = json.loads(run("evaluate", "guessed.csv", *options, "--without-copies-of", "train.csv").stdout)
    kept = pd.read_csv("guessed.csv")[10:]
    assert (result["copies_left_out"], result["rows"]) == (10, 90)
    assert result["accuracy"]["value"] == pytest.approx((kept["label"] == kept["guess"]).mean())
    assert "none is left" in refused("evaluate", "guessed.csv", *options, "--without-copies-of", "test.csv")
    kept[["label"]].to_csv("bare.csv", index=False)
    assert "no feature column" in refused("evaluate", "guessed.csv", *options, "--without-copies-of", "bare.csv")
