"""The cluster that a command starts for itself."""

import pytest

distributed = pytest.importorskip("distributed")

from demur.distributed.cluster import cluster  # noqa: E402


@pytest.mark.slow
def test_it_takes_work_only_from_the_command():
    with cluster(None, 1):
        own = distributed.default_client()
        assert own.submit(abs, -1).result() == 1
        workers = own.scheduler_info()["workers"]
        addresses = [own.scheduler.address, *workers, *(worker["nanny"] for worker in workers.values())]
        assert all(address.startswith("tls://127.0.0.1:") for address in addresses)
        # It trusts the cluster, but has a key of its own.
        other = distributed.Security.temporary()
        other.tls_ca_file = own.security.tls_ca_file
        with pytest.raises(OSError, match=r"TLS|Timed out"):
            distributed.Client(addresses[0], security=other, timeout=1)
