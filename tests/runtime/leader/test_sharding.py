"""Replicas that share the keys of one controller, under virtual time."""

import asyncio

import pytest

from reconcilekit import ConfigError, Manager, MergePatch
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.cache import CacheSyncError
from reconcilekit.client import ForbiddenError
from tests.support.fleet import ELECTION, Fleet, come_and_go
from tests.support.kinds import KINDS, Gadget, gadget, key
from tests.support.observing import seconds

pytestmark = pytest.mark.cluster(kinds=KINDS)


@pytest.fixture
async def fleet(cluster):
    async with Fleet(cluster) as fleet:
        yield fleet


@pytest.mark.parametrize(("replicas", "shards"), [(4, 16), (6, 4)])
async def test_replicas_come_and_go_and_no_key_is_run_twice_or_missed(fleet, replicas, shards):
    await come_and_go(fleet, replicas=replicas, shards=shards, steps=12)


async def test_a_shard_is_kept_until_its_running_reconcile_has_ended(fleet):
    fleet.work_takes = 300
    await fleet.populate(4)
    first = fleet.add(2)
    await asyncio.sleep(10)
    second = fleet.add(2)
    await asyncio.sleep(280)
    assert (len(first.shards), second.shards) == (1, [])
    await asyncio.sleep(30)
    assert (len(second.shards), await fleet.unfinished()) == (1, [])


@pytest.mark.parametrize("shards", [None, 1])
async def test_a_successor_whose_watch_lags_never_acts_on_less_than_the_last_holder_wrote(fleet, shards):
    first = fleet.add(shards)
    await fleet.populate(1)
    await asyncio.sleep(1)
    successor = fleet.add(shards, deaf=True)
    await asyncio.sleep(30)
    await first.stop()
    await asyncio.sleep(30)
    assert successor.reconciled[key("g0")] > 0


async def test_a_controller_that_does_not_opt_in_stays_with_the_leader(fleet):
    await fleet.populate(20)
    replicas = [fleet.add(sharded=False) for _ in range(3)]
    await asyncio.sleep(60)
    assert sorted(len(replica.reconciled) for replica in replicas) == [0, 0, 20]


@pytest.mark.parametrize(("ours", "theirs"), [(8, 16), (None, 16), (16, None)])
async def test_replicas_that_disagree_do_not_run_together_but_the_number_can_be_changed(fleet, ours, theirs):
    await fleet.populate(10)
    established = [fleet.add(theirs), fleet.add(theirs)]
    await asyncio.sleep(30)
    established[0].line.is_cut = True  # Not even while nobody leads.
    stranger = fleet.add(ours)
    with pytest.raises(
        ConfigError, match=f"run with {theirs or 'no'} shards, and this one with {ours or 'no'}"
    ):
        await stranger.task
    assert (stranger.reconciled, established[1].task.done()) == ({}, False)
    await established[1].stop()
    successor = fleet.add(ours)
    await asyncio.sleep(60)
    assert len(successor.reconciled) == 10


async def test_a_key_belongs_to_the_same_shard_in_every_release(cluster, fleet):
    await fleet.populate(6)
    replicas = [fleet.add(3) for _ in range(3)]
    await asyncio.sleep(60)
    for number in range(6):
        await cluster.client.patch(gadget(f"g{number}"), MergePatch({"spec": {"replicas": 2}}))
    for replica in replicas:
        replica.reconciled.clear()
    await cluster.advance(seconds(10))
    found = {one.name: replica.shards[0] for replica in replicas for one in replica.reconciled}
    assert [found[f"g{number}"] for number in range(6)] == [1, 1, 0, 2, 0, 2]


@pytest.mark.parametrize("options", [{"shards": 4}, {"shards": 0, "leader_election": ELECTION}])
def test_shards_need_an_election_and_a_sensible_number(options):
    with pytest.raises(ValueError, match="shards must be from 1"):
        Manager(**options)


async def test_deleting_the_leaders_lease_does_not_make_a_second_leader(cluster, fleet):
    replicas = [fleet.add(None) for _ in range(4)]
    for _ in range(10):
        await asyncio.sleep(7)
        await cluster.client.delete_all(Lease, namespace="default")
    assert sum(replica.manager.elected.is_set() for replica in replicas) == 1


async def test_a_successor_catches_up_even_if_the_lease_was_deleted(cluster, fleet):
    first = fleet.add(None)
    await fleet.populate(1)
    await asyncio.sleep(1)
    successor = fleet.add(None, deaf=True)
    await asyncio.sleep(30)
    await first.stop()
    await cluster.client.delete_all(Lease, namespace="default")
    await asyncio.sleep(30)
    assert successor.reconciled[key("g0")] > 0


async def test_a_replica_that_cannot_catch_up_renews_its_shards_until_their_reconciles_have_ended(cluster):
    def start(reconcile):
        manager = Manager(cluster.transport, leader_election=ELECTION, shards=2, clock=cluster.clock)
        manager.controller(Gadget).complete(reconcile, sharded=True)
        return asyncio.create_task(manager.run())

    async def slow_to_end(request):
        try:
            await asyncio.Future()
        finally:
            stopping.set()
            await asyncio.sleep(25)

    def refuse_lists(call):
        if call.verb == "list" and call.resource.startswith("gadgets"):
            raise ForbiddenError("no longer")

    stopping = asyncio.Event()
    for name in ("g0", "g1", "g2", "g3", "g4", "g5"):
        await cluster.client.create(gadget(name))
    other = start(lambda request: asyncio.sleep(0))
    await asyncio.sleep(10)
    ours = start(slow_to_end)
    await asyncio.sleep(20)
    with cluster.intercept(refuse_lists):
        other.cancel()
        await stopping.wait()
        await asyncio.sleep(20)
        shards = [await cluster.client.get(Lease, key(f"lock-shard-{number}")) for number in (0, 1)]
        ages = [cluster.clock.now() - shard.spec.renew_time for shard in shards]
        with pytest.raises(CacheSyncError):
            await ours
    assert max(ages) < seconds(3)
