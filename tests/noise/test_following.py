"""An estimate that is applied to its own rows, moved or edited, and to tables that only look like them."""

import warnings
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from simulated import gaussians
from sklearn.linear_model import LogisticRegression

import demur
from demur import DemurWarning, InputError, metrics
from demur.noise.following import on_table

ROWS = 1500
TABLES = {
    "two classes": {},
    "rare class": {"prior": (0.97, 0.03), "rates": (0.01, 0.2)},
    "five classes": {"prior": (0.4, 0.3, 0.1, 0.1, 0.1), "rates": (0.1, 0.2, 0.1, 0.3, 0.0)},
}
ORDERS = ["as drawn", "by label", "by true class", "cycling"]
each_table = pytest.mark.parametrize("kind", TABLES)


def table(kind, order, seed):
    data = gaussians(ROWS, seed, **TABLES[kind])
    rows = np.arange(ROWS)
    if order == "by label":
        rows = np.argsort(data.given, kind="stable")
    elif order != "as drawn":
        rows = np.argsort(data.true, kind="stable")
    if order == "cycling":
        rows = rows.reshape(50, -1).T.ravel()
    return type(data)(*(column[rows] for column in data))


@cache
def audited(kind="two classes", order="as drawn"):
    data = table(kind, order, 0)
    with warnings.catch_warnings(action="ignore", category=DemurWarning):
        return data, demur.estimate_noise_from_scores(data.scores, data.given, random_state=0)


def noticed(found, labels, X=None):
    labels = labels if isinstance(labels, pd.Series) else np.where(labels < 0, None, labels)
    return is_refused_as_mended(lambda: on_table(found, X, labels))


def is_refused_as_mended(work):
    try:
        work()
    except InputError as error:
        assert "corrected for a second time" in str(error)
        return True
    return False


@cache
def checked_frame(order="as drawn"):
    """A table whose mistakes follow a column, so that constant rates would judge a model very wrongly."""
    data = table("two classes", order, 0)
    frame = pd.DataFrame(data.X).add_prefix("x").assign(day=pd.Timestamp("2024-01-01"), true=data.true)
    frame["y"] = np.where(frame["x0"] > 2.5, 1, data.given) if order == "as drawn" else data.given
    frame["guess"] = np.where(np.arange(ROWS) % 2, frame["y"], frame["true"])
    with warnings.catch_warnings(action="ignore", category=DemurWarning):
        found = demur.estimate_noise(features(frame), frame["y"], scorer=LogisticRegression(), cv=2, random_state=0)
    plan = found.plan_check(200, random_state=0)
    return frame, plan.resolve(data.true[plan.rows])


def features(frame):
    return frame[["x0", "x1"]]


def judged(frame, checked, by):
    known_by = {
        "cells": {"X": features(frame).reset_index(drop=True)},
        "more columns": {"X": frame.iloc[:, ::-1]},
        "fewer columns": {"X": frame[["x1"]]},
        "a rescaled column": {"X": features(frame).assign(x0=2 * frame["x0"])},
        "text": {"X": features(frame).astype(str)},
        "index": {},
    }
    labels = frame["y"] if by == "index" else frame["y"].to_numpy()
    with warnings.catch_warnings(action="ignore", category=DemurWarning):
        return demur.evaluate(labels, frame["guess"].to_numpy(), noise=checked, random_state=0, **known_by[by])


@pytest.mark.parametrize("by", ["cells", "more columns", "fewer columns", "a rescaled column", "text", "index"])
@pytest.mark.parametrize("order", ["as drawn", "by label"])
def test_answers_follow_their_rows_into_a_sorted_table(order, by):
    frame, checked = checked_frame(order)
    before, after = judged(frame, checked, "index"), judged(frame.sort_values(["y", "x1"]), checked, by)
    assert after.basis == before.basis == "spot-check"
    assert after.accuracy.value == pytest.approx(before.accuracy.value)


@pytest.mark.parametrize("by", ["cells", "index"])
def test_the_parts_of_a_table_add_up_to_the_whole(by):
    frame, checked = checked_frame()
    parts = [frame[frame["x1"] > 0.5], frame[frame["x1"] <= 0.5]]
    results = [judged(part, checked, by) for part in parts]
    assert {result.basis for result in results} == {"spot-check"}
    right = sum(len(part) * result.accuracy.value for part, result in zip(parts, results, strict=True))
    assert right / ROWS == pytest.approx(judged(frame, checked, by).accuracy.value)


@pytest.mark.parametrize("by", ["cells", "index"])
def test_new_rows_keep_the_answers_and_widen_the_interval_by_their_share(by):
    frame, checked = checked_frame()
    new = frame[:150].assign(x0=frame["x0"] + 0.001, x1=frame["x1"] + 0.001)
    before, after = judged(frame, checked, by), judged(pd.concat([frame, new], ignore_index=True), checked, by)
    assert after.basis == "spot-check"
    assert after.accuracy.value == pytest.approx(before.accuracy.value, abs=0.03)
    assert after.accuracy.high - after.accuracy.low > before.accuracy.high - before.accuracy.low + 0.08


def test_another_batch_with_the_same_labels_in_the_same_places_gets_no_answer():
    frame, checked = checked_frame("by label")
    other = frame.assign(x0=frame["x0"] + 0.001, x1=frame["x1"] - 0.001)
    assert judged(other, checked, "cells").basis == "checked-rates"


def test_a_row_whose_cells_changed_loses_its_answer_even_under_its_id():
    frame, checked = checked_frame()
    ids = [f"T{number}" for number in range(ROWS)]
    checked = checked._with_table(None, ids)
    row = checked._beliefs.positions[0]
    changed = features(frame).assign(x1=frame["x1"].mask(frame.index == row, 9.0))
    moved = on_table(checked, changed[::-1], frame["y"].to_numpy()[::-1], ids[::-1])
    assert set(ROWS - 1 - moved._beliefs.positions) == set(checked._beliefs.positions) - {row}


