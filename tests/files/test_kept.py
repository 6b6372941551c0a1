"""Files that earlier releases saved must keep their meaning."""

import json
import shutil

import pandas as pd
import pytest
from cli.commands import run
from files.make_kept import KEPT, behaviour, sample, write

import demur
from demur.files.archive import FORMAT_VERSION
from demur.files.folder import load_audit

pytestmark = pytest.mark.filterwarnings("ignore::demur.errors.DemurWarning")


def check(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert behaviour(demur.load(path)) == pytest.approx(expected, rel=1e-5, abs=1e-6), path.name


@pytest.mark.parametrize("path", sorted(KEPT.glob("v*/*.demur")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_file_gives_what_it_gave(path):
    check(path)


def test_every_format_version_has_kept_files():
    assert {path.parent.name for path in KEPT.glob("v*/audit")} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("kept", sorted(KEPT.glob("v*/audit")), ids=lambda path: path.parent.name)
def test_a_kept_audit_folder_can_be_verified(kept, tmp_path):
    folder = shutil.copytree(kept, tmp_path / "audit")
    rows, check = pd.read_csv(folder / "rows.csv"), pd.read_csv(folder / "check.csv")
    stated = json.loads((folder / "summary.json").read_text())
    assert load_audit(folder).wrong_share == pytest.approx(stated["wrong_share"]["value"], abs=1e-5)
    check.assign(true_label=sample()[1][check["row"] - 1]).to_csv(folder / "check.csv", index=False)
    assert json.loads(run("verify", folder, "--json").stdout)["basis"] == "spot-check"
    after = pd.read_csv(folder / "rows.csv")
    assert after.set_index("row").sort_index().iloc[:, 4:].equals(rows.set_index("row").sort_index().iloc[:, 4:])


def test_a_file_saved_now_gives_what_its_object_gave(tmp_path):
    write(tmp_path / "now")
    paths = list((tmp_path / "now").glob("*.demur"))
    assert len(paths) >= 5
    for path in paths:
        check(path)
