"""One integer seed from whatever `random_state` is."""

from numbers import Integral
from typing import Any

import numpy as np

from demur.errors import InputError


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % (2**31 - 1)
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    raise InputError(f"random_state must be None, a whole number from 0 up, or a generator, not {random_state!r}.")
