"""An estimate that is applied to its own rows after their labels were edited, and to tables that only look so."""

import warnings
from functools import cache

import dask.array as da
import numpy as np
import pytest
from simulated import codes, gaussians
from sklearn.linear_model import LogisticRegression

import demur
from demur import DemurWarning, metrics
from demur.noise.edited_labels import edit_notices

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


def noticed(found, labels):
    return [notice.code for notice in edit_notices(found, found.classes, labels)] == ["labels_edited"]


@each_table
@pytest.mark.parametrize("order", ORDERS)
def test_corrections_are_noticed(kind, order):
    data, found = audited(kind, order)
    if kind != "rare class" or order == "as drawn":  # a handful of changes to an ordered table cannot be told
        assert noticed(found, np.where(np.arange(ROWS) % 2 == 0, data.true, data.given))
    assert noticed(found, found.suggested_labels)
    assert noticed(found, data.given[~found.flagged])
    assert noticed(found, np.where(found.flagged, -1, data.given))


@each_table
def test_every_way_to_use_a_review_is_noticed(kind):
    data, found = audited(kind)
    is_wrong = data.given != data.true
    assert noticed(found, data.true)
    assert noticed(found, data.given[~(found.flagged & is_wrong)])
    assert noticed(found, np.delete(data.given, np.argsort(-found.suspicion)[:40]))
    plan = found.plan_check(100, random_state=0)
    checked = plan.resolve(data.true[plan.rows])
    is_checked = np.isin(np.arange(ROWS), plan.rows)
    assert noticed(checked, np.where(is_checked, data.true, data.given))
    assert noticed(checked, data.given[~(is_checked & is_wrong)])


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
def test_each_classifier_warns_and_keeps_the_warning(model, tmp_path):
    data, found = audited()
    with pytest.warns(DemurWarning, match=f"changed in {found.flagged.sum()} of them"):
        model.set_params(noise=found).fit(data.X, found.suggested_labels)
    if not isinstance(model, demur.NoiseAwareClassifier):
        demur.save(model, tmp_path / "model.demur")
        model = demur.load(tmp_path / "model.demur")
    assert [notice.code for notice in model.warnings_] == ["labels_edited"]


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_each_measure_warns():
    data, found = audited()
    labels = np.where(np.arange(ROWS) % 4 == 0, data.true, data.given)
    predicted = (data.X[:, 1] > 1).astype(int)
    assert "labels_edited" in codes(demur.evaluate(labels, predicted, noise=found))
    assert "labels_edited" in codes(demur.compare(labels, predicted, 1 - predicted, noise=found))
    for measure in (metrics.f1_score, metrics.confusion_matrix, metrics.roc_auc_score, metrics.roc_curve):
        with pytest.warns(DemurWarning, match="has since changed"):
            measure(labels, predicted, noise=found)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_on_dask():
    data, in_memory = audited()
    predicted = (data.X[:, 1] > 1).astype(int)
    on_dask = demur.estimate_noise(
        da.from_array(data.X, (500, 2)), da.from_array(data.given, 500), scorer=LogisticRegression(), random_state=0
    )

    def warned(found, labels, rows=slice(None)):
        columns = [da.from_array(column[rows], 500) for column in (labels, predicted)]
        return "labels_edited" in codes(demur.evaluate(*columns, noise=found))

    assert warned(on_dask, data.true)
    assert warned(in_memory, data.true)
    assert warned(on_dask, data.given, ~on_dask.flagged.compute())
    assert not warned(on_dask, data.given[::-1])
    assert noticed(on_dask, data.true)