def test_a_saved_estimate_knows_its_rows_again(tmp_path):
    frame, checked = checked_frame()
    demur.save(checked, tmp_path / "checked.demur")
    result = judged(frame.sample(frac=1, random_state=0), demur.load(tmp_path / "checked.demur"), "cells")
    assert result.accuracy.value == pytest.approx(judged(frame, checked, "cells").accuracy.value)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
@pytest.mark.parametrize("change", ["shuffled", "one more row", "scaled"])
def test_a_classifier_finds_the_answers_in_a_changed_table(change):
    frame, checked = checked_frame()
    if change == "shuffled":
        frame = frame.sample(frac=1, random_state=0)
    if change == "one more row":
        frame = pd.concat([frame, frame[:1].assign(x1=0.123)])
    X = features(frame) / (3 if change == "scaled" else 1)
    model = demur.NoiseAwareClassifier(LogisticRegression(), noise=checked, cv=2, random_state=0, n_jobs=1)
    model.fit(X.reset_index(drop=True), frame["y"].to_numpy())
    assert (model.predict(X) != frame["true"]).mean() < 0.05


@each_table
def test_corrections_are_noticed_from_the_labels_alone(kind):
    data, found = audited(kind)
    assert noticed(found, np.where(np.arange(ROWS) % 2 == 0, data.true, data.given))
    assert noticed(found, found.suggested_labels)
    assert noticed(found, data.given[~found.flagged])
    assert noticed(found, np.where(found.flagged, -1, data.given))


@pytest.mark.parametrize("order", ["as drawn", "by label"])
def test_every_way_to_use_a_review_is_noticed_where_the_rows_are_known(order):
    frame, checked = checked_frame(order)
    is_wrong = frame["y"] != frame["true"]
    is_checked = frame.index.isin(checked._beliefs.positions)
    assert noticed(checked, frame["y"].mask(is_checked, frame["true"]), features(frame))
    for dropped in (is_checked & is_wrong, checked.flagged & is_wrong, checked.suspicion > 0.9):
        assert noticed(checked, frame["y"][~dropped])
        assert noticed(checked, frame["y"][~dropped].to_numpy(), features(frame)[~dropped])


@each_table
@pytest.mark.parametrize("order", ORDERS)
def test_other_rows_raise_no_alarm(kind, order):
    data, found = audited(kind, order)
    assert not noticed(found, data.given)
    for seed in range(1, 11):
        rng = np.random.default_rng(seed)
        assert not noticed(found, table(kind, order, seed).given)
        assert not noticed(found, rng.permutation(data.given))
        assert not noticed(found, data.given[rng.random(ROWS) < 1 - 0.02 * seed])
        assert not noticed(found, np.where(rng.random(ROWS) < 0.02 * seed, -1, data.given))
        assert not noticed(found, data.given[: -30 * seed])


@pytest.mark.parametrize(
    "model",
    [
        demur.NoiseAwareClassifier(LogisticRegression(), cv=2, n_jobs=1),
        demur.NoiseAwareSVC(C=1, gamma=0.5, max_exact=100, n_components=20, n_jobs=1),
        demur.RejectSVC(alpha=0.01, threshold=0.5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_each_classifier_refuses_mended_labels(model):
    data, found = audited()
    with pytest.raises(InputError, match=f"^The label has changed in {found.flagged.sum()} of the rows"):
        model.set_params(noise=found).fit(data.X, found.suggested_labels)


def test_each_measure_refuses_mended_labels():
    data, found = audited()
    labels = np.where(np.arange(ROWS) % 4 == 0, data.true, data.given)
    predicted = (data.X[:, 1] > 1).astype(int)
    assert is_refused_as_mended(lambda: demur.compare(labels, predicted, 1 - predicted, noise=found))
    for measure in (demur.evaluate, metrics.confusion_matrix, metrics.roc_auc_score, metrics.roc_curve):
        with pytest.raises(InputError, match="since the audit"):
            measure(labels, predicted, noise=found)


def test_a_check_that_refutes_constant_rates_lends_them_to_no_other_rows():
    frame, checked = checked_frame()
    other = table("two classes", "as drawn", 1)
    assert not checked.check.agrees
    for work in (
        lambda: demur.evaluate(other.given, other.true, noise=checked),
        lambda: demur.evaluate(da.from_array(other.given, 500), da.from_array(other.true, 500), noise=checked),
        lambda: metrics.get_scorer("accuracy", noise=checked),
        lambda: metrics.cost_scorer(reject_cost=0.2, noise=checked),
        lambda: demur.NoiseAwareClassifier(noise=checked).fit(other.X, other.given),
        lambda: demur.RejectSVC(noise=checked).fit(other.X, other.given),
    ):
        with pytest.raises(InputError, match="do not follow constant rates"):
            work()
    assert judged(frame, checked, "cells").basis == "spot-check"


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_on_dask():
    data, in_memory = audited()
    predicted = (data.X[:, 1] > 1).astype(int)
    on_dask = demur.estimate_noise(
        da.from_array(data.X, (500, 2)), da.from_array(data.given, 500), scorer=LogisticRegression(), random_state=0
    )

    def warned(found, labels, rows=slice(None)):
        columns = [da.from_array(column[rows], 500) for column in (labels, predicted)]
        return is_refused_as_mended(lambda: demur.evaluate(*columns, noise=found))

    assert warned(on_dask, data.true)
    assert warned(in_memory, data.true)
    assert warned(on_dask, data.given, ~on_dask.flagged.compute())
    assert not warned(on_dask, data.given[::-1])
