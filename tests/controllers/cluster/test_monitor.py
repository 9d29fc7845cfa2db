import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import attrs
import pytest

from reconcilekit import ForbiddenError, Manager, MergePatch, TransportError
from reconcilekit.tasks import in_background
from tests.controllers.cluster import karmada as k

pytestmark = pytest.mark.cluster(kinds=k.kinds(), garbage_collection=False)

FAILOVER = k.controller(failover=True)
DEAF = k.refusing(TransportError("no route"), resource="leases", verb="get")


@pytest.fixture
async def healthy(fleet):
    await fleet.join("healthy", "Push")


@pytest.mark.usefixtures("healthy")
async def test_a_silent_cluster_turns_unknown_then_is_tainted_and_recovers(cluster, fleet, start, wait):
    await fleet.join("a")
    await fleet.report("a", "True", type="Other")
    await fleet.renew("a")
    await start(FAILOVER)
    await wait(44)
    assert await fleet.ready("a") == "True"
    await wait(2)
    ready, other = (await fleet.get("a")).status.conditions
    assert (ready.status, ready.reason, other.status) == ("Unknown", "ClusterStatusUnknown", "True")
    assert cluster.clock.now() - ready.last_transition_time < 2 * k.SECOND
    await wait(258)
    assert await fleet.taints("a") == ["unreachable:NoSchedule"]
    await wait(2)
    assert await fleet.taints("a") == ["unreachable:NoSchedule", "unreachable:NoExecute"]
    cluster.calls.clear()
    await wait(100)
    assert [call for call in cluster.calls if call.verb != "watch"] == []
    await fleet.report("a", "True")
    await wait(5)
    assert await fleet.taints("a") == []


async def test_a_cluster_that_never_reported_has_the_startup_grace_from_its_creation(fleet, start, wait):
    await fleet.join("a", ready=None)
    await wait(30)
    await start(FAILOVER)
    await wait(29)
    assert await fleet.ready("a") is None
    await wait(7)
    assert (await fleet.get("a")).ready.reason == "ClusterStatusNeverUpdated"


@pytest.mark.parametrize("ready", [None, "True", "False"])
async def test_neither_a_renewing_agent_nor_a_push_cluster_is_declared_silent(fleet, start, wait, ready):
    await fleet.join("pull", ready=ready)
    await fleet.join("push", "Push", ready)
    async with fleet.renewing("pull"):
        await start(FAILOVER)
        await wait(200)
    assert [await fleet.ready("pull"), await fleet.ready("push")] == [ready, ready]


async def test_an_agent_whose_clock_is_hours_off_and_runs_backwards_is_heard(cluster, fleet, start, wait):
    await fleet.join("a")
    await start(FAILOVER)
    for hours in range(5):
        await fleet.renew("a", cluster.clock.now() - timedelta(hours=hours))
        await wait(30)
    assert await fleet.ready("a") == "True"


async def test_a_step_of_our_wall_clock_silences_nobody(cluster, fleet, start, wait):
    class Stepping:
        offset = timedelta(0)

        def now(self):
            return cluster.clock.now() + self.offset

    await fleet.join("a")
    await start(FAILOVER, clock=(clock := Stepping()))
    clock.offset = timedelta(hours=1)
    await wait(30)
    assert await fleet.ready("a") == "True"


@pytest.mark.parametrize(("condition", "outcome"), [("Ready", "True"), ("Other", "Unknown")])
async def test_of_the_status_only_ready_is_a_sign_of_life(fleet, start, wait, condition, outcome):
    await fleet.join("a")
    await start(FAILOVER)
    for number in range(4):
        await fleet.report("a", "True", type=condition, message=str(number))
        await wait(30)
    assert await fleet.ready("a") == outcome


async def test_a_restart_gives_a_whole_grace_period(cluster, fleet, start, wait):
    await fleet.join("a")
    await start(FAILOVER)
    await wait(39)
    await cluster.restart()
    await wait(39)
    assert await fleet.ready("a") == "True"


