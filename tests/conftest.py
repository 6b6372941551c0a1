import gc
import logging
import os
from functools import cache
from pathlib import Path

import pytest
import typer.testing
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# The cluster lives until the last test. Watching itself at Dask's usual pace takes a tenth of a core, even when idle.
QUIET_CLUSTER = {
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "1s",
    "distributed.worker.memory.monitor-interval": "5s",
    "distributed.worker.profile.enabled": False,
}


def pytest_collection_modifyitems(items):
    """Files with slow tests go first. The short ones at the end then let the test processes finish together."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


def pytest_collection_finish():
    """The imported libraries live to the end, so the garbage collector need not go through them again and again."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _command_built_once():
    """Typer's runner would build the command, with all its options, anew for each of thousands of calls."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.testing, "_get_command", cache(typer.main.get_command))
        yield


@pytest.fixture
def public_table():
    """The path of a public table, from the folder that DEMUR_DATA names."""
    folder = Path(os.environ.get("DEMUR_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def path(name):
        if not (folder / f"{name}.csv.gz").exists():
            pytest.skip(f"needs the public table {name}.csv.gz in DEMUR_DATA")
        return folder / f"{name}.csv.gz"

    return path


@pytest.fixture(scope="session")
def scheduler():
    """One real scheduler with two worker processes. It is Dask's default only where a test asks for `client`."""
    distributed = pytest.importorskip("distributed")
    dask = pytest.importorskip("dask")
    with dask.config.set(QUIET_CLUSTER):
        cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    with cluster:
        yield cluster.scheduler_address
