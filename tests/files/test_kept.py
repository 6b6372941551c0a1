"""Files that earlier releases saved must keep their meaning."""

import json

import pytest
from files.make_kept import KEPT, behaviour, write

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.errors.DemurWarning")


def check(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert behaviour(demur.load(path)) == pytest.approx(expected, rel=1e-5, abs=1e-6), path.name


@pytest.mark.parametrize("path", sorted(KEPT.glob("v*/*.demur")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_file_gives_what_it_gave(path):
    check(path)


def test_a_file_saved_now_gives_what_its_object_gave(tmp_path):
    write(tmp_path / "now")
    paths = list((tmp_path / "now").glob("*.demur"))
    assert len(paths) >= 5
    for path in paths:
        check(path)
