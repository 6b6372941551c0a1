"""Files that earlier releases saved must keep their meaning."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from cli.commands import logged, read
from store.kept_things import figures, sample, things
from store.make_kept import KEPT, answer, extended, figures_path, held_by, run, true_labels

import demur
from demur.workspace.state import DETECTED_COLUMNS

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


FILES = sorted(KEPT.glob("v*/*.demur"))
FOLDERS = [
    pytest.param(path, marks=[pytest.mark.slow] if "dask" in path.name else [])
    for path in sorted(KEPT.glob("v*/audit*/"))
]
# Only formats 1 to 3 set sheets aside.
ANSWERED = [*sorted(KEPT.glob("v[123]/audit-answered/")), *sorted(KEPT.glob("v[123]/audit-reviewed/"))]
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
def test_a_kept_folder_extends_by_the_rows_that_it_did_and_verifies(kept, tmp_path, request, monkeypatch):
    cluster = ["--scheduler", request.getfixturevalue("scheduler")] if "dask" in kept.name else []
    folder = shutil.copytree(kept, tmp_path / "audit")
    before = read_json(kept / "summary.json")
    assert extended(folder, *cluster) == read_json(figures_path(kept))
    now = read_json(folder / "summary.json")
    assert logged(folder) == _answers_in_sheet(kept)
    assert _counts(now["check"]) == _counts(before["check"])
    assert now["wrong_share"] == pytest.approx(before["wrong_share"], abs=0.05 if before["check"] else 1e-6)

    issued = len(pd.read_csv(folder / "check.csv"))
    answer(folder, issued)
    monkeypatch.setattr("demur.report.pages.audit.folder_page", lambda *_: "")  # the folder has had a real one
    after = json.loads(run("verify", folder, "--json", *cluster).stdout)
    _, true, given = sample()
    if after["votes"]:
        given = pd.read_csv(kept / "rows.csv").sort_values("row")["given_label"]
    with_true_labels = range(40 if "true-labels" in kept.name else 0)
    assert after["check"]["rows_checked"] == len({*logged(folder), *with_true_labels}) >= issued
    assert after["wrong_share"]["low"] <= np.mean(true != given) <= after["wrong_share"]["high"]
    assert _cells(folder).equals(_cells(kept))


@pytest.mark.parametrize("kept", sorted(KEPT.glob("v*/folder-*/")), ids=name_of)
def test_a_kept_folder_of_a_newer_kind_has_its_answers_and_goes_on(kept, tmp_path):
    folder, then = shutil.copytree(kept, tmp_path / "audit"), read_json(figures_path(kept))
    assert held_by(folder) == then
    run("verify", folder, "--next", 20)
    assert held_by(folder)["answers"] == then["answers"] != []


@pytest.mark.parametrize("kept", ANSWERED, ids=name_of)
def test_what_was_typed_into_an_old_sheet_counts_and_what_was_set_aside_does_not(kept, tmp_path):
    folder = shutil.copytree(kept, tmp_path / "audit")
    lines = read(folder / "check.csv")
    lines.assign(true_label="?").to_csv(folder / "check-kept-1.csv", index=False)
    lines.assign(true_label=["other", *true_labels(lines)[1:]]).to_csv(folder / "check.csv", index=False)
    typed = _answers_in_sheet(folder)
    assert demur.open_audit(folder).estimate.check.rows_checked == len(lines)
    assert logged(folder) == typed
    assert "label" not in read(folder / "check.csv")
    shutil.copy(kept / "check.csv", folder)
    run("verify", folder)
    assert logged(folder) == typed


def test_an_old_folder_without_its_log_has_its_saved_answers_and_draws(tmp_path):
    kept = KEPT / "v3" / "audit-reviewed"
    folder = shutil.copytree(kept, tmp_path / "audit", ignore=shutil.ignore_patterns("answers.sqlite"))
    whole = demur.open_audit(shutil.copytree(kept, tmp_path / "whole"))
    assert demur.open_audit(folder).estimate.wrong_share == whole.estimate.wrong_share
    assert logged(folder) == logged(tmp_path / "whole")


def test_an_old_log_keeps_its_latest_answers_and_its_carried_draws(tmp_path):
    folder = shutil.copytree(KEPT / "v3" / "audit-answered", tmp_path / "audit")
    row = next(iter(logged(folder)))
    with closing(sqlite3.connect(folder / "answers.sqlite")) as database, database:
        for given, who in ("fine", "ana"), ("fine", "ben"), ("other", "cy"):
            entry = [row, given, who, "2024-01-01T00:00:00+00:00"]
            database.execute("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, 'page', NULL)", entry)
        database.executemany("INSERT INTO asks VALUES (NULL, ?, 'plan', 0.5, 0)", [[0], [1]])
    asks = demur.open_audit(folder)._looks.asks
    assert logged(folder)[row] == "other"
    assert [ask[:3] for ask in asks] == [(0, "sample", 0.25), (1, "sample", 0.25)]


def _answers_in_sheet(folder):
    """By position. Each line is known by its size, since a blind sheet may not say which row it is."""
    rows = pd.read_csv(folder / "rows.csv")
    rows = rows.sort_values([key for key in ("file", "row") if key in rows], ignore_index=True)
    lines = pd.read_csv(folder / "check.csv").dropna(subset="true_label")
    positions = abs(lines["size"].to_numpy()[:, None] - rows["size"].to_numpy()).argmin(axis=1)
    return dict(zip(positions.tolist(), lines["true_label"], strict=True))


def _counts(check):
    return check and [check[name] for name in ("rows_checked", "rows_wrong", "rows_unsure")]


def _cells(folder):
    """The user's own columns in rows.csv."""
    rows = pd.read_csv(folder / "rows.csv", dtype=str)
    keys = [name for name in ("file", "row") if name in rows]
    return rows.set_index(keys).sort_index().iloc[:, 4:].drop(columns=list(DETECTED_COLUMNS), errors="ignore")


@pytest.mark.slow
def test_a_file_saved_now_gives_what_its_object_gave(tmp_path):
    for name, thing in things().items():
        demur.save(thing, tmp_path / name)
        if name != "dask-estimate":  # its rows stay on the workers
            assert_same(figures(demur.load(tmp_path / name)), figures(thing))
