"""Leader election at its default timings, under virtual time."""

import asyncio
import contextvars
import re
import socket
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from reconcilekit import ConfigError, ConflictError, LeaderElection, Manager, MergePatch, ObjectMeta
from reconcilekit.api.coordination.v1 import Lease, LeaseSpec
from reconcilekit.api.core.v1 import ConfigMap, Event
from reconcilekit.cache import CacheSyncError
from reconcilekit.client import ConnectError, ForbiddenError, TooManyRequestsError
from reconcilekit.runtime import LeadershipLostError, ShutdownTimeoutError
from tests.support.kinds import KINDS, Gadget, config_map, gadget, key
from tests.support.observing import logged, now, seconds

pytestmark = pytest.mark.cluster(kinds=KINDS)


def election(**options):
    return LeaderElection(name="lock", namespace="default", **options)


def candidate(cluster, **options):
    return Manager(cluster.transport, leader_election=election(**options), clock=cluster.clock)


async def held(cluster):
    return (await cluster.client.get(Lease, key("lock"))).spec


def on_leases(action):
    return lambda call: action(call) if call.resource.startswith("leases") else None


def unreachable(call):
    raise ConnectError("unreachable")


@pytest.mark.parametrize(
    "options", [{"lease_duration": seconds(10)}, {"retry_period": seconds(9)}, {"retry_period": seconds(0)}]
)
def test_timings_that_could_give_two_leaders_are_refused(options):
    with pytest.raises(ValueError, match="leader election needs"):
        election(**options)


async def test_outside_a_cluster_the_namespace_is_required(cluster):
    with pytest.raises(ConfigError, match="--leader-election-namespace"):
        await Manager(cluster.transport, leader_election=LeaderElection(name="lock")).run()


async def test_the_leader_creates_the_lease_and_renews_it_with_one_put_that_moves_one_field(cluster):
    async with candidate(cluster).running() as manager:
        await manager.elected.wait()
        first = await held(cluster)
        cluster.calls.clear()
        await asyncio.sleep(5)
        assert [call.verb for call in cluster.calls if call.resource != "events"] == ["update", "update"]
        assert (await held(cluster)).to_dict() == first.to_dict() | {
            "renewTime": "2030-01-01T00:00:14.000000Z"
        }
        assert manager.registry.get_sample_value("leader_election_master_status", {"name": "lock"}) == 1
    assert re.fullmatch(re.escape(socket.gethostname()) + "_[-0-9a-f]{36}", first.holder_identity)
    assert (first.lease_duration_seconds, first.lease_transitions) == (15, 0)
    assert (await held(cluster)).holder_identity == first.holder_identity
    assert [(e.type, e.reason, e.message) for e in await cluster.client.list(Event)] == [
        ("Normal", "LeaderElection", f"{first.holder_identity} {news}")
        for news in ("became leader", "stopped leading")
    ]


@pytest.mark.parametrize("year", [1999, 2099])
async def test_a_newcomer_waits_the_records_own_duration_whatever_its_timestamps_say(cluster, year):
    spec = LeaseSpec(
        holder_identity="go", lease_duration_seconds=40, renew_time=datetime(year, 1, 1, tzinfo=UTC)
    )
    await cluster.client.create(Lease(metadata=ObjectMeta(name="lock", namespace="default"), spec=spec))
    began = now()
    async with candidate(cluster).running() as manager:
        await manager.elected.wait()
    assert 40 <= now() - began <= 44.4
    assert (await held(cluster)).lease_transitions == 1


@pytest.mark.parametrize(("release", "least", "most"), [(True, 0, 4.4), (False, 13, 23.8)])
async def test_one_of_many_leads_and_the_next_follows_a_release_at_once(cluster, release, least, most):
    managers = [await cluster.start(id, leader_election=election(release_on_stop=release)) for _ in range(4)]
    await cluster.advance(seconds(300))
    (leader,) = (manager for manager in managers if manager.elected.is_set())
    await cluster.stop(leader)
    stopped, spec = now(), await held(cluster)
    assert (spec.holder_identity == "", spec.lease_duration_seconds) == (release, 1 if release else 15)
    while sum(manager.elected.is_set() for manager in managers) < 2:
        await asyncio.sleep(0.01)
    assert least <= now() - stopped <= most + 0.01
    await cluster.advance(seconds(300))
    assert (
        sum(manager.elected.is_set() for manager in managers),
        (await held(cluster)).lease_transitions,
    ) == (2, 1)


