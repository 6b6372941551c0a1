"""Callers on several threads leave the native libraries as they found them."""

import scipy.linalg  # noqa: F401  # loads a BLAS
from threadpoolctl import threadpool_info, threadpool_limits

from demur._core.threads import thread_map


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_limits_are_restored_when_the_first_caller_leaves_first():
    with threadpool_limits(2):
        before = blas_threads()
        first, second = thread_map(1), thread_map(1)
        first.__enter__()
        second.__enter__()
        assert blas_threads() <= {1}
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        assert blas_threads() == before
