"""Each rule for a column that gives the label away, beside a near miss that must pass."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from demur.audit.detectors import HOW_TO_KEEP, Screening
from demur.audit.detectors.leaks import find_leaks, leaking_columns

ROWS = 1_000
ROW = np.arange(ROWS)
RNG = np.random.default_rng(0)
MIXED = (RNG.random(ROWS) < 0.3).astype(int)
SORTED = np.sort(MIXED)
SHUFFLED = RNG.permutation(ROWS)
NOISE = RNG.random(ROWS)
GROUP = ROW % 100
BY_GROUP = (RNG.random(100) < 0.3).astype(int)[GROUP]


def leak_of(column, labels):
    """The code that the column earns beside an honest one, which keeps rows from being copies."""
    honest = np.random.default_rng(1).normal(size=len(labels))
    leaks = leaking_columns(pd.DataFrame({"honest": honest, "suspect": column}), labels, np.arange(labels.max() + 1))
    assert list(leaks.values()) in ([], [["suspect"]])
    return next(iter(leaks), None)


def names(numbers):
    return [f"k{number}" for number in numbers]


def flipped(labels, rows):
    return labels ^ (rows > SHUFFLED)


def with_swaps(values, pairs):
    """Each swap of neighbours makes one step backwards."""
    swapped = values.copy()
    first = 10 * np.arange(pairs)
    swapped[first] = values[first + 1]
    swapped[first + 1] = values[first]
    return swapped


def count_within(labels, order):
    return pd.Series(order).groupby(labels).rank().to_numpy()


def days(numbers):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers, unit="D")


# For each rule: the code, the labels, a column that earns it, and one that just does not.
RULES = {
    "unique names": ("id_column", MIXED, names(SHUFFLED % 990), names(SHUFFLED % 970)),
    "rising whole numbers": ("id_column", MIXED, with_swaps(7 * ROW, 15), with_swaps(7 * ROW, 30)),
    "falling whole numbers": ("id_column", MIXED, -7 * ROW, -7.5 * ROW),
    "rising with repeats": ("id_column", MIXED, ROW // 3, ROW // 5),
    "shuffled row numbers": ("id_column", MIXED, np.round(1.4 * SHUFFLED), np.round(1.6 * SHUFFLED)),
    "a count within each class": ("id_column", MIXED, count_within(MIXED, NOISE), 2 * count_within(MIXED, NOISE)),
    "a copy in numbers": ("label_copy", MIXED, flipped(MIXED, 4), flipped(MIXED, 20)),
    "a copy in words": ("label_copy", MIXED, names(flipped(MIXED, 4)), names(flipped(MIXED, 20))),
    "a threshold": ("column_decides_label", MIXED, MIXED + NOISE, MIXED + 1.1 * NOISE),
    "dates that separate": ("id_column", MIXED, days(100 * (MIXED + NOISE)), days(100 * (MIXED + 1.1 * NOISE))),
    "named groups": ("group_column", BY_GROUP, names(GROUP), names(np.where(SHUFFLED < 60, ROW // 10, GROUP))),
    "numbered groups": ("group_column", BY_GROUP, GROUP, GROUP + 0.5),
}


@pytest.mark.parametrize(("code", "labels", "leak", "near_miss"), RULES.values(), ids=RULES)
def test_a_rule_catches_its_leak_and_lets_a_near_miss_pass(code, labels, leak, near_miss):
    assert leak_of(leak, labels) == code
    assert leak_of(near_miss, labels) is None


def test_a_measurement_in_order_is_an_id_only_if_the_table_is_sorted_by_label():
    assert leak_of(ROW + 0.5, SORTED) == "id_column"
    assert leak_of(ROW + 0.5, MIXED) is None


def test_unique_whole_numbers_that_separate_are_an_id_and_fractions_decide():
    wide = 10 * SHUFFLED + 1_000_000 * MIXED
    assert leak_of(wide, MIXED) == "id_column"
    assert leak_of(wide + 0.5, MIXED) == "column_decides_label"


def test_a_copy_has_few_values_for_each_class():
    assert leak_of(10 * MIXED + ROW % 2, MIXED) == "label_copy"
    assert leak_of(10 * MIXED + ROW % 3, MIXED) == "column_decides_label"
    assert leak_of(names(100 * SORTED + ROW % 10), SORTED) == "label_copy"
    assert leak_of(names(100 * SORTED + ROW % 11), SORTED) == "group_column"


def test_a_count_may_start_again_in_each_class():
    assert leak_of(7 * count_within(SORTED, ROW), SORTED) == "id_column"


def test_ties_in_a_table_sorted_by_label_do_not_separate_it():
    assert leak_of(np.zeros(ROWS), SORTED) is None
    assert leak_of(SHUFFLED % 2, SORTED) is None


def test_prose_is_no_id():
    assert leak_of([f"the {row}th customer wrote to us about a late parcel" for row in SHUFFLED], MIXED) is None


def test_too_few_rows_show_nothing():
    labels = np.arange(40) % 4 // 3
    assert leak_of(labels, labels) == "label_copy"
    assert leak_of(labels[:16], labels[:16]) is None
    assert leak_of(np.arange(20), labels[:20]) == "id_column"
    assert leak_of(np.arange(19), labels[:19]) is None


def test_copies_of_rows_are_no_groups():
    copies = pd.DataFrame({"size": NOISE[GROUP], "shop": names(GROUP), "id": ROW})
    assert leaking_columns(copies, BY_GROUP, np.arange(2)) == {"id_column": ["id"]}
    assert leaking_columns(copies.assign(size=NOISE), BY_GROUP, np.arange(2)) == {
        "id_column": ["id"],
        "group_column": ["shop"],
    }


def test_rows_with_no_label_are_passed_over():
    assert leak_of(MIXED, np.where(SHUFFLED < 300, -1, MIXED)) == "label_copy"


def screened(table, labels, **options):
    return find_leaks(Screening(table=table, given=labels, classes=np.arange(2), **options))


GROUPS = {name: (GROUP * step) % 101 for name, step in zip("abcd", (1, 2, 3, 4), strict=True)}


@pytest.mark.parametrize(
    ("columns", "labels", "left", "ending"),
    [
        ({"a": ROW, "x": NOISE}, MIXED, "x", "It was left out."),
        ({"a": MIXED, "x": NOISE}, MIXED, "x", "It was left out."),
        ({"a": ROW, "b": -ROW}, MIXED, "ab", "describe the items."),
        ({"a": MIXED + NOISE}, MIXED, "a", "leave it out."),
        ({name: GROUPS[name] for name in "abc"} | {"x": NOISE}, BY_GROUP, "x", "They were left out."),
        (GROUPS | {"x": NOISE}, BY_GROUP, "abcdx", "pass it as the group."),
    ],
)
def test_only_sure_leaks_are_dropped_and_the_warning_says_so(columns, labels, left, ending):
    found = screened(pd.DataFrame(columns), labels)
    (notice,) = found.notices
    assert "".join(found.table.columns) == left
    assert notice.message.endswith(f"{ending} {HOW_TO_KEEP}" if "left out" in ending else ending)


def test_a_sparse_table_keeps_the_place_of_a_dropped_column():
    found = screened(sparse.csr_array(np.column_stack([MIXED, NOISE])), MIXED)
    assert found.table.toarray().tolist() == np.column_stack([0 * MIXED, NOISE]).tolist()
