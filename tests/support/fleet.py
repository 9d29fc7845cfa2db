"""Replicas in one process, which note any overlap on a key and any stale read."""

import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager

from reconcilekit import LeaderElection, Manager, MergePatch
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.client import ConnectError
from reconcilekit.runtime import LeadershipLostError
from tests.support.kinds import Gadget, gadget

ELECTION = LeaderElection(name="lock", namespace="default", release_on_stop=True)


class Line:
    """One replica's connection, which can be cut, and whose watches can fall silent."""

    host = "line"

    def __init__(self, inner):
        self._inner, self.is_cut, self.is_deaf = inner, False, False

    async def request(self, request):
        if self.is_cut:
            raise ConnectError("cut")
        return await self._inner.request(request)

    @asynccontextmanager
    async def stream(self, request):
        if self.is_deaf:
            await asyncio.Future()
        async with self._inner.stream(request) as stream:
            yield stream


class Replica:
    def __init__(self, fleet, *, shards, sharded=True, deaf=False):
        self.fleet, self.line, self.reconciled = fleet, Line(fleet.cluster.transport), Counter()
        self.line.is_deaf = deaf
        seed = random.Random(len(fleet.all))
        self.manager = Manager(
            self.line, leader_election=ELECTION, shards=shards, clock=fleet.cluster.clock, random=seed
        )
        self.manager.controller(Gadget).complete(self, workers=4, sharded=sharded, warm_up=True)
        self.task = asyncio.create_task(self.manager.run())

    async def reconcile(self, request):
        fleet, client = self.fleet, self.manager.client
        if request.key in fleet.running:
            fleet.faults.append(f"two replicas run {request.key}")
        fleet.running.add(request.key)
        try:
            obj = await client.get(Gadget, request.key)
            if (obj.status.replicas or 0) < fleet.written.get(obj.key, 0):
                fleet.faults.append(f"{obj.key} was read as older than its last write")
            self.reconciled[obj.key] += 1
            if obj.status.replicas != obj.spec.replicas:
                await asyncio.sleep(fleet.work_takes)
                obj.status.replicas = obj.spec.replicas
                await client.patch_status(obj)
                fleet.written[obj.key] = obj.status.replicas
        finally:
            fleet.running.discard(request.key)

    @property
    def shards(self):
        return self.manager.snapshot().shards

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


class Fleet:
    def __init__(self, cluster):
        self.cluster, self.all, self.work_takes = cluster, [], 3
        self.running, self.written, self.faults = set(), {}, []

    def add(self, shards=16, **options):
        self.all.append(Replica(self, shards=shards, **options))
        return self.all[-1]

    @property
    def living(self):
        return [replica for replica in self.all if not replica.task.done()]

    @property
    def connected(self):
        return [replica for replica in self.living if not replica.line.is_cut]

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for replica in self.living:
            await replica.stop()
        await asyncio.gather(*(replica.task for replica in self.all), return_exceptions=True)
        assert self.faults == []

    async def populate(self, count):
        for number in range(count):
            await self.cluster.client.create(gadget(f"g{number}", replicas=1))

    async def unfinished(self):
        return [
            obj.key
            for obj in await self.cluster.client.list(Gadget)
            if obj.status.replicas != obj.spec.replicas
        ]


async def come_and_go(fleet, *, replicas, shards, steps):
    """Replace one replica at each step, by a stop or a cut, and check that the fleet ends even and complete."""
    cluster = fleet.cluster
    chance = random.Random(0)
    await fleet.populate(60)
    for _ in range(replicas):
        fleet.add(shards)
    for step in range(2, steps + 2):
        for number in chance.sample(range(60), 20):
            await cluster.client.patch(gadget(f"g{number}"), MergePatch({"spec": {"replicas": step}}))
        await asyncio.sleep(chance.uniform(1, 8))
        victim = chance.choice(fleet.connected)
        if step % 2:
            await victim.stop()
        else:
            victim.line.is_cut = True
        fleet.add(shards)
    await asyncio.sleep(60)
    assert await fleet.unfinished() == []
    held = [replica.shards for replica in fleet.connected]
    assert sorted(shard for some in held for shard in some) == list(range(shards))
    assert (len(held), max(map(len, held)) - min(map(len, held))) == (replicas, int(shards % replicas > 0))
    errors = [one.task.exception() for one in fleet.all if one.task.done() and not one.task.cancelled()]
    assert {type(error) for error in errors} == {LeadershipLostError}
    assert len(await cluster.client.list(Lease)) == 1 + shards + replicas
