import numpy as np
import pandas as pd
import pytest

from demur import InputError
from demur.datasets import make_noisy_classification, make_tickets, make_verdicts


def test_the_classes_have_the_stated_shares_rates_and_distances():
    X, given, true = make_noisy_classification(
        60_000,
        flip_rates={"c": 0.3, "a": 0, "b": 0.1},
        true_prior={"a": 0.6, "b": 0.1, "c": 0.3},
        separation=3,
        random_state=0,
    )
    flips = pd.crosstab(true, given, normalize="index").to_numpy()
    assert flips == pytest.approx(np.array([[1, 0, 0], [0.05, 0.9, 0.05], [0.15, 0.15, 0.7]]), abs=0.012)
    assert np.unique(true, return_counts=True)[1] / len(true) == pytest.approx([0.6, 0.1, 0.3], abs=0.01)
    means = X.groupby(true).mean().to_numpy()
    assert np.linalg.norm(means - np.roll(means, 1, axis=0), axis=1) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("make", [make_noisy_classification, make_tickets, make_verdicts])
def test_the_seed_decides_the_table(make):
    first, again, other = (make(50, random_state=seed) for seed in (1, 1, 2))
    assert first[0].equals(again[0])
    assert np.array_equal(first[1:], again[1:])
    assert not first[0].equals(other[0])


def test_a_side_remark_misleads_the_tickets_rule():
    X, given, true = make_tickets(5_000, random_state=0)
    is_late = X["text"].str.contains("has not come")
    mentions_card = X["text"].str.contains("I paid by card")
    assert set(true[is_late]) == {"delivery"}
    assert np.mean(given[is_late & mentions_card] == "billing") > 0.8
    assert np.mean(given[is_late] == "delivery") > 0.6


def test_a_reader_can_tell_each_true_grade_and_only_the_first_judge_flatters():
    table, true = make_verdicts(2_000, random_state=0)
    product = table["prompt"].str.extract(r"(\d+) times (\d+)").astype(int).prod(axis=1)
    miss = (table["response"].str.extract(r"(\d+)")[0].astype(int) / product - 1).abs()
    assert np.array_equal(true["grade"], 5 - np.searchsorted([0, 0.05, 0.2, 0.5], miss))
    assert np.array_equal(true["verdict"] == "pass", miss < 0.05)
    assert (table.groupby("prompt_id")["system"].nunique() == 4).all()

    passes = table[["verdict", "second_verdict"]].eq("pass").astype(int)
    bias = passes.sub(true["verdict"] == "pass", axis=0).groupby(table["system"]).mean()
    assert bias.abs().gt(0.06).stack().loc[lambda is_large: is_large].index.tolist() == [("delta", "verdict")]
    is_right = table["verdict"] == true["verdict"]
    assert table["confidence"][is_right].mean() > table["confidence"][~is_right].mean() + 0.05


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (make_verdicts, {"n_prompts": 10**6}, "at most 250,000"),
        (make_tickets, {"n_rows": 0}, "n_rows"),
        (make_tickets, {"n_rows": 10**7}, "at most 1,000,000"),
        (make_noisy_classification, {"n_rows": 10**9}, "past the limit"),
        (make_noisy_classification, {"n_features": 1}, "one for each class"),
        (make_noisy_classification, {"separation": -1}, "separation"),
        (make_noisy_classification, {"flip_rates": [0.1, 1.5]}, "flip rates"),
        (make_noisy_classification, {"true_prior": {"a": 0.5, "b": 0.5}}, "true_prior"),
    ],
)
def test_bad_arguments_are_named(make, options, message):
    with pytest.raises(InputError, match=message):
        make(**options)
