"""The gate passes only for the table that was audited, and only for what the answers show."""

import shutil
from pathlib import Path

import pytest
from cli.commands import SCORED, codes, read, run, summary, table
from stand_ins import CLASSES, labels, pictures, standing_in

from demur.cli.gate import table_fault
from demur.workspace.folder import AuditFolder

GATE = ("--fail-above", 0.9)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A checked audit in project/out/a, of project/data/t.csv."""
    monkeypatch.chdir(tmp_path)
    Path("project/data").mkdir(parents=True)
    table(200).to_csv("project/data/t.csv", index=False)
    run("audit", "project/data/t.csv", *SCORED, "--true-labels", "truth", "--out", "project/out/a")


def fault(folder="project/out/a"):
    return table_fault(AuditFolder.load(Path(folder)))


def test_a_table_that_was_edited_replaced_or_deleted_fails_until_it_is_back(project):
    path = Path("project/data/t.csv")
    audited = path.read_bytes()
    assert "Passed" in run("verify", "project/out/a", *GATE).stderr
    path.write_bytes(audited.replace(b"fine", "schön".encode(), 1))
    Path("t.csv").write_bytes(audited)  # an old copy does not vouch for it
    assert "has changed" in run("verify", "project/out/a", *GATE, status=1).stderr
    Path("t.csv").unlink()
    path.unlink()
    assert "has gone" in run("verify", "project/out/a", *GATE, status=1).stderr
    path.mkdir()
    assert "has changed" in fault()
    path.rmdir()
    path.write_bytes(audited)
    table(200, seed=1).to_csv("t.csv", index=False)  # nor does another table of its name count against it
    assert not fault()


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_folder_follows_the_table_that_went_with_it(project, carry):
    carry("project", "checkout")
    assert not fault("checkout/out/a")
    table(200, seed=1).to_csv("checkout/data/t.csv", index=False)
    assert "checkout/data/t.csv has changed" in fault("checkout/out/a")


def test_the_folder_or_the_table_may_move_alone(project):
    shutil.move("project/out/a", "a")
    assert not fault("a")
    shutil.move("project/data/t.csv", "t.csv")
    assert not fault("a")
    table(200, seed=1).to_csv("t.csv", index=False)
    assert "has gone" in fault("a")


def test_a_picture_that_changed_its_class_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    true, given = labels(40)
    paths = pictures(true, [f"pets/{name}" for name in CLASSES[given]])
    with standing_in(tmp_path):
        run("audit", "pets", "--embed")
    assert not fault("pets-audit")
    other = next(name for name in CLASSES[given] if name != CLASSES[given[0]])
    shutil.move(paths[0], f"pets/{other}")
    assert "has gone or changed" in fault("pets-audit")


def test_more_looks_than_there_are_rows_are_shared_evenly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table(300).to_csv("t.csv", index=False)
    run("audit", "t.csv", *SCORED)
    assert (
        "No others are left"
        in run("verify", "t-audit", "--next", 9_999_999_999, "--checker", "a", "--checker", "b").stderr
    )
    assert [len(read(f"t-audit/check-{name}.csv")) for name in "ab"] == [50, 50]


def test_verify_repeats_no_warning_that_the_check_has_settled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = table(200)
    data.loc[:3, "label"] = "rare"
    data[["id", "label"]].assign(copy=data["label"]).to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "label", "--check", 40)
    assert {"label_copy", "tiny_class", "no_signal"} <= set(codes(summary()))
    sheet = read("t-audit/check.csv")
    sheet["true_label"] = data["label"].to_numpy()[sheet["row"].astype(int) - 1]
    sheet.to_csv("t-audit/check.csv", index=False)
    assert "Warning" not in run("verify", "t-audit").stderr
