"""Seeds, and samples of rows that do not depend on how the rows are split into blocks."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from demur._core.errors import InputError
from demur._core.rows import Block, Rows


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % (2**31 - 1)
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    raise InputError(f"random_state must be None, a whole number from 0 up, or a generator, not {random_state!r}.")


def hashed_uniform(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A uniform draw for each integer that depends only on it and the seed (the SplitMix64 generator)."""
    with np.errstate(over="ignore"):
        state = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        state += np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state ^ (state >> np.uint64(31))) / 2.0**64


def class_quota(counts: np.ndarray, size: int) -> np.ndarray:
    """Rows to sample from each class: its share of `size`, but never less than a quarter of an even share."""
    wanted = np.maximum(counts * size / counts.sum(), size / (4 * len(counts)))
    return np.minimum(np.ceil(wanted), counts).astype(int)


def sample_by_class(rows: Rows, counts: np.ndarray, size: int, seed: int) -> Block:
    """About `size` labelled rows, with weights that restore the class shares and average 1."""
    quota = class_quota(counts, size)
    sample = rows.smallest(lambda block: hashed_uniform(block.position, seed), lambda block: block.given, quota)
    weight = sample.weight * (counts / np.maximum(quota, 1))[sample.given]
    return replace(sample, weight=weight / weight.mean())
