"""True shares for a folder of Parquet files."""

from pathlib import Path

import pytest
from cli.commands import read, refused, run, summary
from partitioned import noisy_table

MEASURE = ("audit", "t", "--label", "label", "--goal", "measure", "--checkers-right")


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = noisy_table(1_000)
    Path("t").mkdir()
    table[["label", "truth"]].to_parquet("t/0.parquet")
    return table


@pytest.mark.parametrize(
    "options", [["--by", "truth"], ["--ordered"], ["--stated-confidence", "truth"], ["--earlier", "a"]]
)
def test_what_needs_every_row_in_memory_is_refused(table, options):
    assert f"Error: {options[0]} " in refused(*MEASURE, *options)


@pytest.mark.slow
def test_all_rows_are_measured_and_the_gate_notices_a_new_file(table, scheduler):
    on_cluster = ("--scheduler", scheduler)
    run(*MEASURE, "--show", "truth", *on_cluster)
    sheet = read("t-audit/check.csv")
    sheet.assign(true_label=sheet["truth"]).to_csv("t-audit/check.csv", index=False)
    assert "made on Dask" in refused("verify", "t-audit", "--by", "truth")
    run("verify", "t-audit", "--fail-above", "yes=0.5", *on_cluster)
    _, yes = summary()["shares"]["classes"]
    assert yes["low"] < (table["truth"] == "yes").mean() < yes["high"]
    table[["label", "truth"]].to_parquet("t/1.parquet")
    assert "has gone or changed" in run("verify", "t-audit", "--fail-above", "yes=0.5", *on_cluster, status=1).stderr
