"""--classes, from the audit to the commands that follow it."""

import json

import numpy as np
import pytest
from cli.commands import refused, run, summary, table

ROWS = table(200)
AUDIT = ("audit", "t.csv", "--label", "label", "--scores", "p")
EVALUATE = ("evaluate", "--label", "label", "--prediction", "truth", "--audit", "t-audit", "--jobs", 1)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_scale_from_minus_one_needs_its_classes_named():
    labels = np.where(ROWS.index % 4 == 0, -1, ROWS["label"] == "schön")
    ROWS.assign(label=labels).to_csv("t.csv", index=False)
    assert "--classes" in refused(*AUDIT)
    run(*AUDIT, "--classes", "0,1")
    assert (summary()["classes"], summary()["rows"]) == (["0", "1"], 200)


def test_what_was_no_label_in_an_audit_is_none_in_the_commands_that_follow_it():
    rows = ROWS.assign(label=ROWS["label"].mask(ROWS.index < 5, "I cannot say"))
    rows.to_csv("t.csv", index=False)
    run(*AUDIT, "--classes", "fine,schön")
    warnings = json.loads(run(*EVALUATE, "t.csv", "--json").stdout)["warnings"]
    assert any("5 rows have no label" in warning["message"] for warning in warnings)
    rows.assign(label=rows["label"].mask(rows.index == 9, "new")).to_csv("u.csv", index=False)
    assert "'new' in row 10" in refused(*EVALUATE, "u.csv")
