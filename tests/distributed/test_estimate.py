import os
import pickle
from dataclasses import replace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed.protocol import pickle as wire
from partitioned import FEATURES, cut, noisy_table, realised_rates
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

import demur
from demur._core.errors import InputError
from demur._core.rows import Block
from demur.audit.from_rows import Settings, estimate_from_rows
from demur.distributed import estimate as on_dask
from demur.distributed.estimate import group_codes, hashes_of
from demur.distributed.partitions import Piece, packed

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("client"),
    pytest.mark.filterwarnings("ignore::demur.DemurWarning"),
]
QUICK = {"scorer": LogisticRegression(), "random_state": 0}


def codes(found):
    return [notice.code for notice in found.warnings]


@pytest.fixture(scope="module")
def table():
    """Sorted by class, with a row number, and with no label on the last rows."""
    table = noisy_table(12_000).sort_values("label", kind="stable", ignore_index=True)
    return table.assign(number=np.arange(len(table)), label=table["label"].mask(table.index >= 11_900))


@pytest.fixture(scope="module")
def frame(table):
    """Only one partition has both classes. The first and another are empty, and the last has no label."""
    return cut(table, 0, 0.2, 0.5, 0.5, 0.8, 0.85, 0.9, 0.95, 0.995)


@pytest.fixture(scope="module")
def found(client, frame):
    return demur.estimate_noise(frame[[*FEATURES, "number"]], frame["label"], random_state=0)


@pytest.fixture(scope="module")
def twin(found):
    """From the same scores, in memory."""
    rows = Block.join([piece.block for piece in dask.compute(*found._rows.pieces)])
    settings = Settings(found.classes, found.trusted, "auto", 0.95, 0, own_scorer=True)
    return estimate_from_rows(rows, found.label_counts, settings, ())


def test_sorted_and_empty_partitions_give_the_rates_and_flags_found_in_memory(found, table):
    alone = demur.estimate_noise(table[[*FEATURES, "number"]], table["label"], cv=2, random_state=0)
    assert found.flip_rates == pytest.approx(realised_rates(table), abs=0.015)
    assert found.flip_rates == pytest.approx(alone.flip_rates, abs=0.01)
    assert (found.flagged.compute() == alone.flagged).mean() > 0.995
    assert found.label_counts.tolist() == alone.label_counts.tolist()
    assert codes(found) == codes(alone) == ["id_column", "missing_labels"]


def test_the_same_scores_give_the_same_numbers(found, twin):
    pd.testing.assert_frame_equal(found.to_frame(), twin.to_frame(), atol=1e-9)
    assert isinstance(found.rows_frame(), dd.DataFrame)
    pd.testing.assert_frame_equal(found.rows_frame().compute(), twin.rows_frame(), atol=1e-6)
    assert isinstance(found.scores, da.Array)
    assert found.scores.shape == (12_000, 2)
    assert found.suggested_labels.compute().tolist() == twin.suggested_labels.tolist()
    assert found.rows_frame().loc[7_000:7_001].compute().index.tolist() == [7_000, 7_001]


def test_the_spot_check_is_the_one_made_in_memory(found, twin, table):
    plans = [one.plan_check(100, random_state=1).extend(50) for one in (found, twin)]
    assert plans[0].rows.tolist() == plans[1].rows.tolist()
    ours, theirs = (plan.resolve(table["truth"].iloc[plan.rows]) for plan in plans)
    pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame(), atol=1e-6)
    assert int(ours.flagged.sum()) == theirs.flagged.sum()


def test_ties_go_to_the_earliest_rows_and_columns_can_be_attached(found, twin, frame, table):
    arguments = (lambda block: block.extra["key"], lambda block: block.given, np.array([700, 5]))
    ours = found._rows.attach(key=frame["a"].round()).smallest(*arguments)
    theirs = twin._rows.attach(key=table["a"].round()).smallest(*arguments)
    assert ours.position.tolist() == theirs.position.tolist()


@pytest.mark.parametrize("checked", [False, True])
def test_evaluate_gives_the_measures_found_in_memory(found, twin, frame, table, checked):
    def judge(data, noise):
        if checked:
            plan = noise.plan_check(100, random_state=0)
            noise = plan.resolve(table["truth"].iloc[plan.rows])
        predicted, unsure = data["truth"].where(data["a"] < 3, "yes"), (data["b"] - 1.5).abs() < 0.2
        options = {"scores": noise.scores[:, 1], "abstained": unsure, "sample_weight": 1 + (data["a"] > 0)}
        return demur.evaluate(data["label"], predicted, noise=noise, pos_label="yes", reject_cost=0.2, **options)

    ours, theirs = judge(frame, found), judge(table, twin)
    assert (ours.basis, ours.rows) == (theirs.basis, theirs.rows) == ("spot-check" if checked else "labels", 11_900)
    for name, measure in theirs.measures.items():
        slack = 2e-3 if name in ("roc_auc", "average_precision") else 1e-6  # those are counted in bins
        assert vars(ours.measures[name]) == pytest.approx(vars(measure), abs=slack), name


