import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import logged, read, refused, run, snapshot, summary
from partitioned import FEATURES, cut, noisy_table, realised_rates

import demur
from demur._core.errors import InputError
from demur._core.files import atomic_folder
from demur.distributed import parquet_folder as parquet

pytestmark = pytest.mark.slow

AUDIT = ("audit", "t", "--label", "label", "--show", "id", "--show", "truth")
LISTED = 100


@pytest.fixture(scope="module")
def table():
    """In the order of the files, which are hive-partitioned by label."""
    table = noisy_table(3_000).sort_values("label", kind="stable", ignore_index=True)
    table["id"] = "=item " + table.index.astype(str)
    table["file"] = "label=" + table["label"] + np.where(table.groupby("label").cumcount() < 500, "/p.2", "/p.10")
    return table.assign(file=table["file"] + ".parquet", row=table.groupby("file").cumcount() + 1)


@pytest.fixture(scope="module")
def audited(tmp_path_factory, table, scheduler):
    home = tmp_path_factory.mktemp("audited")
    for name, part in [*table.groupby("file"), ("label=no/empty.parquet", table[:0])]:
        (home / "t" / name).parent.mkdir(parents=True, exist_ok=True)
        part[["id", *FEATURES, "truth"]].to_parquet(home / "t" / name, row_group_size=400)
    (home / "t" / "_SUCCESS").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setattr("demur.distributed.audit_folder.MOST_LISTED", LISTED)
        patch.setattr("demur.workspace.creation.SAMPLED_IN_POOL", 50)
        patch.setattr(parquet, "_BYTES_PER_SPAN", 40_000)
        yield home, run(*AUDIT, "--checkers-right", "--scheduler", scheduler).stdout


@pytest.fixture
def copied(audited, tmp_path, monkeypatch):
    """The audit folder, whose input stays where it was."""
    shutil.copytree(audited[0] / "t-audit", tmp_path / "t-audit")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def input_gone(audited):
    away = (audited[0] / "t").rename(audited[0] / "away")
    yield
    away.rename(audited[0] / "t")


def answer():
    check = read("t-audit/check.csv")
    check.assign(true_label=check["truth"]).to_csv("t-audit/check.csv", index=False)


def assert_rows_are_the_tables(lines, table):
    theirs = table.set_index(["file", "row"]).loc[list(zip(lines["file"], lines["row"].astype(int), strict=True))]
    assert lines["id"].tolist() == ("'" + theirs["id"]).tolist()
    assert lines["label"].tolist() == theirs["label"].tolist()


def assert_sheet_is_blind_and_whole(table):
    """The files' names would tell the labels."""
    check = read("t-audit/check.csv")
    assert list(check) == ["row", "true_label", "id", *FEATURES, "truth", "demur_key"]
    assert check["truth"].tolist() == table.set_index("'" + table["id"])["truth"][check["id"]].tolist()


def test_audit_writes_every_row_as_parquet_and_the_top_suspects_as_csv(audited, copied, table):
    result, every, top = summary(), pd.read_parquet("t-audit/rows"), read("t-audit/rows.csv")
    assert [one["value"] for one in result["flip_rates"].values()] == pytest.approx(realised_rates(table), abs=0.03)
    assert len(list(Path("t-audit/rows").iterdir())) > 4  # the larger files were split
    assert (
        every[["file", "row", "given_label"]].to_numpy().tolist() == table[["file", "row", "label"]].to_numpy().tolist()
    )
    assert every["flagged"].sum() == result["flagged_rows"]
    assert (every["flagged"] == (table["label"] != table["truth"])).mean() > 0.97
    worst = every.sort_values(["flagged", "suspicion"], ascending=False, kind="stable")[:LISTED]
    assert top["id"].tolist() == ("'" + table["id"][worst.index]).tolist()
    assert_sheet_is_blind_and_whole(table)
    assert "lists the most suspect" in audited[1]
    assert top["id"][0][1:] in Path("t-audit/report.html").read_text(encoding="utf-8")
    assert np.array_equal(demur.open_audit("t-audit").estimate.flagged.compute(), every["flagged"])


