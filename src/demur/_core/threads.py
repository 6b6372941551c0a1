"""One level of parallelism: a pool of Python threads, each running single-threaded native code.

That never oversubscribes the cores, needs no `__main__` guard, and gives the same numbers for any `n_jobs`.
joblib.Parallel does not serve: it polls for results, which slows the hundreds of short maps in one fit.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from numbers import Integral
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from demur._core.errors import InputError, quoted

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]
_SETTING_LIMITS = threading.Lock()


def in_turn(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return [work(item) for item in items]


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core, -2 all but one, and so on."""
    if n_jobs is None:
        return cpu_count()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of threads, or None or -1 for every core, not {quoted(n_jobs)}.")
    return n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)


def _native_pools() -> ThreadpoolController:
    """The thread pools of the native libraries that are loaded."""
    import scipy.linalg  # noqa: F401  # only libraries that are loaded can be found

    return _pools_found_with(len(sys.modules))


@lru_cache(maxsize=1)
def _pools_found_with(_modules_loaded: int) -> ThreadpoolController:
    """Looking for the libraries takes as long as a small fit, so it is done again only after an import."""
    return ThreadpoolController()


def _on_one_thread(pools: ThreadpoolController) -> AbstractContextManager[Any]:
    """BLAS has one limit for the whole process. A caller that finds another's in force must not restore that later."""
    with _SETTING_LIMITS:
        unlimited = [pool.filepath for pool in pools.lib_controllers if pool.num_threads != 1]
        return pools.select(filepath=unlimited).limit(limits=1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For a solver that may run outside `thread_map`.

    NumPy and SciPy each bring a BLAS. Used in quick turns, one's idle threads spin while the other's work.
    """
    with _on_one_thread(_native_pools().select(user_api="blas")):
        yield


@contextmanager
def thread_map(n_jobs: int | None) -> Iterator[Map]:
    """A `map` that returns a list. On an error or Ctrl-C, work that has not started is dropped."""
    count = thread_count(n_jobs)
    native = _native_pools()
    with _on_one_thread(native):
        if count == 1:
            yield in_turn
            return
        # OpenMP's limit belongs to a thread, so each worker sets its own.
        pool = ThreadPoolExecutor(count, initializer=lambda: native.limit(limits=1, user_api="openmp"))
        try:
            yield lambda work, items: list(pool.map(_under_this_config(work), items))
        finally:
            pool.shutdown(cancel_futures=True)


def _under_this_config(work: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """scikit-learn's configuration belongs to a thread too, so the caller's is handed on."""
    from sklearn import config_context, get_config  # slow to import, and most users of this module need no pool

    config = get_config()

    def configured(item: Any) -> Any:
        with config_context(**config):
            return work(item)

    return configured
