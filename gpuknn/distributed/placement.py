"""Where shards live: spread evenly at first, and never copied to where a query happens to be."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from distributed import Client, SchedulerPlugin, futures_of

_SHARD_PREFIX = "gpuknn-shard-"


def shard_key() -> str:
    return _SHARD_PREFIX + uuid4().hex


def _is_shard(task: Any) -> bool:
    return isinstance(task.key, str) and task.key.startswith(_SHARD_PREFIX)


def current_client() -> Client | None:
    """The client that `dask.compute` would use, if any."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def task_slots() -> int:
    """How many tasks can run at once. A cluster with no worker yet counts as this machine."""
    client = current_client()
    return (sum(client.nthreads().values()) if client else 0) or CPU_COUNT


def lanes(shards: Sequence[Delayed]) -> list[list[int]]:
    """The numbers of the persisted `shards`, shared out among the threads of their workers."""
    client, held = current_client(), defaultdict(list)
    holders, threads = (
        (client.who_has(futures_of(shards)), client.nthreads()) if client else ({}, {})
    )
    for number, shard in enumerate(shards):
        held[min(holders.get(shard.key, ()), default=None)].append(number)
    steps = {worker: threads.get(worker, CPU_COUNT) for worker in held}
    return [
        numbers[first :: steps[worker]]
        for worker, numbers in held.items()
        for first in range(min(steps[worker], len(numbers)))
    ]


class StayWithShards(SchedulerPlugin):
    """Has the scheduler run each task that reads a shard on the worker that holds it.

    Left alone, Dask copies a shard to any worker with a shorter queue, unaware that it must be
    prepared again there. Annotations would say the same, but array optimisation drops them.
    """

    name = "gpuknn-stay-with-shards"
    idempotent = True

    def start(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        task = self.scheduler.tasks[key]
        if finish == "memory" and _is_shard(task):
            for reader in task.waiters or ():
                self._pin(reader, task)
        elif finish in ("waiting", "processing"):
            shard = next(filter(_is_shard, task.dependencies), None)
            if shard is not None and finish == "waiting":
                self._pin(task, shard)
            if shard is not None or _is_shard(task):
                # Loose until assigned, so that no task waits for a worker that has gone; strict
                # from then on, so that none is stolen.
                task.loose_restrictions = finish == "waiting"

    @staticmethod
    def _pin(reader: Any, shard: Any) -> None:
        reader.worker_restrictions = {worker.address for worker in shard.who_has or ()}


def persist_evenly(
    shards: Sequence[Delayed], sources: Sequence[Delayed], lengths: Sequence[int]
) -> list[Delayed]:
    """Start building `shards`, each beside its persisted source unless that worker has enough."""
    client = current_client()
    if client is None:
        return list(dask.persist(*shards))
    client.register_plugin(StayWithShards())
    holders, threads = client.who_has(futures_of(sources)), client.nthreads()
    if not threads:
        return client.persist(list(shards))
    rows_per_thread = sum(lengths) / sum(threads.values())
    room = {worker: count * rows_per_thread for worker, count in threads.items()}
    assigned = defaultdict(list)
    for number in sorted(range(len(shards)), key=lambda number: -lengths[number]):
        near = (
            w for w in holders.get(sources[number].key, ()) if room.get(w, 0) >= lengths[number]
        )
        worker = next(near, None) or max(room, key=room.__getitem__)
        room[worker] -= lengths[number]
        assigned[worker].append(shards[number])
    started = {
        shard.key: shard
        for worker, own in assigned.items()
        for shard in client.persist(own, workers=[worker], allow_other_workers=True)
    }
    return [started[shard.key] for shard in shards]