def test_verify_takes_answers_and_draws_more(copied, table, scheduler):
    answer()
    result = json.loads(run("verify", "t-audit", "--more", 300, "--json", "--scheduler", scheduler).stdout)
    assert result | {"warnings": []} == summary() | {"warnings": []}  # it also tells of the sheet that was set aside
    assert (result["basis"], result["check"]["rows_checked"]) == ("spot-check", 200)
    assert result["wrong_share"]["low"] < (table["label"] != table["truth"]).mean() < result["wrong_share"]["high"]
    check = read("t-audit/check.csv")
    assert (len(check), (check["true_label"] != "").sum()) == (500, 200)
    assert_sheet_is_blind_and_whole(table)
    assert_rows_are_the_tables(read("t-audit/rows.csv"), table)
    is_checked = ("'" + table["id"]).isin(check["id"][:200])
    chances = pd.read_parquet("t-audit/rows")["wrong_probability"]
    assert chances[is_checked].tolist() == (table["label"] != table["truth"])[is_checked].tolist()


def test_verify_without_the_input(copied, input_gone, table, scheduler):
    message = refused("verify", "t-audit", "--more", 300, "--scheduler", scheduler)
    assert (
        250 <= int(re.search(r"cells for only (\d+) random rows", message)[1]) < 260
    )  # a few more are among the suspects
    answer()
    run("verify", "t-audit", "--more", 50, "--scheduler", scheduler)
    assert summary()["basis"] == "spot-check"
    assert_sheet_is_blind_and_whole(table)


def test_damaged_scores_are_refused(copied, scheduler):
    answer()
    shutil.copy("t-audit/scores/demur-000000.npz", "t-audit/scores/demur-000001.npz")
    refusal = run("verify", "t-audit", "--scheduler", scheduler, status=2).stderr
    assert "demur-000001.npz is missing or has been changed" in refusal
    assert len(logged()) == 200


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_at_the_last_step_leaves_the_folder_as_it_was(copied, monkeypatch, failure):
    def rename(path, target):
        if path.name == "new":
            raise failure
        os.rename(path, target)  # noqa: PTH104

    before = snapshot()
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(failure), atomic_folder(Path("t-audit/rows")) as new:
        new.mkdir()
    assert snapshot() == before


def test_bad_folders_are_refused_before_any_cluster_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t").mkdir()
    assert "no file named *.parquet" in refused(*AUDIT)
    pd.DataFrame({"x": [1.0], "label": ["a"]}).to_parquet("t/1.parquet")
    assert "--label COL" in refused("audit", "t")
    assert "--scores does not work" in refused(*AUDIT, "--scores", "x")
    assert "one folder of Parquet files" in refused("audit", "t", "t/1.parquet", "--label", "label")
    assert "would lie in the input" in refused(*AUDIT, "--out", "t/audit")
    pd.DataFrame({"label": ["a"]}).to_parquet("t/2.parquet")
    assert "has the column 'x'" in refused(*AUDIT)
    pd.DataFrame({"x": ["one"], "label": ["a"]}).to_parquet("t/2.parquet")
    assert "2.parquet has other types" in refused(*AUDIT)
    Path("t/2.parquet").write_text("cut short")
    assert "2.parquet is damaged" in refused(*AUDIT)
    Path("t-audit/rows").mkdir(parents=True)
    Path("t-audit/rows/mine.parquet").touch()
    assert "demur did not write" in refused(*AUDIT)


def test_an_address_with_no_scheduler_is_refused(copied, monkeypatch):
    monkeypatch.setattr("demur.distributed.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert f"answers at {address}" in refused("verify", "t-audit", "--more", 1, "--scheduler", address)


def test_without_the_extra_the_rest_imports_and_a_folder_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['dask'] = None; from demur import *; from demur.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "audit", tmp_path], capture_output=True, text=True, check=False
    )
    assert (done.returncode, "pip install '.[dask]'" in done.stderr) == (2, True)


@pytest.fixture(scope="module")
def model(table):
    return demur.NoiseAwareClassifier(reject_cost=0.1, cv=2, random_state=0).fit(
        table[FEATURES][::5], table["label"][::5]
    )


