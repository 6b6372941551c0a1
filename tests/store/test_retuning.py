"""The code can be retuned and renamed without touching what old files give.

A copy of the source gets five changes, each of a kind that improving an estimate calls for. It must then fit
differently, and still give every kept file's figures.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tokenize
from pathlib import Path

import pytest
from store.make_kept import KEPT
from store.retuning import new_fits
from store.test_kept import assert_same, kept_figures

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

# Lines that are added at the end of a module, where they replace its own constants.
RETUNED = {
    "scoring/smooth.py": "_SQUARED_WIDTH = 1.0",
    "noise/rates/plateau.py": "LEVELS = np.linspace(0, 1, 1001)",
    "review/plan.py": "_BAND_EDGES = np.array([0.03, 0.15, 0.4]); _BAND_EFFORT = np.array([1.0, 1.2, 1.5, 2.0])",
    "review/mistakes.py": "COVARIATES['again'] = list(COVARIATES.values())[1]",
}


def rename(path, old, new):
    """As an editor's refactoring would: names change, and strings do not."""
    source = path.read_text(encoding="utf-8")
    if old not in source:  # the file stays as it is, and so does its compiled form
        return False
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    renamed = [token._replace(string=new) if token[:2] == (tokenize.NAME, old) else token for token in tokens]
    path.write_text(tokenize.untokenize(renamed), encoding="utf-8")
    return renamed != tokens


@pytest.fixture(scope="module")
def after_changes(tmp_path_factory):
    root = tmp_path_factory.mktemp("retuned")
    package = shutil.copytree(Path(demur.__file__).parent, root / "demur")
    assert sum(rename(path, "cautious", "guardedc") for path in package.rglob("*.py")) >= 2
    # A record's table names the attribute beside the stored name, which stays.
    forms = package / "persist" / "forms" / "estimates.py"
    forms.write_text(forms.read_text(encoding="utf-8").replace('"cautious")', '"guardedc")'), encoding="utf-8")
    for module, line in RETUNED.items():
        with (package / module).open("a", encoding="utf-8") as file:
            file.write(f"\n{line}\n")
    paths = os.pathsep.join([str(root), str(Path(__file__).parents[1])])
    command = [sys.executable, "-m", "store.retuning", root / "results.json"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, cwd=root, check=True)
    return json.loads((root / "results.json").read_text())


def test_each_change_shows_in_a_new_fit(after_changes):
    for name, values in new_fits().items():
        assert after_changes["new fits"][name] != values, name


def test_no_change_shows_in_a_kept_file(after_changes):
    kept = [*KEPT.glob("v*/*.demur"), *KEPT.glob("v*/audit-answered")]
    assert len(kept) > 30
    for path in kept:
        assert_same(after_changes[str(path.relative_to(KEPT))], kept_figures(path))
