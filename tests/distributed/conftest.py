import logging

import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="session")
def scheduler():
    """One real scheduler with two worker processes. It is Dask's default only where a test asks for `client`."""
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def client(scheduler):
    with distributed.Client(scheduler) as client:
        yield client
