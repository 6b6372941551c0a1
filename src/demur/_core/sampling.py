"""Seeds, and samples of rows that do not depend on how the rows are split into blocks."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from demur._core.errors import InputError
from demur._core.rows import Block, Rows

_SEEDS = 2**31 - 1  # seeds lie below this, so that each fits the signed 32 bits that LightGBM takes

# The constants of SplitMix64: its step, 2⁶⁴ over the golden ratio, and the shifts and factors that mix the bits.
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31

_LEAST_OF_EVEN_SHARE = 0.25  # keeps a rare class in a sample, and adds at most this part to the sample's size


def as_seed(random_state: Any) -> int:
    """A whole number from any form of `random_state`."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEEDS))
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % _SEEDS
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(_SEEDS))
    raise InputError(f"random_state must be None, a whole number from 0 up, or a generator, not {random_state!r}.")


def hashed_uniform(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A uniform draw for each integer that depends only on it and the seed.

    The draw for n is the nth output of SplitMix64 (Steele, Lea and Flood, 2014), which needs none of the earlier
    ones. Saved plans are extended with it, so its values must never change.
    """
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]  # far apart even for neighbouring seeds
    with np.errstate(over="ignore"):  # the arithmetic is modulo 2⁶⁴
        state = numbers.astype(np.uint64) * np.uint64(_GOLDEN_GAMMA)
        state += start
        for shift, factor in _MIXING_ROUNDS:
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state ^ (state >> np.uint64(_LAST_SHIFT))) / 2.0**64


def class_quota(counts: np.ndarray, size: int) -> np.ndarray:
    """Rows to sample from each class: its share of `size`, but never less than a quarter of an even share."""
    proportional = counts * size / counts.sum()
    wanted = np.maximum(proportional, _LEAST_OF_EVEN_SHARE * size / len(counts))
    return np.minimum(np.ceil(wanted), counts).astype(int)


def sample_by_class(rows: Rows, counts: np.ndarray, size: int, seed: int) -> Block:
    """A stratified sample of about `size` labelled rows, with weights that restore the class shares and average 1."""
    quota = class_quota(counts, size)
    sample = rows.smallest(lambda block: hashed_uniform(block.position, seed), lambda block: block.given, quota)
    design_weights = counts / np.maximum(quota, 1)
    weight = sample.weight * design_weights[sample.given]
    return replace(sample, weight=weight / weight.mean())