@pytest.mark.parametrize("fault", [unreachable, lambda call: asyncio.Future()])
async def test_without_a_renewal_the_manager_ends_at_the_deadline_with_no_grace(cluster, fault):
    async def slow_to_stop():
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(20)

    manager = candidate(cluster, release_on_stop=True)
    manager.add(slow_to_stop)
    running = asyncio.create_task(manager.run())
    await manager.elected.wait()
    began = now()
    with (
        cluster.intercept(on_leases(fault)),
        pytest.raises(LeadershipLostError, match="not renewed within 0:00:10"),
    ):
        await running
    assert 10 <= now() - began <= 11.01
    assert (await held(cluster)).holder_identity
    with pytest.raises(LeadershipLostError):
        await manager.client.create(config_map())


async def test_a_short_outage_and_a_foreign_edit_cost_nothing(cluster):
    async with candidate(cluster).running() as manager:
        await manager.elected.wait()
        with cluster.intercept(on_leases(unreachable)):
            await asyncio.sleep(7)
        await cluster.client.patch(
            await cluster.client.get(Lease, key("lock")), MergePatch({"metadata": {"labels": {"a": "b"}}})
        )
        await asyncio.sleep(60)
        assert (await held(cluster)).lease_transitions == 0


async def test_a_leader_that_finds_another_holder_ends_at_once(cluster):
    with pytest.raises(LeadershipLostError, match="now held by usurper"):  # noqa: PT012
        async with candidate(cluster).running() as manager:
            await manager.elected.wait()
            lease = await cluster.client.get(Lease, key("lock"))
            await cluster.client.patch(lease, MergePatch({"spec": {"holderIdentity": "usurper"}}))
            await asyncio.sleep(2.1)


async def test_renewal_goes_on_during_a_slow_stop_and_the_release_retries_a_conflict(cluster):
    conflicts = []

    async def slow_to_stop():
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(25)
            conflicts.append(ConflictError("once"))

    def conflict_once(call):
        if call.verb == "update" and conflicts:
            raise conflicts.pop()

    manager = candidate(cluster, release_on_stop=True)
    manager.add(slow_to_stop)
    with cluster.intercept(conflict_once):
        async with manager.running():
            await manager.elected.wait()
            await asyncio.sleep(0.5)
    assert ((await held(cluster)).holder_identity, conflicts) == ("", [])


async def test_a_release_leaves_a_successors_lease_alone(cluster):
    async with candidate(cluster, release_on_stop=True).running() as manager:
        await manager.elected.wait()
        lease = await cluster.client.get(Lease, key("lock"))
        await cluster.client.patch(lease, MergePatch({"spec": {"holderIdentity": "successor"}}))
    assert (await held(cluster)).holder_identity == "successor"


async def test_a_standby_runs_only_what_opts_out_and_a_warm_one_fills_its_queue(cluster):
    ran = []

    def setup(manager):
        for name, options in (
            ("cold", {}),
            ("warm", {"warm_up": True}),
            ("free", {"needs_leadership": False}),
        ):

            async def reconcile(request, name=name):
                ran.append(name)

            manager.controller(Gadget, name=name).complete(reconcile, **options)

    await cluster.client.create(gadget())
    async with candidate(cluster, release_on_stop=True).running() as leader:
        await leader.elected.wait()
        standby = await cluster.start(setup, leader_election=election())
        await cluster.advance(seconds(60))
        queued = {state.name: len(state.queued) for state in standby.snapshot().controllers}
        assert (ran, queued) == (["free"], {"cold": 0, "warm": 1, "free": 0})
        standby.check_synced()
    await cluster.advance(seconds(5))
    assert sorted(ran) == ["cold", "free", "warm"]


async def test_a_warm_standby_does_not_pile_up_the_keys_of_vanished_objects(cluster):
    ran = []

    async def reconcile(request):
        ran.append(request.key.name)

    def setup(manager):
        manager.controller(Gadget).complete(reconcile, warm_up=True).enqueue(key("by-hand"))

    slow = {"lease_duration": seconds(300), "renew_deadline": seconds(200), "retry_period": seconds(60)}
    async with candidate(cluster, release_on_stop=True, **slow).running() as leader:
        await leader.elected.wait()
        await cluster.start(setup, leader_election=election(**slow))
        await cluster.client.create(gadget("stays"))
        await cluster.client.delete(await cluster.client.create(gadget("goes")))
        await cluster.advance(seconds(3700))
    await cluster.advance(seconds(200))
    assert sorted(ran) == ["by-hand", "stays"]


