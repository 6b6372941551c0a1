"""Files that earlier releases saved must keep their meaning."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from store.kept_things import figures, sample, things
from store.make_kept import KEPT, answer, extended, figures_path, run

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


FILES = sorted(KEPT.glob("v*/*.demur"))
FOLDERS = [
    pytest.param(path, marks=[pytest.mark.slow] if "dask" in path.name else [])
    for path in sorted(KEPT.glob("v*/audit*/"))
]
CLOSE = {"rel": 1e-5, "abs": 1e-6}


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def read_json(path):
    return json.loads(path.read_text())


def assert_same(now, then):
    assert now.keys() - {"efficiency"} <= then.keys() <= now.keys()  # an older model works that out when it is asked
    for name, values in then.items():
        has_floats = any(isinstance(value, float) for value in values)
        assert now[name] == (pytest.approx(values, **CLOSE) if has_floats else values), name


def kept_figures(path):
    """Release 0.1.0 was wrong to suggest its own label for a flagged row, checked as "other". That row gets none."""
    then = read_json(figures_path(path))
    if name_of(path) == "v1-three-class-checked-estimate":
        given = demur.load(path).rows_frame()["given_label"].cat.codes.tolist()
        (row,) = [row for row in then["flagged"] if then["suggested"][row] == given[row]]
        then["suggested"][row] = -1
    return then


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_a_kept_file_gives_what_it_gave_and_does_so_after_saving_again(path, tmp_path):
    then, loaded = kept_figures(path), demur.load(path)
    demur.save(loaded, tmp_path / "again.demur")
    assert_same(figures(loaded), then)
    assert_same(figures(demur.load(tmp_path / "again.demur")), then)


@pytest.mark.parametrize("path", [path for path in FILES if path.with_suffix(".json").exists()], ids=name_of)
def test_a_kept_file_gives_what_its_object_gave_before_it_was_saved(path):
    """The first files of version 1 also have a plain list of figures, from the object in memory."""
    now, then = _listed_figures(demur.load(path)), read_json(path.with_suffix(".json"))
    assert now == pytest.approx(then[: len(now)], **CLOSE)


def _listed_figures(thing):
    if isinstance(thing, demur.NoiseModel):
        return thing.contamination_matrix.ravel().tolist()
    if isinstance(thing, demur.CheckPlan):  # the list ends with a fresh estimate, which may improve
        return [*thing.extend(5).rows.tolist(), *_listed_figures(thing.estimate)]
    if isinstance(thing, demur.NoiseEstimate):
        return [*thing.flip_rates_interval.ravel().tolist(), *thing.wrong_probability[:20].tolist()]
    table = sample()[0]
    rows = table[list(getattr(thing, "feature_names_in_", table))].head(20)
    scores = thing.predict_proba(rows) if hasattr(thing, "predict_proba") else thing.decision_function(rows)
    return [*np.ravel(scores).tolist(), *(thing.predict(rows) == "poor").astype(float).tolist()]


def test_a_kept_plan_can_be_resolved():
    plan, (_, true, given) = demur.load(KEPT / "v1" / "check-plan.demur").extend(90), sample()
    low, high = plan.resolve(true[plan.rows]).wrong_share_interval
    assert low <= np.mean(true != given) <= high < low + 0.1


@pytest.mark.parametrize("kept", FOLDERS, ids=name_of)
def test_a_kept_folder_extends_by_the_rows_that_it_did_and_verifies(kept, tmp_path, request):
    cluster = ["--scheduler", request.getfixturevalue("scheduler")] if "dask" in kept.name else []
    folder = shutil.copytree(kept, tmp_path / "audit")
    before = read_json(kept / "summary.json")
    assert extended(folder, *cluster) == read_json(figures_path(kept))
    assert read_json(folder / "summary.json")["check"] == before["check"]

    issued = len(pd.read_csv(folder / "check.csv"))
    answer(folder, issued)
    after = json.loads(run("verify", folder, "--json", *cluster).stdout)
    _, true, given = sample()
    if after["votes"]:
        given = pd.read_csv(kept / "rows.csv").sort_values("row")["given_label"]
    assert after["check"]["rows_checked"] == issued
    assert after["wrong_share"]["low"] <= np.mean(true != given) <= after["wrong_share"]["high"]
    assert _cells(folder).equals(_cells(kept))


def _cells(folder):
    """The user's own columns in rows.csv."""
    rows = pd.read_csv(folder / "rows.csv", dtype=str)
    keys = [name for name in ("file", "row") if name in rows]
    return rows.set_index(keys).sort_index().iloc[:, 4:]


@pytest.mark.slow
def test_a_file_saved_now_gives_what_its_object_gave(tmp_path):
    for name, thing in things().items():
        demur.save(thing, tmp_path / name)
        if name != "dask-estimate":  # its rows stay on the workers
            assert_same(figures(demur.load(tmp_path / name)), figures(thing))
