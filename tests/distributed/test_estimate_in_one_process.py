"""Quick tests of the estimate on partitions, on Dask's synchronous scheduler."""

import dask
import pytest
from partitioned import FEATURES, cut, noisy_table, realised_rates
from sklearn.linear_model import LogisticRegression

import demur


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def test_an_empty_and_a_weightless_partition_are_passed_over():
    table = noisy_table(8_000)
    table["w"] = 1.0 * (table.index >= 800)
    frame = cut(table[[*FEATURES, "label", "w"]], 0.1, 0.5, 0.5)
    found = demur.estimate_noise(frame, "label", sample_weight="w", scorer=LogisticRegression(), random_state=0)
    assert found.flip_rates == pytest.approx(realised_rates(table[800:]), abs=0.025)


@pytest.mark.parametrize(
    ("rows", "weight", "message"),
    [
        (12, lambda table: table["a"] * 0 + 1, "too few"),
        (100, lambda table: table["a"], "not negative"),
        (100, lambda table: table["label"] == "no", "zero for every row of the class 'yes'"),
    ],
)
def test_refusals_are_worded_as_in_memory(rows, weight, message):
    messages = set()
    for table in (noisy_table(rows), cut(noisy_table(rows), 0.5)):
        with pytest.raises(demur.InputError, match=message) as caught:
            demur.estimate_noise(table[FEATURES], table["label"], sample_weight=weight(table))
        messages.add(str(caught.value))
    assert len(messages) == 1