async def test_a_manager_names_the_lease_that_it_competes_for(cluster):
    assert Manager(cluster.transport).leader_lease is None
    async with candidate(cluster).running() as manager:
        assert manager.leader_lease == key("lock")


async def test_a_replica_that_creates_a_deleted_lease_does_not_work_beside_its_former_holder(cluster):
    old = candidate(cluster)
    context = contextvars.copy_context()
    context.run((is_old := contextvars.ContextVar("is_old", default=False)).set, True)
    leading = asyncio.create_task(old.run(), context=context)
    await old.elected.wait()
    await cluster.client.delete(await cluster.client.get(Lease, key("lock")))
    with cluster.intercept(on_leases(lambda call: unreachable(call) if is_old.get() else None)):
        async with candidate(cluster).running() as new:
            await new.elected.wait()
            assert isinstance(leading.exception(), LeadershipLostError)


async def test_the_renew_deadline_counts_from_before_a_slow_renewal_was_sent(cluster):
    sent = []

    async def slow_once(call):
        if sent:
            unreachable(call)
        sent.append(now())
        await asyncio.sleep(4)

    running = asyncio.create_task((manager := candidate(cluster)).run())
    await manager.elected.wait()
    with cluster.intercept(on_leases(slow_once)), pytest.raises(LeadershipLostError):
        await running
    assert now() - sent[0] == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("unwinding", [5, 500])
async def test_the_lease_is_never_released_while_a_reconcile_runs(cluster, unwinding):
    holders, began, may_end = [], asyncio.Event(), asyncio.Event()

    async def reconcile(request):
        began.set()
        try:
            await asyncio.Future()
        finally:
            for _ in range(unwinding):
                with suppress(asyncio.CancelledError, TimeoutError):
                    await asyncio.wait_for(may_end.wait(), 1)
                    break
                holders.append((await held(cluster)).holder_identity)

    await cluster.client.create(gadget())
    manager = candidate(cluster, release_on_stop=True)
    manager.controller(Gadget).complete(reconcile)
    with suppress(ShutdownTimeoutError):
        async with manager.running():
            await began.wait()
    await asyncio.sleep(3)
    may_end.set()
    await asyncio.sleep(1)
    assert len(holders) >= 5
    assert all(holders)
    assert bool((await held(cluster)).holder_identity) == (unwinding == 500)


async def test_a_throttled_leader_says_so_and_does_not_sleep_past_its_deadline(cluster):
    def throttle(call):
        raise TooManyRequestsError("try again later", retry_after=seconds(60))

    running = asyncio.create_task((manager := candidate(cluster)).run())
    await manager.elected.wait()
    with cluster.intercept(on_leases(throttle)):
        await asyncio.sleep(4)
    await asyncio.sleep(20)
    assert not running.done()
    with cluster.intercept(on_leases(throttle)), pytest.raises(LeadershipLostError, match="throttles"):
        await running


async def test_a_standby_logs_each_outage_of_its_lease(cluster, caplog):
    spec = LeaseSpec(holder_identity="other", lease_duration_seconds=3600)
    await cluster.client.create(Lease(metadata=ObjectMeta(name="lock", namespace="default"), spec=spec))
    async with candidate(cluster).running():
        for _ in range(2):
            with cluster.intercept(on_leases(unreachable)):
                await asyncio.sleep(20)
            await asyncio.sleep(20)
    assert len(logged(caplog, "could not reach the Lease")) == 2


async def test_a_new_leader_that_cannot_list_a_cached_kind_is_not_ready(cluster):
    def forbid(call):
        if call.resource == "configmaps":
            raise ForbiddenError("configmaps is forbidden")

    standby = candidate(cluster)
    standby.cache.informer(ConfigMap)
    spec = LeaseSpec(holder_identity="other", lease_duration_seconds=20)
    await cluster.client.create(Lease(metadata=ObjectMeta(name="lock", namespace="default"), spec=spec))
    async with standby.running():
        await asyncio.sleep(5)
        with cluster.intercept(forbid):
            await asyncio.sleep(30)
            with pytest.raises(CacheSyncError, match="configmaps is forbidden"):
                standby.check_synced()
        await standby.elected.wait()
        standby.check_synced()
