"""Programs written against a release keep working. Each file here holds the Python blocks of one page of its manual."""

from pathlib import Path

import pytest
from manual import run_examples

import demur

# The manual's own tests already run those of the current release.
PROGRAMS = [
    pytest.param(path, marks=[pytest.mark.further] if path.parent.name == f"v{demur.__version__}" else [])
    for path in sorted(Path(__file__).parent.glob("v*/*.txt"))
]

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::demur.DemurWarning")]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_example_runs_and_prints_what_it_said(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples([program.read_text(encoding="utf-8")], program)