def test_predict_starts_a_local_cluster_from_a_script_with_no_guard(audited, model, table, tmp_path):
    demur.save(model, tmp_path / "m.demur")
    (tmp_path / "script.py").write_text("print('once')\nfrom demur.cli import main\nmain()\n")
    command = ["script.py", "predict", "m.demur", audited[0] / "t", "--out", "p", "--keep", "id", "--jobs", "1"]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.count("once")) == (0, 1), done.stderr
    written, (labels, abstained) = (
        pd.read_parquet(tmp_path / "p"),
        model.predict(table[FEATURES], return_abstained=True),
    )
    assert written[["file", "row", "id"]].to_numpy().tolist() == table[["file", "row", "id"]].to_numpy().tolist()
    assert (written["prediction"].tolist(), written["abstained"].tolist()) == (labels.tolist(), abstained.tolist())
    assert f"3,000 rows to p. The model abstained on {abstained.sum():,}." in done.stdout


def test_a_folder_takes_weights_and_gives_class_shares(model, table, tmp_path, monkeypatch, scheduler):
    monkeypatch.chdir(tmp_path)
    Path("w").mkdir()
    is_wrong = table["label"] != table["truth"]
    weighted = table[[*FEATURES, "label"]].assign(weight=np.where(is_wrong, 0.25, 1))
    weighted.to_parquet("w/part.parquet", row_group_size=1000)
    on_cluster = ("--weight", "weight", "--scheduler", scheduler, "--json")
    audit = json.loads(run("audit", "w", "--label", "label", *on_cluster).stdout)
    assert audit["wrong_share"]["value"] == pytest.approx(np.average(is_wrong, weights=weighted["weight"]), abs=0.015)

    demur.save(model, "m.demur")
    shares = json.loads(run("predict", "m.demur", "w", "--shares", *on_cluster).stdout)["shares"]
    in_memory = model.estimate_shares(table[FEATURES], sample_weight=weighted["weight"])
    assert [share["value"] for share in shares.values()] == pytest.approx(in_memory.value, abs=0.01)


def test_models_predict_by_partition(client, model, table):
    X, frame = table[FEATURES], cut(table, 0, 0.4, 0.4)
    assert model.predict_proba(frame[FEATURES]).compute() == pytest.approx(model.predict_proba(X))
    assert demur.abstained(model, frame[FEATURES]).compute().tolist() == demur.abstained(model, X).tolist()
    svm = demur.RejectSVC(alpha=0.01, threshold=0.5).fit(X[::20], table["label"][::20])
    assert svm.decision_function(frame[FEATURES]).compute() == pytest.approx(svm.decision_function(X))
    judged = demur.evaluate(frame["truth"], svm.predict(frame[FEATURES]))
    assert judged.accuracy.value == pytest.approx((svm.predict(X) == table["truth"]).mean())
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[["a"]])
    with pytest.raises(InputError, match="fit in memory"):
        demur.NoiseAwareClassifier().fit(frame[FEATURES], frame["label"])


def test_the_options_of_audit_on_a_folder_of_mixed_types(tmp_path, monkeypatch, scheduler):
    monkeypatch.chdir(tmp_path)
    table = noisy_table(1_200)
    positive = (table["label"] == "yes") & (table["truth"] == "yes")
    table = table.assign(
        label=np.where(positive, np.where(table.index % 10, "yes", "Yes "), "no"),
        truth=table["truth"].str.upper().where(table.index % 4 == 0),
        who=pd.array(np.where(table.index == 700, None, table.index // 3), "Int64"),
        site=pd.Categorical(np.where(table.index % 2, "north", "south")),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index % 7, "D"),
    )
    Path("t").mkdir()
    table[:600].astype({"a": "float32"}).to_parquet("t/1.parquet")
    table[600:].astype({"site": str}).to_parquet("t/2.parquet")
    Path("t/notes.txt").touch()
    options = ("--group", "who", "--by", "site", "--true-labels", "truth", "--trusted", "YES", "--scheduler", scheduler)
    result = json.loads(run("audit", "t", "--label", "Label", "--json", *options).stdout)
    assert result["label_counts"] == {"no": (~positive).sum(), "yes": positive.sum()}
    assert (result["trusted_labels"], result["flip_rates"]["no"]["value"]) == (["yes"], 0)
    assert result["check"]["rows_checked"] == (table["truth"].notna() & ~positive).sum()
    assert list(result["input"]["columns"].values()) == [
        "number",
        "number",
        "label",
        "true-labels",
        "group",
        "by",
        "date",
    ]
    assert {"columns_left_out", "label_spellings"} <= {one["code"] for one in result["warnings"]}
    assert "The nearest to 'lable' is 'label'" in refused("audit", "t", "--label", "lable", "--scheduler", scheduler)
