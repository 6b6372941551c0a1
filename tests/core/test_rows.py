from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest
from simulated import gaussians

from demur._core.rows import Block, add_totals, hashed_uniform, sample_by_class, smallest_by_group
from demur.noise.calibration import LabelLikelihood, fit_stack_and_flips
from demur.noise.rates.evidence import ScoreBins, inverse_design_effect


def block(rows, seed=0, **options):
    data = gaussians(rows, seed, **options)
    return Block(np.arange(rows), data.given, data.scores, np.ones(rows))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-1, 2)), max_size=40), st.tuples(*[st.integers(0, 8)] * 3))
def test_smallest_by_group_equals_sorting(pairs, quota):
    keys, groups = np.array(pairs, dtype=int).reshape(-1, 2).T
    wanted = [i for g in range(3) for i in sorted(np.flatnonzero(groups == g), key=keys.__getitem__)[: quota[g]]]
    assert smallest_by_group(keys, groups, np.array(quota)).tolist() == wanted


def test_the_hashed_draw_is_uniform_and_seeds_are_unrelated():
    first, second = hashed_uniform(np.arange(20_000), 0), hashed_uniform(np.arange(20_000), 1)
    assert kstest(first, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_the_hashed_draw_is_splitmix64():
    def outputs(state):
        while True:
            state = (state + 0x9E3779B97F4A7C15) % 2**64
            mixed = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
            yield mixed ^ mixed >> 31

    assert next(outputs(0)) == 0xE220A8397B1DCDAF  # the generator's well-known first output
    stream = outputs(int(np.random.SeedSequence(7).generate_state(1, np.uint64)[0]))
    assert hashed_uniform(np.arange(1, 51), 7).tolist() == [next(stream) / 2**64 for _ in range(50)]


class Sums(NamedTuple):
    rows: int
    by_label: np.ndarray
    nested: tuple


def test_a_total_sums_tuples_field_by_field_over_chunks():
    rows = block(25_000, prior=np.full(50, 0.02), rates=np.zeros(50))  # enough scores for several chunks
    total = rows.total(lambda part: Sums(len(part), np.bincount(part.given, minlength=50), (1, part.scores.sum())))
    assert total.rows == 25_000
    assert total.by_label.tolist() == np.bincount(rows.given).tolist()
    assert total.nested == (3, pytest.approx(25_000))


def test_totals_of_different_lengths_are_not_added():
    with pytest.raises(ValueError, match="shorter"):
        add_totals((1, 2), (1,))


@given(st.integers(1, 499))
def test_count_tables_add_up_over_any_partition(cut):
    rows = block(500)
    bins = ScoreBins.from_sample(rows)
    assert np.array_equal(bins.count(rows[:cut]) + bins.count(rows[cut:]), bins.count(rows))


def test_a_sample_keeps_a_rare_class_and_its_share():
    rows = block(50_000, prior=(0.998, 0.002), rates=(0, 0))
    sample = sample_by_class(rows, np.bincount(rows.given), 2_000, 0)
    assert sample.given.sum() == rows.given.sum()
    assert np.average(sample.given, weights=sample.weight) == pytest.approx(rows.given.mean())


def test_copies_count_once():
    rows = block(2_000)
    assert inverse_design_effect(rows) == 1
    copied = np.repeat(np.arange(2_000), 4)
    assert inverse_design_effect(rows[copied].attach(cluster=copied)) == pytest.approx(0.25, rel=0.05)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_link_gradient_matches_finite_differences(classes):
    rng = np.random.default_rng(0)
    evidence = LabelLikelihood(rng.random((classes, 6)), rng.random(6))
    logits, step = rng.normal(size=(2, 1 if classes == 2 else classes, 6))
    slope = (evidence.loss(logits + 1e-6 * step)[0] - evidence.loss(logits - 1e-6 * step)[0]) / 2e-6
    assert np.sum(evidence.loss(logits)[1] * step) == pytest.approx(slope, rel=1e-5)


def test_the_stack_learns_the_weight_and_the_flips():
    data = gaussians(40_000, 0, distance=3)
    logits = (data.X @ [-1, 1] * 3 / np.sqrt(2))[None, None] / 2
    stack = fit_stack_and_flips(logits, data.given, np.ones(40_000), np.array([[0.95, 0.05], [0.05, 0.95]]))
    assert stack.weights[0] == pytest.approx(2, rel=0.1)
    assert 1 - np.diag(stack.flip_matrix) == pytest.approx([0.1, 0.3], abs=0.015)