async def test_a_cluster_that_joins_again_inherits_no_timers(cluster, fleet, start, wait):
    member = await fleet.join("a", ready=None)
    await start(FAILOVER)
    await wait(56)
    await cluster.client.patch(member, MergePatch({"metadata": {"finalizers": None}}))
    await fleet.leave("a")
    await fleet.join("a", ready=None)
    await wait(55)
    assert await fleet.ready("a") is None


@pytest.mark.usefixtures("healthy")
async def test_not_ready_counts_from_the_transition_and_stays_until_its_replacement(fleet, start, wait):
    await fleet.join("a", "Push", "False")
    await start(FAILOVER)
    await wait(200)
    await fleet.report("a", "False", message="still")
    await wait(104)
    assert await fleet.taints("a", "NoExecute") == []
    await wait(2)
    (_, first) = (await fleet.get("a")).spec.taints
    await fleet.report("a", "Unknown")
    await wait(300)
    assert await fleet.taints("a", "NoExecute") == ["not-ready"]
    await wait(10)
    assert await fleet.taints("a", "NoExecute") == ["unreachable"]
    assert (await fleet.get("a")).spec.taints[-1].time_added > first.time_added


async def test_without_failover_nothing_is_added_but_recovery_still_lifts(fleet, start, wait):
    taints = [{"key": k.UNREACHABLE, "effect": "NoExecute"}]
    await fleet.join("a", "Push", "False", taints=taints)
    await start(k.controller())
    await wait(400)
    assert await fleet.taints("a", "NoExecute") == ["unreachable"]
    await fleet.report("a", "True")
    await fleet.join("b")
    await wait(400)
    assert [await fleet.taints(name, "NoExecute") for name in "ab"] == [[], []]


@pytest.mark.usefixtures("healthy")
async def test_a_stalled_lease_watch_is_not_taken_for_silence(cluster, fleet, start, wait):
    async def stall(call):
        if call.verb == "watch" and call.resource.startswith("leases"):
            await asyncio.Future()

    await fleet.join("alive")
    await fleet.join("dead")
    await fleet.renew("dead")
    async with fleet.renewing("alive"):
        with cluster.intercept(stall):
            await start(FAILOVER)
            await wait(400)
    assert (await fleet.ready("alive"), await fleet.taints("alive")) == ("True", [])
    assert await fleet.taints("dead", "NoExecute") == ["unreachable"]


@pytest.mark.parametrize("hangs", [False, True])
async def test_silence_does_not_count_while_the_lease_cannot_be_read(cluster, fleet, start, wait, hangs):
    async def hang(call):
        if call.verb == "get" and call.resource.startswith("leases"):
            await asyncio.Future()

    await fleet.join("a")
    await start(FAILOVER)
    with cluster.intercept(hang if hangs else DEAF):
        await wait(401)
    await wait(40)
    assert await fleet.ready("a") == "True"
    await wait(20)
    assert await fleet.ready("a") == "Unknown"


@pytest.mark.usefixtures("healthy")
async def test_the_evicting_taint_needs_a_lease_that_was_read_too(cluster, fleet, start, wait):
    await fleet.join("a")
    await start(FAILOVER)
    await wait(101)
    cluster.calls.clear()
    with cluster.intercept(DEAF):
        await wait(300)
    assert sum(call.verb == "get" for call in cluster.calls) == len(range(305, 401, 5))
    await wait(300)
    assert await fleet.taints("a", "NoExecute") == []
    await wait(10)
    assert await fleet.taints("a", "NoExecute") == ["unreachable"]


async def test_a_failed_write_gets_five_attempts_a_round_from_fresh_reads(cluster, fleet, start, wait):
    await fleet.join("a")
    await start(FAILOVER)
    cluster.calls.clear()
    with cluster.intercept(k.refusing(ForbiddenError("no"), resource="clusters")):
        await wait(46)
    verbs = [call.verb for call in cluster.calls if call.resource.startswith("clusters.")]
    assert verbs == ["patch", *["get", "patch"] * 4]
    await wait(5)
    assert await fleet.ready("a") == "Unknown"


async def test_a_report_that_races_the_verdict_wins(cluster, fleet, start, wait):
    async def race(call):
        if call.subresource == "status":
            await fleet.report("a", "True", message="back")

    await fleet.join("a")
    await start(FAILOVER)
    with cluster.intercept(race):
        await wait(50)
    assert [call.status for call in cluster.writes if call.subresource] == [409]
    assert await fleet.ready("a") == "True"


