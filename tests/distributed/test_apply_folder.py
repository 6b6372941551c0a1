"""`demur apply` on the audit of a folder of Parquet files."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from demur._core.cells.relabelling import Relabelling
from demur.cli import app
from demur.distributed.audit_folder import write_relabelled
from demur.distributed.parquet_folder import Dataset


def test_the_parts_keep_their_order_and_types(tmp_path):
    parts = {"a": (pa.array([0, 0], pa.int8()), [None, None]), "b": (pa.array([300, None], pa.int16()), [[1], []])}
    for key, (labels, lists) in parts.items():
        (tmp_path / f"in/k={key}").mkdir(parents=True)
        table = pa.table({"y": labels, "list": lists, "kind": pa.array(["u", "v"]).dictionary_encode()})
        pq.write_table(table, tmp_path / f"in/k={key}/part.parquet")
    data = Dataset.open(tmp_path / "in")
    positions = np.array([1, 3])
    relabelling = Relabelling(
        rows=4,
        label_column="y",
        given_column="g",
        source_column="s",
        decided=positions,
        sources=np.array(["checked", "model"], object),
        changed=positions,
        labels=np.array(["300", "0"], object),
    )
    write_relabelled(data, relabelling, ["0", "300"], tmp_path / "out")
    new = pq.read_table(tmp_path / "out")
    assert new.to_pydict() == {
        "y": [0, 300, 300, 0],
        "list": [None, None, [1], []],
        "kind": ["u", "v", "u", "v"],
        "k": ["a", "a", "b", "b"],
        "g": [0, 0, 300, None],
        "s": ["given", "checked", "given", "model"],
    }
    assert (new["y"].type, pa.types.is_dictionary(new["kind"].type)) == (pa.int16(), True)


@pytest.mark.slow
def test_an_audited_folder_is_written_back_by_the_workers(scheduler, tmp_path, monkeypatch):
    def run(*arguments, status=0):
        result = CliRunner().invoke(app, [*arguments, "--scheduler", scheduler], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("demur.report.pages.audit.folder_page", lambda *_: "")
    rng = np.random.default_rng(0)
    true = rng.random(900) < 0.3
    given = true ^ (rng.random(900) < np.where(true, 0.3, 0.1))
    old = pd.DataFrame({"x": rng.normal(size=900) + 5 * true, "label": given, "truth": true, "code": given + 0})
    Path("t").mkdir()
    old[:500].to_parquet("t/a.parquet", index=False)
    old[500:].to_parquet("t/b.parquet", index=False)
    Path("t/b.parquet").chmod(0o600)
    run("audit", "t", "--label", "label", "--show", "truth", "--ignore", "code", "--check", "100")
    sheet = pd.read_csv("t-audit/check.csv", dtype=str)
    sheet.assign(true_label=sheet["truth"]).to_csv("t-audit/check.csv", index=False)

    result = json.loads(run("apply", "t-audit", "--out", "new", "--json").stdout)
    new = pd.read_parquet("new")
    assert new[["x", "given_label", "truth"]].set_axis(old.columns[:3], axis=1).equals(old.iloc[:, :3])
    assert new["code"].equals(new["label"].astype(int))
    assert [Path(name).stat().st_mode & 0o077 for name in ("new", "t-audit", "t-audit/rows")] == [0, 0, 0]

    run("apply", "t-audit", "--out", "new")
    assert not Path("new-kept-1").exists()
    new[:3].to_parquet("new/demur-000000.parquet")
    run("apply", "t-audit", "--out", "new")
    assert len(pd.read_parquet("new-kept-1/demur-000000.parquet")) == 3
    assert (new["label"].dtype, (new["label_source"] == "checked").sum()) == (bool, 100)
    assert result["changed"] == (new["label"] != given).sum()
    assert (new["label"] != true).sum() < (given != true).sum() / 2

    for out, message in {"t": "input", "t/new": "input", "t-audit/rows": "of the audit", "new.csv": "folder"}.items():
        assert message in run("apply", "t-audit", "--out", out, status=2).stderr
    os.utime("t/a.parquet", ns=(1, 1))
    assert "gone or changed" in run("apply", "t-audit", "--out", "newer", status=2).stderr
    assert not Path("newer").exists()