def test_mended_labels_are_not_corrected_again(found, frame, table):
    plan = found.plan_check(100, random_state=0)
    checked = plan.resolve(table["truth"].iloc[plan.rows])
    with pytest.raises(InputError, match="corrected for a second time"):
        demur.evaluate(frame["truth"], frame["truth"], noise=checked)


def test_compare_with_no_noise_counts_exactly(frame, table):
    rule = frame["truth"].where(frame["a"] < 2, "yes")
    better = demur.compare(frame["truth"], frame["truth"], rule).accuracy.value
    assert better == pytest.approx(((table["a"] >= 2) & (table["truth"] == "no")).mean())


def test_tasks_and_saved_files_leave_the_rows_behind(found, twin, tmp_path):
    assert found.flagged.npartitions == 10  # now cached on the estimate
    light = len(packed(replace(twin, _rows=None)._suspicion_of))
    assert max(len(packed(one._suspicion_of)) for one in (found, twin)) < light + 1_000
    demur.save(found, tmp_path / "found.demur")
    for again in (demur.load(tmp_path / "found.demur"), pickle.loads(pickle.dumps(found))):
        assert (again.flip_rates.tolist(), len(again._rows)) == (found.flip_rates.tolist(), 12_000)
        with pytest.raises(InputError, match="the rates but not the rows"):
            again.plan_check(10)


