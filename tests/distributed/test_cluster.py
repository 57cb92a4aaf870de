"""Where the rows live, and what happens when workers go."""

import os
import signal
import time
import tracemalloc

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import futures_of, wait
from numpy.testing import assert_array_equal

import gpuknn
from gpuknn.backend.gpus import cuda_status
from gpuknn.distributed import KNeighborsClassifier
from tests.distributed.sets import assert_same_shares, hard_set, sharded

pytestmark = pytest.mark.slow

X, y, QUERIES = hard_set()


def holders(client, model):
    return client.who_has(futures_of(model._state.learned["shards"].shards.parts))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_test_cluster_listens_on_loopback_only(client):
    pids = {os.getpid(), *client.run(os.getpid).values()}
    sockets = [socket for pid in pids for socket in psutil.Process(pid).net_connections()]
    assert len(pids) == 3
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_shards_are_spread_even_if_the_rows_start_on_one_worker(client):
    rows = client.persist(sharded(X, 25), workers=[min(client.nthreads())])
    model = KNeighborsClassifier().fit(rows, y)
    workers = [worker for (worker,) in holders(client, model).values()]
    assert [workers.count(worker) for worker in client.nthreads()] == [4, 4]


def test_shards_stay_put_while_another_worker_is_idle(client):
    model = KNeighborsClassifier().fit(sharded(X, 50), y)
    before = holders(client, model)
    busy = client.submit(time.sleep, 1, workers=[min(client.nthreads())])
    predicted = model.predict(sharded(X, 10)).persist()
    wait([predicted, busy])
    fetched = client.run(
        lambda dask_worker: [
            key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]
        ]
    )
    assert any(fetched.values())
    assert not before.keys() & {key for keys in fetched.values() for key in keys}
    assert holders(client, model) == before


def test_the_client_never_holds_the_rows(client):
    rows = da.random.default_rng(0).random((400_000, 16), chunks=(100_000, 16))
    labels = (rows[:, 0] > 0.5).astype(np.int64)
    KNeighborsClassifier().fit(rows[:10], labels[:10])
    tracemalloc.start()
    try:
        with gpuknn.config_context(engine="portable"):
            model = KNeighborsClassifier(class_weight="balanced").fit(rows, labels)
        predicted = model.predict(np.array([[0.0] + [0.5] * 15, [1.0] + [0.5] * 15]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list(predicted) == [0, 1]
    assert peak < labels.nbytes


def test_a_dropped_model_frees_the_workers(client):
    model = KNeighborsClassifier().fit(sharded(X), y)
    predicted = model.predict(sharded(QUERIES, 20))
    del model
    assert_array_equal(predicted, gpuknn.KNeighborsClassifier().fit(X, y).predict(QUERIES))
    del predicted
    wait_until(lambda: not client.who_has())


@pytest.mark.skipif(cuda_status()[0] > 0, reason="needs workers without a GPU")
def test_each_worker_chooses_its_own_device(client):
    assert KNeighborsClassifier().fit(sharded(X), y).device_ == "cpu"
    client.run(lambda: os.environ.update(GPUKNN_DEVICE="cuda"))
    try:
        with pytest.raises(RuntimeError, match="device='cuda' was asked for"):
            KNeighborsClassifier().fit(sharded(X), y)
        assert KNeighborsClassifier(device="cpu").fit(sharded(X), y).device_ == "cpu"
    finally:
        client.run(lambda: os.environ.pop("GPUKNN_DEVICE"))


def test_the_callers_memory_budget_holds_on_the_workers(client):
    def weights(distances):
        assert gpuknn.get_config()["max_memory"] == 7_000_000
        return 1 + distances

    model = KNeighborsClassifier(weights=weights).fit(sharded(X), y)
    with gpuknn.config_context(max_memory="7MB"):
        predicted = model.predict(sharded(QUERIES, 20))
    assert predicted.compute().shape == (len(QUERIES),)


def test_a_worker_killed_in_mid_query_costs_only_time(client, tmp_path):
    marker, client_pid = tmp_path / "killed", os.getpid()

    def deadly_once(distances):
        if os.getpid() != client_pid and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return 1 / (1 + distances)

    model = KNeighborsClassifier(weights=deadly_once).fit(sharded(X), sharded(y, 55))
    before, later = holders(client, model), model.kneighbors()
    single = gpuknn.KNeighborsClassifier(weights=deadly_once).fit(X, y)
    assert_same_shares(model.predict_proba(sharded(X, 20)), single.predict_proba(X))
    assert marker.exists()
    assert holders(client, model) != before
    assert_array_equal(dask.compute(*later), single.kneighbors())


def test_a_retired_worker_hands_its_shards_on(client, cluster):
    model = KNeighborsClassifier().fit(sharded(X), y)
    predicted = model.predict(sharded(X, 10)).persist()
    single = gpuknn.KNeighborsClassifier().fit(X, y)
    try:
        cluster.scale(1)
        wait_until(lambda: len(client.nthreads()) == 1)
        assert_array_equal(predicted, single.predict(X))
        assert_array_equal(model.kneighbors(QUERIES), single.kneighbors(QUERIES))
    finally:
        cluster.scale(2)


def test_questions_asked_of_an_empty_cluster_wait_for_its_workers(client, cluster):
    model, single = KNeighborsClassifier().fit(sharded(X), y), gpuknn.KNeighborsClassifier()
    queries = sharded(QUERIES, 20)
    unknown_lengths = queries[queries[:, 0] == queries[:, 0]]
    try:
        cluster.scale(0)
        wait_until(lambda: not client.nthreads())
        lazy = [model.predict(each) for each in (queries, unknown_lengths, None)]
    finally:
        cluster.scale(2)
    for found, asked in zip(dask.compute(*lazy), (QUERIES, QUERIES, None), strict=True):
        assert_array_equal(found, single.fit(X, y).predict(asked))
