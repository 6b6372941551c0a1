import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import demur
from demur import InputError
from demur._core.errors import listed
from demur._core.labels import codes_of, encode_labels

BIG = 2**60
Y = (np.arange(120) % 3 == 0).astype(int)
X = np.random.default_rng(0).normal(size=(120, 2)) + 6 * Y[:, None]


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, pa.array])
def test_blank_labels_are_missing(form):
    classes, codes = encode_labels(form(["b", "", "a", " \t", "NB"]))
    assert classes.tolist() == ["NB", "a", "b"]
    assert codes.tolist() == [2, -1, 1, -1, 0]


@pytest.mark.parametrize("on_dask", [False, True])
def test_blank_labels_are_left_out_of_an_evaluation(on_dask):
    table = pd.DataFrame({"y": ["a", "b", "", " "] * 10, "guess": ["a", "b", "a", "b"] * 10})
    table = dd.from_pandas(table, npartitions=3) if on_dask else table
    with pytest.warns(demur.DemurWarning, match="20 rows have no label"):
        judged = demur.evaluate(table["y"], table["guess"], noise=None)
    assert judged.classes.tolist() == ["a", "b"]


def test_a_blank_that_a_saved_model_has_as_a_class_is_still_found():
    assert codes_of("labels", ["a", ""], np.array(["", "a"])).tolist() == [1, 0]


@pytest.mark.parametrize(
    "form",
    [list, pa.array, lambda cells: pd.array(cells, "Int64"), lambda cells: pd.DataFrame({"y": cells}, dtype="Int64")],
)
def test_whole_numbers_beside_a_gap_stay_exact(form):
    classes, codes = encode_labels(form([BIG + 1, None, BIG]))
    assert classes.dtype == np.int64
    assert classes.tolist() == [BIG, BIG + 1]
    assert codes.tolist() == [1, -1, 0]


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
@pytest.mark.parametrize("names", [[b"a", b"b"], [0.5, np.inf], [pd.Interval(0, 1), pd.Interval(1, 2)]])
def test_labels_that_scikit_learn_refuses_work_with_its_classifiers(names):
    found = demur.estimate_noise(X, [names[one] for one in Y], scorer=LogisticRegression(), random_state=0)
    assert found.classes.tolist() == names
    assert found.wrong_share < 0.02


@pytest.mark.parametrize(
    "y",
    [
        [["a"], ["a", "b"], ["b"]],
        pd.Series([{"a"}, {"a", "b"}]),
        pd.Series([("a", "b"), ("b", "c")]),
        pa.array([["a"], ["a", "b"]]),
        np.array([[1, 0], [1, 1]]),
        sparse.csr_array([[1, 0], [1, 1]]),
        ["['a']", "['a', 'b']"],
        ['["a","b"]', '["b","c"]'],
        ["['a' 'b']", "['a']"],
        ["[1]", "[1, 2]", "[]"],
        ["a", "b", "a;b"],
        ["a", "b", "c", "a|b|c"],
        ["a", "b", "A, b"],
        ["1", "2", "3", "1,2", "1,3", "2,3"],
    ],
)
def test_several_labels_a_row_are_refused(y):
    with pytest.raises(InputError, match=r"demur.Tags.*--tags"):
        encode_labels(y)


def test_one_hot_labels_are_told_the_way_out():
    with pytest.raises(InputError, match="argmax"):
        encode_labels(np.eye(3))


@pytest.mark.parametrize(
    "names",
    [
        ["Health, Beauty", "Health", "Toys"],
        ["I", "O", "I/O"],
        ["1", "1,5", "2", "2,5", "3", "3,5", "4", "5"],
        ["1", "1,3", "1,7", "2", "2,3", "3"],
        ["[0, 10]", "[10, 20]", "(20, 30]"],
        ["[0, 1]", "[1, 0]"],
        ["['a']", "['b']"],
        ["sport", "other", "sport|other", "sport|golf", "sport|tennis", "news|world"],
        ["0", "1", "0|0", "1|1"],
    ],
)
def test_honest_names_are_left_alone(names):
    assert encode_labels(names * 2)[0].tolist() == sorted(names)


def test_a_list_of_one_label_is_that_label():
    classes, codes = encode_labels(pd.Series([["b"], [], ("a",), None]))
    assert classes.tolist() == ["a", "b"]
    assert codes.tolist() == [1, -1, 0, -1]


def test_long_values_are_cut_in_messages():
    assert len(listed(["a" * 10_000, b"b" * 10_000])) < 210
    assert len(str(InputError("a" * 100_000))) <= 1_200
