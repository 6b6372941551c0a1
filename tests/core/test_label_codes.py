import numpy as np
import pytest

from demur import InputError
from demur._core.labels import MISSING, UNSURE, answer_codes, codes_of, positions

CLASSES = np.array(["fraud", "ok", "other"])


def test_both_lookups_give_the_place_among_the_classes():
    labels = np.array(["ok", "fraud", "other", "ok"])
    assert positions(labels, CLASSES).tolist() == codes_of("y", labels, CLASSES).tolist() == [1, 0, 2, 1]
    assert positions(np.array([5.0, -1.0]), np.array([-1, 5])).tolist() == [1, 0]


def test_only_codes_of_allows_a_gap():
    assert codes_of("y", [1, np.nan], np.array([0, 1])).tolist() == [1, MISSING]
    with pytest.raises(InputError, match="Label nan is not one of the classes 0, 1"):
        positions(np.array([1, np.nan]), np.array([0, 1]))


def test_the_first_unknown_value_is_named():
    labels = np.array(["ok", "frad", "zzz"])
    with pytest.raises(InputError, match=r"y has 'frad' at position 1, which is not a class\. The nearest is 'fraud'"):
        codes_of("y", labels, CLASSES)
    with pytest.raises(InputError, match="Label 'frad' is not one of the classes"):
        positions(labels, CLASSES)


def test_a_class_wins_over_a_checkers_word():
    assert answer_codes(["other", "?", ""], CLASSES).tolist() == [2, UNSURE, MISSING]
    assert answer_codes(["other"], np.array(["a", "b", "c"])).tolist() == [3]
