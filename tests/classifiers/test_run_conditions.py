"""Columns that give a sample away, and sound ones that only look like them."""

import numpy as np
import pandas as pd
import pytest

import demur
from demur import DemurWarning, InputError
from demur.audit.run_conditions import without_run_conditions


def runs(shares, degrees, rows=500, distance=4):
    rng = np.random.default_rng(0)
    return [
        pd.DataFrame({"tail": rng.normal(size=rows) + distance * (np.arange(rows) < share * rows), "temp": temp})
        for share, temp in zip(shares, rng.normal(degrees, 0.3, (rows, len(shares))).T, strict=True)
    ]


def left_out(samples):
    sample = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    table, _ = without_run_conditions(pd.concat(samples, ignore_index=True), sample)
    return table.columns[table.isna().all()].tolist()


@pytest.mark.parametrize(
    ("shares", "degrees", "rows"),
    [
        ((0.2, 0.8), (20, 21), 500),
        ((0.2, 0.8), (22, 20), 25),
        ((0.2, 0.8), (20, np.nan), 500),
        ((0.2, 0.2, 0.8), (20, 20, 22), 500),
        ((0.1, 0.5, 0.8), (20, 21, 22), 500),
    ],
)
def test_a_condition_of_the_runs_is_left_out(shares, degrees, rows):
    assert left_out(runs(shares, degrees, rows)) == ["temp"]


@pytest.mark.parametrize(
    ("shares", "rows"), [((0.03, 0.97), 2000), ((0, 0.9), 500), ((0, 0.5, 1), 500), ((0.1, 0.9), 20)]
)
def test_a_strong_feature_of_the_classes_stays(shares, rows):
    assert left_out(runs(shares, [20] * len(shares), rows, distance=10)) == []


def test_the_shares_hold_and_the_model_takes_the_same_columns():
    samples = [run.to_numpy() for run in runs((0.2, 0.8), (20, 22))]
    with pytest.warns(DemurWarning, match="so it was left out"):
        mixed = demur.unmix_samples(samples, random_state=0, n_jobs=1)
    low, high = mixed.shares_interval[:, 1].T
    assert (low < [0.2, 0.8]).all() and (high > [0.2, 0.8]).all() and (high - low < 0.3).all()
    assert mixed.model.predict([[-1, 22], [5, 20]]).tolist() == [0, 1]
    assert "about these very rows" in " ".join(repr(mixed).split())


def test_with_no_other_column_it_is_refused():
    with pytest.raises(InputError, match=r"^The column 'temp' alone tells"):
        demur.unmix_samples([run[["temp"]] for run in runs((0.2, 0.8), (20, 22))])
