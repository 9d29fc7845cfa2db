"""The limit holds through crashes, lost replies and caches that lag."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import attrs
import pytest

from reconcilekit import Client, LeaderElection, Manager, MergePatch, ObjectKey, Request
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import Node
from reconcilekit.api.events.v1 import Event
from reconcilekit.client import ConnectionLostError, GatewayTimeoutError
from reconcilekit.controllers.maintenance import NodeReconciler, load_config
from reconcilekit.controllers.maintenance.writes import NodeWriter
from reconcilekit.testing import Finding
from tests.controllers.maintenance.rolling import explore_rolling_reboot
from tests.controllers.maintenance.world import (
    MAINTAINED,
    OPERATIONAL,
    STATE,
    document,
    go,
    instance,
    labels_of,
    node,
    operator,
)

ONE_AT_A_TIME = document(
    {"name": "default", "operational": {"transitions": [go("room", MAINTAINED)]}},
    check=[instance("maxMaintenance", "room", max=1)],
)


def test_no_fault_breaks_the_limit_or_the_rolling_reboot():
    assert (
        len(explore_rolling_reboot(nodes=2, limit=1, max_single_faults=40, combinations=5).fault_points) > 50
    )


def test_exploration_notices_when_a_lost_reply_is_not_followed_up(monkeypatch):
    async def nothing(self):
        pass

    monkeypatch.setattr(NodeWriter, "catch_up", nothing)
    with pytest.raises(Finding, match="within_the_limit"):
        explore_rolling_reboot(nodes=2, limit=1, faults=["lose", "hold"], combinations=0)


class LosingOneReply:
    def __init__(self, transport):
        self.host, self.stream, self._transport, self._lost = (
            transport.host,
            transport.stream,
            transport,
            False,
        )

    async def request(self, request):
        reply = await self._transport.request(request)
        if request.method == "PATCH" and not self._lost:
            self._lost = True
            raise ConnectionLostError("cut")
        return reply


async def test_a_transition_whose_reply_was_lost_is_still_announced_once(cluster):
    await cluster.client.create(node())
    manager = await cluster.start(lambda manager: None)
    client = Client(LosingOneReply(cluster.transport))
    reconciler = NodeReconciler(client, load_config(ONE_AT_A_TIME), recorder=manager.event_recorder())
    for _ in range(3):
        await reconciler.reconcile(Request(ObjectKey(name="n")))
    await cluster.advance(timedelta(seconds=1))
    assert [one.reason for one in await cluster.client.list(Event)] == ["ChangedMaintenanceState"]


class StaleWatches:
    """Lists are answered, but no watch delivers anything."""

    def __init__(self, transport):
        self.host, self.request, self._transport = transport.host, transport.request, transport

    @asynccontextmanager
    async def stream(self, request):
        async with self._transport.stream(request) as reply:
            yield attrs.evolve(reply, chunks=self._silence())

    async def _silence(self):
        yield await asyncio.Future()


async def test_a_new_leader_counts_the_last_write_of_the_old_one_although_its_cache_lags(cluster):
    await cluster.client.create(node("a"))
    taken = await cluster.client.create(node("b"))
    spec = {"holderIdentity": "old", "leaseDurationSeconds": 15}
    await cluster.client.create(
        Lease.from_dict({"metadata": {"name": "lock", "namespace": "default"}, "spec": spec})
    )
    election = LeaderElection(name="lock", namespace="default")
    manager = Manager(StaleWatches(cluster.transport), leader_election=election, clock=cluster.clock)
    operator(ONE_AT_A_TIME)(manager)
    async with manager.running():
        await manager.client.list(Node)
        entered = node("b", profile="default", state=MAINTAINED).to_dict()["metadata"]
        await cluster.client.patch(taken, MergePatch({"metadata": entered}))
        await manager.elected.wait()
        await asyncio.sleep(1)
    assert [(await labels_of(cluster, name))[STATE] for name in "ab"] == [OPERATIONAL, MAINTAINED]


async def test_a_write_that_lands_after_it_timed_out_is_counted(cluster):
    def time_out(call):
        if call.verb == "patch" and call.resource == "nodes":
            raise GatewayTimeoutError("may still be processed")

    late = await cluster.client.create(node("a"))
    await cluster.client.create(node("b"))
    manager = Manager(StaleWatches(cluster.transport), clock=cluster.clock)
    reconciler = NodeReconciler(manager.client, load_config(ONE_AT_A_TIME))
    reconciler.setup_with_manager(manager)
    async with manager.running():
        with cluster.intercept(time_out):
            await asyncio.sleep(1)
            await reconciler.reconcile(Request(ObjectKey(name="b")))
        entered = node("a", profile="default", state=MAINTAINED).to_dict()["metadata"]
        await cluster.client.patch(late, MergePatch({"metadata": entered}))
        await reconciler.reconcile(Request(ObjectKey(name="b")))
    assert [(await labels_of(cluster, name))[STATE] for name in "ab"] == [MAINTAINED, OPERATIONAL]


@pytest.mark.parametrize("lands", [True, False])
async def test_a_write_that_may_still_land_holds_its_place_for_a_minute(cluster, lands):
    def time_out(call):
        if call.verb == "patch" and call.resource == "nodes":
            raise GatewayTimeoutError("may still be processed")

    late = await cluster.client.create(node("a"))
    await cluster.client.create(node("b"))
    reconciler = NodeReconciler(Client(cluster.transport), load_config(ONE_AT_A_TIME), clock=cluster.clock)
    with cluster.intercept(time_out):
        await reconciler.reconcile(Request(ObjectKey(name="a")))
    await reconciler.reconcile(Request(ObjectKey(name="b")))
    assert (await labels_of(cluster, "b"))[STATE] == OPERATIONAL
    if lands:
        entered = node("a", profile="default", state=MAINTAINED).to_dict()["metadata"]
        await cluster.client.patch(late, MergePatch({"metadata": entered}))
    await cluster.advance(timedelta(seconds=61))
    await reconciler.reconcile(Request(ObjectKey(name="b")))
    assert (await labels_of(cluster, "b"))[STATE] == (OPERATIONAL if lands else MAINTAINED)


async def test_a_node_is_not_kept_out_by_its_own_write_that_timed_out(cluster):
    def time_out(call):
        if call.verb == "patch":
            raise GatewayTimeoutError("may still be processed")

    await cluster.client.create(node())
    reconciler = NodeReconciler(Client(cluster.transport), load_config(ONE_AT_A_TIME), clock=cluster.clock)
    with cluster.intercept(time_out):
        await reconciler.reconcile(Request(ObjectKey(name="n")))
    await reconciler.reconcile(Request(ObjectKey(name="n")))
    assert (await labels_of(cluster))[STATE] == MAINTAINED
