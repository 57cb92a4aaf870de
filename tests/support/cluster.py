"""A real cluster of separate processes, which listens on loopback only."""

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    # The scheduler serves its health routes at `dashboard_address` even without a dashboard.
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture(params=["cluster", "no client"])
def scheduler(request):
    """The cluster, then Dask's local threads."""
    if request.param == "cluster":
        request.getfixturevalue("client")
