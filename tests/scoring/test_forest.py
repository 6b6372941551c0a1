"""The sums of trees, against LightGBM's own."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from demur.scoring.forest import Forest

CATEGORIES = [3, 4]


def table(rows, seed):
    """Numbers with gaps, without them and mostly zero, and the codes of few and of many categories."""
    rng = np.random.default_rng(seed)
    numbers = rng.standard_normal((rows, 3)) * [1, 1, 0] + np.outer(rng.integers(-1, 2, rows), [0, 0, 1])
    values = np.column_stack([numbers, rng.integers(-1, 5, rows), rng.integers(70, size=rows)])
    values[rng.random(rows) < 0.2, 0] = np.nan
    return values


def grown(*, outputs=1, rounds=7, seed=0, **settings):
    values = table(1500, seed)
    signal = np.nan_to_num(values[:, 0], nan=4) + values[:, 1] * values[:, 2] + values[:, 3] % 2 + values[:, 4] % 3
    objective = {"objective": "multiclass", "num_class": outputs} if outputs > 1 else {}
    labels = signal.round() % outputs if outputs > 1 else signal
    small_groups = {"min_data_per_group": 5, "min_data_in_leaf": 3, "cat_smooth": 1}
    settings = {"verbosity": -1, "num_threads": 1, **small_groups, **objective, **settings}
    return lightgbm.train(settings, lightgbm.Dataset(values, labels, categorical_feature=CATEGORIES), rounds)


def awkward_rows(boosters):
    """With gaps where training had none, unknown codes, huge numbers, and numbers that lie on a threshold."""
    values = table(3001, 9)
    values[::5, 1] = np.nan
    values[::7, 4] = np.resize([-1, 70, 96, 10_000, np.nan], len(values[::7]))
    values[::11, 0] = np.resize([1e308, -1e308, 0], len(values[::11]))
    splits = boosters[0].trees_to_dataframe().query("split_feature == 'Column_1'")
    # LightGBM reads the least of numbers as zero.
    values[1 : 1 + len(splits), 1] = splits["threshold"].astype(float).mask(lambda found: found.abs() < 1e-30, 0)
    return values


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("leaves", [2, 5, 16, 17, 63])
def test_the_sums_are_lightgbms(leaves, outputs):
    boosters = [grown(outputs=outputs, num_leaves=leaves, rounds=7 + 33 * seed, seed=seed) for seed in range(2)]
    values = awkward_rows(boosters)
    expected = sum(booster.predict(values, raw_score=True).reshape(len(values), -1).T for booster in boosters)
    forest = Forest.read([booster.model_to_string() for booster in boosters])
    assert_allclose(forest.sums(values), expected, rtol=0, atol=1e-11)


def test_a_rows_sum_is_the_same_to_the_last_digit_in_any_batch():
    forest = Forest.read([grown(rounds=60, num_leaves=8).model_to_string()])
    values = table(5000, 1)
    whole = forest.sums(values)
    for rows in (0, 1, 8, 9, 700):
        assert_array_equal(forest.sums(values[:rows]), whole[:, :rows])


def test_a_tree_of_one_leaf_gives_its_value_and_no_trees_give_zero():
    stump = grown(min_data_in_leaf=1000, feature_pre_filter=False)
    values = table(10, 1)
    assert_allclose(Forest.read([stump.model_to_string()]).sums(values)[0], stump.predict(values))
    empty = lightgbm.Booster({"verbosity": -1}, lightgbm.Dataset(table(100, 0), np.zeros(100)))
    assert_array_equal(Forest.read([empty.model_to_string()]).sums(values), np.zeros((1, 10)))


def test_zero_as_a_gap_is_refused_and_not_misread():
    with pytest.raises(ValueError, match="wrong"):
        Forest.read([grown(zero_as_missing=True).model_to_string()])
