"""Programs written against the last release keep working. Each file here holds the Python of one page of its manual."""

from pathlib import Path

import pytest
from manual import run_examples
from shown_examples import examples

DOCS = Path(__file__).parents[2] / "docs"

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::demur.DemurWarning")]


def python_of(page):
    found = examples(page.read_text(encoding="utf-8"))
    return "\n".join(example.source for example in found if example.language == "python")


# The manual's own tests run the programs that it still shows.
STILL_SHOWN = [python_of(page).split() for page in DOCS.glob("*.md")]
PROGRAMS = [
    path
    for path in sorted(Path(__file__).parent.glob("v*/*.txt"))
    if path.read_text(encoding="utf-8").split() not in STILL_SHOWN
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_example_runs_and_prints_what_it_said(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples([program.read_text(encoding="utf-8")], program)
