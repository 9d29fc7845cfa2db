"""Clusters that come and go, without a controller package."""

from contextlib import nullcontext

import pytest

from reconcilekit import Config, ObjectKey, ObjectMeta, TransportError
from reconcilekit.api.core.v1 import Node
from reconcilekit.runtime import ClusterNotConnectedError, RemoteClusters
from reconcilekit.testing import in_memory_cluster
from tests.support.observing import seconds

KEY = ObjectKey(name="far")


async def test_a_connection_and_its_watches_come_back_after_an_outage_and_end_on_request(cluster):
    woken, loads, outage = [], [], []

    class InMemory(RemoteClusters):
        def open_transport(self, key, config):
            return nullcontext(far.transport)

    async def load_config():
        loads.append(1)
        return Config()

    async def reconcile(request):
        woken.append(request.key.name)

    async def unless_down(request):
        if outage:
            raise TransportError("no route")
        return await send(request)

    def setup(manager):
        nonlocal remotes
        remotes = InMemory(manager)
        manager.add(remotes.run)
        controller = manager.controller(name="far").source(remotes.source()).complete(reconcile)
        remotes.on_connect(KEY, "nodes", lambda connected: controller.watch(Node, cache=connected.cache))

    async with in_memory_cluster(name="far", clock=cluster.clock) as far:
        remotes, send, far.transport.request = None, far.transport.request, unless_down
        await cluster.start(setup)
        for _ in range(2):
            remotes.connect(KEY, load_config)
            await cluster.advance(seconds(1))
        assert (woken, len(loads), await remotes.get(KEY).client.list(Node)) == (["far"], 1, [])

        outage.append(1)
        await cluster.advance(seconds(60))
        assert not remotes.health(KEY).is_connected
        outage.clear()
        await far.client.create(Node(metadata=ObjectMeta(name="node")))
        await cluster.advance(seconds(60))
        assert (remotes.health(KEY).failing_since, "node" in woken) == (None, True)

        before = len(loads)
        remotes.connect(KEY, load_config, revision="rotated")
        await cluster.advance(seconds(1))
        assert (len(loads), remotes.health(KEY).is_connected) == (before + 1, True)

        remotes.disconnect(KEY)
        with pytest.raises(ClusterNotConnectedError, match="far"):
            remotes.get(KEY)
