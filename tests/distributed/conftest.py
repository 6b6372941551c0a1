import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(scheduler):
    with distributed.Client(scheduler) as client:
        yield client
