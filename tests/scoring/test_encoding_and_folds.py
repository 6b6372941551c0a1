import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfTransformer

from demur.scoring.columns import TOKENISERS, Bag
from demur.scoring.encoder import Encoder
from demur.scoring.folds import Links, make_splits


def test_numbers_dates_and_categories():
    day = pd.Timestamp("1970-01-05 12:00")  # a Monday
    table = pd.DataFrame({"shop": ["B", " b", "a", "b"], "size": [1, np.inf, 3, 9], "day": day, "none": None})
    encoder = Encoder.fit(table)
    features = encoder.transform(table)
    assert encoder.kinds == {"shop": "category", "size": "number", "day": "date"}
    assert_allclose(features.values[1:3], [[np.nan, 4.5, 0.5, 0, 4.5, 0], [3, 4.5, 0.5, 0, 4.5, -1]])
    assert_allclose((features.design**2).sum(axis=1).mean(), 1)
    assert encoder.unseen(table) == {"shop": 1}


def test_the_terms_of_a_text():
    assert TOKENISERS["words-pairs-pieces"]("Too LATE.") == ["too", "late", "too late", "#<lat", "#late", "#ate>"]


def test_a_bag_of_zeros_and_ones_is_tf_idf():
    counts = (np.random.default_rng(0).random((50, 8)) < np.linspace(0.2, 0.8, 8)).astype(float)
    bag = Bag.fit(counts)
    expected = TfidfTransformer().fit_transform(counts).toarray()[:, bag.columns]
    assert_allclose(bag.transform(counts).design.toarray(), expected)


def test_copies_and_groups_link_rows_in_chains():
    links = Links.find(np.array([1, 1, 2, 3, 4], np.uint64), np.array([None, "a", "a", None, "b"]))
    assert links.clusters.tolist() == [0, 0, 0, 1, 2]


def test_folds_keep_copies_together_and_share_out_a_rare_class():
    record = np.tile(np.arange(100, dtype=np.uint64), 2)
    given = (record < 10).astype(int)
    splits, _ = make_splits(5, None, given, Links.find(record, None), 0)
    assert [(len(test), given[test].sum()) for _, test in splits] == [(40, 4)] * 5
    assert not any(np.isin(record[test], record[train]).any() for train, test in splits)
