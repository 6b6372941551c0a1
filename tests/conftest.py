import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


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
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster.scheduler_address
