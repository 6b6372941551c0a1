"""No output shows more than its input did, or takes the place of a person's work."""

import errno
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import SCORED, codes, read, refused, run, table
from cli.test_labelling_tools import export, voted_tasks

from demur._core.files import atomic, made_from
from demur.cli.outputs import PREDICTIONS
from demur.tables.writing import write_results

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes, signals and limits")
TRAIN = ("train", "t.csv", "--label", "label", "--trust-labels", "--model", "svc", "--out", "m.demur")
PREDICT = ("predict", "m.demur", "t.csv", "--out", "p.csv")
APPLY = ("apply", "t-audit", "--out", "c.csv")


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table(120)[["x", "p", "label"]].to_csv("t.csv", index=False)
    before = os.umask(0o002)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def written_from(*inputs, name="out.txt"):
    with made_from(map(Path, inputs)), atomic(name) as temporary:
        temporary.write_text("new")
    return mode(name)


@pytest.mark.parametrize(("given", "of_files", "of_folder"), [(0o600, 0o600, 0o700), (0o640, 0o660, 0o2770)])
def test_every_command_writes_only_for_those_who_can_read_its_input(given, of_files, of_folder):
    Path("t.csv").chmod(given)
    run("audit", "t.csv", *SCORED, "--check", 10)
    for command in (TRAIN, PREDICT, APPLY, ("verify", "t-audit", "--next", 4, "--checker", "ana", "--tasks", "t.json")):
        run(*command)
    files = [path for path in Path().rglob("[!.]*.*") if path.name != "t.csv"]
    assert len(files) > 12
    assert ({mode(path) for path in files}, mode("t-audit")) == ({of_files}, of_folder)
    assert mode("t-audit/.demur.lock") & stat.S_IWGRP


def test_the_strictest_input_and_the_folders_above_it_count():
    Path("vault").mkdir(0o700)
    shutil.copy("t.csv", "vault")
    assert written_from("t.csv") == 0o664
    assert written_from("vault/t.csv", name="vault/out.txt") == 0o664  # the folder guards both
    assert written_from("t.csv", "vault/t.csv") == 0o600  # though it replaces a readable file


@pytest.mark.parametrize("is_member", [True, False])
def test_a_copy_goes_to_the_inputs_group_or_to_none(monkeypatch, is_member):
    Path("t.csv").chmod(0o640)
    groups = []

    def chown(path, owner, group):
        groups.append(group)
        if not is_member:
            raise PermissionError

    monkeypatch.setattr(os, "chown", chown)
    assert written_from("t.csv") == (0o660 if is_member else 0o600)
    assert set(groups) == {Path("t.csv").stat().st_gid}