def test_what_reaches_the_client_does_not_grow_with_the_rows(client, monkeypatch):
    received, gather = [], client.gather

    def counting(*arguments, **options):
        received.append(len(wire.dumps(result := gather(*arguments, **options))))
        return result

    def bytes_for(rows):
        received.clear()
        frame = dd.from_map(lambda seed: noisy_table(rows // 4, seed), range(4), meta=noisy_table(0))
        found = demur.estimate_noise(frame[FEATURES], frame["label"], **QUICK)
        found.plan_check(50, random_state=0)
        assert found.flip_rates == pytest.approx([0.1, 0.3], abs=0.03)
        return sum(received)

    monkeypatch.setattr(client, "gather", counting)
    monkeypatch.setattr(on_dask, "training_size", lambda *_: 5_000)
    small, large = bytes_for(60_000), bytes_for(600_000)
    assert small > 40_000 * 16
    assert large - small < 540_000 / 10  # a tenth of a byte for each further row


@pytest.mark.parametrize("grouped", [False, True])
def test_copies_and_groups_in_other_partitions_never_score_each_other(grouped):
    rng = np.random.default_rng(0)
    once = pd.DataFrame({"a": rng.normal(size=600), "label": rng.integers(2, size=600), "who": np.arange(600)})
    table = pd.concat([once, once.assign(a=once["a"] + 1e-9 * grouped)], ignore_index=True)
    frame = cut(table if grouped else table.drop(columns="who"), 0.5)
    options = {"groups": "who"} if grouped else {}
    found = demur.estimate_noise(frame, "label", scorer=KNeighborsClassifier(1), random_state=0, **options)
    assert found.disagreement == pytest.approx(0.5, abs=0.08)  # a twin in training would make it 0


def test_common_patterns_are_spread_over_both_folds():
    table = noisy_table(3_000)
    frame = cut(table.assign(kind=table["truth"] + "!")[["kind", "label"]], 0.4)
    assert demur.estimate_noise(frame, "label", random_state=0).flip_rates == pytest.approx(
        realised_rates(table), abs=0.01
    )


def test_a_gap_elsewhere_in_the_partition_changes_no_hash():
    whole, gappy = pd.Series([7, 8]), pd.Series([7, None])
    assert group_codes(gappy.to_numpy()).tolist() == [group_codes(whole.to_numpy())[0], -1]
    assert hashes_of(whole.to_frame())[0] == hashes_of(gappy.to_frame())[0]


def test_weights_slices_and_checked_labels_by_name():
    table = noisy_table(8_000)
    spoiled = (table.index % 2 == 0) & (table["truth"] == "no") & (np.random.default_rng(1).random(8_000) < 0.25)
    table = table.assign(label=table["label"].mask(spoiled, "yes"), site=np.where(table.index % 2, "good", "bad"))
    weighted = cut(table.assign(w=3.0 * (table["site"] == "good"))[[*FEATURES, "label", "w"]], 0.3)
    found = demur.estimate_noise(weighted, "label", sample_weight="w", **QUICK)
    assert found.flip_rates == pytest.approx(realised_rates(table[1::2]), abs=0.025)

    frame = cut(table.assign(truth=table["truth"].where(table.index % 15 == 0)), 0.3)
    found = demur.estimate_noise(frame, "label", by="site", true_labels="truth", **QUICK)
    assert (found.check.rows_checked, found.basis, "rates_differ" in codes(found)) == (534, "spot-check", False)
    assert "rates_differ" in [notice.code for notice in found._notices]  # until the check settled it
    assert found.wrong_share_interval[0] < (table["label"] != table["truth"]).mean() < found.wrong_share_interval[1]


def test_arrays_and_a_trusted_label():
    table = noisy_table(6_000)
    given = ((table["label"] == "yes") & (table["truth"] == "yes")).to_numpy()
    X, y = da.from_array(table[FEATURES].to_numpy(), (2_000, 1)), da.from_array(given, 2_000)
    found = demur.estimate_noise(X, y, trusted_labels=[True], **QUICK)
    assert found.flip_rates == pytest.approx([0, realised_rates(table)[1]], abs=0.025)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: {"y": np.zeros(400)}, "y must be a Dask series"),
        (lambda frame: {"y": "nothing"}, "'nothing' is not a column"),
        (lambda frame: {"y": frame["label"].repartition(npartitions=1)}, "X has 2, y has 1"),
        (lambda frame: {"y": frame["label"][frame["a"] > 0]}, "in one partition X has 200, y has"),
        (lambda frame: {"y": frame["a"]}, "looks continuous"),
        (lambda frame: {"cv": KFold(3)}, "always two folds"),
        (lambda frame: {"sample_weight": frame["a"]}, "not negative"),
        (lambda frame: {"sample_weight": frame["label"] == "no"}, "zero for every row of the class 'yes'"),
        (lambda frame: {"groups": frame["a"] * 0}, "All rows are in one group"),
        (lambda frame: {"true_labels": frame["truth"].mask(frame["at"] == 321, "yse")}, "'yse' at position 321"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    frame = cut(noisy_table(400).assign(at=np.arange(400)), 0.5)
    with pytest.raises(InputError, match=message):
        demur.estimate_noise(frame[FEATURES], **{"y": frame["label"], **QUICK, **change(frame)})


def test_rows_that_differ_between_readings_are_refused():
    frame = dd.from_map(lambda _: noisy_table(20_000, None), range(2), meta=noisy_table(0))
    frame = frame.map_partitions(lambda part: part.iloc[np.random.default_rng().integers(15_000) :], meta=frame._meta)
    with pytest.raises(InputError, match="changed between two readings"):
        demur.estimate_noise(frame[FEATURES], frame["label"], **QUICK)


def test_a_worker_killed_while_scoring_changes_nothing(client, tmp_path):
    class Fatal(ClassifierMixin, BaseEstimator):
        """Kills the first worker that calls it for a third time, when that has scored a partition already."""

        def __init__(self, marker=None, client=None):
            self.marker, self.client = marker, client

        def fit(self, X, y):
            self.model_ = LogisticRegression().fit(X, y)
            self.classes_ = self.model_.classes_
            return self

        def predict_proba(self, X):
            if self.marker and os.getpid() != self.client:
                with (calls := self.marker.with_name(str(os.getpid()))).open("a") as file:
                    file.write(".")
                if calls.stat().st_size >= 3 and not self.marker.exists():
                    self.marker.touch(exist_ok=True)
                    os.kill(os.getpid(), 9)
            return self.model_.predict_proba(X)

    frame, workers = cut(noisy_table(8_000), *np.arange(1, 12) / 12), set(client.run(os.getpid).values())
    calm, hit = (
        demur.estimate_noise(frame[FEATURES], frame["label"], scorer=Fatal(marker, os.getpid()), random_state=0)
        for marker in (None, tmp_path / "killed")
    )
    client.wait_for_workers(2, timeout=60)
    assert workers - set(client.run(os.getpid).values())
    pd.testing.assert_frame_equal(hit.to_frame(), calm.to_frame(), check_exact=True)
    assert np.array_equal(hit.suspicion.compute(), calm.suspicion.compute())


def test_a_worker_can_tell_how_much_a_piece_holds():
    piece = Piece(0, np.zeros(1_000, np.int16), np.zeros((1_000, 2)), None, {"cluster": np.zeros(1_000)})
    assert dask.sizeof.sizeof(piece) == pytest.approx(26_000, abs=500)
