"""Clocks, and a fresh process for work whose peak memory is measured."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

_UNITS_IN_A_MEBIBYTE = 2**20 if sys.platform == "darwin" else 2**10


def timed(work: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> tuple[float, Any]:
    """The seconds, by default of the processor, and the result."""
    start = clock()
    result = work()
    return clock() - start, result


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _UNITS_IN_A_MEBIBYTE


def in_fresh_process(work: Callable, *arguments: Any) -> Any:
    """A spawned process would start with this one's peak memory as its own, and one from a fork server does not."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()
