"""The Dask cluster that a command works on."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

import dask
from distributed import Client, KilledWorker, LocalCluster, Security

from demur._core.errors import InputError
from demur._core.threads import thread_count

_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 120
_log = logging.getLogger("demur")


@contextmanager
def cluster(address: str | None, jobs: int | None = None) -> Iterator[None]:
    """Send Dask's work to the scheduler at `address`, or to `jobs` new processes on this machine."""
    with ExitStack() as stack:
        security = None  # for a user's own scheduler, Dask takes it from their configuration
        if address is None:
            _log.info("Starting the workers")
            security = Security.temporary()
            address = stack.enter_context(_local_cluster(thread_count(jobs), security))
        try:
            client = stack.enter_context(Client(address, security=security, timeout=_CONNECT_SECONDS))
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"No Dask scheduler with workers answers at {address} ({error}). Check the address, or leave out "
                "--scheduler to work on this machine."
            ) from error
        try:
            yield
        except KeyboardInterrupt:
            logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it would report the wait that was cut short
            raise
        except KilledWorker as error:
            raise InputError(
                "Workers died again and again on one partition, most likely for want of memory. Give each more (with "
                "a local cluster, fewer --jobs), or write the files with smaller row groups."
            ) from error


@contextmanager
def _local_cluster(workers: int, security: Security) -> Iterator[str]:
    """On loopback, with no dashboard. Every user of the machine can reach that, so each port asks for the key."""
    settings: dict[str, object] = {f"distributed.{server}.http.routes": [] for server in ("scheduler", "worker")}
    # Dask has malloc return freed memory at once, which makes every temporary array fault its pages in anew.
    settings[_ENVIRONMENT] = {**dask.config.get(_ENVIRONMENT), "MALLOC_TRIM_THRESHOLD_": None}
    with (
        _no_main(),
        dask.config.set(settings),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tls://",
            security=security,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=[__name__],
        ) as local,
    ):
        yield local.scheduler_address


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker. Ctrl-C reaches them all, and is the command's to deal with."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _no_main() -> Iterator[None]:
    """A new process runs its parent's main script again, unless there seems to be none."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