@pytest.mark.usefixtures("healthy")
async def test_one_hanging_request_holds_up_no_other_cluster(cluster, fleet, start, wait):
    async def hang(call):
        if call.subresource == "status" and call.key.name == "a":
            await asyncio.Future()

    for name in "ab":
        await fleet.join(name)
    await start(FAILOVER)
    with cluster.intercept(hang):
        await wait(306)
    assert await fleet.taints("b", "NoExecute") == ["unreachable"]


@pytest.mark.parametrize(("hold", "expected"), [(True, []), (False, ["unreachable"])])
async def test_a_fleet_of_one_is_held_unless_told_otherwise(fleet, start, wait, hold, expected):
    await fleet.join("a")
    await start(k.controller(failover=True, hold_on_total_outage=hold))
    await wait(400)
    assert await fleet.taints("a", "NoExecute") == expected


async def test_a_total_outage_lifts_failover_and_its_end_restarts_the_timeouts(fleet, start, wait, caplog):
    caplog.set_level("INFO", "reconcilekit.controllers")
    await fleet.join("a", taints=[k.BROKEN])
    for name in ("b", "leaving"):
        await fleet.join(name, "Push")
    await start(FAILOVER)
    await fleet.leave("leaving")
    await wait(306)
    assert await fleet.taints("a", "NoExecute") == ["broken", "unreachable"]
    await fleet.report("b", "False")
    await wait(600)
    assert await fleet.taints("a") == ["broken:NoExecute", "unreachable:NoSchedule"]
    assert await fleet.taints("b") == ["not-ready:NoSchedule"]
    assert await fleet.taints("leaving") == ["terminating:NoExecute"]
    await fleet.report("b", "True")
    await wait(300)
    assert await fleet.taints("a", "NoExecute") == ["broken"]
    await wait(10)
    assert await fleet.taints("a", "NoExecute") == ["broken", "unreachable"]
    assert (caplog.text.count("failover is on hold"), caplog.text.count("outage is over")) == (1, 1)


async def test_agents_that_fall_silent_together_lose_nothing_even_without_a_timeout(fleet, start, wait):
    for name in "abc":
        await fleet.join(name)
    await fleet.bind("web", *"abc")
    await start(k.controller(failover=True, failover_eviction_timeout=timedelta(0)))
    await start(k.taint_manager())
    await wait(100)
    assert [await fleet.ready(name) for name in "abc"] == ["Unknown"] * 3
    assert not any("NoExecute" in event.message for event in await fleet.events("TaintClusterSucceed"))
    assert [await fleet.placed_on(name) for name in "abc"] == [["web"]] * 3


@attrs.define
class Network:
    """While it is down, requests fail and open watches carry nothing."""

    inner: object
    up: asyncio.Event = attrs.Factory(asyncio.Event)
    host: str = "memory"

    async def request(self, request):
        if not self.up.is_set():
            raise TransportError("no route")
        return await self.inner.request(request)

    @asynccontextmanager
    async def stream(self, request):
        await self.up.wait()
        async with self.inner.stream(request) as stream:

            async def chunks():
                async for chunk in stream.chunks:
                    await self.up.wait()
                    yield chunk

            yield attrs.evolve(stream, chunks=chunks())


async def test_an_hour_without_a_network_evicts_nothing(cluster, fleet, wait):
    await fleet.join("healthy", "Push")
    for name in "abc":
        await fleet.join(name)
        await fleet.bind(f"on-{name}", name)
    network = Network(cluster.transport)
    network.up.set()
    k.both(manager := Manager(network, clock=cluster.clock))
    async with in_background(manager.run):
        async with fleet.renewing(*"abc"):
            await wait(60)
        cluster.calls.clear()
        network.up.clear()
        await wait(3600)
        network.up.set()
        await wait(30)
        async with fleet.renewing(*"abc"):
            await wait(400)
        assert cluster.writes == []
        await wait(330)
        assert [await fleet.placed_on(name) for name in "abc"] == [[]] * 3, "real silence still counts"