@pytest.mark.parametrize("command", [PREDICT, APPLY], ids=["predict", "apply"])
def test_a_rerun_replaces_untouched_output_and_keeps_edits(command):
    run(*(TRAIN if command is PREDICT else ("audit", "t.csv", *SCORED)))
    out = Path(command[-1])
    run(*command)
    run(*command)
    os.utime(out)
    run(*command)
    assert not list(Path().glob("*kept*"))
    own, times = out.read_bytes(), out.stat()
    edited = own.replace(b"fine", b"mine", 2)
    out.write_bytes(edited)
    os.utime(out, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "file_kept" in codes(json.loads(run(*command, "--json").stdout))
    assert (out.read_bytes(), out.with_stem(f"{out.stem}-kept-1").read_bytes()) == (own, edited)


def test_no_output_takes_the_place_of_a_file_of_another_kind():
    run("audit", "t.csv", *SCORED, "--check", 10)
    for command in (TRAIN, TRAIN, PREDICT, APPLY):
        run(*command)
    assert not list(Path().glob("*kept*"))
    shutil.copy("t.csv", "training.csv")
    for command in (TRAIN, PREDICT, APPLY):
        for out in {"training.csv", "p.csv", "c.csv", "m-report.html"} - {command[-1]}:
            assert "exists, and is not" in refused(*command[:-1], out)
        for out in ("t-audit/check.csv", "t-audit/check-ana.csv"):
            assert "a file of the audit" in refused(*command[:-1], out)
    assert "is not a report" in refused(*TRAIN, "--report", "training.csv")
    Path("empty.csv").touch()
    run(*PREDICT[:-1], "empty.csv")


def test_an_audit_spares_a_table_that_has_the_name_of_one_of_its_files():
    table(5).to_parquet("features.parquet")
    assert "not an audit's" in refused("audit", "t.csv", *SCORED, "--out", ".")


def test_an_edited_labelling_interface_is_kept():
    run("audit", "t.csv", *SCORED, "--check", 10)
    run("verify", "t-audit", "--tasks", "tasks.json")
    Path("tasks.xml").write_text("mine")
    run("verify", "t-audit", "--tasks", "tasks.json")
    run("verify", "t-audit", "--tasks", "tasks.json")
    assert [path.read_text() for path in Path().glob("tasks-kept*")] == ["mine"]


def test_apply_refuses_an_edited_input_even_beside_its_backup():
    Path("data").mkdir()
    shutil.copy("t.csv", "data")
    run("audit", "data/t.csv", *SCORED)
    with Path("data/t.csv").open("a") as file:
        file.write("1,0.5,fine\n")
    assert "has changed since the audit" in refused(*APPLY)


def test_checkers_see_the_shown_columns_and_not_the_ignored_ones():
    table(120).assign(**{"who.name": "ssn", "note": "read me"}).to_csv("u.csv", index=False)
    run("audit", "u.csv", *SCORED, "--ignore", "truth", "--ignore", "WHO.name", "--show", "id", "--check", 10)
    run("verify", "u-audit", "--tasks", "tasks.json")
    assert list(read("u-audit/check.csv")) == ["row", "true_label", "id", "x", "note", "demur_key"]
    assert list(pd.read_excel("u-audit/check.xlsx")) == list(read("u-audit/check.csv"))
    tasks = Path("tasks.json").read_text()
    assert ("read me" in tasks, "ssn" in tasks, "truth" in tasks) == (True, False, False)


@pytest.mark.parametrize(("name", "separator"), [("p.csv", ","), ("p.tsv", "\t")])
def test_a_kept_id_stays_as_it_is_and_a_formula_does_not(name, separator):
    cells = {"-A1": "-A1", "@ana": "@ana", "=A1": "'=A1", "-2+cmd|' /C x'!A0": "'-2+cmd|' /C x'!A0", "+f(1)": "'+f(1)"}
    frame = pd.DataFrame({"row": 1, "prediction": "+a", "abstained": False, "=id": list(cells)})
    write_results([frame], Path(name))
    written = pd.read_csv(name, sep=separator)
    assert (written["'=id"].tolist(), written["prediction"][0]) == (list(cells.values()), "'+a")


def test_a_rerun_clears_what_a_killed_run_left_and_spares_a_running_one():
    script = (
        "import os, signal; from demur._core.files import atomic\n"
        "with atomic('out.txt') as file: file.write_text('half'); os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    assert list(Path().glob(".demur-*/out.txt"))
    with atomic("slow.txt") as running:
        running.write_text("slow")
        written_from()
    assert sorted(path.name for path in Path().iterdir()) == ["out.txt", "slow.txt", "t.csv"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # XlsxWriter leaves its scratch file open
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "tsv", "xlsx", "parquet", "jsonl", "npz", "npy", "h5", "root"])
def test_a_full_disk_is_the_same_error_in_every_format(suffix):
    import resource

    pytest.importorskip({"h5": "h5py", "root": "uproot"}.get(suffix, "json"))
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(30_000)})
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        with pytest.raises(OSError, match=f"p.{suffix}'") as raised, PREDICTIONS.writing(Path(f"p.{suffix}")) as target:
            write_results([frame], target)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (raised.value.errno, [path.name for path in Path().iterdir()]) == (errno.EFBIG, ["t.csv"])


def test_an_export_with_several_annotations_keeps_its_tasks():
    tasks = [task | {"meta": {"batch": "june"}} for task in voted_tasks()]
    export(tasks)
    question = next(result["from_name"] for one in tasks[0]["annotations"] for result in one["result"])
    run("audit", "export.json", "--label", question, "--jobs", 1)
    for out in ("c.json", "c.csv"):
        run("apply", "export-audit", "--out", out)
    new = json.loads(Path("c.json").read_text())
    added = [[task["data"].pop(name) or "" for name in (question, "given_label", "label_source")] for task in new]
    assert new == tasks
    assert added == read("c.csv")[[question, "given_label", "label_source"]].to_numpy().tolist()
